"""Spreading labels and PageRank, each by regularised solves."""

from typing import Any

import numpy as np
import pandas as pd

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.frames import other_frame
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import run_tasks, use_threads
from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.edge_kernels import components
from nbopt._impl.laplacian.auto import Settings
from nbopt._impl.laplacian.system import Answer, System, warn_short
from nbopt._impl.laplacian.tie_breaking import decide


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
    """

    labels: pd.Series = over("vertex")
    scores: pd.DataFrame = over("vertex", "class")
    gap: float
    converged: bool


class PageRank(Result):
    """Scores that add up to 1.

    Attributes
    ----------
    scores : Series over the vertices
        Not negative.
    gap : float
        The duality gap of the solve.
    converged : bool
        Whether that is within the tolerance.
    """

    scores: pd.Series = over("vertex")
    gap: float
    converged: bool


def classify(
    H: Any,
    labels: Any,
    *,
    regularization: Any = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Classification:
    """Extend the classes of a few vertices to the others. It takes one solve for each class.

    In each component, a class's labels supply one unit between them, and the other labels take one unit away.
    A vertex gets the class with the largest x. One that is never extreme in an edge feels no pull, so its
    scores tie. It then goes with the labelled vertex that shares the most weight of edges with it, and if
    that ties too, by the mean scores in its edges.

    Parameters
    ----------
    H : Hypergraph
        With edges of any kind.
    labels : mapping from vertices to classes, labelled series, or array of shape (n_vertices,)
        Classes are any hashable values. ``None`` and NaN mean no label.
    regularization : float or vector over the vertices, optional
        Positive. By default a tenth of the degrees. Less lets labels reach farther.
    tol, max_iter, random_state : optional
        As in :func:`solve`.
    n_jobs : int, optional
        Threads, over the classes.
    progress : bool, default=False
        Whether to show a bar over the classes.

    Returns
    -------
    Classification

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import classify
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6], [7, 8]])
    >>> classify(H, {1: "left", 6: "right"}).labels.tolist()
    ['left', 'left', 'left', 'right', 'right', 'right', None, None]
    """
    settings, system = Settings.read(tol, max_iter, random_state), System(H)
    vertices = system.H.vertices
    labels = labels if (column := other_frame(labels)) is None else column.to_list()
    if isinstance(labels, list | np.ndarray) and np.shape(np.asarray(labels, object)) == (system.n,):
        places, listed = np.arange(system.n), ids.listed(labels)
    else:
        places, listed = ids.entries(vertices, labels, "labels")
    given = np.fromiter(listed, object)
    known = ~pd.isna(given)
    if not known.any():
        raise ValueError("labels must give a class to at least one vertex")
    places, (codes, classes) = places[known], ids.number_vertices(given[known], None, "labels")
    if len(places) == system.n and -1 in classes and set(classes) != {-1, 1}:
        warn("labels gives every vertex a class, and -1 is one of them. Mark a missing label by None or NaN.")
    strength = 0.1 * system.degrees if regularization is None else regularization
    a = ids.nonnegative_vector(vertices, strength, "regularization")
    a = np.where((a == 0) & (system.degrees == 0), a.max() or 1.0, a)
    if not a.all():
        raise ValueError("regularization must be positive at every vertex that has an edge")
    parts = components(system.edges)

    def against_the_rest(code: int) -> Answer:
        b, inside = np.zeros(system.n), codes == code
        sides = 2 * parts[places] + inside
        b[places] = np.where(inside, 1, -1) / np.bincount(sides)[sides]
        return system.solve(a, b, np.nan, settings)

    mirrored = len(classes) == 2 and system.is_symmetric
    with use_threads(n_jobs), progress_bar(progress, len(classes) - mirrored, "classes") as advance:
        answers = list(run_tasks(against_the_rest, range(len(classes) - mirrored), advance))
    if not (converged := all(answer.converged for answer in answers)):
        warn_short("The solve for a class")
    scores = np.column_stack([answer.x for answer in answers] + [-answers[0].x] * mirrored)
    present = np.zeros(scores.shape, bool)
    present[parts[places], codes] = True
    chosen = decide(system.edges, scores, present[parts], places, codes)
    names = classes if chosen.min() >= 0 else np.fromiter([*classes.tolist(), None], object)
    return Classification(
        pd.Series(names[chosen], vertices, names.dtype, "label"),
        pd.DataFrame(scores, vertices, classes.rename("class")),
        max(answer.gap for answer in answers),
        converged,
    )


def pagerank(
    H: Any,
    personalization: Any = None,
    *,
    alpha: float = 0.85,
    tol: float = 1e-9,
    max_iter: int | None = None,
    random_state: RandomState = None,
    progress: bool = False,
) -> PageRank:
    """Return the PageRank of the nonlinear Laplacian, from one solve.

    The scores are ``degrees * x``, where ``alpha * L(x) + (1 - alpha) * degrees * x`` holds
    ``(1 - alpha) * personalization``. On an undirected graph that is the usual PageRank. On a digraph it is
    not, because an arc only carries score downhill in x. What an isolated vertex gets, it passes on to
    `personalization`.

    Parameters
    ----------
    H : Hypergraph
        With edges of any kind.
    personalization : vector over the vertices, optional
        Where the walk restarts, in any units and not negative. By default, everywhere alike.
    alpha : float, default=0.85
        The chance of going on, at least 0 and below 1.
    tol : float, default=1e-9
        As in :func:`solve`. The error in the scores is about its square root.
    max_iter, random_state, progress : optional
        As in :func:`solve`.

    Returns
    -------
    PageRank

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import pagerank
    >>> H = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]])
    >>> pagerank(H, {"a": 1}).scores.round(2).to_dict()
    {'a': 0.3, 'b': 0.18, 'c': 0.36, 'd': 0.15}
    """
    settings, system = Settings.read(tol, max_iter, random_state), System(H)
    if (alpha := checks.number(alpha, "alpha", at_least=0)) >= 1:
        raise ValueError(f"alpha must be below 1; got {alpha:g}")
    given = 1.0 if personalization is None else personalization
    restarts = ids.nonnegative_vector(system.H.vertices, given, "personalization")
    if not restarts.any():
        raise ValueError("personalization must be positive somewhere" if system.n else "H has no vertex")
    restarts, degrees, odds = checks.shares(restarts), system.degrees, (1 - alpha) / max(alpha, 1e-20)
    with use_threads(1), progress_bar(progress, None, "iterations") as advance:
        answer = system.solve(odds * degrees, odds * restarts * (degrees > 0), np.nan, settings, advance)
    if not answer.converged:
        warn_short("PageRank")
    scores = np.where(degrees > 0, degrees * answer.x.clip(min=0), (1 - alpha) * restarts)
    return PageRank(system.H._series(scores / scores.sum(), "pagerank"), answer.gap, answer.converged)
