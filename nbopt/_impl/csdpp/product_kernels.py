"""Matrix products that give the same bits however the work is batched.

Each entry of a result is one chain of multiply-adds, in the order of the terms. BLAS does not guarantee an
order, and since the label weights depend on the learner's own predictions, a difference in the last bit could
grow into a different model. Matrices are C-ordered, with a width that is a multiple of `TILE_COLUMNS`.
"""

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import LANES, lane_sum, load, multiply_add, spread, store, times
from nbopt._types import Floats, Indices

TILE_ROWS, TILE_COLUMNS = 4, 2 * LANES
# A square of this side stays in the first-level cache.
_CACHE_BLOCK = 64


@jit.inline
def clear(out: Floats) -> None:
    """Set `out` to zero with SIMD stores, which compile to a tenth of the code of a plain loop."""
    for j in range(0, out.size, LANES):
        stay_rolled()
        store(out, j, spread(0.0))


@jit.inline
def set_scaled(scale: float, source: Floats, out: Floats) -> None:
    for j in range(0, source.size, LANES):
        stay_rolled()
        store(out, j, times(spread(scale), load(source, j)))


@jit.inline
def axpy(scale: float, source: Floats, out: Floats) -> None:
    for j in range(0, len(out), LANES):
        stay_rolled()
        store(out, j, multiply_add(spread(scale), load(source, j), load(out, j)))


@jit.helper
def add_product(left: Floats, right: Floats, out: Floats, diagonal: int) -> None:
    """Add ``left[:, :len(right)] @ right`` to `out`, whose row count is a multiple of `TILE_ROWS`.

    Tiles of the first `diagonal` columns that lie wholly above the diagonal are left out.
    """
    width = right.shape[1]
    for first_term in range(0, len(right), _CACHE_BLOCK):
        last_term = min(first_term + _CACHE_BLOCK, len(right))
        for first in range(0, width, _CACHE_BLOCK):
            last = min(first + _CACHE_BLOCK, width)
            for i in range(first if first + _CACHE_BLOCK <= diagonal else 0, len(out), TILE_ROWS):
                for j in range(first, last, TILE_COLUMNS):
                    _add_tile(left, right, out, i, j, first_term, last_term)


@jit.inline
def _add_tile(left: Floats, right: Floats, out: Floats, i: int, j: int, first: int, last: int) -> None:
    width = right.shape[1]
    at = i * width + j
    a0, a1 = load(out, at), load(out, at + LANES)
    b0, b1 = load(out, at + width), load(out, at + width + LANES)
    c0, c1 = load(out, at + 2 * width), load(out, at + 2 * width + LANES)
    d0, d1 = load(out, at + 3 * width), load(out, at + 3 * width + LANES)
    row, term = np.uint64(i), np.uint64(first)
    one = np.uint64(1)
    for source in range(first * width + j, last * width, width):
        x0, x1 = load(right, source), load(right, source + LANES)
        factor = spread(left[row, term])
        a0, a1 = multiply_add(factor, x0, a0), multiply_add(factor, x1, a1)
        factor = spread(left[row + one, term])
        b0, b1 = multiply_add(factor, x0, b0), multiply_add(factor, x1, b1)
        factor = spread(left[row + one + one, term])
        c0, c1 = multiply_add(factor, x0, c0), multiply_add(factor, x1, c1)
        factor = spread(left[row + one + one + one, term])
        d0, d1 = multiply_add(factor, x0, d0), multiply_add(factor, x1, d1)
        term += one
    for low, high in ((a0, a1), (b0, b1), (c0, c1), (d0, d1)):
        store(out, at, low)
        store(out, at + LANES, high)
        at += width


@jit.helper
def add_rows(factors: Floats, rows: Indices, matrix: Floats, first: int, out: Floats) -> None:
    """Add ``factors @ matrix[rows[: len(factors)], first : first + len(out)]`` to `out`."""
    width, whole = matrix.shape[1], len(factors) // 4 * 4
    for e in range(0, whole, 4):
        f0, f1 = spread(factors[e]), spread(factors[e + 1])
        f2, f3 = spread(factors[e + 2]), spread(factors[e + 3])
        r0, r1 = rows[e] * width + first, rows[e + 1] * width + first
        r2, r3 = rows[e + 2] * width + first, rows[e + 3] * width + first
        for j in range(0, len(out), LANES):
            stay_rolled()
            total = multiply_add(f0, load(matrix, r0 + j), load(out, j))
            total = multiply_add(f1, load(matrix, r1 + j), total)
            total = multiply_add(f2, load(matrix, r2 + j), total)
            store(out, j, multiply_add(f3, load(matrix, r3 + j), total))
    for e in range(whole, len(factors)):
        f0, r0 = spread(factors[e]), rows[e] * width + first
        for j in range(0, len(out), LANES):
            stay_rolled()
            store(out, j, multiply_add(f0, load(matrix, r0 + j), load(out, j)))


@jit.helper
def matvec(matrix: Floats, vector: Floats, out: Floats) -> None:
    """Set ``out = matrix[: len(out)] @ vector``."""
    width = matrix.shape[1]
    for i in range(len(out)):
        total = spread(0.0)
        for j in range(0, width, LANES):
            stay_rolled()
            total = multiply_add(load(matrix, i * width + j), load(vector, j), total)
        out[i] = lane_sum(total)


@jit.inline
def squared_norm(vector: Floats) -> float:
    total = spread(0.0)
    for j in range(0, len(vector), LANES):
        stay_rolled()
        total = multiply_add(load(vector, j), load(vector, j), total)
    return lane_sum(total)


@jit.strict
def sparse_dot(values: Floats, columns: Indices, vector: Floats) -> float:
    total = 0.0
    for e in range(len(values)):
        stay_rolled()
        total += values[e] * vector[np.uint64(columns[e])]
    return total


@jit.helper
def symmetrize(matrix: Floats) -> None:
    """Copy the lower triangle of the leading square into the blocks that `add_product` skipped."""
    for first in range(_CACHE_BLOCK, len(matrix) - _CACHE_BLOCK + 1, _CACHE_BLOCK):
        for i in range(first):
            for j in range(first, first + _CACHE_BLOCK):
                matrix[np.uint64(i), np.uint64(j)] = matrix[np.uint64(j), np.uint64(i)]
