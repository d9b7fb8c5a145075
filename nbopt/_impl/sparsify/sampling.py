"""The steps of `sparsify`, on distinct edges that can be cut."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.errors import warn
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance
from nbopt._impl.hypergraph.arrays import frozen, is_symmetric, take
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.sparsify import connectivity, scores
from nbopt._impl.sparsify import sampling_kernels as kernels
from nbopt._impl.sparsify.search_kernels import block_cuts
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats, Indices

# Merging, which the caller does, then bridges, scores, the draw and calibration.
N_STAGES = 5
_N_CALIBRATIONS = 100
_CALIBRATION_GAIN = 10
_STEP = 1.7  # beyond 2 the rounds would diverge
_LEAST_WEIGHT = 1e-100


class Settings(NamedTuple):
    """One of `n_edges` and `eps` is ``None``."""

    method: str
    n_edges: int | None
    eps: float | None
    calibrate: bool
    stratify: bool
    sketch: bool | None
    seed: int


class Sample(NamedTuple):
    """The kept edges with the factors on their weights, all the edges' scores, and the share of pins kept."""

    kept: Indices
    factors: Floats
    scores: Floats
    pin_share: float


def sample_edges(merged: Edges, settings: Settings, advance: Advance) -> Sample:
    method, n_edges, eps, calibrate, stratify, sketch, seed = settings
    edges = normalised(merged)
    certain = certain_edges(edges, method, n_edges)
    advance(1)
    scored, degrees = score(edges, method, sketch, certain, seed), side_degrees(edges)
    advance(1)
    if eps is None:
        if method == "auto" and len(degrees) > edges.n_vertices:
            scored = blended(edges, degrees, scored)
        chances = within_budget(scored, certain, n_edges)
    else:
        n = edges.n_vertices
        rate = max(math.log(n), 1) * (n if method == "soma-yoshida" else 1) / max(eps, 1e-100) ** 2
        chances = np.minimum(rate * scored, 1)
    kept = draw(edges, degrees, chances, stratify, eps is not None, seed)
    sample = take(edges, kept, edges.weights[kept] / chances[kept])
    advance(1)
    if calibrate:
        sample = calibrated(sample, degrees, chances[kept] < 1)
    if method != "uniform" and (seen := evident(edges, degrees, sample)) > max(eps or 0, 0.5):
        warn(
            f"With {len(kept):,} of its {len(chances):,} distinct edges, H is distorted by at least "
            f"{seen:.2g}. It leaves little to drop at this size: "
            + ("raise n_edges." if eps is None else "lower eps.")
        )
    advance(1)
    return Sample(kept, sample.weights / edges.weights[kept], scored, len(sample.pins) / len(edges.pins))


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
    certain = connectivity.bridges(edges)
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
    if method == "soma-yoshida" or not is_symmetric(edges):
        found = scores.pairwise(edges, two_hops=method != "soma-yoshida")
    elif sketch or (sketch is None and not scores.is_dense_affordable(edges)):
        quick = None if sketch else scores.expander_leverage(edges, seed)
        found = scores.sketched_leverage(edges, seed) if quick is None else quick
    else:
        n = edges.n_vertices
        require_memory(48 * n**2, f"Exact scores on {n:,} vertices", "Pass sketch=True.")
        found = scores.leverage(edges)
    return np.where(certain, 1.0, found.clip(_LEAST_WEIGHT**2, 1))


def blended(edges: Edges, degrees: Floats, bounds: Floats) -> Floats:
    """Let the degrees decide half of a budget of arcs. Where short paths are rare, the bounds are all 1."""
    shares = scores.degree_shares(edges, degrees)
    return (bounds + shares * (bounds.sum() / shares.sum())) / 2


def within_budget(scored: Floats, certain: Array, budget: Any) -> Floats:
    return kernels.probabilities(np.where(certain, np.inf, scored), budget)


def draw(
    edges: Edges, degrees: Floats, chances: Floats, stratify: bool, any_count: bool, seed: int
) -> Indices:
    if any_count and not stratify:
        return np.flatnonzero(np.random.default_rng([seed, 1]).random(len(chances)) < chances)
    stream = new_stream(seed, 1)
    order = kernels.shuffled(edges, degrees, stratify, stream)
    return kernels.systematic(chances, order, stream)


def side_degrees(edges: Edges) -> Floats:
    return kernels.side_degrees(edges, edges.weights.copy(), not is_symmetric(edges))


def calibrated(sample: Edges, degrees: Floats, free: Array) -> Edges:
    """Adjust the `free` weights towards the original degrees, until the worst error is a small part of it."""
    weights, enough, scales = sample.weights.copy(), 0.0, 1 / np.where(degrees > 0, degrees, 1.0)
    for _ in range(_N_CALIBRATIONS * bool(free.any())):
        checkpoint()
        errors = (degrees - kernels.side_degrees(sample, weights, len(degrees) > sample.n_vertices)) * scales
        worst = max(errors.max(), -errors.min())
        if worst <= (enough := enough or min(worst, 1) / _CALIBRATION_GAIN):
            break
        kernels.rescale(
            sample, (_STEP * errors.clip(-1 / _STEP, 1 / _STEP)).astype(np.float32), free, weights
        )
    return frozen(*sample._replace(weights=weights))


def evident(edges: Edges, degrees: Floats, sample: Edges) -> float:
    """A lower bound on the distortion, from single vertices and from the sample's falling apart."""
    if len(degrees) == edges.n_vertices:
        before, after = degrees, side_degrees(sample)
    else:
        singles = np.arange(edges.n_vertices)
        before, after = (
            block_cuts(each, np.zeros(len(each.weights)), singles)[:, 0] for each in (edges, sample)
        )
    seen = float(np.abs(after[before > 0] / before[before > 0] - 1).max())
    parts = connectivity.strong_components(sample)
    return max(seen, 1.0) if parts.any() and (parts != connectivity.strong_components(edges)).any() else seen
