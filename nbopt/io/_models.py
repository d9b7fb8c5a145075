"""Model files: a zip archive of one JSON document and its arrays, with no pickle."""

import io
import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

from numpy.lib import format as npy

import nbopt
from nbopt._core.storable import BY_CLASS, FORMAT_VERSION
from nbopt._types import Array
from nbopt.io._atomic import replacing
from nbopt.io._encoding import decode, encode
from nbopt.io._records import restore

_DOCUMENT = "nbopt.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file that every later version of nbopt opens.

    The file holds arrays and JSON, never code. It is written beside `path` and then renamed, so a
    failure leaves an existing file whole. Time and size are linear in the model's arrays.

    Parameters
    ----------
    model : estimator
        One of nbopt's models, fitted or not.
    path : str or path-like
        Where to write. No suffix is added.

    Raises
    ------
    TypeError
        If the model is not nbopt's or holds foreign code. The message names the part.

    Examples
    --------
    >>> import tempfile
    >>> import nbopt
    >>> model = nbopt.cvar.CVaRRegressor(0.5).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nbopt.save(model, f"{folder}/line.nbopt")
    ...     nbopt.load(f"{folder}/line.nbopt").predict([[3]]).round(3)
    array([7.])
    """
    if type(model) not in BY_CLASS:
        raise TypeError(f"model must be one of nbopt's models; got {type(model).__qualname__}")
    arrays: list[Array] = []
    document = {
        "format_version": FORMAT_VERSION,
        "written_by": nbopt.__version__,
        "model": encode(model, arrays, "model"),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that :func:`save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    estimator
        A model that predicts the same as the saved one and can go on with ``partial_fit``.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, not a model, or in a later format than this nbopt knows.

    Examples
    --------
    >>> import tempfile
    >>> import nbopt
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nbopt.save(nbopt.cvar.CVaRRegressor(0.05), f"{folder}/unfitted.nbopt")
    ...     nbopt.load(f"{folder}/unfitted.nbopt")
    CVaRRegressor(tail=0.05)
    """
    with open(Path(path), "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(part.compress_size for part in archive.infolist()) > os.path.getsize(path):
                    raise ValueError("it lists more bytes than it has")
                document = json.loads(archive.read(_DOCUMENT))
                version = document["format_version"]
                if version <= FORMAT_VERSION:
                    stored = decode(document["model"], lambda index: _read_array(archive, index))
                    return restore(stored, version)
        except Exception as error:  # damage surfaces as almost any exception of zipfile, json or NumPy
            raise ValueError(f"{path} is cut off, damaged or not an nbopt model: {error!s:.300}") from error
    raise ValueError(
        f"{path} is in format version {version}, but nbopt {nbopt.__version__} reads up to version "
        f"{FORMAT_VERSION}. Upgrade nbopt to open it."
    )


def _read_array(archive: zipfile.ZipFile, index: int) -> Array:
    content = archive.read(f"{index}.npy")  # whole, so that its checksum is verified before it is parsed
    stream = io.BytesIO(content)
    is_short = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(stream)
    if math.prod(shape) * dtype.itemsize > len(content):  # NumPy would allocate it before finding that out
        raise ValueError(f"{index}.npy is too short for its shape {shape}")
    return npy.read_array(io.BytesIO(content), allow_pickle=False)


save.__module__ = load.__module__ = "nbopt"
