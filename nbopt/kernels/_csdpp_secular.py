"""The eigenpairs of a diagonal matrix plus a rank-one update, in quadratic time."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels._blas import fortran_routine
from nbopt.kernels._rolled import stay_rolled
from nbopt.kernels._types import Floats, Indices

# Finds the roots of the secular equation, and then Gu and Eisenstat's vectors, which are orthogonal.
_laed9 = fortran_routine("lapack", "dlaed9")
_NEGLIGIBLE = 8 * 2.0**-53


class Secular(NamedTuple):
    """Scratch space for sizes up to n: 6 and 3 rows of n, and two n x n tables."""

    floats: Floats
    indices: Indices
    gaps: Floats
    solved: Floats


@jit.helper
def new_secular(size: int) -> Secular:
    return Secular(
        np.empty((6, size)), np.empty((3, size), np.int64), np.empty((size, size)), np.empty((size, size))
    )


@jit.helper
def update_eigenpairs(values: Floats, z: Floats, space: Secular, vectors: Floats) -> None:
    """Diagonalise ``diag(values) + outer(z, z)``, where `values` are falling and not negative.

    They are replaced by the falling eigenvalues, with the eigenvectors in the rows of `vectors`. `z` is
    overwritten.
    """
    n = len(values)
    poles, pulls, roots = space.floats[0], space.floats[1], space.floats[2]
    cosines, sines, found = space.floats[3], space.floats[4], space.floats[5]
    active, partners, ranks = space.indices[0], space.indices[1], space.indices[2]
    squared = 0.0
    for i in range(n):
        squared += z[i] * z[i]
    norm, tolerance = math.sqrt(squared), _NEGLIGIBLE * max(values[0], squared)
    # A coordinate that z hardly touches keeps its eigenvalue. Of equal values, a rotation leaves z just one.
    count = 0
    for i in range(n - 1, -1, -1):
        found[i], partners[i] = values[i], -1
        if abs(z[i]) * norm > tolerance:
            if count and values[i] - values[active[count - 1]] <= tolerance:
                count -= 1
                other = partners[i] = active[count]
                length = math.sqrt(z[i] * z[i] + z[other] * z[other])
                cosines[i], sines[i], z[i] = z[i] / length, z[other] / length, length
            active[count] = i
            count += 1
    for a in range(count):
        stay_rolled()
        poles[a], pulls[a] = values[active[a]], z[active[a]] / norm
    if count:
        stride = len(space.gaps)
        _laed9(
            (
                count,
                1,
                count,
                count,
                roots,
                space.gaps,
                stride,
                squared,
                poles,
                pulls,
                space.solved,
                stride,
                0,
            )
        )
    for a in range(count):
        stay_rolled()
        found[active[a]] = roots[a]
    for i in range(n):
        rank = 0
        for other in range(n):
            rank += (found[other] > found[i]) | ((found[other] == found[i]) & (other < i))
        ranks[i], values[rank] = rank, found[i]
        for j in range(n):
            vectors[rank, j] = 1.0 if j == i else 0.0
    for root in range(count):
        vector = vectors[ranks[active[root]]]
        for a in range(count):
            stay_rolled()
            vector[active[a]] = space.solved[root, a]
    for i in range(n):
        other = partners[i]
        if other >= 0:
            for row in range(n):
                stay_rolled()
                along, across = vectors[row, i], vectors[row, other]
                vectors[row, i] = cosines[i] * along - sines[i] * across
                vectors[row, other] = sines[i] * along + cosines[i] * across
