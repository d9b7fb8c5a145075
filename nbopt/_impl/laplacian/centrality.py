"""Closeness and betweenness by current flow."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, progress_bar, slices
from nbopt._core.random import RandomState, new_generator
from nbopt._core.results import Result, over
from nbopt._core.threads import run_tasks, use_threads
from nbopt._impl.laplacian.auto import SolveSettings
from nbopt._impl.laplacian.system import LaplacianSystem, warn_not_converged
from nbopt._numeric.schur import DenseSolver
from nbopt._types import Array, Floats, Indices
from nbopt.hypergraph import HypergraphLike

MAX_PAIRS = 100_000
_MAX_INVERTED_SIZE = 10_000
_PAIRS_PER_BATCH = 64


class Centrality(Result):
    """How central each vertex is.

    Attributes
    ----------
    scores : Series over the vertices
        The closeness or betweenness of each vertex. They are estimates if pairs were sampled.
    n_pairs : int
        How many pairs of vertices were used. On undirected input a pair stands for both its orders.
    converged : bool
        Whether every solve reached the tolerance.
    n_iter : int
        The iterations of all the solves together. It is 0 on a graph whose Laplacian was inverted.
    """

    scores: pd.Series = over("vertex")
    n_pairs: int
    converged: bool
    n_iter: int


def centrality(
    H: HypergraphLike,
    *,
    kind: Literal["closeness", "betweenness"] = "closeness",
    n_pairs: int | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Centrality:
    """Rank the vertices by current flow, with one solve for each pair or one inverse for a graph.

    The closeness of v is ``k / sum(R(u, v))`` over the k vertices u that can reach v, itself included, where
    R is :func:`resistance`. It is scaled by ``(k - 1) / (n - 1)``, so that a small component does not rank
    high. The betweenness of v is the mean, over the pairs of other vertices, of how much of a unit current
    between them passes through v. Where tied pins of an edge could share a current in several ways, the
    solver's choice is used.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    kind : {"closeness", "betweenness"}, default="closeness"
        Closeness favours vertices that are near all others, and betweenness those that connect the others.
    n_pairs : int, optional
        Estimate the scores from this many random pairs. For closeness it is rounded up so that every vertex
        is in equally many pairs. Without it, more than 100,000 pairs are refused, or on a graph more than
        10,000 vertices.
    tol, max_iter : optional
        As in :func:`solve`.
    random_state : int or numpy.random.Generator, optional
        Fixes which pairs are sampled.
    n_jobs : int, optional
        The number of threads, each of which solves for different pairs. By default all.
    progress : bool, default=False
        Whether to show a bar over the pairs.

    Returns
    -------
    Centrality

    See Also
    --------
    resistance : The distance between two vertices.
    pagerank : A ranking that takes only one solve.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import centrality
    >>> H = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]])
    >>> centrality(H, kind="betweenness").scores.round(2).to_dict()
    {'a': 0.0, 'b': 0.0, 'c': 0.67, 'd': 0.0}
    """
    closeness = checks.option(kind, "kind", ("closeness", "betweenness")) == "closeness"
    settings, generator = SolveSettings.read(tol, max_iter), new_generator(random_state)
    system = LaplacianSystem(H)
    n, converged, n_iter = system.n, True, 0
    n_all = n * (n - 1) // (1 + system.is_symmetric)
    count = n_all if n_pairs is None else min(checks.integer(n_pairs, "n_pairs", at_least=1), n_all)
    inverted = system.is_graph and n <= _MAX_INVERTED_SIZE and (count == n_all)
    if n_pairs is None and n_all > MAX_PAIRS and not inverted:
        raise ValueError(
            f"H has {n_all:,} pairs of vertices, and each needs a solve. Pass n_pairs to sample some"
        )
    pairs = (
        np.empty((0, 2), np.int64) if inverted else _choose_pairs(system, count, n_all, closeness, generator)
    )
    count = count if inverted else len(pairs)
    with use_threads(n_jobs), progress_bar(progress, count, "pairs") as advance:
        if inverted:
            scores = _scores_by_inverse(system, closeness)
            advance(count)
        else:
            scores, converged, n_iter = _scores_by_solves(system, pairs, closeness, settings, advance)
    if not converged:
        warn_not_converged("The solve for a pair")
    return Centrality(system.H._series(scores, kind), count, converged, n_iter)


def _choose_pairs(
    system: LaplacianSystem, count: int, n_all: int, balanced: bool, generator: np.random.Generator
) -> Indices:
    """Choose pairs of vertices. Pair k joins two that are ``1 + k // n`` apart on a random cycle.

    Each run of n pairs then uses every vertex equally often, which is what `balanced` asks for.
    """
    require_memory(64.0 * count, f"A list of {count:,} pairs", "Pass a smaller n_pairs.")
    n = system.n
    if count == n_all or balanced:
        chosen = np.arange(min(-(-count // max(n, 1)) * n, n_all))
    else:
        chosen = generator.choice(n_all, count, replace=False)
    ring = np.arange(n) if count == n_all else generator.permutation(n)
    if balanced and system.is_symmetric:  # a pair in two components says nothing about closeness
        ring = ring[np.argsort(system.components[ring], kind="stable")]
    return ring[np.column_stack([chosen, chosen + 1 + chosen // max(n, 1)]) % max(n, 1)]


def _scores_by_solves(
    system: LaplacianSystem, pairs: Indices, closeness: bool, settings: SolveSettings, advance: Advance
) -> tuple[Floats, bool, int]:
    def solve_pair(pair: Indices) -> tuple[float, Any, bool, int]:
        resistance, output = system.unit_current(int(pair[0]), int(pair[1]), settings)
        if output is None:
            return resistance, 0.0, True, 0
        if closeness:
            return resistance, 0.0, output.converged, output.n_iter
        throughput = np.bincount(system.edges.pins, np.abs(output.dual().flows), system.n) * (resistance / 2)
        throughput[pair] = 0
        return resistance, throughput, output.converged, output.n_iter

    n, resistances, totals, converged, n_iter = system.n, [], np.zeros(system.n), True, 0
    for first in range(0, len(pairs), _PAIRS_PER_BATCH):
        batch = list(pairs[first : first + _PAIRS_PER_BATCH])
        for resistance, throughput, pair_converged, pair_n_iter in run_tasks(solve_pair, batch, advance):
            resistances.append(resistance)
            totals, converged = totals + throughput, converged and pair_converged
            n_iter += pair_n_iter
    if not closeness:
        return totals / (len(pairs) - np.bincount(pairs.ravel(), minlength=n)).clip(1), converged, n_iter
    ends = (pairs if system.is_symmetric else pairs[:, 1:]).T
    vertices, lengths = ends.ravel(), np.tile(resistances, len(ends))
    finite = np.isfinite(lengths)
    counts, sums = (
        np.bincount(vertices[finite], minlength=n),
        np.bincount(vertices[finite], lengths[finite], n),
    )
    if system.is_symmetric:
        sizes = np.bincount(system.components)[system.components]
    else:
        sizes = 1 + (n - 1) * counts / np.bincount(vertices, minlength=n).clip(1)
    return _closeness(sizes, (sizes - 1) * sums / counts.clip(1)), converged, n_iter


def _closeness(sizes: Array, sums: Floats) -> Floats:
    """From how many vertices reach each vertex, and the sum of their resistances to it."""
    return sizes * (sizes - 1) / max(len(sizes) - 1, 1) / np.where(sums > 0, sums, np.inf)


def _scores_by_inverse(system: LaplacianSystem, closeness: bool) -> Floats:
    """A graph's scores, from the inverse C of its grounded Laplacian.

    The resistances are ``R(u, v) = C[u, u] + C[v, v] - 2 C[u, v]``.
    """
    n, (sources, targets), weights = system.n, system.edges.pins.reshape(-1, 2).T, system.edges.weights
    component = system.components
    if n < 2:
        return np.zeros(n)
    # Grounding the vertex of largest degree keeps the inverse small, which limits cancellation.
    ground = int(system.degrees.argmax())
    nodes = np.where(np.arange(n) == ground, n, np.arange(n))
    solver = DenseSolver(n, nodes[sources], nodes[targets], np.empty((0, 2), np.int64))
    solver.factor(weights)
    inverse = solver.core_inverse()
    sizes, edge_currents = np.bincount(component)[component], np.empty(len(weights))
    if closeness:  # the inverse is 0 between components
        traces = np.bincount(component, inverse.diagonal())[component]
        return _closeness(sizes, sizes * inverse.diagonal() + traces - 2 * inverse.sum(axis=1))
    for first, last in slices(len(weights), first=max(10**5 // n, 1)):
        source, target = sources[first:last], targets[first:last]
        # An edge's current from s to t is the difference of entries s and t of its row, so sorting the row
        # gives the sum of the absolute currents over all pairs.
        rows = np.sort(
            np.where(component == component[source, None], inverse[source] - inverse[target], np.nan), axis=1
        )
        ranks = 2 * np.arange(n) + 1 - sizes[source, None]
        edge_currents[first:last] = weights[first:last] * np.nansum(rows * ranks, axis=1)
    throughput = np.bincount(system.edges.pins, np.repeat(edge_currents, 2), n) / 2 - (sizes - 1) / 2
    return throughput.clip(min=0) / max((n - 1) * (n - 2) / 2, 1)
