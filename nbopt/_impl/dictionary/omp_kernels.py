"""Orthogonal matching pursuit on the Gram matrix of unit atoms.

Nothing here has the length of a signal. Each chosen atom gives one orthonormal direction, which is kept as
its products with all the atoms; their entries at the chosen atoms are the Cholesky factor. Rows are padded
to whole lanes.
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
    lane_max,
    larger,
    load,
    minus,
    numbered,
    over,
    padded,
    spread,
    store,
    tag_of,
    times,
)
from nbopt._types import Array, Floats, Indices

# An atom whose squared distance from the span of a support is at most this depends on that support.
DEPENDENT = 1e-9
# What is left of a signal of size about 1 is rounding error if no atom removes more of its square.
_EXHAUSTED = 1e-23


class Pursuit(NamedTuple):
    """The working space for some signals that share a support."""

    directions: Floats
    outside: Floats  # one row: each atom's squared distance from the span, or 0 if it is barred
    support: Indices
    inverse_pivots: Floats
    coordinates: Floats  # of each signal, along each direction


@jit.helper
def new_pursuit(n_atoms: int, most: int, n_signals: int) -> Pursuit:
    rows = aligned_zeros(most + 1, padded(n_atoms))
    return Pursuit(rows[1:], rows[:1], np.empty(most, np.int64), np.empty(most), np.empty((n_signals, most)))


@jit.inline
def _better(best: Any, square: Any, outside: Any, a: int, exact: bool) -> Any:
    """Raise the best scores by those of the atoms from `a` on."""
    score = over(square, outside) if exact else square
    return larger(best, numbered(if_above(outside, spread(DEPENDENT), score), a))


@jit.inline
def _winner(best: Any) -> int:
    top = lane_max(best)
    return tag_of(top) if top > _EXHAUSTED else -1


@jit.inline
def best_atom(pursuit: Pursuit, products: Floats, first: int, last: int, width: int, exact: bool) -> int:
    """The next atom for these rows of products with the residuals, or -1 if none helps."""
    best, stride = spread(0.0), products.shape[1]
    for a in range(0, width, LANES):
        stay_rolled()
        product = load(products, first * stride + a)
        square = times(product, product)
        for t in range(first + 1, last):
            stay_rolled()
            product = load(products, t * stride + a)
            square = add(square, times(product, product))
        best = _better(best, square, load(pursuit.outside, a), a, exact)
    return _winner(best)


@jit.inline
def take_atom(pursuit: Pursuit, products: Floats, first: int, last: int, step: int, atom: int) -> None:
    inverse_pivot = 1 / math.sqrt(pursuit.outside[0, atom])
    pursuit.support[step], pursuit.inverse_pivots[step] = atom, inverse_pivot
    for t in range(first, last):
        stay_rolled()
        pursuit.coordinates[t - first, step] = products[t, atom] * inverse_pivot


@jit.inline
def project_out(
    pursuit: Pursuit, products: Floats, t: int, width: int, step: int, rows: Floats, row: int, exact: bool
) -> int:
    """Turn the newest atom's Gram row into a direction, and remove that from the atoms and from row `t`.

    Return the next atom for that row alone, or -1.
    """
    directions, atom, stride = pursuit.directions, np.uint64(pursuit.support[step]), products.shape[1]
    inverse_pivot, coordinate = spread(pursuit.inverse_pivots[step]), spread(pursuit.coordinates[0, step])
    best = spread(0.0)
    for a in range(0, width, LANES):
        stay_rolled()
        direction = load(rows, row * stride + a)
        for i in range(np.uint64(step)):  # unsigned indices are not wrapped
            stay_rolled()
            earlier = load(directions, np.int64(i) * stride + a)
            direction = minus(direction, times(spread(directions[i, atom]), earlier))
        direction = times(direction, inverse_pivot)
        outside = minus(load(pursuit.outside, a), times(direction, direction))
        product = minus(load(products, t * stride + a), times(coordinate, direction))
        store(directions, step * stride + a, direction)
        store(pursuit.outside, a, outside)
        store(products, t * stride + a, product)
        best = _better(best, times(product, product), outside, a, exact)
    return _winner(best)


@jit.inline
def solve_weights(pursuit: Pursuit, member: int, count: int) -> None:
    """Turn one signal's coordinates into the weights of the atoms, by back substitution."""
    values = pursuit.coordinates
    for i in range(count - 1, -1, -1):
        stay_rolled()
        rest = values[member, i]
        for j in range(i + 1, count):
            stay_rolled()
            rest -= pursuit.directions[i, pursuit.support[j]] * values[member, j]
        values[member, i] = rest * pursuit.inverse_pivots[i]


@jit.inline
def size_of(values: Array) -> float:
    """A norm that neither underflows nor overflows where squares would."""
    total = 0.0
    for j in range(len(values)):
        total += abs(values[j])
    return total


@jit.stored_helper
def captured_among(
    pursuit: Pursuit,
    residual: Floats,
    gram: Floats,
    products: Floats,
    atoms: Indices,
    limit: int,
    exact: bool,
) -> tuple[float, int]:
    """Code a signal by a few of the candidates. Return its captured square and the size of its support.

    `products` are the signal's with all the candidates, `residual` is a spare row, and the support that is
    left in `pursuit` holds positions in `atoms`.
    """
    n, width = len(atoms), padded(len(atoms))
    for a in range(width):
        stay_rolled()
        residual[0, a] = products[atoms[a]] if a < n else 0.0
        pursuit.outside[0, a] = 1.0 if a < n else 0.0
    captured, atom = 0.0, best_atom(pursuit, residual, 0, 1, width, exact)
    for step in range(limit):
        if atom < 0:
            return captured, step
        take_atom(pursuit, residual, 0, 1, step, atom)
        captured += pursuit.coordinates[0, step] ** 2
        if step + 1 < limit:
            row = gram[atoms[atom]]
            for a in range(n):
                stay_rolled()
                pursuit.directions[step, a] = row[atoms[a]]
            atom = project_out(pursuit, residual, 0, width, step, pursuit.directions, step, exact)
    return captured, limit
