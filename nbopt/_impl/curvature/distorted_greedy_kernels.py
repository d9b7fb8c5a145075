"""The two loops of distorted greedy: one pass, written as an objective for greedy, and swap rounding."""

from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.submodular.point_kernels import count_gain
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array, Floats, Indices


@jit.methods
class DistortedObjective(NamedTuple):
    """The gain ``h(e | B) + bonuses[e] + weight * E g(e | R)``, as in Feldman's distorted greedy.

    B is this pass's set. R is a random set, which each pick of every pass joins with the probability `step`.
    """

    extension: Any
    concave: Any
    probabilities: Floats
    step: float
    weight: float
    bonuses: Floats

    def gain(self, state: tuple[Any, Any], e: int, old: int, new: int) -> float:
        expected = self.extension.gain(state[0], e, self.probabilities[e], 1.0) if self.weight else 0.0
        return self.weight * expected + self.bonuses[e] + self.concave.gain(state[1], e, old, new)

    def move(self, state: tuple[Any, Any], e: int, old: int, new: int) -> None:
        if self.weight:
            before = self.probabilities[e]
            self.probabilities[e] += self.step * (1 - before)
            self.extension.move(state[0], e, before, self.probabilities[e])
        self.concave.move(state[1], e, old, new)


class BaseMerge(NamedTuple):
    """Two sets of one size that swap rounding makes equal. The first stands for `weight` of the passes."""

    only_first: Indices
    only_second: Indices
    counts: Indices  # of the passes that hold each item
    weight: int
    n_passes: int
    at_random: bool


@jit.generic
def merge_bases(
    extension: Any,
    concave: Any,
    states: tuple[Any, Any, Any],
    merge: BaseMerge,
    start: int,
    stop: int,
    stream: Array,
    counters: Indices,
) -> None:
    """Resolve some of the differences between two sets A and B, and write the items kept to `only_first`.

    This is the swap rounding of Chekuri, Vondrak and Zenklusen. Each i in A alone is paired with the j in B
    alone that maximises ``h(A - i + j) + h(B + i - j)``, which by the exchange property is at least
    ``h(A) + h(B)``. Both sets then keep the same one of the two.

    The states are the extension's at ``counts / n_passes``, and the concave part's at the two sets.
    """
    extension, concave, merge = borrowed(extension), borrowed(concave), borrowed(merge)
    mean, first, second = borrowed(states)
    for position in range(start, stop):
        i = merge.only_first[position]
        first_leaves = count_gain(concave.gain(first, i, 1, 0), i, counters)
        second_enters = count_gain(concave.gain(second, i, 0, 1), i, counters)
        concave.move(first, i, 1, 0)
        concave.move(second, i, 0, 1)
        best, first_change, second_change = position, 0.0, 0.0
        for other in range(position, len(merge.only_second)):
            j = merge.only_second[other]
            in_first = first_leaves + count_gain(concave.gain(first, j, 0, 1), j, counters)
            in_second = second_enters + count_gain(concave.gain(second, j, 1, 0), j, counters)
            if other == position or in_first + in_second > first_change + second_change:
                best, first_change, second_change = other, in_first, in_second
        j = merge.only_second[best]
        merge.only_second[best] = merge.only_second[position]
        if merge.at_random:
            j_wins = uniform(stream) * (merge.weight + 1) < 1
        else:
            j_wins = _prefers_j(extension, mean, merge, i, j, merge.weight * first_change - second_change)
        winner, loser = (j, i) if j_wins else (i, j)
        concave.move(first, winner, 0, 1)
        concave.move(second, loser, 1, 0)
        merge.only_first[position] = winner


@jit.helper
def _prefers_j(
    extension: Any, state: Any, merge: BaseMerge, i: int, j: int, concave_advantage: float
) -> bool:
    """Whether putting j for i in the first set is better than i for j in the second.

    The extension moves to the second option and on to the first, which measures their difference. It moves
    back if the second was better, so it ends at the option that is returned.
    """
    counts, scale, advantage = merge.counts, merge.n_passes, concave_advantage / merge.n_passes
    for stage, amount in enumerate((-1, merge.weight + 1, -merge.weight - 1)):
        if stage == 2 and advantage > 0:
            break
        for e, change in ((i, -amount), (j, amount)):
            old, new = counts[e] / scale, (counts[e] + change) / scale
            advantage += extension.gain(state, e, old, new) if stage == 1 else 0.0
            extension.move(state, e, old, new)
            counts[e] += change
    return advantage > 0
