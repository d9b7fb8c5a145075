"""The rows of the table, and the asv benchmarks that are made from them."""

import os
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

# The scale at which a workload only shows that it runs.
TINY = 0.002
QUICK = bool(os.environ.get("NBOPT_BENCH_QUICK"))
if QUICK:
    # Only here, since `make bench` must name its empty cache before Numba is imported.
    from nbopt._numeric.random_streams import new_stream

    new_stream(0, 0)  # asv forks for each benchmark, and every child would spend a second setting Numba up


@dataclass(frozen=True)
class Peer:
    """Another way to do a workload. `run` imports what it needs, and returns what ``ours`` does.

    `floor` is the least ratio of its time to ours that we promise. `slack` is how much worse than the
    peer's our quality may be, relatively.
    """

    name: str
    run: Callable[[Any], Any]
    floor: float | None = None
    slack: float = 1e-6


@dataclass(frozen=True)
class Workload:
    """A timed job.

    ``data(scale)`` makes the input, at full size for a scale of 1. ``ours(data, n_jobs)`` does the job,
    and ``quality(data, result)`` judges a result, untimed: lower is better, unless `maximise`. A
    workload that `grows` is also timed at a tenth of its size.
    """

    name: str
    title: str
    data: Callable[[float], Any]
    ours: Callable[[Any, int | None], Any]
    quality: Callable[[Any, Any], float]
    peers: Sequence[Peer] = ()
    maximise: bool = False
    grows: bool = False
    thread_floor: float | None = None


@dataclass(frozen=True)
class Figure:
    """A number that is no ratio of times, such as an error or a success rate. `measure` takes a scale."""

    name: str
    title: str
    measure: Callable[[float], float]
    at_most: float | None = None
    at_least: float | None = None


def module_names() -> list[str]:
    """The modules of this package that hold workloads or figures."""
    return [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.name[0] != "_"]


def asv_workloads(module: str, workloads: Sequence[Workload]) -> type:
    """Return an asv class that tracks time, peak memory and quality, ours beside each peer's."""
    rows: dict[str, tuple[Workload, Peer | None]] = {each.name: (each, None) for each in workloads}
    if not QUICK:
        rows |= {f"{each.name} by {peer.name}": (each, peer) for each in workloads for peer in each.peers}

    class Workloads:
        params = (list(rows),)
        param_names = ("workload",)
        timeout = 900

        def setup(self, row: str) -> None:
            self.workload, peer = rows[row]
            self.run = peer.run if peer else lambda data: self.workload.ours(data, 1)
            self.data = self.workload.data(TINY if QUICK else 1)
            threadpool_limits(1)
            if peer:  # some take minutes, and no commit changes them
                self.warmup_time, self.repeat = 0, 1
            if QUICK:
                return
            try:
                self.run(self.workload.data(TINY))  # compiles, outside the timing
            except ImportError as error:
                if peer is None:
                    raise
                raise NotImplementedError(f"{peer.name} is not installed") from error

        def time_run(self, row: str) -> None:
            self.run(self.data)

        def peakmem_run(self, row: str) -> None:
            self.run(self.data)

        def track_quality(self, row: str) -> float:
            return float(self.workload.quality(self.data, self.run(self.data)))

    Workloads.__module__ = module
    return Workloads


def asv_figures(module: str, figures: Sequence[Figure]) -> type:
    """Return an asv class that tracks the figures."""
    rows = {figure.name: figure for figure in figures}

    class Figures:
        params = (list(rows),)
        param_names = ("figure",)
        timeout = 900

        def setup(self, row: str) -> None:
            self.value = rows[row].measure(TINY if QUICK else 1)  # here, where missing data means a skip

        def track_value(self, row: str) -> float:
            return float(self.value)

    Figures.__module__ = module
    return Figures
