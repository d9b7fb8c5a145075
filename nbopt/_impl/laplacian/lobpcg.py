"""The lowest eigenvectors of the normalised clique expansion, by Knyazev's LOBPCG.

It starts without a preconditioner, which converges about as Lanczos does, and factors only if that is slow.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.memory import require_memory
from nbopt._impl.laplacian.cliques import CliqueExpansion
from nbopt._types import Floats, Indices

_MAX_DENSE_SIZE = 200
_MAX_ITER = 500
# About what factoring and the steps after it cost, in plain steps on one vector.
_FACTORING_BUDGET = 150


class Eigenvectors(NamedTuple):
    """The rows of `vectors` are orthonormal when weighted by the masses."""

    vectors: Floats
    converged: bool


def lowest_eigenvectors(
    expansion: CliqueExpansion, masses: Floats, parts: Indices, count: int, tol: float, seed: int
) -> Eigenvectors:
    """Solve ``L x = value * masses * x`` for the `count` lowest values that are not 0.

    `parts` numbers the connected components from 0. The vectors are 0 where it is -1.
    """
    n, is_active, n_parts = len(masses), parts >= 0, int(parts.max()) + 1
    require_memory(
        8.0 * n * (12 * count + n_parts), f"Finding {count:,} eigenvectors", "Ask for fewer clusters."
    )
    roots = np.sqrt(masses) * is_active
    inverse_roots = is_active / np.where(is_active, roots, 1.0)
    null_space = roots / roots.max() * (parts == np.arange(n_parts)[:, None])
    null_space /= np.linalg.norm(null_space, axis=1, keepdims=True)

    def multiply(y: Floats) -> Floats:
        return inverse_roots * expansion.multiply(inverse_roots * y)

    def factor() -> Callable[[Floats], Floats]:
        precondition = expansion.preconditioner(seed)
        return lambda y: roots * precondition(roots * y)

    start = np.random.default_rng(seed).standard_normal((count, n)) * is_active
    if len(active := np.flatnonzero(is_active)) <= max(_MAX_DENSE_SIZE, 5 * (count + n_parts)):
        matrix = np.array([multiply(1.0 * (np.arange(n) == v))[active] for v in active])
        # No eigenvalue exceeds twice the largest diagonal entry, so this shift puts the null space last.
        matrix += 3 * matrix.diagonal().max() * null_space[:, active].T @ null_space[:, active]
        values, columns = linalg.eigh(matrix, subset_by_index=(0, count - 1))
        vectors = np.zeros((count, n))
        vectors[:, active], converged = columns.T, bool(values[0] > 1e-7)
    else:
        vectors, converged = _iterate(multiply, factor, null_space, start.copy(), tol)
    signs = np.where((vectors * start).sum(axis=1, keepdims=True) < 0, -1, 1)
    return Eigenvectors(signs * vectors * inverse_roots, converged)


def _iterate(
    multiply: Callable[[Floats], Floats],
    factor: Callable[[], Callable[[Floats], Floats]],
    null_space: Floats,
    search: Floats,
    tol: float,
) -> tuple[Floats, bool]:
    """`basis` holds the vectors, the last steps and the `search` directions. `images` are their products."""
    k, precondition, log_errors = len(search), None, []
    basis, images, spare = np.zeros((3, 3 * k, search.shape[1]))
    for _ in range(_MAX_ITER):
        np.subtract(search, np.dot(search @ null_space.T, null_space), out=basis[2 * k :])
        for row in range(2 * k, 3 * k):
            checkpoint()
            images[row] = multiply(basis[row])
        values, mixing = _rayleigh_ritz(basis @ basis.T, basis @ images.T, k)
        np.matmul(mixing, basis, out=spare[: 2 * k])
        np.matmul(mixing, images, out=basis[: 2 * k])
        basis, images, spare = spare, basis, images
        if not values[-1] > 1e-13:  # rounding hides such a value
            break
        search = residuals = images[:k] - values[:, None] * basis[:k]
        if precondition is not None:
            search = np.array([precondition(row) for row in residuals])
        # The relative error of a value is about this, over its relative gap to the next.
        error = np.einsum("ij,ij->i", residuals, search).max() / values[-1] ** (1 + (precondition is None))
        if error <= max(1e-4 * tol, 1e-22):
            return basis[:k], True
        log_errors.append(math.log(error / max(1e-4 * tol, 1e-22)))
        if precondition is None and len(log_errors) >= 20:
            window = len(log_errors) // 2
            decrease = log_errors[-1 - window] - log_errors[-1]
            # The error rises while a value falls steeply, but only an ill-conditioned matrix has a small
            # value.
            if log_errors[-1] * window > _FACTORING_BUDGET * decrease and (values[-1] < 0.03 or window > 50):
                precondition = factor()
    return basis[:k], False


def _rayleigh_ritz(gram: Floats, products: Floats, k: int) -> tuple[Floats, Floats]:
    """Return the k lowest values, and the combinations of the basis that give their vectors and the steps."""
    lengths = np.sqrt(gram.diagonal())
    scales = 1 / np.where(lengths > 0, lengths, np.inf)
    squares, axes = np.linalg.eigh(gram * scales * scales[:, None])
    independent = squares > 1e-10
    whitening = scales[:, None] * axes[:, independent] / np.sqrt(squares[independent])
    values, vectors = np.linalg.eigh(whitening.T @ (products + products.T) @ whitening / 2)
    mixing = np.tile((whitening @ vectors[:, :k]).T, (2, 1))
    mixing[k:, :k] = 0
    mixing[k:] *= lengths[:k].any()  # the first vectors are not a step
    return values[:k], mixing
