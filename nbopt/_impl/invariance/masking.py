"""Counting changes of class as features are masked."""

import numpy as np

from nbopt._core.progress import Advance
from nbopt._impl.invariance.models import BATCH_ENTRIES, ModelAdapter
from nbopt._types import Floats


def class_change_rates(
    model: ModelAdapter,
    inputs: Floats,
    scores: Floats,
    fills: Floats,
    counts: Floats,
    generator: np.random.Generator,
    advance: Advance,
) -> Floats:
    """For each count, the fraction of inputs whose class changes when that many features are masked."""
    changed, size = np.zeros(len(counts)), max(BATCH_ENTRIES // inputs.shape[1], 1)
    for start in range(0, len(inputs), size):
        rows = slice(start, start + size)
        ranks = np.lexsort((generator.random(inputs[rows].shape), scores[rows])).argsort(axis=1)
        before = model.predict(inputs[rows])
        for step in range(1, len(counts)):
            after = model.predict(np.where(ranks < counts[step], fills[rows], inputs[rows]))
            changed[step] += (after != before).reshape(len(ranks), -1).any(axis=1).sum()
            advance(len(ranks))
    return changed / len(inputs)
