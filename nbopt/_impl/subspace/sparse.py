"""A basis of a vector space with few nonzero entries, which is the low-rank problem for diagonal matrices.

The search is that for matrices, with absolute values in the place of singular values: IRLS lowers the
smoothed ``sum(log(abs(x)))`` of each element, at a fixed component normal to the others. With no SVD to take,
all the elements step at once.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.subspace.matrix_space import MatrixSpace, normalised, phases
from nbopt._types import Array, Floats

MAX_STEPS = 60
# The entries of the weighted copies of the space that are held at once.
_BLOCK_ENTRIES = 2**21
# The median of the absolute value of a standard normal number.
_MEDIAN = 0.6745


class SparseVectors(NamedTuple):
    basis: Array
    residuals: Floats
    n_iter: int


def sparse_vectors(
    space: MatrixSpace, patience: int, estimates_noise: bool, generator: np.random.Generator, advance: Advance
) -> SparseVectors:
    """`space` holds matrices of one row. Its dimensions of pure noise are dropped."""
    found = _search(space, patience, estimates_noise, generator, advance)
    if estimates_noise and (dimension := _dimension_above_noise(space, found)) < len(space):
        return _search(space.first(dimension), patience, estimates_noise, generator, advance)
    return found


def _dimension_above_noise(space: MatrixSpace, found: SparseVectors) -> int:
    """Count the components above the noise that the sparse elements show off their supports."""
    is_sparse = 2 * np.count_nonzero(found.basis, axis=1) <= found.basis.shape[1] - len(space)
    if not is_sparse.any():
        return len(space)
    gains = np.linalg.norm(found.basis[is_sparse] @ space.Q[:, 0].conj().T / space.weights, axis=1)
    levels = space.weights / max(np.median(found.residuals[is_sparse] / gains), 1e-100)
    if levels[-1] > 2:
        return len(space)
    # Short rows were scaled up with their noise, so a wide gap marks its end better than its level does.
    is_noise = (levels[1:] <= 2) | ((levels[1:] < 30) & (levels[:-1] > 10 * levels[1:]))
    return 1 + int(is_noise.argmax()) if is_noise.any() else 1


def _search(
    space: MatrixSpace, patience: int, estimates_noise: bool, generator: np.random.Generator, advance: Advance
) -> SparseVectors:
    """Search until `patience` passes in a row remove no nonzero."""
    Q, d = space.Q[:, 0], len(space)
    basis = _echelon_basis(Q)
    support = np.abs(basis @ Q) > space.tol
    n_iter = n_stalled = 0
    while n_stalled < patience and d > 1 and support.sum() > support.any(axis=0).sum():
        normals = normalised(np.linalg.inv(basis).conj().T)
        starts = normals + 2 * space.random_coefficients(generator, d) if n_stalled else normals
        pool = np.vstack([basis, _irls(Q, normals, normalised(starts), space.tol)])
        estimates_noise = estimates_noise and not _is_exact(Q, pool, space.tol)
        supports = _supports(space, pool, estimates_noise)
        noise = np.linalg.norm(pool @ Q * ~supports, axis=1)
        chosen = _independent(pool, np.argsort(supports.sum(axis=1), kind="stable"), 3 * noise)
        n_iter, n_stalled = n_iter + 1, n_stalled + 1
        support = supports[:d]
        if len(chosen) == d and supports[chosen].sum() < support.sum():
            basis, support, n_stalled = pool[chosen], supports[chosen], 0
        advance(1)
    return SparseVectors(*_on_supports(Q, basis, support), n_iter)


def _echelon_basis(Q: Array) -> Array:
    """Each element is zero in all the pivot columns but one."""
    pivots = linalg.qr(Q, mode="r", pivoting=True)[1][: len(Q)]
    return normalised(np.linalg.inv(Q[:, pivots]))


def _is_exact(Q: Array, pool: Array, tol: float) -> bool:
    """Whether some element has more zeros than any can be given, apart from columns that are all zero."""
    n_zeros = np.count_nonzero(np.abs(pool @ Q) < 1e-3 * tol, axis=1) - np.count_nonzero(~Q.any(axis=0))
    return bool(n_zeros.max() > len(Q) + 1 + Q.shape[1] // 20)


def _irls(Q: Array, normals: Array, starts: Array, tol: float) -> Array:
    (d, n), found = Q.shape, starts.copy()
    moving, smoothing = np.arange(d), 1 / math.sqrt(n)
    for _ in range(MAX_STEPS):
        squares = np.abs(found[moving] @ Q) ** 2
        # Many zeros allow a quick end, and a basis element has at least d - 1.
        floors = np.partition(squares, (place := (n + 3 * d) // 4 - 1), axis=1)[:, place, None]
        weights = 1 / (squares + np.minimum(smoothing**2, 10 * floors) + max(tol, 1e-8) ** 2 / n)
        previous, size = found[moving], max(1, _BLOCK_ENTRIES // Q.size)
        for first in range(0, len(moving), size):
            checkpoint()
            rows = moving[first : first + size]
            grams = ((Q.conj() * weights[first : first + size, None]).reshape(-1, n) @ Q.T).reshape(-1, d, d)
            grams += 1e-15 * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(d)
            found[rows] = normalised(np.linalg.solve(grams, normals[rows, :, None])[..., 0])
        has_moved = np.abs(found[moving] - previous).max(axis=1) > 1e-2 * tol + 1e-11
        moving, smoothing = moving[has_moved], 0.6 * smoothing
        if not len(moving):
            break
    return found


def _supports(space: MatrixSpace, pool: Array, estimates_noise: bool) -> Array:
    """The entries above `tol`, or above the noise in a vector most of whose entries are small."""
    (d, _, n), sizes = space.Q.shape, np.abs(pool @ space.Q[:, 0])
    cuts = np.full(len(sizes), space.tol)
    if estimates_noise and n >= d + 10:
        place = (n + d) // 2
        deviations = np.partition(sizes, place, axis=1)[:, place] / _MEDIAN
        # The noise is the data's, as the cleanest element shows it, magnified along the weak components.
        gains = np.linalg.norm(pool / space.weights, axis=1)
        deviations = np.minimum(deviations, 3 * gains * (deviations / gains).min())
        has_gap = deviations * math.sqrt(n) < 0.25
        cuts = np.maximum(cuts, has_gap * deviations * (math.sqrt(2 * math.log(n)) + 2))
    return sizes > cuts[:, None]


def _independent(pool: Array, order: Array, margins: Floats) -> list[int]:
    """The matroid's greedy choice, of rows further from the span so far than noise could put them."""
    rest, chosen = pool.copy(), []
    for row in order:
        if (distance := np.linalg.norm(rest[row])) > max(1e-4, margins[row]):
            chosen.append(row)
            rest -= np.outer(rest @ rest[row].conj(), rest[row] / distance**2)
    return chosen


def _on_supports(Q: Array, basis: Array, support: Array) -> tuple[Array, Floats]:
    """Refit each element to be least off its support, and return it with true zeros and their former norm."""
    vectors = np.empty((len(Q), Q.shape[1]), Q.dtype)
    for k, c in enumerate(basis):
        checkpoint()
        outside = Q[:, ~support[k]].T
        gram = outside.conj().T @ outside + np.outer(c, c.conj()) + 1e-14 * np.eye(len(Q))
        vectors[k] = normalised(c - np.linalg.solve(gram, outside.conj().T @ (outside @ c))) @ Q
    residuals, vectors = np.linalg.norm(vectors * ~support, axis=1), normalised(vectors * support)
    order = np.argsort(support.sum(axis=1), kind="stable")
    return (vectors / phases(vectors) + 0)[order], residuals[order]
