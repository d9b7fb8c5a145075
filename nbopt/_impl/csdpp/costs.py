"""A cost by name or of the user's own, checked before a stream depends on it."""

from numbers import Real
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.objective import prepare, try_method
from nbopt._impl.csdpp.costs_kernels import (
    ACCURACY,
    F1,
    HAMMING,
    RANK,
    Cost,
    evaluate_costs,
    first_non_finite_counts,
)
from nbopt._types import Array, Floats


class RowCost(Protocol):
    """A user's cost, from one row's true and false positives and negatives."""

    def cost(self, tp: int, fp: int, fn: int, tn: int) -> float: ...


CostLike: TypeAlias = Literal["f1", "hamming", "rank", "accuracy"] | RowCost

_KINDS = {"hamming": HAMMING, "rank": RANK, "f1": F1, "accuracy": ACCURACY}


def checked_cost(cost: Any) -> Any:
    if isinstance(cost, str):
        return Cost(_KINDS[checks.option(cost, "cost", _KINDS)])
    cost = prepare(cost, "cost", ("cost",))
    if not isinstance(value := try_method(cost, "cost", 1, 1, 1, 1), Real):
        raise TypeError(f"cost.cost must return one real number; got {value!r}")
    return cost


def require_finite_cost(cost: Any, truth: Any) -> None:
    """Try a user's cost on every prediction for these label sets, so that no batch is left half learned."""
    if isinstance(cost, Cost):
        return
    n_labels = truth.shape[1]
    for n_true in np.flatnonzero(np.bincount(truth.sum(axis=1))).tolist():
        checkpoint()
        tp, fp = first_non_finite_counts(cost, n_true, n_labels - n_true)
        if tp >= 0:
            raise ValueError(
                f"cost is not finite at tp={tp}, fp={fp}, fn={n_true - tp}, tn={n_labels - n_true - fp}. "
                "Give it a value wherever a denominator is 0"
            )


def row_costs(cost: Any, truth: Array, predicted: Array) -> Floats:
    require_finite_cost(cost, truth)
    confusion = [truth & predicted, ~truth & predicted, truth & ~predicted, ~truth & ~predicted]
    return evaluate_costs(cost, np.array([entry.sum(axis=1) for entry in confusion], np.int64))
