"""The rules of the SGD that needs no tuning, apart from the rows, so that every device shares them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from nbopt._impl.cvar.problem import Solution, Units
from nbopt._types import Floats

FIRST_DISTANCE = 0.3
_STAGES, _EXTRA_STAGES = 4, 3
STREAM_STATS = ("steps", "tau", "mean_excess", "max_distance", "mean_square_gradient", "n_gradients")


class Stage(NamedTuple):
    horizon: int
    first: bool
    on_the_mean: bool
    may_end: bool


def stages(n_steps: int, n_epochs: int | None, regression: bool) -> Iterator[Stage]:
    """Share out the steps. Without a fixed number of epochs, ever longer stages may follow."""
    n_stages = _STAGES if n_steps >= 10 * _STAGES else 1
    for stage in range(n_stages + (0 if n_epochs else _EXTRA_STAGES)):
        horizon = n_steps // n_stages * 2 ** max(stage - n_stages + 1, 0)
        # At zero all of a classifier's losses tie and no row is the tail, so the mean is minimised first.
        on_the_mean = stage == 0 and n_stages > 1 and not regression
        yield Stage(horizon, stage == 0, on_the_mean, stage >= n_stages - 1)


class StageTracker:
    """One model's way through the stages."""

    def __init__(self, units: Units, objective: float, tol: float) -> None:
        self.units, self.tol = units, tol
        self.theta = self._previous = units.start
        self.best = Solution(units.start, objective, 0.0, 0)
        self._max_distance, self._objective = 4 * FIRST_DISTANCE, np.inf

    def begin_stage(self, inverse: Floats | None) -> tuple[Floats, float]:
        """Return a stage's first point and likely distance to the optimum, on axes with this inverse."""
        point, moved = self.theta, self.theta - self._previous
        if inverse is not None:
            point, moved = point @ inverse, moved @ inverse
        self._max_distance = max(float(np.linalg.norm(moved)) / 2, self._max_distance / 4)
        return point, self._max_distance

    def end_stage(self, theta: Floats, objective: float, stage: Stage) -> None:
        if objective < self.best.objective:
            self.best = self.best._replace(theta=theta, objective=objective)
        flat = self.units.within(self.tol / 5, max(self._objective, objective), self.best.objective)
        self.best = self.best._replace(plateaued=flat and stage.horizon >= 100)
        self._previous, self.theta, self._objective = self.theta, theta, objective


class StreamInput(NamedTuple):
    """A stream as it meets its next rows.

    `thetas` are its start, point and mean. `stats` overrides a fresh one. The new rows' shares times
    `weight` are on the scale where the stream's rows average 1.
    """

    thetas: Floats
    stats: dict[str, float]
    tail: float
    batch: int
    weight: float
    n_seen: int
    seed: int


class StreamOutput(NamedTuple):
    """The stream after those rows, and the objective on them of its mean before."""

    thetas: Floats
    stats: dict[str, float]
    objective: float


def first_threshold(quantile: float, cvar: float) -> tuple[float, float]:
    """Tau, just under the quantile so that ties count, and the tail's mean excess over it."""
    mean_excess = cvar - quantile if cvar - quantile > 1e-9 * abs(cvar) else 0.3
    return quantile - 1e-6 * mean_excess, mean_excess


def whitening_sample(units: Units, n_rows: int) -> tuple[float, int]:
    """The tail whose rows `tail_coordinates` should see, and how many of them are enough."""
    size = len(units.penalty)
    return min(max(units.tail, 10 * size / n_rows), 1.0), 50 * size + 2000


def tail_coordinates(units: Units, gram: Floats) -> tuple[Floats, Floats, Floats]:
    """Axes that whiten the worst rows, which have this Gram matrix; their inverse; the penalty along them."""
    metric = units.tail_mass * gram + np.diag(units.tail_mass * units.penalty + units.mean_weight + 0.01)
    penalty, axes = scipy.linalg.eigh(np.diag(units.penalty), metric)
    return np.ascontiguousarray(axes.T), metric @ axes, np.maximum(penalty, 0)
