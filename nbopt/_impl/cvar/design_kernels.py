"""Passes over the rows ``index`` of a table, each cut into blocks for `run_blocks`."""

import numpy as np

from nbopt._compiler import blas
from nbopt._compiler.jit import jit
from nbopt._impl.cvar.row_kernels import Rows, SparseRows
from nbopt._numeric.vectors import block_range
from nbopt._types import Array, Floats, Indices

# Rows handed to BLAS at once: enough to amortise the call, few enough to stay in cache.
PANEL = 256


@jit
def summarise(
    block: int, values: Floats, origin: Floats, scale: Floats, weights: Floats, out: Floats
) -> None:
    """Weighted sum, weighted sum of squares and largest magnitude of ``(values - origin) * scale``."""
    sums, squares, largest = out[block, 0], out[block, 1], out[block, 2]
    start, stop = block_range(block, len(out), len(values))
    for i in range(start, stop):
        weight = weights[i]
        for j in range(len(origin)):
            value = (values[i, j] - origin[j]) * scale[j]
            sums[j] += weight * value
            squares[j] += weight * value * value
            largest[j] = abs(value) if abs(value) > largest[j] else largest[j]


@jit
def summarise_stored(rows: SparseRows, scale: Floats, weights: Floats, out: Floats) -> None:
    """`summarise` the stored entries about ``rows.centre``, a column to a row, with weight and count."""
    for i in range(len(weights)):
        for entry in range(rows.starts[i], rows.starts[i + 1]):
            j = rows.columns[entry]
            value = (rows.values[entry] - rows.centre[j]) * scale[j]
            out[j, 0] += weights[i] * value
            out[j, 1] += weights[i] * value * value
            out[j, 2] = max(out[j, 2], abs(value))
            out[j, 3] += weights[i]
            out[j, 4] += 1


@jit
def predict(block: int, n_blocks: int, rows: Rows, index: Indices, coef: Floats, out: Floats) -> None:
    """Set ``out = rows[index] @ coef.T``, with `coef` flattened."""
    start, stop = block_range(block, n_blocks, len(index))
    width = len(rows.centre)
    for t in range(start, stop):
        for k in range(out.shape[1]):
            out[t, k] = rows.dot(index[t], coef, k * width)


@jit
def combine(block: int, rows: Rows, index: Indices, factors: Floats, out: Floats) -> None:
    """Add the block's part of ``factors.T @ rows[index]``, flattened, to ``out[block]``."""
    start, stop = block_range(block, len(out), len(index))
    width, total = len(rows.centre), out[block]
    for t in range(start, stop):
        for k in range(factors.shape[1]):
            rows.add(index[t], factors[t, k], total, k * width)


@jit
def predict_panels(block: int, n_blocks: int, rows: Rows, index: Indices, coef: Floats, out: Floats) -> None:
    """`predict` by matrix products, for dense rows and several outputs."""
    start, stop = block_range(block, n_blocks, len(index))
    panel, unscaled = np.empty((PANEL, len(rows.centre))), np.ones(len(rows.centre))
    for first in range(start, stop, PANEL):
        count = min(PANEL, stop - first)
        for t in range(count):
            rows.load(index[first + t], unscaled, panel, t)
        blas.multiply_by_transpose(panel[:count], coef.reshape(out.shape[1], -1), out[first:])


@jit
def combine_panels(block: int, rows: Rows, index: Indices, factors: Floats, out: Floats) -> None:
    """`combine` by matrix products, for dense rows and several outputs."""
    start, stop = block_range(block, len(out), len(index))
    panel, unscaled = np.empty((PANEL, len(rows.centre))), np.ones(len(rows.centre))
    product = np.empty((factors.shape[1], len(rows.centre)))
    for first in range(start, stop, PANEL):
        count = min(PANEL, stop - first)
        for t in range(count):
            rows.load(index[first + t], unscaled, panel, t)
        blas.multiply_transposed(factors[first : first + count], panel[:count], product)
        terms = product.ravel()
        for j in range(len(terms)):
            out[block, j] += terms[j]


@jit
def gram(block: int, rows: Rows, index: Indices, scale: Floats, weights: Floats, out: Floats) -> None:
    """Add the weighted Gram matrix of the scaled rows and a column of ones to ``out[block]``'s lower half."""
    start, stop = block_range(block, len(out), len(index))
    panel = np.empty((PANEL, len(scale) + 1))
    for first in range(start, stop, PANEL):
        count = min(PANEL, stop - first)
        for t in range(count):
            rows.load(index[first + t], scale, panel, t)
            root = np.sqrt(weights[first + t])
            for j in range(len(scale)):
                panel[t, j] *= root
            panel[t, len(scale)] = root
        blas.add_gram(panel[:count], out[block])


@jit
def transform(
    block: int, n_blocks: int, rows: Rows, index: Indices, scale: Floats, matrix: Floats | None, out: Array
) -> None:
    """Write the scaled rows, times `matrix` if there is one, to all but the last column of `out`."""
    start, stop = block_range(block, n_blocks, len(index))
    panel = np.empty((min(PANEL, stop - start), len(scale)))
    product = panel if matrix is None else np.empty((len(panel), matrix.shape[1]))
    for first in range(start, stop, PANEL):
        count = min(PANEL, stop - first)
        for t in range(count):
            rows.load(index[first + t], scale, panel, t)
        if matrix is not None:
            blas.multiply(panel[:count], matrix, product)
        part = out[first:]
        for t in range(count):
            for j in range(product.shape[1]):
                part[t, j] = product[t, j]
