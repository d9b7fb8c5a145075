"""Searching for points at which an objective lacks a property.

Items only ever rise, so this works for an objective that cannot undo a step.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.results import Result, over
from nbopt._impl.submodular.point import Point, value_at
from nbopt._types import Array, Floats, Indices

MAX_ENUMERATED = 4096
# Far above the rounding errors of a long chain of moves.
_TOLERANCE = 1e-8
_N_CHECKPOINTS, _N_PROBES, _N_LEVELS = 8, 16, 5

# ``restrict(items, beside=probes)`` gives those of the items that may be in a set with any one probe.
Restriction = Callable[..., Indices]


class Witness(Result):
    """Points at which an objective breaks an inequality.

    Attributes
    ----------
    reason : str
        What goes wrong, and for which item.
    points : ndarray of shape (n_points, n)
        The points that break it. For "monotone" they are a point and a higher one of less value. For a gain
        that grows they are a point, that point after a step, a higher point, and that after the same step.
        For an axis that is not concave they are three points on it. For two labels whose gains sum to less
        than 0 they are a point and its two labellings.
    values : ndarray of shape (n_points,)
        The objective's value at each of the points.
    """

    reason: str
    points: Indices = over("point", "item")
    values: Floats = over("point")


class AxisSamples(NamedTuple):
    """Rows of values along one item's axis, each from a base point at which that item is 0."""

    base: Callable[[int], Indices]
    items: Indices
    levels: Indices  # (rows, levels), rising from 0 to the bound
    values_along: Floats  # the same shape: the value minus that at the base
    lower: Indices  # pairs of rows with one item and one set of levels, whose bases are in order
    higher: Indices
    tolerance: float


def n_points(bounds: Indices) -> float:
    return math.prod((bounds + 1).tolist()) if np.count_nonzero(bounds) < 64 else math.inf


def enumerated(objective: Any, bounds: Indices, *, labels: bool) -> Iterator[AxisSamples]:
    """Evaluate every point, and yield the values along each item's axis."""
    active = np.flatnonzero(bounds)
    shape = tuple(bounds[active] + 1)

    def point(number: int) -> Indices:
        x = np.zeros(len(bounds), np.int64)
        x[active] = np.unravel_index(number, shape)
        return x

    numbers = np.arange(math.prod(shape)).reshape(shape)
    values = (
        np.array([value_at(objective, point(number)) for number in numbers.flat]) if shape else np.zeros(1)
    )
    for axis, e in enumerate(active):
        lines = np.moveaxis(numbers, axis, -1)
        rows, pairs = np.arange(lines[..., 0].size).reshape(lines.shape[:-1]), [np.zeros((2, 0), np.int64)]
        for other in range(rows.ndim):
            across = np.moveaxis(rows, other, 0)
            below = np.broadcast_to(across[0], across[1:].shape) if labels else across[:-1]
            pairs.append(np.stack([below.ravel(), across[1:].ravel()]))
        lines, (lower, higher) = lines.reshape(-1, shape[axis]), np.hstack(pairs)
        yield AxisSamples(
            lambda row, bases=lines[:, 0]: point(bases[row]),  # type: ignore[misc]
            np.full(len(lines), e),
            np.broadcast_to(np.arange(shape[axis]), lines.shape),
            values[lines] - values[lines[:, :1]],
            lower,
            higher,
            _TOLERANCE * np.abs(values).max(),
        )


def chain(
    objective: Any,
    bounds: Indices,
    generator: np.random.Generator,
    *,
    labels: bool,
    restrict: Restriction | None = None,
) -> AxisSamples:
    """Follow a random increasing chain of points, and at some checkpoints sample a few other items' axes."""
    order = generator.permutation(np.flatnonzero(bounds))
    n_probes = int(generator.integers(1, min(_N_PROBES, max(len(order) // 4, 1)) + 1))
    probes, chain_items = order[:n_probes], order[n_probes:]
    chain_items = restrict(chain_items, beside=probes) if restrict else chain_items
    if labels:
        levels = np.tile(np.arange(bounds.max() + 1), (n_probes, 1))
        targets = generator.integers(1, bounds[chain_items] + 1)
    else:
        tops = bounds[probes, None]
        inner = _levels(generator, np.tile(tops, _N_LEVELS - 2 if bounds.max() > 1 else 0))
        levels = np.sort(np.hstack([0 * tops, inner, tops]), axis=1)
        targets = np.where(
            generator.random(len(chain_items)) < 0.5,
            bounds[chain_items],
            _levels(generator, bounds[chain_items]),
        )
        again = targets < bounds[chain_items]
        chain_items, targets = (
            np.r_[chain_items, chain_items[again]],
            np.r_[targets, bounds[chain_items[again]]],
        )
    checkpoints = np.unique(
        np.r_[0, len(chain_items), _levels(generator, np.full(_N_CHECKPOINTS, len(chain_items)))]
    )
    probe_levels = levels[:, 1:]
    taken = np.ones(len(chain_items) + len(checkpoints) * probe_levels.size, bool)
    probe_steps = (
        np.arange(len(checkpoints) * probe_levels.size).reshape(-1, *probe_levels.shape)
        + checkpoints[:, None, None]
    )
    items, step_levels = np.empty((2, len(taken)), np.int64)
    taken[probe_steps], items[probe_steps], step_levels[probe_steps] = False, probes[:, None], probe_levels
    items[taken], step_levels[taken] = chain_items, targets
    gains = Point(objective).evaluate_steps(items, step_levels, taken)

    def base(row: int) -> Indices:
        x, stop = np.zeros(len(bounds), np.int64), checkpoints[row // n_probes]
        np.maximum.at(x, chain_items[:stop], targets[:stop])
        return x

    values_along = np.insert(gains[~taken].reshape(-1, probe_levels.shape[1]), 0, 0.0, axis=1)
    lower = np.arange(len(values_along) - n_probes)
    tolerance = _TOLERANCE * max(np.abs(np.cumsum(gains[taken])).max(initial=0), np.abs(gains).max())
    repeats = (len(checkpoints), 1)
    return AxisSamples(
        base,
        np.tile(probes, len(checkpoints)),
        np.tile(levels, repeats),
        values_along,
        lower,
        lower + n_probes,
        tolerance,
    )


def _levels(generator: np.random.Generator, tops: Indices) -> Indices:
    """Draw from 1 to each top, half of the time evenly and otherwise on a logarithmic scale."""
    shares = generator.random(tops.shape)
    drawn = np.where(generator.random(tops.shape) < 0.5, 1 + shares * tops, (tops + 1.0) ** shares)
    return np.minimum(drawn.astype(np.int64), tops)


def find_witness(objective: Any, kind: str, samples: AxisSamples, *, labels: bool = False) -> Witness | None:
    """`kind` is a property that an objective may declare, other than "convex"."""
    tests = {
        "monotone": [_monotonicity_test],
        "submodular": [_submodularity_test],
        "dr": [_submodularity_test, _concavity_test],
        "corner": [_corner_test],
        "k-submodular": [_submodularity_test, _pairwise_monotonicity_test],
    }
    for test in tests[kind]:
        violations, reason, locate = test(samples, labels)
        if violations.size and violations.max() > samples.tolerance:
            worst = locate(*np.unravel_index(violations.argmax(), violations.shape))
            points, e = np.array([samples.base(row) for row, _ in worst]), samples.items[worst[0][0]]
            points[:, e] = [samples.levels[place] for place in worst]
            return Witness(reason.format(e), points, np.array([value_at(objective, x) for x in points]))
    return None


# Each test returns the amounts by which its inequality fails, a reason, and a function that maps one of those
# amounts to the rows and levels of its witness.
_Test = tuple[Array, str, Callable[..., list[tuple[int, int]]]]


def _steps(samples: AxisSamples, labels: bool) -> Floats:
    """A label is reached from 0, and a count from the level before it."""
    return samples.values_along[:, 1:] if labels else np.diff(samples.values_along)


def _monotonicity_test(samples: AxisSamples, labels: bool) -> _Test:
    reason = "raising item {} lowers the value"
    return -_steps(samples, labels), reason, lambda row, j: [(row, 0 if labels else j), (row, j + 1)]


def _submodularity_test(samples: AxisSamples, labels: bool) -> _Test:
    def locate(pair: int, j: int) -> list[tuple[int, int]]:
        return [
            (rows[pair], level)
            for rows in (samples.lower, samples.higher)
            for level in (0 if labels else j, j + 1)
        ]

    steps = _steps(samples, labels)
    return (
        steps[samples.higher] - steps[samples.lower],
        "item {} gains more once other items have risen",
        locate,
    )


def _concavity_test(samples: AxisSamples, labels: bool) -> _Test:
    steps, widths = np.diff(samples.values_along), np.diff(samples.levels).astype(float)
    spans = np.maximum(widths[:, :-1] + widths[:, 1:], 1)
    convexity = (steps[:, 1:] * widths[:, :-1] - steps[:, :-1] * widths[:, 1:]) / spans
    reason = "a unit of item {} gains more than an earlier unit"
    return convexity, reason, lambda row, j: [(row, j), (row, j + 1), (row, j + 2)]


def _corner_test(samples: AxisSamples, labels: bool) -> _Test:
    violations = samples.values_along - np.maximum(samples.values_along[:, -1:], 0)
    return violations, "item {} is best between its ends", lambda row, j: [(row, 0), (row, j), (row, -1)]


def _pairwise_monotonicity_test(samples: AxisSamples, labels: bool) -> _Test:
    worst = 1 + np.argsort(samples.values_along[:, 1:], axis=1)[:, :2]
    violations = -np.take_along_axis(samples.values_along, worst, axis=1).sum(axis=1) * (worst.shape[1] == 2)
    reason = "the gains of two labels for item {} add up to less than 0"
    return violations, reason, lambda row: [(row, 0), (row, worst[row, 0]), (row, worst[row, 1])]


def spot_check(
    objective: Any, bounds: Indices, *, labels: bool = False, restrict: Restriction | None = None
) -> Callable[[str], Witness | None]:
    """The solvers' quick check.

    Return a function that seeks a witness to a property in a few fixed chains.
    """
    generator, n_active = np.random.default_rng(0), np.count_nonzero(bounds)
    n_chains = 0 if n_active == 0 else 16 if n_active <= 32 else 4 if n_active <= 256 else 1
    chains = [chain(objective, bounds, generator, labels=labels, restrict=restrict) for _ in range(n_chains)]
    return lambda kind: next(
        filter(None, (find_witness(objective, kind, samples, labels=labels) for samples in chains)), None
    )
