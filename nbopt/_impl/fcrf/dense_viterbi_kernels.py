"""Decoding the open factorial model with a value for every tuple, in the steps of `_fcrf_dense`.

Each kernel does the positions ``first:last``. ``values[t + 1]`` is the best way to each tuple at position t.
"""

from typing import Any

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.crf.kernel_types import Chains
from nbopt._impl.fcrf.dense_kernels import cell_places
from nbopt._numeric.vectors import fill
from nbopt._types import Floats, Indices


@jit.helper
def _step(chains: Chains, scores: Floats, t: int, c: int, i: Any, j: Any) -> float:
    return (chains.transition[c, i, j] if t else chains.start[c, j]) + scores[t, chains.column[c, j]]


@jit
def best_values(chains: Chains, scores: Floats, values: Floats, first: int, last: int) -> None:
    places, cells, n_tuples = cell_places(chains), chains.cells, values.shape[1]
    stage, moved = np.empty(n_tuples), np.empty(n_tuples)
    fill(values[0], -np.inf)
    values[0, 0] = 0.0
    for t in range(first, last):
        split = t > 0 and len(chains.tau) > 0
        for stream in range(1 + split):  # all, or all but the cells; then the cells
            for j in range(n_tuples):
                stage[j] = -np.inf if stream else values[t, j]
            for z in range(len(places) * split):
                stage[places[z]] = values[t, places[z]] if stream else -np.inf
            for c in range(len(chains.sizes)):
                size, rest = np.uint64(chains.sizes[c]), np.uint64(n_tuples // chains.sizes[c])
                fill(moved, -np.inf)
                for i in range(size):
                    for j in range(size):
                        step = _step(chains, scores, t, c, i, j)
                        for r in range(rest):
                            moved[r * size + j] = max(moved[r * size + j], stage[i * rest + r] + step)
                stage, moved = moved, stage
            for z in range(len(places) * stream):
                stage[places[z]] = -np.inf
                for source in range(len(places)):
                    value = values[t, places[source]] + chains.tau[source, z]
                    for c in range(len(chains.sizes)):
                        value += _step(
                            chains, scores, t, c, np.uint64(cells[source, c]), np.uint64(cells[z, c])
                        )
                    stage[places[z]] = max(stage[places[z]], value)
            for j in range(n_tuples):
                values[t + 1, j] = max(values[t + 1, j], stage[j]) if stream else stage[j]
        for z in range(len(places)):
            values[t + 1, places[z]] += chains.theta[z]


@jit
def trace_back(
    chains: Chains, values: Floats, first: int, last: int, states: Indices, columns: Indices
) -> None:
    """Write the best labelling's score columns. `states` is the tuple that was chosen last."""
    n_tuples, places = values.shape[1], cell_places(chains)
    for t in range(last - 1, first - 1, -1):
        row, best = values[t + 1], 0
        if t + 1 < len(columns):  # add the step to the tuple that was chosen at t + 1
            run = n_tuples
            for c, size in enumerate(chains.sizes):
                run, best = run // size, best * size + states[c]
                for part in range(n_tuples // run):
                    for j in range(part * run, (part + 1) * run):
                        row[j] += chains.transition[c, part % size, states[c]]
            for z in range(len(chains.tau)):
                if places[z] == best:
                    for source, place in enumerate(places):
                        row[place] += chains.tau[source, z]
        best = 0
        for j in range(n_tuples):
            best = j if row[j] > row[best] else best
        for c in range(len(states) - 1, -1, -1):
            best, states[c] = best // chains.sizes[c], best % chains.sizes[c]
            columns[t, c] = chains.column[c, states[c]]
