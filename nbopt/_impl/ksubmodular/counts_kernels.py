"""Labelling under counts: pairs of an item and a label as a ground set, and exchanges between two items."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.ksubmodular.offline_kernels import all_label_gains
from nbopt._impl.submodular.point_kernels import count_gain
from nbopt._types import Floats, Indices

# The gain of a pair whose item has a label already.
TAKEN = -1e300


@jit.methods
class Pairs(NamedTuple):
    """A set function whose item ``e * n_labels + i`` gives e the label ``i + 1``. It only ever rises."""

    objective: Any
    n_labels: int

    def size(self) -> int:
        return self.objective.size() * self.n_labels

    def start(self) -> tuple[Any, Indices]:
        return self.objective.start(), np.zeros(self.objective.size(), np.int64)

    def gain(self, state: tuple[Any, Indices], pair: int, old: int, new: int) -> float:
        e = pair // self.n_labels
        return TAKEN if state[1][e] else self.objective.gain(state[0], e, old, pair % self.n_labels + 1)

    def move(self, state: tuple[Any, Indices], pair: int, old: int, new: int) -> None:
        e, label = pair // self.n_labels, pair % self.n_labels + 1
        self.objective.move(state[0], e, old, label)
        state[1][e] = label


@jit.generic
def tabulate(
    objective: Any, state: Any, x: Indices, start: int, stop: int, table: Floats, counters: Indices
) -> None:
    """Write what some items would gain from each label, with none in column 0."""
    objective, state = borrowed(objective), borrowed(state)
    for e in range(start, stop):
        all_label_gains(objective, state, e, x[e], table[e, 1:], counters)
        table[e, 0] = count_gain(objective.gain(state, e, x[e], 0 * x[e]), e, counters) if x[e] else 0.0


class Partners(NamedTuple):
    """For labels a and b, 0 included: the items that have b, in falling order of their gain from a."""

    items: Indices  # labels a by items, in runs of one label b
    starts: Indices  # of those runs
    cursors: Indices  # labels a by labels b: the first that may still have b
    window: int


@jit.generic
def exchange(
    objective: Any,
    state: Any,
    x: Indices,
    room: Indices,
    partners: Partners,
    items: Indices,
    labels: Indices,
    min_gain: float,
    counters: Indices,
) -> int:
    """Try to give each item its entry of `labels`. Return the number of changes.

    If that label is full, or is 0, an item that has it takes the old label in exchange, or one with room.
    """
    objective, state, n_changes = borrowed(objective), borrowed(state), 0
    for position in range(len(items)):
        e, new = items[position], labels[position]
        old = x[e]
        if old == new or old == 0:
            continue
        gain = count_gain(objective.gain(state, e, old, new), e, counters)
        is_free = new > 0 and room[new] > 0
        if is_free and gain <= min_gain:
            continue
        objective.move(state, e, old, new)
        best, best_label, best_gain = -1, old, min_gain - gain
        for label in range(1, 0 if is_free else len(room)):
            if label == old or room[label] > 0:
                first, last = partners.cursors[label, new], partners.starts[new + 1]
                while first < last and x[partners.items[label, first]] != new:
                    first += 1
                partners.cursors[label, new] = first
                for other in partners.items[label, first : min(first + partners.window, last)]:
                    if x[other] == new:
                        found = count_gain(objective.gain(state, other, new, label), other, counters)
                        if found > best_gain:
                            best, best_label, best_gain = other, label, found
        if is_free or best >= 0:
            x[e], room[old], room[new], n_changes = new, room[old] + 1, room[new] - 1, n_changes + 1
        else:
            objective.move(state, e, new, old)
        if best >= 0:
            objective.move(state, best, new, best_label)
            x[best], room[new], room[best_label] = best_label, room[new] + 1, room[best_label] - 1
    return n_changes
