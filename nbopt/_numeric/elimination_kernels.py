"""Grounded Laplacian systems by approximate Gaussian elimination and conjugate gradients.

The method is that of Gao, Kyng and Spielman, "Robust and practical solution of Laplacian equations by
approximate elimination". Exact elimination of a node would join its neighbours in a clique. That clique is
replaced by a random tree with the same expected Laplacian, so the graph never gains links. Nodes are numbered
in their order of elimination, and the last is the ground. Pivots are sums of conductances, as in GTH
elimination, so cancellation cannot occur however far the conductances range.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.random_streams import uniform
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices

# A node's links are spread over this many linked lists, which are followed in turn so that their cache misses
# overlap.
_N_CHAINS = 8


class Graph(NamedTuple):
    """A Laplacian's upper triangle: link k joins ``rows[k] < columns[k]``. Links are sorted by row."""

    rows: Array
    columns: Array
    conductances: Floats


class SchurComplement(NamedTuple):
    """The graph on the nodes that are not yet eliminated. Each link is in a list of its earlier node."""

    chain_heads: Array
    chain_nexts: Array
    columns: Array
    conductances: Floats
    ground_conductances: Floats


class Factor(NamedTuple):
    """The factorization ``(I - M).T @ diag(1 / resistances) @ (I - M)``, with M in compressed rows.

    Row i of M has ``multipliers[k]`` in ``columns[k]``, for k in ``starts[i]:starts[i + 1]``.
    """

    starts: Indices
    columns: Array
    multipliers: Floats
    resistances: Floats


class Ordering(NamedTuple):
    """Node ``order[i]`` has the rank i. `links` are all but the loops, by the lower rank of their two ends.

    `rows` and `columns` are the lower and the higher rank of each of them.
    """

    order: Indices
    ranks: Array
    links: Indices
    rows: Array
    columns: Array


@jit
def sort_links(order: Indices, sources: Array, targets: Array) -> Ordering:
    """Rank the nodes in this order of elimination, which ends with the ground, and count-sort the links."""
    n_nodes, ranks, places = (
        len(order) - 1,
        np.empty(len(order), np.uint32),
        np.zeros(len(order) + 1, np.int64),
    )
    for i in range(len(order)):
        ranks[order[i]] = i
    for k in range(len(sources)):
        places[min(ranks[sources[k]], ranks[targets[k]]) + 1] += sources[k] != targets[k]
    for i in range(n_nodes + 1):
        places[i + 1] += places[i]
    links, rows, columns = (
        np.empty(places[-1], np.int64),
        np.empty(places[-1], np.uint32),
        np.empty(places[-1], np.uint32),
    )
    for k in range(len(sources)):
        row, column = min(ranks[sources[k]], ranks[targets[k]]), max(ranks[sources[k]], ranks[targets[k]])
        if row != column:
            links[places[row]], rows[places[row]], columns[places[row]] = k, row, column
            places[row] += 1
    return Ordering(order, ranks, links, rows, columns)


@jit
def initial_complement(graph: Graph, n_nodes: int) -> SchurComplement:
    chain_heads, chain_nexts = np.empty((n_nodes, _N_CHAINS), np.int32), np.empty(len(graph.rows), np.int32)
    ground_conductances = np.zeros(n_nodes)
    for i in range(n_nodes):
        for chain in range(_N_CHAINS):
            chain_heads[i, chain] = -1
    for k in range(len(chain_nexts)):
        if graph.columns[k] == n_nodes:
            ground_conductances[graph.rows[k]] += graph.conductances[k]
        else:
            _push_link(chain_heads, chain_nexts, graph.rows[k], k)
    return SchurComplement(
        chain_heads, chain_nexts, graph.columns.copy(), graph.conductances.copy(), ground_conductances
    )


@jit.inline
def _push_link(chain_heads: Array, chain_nexts: Array, node: int, k: int) -> None:
    chain_nexts[k], chain_heads[node, k % _N_CHAINS] = chain_heads[node, k % _N_CHAINS], k


@jit.inline
def _gather_links(schur: SchurComplement, node: int, links: Array, neighbours: Array, weights: Floats) -> int:
    """Copy out a node's links, and return their number."""
    count = 0
    for k in schur.chain_heads[node]:
        links[count] = k
        count += k >= 0
    done = 0
    while done < count:
        k = links[done]
        neighbours[done], weights[done] = schur.columns[k], schur.conductances[k]
        if schur.chain_nexts[k] >= 0:
            links[count] = schur.chain_nexts[k]
            count += 1
        done += 1
    return count


@jit
def eliminate(schur: SchurComplement, factor: Factor, first: int, max_entries: int, stream: Array) -> int:
    """Eliminate nodes from `first` on. Return the node at which the factor filled up or the slice ended.

    Let a node's links have the conductances c, in ascending order, and let d be their sum with its
    conductance to the ground. Neighbour j is joined to one later neighbour, drawn in proportion to c, by the
    conductance ``c[j] * sum(c[j + 1:]) / d``. In expectation that is the clique ``c[j] * c[k] / d``.
    """
    chain_heads, chain_nexts, columns, conductances, ground_conductances = schur
    n_nodes, used = len(chain_heads), factor.starts[first]
    slots, suffix_sums = np.zeros(n_nodes, np.int32), np.empty(n_nodes + 1)
    links = np.empty(len(chain_nexts) + 1, np.int32)
    neighbours = np.empty_like(columns)
    weights = np.empty(len(chain_nexts))
    stop = min(used + max_entries, len(factor.columns) - n_nodes)
    for i in range(first, n_nodes):
        if used > stop:
            return i
        degree = 0
        for j in range(_gather_links(schur, i, links, neighbours, weights)):
            if slots[neighbours[j]]:
                weights[slots[neighbours[j]] - 1] += weights[j]
            else:
                weights[degree], links[degree] = weights[j], links[j]
                degree += 1
                slots[neighbours[j]] = degree
        sort_pairs(weights, links, degree)
        suffix_sums[degree] = 0.0
        for j in range(degree - 1, -1, -1):
            suffix_sums[j] = suffix_sums[j + 1] + weights[j]
        total = suffix_sums[0] + ground_conductances[i]
        factor.resistances[i] = resistance = 1 / total if total > 0 else 0.0
        for j in range(degree):
            node, multiplier = columns[links[j]], weights[j] * resistance
            factor.columns[used + j], factor.multipliers[used + j], slots[node] = node, multiplier, 0
            ground_conductances[node] += multiplier * ground_conductances[i]
        for j in range(degree - 1):
            mass, low, span = uniform(stream) * suffix_sums[j + 1], j + 1, degree - j - 1
            while span > 1:  # binary search for a heavier neighbour, drawn in proportion to its weight
                half = span >> 1
                low, span = low + half * (suffix_sums[low + half] > mass), span - half
            one, other, k = factor.columns[used + j], factor.columns[used + low], links[j]
            row, columns[k] = min(one, other), max(one, other)
            conductances[k] = factor.multipliers[used + j] * suffix_sums[j + 1]
            _push_link(chain_heads, chain_nexts, row, k)
        used += degree
        factor.starts[i + 1] = used
    return n_nodes


@jit
def precondition(factor: Factor, rhs: Floats, out: Floats) -> None:
    """Solve with the factor, by forward and back substitution. Both vectors end with the ground."""
    starts, columns, multipliers, resistances = factor
    for i in range(len(out)):
        out[i] = rhs[i]
    for i in range(len(resistances)):
        value = out[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[columns[k]] += multipliers[k] * value
    for i in range(len(resistances) - 1, -1, -1):
        potential = out[i] * resistances[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            potential += multipliers[k] * out[columns[k]]
        out[i] = potential
    out[-1] = 0.0


class CGState(NamedTuple):
    """The state of conjugate gradients. `norms` has ``r @ precondition(r)`` and the 1-norm of r."""

    potentials: Floats
    residual: Floats
    direction: Floats
    work: Floats
    norms: Floats


@jit
def conjugate_gradient_steps(
    graph: Graph, factor: Factor, state: CGState, n_steps: int, max_square: float, max_sum: float
) -> bool:
    """Take steps of preconditioned conjugate gradients. Return whether both norms met their limits."""
    potentials, residual, direction, work, norms = state
    n_nodes = len(factor.resistances)
    for _ in range(n_steps):
        curvature = 0.0
        for i in range(len(work)):
            work[i] = 0.0
        for k in range(len(graph.rows)):
            drop = direction[graph.rows[k]] - direction[graph.columns[k]]
            current = graph.conductances[k] * drop
            work[graph.rows[k]] += current
            work[graph.columns[k]] -= current
            curvature += current * drop
        if not curvature > 0:
            return True
        step, square, residual_sum = norms[0] / curvature, 0.0, 0.0
        for i in range(n_nodes):
            potentials[i] += step * direction[i]
            residual[i] -= step * work[i]
            residual_sum += abs(residual[i])
        precondition(factor, residual, work)
        for i in range(n_nodes):
            square += residual[i] * work[i]
        if square <= 0 or (square <= max_square and residual_sum <= max_sum):
            return True
        for i in range(n_nodes):
            direction[i] = work[i] + square / norms[0] * direction[i]
        norms[0], norms[1] = square, residual_sum
    return False
