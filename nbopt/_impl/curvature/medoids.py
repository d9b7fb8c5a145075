"""Choosing exemplars among more points than a matrix of similarities can hold."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._core.progress import Advance, slices
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.medoids_kernels import (
    N_LISTED,
    Cell,
    Cells,
    Pool,
    listed_distances,
    move_within_cells,
    relocate,
)
from nbopt._impl.curvature.medoids_start import nearest_three, nearest_to_means, seed
from nbopt._impl.curvature.search import Subset
from nbopt._impl.submodular.greedy import extend
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.objectives.points import Exemplars, PointSet
from nbopt._impl.submodular.point import Point
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats, Indices

# Rounds stop at one that takes less than this share off the cost.
_TOLERANCE = 2e-3
# With fewer points than this for each exemplar, a cell's mean is no guide to its best point.
_MIN_LLOYD_CELL = 8
# Products in float32 cannot tell distances apart once those are this small beside the squared norms.
_SINGLE_RESOLUTION = 1e-5
_MAX_RANKED = 4096


class Lists(NamedTuple):
    """Each point's three nearest exemplars, with a spare column of distances, and the exemplars' gains."""

    slots: Array
    distances: Floats
    gains: Floats

    def nearest(self) -> Floats:
        a, b, c, d = self.distances.T
        return np.minimum(np.minimum(a, b), np.minimum(c, d))


class MedoidSearch(NamedTuple):
    objective: Exemplars
    points: PointSet
    limits: Limits
    generator: np.random.Generator
    advance: Advance

    def run(self, n_sweeps: int, tol: float) -> Subset:
        limits, points = self.limits, self.points
        starts = [
            seed(points, self.objective.ceiling, limits, by_cost, self.generator, self.advance)
            for by_cost in (False, True)[: 1 + limits.has_budget]
        ]
        if not any(map(len, starts)):
            return Subset(starts[0], np.zeros(0))
        chosen = max(starts, key=len)
        if len(starts) > 1 or points.rows.dtype == np.float32:
            probes = points.take(slice(None, None, 1 if len(starts) > 1 else -(-points.size // 1009)))
            costs = [
                nearest_three(probes, points.take(each))[1].mean() if len(each) else np.inf for each in starts
            ]
            chosen, square = starts[np.argmin(costs)], min(costs) ** (1 + points.is_root)
            if points.rows.dtype == np.float32 and square < _SINGLE_RESOLUTION * probes.squared_norms.mean():
                return self._replace(points=points.in_double()).run(n_sweeps, tol)
        is_plain = not (limits.has_budget or limits.has_quotas or points.is_sparse)
        if n_sweeps and is_plain and points.size >= _MIN_LLOYD_CELL * len(chosen):
            chosen = nearest_to_means(points, limits, chosen, self.generator)
            # In large cells a round is much like one more step of Lloyd's, at many times the cost.
            tol = max(tol, min(2e-5 * points.size / len(chosen), 2e-2))
        lists, converged, n_iter = self._lists(chosen), not n_sweeps, 0
        while not converged and n_iter < n_sweeps:
            lists = self._lists(chosen) if n_iter else lists
            before, n_iter = lists.nearest().sum(), n_iter + 1
            self._sweep(chosen, lists)
            converged = bool(lists.nearest().sum() >= before * (1 - max(tol, _TOLERANCE)))
        return self._ranked(chosen, lists)._replace(converged=converged, n_iter=n_iter)

    def _lists(self, chosen: Indices, with_gains: bool = False) -> Lists:
        distances = np.full((self.points.size, N_LISTED + 1), self.objective.ceiling)

        def measure(block: slice, slots: Array) -> None:
            listed_distances(self.objective, chosen, block.start, slots, distances[block])

        slots, _, gains = nearest_three(self.points, self.points.take(chosen), with_gains, measure)
        return Lists(slots, distances, gains)

    def _sweep(self, chosen: Indices, lists: Lists) -> None:
        """Move the exemplars within their cells and then between them, in place."""
        n, k, n_fixed = self.points.size, len(chosen), len(self.limits.initial)
        members = (4 * np.arange(n)[:, None] + np.arange(N_LISTED)).ravel()
        by_point = members, np.minimum(lists.slots, k).ravel(), N_LISTED * np.arange(n + 1)
        by_slot, is_chosen = sparse.csr_array(by_point, (n, k + 1)).tocsc(), np.zeros(n, bool)
        is_chosen[chosen] = True
        starts, proposals = by_slot.indptr.astype(np.int64), np.zeros(k, np.int64)
        cells = Cells(
            chosen, is_chosen, n_fixed, starts, by_slot.data, lists.distances, proposals, np.zeros(k)
        )
        remaining, stream = self.limits.remaining(chosen), new_stream(int(self.generator.integers(2**62)), 0)
        # Few points can afford more tries, and so can many exemplars, beside the cost of the lists.
        n_tries = int(np.clip(max(100_000 // n, k // 128), 3, 32))
        size = np.diff(starts[: k + 1]).max()
        cell = Cell(
            np.empty(size, np.int64),
            np.empty(size),
            np.empty(size),
            np.empty(self.objective.n_columns),
            np.empty(2 * n_tries, np.int64),
            np.empty(n_tries),
        )
        for first, last in slices(k):
            move_within_cells(self.objective, cells, remaining, cell, first, last, stream)
            self.advance(last - first)
        losses = _losses(lists, k)
        by_loss, by_gain = n_fixed + np.argsort(losses[n_fixed:]), np.argsort(-cells.proposal_gains)
        by_gain = by_gain[cells.proposal_gains[by_gain] > losses[n_fixed:].min(initial=np.inf)]
        for first, last in slices(max(len(by_gain), 1)):
            relocate(self.objective, cells, remaining, by_gain[first:last], losses, by_loss)

    def _ranked(self, chosen: Indices, lists: Lists) -> Subset:
        """Order the exemplars by greedy among themselves, weighted by their cells. Find the true gains."""
        k, dtype, ceiling = len(chosen), self.points.rows.dtype, self.objective.ceiling
        order = np.argsort(-_losses(lists, k), kind="stable")
        first = order[:_MAX_RANKED]
        points, sizes = self.points.take(chosen[first]), np.bincount(lists.slots[:, 0], minlength=k)[first]
        pool: Any = Pool(points.distances(points), sizes.astype(dtype), np.full(len(first), ceiling, dtype))
        unlimited = Remaining(
            np.zeros(len(first)), np.zeros(len(first), np.int64), np.full(2, k), np.zeros(1)
        )
        order[: len(first)] = first[extend(Point(pool), unlimited, np.arange(len(first))).picks]
        final = self._lists(chosen[order], with_gains=True)
        gains = final.gains
        gains[0] = (ceiling - final.nearest()).sum() - gains[1:].sum()
        return Subset(chosen[order], gains)


def _losses(lists: Lists, k: int) -> Floats:
    """What the cost would rise by without each exemplar."""
    a, b, c, ceiling = lists.distances.T
    low, high = np.minimum(a, b), np.maximum(a, b)
    second = np.minimum(np.minimum(high, np.maximum(low, c)), ceiling)
    slots = np.where(c < low, lists.slots[:, 2], np.where(b < a, lists.slots[:, 1], lists.slots[:, 0]))
    return np.bincount(slots, (second - np.minimum(low, c)).clip(0), k).astype(float)
