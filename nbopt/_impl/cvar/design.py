"""A table seen in the coordinates that the solvers work in, without copying it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._core.checks import read_only
from nbopt._core.storable import storable
from nbopt._core.threads import count_blocks, run_blocks
from nbopt._impl.cvar import design_kernels
from nbopt._impl.cvar.row_kernels import DenseRows, Rows, SparseRows
from nbopt._types import Array, Floats, Indices


@storable("cvar.Basis", "centre", "scale", "matrix", "bias", "penalty")
class Basis(NamedTuple):
    """A row x becomes ``((x - centre) * scale) @ matrix``, with `bias` as a last entry.

    Without a `matrix` the columns are only scaled. `bias` is 1, or 0 for a model without intercept.
    Weights in these coordinates, ``theta``, have a row per output, and their penalty is
    ``sum(penalty * theta**2) / 2``.
    """

    centre: Floats
    scale: Floats
    matrix: Floats | None
    bias: float
    penalty: Floats

    def slopes(self, theta: Floats) -> Floats:
        """The coefficients of the original columns."""
        return (theta[:, :-1] if self.matrix is None else theta[:, :-1] @ self.matrix.T) * self.scale

    def pull_back(self, by_column: Floats) -> Floats:
        """The transpose of `slopes`, which carries gradients."""
        return by_column * self.scale if self.matrix is None else (by_column * self.scale) @ self.matrix


def rows_of(X: Any, centre: Floats) -> Rows:
    return sparse_rows(X, centre) if sparse.issparse(X) else DenseRows(read_only(X), read_only(centre))


def sparse_rows(X: Any, centre: Floats) -> SparseRows:
    columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
    parts = (X.data, columns, X.indptr.astype(np.int64), centre)
    return SparseRows(*(read_only(np.ascontiguousarray(part)) for part in parts))


class Design:
    """Products with the rows of X in a `Basis`. An `index` picks rows; ``None`` is all of them."""

    def __init__(self, X: Any, basis: Basis) -> None:
        self.X, self.basis = X, basis
        self.rows = rows_of(X, basis.centre)
        self.n_rows, self.n_columns = X.shape
        self.size = len(basis.penalty)
        self.is_sparse = sparse.issparse(X)
        self.row_cost = 4 * X.nnz / self.n_rows + 4 if self.is_sparse else self.n_columns + 4
        self.everything = np.arange(self.n_rows)
        self.stretch = 1.0 if basis.matrix is None else float(np.abs(basis.matrix).max(initial=1))
        # The error in a product with these rows, beside its size. Sparse rows are centred afterwards.
        offset = float(np.abs(basis.centre * basis.scale).max()) if self.is_sparse else 0.0
        self.rounding = 1e-14 * self.stretch * (1 + offset)

    @property
    def factorable(self) -> bool:
        """Whether to solve with a Gram matrix by factoring it, and not by conjugate gradients."""
        if self.basis.matrix is not None:
            return True
        return self.size <= 2048 and (self.size <= 512 or self.row_cost > 0.2 * self.n_columns)

    def _suits_panels(self, n_outputs: int) -> bool:
        return n_outputs >= 6 and not self.is_sparse and 0 < self.n_columns <= 4096

    def predict(self, theta: Floats, index: Indices | None = None) -> Floats:
        """``rows @ theta.T``."""
        index = self.everything if index is None else index
        slopes, out = self.basis.slopes(theta), np.empty((len(index), len(theta)))
        work = 4 * out.size * self.row_cost
        n_blocks = count_blocks(work)
        kernel = design_kernels.predict
        if self._suits_panels(len(theta)):
            kernel, n_blocks = design_kernels.predict_panels, count_blocks(work / 8)
        run_blocks(kernel, n_blocks, n_blocks, self.rows, index, slopes.ravel(), out, work=work)
        out += self.basis.bias * theta[:, -1] - (slopes @ self.basis.centre if self.is_sparse else 0)
        return out

    def combine(self, factors: Floats, index: Indices | None = None) -> Floats:
        """``factors.T @ rows``."""
        index = self.everything if index is None else index
        work = 4 * factors.size * self.row_cost
        n_blocks = count_blocks(work, min(64, len(index) * self.row_cost / (32 * self.n_columns)))
        kernel = design_kernels.combine
        if self._suits_panels(factors.shape[1]):
            kernel, factors = design_kernels.combine_panels, np.ascontiguousarray(factors)
        parts = np.zeros((n_blocks, factors.shape[1] * self.n_columns))
        run_blocks(kernel, n_blocks, self.rows, index, factors, parts, work=work)
        by_column, totals = parts.sum(axis=0).reshape(-1, self.n_columns), factors.sum(axis=0)[:, None]
        if self.is_sparse:
            by_column -= totals * self.basis.centre
        return np.hstack([self.basis.pull_back(by_column), self.basis.bias * totals])

    def gram(self, weights: Floats, index: Indices | None = None) -> Floats:
        """``rows.T @ diag(weights) @ rows``, for weights that are not negative."""
        index = self.everything if index is None else index
        matrix, width = self.basis.matrix, self.n_columns + 1
        if matrix is not None and (width > 2 * self.size or self.stretch > 1e3):
            # Transforming the finished product would be slower, or would square a large rounding error.
            total = np.zeros((self.size, self.size))
            for part in self.chunks(len(index)):
                rows = self.dense(index[part]) * np.sqrt(weights[part, None])
                total += rows.T @ rows
            return total
        work = len(index) * width * (width + 16)
        parts = np.zeros((count_blocks(work, min(256, len(index) / (16 * width))), width, width))
        run_blocks(
            design_kernels.gram, len(parts), self.rows, index, self.basis.scale, weights, parts, work=work
        )
        lower = parts.sum(axis=0)
        total = lower + np.tril(lower, -1).T
        total[-1] *= self.basis.bias
        total[:, -1] *= self.basis.bias
        if matrix is not None:
            for _ in range(2):
                total = np.hstack([total[:, :-1] @ matrix, total[:, -1:]]).T
        return total

    def dense(self, index: Indices, dtype: type = np.float64) -> Array:
        """The rows themselves."""
        out: Array = np.empty((len(index), self.size), dtype)
        scale, matrix = self.basis.scale, self.basis.matrix
        work = len(index) * self.n_columns * (4 if matrix is None else 2 * self.size)
        n_blocks = count_blocks(work, min(1024, len(index) / 256))
        run_blocks(
            design_kernels.transform, n_blocks, n_blocks, self.rows, index, scale, matrix, out, work=work
        )
        out[:, -1] = self.basis.bias
        return out

    def worth_copying(self, index: Indices) -> bool:
        """Whether these rows are dense, wide, and few enough for a copy to be cheap."""
        plain = self.basis.matrix is None and not self.is_sparse
        return plain and self.size > 200 and len(index) * self.size <= 2**27

    def single_precision_product(
        self, index: Indices, weigh: Callable[[Floats], Floats], diagonal: Floats
    ) -> Callable[[Floats], Floats]:
        """``rows.T @ weigh(rows @ v) + diagonal * v`` for one output and a linear `weigh`, from a copy."""
        rows = self.dense(index, np.float32)

        def product(step: Floats) -> Floats:
            size = np.abs(step).max() or 1.0
            factors = weigh(rows @ (step[0] / size).astype(np.float32))
            return size * (factors.astype(np.float32) @ rows) + diagonal * step

        return product

    def chunks(self, length: int, n_outputs: int = 1) -> Iterator[slice]:
        """Cut ``range(length)`` into pieces whose dense rows take a few megabytes."""
        step = max(2**19 // (self.size * n_outputs), 256)
        return (slice(start, start + step) for start in range(0, length, step))
