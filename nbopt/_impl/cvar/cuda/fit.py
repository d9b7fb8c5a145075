"""The SGD that needs no tuning, for many models at once on the GPU."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._compiler.cuda.memory import upload
from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance, progress_bar
from nbopt._impl.cvar.cuda import table_kernels
from nbopt._impl.cvar.cuda.dual_bound import lower_bounds
from nbopt._impl.cvar.cuda.models import DescentState, ModelGroup, Sample, frame_of, order_of_visits
from nbopt._impl.cvar.cuda.sgd_state import RowSchedule
from nbopt._impl.cvar.cuda.table import DeviceRows, measure
from nbopt._impl.cvar.fit import Fit, Fitted, SolveSettings, conclude, constant_baselines
from nbopt._impl.cvar.problem import Risk, Solution, Units, standard_units, standardise_targets
from nbopt._impl.cvar.sgd_kernels import choose_batch
from nbopt._impl.cvar.sgd_stages import (
    STREAM_STATS,
    StageTracker,
    StreamInput,
    StreamOutput,
    stages,
    tail_coordinates,
)
from nbopt._impl.cvar.whitening import NARROW, Moments, whiten_moments
from nbopt._types import Floats

# A step reads this many entries, which hides the cost of its launches, unless that leaves too few steps.
STEP_ENTRIES = 2**26
FEWEST_STEPS = 800
# Models are fitted together up to this many outputs, or more while their scores take little memory.
SHARED_OUTPUTS, SHARED_SCORES = 32, 2**25


def fit(X: Any, y: Floats, shares: Floats, risk: Risk, settings: SolveSettings) -> Fitted:
    if not isinstance(X, DeviceRows):  # a stream keeps its first rows on the host
        X = DeviceRows(upload(X.toarray().ravel() if sparse.issparse(X) else X.ravel()), X.shape[1])
    [fitted] = _fit_models(X, y, shares, [risk], settings)
    return fitted


def path(
    X: DeviceRows, y: Floats, shares: Floats, risks: Sequence[Risk], settings: SolveSettings
) -> list[Fit]:
    return [fitted.fit for fitted in _fit_models(X, y, shares, risks, settings)]


def measure_batch(X: DeviceRows, shares: Floats, intercept: bool, correlations: bool) -> Moments:
    return measure(X, upload(shares * len(shares)), intercept, correlations)


def _fit_models(
    X: DeviceRows, y: Floats, shares: Floats, risks: Sequence[Risk], settings: SolveSettings
) -> Iterator[Fitted]:
    """Fit risks that differ only in their tails and penalties."""
    (n_rows, n_columns), risk = X.shape, risks[0]
    weights, least_share = upload(shares * n_rows), float(shares.min())
    moments = measure(X, weights, settings.intercept, True)
    basis = whiten_moments(moments, settings.intercept)
    moments = moments if n_columns <= NARROW else moments._replace(correlation=None)
    y_centre, y_scale = standardise_targets(y, shares, risk, settings.intercept)
    targets = (y - y_centre) / y_scale
    sample = Sample(X, targets, y_scale, weights, least_share == shares.max(), basis)
    cross = table_kernels.combine(sample.table, sample.rows, upload((shares * targets)[None]))
    units = [
        standard_units(each, basis, y_centre, y_scale, least_share, lambda ridge: cross @ frame_of(ridge))
        for each in risks
    ]
    # Uneven weights make a batch as noisy as a smaller one.
    thinned = min(each.tail for each in units) / (n_rows * float(shares @ shares))
    batch, n_steps = schedule(n_rows, n_columns, thinned, settings.max_epochs)
    together = max(max(SHARED_OUTPUTS, SHARED_SCORES // max(n_rows, n_columns**2)) // risk.n_outputs, 1)
    n_visits = settings.max_epochs and settings.max_epochs * n_rows * -(-len(units) // together)
    with progress_bar(settings.progress, n_visits, "rows") as advance:
        for first in range(0, len(units), together):
            group = ModelGroup(sample, units[first : first + together])
            solutions = _descend_in_stages(group, batch, n_steps, settings, advance)
            for each, found, baselines in zip(
                group.units, solutions, _baselines(group, solutions), strict=True
            ):
                yield Fitted(*conclude(each, found, baselines, "sgd", settings.tol), each, moments)
            del group  # before the next one takes as much memory


def schedule(n_rows: int, n_columns: int, tail: float, n_epochs: int | None) -> tuple[int, int]:
    """Return the batch size and the number of steps. Batches are far longer than on a CPU."""
    least = choose_batch(tail, n_rows, (n_epochs or 0) * n_rows, 1.0)
    n_visits = n_epochs * n_rows if n_epochs else max(40 * n_rows, 2000 * least)
    batch = max(least, min(STEP_ENTRIES // max(n_columns, 32), n_visits // FEWEST_STEPS, n_rows))
    return batch, n_visits // batch


def _descend_in_stages(
    group: ModelGroup, batch: int, n_steps: int, settings: SolveSettings, advance: Advance
) -> list[Solution]:
    n_rows, n_visits = group.sample.n_rows, 0
    evaluation = group.evaluate([units.start for units in group.units])
    trackers = [
        StageTracker(*model, settings.tol) for model in zip(group.units, evaluation.objectives, strict=True)
    ]
    stride, first = order_of_visits(n_rows, settings.seed)
    for stage in stages(n_steps, settings.max_epochs, group.units[0].risk.regression):
        starts, grams = [], [] if stage.first else group.grams_of_worst(evaluation)
        for model, tracker in enumerate(trackers):
            checkpoint()
            axes, inverse, penalty = np.eye(len(tracker.units.penalty)), None, tracker.units.penalty
            if grams:
                axes, inverse, penalty = tail_coordinates(tracker.units, grams[model])
            stats = group.fresh_stats(evaluation, model) | ({"mean_weight": 1.0} if stage.on_the_mean else {})
            point, stats["max_distance"] = tracker.begin_stage(inverse)
            starts.append(DescentState(np.array([point] * 3), axes, penalty, stats))
        row_schedule = RowSchedule(stride, batch, batch, stage.horizon, int(not group.sample.even))
        ends = group.descend(starts, row_schedule, first + n_visits, stage.horizon * batch, advance)
        n_visits += stage.horizon * batch
        thetas = [end.thetas[2] @ end.axes for end in ends]
        evaluation = group.evaluate(thetas)
        for tracker, theta, objective in zip(trackers, thetas, evaluation.objectives, strict=True):
            tracker.end_stage(theta, objective, stage)
        if stage.may_end and all(tracker.best.plateaued for tracker in trackers):
            break
    bounds = lower_bounds(group, [tracker.best.theta for tracker in trackers])
    return [
        tracker.best._replace(bound=bound, n_iter=-(-n_visits // n_rows))
        for tracker, bound in zip(trackers, bounds, strict=True)
    ]


def _baselines(group: ModelGroup, solutions: list[Solution]) -> list[list[tuple[Floats, float]]]:
    """Each model's `constant_baselines`, with their objectives."""
    baselines = [
        constant_baselines(units, found.theta) for units, found in zip(group.units, solutions, strict=True)
    ]
    objectives = [group.evaluate(thetas).objectives for thetas in zip(*baselines, strict=True)]
    return [
        [(theta, found[model]) for theta, found in zip(thetas, objectives, strict=True)]
        for model, thetas in enumerate(baselines)
    ]


def pass_over(
    X: DeviceRows, y: Floats, shares: Floats, units: Units, stream_input: StreamInput, settings: SolveSettings
) -> StreamOutput:
    """Take a stream through its next rows."""
    n_rows, targets = len(y), (y - units.y_centre) / units.y_scale
    sample = Sample(X, targets, units.y_scale, upload(shares * n_rows), False, units.basis)
    group = ModelGroup(sample, [units])
    evaluation = group.evaluate([stream_input.thetas[2]])
    group.losses = group.losses._replace(weights=upload(shares * stream_input.weight))
    stats = (
        group.fresh_stats(evaluation, 0)
        | {"tail": stream_input.tail, "steps": stream_input.n_seen / stream_input.batch}
        | stream_input.stats
    )
    # The rate falls as the root of the steps, so that many can be taken at once and still be stable.
    rows_per_step = stream_input.batch * max(int(math.sqrt(stats["steps"]) / 4), 1)
    stride, first = order_of_visits(n_rows, stream_input.seed)
    row_schedule = RowSchedule(stride, min(rows_per_step, n_rows), stream_input.batch, 0, 1)
    begin = DescentState(stream_input.thetas, np.eye(len(units.penalty)), units.penalty, stats)
    with progress_bar(settings.progress, n_rows, "rows") as advance:
        [end] = group.descend([begin], row_schedule, first, n_rows, advance)
    return StreamOutput(
        end.thetas, {name: end.stats[name] for name in STREAM_STATS}, evaluation.objectives[0]
    )
