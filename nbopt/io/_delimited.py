"""Splitting an edge list into rows of fields: its delimiter, its quotes and its comments."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from nbopt.io._text import N_SAMPLED, ContentError

_QUOTED = re.compile(r'"[^"]*"')
_PADDING = re.compile(r"\s*([,;])\s*")
_NUMBERS = re.compile(r"[-+.eE0-9\s,]*")
_SPACED_NUMBERS = re.compile(r"[0-9] +[-+.0-9]")
_LIKE_AN_ID = re.compile(r"[#%]\w")
_ANY_GAP = " ,"  # in a file of numbers alone, blanks and commas may be mixed
Row = tuple[int, list[str]]


class Table:
    """An edge list, whose first lines have been read to learn its layout.

    Attributes
    ----------
    preamble : the comments above the first line of data.
    sample : the first lines of data.
    doubtful : the skipped lines that start with what may be an id, such as ``#vote``, by their numbers.
    """

    def __init__(self, lines: Iterable[str], delimiter: str | None, comment: str | None, sides: bool) -> None:
        self._lines = enumerate(lines, 1)
        self._top = list(islice(self._lines, N_SAMPLED))
        if self._top and self._top[0][1][:-1] == "sep=":  # Excel's way to name the delimiter
            declared = self._top.pop(0)[1][-1]
            delimiter = delimiter or declared
        self._guess_comments = comment == "auto"
        self._prefixes = ("#", "%") if comment == "auto" else (comment,) if comment else ()
        filled = [(number, line) for number, line in self._top if line.strip().strip(",; \t")]
        data = {number: line for number, line in filled if not line.lstrip().startswith(self._prefixes)}
        first = next(iter(data), N_SAMPLED + 1)
        self.preamble = [line.strip() for number, line in filled if number < first]
        self.sample = list(data.items())
        texts = [(n, part) for n, line in data.items() for part in (line.split("\t") if sides else [line])]
        self.delimiter = delimiter or _delimiter(texts)
        self.doubtful: dict[int, str] = {}

    def lines(self, n_headed_columns: int = 0) -> Iterator[tuple[int, str]]:
        """The lines of data. Under a heading, a line that has its columns is one even if it starts with #."""
        for number, line in chain(self._top, self._lines):
            text = line.strip()
            if not text.startswith(self._prefixes):
                if text.strip(",; \t"):
                    yield number, line
            elif self._guess_comments and _LIKE_AN_ID.match(text):
                below_heading = n_headed_columns and number > self.sample[0][0]
                if below_heading and len(self.split(number, line)) == n_headed_columns:
                    yield number, line
                elif len(self.doubtful) < N_SAMPLED:
                    self.doubtful[number] = text

    def split(self, number: int, line: str) -> list[str]:
        """The fields, of which some may be empty."""
        mark = self.delimiter
        if '"' in line:
            text = line.replace("\t", " ").strip() if mark[0] == " " else line.rstrip()
            try:
                fields = next(csv.reader([text], delimiter=mark[0], skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise ContentError(f"line {number}: the quotes do not pair up: {error}") from None
        elif mark[0] == " ":
            return (line.replace(",", " ") if mark == _ANY_GAP else line).split()
        else:
            fields = line.split(mark)
        return list(map(str.strip, fields))


def _delimiter(lines: list[tuple[int, str]]) -> str:
    """The first of the tab, the semicolon and the comma that parts most lines, or else blanks."""
    whole = "\n".join(line for _, line in lines)
    if _NUMBERS.fullmatch(whole) and _SPACED_NUMBERS.search(whole):
        return _ANY_GAP
    bare = [(number, _PADDING.sub(r"\1", _QUOTED.sub("x", line).strip())) for number, line in lines]
    for mark, rivals in (("\t", ";, "), (";", ", "), (",", " ")):
        parted = [(number, line) for number, line in bare if mark in line]
        n_against = sum(mark not in line and any(each in line for each in rivals) for _, line in bare)
        if n_against >= 2 * len(parted):
            continue
        if n_against < len(parted) and not (mark == ";" and all("," in line for _, line in parted)):
            return mark
        rival = next(each for each in rivals if any(each in line for _, line in bare))
        raise ContentError(
            f"line {parted[0][0]}: the fields may be parted by {mark!r} or by {rival!r}. Pass "
            f"delimiter={mark!r} or delimiter={rival!r}"
        )
    return " "
