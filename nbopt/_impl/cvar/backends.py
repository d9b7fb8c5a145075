"""What the linear models ask of a device, and the CPU's answers."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from nbopt._core.progress import progress_bar
from nbopt._core.threads import run_tasks, use_threads
from nbopt._impl.cvar import sgd, whitening
from nbopt._impl.cvar.fit import Fit, Fitted, SolveSettings, prepare_basis, solve
from nbopt._impl.cvar.problem import Problem, Risk, Units
from nbopt._impl.cvar.sgd_stages import StreamInput, StreamOutput
from nbopt._types import Floats


class Backend(NamedTuple):
    """Each takes X first. Then come y and the rows' shares, or for `measure` only the shares."""

    fit: Callable[[Any, Floats, Floats, Risk, SolveSettings], Fitted]
    path: Callable[[Any, Floats, Floats, Sequence[Risk], SolveSettings], list[Fit]]
    measure: Callable[[Any, Floats, bool, bool], whitening.Moments]
    pass_over: Callable[[Any, Floats, Floats, Units, StreamInput, SolveSettings], StreamOutput]


def backend_of(settings: SolveSettings) -> Backend:
    if settings.device == "cpu":
        return Backend(_fit, _path, whitening.measure, _pass_over)
    from nbopt._impl.cvar.cuda import fit as cuda

    return Backend(cuda.fit, cuda.path, cuda.measure_batch, cuda.pass_over)


def _fit(X: Any, y: Floats, shares: Floats, risk: Risk, settings: SolveSettings) -> Fitted:
    basis, moments = prepare_basis(X, shares, [risk], settings)
    problem = Problem.standardised(X, y, shares, risk, basis)
    return Fitted(*solve(problem, settings), problem, moments)


def _path(X: Any, y: Floats, shares: Floats, risks: Sequence[Risk], settings: SolveSettings) -> list[Fit]:
    basis, _ = prepare_basis(X, shares, risks, settings)

    def fit(k: int) -> Fit:
        problem = Problem.standardised(X, y, shares, risks[k], basis)
        return solve(problem, settings._replace(progress=False))[0]

    # The widest tails take longest, so they go first and the threads finish together.
    order = sorted(range(len(risks)), key=lambda k: -risks[k].tail)
    # Small fits are mostly Python, so threads would only contend for its lock.
    threads = use_threads(1) if X.size < 200_000 else nullcontext()
    with threads, progress_bar(settings.progress, len(risks), "fits") as advance:
        found = dict(zip(order, run_tasks(fit, order, advance), strict=True))
    return [found[k] for k in range(len(risks))]


def _pass_over(
    X: Any, y: Floats, shares: Floats, units: Units, stream_input: StreamInput, settings: SolveSettings
) -> StreamOutput:
    published = settings.published if settings.solver == "published" else None
    with progress_bar(settings.progress, len(y), "rows") as advance:
        return sgd.continue_stream(Problem(X, y, shares, units), stream_input, published, advance)
