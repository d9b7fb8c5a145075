"""The steps of `sparsify`, on distinct edges that can be cut."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.errors import warn
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance
from nbopt._impl.hypergraph.arrays import is_symmetric, make_edges, take
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.sparsify import connectivity, scores
from nbopt._impl.sparsify import sampling_kernels as kernels
from nbopt._impl.sparsify.search_kernels import block_cuts
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats, Indices

# Merging, which the caller does, then bridges, scores, the draw and calibration.
N_STAGES = 5
_MAX_CALIBRATION_STEPS = 100
_CALIBRATION_REDUCTION = 10
_CALIBRATION_STEP = 1.7  # over-relaxation; beyond 2 the iteration would diverge
_MIN_WEIGHT = 1e-100


class SparsifySettings(NamedTuple):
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


def sample_edges(merged: Edges, settings: SparsifySettings, advance: Advance) -> Sample:
    method, n_edges, eps, calibrate, stratify, sketch, seed = settings
    edges = normalised(merged)
    mandatory = mandatory_edges(edges, method, n_edges)
    advance(1)
    edge_scores, degrees = score(edges, method, sketch, mandatory, seed), in_out_degrees(edges)
    advance(1)
    if eps is None:
        if method == "auto" and len(degrees) > edges.n_vertices:
            edge_scores = blend_with_degrees(edges, degrees, edge_scores)
        inclusion = budgeted_probabilities(edge_scores, mandatory, n_edges)
    else:
        n = edges.n_vertices
        rate = max(math.log(n), 1) * (n if method == "soma-yoshida" else 1) / max(eps, 1e-100) ** 2
        inclusion = np.minimum(rate * edge_scores, 1)
    kept = draw(edges, degrees, inclusion, stratify, eps is not None, seed)
    sample = take(edges, kept, edges.weights[kept] / inclusion[kept])
    advance(1)
    if calibrate:
        sample = calibrated(sample, degrees, inclusion[kept] < 1)
    if method != "uniform" and (lower_bound := distortion_lower_bound(edges, degrees, sample)) > max(
        eps or 0, 0.5
    ):
        warn(
            f"With {len(kept):,} of its {len(inclusion):,} distinct edges, H is distorted by at least "
            f"{lower_bound:.2g}. It leaves little to drop at this size: "
            + ("raise n_edges." if eps is None else "lower eps.")
        )
    advance(1)
    return Sample(kept, sample.weights / edges.weights[kept], edge_scores, len(sample.pins) / len(edges.pins))


def normalised(edges: Edges) -> Edges:
    """Drop isolated vertices, and scale the weights into a range in which their products stay finite."""
    used = np.zeros(edges.n_vertices, bool)
    used[edges.pins] = True
    if not used.all():
        edges = edges._replace(n_vertices=int(used.sum()), pins=(np.cumsum(used) - 1)[edges.pins])
    if not np.isfinite(largest := edges.weights.max()):
        raise ValueError("the weights of H's equal edges add up to infinity; scale them down")
    return make_edges(*edges._replace(weights=np.maximum(edges.weights / largest, _MIN_WEIGHT)))


def mandatory_edges(edges: Edges, method: str, budget: int | None) -> Array:
    if method == "uniform":
        return np.zeros(len(edges.weights), bool)
    mandatory = connectivity.bridges(edges)
    # The other edges need a positive probability for the estimate to be unbiased, so the budget must exceed
    # the number of bridges.
    if budget is not None and budget < (needed := mandatory.sum() + (not mandatory.all())):
        raise ValueError(
            f"n_edges must be at least {needed:,}, since {mandatory.sum():,} of the {len(mandatory):,} "
            "distinct edges are bridges, without which a vertex could not reach another; "
            f"got {budget:,}"
        )
    return mandatory


def score(edges: Edges, method: str, sketch: bool | None, mandatory: Array, seed: int) -> Floats:
    if method == "uniform":
        return np.ones(len(mandatory))
    if method == "soma-yoshida" or not is_symmetric(edges):
        found = scores.pairwise(edges, two_hops=method != "soma-yoshida")
    elif sketch or (sketch is None and not scores.is_dense_affordable(edges)):
        from_degrees = None if sketch else scores.expander_leverage(edges, seed)
        found = scores.sketched_leverage(edges, seed) if from_degrees is None else from_degrees
    else:
        n = edges.n_vertices
        require_memory(48 * n**2, f"Exact scores on {n:,} vertices", "Pass sketch=True.")
        found = scores.leverage(edges)
    return np.where(mandatory, 1.0, found.clip(_MIN_WEIGHT**2, 1))


def blend_with_degrees(edges: Edges, degrees: Floats, bounds: Floats) -> Floats:
    """Average the scores of arcs with their shares of the degrees, scaled to the same sum.

    Where few pairs are joined by a short path, nearly all the bounds are 1 and cannot tell the arcs apart.
    """
    shares = scores.degree_shares(edges, degrees)
    return (bounds + shares * (bounds.sum() / shares.sum())) / 2


def budgeted_probabilities(edge_scores: Floats, mandatory: Array, budget: Any) -> Floats:
    return kernels.inclusion_probabilities(np.where(mandatory, np.inf, edge_scores), budget)


def draw(
    edges: Edges, degrees: Floats, inclusion: Floats, stratify: bool, random_size: bool, seed: int
) -> Indices:
    if random_size and not stratify:
        return np.flatnonzero(np.random.default_rng([seed, 1]).random(len(inclusion)) < inclusion)
    stream = new_stream(seed, 1)
    order = kernels.stratified_order(edges, degrees, stratify, stream)
    return kernels.systematic_sample(inclusion, order, stream)


def in_out_degrees(edges: Edges) -> Floats:
    return kernels.in_out_degrees(edges, edges.weights.copy(), not is_symmetric(edges))


def calibrated(sample: Edges, degrees: Floats, free: Array) -> Edges:
    """Adjust the `free` weights towards the original degrees, until the worst error has fallen tenfold."""
    weights, target_error, scales = sample.weights.copy(), 0.0, 1 / np.where(degrees > 0, degrees, 1.0)
    for _ in range(_MAX_CALIBRATION_STEPS * bool(free.any())):
        checkpoint()
        errors = (
            degrees - kernels.in_out_degrees(sample, weights, len(degrees) > sample.n_vertices)
        ) * scales
        worst = max(errors.max(), -errors.min())
        if worst <= (target_error := target_error or min(worst, 1) / _CALIBRATION_REDUCTION):
            break
        kernels.calibration_step(
            sample,
            (_CALIBRATION_STEP * errors.clip(-1 / _CALIBRATION_STEP, 1 / _CALIBRATION_STEP)).astype(
                np.float32
            ),
            free,
            weights,
        )
    return make_edges(*sample._replace(weights=weights))


def distortion_lower_bound(edges: Edges, degrees: Floats, sample: Edges) -> float:
    """A cheap lower bound on the distortion, from single vertices and from lost connectivity."""
    if len(degrees) == edges.n_vertices:
        before, after = degrees, in_out_degrees(sample)
    else:
        singletons = np.arange(edges.n_vertices)
        before, after = (
            block_cuts(each, np.zeros(len(each.weights)), singletons)[:, 0] for each in (edges, sample)
        )
    lower_bound = float(np.abs(after[before > 0] / before[before > 0] - 1).max())
    parts = connectivity.strong_components(sample)
    return (
        max(lower_bound, 1.0)
        if parts.any() and (parts != connectivity.strong_components(edges)).any()
        else lower_bound
    )
