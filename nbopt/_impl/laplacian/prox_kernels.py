"""The proximal step of one edge: minimise ``w f(z)^2 / 2 + sum(stiffness * (z - values)^2) / 2``."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import ARC, CARDINALITY, Edges, largest_size
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Floats, Indices


class Pools(NamedTuple):
    """A cardinality edge's pins by falling value, and the runs of them that tie: their ends and sums."""

    order: Indices
    keys: Floats
    ends: Indices
    values: Floats
    gains: Floats


@jit.helper
def new_pools(size: int) -> Pools:
    return Pools(
        np.empty(size, np.int64), np.empty(size), np.zeros(size + 1, np.int64), np.empty(size), np.empty(size)
    )


@jit.inline
def clip(
    values: Floats, stiffness: Floats, runs: tuple[Any, ...], weight: float, ends: tuple[float, ...]
) -> tuple[float, float, float]:
    """Return a hyperarc's current, and the levels that its tails and its heads are clipped to.

    `runs` are where the heads start, the tails end and the heads end. `ends` are the largest tail, the
    smallest head, and guesses of both levels. Any choice of clipped pins gives at most the true current, and
    clipping at its levels gives a better choice, so the first round that gains nothing is the last.
    """
    (head_start, tail_end, size), (top, bottom, high, low), current = runs, ends, -1.0
    while True:
        high, low = min(high, top), max(low, bottom)
        tail_mass = tail_sum = head_mass = head_sum = 0.0
        for i in range(np.uint64(tail_end)):
            mass = stiffness[i] if values[i] >= high else 0.0
            tail_mass += mass
            tail_sum += mass * (top - values[i])
        for i in range(np.uint64(head_start), np.uint64(size)):
            mass = stiffness[i] if values[i] <= low else 0.0
            head_mass += mass
            head_sum += mass * (values[i] - bottom)
        tail_give, head_give = 1 / tail_mass, 1 / head_mass
        drop = top - bottom - tail_sum * tail_give - head_sum * head_give
        found = max(drop, 0.0) * weight / (1 + weight * (tail_give + head_give))
        if not found > current:
            return current, high, low
        current, high, low = found, top, bottom
        if found > 0:
            high, low = top - (tail_sum + found) * tail_give, bottom + (head_sum + found) * head_give


@jit.helper
def pool(values: Floats, gains: Floats, give: float, pools: Pools) -> tuple[float, int]:
    """Return t and the number of runs, where z is the falling fit to the sorted ``values - t * gains``.

    `give` is the stiffness over the weight, and the current is t times the stiffness. Runs only merge as t
    rises, and Newton's method raises it to its root.
    """
    order, keys, ends, sums, rises = pools
    n_runs, t = len(gains), 0.0
    for i in range(n_runs):
        keys[i], order[i] = -values[i], i
    sort_pairs(keys, order, n_runs)
    for i in range(n_runs):
        ends[i + 1], sums[i], rises[i] = i + 1, keys[0] - keys[i], gains[i]
    while True:
        count = 0
        for run in range(n_runs):
            ends[count + 1], sums[count], rises[count] = ends[run + 1], sums[run], rises[run]
            while count and level_of(pools, count, t) >= level_of(pools, count - 1, t):
                count -= 1
                ends[count + 1] = ends[count + 2]
                sums[count] += sums[count + 1]
                rises[count] += rises[count + 1]
            count += 1
        if count == 1 or (t > 0 and count == n_runs):
            return t, count
        n_runs, product, square = count, 0.0, give
        for run in range(n_runs):
            product += rises[run] * sums[run] / (ends[run + 1] - ends[run])
            square += rises[run] ** 2 / (ends[run + 1] - ends[run])
        t = product / square
        if not t > 0:
            return 0.0, n_runs


@jit.inline
def level_of(pools: Pools, run: int, t: float) -> float:
    """A run's z, less the largest value."""
    return (pools.values[run] - t * pools.gains[run]) / (pools.ends[run + 1] - pools.ends[run])


class Curvature(NamedTuple):
    """Each pin's leader, which it is tied to, and the slope of its edge's extension along it."""

    leaders: Indices
    slopes: Floats


@jit
def step_all(
    edges: Edges, x: Floats, flows: Floats, stiffnesses: Floats, out: Dual, shape: Curvature
) -> None:
    """Take every edge's step from ``x + flows / stiffness``, but for the oracles'."""
    size = largest_size(edges)
    values, even, pools = np.empty(size), np.empty(size), new_pools(size)
    for e in range(len(stiffnesses)):
        start, size, stiffness = edges.starts[e], edges.starts[e + 1] - edges.starts[e], stiffnesses[e]
        head_start, tail_end = edges.head_starts[e] - start, edges.tail_ends[e] - start
        top, bottom = -np.inf, np.inf
        for i in range(size):
            values[i] = (x[edges.pins[start + i]] - x[edges.pins[start]]) + flows[start + i] / stiffness
            even[i], out.flows[start + i], shape.slopes[start + i] = stiffness, 0.0, 0.0
            shape.leaders[start + i] = start + i
            top = max(top, values[i]) if i < tail_end else top
            bottom = min(bottom, values[i]) if i >= head_start else bottom
        out.currents[e] = 0.0
        if edges.kinds[e] == ARC and top > bottom:
            runs, ends = (head_start, tail_end, size), (top, bottom, top, bottom)
            out.currents[e], high, low = clip(values, even, runs, edges.weights[e], ends)
            for sign, level, first, last in ((1.0, high, 0, tail_end), (-1.0, low, head_start, size)):
                leader, count = -1, 0
                for i in range(first, last):
                    if sign * (values[i] - level) >= 0:
                        leader, count = start + i, count + 1
                for i in range(first, last):
                    if sign * (values[i] - level) >= 0:
                        out.flows[start + i] += stiffness * (values[i] - level)
                        shape.leaders[start + i], shape.slopes[start + i] = leader, sign / count
        elif edges.kinds[e] == CARDINALITY:
            t, n_runs = pool(values, edges.gains[start : start + size], stiffness / edges.weights[e], pools)
            out.currents[e] = stiffness * t
            for run in range(n_runs):
                for i in range(pools.ends[run], pools.ends[run + 1]):
                    k = start + pools.order[i]
                    out.flows[k] = stiffness * (pools.keys[0] - pools.keys[i] - level_of(pools, run, t))
                    shape.leaders[k] = start + pools.order[pools.ends[run]]
                    shape.slopes[k] = pools.gains[run] / (pools.ends[run + 1] - pools.ends[run])
