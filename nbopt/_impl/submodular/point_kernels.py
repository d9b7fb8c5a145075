"""What the three submodular solvers share: calling an objective, and objectives made of others."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._types import Array, Floats, Indices

# The entries of `counters`: the number of gains evaluated, and 1 plus the first item whose gain was not
# finite, or 0.
N_GAINS, NON_FINITE_ITEM = 0, 1
# A gain below this share of the largest that a run has seen may be rounding error.
RELATIVE_NOISE = 1e-9
# The sum of two levels must fit in 64 bits.
MAX_BOUND = 10**18


@jit.helper
def new_counters() -> Indices:
    return np.zeros(2, np.int64)


@jit.inline
def count_gain(gain: float, e: int, counters: Indices) -> float:
    """Count a gain and return it. A non-finite one is recorded and becomes 0, so that every loop ends."""
    counters[N_GAINS] += 1
    if math.isfinite(gain):
        return float(gain)
    counters[NON_FINITE_ITEM] = counters[NON_FINITE_ITEM] or e + 1
    return 0.0


@jit.generic
def evaluate_steps(
    objective: Any,
    state: Any,
    x: Indices,
    items: Indices,
    levels: Indices,
    taken: Array,
    gains: Floats,
    counters: Indices,
) -> None:
    """For each item in turn, find the gain of going to its level, and go there if the step is `taken`."""
    objective, state = borrowed(objective), borrowed(state)
    for step in range(len(items)):
        e, level = items[step], levels[step]
        gains[step] = 0.0
        if level != x[e]:
            gains[step] = count_gain(objective.gain(state, e, x[e], level), e, counters)
            if taken[step]:
                objective.move(state, e, x[e], level)
                x[e] = level


@jit.methods
class Difference(NamedTuple):
    """The objective ``minuend - subtrahend``."""

    minuend: Any
    subtrahend: Any

    def size(self) -> int:
        return self.minuend.size()

    def start(self) -> tuple[Any, Any]:
        return self.minuend.start(), self.subtrahend.start()

    def gain(self, state: tuple[Any, Any], e: int, old: float, new: float) -> float:
        return self.minuend.gain(state[0], e, old, new) - self.subtrahend.gain(state[1], e, old, new)

    def move(self, state: tuple[Any, Any], e: int, old: float, new: float) -> None:
        self.minuend.move(state[0], e, old, new)
        self.subtrahend.move(state[1], e, old, new)


@jit
def nonnegative_row_sums(matrix: Floats) -> Floats:
    """Sum the rows, with NaN for a row that has a negative entry. One pass suits a matrix that is huge."""
    sums = np.empty(len(matrix))
    for e in range(len(matrix)):
        total, n_negative = 0.0, 0
        for j in range(matrix.shape[1]):
            total += matrix[e, j]
            n_negative += matrix[e, j] < 0
        sums[e] = np.nan if n_negative else total
    return sums
