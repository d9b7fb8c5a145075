"""Labelling every item of one objective, and what the online learner shares with that."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.progress import Advance, slices
from nbopt._impl.ksubmodular.offline_kernels import label, new_watch, relabel
from nbopt._impl.submodular.point import Point, require_finite_gains, value_at
from nbopt._impl.submodular.point_kernels import NOISE
from nbopt._impl.submodular.protocol import SUBMODULAR, Given
from nbopt._impl.submodular.witnesses import glance
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Indices
from nbopt.kernels.ksubmodular import MOST_LABELS


def read_labels(n_labels: Any, monotone: Any) -> tuple[int, bool]:
    count = checks.integer(n_labels, "n_labels", at_least=1, at_most=MOST_LABELS)
    if not checks.flag(monotone, "monotone") and count == 1:
        raise ValueError(
            "n_labels must be at least 2; to choose a subset, use nbopt.lattice.maximize with bounds of 1"
        )
    return count, bool(monotone)


def require_allowed_gains(watch: Array, tally: Indices, monotone: bool) -> None:
    require_finite_gains(tally)
    _, item, least, second = watch[0].item()
    if item >= 0 and monotone:
        raise ValueError(
            f"objective is not monotone: a label of item {item} gains {least:g}. Pass monotone=False."
        )
    if item >= 0:
        raise ValueError(
            f"objective is not k-submodular: two labels of item {item} gain {least:g} and {second:g}, "
            "which add up to less than 0"
        )


def is_k_submodular(given: Given, n_labels: int, monotone: bool) -> bool:
    """Whether the objective is what the rules assume, as far as it says or a quick check shows."""
    declared = given.properties
    lacking = (
        []
        if "k-submodular" in declared or (declared & SUBMODULAR and "monotone" in declared)
        else ["k-submodular"]
    )
    lacking += ["monotone"] * (monotone and "monotone" not in declared)
    if not lacking or given.is_built_in:
        return not lacking
    witness = glance(given.objective, np.full(given.size, min(n_labels, 16)), labels=True)
    for kind in lacking:
        if found := witness(kind):
            warn(f"objective is not {kind}, so there is no guarantee: {found.reason}")
            return False
    return True


class Run(NamedTuple):
    x: Indices
    value: float
    converged: bool


def run(
    objective: Any, n_labels: int, monotone: bool, greedy: bool, n_sweeps: int, seed: int, advance: Advance
) -> Run:
    point, stream, watch, value = Point(objective), new_stream(seed, 0), new_watch(), 0.0
    state, x, tally, changed = point.state, point.x, point.tally, False
    for start, stop in slices(len(x), first=16):
        value = label(
            objective, state, x, n_labels, monotone, greedy, value, start, stop, stream, watch, tally
        )
        require_allowed_gains(watch, tally, monotone)
        advance(stop - start)
    for _ in range(n_sweeps):
        before, least = x.copy(), NOISE * abs(value)
        for start, stop in slices(len(x), first=16):
            value += relabel(objective, state, x, n_labels, least, start, stop, tally)
            require_finite_gains(tally)
            advance(stop - start)
        if not (changed := bool((x != before).any())):
            break
    return Run(x, value_at(objective, x) if n_sweeps else value, not changed)
