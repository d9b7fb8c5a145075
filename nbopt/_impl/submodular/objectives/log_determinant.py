"""The log-determinant of the chosen items' kernel matrix, by a Cholesky factor that grows and shrinks."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cholesky

import nbopt
from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.typing import MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import square_matrix
from nbopt._impl.submodular.objectives.rows_kernels import is_symmetric
from nbopt._types import Array, Floats, Indices

# Entries that were computed in float32 can be wrong by this share of the diagonal.
_ROUNDING = 1e-4
_MAX_TESTED_ITEMS = 512


@nbopt.objective
class Factor(NamedTuple):
    """For ``A = I + kernel / ridge`` and the chosen S, a W with ``W.T @ W = inv(A[S, S])``.

    Only the first rows of the two square arrays are ever touched, so only those take up memory.
    """

    projections: Floats  # W @ A[S], but for the columns of S
    inverse: Floats  # W.T
    variances: Floats  # the Schur complement's diagonal, and for a chosen item that of inv(A[S, S])
    chosen: Indices  # its last entry counts them

    def rotate(self, position: int, first: int, last: int) -> None:
        """Turn two rows of W, by a Givens rotation, so that the first is 0 for one chosen item."""
        length = math.hypot(self.inverse[position, first], self.inverse[position, last])
        sine, cosine = self.inverse[position, first] / length, self.inverse[position, last] / length
        upper, lower = self.projections[first], self.projections[last]
        for j in range(len(upper)):
            upper[j], lower[j] = cosine * upper[j] - sine * lower[j], sine * upper[j] + cosine * lower[j]
        for j in range(last + 1):
            a, b = self.inverse[j, first], self.inverse[j, last]
            self.inverse[j, first], self.inverse[j, last] = cosine * a - sine * b, sine * a + cosine * b


@nbopt.objective
class LogDeterminant(NamedTuple):
    """The objective that :func:`log_determinant` builds."""

    kernel: Array
    ridge: float

    def size(self) -> int:
        return len(self.kernel)

    def start(self) -> Factor:
        n = self.size()
        variances = np.empty(n)
        for e in range(n):
            variances[e] = 1 + self.entry(e, e)
        return Factor(np.empty((n, n)), np.empty((n, n)), variances, np.zeros(n + 1, np.int64))

    def entry(self, i: int, j: int) -> float:
        return float(self.kernel[i, j]) / self.ridge

    def gain(self, state: Factor, e: int, old: int, new: int) -> float:
        if (old > 0) == (new > 0):
            return 0.0
        variance = state.variances[e]
        if old:
            return math.log(min(variance, 1.0))
        # A variance is at least 1 if the kernel is positive semidefinite.
        return math.log(max(variance, 1.0)) if variance >= 1 - 1e-2 * self.entry(e, e) - 1e-9 else math.nan

    def move(self, state: Factor, e: int, old: int, new: int) -> None:
        if old == 0:
            self.add(state, e)
        elif new == 0:
            self.remove(state, e)

    def add(self, state: Factor, e: int) -> None:
        count, scale = state.chosen[-1], 1 / math.sqrt(max(state.variances[e], 1.0))
        row, factor = state.projections[count], scale / self.ridge
        for j in range(len(row)):
            row[j] = factor * float(self.kernel[e, j])
        for i in range(count):
            earlier, along = state.projections[i], scale * state.projections[i, e]
            state.inverse[count, i] = along  # until the row's own entries are written
            for j in range(len(row)):
                row[j] -= along * earlier[j]
        for position in range(count):
            total = 0.0
            for i in range(count):
                total += state.inverse[position, i] * state.inverse[count, i]
            item = state.chosen[position]
            state.inverse[position, count], row[item] = -total, 0.0
            state.variances[item] += total * total
        for j in range(len(row)):
            state.variances[j] -= row[j] * row[j]
        for i in range(count):
            state.inverse[count, i] = state.projections[i, e] = 0.0
        state.inverse[count, count], state.variances[e], row[e] = scale, scale * scale, 0.0
        state.chosen[count], state.chosen[-1] = e, count + 1

    def remove(self, state: Factor, e: int) -> None:
        last, own = state.chosen[-1] - 1, 0
        while state.chosen[own] != e:
            own += 1
        for i in range(last):
            if state.inverse[own, i] != 0:
                state.rotate(own, i, last)
        # Now only the last row of W involves e, so that row is dropped.
        for j in range(self.size()):
            state.variances[j] += state.projections[last, j] ** 2
        state.variances[e] = 1 / state.inverse[own, last] ** 2
        for i in range(last + 1):
            state.inverse[own, i] = state.inverse[last, i]
        state.chosen[own], state.chosen[-1] = state.chosen[last], last
        projection = state.inverse[last]
        for i in range(last):
            projection[i] = 0.0
        for position in range(last):
            item, row, square = state.chosen[position], state.inverse[position], 0.0
            entry = self.entry(e, item)
            for i in range(last):
                projection[i] += entry * row[i]
                square += row[i] * row[i]
            state.variances[item] = square
        for i in range(last):
            state.projections[i, e] = projection[i]

    def overlaps(self, state: Factor, e: int, out: Floats) -> float:
        count, variance = state.chosen[-1], max(state.variances[e], 1.0)
        projection = np.empty(count)
        for i in range(count):
            projection[i] = state.projections[i, e]
        for position in range(count):
            item, weight = state.chosen[position], 0.0
            for i in range(count):
                weight += state.inverse[position, i] * projection[i]
            out[item] += math.log1p(weight * weight / (state.variances[item] * variance))
        return self.gain(state, e, 0, 1)

    def is_consistent(self, trusted: bool) -> bool:
        return self.kernel.shape == (self.size(), self.size()) and self.ridge > 0

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


def log_determinant(kernel: MatrixLike, *, ridge: float = 1.0) -> LogDeterminant:
    """Build ``log det(ridge * I + kernel[S, S]) - |S| log(ridge)``, for the chosen set S.

    It rewards items that differ from each other. It is twice the information that noisy readings at S give
    about a Gaussian process, and for a set of one size it is largest where a determinantal point process has
    its mode. It is monotone and submodular, and an item counts as chosen at any level above 0. A gain takes
    O(1), and a move O(nk) with k items chosen.

    Parameters
    ----------
    kernel : array-like or sparse matrix of shape (n, n)
        A symmetric, positive semidefinite matrix, such as a covariance or an RBF kernel. Up to 512 of its
        rows are tested for definiteness. A dense float32 or float64 one is held without a copy, so do not
        change it while the objective is in use.
    ridge : float, default=1.0
        The variance of the noise, in the kernel's units. Less gives a more varied set.

    Returns
    -------
    LogDeterminant

    See Also
    --------
    facility_location : Represent the crowd, where this favours the outliers.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.objectives import log_determinant, value
    >>> print(np.exp(value(log_determinant([[2, 1], [1, 2]]), [1, 1])).round(9))
    8.0
    """
    ridge = checks.number(ridge, "ridge", above=0)
    matrix, items = square_matrix(kernel, "kernel", signed=True)
    if sparse.issparse(matrix):
        require_memory(8 * matrix.shape[0] ** 2, "kernel as a dense matrix", "Pass fewer items.")
        matrix = checks.read_only(matrix.toarray())
    if not is_symmetric(matrix, _ROUNDING):
        raise ValueError("kernel must be symmetric")
    if not (largest := float(matrix.diagonal().max())) < 1e15 * ridge:
        raise ValueError(f"ridge is lost to rounding beside a kernel entry of {largest:g}; raise it")
    step = -(-len(matrix) // _MAX_TESTED_ITEMS)
    tested = matrix[::step, ::step].astype(np.float64)
    tested[np.diag_indices_from(tested)] += _ROUNDING * largest + 1e-12 * ridge
    try:
        cholesky(tested, overwrite_a=True, check_finite=False)
    except LinAlgError:
        raise ValueError(
            "kernel must be positive semidefinite. Distances, and similarities cut to a few neighbours, are "
            "not; use a Gram matrix or an RBF kernel."
        ) from None
    return mark_checked(LogDeterminant(matrix, ridge), items)
