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
    starts: Indices
    points: Array
    weights: Floats

    def start(self) -> tuple[Indices, Floats]:
        """For each point: its items that are certain, and its weight times the chance of no other."""
        return np.zeros(len(self.weights), np.int64), self.weights.copy()

    def gain(self, state: tuple[Indices, Floats], e: int, old: float, new: float) -> float:
        n_certain, missed = state
        total = 0.0
        for point in self.points[self.starts[e] : self.starts[e + 1]]:
            total += missed[point] if n_certain[point] == (old == 1) else 0.0
        return (new - old) * total / _doubt(old)

    def move(self, state: tuple[Indices, Floats], e: int, old: float, new: float) -> None:
        n_certain, missed = state
        for point in self.points[self.starts[e] : self.starts[e + 1]]:
            n_certain[point] += int(new == 1) - int(old == 1)
            missed[point] *= _doubt(new) / _doubt(old)


@jit.inline
def _doubt(probability: float) -> float:
    return 1.0 if probability == 1 else 1 - probability


class _Ranks(NamedTuple):
    probabilities: Floats  # of each item; negative until it has been in a list
    lengths: Indices  # of each client's list of possible items, which falls by similarity
    items: Array
    values: Floats


@jit.methods
class LocationExtension(NamedTuple):
    """Exact, for sparse rows or few items. `list_starts` are those of the transpose."""

    starts: Indices
    clients: Array
    values: Floats
    list_starts: Indices

    def start(self) -> _Ranks:
        n, size = len(self.starts) - 1, len(self.values)
        lengths = np.zeros(len(self.list_starts) - 1, np.int64)
        return _Ranks(np.full(n, -1.0), lengths, np.empty(size, np.uint32), np.empty(size))

    def gain(self, state: _Ranks, e: int, old: float, new: float) -> float:
        total = 0.0
        for entry in range(self.starts[e], self.starts[e + 1]):
            client, value, unserved = self.clients[entry], self.values[entry], 1.0
            first = self.list_starts[client]
            for rank in range(first, first + state.lengths[client]):
                if state.items[rank] != e:
                    best_chance = unserved * state.probabilities[state.items[rank]]
                    total += best_chance * max(value - state.values[rank], 0.0)
                    unserved -= best_chance
                    if unserved < 1e-13:
                        break
            total += unserved * value
        return (new - old) * total

    def move(self, state: _Ranks, e: int, old: float, new: float) -> None:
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
class LevelledExtension(NamedTuple):
    """Dense facility location with each client's values rounded down to multiples of its `steps`.

    Probabilities may only rise. The state is what each level would add to each client, on average.
    """

    levels: Array
    steps: Floats

    def start(self) -> Floats:
        return np.outer(self.steps, np.arange(N_LEVELS))

    def gain(self, worth: Floats, e: int, old: float, new: float) -> float:
        total = 0.0
        for client in range(len(self.steps)):
            total += worth[client, self.levels[e, client]]
        return (new - old) * total / _doubt(old)

    def move(self, worth: Floats, e: int, old: float, new: float) -> None:
        chance = (new - old) / _doubt(old)
        for client in range(len(self.steps)):
            own = worth[client, self.levels[e, client]]
            for level in range(N_LEVELS):
                worth[client, level] -= chance * min(worth[client, level], own)


@jit.methods
class SampledExtension(NamedTuple):
    """The mean over some sets. A set holds an item whose probability is above its threshold for it."""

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
    return _portable([objective.start() for _ in range(count)])


def _portable(states: list[Any]) -> Any:
    """A list that passes from one kernel to the next without being converted."""
    return states


overload(_portable, strict=False)(lambda states: lambda states: List(states))


@jit.generic
def raise_to(extension: Any, state: Any, probabilities: Floats) -> None:
    """Move a fresh state to these probabilities."""
    for e in range(len(probabilities)):
        if probabilities[e] > 0:
            extension.move(state, e, 0.0, probabilities[e])
