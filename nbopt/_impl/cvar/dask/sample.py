"""The rows that the driver holds: all that are close to a kink of the objective, and ever fewer further off.

A row's stratum is its side of the tail's edge, and the octave of its distance from a kink over its
leverage, which is its weight times its whitened length. Each stratum is sampled evenly, up to a quota.
"""

from typing import NamedTuple

import numpy as np

from nbopt._impl.cvar.base import Data
from nbopt._impl.cvar.design import Basis
from nbopt._impl.cvar.loss_kernels import ABSOLUTE, HINGE, HUBER, LOGISTIC, QUANTILE, SQUARED
from nbopt._impl.cvar.problem import Problem, Units
from nbopt._types import Array, Floats, Indices

_LOWEST_OCTAVE, _N_OCTAVES = -48, 64
_N_STRATA = 2 * _N_OCTAVES
# A stratum's quota: for each weight of the model, and at the least.
ROWS_PER_WEIGHT, FEWEST_ROWS = 12, 600
# Further quotas, which the strata share by the weight that they carry.
_SHARED_QUOTAS = 8
# About how many quotas a sample fills.
QUOTAS_IN_ALL = 32
_ROWS_AT_ONCE = 2048


def quota_for(n_weights: int) -> int:
    return max(ROWS_PER_WEIGHT * n_weights, FEWEST_ROWS)


class SamplingPlan(NamedTuple):
    """For each stratum, the chance that a row is drawn, and the most rows that are kept."""

    rates: Floats
    limits: Floats
    seed: int

    def priorities(self, k: int) -> np.random.Generator:
        """Those of chunk `k`. They depend on nothing else, so a task that runs again draws the same rows."""
        return np.random.default_rng([self.seed, k])


class Sample(NamedTuple):
    """Rows, each with its leverage, stratum and random key, and the size of each stratum in the table."""

    data: Data
    leverages: Array
    strata: Indices
    priorities: Floats
    sizes: Indices

    @property
    def inverse_probabilities(self) -> Floats:
        """How many of the table's rows each one stands for."""
        return self.sizes[self.strata] / np.bincount(self.strata)[self.strata]

    def problem(self, units: Units, total_weight: float) -> Problem:
        X, y, weights = self.data
        return Problem(X, y, weights / total_weight * self.inverse_probabilities, units)


def measure_leverages(data: Data, basis: Basis, mean_weight: float) -> Array:
    """The octave of each row's leverage, which is about 0 for a typical row."""
    assert basis.matrix is not None
    frame, octaves = basis.scale[:, None] * basis.matrix, np.empty(len(data.y), np.int8)
    centred, whitened = (np.empty((_ROWS_AT_ONCE, width)) for width in frame.shape)
    for first in range(0, len(octaves), _ROWS_AT_ONCE):
        part, count = slice(first, first + _ROWS_AT_ONCE), min(_ROWS_AT_ONCE, len(octaves) - first)
        rows = np.matmul(np.subtract(data.X[part], basis.centre, centred[:count]), frame, whitened[:count])
        lengths = np.sqrt((1 + np.einsum("ij,ij->i", rows, rows)) / (1 + frame.shape[1]))
        octaves[part] = np.rint(np.log2(np.clip(lengths * (data.weights[part] / mean_weight), 1e-30, 1e30)))
    return octaves


def strata_by_leverage(leverages: Array) -> Indices:
    return _octaves(np.full(len(leverages), 0.5), leverages)


def first_plan(quota: int, n_rows: int) -> SamplingPlan:
    """Draw rows in proportion to their leverages."""
    leverages = 2.0 ** -(np.arange(_N_STRATA) + _LOWEST_OCTAVE)
    size = _SHARED_QUOTAS * quota
    return SamplingPlan(size / n_rows * leverages, np.full(_N_STRATA, 2.0 * size), 0)


def next_plan(quota: int, sample: Sample, strata: Indices, weights: Floats, seed: int) -> SamplingPlan:
    """Fill the quotas at a new point, where the sample's rows are in these strata and carry these weights."""
    quotas = quota * (1 + _SHARED_QUOTAS * np.bincount(strata, weights, _N_STRATA) / weights.sum())
    return SamplingPlan(
        quotas / np.maximum(np.bincount(strata, sample.inverse_probabilities, _N_STRATA), 1), 2 * quotas, seed
    )


def strata_at(problem: Problem, z: Floats, edge: float, weights: Floats, leverages: Array) -> Indices:
    scores = problem.scores(z)
    distances = _from_own_kink(problem, z, scores)
    if not problem.tail_mass:
        return _octaves(distances, leverages)
    beyond = scores - _score_of(problem, max(edge, 1e-300))
    distances = np.minimum(np.abs(beyond), np.where(weights > 0, distances, np.inf))
    return _octaves(distances, leverages) + _N_OCTAVES * (beyond > 0)


def _from_own_kink(problem: Problem, z: Floats, scores: Floats) -> Floats:
    """The distance to where a row's loss curves most, plus the width of that curve."""
    kind = problem.loss.kind
    if kind == HINGE and z.shape[1] > 1:
        best = np.sort(z - problem.own_class(), axis=1)
        return best[:, -1] - best[:, -2]
    centre, width = {
        SQUARED: (0, 4),
        ABSOLUTE: (0, 0),
        QUANTILE: (0, 0),
        HUBER: (0, problem.threshold),
        LOGISTIC: (0, 1),
        HINGE: (-1, 0),
    }[kind]
    return np.abs(scores - centre) + width


def _score_of(units: Units, loss: float) -> float:
    """Invert the loss, as a function of `Problem.scores`."""
    kind, threshold = units.risk.kind, units.threshold
    if kind == HUBER:
        return np.sqrt(2 * loss) if 2 * loss < threshold * threshold else loss / threshold + threshold / 2
    if kind == LOGISTIC:
        return loss + np.log(-np.expm1(-loss))
    return {SQUARED: np.sqrt(loss), ABSOLUTE: loss, QUANTILE: loss, HINGE: loss - 1}[kind]


def _octaves(distances: Floats, leverages: Array) -> Indices:
    exponents = (distances.view(np.int64) >> 52) - (1022 + _LOWEST_OCTAVE)
    return np.clip(exponents - leverages, 0, _N_OCTAVES - 1)


def draw(
    plan: SamplingPlan, generator: np.random.Generator, data: Data, leverages: Array, strata: Indices
) -> Sample:
    priorities = generator.random(len(strata))
    everything = Sample(data, leverages, strata, priorities, np.bincount(strata, minlength=_N_STRATA))
    return _within_limits(plan, everything, np.flatnonzero(priorities < plan.rates[strata]))


def merge_samples(plan: SamplingPlan, parts: list[Sample]) -> Sample:
    data, *by_row, sizes = zip(*parts, strict=True)
    joined = Data(*map(np.concatenate, zip(*data, strict=True)))
    leverages, strata, priorities = map(np.concatenate, by_row)
    return _within_limits(
        plan, Sample(joined, leverages, strata, priorities, np.sum(sizes, 0)), np.arange(len(priorities))
    )


def _within_limits(plan: SamplingPlan, sample: Sample, rows: Indices) -> Sample:
    """Take these rows, but only the lowest keys of a stratum that overflows."""
    strata = sample.strata[rows]
    if (np.bincount(strata, minlength=_N_STRATA) > plan.limits).any():
        order = np.lexsort((sample.priorities[rows], strata))
        strata = strata[order]
        rows = np.sort(
            rows[order[np.arange(len(rows)) - np.searchsorted(strata, strata) < plan.limits[strata]]]
        )
    if len(rows) == len(sample.priorities):
        return sample
    data = Data(*(part[rows] for part in sample.data))
    return Sample(data, sample.leverages[rows], sample.strata[rows], sample.priorities[rows], sample.sizes)
