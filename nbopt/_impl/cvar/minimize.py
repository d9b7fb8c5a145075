"""The drivers of :func:`nbopt.cvar.minimize`, which run a user's loss in slices."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from nbopt._core.memory import require_memory
from nbopt._core.objective import prepare, try_method
from nbopt._core.progress import progress_bar, slices
from nbopt._impl.cvar import minimize_kernels as stages
from nbopt._impl.cvar.minimize_kernels import Search
from nbopt._impl.cvar.sgd import NO_AXES, NOTHING, Published, run
from nbopt._impl.cvar.sgd_kernels import (
    Preconditioner,
    SGDOptions,
    new_state,
    project,
    published_step_sizes,
    restart,
)
from nbopt._types import Floats

_EXTRA_STAGES = 10


def checked_loss(loss: Any, w0: Floats) -> tuple[Any, Floats]:
    """Try each method on the first and last rows. Return the loss, and the start that it allows."""
    loss = prepare(loss, "loss", ("size", "loss", "add_gradient"))
    n_rows, start = try_method(loss, "size"), w0.copy()
    if not isinstance(n_rows, Integral):
        raise TypeError(f"loss.size() must return an integer; got {n_rows!r}")
    if n_rows < 1:
        raise ValueError(f"loss.size() must be at least 1; got {n_rows}")
    require_memory(40 * int(n_rows), f"A loss of {n_rows} rows", "Let each row stand for several.")
    if hasattr(loss, "project") and try_method(loss, "project", w0.copy()) is not None:
        raise TypeError("loss.project must change w in place and return nothing")
    project(loss, start)
    for row in (0, int(n_rows) - 1):
        value = try_method(loss, "loss", start.copy(), row)
        if not isinstance(value, Real):
            raise TypeError(f"loss.loss must return one real number; got {value!r}")
        if try_method(loss, "add_gradient", start.copy(), row, 1.0, np.zeros(len(w0))) is not None:
            raise TypeError("loss.add_gradient must add to `out` in place and return nothing")
    return loss, start


def begin(loss: Any, w0: Floats, start: Floats, tail: float, smoothing: float, radius: float) -> Search:
    search = stages.new_search(w0.copy(), int(loss.size()), tail, smoothing, radius)
    if not stages.keep_if_best(search, start, losses := _losses(loss, start)):
        row = np.isfinite(losses).argmin()
        raise ValueError(f"loss.loss is not finite at w0: row {row} gives {losses[row]}")
    return search


def descend_in_stages(
    loss: Any, search: Search, n_epochs: int | None, tol: float, seed: int, progress: bool
) -> tuple[float, bool]:
    """Improve `search` in place. Return the epochs spent, and whether the CVaR has stopped falling.

    With `n_epochs`, this takes the same steps as `nbopt.kernels.cvar.minimize`.
    """
    n_rows, size, projects = len(search.losses), len(search.w), hasattr(loss, "project")
    batch, n_stages, n_steps = stages.schedule(search, n_epochs or 0)
    state, record = new_state(n_rows, size, True, seed), search.record[0]
    with progress_bar(progress, n_stages * n_steps * batch if n_epochs else None, "rows") as advance:
        for stage in range(n_stages + (0 if n_epochs else _EXTRA_STAGES)):
            before = float(record["cvar"])
            moments = _gradient_moments(loss, search, size <= stages.MOST_ROTATED and not projects)
            preconditioner, sgd_options = stages.begin_stage(
                search, moments, projects, stage, batch, n_steps, state
            )
            run(loss, preconditioner, sgd_options, state, batch * n_steps, advance)
            w = stages.weights_at(loss, preconditioner, state.mean)
            finite = stages.keep_if_best(search, w, _losses(loss, w))
            plateaued = finite and stages.plateaued(search, before, tol)
            if plateaued and stage >= n_stages - 1:
                break
    if not finite and record["cvar"] == record["first"]:
        raise ValueError("loss is not finite anywhere that the descent went; bound w by project() or radius")
    return (stage + 1) * n_steps * batch / n_rows, bool(plateaued)


def descend_as_published(
    loss: Any, search: Search, n_epochs: int | None, options: Published, seed: int, progress: bool
) -> tuple[Floats, Floats, float]:
    """Return the published method's weights, their losses and the epochs spent.

    That is the mean of the iterates, or with smoothing one of them at random.
    """
    n_rows, size, record = len(search.losses), len(search.w), search.record[0]
    n_steps = max((n_epochs * n_rows if n_epochs else max(40 * n_rows, 100_000)) // options.batch, 1)
    sizes = (options.step_size or 0.0,) * 2
    if not options.step_size:
        diameter = 2 * (options.radius or max(float(np.linalg.norm(search.w)), 1.0))
        unit = max(abs(record["cvar"]), record["mean_excess"]) or 1.0
        norm = np.sqrt(_gradient_moments(loss, search, False).sum())
        sizes = published_step_sizes(search.tail, n_steps, diameter, unit, norm)
    preconditioner, state = (
        Preconditioner(search.origin, NO_AXES, np.ones(size), NOTHING),
        new_state(n_rows, size, True, seed),
    )
    sgd_options = SGDOptions(
        search.tail,
        0.0,
        options.batch,
        n_steps,
        float(sizes[0]),
        float(sizes[1]),
        search.smoothing,
        search.radius,
        np.zeros(size),
        np.ones(size),
        NOTHING,
        NOTHING,
    )
    restart(state, search.w - search.origin, float(record["tau"]), 0.0, 0.0)
    if search.smoothing:  # later iterates would go unused
        n_steps = int(np.random.default_rng(seed).integers(1, n_steps + 1))
    with progress_bar(progress, n_steps * options.batch, "rows") as advance:
        run(loss, preconditioner, sgd_options, state, n_steps * options.batch, advance)
    w = stages.weights_at(loss, preconditioner, state.point if search.smoothing else state.mean)
    losses = _losses(loss, w)
    if not (np.isfinite(w).all() and np.isfinite(losses).all()):
        raise ValueError("loss stopped being finite during the descent; lower step_size, or set radius")
    return w, losses, n_steps * options.batch / n_rows


def _losses(loss: Any, w: Floats) -> Floats:
    losses = np.empty(int(loss.size()))
    for start, stop in slices(len(losses), first=256):
        stages.evaluate(loss, w, start, stop, losses)
    return losses


def _gradient_moments(loss: Any, search: Search, rotated: bool) -> Floats:
    moments = stages.gradient_moments(loss, search, rotated)
    if not np.isfinite(moments).all():
        raise ValueError(f"loss.add_gradient is not finite at w = {np.array2string(search.w, threshold=8)}")
    return moments
