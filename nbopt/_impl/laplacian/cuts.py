"""Sweep cuts and minimum cuts."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nbopt._core.memory import require_memory
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.arrays import edge_of_pins, pins_of
from nbopt._impl.hypergraph.edge_kernels import ARC, Edges, marginal_cuts
from nbopt._impl.hypergraph.star_expansion import hub_arcs
from nbopt._impl.laplacian.max_flow import source_side
from nbopt._impl.laplacian.min_norm_point import least_cut
from nbopt._impl.laplacian.system import System
from nbopt._types import Array, Floats, Indices

MOST_VERTICES_WITH_ORACLES = 2000


class SweepCut(Result):
    """A set of low conductance.

    Attributes
    ----------
    vertices : frozenset
        The vertices above the best level.
    conductance : float
        Their cut, over the smaller of the two sides' total degrees.
    """

    vertices: frozenset[Hashable] = over("member")
    conductance: float


class MinCut(Result):
    """A minimum cut.

    Attributes
    ----------
    vertices : frozenset
        The source's side.
    value : float
        Its `Hypergraph.cut`.
    """

    vertices: frozenset[Hashable] = over("member")
    value: float


def sweep_cut(H: Any, x: Any) -> SweepCut:
    """Return the set of least conductance among those above a level of x. It takes a sort and one pass.

    Parameters
    ----------
    H : Hypergraph
        With edges of any kind. On directed input the cut is what leaves the set, so -x may do better.
    x : vector over the vertices
        Such as the vector of :func:`second_eigenpair`, or PageRank over the degrees (0 where those are).

    Returns
    -------
    SweepCut

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import sweep_cut
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]])
    >>> found = sweep_cut(H, [6, 5, 4, 3, 2, 1])
    >>> sorted(found.vertices), found.conductance
    ([1, 2, 3], 0.25)
    """
    system = System(H)
    values = ids.vector(system.H.vertices, x, "x")
    order = np.argsort(-values, kind="stable")
    degrees, gains = system.degrees[order], _gains(system, order)[order]
    above, below = np.cumsum(degrees)[:-1], np.cumsum(degrees[::-1])[-2::-1]
    # Each cut is summed from its lighter side, whose rounding is small beside its volume.
    cuts = np.where(above <= below, np.cumsum(gains)[:-1], -np.cumsum(gains[::-1])[-2::-1])
    volumes = np.minimum(above, below)
    levels = np.flatnonzero((volumes > 0) & (np.diff(values[order]) < 0))
    if not len(levels):
        raise ValueError("x must differ between two vertices that have edges")
    best = levels[(cuts[levels] / volumes[levels]).argmin()]
    inside = frozenset(system.H.vertices[order[: best + 1]].tolist())
    return SweepCut(inside, system.H.cut(list(inside)) / float(volumes[best]))


def min_cut(H: Any, source: Any, sink: Any) -> MinCut:
    """Return a set with the source and without the sink whose `Hypergraph.cut` is least.

    It is exact, by one maximum flow with about two arcs for each pin. A cardinality edge takes as many again
    for each bend in its values. With oracle edges it runs the method of Fujishige and Wolfe instead, on at
    most 2,000 vertices.

    Parameters
    ----------
    H : Hypergraph
        With edges of any kind.
    source, sink : vertex id, or collection of them
        What to separate.

    Returns
    -------
    MinCut

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import min_cut
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]], weights=[2, 1, 2])
    >>> found = min_cut(H, 1, 6)
    >>> sorted(found.vertices), found.value
    ([1, 2, 3], 1.0)
    """
    system = System(H)
    sources, sinks = (
        np.unique(ids.members(system.H.vertices, *given)) for given in ((source, "source"), (sink, "sink"))
    )
    if not len(sources) or not len(sinks) or np.isin(sources, sinks).any():
        raise ValueError("source and sink must each name a vertex, and have none in common")
    if not system.oracles:
        inside = _by_maximum_flow(system.edges, sources, sinks)
    elif system.n <= MOST_VERTICES_WITH_ORACLES:
        with use_threads(1):
            inside, _ = least_cut(lambda order: _gains(system, order), system.n, sources, sinks)
    else:
        raise ValueError(
            f"with oracle edges, H may have {MOST_VERTICES_WITH_ORACLES:,} vertices; it has {system.n:,}. "
            "Sweep the x of solve(H, fixed=...) for a good cut instead"
        )
    members = system.H.vertices[inside].tolist()
    return MinCut(frozenset(members), system.H.cut(members))


def _gains(system: System, order: Indices) -> Floats:
    """What each vertex adds to the cut of those before it in this order."""
    edges, ranks = system.edges, np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    gains = marginal_cuts(edges, ranks)[ranks]
    for e, oracle in system.oracles.items():
        pins = edges.pins[edges.starts[e] : edges.starts[e + 1]]
        gains[pins] += edges.weights[e] * oracle.gains(np.argsort(ranks[pins]))
    return gains


def _by_maximum_flow(edges: Edges, sources: Indices, sinks: Indices) -> Array:
    """An arc is two hubs with its weight between them. A concave cost is a sum of tents, each one hub."""
    n, m = edges.n_vertices, len(edges.weights)
    tails, heads = hub_arcs(edges)
    hubs, source, sink = np.arange(n, n + m), n + 2 * m, n + 2 * m + 1
    plain = edges.kinds[np.maximum(tails, heads) - n] == ARC
    arcs: list[tuple[Any, Any, Any]] = [
        (np.where(tails < n, tails, tails + m)[plain], heads[plain], np.inf),
        (hubs, hubs + m, edges.weights),
        (source, sources, np.inf),
        (sinks, sink, np.inf),
    ]
    owners = edge_of_pins(edges)[: len(edges.gains)]
    bends = np.flatnonzero((np.diff(edges.gains) < 0) & (np.diff(owners) == 0))
    owners, sizes = owners[bends], np.diff(edges.starts)[owners[bends]]
    require_memory(
        200.0 * sizes.sum(), "The network of the cardinality edges", "Use values with fewer bends."
    )
    heights = edges.weights[owners] * (edges.gains[bends] - edges.gains[bends + 1])
    peaks, pins = (bends + 1 - edges.starts[owners]) / sizes, edges.pins[pins_of(edges, owners)]
    tents = np.repeat(sink + 1 + np.arange(len(bends)), sizes)
    arcs += [
        (pins, tents, np.repeat(heights * (1 - peaks), sizes)),
        (tents, pins, np.repeat(heights * peaks, sizes)),
    ]
    tails, heads, capacities = map(
        np.concatenate, zip(*(np.broadcast_arrays(*each) for each in arcs), strict=True)
    )
    return source_side(sink + 1 + len(bends), tails, heads, capacities, source, sink)[:n]
