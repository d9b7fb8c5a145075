"""What the margin loses when a whole group of features is moved to its baseline.

A group's price is that of its worst corner, in which only the harmful features move. That is a poor guide to
removing a patch of an image, whose pixels pull both ways. So the gradient is summed over the group with its
signs, and averaged over points at which each group has made a random share of its move.
"""

import numpy as np

from nbopt._core import checks
from nbopt._core.progress import Advance
from nbopt._impl.invariance.limits import FeatureGroups
from nbopt._impl.invariance.models import ModelAdapter
from nbopt._types import Floats, Indices

POINTS_PER_COPY = 3


def removal_losses(
    model: ModelAdapter,
    x: Floats,
    moves: Floats,
    labels: Indices,
    rivals: Indices,
    groups: FeatureGroups,
    steps: Floats,
    n_points: int,
    seed: int,
    advance: Advance,
) -> Floats:
    """The mean loss of each input's groups. The points take the rivals in turn, at one gradient each."""
    generator, losses = np.random.default_rng(seed), np.zeros_like(x)
    for point in range(n_points):
        shares = generator.random(groups.averaging.shape[1])[groups.group_of].reshape(model.shape)
        if groups.channel_axis is not None:
            shares = np.broadcast_to(shares.take([0], groups.channel_axis), model.shape)
        rival = rivals[:, [point % rivals.shape[1]]]
        [(_, gradients)] = model.margins(x + shares.ravel() * moves, labels, rival, steps)
        losses -= checks.real_array(gradients, "The model's gradient") * moves
        advance(len(x))
    return groups.mean(losses) * np.bincount(groups.group_of) / n_points
