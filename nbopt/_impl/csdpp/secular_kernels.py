"""The eigenpairs of a diagonal matrix plus a rank-one update, in quadratic time."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices

# Finds one root of the secular equation and its gaps to the poles. With one or two poles, it returns the
# eigenvector in place of the gaps.
_laed4 = fortran_routine("lapack", "dlaed4")
_NEGLIGIBLE = 8 * 2.0**-53


class SecularWorkspace(NamedTuple):
    """Scratch space for sizes up to n: 7 and 3 rows of n, and an n x n table."""

    floats: Floats
    indices: Indices
    solutions: Floats


@jit.helper
def new_secular_workspace(size: int) -> SecularWorkspace:
    return SecularWorkspace(np.empty((7, size)), np.empty((3, size), np.int64), np.empty((size, size)))


@jit.helper
def update_eigenpairs(values: Floats, z: Floats, workspace: SecularWorkspace, vectors: Floats) -> None:
    """Diagonalise ``diag(values) + outer(z, z)``, where `values` are descending and not negative.

    The eigenvalues are the roots of the secular equation ``1 + sum(z**2 / (values - root)) = 0``, which
    LAPACK's ``dlaed4`` finds. They replace `values` in descending order, with the eigenvectors in the rows of
    `vectors`. `z` is overwritten.
    """
    n = len(values)
    poles, unit_z, roots = workspace.floats[0], workspace.floats[1], workspace.floats[2]
    cosines, sines, eigenvalues = workspace.floats[3], workspace.floats[4], workspace.floats[5]
    active, partners, ranks = workspace.indices[0], workspace.indices[1], workspace.indices[2]
    squared = 0.0
    for i in range(n):
        squared += z[i] * z[i]
    norm, tolerance = math.sqrt(squared), _NEGLIGIBLE * max(values[0], squared)
    # Deflation: a coordinate with a negligible z keeps its eigenvalue, and of two equal values a Givens
    # rotation zeroes one entry of z.
    count = 0
    for i in range(n - 1, -1, -1):
        eigenvalues[i], partners[i] = values[i], -1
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
        poles[a], unit_z[a] = values[active[a]], z[active[a]] / norm
    for a in range(count):
        stay_rolled()
        _laed4((count, a + 1, poles, unit_z, workspace.solutions[a], squared, roots[a:], 0))
    if count > 2:
        _vectors_from_gaps(poles[:count], unit_z, workspace.solutions, workspace.floats[6])
    for a in range(count):
        stay_rolled()
        eigenvalues[active[a]] = roots[a]
    for i in range(n):
        rank = 0
        for other in range(n):
            rank += (eigenvalues[other] > eigenvalues[i]) | (
                (eigenvalues[other] == eigenvalues[i]) & (other < i)
            )
        ranks[i], values[rank] = rank, eigenvalues[i]
        for j in range(n):
            vectors[rank, j] = 1.0 if j == i else 0.0
    for root in range(count):
        vector = vectors[ranks[active[root]]]
        for a in range(count):
            stay_rolled()
            vector[active[a]] = workspace.solutions[root, a]
    for i in range(n):
        other = partners[i]
        if other >= 0:
            for row in range(n):
                stay_rolled()
                along, across = vectors[row, i], vectors[row, other]
                vectors[row, i] = cosines[i] * along - sines[i] * across
                vectors[row, other] = sines[i] * along + cosines[i] * across


@jit.strict
def _vectors_from_gaps(poles: Floats, unit_z: Floats, gaps: Floats, squares: Floats) -> None:
    """Replace the gaps by the normalised eigenvectors ``z / (poles - root)``, after Gu and Eisenstat.

    z is first recomputed so that the roots are exact eigenvalues, which keeps the vectors orthogonal.
    """
    n = len(poles)
    for a in range(n):
        stay_rolled()
        squares[a] = -1.0
    for root in range(n):
        # LAPACK gives full relative accuracy only in the gap to the nearest pole. Orthogonality needs it in
        # every gap, so the others are recomputed from that one.
        near = root + (root + 1 < n and abs(gaps[root, root + 1]) < abs(gaps[root, root]))
        pole, gap = poles[near], gaps[root, near]
        for a in range(n):
            stay_rolled()
            gaps[root, a] = (poles[a] - pole) + gap
            squares[a] *= gaps[root, a] / (1.0 if a == root else poles[a] - poles[root])
    for a in range(n):
        stay_rolled()
        unit_z[a] = math.copysign(math.sqrt(abs(squares[a])), unit_z[a])
    for root in range(n):
        squared = 0.0
        for a in range(n):
            stay_rolled()
            gaps[root, a] = unit_z[a] / gaps[root, a]
            squared += gaps[root, a] * gaps[root, a]
        scale = 1 / math.sqrt(squared)
        for a in range(n):
            stay_rolled()
            gaps[root, a] *= scale
