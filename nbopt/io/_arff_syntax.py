"""The contents of an ARFF file, by the rules of Weka's own reader.

There a comma counts as a blank, and only the characters up to the space are blanks. A value is a word or is
in quotes, braces stand alone, and ``%`` starts a comment.
"""

import math
import re
from array import array
from collections.abc import Callable, Iterator
from operator import call
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._core.memory import require_memory
from nbopt.io._text import ContentError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|[^\0- ,%'"{{}}]++|[{{}}]|%.*|['"].*""")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_DECLARATION = re.compile(rf"@(relation|attribute)\s+({_QUOTED}|[^\s{{]++)\s*(.*)", re.I | re.A)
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
    row_lines: "array[int]"


def parse(lines: Iterator[str]) -> Contents:
    numbered = enumerate(lines, 1)
    relation, name_lines, kinds = _header(numbered)
    rows = _Rows(list(name_lines), kinds)
    for number, line in numbered:
        try:
            rows.add(number, line)
        except ContentError as error:
            raise ContentError(f"line {number}: {error}, in {line[:60]!r}") from None
    return Contents(
        relation, rows.names, kinds, rows.table(), rows.strings, list(name_lines.values()), rows.lines
    )


def _header(numbered: Iterator[tuple[int, str]]) -> tuple[str, dict[str, int], list[Any]]:
    relation, name_lines, kinds, number = None, dict[str, int](), list[Any](), 1
    for number, whole in numbered:
        if not (line := _BEFORE_COMMENT.findall(whole)[0].strip().strip(",")):
            continue
        if line.lower() == "@data" and relation is not None and kinds:
            return relation, name_lines, kinds
        found = _DECLARATION.fullmatch(line)
        try:
            if not found or (found[1].lower() == "relation") != (relation is None):
                raise ContentError(f"expected @relation, then each @attribute, then @data; got {line[:60]!r}")
            name = _unquoted(found[2]) if re.fullmatch(_QUOTED, found[2]) else found[2]
            if relation is None:
                relation = f"{name} {found[3]}"
            elif name_lines.setdefault(name, number) != number:
                raise ContentError(f"the attribute {name!r} is already declared on line {name_lines[name]}")
            else:
                kinds.append(_kind(name, found[3]))
        except ContentError as error:
            raise ContentError(f"line {number}: {error}") from None
    raise ContentError(f"line {number}: the file ends before @data")


def _kind(name: str, declared: str) -> Any:
    match _tokens(declared):
        case ["{", *values, "}"] if values and not {"{", "}"} & set(values):
            values = list(map(_unquoted, values))
            if len(set(values)) < len(values):
                raise ContentError(f"{name!r} lists a value twice. Values with spaces need quotes")
            return values
        # A date has a format, and old files give a number's range.
        case [word, *rest] if word.lower() in _KINDS and (
            not rest or word.lower() == "date" or rest[0][0] in "[("
        ):
            return _KINDS[word.lower()]
    raise ContentError(
        f"the type of {name!r} must be numeric, string, date or like {{a,b}}, but is {declared[:60]!r}. "
        "Names and values with spaces need quotes"
    )


def _tokens(line: str) -> list[str]:
    """Quotes are kept, since ``'?'`` and ``'{'`` are ordinary values."""
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1][0] == "%":
        tokens.pop()
    elif tokens and tokens[-1][0] in "'\"" and not re.fullmatch(_QUOTED, tokens[-1]):
        raise ContentError("a quote is not closed")
    return tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


class _Rows:
    """The rows so far: the dense ones end to end, and the sparse ones as in a CSR array."""

    def __init__(self, names: list[str], kinds: list[Any]) -> None:
        self.names = names
        self.strings: dict[int, list[str | None]] = {
            j: [] for j, kind in enumerate(kinds) if kind == "STRING"
        }
        self.readers: list[Callable[[str], float]] = [
            {value: k for k, value in enumerate(kind)}.__getitem__ if isinstance(kind, list) else float
            for kind in kinds
        ]
        self.dense, self.values, self.columns = array("d"), array("d"), array("i")
        self.starts, self.lines, self.dense_rows = array("q", [0]), array("q"), array("q")

    def add(self, number: int, line: str) -> None:
        plain = line.isascii() and not (self.strings or "'" in line or '"' in line or "%" in line)
        words = (
            line.replace(",", " ").replace("{", " { ").replace("}", " } ").split() if plain else _tokens(line)
        )
        if not words:
            return
        if "{" in words[1:]:
            raise ContentError("a row's weight, in braces at its end, is not supported")
        for values in self.strings.values():
            values.append("")
        plain = plain and "?" not in line
        if words[0] == "{":
            columns = self._columns(words)
            self.values.extend(self._values(columns, words[2:-1:2], plain))
            self.columns.extend(columns)
        elif len(words) == len(self.names):
            self.dense.extend(self._values(range(len(words)), words, plain))
            self.dense_rows.append(len(self.lines))
        else:
            raise ContentError(f"expected {len(self.names)} values, but found {len(words)}")
        self.starts.append(len(self.values))
        self.lines.append(number)

    def _columns(self, words: list[str]) -> list[int]:
        indices = words[1:-1:2]
        well_formed = words[-1] == "}" and len(words) % 2 == 0
        columns = [int(index) for index in indices if index.isdecimal() and len(index) < 100]
        if not well_formed or len(set(columns)) < len(indices):
            raise ContentError("a sparse row must end in } and give each index once, before its value")
        if columns and max(columns) >= len(self.names):
            raise ContentError(f"an index is not below {len(self.names)}")
        return columns

    def _values(self, columns: Any, words: list[str], plain: bool) -> list[float]:
        if plain:
            try:
                return list(map(call, map(self.readers.__getitem__, columns), words))
            except (KeyError, ValueError):
                pass  # the loop below names the value
        return list(map(self._value, columns, words))

    def _value(self, j: int, token: str) -> float:
        if j in self.strings:
            self.strings[j][-1] = None if token == "?" else _unquoted(token)
            return 0
        try:
            return math.nan if token == "?" else self.readers[j](_unquoted(token))
        except ValueError:
            raise ContentError(f"expected a number, not {token!r:.60}") from None
        except KeyError:
            raise ContentError(f"{token!r:.60} is not a declared value of {self.names[j]!r:.60}") from None

    def table(self) -> Any:
        shape = len(self.lines), len(self.names)
        dense = np.frombuffer(self.dense).reshape(-1, shape[1])
        if len(dense) == shape[0]:
            return dense
        # scikit-learn's linear models take only 32-bit indices.
        table = sparse.csr_array((self.values, self.columns, np.array(self.starts, np.int32)), shape)
        if not len(dense):
            table.eliminate_zeros()
            return table.tocsc()
        require_memory(16 * shape[0] * shape[1], "A dense table", "Write every row in the sparse form.")
        table = table.toarray()
        table[self.dense_rows] = dense
        return table
