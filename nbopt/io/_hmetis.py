"""The format of hMETIS: a header, a line for each edge, and perhaps one for each vertex's weight."""

import re
from array import array
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from nbopt._impl.hypergraph.constructors import MAX_VERTICES, HypergraphData
from nbopt.hypergraph import Hypergraph
from nbopt.io._rows import assemble_numbered, refuse, sides, weight
from nbopt.io._text import ContentError

_HEADER = re.compile(r"\s*(\d{1,99})\s+(\d{1,99})(?:\s+0*(0|1|10|11))?\s*")


def parse(lines: Iterable[str]) -> HypergraphData:
    rows = _rows(lines)
    top, words = next(rows, (1, []))
    if not (header := _HEADER.fullmatch(" ".join(words))):
        raise ContentError(
            f"line {top}: expected the counts of edges and of vertices, and perhaps the code 1, 10 or 11; "
            f"got {' '.join(words)!r:.80}"
        )
    n_edges, n_vertices, code = map(int, header.groups("0"))
    if n_vertices > MAX_VERTICES:
        raise ContentError(
            f"line {top}: the header claims {n_vertices:,} vertices, and a hypergraph holds at most "
            f"{MAX_VERTICES:,}"
        )
    pins, sizes, weights = array("q"), array("q"), array("d")
    n_rows, n_read, number = n_edges + n_vertices * (code >= 10), 0, top
    for n_read, (number, words) in enumerate(rows, 1):
        if n_read > n_rows:
            n_read += sum(1 for _ in rows)
            break
        if n_read > n_edges:
            weight(" ".join(words), f"line {number}, of a vertex")
            continue
        if code % 10:
            weights.append(weight(words.pop(0), f"line {number}"))
        pins.extend(_pins(words, n_vertices, number))
        sizes.append(len(words))
    if n_read != n_rows:
        claim = f"{n_edges:,} edges" + f" and {n_vertices:,} vertex weights" * (code >= 10)
        raise ContentError(
            f"line {number}: the header on line {top} claims {claim}, but {n_read:,} lines follow it"
        )
    vertices = pd.RangeIndex(1, n_vertices + 1, name="vertex")
    return assemble_numbered(
        vertices, np.asarray(pins) - 1, np.asarray(sizes), weights if code % 10 else None
    )


def _rows(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        if (words := line.partition("%")[0].split()) and words[0][0] != "#":
            yield number, words


def _pins(words: list[str], n_vertices: int, number: int) -> list[int]:
    pins = [int(word) if word.isdecimal() and len(word) < 19 else 0 for word in words]
    if pins and not 1 <= min(pins) <= max(pins) <= n_vertices:
        bad = next(word for word, pin in zip(words, pins, strict=True) if not 1 <= pin <= n_vertices)
        raise ContentError(
            f"line {number}: a vertex must be an integer from 1 to {n_vertices:,}, as the header says; got "
            f"{bad!r:.80}"
        )
    return pins


def render(H: Hypergraph) -> list[str]:
    refuse(
        [
            (H.directed, "arcs"),
            (np.diff(H.arrays.starts) == 0, "an empty edge"),
            (H.weights % 1, "weights that are not whole numbers"),
        ]
    )
    n, vertices = H.n_vertices, H.vertices
    if n and not (vertices.dtype.kind == "i" and (vertices.min(), vertices.max()) == (1, n)):
        raise ContentError(f'vertex ids other than 1 to {n:,}. Pass renumber=True, or format="hif"')
    (rows,) = sides(H, list(map(str, vertices[H.arrays.pins].tolist())), " ")
    if (H.weights == 1).all():
        return [f"{H.n_edges} {n}", *rows]
    return [
        f"{H.n_edges} {n} 1",
        *(f"{w:.0f} {row}" for w, row in zip(H.weights.tolist(), rows, strict=True)),
    ]
