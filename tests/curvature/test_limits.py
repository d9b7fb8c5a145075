"""Greedy, swaps and their checks keep a user's objective within the user's limits."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest

import nbopt
from nbopt import curvature, objectives


@nbopt.objective
class LogDeterminant(NamedTuple):
    """Its state is a Cholesky factor with a row for each item that may be chosen."""

    kernel: np.ndarray
    n_select: int

    def size(self):
        return len(self.kernel)

    def start(self):
        return np.zeros((self.n_select, len(self.kernel))), np.diag(self.kernel).copy(), np.zeros(1, np.int64)

    def gain(self, state, e, old, new):
        return np.log(state[1][e])

    def move(self, state, e, old, new):
        factor, residual, count = state
        if count[0] == len(factor):
            raise IndexError("the factor is full")
        for j in range(len(residual)):
            entry = self.kernel[e, j]
            for k in range(count[0]):
                entry -= factor[k, e] * factor[k, j]
            factor[count[0], j] = entry / np.sqrt(residual[e])
        for j in range(len(residual)):
            residual[j] -= factor[count[0], j] ** 2
        count[0] += 1


@pytest.mark.parametrize("n_select", [1, 30])
def test_a_factor_with_n_select_rows_is_enough(n_select):
    points = np.random.default_rng(0).standard_normal((200, 50))
    kernel = np.eye(200) + points @ points.T
    found = curvature.maximize(LogDeterminant(kernel, n_select), n_select, method="greedy")
    assert found.value == pytest.approx(np.linalg.slogdet(kernel[np.ix_(found.selected, found.selected)])[1])
    assert found.value <= found.upper_bound < np.inf


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kinds", ["count", "budget", "quota", "count budget quota"])
def test_a_function_sees_only_sets_within_the_limits_and_the_bound_holds(kinds, seed):
    generator = np.random.default_rng(seed)
    similarity, costs, groups = generator.random((10, 8)) ** 4, generator.random(10), np.arange(10) % 3
    count, budget = 1 + seed % 4 if "count" in kinds else 10, 0.9 if "budget" in kinds else np.inf
    quotas = np.array([1, 2, seed % 2]) if "quota" in kinds else np.full(3, 10)
    limits = {"costs": costs, "budget": budget} if "budget" in kinds else {}
    limits |= {"groups": groups, "group_limits": dict(enumerate(quotas.tolist()))} if "quota" in kinds else {}

    def fits(items):
        within_quotas = (np.bincount(groups[items], minlength=3) <= quotas).all()
        return len(items) <= count and costs[items].sum() <= budget and within_quotas

    def value(items):
        assert fits(items)
        return similarity[items].max(axis=0, initial=0).sum()

    subsets = (list(items) for size in range(1, 11) for items in combinations(range(10), size))
    optimum = max(map(value, filter(fits, subsets)))
    objective = objectives.from_function(lambda x: value(np.flatnonzero(x)), 10)
    for method in ("greedy", "auto"):
        found = curvature.maximize(objective, count if "count" in kinds else None, method=method, **limits)
        assert found.value <= optimum + 1e-12 <= found.upper_bound + 2e-12 < np.inf
