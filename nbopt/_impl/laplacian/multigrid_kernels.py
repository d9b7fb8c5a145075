"""The levels of an aggregation multigrid for grounded Laplacians, and Gauss-Seidel sweeps on them.

A level of n nodes numbers the ground n, and its vectors have a last entry for it.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

# Two nodes are merged only if their link has this share of the harmonic mean of their masses.
_MIN_STRENGTH = 0.12


class Level(NamedTuple):
    """Link k joins ``pins[2 k] < pins[2 k + 1]``. Node i is the first pin of ``starts[i]:starts[i + 1]``."""

    starts: Indices
    pins: Array
    weights: Floats
    grounds: Floats


@jit
def contract(pins: Array, weights: Floats, grounds: Floats, aggregates: Array, n: int) -> Level:
    """The Galerkin product: merge the nodes of each of n aggregates, and the links that become parallel."""
    starts, coarse_grounds = np.zeros(n + 2, np.int64), np.zeros(n + 1)
    for v in range(len(grounds)):
        coarse_grounds[aggregates[v]] += grounds[v]
    for k in range(len(weights)):
        one, other = aggregates[pins[2 * k]], aggregates[pins[2 * k + 1]]
        if max(one, other) == n:
            coarse_grounds[min(one, other)] += weights[k]
        elif one != other:
            starts[min(one, other) + 2] += 1
    for i in range(2, n + 2):
        starts[i] += starts[i - 1]
    out, sums = np.empty(2 * starts[-1], np.uint32), np.empty(starts[-1])
    for k in range(len(weights)):
        one, other = aggregates[pins[2 * k]], aggregates[pins[2 * k + 1]]
        if one != other and max(one, other) < n:
            place = starts[min(one, other) + 1]
            out[2 * place + 1], sums[place], starts[min(one, other) + 1] = (
                max(one, other),
                weights[k],
                place + 1,
            )
    ends, count, first = np.zeros(n, np.int64), 0, 0  # one past where each column was last written
    for i in range(n):
        for k in range(first, starts[i + 1]):
            column = out[2 * k + 1]
            if ends[column] > starts[i]:
                sums[ends[column] - 1] += sums[k]
            else:
                out[2 * count], out[2 * count + 1], sums[count] = i, column, sums[k]
                count += 1
                ends[column] = count
        first, starts[i + 1] = starts[i + 1], count
    coarse_grounds[n] = 0.0
    return Level(starts[: n + 1], out[: 2 * count], sums[:count], coarse_grounds)


@jit
def strongest_links(level: Level) -> tuple[Floats, Floats]:
    """Each node's heaviest link, and the sum of its links."""
    strongest, degrees = np.zeros(len(level.grounds)), np.zeros(len(level.grounds))
    for k in range(len(level.pins)):
        strongest[level.pins[k]] = max(strongest[level.pins[k]], level.weights[k >> 1])
        degrees[level.pins[k]] += level.weights[k >> 1]
    return strongest, degrees


@jit
def match(level: Level, masses: Floats) -> tuple[Array, int]:
    """Pair each node with its strongest free neighbour. A node left over joins its strongest neighbour.

    Return the aggregates and their number. A node of mass 0 goes to the ground.
    """
    starts, pins, weights, _ = level
    n = len(starts) - 1
    leaders, best = np.empty(n + 1, np.uint32), np.zeros(n)
    for i in range(n + 1):
        leaders[i] = n + (masses[i] > 0)  # n + 1 while it is free
    for i in range(n):
        if leaders[i] > n:
            partner, most = i, _MIN_STRENGTH
            for k in range(starts[i], starts[i + 1]):
                j = pins[2 * k + 1]
                strength = weights[k] / masses[i] + weights[k] / masses[j]
                if leaders[j] > n and strength > most:
                    partner, most = j, 1.01 * strength
            if partner != i:
                leaders[i] = leaders[partner] = i
                best[i] = best[partner] = np.inf
    for k in range(len(pins)):
        i, j, weight = pins[k], pins[k ^ 1], weights[k >> 1]
        if best[i] < weight and best[j] == np.inf and weight > 2 * _MIN_STRENGTH * masses[i] > 0:
            leaders[i], best[i] = leaders[j], weight
    numbers, count = np.empty(n + 1, np.uint32), 0
    for i in range(n):
        leaders[i] = i if leaders[i] > n else leaders[i]
        numbers[i] = count
        count += leaders[i] == i
    numbers[n] = count
    for i in range(n + 1):
        leaders[i] = numbers[leaders[i]]
    return leaders, count


@jit
def sweep_down(
    level: Level, resistances: Floats, aggregates: Array, rhs: Floats, x: Floats, coarse: Floats
) -> None:
    """Set x by a forward sweep from 0, and `coarse` to each aggregate's sum of the residuals."""
    starts, pins, weights, _ = level
    for i in range(len(rhs)):
        x[i] = rhs[i]
    for i in range(len(starts) - 1):
        x[i] = value = x[i] * resistances[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            x[pins[k + k + np.uint64(1)]] += weights[k] * value
    for i in range(len(coarse)):
        coarse[i] = 0.0
    for k in range(len(weights)):
        coarse[aggregates[pins[2 * k]]] += weights[k] * x[pins[2 * k + 1]]
    x[-1] = coarse[-1] = 0.0


@jit
def sweep_up(
    level: Level, resistances: Floats, aggregates: Array, rhs: Floats, x: Floats, coarse: Floats, out: Floats
) -> None:
    """Add the `coarse` correction to x, and set `out` by a backward sweep from there."""
    starts, pins, weights, _ = level
    for i in range(len(rhs)):
        x[i] += coarse[aggregates[i]]
        out[i] = rhs[i]
    for k in range(len(weights)):
        out[pins[2 * k + 1]] += weights[k] * x[pins[2 * k]]
    for i in range(len(starts) - 2, -1, -1):
        total = out[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += weights[k] * out[pins[k + k + np.uint64(1)]]
        out[i] = total * resistances[i]
    out[-1] = 0.0
