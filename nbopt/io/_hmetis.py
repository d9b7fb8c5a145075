"""The format of hMETIS: a header, a line for each edge, and perhaps one for each vertex's weight."""

import re
from itertools import chain

import numpy as np
import pandas as pd

from nbopt._impl.hypergraph.constructors import MAX_VERTICES, HypergraphData, assemble
from nbopt._numeric.csr import starts_of
from nbopt._types import Indices
from nbopt.hypergraph import Hypergraph
from nbopt.io._rows import ContentError, content, refuse, sides, weight

_HEADER = re.compile(r"\s*(\d{1,99})\s+(\d{1,99})(?:\s+0*(0|1|10|11))?\s*")


def parse(lines: list[str]) -> HypergraphData:
    numbers, texts = content([line.partition("%")[0] for line in lines])
    if not texts or not (header := _HEADER.fullmatch(texts[0])):
        raise ContentError(
            f"line {numbers[0] if texts else 1}: expected the counts of edges and of vertices, and perhaps "
            f"the code 1, 10 or 11; got {texts[0] if texts else ''!r:.80}"
        )
    n_edges, n_vertices, code = map(int, header.groups("0"))
    if n_vertices > MAX_VERTICES:
        raise ContentError(
            f"line {numbers[0]}: the header claims {n_vertices:,} vertices, and a hypergraph holds at most "
            f"{MAX_VERTICES:,}"
        )
    if len(texts) - 1 != (n_rows := n_edges + n_vertices * (code >= 10)):
        claim = f"{n_edges:,} edges" + f" and {n_vertices:,} vertex weights" * (code >= 10)
        raise ContentError(
            f"line {numbers[min(n_rows + 1, len(texts) - 1)]}: the header on line {numbers[0]} claims "
            f"{claim}, but {len(texts) - 1:,} lines follow it"
        )
    for number, text in zip(numbers[1 + n_edges :], texts[1 + n_edges :], strict=True):
        weight(text.strip(), f"line {number}, of a vertex")
    rows, numbers, weights = [text.split() for text in texts[1 : 1 + n_edges]], numbers[1 : 1 + n_edges], None
    if code % 10:
        weights = [weight(row.pop(0), f"line {number}") for number, row in zip(numbers, rows, strict=True)]
    sizes = np.fromiter(map(len, rows), np.int64, n_edges)
    pins = np.fromiter(map(_pin, chain.from_iterable(rows)), np.int64, sizes.sum())
    if (bad := (pins < 1) | (pins > n_vertices)).any():
        starts = starts_of(sizes)
        e = starts.searchsorted(bad.argmax(), "right") - 1
        raise ContentError(
            f"line {numbers[e]}: a vertex must be an integer from 1 to {n_vertices:,}, as the header says; "
            f"got {rows[e][bad.argmax() - starts[e]]!r:.80}"
        )
    return _assembled(n_vertices, pins - 1, sizes, weights)


def _pin(word: str) -> int:
    return int(word) if word.isdecimal() and len(word) < 19 else 0


def _assembled(n_vertices: int, pins: Indices, sizes: Indices, weights: list[float] | None) -> HypergraphData:
    vertices = pd.RangeIndex(1, n_vertices + 1, name="vertex")
    edge_ids = pd.RangeIndex(len(sizes), name="edge")
    if n_vertices <= len(pins):
        return assemble(vertices, edge_ids, pins, sizes, weights)
    used, pins = np.unique(pins, return_inverse=True)  # so that memory follows the file and not its header
    parts = assemble(vertices[: len(used)], edge_ids, pins, sizes, weights)
    arrays = parts.arrays._replace(n_vertices=n_vertices, pins=used[parts.arrays.pins])
    return parts._replace(arrays=arrays, vertices=vertices)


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
