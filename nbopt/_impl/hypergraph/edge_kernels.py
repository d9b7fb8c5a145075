"""The arrays of a hypergraph: putting them in order, merging equal edges, and evaluating the edges."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.random_streams import mix
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices

ARC, CARDINALITY, ORACLE = range(3)
_TAIL, _HEAD = 1, 2


class Edges(NamedTuple):
    """Read-only arrays. Edge e has the pins ``starts[e]:starts[e + 1]``, each vertex once.

    Its tails end at ``tail_ends[e]`` and its heads begin at ``head_starts[e]``. The two runs overlap in the
    vertices that are both, which in a hyperedge are all. Each of the three parts is sorted, but an oracle
    keeps its own order. The k-th of a cardinality edge's `gains` is the rise in cost from its k-th vertex.
    """

    n_vertices: int
    starts: Indices
    head_starts: Indices
    tail_ends: Indices
    pins: Array  # uint32
    weights: Floats
    kinds: Array  # int8
    gains: Floats  # one for each pin, or none if there is no cardinality edge


@jit
def arrange(
    n_vertices: int, vertices: Indices, starts: Indices, splits: Indices, kinds: Array, directed: bool
) -> tuple[Indices, Indices, Indices, Array]:
    """Return the first four arrays of `Edges`. If `directed`, the heads of edge e begin at ``splits[e]``."""
    n_edges, roles = len(kinds), np.zeros(n_vertices, np.int64)
    keys, found = np.empty(n_vertices, np.int64), np.empty(n_vertices, np.int64)
    ends, pins = np.zeros(n_edges + 1, np.int64), np.empty(len(vertices), np.uint32)
    head_starts, tail_ends = np.empty(n_edges, np.int64), np.empty(n_edges, np.int64)
    for e in range(n_edges):
        size = n_tails_only = n_heads_only = 0
        for k in range(starts[e], starts[e + 1]):
            if roles[vertices[k]] == 0:
                found[size] = vertices[k]
                size += 1
            roles[vertices[k]] |= (_TAIL if k < splits[e] else _HEAD) if directed else _TAIL | _HEAD
        for i in range(size):
            role, roles[found[i]] = roles[found[i]], 0
            n_tails_only += role == _TAIL
            n_heads_only += role == _HEAD
            keys[i] = found[i] + n_vertices * (int(role == _HEAD) - int(role == _TAIL))
        if kinds[e] != ORACLE:
            sort_pairs(keys, found, size)
        for i in range(size):
            pins[ends[e] + i] = found[i]
        ends[e + 1] = ends[e] + size
        head_starts[e], tail_ends[e] = ends[e] + n_tails_only, ends[e + 1] - n_heads_only
    return ends, head_starts, tail_ends, pins


@jit
def first_copies(edges: Edges) -> Indices:
    """For each edge, the first one that equals it; or -1 if it weighs nothing or can never be cut."""
    starts, n_edges, n_slots = edges.starts, len(edges.weights), 2
    while n_slots < 2 * n_edges:
        n_slots *= 2
    slots, firsts = np.zeros(n_slots, np.int64), np.empty(n_edges, np.int64)
    for e in range(n_edges):
        start, stop = starts[e], starts[e + 1]
        idle = stop - start < 2 or edges.tail_ends[e] == start or edges.head_starts[e] == stop
        if idle or edges.weights[e] == 0 or (edges.kinds[e] == CARDINALITY and edges.gains[start] == 0):
            firsts[e] = -1
            continue
        firsts[e] = e
        if edges.kinds[e] == ARC:
            bits = np.uint64(edges.head_starts[e] - start)
            for k in range(start, stop):
                bits = mix(bits + edges.pins[k] + np.uint64(1))
            # A slot holds an edge and 24 bits of its hash, which spare most comparisons.
            slot, tag = np.int64(bits >> np.uint64(1)) & (n_slots - 1), np.int64(bits >> np.uint64(41)) + 1
            while slots[slot] and not (slots[slot] >> 39 == tag and _equal(edges, e, slots[slot] % 2**39)):
                slot = (slot + 1) & (n_slots - 1)
            slots[slot] = slots[slot] or tag << 39 | e
            firsts[e] = slots[slot] % 2**39
    return firsts


@jit.helper
def _equal(edges: Edges, e: int, other: int) -> bool:
    shift = edges.starts[other] - edges.starts[e]
    equal = edges.starts[other + 1] - edges.starts[e + 1] == shift
    equal &= edges.head_starts[other] - edges.head_starts[e] == shift
    equal &= edges.tail_ends[other] - edges.tail_ends[e] == shift
    for k in range(edges.starts[e], edges.starts[e + 1]):
        equal = equal and edges.pins[k] == edges.pins[k + shift]
    return equal


@jit.helper
def largest_size(edges: Edges) -> int:
    largest = 0
    for e in range(len(edges.weights)):
        largest = max(largest, edges.starts[e + 1] - edges.starts[e])
    return largest


@jit
def extensions(edges: Edges, x: Floats) -> Floats:
    """Each edge's Lovász extension at x. That of an oracle is NaN."""
    starts, pins, out = edges.starts, edges.pins, np.empty(len(edges.weights))
    values = np.empty(largest_size(edges) if len(edges.gains) else 0)
    for e in range(len(out)):
        if edges.kinds[e] == ARC:
            top, bottom = -np.inf, np.inf
            for k in range(starts[e], edges.tail_ends[e]):
                top = max(top, x[pins[k]])
            for k in range(edges.head_starts[e], starts[e + 1]):
                bottom = min(bottom, x[pins[k]])
            out[e] = max(top - bottom, 0.0)
        elif edges.kinds[e] == CARDINALITY:
            size, cost, total = starts[e + 1] - starts[e], 0.0, 0.0
            for i in range(size):
                values[i] = -x[pins[starts[e] + i]]
            sort_pairs(values, values, size)
            for i in range(size - 1):  # over the gaps, so that an offset in x cancels exactly
                cost += edges.gains[starts[e] + i]
                total += cost * (values[i + 1] - values[i])
            out[e] = total
        else:
            out[e] = np.nan
    return out


@jit
def marginal_cuts(edges: Edges, ranks: Indices) -> Floats:
    """What each vertex adds to the cut of those with lower ranks, listed by rank. Oracles are left out."""
    starts, pins, out = edges.starts, edges.pins, np.zeros(len(ranks))
    places = np.empty(largest_size(edges), np.int64)
    for e in range(len(edges.weights)):
        if edges.kinds[e] == ARC:
            first, last = len(ranks), -1
            for k in range(starts[e], edges.tail_ends[e]):
                first = min(first, ranks[pins[k]])
            for k in range(edges.head_starts[e], starts[e + 1]):
                last = max(last, ranks[pins[k]])
            if first < last:
                out[first] += edges.weights[e]
                out[last] -= edges.weights[e]
        elif edges.kinds[e] == CARDINALITY:
            size = starts[e + 1] - starts[e]
            for i in range(size):
                places[i] = ranks[pins[starts[e] + i]]
            sort_pairs(places, places, size)
            for i in range(size):
                out[places[i]] += edges.weights[e] * edges.gains[starts[e] + i]
    return out


@jit
def degrees(edges: Edges) -> Floats:
    out = np.zeros(edges.n_vertices)
    for e in range(len(edges.weights)):
        for k in range(edges.starts[e], edges.starts[e + 1]):
            out[edges.pins[k]] += edges.weights[e]
    return out


@jit.inline
def root_of(above: Array, vertex: int) -> int:
    """Climb a forest of disjoint sets, and halve the path on the way."""
    v = np.int64(vertex)
    while above[v] != v:
        above[v] = above[above[v]]
        v = above[v]
    return int(v)


@jit
def components(edges: Edges) -> Indices:
    """For each vertex, the first one of its component. Directions do not count."""
    roots = np.arange(edges.n_vertices)
    for e in range(len(edges.weights)):
        joined = -1
        for k in range(edges.starts[e], edges.starts[e + 1]):
            v = root_of(roots, edges.pins[k])
            if joined >= 0:
                roots[max(v, joined)] = min(v, joined)
            joined = roots[v]
    for v in range(len(roots)):
        roots[v] = roots[roots[v]]
    return roots
