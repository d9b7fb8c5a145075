"""Unmixing pictures by where their edges are, which settles what the decay of singular values leaves open.

A rough texture hardly changes its singular values when a smooth picture is added to it. But pictures have
their contrast in different places. So each source's differences between neighbours are taken as Gaussian,
with a variance of their own in each small tile (Pham and Cardoso, 2001). IRLS descends that likelihood.
"""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.subspace.matrix_space import MatrixSpace, normal_to_others, normalised
from nbopt._types import Array

MAX_PASSES = 50
STEP_TOL = 1e-5
_TILE = 3
# Variances are raised by this share of their mean, since a flat tile has none.
_FLOOR = 1e-3


def is_picture(space: MatrixSpace) -> bool:
    """Whether the matrices are not tiny, and their neighbouring entries are correlated."""
    Q = space.Q
    return min(Q.shape[1:]) >= 16 and all(np.diff(Q, axis=axis).var() < 1.6 * Q.var() for axis in (1, 2))


def unmix_by_edges(space: MatrixSpace, start: Array) -> Array:
    d, m, n = space.Q.shape
    rows, columns = (m - 1) // _TILE, (n - 1) // _TILE
    Q = space.Q[:, : rows * _TILE + 1, : columns * _TILE + 1]
    steps = np.stack([Q[:, 1:, :-1], Q[:, :-1, 1:]], axis=-1) - Q[:, :-1, :-1, None]
    tiles = steps.reshape(d, rows, _TILE, columns, -1).transpose(1, 3, 0, 2, 4).reshape(rows * columns, d, -1)
    covariances = (tiles.conj() @ tiles.swapaxes(1, 2)).reshape(-1, d * d)
    basis = start.copy()
    for _ in range(MAX_PASSES):
        checkpoint()
        previous = basis.copy()
        for index, c in enumerate(basis):
            variances = (covariances @ np.outer(c.conj(), c).ravel()).real
            gram = (1 / (variances + _FLOOR * variances.mean() + 1e-100) @ covariances).reshape(d, d)
            gram += 1e-15 * (gram.trace() + 1) * np.eye(d)
            c[:] = normalised(np.linalg.solve(gram, normal_to_others(basis, index)))
        if np.abs(basis - previous).max() < STEP_TOL:
            break
    return basis
