"""The table of what each group of signals would gain from each candidate, kept up to date.

A group shares one support, and is a single signal except under block sparsity. Each gain carries a tag in its
lowest bits: 0 if it comes from adding the atom, and j if from swapping it for the support's j-th.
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
from nbopt._impl.dictionary.omp_kernels import DEPENDENCE_TOLERANCE
from nbopt._numeric.vectors import block_range
from nbopt._types import Array, Floats, Indices

# The rules for gains: exact, Replacement OMP's quadratic bound, or as if the atoms were orthogonal.
EXACT, BOUND, MODULAR = range(3)
# Rows are padded to this many entries, so that two sums advance together.
STRIDE = 2 * LANES
# A gain below this share of its group's energy is rounding error.
NEGLIGIBLE = 1e-13
# The first rows of the working space. The directions of the support follow.
_BEST, _SQ_DISTANCES, _USABLE, _OPEN, _DIRECTIONS = range(5)


class GainTable(NamedTuple):
    gram: Floats
    products: Floats
    starts: Indices  # each group's first signal
    limits: Indices
    energies: Floats
    parts: Indices  # empty without a partition
    part_limits: Indices
    shared_budget: bool  # average sparsity: the driver decides swaps from `costs` and `cheapest`
    supports: Indices
    counts: Indices
    weights: Floats
    costs: Floats
    cheapest: Indices
    gains: Floats
    totals: Floats  # the column sums of each block's gains


class Workspace(NamedTuple):
    rows: Floats
    residuals: Floats  # their products with the candidates
    inverse: Floats  # of the support's Cholesky factor
    coefficients: Floats
    row_numbers: Indices
    released: Floats  # each signal's component along the direction that a dropped atom frees


@jit.helper
def new_workspace(table: GainTable, n_members: int) -> Workspace:
    max_nonzero, width = table.supports.shape[1], table.gram.shape[1]
    rows = aligned_zeros(_DIRECTIONS + max_nonzero + n_members, width)
    row_numbers = np.empty(max_nonzero, np.int64)
    for j in range(max_nonzero):
        row_numbers[j] = _DIRECTIONS + j
    for a in range(width):
        rows[_USABLE, a] = 1.0
    return Workspace(
        rows,
        rows[_DIRECTIONS + max_nonzero :],
        np.empty((max_nonzero, max_nonzero)),
        np.empty(max_nonzero),
        row_numbers,
        np.empty(n_members),
    )


@jit
def update_block(
    block: int,
    table: GainTable,
    atom: int,
    adds: Array,
    drops: Indices,
    rule: int,
    smoothness: float,
    refresh_all: bool,
) -> None:
    """Add `atom` and drop the tagged atoms where told. Recompute the gains of those groups, or of all."""
    first, last = block_range(block, len(table.totals), len(table.limits))
    n_members = 1
    for group in range(first, last):
        n_members = max(n_members, table.starts[group + 1] - table.starts[group])
    _update(table, new_workspace(table, n_members), block, atom, adds, drops, rule, smoothness, refresh_all)


@jit.stored_helper
def _update(
    table: GainTable,
    workspace: Workspace,
    block: int,
    atom: int,
    adds: Array,
    drops: Indices,
    rule: int,
    smoothness: float,
    refresh_all: bool,
) -> None:
    first, last = block_range(block, len(table.totals), len(table.limits))
    group = -1
    for upcoming in range(first, last + 1):
        if upcoming == last or refresh_all or adds[upcoming] or drops[upcoming]:
            if group >= 0:
                replace(table, group, atom if adds[group] else -1, drops[group])
                update_gains(table, workspace, block, group, min(upcoming, last - 1), rule, smoothness)
            group = upcoming


@jit.inline
def replace(table: GainTable, group: int, atom: int, tag: int) -> None:
    """Drop the tagged atom and append `atom`. The others keep their order, so no Cholesky pivot shrinks."""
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
def update_gains(
    table: GainTable,
    workspace: Workspace,
    block: int,
    group: int,
    upcoming: int,
    rule: int,
    smoothness: float,
) -> None:
    """Refit a group, and write its row of gains. Meanwhile the `upcoming` group's rows are prefetched.

    Let c be a candidate's product with the residual, and w the weight of the atom that it would replace.
    Replacement OMP, by Fujii and Soma, has the gain ``c^2 / M - M w^2``. Replacement Greedy, by Stan and
    others, has the exact change in captured energy, which `_score_replacement` gives.
    """
    first, last, count = table.starts[group], table.starts[group + 1], table.counts[group]
    support, rows, width = table.supports[group], workspace.rows, table.gram.shape[1]
    below_limit, partitioned = count < table.limits[group], len(table.parts) > 0
    _refit(table, workspace, group, rule)
    _correlate(table, workspace, group, upcoming, rule, smoothness)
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
            is_allowed = below_limit or (table.shared_budget and count > 0)
        else:
            may_drop = rule == EXACT or tag == table.cheapest[group]
            is_allowed = partitioned or (may_drop and not below_limit and not table.shared_budget)
        if partitioned:
            _mark_usable(table, rows, group, tag)
        if is_allowed:
            _score_replacement(table, workspace, group, tag, rule, smoothness)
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
def _refit(table: GainTable, workspace: Workspace, group: int, rule: int) -> None:
    """Least squares on the support. An atom that depends on those before it gets no weight."""
    support = table.supports[group]
    count = table.counts[group]
    inverse = workspace.inverse
    coefficients = workspace.coefficients
    for j in range(0 if rule == MODULAR else count):
        pivot = 1.0
        for i in range(j):
            along = 0.0
            for k in range(i + 1):
                stay_rolled()
                along += inverse[i, k] * table.gram[support[j], support[k]]
            coefficients[i] = along
            pivot -= along * along
        inverse[j, j] = 1 / math.sqrt(pivot) if pivot > DEPENDENCE_TOLERANCE / 2 else 0.0
        for k in range(j):
            total = 0.0
            for i in range(k, j):
                stay_rolled()
                total += coefficients[i] * inverse[i, k]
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
def _combine_rows(
    coefficients: Floats, rows: Floats, numbers: Indices, first: int, last: int, a: int
) -> tuple[Any, Any]:
    """One stride, from column `a`, of the sum of ``coefficients[j] * rows[numbers[j]]``."""
    low = high = spread(0.0)
    for j in range(np.uint64(first), np.uint64(last)):  # unsigned indices are not wrapped
        stay_rolled()
        factor, offset = spread(coefficients[j]), numbers[j] * rows.shape[1] + a
        low = add(low, times(factor, load(rows, offset)))
        high = add(high, times(factor, load(rows, offset + LANES)))
    return low, high


@jit.inline
def _correlate(
    table: GainTable, workspace: Workspace, group: int, upcoming: int, rule: int, smoothness: float
) -> None:
    """Find the candidates' products with the residuals, and their distances from the support's span."""
    first, count, support = table.starts[group], table.counts[group], table.supports[group]
    rows, width = workspace.rows, table.gram.shape[1]
    for t in range(first, table.starts[group + 1]):
        weights, signal_products, out = table.weights[t], table.products[t], workspace.residuals[t - first]
        for a in range(0, width, STRIDE):
            stay_rolled()
            low, high = _combine_rows(weights, table.gram, support, 0, 0 if rule == MODULAR else count, a)
            store(out, a, minus(load(signal_products, a), low))
            store(out, a + LANES, minus(load(signal_products, a + LANES), high))
    for a in range(0, width, STRIDE):
        stay_rolled()
        outside_low = outside_high = spread(1.0 if rule == EXACT else smoothness)
        for i in range(count if rule == EXACT else 0):
            stay_rolled()
            low, high = _combine_rows(workspace.inverse[i], table.gram, support, 0, i + 1, a)
            outside_low = minus(outside_low, times(low, low))
            outside_high = minus(outside_high, times(high, high))
            store(rows, (_DIRECTIONS + i) * width + a, low)
            store(rows, (_DIRECTIONS + i) * width + a + LANES, high)
        for offset, sq_distances in ((a, outside_low), (a + LANES, outside_high)):
            store(rows, _SQ_DISTANCES * width + offset, sq_distances)
            store(rows, _BEST * width + offset, spread(0.0))
            prefetch(table.products, table.starts[upcoming] * width + offset)
            prefetch(table.gains, upcoming * width + offset)


@jit.inline
def _score_replacement(
    table: GainTable, workspace: Workspace, group: int, tag: int, rule: int, smoothness: float
) -> None:
    """Raise the best gains to those of adding each candidate (tag 0), or of swapping it for one atom.

    Let H be the inverse of the support's Gram matrix, p the candidate's least-squares weights on the support,
    and delta its squared distance from the span. The exact gain of adding it is ``c^2 / delta``. That of
    swapping it for atom j is ``(c + w_j p_j / H_jj)^2 / (delta + p_j^2 / H_jj) - w_j^2 / H_jj``, because
    dropping j frees the direction in the span that is orthogonal to the other atoms.
    """
    first, count, j = table.starts[group], table.counts[group], tag - 1
    n_members, distance, first_direction = table.starts[group + 1] - first, math.sqrt(smoothness), count
    if rule == EXACT and tag > 0:
        square, first_direction = 0.0, j
        for i in range(j, count):
            stay_rolled()
            square += workspace.inverse[i, j] ** 2
        distance = 1 / math.sqrt(square) if square > 0 else 0.0
        for i in range(j, count):
            stay_rolled()
            workspace.coefficients[i] = workspace.inverse[i, j] * distance
    cost = 0.0
    for t in range(n_members):
        stay_rolled()
        workspace.released[t] = table.weights[first + t, j] * distance if tag > 0 else 0.0
        cost += workspace.released[t] ** 2
    for a in range(0, workspace.rows.shape[1], STRIDE):
        stay_rolled()
        low, high = _combine_rows(
            workspace.coefficients, workspace.rows, workspace.row_numbers, first_direction, count, a
        )
        _update_best_gains(workspace, n_members, tag, cost, a, low)
        _update_best_gains(workspace, n_members, tag, cost, a + LANES, high)


@jit.inline
def _update_best_gains(
    workspace: Workspace, n_members: int, tag: int, cost: float, a: int, freed: Any
) -> None:
    rows, width = workspace.rows, workspace.rows.shape[1]
    product = add(load(workspace.residuals, a), times(spread(workspace.released[0]), freed))
    square = times(product, product)
    for t in range(1, n_members):
        stay_rolled()
        product = add(load(workspace.residuals, t * width + a), times(spread(workspace.released[t]), freed))
        square = add(square, times(product, product))
    sq_distances = add(load(rows, _SQ_DISTANCES * width + a), times(freed, freed))
    usable = times(sq_distances, load(rows, _USABLE * width + a))
    gain = if_above(usable, spread(DEPENDENCE_TOLERANCE), minus(over(square, sq_distances), spread(cost)))
    store(rows, _BEST * width + a, larger(tagged(gain, tag), load(rows, _BEST * width + a)))


@jit.stored_helper
def _mark_usable(table: GainTable, rows: Floats, group: int, tag: int) -> None:
    """Mark the candidates that the partition allows for this tag. It must be called with tag 0 first.

    A candidate whose part is full can only replace an atom of the same part.
    """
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
