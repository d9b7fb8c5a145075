"""Timing a workload. Each contestant has its own process, so a slow one can be stopped."""

import multiprocessing
import os
import tempfile
import time
import tracemalloc
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from statistics import median
from typing import Any

from threadpoolctl import threadpool_limits

from asv_benches._workload import TINY, Workload

# Rounds go on for about this long, so that short jobs get a steadier median.
SECONDS = 6.0
# A peer that takes fewer seconds than this is not slow enough to stop.
LEAST_LIMIT = 3.0


@dataclass
class Timing:
    times: list[float] = field(default_factory=list)
    quality: float | None = None
    stopped_at: float | None = None

    @property
    def seconds(self) -> float:
        return median(self.times)


@dataclass
class Measurement:
    ours: Timing
    threaded: Timing
    tenth: Timing
    peers: list[Timing]
    compilation: float
    peak_bytes: float


def measure(module: str, workload: Workload, patience: float) -> Measurement:
    """Time ours and the peers in turn. A peer is stopped at `patience` times what its floor needs."""
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        us = stack.enter_context(_Contestant(module, workload.name, None, cache))
        first_call = us.ask("time", 1, 1)[0]
        us.ask("time", 1, None)
        peak_bytes = us.ask("memory", 1, 1)
        rivals = [
            stack.enter_context(_Contestant(module, workload.name, peer.name, cache))
            for peer in workload.peers
        ]
        for rival in rivals:
            rival.ask("time", TINY, 1)  # its imports and its own compilation
            rival.ask("load", 1, 1)
        ours, threaded, tenth, peers = Timing(), Timing(), Timing(), [Timing() for _ in rivals]
        began = time.perf_counter()
        while len(ours.times) < 3 or (time.perf_counter() - began < SECONDS and len(ours.times) < 25):
            for timing, scale, n_jobs in [(threaded, 1, None), (ours, 1, 1)] + [
                (tenth, 0.1, 1)
            ] * workload.grows:
                seconds, timing.quality = us.time(scale, n_jobs)
                timing.times.append(seconds)
            for peer, rival, timing in zip(workload.peers, rivals, peers, strict=True):
                if timing.stopped_at is None:
                    limit = max(patience * (peer.floor or 50) * ours.seconds, LEAST_LIMIT)
                    if (answer := rival.time(1, 1, limit)) is None:
                        timing.stopped_at = limit
                    else:
                        timing.times.append(answer[0])
                        timing.quality = answer[1]
    return Measurement(ours, threaded, tenth, peers, max(first_call - ours.seconds, 0), peak_bytes)


class _Contestant:
    def __init__(self, module: str, workload: str, peer: str | None, cache: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, module, workload, peer, cache))
        self.process.start()
        far_end.close()

    def __enter__(self) -> "_Contestant":
        return self

    def __exit__(self, *error: object) -> None:
        self.process.kill()
        self.process.join()

    def time(self, scale: float, n_jobs: int | None, limit: float | None = None) -> Any:
        """A short job is timed on its second run, since a virtual machine is slow to supply fresh memory."""
        answer = self.ask("time", scale, n_jobs, limit)
        return self.ask("time", scale, n_jobs, limit) if answer and answer[0] < 1 else answer

    def ask(self, request: str, scale: float, n_jobs: int | None, limit: float | None = None) -> Any:
        """Return the answer, or ``None`` after stopping a run that passed `limit` seconds."""
        self.pipe.send((request, scale, n_jobs))
        if not self.pipe.poll(limit):
            self.__exit__()
            return None
        answer = self.pipe.recv()
        return (answer, self.pipe.recv()) if request == "time" else answer


def _serve(pipe: Any, module: str, name: str, peer: str | None, cache: str) -> None:
    os.environ["NUMBA_CACHE_DIR"] = cache  # empty, so that the first call shows the compilation
    if peer is not None:
        os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
    warnings.simplefilter("ignore")
    workload = next(each for each in import_module(f"asv_benches.{module}").WORKLOADS if each.name == name)
    runs = {each.name: lambda data, n_jobs, each=each: each.run(data) for each in workload.peers}
    run, inputs = runs[peer] if peer else workload.ours, {}
    while True:
        request, scale, n_jobs = pipe.recv()
        if scale not in inputs:
            inputs[scale] = workload.data(scale)
        with threadpool_limits(1, "blas"):
            if request == "time":
                began = time.perf_counter()
                result = run(inputs[scale], n_jobs)
                pipe.send(time.perf_counter() - began)
                pipe.send(float(workload.quality(inputs[scale], result)))
            elif request == "memory":
                tracemalloc.start()
                run(inputs[scale], n_jobs)
                pipe.send(tracemalloc.get_traced_memory()[1])
                tracemalloc.stop()
            else:
                pipe.send(True)
