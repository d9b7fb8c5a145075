"""Weighted sums of objectives, as a balanced tree of pairs, which compiles like any one objective."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import nbopt
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed


@nbopt.objective
class Mixture(NamedTuple):
    """The objective that :func:`mixture` builds."""

    first: Any
    second: Any
    first_weight: float
    second_weight: float

    def size(self) -> int:
        return self.first.size()

    def start(self) -> tuple[Any, Any]:
        return self.first.start(), self.second.start()

    def gain(self, state: tuple[Any, Any], e: int, old: int, new: int) -> float:
        first = self.first_weight * self.first.gain(state[0], e, old, new)
        return first + self.second_weight * self.second.gain(state[1], e, old, new)

    def move(self, state: tuple[Any, Any], e: int, old: int, new: int) -> None:
        self.first.move(state[0], e, old, new)
        self.second.move(state[1], e, old, new)


@jit.generic
def _gain(objective: Any, state: Any, e: int, old: int, new: int) -> float:
    return borrowed(objective).gain(borrowed(state), e, old, new)


@jit.generic
def _move(objective: Any, state: Any, e: int, old: int, new: int) -> None:
    borrowed(objective).move(borrowed(state), e, old, new)


@jit.methods
class Compiled(NamedTuple):
    """A part that stays compiled, though a Python function beside it makes the solver run as Python."""

    objective: Any

    def size(self) -> int:
        return self.objective.size()

    def start(self) -> Any:
        return self.objective.start()

    def gain(self, state: Any, e: int, old: int, new: int) -> float:
        return _gain(self.objective, state, e, old, new)

    def move(self, state: Any, e: int, old: int, new: int) -> None:
        _move(self.objective, state, e, old, new)


def terms_of(objective: Any, weight: float = 1.0) -> Iterator[tuple[Any, float]]:
    """The objectives in a mixture, at any depth, with their weights."""
    if isinstance(objective, Mixture):
        yield from terms_of(objective.first, weight * objective.first_weight)
        yield from terms_of(objective.second, weight * objective.second_weight)
    else:
        yield objective.objective if isinstance(objective, Compiled) else objective, weight


def sum_of(terms: Sequence[tuple[Any, float]]) -> Mixture:
    """Join two terms or more."""
    halves = terms[: len(terms) // 2], terms[len(terms) // 2 :]
    first, second = (half[0] if len(half) == 1 else (sum_of(half), 1.0) for half in halves)
    return Mixture(first[0], second[0], first[1], second[1])
