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

MOST_ENUMERATED = 4096
# Far above the rounding errors of a long chain of moves.
_TOLERANCE = 1e-8
_N_STOPS, _N_PROBES, _N_LEVELS = 8, 16, 5

# ``restrict(items, beside=probes)`` gives those of the items that may be in a set with any one probe.
Restriction = Callable[..., Indices]


class Witness(Result):
    """Points at which an objective breaks an inequality.

    Attributes
    ----------
    reason : str
        What goes wrong, and for which item.
    points : ndarray of shape (n_points, n)
        For "monotone", a point and a higher one that is worth less. For a gain that grows, a point, the point
        after a step, a higher point, and that after the same step. For an axis that bends upwards, three
        points on it. For two labels that lose together, a point and the two labellings.
    values : ndarray of shape (n_points,)
        The objective at each.
    """

    reason: str
    points: Indices = over("point", "item")
    values: Floats = over("point")


class Evidence(NamedTuple):
    """Rows of values along one item's axis, each from a base point at which that item is 0."""

    base: Callable[[int], Indices]
    items: Indices
    levels: Indices  # (rows, levels), rising from 0 to the bound
    rises: Floats  # the same shape: the value, less that at the base
    lower: Indices  # pairs of rows with one item and one set of levels, whose bases are in order
    higher: Indices
    noise: float


def n_points(bounds: Indices) -> float:
    return math.prod((bounds + 1).tolist()) if np.count_nonzero(bounds) < 64 else math.inf


def enumerated(objective: Any, bounds: Indices, *, labels: bool) -> Iterator[Evidence]:
    """All points, an item at a time."""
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
        yield Evidence(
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
) -> Evidence:
    """Raise random items, and stop now and then to look along the axes of a few others."""
    order = generator.permutation(np.flatnonzero(bounds))
    n_probes = int(generator.integers(1, min(_N_PROBES, max(len(order) // 4, 1)) + 1))
    probes, movers = order[:n_probes], order[n_probes:]
    movers = restrict(movers, beside=probes) if restrict else movers
    if labels:
        levels = np.tile(np.arange(bounds.max() + 1), (n_probes, 1))
        targets = generator.integers(1, bounds[movers] + 1)
    else:
        tops = bounds[probes, None]
        inner = _levels(generator, np.tile(tops, _N_LEVELS - 2 if bounds.max() > 1 else 0))
        levels = np.sort(np.hstack([0 * tops, inner, tops]), axis=1)
        targets = np.where(
            generator.random(len(movers)) < 0.5, bounds[movers], _levels(generator, bounds[movers])
        )
        again = targets < bounds[movers]
        movers, targets = np.r_[movers, movers[again]], np.r_[targets, bounds[movers[again]]]
    stops = np.unique(np.r_[0, len(movers), _levels(generator, np.full(_N_STOPS, len(movers)))])
    looks = levels[:, 1:]
    taken = np.ones(len(movers) + len(stops) * looks.size, bool)
    places = np.arange(len(stops) * looks.size).reshape(-1, *looks.shape) + stops[:, None, None]
    items, goals = np.empty((2, len(taken)), np.int64)
    taken[places], items[places], goals[places] = False, probes[:, None], looks
    items[taken], goals[taken] = movers, targets
    gains = Point(objective).walk(items, goals, taken)

    def base(row: int) -> Indices:
        x, stop = np.zeros(len(bounds), np.int64), stops[row // n_probes]
        np.maximum.at(x, movers[:stop], targets[:stop])
        return x

    rises = np.insert(gains[~taken].reshape(-1, looks.shape[1]), 0, 0.0, axis=1)
    lower = np.arange(len(rises) - n_probes)
    noise = _TOLERANCE * max(np.abs(np.cumsum(gains[taken])).max(initial=0), np.abs(gains).max())
    repeats = (len(stops), 1)
    return Evidence(
        base, np.tile(probes, len(stops)), np.tile(levels, repeats), rises, lower, lower + n_probes, noise
    )


def _levels(generator: np.random.Generator, tops: Indices) -> Indices:
    """Draw from 1 to each top, half of the time evenly and otherwise on a logarithmic scale."""
    shares = generator.random(tops.shape)
    drawn = np.where(generator.random(tops.shape) < 0.5, 1 + shares * tops, (tops + 1.0) ** shares)
    return np.minimum(drawn.astype(np.int64), tops)


def find_witness(objective: Any, kind: str, seen: Evidence, *, labels: bool = False) -> Witness | None:
    """`kind` is a property that an objective may declare, other than "convex"."""
    tests = {
        "monotone": [_fall],
        "submodular": [_growth],
        "dr": [_growth, _upward_bend],
        "corner": [_inner_peak],
        "k-submodular": [_growth, _joint_loss],
    }
    for test in tests[kind]:
        excess, reason, places = test(seen, labels)
        if excess.size and excess.max() > seen.noise:
            worst = places(*np.unravel_index(excess.argmax(), excess.shape))
            points, e = np.array([seen.base(row) for row, _ in worst]), seen.items[worst[0][0]]
            points[:, e] = [seen.levels[place] for place in worst]
            return Witness(reason.format(e), points, np.array([value_at(objective, x) for x in points]))
    return None


# Each test gives the amounts by which its inequality fails, and the rows and levels of a witness to one.
_Test = tuple[Array, str, Callable[..., list[tuple[int, int]]]]


def _steps(seen: Evidence, labels: bool) -> Floats:
    """A label is reached from 0, and a count from the level before it."""
    return seen.rises[:, 1:] if labels else np.diff(seen.rises)


def _fall(seen: Evidence, labels: bool) -> _Test:
    reason = "raising item {} lowers the value"
    return -_steps(seen, labels), reason, lambda row, j: [(row, 0 if labels else j), (row, j + 1)]


def _growth(seen: Evidence, labels: bool) -> _Test:
    def places(pair: int, j: int) -> list[tuple[int, int]]:
        return [
            (rows[pair], level) for rows in (seen.lower, seen.higher) for level in (0 if labels else j, j + 1)
        ]

    steps = _steps(seen, labels)
    return steps[seen.higher] - steps[seen.lower], "item {} gains more once other items have risen", places


def _upward_bend(seen: Evidence, labels: bool) -> _Test:
    steps, widths = np.diff(seen.rises), np.diff(seen.levels).astype(float)
    spans = np.maximum(widths[:, :-1] + widths[:, 1:], 1)
    sag = (steps[:, 1:] * widths[:, :-1] - steps[:, :-1] * widths[:, 1:]) / spans
    reason = "a unit of item {} gains more than an earlier unit"
    return sag, reason, lambda row, j: [(row, j), (row, j + 1), (row, j + 2)]


def _inner_peak(seen: Evidence, labels: bool) -> _Test:
    excess = seen.rises - np.maximum(seen.rises[:, -1:], 0)
    return excess, "item {} is best between its ends", lambda row, j: [(row, 0), (row, j), (row, -1)]


def _joint_loss(seen: Evidence, labels: bool) -> _Test:
    worst = 1 + np.argsort(seen.rises[:, 1:], axis=1)[:, :2]
    excess = -np.take_along_axis(seen.rises, worst, axis=1).sum(axis=1) * (worst.shape[1] == 2)
    reason = "the gains of two labels for item {} add up to less than 0"
    return excess, reason, lambda row: [(row, 0), (row, worst[row, 0]), (row, worst[row, 1])]


def glance(
    objective: Any, bounds: Indices, *, labels: bool = False, restrict: Restriction | None = None
) -> Callable[[str], Witness | None]:
    """The solvers' quick check: a function that looks for a witness in a few fixed chains."""
    generator, n_active = np.random.default_rng(0), np.count_nonzero(bounds)
    n_chains = 0 if n_active == 0 else 16 if n_active <= 32 else 4 if n_active <= 256 else 1
    chains = [chain(objective, bounds, generator, labels=labels, restrict=restrict) for _ in range(n_chains)]
    return lambda kind: next(
        filter(None, (find_witness(objective, kind, seen, labels=labels) for seen in chains)), None
    )
