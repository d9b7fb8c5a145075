"""Files with a hyperedge, a hyperarc or a pair on each line."""

import csv
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import chain, takewhile

import numpy as np
import pandas as pd

from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.constructors import HypergraphData, assemble
from nbopt._numeric.csr import starts_of
from nbopt._types import Indices
from nbopt.hypergraph import Hypergraph
from nbopt.io._rows import ContentError, content, refuse, sides, weight

_NUMBER = re.compile(r"[-+]?[0-9]{1,99}(\.[0-9]{0,99})?([eE][-+]?[0-9]{1,2})?")
_PADDED = re.compile(r"0[0-9]")
_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_LIST = re.compile(r'"[0-9, ]+"')  # a spreadsheet quotes a cell that has commas
_NO_COMMENT = re.compile(r"#(DIV/0!|N/A|NAME\?|NUM!|REF!|VALUE!|\w+[\s,;]+#\w)")  # failed cells, or hashtags
_GAP = re.compile(
    r"(^|[,;\t]) *[,;]\s*[^\s,;]|(^|\t)\t[^\t]*[.]|^\t.*[^\d\s]"
)  # an empty cell before a weight
_BLANKS_INSIDE_NUMBERS = re.compile(r"[0-9]+(\s+[0-9]+)+")
_BARE = re.compile(r"[^\W\d][\w.@+-]*")
_UNDIRECTED = re.compile(r"\s*[#%]\s*(undirected|sym)\b", re.I)  # as SNAP and KONECT say it
_HEADING = re.compile(
    r"(source|src|from|tail)s?_?(node)?_?(id)?,(target|dst|to|head)s?_?(node)?_?(id)?", re.I
)
_ADVICE = "If it is no edge, start it with #. To read ids as they are written, pass text_ids=True"


def parse(lines: list[str], format: str, directed: bool | None, text_ids: bool) -> HypergraphData:
    for number, line in enumerate(lines, 1):
        if line[:1] == "#" and _NO_COMMENT.match(line):
            raise ContentError(
                f"line {number}: {line!r:.80} may be an edge or a comment. Put an id that starts with # in "
                "quotes, or a space after a comment's #"
            )
    numbers, texts = content(["" if lines[0][:-1] == "sep=" else lines[0], *lines[1:]], ",; \t")
    if format == "arcs":
        rows = _split_arcs(numbers, texts)
        numbers = np.repeat(numbers, 2).tolist()
    else:
        rows = _split(numbers, texts)
    n_heading = 1 + (format == "arcs")
    if format != "edges" and _HEADING.fullmatch(",".join(list(chain(*rows[:n_heading]))[:2])):
        numbers, rows = numbers[n_heading:], rows[n_heading:]
    weights = _take_weights(lines, numbers, rows) if format == "pairs" else None
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    pins, vertices = _vertices(rows, sizes, numbers, text_ids)
    if directed is None:
        top = takewhile(lambda line: line.lstrip()[:1] in "#%", lines)
        directed = format == "arcs" or (format == "pairs" and not any(map(_UNDIRECTED.match, top)))
    if directed and format == "pairs":
        sizes = np.ones(len(pins), np.int64)
    edge_ids = pd.RangeIndex(len(sizes) // (1 + directed), name="edge")
    return assemble(vertices, edge_ids, pins, sizes, weights, directed=directed)


def _split(numbers: list[int], texts: list[str]) -> list[list[str]]:
    """At tabs if any stands between two words, else at semicolons, else at commas, else at blanks."""
    whole = "\n".join(text.strip() for text in texts)
    bare = _QUOTED.sub("", whole)
    marks = [mark for mark in "\t;," if mark in bare] or [" "]
    if len(marks) > 1 and marks[-1] == "," and re.search(r"[,;]\t", bare):  # tabs only line things up
        texts, marks = [text.replace("\t", " ") for text in texts], marks[1:]
    split: Callable[[str], list[str]] = str.split if marks == [" "] else lambda text: text.split(marks[0])
    if len(bare) < len(whole):
        return [_unquoted(number, text, marks[0]) for number, text in zip(numbers, texts, strict=True)]
    if not re.search(r"[^-+.eE0-9\s]", whole):  # among numbers, a space parts as a tab does
        split = str.split
    if marks == [","] and not re.search(r"[^0-9,\s]", whole):
        return [text.replace(",", " ").split() for text in texts]
    return [[word for field in split(text) if (word := field.strip())] for text in texts]


def _unquoted(number: int, text: str, mark: str) -> list[str]:
    try:
        fields = next(csv.reader([text.strip()], delimiter=mark, skipinitialspace=True, strict=True), [])
    except csv.Error as error:
        raise ContentError(f"line {number}: the quotes do not pair up: {error}") from None
    return [word for field in fields if (word := field.strip())]


def _split_arcs(numbers: list[int], texts: list[str]) -> list[list[str]]:
    halves = []
    for number, text in zip(numbers, texts, strict=True):
        fields = text.split("\t")
        if len(fields) < 2 or "".join(fields[2:]).strip():
            raise ContentError(f"line {number}: expected tails, one tab, and heads; got {text!r:.80}")
        halves += [side.strip('"') if _QUOTED_LIST.fullmatch(side) else side for side in fields[:2]]
    return _split(np.repeat(numbers, 2).tolist(), halves)


def _take_weights(lines: list[str], numbers: list[int], rows: list[list[str]]) -> list[float]:
    weights = []
    for number, row in zip(numbers, rows, strict=True):
        line = lines[number - 1]
        if len(row) not in (2, 3) or (len(row) == 2 and _GAP.search(line) and _NUMBER.fullmatch(row[1])):
            raise ContentError(f"line {number}: expected two vertices and perhaps a weight; got {line!r:.80}")
        weights.append(weight(row.pop(), f"line {number}") if len(row) == 3 else 1.0)
    return weights


def _vertices(
    rows: list[list[str]], sizes: Indices, numbers: list[int], text_ids: bool
) -> tuple[Indices, pd.Index]:
    """Ids are integers if all are. Among lines of numbers a word is more likely a heading than a vertex."""
    codes, distinct = pd.factorize(np.fromiter(chain.from_iterable(rows), object, sizes.sum()))
    words = names = distinct.tolist()
    if not text_ids:
        values, starts = list(map(_integer, words)), starts_of(sizes)
        if None not in values:
            names = words if any(map(_PADDED.match, words)) else values
        elif (odd := _odd_word(words, values, codes, starts)) is not None:
            line = numbers[starts.searchsorted((codes == odd).argmax(), "right") - 1]
            raise ContentError(f"line {line}: {words[odd]!r:.80} stands among integer ids. {_ADVICE}")
    places, vertices = ids.number_vertices(names, None, "the file")
    return places[codes], vertices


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
        found = parse(lines, format, None, False)
    except ContentError as error:
        raise ContentError(f"these vertex ids, which would not read back ({error}). {advice}") from None
    kept = set(found.vertices.tolist())
    for name in names:
        if name not in kept or not str(name).isprintable():
            raise ContentError(f"the vertex id {name!r}, which would not read back. {advice}")
    if len(found.edge_ids) != H.n_edges:
        raise ContentError(f"a first edge that looks like a heading. {advice}")
