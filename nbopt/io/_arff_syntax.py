"""The contents of an ARFF file, through liac-arff.

That library skips header lines that it does not know, truncates integers and keeps one value of a repeated
index. It takes no tabs, no comments after a value, no dates and no escapes in names. So it gets each line
checked and in a plain form.
"""

import os
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._core.memory import require_memory
from nbopt._types import Floats
from nbopt.io._text import read_lines

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_VALUE = rf"""(?:{_QUOTED}|[^\s,'"{{}}]++)"""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_DECLARATION = re.compile(rf"@(relation|attribute)\s+({_QUOTED}|[^\s{{]++)\s*(.*)", re.I)
_NOMINAL = re.compile(rf"\{{\s*{_VALUE}(?:\s*,\s*{_VALUE})*+\s*\}}")
_BY_BLANKS = re.compile(rf"{_VALUE}(?:\s+{_VALUE})++")
_INDEX = re.compile(rf"[{{,]\s*0*(\d+)\s+{_VALUE}")
_ROW_WEIGHT = re.compile(r",\s*\{\s*[^{\s]*\s*\}$")
_KINDS = {"numeric": "NUMERIC", "real": "NUMERIC", "integer": "NUMERIC", "string": "STRING", "date": "STRING"}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class Contents(NamedTuple):
    """A kind is "NUMERIC", "STRING" or a list of nominal values, of which `table` holds the positions.

    `table` is an array or a CSC array, with zeros for the attributes that are in `strings`.
    """

    relation: str
    names: list[str]
    kinds: list[Any]
    table: Any
    strings: dict[int, list[str | None]]
    name_lines: list[int]
    row_lines: list[int]


def parse(path: str | os.PathLike[str], encoding: str) -> Contents:
    import arff  # here, so that the rest of `nbopt.io` works without it

    lines = _Lines(read_lines(path, encoding))
    all_sparse = bool(lines.rows) and all(line[0] == "{" for _, line in lines.rows)
    kinds: list[Any] = []
    try:
        parsed = arff.load(iter(lines), True, arff.LOD_GEN if all_sparse else arff.DENSE_GEN)
        kinds = [kind for _, kind in parsed["attributes"]]
        strings: dict[int, list[str | None]] = {j: [] for j, kind in enumerate(kinds) if kind == "STRING"}
        rows = (_without_strings(row, strings) for row in parsed["data"])
        table = (_sparse_table if all_sparse else _dense_table)(rows, (len(lines.rows), len(kinds)))
    except (arff.ArffException, ValueError) as error:
        raise ValueError(f"{path}, line {lines.number}: {_cause(error, lines.line, len(kinds))}") from None
    row_lines = [number for number, _ in lines.rows]
    return Contents(
        lines.relation, list(lines.names), kinds, table, strings, list(lines.names.values()), row_lines
    )


class _Lines:
    """Yields plain lines, keeps the names that they declare, and knows where it is."""

    def __init__(self, lines: list[str]) -> None:
        self.number, self.line, self.relation = 1, "", ""
        self.names: dict[str, int] = {}
        bare = (_BEFORE_COMMENT.findall(line)[0] if "%" in line else line for line in lines)
        kept = [(number, line) for number, line in enumerate(map(str.strip, bare), 1) if line]
        end = next((at for at, (_, line) in enumerate(kept) if line.lower() == "@data"), len(kept))
        self.header, self.rows = kept[: end + 1], kept[end + 1 :]

    def __iter__(self) -> Iterator[str]:
        for place in self.header:
            self.number, self.line = place
            yield self.line if self.line.lower() == "@data" else self._declaration(self.line)
        if self.line.lower() != "@data":
            raise ValueError("the file ends before @data")
        for place in self.rows:
            self.number, self.line = place
            yield _row(self.line)

    def _declaration(self, line: str) -> str:
        found = _DECLARATION.fullmatch(line)
        if not found:
            raise ValueError(f"expected @relation, @attribute or @data, but found {line[:60]!r}")
        keyword, name, rest = found.groups()
        if re.fullmatch(_QUOTED, name):
            name = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), name[1:-1])
        if keyword.lower() == "relation":
            self.relation = f"{name} {rest}"
            return "@relation table"
        if self.names.setdefault(name, self.number) != self.number:
            raise ValueError(f"the attribute {name!r} is already declared on line {self.names[name]}")
        if _NOMINAL.fullmatch(rest):
            return f"@attribute a{len(self.names)} {{{rest[1:-1].strip()}}}"
        word, *details = rest.lower().split(maxsplit=1) or [""]
        # A date has a format, and old files give a number's range.
        if word not in _KINDS or (details and word != "date" and details[0][0] not in "[("):
            raise ValueError(
                f"the type of {name!r} must be numeric, string, date or like {{a,b}}, but is {rest[:60]!r}. "
                "Names and values with spaces need quotes"
            )
        return f"@attribute a{len(self.names)} {_KINDS[word]}"


def _row(line: str) -> str:
    if line[-1] == "}" and _ROW_WEIGHT.search(line):
        raise ValueError("a row's weight, in braces at its end, is not supported")
    if line[0] == "{":
        indices = _INDEX.findall(line)
        if line[-1] != "}" or len(set(indices)) < len(indices):
            raise ValueError("a sparse row must end in } and give each index once")
    elif _BY_BLANKS.fullmatch(line):
        return ",".join(re.findall(_VALUE, line))
    return line


def _cause(error: Exception, line: str, n_attributes: int) -> str:
    import arff

    if isinstance(error, arff.BadDataFormat):
        cause = (
            f"an index is not below {n_attributes}" if line[0] == "{" else f"expected {n_attributes} values"
        )
    elif isinstance(error, arff.BadNumericalValue):
        cause = str(error.__context__).replace("could not convert string to float:", "expected a number, not")
    elif isinstance(error, arff.BadLayout) and line[0] == "@":
        cause = "expected one @relation, then each @attribute, then @data"
    elif isinstance(error, arff.ArffException):
        cause = re.sub(r",? at line %d", "", error.message).rstrip(".")[:200]
    else:
        return str(error)
    return f"{cause}, in {line[:60]!r}"


def _without_strings(row: Any, strings: dict[int, list[str | None]]) -> Any:
    for j, values in strings.items():
        values.append(row.pop(j, "") if isinstance(row, dict) else row[j])
        row[j] = 0
    return row


def _dense_table(rows: Iterable[list[Any]], shape: tuple[int, int]) -> Floats:
    require_memory(16 * shape[0] * shape[1], "A dense table", "Write every row in the sparse form.")
    table = np.empty(shape)
    for i, row in enumerate(rows):
        table[i] = row  # None, for "?", becomes NaN
    return table


def _sparse_table(rows: Iterable[dict[int, Any]], shape: tuple[int, int]) -> Any:
    values, columns, starts = array("d"), array("i"), [0]
    for row in rows:
        values.extend([np.nan if value is None else value for value in row.values()])
        columns.extend(row)
        starts.append(len(values))
    # scikit-learn's linear models take only 32-bit indices.
    table = sparse.csr_array((values, columns, np.array(starts, np.int32)), shape).tocsc()
    table.eliminate_zeros()
    return table
