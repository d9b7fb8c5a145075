"""What the three submodular solvers share: calling an objective, and objectives made of others."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._types import Array, Floats, Indices

# The entries of a tally: how many gains were asked for, and one more than an item whose gain was not finite.
N_GAINS, BAD_ITEM = 0, 1
# Gains this far below the largest that a run has seen may be rounding errors.
NOISE = 1e-9
# The sum of two levels must fit in 64 bits.
LARGEST_BOUND = 10**18


@jit.helper
def new_tally() -> Indices:
    return np.zeros(2, np.int64)


@jit.inline
def tallied(gain: float, e: int, tally: Indices) -> float:
    """Count a gain. One that is not finite is noted and becomes 0, so that every loop still ends."""
    tally[N_GAINS] += 1
    if math.isfinite(gain):
        return float(gain)
    tally[BAD_ITEM] = tally[BAD_ITEM] or e + 1
    return 0.0


@jit.generic
def walk(
    objective: Any,
    state: Any,
    x: Indices,
    items: Indices,
    levels: Indices,
    taken: Array,
    gains: Floats,
    tally: Indices,
) -> None:
    """For each item in turn, find the gain of going to its level, and go there if the step is `taken`."""
    objective, state = borrowed(objective), borrowed(state)
    for step in range(len(items)):
        e, level = items[step], levels[step]
        gains[step] = 0.0
        if level != x[e]:
            gains[step] = tallied(objective.gain(state, e, x[e], level), e, tally)
            if taken[step]:
                objective.move(state, e, x[e], level)
                x[e] = level


@jit.methods
class Difference(NamedTuple):
    """One objective less another."""

    whole: Any
    part: Any

    def size(self) -> int:
        return self.whole.size()

    def start(self) -> tuple[Any, Any]:
        return self.whole.start(), self.part.start()

    def gain(self, state: tuple[Any, Any], e: int, old: float, new: float) -> float:
        return self.whole.gain(state[0], e, old, new) - self.part.gain(state[1], e, old, new)

    def move(self, state: tuple[Any, Any], e: int, old: float, new: float) -> None:
        self.whole.move(state[0], e, old, new)
        self.part.move(state[1], e, old, new)


@jit
def nonnegative_row_sums(matrix: Floats) -> Floats:
    """Check a matrix that may fill the memory and add up its rows, in one pass. A bad row gives NaN."""
    sums = np.empty(len(matrix))
    for e in range(len(matrix)):
        total, n_negative = 0.0, 0
        for j in range(matrix.shape[1]):
            total += matrix[e, j]
            n_negative += matrix[e, j] < 0
        sums[e] = np.nan if n_negative else total
    return sums
