"""The linear map from attributes to label scores, which CRFsuite calls state features."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._core.memory import require_memory
from nbopt._core.threads import run_blocks
from nbopt._impl.crf.inputs import EncodedFeatures
from nbopt._impl.crf.linear_kernels import (
    SparseEntries,
    WeightLayout,
    add_sparse_entries,
    product_block,
    split_rows,
)
from nbopt._numeric.csr import Csr
from nbopt._types import Floats, Indices

_ENTRIES_PER_BLOCK = 2**15
_MAX_BLOCKS = 64


class SparseProduct:
    """Sparse rows, cut into blocks of equal work, to be multiplied by dense tables."""

    def __init__(self, rows: Csr) -> None:
        self.rows, cost = rows, rows.starts + np.arange(len(rows.starts))
        n_blocks = min(1 + cost[-1] // _ENTRIES_PER_BLOCK, _MAX_BLOCKS)
        self.cuts = np.searchsorted(cost, np.arange(n_blocks + 1) * cost[-1] // n_blocks)

    def __call__(self, table: Floats, out: Floats) -> None:
        work = len(self.rows.columns) * table.shape[1]
        run_blocks(product_block, len(self.cuts) - 1, self.cuts, self.rows, table, out, work=work)


class LinearLayer:
    """Scores from weights that have the sparsity of `pairs`, a CSR array of attributes by columns."""

    def __init__(self, pairs: Any) -> None:
        self.shape, self.width, self.n_weights = pairs.shape, padded(pairs.shape[1]), pairs.nnz
        sizes = np.diff(pairs.indptr)
        is_dense = 8 * sizes >= max(self.width, 16)  # a SIMD row is then faster than scattered entries
        dense_row = np.where(is_dense, np.cumsum(is_dense) - 1, -1).astype(np.int32)
        n_sparse = np.where(is_dense, 0, sizes).astype(np.int32)
        self.layout = WeightLayout(
            pairs.indptr.astype(np.int64), pairs.indices.astype(np.int32), dense_row, n_sparse
        )
        self.table = aligned_zeros(int(is_dense.sum()), self.width)
        rows = np.repeat(dense_row, sizes)
        self.dense_weights = np.flatnonzero(rows >= 0)
        self.flat_indices = (
            rows[self.dense_weights].astype(np.int64) * self.width + pairs.indices[self.dense_weights]
        )
        self.set_weights(np.array(pairs.data, np.float64))

    def set_weights(self, weights: Floats) -> None:
        self.weights = weights
        self.table.ravel()[self.flat_indices] = weights[self.dense_weights]

    def prepare(self, rows: Csr) -> tuple[SparseProduct, SparseEntries, Floats]:
        """Return the arguments of `score` for these rows. The last is the output buffer."""
        n_rows = len(rows.starts) - 1
        require_memory(8 * n_rows * self.width, "The table of scores", "Pass fewer sequences at a time.")
        dense, entries = split_rows(rows, self.layout, self.width)
        return SparseProduct(dense), entries, aligned_zeros(n_rows, self.width)

    def score(self, dense: SparseProduct, entries: SparseEntries, out: Floats) -> Floats:
        dense(self.table, out)
        add_sparse_entries(entries, self.weights, out.ravel(), True)
        return out

    def matrix(self, weights: Floats) -> Any:
        """The weights that are not 0, as a CSR array."""
        parts = weights.copy(), self.layout.columns.copy(), self.layout.starts.astype(np.int32)
        matrix = sparse.csr_array(parts, shape=self.shape)
        matrix.eliminate_zeros()
        return matrix


class TrainingLayer(LinearLayer):
    """A layer with its training rows and their `scores`, which also gives the gradient."""

    def __init__(self, encoded: EncodedFeatures, pairs: Any) -> None:
        super().__init__(pairs)
        self.dense, self.entries, self.scores = self.prepare(encoded.rows)
        # The transposed product gives each attribute to one thread, so threads need no gradient buffers.
        by_row, values = (
            _transposed(EncodedFeatures(self.dense.rows, len(self.table))),
            self.dense.rows.values,
        )
        positions = by_row.indices.astype(np.int32, copy=False).view(np.uint32)
        self.transposed = SparseProduct(
            Csr(by_row.indptr.astype(np.int64), positions, by_row.data if len(values) else values)
        )
        self.sums = aligned_zeros(*self.table.shape)

    def rescore(self, weights: Floats) -> None:
        self.set_weights(weights)
        self.score(self.dense, self.entries, self.scores)

    def gradient(self, out: Floats) -> None:
        """Set `out` to the expected counts, once `scores` holds the marginals."""
        out[:] = 0
        add_sparse_entries(self.entries, out, self.scores.ravel(), False)
        self.transposed(self.scores, self.sums)
        out[self.dense_weights] = self.sums.ravel()[self.flat_indices]


def _transposed(encoded: EncodedFeatures) -> Any:
    _, indices, values = encoded.rows
    return encoded.matrix(values if len(values) else np.ones(len(indices), bool)).tocsc().T


class AttributeStatistics(NamedTuple):
    """The statistics that select and precondition a layer's weights. They add up over parts of the data.

    `counts` is by attribute and score column. It sums absolute values, whereas CRFsuite sums signed ones and
    so drops any pair whose sum is negative. `squares` is the sum of an attribute's squared values.
    """

    counts: Any
    squares: Floats
    n_occurrences: Indices

    @classmethod
    def of(cls, encoded: EncodedFeatures, gold: Any, min_freq: float) -> "AttributeStatistics":
        """`gold` is a sparse boolean matrix of the columns that the labels name at each position."""
        by_attribute, gold = _transposed(encoded), sparse.csr_array(gold)
        n_occurrences = np.diff(by_attribute.indptr).astype(np.int64)
        squares = (
            by_attribute.copy().power(2).sum(axis=1)
            if len(encoded.rows.values)
            else n_occurrences.astype(float)
        )
        magnitudes = np.abs(by_attribute.data) if min_freq > 0 else np.ones(by_attribute.nnz, bool)
        counts = sparse.csr_array(
            (magnitudes, by_attribute.indices, by_attribute.indptr), shape=by_attribute.shape
        )
        return cls(counts @ (gold.astype(np.float64) if min_freq > 0 else gold), squares, n_occurrences)

    @classmethod
    def total(cls, parts: list["AttributeStatistics"]) -> "AttributeStatistics":
        return cls(*(sum(each[1:], each[0]) for each in zip(*parts, strict=True)))

    def renumbered(self, attributes: Indices, n_attributes: int) -> "AttributeStatistics":
        """Return the statistics with attribute k moved to row ``attributes[k]``."""
        ones, old_numbers = np.ones(len(attributes), bool), np.arange(len(attributes))
        permutation = sparse.csr_array(
            (ones, (attributes, old_numbers)), shape=(n_attributes, len(attributes))
        )
        return AttributeStatistics(*(permutation @ part for part in self))

    def pairs(self, min_freq: float, all_pairs: bool) -> Any:
        shape = self.counts.shape
        if all_pairs and min_freq <= 0:
            require_memory(
                200 * shape[0] * shape[1], "A weight for every pair", "Set all_possible_states=False."
            )
            return sparse.csr_array(np.ones(shape, bool))
        pairs = self.counts if min_freq <= 0 else self.counts >= min_freq
        pairs.sort_indices()
        return pairs

    def inverse_curvatures(self, pairs: Any) -> Floats:
        """Return ``1 / max(mean squared value, 1)`` of each weight's attribute.

        The Hessian's diagonal grows with the squared values, so large ones would make L-BFGS ill-conditioned.
        """
        return 1 / np.repeat(
            np.maximum(self.squares / np.maximum(self.n_occurrences, 1), 1), np.diff(pairs.indptr)
        )
