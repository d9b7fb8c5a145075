"""From scores to classes, where many vertices feel no pull and so have scores that tie."""

import numpy as np
from scipy import sparse

from nbopt._core.progress import slices
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Array, Floats, Indices

# Two scores tie if they differ by less than this share of the widest margin among unlabelled vertices.
_TIE = 0.01
_MOST_COMPARED = 500  # labelled vertices of each class
_MOST_ROUNDS = 100


def decide(edges: Edges, scores: Floats, allowed: Array, places: Indices, codes: Indices) -> Indices:
    """Choose among each vertex's `allowed` classes, or -1 if it has none. `places` are labelled `codes`."""
    unlabelled, ranked = np.bincount(places, minlength=len(scores)) == 0, np.sort(scores, axis=1)
    margins = ranked[:, -1] - ranked[:, -2 % scores.shape[1]]
    tied = unlabelled & (allowed.sum(axis=1) > 1) & (margins <= _TIE * margins[unlabelled].max(initial=0))
    shape = len(edges.weights), len(scores)
    pins = sparse.csr_array((np.ones(len(edges.pins)), edges.pins.astype(np.int64), edges.starts), shape)
    shared = _most_shared(pins, edges.weights, np.flatnonzero(tied), places, codes)
    allowed = allowed.copy()
    allowed[tied] &= shared >= shared.max(axis=1, keepdims=True) * (1 - 1e-12)
    chosen = np.where(allowed, _filled(pins, edges.weights, scores, tied), -np.inf).argmax(axis=1)
    chosen[places] = codes
    return np.where(allowed.any(axis=1), chosen, -1)


def _most_shared(
    pins: sparse.csr_array, weights: Floats, tied: Indices, places: Indices, codes: Indices
) -> Floats:
    """For each tied vertex and class, the most weight of edges that it shares with one labelled vertex."""
    out, own = np.zeros((len(tied), codes.max() + 1)), (pins.T @ sparse.diags_array(weights)).tocsr()
    for code in range(out.shape[1]):
        known = np.sort(places[codes == code])
        theirs = pins[:, known[:: -(-len(known) // _MOST_COMPARED)]]
        for first, last in slices(len(tied), first=1024):
            out[first:last, code] = (own[tied[first:last]] @ theirs).max(axis=1).toarray().ravel()
    return out


def _filled(pins: sparse.csr_array, weights: Floats, scores: Floats, tied: Array) -> Floats:
    """Add to each tied vertex the mean scores in its edges, working inwards from those that do not tie."""
    sizes, votes, waiting = np.diff(pins.indptr), np.where(tied[:, None], 0.0, scores), np.flatnonzero(tied)
    own = (pins.T @ sparse.diags_array(weights / sizes)).tocsr()[waiting]
    for _ in range(_MOST_ROUNDS):
        heard = own @ (pins @ votes)
        reached = heard.any(axis=1)
        if not reached.any():
            break
        votes[waiting[reached]] = heard[reached] / (own @ sizes)[reached, None]
        waiting, own = waiting[~reached], own[~reached]
    return scores + votes * tied[:, None]
