"""From scores to classes. Vertices that receive no flow have tied scores, and their neighbours decide."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nbopt._core.progress import slices
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.hypergraph.star_expansion import star_graph
from nbopt._types import Array, Floats, Indices

# Two scores tie if they differ by less than this share of the widest margin among unlabelled vertices.
_TIE_TOLERANCE = 0.01
_MAX_COMPARED = 500  # labelled vertices of each class
_MAX_ROUNDS = 100


def break_ties(edges: Edges, scores: Floats, allowed: Array, indices: Indices, codes: Indices) -> Floats:
    """Return the scores with ties broken, and with minus infinity for the classes that are ruled out.

    The vertices at `indices` are labelled with the classes `codes`.
    """
    unlabelled, ranked = np.bincount(indices, minlength=len(scores)) == 0, np.sort(scores, axis=1)
    margins = ranked[:, -1] - ranked[:, -2 % scores.shape[1]]
    tied = (
        unlabelled
        & (allowed.sum(axis=1) > 1)
        & (margins <= _TIE_TOLERANCE * margins[unlabelled].max(initial=0))
    )
    shape = len(edges.weights), len(scores)
    pins = sparse.csr_array((np.ones(len(edges.pins)), edges.pins.astype(np.int64), edges.starts), shape)
    shared = _max_shared_weight(pins, edges.weights, np.flatnonzero(tied), indices, codes)
    allowed = allowed.copy()
    allowed[tied] &= shared >= shared.max(axis=1, keepdims=True) * (1 - 1e-12)
    return np.where(allowed, _propagate_scores(pins, edges.weights, scores, tied), -np.inf)


def spread_to_nearest(edges: Edges, chosen: Indices, decided: Array) -> Indices:
    """Give each vertex the class of the decided vertex that is the fewest edges away, if it reaches one."""
    _, _, nearest = csgraph.dijkstra(
        star_graph(edges),
        directed=False,
        indices=np.flatnonzero(decided),
        return_predecessors=True,
        unweighted=True,
        min_only=True,
    )
    nearest = nearest[: len(chosen)]
    return np.where(nearest >= 0, chosen[nearest.clip(0)], chosen)


def _max_shared_weight(
    pins: sparse.csr_array, weights: Floats, tied: Indices, indices: Indices, codes: Indices
) -> Floats:
    """For each tied vertex and class, the most weight of edges that it shares with one labelled vertex."""
    out, vertex_edges = np.zeros((len(tied), codes.max() + 1)), (pins.T @ sparse.diags_array(weights)).tocsr()
    for code in range(out.shape[1]):
        known = np.sort(indices[codes == code])
        labelled_columns = pins[:, known[:: -(-len(known) // _MAX_COMPARED)]]
        for first, last in slices(len(tied), first=1024):
            out[first:last, code] = (
                (vertex_edges[tied[first:last]] @ labelled_columns).max(axis=1).toarray().ravel()
            )
    return out


def _propagate_scores(pins: sparse.csr_array, weights: Floats, scores: Floats, tied: Array) -> Floats:
    """Add to each tied vertex the mean scores in its edges, working inwards from those that do not tie."""
    sizes, votes, pending = np.diff(pins.indptr), np.where(tied[:, None], 0.0, scores), np.flatnonzero(tied)
    vertex_edges = (pins.T @ sparse.diags_array(weights / sizes)).tocsr()[pending]
    for _ in range(_MAX_ROUNDS):
        received = vertex_edges @ (pins @ votes)
        reached = received.any(axis=1)
        if not reached.any():
            break
        votes[pending[reached]] = received[reached] / (vertex_edges @ sizes)[reached, None]
        pending, vertex_edges = pending[~reached], vertex_edges[~reached]
    return scores + votes * tied[:, None]
