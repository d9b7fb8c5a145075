"""A linear fit on a chunked table, in few passes.

A pass adds up the smoothed objective's gradient at one point, and draws a sample that is dense near the
kinks. The driver minimises a surrogate that it makes from both. The same sums give the certificate.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nbopt._core import checks
from nbopt._core.dask.chunks import persist
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar, silent
from nbopt._impl.cvar import stream
from nbopt._impl.cvar.backends import backend_of
from nbopt._impl.cvar.base import CVaRModel, Data
from nbopt._impl.cvar.dask import sample as sampling
from nbopt._impl.cvar.dask import sums as summing
from nbopt._impl.cvar.dask.sample import Sample, SamplingPlan
from nbopt._impl.cvar.dask.sums import Point, Sums, Tangents
from nbopt._impl.cvar.dask.surrogate import Surrogate
from nbopt._impl.cvar.dask.table import Summary, Table, blocks
from nbopt._impl.cvar.design import Basis, Design
from nbopt._impl.cvar.fit import Fit, Fitted, SolveSettings, conclude, constant_baselines
from nbopt._impl.cvar.loss_kernels import LOGISTIC, SQUARED
from nbopt._impl.cvar.problem import Problem, Risk, Solution, Units, standard_units, standardise_targets
from nbopt._impl.cvar.smooth import NARROWING, SmoothedObjective, solve_smooth
from nbopt._impl.cvar.whitening import NARROW, decorrelating_basis
from nbopt._numeric.linear_algebra import factorise
from nbopt._types import Array, Floats

# Passes without progress, after which rounding must be what holds the gap open.
_PATIENCE = 10


def fit(
    model: CVaRModel,
    settle: Callable[[Risk, Callable[[int], Data], SolveSettings], Risk],
    X: Any,
    y: Any,
    sample_weight: Any,
    settings: SolveSettings,
) -> tuple[Fit, stream.Stream]:
    with progress_bar(settings.progress, None, "passes") as advance:
        table = Table(model, X, y, sample_weight, advance)
        risk, width = model._risk(), table.n_columns + 1
        quota = sampling.quota_for(risk.n_outputs * width)
        most_rows = sampling.QUOTAS_IN_ALL * quota
        require_memory(
            24 * most_rows * width,
            f"A working set for {risk.n_outputs} x {width} weights",
            "Use fewer columns.",
        )
        summary = table.summarise(settings.intercept)
        if summary.n_rows <= most_rows:  # the working set would hold them all
            X, y, weights = data = table.fetch()
            risk = settle(risk, data.sample, settings)
            fitted = backend_of(settings).fit(
                X, y, checks.shares(weights), risk, settings._replace(progress=False)
            )
        else:
            risk = settle(risk, lambda n_rows: table.fetch(min(n_rows, most_rows) / summary.n_rows), settings)
            fitted = _ChunkedSolver(table, summary, risk, quota, settings).run()
    return fitted.fit, stream.begin(fitted, summary.n_rows, summary.weight / summary.n_rows)


class _ChunkedSolver:
    def __init__(
        self, table: Table, summary: Summary, risk: Risk, quota: int, settings: SolveSettings
    ) -> None:
        self.table, self.summary, self.quota, self.settings = table, summary, quota, settings
        basis = decorrelating_basis(summary.X, settings.intercept, partial(table.gram, summary.weight))
        two_targets = summary.y.centre + summary.y.spread * [-1, 1]  # with the moments of all
        centre, scale = standardise_targets(two_targets, np.full(2, 0.5), risk, settings.intercept)
        plan = sampling.first_plan(quota, summary.n_rows)
        first_pass = table.map(partial(_first_pass, summary, basis, centre, scale, plan))
        self.leverages, drawn = persist(first_pass.map(partial(_part, 0)), first_pass.map(partial(_part, 1)))
        cross, self.sample = drawn.reduce(partial(_merge, sum, plan))

        def correlate(ridge: Basis) -> Floats:
            return np.hstack([ridge.pull_back(cross[:, :-1]), cross[:, -1:]])

        self.units = standard_units(
            risk, basis, centre, scale, summary.least_weight / summary.weight, correlate
        )

    def run(self) -> Fitted:
        units, found, moments = self.units, self._descend(), self.summary.X
        baselines = [
            (theta, self._constant_objective(theta)) for theta in constant_baselines(units, found.theta)
        ]
        moments = moments if self.table.n_columns <= NARROW else moments._replace(correlation=None)
        return Fitted(*conclude(units, found, baselines, "smooth", self.settings.tol), units, moments)

    def _descend(self) -> Solution:
        units, tol, point = self.units, self.settings.tol, self._start()
        best, upper, bound = Solution(point.theta, np.inf, 0.0, 0), np.inf, 0.0
        trust_radius, previous, least_expected_gap, last_progress = np.inf, (point.theta, np.inf), np.inf, 0
        for n_iter in range(1, self.settings.max_iter + 1):
            sums = self._gradient_pass(point, n_iter)
            surrogate = Surrogate(self.sample.problem(units, self.summary.weight), point, sums)
            allowed = tol * max(surrogate.objective, units.smallest_objective)
            step, expected_gap = self._dual_correction(surrogate, sums)
            if expected_gap < least_expected_gap / 2 or surrogate.upper < upper - max(
                allowed, 1e-12 * surrogate.upper
            ):
                least_expected_gap, last_progress = min(expected_gap, least_expected_gap), n_iter
            if surrogate.upper < upper:
                best, upper = best._replace(theta=point.theta, objective=surrogate.objective), surrogate.upper
            last = n_iter in (self.settings.max_iter, last_progress + _PATIENCE)
            found = self._tangents(point, sums, step, may_pass=last or expected_gap <= allowed)
            bound = max(bound, summing.bound_from(units, point.theta, found, sums.smoothed_mass, upper))
            if last or units.within(tol, upper, bound):
                break
            worse = surrogate.objective > previous[1] + allowed
            trust_radius = float(np.linalg.norm(point.theta - previous[0])) / 2 if worse else 4 * trust_radius
            trust_radius = min(
                max(trust_radius, 1e-9), 10 * (1 + float(np.linalg.norm(point.theta - units.start)))
            )
            previous, point = (
                (point.theta, surrogate.objective),
                surrogate.minimise(trust_radius, max(allowed, 1e-13)),
            )
        return best._replace(bound=bound, n_iter=n_iter)

    def _start(self) -> Point:
        """Least squares, or for a classifier a rough fit of the first sample."""
        problem = self.sample.problem(self.units, self.summary.weight)
        problem.shares, theta = checks.shares(problem.shares), problem.start
        if not problem.risk.regression:
            theta = solve_smooth(problem, theta, 1e-2, 8, silent).theta
        z = problem.design.predict(theta)
        smoothed = SmoothedObjective.initial(problem, z)
        edge, smoothed.width = smoothed.tau, smoothed.width / NARROWING**2
        smoothed.at(z)
        return Point(theta, smoothed.tau, smoothed.width, edge)

    def _gradient_pass(self, point: Point, seed: int) -> Sums:
        """Make a pass, and replace the sample."""
        problem = self.sample.problem(self.units, self.summary.weight)
        z, rows = summing.rows_at(problem, point)
        strata = sampling.strata_at(problem, z, point.edge, rows.weights, self.sample.leverages)
        plan = sampling.next_plan(self.quota, self.sample, strata, rows.weights, seed)
        passed = self.table.map(
            partial(_gradient_pass, self.units, self.summary.weight, point, plan), self.leverages
        )
        sums, self.sample = passed.reduce(partial(_merge, summing.merge_sums, plan))
        return sums

    def _dual_correction(self, surrogate: Surrogate, sums: Sums) -> tuple[Floats | None, float]:
        """The step that cancels the gradient of one output, and about the gap that it would leave."""
        units, gradient, theta = self.units, surrogate.gradient, surrogate.point.theta
        expected_gap = (
            surrogate.upper - sums.tangents.values.sum() - float(np.sum(units.penalty * theta**2)) / 2
        )
        expected_gap += (
            max(sums.smoothed_mass / units.tail_mass - 1, 0) * surrogate.upper if units.tail_mass else 0.0
        )
        if len(theta) > 1:
            return None, expected_gap + float(np.linalg.norm(gradient))
        step = factorise(sums.gram + np.diag(units.penalty))(gradient[0])[None]
        expected_gap += float(np.vdot(gradient, step)) / 2
        if units.risk.kind not in (SQUARED, LOGISTIC):  # slopes at their limit overshoot it
            expected_gap += float(np.linalg.norm(step)) * surrogate.upper
        return step, expected_gap

    def _tangents(self, point: Point, sums: Sums, step: Floats | None, *, may_pass: bool) -> Tangents:
        if step is not None and self.units.risk.kind == SQUARED:
            return summing.corrected_for_squares(sums, step)
        if step is None or not may_pass:
            return sums.tangents
        corrected = self.table.map(partial(_corrected_tangents, self.units, self.summary.weight, point, step))
        return corrected.reduce(summing.merge_tangents)

    def _constant_objective(self, theta: Floats) -> float:
        """Without slopes, a class's rows are as one."""
        assert self.table.classes is not None
        _, targets, _, weights = self.table.classes
        X = np.tile(self.units.basis.centre, (len(targets), 1))
        return Problem(X, targets, checks.shares(weights), self.units).objective_at(theta)


def _first_pass(
    summary: Summary, basis: Basis, centre: float, scale: float, plan: SamplingPlan, k: int, chunk: Data
) -> tuple[Array, tuple[Floats, Sample]]:
    """Return the rows' leverages, which stay on the worker; their products with y; and a first sample."""
    leverages, parts = sampling.measure_leverages(chunk, basis, summary.weight / summary.n_rows), []
    centring, priorities = basis._replace(scale=np.ones_like(basis.scale), matrix=None), plan.priorities(k)
    for rows, data in blocks(chunk):
        factors = data.weights / summary.weight * ((data.y - centre) / scale)
        drawn = sampling.draw(
            plan, priorities, data, leverages[rows], sampling.strata_by_leverage(leverages[rows])
        )
        parts.append((Design(data.X, centring).combine(factors[:, None]), drawn))
    return leverages, _merge(sum, plan, parts)


def _part(index: int, k: int, pair: tuple[Any, Any] | None) -> Any:
    return None if pair is None else pair[index]


def _gradient_pass(
    units: Units, weight: float, point: Point, plan: SamplingPlan, k: int, chunk: Data, leverages: Array
) -> tuple[Sums, Sample]:
    parts, priorities = [], plan.priorities(k)
    for rows, data in blocks(chunk):
        problem = Problem(data.X, data.y, data.weights / weight, units)
        z, state = summing.rows_at(problem, point)
        strata = sampling.strata_at(problem, z, point.edge, state.weights, leverages[rows])
        sums = summing.add_up(problem, point.edge, z, state, gram=True)
        parts.append((sums, sampling.draw(plan, priorities, data, leverages[rows], strata)))
    return _merge(summing.merge_sums, plan, parts)


def _corrected_tangents(
    units: Units, weight: float, point: Point, step: Floats, k: int, chunk: Data
) -> Tangents:
    problems = (Problem(X, y, weights / weight, units) for _, (X, y, weights) in blocks(chunk))
    return summing.merge_tangents(
        [summing.tangents_at(each, *summing.rows_at(each, point), step) for each in problems]
    )


def _merge(add: Any, plan: SamplingPlan, parts: list[tuple[Any, Sample]]) -> tuple[Any, Sample]:
    sums, samples = zip(*parts, strict=True)
    return add(list(sums)), sampling.merge_samples(plan, list(samples))
