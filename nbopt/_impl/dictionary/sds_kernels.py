"""A round of SDS_OMP: what OMP captures with each candidate added to the dictionary."""

import math

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._impl.dictionary.omp_kernels import DEPENDENT, captured_among, new_pursuit
from nbopt._impl.dictionary.selection_kernels import Table
from nbopt._numeric.vectors import block_range, copy, fill
from nbopt._types import Floats, Indices


@jit
def sds_block(block: int, table: Table, chosen: Indices, exact: bool, totals: Floats) -> None:
    """Sum the gains of a block of signals, each of which has been scaled to energy 1.

    A candidate changes a signal's code only if it beats the chosen atom at some step, so OMP runs again
    only for those.
    """
    first, last = block_range(block, len(totals), len(table.limits))
    n, k, most = len(table.gram), len(chosen), table.supports.shape[1]
    pursuit, spare = new_pursuit(k + 1, most, 1), aligned_zeros(1, padded(k + 1))
    directions, state, atoms = np.empty((most, n)), np.empty((3, n)), np.empty(k + 1, np.int64)
    residual, outside, lead = state[0], state[1], state[2]
    copy(chosen, atoms)
    fill(totals[block], 0.0)
    for t in range(first, last):
        products, limit = table.products[t], table.limits[t]
        if limit == 0 or table.energies[t] == 0:
            continue
        captured, count = captured_among(pursuit, spare, table.gram, products, atoms[:k], limit, exact)
        for a in range(n):
            stay_rolled()
            residual[a], outside[a], lead[a] = products[a], 1.0, 1.0 if count < limit else 0.0
        for step in range(count if count == limit else 0):
            atom, direction = chosen[pursuit.support[step]], directions[step]
            inverse_pivot = 1 / math.sqrt(outside[atom])
            coordinate = residual[atom] * inverse_pivot
            to_beat = coordinate**2 if exact else residual[atom] ** 2
            copy(table.gram[atom, :n], direction)
            for i in range(step):
                along = directions[i, atom]
                for a in range(n):
                    direction[a] -= along * directions[i, a]
            for a in range(n):
                lead[a] = max(
                    lead[a], residual[a] ** 2 - to_beat * (max(outside[a], DEPENDENT) if exact else 1.0)
                )
                direction[a] *= inverse_pivot
                residual[a] -= coordinate * direction[a]
                outside[a] -= direction[a] ** 2
        for j in range(k):
            lead[chosen[j]] = 0.0
        for a in range(n):
            if lead[a] > 0:
                atoms[k] = a
                with_it = captured_among(pursuit, spare, table.gram, products, atoms, limit, exact)[0]
                totals[block, a] += table.energies[t] * (with_it - captured)
