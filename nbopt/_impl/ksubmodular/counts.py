"""Labelling when only so many items may get a label, in all or for each label."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, slices
from nbopt._impl.ksubmodular.counts_kernels import Pairs, Partners, exchange, tabulate
from nbopt._impl.ksubmodular.offline import RunOutput, raise_on_violation
from nbopt._impl.ksubmodular.offline_kernels import new_violation
from nbopt._impl.submodular.greedy import extend
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.point import Point, require_finite_gains, value_at
from nbopt._impl.submodular.point_kernels import RELATIVE_NOISE
from nbopt._types import Floats, Indices

# Each change is tried with at least this many partners, and with as many as fit in this many gains.
_MIN_WINDOW, _CHEAP_GAINS = 6, 10_000
# With more labelled items than this, the polish ends at a sweep that adds less than this share of the value.
_MANY_LABELLED, _LARGE_TOLERANCE = 1000, 1e-4


class Counts(NamedTuple):
    total: int
    by_label: Indices  # none is above the total

    @classmethod
    def read(cls, n: int, n_labels: int, n_select: Any, label_limits: Any) -> "Counts":
        total = n if n_select is None else min(checks.integer(n_select, "n_select", at_most=10**30), n)
        # A Series with the default index is a list, since 0 is no label.
        is_named_series = hasattr(label_limits, "items") and [*label_limits.keys()] != [*range(n_labels)]
        if isinstance(label_limits, Mapping) or is_named_series:
            given = dict(label_limits.items())
            if strays := [label for label in given if label not in range(1, n_labels + 1)]:
                raise ValueError(f"label_limits names {strays[:5]}, but the labels are 1 to {n_labels}")
            label_limits = [given.get(label, total) for label in range(1, n_labels + 1)]
        limits = checks.whole_numbers(
            total if label_limits is None else label_limits, "label_limits", at_most=2**62
        )
        if limits.ndim:
            checks.require_shape(limits, "label_limits", (n_labels,))
        return cls(total, np.minimum(np.broadcast_to(limits, n_labels), total))

    def guarantee(self, monotone: bool) -> float | None:
        """Greedy's. A pick displaces one pair of the optimum under a total, and two under label limits."""
        if (self.by_label == self.total).all():
            return 1 / 2 if monotone else 1 / 3
        return 1 / 3 if monotone else None


def run(objective: Any, counts: Counts, monotone: bool, n_sweeps: int, advance: Advance) -> RunOutput:
    """Ohsaka and Yoshida's greedy over pairs of an item and a label, and then sweeps of exchanges."""
    n, k = objective.size(), len(counts.by_label)
    require_memory(120 * n * k, f"Greedy on {n:,} items and {k:,} labels", "Use fewer labels.")
    point = Point(objective)
    table = _table(point, k)
    noise = RELATIVE_NOISE * np.abs(table).max()
    _require_assumptions(table[:, 1:], monotone, noise, point.counters)
    groups = np.tile(np.arange(k), n)
    remaining = Remaining(np.zeros(n * k), groups, np.append(counts.by_label, counts.total), np.zeros(1))
    pairs, candidates = Point(Pairs(objective, k)), np.flatnonzero(counts.by_label[groups])
    extend(pairs, remaining, candidates, min_gain=-noise - 1e-300, advance=advance)
    x, n_iter = pairs.state[1], 0
    value, converged = value_at(objective, x), not (n_sweeps and x.any())
    while not converged and n_iter < n_sweeps:
        point, n_iter = Point(objective), n_iter + 1
        n_changes = _sweep(point, RELATIVE_NOISE * np.abs(point.move(np.arange(n), x)).sum(), counts)
        x, previous, value = point.x, value, value_at(objective, point.x)
        is_level = np.count_nonzero(x) > _MANY_LABELLED and value - previous <= _LARGE_TOLERANCE * abs(value)
        converged = not n_changes or bool(is_level)
        advance(n)
    return RunOutput(x, value, converged, n_iter)


def _table(point: Point, n_labels: int) -> Floats:
    table = np.empty((len(point.x), n_labels + 1))
    for start, stop in slices(len(table), first=16):
        tabulate(point.objective, point.state, point.x, start, stop, table, point.counters)
        require_finite_gains(point.counters)
    return table


def _require_assumptions(gains: Floats, monotone: bool, noise: float, counters: Indices) -> None:
    smallest = np.sort(gains, axis=1)[:, :2]
    sums, violation = smallest[:, 0] if monotone else smallest.sum(axis=1), new_violation()
    if sums[item := int(sums.argmin())] < -noise:
        violation[0] = 0.0, item, smallest[item, 0], smallest[item, -1]
    raise_on_violation(violation, counters, monotone)


def _sweep(point: Point, min_gain: float, counts: Counts) -> int:
    x, k = point.x, len(counts.by_label)
    table, sizes = _table(point, k), np.bincount(x, minlength=k + 1)
    labelled, starts = np.flatnonzero(x), np.r_[0, sizes.cumsum()]
    by_gain = np.argsort(-table.T, axis=1)
    ordered = np.take_along_axis(
        by_gain, np.argsort(x.astype(np.min_scalar_type(k))[by_gain], 1, "stable"), 1
    )
    # The item that loses least from a label goes first, and meets the partner that gains most.
    targets = np.arange(int(sizes[0] == 0), k + 1)
    rows, columns = np.divmod(np.argsort(-table[labelled][:, targets], axis=None), len(targets))
    window = max(_MIN_WINDOW, _CHEAP_GAINS // len(rows))
    partners = Partners(np.ascontiguousarray(ordered), starts, np.tile(starts[:-1], (k + 1, 1)), window)
    room, items, labels, n_changes = (
        np.r_[len(x), counts.by_label] - sizes,
        labelled[rows],
        targets[columns],
        0,
    )
    for start, stop in slices(len(items)):
        tried = items[start:stop], labels[start:stop]
        n_changes += exchange(
            point.objective, point.state, x, room, partners, *tried, min_gain, point.counters
        )
        require_finite_gains(point.counters)
    return n_changes
