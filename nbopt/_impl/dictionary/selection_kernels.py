"""The table of what each group of signals would gain from each candidate, kept up to date.

A group shares one support, and is a single signal except under block sparsity. A gain's tag says how it is
had: 0 by adding the atom, and j by swapping it for the j-th of the support.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import (
    LANES,
    add,
    aligned_zeros,
    if_above,
    larger,
    load,
    minus,
    over,
    prefetch,
    spread,
    store,
    tagged,
    times,
)
from nbopt._impl.dictionary.coding_kernels import is_full
from nbopt._impl.dictionary.omp_kernels import DEPENDENT
from nbopt._numeric.vectors import block_range
from nbopt._types import Array, Floats, Indices

# How gains are reckoned: exactly, by Replacement OMP's quadratic bound, or as if atoms were orthogonal.
EXACT, BOUND, MODULAR = range(3)
# Rows are padded to this many entries, so that two sums advance together.
STRIDE = 2 * LANES
# A gain below this share of its group's energy is rounding error.
NEGLIGIBLE = 1e-13
# The first rows of the working space. The directions of the support follow.
_BEST, _OUTSIDE, _USABLE, _OPEN, _DIRECTIONS = range(5)


class Table(NamedTuple):
    gram: Floats
    products: Floats
    starts: Indices  # each group's first signal
    limits: Indices
    energies: Floats
    parts: Indices  # empty without a partition
    part_limits: Indices
    pooled: bool  # whether swaps are left to the driver, which then reads `costs` and `cheapest`
    supports: Indices
    counts: Indices
    weights: Floats
    costs: Floats
    cheapest: Indices
    gains: Floats
    totals: Floats  # the column sums of each block's gains


class Space(NamedTuple):
    rows: Floats
    residuals: Floats  # their products with the candidates
    inverse: Floats  # of the support's Cholesky factor
    mix: Floats
    row_numbers: Indices
    released: Floats  # how much of each signal an atom's leaving releases


@jit.helper
def new_space(table: Table, n_members: int) -> Space:
    most, width = table.supports.shape[1], table.gram.shape[1]
    rows = aligned_zeros(_DIRECTIONS + most + n_members, width)
    row_numbers = np.empty(most, np.int64)
    for j in range(most):
        row_numbers[j] = _DIRECTIONS + j
    for a in range(width):
        rows[_USABLE, a] = 1.0
    return Space(
        rows,
        rows[_DIRECTIONS + most :],
        np.empty((most, most)),
        np.empty(most),
        row_numbers,
        np.empty(n_members),
    )


@jit
def update_block(
    block: int,
    table: Table,
    atom: int,
    adds: Array,
    drops: Indices,
    rule: int,
    smoothness: float,
    every: bool,
) -> None:
    """Add `atom` and drop the tagged atoms where told, and price those groups again, or else `every` one."""
    first, last = block_range(block, len(table.totals), len(table.limits))
    n_members = 1
    for group in range(first, last):
        n_members = max(n_members, table.starts[group + 1] - table.starts[group])
    _update(table, new_space(table, n_members), block, atom, adds, drops, rule, smoothness, every)


@jit.stored_helper
def _update(
    table: Table,
    space: Space,
    block: int,
    atom: int,
    adds: Array,
    drops: Indices,
    rule: int,
    smoothness: float,
    every: bool,
) -> None:
    first, last = block_range(block, len(table.totals), len(table.limits))
    group = -1
    for upcoming in range(first, last + 1):
        if upcoming == last or every or adds[upcoming] or drops[upcoming]:
            if group >= 0:
                replace(table, group, atom if adds[group] else -1, drops[group])
                price(table, space, block, group, min(upcoming, last - 1), rule, smoothness)
            group = upcoming


@jit.inline
def replace(table: Table, group: int, atom: int, tag: int) -> None:
    """The others keep their order, so that no pivot of the Cholesky factor shrinks."""
    count = table.counts[group]
    if tag > 0:
        for j in range(tag, count):
            stay_rolled()
            table.supports[group, j - 1] = table.supports[group, j]
        count -= 1
    if atom >= 0:
        table.supports[group, count] = atom
        count += 1
    table.counts[group] = count


@jit.stored_helper
def price(
    table: Table, space: Space, block: int, group: int, upcoming: int, rule: int, smoothness: float
) -> None:
    """Refit a group, and write its row of gains. Meanwhile the `upcoming` group's rows are fetched."""
    first, last, count = table.starts[group], table.starts[group + 1], table.counts[group]
    support, rows, width = table.supports[group], space.rows, table.gram.shape[1]
    has_room, partitioned = count < table.limits[group], len(table.parts) > 0
    _refit(table, space, group, rule)
    _measure(table, space, group, upcoming, rule, smoothness)
    table.costs[group], table.cheapest[group] = math.inf, 0
    for j in range(count):
        cost = 0.0
        for t in range(first, last):
            stay_rolled()
            cost += smoothness * table.weights[t, j] ** 2
        if cost < table.costs[group]:
            table.costs[group], table.cheapest[group] = cost, j + 1
    for tag in range(count + 1):
        if tag == 0:
            offered = has_room or (table.pooled and count > 0)
        else:
            any_may_go = rule == EXACT or tag == table.cheapest[group]
            offered = partitioned or (any_may_go and not has_room and not table.pooled)
        if partitioned:
            _mark_usable(table, rows, group, tag)
        if offered:
            _offer(table, space, group, tag, rule, smoothness)
    for j in range(count):
        stay_rolled()
        rows[_BEST, support[j]] = 0.0
    negligible = spread(NEGLIGIBLE * table.energies[group])
    for a in range(0, width, LANES):
        stay_rolled()
        best = load(rows, _BEST * width + a)
        gain = if_above(best, negligible, best)
        change = minus(gain, load(table.gains, group * width + a))
        store(table.totals, block * width + a, add(load(table.totals, block * width + a), change))
        store(table.gains, group * width + a, gain)


@jit.inline
def _refit(table: Table, space: Space, group: int, rule: int) -> None:
    """Least squares on the support. An atom that depends on those before it gets no weight."""
    support, count, inverse, mix = table.supports[group], table.counts[group], space.inverse, space.mix
    for j in range(0 if rule == MODULAR else count):
        pivot = 1.0
        for i in range(j):
            along = 0.0
            for k in range(i + 1):
                stay_rolled()
                along += inverse[i, k] * table.gram[support[j], support[k]]
            mix[i] = along
            pivot -= along * along
        inverse[j, j] = 1 / math.sqrt(pivot) if pivot > DEPENDENT / 2 else 0.0
        for k in range(j):
            total = 0.0
            for i in range(k, j):
                stay_rolled()
                total += mix[i] * inverse[i, k]
            inverse[j, k] = -total * inverse[j, j]
    for t in range(table.starts[group], table.starts[group + 1]):
        for i in range(table.weights.shape[1]):
            stay_rolled()
            table.weights[t, i] = table.products[t, support[i]] if rule == MODULAR and i < count else 0.0
        for i in range(0 if rule == MODULAR else count):
            along = 0.0
            for k in range(i + 1):
                stay_rolled()
                along += inverse[i, k] * table.products[t, support[k]]
            for k in range(i + 1):
                stay_rolled()
                table.weights[t, k] += along * inverse[i, k]


@jit.inline
def _sums(mix: Floats, rows: Floats, numbers: Indices, first: int, last: int, a: int) -> tuple[Any, Any]:
    """One stride, from column `a`, of the sum of ``mix[j] * rows[numbers[j]]``."""
    low = high = spread(0.0)
    for j in range(np.uint64(first), np.uint64(last)):  # unsigned indices are not wrapped
        stay_rolled()
        factor, place = spread(mix[j]), numbers[j] * rows.shape[1] + a
        low = add(low, times(factor, load(rows, place)))
        high = add(high, times(factor, load(rows, place + LANES)))
    return low, high


@jit.inline
def _measure(table: Table, space: Space, group: int, upcoming: int, rule: int, smoothness: float) -> None:
    """Find the candidates' products with the residuals, and their distances from the support's span."""
    first, count, support = table.starts[group], table.counts[group], table.supports[group]
    rows, width = space.rows, table.gram.shape[1]
    for t in range(first, table.starts[group + 1]):
        weights, given, out = table.weights[t], table.products[t], space.residuals[t - first]
        for a in range(0, width, STRIDE):
            stay_rolled()
            low, high = _sums(weights, table.gram, support, 0, 0 if rule == MODULAR else count, a)
            store(out, a, minus(load(given, a), low))
            store(out, a + LANES, minus(load(given, a + LANES), high))
    for a in range(0, width, STRIDE):
        stay_rolled()
        outside_low = outside_high = spread(1.0 if rule == EXACT else smoothness)
        for i in range(count if rule == EXACT else 0):
            stay_rolled()
            low, high = _sums(space.inverse[i], table.gram, support, 0, i + 1, a)
            outside_low = minus(outside_low, times(low, low))
            outside_high = minus(outside_high, times(high, high))
            store(rows, (_DIRECTIONS + i) * width + a, low)
            store(rows, (_DIRECTIONS + i) * width + a + LANES, high)
        for place, outside in ((a, outside_low), (a + LANES, outside_high)):
            store(rows, _OUTSIDE * width + place, outside)
            store(rows, _BEST * width + place, spread(0.0))
            prefetch(table.products, table.starts[upcoming] * width + place)
            prefetch(table.gains, upcoming * width + place)


@jit.inline
def _offer(table: Table, space: Space, group: int, tag: int, rule: int, smoothness: float) -> None:
    """Raise the best gains to those of one way of taking an atom.

    For exact gains, dropping an atom frees the direction in the span that is orthogonal to the others.
    """
    first, count, j = table.starts[group], table.counts[group], tag - 1
    n_members, distance, first_direction = table.starts[group + 1] - first, math.sqrt(smoothness), count
    if rule == EXACT and tag > 0:
        square, first_direction = 0.0, j
        for i in range(j, count):
            stay_rolled()
            square += space.inverse[i, j] ** 2
        distance = 1 / math.sqrt(square) if square > 0 else 0.0
        for i in range(j, count):
            stay_rolled()
            space.mix[i] = space.inverse[i, j] * distance
    cost = 0.0
    for t in range(n_members):
        stay_rolled()
        space.released[t] = table.weights[first + t, j] * distance if tag > 0 else 0.0
        cost += space.released[t] ** 2
    for a in range(0, space.rows.shape[1], STRIDE):
        stay_rolled()
        low, high = _sums(space.mix, space.rows, space.row_numbers, first_direction, count, a)
        _raise_gains(space, n_members, tag, cost, a, low)
        _raise_gains(space, n_members, tag, cost, a + LANES, high)


@jit.inline
def _raise_gains(space: Space, n_members: int, tag: int, cost: float, a: int, freed: Any) -> None:
    rows, width = space.rows, space.rows.shape[1]
    product = add(load(space.residuals, a), times(spread(space.released[0]), freed))
    square = times(product, product)
    for t in range(1, n_members):
        stay_rolled()
        product = add(load(space.residuals, t * width + a), times(spread(space.released[t]), freed))
        square = add(square, times(product, product))
    outside = add(load(rows, _OUTSIDE * width + a), times(freed, freed))
    usable = times(outside, load(rows, _USABLE * width + a))
    gain = if_above(usable, spread(DEPENDENT), minus(over(square, outside), spread(cost)))
    store(rows, _BEST * width + a, larger(tagged(gain, tag), load(rows, _BEST * width + a)))


@jit.stored_helper
def _mark_usable(table: Table, rows: Floats, group: int, tag: int) -> None:
    """An atom of a full part can only replace one of its own part. Tag 0 comes first."""
    parts, support, count = table.parts, table.supports[group], table.counts[group]
    if tag == 0:
        for a in range(len(parts)):
            stay_rolled()
            rows[_OPEN, a] = table.part_limits[parts[a]] > 0
        for j in range(count):
            part = parts[support[j]]
            if is_full(part, parts, table.part_limits, support, count):
                for a in range(len(parts)):
                    rows[_OPEN, a] = 0.0 if parts[a] == part else rows[_OPEN, a]
    part = parts[support[tag - 1]] if tag > 0 else -1
    for a in range(len(parts)):
        rows[_USABLE, a] = 1.0 if parts[a] == part else rows[_OPEN, a]


@jit
def excess_block(block: int, gains: Floats, thresholds: Floats, sums: Floats) -> None:
    """Sum each column's excess over the rows' thresholds."""
    first, last = block_range(block, len(sums), len(gains))
    width = gains.shape[1]
    for a in range(0, width, LANES):
        store(sums, block * width + a, spread(0.0))
    for group in range(first, last):
        threshold = spread(thresholds[group])
        for a in range(0, width, LANES):
            stay_rolled()
            excess = larger(minus(load(gains, group * width + a), threshold), spread(0.0))
            store(sums, block * width + a, add(load(sums, block * width + a), excess))
