"""Long work in short slices, so that a bar can move and Ctrl-C is heard."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.checks import flag

Advance: TypeAlias = Callable[[int], object]

SLICE_SECONDS = 0.1


def slices(total: int, *, first: int = 1) -> Iterator[tuple[int, int]]:
    """Cut ``range(total)`` into (start, stop) pairs that each take the caller about 0.1 s.

    Lengths are multiples of `first`. They depend on the clock, so results must not depend on them.
    """
    start, multiple = 0, 1
    while start < total:
        checkpoint()
        stop = min(start + multiple * first, total)
        began = time.perf_counter()
        yield start, stop
        spent = max(time.perf_counter() - began, 1e-9)
        start, multiple = stop, max(1, int(multiple * min(SLICE_SECONDS / spent, 64)))


def silent(count: int) -> None:
    """Stand in for a bar that was not asked for."""


@contextmanager
def progress_bar(progress: bool, total: int | None, unit: str) -> Iterator[Advance]:
    """Yield a function that advances a tqdm bar by a count of units, if `progress` is true."""
    if not flag(progress, "progress"):
        yield silent
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=f" {unit}", unit_scale=(total or 0) > 10_000) as bar:
        yield bar.update
