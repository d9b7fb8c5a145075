"""Orthogonal matching pursuit on the Gram matrix of unit atoms, as in Batch-OMP.

That method is by Rubinstein, Zibulevsky and Elad. No array here has the length of a signal. Each chosen atom
gives one orthonormal direction, which is stored as its inner products with all the atoms. Their entries at
the chosen atoms are the Cholesky factor of the support's Gram matrix. Rows are padded to whole SIMD vectors.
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
    multiply_add,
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
DEPENDENCE_TOLERANCE = 1e-9
# For a signal of norm about 1, a smaller gain in squared norm is rounding error.
_MIN_GAIN = 1e-23


class OMPWorkspace(NamedTuple):
    """The working space for some signals that share a support."""

    directions: Floats
    sq_distances: Floats  # one row: each atom's squared distance from the span, or 0 if forbidden
    support: Indices
    inverse_pivots: Floats
    coordinates: Floats  # of each signal, along each direction


@jit.helper
def new_omp_workspace(n_atoms: int, max_nonzero: int, n_signals: int) -> OMPWorkspace:
    rows = aligned_zeros(max_nonzero + 1, padded(n_atoms))
    return OMPWorkspace(
        rows[1:],
        rows[:1],
        np.empty(max_nonzero, np.int64),
        np.empty(max_nonzero),
        np.empty((n_signals, max_nonzero)),
    )


@jit.inline
def _max_score(best: Any, square: Any, sq_distances: Any, a: int, exact: bool) -> Any:
    """Update the running maxima with the scores of the atoms from `a` on, each tagged with its index."""
    score = over(square, sq_distances) if exact else square
    return larger(best, numbered(if_above(sq_distances, spread(DEPENDENCE_TOLERANCE), score), a))


@jit.inline
def _argmax_atom(best: Any) -> int:
    top = lane_max(best)
    return tag_of(top) if top > _MIN_GAIN else -1


@jit.inline
def best_atom(pursuit: OMPWorkspace, products: Floats, first: int, last: int, width: int, exact: bool) -> int:
    """Return the atom with the highest score for these rows of `products`, or -1 if none helps.

    With c an atom's product with a residual, the score is ``sum(c^2)``. If `exact` it is divided by the
    atom's squared distance from the support's span, which makes it the decrease in the squared error.
    """
    best, stride = spread(0.0), products.shape[1]
    for a in range(0, width, LANES):
        stay_rolled()
        product = load(products, first * stride + a)
        square = times(product, product)
        for t in range(first + 1, last):
            stay_rolled()
            product = load(products, t * stride + a)
            square = add(square, times(product, product))
        best = _max_score(best, square, load(pursuit.sq_distances, a), a, exact)
    return _argmax_atom(best)


@jit.inline
def take_atom(pursuit: OMPWorkspace, products: Floats, first: int, last: int, step: int, atom: int) -> None:
    inverse_pivot = 1 / math.sqrt(pursuit.sq_distances[0, atom])
    pursuit.support[step], pursuit.inverse_pivots[step] = atom, inverse_pivot
    for t in range(first, last):
        stay_rolled()
        pursuit.coordinates[t - first, step] = products[t, atom] * inverse_pivot


@jit.inline
def subtract_four_rows(
    start: Floats, row: int, out: Floats, step: int, rows: Floats, numbers: Any, factors: Any, width: int
) -> None:
    """Set ``out[step]`` to ``start[row]`` less four multiples of `rows`, which stream in side by side."""
    stride = rows.shape[1]
    p, q, r, s = numbers[0] * stride, numbers[1] * stride, numbers[2] * stride, numbers[3] * stride
    w, x, y, z = spread(-factors[0]), spread(-factors[1]), spread(-factors[2]), spread(-factors[3])
    for a in range(0, width, LANES):
        stay_rolled()
        total = multiply_add(w, load(rows, p + a), load(start, row * stride + a))
        total = multiply_add(y, load(rows, r + a), multiply_add(x, load(rows, q + a), total))
        store(out, step * stride + a, multiply_add(z, load(rows, s + a), total))


@jit.inline
def project_out(
    pursuit: OMPWorkspace,
    products: Floats,
    t: int,
    width: int,
    step: int,
    rows: Floats,
    row: int,
    exact: bool,
) -> int:
    """Take one Gram-Schmidt step, and return the next atom for row `t` alone, or -1.

    With g the newest atom's Gram row, its direction is ``q = (g - sum(q_i[atom] * q_i)) / pivot``. The atoms'
    squared distances fall by ``q^2``, and their products with the residual by ``coordinate * q``.
    """
    directions, atom, stride = pursuit.directions, np.uint64(pursuit.support[step]), products.shape[1]
    inverse_pivot, coordinate = spread(pursuit.inverse_pivots[step]), spread(pursuit.coordinates[0, step])
    best, done = spread(0.0), 0
    while done + 4 <= step:
        stay_rolled()
        numbers = done, done + 1, done + 2, done + 3
        along = (
            directions[done, atom],
            directions[done + 1, atom],
            directions[done + 2, atom],
            directions[done + 3, atom],
        )
        subtract_four_rows(rows, row, directions, step, directions, numbers, along, width)
        rows, row, done = directions, step, done + 4
    for a in range(0, width, LANES):
        stay_rolled()
        direction = load(rows, row * stride + a)
        for i in range(np.uint64(done), np.uint64(step)):  # unsigned indices are not wrapped
            stay_rolled()
            earlier = load(directions, np.int64(i) * stride + a)
            direction = minus(direction, times(spread(directions[i, atom]), earlier))
        direction = times(direction, inverse_pivot)
        sq_distances = minus(load(pursuit.sq_distances, a), times(direction, direction))
        product = minus(load(products, t * stride + a), times(coordinate, direction))
        store(directions, step * stride + a, direction)
        store(pursuit.sq_distances, a, sq_distances)
        store(products, t * stride + a, product)
        best = _max_score(best, times(product, product), sq_distances, a, exact)
    return _argmax_atom(best)


@jit.inline
def solve_weights(pursuit: OMPWorkspace, member: int, count: int) -> None:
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
def l1_norm(values: Array) -> float:
    """The 1-norm, which neither underflows nor overflows where a sum of squares would."""
    total = 0.0
    for j in range(len(values)):
        total += abs(values[j])
    return total


@jit.stored_helper
def captured_energy(
    pursuit: OMPWorkspace,
    residual: Floats,
    gram: Floats,
    products: Floats,
    atoms: Indices,
    limit: int,
    exact: bool,
) -> tuple[float, int]:
    """Code a signal by a few of the candidates. Return its projection's squared norm and the support's size.

    `products` are the signal's with all the candidates, and `residual` is a scratch row. The support that is
    left in `pursuit` holds positions in `atoms`.
    """
    n, width = len(atoms), padded(len(atoms))
    for a in range(width):
        stay_rolled()
        residual[0, a] = products[atoms[a]] if a < n else 0.0
        pursuit.sq_distances[0, a] = 1.0 if a < n else 0.0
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
