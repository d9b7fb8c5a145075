"""The products ``scores = X @ W`` and ``gradient = X.T @ marginals``, for a sparse weight matrix W.

An attribute with many weights has a dense row in a table. For the others, each occurrence of each weight is
one entry in a flat coordinate list. Both forms avoid short loops of varying length, which the branch
predictor handles badly, and both serve either product. Indices are unsigned, and an empty array of values
stands for ones.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.simd import LANES, add, load, spread, store, times
from nbopt._numeric.csr import Csr
from nbopt._numeric.vectors import block_range, fill
from nbopt._types import Array, Floats, Indices


class WeightLayout(NamedTuple):
    """Attribute a has row ``dense_row[a]`` of the table, or if that is -1, ``n_sparse[a]`` single weights.

    Those begin at ``starts[a]``. Weight j is for the score column ``columns[j]``.
    """

    starts: Indices
    columns: Array
    dense_row: Array
    n_sparse: Array


class SparseEntries(NamedTuple):
    """Entry e adds ``values[e]`` times the weight ``weights[e]`` to the score ``score_indices[e]``."""

    weights: Array
    score_indices: Array
    values: Floats


@jit
def split_rows(rows: Csr, layout: WeightLayout, width: int) -> tuple[Csr, SparseEntries]:
    """Split the rows' entries into a CSR matrix over the dense table, and a coordinate list for the rest."""
    starts, indices, values = rows
    n_dense = n_sparse = longest = 0
    for t in range(len(starts) - 1):
        longest = max(longest, starts[t + 1] - starts[t])
    for attribute in indices:
        n_dense += layout.dense_row[attribute] >= 0
        n_sparse += layout.n_sparse[attribute]
    weighted = len(values) > 0
    dense_starts, dense_indices = np.empty(len(starts), np.int64), np.empty(n_dense + 1, np.uint32)
    weights, score_indices = np.empty(n_sparse, np.uint32), np.empty(n_sparse, np.uint64)
    dense_values, sparse_values = np.empty(n_dense * weighted + 1), np.empty(n_sparse * weighted)
    sparse_attributes = np.empty(longest, np.uint64)
    dense_starts[0] = n_dense = n_sparse = 0
    for t in range(len(starts) - 1):
        n_sparse_attributes = 0
        # Branch-free: each entry is written to both outputs, and only the right one's cursor advances.
        for entry in range(np.uint64(starts[t]), np.uint64(starts[t + 1])):
            row = layout.dense_row[indices[entry]]
            dense_indices[n_dense], sparse_attributes[n_sparse_attributes] = row, entry
            if weighted:
                dense_values[n_dense] = values[entry]
            n_dense, n_sparse_attributes = n_dense + (row >= 0), n_sparse_attributes + (row < 0)
        dense_starts[t + 1] = n_dense
        for r in range(n_sparse_attributes):
            attribute = indices[sparse_attributes[r]]
            for j in range(np.uint64(layout.starts[attribute]), np.uint64(layout.starts[attribute + 1])):
                weights[n_sparse], score_indices[n_sparse] = j, t * width + layout.columns[j]
                if weighted:
                    sparse_values[n_sparse] = values[sparse_attributes[r]]
                n_sparse += 1
    return Csr(dense_starts, dense_indices[:-1], dense_values[:-1]), SparseEntries(
        weights, score_indices, sparse_values
    )


@jit
def product_block(block: int, cuts: Indices, rows: Csr, table: Floats, out: Floats) -> None:
    """Set ``out = rows @ table`` on the rows ``cuts[block]:cuts[block + 1]``."""
    starts, indices, values = rows
    width, weighted = out.shape[1], len(values) > 0
    for row in range(cuts[block], cuts[block + 1]):
        first, last, k = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0
        while k + 3 * LANES <= width:
            a = b = c = spread(0.0)
            for entry in range(first, last):
                j, value = np.int64(indices[entry]) * width + k, spread(values[entry] if weighted else 1.0)
                a = add(a, times(value, load(table, j)))
                b = add(b, times(value, load(table, j + LANES)))
                c = add(c, times(value, load(table, j + 2 * LANES)))
            store(out, row * width + k, a)
            store(out, row * width + k + LANES, b)
            store(out, row * width + k + 2 * LANES, c)
            k += 3 * LANES
        while k < width:
            a = spread(0.0)
            for entry in range(first, last):
                j, value = np.int64(indices[entry]) * width + k, spread(values[entry] if weighted else 1.0)
                a = add(a, times(value, load(table, j)))
            store(out, row * width + k, a)
            k += LANES


@jit
def add_sparse_entries(entries: SparseEntries, weights: Floats, scores: Floats, to_scores: bool) -> None:
    """Add the coordinate list's part of ``X @ W`` to `scores`, or else of ``X.T @ scores`` to `weights`."""
    weight_indices, score_indices, values = entries
    for entry in range(len(weight_indices)):
        value = values[entry] if len(values) else 1.0
        if to_scores:
            scores[score_indices[entry]] += value * weights[weight_indices[entry]]
        else:
            weights[weight_indices[entry]] += value * scores[score_indices[entry]]


@jit
def score_positions(
    sizes: Indices,
    attributes: Array,
    values: Floats,
    largest: float,
    layout: WeightLayout,
    table: Floats,
    weights: Floats,
    out: Floats,
) -> bool:
    """Set `out` to ``X @ W`` for a few rows, without splitting them first.

    Row t has ``sizes[t]`` entries, and those with a negative attribute are skipped. Return false if a size is
    negative or a value is beyond `largest`.
    """
    width, last = out.shape[1], 0
    for t in range(len(sizes)):
        if sizes[t] < 0:
            return False
        first, last = last, last + sizes[t]
        for k in range(0, width, LANES):
            store(out, t * width + k, spread(0.0))
        for entry in range(first, last):
            if not abs(values[entry]) <= largest:
                return False
            if attributes[entry] >= 0 and layout.dense_row[attributes[entry]] >= 0:
                source, value = np.int64(layout.dense_row[attributes[entry]]) * width, spread(values[entry])
                for k in range(0, width, LANES):
                    j = t * width + k
                    store(out, j, add(load(out, j), times(value, load(table, source + k))))
        # The single weights come second, as in a batch, so that sums round alike.
        for entry in range(first, last):
            if attributes[entry] >= 0:
                start = layout.starts[attributes[entry]]
                for j in range(start, start + layout.n_sparse[attributes[entry]]):
                    out[t, layout.columns[j]] += values[entry] * weights[j]
    return True


@jit
def sum_columns_block(block: int, n_blocks: int, pairs: Array, table: Floats, out: Floats) -> None:
    """On a block of rows, set column k of `out` to the sum of `table`'s columns j over the `pairs` (j, k)."""
    first, last = block_range(block, n_blocks, len(table))
    for start in range(first, last, 16):  # rows go innermost to break the chain of dependent additions
        stop = min(start + 16, last)
        fill(out[start:stop].ravel(), 0.0)
        for pair in range(len(pairs)):
            j, k = pairs[pair, 0], pairs[pair, 1]
            for row in range(np.uint64(start), np.uint64(stop)):
                out[row, k] += table[row, j]
