"""Distorted greedy with swap rounding, which reaches Soma and Yoshida's guarantee for ``f = g + h``.

The decomposition and the guarantee are theirs. The algorithm is not the paper's: it follows Feldman's
distorted objective, and the swap rounding of Chekuri, Vondrak and Zenklusen.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core.progress import Advance, silent, slices
from nbopt._impl.curvature import multilinear_kernels as extensions
from nbopt._impl.curvature.decomposition import Decomposition, last_gains
from nbopt._impl.curvature.distorted_greedy_kernels import BaseMerge, DistortedObjective, merge_bases
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.greedy import extend
from nbopt._impl.submodular.greedy_kernels import LazyHeap
from nbopt._impl.submodular.objectives.coverage import Coverage
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    from_rows,
)
from nbopt._impl.submodular.objectives.pairwise import Quadratic
from nbopt._impl.submodular.point import Point, require_finite_gains, value_at
from nbopt._impl.submodular.point_kernels import RELATIVE_NOISE, Difference
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Floats, Indices

_SAMPLES_PER_PASS = 5


class DistortedGreedy:
    """The greedy passes for one decomposition, their rounding, and the bounds that follow from them."""

    def __init__(
        self,
        objective: Any,
        decomposition: Decomposition,
        limits: Limits,
        n_passes: int,
        seed: int,
        advance: Advance,
    ) -> None:
        self.decomposition, self.limits, self.n_passes, self.seed = decomposition, limits, n_passes, seed
        self.rest, self.n = Difference(objective, decomposition.concave), objective.size()
        self.extension, self.is_exact = self._extension(decomposition.submodular)
        self.probabilities = np.bincount(limits.initial, minlength=self.n).astype(float)
        self.expected = _state_at(self.extension, self.probabilities)
        weights = (1 + 1 / n_passes) ** np.arange(-n_passes, 0)
        self.bases = [self._pass(weight, np.zeros(self.n), advance).picks for weight in weights]

    def _extension(self, submodular: Any) -> tuple[Any, bool]:
        """The multilinear extension of g, and whether it is exact."""
        extension: Any
        match submodular:
            case Coverage():
                extension = extensions.CoverageExtension(*submodular)
            case SparseFacilityLocation():
                extension = extensions.LocationExtension(*submodular[:4])
            case FacilityLocation():
                extension = _quantized(submodular.similarity)
            case Quadratic():
                extension = mark_checked(
                    submodular._replace(
                        linear=submodular.linear + submodular.diagonal / 2, diagonal=np.zeros(self.n)
                    )
                )
            case _:
                size = _SAMPLES_PER_PASS * self.n_passes
                strata = np.tile((np.arange(size) + 0.5) / size, (self.n, 1))
                thresholds = np.random.default_rng(self.seed).permuted(strata, axis=1)
                return extensions.SampledExtension(self.rest, thresholds), False
        if self.decomposition.correction is not None:
            extension = Difference(extension, self.decomposition.correction)
        return extension, not isinstance(submodular, FacilityLocation)

    def _pass(self, weight: float, bonuses: Floats, advance: Advance = silent) -> LazyHeap:
        limits, point = self.limits, self._concave_at(self.limits.initial)
        step = 1 / self.n_passes
        point.objective = DistortedObjective(
            self.extension, self.decomposition.concave, self.probabilities, step, weight, bonuses
        )
        point.state = self.expected, point.state
        return extend(point, limits.remaining(limits.initial), limits.candidates(), advance=advance)

    def _concave_at(self, *item_lists: Indices) -> Point:
        point = Point(self.decomposition.concave)
        point.move(np.concatenate(item_lists))
        return point

    def roundings(self, n_random: int) -> list[Indices]:
        """Round the passes' sets to one set: first deterministically, and then `n_random` times at random."""
        counts, extension = np.bincount(np.concatenate(self.bases), minlength=self.n), self.extension
        counts[self.limits.initial] = self.n_passes
        if isinstance(
            self.decomposition.submodular, FacilityLocation
        ):  # exact values are affordable for these few items
            extension, _ = self._extension(
                _restricted_to(self.decomposition.submodular.similarity, np.flatnonzero(counts))
            )
        expected = _state_at(extension, counts / self.n_passes)
        return [self._swap_round(extension, expected, counts, draw) for draw in range(1 + n_random)]

    def _swap_round(self, extension: Any, expected: Any, counts: Indices, draw: int) -> Indices:
        initial, stream = self.limits.initial, new_stream(self.seed, draw)
        merged = self.bases[0]
        for weight, base in enumerate(self.bases[1:], start=1):
            first, second = self._concave_at(initial, merged), self._concave_at(initial, base)
            differing = np.setdiff1d(merged, base), np.setdiff1d(base, merged)
            merge = BaseMerge(*differing, counts, weight, self.n_passes, draw > 0)
            states = expected, first.state, second.state
            for start, stop in slices(len(merge.only_first)):
                merge_bases(
                    extension, self.decomposition.concave, states, merge, start, stop, stream, first.counters
                )
                require_finite_gains(first.counters)
            merged = np.r_[np.intersect1d(merged, base), merge.only_first]
        return np.r_[initial, merged]

    def upper_bound(self, chosen: Indices) -> float:
        """Return ``g(S) + max(h(B) + sum(g(e | S) for e in B))`` over the feasible sets B, for the chosen S.

        Greedy finds that maximum exactly, since h plus a linear function is M-natural-concave.
        """
        reached, gains = self._rest_at(chosen)
        heap = self._pass(0.0, gains)
        concave = value_at(self.decomposition.concave, np.bincount(self.limits.initial, minlength=self.n))
        return reached + concave + float(heap.gains[heap.picks].sum())

    def _rest_at(self, chosen: Indices) -> tuple[float, Floats]:
        """The value of g on a set, and each item's gain there."""
        submodular, concave, items = Point(self.rest.minuend), Point(self.rest.subtrahend), np.arange(self.n)
        reached = float((submodular.move(chosen) - concave.move(chosen)).sum())
        return reached, submodular.gains(items) - concave.gains(items)

    def curvature_and_ratio(self, value: float, upper_bound: float) -> tuple[float, float]:
        """Return a bound on the curvature ``max(g / f)``, and the approximation ratio that `value` has."""
        items, concave = np.arange(self.n), self.decomposition.concave
        rest = self._rest_at(items[:0])[1]
        first_gains = Point(concave).gains(items)
        final_gains = last_gains(concave)
        noise = RELATIVE_NOISE * np.abs(rest + first_gains).max()
        all_rest, counted = self._rest_at(items)[0], rest > noise
        if not counted.any():
            curvature = 0.0
        elif final_gains.min() < -noise:
            curvature = np.inf
        else:
            itemwise = (rest[counted] / (rest[counted] + final_gains[counted].clip(0))).max()
            curvature = float(
                min(itemwise, all_rest / (all_rest + first_gains[rest + first_gains > noise].min().clip(0)))
            )
        if value <= 0:
            return curvature, float(upper_bound <= 0)
        # The proof needs g only at the optimal set, where it is at most the best sum of g's singleton values.
        max_rest = min(all_rest, rest[self.limits.initial].sum() + self.limits.max_total_gain(rest)[0])
        ratio = 1 - (1 + 1 / self.n_passes) ** -self.n_passes * min(curvature, max(max_rest, 0.0) / value)
        return curvature, max(ratio if self.is_exact else min(ratio, value / upper_bound), 0.0)


def _state_at(extension: Any, probabilities: Floats) -> Any:
    state = extension.start()
    if probabilities.any():
        extensions.move_to_probabilities(extension, state, probabilities)
    return state


def _quantized(similarity: Floats) -> extensions.QuantizedExtension:
    steps = similarity.max(axis=0) / (extensions.N_LEVELS - 1)
    levels, divisors = np.empty(similarity.shape, np.uint8), np.where(steps, steps, 1.0)
    for start in range(0, len(levels), 64):
        levels[start : start + 64] = similarity[start : start + 64] / divisors
    return extensions.QuantizedExtension(levels, steps)


def _restricted_to(similarity: Floats, items: Indices) -> SparseFacilityLocation:
    """Facility location in which all other items serve nobody."""
    kept = sparse.coo_array(similarity[items])
    return from_rows(sparse.csr_array((kept.data, (items[kept.row], kept.col)), similarity.shape))
