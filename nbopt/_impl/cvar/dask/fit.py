"""A linear fit on a chunked table, in few passes.

A pass adds up the rounded objective's gradient at one point, and draws a sample that is dense near the kinks.
The driver minimises a stand-in that it makes from both. The same sums give the certificate.
"""

from functools import partial
from typing import Any

import numpy as np

from nbopt._core import checks
from nbopt._core.dask.chunks import persist
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar, silent
from nbopt._impl.cvar import stream
from nbopt._impl.cvar.backends import engine_of
from nbopt._impl.cvar.base import CVaRModel, Data
from nbopt._impl.cvar.dask import sample as sampling
from nbopt._impl.cvar.dask import sums as summing
from nbopt._impl.cvar.dask.sample import Plan, Sample
from nbopt._impl.cvar.dask.sums import Point, Sums, Tangents
from nbopt._impl.cvar.dask.surrogate import StandIn
from nbopt._impl.cvar.dask.table import Summary, Table, blocks
from nbopt._impl.cvar.design import Basis, Design
from nbopt._impl.cvar.fit import Fit, Fitted, Settings, conclude, constant_rivals
from nbopt._impl.cvar.loss_kernels import LOGISTIC, SQUARED
from nbopt._impl.cvar.problem import Problem, Risk, Solution, Units, standard_units, standardise_targets
from nbopt._impl.cvar.smooth import NARROWING, Rounded, solve_smooth
from nbopt._impl.cvar.whitening import NARROW, decorrelating_basis
from nbopt._numeric.linear_algebra import factorise
from nbopt._types import Array, Floats

# Passes without progress, after which rounding must be what holds the gap open.
_PATIENCE = 10


def fit(
    model: CVaRModel, X: Any, y: Any, sample_weight: Any, settings: Settings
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
            X, y, weights = table.fetch()
            fitted = engine_of(settings).fit(
                X, y, checks.shares(weights), risk, settings._replace(progress=False)
            )
        else:
            fitted = _Search(table, summary, risk, quota, settings).run()
    return fitted.fit, stream.begin(fitted, summary.n_rows, summary.weight / summary.n_rows)


class _Search:
    def __init__(self, table: Table, summary: Summary, risk: Risk, quota: int, settings: Settings) -> None:
        self.table, self.summary, self.quota, self.settings = table, summary, quota, settings
        basis = decorrelating_basis(summary.X, settings.intercept, partial(table.gram, summary.weight))
        two_targets = summary.y.centre + summary.y.spread * [-1, 1]  # with the moments of all
        centre, scale = standardise_targets(two_targets, np.full(2, 0.5), risk, settings.intercept)
        plan = sampling.first_plan(quota, summary.n_rows)
        surveyed = table.map(partial(_survey, summary, basis, centre, scale, plan))
        self.pulls, drawn = persist(surveyed.map(partial(_part, 0)), surveyed.map(partial(_part, 1)))
        cross, self.sample = drawn.reduce(partial(_merge, sum, plan))

        def correlate(ridge: Basis) -> Floats:
            return np.hstack([ridge.pull(cross[:, :-1]), cross[:, -1:]])

        self.units = standard_units(
            risk, basis, centre, scale, summary.least_weight / summary.weight, correlate
        )

    def run(self) -> Fitted:
        units, found, moments = self.units, self._descend(), self.summary.X
        rivals = [(theta, self._constant_objective(theta)) for theta in constant_rivals(units, found.theta)]
        moments = moments if self.table.n_columns <= NARROW else moments._replace(correlation=None)
        return Fitted(*conclude(units, found, rivals, "smooth", self.settings.tol), units, moments)

    def _descend(self) -> Solution:
        units, tol, point = self.units, self.settings.tol, self._start()
        best, upper, bound = Solution(point.theta, np.inf, 0.0, 0), np.inf, 0.0
        reach, previous, least_slack, last_progress = np.inf, (point.theta, np.inf), np.inf, 0
        for n_iter in range(1, self.settings.max_iter + 1):
            sums = self._scan(point, n_iter)
            stand_in = StandIn(self.sample.problem(units, self.summary.weight), point, sums)
            allowed = tol * max(stand_in.objective, units.smallest_objective)
            step, slack = self._levelling(stand_in, sums)
            if slack < least_slack / 2 or stand_in.upper < upper - max(allowed, 1e-12 * stand_in.upper):
                least_slack, last_progress = min(slack, least_slack), n_iter
            if stand_in.upper < upper:
                best, upper = best._replace(theta=point.theta, objective=stand_in.objective), stand_in.upper
            last = n_iter in (self.settings.max_iter, last_progress + _PATIENCE)
            found = self._tangents(point, sums, step, may_pass=last or slack <= allowed)
            bound = max(bound, summing.bound_from(units, point.theta, found, sums.spent, upper))
            if last or units.within(tol, upper, bound):
                break
            worse = stand_in.objective > previous[1] + allowed
            reach = float(np.linalg.norm(point.theta - previous[0])) / 2 if worse else 4 * reach
            reach = min(max(reach, 1e-9), 10 * (1 + float(np.linalg.norm(point.theta - units.start))))
            previous, point = (point.theta, stand_in.objective), stand_in.minimise(reach, max(allowed, 1e-13))
        return best._replace(bound=bound, n_iter=n_iter)

    def _start(self) -> Point:
        """Least squares, or for a classifier a rough fit of the first sample."""
        problem = self.sample.problem(self.units, self.summary.weight)
        problem.shares, theta = checks.shares(problem.shares), problem.start
        if not problem.risk.regression:
            theta = solve_smooth(problem, theta, 1e-2, 8, silent).theta
        z = problem.design.predict(theta)
        rounded = Rounded.widely(problem, z)
        edge, rounded.width = rounded.tau, rounded.width / NARROWING**2
        rounded.at(z)
        return Point(theta, rounded.tau, rounded.width, edge)

    def _scan(self, point: Point, seed: int) -> Sums:
        """Make a pass, and replace the sample."""
        problem = self.sample.problem(self.units, self.summary.weight)
        z, rows = summing.rows_at(problem, point)
        strata = sampling.strata_at(problem, z, point.edge, rows.weights, self.sample.pulls)
        plan = sampling.next_plan(self.quota, self.sample, strata, rows.weights, seed)
        scanned = self.table.map(partial(_scan, self.units, self.summary.weight, point, plan), self.pulls)
        sums, self.sample = scanned.reduce(partial(_merge, summing.merge_sums, plan))
        return sums

    def _levelling(self, stand_in: StandIn, sums: Sums) -> tuple[Floats | None, float]:
        """The step that cancels the gradient of one output, and about the gap that it would leave."""
        units, gradient, theta = self.units, stand_in.gradient, stand_in.point.theta
        slack = stand_in.upper - sums.tangents.values.sum() - float(np.sum(units.penalty * theta**2)) / 2
        slack += max(sums.spent / units.budget - 1, 0) * stand_in.upper if units.budget else 0.0
        if len(theta) > 1:
            return None, slack + float(np.linalg.norm(gradient))
        step = factorise(sums.gram + np.diag(units.penalty))(gradient[0])[None]
        slack += float(np.vdot(gradient, step)) / 2
        if units.risk.kind not in (SQUARED, LOGISTIC):  # slopes at their limit overshoot it
            slack += float(np.linalg.norm(step)) * stand_in.upper
        return step, slack

    def _tangents(self, point: Point, sums: Sums, step: Floats | None, *, may_pass: bool) -> Tangents:
        if step is not None and self.units.risk.kind == SQUARED:
            return summing.level_squares(sums, step)
        if step is None or not may_pass:
            return sums.tangents
        levelled = self.table.map(partial(_level, self.units, self.summary.weight, point, step))
        return levelled.reduce(summing.merge_tangents)

    def _constant_objective(self, theta: Floats) -> float:
        """Without slopes, a class's rows are as one."""
        assert self.table.classes is not None
        _, targets, _, weights = self.table.classes
        X = np.tile(self.units.basis.centre, (len(targets), 1))
        return Problem(X, targets, checks.shares(weights), self.units).objective_at(theta)


def _survey(
    summary: Summary, basis: Basis, centre: float, scale: float, plan: Plan, k: int, chunk: Data
) -> tuple[Array, tuple[Floats, Sample]]:
    """Return the rows' pulls, which stay on the worker; their products with y; and a first sample."""
    pulls, parts = sampling.measure_pulls(chunk, basis, summary.weight / summary.n_rows), []
    centring, lots = basis._replace(scale=np.ones_like(basis.scale), matrix=None), plan.lots(k)
    for rows, data in blocks(chunk):
        factors = data.weights / summary.weight * ((data.y - centre) / scale)
        drawn = sampling.draw(plan, lots, data, pulls[rows], sampling.strata_by_pull(pulls[rows]))
        parts.append((Design(data.X, centring).combine(factors[:, None]), drawn))
    return pulls, _merge(sum, plan, parts)


def _part(index: int, k: int, pair: tuple[Any, Any] | None) -> Any:
    return None if pair is None else pair[index]


def _scan(
    units: Units, weight: float, point: Point, plan: Plan, k: int, chunk: Data, pulls: Array
) -> tuple[Sums, Sample]:
    parts, lots = [], plan.lots(k)
    for rows, data in blocks(chunk):
        problem = Problem(data.X, data.y, data.weights / weight, units)
        z, state = summing.rows_at(problem, point)
        strata = sampling.strata_at(problem, z, point.edge, state.weights, pulls[rows])
        sums = summing.add_up(problem, point.edge, z, state, gram=True)
        parts.append((sums, sampling.draw(plan, lots, data, pulls[rows], strata)))
    return _merge(summing.merge_sums, plan, parts)


def _level(units: Units, weight: float, point: Point, step: Floats, k: int, chunk: Data) -> Tangents:
    problems = (Problem(X, y, weights / weight, units) for _, (X, y, weights) in blocks(chunk))
    return summing.merge_tangents(
        [summing.tangents_at(each, *summing.rows_at(each, point), step) for each in problems]
    )


def _merge(add: Any, plan: Plan, parts: list[tuple[Any, Sample]]) -> tuple[Any, Sample]:
    sums, samples = zip(*parts, strict=True)
    return add(list(sums)), sampling.merge_samples(plan, list(samples))
