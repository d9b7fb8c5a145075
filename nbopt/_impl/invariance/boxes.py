"""Each input's maximal invariant box, from the linear program of Hara, Ikeno, Soma and Maehara (2018).

A variable of the program is a group's move down or up, as a fraction of the features' ranges. Where a group's
features have different bounds, each moves by the same fraction of its own bound.
"""

from typing import NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance
from nbopt._core.threads import use_threads
from nbopt._impl.invariance.boxes_kernels import write_constraints
from nbopt._impl.invariance.limits import FeatureGroups, PerturbationBounds
from nbopt._impl.invariance.models import BATCH_ENTRIES, ModelAdapter
from nbopt._impl.invariance.programs import Solutions, solve_programs
from nbopt._types import DONE, Array, Floats, Indices

# The dual prices break ties by adding at most this fraction of the range to a score.
_TIE_BREAK = 1e-7
# Central differences move a feature by this share of its range, or of its value if that is much more.
_DIFFERENCE_STEP = 1e-5
_STACK_ENTRIES = 2**20


class BoxSettings(NamedTuple):
    penalty: float | None
    n_copies: int
    noise: float
    seed: int
    n_jobs: int | None


class Boxes(NamedTuple):
    """A row or an entry for each input."""

    scores: Floats
    down: Floats
    up: Floats
    prices: Floats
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
    parts = []
    for start in range(0, len(inputs), size):
        rows = slice(start, start + size)
        max_moves, ranges = limits.max_moves_and_ranges(inputs[rows], rows)
        upper = groups.mean(max_moves / ranges[:, None])
        feature_steps = max_moves / np.where(upper > 0, upper, 1)[..., groups.group_of]
        A, b = np.zeros((len(max_moves), n_rows, n_columns)), np.empty((len(max_moves), n_rows))
        has_gradient = _linearise(
            model,
            inputs[rows],
            labels[rows],
            rivals[rows],
            ranges,
            feature_steps,
            groups,
            settings,
            A,
            b,
            advance,
        )
        if settings.penalty is None and b.min() < 0:
            _raise_infeasible(start + np.flatnonzero(b.min(axis=1) < 0))
        with use_threads(settings.n_jobs):
            solved = _solve(A, b, upper.reshape(len(A), -1), settings.penalty)
            prices = (solved.multipliers[:, None] @ A)[:, 0, :-1].reshape(upper.shape)
        moves = solved.x[:, :-1].reshape(upper.shape)
        prices = np.maximum(prices * upper, 0).sum(axis=1)
        max_price = prices.max(axis=1, keepdims=True)
        scores = (upper - moves).sum(axis=1) + _TIE_BREAK * prices / np.where(max_price > 0, max_price, 1)
        down, up = np.moveaxis(
            max_moves * (moves / np.where(upper > 0, upper, 1))[..., groups.group_of], 1, 0
        )
        max_range = ranges.max(axis=1, keepdims=True)
        parts.append(
            Boxes(
                _by_feature(scores * max_range, groups, model.shape),
                down,
                up,
                _by_feature(prices * max_range, groups, model.shape),
                solved.x[:, -1] * np.abs(A[:, 0, -1]),
                solved.multipliers.max(axis=1) > 0,
                solved.statuses == DONE,
                has_gradient,
                solved.n_iter,
            )
        )
    return Boxes(*map(np.concatenate, zip(*parts, strict=True)))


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
    size, steps = max(1, BATCH_ENTRIES // x.size), _DIFFERENCE_STEP * np.maximum(ranges, 1e-4 * np.abs(x))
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
