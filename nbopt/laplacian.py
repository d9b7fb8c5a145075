"""Systems in the nonlinear Laplacian of a hypergraph, and what they are used for.

The Laplacian L(x) is the subdifferential of half the energy of a :class:`~nbopt.hypergraph.Hypergraph`. On
a graph it is the usual matrix. Wherever `H` is taken, an xgi hypergraph or a networkx graph will do.

References
----------
Fujii, Soma and Yoshida, "Polynomial-time algorithms for submodular Laplacian systems", arXiv:1803.10923.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbopt._core.errors import InfeasibleError
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._core.typing import Labelled
from nbopt._impl.hypergraph import ids
from nbopt._impl.laplacian.auto import LinearSolver, Method, SolveSettings
from nbopt._impl.laplacian.centrality import Centrality, centrality
from nbopt._impl.laplacian.classification import Classification, classify
from nbopt._impl.laplacian.clustering import Clustering, cluster
from nbopt._impl.laplacian.cuts import MinCut, SweepCut, min_cut, sweep_cut
from nbopt._impl.laplacian.local_clustering import local_cluster
from nbopt._impl.laplacian.pagerank import PageRank, pagerank
from nbopt._impl.laplacian.reachability import infeasibility_witness, infeasible_part
from nbopt._impl.laplacian.spectrum import Eigenpair, second_eigenpair
from nbopt._impl.laplacian.system import LaplacianSystem, warn_not_converged
from nbopt._types import Floats
from nbopt.hypergraph import HypergraphLike

if TYPE_CHECKING:
    import xarray

__all__ = [
    "Centrality",
    "Classification",
    "Clustering",
    "Eigenpair",
    "MinCut",
    "PageRank",
    "Regression",
    "Solution",
    "SweepCut",
    "centrality",
    "classify",
    "cluster",
    "local_cluster",
    "min_cut",
    "pagerank",
    "regress",
    "resistance",
    "second_eigenpair",
    "solve",
    "sweep_cut",
]


class Solution(Result):
    """A solution, with the flows that certify it.

    Attributes
    ----------
    x : Series over the vertices
        The minimiser, which need not be unique without regularization. It has mean 0 on a component in which
        no vertex is fixed or regularised.
    energy : float
        The energy at `x`, which all solutions share.
    flows : Series over (edge, vertex)
        The dual variables: the flow from each vertex into each of its edges. An edge's flows are its current
        times a point of its base polytope. Those of a free vertex sum to ``b - regularization * x``. Both
        hold to the tolerance.
    currents : Series over the edges
        What flows through each edge: ``w * f(x)``, to the tolerance.
    gap : float
        The duality gap: the objective at `x` is at most this far above its minimum.
    converged : bool
        Whether `gap` is within the tolerance.
    n_iter : int
        The iterations of all the methods that ran.
    method : str
        The name of the method that ran last, or "linear" for the conjugate gradients that a graph gets.
    """

    x: pd.Series = over("vertex")
    energy: float
    flows: pd.Series = over("pin")
    currents: pd.Series = over("edge")
    gap: float
    converged: bool
    n_iter: int
    method: str

    def to_xarray(self) -> "xarray.Dataset":
        """Return the fields as a dataset. The flows lie along "pin", with "pin_edge" and "pin_vertex"."""
        levels = {f"pin_{name}": self.flows.index.get_level_values(name) for name in ("edge", "vertex")}
        dataset = Result.to_xarray(replace(self, flows=self.flows.to_numpy()))
        return dataset.assign_coords({name: ("pin", level.to_numpy()) for name, level in levels.items()})


class Regression(Solution):
    """A :class:`Solution` for the nearest feasible right-hand side.

    Attributes
    ----------
    correction : Series over the vertices
        What was added to b.
    """

    correction: pd.Series = over("vertex")


def solve(
    H: HypergraphLike,
    b: Labelled | None = None,
    *,
    fixed: Labelled | None = None,
    regularization: Labelled = 0.0,
    method: Method = "auto",
    linear_solver: LinearSolver = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Solution:
    """Minimise ``H.energy(x) / 2 + sum(regularization * x ** 2) / 2 - b @ x``, with some entries fixed.

    With `b` alone that solves ``L(x) ∋ b``. With `fixed` alone it interpolates, and with
    ``b = regularization * y`` it smooths y. The answer is certified by a duality gap. The interior point
    takes 10 to 40 iterations, each of which factors a graph Laplacian with about two links for each pin. On
    an undirected graph the system is linear, and conjugate gradients solve it in some tens of passes over the
    edges.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    b : vector over the vertices, optional
        The supply at each vertex, or if negative the demand. It is ignored where x is fixed.
    fixed : mapping from vertices to values, or labelled series, optional
        The boundary values, at which x is held on these vertices.
    regularization : float or vector over the vertices, default=0.0
        The non-negative weight of the quadratic term that draws each x towards 0.
    method : {"auto", "interior", "descent", "lagrangian"}, default="auto"
        "interior" is an interior point, for hyperarcs and hyperedges. "descent" is dual block descent, which
        needs every vertex regularised and no oracle edge. "lagrangian" is the method of multipliers, which
        takes everything. "auto" starts with block descent where it applies, and switches once its rate of
        convergence shows that a Newton method would be faster.
    linear_solver : {"auto", "vertices", "edges", "cg"}, default="auto"
        How the interior point solves its Newton systems: by a dense factor over the vertices, by one over the
        edges, or by preconditioned conjugate gradients. "auto" picks the lowest estimated cost.
    tol : float, default=1e-6
        It stops when the duality gap is at most ``tol * energy / 2``.
    max_iter : int, optional
        The most iterations of each method. By default 200 for the interior point, 2,000 of five sweeps for
        block descent, 1,000 Newton steps for the method of multipliers, and 2,000 on a graph.
    random_state : int or numpy.random.Generator, optional
        Fixes the order of sweeps and the preconditioner. ``None`` is one fixed seed.
    n_jobs : int, optional
        The number of threads, by default all. Only block descent on a large hypergraph uses more than one.
    progress : bool, default=False
        Whether to show a count of the iterations.

    Returns
    -------
    Solution

    Raises
    ------
    InfeasibleError
        If a supply cannot flow anywhere, or a demand cannot be met. Its `witness` is a set of free vertices
        without regularization. Either no edge leaves that set and b has a positive sum on it, or no edge
        enters it and b has a negative sum. :func:`regress` solves such systems in least squares.

    See Also
    --------
    regress : Solve a system that may be infeasible.
    nbopt.kernels.laplacian.solve : The same from compiled code.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import solve
    >>> H = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]])
    >>> found = solve(H, fixed={"a": 1, "d": 0})
    >>> round(float(found.x["c"]), 3), round(found.energy, 3)
    (0.5, 0.5)
    """
    settings = SolveSettings.read(tol, max_iter, random_state, method, linear_solver)
    system, a, supplies, values = _read(H, b, fixed, regularization)
    anchors = (a > 0) | ~np.isnan(values)
    infeasible = _infeasible_part(system, supplies, anchors)
    rounding = 1e-6 if getattr(b, "dtype", None) == np.float32 else 1e-10
    if infeasible.any() and np.abs(infeasible).sum() > rounding * np.abs(supplies).sum(where=~anchors):
        inside = infeasibility_witness(system.arc_relaxation, infeasible, anchors)
        total, witness = supplies[inside].sum(), system.H.vertices[inside].tolist()
        shown = ", ".join(map(repr, witness[:5])) + f" and {len(witness) - 5:,} more" * (len(witness) > 5)
        raise InfeasibleError(
            f"b sums to {total:g} on the vertices {shown}, and no edge {'leaves' if total > 0 else 'enters'} "
            "them. Balance b, add regularization, or use regress.",
            frozenset(witness),
        )
    return _solution(system, a, supplies - infeasible, values, settings, n_jobs, progress)


def regress(
    H: HypergraphLike,
    b: Labelled,
    *,
    fixed: Labelled | None = None,
    regularization: Labelled = 0.0,
    method: Method = "auto",
    linear_solver: LinearSolver = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Regression:
    """Change b as little as possible in the 2-norm so that the system has a solution, and solve it.

    The correction is exact, and takes a few minimum cuts. On an undirected hypergraph it takes away each
    component's mean, and on a graph x is then the pseudo-inverse's answer.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    b : vector over the vertices
        The supply at each vertex, or if negative the demand.
    fixed, regularization, method, linear_solver, tol, max_iter, random_state, n_jobs, progress : optional
        As in :func:`solve`.

    Returns
    -------
    Regression

    See Also
    --------
    solve : Solve a feasible system, or learn why it is not.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import regress
    >>> one_way = Hypergraph.from_arcs([(["a"], ["b"])])
    >>> regress(one_way, {"a": 3, "b": -1}).correction.to_dict()
    {'a': -1.0, 'b': -1.0}
    """
    settings = SolveSettings.read(tol, max_iter, random_state, method, linear_solver)
    system, a, supplies, values = _read(H, b, fixed, regularization)
    infeasible = _infeasible_part(system, supplies, (a > 0) | ~np.isnan(values))
    rest = np.where(np.abs(supplies - infeasible) > 1e-14 * np.abs(infeasible), supplies - infeasible, 0.0)
    found = _solution(system, a, rest, values, settings, n_jobs, progress)
    return Regression(**vars(found), correction=system.H._series(0 - infeasible, "correction"))


def resistance(
    H: HypergraphLike,
    u: Hashable,
    v: Hashable,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: RandomState = None,
    progress: bool = False,
) -> float:
    """Return ``x[u] - x[v]`` when one unit of current flows from u to v. It takes one solve.

    It obeys the triangle inequality. On directed input it is not symmetric.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    u, v : vertex ids
        Where the current enters and leaves.
    tol : float, default=1e-6
        The relative accuracy. The result is at least ``1 - tol`` times the true one, and never above it.
    max_iter, random_state, progress : optional
        As in :func:`solve`.

    Returns
    -------
    float
        Infinite if no current can flow from u to v.

    See Also
    --------
    centrality : Rank the vertices by their resistances.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import resistance
    >>> H = Hypergraph.from_arcs([(["a"], ["b", "c"])], weights=[4])
    >>> round(resistance(H, "a", "c"), 6), resistance(H, "c", "a")
    (0.25, inf)
    """
    settings, system = SolveSettings.read(tol, max_iter, random_state), LaplacianSystem(H)
    source, sink = (
        int(ids.positions(system.H.vertices, [each], name)[0]) for each, name in ((u, "u"), (v, "v"))
    )
    with use_threads(1), progress_bar(progress, None, "iterations") as advance:
        value, output = system.unit_current(source, sink, settings, advance)
    if output and not output.converged:
        warn_not_converged("The resistance")
    return value


def _read(H: Any, b: Any, fixed: Any, regularization: Any) -> tuple[LaplacianSystem, Floats, Floats, Floats]:
    system = LaplacianSystem(H)
    vertices, values = system.H.vertices, np.full(system.n, np.nan)
    if fixed is not None:
        indices, given = ids.numbers(vertices, fixed, "fixed")
        values[indices] = given
    a = ids.nonnegative_vector(vertices, regularization, "regularization")
    return system, a, np.zeros(system.n) if b is None else ids.vector(vertices, b, "b"), values


def _infeasible_part(system: LaplacianSystem, supplies: Floats, anchors: Any) -> Floats:
    if anchors.all() or not supplies.any(where=~anchors):
        return np.zeros(system.n)
    if not system.is_symmetric:
        return infeasible_part(system.arc_relaxation, supplies, anchors)
    if not (component := system.components).any():
        return np.full(system.n, 0.0 if anchors.any() else supplies.mean())
    means = np.bincount(component, supplies) / np.bincount(component).clip(1)
    means[component[anchors]] = 0
    return means[component]


def _solution(
    system: LaplacianSystem,
    a: Floats,
    b: Floats,
    fixed: Floats,
    settings: SolveSettings,
    n_jobs: int | None,
    progress: bool,
) -> Solution:
    with use_threads(n_jobs), progress_bar(progress, None, "iterations") as advance:
        x, dual, energy, gap, converged, n_iter, method = system.solve(a, b, fixed, settings, advance)
    if not converged:
        warn_not_converged(f"With a gap of {gap:.2g} beside an energy of {energy:.2g}, method={method!r}")
    flows, currents = system.labelled(dual())
    return Solution(system.H._series(x, "x"), energy, flows, currents, gap, converged, n_iter, method)


publish(globals())
