"""Exemplars among more points than a matrix of similarities is made for."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from asv_benches.objectives import mean_square_distance, nearest_to_means, pixels
from nbopt import objectives
from nbopt._impl.submodular.objectives import exemplars as builder
from nbopt._impl.submodular.objectives import points as point_sets
from nbopt.curvature import maximize
from tests.reference import submodular as plain


@pytest.fixture
def always_large(monkeypatch):
    monkeypatch.setattr(builder, "MAX_DENSE_POINTS", 0)


def blobs(n, d=5):
    return make_blobs(n, d, centers=12, random_state=0)


def test_many_pixels_are_served_as_well_as_by_k_means_in_little_memory():
    points = pixels(30_000)
    maximize(objectives.exemplars(points[:3001]), 5)
    tracemalloc.start()
    found = maximize(objectives.exemplars(points), 50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * len(points)
    ours, theirs = (
        mean_square_distance((points, 50), each) for each in (found.selected, nearest_to_means((points, 50)))
    )
    assert ours <= 1.04 * theirs
    assert found.converged


@pytest.mark.usefixtures("always_large")
@pytest.mark.parametrize("convert", [np.array, np.float32, sparse.csr_array])
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cosine"])
def test_the_value_and_the_gains_are_true(metric, convert):
    points = (blobs(500, 9)[0] * (np.random.default_rng(0).random((500, 9)) < 0.6)).astype("f4").astype(float)
    points[7] = 0
    distances = np.nan_to_num(cdist(points, points, metric), nan=1.0)
    similarity, summary = distances.max() - distances, objectives.exemplars(convert(points), metric=metric)
    assert summary.values.dtype == (np.float32 if convert is np.float32 else np.float64)
    for k in (1, 2, 20, 500):
        found = maximize(summary, k)
        assert len(set(found.selected)) == k
        prefixes = np.maximum.accumulate(similarity[found.selected]).sum(axis=1)
        assert_allclose(found.gains.cumsum(), prefixes, rtol=2e-5)
        assert found.value == pytest.approx(objectives.value(summary, plain.indicator(found.selected, 500)))
        best = maximize(objectives.facility_location(similarity), k).selected
        assert distances[found.selected].min(axis=0).sum() <= 1.05 * distances[best].min(axis=0).sum() + 1e-9
        assert similarity[best].max(axis=0).sum() <= found.upper_bound * (1 + 1e-6)


@pytest.mark.usefixtures("always_large")
def test_every_kind_of_limit_is_kept_and_well_used():
    points, groups = blobs(1500)
    costs, distances = np.random.default_rng(0).uniform(1, 5, 1500), cdist(points, points, "sqeuclidean")
    quotas, budget = (
        {"groups": groups % 4, "group_limits": {0: 0, 1: 3, 2: 9, 3: 9}},
        {"costs": costs, "budget": 40},
    )
    summary, matrix = objectives.exemplars(points), objectives.facility_location(distances.max() - distances)
    for limits in (
        quotas,
        budget,
        quotas | budget,
        quotas | {"n_select": 12},
        budget | {"n_select": 12},
        {"n_select": 20},
    ):
        for initial in ([], np.flatnonzero(groups == 2)[:2]):
            found, exact = (maximize(each, initial=initial, **limits) for each in (summary, matrix))
            chosen = found.selected
            assert set(initial) <= set(chosen)
            assert len(set(chosen)) == len(chosen) <= limits.get("n_select", 1500)
            assert costs[chosen].sum() <= limits.get("budget", np.inf) + 1e-9
            assert (
                "groups" not in limits or (np.bincount(groups[chosen] % 4, minlength=4) <= [0, 3, 9, 9]).all()
            )
            assert distances[chosen].min(axis=0).sum() <= 1.1 * distances[exact.selected].min(axis=0).sum()
            assert exact.value <= found.upper_bound
    assert maximize(summary, costs=costs, budget=0.5).upper_bound == maximize(summary, 0).value == 0


@pytest.mark.usefixtures("always_large")
def test_repeated_points_outliers_and_extreme_units():
    repeated = np.repeat(np.eye(3), 100, axis=0)
    assert len(set(maximize(objectives.exemplars(repeated), 30).selected)) == 30
    assert maximize(objectives.exemplars(np.ones((50, 2))), 3).value == 0
    assert maximize(objectives.exemplars(sparse.csr_array((50, 9))), 3).value == 0
    points = blobs(6000)[0]
    expected = mean_square_distance((points, 0), maximize(objectives.exemplars(points), 12).selected)
    for scale in (1e-30, 1e30):
        found = maximize(objectives.exemplars((points * scale).astype("f4")), 12)
        assert mean_square_distance((points, 0), found.selected) <= 1.01 * expected
    far = np.vstack([points, points + 1e5, np.full(5, -1e7)]).astype("f4")
    chosen = maximize(objectives.exemplars(far), 25).selected
    assert cdist(far, far[chosen], "sqeuclidean").min(axis=1).mean() <= 1.1 * expected


@pytest.mark.usefixtures("always_large")
def test_the_ceiling_is_the_largest_distance_or_above_it(monkeypatch):
    points = np.random.default_rng(0).standard_normal((900, 30))
    largest = cdist(points, points, "cosine").max()
    assert objectives.exemplars(points, metric="cosine").ceiling == pytest.approx(largest)
    monkeypatch.setattr(point_sets, "_MAX_PAIRS", 1000)
    assert largest < objectives.exemplars(points, metric="cosine").ceiling <= 2 + 1e-12


def test_other_methods_labels_seeds_and_threads(monkeypatch):
    points = pd.DataFrame(blobs(300)[0], [f"p{i}" for i in range(300)])
    matrix = objectives.exemplars(points)
    monkeypatch.setattr(builder, "MAX_DENSE_POINTS", 0)
    summary = objectives.exemplars(points)
    for method in ("greedy", "stochastic"):
        found, expected = (maximize(each, 6, method=method, random_state=0) for each in (summary, matrix))
        pd.testing.assert_series_equal(found.gains, expected.gains)
    summary = objectives.exemplars(blobs(5000)[0])
    assert_array_equal(maximize(summary, 40, n_jobs=1).gains, maximize(summary, 40).gains)
    with pytest.warns(ConvergenceWarning):
        assert not maximize(summary, groups=np.arange(5000) % 2, group_limits=20, max_iter=1).converged


def test_too_few_neighbours_are_reported():
    points = blobs(1000)[0]
    with pytest.warns(
        UserWarning, match=r"n_neighbors is too small for 10 exemplars: 88% .* a few times 100"
    ):
        maximize(objectives.exemplars(points, n_neighbors=5), 10)
    assert len(maximize(objectives.exemplars(points, n_neighbors=300), 10).selected) == 10
