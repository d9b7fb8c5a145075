"""Spectral sparsifiers: fewer edges, reweighted so that every vector keeps nearly the same energy.

Wherever `H` is taken, an xgi hypergraph or a networkx graph will do.

References
----------
Soma and Yoshida, "Spectral sparsification of hypergraphs", arXiv:1807.04974.
"""

from typing import Any, Literal

import numpy as np
import pandas as pd

from nbopt._core import checks
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.arrays import edge_of_pins, roles_of_pins
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.sparsify import sampling, search
from nbopt._impl.sparsify.fitting import CutFunction, fit_cut_function
from nbopt._types import Floats, Indices
from nbopt.hypergraph import Hypergraph, HypergraphLike, as_hypergraph

__all__ = ["CutFunction", "Distortion", "Sparsifier", "distortion", "fit_cut_function", "sparsify"]


class Sparsifier(Result):
    """Some of a hypergraph's edges, with new weights.

    Attributes
    ----------
    hypergraph : Hypergraph
        The kept edges with their ids, on all the vertices.
    edges : ndarray of shape (n_kept,)
        Their positions among the original edges, in ascending order. The first of several equal edges stands
        for all.
    weights : ndarray of shape (n_kept,)
        Their new weights.
    scores : Series over the original edges
        The importance of each edge, to which its probability was proportional. Equal edges share a score by
        weight, and an edge that can never be cut scores 0.
    edge_share, pin_share : float
        The share that was kept of the distinct edges that can be cut, and of their pins. A solver's time is
        about proportional to the pins.
    """

    hypergraph: Hypergraph
    edges: Indices = over("kept")
    weights: Floats = over("kept")
    scores: pd.Series = over("edge")
    edge_share: float
    pin_share: float


class Distortion(Result):
    """The worst vector that a search found.

    Attributes
    ----------
    value : float
        ``abs(sparse.energy(witness) / H.energy(witness) - 1)``, a lower bound on the distortion. It is
        infinite if only `sparse` gives the witness any energy.
    witness : Series over the vertices
        The vector that attains `value`.
    """

    value: float
    witness: pd.Series = over("vertex")


def sparsify(
    H: HypergraphLike,
    *,
    n_edges: int | None = None,
    eps: float | None = None,
    method: Literal["auto", "leverage", "published", "soma-yoshida", "uniform"] = "auto",
    calibrate: bool | None = None,
    stratify: bool | None = None,
    sketch: bool | None = None,
    random_state: RandomState = None,
    progress: bool = False,
) -> Sparsifier:
    """Keep a sample of the edges, reweighted so that ``energy(x)`` changes little for every x.

    Equal edges are merged. Each then gets a score for the largest share of the energy that it can have, is
    kept with a probability in proportion to that, and has its weight divided by the probability. Time and
    memory are nearly linear in the pins for large undirected input, and in the pairs of a tail and a head
    for directed input. :func:`distortion` measures the result.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, of hyperedges or hyperarcs. Cardinality and oracle edges are refused.
    n_edges : int, optional
        Keep exactly this many, or all the distinct ones if they are fewer.
    eps : float, optional
        The distortion to aim at, between 0 and 1, in place of `n_edges`. The probabilities are
        ``log(n) * score / eps ** 2`` on n vertices, which is an empirical rule, and n times that for
        "published" and "soma-yoshida".
    method : {"auto", "leverage", "published", "soma-yoshida", "uniform"}, default="auto"
        How edges are scored. "leverage" bounds each edge's weight times its largest resistance. So does
        "auto", but on directed input it allots half of `n_edges` by the arcs' shares of the degrees.
        "published" with `eps` is Soma and Yoshida's algorithm: their scores and independent draws, without
        calibration. "soma-yoshida" has the same scores, but stratifies and calibrates by default. "uniform"
        is the baseline: it needs `n_edges`, and makes no effort to keep bridges.
    calibrate : bool, optional
        Whether to adjust the weights to the original degrees. That lowers the distortion, but the energy is
        then no longer an unbiased estimate. By default it does, except for "published".
    stratify : bool, optional
        Whether to stratify the sample by each edge's vertices of least degree, so that every vertex keeps
        about its expected number of edges. Otherwise the edges are drawn in a random order, and with `eps`
        independently, as the published proof needs. By default it does, except for "published".
    sketch : bool, optional
        Whether to estimate undirected resistances instead of inverting a dense matrix. By default it does
        beyond about 2,000 vertices, and on very large edges.
    random_state : int or numpy.random.Generator, optional
        Fixes the draw.
    progress : bool, default=False
        Whether to show a bar over the five stages.

    Returns
    -------
    Sparsifier

    Raises
    ------
    ValueError
        If `n_edges` cannot hold the bridges: the edges without which some vertex could not reach another.

    Warns
    -----
    UserWarning
        If a vertex or a part of the sample already shows a distortion above 1/2 and above `eps`.

    See Also
    --------
    distortion : Measure the result.
    nbopt.kernels.sparsify.sample : Draw more samples from compiled code.

    Examples
    --------
    >>> from itertools import combinations
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.sparsify import sparsify
    >>> H = Hypergraph.from_edges(combinations(range(20), 3))
    >>> sparsify(H, n_edges=200, random_state=0).hypergraph
    Hypergraph(20 vertices, 200 edges, 600 pins)
    """
    H = _as_sparsifiable(H, "H")
    checks.option(method, "method", ("auto", "leverage", "published", "soma-yoshida", "uniform"))
    calibrate = method != "published" if calibrate is None else checks.flag(calibrate, "calibrate")
    stratify = method != "published" if stratify is None else checks.flag(stratify, "stratify")
    method = "soma-yoshida" if method == "published" else method
    sketch, seed = None if sketch is None else checks.flag(sketch, "sketch"), draw_seed(random_state)
    if (n_edges is None) == (eps is None):
        raise ValueError("give either n_edges or eps")
    if eps is None:
        n_edges = checks.integer(n_edges, "n_edges")
    else:
        eps = checks.number(eps, "eps", above=0, at_most=1)
        if method == "uniform":
            raise ValueError('method="uniform" needs n_edges, since no share of the edges guarantees an eps')
    settings = sampling.SparsifySettings(method, n_edges, eps, calibrate, stratify, sketch, seed)
    with use_threads(1), progress_bar(progress, sampling.N_STAGES, "stages") as advance:
        merged, representatives, inverse = H._merged
        advance(1)
        if len(representatives) == 0:
            nothing = pd.Series(0.0, H.edge_ids, name="score")
            empty = H._select(representatives, merged.weights)
            return Sparsifier(empty, representatives.copy(), np.empty(0), nothing, 1.0, 1.0)
        kept, factors, scores, pin_share = sampling.sample_edges(merged, settings, advance)
    weights = merged.weights[kept] * factors
    shared = np.where(inverse < 0, 0.0, scores[inverse] * (H.weights / merged.weights[inverse]))
    return Sparsifier(
        H._select(representatives[kept], weights),
        representatives[kept],
        weights,
        pd.Series(shared, H.edge_ids, name="score"),
        len(kept) / len(representatives),
        pin_share,
    )


def distortion(
    H: HypergraphLike,
    sparse: HypergraphLike,
    *,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Distortion:
    """Search for the x with the largest ``abs(sparse.energy(x) / H.energy(x) - 1)``.

    It evaluates the cuts around every vertex and around every strong component of either hypergraph. It then
    runs a local search from the worst of those, from the extreme eigenvectors of the clique expansions, and
    on small input from random points. That takes some hundreds of passes over the pins, on a fixed schedule
    with no test of convergence. The result is a lower bound, attained by its witness.

    Parameters
    ----------
    H : Hypergraph
        The original hypergraph, of hyperedges or hyperarcs. Cardinality and oracle edges are refused.
    sparse : Hypergraph or Sparsifier
        Any such hypergraph on some or all of the same vertices, which are matched by id.
    random_state : int or numpy.random.Generator, optional
        Fixes the starts. ``None`` is one fixed seed.
    n_jobs : int, optional
        The number of threads, each of which searches from different starts. By default all.
    progress : bool, default=False
        Whether to show a count of the starts.

    Returns
    -------
    Distortion

    See Also
    --------
    sparsify : Make a sparsifier.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.sparsify import distortion
    >>> triangle = Hypergraph.from_edges([[0, 1], [1, 2], [0, 2]])
    >>> path = Hypergraph.from_edges([[0, 1], [1, 2]], weights=[1.5, 1.5])
    >>> round(distortion(triangle, path).value, 4)
    0.5
    """
    H = _as_sparsifiable(H, "H")
    other = _aligned_edges(_as_sparsifiable(sparse, "sparse"), H)
    seed = draw_seed(0 if random_state is None else random_state)
    with use_threads(n_jobs), progress_bar(progress, None, "starts") as advance:
        edges, deltas = search.weight_differences(H.arrays, other)
        if deltas.any():
            x = search.maximize_distortion(edges, deltas, seed, advance)
        else:  # any vector with energy will do
            x = np.isin(np.arange(H.n_vertices), edges.pins[:1]).astype(float)
        return Distortion(abs(search.energy_ratio(edges, deltas, x)), H._series(x, "witness"))


def _as_sparsifiable(H: Any, name: str) -> Hypergraph:
    converted = as_hypergraph(H, name)
    if converted._data.submodular_edges:
        raise ValueError(
            f"{name} has cardinality or oracle edges, and only hyperedges and hyperarcs can be sparsified. "
            "Leave those out, and add them to the result as they are"
        )
    return converted


def _aligned_edges(sparse: Hypergraph, H: Hypergraph) -> Edges:
    edges = sparse.arrays
    if sparse.vertices.equals(H.vertices):
        return edges
    pins = ids.positions(H.vertices, sparse.vertices, "sparse")[edges.pins]
    is_tail, is_head = roles_of_pins(edges)
    parts = 3 * edge_of_pins(edges) + is_head + ~is_tail
    return edges._replace(n_vertices=H.n_vertices, pins=pins[np.lexsort((pins, parts))])


publish(globals())
