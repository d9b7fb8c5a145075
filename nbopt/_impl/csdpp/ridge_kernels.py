"""Online ridge regression by recursive least squares, with updates applied a block of rows at a time.

B is the inverse of ``l2 * I + X.T @ X``, and H the weights. By the Sherman-Morrison formula, a row x with the
residual r changes them by ``B -= outer(u, u)`` and ``H += outer(r / c, u)``, where ``c = sqrt(1 + x B x)``
and ``u = B x / c``. These rank-one updates stay pending until a block is full, and are then applied in one
matrix product. Blocks are counted from the start of the stream, so they do not depend on its batches.

To forget, each row of a block weighs a little more than the last, and the whole block's growth is then taken
out of B. That fades the penalty too, which is put back as rows with one entry and a target of zero.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import LANES
from nbopt._impl.csdpp.penalty_kernels import Penalties
from nbopt._impl.csdpp.product_kernels import (
    TILE_ROWS,
    add_product,
    add_rows,
    clear,
    set_scaled,
    symmetrize,
)
from nbopt._numeric.csr import Csr
from nbopt._types import Floats, Indices

# The limit on |x|^2 / l2. Cancellation costs the gain about log10 of that ratio in significant digits.
LARGEST_LEVERAGE = 1e13


class OnlineRidge(NamedTuple):
    """The regression's state. The constant counts as an input, and each part is zero-padded to tiles.

    `table` is ``[B, H.T]`` at the start of the block. `pending` has a row ``[-u, r / c]`` for each update
    since, and `gains` has the same u in its columns. `fading` is one over the half-life.
    """

    table: Floats
    pending: Floats
    gains: Floats
    n_features: int
    fit_intercept: bool
    l2: float
    penalties: Penalties
    fading: float


@jit.inline
def max_squared_length(l2: float, fit_intercept: bool, fading: float) -> float:
    """The limit on a row of X. It is lower under forgetting, which amplifies an error in B."""
    half_life = 1 / fading if fading else 0.0
    return LARGEST_LEVERAGE * l2 / min(max(half_life / 10, 1.0), 1000.0) - fit_intercept


@jit.helper
def multiply_panel(ridge: OnlineRidge, rows: Csr, first: int, count: int, panel: Floats, out: Floats) -> int:
    """Set `out` to ``rows @ table`` from row `first` on, and return the number of rows that were done.

    Up to `count` rows go in one matrix product if they are dense enough. Otherwise only the first is done.
    """
    n_inputs, count = len(ridge.table), count // TILE_ROWS * TILE_ROWS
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
def add_pending_updates(
    ridge: OnlineRidge,
    n_pending: int,
    values: Floats,
    columns: Indices,
    gain_products: Floats,
    identity: Indices,
    out: Floats,
) -> None:
    """Add ``(x @ gains) @ pending`` to `out`, which holds the last entries of ``x @ table``."""
    gain_products = gain_products[: (n_pending + LANES - 1) // LANES * LANES]
    clear(gain_products)
    add_rows(values, columns, ridge.gains, variable(0), gain_products)
    add_rows(gain_products[:n_pending], identity, ridge.pending, ridge.table.shape[1] - len(out), out)


@jit.helper
def rank_one_update(
    ridge: OnlineRidge, n_pending: int, product: Floats, leverage: float, weight: float
) -> float:
    """Queue the update for a row with a target of zero, given ``product = [B x, H x]`` and ``x B x``.

    Return ``1 / c``, with the sign of `weight`. A negative weight takes a row out.
    """
    update = ridge.pending[n_pending]
    # x B x is negative only by rounding, when B is numerically zero along x. The update is then skipped.
    c_squared = (1 / weight + leverage) * math.copysign(1.0, weight)
    scale = 1 / math.sqrt(c_squared) if leverage > 0 and c_squared > 0 else 0.0
    set_scaled(-scale, product, update)
    for j in range(len(ridge.table)):
        stay_rolled()
        ridge.gains[j, n_pending] = -update[j] if weight > 0 else update[j]
    return math.copysign(scale, weight)


@jit.helper
def apply_pending_updates(ridge: OnlineRidge, n_pending: int) -> None:
    add_product(ridge.gains, ridge.pending[:n_pending], ridge.table, len(ridge.table))
    symmetrize(ridge.table)
