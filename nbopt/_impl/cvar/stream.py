"""Learning from a stream in constant memory, for ``partial_fit``.

A stream's first rows are kept and fitted as a table, which gives scales and a start. After that each
row is seen once, by descent in coordinates that follow the running moments of the columns.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core.checks import shares
from nbopt._core.storable import storable
from nbopt._impl.cvar.backends import backend_of
from nbopt._impl.cvar.design import Basis
from nbopt._impl.cvar.fit import Fitted, SolveSettings
from nbopt._impl.cvar.problem import Risk, Units, scaled_l2
from nbopt._impl.cvar.sgd_stages import FIRST_DISTANCE, StreamInput
from nbopt._impl.cvar.whitening import NARROW, Moments, penalise, whiten_moments
from nbopt._types import Floats

# The first rows place a regression well, but a classifier only roughly.
_FIRST_DISTANCES = {True: FIRST_DISTANCE, False: 1.0}


@storable("cvar.FirstRows", "X", "y", "weights")
@dataclass(frozen=True)
class FirstRows:
    """A stream that is still too short to go on from."""

    X: Any
    y: Floats
    weights: Floats

    def followed_by(self, more: "FirstRows") -> "FirstRows":
        parts = [self.X, more.X]
        stacked = any(map(sparse.issparse, parts))
        X = sparse.vstack(list(map(sparse.csr_array, parts)), "csr") if stacked else np.vstack(parts)
        return FirstRows(X, np.append(self.y, more.y), np.append(self.weights, more.weights))


@storable(
    "cvar.Stream",
    "n_rows",
    "mean_weight",
    "moments",
    "y_centre",
    "y_scale",
    "models",
    "stats",
    "basis",
    "n_rows_at_basis",
    "basis_l2",
)
@dataclass(frozen=True)
class Stream:
    """A descent between batches.

    `models` holds the start, the point and the mean of the descent, as rows of coefficients with a
    last column of intercepts in the user's units. `basis` was made at `n_rows_at_basis` rows.
    """

    n_rows: int
    mean_weight: float
    moments: Moments
    y_centre: float
    y_scale: float
    models: Floats
    stats: dict[str, float]
    basis: Basis | None = None
    n_rows_at_basis: int = 0
    basis_l2: float = 0.0


def begin(fitted: Fitted, n_rows: int, mean_weight: float) -> Stream:
    """Take over from a fit, with steps as short as if its rows had been a stream."""
    _, theta, units, moments = fitted
    models = np.array([np.column_stack(units.coefficients(theta))] * 3)
    return Stream(n_rows, mean_weight, moments, units.y_centre, units.y_scale, models, {})


def learn(
    stream: Stream | FirstRows | None, X: Any, y: Floats, weights: Floats, risk: Risk, settings: SolveSettings
) -> tuple[Stream | FirstRows, Floats, float]:
    """Return the stream after these rows, its model, and an objective that the rows gave."""
    if isinstance(stream, Stream):
        return _descend(stream, X, y, weights, risk, settings)
    narrow = X.shape[1] <= NARROW
    enough = int(min(max(20 / risk.tail, 20 * X.shape[1], 200), 5000)) if narrow else 200
    n_taken = max(enough - (len(stream.y) if stream else 0), 1)
    first = FirstRows(X[:n_taken].copy(), y[:n_taken].copy(), weights[:n_taken].copy())
    first = stream.followed_by(first) if stream else first
    solver = "published" if settings.solver == "published" else "sgd"
    quick = settings._replace(solver=solver, max_epochs=None if narrow else 2, tol=np.inf, progress=False)
    fitted = backend_of(settings).fit(first.X, first.y, shares(first.weights), risk, quick)
    model = np.column_stack([fitted.fit.coef, fitted.fit.intercept])
    if len(first.y) < enough:
        return first, model, fitted.fit.objective
    stream = begin(fitted, len(first.y), mean_of(first.weights))
    if len(y) == n_taken:
        return stream, model, fitted.fit.objective
    return _descend(stream, X[n_taken:], y[n_taken:], weights[n_taken:], risk, settings)


def _descend(
    stream: Stream, X: Any, y: Floats, weights: Floats, risk: Risk, settings: SolveSettings
) -> tuple[Stream, Floats, float]:
    backend, row_shares, n_seen = backend_of(settings), shares(weights), stream.n_rows
    batch = backend.measure(X, row_shares, settings.intercept, stream.moments.correlation is not None)
    stream = _absorb(stream, batch, weights, risk, settings.intercept)
    assert stream.basis is not None
    units = Units(risk, stream.basis, stream.y_centre, stream.y_scale, float(row_shares.min()))
    tail = 1.0 if units.mean_weight == 1 else risk.tail  # a short batch does not thin the stream's tail
    stream_input = StreamInput(
        thetas=np.array([_coordinates(units, model) for model in stream.models]),
        stats={"max_distance": _FIRST_DISTANCES[risk.regression]} | stream.stats,
        tail=tail,
        batch=int(min(4 / tail, 1e9)),
        weight=len(y) * mean_of(weights) / stream.mean_weight,
        n_seen=n_seen,
        seed=settings.seed + stream.n_rows,
    )
    thetas, stats, objective = backend.pass_over(X, y, row_shares, units, stream_input, settings)
    models = np.array([np.column_stack(units.coefficients(theta)) for theta in thetas])
    if not (np.isfinite(models).all() and np.isfinite(stats["mean_square_gradient"])):
        raise ValueError("X or y is so much larger than in earlier batches that the losses overflow")
    return replace(stream, models=models, stats=stats), models[2].copy(), objective * units.unit


def _absorb(stream: Stream, batch: Moments, weights: Floats, risk: Risk, intercept: bool) -> Stream:
    """Add a batch to the moments, and renew the basis if they have moved away from it."""
    n_rows = stream.n_rows + len(weights)
    added = mean_of(weights) * (len(weights) / n_rows)
    mean_weight = stream.mean_weight * (stream.n_rows / n_rows) + added
    moments = stream.moments.merged(batch, added / mean_weight)
    l2 = scaled_l2(risk, stream.y_scale)
    jumped = (moments.spread > 1.1 * stream.moments.spread).any()
    stream = replace(stream, n_rows=n_rows, mean_weight=mean_weight, moments=moments)
    if jumped or n_rows > 1.05 * stream.n_rows_at_basis or l2 != stream.basis_l2:
        basis = penalise(whiten_moments(moments, intercept), l2)
        return replace(stream, basis=basis, n_rows_at_basis=n_rows, basis_l2=l2)
    return stream


def _coordinates(units: Units, model: Floats) -> Floats:
    """Invert `Units.coefficients`."""
    basis, coef = units.basis, model[:, :-1]
    if basis.matrix is None:
        theta = np.divide(coef, basis.scale, out=np.zeros_like(coef), where=basis.scale > 0)
    else:
        theta = np.linalg.lstsq(basis.matrix, (coef / np.where(basis.scale > 0, basis.scale, np.inf)).T)[0].T
    intercept = model[:, -1] + coef @ basis.centre - units.y_centre
    return np.column_stack([theta, basis.bias * intercept]) / units.y_scale


def mean_of(weights: Floats) -> float:
    return float(weights.max() * np.mean(weights / weights.max()))
