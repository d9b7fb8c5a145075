"""The one gate to more than one core.

A public function wraps its work in ``with use_threads(n_jobs):``. Inside, drivers hand blocks of a
kernel to `run_blocks` and whole Python tasks to `run_tasks`. Blocks never depend on the thread
count and BLAS stays on one thread, so neither does the result.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numba
import threadpoolctl

from nbopt._compiler.interrupts import checkpoint, stop_signal
from nbopt._compiler.parallel import parallel_loop
from nbopt._core.checks import integer
from nbopt._core.progress import SLICE_SECONDS, Advance, silent, slices

T = TypeVar("T")
R = TypeVar("R")

# Arithmetic operations below which threads cost more than they save: about a third of a millisecond.
SMALL_WORK = 4e6

# A negative count is taken from Numba's current one, late, because asking for that starts Numba's pool.
_requested: ContextVar[int] = ContextVar("n_jobs", default=1)
_precompiling = ContextVar("precompiling", default=False)
# Some of Numba's threading layers abort when two Python threads use them, or after a fork.
_pool = threading.Lock()


def check_n_jobs(n_jobs: Any) -> int:
    """Return a count of threads. As in joblib, -1 is all of them, -2 all but one, and so on."""
    count = -1 if n_jobs is None else integer(n_jobs, "n_jobs", at_least=-(2**62))
    if count == 0:
        raise ValueError("n_jobs must be None, a positive integer, or -1 for all threads; got 0")
    return count


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Let the enclosed drivers use `n_jobs` threads, with BLAS on one thread."""
    token = _requested.set(check_n_jobs(n_jobs))
    try:
        with _one_blas_thread:
            yield
    finally:
        _requested.reset(token)


@contextmanager
def compiling_parallel_loops() -> Iterator[None]:
    """Make `run_blocks` compile the loop that larger work or more cores would run."""
    token = _precompiling.set(True)
    try:
        yield
    finally:
        _precompiling.reset(token)


def count_blocks(work: float, most: float = 64) -> int:
    """A number of blocks that depends on the work alone: a power of two, so that threads share it evenly."""
    return 2 ** int(math.log2(max(min(work / 1e6, most), 1)))


def run_blocks(kernel: Any, n_blocks: int, *args: Any, work: float, advance: Advance = silent) -> None:
    """Call ``kernel(block, *args)`` for every block. `work` is about the count of operations in all.

    Each block writes its own part of the output; the caller then adds up partial sums in order.
    """
    if _precompiling.get() and _requested.get() != 1:
        parallel_loop(kernel, args)
    with _claim_threads(n_blocks if work >= SMALL_WORK else 1) as count:
        if count == 1:
            for block in range(n_blocks):
                checkpoint()
                kernel(block, *args)
                advance(1)
            return
        loop, previous = parallel_loop(kernel, args), numba.get_num_threads()
        numba.set_num_threads(count)
        try:
            first = count * max(1, int(n_blocks * 2e8 / work) // count)
            for start, stop in slices(n_blocks, first=first):
                loop(start, stop, args)
                advance(stop - start)
        finally:
            numba.set_num_threads(previous)


def run_tasks(task: Callable[[T], R], items: Sequence[T], advance: Advance = silent) -> Iterator[R]:
    """Yield ``task(item)`` in order, from Python threads. Tasks are serial inside, in GIL-free code."""
    for result in _results(task, items):
        advance(1)
        yield result


def _results(task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    with _claim_threads(len(items)) as count:
        if count > 1:
            stop = threading.Event()
            executor = ThreadPoolExecutor(count, initializer=stop_signal.set, initargs=(stop,))
            try:
                for future in [executor.submit(task, item) for item in items]:
                    while not wait([future], SLICE_SECONDS).done:
                        pass  # a wait without a timeout sleeps through a signal that another thread took
                    yield future.result()
            finally:
                stop.set()
                executor.shutdown(cancel_futures=True)
            return
    yield from map(task, items)


@contextmanager
def _claim_threads(most: int) -> Iterator[int]:
    """Yield how many threads this caller may use now."""
    requested = _requested.get()
    if most <= 1 or requested == 1 or not _pool.acquire(blocking=False):
        yield 1
        return
    try:
        count = requested if requested > 0 else max(numba.get_num_threads() + 1 + requested, 1)
        yield min(most, numba.config.NUMBA_NUM_THREADS, count)
    finally:
        _pool.release()


class _OneBlasThread:
    """Holds BLAS at one thread from the first caller's entry to the last caller's exit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.original: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if self.callers == 0:
                self.original = [library.num_threads for library in _blas_libraries()]
                _set_blas_threads([1] * len(self.original))
            self.callers += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                _set_blas_threads(self.original)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    # From version 3.8, threadpoolctl ignores every thread but the one that set a limit first.
    release = getattr(threadpoolctl.OpenBLASController, "clear_controlling_thread", lambda force: None)
    for library, count in zip(_blas_libraries(), counts, strict=True):
        if library.num_threads != count:
            release(force=True)
            library.set_num_threads(count)
            release(force=True)


def _after_fork() -> None:
    _pool.acquire(blocking=False)  # for good: the parent's pool did not survive
    _one_blas_thread.lock = threading.Lock()


_one_blas_thread = _OneBlasThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
