"""The steps of `sparsify`, on distinct edges that can be cut."""

from typing import Any

import numpy as np

from nbopt._core.checks import require_memory
from nbopt._core.progress import slices
from nbopt._solvers.hypergraph.arrays import frozen, take
from nbopt._solvers.sparsify import links, scores
from nbopt.kernels import _sparsify_sample as kernels
from nbopt.kernels._hypergraph import Edges
from nbopt.kernels._random import new_stream
from nbopt.kernels._sparsify_search import block_cuts
from nbopt.kernels._types import Array, Floats, Indices

_N_CALIBRATIONS = 100
_LEAST_WEIGHT = 1e-100


def normalised(edges: Edges) -> Edges:
    """The same edges without isolated vertices, and with weights of at most 1 whose products are floats."""
    used = np.zeros(edges.n_vertices, bool)
    used[edges.pins] = True
    if not used.all():
        edges = edges._replace(n_vertices=int(used.sum()), pins=(np.cumsum(used) - 1)[edges.pins])
    if not np.isfinite(largest := edges.weights.max()):
        raise ValueError("the weights of H's equal edges add up to infinity; scale them down")
    return frozen(*edges._replace(weights=np.maximum(edges.weights / largest, _LEAST_WEIGHT)))


def certain_edges(edges: Edges, method: str, budget: int | None) -> Array:
    if method == "uniform":
        return np.zeros(len(edges.weights), bool)
    certain = links.bridges(edges)
    # Every other edge needs a chance too, and so one place among them all.
    if budget is not None and budget < (needed := certain.sum() + (not certain.all())):
        raise ValueError(
            f"n_edges must be at least {needed:,}, since {certain.sum():,} of the {len(certain):,} distinct "
            f"edges are bridges, without which a vertex could not reach another; got {budget:,}"
        )
    return certain


def score(edges: Edges, method: str, sketch: bool | None, certain: Array, seed: int) -> Floats:
    if method == "uniform":
        return np.ones(len(certain))
    if method == "soma-yoshida" or not links.is_symmetric(edges):
        found = scores.pairwise(edges, two_hops=method != "soma-yoshida")
    elif sketch or (sketch is None and not scores.is_dense_affordable(edges)):
        quick = None if sketch else scores.expander_leverage(edges, seed)
        found = scores.sketched_leverage(edges, seed) if quick is None else quick
    else:
        n = edges.n_vertices
        require_memory(48 * n**2, f"Exact scores on {n:,} vertices", "Pass sketch=True.")
        found = scores.leverage(edges)
    return np.where(certain, 1.0, found.clip(_LEAST_WEIGHT**2, 1))


def within_budget(scored: Floats, certain: Array, budget: Any) -> Floats:
    return kernels.probabilities(np.where(certain, np.inf, scored), budget)


def draw(edges: Edges, chances: Floats, stratify: bool, any_count: bool, seed: int) -> Indices:
    if any_count and not stratify:
        return np.flatnonzero(np.random.default_rng([seed, 1]).random(len(chances)) < chances)
    stream, degrees = new_stream(seed, 1), kernels.side_degrees(edges, edges.weights.copy())
    return kernels.systematic(chances, kernels.shuffled(edges, degrees, stratify, stream), stream)


def calibrated(edges: Edges, kept: Indices, chances: Floats) -> Floats:
    """The factors on the kept edges' weights. That of a certain edge stays 1."""
    weights, targets = edges.weights[kept] / chances, kernels.side_degrees(edges, edges.weights.copy())
    sample, free = take(edges, kept, weights.copy()), chances < 1
    for first, last in slices(_N_CALIBRATIONS * bool(free.any()), first=10**7 // len(edges.pins) + 1):
        kernels.calibrate(sample, targets, free, weights, last - first)
    return weights / edges.weights[kept]


def evident(edges: Edges, kept: Indices, factors: Floats) -> float:
    """A lower bound on the distortion, from single vertices and from the sample's falling apart."""
    both = edges, take(edges, kept, edges.weights[kept] * factors)
    before, after = map(_single_cuts, both)
    seen = float(np.abs(after[before > 0] / before[before > 0] - 1).max())
    return seen if np.array_equal(*map(links.strong_components, both)) else max(seen, 1.0)


def _single_cuts(edges: Edges) -> Floats:
    if links.is_symmetric(edges):
        return kernels.side_degrees(edges, edges.weights.copy())
    return block_cuts(edges, np.zeros(len(edges.weights)), np.arange(edges.n_vertices))[:, 0]
