"""Column files in the style of the CoNLL shared tasks."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise

from nbopt.io._text import N_SAMPLED, ContentError, comment_option, open_lines

_DOCUMENT_MARKER = re.compile(r"\s*(-DOCSTART-(\s|$)|#\s?(begin|end) document\b)")
# As in "# sent_id = 1", "#text = Hi" and "# id 5f2a domain=en".
_METADATA = re.compile(r"# .*\w ?=|#\w+ = ")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # in CoNLL-U, the id of a multiword token or of an empty node
_BYTES_PER_WORD = 30
Columns = tuple[str, ...]


def read_conll(
    path: str | os.PathLike[str], *, comment: str | None = "auto", encoding: str = "utf-8"
) -> list[list[Columns]]:
    r"""Read a file with one position a line, its columns side by side, and blank lines between sequences.

    Columns are separated by tabs or spaces. In a file of tabs, a column may hold spaces, or be one. Document
    markers such as ``-DOCSTART-`` end a sequence and are dropped. Where the first column numbers the words,
    as in CoNLL-U, the lines of multiword tokens (``2-3``) and empty nodes (``3.1``) are dropped too. Time and
    memory are linear in the file.

    Parameters
    ----------
    path : str or path-like
        The file to read. It is decompressed if its name ends in ``.gz`` or ``.bz2``.
    comment : str or None, default="auto"
        The prefix of the lines to skip, or ``None`` if there are none. With "auto", a line that starts with
        ``#`` is a comment if it comes before its sequence's first position, and either lacks the file's
        columns or reads like ``# key = value``. Otherwise ``#`` and ``#hashtag`` are tokens like any other.
    encoding : str, default="utf-8"
        The file's text encoding. A byte order mark is dropped, and any line ending is accepted.

    Returns
    -------
    list of lists of tuples of str
        For each sequence, the columns of each position.

    Raises
    ------
    ValueError
        If a line has another number of columns than the rest, may be a comment or a token, or is not in this
        encoding. The message names the file and the line. A CSV export is refused too, and so is a file
        that cannot fit in memory.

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
    comment = comment_option(comment)
    with open_lines(path, encoding, _BYTES_PER_WORD) as lines:
        return _sequences(_content(lines, None if comment == "auto" else comment), comment == "auto")


def _content(lines: Iterable[str], prefix: str | None) -> Iterator[tuple[int, str]]:
    """The lines that are no comments, with their numbers. One that ends a sequence is empty."""
    for number, line in enumerate(lines, 1):
        if line.isspace() or _DOCUMENT_MARKER.match(line):
            yield number, ""
        elif not (prefix and line.startswith(prefix)):
            yield number, line.rstrip(" \t\f\v")


def _sequences(lines: Iterator[tuple[int, str]], find_comments: bool) -> list[list[Columns]]:
    top = list(islice(lines, N_SAMPLED))
    filled = {number: line for number, line in top if line}
    sample = {number: line for number, line in filled.items() if line[0] != "#"} or filled
    split, n_columns = _layout(list(sample.values()))
    rows = [split(line) for line in sample.values()]
    if cause := _csv_signs(rows, n_columns):
        raise ContentError(
            f"line {min(sample)}: this looks like a CSV export, since {cause}. Save it with tabs and without "
            "quotes"
        )
    numbered, labels = n_columns > 1 and _counts_words([row[0] for row in rows]), {row[-1] for row in rows}
    sequences: list[list[Columns]] = [[]]
    for number, line in chain(top, lines):
        if not line:
            if sequences[-1]:
                sequences.append([])
            continue
        columns = split(line)
        if line[0] == "#" and find_comments and not sequences[-1]:
            if numbered or len(columns) != n_columns or _METADATA.match(line):
                continue
            if line[:2] == "# " and columns[-1] not in labels and not columns[-1].isupper():
                raise ContentError(
                    f'line {number}: {line!r:.80} may be a comment or a token. Pass comment="# " or '
                    "comment=None"
                )
        if len(columns) != n_columns:
            raise ContentError(
                f"line {number}: expected {n_columns} columns, as on most lines, but found {len(columns)} in "
                f"{line[:80]!r}" + '. If it is a comment, pass comment="# "' * (line[0] == "#")
            )
        if not (numbered and _NOT_A_WORD.fullmatch(columns[0])):
            sequences[-1].append(columns)
    return sequences if sequences[-1] else sequences[:-1]


def _counts_words(first_column: list[str]) -> bool:
    """Whether the column runs 1, 2, 3 in each sequence, apart from the ids that are no words."""
    ids = [each for each in first_column if not _NOT_A_WORD.fullmatch(each)]
    return bool(ids) and all(this in ("1", str(int(last) + 1)) for last, this in pairwise(["0", *ids]))


def _csv_signs(rows: list[Columns], n_columns: int) -> str | None:
    """Commas and quotes are ordinary tokens, so only what holds on every line counts."""
    if len(rows) < 2:
        return None
    for mark in ",;":
        if n_columns == 1 and all(mark in " ".join(row)[1:] for row in rows):
            return f"every line has {mark!r} inside"
    if all(len(column) > 1 and column[0] == column[-1] == '"' for row in rows for column in row):
        return "every column is in quotes"
    return None


def _by_tabs(line: str) -> Columns:
    return tuple([sys.intern(column.strip(" ") or column) for column in line.split("\t")])


def _by_blanks(line: str) -> Columns:
    """Not ``str.split``, since a token may be or hold a no-break space."""
    return tuple(map(sys.intern, filter(None, line.replace("\t", " ").split(" "))))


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
