"""Sources of given ranks that fit noisy mixtures by least squares: a decomposition into block terms.

Unmixing by the inverse magnifies the noise, without bound as the mixtures near dependence. This fit does not,
since the low ranks determine the sources even then. It alternates between the left factors, the right factors
and the mixing weights (De Lathauwer and Nion, 2008).
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.subspace.matrix_space import ROUNDING, MatrixSpace, normalised, thin_svd
from nbopt._types import Array, Indices

MAX_SWEEPS = 300
# A fit is taken if its error is at most this many times that of the noise alone.
_EXCESS = 1.2
# The singular values of noise in a wide matrix never drop by this factor.
_GAP = 2.5


class BlockTerms(NamedTuple):
    """Sources of norm 1, their ranks, and the error with which they fit the principal components."""

    error: float
    sources: Array
    ranks: Indices


def block_terms_by_pencil(
    space: MatrixSpace, counts: Iterable[int], n_starts: int, generator: np.random.Generator
) -> BlockTerms | None:
    """Fit the first of these numbers of sources that leaves only noise, if their factors are independent.

    The joint column and row spaces then end in a gap, which shows the noise. Within them, each eigenvector of
    a pencil belongs to one source, and the eigenvectors of a source agree on its mixing weights.
    """
    data = space.Q * space.weights[:, None, None]
    d, m, n = data.shape
    (left, noise), (right, _) = _joint_space(data), _joint_space(data.swapaxes(1, 2))
    if not 0 < (total := left.shape[1]) == right.shape[1] or noise < ROUNDING * space.weights[0] / m:
        return None
    core = left.conj().T @ data @ right.conj()
    for count in (count for count in counts if 1 < count <= total):
        freedom = data.size - total * (m + n) - count * d + total**2 / count
        enough = max(_EXCESS * noise * math.sqrt(max(freedom, 1)), 0.1 * space.tol * space.weights[-1])
        for _ in range(n_starts):
            blocks, ranks = _pencil_blocks(core, count, space.random_coefficients(generator, 2))
            sources = left @ (blocks if np.iscomplexobj(data) else blocks.real) @ right.T
            if (fit := fit_block_terms(space, sources, ranks, hopeless=10 * enough)).error < enough:
                return fit
    return None


def _joint_space(data: Array) -> tuple[Array, float]:
    """The joint column space above the noise, which is empty if no gap ends it, and the noise's deviation."""
    unfolded = np.concatenate(list(data), axis=1)
    u, sigma, _ = thin_svd(unfolded)
    sigma = np.maximum(sigma, 1e-16 * sigma[0])
    (m, n), drops = unfolded.shape, np.flatnonzero(sigma[:-1] > _GAP * sigma[1:])
    rank = drops[-1] + 1 if len(drops) else 0
    return u[:, :rank], float(np.linalg.norm(sigma[rank:])) / math.sqrt((m - rank) * (n - rank))


def _pencil_blocks(core: Array, count: int, pair: Array) -> tuple[Array, Indices]:
    """Split one combination of square matrices into `count` terms, and give their ranks."""
    first, second = np.tensordot(pair, core, 1)
    vectors = np.linalg.eig(_solve(first, second))[1]
    directions = thin_svd(np.moveaxis(core @ vectors, 2, 0))[0][..., 0]
    distances = np.sqrt(np.maximum(1 - np.abs(directions @ directions.conj().T) ** 2, 0))
    tree = hierarchy.linkage(distances[np.triu_indices(len(vectors), 1)], "average")
    owner = hierarchy.cut_tree(tree, count)[:, 0]
    images, duals = first @ vectors, np.linalg.pinv(vectors)
    return np.array([images[:, owner == k] @ duals[owner == k] for k in range(count)]), np.bincount(owner)


def fit_block_terms(
    space: MatrixSpace, start: Array, ranks: Indices, hopeless: float = math.inf
) -> BlockTerms:
    """Start from these matrices, cut to their ranks. Give up if the error stays above `hopeless`."""
    data = space.Q * space.weights[:, None, None]
    flat, owner = data.reshape(len(data), -1), np.repeat(np.arange(len(ranks)), ranks)
    u, sigma, vh = thin_svd(start)
    place = np.concatenate([np.arange(rank) for rank in ranks])
    left, right = u[owner, :, place] * sigma[owner, place, None], vh[owner, place]
    blocks, error = [owner == k for k in range(len(ranks))], np.inf
    for sweep in range(MAX_SWEEPS):
        checkpoint()
        sources = np.array([(left[block].T @ right[block]).ravel() for block in blocks])
        mixing = _solve(sources.conj() @ sources.T, sources.conj() @ flat.T)
        previous, error = error, float(np.linalg.norm(flat - mixing.T @ sources))
        # A sweep must gain a tenth of what one degree of freedom would.
        if error > (1 - 0.1 / flat.size) * previous or (sweep > 20 and error > hopeless):
            break
        overlaps = (mixing.conj() @ mixing.T)[owner][:, owner]
        targets = (mixing.conj() @ flat).reshape(-1, *data.shape[1:])
        for side, (unknown, known) in enumerate([(left, right), (right, left)]):
            products = [
                known[block].conj() @ (target if side else target.T)
                for block, target in zip(blocks, targets, strict=True)
            ]
            unknown[:] = _solve(overlaps * (known.conj() @ known.T), np.vstack(products))
    return BlockTerms(error, normalised(sources).reshape(start.shape), ranks)


def _solve(gram: Array, right_side: Array) -> Array:
    """Elements that share a factor make the Gram matrix singular, so its diagonal is raised a little."""
    raised = gram + np.diag(1e-14 * gram.diagonal() + 1e-300)
    return linalg.lu_solve(linalg.lu_factor(raised, check_finite=False), right_side, check_finite=False)
