"""Learning from a stream in constant memory, for ``partial_fit``.

A stream's first rows are kept and fitted as a table, which gives scales and a start. After that each
row is seen once, by descent in coordinates that follow the running moments of the columns.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core.checks import shares
from nbopt._core.progress import progress_bar
from nbopt._core.storable import storable
from nbopt._solvers.cvar import sgd
from nbopt._solvers.cvar.design import Basis
from nbopt._solvers.cvar.fit import Settings, fit_rows
from nbopt._solvers.cvar.problem import Problem, Risk, scaled_l2
from nbopt._solvers.cvar.whitening import NARROW, Moments, measure, penalise, whiten_moments
from nbopt.kernels._cvar_sgd import new_state, restart
from nbopt.kernels._types import Floats

# The first rows place a regression well, but a classifier only roughly.
_REACH = {True: sgd.FIRST_REACH, False: 1.0}
_CLOCK_FIELDS = ("steps", "tau", "spread", "reach", "power", "heard")


@storable("cvar.FirstRows")
@dataclass(frozen=True)
class FirstRows:
    """A stream that is still too short to go on from."""

    X: Any
    y: Floats
    weights: Floats


@storable("cvar.Stream")
@dataclass(frozen=True)
class Stream:
    """A descent between batches.

    `models` holds the point, the start and the mean of the descent, as rows of coefficients with a
    last column of intercepts in the user's units. `basis` was made at `n_rows_at_basis` rows.
    """

    n_rows: int
    mean_weight: float
    moments: Moments
    y_centre: float
    y_scale: float
    models: Floats
    clock: dict[str, float]
    basis: Basis | None = None
    n_rows_at_basis: int = 0
    basis_l2: float = 0.0


def begin(problem: Problem, theta: Floats, moments: Moments, weights: Floats) -> Stream:
    """Take over from a fit, with steps as short as if its rows had been a stream."""
    model = np.column_stack(problem.coefficients(theta))
    return Stream(
        len(weights), _mean(weights), moments, problem.y_centre, problem.y_scale, np.array([model] * 3), {}
    )


def learn(
    stream: Stream | FirstRows | None, X: Any, y: Floats, weights: Floats, risk: Risk, settings: Settings
) -> tuple[Stream | FirstRows, Floats, float]:
    """Return the stream after these rows, its model, and an objective that the rows gave."""
    if isinstance(stream, Stream):
        return _descend(stream, X, y, weights, risk, settings)
    if stream is not None:
        stacked = sparse.issparse(X) or sparse.issparse(stream.X)
        X = (
            sparse.vstack([sparse.csr_array(stream.X), sparse.csr_array(X)], "csr")
            if stacked
            else np.vstack([stream.X, X])
        )
        y, weights = np.append(stream.y, y), np.append(stream.weights, weights)
    narrow = X.shape[1] <= NARROW
    enough = int(min(max(20 / risk.tail, 20 * X.shape[1], 200), 5000)) if narrow else 200
    solver = "published" if settings.solver == "published" else "sgd"
    quick = settings._replace(solver=solver, max_epochs=None if narrow else 2, tol=np.inf, progress=False)
    fit, problem, theta, moments = fit_rows(X[:enough], y[:enough], shares(weights[:enough]), risk, quick)
    model = np.column_stack([fit.coef, fit.intercept])
    if len(y) < enough:
        return FirstRows(X.copy(), y.copy(), weights.copy()), model, fit.objective
    stream = begin(problem, theta, moments, weights[:enough])
    if len(y) == enough:
        return stream, model, fit.objective
    return _descend(stream, X[enough:], y[enough:], weights[enough:], risk, settings)


def _descend(
    stream: Stream, X: Any, y: Floats, weights: Floats, risk: Risk, settings: Settings
) -> tuple[Stream, Floats, float]:
    row_shares = shares(weights)
    stream = _absorb(stream, X, weights, row_shares, risk, settings.intercept)
    assert stream.basis is not None
    problem = Problem(X, y, row_shares, risk, stream.basis, stream.y_centre, stream.y_scale)
    point, start, mean = (_coordinates(stream, problem, model) for model in stream.models)
    z = problem.design.predict(mean)
    objective = problem.objective(mean, z) * problem.unit
    published, seed = settings.solver == "published", settings.seed + stream.n_rows
    descent = sgd.Descent(problem, mean, z, seed, not published)
    tail = 1.0 if problem.mean_weight == 1 else risk.tail  # a short batch does not thin the stream's tail
    batch = (
        settings.published.batch
        if published
        else max(int(min(4 / tail, 1e9)), min(sgd.rows_per_step(problem), 100))
    )
    relative = row_shares[descent.order] * (len(y) * _mean(weights) / stream.mean_weight)
    plan = descent.plan._replace(tail=tail, batch=batch, weights=relative)
    state = new_state(len(y), mean.size, False, 0)
    restart(
        state, point.ravel(), *sgd.threshold_and_spread(problem, problem.scores(z)), _REACH[risk.regression]
    )
    state.start[:], state.mean[:] = start.ravel(), mean.ravel()
    clock = state.clock[0]
    clock["steps"] = (stream.n_rows - len(y)) / batch
    if published:
        step_size, tau_step_size, _, clock["tau"] = sgd.published_settings(problem, z, settings.published, 1)
        sizes = stream.clock.get("step_size", step_size), stream.clock.get("tau_step_size", tau_step_size)
        plan = plan._replace(step_size=sizes[0], tau_step_size=sizes[1])
    for name in _CLOCK_FIELDS:
        clock[name] = stream.clock.get(name, clock[name])
    with progress_bar(settings.progress, len(y), "rows") as advance:
        sgd.run(descent.loss, descent.chart, plan, state, len(y), advance)
    thetas = (theta.reshape(mean.shape) for theta in (state.point, state.start, state.mean))
    models = np.array([np.column_stack(problem.coefficients(theta)) for theta in thetas])
    if not (np.isfinite(models).all() and np.isfinite(clock["power"])):
        raise ValueError("X or y is so much larger than in earlier batches that the losses overflow")
    saved = {name: float(clock[name]) for name in _CLOCK_FIELDS}
    if published:
        saved |= {"step_size": plan.step_size, "tau_step_size": plan.tau_step_size}
    return replace(stream, models=models, clock=saved), models[2].copy(), objective


def _absorb(
    stream: Stream, X: Any, weights: Floats, row_shares: Floats, risk: Risk, intercept: bool
) -> Stream:
    """Add a batch to the moments, and renew the basis if they have moved away from it."""
    n_rows = stream.n_rows + len(weights)
    added = _mean(weights) * (len(weights) / n_rows)
    mean_weight = stream.mean_weight * (stream.n_rows / n_rows) + added
    batch = measure(X, row_shares, intercept, stream.moments.correlation is not None)
    moments = stream.moments.merged(batch, added / mean_weight)
    l2 = scaled_l2(risk, stream.y_scale)
    jumped = (moments.spread > 1.1 * stream.moments.spread).any()
    stream = replace(stream, n_rows=n_rows, mean_weight=mean_weight, moments=moments)
    if jumped or n_rows > 1.05 * stream.n_rows_at_basis or l2 != stream.basis_l2:
        basis = penalise(whiten_moments(moments, intercept), l2)
        return replace(stream, basis=basis, n_rows_at_basis=n_rows, basis_l2=l2)
    return stream


def _coordinates(stream: Stream, problem: Problem, model: Floats) -> Floats:
    """Invert `Problem.coefficients`."""
    basis, coef = problem.design.basis, model[:, :-1]
    if basis.matrix is None:
        theta = np.divide(coef, basis.scale, out=np.zeros_like(coef), where=basis.scale > 0)
    else:
        theta = np.linalg.lstsq(basis.matrix, (coef / np.where(basis.scale > 0, basis.scale, np.inf)).T)[0].T
    intercept = model[:, -1] + coef @ basis.centre - stream.y_centre
    return np.column_stack([theta, basis.bias * intercept]) / stream.y_scale


def _mean(weights: Floats) -> float:
    return float(weights.max() * np.mean(weights / weights.max()))
