"""PageRank, by one regularised solve."""

import numpy as np
import pandas as pd

from nbopt._core import checks
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._core.typing import Labelled
from nbopt._impl.hypergraph import ids
from nbopt._impl.laplacian.auto import SolveSettings
from nbopt._impl.laplacian.system import LaplacianSystem, warn_not_converged
from nbopt.hypergraph import HypergraphLike


class PageRank(Result):
    """Scores that add up to 1.

    Attributes
    ----------
    scores : Series over the vertices
        The stationary share of each vertex. None is negative.
    gap : float
        The duality gap of the solve.
    converged : bool
        Whether that is within the tolerance.
    n_iter : int
        The iterations of the solve.
    """

    scores: pd.Series = over("vertex")
    gap: float
    converged: bool
    n_iter: int


def pagerank(
    H: HypergraphLike,
    personalization: Labelled | None = None,
    *,
    alpha: float = 0.85,
    tol: float = 1e-9,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> PageRank:
    """Return the PageRank of the nonlinear Laplacian, from one solve.

    The scores are ``degrees * x``, where x solves ``alpha * L(x) + (1 - alpha) * degrees * x ∋ (1 - alpha) *
    personalization``. On an undirected graph that is the usual PageRank. On a digraph it is not, because an
    arc carries flow only from a higher x to a lower one. A walk at an isolated vertex restarts from
    `personalization`.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    personalization : vector over the vertices, optional
        The non-negative weights with which the walk restarts at each vertex, in any units. By default they
        are equal.
    alpha : float, default=0.85
        The damping factor: the probability that the walk continues and does not restart. It is at least 0 and
        below 1.
    tol : float, default=1e-9
        As in :func:`solve`. The error in the scores is about its square root.
    max_iter, random_state, n_jobs, progress : optional
        As in :func:`solve`.

    Returns
    -------
    PageRank

    See Also
    --------
    local_cluster : The cluster around a seed, by a local PageRank.
    centrality : Rankings by current flow.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import pagerank
    >>> H = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]])
    >>> pagerank(H, {"a": 1}).scores.round(2).to_dict()
    {'a': 0.3, 'b': 0.18, 'c': 0.36, 'd': 0.15}
    """
    settings, system = SolveSettings.read(tol, max_iter, random_state), LaplacianSystem(H)
    if (alpha := checks.number(alpha, "alpha", at_least=0)) >= 1:
        raise ValueError(f"alpha must be below 1; got {alpha:g}")
    given = 1.0 if personalization is None else personalization
    restarts = ids.nonnegative_vector(system.H.vertices, given, "personalization")
    if not restarts.any():
        raise ValueError("personalization must be positive somewhere" if system.n else "H has no vertex")
    restarts, degrees, odds = checks.shares(restarts), system.degrees, (1 - alpha) / max(alpha, 1e-20)
    with use_threads(n_jobs), progress_bar(progress, None, "iterations") as advance:
        output = system.solve(odds * degrees, odds * restarts * (degrees > 0), np.nan, settings, advance)
    if not output.converged:
        warn_not_converged("PageRank")
    scores = np.where(degrees > 0, degrees * output.x.clip(min=0), (1 - alpha) * restarts)
    return PageRank(
        system.H._series(scores / scores.sum(), "pagerank"), output.gap, output.converged, output.n_iter
    )
