"""An adaptive adversary for one item of the online k-submodular learner."""

from typing import Any, NamedTuple

import numba
import numpy as np

import nbopt
from nbopt._impl.ksubmodular.game_kernels import payoff_bound
from nbopt._impl.ksubmodular.offline_kernels import new_violation
from nbopt._impl.ksubmodular.online_kernels import propose, update
from nbopt.ksubmodular import OnlineMaximizer


def largest_regrets(k: int, monotone: bool, direction: str, n_rounds: int) -> np.ndarray:
    """The learner's largest regret after each round.

    The adversary sees the learner's probabilities, and picks the extreme gains that most lengthen the
    positive part of its regrets.
    """
    unit = np.eye(k)
    choices = np.vstack([unit, 1 - unit, np.ones(k)] + [1 - 2 * unit] * (not monotone))
    learner = OnlineMaximizer(
        1, k, monotone=monotone, method="approachability", direction=direction, random_state=0
    )
    learner._reserve_history(n_rounds)
    _play(learner._learner, choices, n_rounds, np.empty((2, 1, k)), new_violation(), np.zeros(2, np.int64))
    return learner.history().regret_bound.to_numpy() / learner.guarantee


@nbopt.objective
class _OneItem(NamedTuple):
    gains: np.ndarray

    def start(self) -> np.ndarray:
        return self.gains

    def gain(self, state: np.ndarray, e: int, old: int, new: int) -> float:
        return self.gains[new - 1]

    def move(self, state: np.ndarray, e: int, old: int, new: int) -> None:
        pass


@numba.njit()
def _play(learner: Any, choices: np.ndarray, n_rounds: int, *scratch: np.ndarray) -> None:
    step = np.empty(choices.shape[1])
    for _ in range(n_rounds):
        propose(learner)
        worst, longest = 0, -1.0
        for choice in range(len(choices)):
            payoff_bound(learner.probabilities[0], choices[choice], learner.monotone, step)
            length = 0.0
            for i in range(len(step)):
                length += max(learner.regrets[0, i] + step[i], 0.0) ** 2
            if length > longest:
                worst, longest = choice, length
        update(_OneItem(choices[worst]), learner, *scratch)
