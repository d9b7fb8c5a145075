"""Viterbi decoding for the open factorial model: `dense_kernels` in the (max, +) semiring.

Each kernel covers the positions ``first:last``.
"""

from typing import Any

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.crf.kernel_types import OpenModel
from nbopt._impl.fcrf.dense_kernels import coupled_indices
from nbopt._numeric.vectors import fill
from nbopt._types import Floats, Indices


@jit.helper
def _step(chains: OpenModel, scores: Floats, t: int, c: int, i: Any, j: Any) -> float:
    return (chains.transition[c, i, j] if t else chains.start[c, j]) + scores[t, chains.column[c, j]]


@jit
def viterbi_forward(chains: OpenModel, scores: Floats, values: Floats, first: int, last: int) -> None:
    """Set ``values[t + 1, y]`` to the best score of a path that has the tuple of states y at position t.

    It is ``theta[y] + max(values[t, x] + tau[x, y] + sum_c step_c(x_c, y_c))`` over the tuples x. The maximum
    is taken over one chain at a time.
    """
    indices, coupled, n_tuples = coupled_indices(chains), chains.coupled, values.shape[1]
    stage, propagated = np.empty(n_tuples), np.empty(n_tuples)
    fill(values[0], -np.inf)
    values[0, 0] = 0.0
    for t in range(first, last):
        split = t > 0 and len(chains.tau) > 0
        for part in range(1 + split):  # with tau, the coupled states are a second part
            for j in range(n_tuples):
                stage[j] = -np.inf if part else values[t, j]
            for z in range(len(indices) * split):
                stage[indices[z]] = values[t, indices[z]] if part else -np.inf
            for c in range(len(chains.sizes)):
                size, rest = np.uint64(chains.sizes[c]), np.uint64(n_tuples // chains.sizes[c])
                fill(propagated, -np.inf)
                for i in range(size):
                    for j in range(size):
                        step = _step(chains, scores, t, c, i, j)
                        for r in range(rest):
                            propagated[r * size + j] = max(
                                propagated[r * size + j], stage[i * rest + r] + step
                            )
                stage, propagated = propagated, stage
            for z in range(len(indices) * part):
                stage[indices[z]] = -np.inf
                for source in range(len(indices)):
                    value = values[t, indices[source]] + chains.tau[source, z]
                    for c in range(len(chains.sizes)):
                        value += _step(
                            chains, scores, t, c, np.uint64(coupled[source, c]), np.uint64(coupled[z, c])
                        )
                    stage[indices[z]] = max(stage[indices[z]], value)
            for j in range(n_tuples):
                values[t + 1, j] = max(values[t + 1, j], stage[j]) if part else stage[j]
        for z in range(len(indices)):
            values[t + 1, indices[z]] += chains.theta[z]


@jit
def backtrace(
    chains: OpenModel, values: Floats, first: int, last: int, states: Indices, columns: Indices
) -> None:
    """Write the best labelling's score columns. `states` carries the tuple chosen at `last` between calls."""
    n_tuples, indices = values.shape[1], coupled_indices(chains)
    for t in range(last - 1, first - 1, -1):
        row, best = values[t + 1], 0
        if t + 1 < len(columns):  # add the step to the tuple that was chosen at t + 1
            stride = n_tuples
            for c, size in enumerate(chains.sizes):
                stride, best = stride // size, best * size + states[c]
                for segment in range(n_tuples // stride):
                    for j in range(segment * stride, (segment + 1) * stride):
                        row[j] += chains.transition[c, segment % size, states[c]]
            for z in range(len(chains.tau)):
                if indices[z] == best:
                    for source, index in enumerate(indices):
                        row[index] += chains.tau[source, z]
        best = 0
        for j in range(n_tuples):
            best = j if row[j] > row[best] else best
        for c in range(len(states) - 1, -1, -1):
            best, states[c] = best // chains.sizes[c], best % chains.sizes[c]
            columns[t, c] = chains.column[c, states[c]]
