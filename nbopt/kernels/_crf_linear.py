"""From attributes to label scores, and from marginals back to the gradient."""

from typing import NamedTuple

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels._lanes import LANES, add, load, spread, store, times
from nbopt.kernels._types import Array, Floats, Indices
from nbopt.kernels._vectors import block_range


class Rows(NamedTuple):
    """A CSR matrix with unsigned indices. `values` is empty when all are 1."""

    starts: Indices
    indices: Array
    values: Floats


class Layout(NamedTuple):
    """Attribute a has the weights ``starts[a]:starts[a + 1]``, for the score columns `columns`.

    One with many weights also has row ``dense_row[a]`` of a table; for the others that is -1.
    """

    starts: Indices
    columns: Array
    dense_row: Array


@jit
def score_block(
    block: int, n_blocks: int, rows: Rows, layout: Layout, weights: Floats, table: Floats, out: Floats
) -> None:
    """Set ``out = rows @ W`` on a block of rows."""
    starts, indices, values = rows
    weight_starts, columns, dense_row = layout
    first, last = block_range(block, n_blocks, len(out))
    width, weighted, longest = out.shape[1], len(values) > 0, 0
    for t in range(first, last):
        longest = max(longest, starts[t + 1] - starts[t])
    dense, sparse = np.empty(longest + 1, np.int64), np.empty(longest + 1, np.int64)
    dense_values = np.empty(longest + 1)
    for t in range(first, last):
        n_dense = n_sparse = 0
        for entry in range(starts[t], starts[t + 1]):  # sorted into two lists without a branch
            row = dense_row[indices[entry]]
            dense[n_dense], sparse[n_sparse] = row * width, entry
            dense_values[n_dense] = values[entry] if weighted else 1.0
            n_dense += row >= 0
            n_sparse += row < 0
        for k in range(0, width, LANES):
            total = spread(0.0)
            for i in range(n_dense):
                total = add(total, times(spread(dense_values[i]), load(table, dense[i] + k)))
            store(out, t * width + k, total)
        for i in range(n_sparse):
            attribute, value = np.int64(indices[sparse[i]]), values[sparse[i]] if weighted else 1.0
            for j in range(weight_starts[attribute], weight_starts[attribute + 1]):
                out[t, columns[j]] += value * weights[j]


@jit
def gradient_block(
    block: int, cuts: Indices, transposed: Rows, layout: Layout, marginals: Floats, out: Floats
) -> None:
    """Set the weights' entries of ``rows.T @ marginals`` for a block of attributes.

    Going by attribute, no two threads write the same entry, so none needs a buffer of its own.
    """
    starts, positions, values = transposed
    weight_starts, columns, dense_row = layout
    width, weighted = marginals.shape[1], len(values) > 0
    sums = np.empty(width)
    for attribute in range(cuts[block], cuts[block + 1]):
        first, last = starts[attribute], starts[attribute + 1]
        if dense_row[attribute] >= 0:
            for k in range(0, width, LANES):
                store(sums, k, spread(0.0))
            for tile in range(first, last, 64):  # so that the rows stay in the cache between passes
                for k in range(0, width, LANES):
                    total = load(sums, k)
                    for entry in range(tile, min(tile + 64, last)):
                        row = load(marginals, np.int64(positions[entry]) * width + k)
                        total = add(total, times(spread(values[entry]), row) if weighted else row)
                    store(sums, k, total)
            for j in range(weight_starts[attribute], weight_starts[attribute + 1]):
                out[j] = sums[columns[j]]
        else:
            for j in range(weight_starts[attribute], weight_starts[attribute + 1]):
                out[j] = 0.0
                for entry in range(first, last):
                    out[j] += (values[entry] if weighted else 1.0) * marginals[positions[entry], columns[j]]
