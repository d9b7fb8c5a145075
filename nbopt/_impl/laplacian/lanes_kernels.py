"""The block descent of `descent_kernels`, on a bundle of hyperarcs of one shape at a time, with momentum."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler import simd
from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._types import Array, Floats, Indices


class Bundles(NamedTuple):
    """Bundle j has the edges ``members[j]``. Pin i of its lane l is the entry ``starts[j] + width * i + l``.

    The width is a multiple of `LANES`. Its heads begin at the entry ``head_starts[j]``, and its tails end at
    ``tail_ends[j]``. Lanes step from the same x, so a vertex that is in c of them takes 1 / c of the step in
    each. `counts` has that c.
    """

    members: Indices
    starts: Indices
    head_starts: Indices
    tail_ends: Indices
    pins: Array
    counts: Array
    penalties: Floats
    weights: Floats
    currents: Floats
    flows: Floats
    previous_flows: Floats


@jit
def pack(edges: Edges, penalties: Floats, bundles: Bundles) -> None:
    """Fill in the pins, the counts and the penalties, given the `penalties` of the vertices."""
    counts, width = np.zeros(edges.n_vertices, np.uint8), bundles.members.shape[1]
    for j in range(len(bundles.members)):
        start, stop = bundles.starts[j], bundles.starts[j + 1]
        for lane in range(width):
            first = edges.starts[bundles.members[j, lane]]
            for i in range((stop - start) // width):
                bundles.pins[start + width * i + lane] = edges.pins[first + i]
                counts[edges.pins[first + i]] += 1
        for k in range(start, stop):
            bundles.counts[k] = count = counts[bundles.pins[k]]
            bundles.penalties[k] = penalties[bundles.pins[k]] / count
        for k in range(start, stop):
            counts[bundles.pins[k]] = 0


@jit
def unpack(edges: Edges, bundles: Bundles, dual: Dual) -> None:
    width = bundles.members.shape[1]
    for j in range(len(bundles.members)):
        for lane in range(width):
            e = bundles.members[j, lane]
            dual.currents[e] = bundles.currents[j, lane]
            for i in range(edges.starts[e + 1] - edges.starts[e]):
                dual.flows[edges.starts[e] + i] = bundles.flows[bundles.starts[j] + width * i + lane]


@jit
def sweep(
    bundles: Bundles, runs: Indices, x: Floats, relaxation: float, momentum: float, scratch: Floats
) -> None:
    """Update the bundles from each row's first entry in `runs` to its second, as `arc_prox` would each edge.

    The step starts from the flows extrapolated by `momentum`, and x must be theirs. The new flows are written
    over the previous ones, and the caller swaps the two.
    """
    _, starts, head_starts, tail_ends, pins, counts, penalties, weights, currents, flows, previous = bundles
    width, potentials, values, levels = (
        weights.shape[1],
        scratch[0],
        scratch[1],
        np.empty(4 * weights.shape[1]),
    )
    shares = np.empty(width + 1)
    for count in range(1, width + 1):
        shares[count] = relaxation / count
    for run in range(len(runs)):
        for j in range(runs[run, 0], runs[run, 1]):
            start = starts[j]
            size, head_start, tail_end = starts[j + 1] - start, head_starts[j] - start, tail_ends[j] - start
            for i in range(np.uint64(size)):
                stay_rolled()
                potentials[i] = x[pins[np.uint64(start) + i]]
            for lane in range(0, width, LANES):
                top = high = simd.spread(-np.inf)
                bottom = low = simd.spread(np.inf)
                i = lane
                while i < size:
                    flow, potential = simd.load(flows, start + i), simd.load(potentials, i)
                    change = simd.minus(flow, simd.load(previous, start + i))
                    flow = simd.multiply_add(simd.spread(momentum), change, flow)
                    value = simd.add(potential, simd.over(flow, simd.load(penalties, start + i)))
                    simd.store(values, i, value)
                    if i < tail_end:
                        top, high = simd.larger(top, value), simd.larger(high, potential)
                    if i >= head_start:
                        bottom, low = simd.smaller(bottom, value), simd.smaller(low, potential)
                    i += width
                simd.store(levels, 4 * lane, top)
                simd.store(levels, 4 * lane + LANES, bottom)
                simd.store(levels, 4 * lane + 2 * LANES, simd.smaller(high, top))
                simd.store(levels, 4 * lane + 3 * LANES, simd.larger(low, bottom))
                simd.store(currents, width * j + lane, simd.spread(-1.0))
            ahead = min(size, len(flows) - start - size)
            while _improve_levels(borrowed(bundles), j, borrowed(values), borrowed(levels)):
                # The rounds wait on arithmetic, so the next bundle can be fetched meanwhile.
                for k in range(start + size, start + size + ahead, LANES):
                    stay_rolled()
                    simd.prefetch(flows, k)
                    simd.prefetch(previous, k)
                    simd.prefetch(penalties, k)
                ahead = 0
            for lane in range(0, width, LANES):
                high, low = simd.load(levels, 4 * lane + 2 * LANES), simd.load(levels, 4 * lane + 3 * LANES)
                i = lane
                while i < size:
                    clipped = value = simd.load(values, i)
                    if i < tail_end:
                        clipped = simd.smaller(clipped, high)
                    if i >= head_start:
                        clipped = simd.larger(clipped, low)
                    simd.store(
                        previous,
                        start + i,
                        simd.times(simd.load(penalties, start + i), simd.minus(value, clipped)),
                    )
                    simd.store(values, i, simd.minus(clipped, simd.load(potentials, i)))
                    i += width
            for i in range(np.uint64(size)):
                stay_rolled()
                x[pins[np.uint64(start) + i]] += shares[counts[np.uint64(start) + i]] * values[i]


@jit.inline
def _improve_levels(bundles: Bundles, j: int, values: Floats, levels: Floats) -> bool:
    """Take one round of `arc_prox` in every lane of a bundle, and return whether any current rose.

    For each `LANES` lanes, `levels` has their largest tails, their smallest heads and their two clipping
    levels.
    """
    start, width, zero, one = bundles.starts[j], bundles.weights.shape[1], simd.spread(0.0), simd.spread(1.0)
    size, gain = bundles.starts[j + 1] - start, zero
    head_start, tail_end = bundles.head_starts[j] - start, bundles.tail_ends[j] - start
    for lane in range(0, width, LANES):
        top, bottom = simd.load(levels, 4 * lane), simd.load(levels, 4 * lane + LANES)
        high, low = simd.load(levels, 4 * lane + 2 * LANES), simd.load(levels, 4 * lane + 3 * LANES)
        tail_mass = tail_sum = head_mass = head_sum = zero
        i = lane
        while i < size:
            value, penalty = simd.load(values, i), simd.load(bundles.penalties, start + i)
            if i < tail_end:
                mass = simd.minus(penalty, simd.if_above(high, value, penalty))
                tail_mass = simd.add(tail_mass, mass)
                tail_sum = simd.multiply_add(mass, simd.minus(top, value), tail_sum)
            if i >= head_start:
                mass = simd.minus(penalty, simd.if_above(value, low, penalty))
                head_mass = simd.add(head_mass, mass)
                head_sum = simd.multiply_add(mass, simd.minus(value, bottom), head_sum)
            i += width
        weight, current = (
            simd.load(bundles.weights, width * j + lane),
            simd.load(bundles.currents, width * j + lane),
        )
        tail_inverse, head_inverse = simd.over(one, tail_mass), simd.over(one, head_mass)
        inset = simd.multiply_add(tail_sum, tail_inverse, simd.times(head_sum, head_inverse))
        drop = simd.larger(simd.minus(simd.minus(top, bottom), inset), zero)
        resistance = simd.multiply_add(weight, simd.add(tail_inverse, head_inverse), one)
        candidate = simd.over(simd.times(drop, weight), resistance)
        fall = simd.if_above(drop, zero, simd.times(simd.add(tail_sum, candidate), tail_inverse))
        rise = simd.if_above(drop, zero, simd.times(simd.add(head_sum, candidate), head_inverse))
        simd.store(levels, 4 * lane + 2 * LANES, simd.minus(top, fall))
        simd.store(levels, 4 * lane + 3 * LANES, simd.add(bottom, rise))
        simd.store(bundles.currents, width * j + lane, simd.larger(candidate, current))
        gain = simd.larger(gain, simd.minus(candidate, current))
    return simd.lane_max(gain) > 0


@jit
def energy_and_gap(bundles: Bundles, x: Floats, potentials: Floats) -> tuple[float, float]:
    """The edges' terms in `gap_kernels.energy_and_gap`. Block descent keeps those of the vertices at 0."""
    energy = gap = zero = simd.spread(0.0)
    width = bundles.weights.shape[1]
    for j in range(len(bundles.members)):
        start, stop = bundles.starts[j], bundles.starts[j + 1]
        for i in range(np.uint64(stop - start)):
            stay_rolled()
            potentials[i] = x[bundles.pins[np.uint64(start) + i]]
        for lane in range(0, width, LANES):
            top, bottom, product = simd.spread(-np.inf), simd.spread(np.inf), zero
            origin, k = simd.load(potentials, lane), start + lane
            while k < stop:
                value = simd.minus(simd.load(potentials, k - start), origin)
                product = simd.multiply_add(simd.load(bundles.flows, k), value, product)
                top = simd.larger(top, value) if k < bundles.tail_ends[j] else top
                bottom = simd.smaller(bottom, value) if k >= bundles.head_starts[j] else bottom
                k += width
            weight, current = (
                simd.load(bundles.weights, width * j + lane),
                simd.load(bundles.currents, width * j + lane),
            )
            drop = simd.larger(simd.minus(top, bottom), zero)
            excess = simd.minus(simd.times(weight, drop), current)
            energy = simd.multiply_add(simd.times(weight, drop), drop, energy)
            gap = simd.add(gap, simd.larger(simd.minus(simd.times(current, drop), product), zero))
            gap = simd.multiply_add(excess, simd.over(excess, simd.add(weight, weight)), gap)
    return simd.lane_sum(energy), simd.lane_sum(gap)
