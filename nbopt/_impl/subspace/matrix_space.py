"""A space of matrices as an orthonormal stack, whose elements are unit vectors of coefficients."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from nbopt._numeric.fields import scale_rows
from nbopt._types import Array, Floats

# What rounding adds to a singular value, for matrices that are far from dependent.
ROUNDING = 1e-14


class Solution(NamedTuple):
    """What a method returns: a row of coefficients for each basis element, and how its iteration ended."""

    coefficients: Array
    converged: bool
    n_iter: int


def thin_svd(matrices: Array, *, vectors: Any = True) -> Any:
    try:
        return np.linalg.svd(matrices, full_matrices=False, compute_uv=vectors)
    except np.linalg.LinAlgError:  # divide and conquer can fail on finite matrices
        if matrices.ndim > 2:
            parts = [thin_svd(matrix, vectors=vectors) for matrix in matrices]
            return tuple(map(np.stack, zip(*parts, strict=True))) if vectors else np.stack(parts)
        return linalg.svd(matrices, full_matrices=False, compute_uv=vectors, lapack_driver="gesvd")


def _pivoted_qr(matrix: Array) -> tuple[Array, Array]:
    """Straight from LAPACK, since on small matrices SciPy's wrapper takes longer than the work."""
    factorise, expand = linalg.get_lapack_funcs(("geqp3", "orgqr"), (matrix,))
    packed, _, scales, _, _ = factorise(matrix)
    return expand(packed[:, : len(scales)], scales)[0], np.triu(packed[: len(scales)])


def normalised(vectors: Array) -> Array:
    """Normalise along the last axis. Zero stays zero."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors).real)[..., None], 1e-300)


def phases(rows: Array) -> Array:
    """The sign or phase of each row's first entry of nearly the largest size, as a column.

    Taking the first within a margin keeps rounding errors from deciding between entries of equal size.
    """
    sizes = np.abs(rows)
    first = (sizes >= 0.987654321 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.sign(rows[np.arange(len(rows)), first])[:, None]


def tail_norms(sigma: Floats) -> Floats:
    """Entry r along the last axis is the norm of the singular values beyond the first r."""
    squares = np.concatenate([sigma**2, np.zeros_like(sigma[..., :1])], axis=-1)
    return np.sqrt(np.cumsum(squares[..., ::-1], axis=-1)[..., ::-1])


@dataclass(frozen=True)
class MatrixSpace:
    """The span of the orthonormal stack `Q`, in which singular values up to `tol` count as zero.

    If the stack is the principal components of data, `weights` has their sizes.
    """

    Q: Array
    tol: float
    weights: Floats

    @classmethod
    def spanned_by(cls, matrices: Array, tol: float) -> "MatrixSpace":
        """The span of the matrices. Each is normalised first, so its scale does not matter."""
        rows = normalised(scale_rows(matrices.reshape(len(matrices), -1))[0])
        return cls.leading(rows.reshape(matrices.shape), len(rows), tol)

    @classmethod
    def leading(cls, matrices: Array, max_dimension: int, tol: float) -> "MatrixSpace":
        """The span of at most `max_dimension` leading principal components."""
        rows = scale_rows(matrices.reshape(1, -1))[0].reshape(len(matrices), -1)
        orthonormal, weights, _ = thin_svd(rows.T)
        d = min(max_dimension, int(np.count_nonzero(weights > max(tol, ROUNDING) * weights[0])))
        # Nearly dependent matrices magnify their rounding errors.
        noise = ROUNDING * weights[0] / weights[d - 1] if d else ROUNDING
        return cls(
            np.ascontiguousarray(orthonormal.T[:d]).reshape(d, *matrices.shape[1:]),
            max(tol, min(noise, 1e-4)),
            weights[:d],
        )

    def __len__(self) -> int:
        return len(self.Q)

    @property
    def rank_sum_bound(self) -> int:
        """A lower bound on the rank sum of every basis. It is valid for a compressed space."""
        return max(self.Q.shape)

    def compressed(self) -> "MatrixSpace":
        """The same space in bases of its joint column and row spaces, as in a Tucker compression.

        Every vector of coefficients gives an element of the same rank as before.
        """
        Q = self.Q
        for _ in range(2):  # each pass compresses the row space and transposes
            d, _, n = Q.shape
            stacked = Q.reshape(-1, n)
            orthonormal, triangle = _pivoted_qr(stacked.T)
            dropped = np.cumsum(np.vecdot(triangle, triangle).real[::-1])
            count = max(1, int(np.count_nonzero(dropped > self.tol**2)))
            if count < n:
                Q = (stacked @ orthonormal[:, :count].conj()).reshape(d, -1, count)
            Q = np.ascontiguousarray(Q.swapaxes(1, 2))
        return MatrixSpace(Q, self.tol, self.weights)

    def first(self, dimension: int) -> "MatrixSpace":
        return MatrixSpace(self.Q[:dimension], self.tol, self.weights[:dimension])

    def elements(self, coefficients: Array) -> Array:
        flat = coefficients @ self.Q.reshape(len(self), -1)
        return flat.reshape(*coefficients.shape[:-1], *self.Q.shape[1:])

    def element_tail_norms(self, coefficients: Array) -> Floats:
        return tail_norms(thin_svd(self.elements(coefficients), vectors=False))

    def random_coefficients(self, generator: np.random.Generator, *shape: int) -> Array:
        """Random unit coefficients in the space's field."""
        doubles = len(self) * self.Q.itemsize // 8
        return normalised(generator.standard_normal((*shape, doubles)).view(self.Q.dtype))


def normal_to_others(basis: Array, index: int) -> Array:
    """The unit vector that is orthogonal to all rows of an invertible matrix but one."""
    return normalised(np.linalg.solve(basis, np.eye(len(basis))[index]).conj())
