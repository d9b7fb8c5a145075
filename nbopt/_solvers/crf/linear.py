"""The weights that join attributes to score columns."""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core.checks import require_memory
from nbopt._core.threads import run_blocks
from nbopt._solvers.crf.inputs import Encoded
from nbopt.kernels._crf_linear import Layout, Rows, gradient_block, score_block
from nbopt.kernels._lanes import aligned_zeros, padded
from nbopt.kernels._types import Floats

_ENTRIES_PER_BLOCK = 2**15
_MOST_BLOCKS = 64


class Layer:
    """Scores from weights that have the sparsity of `pairs`, a CSR array of attributes by columns."""

    def __init__(self, pairs: Any) -> None:
        self.shape, self.width, self.n_weights = pairs.shape, padded(pairs.shape[1]), pairs.nnz
        sizes = np.diff(pairs.indptr)
        is_dense = 8 * sizes >= max(self.width, 16)  # then a whole row costs less than its few entries
        dense_row = np.where(is_dense, np.cumsum(is_dense) - 1, -1).astype(np.int32)
        self.layout = Layout(pairs.indptr.astype(np.int64), pairs.indices.astype(np.uint32), dense_row)
        self.table = aligned_zeros(int(is_dense.sum()), self.width)
        rows = np.repeat(dense_row, sizes)
        self.sources = np.flatnonzero(rows >= 0)
        self.places = rows[self.sources].astype(np.int64) * self.width + pairs.indices[self.sources]
        self.set_weights(np.array(pairs.data, np.float64))

    def set_weights(self, weights: Floats) -> None:
        self.weights = weights
        self.table.ravel()[self.places] = weights[self.sources]

    def new_scores(self, rows: Rows) -> Floats:
        n_rows = len(rows.starts) - 1
        require_memory(8 * n_rows * self.width, "The table of scores", "Pass fewer sequences at a time.")
        return aligned_zeros(n_rows, self.width)

    def score(self, rows: Rows, out: Floats) -> Floats:
        n_blocks = _count_blocks(rows)
        arguments = n_blocks, rows, self.layout, self.weights, self.table, out
        run_blocks(score_block, n_blocks, *arguments, work=len(rows.indices) * (self.width + 16))
        return out

    def matrix(self, weights: Floats) -> Any:
        """The weights that are not 0, as a CSR array."""
        parts = weights.copy(), self.layout.columns.astype(np.int32), self.layout.starts.astype(np.int32)
        matrix = sparse.csr_array(parts, shape=self.shape)
        matrix.eliminate_zeros()
        return matrix


class TrainedLayer(Layer):
    """A layer with its training rows, which also gives the gradient."""

    def __init__(self, encoded: Encoded, gold: Any, min_freq: float, all_pairs: bool) -> None:
        """`gold` is a sparse 0/1 matrix of the columns that the labels name at each position."""
        self.rows, values = encoded.rows, encoded.rows.values
        by_attribute = encoded.matrix(
            values if len(values) else np.ones(len(self.rows.indices), np.int8)
        ).tocsc()
        own_values = by_attribute.data if len(values) else values
        positions = by_attribute.indices.astype(np.int32, copy=False).view(np.uint32)
        self.transposed = Rows(by_attribute.indptr.astype(np.int64), positions, own_values)
        super().__init__(_choose_pairs(by_attribute.T, gold, min_freq, all_pairs))
        cost = self.transposed.starts + self.layout.starts
        self.cuts = np.searchsorted(cost, np.linspace(0, cost[-1], _count_blocks(self.rows) + 1))

    def gradient(self, marginals: Floats, out: Floats) -> None:
        arguments = self.cuts, self.transposed, self.layout, marginals, out
        run_blocks(
            gradient_block, len(self.cuts) - 1, *arguments, work=len(self.rows.indices) * (self.width + 16)
        )

    def inverse_curvatures(self) -> Floats:
        """Smaller for the weights of attributes with large values, which would otherwise stall the search."""
        starts, _, values = self.transposed
        if not len(values):
            return np.ones(self.n_weights)
        owners = np.repeat(np.arange(self.shape[0]), np.diff(starts))
        mean_squares = np.bincount(owners, values**2, self.shape[0]) / np.maximum(np.diff(starts), 1)
        return np.repeat(1 / np.maximum(mean_squares, 1), np.diff(self.layout.starts))


def _count_blocks(rows: Rows) -> int:
    return min(1 + len(rows.indices) // _ENTRIES_PER_BLOCK, _MOST_BLOCKS)


def _choose_pairs(by_attribute: Any, gold: Any, min_freq: float, all_pairs: bool) -> Any:
    """As CRFsuite does, but by the size of values: it drops any pair whose values have a negative sum."""
    shape = by_attribute.shape[0], gold.shape[1]
    if all_pairs and min_freq <= 0:
        require_memory(200 * shape[0] * shape[1], "A weight for every pair", "Set all_possible_states=False.")
        return sparse.csr_array(np.ones(shape, bool))
    sizes = np.abs(by_attribute.data) if min_freq > 0 else np.ones(by_attribute.nnz, bool)
    counts = sparse.csr_array((sizes, by_attribute.indices, by_attribute.indptr), shape=by_attribute.shape)
    pairs = counts @ gold if min_freq <= 0 else counts @ gold.astype(np.float64) >= min_freq
    pairs.sort_indices()
    return pairs
