"""How far each feature may move, in what unit, and which features move together."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.frames import as_pandas
from nbopt._impl.invariance.categories import Categories
from nbopt._impl.invariance.inputs import Inputs
from nbopt._types import Array, Floats, Indices


class PerturbationBounds(NamedTuple):
    """What limits the features' moves. Each array has a row for every input, or is None if not given."""

    delta: Floats | None
    low: Floats | None
    high: Floats | None
    baseline: Floats | None
    span: float | None  # the data's range, where a preset states it
    continuous: Array  # which features are not categorical

    @classmethod
    def read(
        cls, inputs: Inputs, delta: Any, data_range: Any, baseline: Any, span: float | None
    ) -> "PerturbationBounds":
        continuous = np.ones(inputs.rows.shape[1], bool)
        continuous[[*inputs.categories.values, *inputs.categories.words]] = False
        if delta is None and data_range is None and baseline is None and continuous.any():
            raise ValueError(
                "Say how far the features may move: give delta, data_range or baseline, or a preset"
            )
        low = high = None
        if delta is not None:
            delta = inputs.per_feature(delta, "delta")
            delta = np.where(
                np.isin(np.arange(len(continuous)), list(inputs.categories.words)), np.inf, delta
            )
            if delta.min() < 0 or not delta.any(axis=1).all():
                raise ValueError("delta must be positive, or 0 for only some features")
        if (data_range := as_pandas(data_range)) is not None:
            if not (isinstance(data_range, tuple | list) or np.ndim(data_range)) or len(data_range) != 2:
                raise ValueError(
                    "data_range must be a pair (low, high), of numbers or of arrays like an input"
                )
            ends = data_range.iloc if hasattr(data_range, "iloc") else data_range
            low, high = (inputs.per_feature(ends[side], "data_range") for side in (0, 1))
            low, high = np.where(continuous, low, 0), np.where(continuous, high, 0)
            if (low > high).any() or not ((low < high).any(axis=1).all() or not continuous.any()):
                raise ValueError(
                    "data_range must be (low, high) with low below high, or equal for some features"
                )
            beyond = np.maximum(low - inputs.rows, inputs.rows - high) - (high - low)
            if (beyond[low < high] > 0).any():
                warn("x lies outside data_range by more than its whole width. Are they in the same units?")
        baseline = None if baseline is None else inputs.per_feature(baseline, "baseline")
        return cls(delta, low, high, baseline, span, continuous)

    def max_moves_and_ranges(self, x: Floats, rows: slice) -> tuple[Floats, Floats]:
        """Return the largest moves, as inputs by (down, up) by features, and the range of each feature.

        Both are 0 for a categorical feature.
        """
        max_moves, ranges = np.zeros((len(x), 2, x.shape[1])), np.zeros_like(x)
        if (kept := self.continuous).any():
            bounds = (None if each is None else each[rows][:, kept] for each in self[:4])
            max_moves[..., kept], ranges[:, kept] = self._of_continuous(x[:, kept], *bounds)
        return max_moves, ranges

    def categorical_moves(self, categories: Categories, x: Floats, row: int) -> dict[tuple[int, int], Floats]:
        """Categories have no distances, so only a `delta` of 0 or a `baseline` limits their moves."""
        moves = categories.moves(x, None if self.baseline is None else self.baseline[row])
        return {
            move: values for move, values in moves.items() if self.delta is None or self.delta[row, move[1]]
        }

    def _of_continuous(
        self,
        x: Floats,
        delta: Floats | None,
        low: Floats | None,
        high: Floats | None,
        baseline: Floats | None,
    ) -> tuple[Floats, Floats]:
        max_moves = np.full((len(x), 2, x.shape[1]), np.inf)
        if delta is not None:
            max_moves = np.minimum(max_moves, delta[:, None])
        if baseline is not None:
            max_moves = np.minimum(max_moves, (x - baseline)[:, None] * [[1], [-1]])
        if low is not None and high is not None:
            max_moves = np.minimum(max_moves, np.stack([x - low, high - x], axis=1))
            ranges = high - low
        else:
            widths = np.ones_like(x) if delta is None or not delta.any(axis=1).all() else delta
            widest = np.maximum(max_moves, 0).sum(axis=1).max(axis=1)
            spans = (
                np.clip(np.ptp(x, axis=1), widest, 5 * widest)
                if self.span is None
                else np.full(len(x), self.span)
            )
            ranges = widths * (np.where(spans > 0, spans, 1) / widths.max(axis=1))[:, None]
        return np.maximum(max_moves, 0), np.where(ranges > 0, ranges, ranges.max(axis=1, keepdims=True))


class FeatureGroups(NamedTuple):
    """A group number for each feature, and the axis over which an image's scores are averaged."""

    group_of: Indices
    averaging: Any  # features by groups
    channel_axis: int | None

    @classmethod
    def read(cls, inputs: Inputs, groups: Any, patch_size: Any, channel_axis: Any) -> "FeatureGroups":
        if channel_axis is not None:
            channel_axis = checks.integer(channel_axis, "channel_axis", at_least=-3, at_most=2) % 3
            if len(inputs.shape) != 3 or patch_size is None:
                raise ValueError("channel_axis applies to patches of an input with three axes")
        if groups is not None and patch_size is not None:
            raise ValueError("Give groups or patch_size, not both")
        group_of = np.arange(inputs.rows.shape[1])
        if groups is not None:
            group_of = _numbered(inputs.aligned(groups, "groups"), inputs.shape)
        elif patch_size is not None:
            group_of, channel_axis = _patches(
                inputs.shape, checks.integer(patch_size, "patch_size", at_least=1), channel_axis
            )
        sizes = np.bincount(group_of)
        return cls(
            group_of,
            sparse.csr_array((1 / sizes[group_of], group_of, np.arange(len(group_of) + 1))),
            channel_axis,
        )

    def mean(self, values: Floats) -> Floats:
        """Average the last axis over each group."""
        return (values.reshape(-1, len(self.group_of)) @ self.averaging).reshape(*values.shape[:-1], -1)


def _numbered(groups: Any, shape: tuple[int, ...]) -> Indices:
    try:
        labels = np.asarray(groups)
        names, group_of = np.unique(labels, return_inverse=True)
        if labels.ndim == 0 or (names != names).any():
            raise ValueError("it is a single value, or has a missing one")
        if labels.shape == (math.prod(shape),):
            return group_of
        return np.broadcast_to(group_of.reshape(labels.shape), (1, *shape)).flatten()
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"groups must have a label for each feature, in the shape {shape}: {error}"
        ) from None


def _patches(shape: tuple[int, ...], size: int, channel_axis: int | None) -> tuple[Indices, int | None]:
    """Square patches of each channel. Those at the far edges may be smaller."""
    if len(shape) not in (2, 3):
        raise ValueError(f"patch_size needs an image, with two axes or three; an input has shape {shape}")
    if len(shape) == 3 and channel_axis is None:
        channel_axis = 2 if shape[2] <= 4 < shape[0] else 0
    patch_indices = [
        np.arange(length) // (1 if axis == channel_axis else size) for axis, length in enumerate(shape)
    ]
    return np.ravel_multi_index(
        np.ix_(*patch_indices), [each[-1] + 1 for each in patch_indices]
    ).ravel(), channel_axis
