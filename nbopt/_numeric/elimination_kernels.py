"""Grounded Laplacian systems by approximate elimination and conjugate gradients.

The method is that of Gao, Kyng and Spielman: eliminating a node would join its neighbours in a clique,
and a random tree with the same mean stands in for that. Nodes are numbered in their order of elimination,
and the last is the ground. No step subtracts, so conductances may span any range.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.random_streams import uniform
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices

# A node's links are in this many chains, which are followed in turn so that their cache misses overlap.
_N_CHAINS = 8


class Graph(NamedTuple):
    """Link k joins ``nears[k] < fars[k]``. Links are sorted by their near ends."""

    nears: Array
    fars: Array
    conductances: Floats


class Remainder(NamedTuple):
    """The links that elimination has left, each in a chain of its earlier end."""

    firsts: Array
    nexts: Array
    fars: Array
    conductances: Floats
    grounds: Floats


class Factor(NamedTuple):
    """Node i passes on ``shares[k]`` of its supply to ``fars[k]``, for k in ``starts[i]:starts[i + 1]``."""

    starts: Indices
    fars: Array
    shares: Floats
    resistances: Floats


@jit
def begin(graph: Graph, n_nodes: int) -> Remainder:
    firsts, nexts = np.empty((n_nodes, _N_CHAINS), np.int32), np.empty(len(graph.nears), np.int32)
    grounds = np.zeros(n_nodes)
    for i in range(n_nodes):
        for chain in range(_N_CHAINS):
            firsts[i, chain] = -1
    for k in range(len(nexts)):
        if graph.fars[k] == n_nodes:
            grounds[graph.nears[k]] += graph.conductances[k]
        else:
            _attach(firsts, nexts, graph.nears[k], k)
    return Remainder(firsts, nexts, graph.fars.copy(), graph.conductances.copy(), grounds)


@jit.inline
def _attach(firsts: Array, nexts: Array, node: int, k: int) -> None:
    nexts[k], firsts[node, k % _N_CHAINS] = firsts[node, k % _N_CHAINS], k


@jit.inline
def _collect(left: Remainder, node: int, links: Array, ends: Array, weights: Floats) -> int:
    """Copy out a node's links, and return their number."""
    count = 0
    for k in left.firsts[node]:
        links[count] = k
        count += k >= 0
    done = 0
    while done < count:
        k = links[done]
        ends[done], weights[done] = left.fars[k], left.conductances[k]
        if left.nexts[k] >= 0:
            links[count] = left.nexts[k]
            count += 1
        done += 1
    return count


@jit
def eliminate(left: Remainder, factor: Factor, first: int, most_entries: int, stream: Array) -> int:
    """Go on from node `first`, and return the node at which the factor filled up or the slice ended."""
    firsts, nexts, fars, conductances, grounds = left
    n_nodes, used = len(firsts), factor.starts[first]
    places, sums = np.zeros(n_nodes, np.int32), np.empty(n_nodes + 1)
    links, ends, weights = np.empty(len(nexts) + 1, np.int32), np.empty_like(fars), np.empty(len(nexts))
    stop = min(used + most_entries, len(factor.fars) - n_nodes)
    for i in range(first, n_nodes):
        if used > stop:
            return i
        degree = 0
        for j in range(_collect(left, i, links, ends, weights)):
            if places[ends[j]]:
                weights[places[ends[j]] - 1] += weights[j]
            else:
                weights[degree], links[degree] = weights[j], links[j]
                degree += 1
                places[ends[j]] = degree
        sort_pairs(weights, links, degree)
        sums[degree] = 0.0
        for j in range(degree - 1, -1, -1):
            sums[j] = sums[j + 1] + weights[j]
        total = sums[0] + grounds[i]
        factor.resistances[i] = resistance = 1 / total if total > 0 else 0.0
        for j in range(degree):
            node, share = fars[links[j]], weights[j] * resistance
            factor.fars[used + j], factor.shares[used + j], places[node] = node, share, 0
            grounds[node] += share * grounds[i]
        for j in range(degree - 1):
            mass, low, span = uniform(stream) * sums[j + 1], j + 1, degree - j - 1
            while span > 1:  # a heavier neighbour, in proportion to its weight
                half = span >> 1
                low, span = low + half * (sums[low + half] > mass), span - half
            one, other, k = factor.fars[used + j], factor.fars[used + low], links[j]
            near, fars[k] = min(one, other), max(one, other)
            conductances[k] = factor.shares[used + j] * sums[j + 1]
            _attach(firsts, nexts, near, k)
        used += degree
        factor.starts[i + 1] = used
    return n_nodes


@jit
def precondition(factor: Factor, supplies: Floats, out: Floats) -> None:
    """Solve with the factor. Both vectors have a last entry for the ground."""
    starts, fars, shares, resistances = factor
    for i in range(len(out)):
        out[i] = supplies[i]
    for i in range(len(resistances)):
        supply = out[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[fars[k]] += shares[k] * supply
    for i in range(len(resistances) - 1, -1, -1):
        potential = out[i] * resistances[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            potential += shares[k] * out[fars[k]]
        out[i] = potential
    out[-1] = 0.0


class Iterate(NamedTuple):
    """`numbers` are the residual's preconditioned square and the sum of its magnitudes."""

    potentials: Floats
    residual: Floats
    direction: Floats
    work: Floats
    numbers: Floats


@jit
def conjugate_steps(
    graph: Graph, factor: Factor, state: Iterate, n_steps: int, least_square: float, least_sum: float
) -> bool:
    """Take steps until both of `state.numbers` are at their limits, and say whether they are."""
    potentials, residual, direction, work, numbers = state
    n_nodes = len(factor.resistances)
    for _ in range(n_steps):
        curvature = 0.0
        for i in range(len(work)):
            work[i] = 0.0
        for k in range(len(graph.nears)):
            drop = direction[graph.nears[k]] - direction[graph.fars[k]]
            current = graph.conductances[k] * drop
            work[graph.nears[k]] += current
            work[graph.fars[k]] -= current
            curvature += current * drop
        if not curvature > 0:
            return True
        step, square, magnitudes = numbers[0] / curvature, 0.0, 0.0
        for i in range(n_nodes):
            potentials[i] += step * direction[i]
            residual[i] -= step * work[i]
            magnitudes += abs(residual[i])
        precondition(factor, residual, work)
        for i in range(n_nodes):
            square += residual[i] * work[i]
        if square <= 0 or (square <= least_square and magnitudes <= least_sum):
            return True
        for i in range(n_nodes):
            direction[i] = work[i] + square / numbers[0] * direction[i]
        numbers[0], numbers[1] = square, magnitudes
    return False
