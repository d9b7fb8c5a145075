"""The driver of :func:`nbopt.lattice.maximize`: choosing a rule, and running it and the polish in slices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.errors import warn
from nbopt._core.progress import Advance, slices
from nbopt._impl.lattice import double_greedy_kernels as sweeps
from nbopt._impl.lattice import rule_kernels as rules
from nbopt._impl.submodular.point import Point, require_finite_gains
from nbopt._impl.submodular.point_kernels import N_GAINS, RELATIVE_NOISE
from nbopt._impl.submodular.protocol import SUBMODULAR, CheckedObjective
from nbopt._impl.submodular.witnesses import spot_check
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Floats, Indices

METHODS = ("auto", "plain", "fast", "published", "bisection", "binary", "hull", "corner")
MAX_PLAIN_BOUND = 10**7
MAX_HULL_BOUND = 2**20
_N_GRID = 4096
# With fewer levels than this in all, scanning every axis is cheap, so a sampled check for corner optimality
# is not relied on.
_MAX_CHEAP_SCAN = 10**7


class Structure(NamedTuple):
    """What holds for an objective within the bounds.

    `concave` is along each axis. `corner_optimal` means that each axis has its maximum at 0 or at the bound.
    """

    submodular: bool
    concave: bool
    corner_optimal: bool


class RunOutput(NamedTuple):
    x: Indices
    value: float
    n_gains: int
    negative_at_bounds: bool
    converged: bool
    n_iter: int


def infer_structure(checked: CheckedObjective, bounds: Indices) -> Structure:
    declared, binary = checked.properties, bool(bounds.max() <= 1)
    corner_optimal = binary or bool(declared & {"convex", "corner"})
    if declared & SUBMODULAR or checked.is_built_in:
        submodular = bool(declared & SUBMODULAR) or (binary and "k-submodular" in declared)
        is_monotone = "monotone" in declared and submodular
        return Structure(submodular, binary or "dr" in declared, corner_optimal or is_monotone)
    witness = spot_check(checked.objective, bounds)
    if found := witness("submodular"):
        warn(f"objective is not submodular, so there is no guarantee: {found.reason}")
        return Structure(False, binary, binary)
    if not (concave := witness("dr") is None):
        corner_optimal = bounds.sum(dtype=float) > _MAX_CHEAP_SCAN and witness("corner") is None
    return Structure(True, concave, corner_optimal or "monotone" in declared)


def choose_method(method: str, structure: Structure, bounds: Indices) -> str:
    if method == "plain" and bounds.max() > MAX_PLAIN_BOUND:
        raise ValueError(
            f'method="plain" takes a step for each unit, so bounds may be at most {MAX_PLAIN_BOUND:,}; '
            f'got {bounds.max():,}. "fast" simulates nearly the same steps in bulk.'
        )
    if method != "auto":
        return "fast" if method == "published" else method
    return "bisection" if structure.concave else "corner" if structure.corner_optimal else "hull"


def guarantee_of(method: str, structure: Structure, bounds: Indices, eps: float) -> float | None:
    applies = {"hull": bounds.max() <= MAX_HULL_BOUND, "corner": structure.corner_optimal}.get(
        method, structure.concave
    )
    if not (structure.submodular and applies):
        return None
    return 1 / (2 + eps) if method == "fast" else 0.5


class DoubleGreedy(NamedTuple):
    objective: Any
    bounds: Indices
    structure: Structure
    method: str
    eps: float
    n_sweeps: int
    tol: float
    seed: int

    def run(self, start: int, advance: Advance) -> RunOutput:
        """Double greedy with the random stream of this start, then the polish."""
        objective, bounds, stream = self.objective, self.bounds, new_stream(self.seed, start)
        lower, rule, value = Point(objective), self._rule(), 0.0
        upper = Point(objective, lower.counters)
        gains_to_bounds = upper.move(np.arange(len(bounds)), bounds)
        scans = self.method in ("plain", "hull")
        for first, last in _work_slices(
            np.minimum(bounds, MAX_PLAIN_BOUND) if scans else np.ones_like(bounds)
        ):
            value += sweeps.double_greedy_pass(
                objective,
                rule,
                lower.state,
                upper.state,
                bounds,
                lower.x,
                first,
                last,
                stream,
                lower.counters,
            )
            require_finite_gains(lower.counters)
            advance(last - first)
        x, converged, n_iter = lower.x, True, 0
        if self.n_sweeps:
            value, converged, n_iter = self._polish(x, lower.counters, advance)
        negative_at_bounds = gains_to_bounds.sum() < -RELATIVE_NOISE * np.abs(gains_to_bounds).sum()
        return RunOutput(x, value, int(lower.counters[N_GAINS]), negative_at_bounds, converged, n_iter)

    def _rule(self) -> Any:
        if self.method == "hull":
            size = max(int(self.bounds.max(initial=0, where=self.bounds <= MAX_HULL_BOUND)) + 1, _N_GRID)
            return rules.Hull(np.empty(size), np.empty(size), np.empty(size, np.int64), _N_GRID)
        if self.method == "fast":
            return rules.Fast(self.eps)
        return getattr(rules, self.method.capitalize())()

    def _polish(self, x: Indices, counters: Indices, advance: Advance) -> tuple[float, bool, int]:
        """Improve `x` in place by coordinate ascent. Return the value, convergence and the number of sweeps.

        Each sweep starts from a fresh state, so rounding errors do not accumulate.
        """
        structure, items, gained = self.structure, np.arange(len(x)), np.inf
        search = (
            sweeps.ConcaveSearch()
            if structure.concave
            else sweeps.EndpointSearch()
            if structure.corner_optimal
            else sweeps.GridSearch(_N_GRID)
        )
        for sweep in range(self.n_sweeps + 1):
            point = Point(self.objective, counters)
            gains = point.move(items, x)
            if (converged := gained <= self.tol * np.abs(gains).sum()) or sweep == self.n_sweeps:
                break
            gained = 0.0
            for first, last in slices(len(x), first=16):
                gained += sweeps.polish(
                    self.objective, search, point.state, self.bounds, x, first, last, counters
                )
                require_finite_gains(counters)
                advance(last - first)
        return float(gains.sum()), bool(converged), sweep


def _work_slices(work: Indices | Floats) -> Iterator[tuple[int, int]]:
    """Slices of the coordinates, by their shares of the work."""
    ends, first = np.cumsum(work + 1), 0
    for _, stop in slices(int(ends[-1]), first=32):
        if (last := int(ends.searchsorted(stop, "right"))) > first:
            yield first, last
            first = last
