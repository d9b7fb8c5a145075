"""The published method's two loops: a pass, as an objective for greedy, and the rounding."""

from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.submodular.point_kernels import tallied
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array, Floats, Indices


@jit.methods
class Pass(NamedTuple):
    """The concave part's gain, a bonus, and `weight` times the rest's mean gain on a growing random set."""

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


class Merge(NamedTuple):
    """Two sets of one size on their way to being equal. The first stands for `weight` of the passes."""

    only_first: Indices
    only_second: Indices
    counts: Indices  # of the passes that hold each item
    weight: int
    n_passes: int
    at_random: bool


@jit.generic
def exchange(
    extension: Any,
    concave: Any,
    states: tuple[Any, Any, Any],
    merge: Merge,
    start: int,
    stop: int,
    stream: Array,
    tally: Indices,
) -> None:
    """Settle some of the pairs in which two sets differ, and write the winners to `only_first`.

    The states are the extension's at ``counts / n_passes``, and the concave part's at the two sets.
    """
    extension, concave, merge = borrowed(extension), borrowed(concave), borrowed(merge)
    mean, first, second = borrowed(states)
    for place in range(start, stop):
        i = merge.only_first[place]
        first_leaves = tallied(concave.gain(first, i, 1, 0), i, tally)
        second_enters = tallied(concave.gain(second, i, 0, 1), i, tally)
        concave.move(first, i, 1, 0)
        concave.move(second, i, 0, 1)
        best, first_change, second_change = place, 0.0, 0.0
        for other in range(place, len(merge.only_second)):
            j = merge.only_second[other]
            in_first = first_leaves + tallied(concave.gain(first, j, 0, 1), j, tally)
            in_second = second_enters + tallied(concave.gain(second, j, 1, 0), j, tally)
            if other == place or in_first + in_second > first_change + second_change:
                best, first_change, second_change = other, in_first, in_second
        j = merge.only_second[best]
        merge.only_second[best] = merge.only_second[place]
        if merge.at_random:
            j_wins = uniform(stream) * (merge.weight + 1) < 1
        else:
            j_wins = _better_for_j(extension, mean, merge, i, j, merge.weight * first_change - second_change)
        winner, loser = (j, i) if j_wins else (i, j)
        concave.move(first, winner, 0, 1)
        concave.move(second, loser, 1, 0)
        merge.only_first[place] = winner


@jit.helper
def _better_for_j(extension: Any, state: Any, merge: Merge, i: int, j: int, concave_lead: float) -> bool:
    """Move the extension to the better of j in place of i in the first set's passes, or i for j in the other.

    It goes to the second, then to the first, which shows their difference, and if need be back again.
    """
    counts, scale, lead = merge.counts, merge.n_passes, concave_lead / merge.n_passes
    for leg, amount in enumerate((-1, merge.weight + 1, -merge.weight - 1)):
        if leg == 2 and lead > 0:
            break
        for e, change in ((i, -amount), (j, amount)):
            old, new = counts[e] / scale, (counts[e] + change) / scale
            lead += extension.gain(state, e, old, new) if leg == 1 else 0.0
            extension.move(state, e, old, new)
            counts[e] += change
    return lead > 0
