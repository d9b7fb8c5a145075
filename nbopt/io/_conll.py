"""Column files in the style of the CoNLL shared tasks."""

import os
import re
from collections import Counter
from collections.abc import Callable

from nbopt.io._text import read_lines

_DOCUMENT_MARKER = re.compile(r"-DOCSTART-(\s|$)|#\s?(begin|end) document\b")
Columns = tuple[str, ...]


def read_conll(path: str | os.PathLike[str], *, encoding: str = "utf-8") -> list[list[Columns]]:
    r"""Read a file with one position a line, its columns side by side, and blank lines between sequences.

    Columns are separated by tabs or spaces. If tabs alone give every line the same number of columns, a
    column may hold spaces.
    Document markers such as ``-DOCSTART-`` end a sequence and are dropped. A line that starts with ``#`` is a
    comment if it comes before its sequence's first position and does not have the file's columns; otherwise
    ``#`` is a token like any other. Time and memory are linear in the file.

    Parameters
    ----------
    path : str or path-like
        The file to read. It is decompressed if its name ends in ``.gz`` or ``.bz2``.
    encoding : str, default="utf-8"
        The file's text encoding. A byte order mark is dropped, and any line ending is accepted.

    Returns
    -------
    list of lists of tuples of str
        For each sequence, the columns of each position.

    Raises
    ------
    ValueError
        If a line has another number of columns than the rest, or is not in this encoding. The message names
        the file and the line. A CSV export is refused too.

    See Also
    --------
    nbopt.hocrf.CRF : Learns to label the sequences.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from nbopt.io import read_conll
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "chunks.txt")
    ...     _ = path.write_text("Rain B-NP\nfell B-VP\n\nStop B-VP\n")
    ...     read_conll(path)
    [[('Rain', 'B-NP'), ('fell', 'B-VP')], [('Stop', 'B-VP')]]
    """
    lines = [line.strip(" \t\f\v") for line in read_lines(path, encoding)]
    lines = ["" if line.isspace() or _DOCUMENT_MARKER.match(line) else line for line in lines]
    rows = [line for line in lines if line and line[0] != "#"] or list(filter(None, lines))
    split, n_columns = _layout(rows)
    if cause := _csv_signs(rows, split, n_columns):
        raise ValueError(
            f"{path}, line {lines.index(rows[0]) + 1}: this looks like a CSV export, since {cause}. "
            "Save it with tabs and without quotes"
        )
    sequences: list[list[Columns]] = [[]]
    for number, line in enumerate(lines, 1):
        if not line:
            if sequences[-1]:
                sequences.append([])
        elif len(columns := split(line)) == n_columns:
            sequences[-1].append(columns)
        elif line[0] != "#" or sequences[-1]:
            raise ValueError(
                f"{path}, line {number}: expected {n_columns} columns, as on most lines, but found "
                f"{len(columns)} in {line[:80]!r}"
            )
    return sequences if sequences[-1] else sequences[:-1]


def _csv_signs(lines: list[str], split: Callable[[str], Columns], n_columns: int) -> str | None:
    """Commas and quotes are ordinary tokens, so only what holds on every line counts."""
    if len(lines) < 2:
        return None
    for mark in ",;":
        if n_columns == 1 and all(mark in line[1:] for line in lines):
            return f"every line has {mark!r} inside"
    if all(len(column) > 1 and column[0] == column[-1] == '"' for line in lines for column in split(line)):
        return "every column is in quotes"
    return None


def _by_tabs(line: str) -> Columns:
    return tuple(column.strip(" ") for column in line.split("\t"))


def _by_blanks(line: str) -> Columns:
    """Not ``str.split``, since a token may be or hold a no-break space."""
    return tuple(filter(None, line.replace("\t", " ").split(" ")))


def _layout(lines: list[str]) -> tuple[Callable[[str], Columns], int]:
    """The way of splitting under which the most lines agree, and their count of columns."""
    if not lines:
        return _by_blanks, 0
    ((n_columns, n_agreeing),) = Counter(map(len, map(_by_blanks, lines))).most_common(1)
    ((n_tabs, n_tabbed),) = Counter(line.count("\t") for line in lines).most_common(1)
    # Where both fit every line but differ, tabs only pad, or stand beside spaces that also part columns.
    if n_tabs and (n_tabbed > n_agreeing or (n_tabbed == n_agreeing and n_tabs + 1 == n_columns)):
        return _by_tabs, n_tabs + 1
    return _by_blanks, n_columns
