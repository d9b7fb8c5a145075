"""The cluster around some seeds, by a sweep over a PageRank that is computed only near them."""

from collections.abc import Hashable, Iterable

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.arrays import take
from nbopt._impl.hypergraph.edge_kernels import ORACLE, marginal_cuts
from nbopt._impl.laplacian.cuts import SweepCut
from nbopt._impl.laplacian.push_kernels import Diffusion, push
from nbopt._numeric.csr import starts_of
from nbopt._types import Floats, Indices
from nbopt.hypergraph import Hypergraph, HypergraphLike, as_hypergraph

# Without `max_size`, the sizes up to which a dip is looked for, beyond the seeds.
_SEARCHED_SIZES = (60, 250, 1000)
# With `max_size`, a dip may have this many times the least normalised cut, which often lies at the limit.
_SLACK = 1.3
# Pushing goes on until this many times the wanted size has been pushed, or this little mass is left.
_OVERSHOOT = 1.5
_MIN_RESIDUAL = 1e-12


def local_cluster(
    H: HypergraphLike,
    seeds: Hashable | Iterable[Hashable],
    *,
    max_size: int | None = None,
    alpha: float = 0.95,
) -> SweepCut:
    """Return a set of low conductance that holds the seeds, in time that follows the set's size.

    PageRank is pushed outwards from the seeds, along edges in either direction, and the vertices are swept in
    the order of their rank over their degree. The conductance is exact, for every kind of edge, but the set
    need not be the best one. The first call on a `Hypergraph` also lists each vertex's edges, in one pass.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    seeds : vertex id, or collection of them
        The vertices around which to look.
    max_size : int, optional
        The most vertices that the set may have. The sweep ends at the first clear dip in the normalised cut,
        which is the innermost cluster. With `max_size`, that dip must also be nearly as good as the best set
        within the limit. If there is no dip within the limit, by default 1,000 more vertices than the seeds,
        the best set is returned.
    alpha : float, default=0.95
        The damping factor of :func:`pagerank`, above 0 and below 1. A larger one looks farther.

    Returns
    -------
    SweepCut

    See Also
    --------
    cluster : Divide all the vertices into clusters.
    sweep_cut : Sweep a vector of your own.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import local_cluster
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]])
    >>> found = local_cluster(H, 1)
    >>> sorted(found.vertices), found.conductance
    ([1, 2, 3], 0.25)
    """
    H = as_hypergraph(H)
    if not len(start := np.unique(ids.members(H.vertices, seeds, "seeds"))):
        raise ValueError("seeds must name a vertex")
    if (alpha := checks.number(alpha, "alpha", above=0)) >= 1:
        raise ValueError(f"alpha must be below 1; got {alpha:g}")
    sizes = [len(start) + size for size in _SEARCHED_SIZES]
    if max_size is not None:
        sizes = [checks.integer(max_size, "max_size", at_least=len(start))]
    if not H._degrees[start].any():
        return SweepCut(frozenset(H.vertices[start].tolist()), 0.0)
    walk = _LocalPageRank(H, start, alpha)
    for size in sizes:
        order = walk.leaders(min(size, H.n_vertices))
        conductances, normalised = _conductances(H, order)
        normalised[: len(start) - 1] = np.inf
        slack = np.inf if max_size is None else _SLACK * normalised.min()
        if len(dips := _dips(normalised, slack)) or len(order) < size:
            break
    if np.isinf(normalised[best := int(dips[0] if len(dips) else normalised.argmin())]):
        raise ValueError("seeds must leave out a vertex that has an edge")
    return SweepCut(frozenset(H.vertices[order[: best + 1]].tolist()), float(conductances[best]))


def _dips(values: Floats, limit: float) -> Indices:
    """The record lows, up to `limit`, that a clear rise follows. Small sets are noisy, and need more."""
    lows = np.flatnonzero(values < np.minimum.accumulate(np.append(np.inf, values))[:-1])
    if not len(lows):
        return lows
    peaks = np.maximum.reduceat(np.where(np.isfinite(values), values, 0), lows)
    return lows[(peaks > (1.04 + 2 / (lows + 1)) * values[lows]) & (values[lows] <= limit)]


class _LocalPageRank:
    def __init__(self, H: Hypergraph, seeds: Indices, alpha: float) -> None:
        self.H, self.alpha, self.n_seeds, self.count = H, alpha, len(seeds), len(seeds)
        size, degrees = H.n_vertices + H.n_edges, H._degrees[seeds]
        self.state = Diffusion(np.zeros(size, np.uint32), np.empty(size, np.int64), *np.empty((3, size)))
        self.state.slots[seeds] = 1 + np.arange(len(seeds))
        starts = (seeds, degrees, degrees / degrees.sum(), np.zeros(len(seeds)))
        for column, values in zip(self.state[1:], starts, strict=True):
            column[: len(seeds)] = values
        self.threshold = 1 / float(degrees.sum())

    def leaders(self, size: int) -> Indices:
        """The seeds and then the vertices of the highest rank for their degree, at most `size` in all."""
        H, n_pushed, left, growing = self.H, 0, 1.0, True
        # Where the component is too small, the mass left says when the ranks have settled.
        while n_pushed < _OVERSHOOT * size and left > (_MIN_RESIDUAL if growing else 0.1):
            checkpoint()
            self.threshold /= 2
            self.count = push(
                H.arrays, H._incidence, H._degrees, self.state, self.count, self.alpha, self.threshold
            )
            n_pushed = int(np.count_nonzero(self.state.ranks[: self.count]))
            growing = n_pushed < int(np.count_nonzero(self.state.nodes[: self.count] < H.n_vertices))
            left = self.state.residuals[: self.count].sum()
        nodes, volumes, residuals, ranks = (column[self.n_seeds : self.count] for column in self.state[1:])
        reached = np.flatnonzero(nodes < H.n_vertices)
        scores = (ranks + (1 - self.alpha) * residuals)[reached] / volumes[reached]
        order = reached[np.argsort(-scores, kind="stable")[: size - self.n_seeds]]
        return np.append(self.state.nodes[: self.n_seeds], nodes[order])


def _conductances(H: Hypergraph, order: Indices) -> tuple[Floats, Floats]:
    """The conductance and the normalised cut of each prefix of some vertices, from their edges alone.

    A set with no structure has a lower conductance the larger it is. The normalised cut, which also divides
    by the larger side's share of the volume, does not. Both are infinite for a set that has all the volume.
    """
    starts, owners = H._incidence
    counts = starts[order + 1] - starts[order]
    places = np.repeat(starts[order] - starts_of(counts)[:-1], counts) + np.arange(counts.sum())
    touched = np.sort(owners[places])
    touched = touched[np.diff(touched, prepend=-1) > 0]
    edges = take(H.arrays, touched, H.weights[touched])
    # All other vertices become one, which comes last.
    from_end = np.zeros(H.n_vertices, np.uint32)
    from_end[order] = np.arange(len(order), 0, -1)
    ranks = checks.read_only(np.uint32(len(order)) - from_end[edges.pins])
    gains = marginal_cuts(edges._replace(pins=ranks), np.arange(len(order) + 1))
    oracles = H._oracles() if (edges.kinds == ORACLE).any() else {}
    for e in np.flatnonzero(edges.kinds == ORACLE):
        own = ranks[edges.starts[e] : edges.starts[e + 1]]
        np.add.at(gains, own, edges.weights[e] * oracles[touched[e]].greedy_base(np.argsort(own)))
    inside = np.cumsum(H._degrees[order])
    volumes = np.minimum(inside, H._volume - inside)
    cuts = np.cumsum(gains[:-1])
    cuts[cuts < 1e-14 * inside] = 0
    is_proper = H._volume - inside > 1e-12 * H._volume
    conductances = np.divide(cuts, volumes, out=np.full(len(order), np.inf), where=is_proper & (inside > 0))
    return conductances, conductances / (1 - volumes / H._volume)
