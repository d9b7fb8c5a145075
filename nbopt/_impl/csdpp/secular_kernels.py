"""The eigenpairs of a diagonal matrix plus a rank-one update, in quadratic time."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices

# Finds a root of the secular equation and its gaps to the poles, or with one or two poles its vector.
_laed4 = fortran_routine("lapack", "dlaed4")
_NEGLIGIBLE = 8 * 2.0**-53


class Secular(NamedTuple):
    """Scratch space for sizes up to n: 7 and 3 rows of n, and an n x n table."""

    floats: Floats
    indices: Indices
    solved: Floats


@jit.helper
def new_secular(size: int) -> Secular:
    return Secular(np.empty((7, size)), np.empty((3, size), np.int64), np.empty((size, size)))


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
    for a in range(count):
        stay_rolled()
        _laed4((count, a + 1, poles, pulls, space.solved[a], squared, roots[a:], 0))
    if count > 2:
        _vectors_from_gaps(poles[:count], pulls, space.solved, space.floats[6])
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


@jit.strict
def _vectors_from_gaps(poles: Floats, pulls: Floats, gaps: Floats, squares: Floats) -> None:
    """Gu and Eisenstat's vectors: those of the nearby update whose eigenvalues are exactly the roots."""
    n = len(poles)
    for a in range(n):
        stay_rolled()
        squares[a] = -1.0
    for root in range(n):
        # Only the gap to the nearest pole keeps its digits in LAPACK, and orthogonality needs them all.
        near = root + (root + 1 < n and abs(gaps[root, root + 1]) < abs(gaps[root, root]))
        pole, gap = poles[near], gaps[root, near]
        for a in range(n):
            stay_rolled()
            gaps[root, a] = (poles[a] - pole) + gap
            squares[a] *= gaps[root, a] / (1.0 if a == root else poles[a] - poles[root])
    for a in range(n):
        stay_rolled()
        pulls[a] = math.copysign(math.sqrt(abs(squares[a])), pulls[a])
    for root in range(n):
        squared = 0.0
        for a in range(n):
            stay_rolled()
            gaps[root, a] = pulls[a] / gaps[root, a]
            squared += gaps[root, a] * gaps[root, a]
        scale = 1 / math.sqrt(squared)
        for a in range(n):
            stay_rolled()
            gaps[root, a] *= scale
