"""Files with a hyperedge, a hyperarc or a pair on each line."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import count, islice
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.constructors import HypergraphData, assemble
from nbopt._numeric.csr import starts_of
from nbopt._types import Indices
from nbopt.hypergraph import Hypergraph
from nbopt.io._delimited import Table
from nbopt.io._headings import Columns, find_columns, konect_kind, named_ends
from nbopt.io._rows import refuse, side_names, sides, weight
from nbopt.io._text import ContentError

_NUMBER = re.compile(r"[-+]?[0-9]{1,99}(\.[0-9]{0,99})?([eE][-+]?[0-9]{1,2})?")
_PADDED = re.compile(r"0[0-9]")
_QUOTED_LIST = re.compile(r'"([0-9, ]+)"')  # a spreadsheet quotes a cell that has commas
_FAILED_CELL = re.compile(r"#(DIV/0!|N/A|NAME\?|NUM!|REF!|VALUE!)")
_BLANKS_INSIDE_NUMBERS = re.compile(r"[0-9]+(\s+[0-9]+)+")
_BARE = re.compile(r"[^\W\d][\w.@+-]*")
_UNDIRECTED = re.compile(r"[#%]\s*(undirected|sym|bip)\b", re.I)  # as SNAP and KONECT say it
_COLUMNS_ADVICE = ". To choose the columns, pass columns= their names or places"


class ListOptions(NamedTuple):
    directed: bool | None = None
    text_ids: bool = False
    delimiter: str | None = None
    columns: Sequence[str | int] | None = None
    comment: str | None = "auto"


class _Pins:
    """The edges, or the sides of arcs, so far. Each distinct word is held once, and a pin is its code."""

    def __init__(self) -> None:
        self.words: dict[str, int] = defaultdict(count().__next__)
        self.codes, self.sizes, self.lines = array("q"), array("q"), array("q")

    def add(self, number: int, fields: list[str]) -> None:
        n_before = len(self.codes)
        self.codes.extend(map(self.words.__getitem__, filter(None, fields)))
        self.sizes.append(len(self.codes) - n_before)
        self.lines.append(number)


def parse(lines: Iterable[str], format: str, options: ListOptions) -> HypergraphData:
    table, pins = Table(lines, options.delimiter, options.comment, sides=format == "arcs"), _Pins()
    weights, directed, width = None, format == "arcs", None
    if format == "pairs":
        columns = find_columns(table, options.columns)
        weights, directed = _read_pairs(table, columns, options.directed, pins)
        width = columns.width
    else:
        for number, fields in _arc_sides(table) if directed else _edges(table):
            pins.add(number, fields)
    codes, sizes = np.frombuffer(pins.codes, np.int64), np.frombuffer(pins.sizes, np.int64)
    names = _names(pins, codes, sizes, options.text_ids)
    _refuse_doubtful(table, names, width)
    if konect_kind(table) == "bip":
        left, right = (np.unique(codes[k::2], return_inverse=True) for k in range(2))
        names = side_names(*([names[code] for code in used] for used, _ in (left, right)))
        codes = np.column_stack([left[1], right[1] + len(left[0])]).ravel()
    places, vertices = ids.number_vertices(names, None, "the file")
    if directed and format == "pairs":
        sizes = np.ones(len(codes), np.int64)
    edge_ids = pd.RangeIndex(len(sizes) // (1 + directed), name="edge")
    return assemble(vertices, edge_ids, places[codes], sizes, weights, directed=directed)


def _edges(table: Table) -> Iterator[tuple[int, list[str]]]:
    number, line = table.sample[0] if table.sample else (1, "")
    first, kind = list(filter(None, table.split(number, line))), konect_kind(table)
    is_heading = named_ends(first, table) is not None
    is_numbered = all(name[-1] == str(k)[-1] for k, name in enumerate(first, 1))
    if kind == "bip" or (len(first) > 2 and (kind or (is_heading and not is_numbered))):
        raise ContentError(
            f'line {number}: this is a table of pairs, and not of hyperedges. Pass format="pairs"'
        )
    for number, line in islice(table.lines(len(first) * is_heading), is_heading, None):
        yield number, table.split(number, line)


def _arc_sides(table: Table) -> Iterator[tuple[int, list[str]]]:
    is_heading = bool(table.sample) and named_ends(table.sample[0][1].split("\t"), table) == (0, 1)
    for number, line in islice(table.lines(), is_heading, None):
        halves = line.split("\t")
        if len(halves) < 2 or "".join(halves[2:]).strip():
            raise ContentError(f"line {number}: expected tails, one tab, and heads; got {line!r:.80}")
        for half in halves[:2]:
            listed = _QUOTED_LIST.fullmatch(half)
            yield number, listed[1].replace(",", " ").split() if listed else table.split(number, half)


def _read_pairs(
    table: Table, columns: Columns, directed: bool | None, pins: _Pins
) -> tuple["array[float] | None", bool]:
    """Return the weights, and whether the pairs are directed."""
    source, target, place, width, has_heading, kind = columns
    n_needed = 1 + max(source, target, place or 0)
    weights, two_way, types = array("d"), array("q"), dict[str, int]()
    for number, line in islice(table.lines((width or 0) * has_heading), has_heading, None):
        fields = table.split(number, line)
        if (
            len(fields) < n_needed
            or not (fields[source] and fields[target])
            or (width and len(fields) > width and any(fields[width:]))
        ):
            shape = (
                "two vertices" + " and a weight" * (place is not None) + f" in {width} fields" * bool(width)
            )
            raise ContentError(f"line {number}: expected {shape}, as at the top; got {line!r:.80}")
        if kind is not None:
            types.setdefault(said := "".join(fields[kind : kind + 1]).lower(), number)
            two_way.extend([len(pins.sizes)] * (said == "undirected"))
        pins.add(number, [fields[source], fields[target]])
        if place is not None:
            weights.append(weight(fields[place], f"line {number}", _COLUMNS_ADVICE))
    if directed is None:
        if two_way and (odd := [number for said, number in types.items() if not said.endswith("directed")]):
            raise ContentError(f"line {odd[0]}: the type is neither Directed nor Undirected. Pass directed=")
        directed = not (any(map(_UNDIRECTED.match, table.preamble)) or 0 < len(two_way) == len(pins.sizes))
    if directed:  # among arcs, an undirected edge is an arc each way
        words = list(pins.words)
        for e in two_way:
            pins.add(pins.lines[e], [words[pins.codes[2 * e + 1]], words[pins.codes[2 * e]]])
            weights.extend(weights[e : e + 1] if place is not None else ())
    return None if place is None else weights, directed


def _refuse_doubtful(table: Table, names: list[str] | list[int], width: int | None) -> None:
    """A skipped line such as ``#vote,ann`` is in doubt if ids are words, and it has the shape of an edge."""
    words = [name for name in names if isinstance(name, str)]
    has_hashtags = any(word[0] in "#%" for word in words)
    for number, text in table.doubtful.items():
        fields = table.split(number, text.replace('"', ""))
        if width:
            fits = len(fields) == width and not named_ends(fields, table)
        else:
            fits = len(fields) > 1 and (table.delimiter != " " or "\t" in text or text[0] in text[1:])
        if _FAILED_CELL.match(text) or has_hashtags or (fits and (words or not names)):
            raise ContentError(
                f"line {number}: {text!r:.80} may be an edge or a comment. Pass comment=None to read it, or "
                f"comment={text[0]!r} to skip it"
            )


def _names(pins: _Pins, codes: Indices, sizes: Indices, text_ids: bool) -> list[str] | list[int]:
    """Ids are integers if all are. Among lines of numbers a word is more likely a heading than a vertex."""
    words = list(pins.words)
    if text_ids:
        return words
    values, starts = list(map(_integer, words)), starts_of(sizes)
    if None not in values:
        return words if any(map(_PADDED.match, words)) else cast(list[int], values)
    if (odd := _odd_word(words, values, codes, starts)) is not None:
        line = pins.lines[starts.searchsorted((codes == odd).argmax(), "right") - 1]
        raise ContentError(
            f"line {line}: {words[odd]!r:.80} stands among integer ids. If the line is a heading, start it "
            'with "# ", or for pairs pass columns= their names. To read ids as they are written, pass '
            "text_ids=True"
        )
    return words


def _odd_word(words: list[str], values: list[int | None], codes: Indices, starts: Indices) -> int | None:
    is_word = np.array([value is None for value in values])
    n_words = np.diff(starts_of(is_word[codes])[starts])
    suspect = 2 * np.count_nonzero((n_words == 0) & (np.diff(starts) > 0)) >= len(n_words)
    others = [word for word, value in zip(words, values, strict=True) if value is None]
    numeric = all(_NUMBER.fullmatch(word) or _BLANKS_INSIDE_NUMBERS.fullmatch(word) for word in others)
    return int(is_word.argmax()) if suspect or numeric else None


def _integer(word: str) -> int | None:
    if word.isdecimal() and len(word) < 100:
        return int(word)
    if _NUMBER.fullmatch(word) and (value := Decimal(word)) == int(value):  # as numpy.savetxt writes them
        return int(value)
    return None


def render(H: Hypergraph, format: str) -> list[str]:
    edges, sizes = H.arrays, np.diff(H.arrays.starts)
    n_tails, n_heads = edges.tail_ends - edges.starts[:-1], edges.starts[1:] - edges.head_starts
    not_pairs = (n_tails != 1) | (n_heads != 1) if H.directed else sizes > 2
    refuse(
        [
            (format == "edges" and H.directed, "arcs"),
            (format == "arcs" and not H.directed, "undirected edges"),
            (format == "pairs" and not_pairs, "an edge that is not a pair"),
            (format != "pairs" and H.weights != 1, "weights"),
            (sizes == 0, "an empty edge"),
            (len(np.unique(edges.pins)) < H.n_vertices, "isolated vertices"),
        ]
    )
    names = H.vertices.tolist()
    words = [
        str(name) if type(name) is int or _BARE.fullmatch(str(name)) else _in_quotes(name) for name in names
    ]
    columns = sides(H, [words[pin] for pin in edges.pins.tolist()], " " if format == "pairs" else ",")
    if format == "pairs":
        if not H.directed:  # a loop has one pin
            columns = [
                [row if size == 2 else f"{row} {row}" for row, size in zip(columns[0], sizes, strict=True)]
            ]
        columns += [list(map(repr, H.weights.tolist()))] * bool((H.weights != 1).any())
    lines = list(map(("\t" if format == "arcs" else " ").join, zip(*columns, strict=True)))
    if format == "pairs":
        lines.insert(0, "# directed" if H.directed else "# undirected")
    if H.vertices.dtype.kind != "i":
        _require_same_ids(H, lines, format)
    return lines


def _in_quotes(name: object) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def _require_same_ids(H: Hypergraph, lines: list[str], format: str) -> None:
    """The reader is the judge of which names survive."""
    names, advice = H.vertices.tolist(), 'Pass renumber=True, or format="hif"'
    try:
        found = parse(lines, format, ListOptions())
    except ContentError as error:
        raise ContentError(f"these vertex ids, which would not read back ({error}). {advice}") from None
    kept = set(found.vertices.tolist())
    for name in names:
        if name not in kept or not str(name).isprintable():
            raise ContentError(f"the vertex id {name!r}, which would not read back. {advice}")
    if len(found.edge_ids) != H.n_edges:
        raise ContentError(f"a first edge that looks like a heading. {advice}")
