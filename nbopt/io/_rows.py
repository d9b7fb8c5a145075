"""What the hypergraph formats share: numbered vertices, weights, and refusals."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from nbopt._impl.hypergraph.arrays import heads_of, tails_of
from nbopt._impl.hypergraph.constructors import HypergraphData, assemble
from nbopt._types import Indices
from nbopt.hypergraph import Hypergraph
from nbopt.io._text import ContentError


def assemble_numbered(
    vertices: pd.Index, pins: Indices, sizes: Indices, weights: Any, directed: bool = False
) -> HypergraphData:
    """As `assemble`, in memory that follows the file, however many vertices its header claims."""
    edge_ids = pd.RangeIndex(len(sizes) // (1 + directed), name="edge")
    if len(vertices) <= len(pins):
        return assemble(vertices, edge_ids, pins, sizes, weights, directed=directed)
    used, pins = np.unique(pins, return_inverse=True)
    parts = assemble(vertices[: len(used)], edge_ids, pins, sizes, weights, directed=directed)
    arrays = parts.arrays._replace(n_vertices=len(vertices), pins=used[parts.arrays.pins])
    return parts._replace(arrays=arrays, vertices=vertices)


def side_names(left: Iterable[object], right: Iterable[object]) -> list[str]:
    """Ids for a bipartite graph, whose file numbers each side from 1."""
    return [*(f"left:{name}" for name in left), *(f"right:{name}" for name in right)]


def weight(value: str | float, place: str, advice: str = "") -> float:
    try:
        found = float(value)
    except (ValueError, OverflowError):
        found = math.nan
    if not 0 <= found < math.inf:
        raise ContentError(
            f"{place}: a weight must be a finite number that is not negative; got {value!r:.80}{advice}"
        )
    return found


def refuse(faults: Iterable[tuple[object, str]]) -> None:
    """Each fault is a condition, or an array of them, and what it is called."""
    for condition, name in faults:
        if np.any(np.asarray(condition)):
            raise ContentError(f'{name}. Pass format="hif"')


def sides(H: Hypergraph, words: list[str], separator: str) -> list[list[str]]:
    """Each edge's tails as text, and if it is directed its heads. `words` stand for the pins."""
    return [
        list(map(separator.join, side(H.arrays, words))) for side in (tails_of, heads_of)[: 1 + H.directed]
    ]
