"""The rounds of the online learner: proposing labels, and learning from an objective."""

from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.ksubmodular.game_kernels import ascend, halfspace, payoff
from nbopt._impl.ksubmodular.offline_kernels import find_gains, inspect, largest
from nbopt._impl.submodular.point_kernels import BAD_ITEM
from nbopt._numeric.random_streams import below, pick, uniform
from nbopt._types import Array, Floats, Indices

APPROACHER, LEADER = 0, 1
# The entries of `Learner.clock`.
N_ROUNDS, PLAYED = 0, 1
NOT_PROPOSED = -1
# The columns of `Learner.log`, after the two learners' values.
REWARD, REGRET_BOUND = 2, 3


class Learner(NamedTuple):
    """All that an online maximizer knows. Kernels change its arrays in place, and only on a whole round."""

    monotone: bool
    by_gradient: bool
    n_learners: int
    regrets: Floats  # (n, k): the sums of the payoff bounds
    directions: Floats  # (n, k): for gradient ascent
    lengths: Floats  # (n,): for gradient ascent
    earnings: Floats  # (n, k): the leader's sums of gains
    probabilities: Floats  # (n, k)
    labels: Indices  # (2, n): what each learner proposes
    advantages: Floats  # (2,): each learner's values less the mixture's, summed
    shortfall: Floats  # (1,): the approacher's values less the rewards, summed
    clock: Indices
    stream: Array
    log: Floats  # (capacity, 4)


@jit.inline
def _leader_share(learner: Learner) -> float:
    first, second = max(learner.advantages[APPROACHER], 0.0), max(learner.advantages[LEADER], 0.0)
    if learner.n_learners == 1:
        return 0.0
    return second / (first + second) if first + second > 0 else 0.5


@jit
def propose(learner: Learner) -> None:
    """Draw each learner's labels and the learner to play, unless that has been done for this round."""
    if learner.clock[PLAYED] != NOT_PROPOSED:
        return
    learner = borrowed(learner)
    directions = learner.directions if learner.by_gradient else learner.regrets
    for e in range(len(directions)):
        halfspace(directions[e], learner.monotone, learner.probabilities[e])
        learner.labels[APPROACHER, e] = 1 + pick(learner.stream, learner.probabilities[e])
        if learner.n_learners == 2:
            earnings, label = learner.earnings[e], learner.labels[LEADER, e]
            # A label that is still among the best stays, or the items after it could never adapt.
            if label == 0 or earnings[label - 1] < earnings[largest(earnings)]:
                learner.labels[LEADER, e] = 1 + _any_largest(earnings, learner.stream)
    learner.clock[PLAYED] = LEADER if uniform(learner.stream) < _leader_share(learner) else APPROACHER


@jit.inline
def _any_largest(values: Floats, stream: Array) -> int:
    """Ties go at random, or neighbours would change their labels in step."""
    place, n_tied = 0, 1
    for i in range(1, len(values)):
        if values[i] >= values[place]:
            n_tied = n_tied + 1 if values[i] == values[place] else 1
            place = i if n_tied == 1 or below(stream, n_tied) == 0 else place
    return place


@jit.generic
def update(objective: Any, learner: Learner, gains: Floats, watch: Array, tally: Indices) -> bool:
    """Learn from a round's objective, unless it is refused. `gains` is scratch of shape (2, n, k)."""
    objective, learner, gains = borrowed(objective), borrowed(learner), borrowed(gains)
    first = last = 0.0
    for who in range(learner.n_learners):
        last = _replay(objective, objective.start(), learner, who, gains[who], watch, tally)
        first = last if who == APPROACHER else first
    if tally[BAD_ITEM] or watch[0]["refused"] >= 0:
        return False
    row = learner.log[learner.clock[N_ROUNDS]]
    row[APPROACHER], row[LEADER] = first, last
    _learn(learner, gains, row)
    return True


@jit.helper
def _replay(
    objective: Any, state: Any, learner: Learner, who: int, gains: Floats, watch: Array, tally: Indices
) -> float:
    """Write each item's gains given the labels of the items before it. Return the labelling's value."""
    view, value = borrowed(state), 0.0
    for e in range(len(gains)):
        find_gains(objective, view, e, 0, gains[e], tally)
        inspect(gains[e], e, value, learner.monotone, watch)
        objective.move(view, e, 0, learner.labels[who, e])
        value += gains[e, learner.labels[who, e] - 1]
    return value


@jit
def _learn(learner: Learner, gains: Floats, row: Floats) -> None:
    n, k = learner.regrets.shape
    worst_regrets = 0.0
    for e in range(n):
        step = gains[LEADER, e]  # free once the leader has had it
        if learner.n_learners == 2:
            for i in range(k):
                learner.earnings[e, i] += step[i]
        payoff(learner.probabilities[e], gains[APPROACHER, e], learner.monotone, step)
        for i in range(k):
            learner.regrets[e, i] += step[i]
        worst_regrets += learner.regrets[e, largest(learner.regrets[e])]
        if learner.by_gradient:
            learner.lengths[e] = ascend(learner.directions[e], step, learner.lengths[e])
    if learner.n_learners == 2:
        share, lead = _leader_share(learner), row[LEADER] - row[APPROACHER]
        learner.advantages[APPROACHER] -= share * lead
        learner.advantages[LEADER] += (1 - share) * lead
    row[REWARD] = row[learner.clock[PLAYED]]
    learner.shortfall[0] += row[APPROACHER] - row[REWARD]
    row[REGRET_BOUND] = ratio(k, learner.monotone) * worst_regrets + learner.shortfall[0]
    learner.clock[N_ROUNDS] += 1
    learner.clock[PLAYED] = NOT_PROPOSED


@jit.inline
def ratio(n_labels: int, monotone: bool) -> float:
    """The share of the optimum that the randomized rules, and the learner, are sure of."""
    return n_labels / (2 * n_labels - 1) if monotone else 0.5


@jit.generic
def play(
    sequence: Any, start: int, stop: int, learner: Learner, gains: Floats, watch: Array, tally: Indices
) -> int:
    """Play some rounds of a stored sequence. Return the first round that was refused, or `stop`."""
    for t in range(start, stop):
        objective = sequence.at(t)
        if objective.size() != len(learner.regrets):
            return t
        propose(learner)
        watch[0]["scale"] = 0.0
        if not update(objective, learner, gains, watch, tally):
            return t
    return stop
