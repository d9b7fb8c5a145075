"""Pursuit for a table of signals, tile by tile, within the limits on their supports."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.blas import multiply, multiply_vector
from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import (
    LANES,
    aligned_zeros,
    if_above,
    inverse_root,
    load,
    minus,
    spread,
    store,
    times,
)
from nbopt._impl.dictionary.omp_kernels import (
    DEPENDENCE_TOLERANCE,
    OMPWorkspace,
    best_atom,
    l1_norm,
    new_omp_workspace,
    project_out,
    solve_weights,
    subtract_four_rows,
    take_atom,
)
from nbopt._types import Array, Floats, Indices


class Coder(NamedTuple):
    """Unit atoms, and the rules for coding by them."""

    atoms: Floats
    transposed: Floats  # padded
    gram: Floats  # padded; without rows, each is computed when it is needed
    squares: Floats  # of `transposed`, under a mask
    exact: bool
    parts: Indices  # empty without a partition
    part_limits: Indices


class Batch(NamedTuple):
    """Signals in groups that share a support, and room for their codes."""

    signals: Floats
    starts: Indices  # each group's first row
    limits: Indices
    forbidden: Array  # groups by atoms; without rows if nothing is barred
    max_errors: Floats  # empty if a code goes on to its limit
    mask: Floats  # 1 where observed, and signals are 0 elsewhere; without rows if all is observed
    products: Floats  # with the atoms, padded; without rows, they are computed here
    supports: Indices
    weights: Floats
    step_norms: Floats  # the signal's norm along each step's direction; no rows if not wanted


@jit
def code_block(block: int, groups_per_block: int, groups_per_tile: int, coder: Coder, batch: Batch) -> None:
    """Code one block of groups by OMP, a tile at a time, so that a tile's products stay in the cache."""
    first = block * groups_per_block
    last, n_rows = min(first + groups_per_block, len(batch.limits)), 0
    for start in range(first, last, groups_per_tile):
        n_rows = max(n_rows, batch.starts[min(start + groups_per_tile, last)] - batch.starts[start])
    products = aligned_zeros(n_rows, coder.transposed.shape[1])
    pursuit = new_omp_workspace(len(coder.atoms), batch.weights.shape[1], n_rows)
    scales = aligned_zeros(n_rows if len(batch.mask) else 0 * n_rows, coder.transposed.shape[1])
    observed = np.zeros(batch.signals.shape[1] + 4, np.int64)
    for start in range(first, last, groups_per_tile):
        stop = min(start + groups_per_tile, last)
        rows = slice(batch.starts[start], batch.starts[stop])
        if len(batch.products):
            products = batch.products[rows]
        else:
            multiply(batch.signals[rows], coder.transposed, products)
        if len(batch.mask):
            multiply(batch.mask[rows], coder.squares, scales)
        _code_groups(coder, batch, start, stop, products, pursuit, scales, observed)


@jit.stored_helper
def _code_groups(
    coder: Coder,
    batch: Batch,
    first_group: int,
    last_group: int,
    products: Floats,
    pursuit: OMPWorkspace,
    scales: Floats,
    observed: Indices,
) -> None:
    """Run simultaneous OMP on each group, whose signals share one support.

    Each step takes the atom with the largest sum of squared products with the group's residuals. The exact
    rule divides that by the atom's squared distance from the support's span. Under a mask the atoms are
    cut to the observed entries, where `scales` has their squared norms, and normalised again.
    """
    n, width, offset = len(coder.atoms), products.shape[1], batch.starts[first_group]
    for group in range(first_group, last_group):
        first, last = batch.starts[group] - offset, batch.starts[group + 1] - offset
        size, limit = 0.0, batch.limits[group]
        for t in range(first, last):
            size += l1_norm(batch.signals[offset + t])
        if size == math.inf:
            batch.weights[offset + first, 0] = math.nan
        if not 1e-305 < size < math.inf:
            continue
        for a in range(first * width, last * width, LANES):
            stay_rolled()
            store(products, a, times(load(products, a), spread(1 / size)))
        for a in range(0, width, LANES):
            stay_rolled()
            store(pursuit.sq_distances, a, spread(1.0))  # padding is never chosen, since its products are 0
        n_observed = (
            _apply_mask(batch.mask[offset + first], products[first], scales[first], observed)
            if len(scales)
            else 0
        )
        excess = 0.0 if len(batch.max_errors) else math.inf
        for t in range(offset + first, offset + last if len(batch.max_errors) else 0):
            excess += _energy(batch.signals[t], 1 / size) - batch.max_errors[t] / size / size
        count, atom, is_plain = 0, -1, last == first + 1 and len(coder.parts) == 0
        while count < limit and excess > 0:
            if count == 0 or not is_plain:
                if len(batch.forbidden) or len(coder.parts):
                    _forbid_atoms(coder, batch, group, pursuit, count)
                atom = best_atom(pursuit, products, first, last, width, coder.exact)
            if atom < 0 or interrupted(count, (last - first + limit) * width):
                break
            take_atom(pursuit, products, first, last, count, atom)
            for t in range(last - first):
                stay_rolled()
                excess -= pursuit.coordinates[t, count] ** 2
            if count + 1 < limit and excess > 0:
                rows, row = coder.gram, atom
                if len(scales):
                    rows, row = pursuit.directions, count
                    _masked_gram_row(coder, atom, observed, n_observed, scales[first], rows, row)
                elif len(rows) == 0:
                    rows, row = pursuit.directions, count
                    multiply_vector(coder.atoms, coder.atoms[atom], rows[row, :n])
                atom = project_out(pursuit, products, first, width, count, rows, row, coder.exact)
                for t in range(first + 1, last):
                    for a in range(0, width, LANES):
                        stay_rolled()
                        along = spread(pursuit.coordinates[t - first, count])
                        removed = times(along, load(pursuit.directions, count * width + a))
                        store(products, t * width + a, minus(load(products, t * width + a), removed))
            count += 1
        for t in range(first, last):
            for j in range(count if len(batch.step_norms) else 0):
                stay_rolled()
                batch.step_norms[offset + t, j] = abs(pursuit.coordinates[t - first, j]) * size
            solve_weights(pursuit, t - first, count)
            for j in range(count):
                stay_rolled()
                batch.supports[offset + t, j] = pursuit.support[j]
                scale = scales[first, pursuit.support[j]] if len(scales) else 1.0
                batch.weights[offset + t, j] = pursuit.coordinates[t - first, j] * scale * size


@jit.strict
def _scaled(value: float, factor: float) -> float:
    """A product that is not regrouped, so that squaring it cannot overflow."""
    return value * factor


@jit.inline
def _energy(signal: Floats, factor: float) -> float:
    total = 0.0
    for j in range(len(signal)):
        total += _scaled(signal[j], factor) ** 2
    return total


@jit.stored_helper
def _apply_mask(mask: Floats, products: Floats, scales: Floats, observed: Indices) -> int:
    """Normalise the atoms on the observed entries, and list those. Return their number."""
    for a in range(0, len(scales), LANES):
        stay_rolled()
        square = load(scales, a)
        scale = if_above(square, spread(DEPENDENCE_TOLERANCE), inverse_root(square))
        store(scales, a, scale)
        store(products, a, times(load(products, a), scale))
    count = 0
    for j in range(len(mask)):
        stay_rolled()
        observed[count] = j
        count += mask[j] > 0
    return count


@jit.stored_helper
def _masked_gram_row(
    coder: Coder, atom: int, observed: Indices, count: int, scales: Floats, out: Floats, row: int
) -> None:
    """Write an atom's products with all the atoms, on the first `count` of the `observed` entries."""
    width, entries = len(scales), coder.atoms[atom]
    for a in range(0, width, LANES):
        stay_rolled()
        store(out, row * width + a, spread(0.0))
    for j in range(0, count, 4):
        p, q, r, s = observed[j], observed[j + 1], observed[j + 2], observed[j + 3]
        factors = (
            entries[p],
            entries[q] * (j + 1 < count),
            entries[r] * (j + 2 < count),
            entries[s] * (j + 3 < count),
        )
        subtract_four_rows(out, row, out, row, coder.transposed, (p, q, r, s), factors, width)
    own = spread(-scales[atom])
    for a in range(0, width, LANES):
        stay_rolled()
        store(out, row * width + a, times(times(load(out, row * width + a), own), load(scales, a)))


@jit.inline
def is_full(part: int, parts: Indices, part_limits: Indices, support: Indices, count: int) -> bool:
    n_left = part_limits[part]
    for j in range(count):
        stay_rolled()
        n_left -= parts[support[j]] == part
    return n_left <= 0


@jit.stored_helper
def _forbid_atoms(coder: Coder, batch: Batch, group: int, pursuit: OMPWorkspace, count: int) -> None:
    """Exclude the atoms that the batch or the partition forbids, given the support's first `count`."""
    parts = coder.parts
    if len(batch.forbidden):
        for a in range(len(coder.atoms)):
            stay_rolled()
            pursuit.sq_distances[0, a] *= not batch.forbidden[group, a]
    elif count == 0:
        for a in range(len(parts)):
            stay_rolled()
            pursuit.sq_distances[0, a] *= coder.part_limits[parts[a]] > 0
    else:
        part = parts[pursuit.support[count - 1]]
        if is_full(part, parts, coder.part_limits, pursuit.support, count):
            for a in range(len(parts)):
                stay_rolled()
                pursuit.sq_distances[0, a] *= parts[a] != part
