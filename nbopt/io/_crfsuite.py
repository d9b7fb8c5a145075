"""CRFsuite's binary model files.

All numbers are little-endian. A header gives the offsets of a chunk of features and of two string tables, for
the labels and the attributes. The file's hash tables and lists of references repeat those, and are not read.
"""

import os
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from nbopt._types import Array

if TYPE_CHECKING:
    from nbopt.hocrf import CRF

# "lCRF", the file's size, "FOMC", the version, a count that is left at 0, the counts of labels and of
# attributes, and the offsets of the features, the labels, the attributes and two lists of references.
_HEADER = struct.Struct("<4sI4s9I")
_CHUNK = struct.Struct("<4sII")  # a name, a size in bytes and a count
_RECORD = struct.Struct("<II")  # a string's number and its size, with the closing NUL
_FIRST_RECORD = 24 + 256 * 8  # after a string table's header and the offsets of its hash tables
_FEATURE = np.dtype([("is_transition", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_LARGEST_WEIGHT = 1e50


def read_crfsuite(path: str | os.PathLike[str]) -> "CRF":
    """Read a model that CRFsuite, python-crfsuite or sklearn-crfsuite trained, by any of their algorithms.

    It gives the same tags and marginals as they do. Time and memory are linear in the file, whatever counts a
    damaged one claims.

    Parameters
    ----------
    path : str or path-like
        The model file. That of a fitted ``sklearn_crfsuite.CRF`` is at its ``modelfile.name``.

    Returns
    -------
    nbopt.hocrf.CRF
        A fitted model of order 1. Its ``classes_`` keep the file's order, by which CRFsuite breaks ties. The
        file has no record of the training, so the options are the defaults, and ``loss_``, ``n_iter_`` and
        ``converged_`` are ``None``.

    Raises
    ------
    ValueError
        If the file is no such model, or is cut off or damaged. The format has no checksum, so a changed
        weight or letter goes unnoticed.

    See Also
    --------
    nbopt.save : Writes the model in nbopt's own format.

    Examples
    --------
    >>> from nbopt.io import read_crfsuite
    >>> model = read_crfsuite("chunker.crfsuite")  # doctest: +SKIP
    >>> model.predict_single([{"word": "Rain"}, {"word": "fell"}])  # doctest: +SKIP
    ['B-NP', 'B-VP']
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path; got {path!r:.80}")
    with open(path, "rb") as file:
        data = file.read(_HEADER.size)
        if data[:4] != b"lCRF":
            raise ValueError(
                f"{path} is no CRFsuite model, which begins with 'lCRF'; it begins with {data[:4]!r}. "
                "Decompress an archive first, and for a pickle of sklearn-crfsuite, read its modelfile.name"
            )
        data += file.read()
    try:
        return _model(*_parse(data))
    except (ValueError, struct.error) as error:
        cause = error if isinstance(error, ValueError) else "an offset lies beyond its end"
        raise ValueError(f"{path} is cut off or damaged: {cause}") from None


def _parse(data: bytes) -> tuple[list[str], list[str], Array]:
    _, size, kind, version, _, n_labels, n_attributes, at_features, at_labels, at_attributes, _, _ = (
        _HEADER.unpack_from(data)
    )
    if size != len(data):
        raise ValueError(f"it has {len(data):,} bytes, but its header says {size:,}")
    if (kind, version) != (b"FOMC", 100):
        raise ValueError(
            f"its type is {kind!r}, version {version}, where CRFsuite writes b'FOMC', version 100"
        )
    name, size, n_features = _CHUNK.unpack_from(data, at_features)
    if (
        name != b"FEAT"
        or size != _CHUNK.size + n_features * _FEATURE.itemsize
        or at_features + size > len(data)
    ):
        raise ValueError("its features are not where, or as many as, it says")
    features = np.frombuffer(data, _FEATURE, n_features, at_features + _CHUNK.size)
    labels = _strings(data, at_labels, n_labels, "labels")
    attributes = _strings(data, at_attributes, n_attributes, "attributes")
    if not labels:
        raise ValueError("it has no label, as when it was trained on nothing")
    n_sources = np.where(features["is_transition"], n_labels, n_attributes)
    if (
        (features["is_transition"] > 1) | (features["source"] >= n_sources) | (features["label"] >= n_labels)
    ).any():
        raise ValueError("a feature names a label or an attribute that it does not have")
    if not (np.abs(features["weight"]) <= _LARGEST_WEIGHT).all():
        raise ValueError(f"a weight is NaN or beyond {_LARGEST_WEIGHT:g}")
    return labels, attributes, features


def _strings(data: bytes, offset: int, count: int, what: str) -> list[str]:
    """Read a string table's records in turn, so that no byte is read twice."""
    name, size, _ = _CHUNK.unpack_from(data, offset)
    place, end, strings = offset + _FIRST_RECORD, offset + size, []
    if name != b"CQDB" or end > len(data):
        raise ValueError(f"its {what} are not where it says")
    for expected in range(count):
        number, size = _RECORD.unpack_from(data, place)
        start, place = place + _RECORD.size, place + _RECORD.size + size
        if number != expected or place > end or data.find(b"\0", start, place) != place - 1:
            raise ValueError(f"entry {expected} of its {what} is not valid")
        try:
            strings.append(data[start : place - 1].decode())
        except UnicodeDecodeError:
            raise ValueError(f"one of its {what} is not UTF-8: {data[start : place - 1][:40]!r}") from None
    if len(set(strings)) < count:
        raise ValueError(f"two of its {what} have the same name")
    return strings


def _model(labels: list[str], attributes: list[str], features: Array) -> "CRF":
    from scipy import sparse

    from nbopt.hocrf import CRF

    states, transitions = (features[features["is_transition"] == kind] for kind in (0, 1))
    places = states["source"].astype(np.int32), states["label"].astype(np.int32)
    matrix = sparse.csr_array((states["weight"].astype(np.float64), places), (len(attributes), len(labels)))
    pairs = zip(transitions["source"].tolist(), transitions["label"].tolist(), strict=True)
    patterns = [(labels[source], labels[label]) for source, label in pairs]
    if matrix.nnz + len(set(patterns)) < len(features):
        raise ValueError("it lists a feature twice")
    model: Any = CRF()
    model.classes_, model.attributes_, model.state_weights_ = labels, attributes, matrix
    model.patterns_, model.structure_weights_ = patterns, transitions["weight"].astype(np.float64)
    model.forbidden_, model.forbidden_first_, model.forbidden_last_ = [], [], []
    model.pattern_weights_ = model.loss_ = model.n_iter_ = model.converged_ = None
    model.n_weights_ = len(features)
    return model
