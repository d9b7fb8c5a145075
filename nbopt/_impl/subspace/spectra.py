"""What singular values say about noise: which of them stand above it, and whether a matrix is nothing else.

White noise of deviation s in an m by n matrix has singular values up to ``s (sqrt(m) + sqrt(n))``, the edge
of the Marchenko-Pastur law. Beyond r strong components, the tail is an m - r by n - r matrix of noise.
"""

import math

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.subspace.matrix_space import MatrixSpace, tail_norms, thin_svd
from nbopt._impl.subspace.step_kernels import rotate_to_singular_frame
from nbopt._types import Array, Floats, Indices

# A singular value this far above the edge is signal. The optimal hard threshold of a square matrix is 1.15.
_MARGIN = 1.15
# The chance that a tail of pure noise is small enough to be taken for a gap.
_FALSE_GAP = 1e-5
# A principal component can be noise only if it is this much weaker than the first.
_WEAK = 0.2
# A move whose tail is this many times the noise changes the rank.
_SIGNAL = 4.0


def freedom(space: MatrixSpace, ranks: Array) -> Array:
    """The conditions that these ranks impose, beyond those that the choice of an element can always meet."""
    d, m, n = space.Q.shape
    return (m - ranks) * (n - ranks) - (d - 1)


def noise_levels(space: MatrixSpace, sigma: Floats) -> Floats:
    """Entry (k, r) is the deviation of the noise in element k, if it has rank r."""
    degrees = freedom(space, np.arange(sigma.shape[1] + 1))
    return np.where(degrees > 0, tail_norms(sigma) / np.sqrt(np.maximum(degrees, 1)), np.inf)


def ranks_above_noise(space: MatrixSpace, sigma: Floats) -> Indices:
    """For each row, the last singular value that the tail after it cannot explain, or else the full rank."""
    _, m, n = space.Q.shape
    ranks = np.arange(1, sigma.shape[1] + 1)
    margins = _MARGIN * _FALSE_GAP ** (-1 / np.maximum(freedom(space, ranks), 1))
    edges = noise_levels(space, sigma)[:, 1:] * (np.sqrt(m - ranks + 0.25) + np.sqrt(n - ranks + 0.25))
    is_signal = (sigma > margins * edges) & (sigma > space.tol)
    return np.where(is_signal.any(axis=1), (ranks * is_signal).max(axis=1), ranks[-1])


def is_white(matrix: Array) -> bool:
    """Whether a matrix of norm 1 has the singular values of white noise."""
    sigma, (m, n) = thin_svd(matrix, vectors=False), matrix.shape
    edge = 1 / math.sqrt(m) + 1 / math.sqrt(n)
    return bool(0.7 * edge < sigma[0] < 1.25 * edge and sigma[3 * len(sigma) // 4] > 0.01 * edge)


def signal_dimension(space: MatrixSpace) -> int:
    """The number of principal components before the first that is both weak and white."""
    weak = np.flatnonzero(space.weights < _WEAK * space.weights[0])
    return next((int(k) for k in weak if is_white(space.Q[k])), len(space))


def identifiable(space: MatrixSpace, basis: Array, ranks: Indices, *, is_noisy: bool) -> Array:
    """Which elements gain rank, to first order, whichever way they move in the space.

    In noisy data a move must gain more than the noise does, which is magnified along weak components.
    """
    d, m, n = space.Q.shape
    found = np.ones(d, bool)
    if d == 1 or (not is_noisy and ranks.sum() == m == n):  # the column and row spaces are independent
        return found
    weights = space.weights if is_noisy else np.ones(d)
    for k, rank in enumerate(ranks):
        checkpoint()
        tails = rotate_to_singular_frame(space.Q, basis[k])[1][:, rank:, rank:].reshape(d, -1)
        gains = np.zeros(d)
        gains[: min(tails.shape)] = thin_svd(tails * weights[:, None], vectors=False)
        found[k] = gains[-2] > max(_SIGNAL * gains[-1] * is_noisy, 100 * space.tol * weights[-1])
    return found
