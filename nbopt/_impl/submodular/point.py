"""An objective's state at a point, from Python."""

from typing import Any

import numpy as np

from nbopt._core.progress import slices
from nbopt._impl.submodular.point_kernels import NON_FINITE_ITEM, evaluate_steps, new_counters
from nbopt._types import Floats, Indices


class Point:
    """A point that starts at zero, with its state. `counters` is shared with the kernels that move it."""

    def __init__(self, objective: Any, counters: Indices | None = None) -> None:
        self.objective, self.state = objective, objective.start()
        self.x = np.zeros(objective.size(), np.int64)
        self.counters = new_counters() if counters is None else counters

    def gains(self, items: Any, levels: Any = 1) -> Floats:
        """What each item alone would gain by going to its level."""
        return self.evaluate_steps(items, levels, False)

    def move(self, items: Any, levels: Any = 1) -> Floats:
        """Move the items in turn, and return their gains."""
        return self.evaluate_steps(items, levels, True)

    def evaluate_steps(self, items: Any, levels: Any, taken: Any) -> Floats:
        """Find the items' gains in turn, and move those whose step is `taken`."""
        size = len(items)
        items, levels = np.full(size, items, np.int64), np.full(size, levels, np.int64)
        taken, gains = np.full(size, taken, bool), np.empty(size)
        for start, stop in slices(size, first=256):
            part = slice(start, stop)
            steps = items[part], levels[part], taken[part]
            evaluate_steps(self.objective, self.state, self.x, *steps, gains[part], self.counters)
            require_finite_gains(self.counters)
        return gains


def require_finite_gains(counters: Indices) -> None:
    if counters[NON_FINITE_ITEM]:
        raise ValueError(
            f"objective gave a gain that is NaN or infinite, for item {counters[NON_FINITE_ITEM] - 1}"
        )


def value_at(objective: Any, x: Indices) -> float:
    """The value at x, from a fresh state. That needs no removal and carries no earlier rounding error."""
    items = np.flatnonzero(x)
    return float(Point(objective).move(items, x[items]).sum())
