"""Soma and Yoshida's method: greedy passes on h plus the expected gains of g, and a rounding that keeps h."""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core.progress import Advance, silent, slices
from nbopt._impl.curvature import multilinear_kernels as extensions
from nbopt._impl.curvature.greedy_kernels import Queue
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.distorted_greedy_kernels import Merge, Pass, exchange
from nbopt._impl.curvature.search import extend
from nbopt._impl.curvature.decomposition import Split, last_gains
from nbopt._impl.submodular.objectives.coverage import Coverage
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    from_rows,
)
from nbopt._impl.submodular.objectives.pairwise import Quadratic
from nbopt._impl.submodular.point import Point, require_finite_gains, value_at
from nbopt._impl.submodular.point_kernels import NOISE, Difference
from nbopt._impl.submodular.checked_fields import sealed
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Floats, Indices

_SAMPLES_PER_PASS = 5


class Published:
    """The passes for one split, and what can be said of the sets that come from them."""

    def __init__(
        self, objective: Any, split: Split, limits: Limits, n_passes: int, seed: int, advance: Advance
    ) -> None:
        self.split, self.limits, self.n_passes, self.seed = split, limits, n_passes, seed
        self.rest, self.n = Difference(objective, split.concave), objective.size()
        self.extension, self.is_exact = self._extension(split.whole)
        self.probabilities = np.bincount(limits.initial, minlength=self.n).astype(float)
        self.expected = _started(self.extension, self.probabilities)
        weights = (1 + 1 / n_passes) ** np.arange(-n_passes, 0)
        self.bases = [self._pass(weight, np.zeros(self.n), advance).picks for weight in weights]

    def _extension(self, whole: Any) -> tuple[Any, bool]:
        """The multilinear extension of g, and whether it is exact."""
        extension: Any
        match whole:
            case Coverage():
                extension = extensions.CoverageExtension(*whole)
            case SparseFacilityLocation():
                extension = extensions.LocationExtension(*whole[:4])
            case FacilityLocation():
                extension = _levelled(whole.similarity)
            case Quadratic():
                extension = sealed(
                    whole._replace(linear=whole.linear + whole.diagonal / 2, diagonal=np.zeros(self.n))
                )
            case _:
                size = _SAMPLES_PER_PASS * self.n_passes
                strata = np.tile((np.arange(size) + 0.5) / size, (self.n, 1))
                thresholds = np.random.default_rng(self.seed).permuted(strata, axis=1)
                return extensions.SampledExtension(self.rest, thresholds), False
        if self.split.less is not None:
            extension = Difference(extension, self.split.less)
        return extension, not isinstance(whole, FacilityLocation)

    def _pass(self, weight: float, bonuses: Floats, advance: Advance = silent) -> Queue:
        limits, point = self.limits, self._concave_at(self.limits.initial)
        step = 1 / self.n_passes
        point.objective = Pass(self.extension, self.split.concave, self.probabilities, step, weight, bonuses)
        point.state = self.expected, point.state
        return extend(point, limits.room(limits.initial), limits.candidates(), advance=advance)

    def _concave_at(self, *parts: Indices) -> Point:
        point = Point(self.split.concave)
        point.move(np.concatenate(parts))
        return point

    def roundings(self, n_random: int) -> list[Indices]:
        """Merge the passes' sets into one: first always for the better, and then some times at random."""
        counts, extension = np.bincount(np.concatenate(self.bases), minlength=self.n), self.extension
        counts[self.limits.initial] = self.n_passes
        if isinstance(self.split.whole, FacilityLocation):  # exact values are affordable for these few items
            extension, _ = self._extension(_only(self.split.whole.similarity, np.flatnonzero(counts)))
        expected = _started(extension, counts / self.n_passes)
        return [self._merged(extension, expected, counts, draw) for draw in range(1 + n_random)]

    def _merged(self, extension: Any, expected: Any, counts: Indices, draw: int) -> Indices:
        initial, stream = self.limits.initial, new_stream(self.seed, draw)
        merged = self.bases[0]
        for weight, base in enumerate(self.bases[1:], start=1):
            first, second = self._concave_at(initial, merged), self._concave_at(initial, base)
            differing = np.setdiff1d(merged, base), np.setdiff1d(base, merged)
            merge = Merge(*differing, counts, weight, self.n_passes, draw > 0)
            states = expected, first.state, second.state
            for start, stop in slices(len(merge.only_first)):
                exchange(extension, self.split.concave, states, merge, start, stop, stream, first.tally)
                require_finite_gains(first.tally)
            merged = np.r_[np.intersect1d(merged, base), merge.only_first]
        return np.r_[initial, merged]

    def upper_bound(self, chosen: Indices) -> float:
        """Add to g at the chosen set the most that h and g's gains there can reach, which greedy finds."""
        reached, gains = self._rest_at(chosen)
        queue = self._pass(0.0, gains)
        concave = value_at(self.split.concave, np.bincount(self.limits.initial, minlength=self.n))
        return reached + concave + float(queue.gains[queue.picks].sum())

    def _rest_at(self, chosen: Indices) -> tuple[float, Floats]:
        """The value of g on a set, and each item's gain there."""
        whole, concave, items = Point(self.rest.whole), Point(self.rest.part), np.arange(self.n)
        reached = float((whole.move(chosen) - concave.move(chosen)).sum())
        return reached, whole.gains(items) - concave.gains(items)

    def curvature_and_ratio(self, value: float, upper_bound: float) -> tuple[float, float]:
        """A bound on the largest share of g in f, and the share of the optimum that `value` is sure to be."""
        items, concave = np.arange(self.n), self.split.concave
        rest, alone, least = self._rest_at(items[:0])[1], Point(concave).gains(items), last_gains(concave)
        noise = NOISE * np.abs(rest + alone).max()
        all_rest, counted = self._rest_at(items)[0], rest > noise
        if not counted.any():
            curvature = 0.0
        elif least.min() < -noise:
            curvature = np.inf
        else:
            itemwise = (rest[counted] / (rest[counted] + least[counted].clip(0))).max()
            curvature = float(
                min(itemwise, all_rest / (all_rest + alone[rest + alone > noise].min().clip(0)))
            )
        if value <= 0:
            return curvature, float(upper_bound <= 0)
        # Only the optimal set's share matters, and g is no larger there than on its best items one by one.
        most_rest = min(all_rest, rest[self.limits.initial].sum() + self.limits.most(rest)[0])
        ratio = 1 - (1 + 1 / self.n_passes) ** -self.n_passes * min(curvature, max(most_rest, 0.0) / value)
        return curvature, max(ratio if self.is_exact else min(ratio, value / upper_bound), 0.0)


def _started(extension: Any, probabilities: Floats) -> Any:
    state = extension.start()
    if probabilities.any():
        extensions.raise_to(extension, state, probabilities)
    return state


def _levelled(similarity: Floats) -> extensions.LevelledExtension:
    steps = similarity.max(axis=0) / (extensions.N_LEVELS - 1)
    levels, divisors = np.empty(similarity.shape, np.uint8), np.where(steps, steps, 1.0)
    for start in range(0, len(levels), 64):
        levels[start : start + 64] = similarity[start : start + 64] / divisors
    return extensions.LevelledExtension(levels, steps)


def _only(similarity: Floats, items: Indices) -> SparseFacilityLocation:
    """Facility location in which all other items serve nobody."""
    kept = sparse.coo_array(similarity[items])
    return from_rows(sparse.csr_array((kept.data, (items[kept.row], kept.col)), similarity.shape))
