"""Each input's maximal invariant box, from the linear program of Hara, Ikeno, Soma and Maehara (2018).

A variable of the program is a group's move down or up, as a fraction of the features' ranges. Where a group's
features have different bounds, each moves by the same fraction of its own bound.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance
from nbopt._core.threads import use_threads
from nbopt._impl.invariance.boxes_kernels import write_constraints
from nbopt._impl.invariance.categories import margin_losses
from nbopt._impl.invariance.limits import FeatureGroups, PerturbationBounds
from nbopt._impl.invariance.models import BATCH_ENTRIES, ModelAdapter, in_batches
from nbopt._impl.invariance.programs import Solutions, solve_programs
from nbopt._impl.invariance.removal import removal_losses
from nbopt._types import DONE, Array, Floats, Indices

# The dual prices break ties by adding at most this fraction of the range to a score.
_TIE_BREAK = 1e-7
# Central differences move a feature by this share of its range, or of its value if that is much more.
_DIFFERENCE_STEP = 1e-5
_STACK_ENTRIES = 2**20
# The weight that the usual score keeps beside the loss from removing a group, which alone is speckled.
_WORST_CORNER = 0.25


class BoxSettings(NamedTuple):
    penalty: float | None
    n_copies: int
    n_removals: int
    noise: float
    seed: int
    n_jobs: int | None


class Boxes(NamedTuple):
    """A row or an entry for each input."""

    scores: Floats
    given_up: Floats
    prices: Floats
    down: Floats
    up: Floats
    slack: Floats
    binding: Array
    converged: Array
    has_gradient: Array
    n_iter: Indices


def nearest_rivals(scores: Floats, max_rivals: int) -> tuple[Indices, Indices]:
    """Each input's class, and the other classes with the smallest margins."""
    order = np.argsort(-scores, axis=1, kind="stable")
    return order[:, 0].copy(), order[:, 1 : max_rivals + 1].copy()


def find_boxes(
    model: ModelAdapter,
    inputs: Floats,
    labels: Indices,
    rivals: Indices,
    limits: PerturbationBounds,
    groups: FeatureGroups,
    settings: BoxSettings,
    advance: Advance,
) -> Boxes:
    n_rows, n_columns = settings.n_copies * rivals.shape[1], 2 * groups.averaging.shape[1] + 1
    require_memory(
        8 * n_rows * n_columns,
        f"A program of {n_rows:,} rows and {n_columns:,} columns",
        "Use groups or patch_size, or lower n_noisy or n_rivals.",
    )
    size = max(1, min(BATCH_ENTRIES // inputs.shape[1], _STACK_ENTRIES // (n_rows * n_columns)))
    parts = [
        _boxes_of(
            model, inputs, slice(start, start + size), labels, rivals, limits, groups, settings, advance
        )
        for start in range(0, len(inputs), size)
    ]
    return Boxes(*map(np.concatenate, zip(*parts, strict=True)))


def _boxes_of(
    model: ModelAdapter,
    inputs: Floats,
    rows: slice,
    labels: Indices,
    rivals: Indices,
    limits: PerturbationBounds,
    groups: FeatureGroups,
    settings: BoxSettings,
    advance: Advance,
) -> Boxes:
    x, labels, rivals = inputs[rows], labels[rows], rivals[rows]
    max_moves, ranges = limits.max_moves_and_ranges(x, rows)
    shares = max_moves / np.where(ranges > 0, ranges, 1)[:, None]
    # A categorical column's moves count as much as the widest continuous one's.
    jumps = [limits.categorical_moves(model.categories, x[t], rows.start + t) for t in range(len(x))]
    for share, moves in zip(shares, jumps, strict=True):
        widest = share.sum(axis=0).max() or 1.0
        for side, j in moves:
            share[side, j] = widest / (1 + ((1 - side, j) in moves))
    upper = groups.mean(shares)
    divisors = np.where(upper > 0, upper, 1)
    A = np.zeros((len(x), settings.n_copies * rivals.shape[1], 2 * upper.shape[2] + 1))
    b, feature_steps = np.empty(A.shape[:2]), max_moves / divisors[..., groups.group_of]
    has_gradient = _linearise(
        model, x, labels, rivals, ranges, feature_steps, groups, settings, A, b, advance
    )
    for t in (t for t, moves in enumerate(jumps) if moves):
        losses = margin_losses(partial(in_batches, model.scores), x[t], labels[t], rivals[t], jumps[t])
        has_gradient[t] = True
        for ((side, j), values), loss in zip(jumps[t].items(), losses, strict=True):
            group = groups.group_of[j]
            A[t, :, side * upper.shape[2] + group] += np.tile(loss, settings.n_copies) / upper[t, side, group]
            max_moves[t, side, j] = 0 if j in model.categories.words else np.abs(values - x[t, j]).max()
    if settings.penalty is None and b.min() < 0:
        _raise_infeasible(rows.start + np.flatnonzero(b.min(axis=1) < 0))
    with use_threads(settings.n_jobs):
        solved = _solve(A, b, upper.reshape(len(A), -1), settings.penalty)
        prices = (solved.multipliers[:, None] @ A)[:, 0, :-1].reshape(upper.shape)
    taken = solved.x[:, :-1].reshape(upper.shape) / divisors
    taken_by_feature = taken[..., groups.group_of]
    whole = np.floor(taken_by_feature[..., ~limits.continuous] + 1e-9)
    taken_by_feature[..., ~limits.continuous] = whole
    given_up = groups.mean(shares * (1 - taken_by_feature)).sum(axis=1)
    prices = np.maximum(prices * upper, 0).sum(axis=1)
    max_price = prices.max(axis=1, keepdims=True)
    relative_prices = prices / np.where(max_price > 0, max_price, 1)
    max_range = np.where(limits.continuous.any(), ranges.max(axis=1, keepdims=True), 1)

    def by_feature(values: Floats) -> Floats:
        return _by_feature(values * max_range, groups, model.shape)

    scores = by_feature((given_up + _TIE_BREAK) * relative_prices)
    if settings.n_removals:
        to_baseline, steps = max_moves[:, 1] - max_moves[:, 0], _difference_steps(x, ranges)
        losses = removal_losses(
            model, x, to_baseline, labels, rivals, groups, steps, settings.n_removals, settings.seed, advance
        )
        losses = np.maximum(by_feature(losses), 0)
        share = _by_feature(given_up / np.maximum(upper.sum(axis=1), 1e-300), groups, model.shape)
        scale = scores.max(axis=1, keepdims=True) / np.maximum(losses.max(axis=1, keepdims=True), 1e-100)
        scores = share * losses * scale + _WORST_CORNER * scores
    down, up = np.moveaxis(max_moves * taken_by_feature, 1, 0)
    return Boxes(
        scores,
        by_feature(given_up + _TIE_BREAK * relative_prices),
        by_feature(prices),
        down,
        up,
        solved.x[:, -1] * np.abs(A[:, 0, -1]),
        solved.multipliers.max(axis=1) > 0,
        solved.statuses == DONE,
        has_gradient,
        solved.n_iter,
    )


def _linearise(
    model: ModelAdapter,
    x: Floats,
    labels: Indices,
    rivals: Indices,
    ranges: Floats,
    feature_steps: Floats,
    groups: FeatureGroups,
    settings: BoxSettings,
    A: Floats,
    b: Floats,
    advance: Advance,
) -> Array:
    """Fill A and b, holding only a batch of gradients at once. Return which inputs have any gradient.

    All inputs get the same standard noise, so that one's box does not depend on the batch.
    """
    (count, d), n_rivals = x.shape, rivals.shape[1]
    generator, has_gradient = np.random.default_rng(settings.seed), np.zeros(count, bool)
    size = max(1, BATCH_ENTRIES // x.size)
    steps = _difference_steps(x, ranges)
    for first in range(0, settings.n_copies, size):
        copies = np.arange(first, min(first + size, settings.n_copies))
        standard_noise = generator.standard_normal((len(copies), d)) * (copies > 0)[:, None]
        offsets = settings.noise * standard_noise * ranges[:, None]
        input_of_point = np.repeat(np.arange(count), len(copies))
        points = (x[:, None] + offsets).reshape(-1, d)
        linearised = model.margins(
            points, labels[input_of_point], rivals[input_of_point], steps[input_of_point]
        )
        for rival, (margins, gradients) in enumerate(linearised):
            margins = checks.real_array(margins, "The model's output").reshape(count, -1)
            gradients = checks.real_array(gradients, "The model's gradient").reshape(offsets.shape)
            if not has_gradient.all():
                has_gradient |= gradients.any(axis=(1, 2))
            rows = copies * n_rivals + rival
            write_constraints(
                margins, gradients, x, offsets, feature_steps, groups.group_of, model.rounding, rows, A, b
            )
            advance(count * len(copies))
    return has_gradient


def _difference_steps(x: Floats, ranges: Floats) -> Floats:
    return _DIFFERENCE_STEP * np.maximum(ranges, 1e-4 * np.abs(x)) * (ranges > 0)


def _solve(A: Floats, b: Floats, upper: Floats, penalty: float | None) -> Solutions:
    """The last column is the slack, on the scale of the others. The hard form fixes it at 0."""
    upper = np.hstack([upper, np.zeros((len(A), 1))])
    cost = np.ones_like(upper)
    if penalty is not None:
        activities = (A @ upper[..., None])[..., 0]
        scales = np.where(activities.any(axis=1), activities.max(axis=1), 1)
        A[..., -1] = -scales[:, None]
        upper[:, -1] = 2 * np.maximum(activities - b, 0).max(axis=1) / scales + 1
        cost[:, -1] = -(upper.shape[1] - 1) * penalty * scales
    return solve_programs(A, b, upper, cost)


def _raise_infeasible(inputs: Indices) -> None:
    raise InfeasibleError(
        f"No box is invariant for input {inputs[0]}: linearised at a noisy copy, the model gives it another "
        "class. Use a finite penalty, less noise or n_noisy=0",
        tuple(inputs.tolist()),
    )


def _by_feature(values: Floats, groups: FeatureGroups, shape: tuple[int, ...]) -> Floats:
    values = values[:, groups.group_of]
    if groups.channel_axis is None:
        return values
    images = values.reshape(-1, *shape)
    means = images.mean(groups.channel_axis + 1, keepdims=True)
    return np.broadcast_to(means, images.shape).reshape(values.shape)
