"""Multi-label tables in ARFF, as Mulan and MEKA write them."""

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from nbopt._core.memory import require_memory
from nbopt._core.results import Result
from nbopt._types import Array, Floats
from nbopt.io._arff_labels import label_columns
from nbopt.io._arff_syntax import Contents, parse
from nbopt.io._text import open_lines

if TYPE_CHECKING:
    import xarray

_BYTES_PER_WORD = 20
_SWITCHES = [("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y")]


class MultiLabelData(Result):
    """A multi-label table.

    Attributes
    ----------
    X : ndarray or scipy.sparse.csr_array of shape (n_samples, n_features)
        Floats, with NaN for ``?``. It is sparse if every row of the file is.
    Y : ndarray of shape (n_samples, n_labels)
        Integers 0 and 1, or floats with NaN if any label is ``?``.
    label_names, feature_names : list of str
        The columns of `Y` and of `X`.
    categories : dict
        For each nominal feature whose values are not distinct numbers, those values. `X` has positions in
        this list.
    strings : dict
        The string and date attributes, which are not in `X`: a list of values for each name.
    """

    X: Any
    Y: Array
    label_names: list[str]
    feature_names: list[str]
    categories: dict[str, list[str]]
    strings: dict[str, list[str | None]]

    def __repr__(self) -> str:
        sizes = {name: getattr(value, "shape", None) or (len(value),) for name, value in vars(self).items()}
        shown = ", ".join(f"{name}=<{' x '.join(map(str, size))}>" for name, size in sizes.items())
        return f"MultiLabelData({shown})"

    def to_xarray(self) -> "xarray.Dataset":
        """Return `X`, made dense, `Y` and the strings over samples, features and labels."""
        import xarray

        require_memory(8 * self.X.shape[0] * self.X.shape[1], "A dense copy of X", "Use X as it is.")
        X = self.X.toarray() if sparse.issparse(self.X) else self.X
        variables: dict[str, Any] = {"X": (("sample", "feature"), X), "Y": (("sample", "label"), self.Y)}
        coords: dict[str, Any] = {"feature": self.feature_names, "label": self.label_names}
        if self.strings:
            variables["strings"] = (("sample", "string"), np.array(list(self.strings.values()), object).T)
            coords["string"] = list(self.strings)
        return xarray.Dataset(variables, coords, {"categories": self.categories})


def read_arff(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | int | Iterable[str | int] | None = None,
    encoding: str = "utf-8",
) -> MultiLabelData:
    r"""Read a multi-label ARFF file of Mulan or MEKA, dense or sparse. Time is linear in the file.

    Parameters
    ----------
    path : str or path-like
        The file to read. It is decompressed if its name ends in ``.gz`` or ``.bz2``.
    labels : path-like, int or sequence, optional
        Which attributes are the labels.

        - The path of Mulan's XML file. The labels keep the order of the columns.
        - Their names, or their positions such as ``range(6)``, in the order that you want.
        - A count. A negative one is the last attributes. A positive one is whichever end holds that many
          two-valued attributes. If both do, it must agree with what ``None`` would find.
        - ``None`` takes an XML file beside this one, such as ``yeast.xml`` for ``yeast-train.arff``. Failing
          that it takes MEKA's ``-C`` count from the relation's name, unless the name shows that columns were
          moved since.
    encoding : str, default="utf-8"
        The file's text encoding. A byte order mark is dropped, and any line ending is accepted.

    Returns
    -------
    MultiLabelData
        With ``X``, ``Y`` and ``label_names``.

    Raises
    ------
    ValueError
        If the file is malformed or cannot fit in memory, or it is ambiguous which attributes are the labels.
        The message names the file, and the line where there is one.

    See Also
    --------
    nbopt.csdpp.OnlineBinaryRelevance, nbopt.fmeasure.FMeasureClassifier : Learn from ``X`` and ``Y``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from nbopt.io import read_arff
    >>> text = "@relation 'Songs: -C 2'\n@attribute calm {0,1}\n@attribute sad {0,1}\n"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "songs.arff")
    ...     _ = path.write_text(text + "@attribute tempo numeric\n@data\n1,0,72\n0,0,140\n")
    ...     songs = read_arff(path)
    >>> songs.label_names, songs.Y.tolist(), songs.X.tolist()
    (['calm', 'sad'], [[1, 0], [0, 0]], [[72.0], [140.0]])
    """
    with open_lines(path, encoding, _BYTES_PER_WORD) as lines:
        contents = parse(lines)
    names, kinds, table = contents.names, contents.kinds, contents.table
    chosen = label_columns(labels, path, contents.relation, names, lambda j: not _flaw(contents, j))
    for j in chosen:
        if flaw := _flaw(contents, j):
            raise ValueError(f"{path}, {flaw}")
    require_memory(12 * table.shape[0] * len(chosen), f"The labels of {path}", "Choose fewer labels.")
    Y = table[:, chosen].toarray() if sparse.issparse(table) else table[:, chosen]
    Y = _recode(Y, [_switch(kinds[j]) for j in chosen]).clip(min=0)
    features = sorted(set(range(len(names))) - set(chosen) - set(contents.strings))
    numbers = [_numbers(kinds[j]) for j in features]
    X = _recode(table[:, features], numbers)
    return MultiLabelData(
        X.tocsr() if sparse.issparse(X) else np.ascontiguousarray(X),
        np.ascontiguousarray(Y, np.float64 if np.isnan(Y).any() else np.int32),
        [names[j] for j in chosen],
        [names[j] for j in features],
        {names[j]: kinds[j] for j in features if isinstance(kinds[j], list) and not _numbers(kinds[j])},
        {names[j]: values for j, values in contents.strings.items()},
    )


def _numbers(kind: Any) -> list[float] | None:
    """A nominal attribute's values, if they are distinct numbers, which ``{01,1}`` are not."""
    try:
        numbers = [float(value) for value in kind] if isinstance(kind, list) else []
    except ValueError:
        return None
    return numbers if numbers and len(set(filter(math.isfinite, numbers))) == len(numbers) else None


def _switch(kind: Any) -> list[float] | None:
    """0 or 1 for each of a nominal attribute's values, if they mean off and on."""
    if not isinstance(kind, list):
        return None
    words = [f"{number:g}" for number in _numbers(kind) or []] or [str(value).lower() for value in kind]
    pair = next((pair for pair in _SWITCHES if set(words) <= set(pair)), None)
    return pair and [float(pair.index(word)) for word in words]


def _flaw(contents: Contents, j: int) -> str | None:
    """Why an attribute cannot be a label, if it cannot."""
    name, kind = contents.names[j], contents.kinds[j]
    if kind != "NUMERIC":
        if _switch(kind):
            return None
        return f"line {contents.name_lines[j]}: the label {name!r} must be declared as {{0,1}}, not {kind}"
    column = contents.table[:, [j]]
    values = np.ravel(column.toarray() if sparse.issparse(column) else column)
    wrong = (values != 1) & (values != (0 if (values == 0).any() else -1)) & ~np.isnan(values)
    if not wrong.any():
        return None
    line = contents.row_lines[wrong.argmax()]
    return f"line {line}: the label {name!r} must be 0 or 1, but is {values[wrong.argmax()]:g}"


def _recode(table: Any, values: list[list[float] | None]) -> Any:
    """Replace positions by values in the columns that have some. An omitted entry is at position 0."""
    changed = [j for j, each in enumerate(values) if each and each != list(range(len(each)))]
    if not changed:
        return table
    columns: Floats = table[:, changed].toarray() if sparse.issparse(table) else table[:, changed]
    for column, j in zip(columns.T, changed, strict=True):
        known = ~np.isnan(column)
        column[known] = np.array(values[j])[column[known].astype(int)]
    if not sparse.issparse(table):
        table[:, changed] = columns
        return table
    sources = np.arange(len(values))
    sources[changed] = len(values) + np.arange(len(changed))
    return sparse.hstack([table, sparse.csc_array(columns)], "csc")[:, sources]
