"""The n best paths, from the values that Viterbi's recursion leaves."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._types import Floats

# A vertex's incoming arcs: the best score of a path through each, and a function from an arc to its source.
Arcs = tuple[Floats, Callable[[int], Any]]


def n_best_paths(
    last: Arcs, arcs_into: Callable[[Any], Arcs | None], n: int
) -> Iterator[tuple[list[Any], float]]:
    """Yield up to `n` paths, as their vertices from the start on, with their scores, best first.

    Each path is a sidetrack of an earlier one: it keeps a suffix of that path, enters the suffix by another
    arc, and follows Viterbi's back pointers from there. The cost is that of `n` backtraces, however many
    paths tie. `arcs_into` returns ``None`` for a start vertex.
    """
    sidetracks: list[tuple[float, int, Any]] = []
    suffix: Any = None  # a linked list of the vertices from here to the end
    tie_breaker, score = count(), float(last[0].max())
    for n_left in range(n - 1, -1, -1):
        checkpoint()
        arcs = arcs_into(suffix[0]) if suffix else last
        while arcs is not None:
            values, source_of = arcs
            order = np.argsort(-values, kind="stable")[: n_left + 1].tolist()
            for arc in islice(order, 1, None):
                if values[arc] > -np.inf:
                    sidetrack_cost = float(values[order[0]] - values[arc])
                    heapq.heappush(
                        sidetracks, (sidetrack_cost - score, next(tie_breaker), (source_of(arc), suffix))
                    )
            suffix = source_of(order[0]), suffix
            arcs = arcs_into(suffix[0])
        path = []
        while suffix:
            vertex, suffix = suffix
            path.append(vertex)
        yield path, score
        if not sidetracks:
            return
        cost, _, suffix = heapq.heappop(sidetracks)
        score = -cost


def steps_into(automaton: Automaton, previous: Floats, state: int) -> Floats:
    """The value of stepping into `state` from each state."""
    nodes = automaton.node[:, automaton.label[state]]
    return np.where(automaton.target[nodes] == state, previous + automaton.weight[nodes], -np.inf)
