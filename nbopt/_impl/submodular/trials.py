"""Running a user's methods in Python, where indices are checked, before a solver compiles them."""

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
from nbopt._impl.submodular.protocol import CheckedObjective, has_method
from nbopt._types import Array, Indices


def try_methods(
    checked: CheckedObjective, levels: Indices | int, *, n_labels: int = 0, by_shape: bool = False
) -> None:
    """Run a user's methods in Python, on the first and the last item whose entry of `levels` is not 0.

    The trial runs once for each set of shapes and integer fields or, if `by_shape`, once for each set of
    shapes.
    """
    objective = checked.objective
    if isinstance(objective, KCoverage) and np.max(levels) > objective.n_labels:
        raise ValueError(f"objective has incidences for {objective.n_labels} labels, not {np.max(levels)}")
    for part in checked.parts:
        try_methods(part, levels, n_labels=n_labels, by_shape=by_shape)
    if checked.is_user_class and not checked.parts:
        levels = np.broadcast_to(levels, checked.size)
        movable = np.flatnonzero(levels)
        steps = {int(e): int(levels[e]) for e in (*movable[:1], *movable[-1:])}
        passed = _trial_record(_fingerprint(objective, by_shape), tuple(steps.items()), n_labels)
        if not passed:
            _run_trial(objective, steps, n_labels)
            passed.append(True)


@lru_cache(maxsize=256)
def _trial_record(*key: Any) -> list[bool]:
    """A list that is empty until the trial with this key has passed.

    A loop in Python can cost more than a whole solve, so a trial is not repeated.
    """
    return []


def _fingerprint(value: Any, by_shape: bool) -> Any:
    """What an index can depend on: shapes, and whatever is not a float."""
    if isinstance(value, tuple):
        return type(value), *(_fingerprint(part, by_shape) for part in value)
    if not isinstance(value, np.ndarray):
        return type(value) if by_shape or isinstance(value, float) else value
    return value.shape, value.dtype, None if by_shape or value.dtype.kind in "fc" else zlib.crc32(value.data)


def _run_trial(objective: Any, steps: dict[int, int], n_labels: int) -> None:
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


def supports_decrease(checked: CheckedObjective, levels: Indices | int) -> bool:
    """Whether moving a few items up to their levels and back restores the value and the gains."""
    if not checked.is_user_class:
        return True
    levels = np.broadcast_to(levels, checked.size)
    items = np.flatnonzero(levels)
    items = items[np.unique(np.linspace(0, len(items) - 1, min(len(items), 8)).astype(int))]
    point = Point(checked.objective)
    singleton_gains = np.abs(point.gains(items, levels[items]))
    # Each item moves up, down and up again. The one with the largest gain goes first and stays up, because
    # rounding can leave an emptied state just below 0.
    items, taken = items[np.argsort(-singleton_gains)], ~np.isin(np.arange(3 * len(items)), (1, 2))
    try:
        gains = point.evaluate_steps(np.repeat(items, 3), np.outer(levels[items], [1, 0, 1]).ravel(), taken)
    except (ArithmeticError, AssertionError, NotImplementedError, ValueError):
        return False
    rises, falls, second_rises = gains.reshape(-1, 3).T
    # A square root turns a rounding error of 1e-16 in the state into one of 1e-8.
    error = np.abs(np.r_[0, rises + falls, (second_rises - rises)[1:]]).max()
    return bool(error <= 1e-6 * (np.abs(gains).sum() + singleton_gains.sum()))


def no_decrease_message(name: str = "objective") -> str:
    return f"{name}.gain and {name}.move do not undo a step when new is below old"


def supports_decrease_or_warn(
    checked: CheckedObjective, levels: Indices | int, skipped: str, advice: str
) -> bool:
    """`supports_decrease`, with a warning if not."""
    if not (possible := supports_decrease(checked, levels)):
        warn(f"{no_decrease_message()}, so {skipped} skipped. Handle that case, or pass {advice}.")
    return possible
