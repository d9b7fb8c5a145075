"""The driver of :func:`nbopt.lattice.maximize`: choosing a rule, and running it and the polish in slices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.errors import warn
from nbopt._core.progress import Advance, slices
from nbopt._impl.lattice import double_greedy_kernels as sweeps
from nbopt._impl.lattice import rule_kernels as rules
from nbopt._impl.submodular.point import Point, require_finite_gains
from nbopt._impl.submodular.point_kernels import N_GAINS, NOISE
from nbopt._impl.submodular.protocol import SUBMODULAR, Given
from nbopt._impl.submodular.witnesses import glance
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Floats, Indices

METHODS = ("auto", "plain", "fast", "bisection", "binary", "hull", "corner")
MOST_PLAIN_BOUND = 10**7
MOST_HULL_BOUND = 2**20
_N_GRID = 4096
# Below this many points in all, a scan of every axis is too cheap to trade for a sampled belief.
_CHEAP_SCAN = 10**7


class Shape(NamedTuple):
    """What holds for an objective within the bounds."""

    submodular: bool
    concave: bool
    cornered: bool


class Run(NamedTuple):
    x: Indices
    value: float
    n_gains: int
    top_is_negative: bool
    converged: bool


def shape_of(given: Given, bounds: Indices) -> Shape:
    declared, binary = given.properties, bool(bounds.max() <= 1)
    cornered = binary or bool(declared & {"convex", "corner"})
    if declared & SUBMODULAR or given.is_built_in:
        submodular = bool(declared & SUBMODULAR) or (binary and "k-submodular" in declared)
        rises = "monotone" in declared and submodular
        return Shape(submodular, binary or "dr" in declared, cornered or rises)
    witness = glance(given.objective, bounds)
    if found := witness("submodular"):
        warn(f"objective is not submodular, so there is no guarantee: {found.reason}")
        return Shape(False, binary, binary)
    if not (concave := witness("dr") is None):
        cornered = bounds.sum(dtype=float) > _CHEAP_SCAN and witness("corner") is None
    return Shape(True, concave, cornered or "monotone" in declared)


def choose_method(method: str, shape: Shape, bounds: Indices) -> str:
    if method == "plain" and bounds.max() > MOST_PLAIN_BOUND:
        raise ValueError(
            f'method="plain" takes a step for each unit, so bounds may be at most {MOST_PLAIN_BOUND:,}; '
            f'got {bounds.max():,}. "fast" takes nearly the same walk in long strides.'
        )
    if method != "auto":
        return method
    return "bisection" if shape.concave else "corner" if shape.cornered else "hull"


def guarantee_of(method: str, shape: Shape, bounds: Indices, eps: float) -> float | None:
    applies = {"hull": bounds.max() <= MOST_HULL_BOUND, "corner": shape.cornered}.get(method, shape.concave)
    if not (shape.submodular and applies):
        return None
    return 1 / (2 + eps) if method == "fast" else 0.5


class Search(NamedTuple):
    objective: Any
    bounds: Indices
    shape: Shape
    method: str
    eps: float
    n_sweeps: int
    tol: float
    seed: int

    def run(self, start: int, advance: Advance) -> Run:
        """Double greedy with the random stream of this start, then the polish."""
        objective, bounds, stream = self.objective, self.bounds, new_stream(self.seed, start)
        lower, rule, value = Point(objective), self._rule(), 0.0
        upper = Point(objective, lower.tally)
        top = upper.move(np.arange(len(bounds)), bounds)
        scans = self.method in ("plain", "hull")
        for first, last in _parts(np.minimum(bounds, MOST_PLAIN_BOUND) if scans else np.ones_like(bounds)):
            value += sweeps.settle(
                objective, rule, lower.state, upper.state, bounds, lower.x, first, last, stream, lower.tally
            )
            require_finite_gains(lower.tally)
            advance(last - first)
        x, converged = lower.x, True
        if self.n_sweeps:
            value, converged = self._polish(x, lower.tally, advance)
        return Run(x, value, int(lower.tally[N_GAINS]), top.sum() < -NOISE * np.abs(top).sum(), converged)

    def _rule(self) -> Any:
        if self.method == "hull":
            size = max(int(self.bounds.max(initial=0, where=self.bounds <= MOST_HULL_BOUND)) + 1, _N_GRID)
            return rules.Hull(np.empty(size), np.empty(size), np.empty(size, np.int64), _N_GRID)
        if self.method == "fast":
            return rules.Fast(self.eps)
        return getattr(rules, self.method.capitalize())()

    def _polish(self, x: Indices, tally: Indices, advance: Advance) -> tuple[float, bool]:
        """Improve `x` in place. Each sweep starts from a fresh state, which holds no old rounding errors."""
        shape, items, gained = self.shape, np.arange(len(x)), np.inf
        search = (
            sweeps.Climb() if shape.concave else sweeps.Ends() if shape.cornered else sweeps.Scan(_N_GRID)
        )
        for sweep in range(self.n_sweeps + 1):
            point = Point(self.objective, tally)
            gains = point.move(items, x)
            if (converged := gained <= self.tol * np.abs(gains).sum()) or sweep == self.n_sweeps:
                break
            gained = 0.0
            for first, last in slices(len(x), first=16):
                gained += sweeps.polish(
                    self.objective, search, point.state, self.bounds, x, first, last, tally
                )
                require_finite_gains(tally)
                advance(last - first)
        return float(gains.sum()), bool(converged)


def _parts(efforts: Indices | Floats) -> Iterator[tuple[int, int]]:
    """Slices of the coordinates, by their shares of the work."""
    ends, first = np.cumsum(efforts + 1), 0
    for _, stop in slices(int(ends[-1]), first=32):
        if (last := int(ends.searchsorted(stop, "right"))) > first:
            yield first, last
            first = last
