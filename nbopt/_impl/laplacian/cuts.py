"""Sweep cuts and minimum cuts."""

from collections.abc import Hashable, Iterable

import numpy as np

from nbopt._core import checks
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._core.typing import Labelled
from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.edge_kernels import marginal_cuts
from nbopt._impl.laplacian.max_flow import min_cut_source_side
from nbopt._impl.laplacian.min_norm_point import minimize_cut_function
from nbopt._impl.laplacian.system import LaplacianSystem, is_plain_graph
from nbopt._types import Floats, Indices
from nbopt.hypergraph import HypergraphLike, as_hypergraph

MAX_VERTICES_WITH_ORACLES = 2000


class SweepCut(Result):
    """A set of low conductance.

    Attributes
    ----------
    vertices : frozenset
        The vertices whose x is above the best threshold.
    conductance : float
        Their cut, divided by the smaller of the two sides' total degrees.
    """

    vertices: frozenset[Hashable] = over("member")
    conductance: float


class MinCut(Result):
    """A minimum cut.

    Attributes
    ----------
    vertices : frozenset
        The side of the cut that holds the source.
    value : float
        The weight of the cut, as `Hypergraph.cut` gives it.
    """

    vertices: frozenset[Hashable] = over("member")
    value: float


def sweep_cut(H: HypergraphLike, x: Labelled, *, max_size: int | None = None) -> SweepCut:
    """Return the superlevel set of x with the least conductance. It takes a sort and one pass.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind. On directed input the cut is the weight that leaves the set,
        so -x may do better.
    x : vector over the vertices
        The values to threshold, such as the vector of :func:`second_eigenpair`, or PageRank divided by the
        degrees (and 0 at isolated vertices).
    max_size : int, optional
        The most vertices that the set may have. Without it, the best set often has about half the volume.

    Returns
    -------
    SweepCut

    See Also
    --------
    second_eigenpair : A vector whose sweep cut has low conductance.
    local_cluster : A small set around a seed, without a pass over the whole hypergraph.
    min_cut : The exact minimum cut between given vertices.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import sweep_cut
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]])
    >>> found = sweep_cut(H, [6, 5, 4, 3, 2, 1])
    >>> sorted(found.vertices), found.conductance
    ([1, 2, 3], 0.25)
    """
    system = LaplacianSystem(H)
    values = ids.vector(system.H.vertices, x, "x")
    order = np.argsort(-values, kind="stable")
    degrees, gains = system.degrees[order], _marginal_gains(system, order)[order]
    above, below = np.cumsum(degrees)[:-1], np.cumsum(degrees[::-1])[-2::-1]
    # Each cut is summed from its side of smaller volume, so that its rounding error is small relative to that
    # volume.
    cuts = np.where(above <= below, np.cumsum(gains)[:-1], -np.cumsum(gains[::-1])[-2::-1])
    volumes = np.minimum(above, below)
    levels = np.flatnonzero((volumes > 0) & (np.diff(values[order]) < 0))
    if not len(levels):
        raise ValueError("x must differ between two vertices that have edges")
    if max_size is not None:
        smallest, levels = levels[0] + 1, levels[levels < checks.integer(max_size, "max_size", at_least=1)]
        if not len(levels):
            raise ValueError(
                f"max_size is {max_size}, but the smallest level set of x has {smallest:,} vertices"
            )
    best = levels[(cuts[levels] / volumes[levels]).argmin()]
    inside = frozenset(system.H.vertices[order[: best + 1]].tolist())
    return SweepCut(inside, system.H.cut(list(inside)) / float(volumes[best]))


def min_cut(
    H: HypergraphLike, source: Hashable | Iterable[Hashable], sink: Hashable | Iterable[Hashable]
) -> MinCut:
    """Return a set with the source and without the sink whose `Hypergraph.cut` is least.

    It is exact, by the maximum flow of Boykov and Kolmogorov. An edge of two or three pins adds no node to
    the network, a larger one adds two, and a cardinality edge one for each breakpoint of its values. With
    oracle edges it runs the minimum-norm-point method of Fujishige and Wolfe instead, on at most 2,000
    vertices.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    source, sink : vertex id, or collection of them
        The vertices that must be inside the set, and those that must be outside it.

    Returns
    -------
    MinCut

    See Also
    --------
    sweep_cut : A balanced cut, with no source or sink.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import min_cut
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]], weights=[2, 1, 2])
    >>> found = min_cut(H, 1, 6)
    >>> sorted(found.vertices), found.value
    ([1, 2, 3], 1.0)
    """
    H = as_hypergraph(H)
    sources, sinks = (
        np.unique(ids.members(H.vertices, *given)) for given in ((source, "source"), (sink, "sink"))
    )
    if not len(sources) or not len(sinks) or np.isin(sources, sinks).any():
        raise ValueError("source and sink must each name a vertex, and have none in common")
    if not H._oracles():
        inside = min_cut_source_side(H.arrays, is_plain_graph(H), sources, sinks)
    elif H.n_vertices <= MAX_VERTICES_WITH_ORACLES:
        system = LaplacianSystem(H)
        with use_threads(1):
            inside, _ = minimize_cut_function(
                lambda order: _marginal_gains(system, order), system.n, sources, sinks
            )
    else:
        raise ValueError(
            f"with oracle edges, H may have {MAX_VERTICES_WITH_ORACLES:,} vertices; it has {H.n_vertices:,}. "
            "Sweep the x of solve(H, fixed=...) for a good cut instead"
        )
    return MinCut(frozenset(H.vertices[inside].tolist()), float(H.weights @ H._extensions(1.0 * inside)))


def _marginal_gains(system: LaplacianSystem, order: Indices) -> Floats:
    """What each vertex adds to the cut of those before it in this order."""
    edges, ranks = system.edges, np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    gains = marginal_cuts(edges, ranks)[ranks]
    for e, oracle in system.oracles.items():
        pins = edges.pins[edges.starts[e] : edges.starts[e + 1]]
        gains[pins] += edges.weights[e] * oracle.greedy_base(np.argsort(ranks[pins]))
    return gains
