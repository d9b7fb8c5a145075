"""Trying a user's methods, before a solver trusts them."""

import zlib
from collections.abc import Iterator
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from nbopt._core.errors import warn
from nbopt._core.objective import try_method
from nbopt._impl.submodular.objectives.coverage import KCoverage
from nbopt._impl.submodular.point import Point
from nbopt._impl.submodular.protocol import Given, has_method
from nbopt._types import Array, Indices


def try_methods(given: Given, levels: Indices | int, *, n_labels: int = 0, by_shape: bool = False) -> None:
    """Run a user's methods in Python, on the first and the last item that may rise, up to their `levels`.

    The trial is repeated for an instance with other shapes or integers, or `by_shape` only for other shapes.
    """
    objective = given.objective
    if isinstance(objective, KCoverage) and np.max(levels) > objective.n_labels:
        raise ValueError(f"objective has incidences for {objective.n_labels} labels, not {np.max(levels)}")
    if given.is_users_class:
        levels = np.broadcast_to(levels, given.size)
        rising = np.flatnonzero(levels)
        steps = {int(e): int(levels[e]) for e in (*rising[:1], *rising[-1:])}
        passed = _passed(_fingerprint(objective, by_shape), tuple(steps.items()), n_labels)
        if not passed:
            _try(objective, steps, n_labels)
            passed.append(True)


@lru_cache(maxsize=256)
def _passed(*key: Any) -> list[bool]:
    """A mark for each trial. A loop in Python can cost more than a whole solve, so it is not repeated."""
    return []


def _fingerprint(value: Any, by_shape: bool) -> Any:
    """What an index can depend on: shapes, and whatever is not a float."""
    if isinstance(value, tuple):
        return type(value), *(_fingerprint(part, by_shape) for part in value)
    if not isinstance(value, np.ndarray):
        return type(value) if by_shape or isinstance(value, float) else value
    return value.shape, value.dtype, None if by_shape or value.dtype.kind in "fc" else zlib.crc32(value.data)


def _try(objective: Any, steps: dict[int, int], n_labels: int) -> None:
    state = try_method(objective, "start")
    arrays, again = list(_arrays_in(state)), list(_arrays_in(objective.start()))
    if all(map(np.may_share_memory, arrays, again)):
        raise TypeError("objective.start must return new arrays each time, for move to change")
    for e, level in steps.items():
        before = [array.tobytes() for array in arrays]
        if has_method(objective, "label_gains") and n_labels:
            try_method(objective, "label_gains", state, e, 0, np.zeros(n_labels))
        returned = [try_method(objective, "gain", state, e, 0, level)]
        if has_method(objective, "overlaps"):
            returned.append(try_method(objective, "overlaps", state, e, np.zeros(objective.size())))
        for method, gain in zip(("gain", "overlaps"), returned, strict=False):
            if not isinstance(gain, Real | np.bool_):
                raise TypeError(f"objective.{method} must return one real number; got {gain!r}")
        if before != [array.tobytes() for array in arrays]:
            raise TypeError("objective.gain must not change the state; only move may")
        if try_method(objective, "move", state, e, 0, level) is not None:
            raise TypeError("objective.move must change the state in place and return nothing")


def _arrays_in(state: Any) -> Iterator[Array]:
    if isinstance(state, np.ndarray):
        yield state
    elif isinstance(state, tuple):
        for part in state:
            yield from () if isinstance(part, Real) else _arrays_in(part)
    else:
        raise TypeError(
            f"objective.start must return an array or a tuple of arrays; got {type(state).__name__}"
        )


def can_undo(given: Given, levels: Indices | int) -> bool:
    """Whether a few items that rise to their levels and go back leave value and gains as they were."""
    if not given.is_users_class:
        return True
    levels = np.broadcast_to(levels, given.size)
    items = np.flatnonzero(levels)
    items = items[np.unique(np.linspace(0, len(items) - 1, min(len(items), 8)).astype(int))]
    point = Point(given.objective)
    alone = np.abs(point.gains(items, levels[items]))
    # Each goes up, down and up. The largest comes first and stays, since an emptied state can drift below 0.
    items, taken = items[np.argsort(-alone)], ~np.isin(np.arange(3 * len(items)), (1, 2))
    try:
        gains = point.walk(np.repeat(items, 3), np.outer(levels[items], [1, 0, 1]).ravel(), taken)
    except (ArithmeticError, AssertionError, NotImplementedError, ValueError):
        return False
    rises, falls, again = gains.reshape(-1, 3).T
    # A root turns a rounding error of 1e-16 in the state into one of 1e-8.
    error = np.abs(np.r_[0, rises + falls, (again - rises)[1:]]).max()
    return bool(error <= 1e-6 * (np.abs(gains).sum() + alone.sum()))


def cannot_undo(name: str = "objective") -> str:
    return f"{name}.gain and {name}.move do not undo a step when new is below old"


def may_undo(given: Given, levels: Indices | int, skipped: str, way_out: str) -> bool:
    """`can_undo`, with a warning if not."""
    if not (possible := can_undo(given, levels)):
        warn(f"{cannot_undo()}, so {skipped} skipped. Handle that case, or pass {way_out}.")
    return possible
