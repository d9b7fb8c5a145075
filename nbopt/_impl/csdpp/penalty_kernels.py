"""The penalty of each input of exact ridge, which follows the input's scale and is renewed as it fades."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices

# The rows of `Penalties.table`: the penalty that is wanted, the one in force, and the input's moments.
WANTED, IN_FORCE, _COUNT, _SUM, _SQUARES, N_PENALTY_ROWS = range(6)
# A penalty of 1 suits a spread of 1, as in even rows of unit length. It swamps a spread below this.
_SWAMPED = 1 / 64
# A large spread overfits under a penalty of 1, and under all of itself too few scores reach 0.
_SHARE_OF_LARGE_SPREAD = 1 / 4
# The entries that an input needs before its penalty may fall. It may rise after one.
_MIN_COUNT = 8
# A change costs as much as a row, so each row opens only this many more inputs to changes.
_INPUTS_PER_ROW = 4
# Lowering a penalty of 1 subtracts, so the result has an absolute error of about 1e-16.
_LEAST_PENALTY = 1e-10


class Penalties(NamedTuple):
    """`table` has a column for each input. `totals` counts the rows and their entries, as they fade."""

    table: Floats
    totals: Floats
    is_adaptive: bool


@jit.helper
def record_row(penalties: Penalties, values: Floats, columns: Indices) -> None:
    table = penalties.table
    for e in range(len(values)):
        stay_rolled()
        j = np.uint64(columns[e])
        table[_COUNT, j] += 1.0
        table[_SUM, j] += values[e]
        table[_SQUARES, j] += values[e] * values[e]
    penalties.totals[0] += 1.0
    penalties.totals[1] += len(values)


@jit.helper
def fade_penalties(penalties: Penalties, factor: float) -> None:
    for row in range(IN_FORCE, N_PENALTY_ROWS):
        for j in range(penalties.table.shape[1]):
            stay_rolled()
            penalties.table[row, j] *= factor
    penalties.totals[0] *= factor
    penalties.totals[1] *= factor


@jit.strict
def renew_penalty(penalties: Penalties, j: int, start: int, stop: int, fading: float) -> float:
    """Review input j after the block of rows from `start` to `stop`. Return its penalty's change.

    The inputs take turns to have their faded penalties restored, each once in a half-life.
    """
    table, n_rows = penalties.table, penalties.totals[0]
    phase, wanted = j / table.shape[1], table[WANTED, j]
    is_due = math.floor(stop * fading + phase) > math.floor(start * fading + phase)
    if penalties.is_adaptive and table[_COUNT, j] >= 0.5 and j < _INPUTS_PER_ROW * stop:
        # The spread is the squared length that centred rows would have if all inputs were like this one.
        unit = penalties.totals[1] / n_rows / table[_COUNT, j]
        spread, square = unit * (table[_SQUARES, j] - table[_SUM, j] ** 2 / n_rows), unit * table[_SQUARES, j]
        suited = max(_SHARE_OF_LARGE_SPREAD * spread, 1.0)
        if spread < 1 and (wanted < 1 or spread < _SWAMPED):
            suited = min(max(spread, 1e-6 * square, _LEAST_PENALTY), 1.0)
        may_fall = table[_COUNT, j] >= _MIN_COUNT
        if spread > 1e-12 * square and (suited >= 2 * wanted or (may_fall and suited <= wanted / 2)):
            wanted, is_due = suited, True
    if not is_due:
        return 0.0
    change = wanted - table[IN_FORCE, j]
    table[WANTED, j] = table[IN_FORCE, j] = wanted
    return change
