"""The second eigenpair of the normalised Laplacian, by inverse iteration."""

from typing import Any

import numpy as np
import pandas as pd

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.progress import Advance, progress_bar
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._impl.laplacian.auto import SolveSettings
from nbopt._impl.laplacian.cliques import CliqueExpansion
from nbopt._impl.laplacian.lobpcg import lowest_eigenvectors
from nbopt._impl.laplacian.reachability import closed_set
from nbopt._impl.laplacian.system import LaplacianSystem
from nbopt._types import Array, Floats
from nbopt.hypergraph import HypergraphLike


class Eigenpair(Result):
    """A vector with a low Rayleigh quotient.

    Attributes
    ----------
    value : float
        The energy of `vector`, which bounds the second eigenvalue from above.
    vector : Series over the vertices
        Weighted by the degrees, it sums to 0 and its squares sum to 1. It is 0 at isolated vertices.
    converged : bool
        Whether the last step lowered the value by less than the tolerance.
    n_iter : int
        How many solves inverse iteration took. A graph seldom needs any.
    """

    value: float
    vector: pd.Series = over("vertex")
    converged: bool
    n_iter: int


def second_eigenpair(
    H: HypergraphLike,
    *,
    tol: float = 1e-6,
    max_iter: int = 100,
    random_state: RandomState = None,
    progress: bool = False,
) -> Eigenpair:
    """Lower ``energy(x) / sum(degrees * x ** 2)`` among the x with ``sum(degrees * x) == 0``.

    It finds the eigenvector of the clique expansion by LOBPCG. On a graph that is the answer, and its value
    is the second eigenvalue of the normalised Laplacian. Beyond graphs inverse iteration follows, with one
    solve for each step. That problem is not convex, and the result is an upper bound. It is 0 if some
    vertices cannot reach the others.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind, on at least two vertices.
    tol : float, default=1e-6
        It stops when a step lowers the value by less than ``10 * tol`` times the value. On a graph the
        relative error of the value is usually far below `tol`.
    max_iter : int, default=100
        The most steps of inverse iteration. On directed input it runs twice, from the start and from its
        negative.
    random_state : int or numpy.random.Generator, optional
        Decides among the eigenvectors of a repeated eigenvalue. ``None`` is one fixed seed.
    progress : bool, default=False
        Whether to show a count of the steps.

    Returns
    -------
    Eigenpair

    See Also
    --------
    sweep_cut : Turn the vector into a cut of low conductance.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import second_eigenpair, sweep_cut
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]])
    >>> found = second_eigenpair(H)
    >>> round(found.value, 4), sweep_cut(H, found.vector).conductance
    (0.2929, 0.25)
    """
    settings = SolveSettings.read(tol, None, random_state)
    max_iter = checks.integer(max_iter, "max_iter", at_least=1)
    system = LaplacianSystem(H)
    if np.count_nonzero(system.degrees) < 2:
        raise ValueError("H must have at least two vertices with edges")
    with use_threads(1), progress_bar(progress, None, "solves") as advance:
        if (closed := _closed_set(system)) is not None:
            return Eigenpair(0.0, system.H._series(_normalised(closed, system.degrees), "vector"), True, 0)
        expansion, parts = CliqueExpansion(system.arc_relaxation), np.where(system.degrees > 0, 0, -1)
        # Beyond graphs it is only a start, and inverse iteration does the rest.
        accuracy = settings.tol if system.is_graph else max(settings.tol, 1e-4)
        found = lowest_eigenvectors(expansion, system.degrees, parts, 1, accuracy, settings.seed)
        start = _normalised(found.vectors[0], system.degrees)
        if system.is_graph and found.converged:
            value = float(start @ expansion.multiply(start))
            return Eigenpair(value, system.H._series(start, "vector"), True, 0)
        runs = [
            _inverse_iteration(system, x, settings, max_iter, advance)
            for x in [start, -start][: 2 - system.is_symmetric]
        ]
    value, x, converged, _ = min(runs, key=lambda run: run[0])
    if not converged:
        warn_unconverged("The value was still falling. Raise max_iter, or try a larger tol.")
    return Eigenpair(value, system.H._series(x, "vector"), converged, sum(run[3] for run in runs))


def _closed_set(system: LaplacianSystem) -> Array | None:
    """A set that no edge leaves, with some but not all of the vertices that have edges."""
    has_edges = system.degrees > 0
    if not system.is_symmetric:
        return closed_set(system.arc_relaxation, has_edges)
    inside = system.components == system.components[has_edges.argmax()]
    return None if inside[has_edges].all() else inside


def _normalised(x: Any, degrees: Floats) -> Floats:
    x = (x - degrees @ x / degrees.sum()) * (degrees > 0)
    x /= np.abs(x).max()
    return x / np.sqrt(degrees @ x**2)


def _inverse_iteration(
    system: LaplacianSystem, x: Floats, settings: SolveSettings, max_iter: int, advance: Advance
) -> tuple[float, Floats, bool, int]:
    value = system.H.energy(x)
    for n_iter in range(1, max_iter + 1):
        candidate = _normalised(system.solve(0, system.degrees * x, np.nan, settings).x, system.degrees)
        advance(1)
        previous, found = value, system.H.energy(candidate)
        value, x = (found, candidate) if found < value else (value, x)
        if previous - value <= 10 * settings.tol * value:
            return value, x, True, n_iter
    return value, x, False, max_iter
