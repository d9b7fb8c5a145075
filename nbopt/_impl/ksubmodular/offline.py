"""Labelling every item of one objective, and what the online learner shares with that."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.progress import Advance, slices
from nbopt._impl.ksubmodular.offline_kernels import assign_labels, new_violation, relabel
from nbopt._impl.submodular.point import Point, require_finite_gains, value_at
from nbopt._impl.submodular.point_kernels import RELATIVE_NOISE
from nbopt._impl.submodular.protocol import SUBMODULAR, CheckedObjective
from nbopt._impl.submodular.witnesses import spot_check
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Indices
from nbopt.kernels.ksubmodular import MAX_LABELS


def read_labels(n_labels: Any, monotone: Any) -> tuple[int, bool]:
    count = checks.integer(n_labels, "n_labels", at_least=1, at_most=MAX_LABELS)
    if not checks.flag(monotone, "monotone") and count == 1:
        raise ValueError(
            "n_labels must be at least 2; to choose a subset, use nbopt.lattice.maximize with bounds of 1"
        )
    return count, bool(monotone)


def raise_on_violation(violation: Array, counters: Indices, monotone: bool) -> None:
    require_finite_gains(counters)
    _, item, smallest, second = violation[0].item()
    if item >= 0 and monotone:
        raise ValueError(
            f"objective is not monotone: a label of item {item} gains {smallest:g}. Pass monotone=False."
        )
    if item >= 0:
        raise ValueError(
            f"objective is not k-submodular: two labels of item {item} gain {smallest:g} and {second:g}, "
            "which add up to less than 0"
        )


def is_k_submodular(checked: CheckedObjective, n_labels: int, monotone: bool) -> bool:
    """Whether the objective is what the rules assume, as far as it says or a quick check shows."""
    declared = checked.properties
    unverified = (
        []
        if "k-submodular" in declared or (declared & SUBMODULAR and "monotone" in declared)
        else ["k-submodular"]
    )
    unverified += ["monotone"] * (monotone and "monotone" not in declared)
    if not unverified or checked.is_built_in:
        return not unverified
    witness = spot_check(checked.objective, np.full(checked.size, min(n_labels, 16)), labels=True)
    for kind in unverified:
        if found := witness(kind):
            warn(f"objective is not {kind}, so there is no guarantee: {found.reason}")
            return False
    return True


class RunOutput(NamedTuple):
    x: Indices
    value: float
    converged: bool
    n_iter: int


def run(
    objective: Any, n_labels: int, monotone: bool, greedy: bool, n_sweeps: int, seed: int, advance: Advance
) -> RunOutput:
    point, stream, violation, value = Point(objective), new_stream(seed, 0), new_violation(), 0.0
    state, x, counters, changed = point.state, point.x, point.counters, False
    for start, stop in slices(len(x), first=16):
        value = assign_labels(
            objective, state, x, n_labels, monotone, greedy, value, start, stop, stream, violation, counters
        )
        raise_on_violation(violation, counters, monotone)
        advance(stop - start)
    n_iter = 0
    while n_iter < n_sweeps:
        n_iter += 1
        before, min_gain = x.copy(), RELATIVE_NOISE * abs(value)
        for start, stop in slices(len(x), first=16):
            value += relabel(objective, state, x, n_labels, min_gain, start, stop, counters)
            require_finite_gains(counters)
            advance(stop - start)
        if not (changed := bool((x != before).any())):
            break
    return RunOutput(x, value_at(objective, x) if n_sweeps else value, not changed, n_iter)
