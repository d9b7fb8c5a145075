"""Semi-supervised classification and PageRank, each by regularised solves."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.frames import other_frame
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import run_tasks, use_threads
from nbopt._core.typing import Labelled
from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.edge_kernels import components
from nbopt._impl.laplacian.auto import SolveSettings
from nbopt._impl.laplacian.system import LaplacianSystem, SolveOutput, warn_not_converged
from nbopt._impl.laplacian.tie_breaking import assign_classes
from nbopt.hypergraph import HypergraphLike


class Classification(Result):
    """A class for each vertex.

    Attributes
    ----------
    labels : Series over the vertices
        The given classes and the predicted ones. ``None`` throughout a component that was given none.
    scores : DataFrame of shape (n_vertices, n_classes)
        The smoothed indicator of each class against the others. These are not probabilities.
    gap : float
        The largest duality gap among the classes.
    converged : bool
        Whether every solve reached the tolerance.
    n_iter : int
        The iterations of all the solves together.
    """

    labels: pd.Series = over("vertex")
    scores: pd.DataFrame = over("vertex", "class")
    gap: float
    converged: bool
    n_iter: int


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


def classify(
    H: HypergraphLike,
    labels: ArrayLike | Sequence[Hashable] | Mapping[Any, Hashable],
    *,
    regularization: Labelled | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Classification:
    """Extend the classes of a few vertices to the others. It takes one solve for each class.

    Each class is solved against the rest: in each component, b sums to 1 over the vertices with that label
    and to -1 over those with other labels. A vertex gets the class with the largest x. A vertex that is never
    the highest or lowest in an edge receives no flow, so its scores tie. It then takes the class of the
    labelled vertex with which it shares the most edge weight. If that ties too, the mean scores in its edges
    decide.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    labels : mapping from vertices to classes, labelled series, or array of shape (n_vertices,)
        Classes are any hashable values. ``None`` and NaN mean no label.
    regularization : float or vector over the vertices, optional
        How strongly x is drawn to 0, which must be positive. By default it is a tenth of the degrees. A
        smaller value lets labels spread farther.
    tol, max_iter, random_state : optional
        As in :func:`solve`.
    n_jobs : int, optional
        The number of threads, each of which solves for different classes. By default all.
    progress : bool, default=False
        Whether to show a bar over the classes.

    Returns
    -------
    Classification

    See Also
    --------
    solve : Interpolate or smooth real values.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import classify
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6], [7, 8]])
    >>> classify(H, {1: "left", 6: "right"}).labels.tolist()
    ['left', 'left', 'left', 'right', 'right', 'right', None, None]
    """
    settings, system = SolveSettings.read(tol, max_iter, random_state), LaplacianSystem(H)
    vertices = system.H.vertices
    labels = labels if (column := other_frame(labels)) is None else column.to_list()
    if isinstance(labels, list | np.ndarray) and np.shape(np.asarray(labels, object)) == (system.n,):
        indices, listed = np.arange(system.n), ids.listed(labels)
    else:
        indices, listed = ids.entries(vertices, labels, "labels")
    given = np.fromiter(listed, object)
    known = ~pd.isna(given)
    if not known.any():
        raise ValueError("labels must give a class to at least one vertex")
    indices, (codes, classes) = indices[known], ids.number_vertices(given[known], None, "labels")
    if len(indices) == system.n and -1 in classes and set(classes) != {-1, 1}:
        warn("labels gives every vertex a class, and -1 is one of them. Mark a missing label by None or NaN.")
    given_regularization = 0.1 * system.degrees if regularization is None else regularization
    a = ids.nonnegative_vector(vertices, given_regularization, "regularization")
    a = np.where((a == 0) & (system.degrees == 0), a.max() or 1.0, a)
    if not a.all():
        raise ValueError("regularization must be positive at every vertex that has an edge")
    component = components(system.edges)

    def one_versus_rest(code: int) -> SolveOutput:
        b, inside = np.zeros(system.n), codes == code
        sides = 2 * component[indices] + inside
        b[indices] = np.where(inside, 1, -1) / np.bincount(sides)[sides]
        return system.solve(a, b, np.nan, settings)

    antisymmetric = len(classes) == 2 and system.is_symmetric
    with use_threads(n_jobs), progress_bar(progress, len(classes) - antisymmetric, "classes") as advance:
        outputs = list(run_tasks(one_versus_rest, range(len(classes) - antisymmetric), advance))
    if not (converged := all(output.converged for output in outputs)):
        warn_not_converged("The solve for a class")
    scores = np.column_stack([output.x for output in outputs] + [-outputs[0].x] * antisymmetric)
    present = np.zeros(scores.shape, bool)
    present[component[indices], codes] = True
    chosen = assign_classes(system.edges, scores, present[component], indices, codes)
    names = classes if chosen.min() >= 0 else np.fromiter([*classes.tolist(), None], object)
    return Classification(
        pd.Series(names[chosen], vertices, names.dtype, "label"),
        pd.DataFrame(scores, vertices, classes.rename("class")),
        max(output.gap for output in outputs),
        converged,
        sum(output.n_iter for output in outputs),
    )


def pagerank(
    H: HypergraphLike,
    personalization: Labelled | None = None,
    *,
    alpha: float = 0.85,
    tol: float = 1e-9,
    max_iter: int | None = None,
    random_state: RandomState = None,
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
    max_iter, random_state, progress : optional
        As in :func:`solve`.

    Returns
    -------
    PageRank

    See Also
    --------
    sweep_cut : Turn personalised scores into a cluster.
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
    with use_threads(1), progress_bar(progress, None, "iterations") as advance:
        output = system.solve(odds * degrees, odds * restarts * (degrees > 0), np.nan, settings, advance)
    if not output.converged:
        warn_not_converged("PageRank")
    scores = np.where(degrees > 0, degrees * output.x.clip(min=0), (1 - alpha) * restarts)
    return PageRank(
        system.H._series(scores / scores.sum(), "pagerank"), output.gap, output.converged, output.n_iter
    )
