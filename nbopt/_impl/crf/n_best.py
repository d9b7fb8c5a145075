"""The n best paths, from the values that Viterbi's recursion leaves."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._types import Floats

# A vertex's arcs in: the best value of a path through each, and a function from an arc to its source.
Arcs = tuple[Floats, Callable[[int], Any]]


def best_paths(
    last: Arcs, arcs_into: Callable[[Any], Arcs | None], n: int
) -> Iterator[tuple[list[Any], float]]:
    """Yield up to `n` paths, as their vertices from the start on, with their scores, best first.

    Each is a detour from an earlier one: it keeps that path's end, takes another arc, and goes back from
    there by best arcs. So the cost is that of `n` walks, however many paths tie. `arcs_into` gives
    ``None`` at the start.
    """
    detours: list[tuple[float, int, Any]] = []
    trail: Any = None  # a vertex and the rest of the way to the end
    arrival, score = count(), float(last[0].max())
    for n_left in range(n - 1, -1, -1):
        checkpoint()
        arcs = arcs_into(trail[0]) if trail else last
        while arcs is not None:
            values, source_of = arcs
            order = np.argsort(-values, kind="stable")[: n_left + 1].tolist()
            for arc in islice(order, 1, None):
                if values[arc] > -np.inf:
                    loss = float(values[order[0]] - values[arc])
                    heapq.heappush(detours, (loss - score, next(arrival), (source_of(arc), trail)))
            trail = source_of(order[0]), trail
            arcs = arcs_into(trail[0])
        path = []
        while trail:
            vertex, trail = trail
            path.append(vertex)
        yield path, score
        if not detours:
            return
        cost, _, trail = heapq.heappop(detours)
        score = -cost


def steps_into(automaton: Automaton, before: Floats, state: int) -> Floats:
    """The value of stepping into `state` from each state."""
    nodes = automaton.node[:, automaton.label[state]]
    return np.where(automaton.target[nodes] == state, before + automaton.weight[nodes], -np.inf)
