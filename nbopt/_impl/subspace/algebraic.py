"""Bases that an eigenvalue problem gives directly. Each is a candidate, whose ranks the caller measures."""

import numpy as np
from scipy import linalg

from nbopt._impl.subspace.matrix_space import MatrixSpace, normalised, phases
from nbopt._impl.subspace.step_kernels import independent_rows
from nbopt._types import Array

# The minors' eigenvalue problem has a side of d (d + 1) / 2.
MAX_DIMENSION_FOR_MINORS = 64


def pencil_basis(space: MatrixSpace, generator: np.random.Generator) -> Array | None:
    """Solve a compressed space whose low-rank basis has independent column spaces and row spaces.

    This is simultaneous diagonalisation of a matrix pencil. A generalized eigenvector of two random elements
    is a null vector of all the basis elements but one. So the stack's matrices map it to multiples of one
    vector, and those multiples are that element's weight in each matrix.
    """
    d, p, q = space.Q.shape
    if p != q or d > p:
        return None
    try:
        eigenvectors = np.linalg.eig(
            np.linalg.solve(*space.elements(space.random_coefficients(generator, 2)))
        )[1]
        images = (space.Q.reshape(d * p, q) @ eigenvectors).reshape(d, p, q)
        largest = np.abs(images).sum(axis=0).argmax(axis=0)
        directions = _in_field(space, images[:, largest, np.arange(q)].T)
        weights = directions[
            independent_rows(directions, np.zeros(q, np.int64), 0.0)
        ]  # one of each parallel set
        return np.ascontiguousarray(normalised(np.linalg.inv(weights.T)))
    except np.linalg.LinAlgError:
        return None


def minors_basis(space: MatrixSpace, generator: np.random.Generator) -> Array | None:
    """Solve a compressed space with a rank-one basis of more elements than it has rows or columns.

    An element has rank one if its 2 by 2 minors vanish, and they are linear in ``outer(c, c)`` for its
    coefficients c. If the null space of that linear map has dimension d, it is spanned by ``outer(c, c)`` for
    the d basis elements. Simultaneous diagonalisation of two of its members then gives those c.
    """
    d, p, q = space.Q.shape
    n_pairs = d * (d + 1) // 2
    if (
        not max(p, q) <= d <= MAX_DIMENSION_FOR_MINORS
        or n_pairs - d > p * (p - 1) * q * (q - 1) // 4
        or d < 2
    ):
        return None
    Q = space.Q if q <= p else space.Q.swapaxes(1, 2)
    products = Q.conj().swapaxes(1, 2)[:, None] @ Q[None]
    traces = products.reshape(d * d, -1) @ products.swapaxes(2, 3).reshape(d * d, -1).T
    traces = traces.reshape(d, d, d, d)
    first, second = np.triu_indices(d)
    rows = first[:, None], second[:, None]
    gram = np.diag(1.0 + (first == second)) - traces[rows[0], first, rows[1], second]
    gram -= traces[rows[0], second, rows[1], first]
    values, null = linalg.eigh(gram, subset_by_index=(0, d - 1), overwrite_a=True)
    if values[-1] > max(1e-10, (100 * space.tol) ** 2):
        return None
    null_matrices = np.zeros((2, d, d), Q.dtype)
    null_matrices[:, first, second] = space.random_coefficients(generator, 2) @ null.T
    null_matrices = null_matrices + null_matrices.swapaxes(1, 2)
    try:
        return _in_field(space, np.linalg.eig(np.linalg.solve(*null_matrices).T)[1].T)
    except np.linalg.LinAlgError:
        return None


def _in_field(space: MatrixSpace, rows: Array) -> Array:
    """Unit rows. In a real space, eigenvectors can be complex multiples of real ones."""
    if rows.dtype != space.Q.dtype:
        rows = (rows * phases(rows).conj()).real
    return np.ascontiguousarray(normalised(rows))
