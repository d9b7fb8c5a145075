"""The arrays of a hypergraph: putting them in order, merging equal edges, and evaluating the edges."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._numeric.random_streams import mix
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices

ARC, CARDINALITY, ORACLE = range(3)
_TAIL, _HEAD = 1, 2


class Edges(NamedTuple):
    """A hypergraph in compressed rows. Edge e has the pins ``starts[e]:starts[e + 1]``, each vertex once.

    Its tails end at ``tail_ends[e]`` and its heads begin at ``head_starts[e]``. The two ranges overlap in the
    vertices that are both, which in a hyperedge are all. Each of the three parts is sorted, except that an
    oracle edge keeps the user's order. For a cardinality edge with the costs g, `gains` holds the marginal
    gains ``g(k + 1) - g(k)``. All arrays are read-only.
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
def canonicalize_pins(
    n_vertices: int, vertices: Indices, starts: Indices, splits: Indices, kinds: Array, directed: bool
) -> tuple[Indices, Indices, Indices, Array]:
    """Remove repeated pins and sort the rest. Return the first four arrays of `Edges`.

    If `directed`, the given heads of edge e begin at ``splits[e]``.
    """
    n_edges, roles = len(kinds), np.zeros(n_vertices, np.int64)
    keys, distinct = np.empty(n_vertices, np.int64), np.empty(n_vertices, np.int64)
    ends, pins = np.zeros(n_edges + 1, np.int64), np.empty(len(vertices), np.uint32)
    head_starts, tail_ends = np.empty(n_edges, np.int64), np.empty(n_edges, np.int64)
    for e in range(n_edges):
        size = n_tails_only = n_heads_only = 0
        for k in range(starts[e], starts[e + 1]):
            if roles[vertices[k]] == 0:
                distinct[size] = vertices[k]
                size += 1
            roles[vertices[k]] |= (_TAIL if k < splits[e] else _HEAD) if directed else _TAIL | _HEAD
        for i in range(size):
            role, roles[distinct[i]] = roles[distinct[i]], 0
            n_tails_only += role == _TAIL
            n_heads_only += role == _HEAD
            keys[i] = distinct[i] + n_vertices * (int(role == _HEAD) - int(role == _TAIL))
        if kinds[e] != ORACLE:
            sort_pairs(keys, distinct, size)
        for i in range(size):
            pins[ends[e] + i] = distinct[i]
        ends[e + 1] = ends[e] + size
        head_starts[e], tail_ends[e] = ends[e] + n_tails_only, ends[e + 1] - n_heads_only
    return ends, head_starts, tail_ends, pins


@jit
def find_representatives(edges: Edges) -> Indices:
    """For each edge, the first one that equals it; or -1 if it weighs nothing or can never be cut.

    Equal hyperarcs are found in a hash table with linear probing. Submodular edges are never merged.
    """
    starts, n_edges, n_slots = edges.starts, len(edges.weights), 2
    while n_slots < 2 * n_edges:
        n_slots *= 2
    slots, representatives = np.zeros(n_slots, np.int64), np.empty(n_edges, np.int64)
    for e in range(n_edges):
        start, stop = starts[e], starts[e + 1]
        if not is_cuttable(edges, e):
            representatives[e] = -1
            continue
        representatives[e] = e
        if edges.kinds[e] == ARC:
            bits = np.uint64(edges.head_starts[e] - start)
            for k in range(start, stop):
                bits = mix(bits + edges.pins[k] + np.uint64(1))
            # A slot holds an edge and 24 bits of its hash, which spare most comparisons.
            slot, tag = np.int64(bits >> np.uint64(1)) & (n_slots - 1), np.int64(bits >> np.uint64(41)) + 1
            while slots[slot] and not (slots[slot] >> 39 == tag and _equal(edges, e, slots[slot] % 2**39)):
                slot = (slot + 1) & (n_slots - 1)
            slots[slot] = slots[slot] or tag << 39 | e
            representatives[e] = slots[slot] % 2**39
    return representatives


@jit.inline
def is_cuttable(edges: Edges, e: int) -> bool:
    """Whether some cut of the edge costs anything, or might if it is an oracle."""
    start, stop = edges.starts[e], edges.starts[e + 1]
    if stop - start < 2 or edges.tail_ends[e] == start or edges.head_starts[e] == stop:
        return False
    return edges.weights[e] > 0 and not (edges.kinds[e] == CARDINALITY and edges.gains[start] == 0)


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
def max_edge_size(edges: Edges) -> int:
    largest = 0
    for e in range(len(edges.weights)):
        largest = max(largest, edges.starts[e + 1] - edges.starts[e])
    return largest


@jit
def lovasz_extensions(edges: Edges, x: Floats) -> Floats:
    """Each edge's Lovász extension f(x). That of an oracle edge is NaN.

    A hyperarc has ``f = max(0, max(x[tails]) - min(x[heads]))``. A cardinality edge with the costs g has
    ``f = sum(g(k) * (y[k - 1] - y[k]))``, where y is x on its pins in descending order.
    """
    starts, pins, out = edges.starts, edges.pins, np.empty(len(edges.weights))
    values = np.empty(max_edge_size(edges) if len(edges.gains) else 0)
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
            # Summing over differences makes a constant offset in x cancel exactly.
            for i in range(size - 1):
                cost += edges.gains[starts[e] + i]
                total += cost * (values[i + 1] - values[i])
            out[e] = total
        else:
            out[e] = np.nan
    return out


@jit
def marginal_cuts(edges: Edges, ranks: Indices) -> Floats:
    """The marginal gains of the cut function along an order of the vertices, without oracle edges.

    Entry k is ``cut(S[k + 1]) - cut(S[k])``, where S[k] holds the vertices whose rank is below k.
    """
    starts, pins, out = edges.starts, edges.pins, np.zeros(len(ranks))
    pin_ranks = np.empty(max_edge_size(edges), np.int64)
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
                pin_ranks[i] = ranks[pins[starts[e] + i]]
            sort_pairs(pin_ranks, pin_ranks, size)
            for i in range(size):
                out[pin_ranks[i]] += edges.weights[e] * edges.gains[starts[e] + i]
    return out


@jit
def degrees(edges: Edges) -> Floats:
    out = np.zeros(edges.n_vertices)
    for e in range(len(edges.weights)):
        weight = edges.weights[e]
        for k in range(np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1])):
            stay_rolled()
            out[edges.pins[k]] += weight
    return out


@jit.inline
def find_root(parents: Array, vertex: int) -> int:
    """Find a vertex's root in a union-find forest, with path halving."""
    v = np.int64(vertex)
    while parents[v] != v:
        parents[v] = parents[parents[v]]
        v = parents[v]
    return int(v)


@jit
def components(edges: Edges) -> Indices:
    """Label each vertex by the first vertex of its weakly connected component, using union-find."""
    roots = np.arange(edges.n_vertices)
    for e in range(len(edges.weights)):
        root = -1
        for k in range(edges.starts[e], edges.starts[e + 1]):
            v = find_root(roots, edges.pins[k])
            if root >= 0:
                roots[max(v, root)] = min(v, root)
            root = roots[v]
    for v in range(len(roots)):
        roots[v] = roots[roots[v]]
    return roots
