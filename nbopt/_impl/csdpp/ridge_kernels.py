"""Online ridge regression whose matrices are updated a block of rows at a time.

B is the inverse of ``l2 * I + X.T @ X``, and H the weights. A row x with the residual r changes them by
``B -= outer(u, u)`` and ``H += outer(r / c, u)``, where ``c = sqrt(1 + x B x)`` and ``u = B x / c``. Up to a
block of these changes waits, and is then applied in one matrix product. Blocks are counted from the start
of the stream, so they do not depend on its batches.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import LANES
from nbopt._impl.csdpp.product_kernels import (
    STRIP,
    add_multiple,
    add_product,
    add_rows,
    clear,
    mirror,
    set_scaled,
    sparse_dot,
)
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats, Indices

# The gain loses about as many digits as this ratio of a row's squared length to l2 has.
LARGEST_LEVERAGE = 1e13


class Ridge(NamedTuple):
    """With d inputs, the constant included, and each part padded with zeros to whole tiles.

    `table` is ``[B, H.T]`` at the start of the block. `waiting` has a row ``[-u, r / c]`` for each change
    since, and `gains` has the same u in its columns.
    """

    table: Floats
    waiting: Floats
    gains: Floats
    n_features: int
    fit_intercept: bool
    l2: float


@jit
def pack_dense(X: Array, fit_intercept: bool) -> Csr:
    """The nonzero entries, and the constant."""
    n_rows, n_features = X.shape
    values, columns = np.empty(n_rows * (n_features + 1)), np.empty(n_rows * (n_features + 1), np.int64)
    starts, count = np.zeros(n_rows + 1, np.int64), 0
    for i in range(n_rows):
        for j in range(n_features):
            values[np.uint64(count)], columns[np.uint64(count)] = X[i, j], j
            count += X[i, j] != 0
        values[count], columns[count] = 1.0, n_features
        count += fit_intercept
        starts[i + 1] = count
    return Csr(starts, columns, values)


@jit.helper
def multiply_panel(ridge: Ridge, rows: Csr, first: int, count: int, panel: Floats, out: Floats) -> int:
    """Multiply rows by the table, up to `count` of them if they are dense enough. Returns how many."""
    n_inputs, count = len(ridge.table), count // STRIP * STRIP
    if 4 * (rows.starts[first + count] - rows.starts[first]) <= count * n_inputs:
        start, stop = rows.starts[first], rows.starts[first + 1]
        clear(out[0])
        add_rows(rows.values[start:stop], rows.columns[start:stop], ridge.table, variable(0), out[0])
        return 1
    for i in range(count):
        clear(out[i])
        clear(panel[i])
        for e in range(rows.starts[first + i], rows.starts[first + i + 1]):
            stay_rolled()
            panel[i, np.uint64(rows.columns[np.uint64(e)])] = rows.values[np.uint64(e)]
    add_product(panel, ridge.table, out[:count], variable(0))
    return count


@jit.helper
def add_waiting(
    ridge: Ridge,
    n_waiting: int,
    values: Floats,
    columns: Indices,
    overlaps: Floats,
    ordinals: Indices,
    out: Floats,
) -> None:
    """Bring the last entries of a row's product with the table up to date."""
    overlaps = overlaps[: (n_waiting + LANES - 1) // LANES * LANES]
    clear(overlaps)
    add_rows(values, columns, ridge.gains, variable(0), overlaps)
    add_rows(overlaps[:n_waiting], ordinals, ridge.waiting, ridge.table.shape[1] - len(out), out)


@jit.helper
def add_row(
    ridge: Ridge, n_waiting: int, values: Floats, columns: Indices, product: Floats, target: Floats
) -> float:
    """Learn a row from its up-to-date `product` with the table. Returns 1 / c^2, which makes B x the gain."""
    n_inputs, change = len(ridge.table), ridge.waiting[n_waiting]
    leverage = sparse_dot(values, columns, product)
    # Only rounding can make it negative, and then B has nothing left to lose in this direction.
    scale = 1 / math.sqrt(1 + leverage) if leverage > 0 else 0.0
    set_scaled(-scale, product, change)
    for j in range(n_inputs):
        stay_rolled()
        ridge.gains[j, n_waiting] = -change[j]
    add_multiple(scale, target, change[n_inputs:])
    if n_waiting + 1 == len(ridge.waiting):
        add_product(ridge.gains, ridge.waiting, ridge.table, n_inputs)
        mirror(ridge.table)
    return scale * scale
