"""A first set of exemplars: greedy on a sample, and under a plain count Lloyd's iteration after it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._compiler.interrupts import checkpoint
from nbopt._compiler.simd import LAST_TAG
from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.medoids_kernels import N_LISTED, Pool, keep_three
from nbopt._impl.submodular.greedy import extend
from nbopt._impl.submodular.objectives.points import PointSet
from nbopt._impl.submodular.point import Point
from nbopt._numeric.selection import largest
from nbopt._types import Array, Floats, Indices

_TILE_POINTS, _TILE_CENTRES = 1024, 128
_EMPTY_KEY = np.float64(1e300).view(np.int64) | LAST_TAG
# Greedy sees this many points for each exemplar, and tries this many candidates for each.
_SEED_POINTS, _SEED_TRIALS, _MIN_SAMPLE = 20, 8, 2048
_MAX_POOL_ENTRIES = 2**24
_LLOYD_POINTS, _MAX_LLOYD_STEPS, _LLOYD_TOLERANCE = 200, 20, 2e-3


def nearest_three(
    points: PointSet,
    centres: PointSet,
    with_gains: bool = False,
    then: Callable[[slice, Array], Any] | None = None,
) -> tuple[Array, Floats, Floats]:
    """Each point's nearest centres, its distance to the first, and what each centre gains after those before.

    Where there are fewer than three, the others are beyond the last centre. `then` is called with each block
    and its centres, while those points are in the cache.
    """
    slots, distances = np.empty((points.size, N_LISTED), np.int32), np.empty(points.size)
    tiles = {c: centres.take(slice(c, c + _TILE_CENTRES)) for c in range(0, centres.size, _TILE_CENTRES)}
    size = _TILE_POINTS * (4 if points.is_sparse else 1)

    def search(start: int) -> Floats:
        block, gains = slice(start, start + size), np.zeros(centres.size * with_gains)
        own = points.take(block).transposed()
        keys = np.full((N_LISTED, own.size), _EMPTY_KEY)
        for first, tile in tiles.items():
            checkpoint()
            keep_three(
                tile.products(own), tile.squared_norms, own.squared_norms, first, keys, own.is_root, gains
            )
        slots[block], distances[block] = (keys & LAST_TAG).T, (keys[0] & ~LAST_TAG).view(float)
        if then:
            then(block, slots[block])
        return gains

    gains = sum(run_tasks(search, range(0, points.size, size)), np.zeros(centres.size * with_gains))
    return slots, np.sqrt(distances) if points.is_root else distances, gains


def most_items(limits: Limits) -> int:
    """An upper bound on the size of a set within the limits."""
    most = min(limits.quota[-1], limits.quota[:-1].sum())
    if limits.has_budget:
        most = min(most, np.searchsorted(np.cumsum(np.sort(limits.costs)), limits.budget, "right"))
    return int(most)


def _draw(chances: Floats, generator: np.random.Generator) -> tuple[Indices, Floats]:
    """Draw each point with its chance. The weights make a sum over the sample unbiased."""
    sample = np.flatnonzero(generator.random(len(chances)) < chances)
    return sample, 1 / np.minimum(chances[sample], 1)


def _chances(sizes: Array, count: int) -> Floats:
    """Chances that add up to `count`: half of it evenly, and half by size, so that outliers are seen."""
    if count >= len(sizes):
        return np.ones(len(sizes))
    total = sizes.sum(dtype=float)
    return np.multiply(sizes, count / 2 / total if total > 0 else 0, dtype=float) + count / 2 / len(sizes)


def seed(
    points: PointSet,
    ceiling: float,
    limits: Limits,
    by_cost: bool,
    generator: np.random.Generator,
    advance: Advance,
) -> Indices:
    """Greedy on a weighted sample, among a few candidates for each pick that are drawn as in k-means++."""
    most, n = most_items(limits), points.size
    chances = _chances(points.squared_norms, max(_SEED_POINTS * most, _MIN_SAMPLE))
    if limits.has_quotas:
        needed = np.minimum(limits.quota[:-1], most) * (_SEED_POINTS / np.bincount(limits.groups))
        chances = np.maximum(chances, needed[limits.groups])
    if limits.has_budget:
        chances[np.argsort(limits.costs, kind="stable")[: 4 * most + 1]] = 1
    sample, weights = _draw(chances, generator)
    clients, chosen = points.take(sample), limits.initial
    nearest = nearest_three(clients, points.take(chosen))[1] if len(chosen) else np.full(len(sample), ceiling)
    nearest, weights = nearest.astype(points.rows.dtype), weights.astype(points.rows.dtype)
    costs, groups, is_open = limits.costs[sample], limits.groups[sample], ~np.isin(sample, chosen)
    worth = weights / np.maximum(costs / (costs.max() or 1), 1e-30) if by_cost else weights
    others, largest_pool = clients.transposed(), int(np.clip(_MAX_POOL_ENTRIES // len(sample), 32, 256))
    while not (remaining := limits.remaining(chosen)).is_full():
        pool = np.flatnonzero(is_open & (remaining.quota[groups] > 0) & (costs <= remaining.budget[0]))
        n_picks = int(np.clip(len(chosen) // 4, 1, largest_pool // _SEED_TRIALS))
        if len(pool) > (size := max(_SEED_TRIALS * n_picks, 32)):
            scores = worth[pool] * (nearest[pool] + 1e-30 * ceiling) / generator.exponential(size=len(pool))
            pool = pool[largest(scores, size)]
        if not len(pool):
            break
        remaining.quota[-1] = min(remaining.quota[-1], n_picks)
        picks = extend(
            Point(Pool(clients.take(pool).distances(others), weights, nearest)),
            remaining._replace(costs=costs[pool], groups=groups[pool]),
            np.arange(len(pool)),
            by_cost=by_cost,
            min_gain=limits.min_gain,
            advance=advance,
        ).picks
        is_open[pool[picks] if len(picks) else pool] = False
        chosen = np.r_[chosen, sample[pool[picks]]]
    return chosen if limits.has_budget else _filled(limits, chosen, n, generator)


def _filled(limits: Limits, chosen: Indices, n: int, generator: np.random.Generator) -> Indices:
    """Add random points while they fit, in the rare case that the sample or the cells gave too few."""
    if len(chosen) >= most_items(limits):
        return chosen
    others = generator.permutation(np.setdiff1d(np.arange(n), chosen))
    return limits.pack_in_order(np.r_[chosen, others])


def nearest_to_means(
    points: PointSet, limits: Limits, chosen: Indices, generator: np.random.Generator
) -> Indices:
    """Run Lloyd's iteration from these exemplars, and take the point of each cell that is nearest its centre.

    Centres that need not be points travel much further than exemplars do, in many dimensions. For plain
    distances the step is Weiszfeld's.
    """
    k, n_fixed, centres = len(chosen), len(limits.initial), points.take(chosen)
    count = max(_LLOYD_POINTS * k, 8 * _MIN_SAMPLE)
    clients, weights = points, np.ones(points.size)
    if count < points.size:
        sample, weights = _draw(_chances(points.squared_norms, count), generator)
        clients = points.take(sample)
    before = np.inf
    for _ in range(_MAX_LLOYD_STEPS):
        slots, distances, _ = nearest_three(clients, centres)
        if (cost := float(weights @ distances)) == 0:
            return chosen
        pulls = weights / np.maximum(distances, cost / weights.sum() / 4) if points.is_root else weights
        totals = np.bincount(slots[:, 0], pulls, k)
        shares = (pulls / totals[slots[:, 0]]).astype(points.rows.dtype)
        means = (
            sparse.csc_array((shares, slots[:, 0], np.arange(clients.size + 1)), (k, clients.size))
            @ clients.rows
        )
        stays = (totals == 0) | (np.arange(k) < n_fixed)
        means[stays] = centres.rows[stays]
        centres = points.at(means)
        if cost > before * (1 - _LLOYD_TOLERANCE):
            break
        before = cost
    slots, distances, _ = nearest_three(points, centres)
    least = np.full(k, np.inf)
    np.minimum.at(least, slots[:, 0], distances)
    central, moved = np.flatnonzero(distances == least[slots[:, 0]]), chosen.copy()
    moved[slots[central, 0]] = central
    moved[:n_fixed] = limits.initial
    return _filled(limits, moved[np.sort(np.unique(moved, return_index=True)[1])], points.size, generator)
