"""A round of Krause and Cevher's SDS_OMP: the energy that OMP captures with each candidate added."""

import math

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._impl.dictionary.omp_kernels import DEPENDENCE_TOLERANCE, captured_energy, new_omp_workspace
from nbopt._impl.dictionary.selection_kernels import GainTable
from nbopt._numeric.vectors import block_range, copy, fill
from nbopt._types import Floats, Indices


@jit
def sds_block(block: int, table: GainTable, chosen: Indices, exact: bool, totals: Floats) -> None:
    """Sum the gains of a block of signals, each of which has been scaled to energy 1.

    A candidate changes a signal's code only if it beats the chosen atom at some step, so OMP runs again
    only for those.
    """
    first, last = block_range(block, len(totals), len(table.limits))
    n, k, max_nonzero = len(table.gram), len(chosen), table.supports.shape[1]
    pursuit, scratch = new_omp_workspace(k + 1, max_nonzero, 1), aligned_zeros(1, padded(k + 1))
    directions, state, atoms = np.empty((max_nonzero, n)), np.empty((3, n)), np.empty(k + 1, np.int64)
    residual, sq_distances, margin = state[0], state[1], state[2]
    copy(chosen, atoms)
    fill(totals[block], 0.0)
    for t in range(first, last):
        products, limit = table.products[t], table.limits[t]
        if limit == 0 or table.energies[t] == 0:
            continue
        captured, count = captured_energy(pursuit, scratch, table.gram, products, atoms[:k], limit, exact)
        for a in range(n):
            stay_rolled()
            residual[a], sq_distances[a], margin[a] = products[a], 1.0, 1.0 if count < limit else 0.0
        for step in range(count if count == limit else 0):
            atom, direction = chosen[pursuit.support[step]], directions[step]
            inverse_pivot = 1 / math.sqrt(sq_distances[atom])
            coordinate = residual[atom] * inverse_pivot
            chosen_score = coordinate**2 if exact else residual[atom] ** 2
            copy(table.gram[atom, :n], direction)
            for i in range(step):
                along = directions[i, atom]
                for a in range(n):
                    direction[a] -= along * directions[i, a]
            for a in range(n):
                margin[a] = max(
                    margin[a],
                    residual[a] ** 2
                    - chosen_score * (max(sq_distances[a], DEPENDENCE_TOLERANCE) if exact else 1.0),
                )
                direction[a] *= inverse_pivot
                residual[a] -= coordinate * direction[a]
                sq_distances[a] -= direction[a] ** 2
        for j in range(k):
            margin[chosen[j]] = 0.0
        for a in range(n):
            if margin[a] > 0:
                atoms[k] = a
                with_candidate = captured_energy(pursuit, scratch, table.gram, products, atoms, limit, exact)[
                    0
                ]
                totals[block, a] += table.energies[t] * (with_candidate - captured)
