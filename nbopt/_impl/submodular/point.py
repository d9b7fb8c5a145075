"""An objective's state at a point, from Python."""

from typing import Any

import numpy as np

from nbopt._core.progress import slices
from nbopt._impl.submodular.point_kernels import BAD_ITEM, new_tally, walk
from nbopt._types import Floats, Indices


class Point:
    """A point that starts at zero. Its `tally` counts the gains of every kernel that is given it."""

    def __init__(self, objective: Any, tally: Indices | None = None) -> None:
        self.objective, self.state = objective, objective.start()
        self.x = np.zeros(objective.size(), np.int64)
        self.tally = new_tally() if tally is None else tally

    def gains(self, items: Any, levels: Any = 1) -> Floats:
        """What each item alone would gain by going to its level."""
        return self.walk(items, levels, False)

    def move(self, items: Any, levels: Any = 1) -> Floats:
        """Move the items in turn, and return their gains."""
        return self.walk(items, levels, True)

    def walk(self, items: Any, levels: Any, taken: Any) -> Floats:
        """Find the items' gains in turn, and move those whose step is `taken`."""
        size = len(items)
        items, levels = np.full(size, items, np.int64), np.full(size, levels, np.int64)
        taken, gains = np.full(size, taken, bool), np.empty(size)
        for start, stop in slices(size, first=256):
            part = slice(start, stop)
            steps = items[part], levels[part], taken[part]
            walk(self.objective, self.state, self.x, *steps, gains[part], self.tally)
            require_finite_gains(self.tally)
        return gains


def require_finite_gains(tally: Indices) -> None:
    if tally[BAD_ITEM]:
        raise ValueError(f"objective gave a gain that is NaN or infinite, for item {tally[BAD_ITEM] - 1}")


def value_at(objective: Any, x: Indices) -> float:
    """From a fresh state, so that it needs no removal and holds no old rounding errors."""
    items = np.flatnonzero(x)
    return float(Point(objective).move(items, x[items]).sum())
