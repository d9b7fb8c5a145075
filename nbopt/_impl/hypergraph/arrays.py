"""Building `Edges`, selecting some of them, and merging equal ones."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nbopt._core.checks import read_only
from nbopt._impl.hypergraph.edge_kernels import Edges, find_representatives
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Indices

T = TypeVar("T")

_DTYPES = (np.int64, np.int64, np.int64, np.uint32, np.float64, np.int8, np.float64)


def make_edges(n_vertices: int, *arrays: Any) -> Edges:
    """Return `Edges` with read-only contiguous arrays of fixed dtypes, so that kernels compile only once."""
    parts = (np.ascontiguousarray(array, dtype) for array, dtype in zip(arrays, _DTYPES, strict=True))
    return Edges(int(n_vertices), *map(read_only, parts))


def edge_of_pins(edges: Edges) -> Indices:
    return np.repeat(np.arange(len(edges.weights)), np.diff(edges.starts))


def is_symmetric(edges: Edges) -> bool:
    """Whether every pin is both a tail and a head."""
    return bool((edges.tail_ends - edges.head_starts).sum() == len(edges.pins))


def roles_of_pins(edges: Edges) -> tuple[Array, Array]:
    """Which pins are tails, and which are heads."""
    pin_edges, pin_indices = edge_of_pins(edges), np.arange(len(edges.pins))
    return pin_indices < edges.tail_ends[pin_edges], pin_indices >= edges.head_starts[pin_edges]


def tails_of(edges: Edges, by_pin: list[T]) -> Iterator[list[T]]:
    """Each edge's part of a list that has an entry for each pin. A hyperedge's tails are all its pins."""
    return map(by_pin.__getitem__, map(slice, edges.starts.tolist(), edges.tail_ends.tolist()))


def heads_of(edges: Edges, by_pin: list[T]) -> Iterator[list[T]]:
    return map(by_pin.__getitem__, map(slice, edges.head_starts.tolist(), edges.starts[1:].tolist()))


def pins_of(edges: Edges, edge_indices: Indices) -> Indices:
    """The indices of these edges' pins, concatenated."""
    sizes = edges.starts[edge_indices + 1] - edges.starts[edge_indices]
    pin_indices = np.repeat(edges.starts[edge_indices] - starts_of(sizes)[:-1], sizes)
    pin_indices += np.arange(len(pin_indices))
    return pin_indices


def take(edges: Edges, edge_indices: Indices, weights: Any) -> Edges:
    """The given edges with new weights, on the same vertices."""
    starts = starts_of(edges.starts[edge_indices + 1] - edges.starts[edge_indices])
    pin_indices = pins_of(edges, edge_indices)
    shifts = starts[:-1] - edges.starts[edge_indices]
    bounds = edges.head_starts[edge_indices] + shifts, edges.tail_ends[edge_indices] + shifts
    gains = edges.gains[pin_indices] if len(edges.gains) else edges.gains
    return make_edges(
        edges.n_vertices, starts, *bounds, edges.pins[pin_indices], weights, edges.kinds[edge_indices], gains
    )


class MergedEdges(NamedTuple):
    """The distinct edges that can be cut. Equal edges have their weights added, which keeps the energy.

    `representatives` gives the position of each merged edge among the original ones. `inverse` gives the
    position of each original edge among the merged ones, or -1 if it adds nothing to the energy.
    """

    edges: Edges
    representatives: Indices
    inverse: Indices


def merge(edges: Edges) -> MergedEdges:
    first_equal = find_representatives(edges)
    is_first = first_equal == np.arange(len(first_equal))
    if is_first.all():
        return MergedEdges(edges, first_equal, first_equal)
    representatives = np.flatnonzero(is_first)
    inverse = np.where(first_equal < 0, -1, np.cumsum(is_first)[first_equal] - 1)
    return MergedEdges(
        take(edges, representatives, np.bincount(inverse + 1, edges.weights)[1:]), representatives, inverse
    )
