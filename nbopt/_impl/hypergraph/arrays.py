"""Making `Edges`, and taking some of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nbopt._core.checks import read_only
from nbopt._impl.hypergraph.edge_kernels import Edges, first_copies
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Indices

T = TypeVar("T")

_DTYPES = (np.int64, np.int64, np.int64, np.uint32, np.float64, np.int8, np.float64)


def frozen(n_vertices: int, *arrays: Any) -> Edges:
    """The one form of `Edges` that kernels are compiled for."""
    parts = (np.ascontiguousarray(array, dtype) for array, dtype in zip(arrays, _DTYPES, strict=True))
    return Edges(int(n_vertices), *map(read_only, parts))


def edge_of_pins(edges: Edges) -> Indices:
    return np.repeat(np.arange(len(edges.weights)), np.diff(edges.starts))


def is_symmetric(edges: Edges) -> bool:
    """Whether every pin is both a tail and a head."""
    return bool((edges.tail_ends - edges.head_starts).sum() == len(edges.pins))


def roles_of_pins(edges: Edges) -> tuple[Array, Array]:
    """Which pins are tails, and which are heads."""
    owners, places = edge_of_pins(edges), np.arange(len(edges.pins))
    return places < edges.tail_ends[owners], places >= edges.head_starts[owners]


def tails_of(edges: Edges, by_pin: list[T]) -> Iterator[list[T]]:
    """Each edge's part of a list that has an entry for each pin. A hyperedge's tails are all its pins."""
    return map(by_pin.__getitem__, map(slice, edges.starts.tolist(), edges.tail_ends.tolist()))


def heads_of(edges: Edges, by_pin: list[T]) -> Iterator[list[T]]:
    return map(by_pin.__getitem__, map(slice, edges.head_starts.tolist(), edges.starts[1:].tolist()))


def pins_of(edges: Edges, chosen: Indices) -> Indices:
    """The places of these edges' pins, end to end."""
    sizes = edges.starts[chosen + 1] - edges.starts[chosen]
    places = np.repeat(edges.starts[chosen] - starts_of(sizes)[:-1], sizes)
    places += np.arange(len(places))
    return places


def take(edges: Edges, chosen: Indices, weights: Any) -> Edges:
    starts, places = starts_of(np.diff(edges.starts)[chosen]), pins_of(edges, chosen)
    shifts = starts[:-1] - edges.starts[chosen]
    runs = edges.head_starts[chosen] + shifts, edges.tail_ends[chosen] + shifts
    gains = edges.gains[places] if len(edges.gains) else edges.gains
    return frozen(edges.n_vertices, starts, *runs, edges.pins[places], weights, edges.kinds[chosen], gains)


class Merged(NamedTuple):
    """The same energy on distinct edges that can be cut.

    Each is the original edge at a place in `firsts`. Each original has its place here in `owners`, or -1.
    """

    edges: Edges
    firsts: Indices
    owners: Indices


def merge(edges: Edges) -> Merged:
    copies = first_copies(edges)
    is_first = copies == np.arange(len(copies))
    if is_first.all():
        return Merged(edges, copies, copies)
    firsts, owners = np.flatnonzero(is_first), np.where(copies < 0, -1, np.cumsum(is_first)[copies] - 1)
    return Merged(take(edges, firsts, np.bincount(owners + 1, edges.weights)[1:]), firsts, owners)
