"""Stochastic gradient descent for the linear models: the published rule, and one without tuning."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._core.progress import Advance, silent, slices
from nbopt._impl.cvar.design import sparse_rows
from nbopt._impl.cvar.dual_bound import lower_bound
from nbopt._impl.cvar.problem import Problem, Solution
from nbopt._impl.cvar.row_kernels import PlainRows, SparseRowsWithOnes
from nbopt._impl.cvar.sgd_kernels import (
    Preconditioner,
    SGDOptions,
    SGDState,
    choose_batch,
    descend,
    new_state,
    published_step_sizes,
    restart,
)
from nbopt._impl.cvar.sgd_losses import MulticlassLoss, ScalarLoss
from nbopt._impl.cvar.sgd_stages import (
    STREAM_STATS,
    StageTracker,
    StreamInput,
    StreamOutput,
    first_threshold,
    stages,
    tail_coordinates,
    whitening_sample,
)
from nbopt._impl.cvar.smooth import solve_smooth
from nbopt._impl.cvar.smooth_kernels import tail_fractions
from nbopt._impl.cvar.whitening import NARROW
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats

NOTHING, NO_AXES = np.empty(0), np.empty((0, 0))


class Published(NamedTuple):
    """The published rule's options, in standard units."""

    step_size: float | None
    radius: float | None
    batch: int


def run(
    loss: Any,
    preconditioner: Preconditioner,
    sgd_options: SGDOptions,
    state: SGDState,
    n_visits: int,
    advance: Advance,
) -> None:
    """Descend in slices of whole batches."""
    for start, stop in slices(n_visits, first=sgd_options.batch * max(2048 // sgd_options.batch, 1)):
        descend(loss, preconditioner, sgd_options, state, stop - start)
        advance(stop - start)


class Descent:
    """A shuffled copy of a problem's rows, as a loss for the kernel, with its preconditioner."""

    def __init__(self, problem: Problem, theta: Floats, z: Floats, seed: int, ranked: bool) -> None:
        design, basis, n_outputs = problem.design, problem.design.basis, len(theta)
        self.order = order = np.random.default_rng(seed).permutation(design.n_rows)
        targets = problem.loss.targets
        rows: PlainRows | SparseRowsWithOnes
        if design.is_sparse and basis.matrix is None:
            rows = SparseRowsWithOnes(sparse_rows(design.X[order], basis.centre))
            scales = np.tile(np.append(basis.scale, basis.bias), n_outputs)
            self.preconditioner = Preconditioner(np.zeros(theta.size), NO_AXES, scales, basis.centre.copy())
        else:
            # Single precision halves the memory traffic. A regression works on the residuals at theta,
            # so that the rounding is small beside them however close the fit is.
            rows = PlainRows(design.dense(order, np.float32))
            origin = np.zeros(theta.size)
            if problem.risk.regression:
                targets, origin = targets - z[:, 0], -theta.ravel()
            self.preconditioner = Preconditioner(origin, NO_AXES, np.ones(theta.size), NOTHING)
        kind, threshold, outputs = problem.loss.kind, problem.loss.threshold, np.zeros(n_outputs)
        self.loss: Any = (
            ScalarLoss(rows, targets[order], kind, threshold, ranked, outputs)
            if n_outputs == 1
            else MulticlassLoss(rows, targets[order], kind, ranked, outputs, outputs.copy())
        )
        uniform = problem.shares.min() == problem.shares.max()
        self.sgd_options = SGDOptions(
            tail=problem.tail,
            mean_weight=problem.mean_weight,
            batch=1,
            horizon=0,
            step_size=0.0,
            tau_step_size=0.0,
            smoothing=0.0,
            radius=np.inf,
            anchor=theta.flatten(),
            lengths=np.ones(theta.size),
            penalty=np.tile(problem.penalty, n_outputs) if problem.risk.l2 else NOTHING,
            weights=NOTHING if uniform else problem.shares[order] * len(order),
        )


def solve_sgd(problem: Problem, n_epochs: int | None, tol: float, seed: int, advance: Advance) -> Solution:
    """Descend in stages. Each starts with tau exact and with coordinates fitted to the current tail."""
    design, theta = problem.design, problem.start
    z = best_z = design.predict(theta)
    descent, state = Descent(problem, theta, z, seed, True), new_state(design.n_rows, theta.size, True, seed)
    rotated = design.basis.matrix is not None and design.size <= NARROW + 1
    batch, n_steps = _schedule(problem, n_epochs, rotated)
    tracker, n_visits = StageTracker(problem, problem.objective(theta, z), tol), 0
    for stage in stages(n_steps, n_epochs, problem.risk.regression):
        preconditioner, sgd_options = (
            descent.preconditioner,
            descent.sgd_options._replace(batch=batch, horizon=stage.horizon),
        )
        if stage.on_the_mean:
            sgd_options = sgd_options._replace(mean_weight=1.0)
        scores, inverse = problem.scores(z), None
        if rotated and not stage.first:
            axes, inverse, penalty = tail_coordinates(problem, _gram_of_worst(problem, scores))
            preconditioner = preconditioner._replace(axes=axes, scales=NOTHING)
            sgd_options = sgd_options._replace(
                penalty=np.tile(penalty, len(theta)) if problem.risk.l2 else NOTHING
            )
        point, max_distance = tracker.begin_stage(inverse)
        restart(state, point.ravel(), *threshold_and_excess(problem, scores), max_distance)
        run(descent.loss, preconditioner, sgd_options, state, stage.horizon * batch, advance)
        n_visits += stage.horizon * batch
        mean = state.mean.reshape(theta.shape)
        theta = mean @ preconditioner.axes if len(preconditioner.axes) else mean.copy()
        z = design.predict(theta)
        tracker.end_stage(theta, problem.objective(theta, z), stage)
        best_z = z if tracker.best.theta is theta else best_z
        if stage.may_end and tracker.best.plateaued:
            break
    return _certified(problem, tracker.best._replace(n_iter=-(-n_visits // design.n_rows)), best_z, tol)


def _schedule(problem: Problem, n_epochs: int | None, rotated: bool) -> tuple[int, int]:
    """Return the batch size and the number of steps."""
    design = problem.design
    n_rows, n_visits = design.n_rows, (n_epochs or 0) * design.n_rows
    # Uneven weights make a batch as noisy as a smaller one.
    thinned = problem.tail / (n_rows * (problem.shares @ problem.shares))
    batch = choose_batch(thinned, n_rows, n_visits, 4.0 * design.size if rotated else 1.0)
    batch = max(batch, min(rows_per_step(problem), n_rows // 50))
    return batch, (n_visits or max(40 * n_rows, 2000 * batch)) // batch


def rows_per_step(problem: Problem) -> int:
    """A step touches every weight, so a batch of sparse rows should hold a few entries for each."""
    design = problem.design
    return int(16 * design.size / design.row_cost) if design.is_sparse and design.basis.matrix is None else 1


def threshold_and_excess(problem: Problem, scores: Floats) -> tuple[float, float]:
    return first_threshold(*upper_tail(scores, problem.shares, problem.tail))


def _gram_of_worst(problem: Problem, scores: Floats) -> Floats:
    tail, n_sampled = whitening_sample(problem, problem.design.n_rows)
    index = np.flatnonzero(scores >= upper_tail(scores, problem.shares, tail)[0])
    index = index[:: max(len(index) // n_sampled, 1)].copy()
    return problem.design.gram(problem.shares[index] / problem.shares[index].sum(), index)


def continue_stream(
    problem: Problem, stream_input: StreamInput, published: Published | None, advance: Advance
) -> StreamOutput:
    """Visit each row once."""
    start, point, mean = stream_input.thetas
    z = problem.design.predict(mean)
    descent = Descent(problem, mean, z, stream_input.seed, not published)
    state = new_state(len(z), mean.size, False, 0)
    batch = published.batch if published else max(stream_input.batch, min(rows_per_step(problem), 100))
    sgd_options = descent.sgd_options._replace(
        tail=stream_input.tail, batch=batch, weights=problem.shares[descent.order] * stream_input.weight
    )
    restart(state, point.ravel(), *threshold_and_excess(problem, problem.scores(z)), 0.0)
    state.start[:], state.mean[:] = start.ravel(), mean.ravel()
    stats, sizes = state.stats[0], {}
    stats["steps"] = stream_input.n_seen / batch
    if published:
        step_size, tau_step_size, _, stats["tau"] = published_settings(problem, z, published, 1)
        sizes = {"step_size": step_size, "tau_step_size": tau_step_size}
        sizes = {name: stream_input.stats.get(name, size) for name, size in sizes.items()}
        sgd_options = sgd_options._replace(step_size=sizes["step_size"], tau_step_size=sizes["tau_step_size"])
    for name in STREAM_STATS:
        stats[name] = stream_input.stats.get(name, stats[name])
    run(descent.loss, descent.preconditioner, sgd_options, state, len(z), advance)
    thetas = np.reshape([state.start, state.point, state.mean], stream_input.thetas.shape)
    return StreamOutput(
        thetas, {name: float(stats[name]) for name in STREAM_STATS} | sizes, problem.objective(mean, z)
    )


def solve_published(
    problem: Problem, n_epochs: int | None, options: Published, tol: float, seed: int, advance: Advance
) -> Solution:
    """Soma and Yoshida's method: a constant step, projection on a ball, and the mean of the iterates."""
    design, theta = problem.design, problem.start
    z = design.predict(theta)
    descent, state = Descent(problem, theta, z, seed, False), new_state(design.n_rows, theta.size, True, seed)
    n_visits = n_epochs * design.n_rows if n_epochs else max(40 * design.n_rows, 100_000)
    n_steps = max(n_visits // options.batch, 1)
    step_size, tau_step_size, radius, tau = published_settings(problem, z, options, n_steps)
    sgd_options = descent.sgd_options._replace(
        batch=options.batch, horizon=n_steps, step_size=step_size, tau_step_size=tau_step_size, radius=radius
    )
    restart(state, theta.ravel(), tau, 0.0, 0.0)
    run(descent.loss, descent.preconditioner, sgd_options, state, n_steps * options.batch, advance)
    theta = state.mean.reshape(theta.shape).copy()
    z = design.predict(theta)
    found = Solution(theta, problem.objective(theta, z), 0.0, -(-n_visits // design.n_rows))
    return _certified(problem, found, z, tol)


def published_settings(
    problem: Problem, z: Floats, options: Published, n_steps: int
) -> tuple[float, float, float, float]:
    """Both step sizes, the radius and a first tau. The paper's constants are estimated at the outputs `z`."""
    losses = problem.losses(z)
    tau, cvar = upper_tail(losses.values, problem.shares, problem.tail)
    in_tail = problem.shares * (losses.values >= tau)
    gradient_norm = np.sqrt(problem.design.size * in_tail @ np.sum(losses.slopes**2, axis=1) / in_tail.sum())
    radius, unit = options.radius or (3.0 if problem.risk.regression else 10.0), max(cvar, 1e-9)
    step_size, tau_step_size = published_step_sizes(problem.tail, n_steps, 2 * radius, unit, gradient_norm)
    if options.step_size:
        step_size, tau_step_size = options.step_size, options.step_size * unit**2
    return float(step_size), float(tau_step_size), radius, tau * (1 - 1e-6)


def _certified(problem: Problem, found: Solution, z: Floats, tol: float) -> Solution:
    """Add a lower bound, from the tail at the solution, whose outputs are `z`.

    Where that is loose, Newton steps look for a better one, at a cost in proportion to the descent's.
    """
    losses, fractions, caps = problem.losses(z), np.zeros(len(z)), problem.caps
    if problem.tail_mass:
        tau, cvar = upper_tail(losses.values, problem.shares, problem.tail)
        width = max(0.05 * (cvar - tau), 1e-9 * cvar, 1e-300)
        tail_fractions(losses.values, fractions + 0.5, caps, problem.tail_mass, width, tau, fractions)
    bound = lower_bound(problem, found.theta, z, problem.mean_weights + caps * fractions, losses.slopes)
    if problem.design.basis.matrix is None or found.theta.size > 1000:
        return found._replace(bound=bound)
    if not problem.within(tol, found.objective, bound):
        n_steps = min(found.n_iter // 2, 30) if len(z) > 20_000 else 30
        bound = max(bound, solve_smooth(problem, found.theta, tol / 4, n_steps, silent).bound)
    return found._replace(bound=bound, plateaued=False)
