"""Multilinear extensions: the expected value of a random set that holds each item independently.

They are objectives whose levels are probabilities. Only Python calls `start`. A quadratic without a diagonal
is its own extension.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numba.typed import List

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

N_LEVELS = 256


@jit.methods
class CoverageExtension(NamedTuple):
    """``F(p) = sum(weights[v] * (1 - prod(1 - p[e] for the items e that cover v)))``."""

    starts: Indices
    points: Array
    weights: Floats

    def start(self) -> tuple[Indices, Floats]:
        """For each point: its number of certain items, and its weight times the chance of no other."""
        return np.zeros(len(self.weights), np.int64), self.weights.copy()

    def gain(self, state: tuple[Indices, Floats], e: int, old: float, new: float) -> float:
        n_certain, missed = state
        total = 0.0
        for point in self.points[self.starts[e] : self.starts[e + 1]]:
            total += missed[point] if n_certain[point] == (old == 1) else 0.0
        return (new - old) * total / _miss_probability(old)

    def move(self, state: tuple[Indices, Floats], e: int, old: float, new: float) -> None:
        n_certain, missed = state
        for point in self.points[self.starts[e] : self.starts[e + 1]]:
            n_certain[point] += int(new == 1) - int(old == 1)
            missed[point] *= _miss_probability(new) / _miss_probability(old)


@jit.inline
def _miss_probability(probability: float) -> float:
    """Return ``1 - probability``, or 1 for a certain item, which is counted apart to avoid dividing by 0."""
    return 1.0 if probability == 1 else 1 - probability


class _RankedLists(NamedTuple):
    probabilities: Floats  # of each item; negative until it has been in a list
    lengths: Indices  # of each client's list of possible items, which falls by similarity
    items: Array
    values: Floats


@jit.methods
class LocationExtension(NamedTuple):
    """Exact facility location, for sparse rows or few items. `list_starts` are those of the transpose.

    With a client's items in descending order of similarity s, it adds ``sum(s[i] * p[i] * prod(1 - p[:i]))``.
    """

    starts: Indices
    clients: Array
    values: Floats
    list_starts: Indices

    def start(self) -> _RankedLists:
        n, size = len(self.starts) - 1, len(self.values)
        lengths = np.zeros(len(self.list_starts) - 1, np.int64)
        return _RankedLists(np.full(n, -1.0), lengths, np.empty(size, np.uint32), np.empty(size))

    def gain(self, state: _RankedLists, e: int, old: float, new: float) -> float:
        total = 0.0
        for entry in range(self.starts[e], self.starts[e + 1]):
            client, value, unserved = self.clients[entry], self.values[entry], 1.0
            first = self.list_starts[client]
            for rank in range(first, first + state.lengths[client]):
                if state.items[rank] != e:
                    probability_best = unserved * state.probabilities[state.items[rank]]
                    total += probability_best * max(value - state.values[rank], 0.0)
                    unserved -= probability_best
                    if unserved < 1e-13:
                        break
            total += unserved * value
        return (new - old) * total

    def move(self, state: _RankedLists, e: int, old: float, new: float) -> None:
        if state.probabilities[e] < 0:
            for entry in range(self.starts[e], self.starts[e + 1]):
                client, value = self.clients[entry], self.values[entry]
                first = self.list_starts[client]
                rank = first + state.lengths[client]
                while rank > first and state.values[rank - 1] < value:
                    state.items[rank], state.values[rank] = state.items[rank - 1], state.values[rank - 1]
                    rank -= 1
                state.items[rank], state.values[rank] = e, value
                state.lengths[client] += 1
        state.probabilities[e] = new


@jit.methods
class QuantizedExtension(NamedTuple):
    """Dense facility location with each client's similarities rounded down to multiples of its `steps`.

    Probabilities may only rise. The state is, for each client and level s, ``E max(s - best similarity, 0)``.
    """

    levels: Array
    steps: Floats

    def start(self) -> Floats:
        return np.outer(self.steps, np.arange(N_LEVELS))

    def gain(self, expected_gains: Floats, e: int, old: float, new: float) -> float:
        total = 0.0
        for client in range(len(self.steps)):
            total += expected_gains[client, self.levels[e, client]]
        return (new - old) * total / _miss_probability(old)

    def move(self, expected_gains: Floats, e: int, old: float, new: float) -> None:
        probability = (new - old) / _miss_probability(old)
        for client in range(len(self.steps)):
            own = expected_gains[client, self.levels[e, client]]
            for level in range(N_LEVELS):
                expected_gains[client, level] -= probability * min(expected_gains[client, level], own)


@jit.methods
class SampledExtension(NamedTuple):
    """The mean over some fixed random sets, each of which holds e if ``p[e] > thresholds[e, set]``."""

    objective: Any
    thresholds: Floats  # items by sets

    def start(self) -> Any:
        return _fresh_states(self.objective, self.thresholds.shape[1])

    def gain(self, states: Any, e: int, old: float, new: float) -> float:
        total = 0.0
        for sample, threshold in enumerate(self.thresholds[e]):
            was, will_be = int(old > threshold), int(new > threshold)
            if was != will_be:
                total += self.objective.gain(states[sample], e, was, will_be)
        return total / self.thresholds.shape[1]

    def move(self, states: Any, e: int, old: float, new: float) -> None:
        for sample, threshold in enumerate(self.thresholds[e]):
            was, will_be = int(old > threshold), int(new > threshold)
            if was != will_be:
                self.objective.move(states[sample], e, was, will_be)


@jit.generic
def _fresh_states(objective: Any, count: int) -> Any:
    return _typed_list([objective.start() for _ in range(count)])


def _typed_list(states: list[Any]) -> Any:
    """A list that passes from one kernel to the next without being converted."""
    return states


overload(_typed_list, strict=False)(lambda states: lambda states: List(states))


@jit.generic
def move_to_probabilities(extension: Any, state: Any, probabilities: Floats) -> None:
    """Move a fresh state to these probabilities."""
    for e in range(len(probabilities)):
        if probabilities[e] > 0:
            extension.move(state, e, 0.0, probabilities[e])
