"""Closeness and betweenness by current flow."""

from typing import Any

import numpy as np
import pandas as pd

from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, progress_bar, slices
from nbopt._core.random import RandomState, new_generator
from nbopt._core.results import Result, over
from nbopt._core.threads import run_tasks, use_threads
from nbopt._impl.hypergraph.edge_kernels import components
from nbopt._impl.laplacian.auto import Settings
from nbopt._impl.laplacian.system import System, warn_short
from nbopt._numeric.schur import DenseSolver
from nbopt._types import Floats, Indices

MOST_PAIRS = 100_000
_MOST_INVERTED = 10_000
_PAIRS_AT_ONCE = 64


class Centrality(Result):
    """How central each vertex is.

    Attributes
    ----------
    scores : Series over the vertices
        Estimates, if pairs were sampled.
    n_pairs : int
        How many pairs they rest on. On undirected input a pair stands for both its orders.
    converged : bool
        Whether every solve reached the tolerance.
    """

    scores: pd.Series = over("vertex")
    n_pairs: int
    converged: bool


def centrality(
    H: Any,
    *,
    kind: str = "closeness",
    n_pairs: int | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Centrality:
    """Rank the vertices by current flow. It takes a solve for each pair, or on a graph one inverse in all.

    The closeness of v is the number of vertices over the sum of their resistances to v, which is 0 if one
    cannot reach it. Its betweenness is the mean, over the pairs of other vertices, of how much of a unit
    current between them passes through v. Where tied pins of an edge could share a current in several
    ways, the solver's choice counts.

    Parameters
    ----------
    H : Hypergraph
        With edges of any kind.
    kind : {"closeness", "betweenness"}, default="closeness"
        Which score.
    n_pairs : int, optional
        Sample so many pairs. For closeness that is rounded up to as many for each vertex. Without it, more
        than 100,000 pairs are refused, or on a graph more than 10,000 vertices.
    tol, max_iter : optional
        As in :func:`solve`.
    random_state : int or numpy.random.Generator, optional
        Fixes the sample.
    n_jobs : int, optional
        Threads, over the pairs.
    progress : bool, default=False
        Whether to show a bar over the pairs.

    Returns
    -------
    Centrality

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import centrality
    >>> H = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]])
    >>> centrality(H, kind="betweenness").scores.round(2).to_dict()
    {'a': 0.0, 'b': 0.0, 'c': 0.67, 'd': 0.0}
    """
    closeness = checks.option(kind, "kind", ("closeness", "betweenness")) == "closeness"
    settings, generator = Settings.read(tol, max_iter), new_generator(random_state)
    system = System(H)
    n, converged = system.n, True
    n_all = n * (n - 1) // (1 + system.is_symmetric)
    count = n_all if n_pairs is None else min(checks.integer(n_pairs, "n_pairs", at_least=1), n_all)
    inverted = system.is_graph and n <= _MOST_INVERTED and (count == n_all)
    if n_pairs is None and n_all > MOST_PAIRS and not inverted:
        raise ValueError(
            f"H has {n_all:,} pairs of vertices, and each needs a solve. Pass n_pairs to sample some"
        )
    pairs = np.empty((0, 2), np.int64) if inverted else _choose_pairs(n, count, n_all, closeness, generator)
    count = count if inverted else len(pairs)
    with use_threads(n_jobs), progress_bar(progress, count, "pairs") as advance:
        if inverted:
            scores = _on_a_graph(system, closeness)
            advance(count)
        else:
            scores, converged = _pair_by_pair(system, pairs, closeness, settings, advance)
    if not converged:
        warn_short("The solve for a pair")
    return Centrality(system.H._series(scores, kind), count, converged)


def _choose_pairs(n: int, count: int, n_all: int, evenly: bool, generator: np.random.Generator) -> Indices:
    """Pair k joins the vertices that are ``1 + k // n`` apart on a random ring, so whole rounds are even."""
    require_memory(64.0 * count, f"A list of {count:,} pairs", "Pass a smaller n_pairs.")
    if count == n_all or evenly:
        chosen = np.arange(min(-(-count // max(n, 1)) * n, n_all))
    else:
        chosen = generator.choice(n_all, count, replace=False)
    ring = np.arange(n) if count == n_all else generator.permutation(n)
    return ring[np.column_stack([chosen, chosen + 1 + chosen // max(n, 1)]) % max(n, 1)]


def _pair_by_pair(
    system: System, pairs: Indices, closeness: bool, settings: Settings, advance: Advance
) -> tuple[Floats, bool]:
    def through(pair: Indices) -> tuple[float, Any, bool]:
        resistance, answer = system.unit_current(int(pair[0]), int(pair[1]), settings)
        if answer is None or closeness:
            return resistance, 0.0, answer is None or answer.converged
        passing = np.bincount(system.edges.pins, np.abs(answer.dual.flows), system.n) * (resistance / 2)
        passing[pair] = 0
        return resistance, passing, answer.converged

    n, resistances, totals, converged = system.n, [], np.zeros(system.n), True
    for first in range(0, len(pairs), _PAIRS_AT_ONCE):
        part = list(pairs[first : first + _PAIRS_AT_ONCE])
        for resistance, passing, done in run_tasks(through, part, advance):
            resistances.append(resistance)
            totals, converged = totals + passing, converged and done
    if not closeness:
        return totals / (len(pairs) - np.bincount(pairs.ravel(), minlength=n)).clip(1), converged
    ends = (pairs if system.is_symmetric else pairs[:, 1:]).T
    sums = np.bincount(ends.ravel(), np.tile(resistances, len(ends)), n)
    counts = np.bincount(ends.ravel(), minlength=n)
    return (n * counts / ((n - 1) * sums) if n > 1 else totals), converged


def _on_a_graph(system: System, closeness: bool) -> Floats:
    n, (ones, others), weights = system.n, system.edges.pins.reshape(-1, 2).T, system.edges.weights
    parts = components(system.edges)
    if n < 2 or (closeness and parts.any()):
        return np.zeros(n)
    # Distances from the best-connected vertex are the shortest, so their differences lose the least.
    ground = int(system.degrees.argmax())
    nodes = np.where(np.arange(n) == ground, n, np.arange(n))
    solver = DenseSolver(n, nodes[ones], nodes[others], np.empty((0, 2), np.int64))
    solver.factor(weights)
    inverse = solver.core_inverse()
    if closeness:
        return n / (n * inverse.diagonal() + inverse.trace() - 2 * inverse.sum(axis=1))
    sizes, carried = np.bincount(parts, minlength=n)[parts], np.empty(len(weights))
    for first, last in slices(len(weights), first=max(10**5 // n, 1)):
        one, other = ones[first:last], others[first:last]
        # The current in an edge, from s to t, is the difference of two entries of its row.
        rows = np.sort(np.where(parts == parts[one, None], inverse[one] - inverse[other], np.nan), axis=1)
        ranks = 2 * np.arange(n) + 1 - sizes[one, None]
        carried[first:last] = weights[first:last] * np.nansum(rows * ranks, axis=1)
    passing = np.bincount(system.edges.pins, np.repeat(carried, 2), n) / 2 - (sizes - 1) / 2
    return passing.clip(min=0) / max((n - 1) * (n - 2) / 2, 1)
