"""Coverage by degrees: up to a cap for each client, or with a chance for each point."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import overload

import nbopt
from nbopt._compiler.jit import jit
from nbopt._compiler.options import INLINED
from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.typing import Labelled, MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import (
    column_weights,
    is_rows,
    is_vector,
    kept_matrix,
    row_arrays,
)
from nbopt._impl.submodular.objectives.rows_kernels import column_of, row_of
from nbopt._numeric.exp import exp, log
from nbopt._types import Array, Floats, Indices

# The logarithm of a certain item's chance of a miss. A finite one can be subtracted again, and e^-50 is
# below rounding.
_CERTAIN = -50.0


@nbopt.objective
class SaturatedCoverage(NamedTuple):
    """The objective that :func:`saturated_coverage` builds."""

    starts: Indices
    clients: Array
    values: Array
    caps: Floats

    def size(self) -> int:
        return len(self.starts) - 1

    def start(self) -> Floats:
        return self.caps.copy()  # each cap less the client's total, which may be negative

    def gain(self, room: Floats, e: int, old: int, new: int) -> float:
        clients, values = row_of(self.starts, self.clients, self.values, e)
        total = 0.0
        for entry in range(len(values)):
            before, change = room[column_of(clients, entry)], abs(new - old) * float(values[entry])
            usable = before if new > old else before + change
            usable = usable if usable > 0 else 0.0
            total += change if change < usable else usable
        return total if new > old else -total

    def move(self, room: Floats, e: int, old: int, new: int) -> None:
        clients, values = row_of(self.starts, self.clients, self.values, e)
        for entry in range(len(values)):
            room[column_of(clients, entry)] -= (new - old) * float(values[entry])

    def is_consistent(self, trusted: bool) -> bool:
        m = len(self.caps)
        return is_vector(self.caps, m, at_least=0) and is_rows(*self[:3], m, trusted)

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


def _exp(x: float) -> float:
    return math.exp(x)


def _log(x: float) -> float:
    return math.log(x)


# Compiled code takes the versions that vectorise. Python may call an objective's methods too, and cannot.
overload(_exp, strict=False, jit_options=INLINED)(lambda x: exp)
overload(_log, strict=False, jit_options=INLINED)(lambda x: log)


@jit.inline
def _log_miss(chance: float) -> float:
    """``log1p(-chance)``, in arithmetic that vectorises."""
    series = -chance * (1 + chance * (1 / 2 + chance * (1 / 3 + chance / 4)))
    return series if chance < 1e-3 else _log(1 - chance) if chance < 1 else _CERTAIN


@jit.inline
def _hit(log_miss: float) -> float:
    """``-expm1(log_miss)``, likewise."""
    series = -log_miss * (1 + log_miss * (1 / 2 + log_miss * (1 / 6 + log_miss / 24)))
    return series if log_miss > -1e-3 else 1 - _exp(log_miss)


@nbopt.objective
class ProbabilisticCoverage(NamedTuple):
    """The objective that :func:`probabilistic_coverage` builds."""

    starts: Indices
    points: Array
    chances: Array
    weights: Floats

    def size(self) -> int:
        return len(self.starts) - 1

    def start(self) -> tuple[Floats, Floats]:
        """Each point's weight times its chance of being missed, and the logarithm of that chance."""
        return self.weights.copy(), np.zeros(len(self.weights))

    def gain(self, state: tuple[Floats, Floats], e: int, old: int, new: int) -> float:
        points, chances = row_of(self.starts, self.points, self.chances, e)
        missed, logs = state
        total = 0.0
        if new == old + 1:
            for entry in range(len(chances)):
                total += missed[column_of(points, entry)] * float(chances[entry])
            return total
        for entry in range(len(chances) if new > old else 0):
            total += missed[column_of(points, entry)] * _hit((new - old) * _log_miss(float(chances[entry])))
        for entry in range(len(chances) if new < old else 0):
            point, change = column_of(points, entry), (old - new) * _log_miss(float(chances[entry]))
            before = logs[point] - change
            total -= self.weights[point] * _exp(before if before < 0 else 0.0) * _hit(change)
        return total

    def move(self, state: tuple[Floats, Floats], e: int, old: int, new: int) -> None:
        points, chances = row_of(self.starts, self.points, self.chances, e)
        missed, logs = state
        for entry in range(len(chances)):
            point = column_of(points, entry)
            moved = logs[point] + (new - old) * _log_miss(float(chances[entry]))
            logs[point] = moved if moved < 0 else 0.0
        for entry in range(len(chances)):
            point = column_of(points, entry)
            missed[point] = self.weights[point] * _exp(logs[point])

    def is_consistent(self, trusted: bool) -> bool:
        m = len(self.weights)
        return (
            is_vector(self.weights, m, at_least=0)
            and is_rows(*self[:3], m, trusted)
            and (trusted or self.chances.max(initial=0) <= 1)
        )

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


def saturated_coverage(similarity: MatrixLike, *, cap: float = 0.1) -> SaturatedCoverage:
    """Build the sum, over the clients, of their total similarity to the chosen items, up to a cap.

    This is Lin and Bilmes's coverage for summaries. A client that has reached its cap rewards no more items.
    An item at level t counts t times. It is monotone and DR-submodular, and a gain takes one pass over the
    item's row.

    Parameters
    ----------
    similarity : array-like or sparse matrix of shape (n_items, n_clients)
        How much each item gives each client, which must not be negative. A float32 or float64 matrix is held
        without a copy, so do not change it while the objective is in use.
    cap : float, default=0.1
        Each client counts up to this share of its total over all the items. For the caps to bind on a dense
        similarity, make it about the share of the items that you choose.

    Returns
    -------
    SaturatedCoverage

    See Also
    --------
    facility_location : Count only each client's best item.

    Examples
    --------
    >>> from nbopt.objectives import saturated_coverage, value
    >>> value(saturated_coverage([[3, 1], [1, 7]], cap=0.5), [1, 0])
    3.0
    """
    cap = checks.number(cap, "cap", above=0, at_most=1)
    matrix = kept_matrix(similarity, "similarity")
    caps = cap * matrix.sum(axis=0, dtype=np.float64)
    return mark_checked(SaturatedCoverage(*row_arrays(matrix), caps), Axis.of(similarity, 0))


def probabilistic_coverage(chances: MatrixLike, *, weights: Labelled | None = None) -> ProbabilisticCoverage:
    """Build the expected weight of the covered points, when each item covers each point by chance.

    It is the sum over the points of ``weight * (1 - prod((1 - chance)**level))``, so an item at level t has t
    independent tries. It is monotone and DR-submodular, and a gain takes one pass over the item's row.

    Parameters
    ----------
    chances : array-like or sparse matrix of shape (n_items, n_points)
        The chance, from 0 to 1, that an item covers a point. A float32 or float64 matrix is held without a
        copy, so do not change it while the objective is in use.
    weights : array-like of shape (n_points,), optional
        The non-negative value of covering each point. By default each counts 1.

    Returns
    -------
    ProbabilisticCoverage

    See Also
    --------
    coverage : The same with chances of 0 and 1.
    nbopt.lattice.maximize : Share a budget of tries among the items.

    Examples
    --------
    >>> from nbopt.objectives import probabilistic_coverage, value
    >>> round(value(probabilistic_coverage([[0.5, 0], [0.5, 1]], weights=[8, 1]), [1, 1]), 12)
    7.0
    """
    matrix = kept_matrix(chances, "chances")
    if (largest := matrix.max()) > 1:
        raise ValueError(f"chances must be at most 1; got {largest:g}")
    objective = ProbabilisticCoverage(*row_arrays(matrix), column_weights(weights, chances, matrix.shape[1]))
    return mark_checked(objective, Axis.of(chances, 0))
