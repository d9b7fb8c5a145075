"""Sampling a hypergraph's edges by importance, for nopython code."""

import math
from typing import NamedTuple

import numba
import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.sparsify.sampling_kernels import (
    in_out_degrees,
    inclusion_probabilities,
    stratified_order,
    systematic_sample,
)
from nbopt._numeric.random_streams import new_stream
from nbopt._types import BAD_INPUT, DONE, NOT_FINITE, Array, Floats, Indices

__all__ = ["sample"]


class Sample(NamedTuple):
    edges: Indices
    weights: Floats
    status: int


@jit
def sample(arrays: Edges, scores: Array, n_edges: int, seed: int) -> Sample:
    """Draw `n_edges` distinct edges, each with the probability ``min(1, t * score)`` for one number t.

    A kept edge's weight is divided by its probability, as in Soma and Yoshida (arXiv:1807.04974), so the
    expected energy is the hypergraph's. They draw edges independently. This draw is systematic, stratified by
    each edge's vertices of least degree, and takes time linear in the pins.

    Parameters
    ----------
    arrays : opaque
        The hypergraph, as `Hypergraph.arrays` gives it, with edges of any kind. Equal edges are not merged.
    scores : ndarray of shape (Hypergraph.n_edges,)
        The non-negative importance of each edge, such as the scores of a :class:`nbopt.sparsify.Sparsifier`.
        An edge that scores 0 is never kept.
    n_edges : int
        How many to keep. If fewer have a positive score, those are kept.
    seed : int
        Fixes the draw.

    Returns
    -------
    edges : ndarray of shape (n_edges,)
        The positions of the kept edges, in ascending order.
    weights : ndarray of shape (n_edges,)
        Their new weights.
    status : int
        0 when done, -1 for a wrong length or a negative number, -2 if a score is not finite.

    See Also
    --------
    nbopt.sparsify.sparsify : Compute the scores, and draw one calibrated sample.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.kernels.sparsify import sample
    >>> @numba.njit()
    ... def halved(arrays, scores):
    ...     return sample(arrays, scores, len(scores) // 2, 0).weights
    >>> halved(Hypergraph.from_edges([[0, 1], [1, 2], [0, 2], [0, 1, 2]]).arrays, np.array([1.0, 1, 1, 9]))
    array([3., 1.])
    """
    values = np.empty(len(scores))
    status = DONE if len(scores) == len(arrays.weights) and n_edges >= 0 else BAD_INPUT
    for e in range(len(values)):
        values[e] = scores[e]
        status = min(
            status, NOT_FINITE if not math.isfinite(values[e]) else BAD_INPUT if values[e] < 0 else DONE
        )
    if status != DONE:
        return Sample(np.empty(0, np.int64), np.empty(0), status)
    inclusion = inclusion_probabilities(values, numba.int64(n_edges))
    stream = new_stream(numba.int64(seed), numba.int64(0))
    for e in range(len(values)):
        values[e] = arrays.weights[e]
    degrees = in_out_degrees(arrays, values, numba.boolean(True))
    kept = systematic_sample(
        inclusion, stratified_order(arrays, degrees, numba.boolean(True), stream), stream
    )
    weights = np.empty(len(kept))
    for i in range(len(kept)):
        weights[i] = values[kept[i]] / inclusion[kept[i]]
    return Sample(kept, weights, DONE)
