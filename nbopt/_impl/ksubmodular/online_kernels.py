"""The rounds of the online learner: proposing labels, and learning from an objective."""

from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.ksubmodular.game_kernels import halfspace_oracle, payoff_bound, projected_ascent_step
from nbopt._impl.ksubmodular.offline_kernels import all_label_gains, argmax, check_gains
from nbopt._impl.submodular.point_kernels import NON_FINITE_ITEM
from nbopt._numeric.random_streams import below, pick, uniform
from nbopt._types import Array, Floats, Indices

APPROACHABILITY, LEADER = 0, 1
# The entries of `LearnerState.round_state`.
N_ROUNDS, PLAYED = 0, 1
NOT_PROPOSED = -1
# The columns of `LearnerState.log`, after the two learners' values.
REWARD, REGRET_BOUND = 2, 3


class LearnerState(NamedTuple):
    """The state of an online maximizer. Kernels change it in place, and a refused update changes nothing."""

    monotone: bool
    by_gradient: bool
    n_learners: int
    regrets: Floats  # (n, k): the sums of the payoff bounds
    directions: Floats  # (n, k): for gradient ascent
    gradient_norms: Floats  # (n,): for gradient ascent
    cumulative_gains: Floats  # (n, k): the leader's sums of gains
    probabilities: Floats  # (n, k)
    labels: Indices  # (2, n): what each learner proposes
    mixture_regrets: Floats  # (2,): each learner's values minus the mixture's, summed
    mixing_loss: Floats  # (1,): the approachability learner's values minus the rewards, summed
    round_state: Indices
    stream: Array
    log: Floats  # (capacity, 4)


@jit.inline
def _leader_probability(learner: LearnerState) -> float:
    """The probability of playing the leader, by regret matching between the two learners."""
    first = max(learner.mixture_regrets[APPROACHABILITY], 0.0)
    second = max(learner.mixture_regrets[LEADER], 0.0)
    if learner.n_learners == 1:
        return 0.0
    return second / (first + second) if first + second > 0 else 0.5


@jit
def propose(learner: LearnerState) -> None:
    """Draw each learner's labels and the learner to play, unless that has been done for this round."""
    if learner.round_state[PLAYED] != NOT_PROPOSED:
        return
    learner = borrowed(learner)
    directions = learner.directions if learner.by_gradient else learner.regrets
    for e in range(len(directions)):
        halfspace_oracle(directions[e], learner.monotone, learner.probabilities[e])
        learner.labels[APPROACHABILITY, e] = 1 + pick(learner.stream, learner.probabilities[e])
        if learner.n_learners == 2:
            cumulative_gains, label = learner.cumulative_gains[e], learner.labels[LEADER, e]
            # Keep a label that is still among the best. If it kept changing, later items could not adapt to
            # it.
            if label == 0 or cumulative_gains[label - 1] < cumulative_gains[argmax(cumulative_gains)]:
                learner.labels[LEADER, e] = 1 + _random_argmax(cumulative_gains, learner.stream)
    learner.round_state[PLAYED] = (
        LEADER if uniform(learner.stream) < _leader_probability(learner) else APPROACHABILITY
    )


@jit.inline
def _random_argmax(values: Floats, stream: Array) -> int:
    """Break ties at random, because neighbours would otherwise change their labels in lockstep."""
    index, n_tied = 0, 1
    for i in range(1, len(values)):
        if values[i] >= values[index]:
            n_tied = n_tied + 1 if values[i] == values[index] else 1
            index = i if n_tied == 1 or below(stream, n_tied) == 0 else index
    return index


@jit.generic
def update(objective: Any, learner: LearnerState, gains: Floats, violation: Array, counters: Indices) -> bool:
    """Learn from a round's objective, unless it is refused. `gains` is scratch of shape (2, n, k)."""
    objective, learner, gains = borrowed(objective), borrowed(learner), borrowed(gains)
    first = last = 0.0
    for learner_index in range(learner.n_learners):
        last = _prefix_gains(
            objective, objective.start(), learner, learner_index, gains[learner_index], violation, counters
        )
        first = last if learner_index == APPROACHABILITY else first
    if counters[NON_FINITE_ITEM] or violation[0]["item"] >= 0:
        return False
    row = learner.log[learner.round_state[N_ROUNDS]]
    row[APPROACHABILITY], row[LEADER] = first, last
    _learn(learner, gains, row)
    return True


@jit.helper
def _prefix_gains(
    objective: Any,
    state: Any,
    learner: LearnerState,
    learner_index: int,
    gains: Floats,
    violation: Array,
    counters: Indices,
) -> float:
    """Write each item's gains given the labels of the items before it. Return the labelling's value."""
    view, value = borrowed(state), 0.0
    for e in range(len(gains)):
        all_label_gains(objective, view, e, 0, gains[e], counters)
        check_gains(gains[e], e, value, learner.monotone, violation)
        objective.move(view, e, 0, learner.labels[learner_index, e])
        value += gains[e, learner.labels[learner_index, e] - 1]
    return value


@jit
def _learn(learner: LearnerState, gains: Floats, row: Floats) -> None:
    """Add each item's payoff bound to its regrets R, and log the round.

    The regret bound is ``ratio * sum(max(R[e]))`` over the items e, from Soma's reduction to selection games,
    plus what was lost by playing the other learner.
    """
    n, k = learner.regrets.shape
    worst_regrets = 0.0
    for e in range(n):
        step = gains[LEADER, e]  # reused as scratch, once the leader's sums have been updated
        if learner.n_learners == 2:
            for i in range(k):
                learner.cumulative_gains[e, i] += step[i]
        payoff_bound(learner.probabilities[e], gains[APPROACHABILITY, e], learner.monotone, step)
        for i in range(k):
            learner.regrets[e, i] += step[i]
        worst_regrets += learner.regrets[e, argmax(learner.regrets[e])]
        if learner.by_gradient:
            learner.gradient_norms[e] = projected_ascent_step(
                learner.directions[e], step, learner.gradient_norms[e]
            )
    if learner.n_learners == 2:
        share, difference = _leader_probability(learner), row[LEADER] - row[APPROACHABILITY]
        learner.mixture_regrets[APPROACHABILITY] -= share * difference
        learner.mixture_regrets[LEADER] += (1 - share) * difference
    row[REWARD] = row[learner.round_state[PLAYED]]
    learner.mixing_loss[0] += row[APPROACHABILITY] - row[REWARD]
    row[REGRET_BOUND] = approximation_ratio(k, learner.monotone) * worst_regrets + learner.mixing_loss[0]
    learner.round_state[N_ROUNDS] += 1
    learner.round_state[PLAYED] = NOT_PROPOSED


@jit.inline
def approximation_ratio(n_labels: int, monotone: bool) -> float:
    """The ratio of the randomized rules and of the learner: 1/2, or ``k / (2k - 1)`` if monotone."""
    return n_labels / (2 * n_labels - 1) if monotone else 0.5


@jit.generic
def play(
    sequence: Any,
    start: int,
    stop: int,
    learner: LearnerState,
    gains: Floats,
    violation: Array,
    counters: Indices,
) -> int:
    """Play some rounds of a stored sequence. Return the first round that was refused, or `stop`."""
    for t in range(start, stop):
        objective = sequence.at(t)
        if objective.size() != len(learner.regrets):
            return t
        propose(learner)
        violation[0]["scale"] = 0.0
        if not update(objective, learner, gains, violation, counters):
            return t
    return stop
