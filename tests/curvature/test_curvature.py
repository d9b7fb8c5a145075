import copy
import math

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from asv_benches._networks import p_median
from nbopt import InfeasibleError, objectives
from nbopt._core.progress import silent
from nbopt._impl.curvature import decomposition, swaps
from nbopt._impl.curvature.distorted_greedy import DistortedGreedy
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.submodular.protocol import check_objective
from nbopt.curvature import maximize
from nbopt.kernels.curvature import greedy
from nbopt.objectives import from_function, value
from tests.reference import submodular as plain
from tests.submodular.instances import MONOTONE, Sqrt, draw

METHODS = ["auto", "greedy", "curvature", "best"]
N = 7
SUBSETS = [1] * N


def assert_sound(found, f, allowed):
    x, best = plain.indicator(found.selected, N), plain.optimum(f, SUBSETS, allowed)
    assert allowed(x)
    assert len(found.selected) == x.sum()
    assert_allclose(
        found.gains.cumsum(), [f(plain.indicator(found.selected[:t], N)) for t in range(1, x.sum() + 1)]
    )
    assert (np.diff(found.gains) <= 1e-12).all()
    assert (found.guarantee or 0) * best - 1e-9 <= found.value <= best + 1e-9 <= found.upper_bound + 2e-9


@pytest.mark.parametrize("kind", MONOTONE)
def test_lazy_greedy_is_plain_greedy(kind):
    for seed in range(4):
        objective, f = draw(kind, seed, n=30)
        chosen = maximize(objective, 6, method="greedy").selected
        assert f(plain.indicator(chosen, 30)) == pytest.approx(f(plain.indicator(plain.greedy(f, 30, 6), 30)))


def test_ties_go_to_the_first_item():
    incidence = np.random.default_rng(0).random((60, 40)) < 0.1
    expected = plain.greedy(plain.coverage(incidence, np.ones(40)), 60, 30)
    assert maximize(objectives.coverage(incidence), 30, method="greedy").selected.tolist() == expected


@pytest.mark.parametrize("kind", MONOTONE)
def test_guarantees_and_bounds_under_a_count(kind):
    for seed in range(12):
        (objective, f), k, initial = draw(kind, seed), 1 + seed % 4, [5] * (seed % 3 == 2)
        found = {
            name: maximize(objective, k, method=name, initial=initial, random_state=0) for name in METHODS
        }
        for each in found.values():
            assert each.guarantee >= 1 - 1 / math.e
            assert_sound(each, f, lambda x, k=k, initial=initial: x.sum() == k and x[initial].all())
        assert np.diff([found[name].value for name in ("greedy", "auto", "curvature", "best")]).min() > -1e-12


@pytest.mark.parametrize("kind", ["facility", "coverage", "sqrt"])
def test_guarantees_and_bounds_under_budgets_and_quotas(kind):
    for seed in range(25):
        (objective, f), generator = draw(kind, seed), np.random.default_rng(seed)
        costs, groups = generator.integers(0, 8, N), generator.choice(list("abc"), N)
        groups[:2] = "a"
        budget, quotas = (
            {"costs": costs, "budget": 9},
            {"groups": groups, "group_limits": {"a": 1, "b": seed % 3}},
        )

        def affordable(x, costs=costs):
            return costs @ x <= 9

        def balanced(x, groups=groups, most=seed % 3):
            return x[groups == "a"].sum() <= 1 and x[groups == "b"].sum() <= most

        for options, allowed, guarantee in [
            (budget, affordable, (1 - 1 / math.e) / 2),
            (budget | {"initial": [0]}, lambda x: affordable(x) and x[0], (1 - 1 / math.e) / 2),
            (quotas, balanced, 0.5),
            (quotas | {"n_select": 3}, lambda x: balanced(x) and x.sum() <= 3, 0.5),
            (budget | quotas, lambda x: affordable(x) and balanced(x), None),
        ]:
            for method in ("greedy", "auto"):
                found = maximize(objective, method=method, **options)
                assert found.guarantee == guarantee
                assert_sound(found, f, allowed)


def test_a_budget_is_not_fooled_by_a_cheap_item_or_by_rounding():
    items = objectives.coverage(np.eye(2), weights=[2, 100])
    assert maximize(items, costs=[1, 100], budget=100, method="greedy").selected.tolist() == [1]
    assert maximize(items, costs=[0.1, 0.2], budget=0.3).value == 102
    assert maximize(items, costs=[5, 5], budget=1).upper_bound == 0


@pytest.mark.parametrize(
    "kind", ["facility", "sparse facility", "coverage", "sqrt", "rising quadratic", "log det"]
)
def test_no_single_swap_improves_the_default(kind):
    n_improved = 0
    for seed, k in enumerate([2, 3, 5, 9, 17, 19, 4, 8]):
        objective, f = draw(kind, seed, n=40)
        groups = np.arange(40) % 2
        for options in ({"n_select": k}, {"groups": groups, "group_limits": k // 2}):
            found, unit = maximize(objective, **options), np.eye(40, dtype=int)
            x = plain.indicator(found.selected, 40)
            pairs = [(i, j) for i in found.selected for j in np.flatnonzero(x == 0)]
            swaps = [
                f(x - unit[i] + unit[j]) for i, j in pairs if "n_select" in options or groups[i] == groups[j]
            ]
            assert max(swaps) <= found.value * (1 + 2e-9)
            n_improved += found.value > maximize(objective, method="greedy", **options).value + 1e-9
    assert n_improved > 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_select", [0, 1, 5, 6, 7, 10**20])
def test_never_the_same_item_twice(n_select, method):
    rows = np.array([[1, 2, 0], [1, 2, 0], [0, 0, 0], [0, 0, 0], [0, 1, 1], [1, 2, 0]])
    for table in (rows, 0 * rows):
        for build in (objectives.facility_location, objectives.coverage):
            found = maximize(build(table), n_select, method=method, random_state=0)
            assert len(set(found.selected)) == len(found.selected) == min(n_select, 6)
            assert found.value == value(build(table), plain.indicator(found.selected, 6)) <= found.upper_bound


WAYS = [
    ("coverage", "coverage"),
    ("facility", "facility-location"),
    ("sparse facility", "facility-location"),
    *((kind, "hessian") for kind in ("coverage", "facility", "rising quadratic", "sqrt")),
    *((kind, "linear") for kind in ("coverage", "facility", "rising quadratic", "sqrt")),
    ("laminar", None),
]


def tabulated(objective, n):
    table = {tuple(x): value(objective, x) for x in plain.points([1] * n)}
    return lambda x: table[tuple(x)]


@pytest.mark.parametrize(("kind", "way"), WAYS)
def test_each_split_is_valid(kind, way):
    for seed in range(3):
        objective, f = draw(kind, seed, n=5)
        h = tabulated(decomposition.extract(objective, way).concave, 5)
        g = {tuple(x): f(x) - h(x) for x in plain.points([1] * 5)}
        assert plain.has_exchange(h, 5)
        assert plain.is_monotone(lambda x, g=g: g[tuple(x)], [1] * 5)
        assert plain.is_submodular(lambda x, g=g: g[tuple(x)], [1] * 5)


@pytest.mark.parametrize(("kind", "way"), WAYS)
def test_the_published_guarantee_holds_at_every_step(kind, way):
    for seed, n_passes in enumerate([1, 2, 5, 10] * 2):
        objective, f = draw(kind, seed)
        split, limits = (
            decomposition.extract(objective, way),
            Limits.read(check_objective(objective), 3, *[None] * 5),
        )
        h, lost = tabulated(split.concave, N), (1 + 1 / n_passes) ** -n_passes
        found = maximize(
            objective, 3, method="curvature", concave=way, polish=False, n_passes=n_passes, random_state=0
        )
        assert_sound(found, f, lambda x: x.sum() == 3)
        assert found.curvature_bound >= max(1 - h(x) / f(x) for x in plain.points(SUBSETS) if f(x) > 0) - 1e-9
        if kind != "sqrt":  # there the expectations are sampled
            published = DistortedGreedy(objective, split, limits, n_passes, 0, silent)
            bases = np.array([plain.indicator(base, N) for base in published.bases])
            blend = plain.multilinear(lambda x, f=f, h=h: f(x) - h(x), bases.mean(axis=0)) + np.mean(
                [*map(h, bases)]
            )
            target = plain.optimum(
                lambda x, f=f, h=h, r=lost: f(x) - r * (f(x) - h(x)), SUBSETS, lambda x: x.sum() == 3
            )
            assert found.value >= blend - 1e-9
            assert blend >= target - (1e-9 if published.is_exact else f(np.ones(N)) / 255)


def test_random_rounding_keeps_the_marginals_and_the_concave_part():
    objective = draw("coverage", 5, n=9)[0]
    split = decomposition.extract(objective, None)
    published = DistortedGreedy(
        objective, split, Limits.read(check_objective(objective), 3, *[None] * 5), 4, 0, silent
    )
    published.bases = [np.array(base) for base in ([0, 1, 2], [2, 3, 4], [0, 5, 8], [3, 6, 7])]
    bases = [plain.indicator(base, 9) for base in published.bases]
    draws = [plain.indicator(rounding, 9) for rounding in published.roundings(400)[1:]]
    assert_allclose(np.mean(draws, axis=0), np.mean(bases, axis=0), atol=0.08)
    kept, before = ([value(split.concave, x) for x in each] for each in (draws, bases))
    assert np.mean(kept) >= np.mean(before) - 3 * np.std(kept) / 20


def test_a_users_concave_part():
    for seed in range(5):
        (concave, h), g = draw("laminar", seed), draw("coverage", seed)[1]
        found = maximize(from_function(lambda x, g=g, h=h: g(x) + h(x), N), 3, concave=concave, n_passes=3)
        assert_sound(found, lambda x, g=g, h=h: g(x) + h(x), lambda x: x.sum() == 3)
        assert found.guarantee > 0.8
        whole = maximize(from_function(h, N), 3, concave=from_function(h, N), polish=False, n_passes=2)
        assert whole.value == pytest.approx(plain.optimum(h, SUBSETS, lambda x: x.sum() == 3))
        assert (whole.curvature_bound, whole.guarantee) == pytest.approx((0, 1))


def test_a_wrong_concave_part_is_refused():
    pair = from_function(lambda x: 2 * x.sum(), 3)
    for h, message in [
        (lambda x: 3 * x[0], "less concave must be monotone"),
        (lambda x: x[:2].max(), "less concave must be submodular"),
        (lambda x: x[:2].max() + x[1:].max(), "must be M-natural-concave"),
    ]:
        with pytest.raises(ValueError, match=message):
            maximize(pair, 2, concave=from_function(h, 3))
    with pytest.raises(ValueError, match="concave has 4 items"):
        maximize(pair, 2, concave=from_function(np.sum, 4))


def test_the_greedy_trap():
    incidence, weights = plain.greedy_trap(20)
    trap = objectives.coverage(incidence, weights=weights)
    assert maximize(trap, 20, method="greedy").value / 20 == pytest.approx(0.6415, abs=1e-4)
    found = maximize(trap, 20, method="curvature", polish=False)
    assert found.value / 20 > 0.99
    assert found.guarantee > 0.75


def test_a_p_median_instance_reaches_its_published_optimum():
    distances, p, optimum = p_median(1)
    found = maximize(
        objectives.facility_location(distances.max() - distances), p, method="best", random_state=0
    )
    assert distances[found.selected].min(axis=0).sum() == optimum == 5819


def test_objectives_outside_the_assumptions_get_no_guarantee():
    objective, f = draw("k_cut", 0)
    for falling in (objective, from_function(f, N)):
        found = maximize(falling, 5, method="best")
        assert found.guarantee is None
        assert found.upper_bound >= plain.optimum(f, SUBSETS, lambda x: x.sum() <= 5)
    with pytest.warns(UserWarning, match="not submodular"):
        found = maximize(from_function(lambda x: x.sum() ** 2, N), 3)
    assert (found.guarantee, found.upper_bound) == (None, np.inf)
    with pytest.raises(ValueError, match="not monotone and submodular"):
        maximize(objective, 2, method="curvature")


def test_a_users_class_with_every_method():
    for method in METHODS:
        found = maximize(Sqrt([1, 9, 4, 16]), 2, method=method, random_state=0)
        assert (found.selected.tolist(), found.value) == ([3, 1], pytest.approx(5))


def test_labels_align_the_limits_and_come_back():
    shops = objectives.coverage(pd.DataFrame(np.eye(3), list("abc")), weights=[3, 2, 1])
    found = maximize(shops, costs=pd.Series([1, 1, 5], list("cba")), budget=2)
    assert found.gains.to_dict() == {"b": 2, "c": 1}
    found = maximize(shops, groups={"c": (0, 1), "a": "x", "b": "x"}, group_limits=1)
    assert_array_equal(found.selected, [0, 2])
    costs = pd.Series({"c": 1, "b": 9, "a": 9}).rename_axis("shop")
    assert maximize(copy.deepcopy(shops), costs=costs, budget=1).selected.tolist() == [2]
    found = maximize(
        objectives.coverage(np.eye(3)),
        costs=costs,
        budget=9,
        groups={"a": 0, "b": 0, "c": 1},
        group_limits={0: 0},
    )
    assert dict(found.to_xarray().sizes) == {"rank": 1}
    assert found.to_xarray().shop.item() == "c"


def test_quotas_are_not_filled_at_a_loss():
    mixed = objectives.quadratic([5, -1, 0], np.zeros((3, 3)))
    assert maximize(mixed, groups=[0, 1, 1], group_limits=2).selected.tolist() == [0, 2]


def test_one_pair_that_gains_together_is_noticed():
    with pytest.warns(UserWarning, match="not submodular"):
        found = maximize(from_function(lambda x: np.sqrt(x @ np.arange(50)) + 50 * x[0] * x[1], 50), 2)
    assert found.upper_bound == np.inf


@pytest.mark.parametrize(
    "limits",
    [{"n_select": 3}, {"costs": np.ones(20), "budget": 3}, {"groups": np.arange(20) % 3, "group_limits": 1}],
)
def test_a_bad_pair_is_noticed_without_leaving_the_limits(limits):
    def f(x):
        assert x.sum() <= 3
        return np.sqrt(x @ np.arange(20)) + 50 * x[0] * x[7]

    with pytest.warns(UserWarning, match="not submodular"):
        assert maximize(from_function(f, 20), **limits).upper_bound == np.inf


def test_an_outlier_does_not_switch_swaps_off():
    points = np.random.default_rng(0).integers(0, 16, (200, 20))
    points[0, 0] = 10**6
    summary = objectives.exemplars(points)
    assert maximize(summary, 10).value > maximize(summary, 10, method="greedy").value


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "give n_select"),
        ({"costs": [1, 1, 1]}, ValueError, "costs and budget go together"),
        (
            {"costs": [1, -1, 1], "budget": 1},
            ValueError,
            r"costs must not be negative; got -1 at index \[1\]",
        ),
        ({"groups": [0, 1], "group_limits": 1}, ValueError, "groups must have one entry for each"),
        ({"groups": [0, None, 1], "group_limits": 1}, ValueError, "groups is missing"),
        ({"groups": [0, 1, 1], "group_limits": {"0": 1}}, ValueError, r"group_limits names \['0'\]"),
        ({"n_select": 1, "initial": [0, 1]}, InfeasibleError, "exceed n_select"),
        ({"n_select": 2, "initial": [True, False, False]}, TypeError, "not booleans"),
        ({"costs": [1, 1, 1], "budget": 1, "method": "curvature"}, ValueError, "no budget"),
        ({"n_select": 1, "concave": "facility-location"}, ValueError, "only for the objective"),
    ],
)
def test_bad_limits(options, error, message):
    with pytest.raises(error, match=message):
        maximize(objectives.coverage(np.eye(3)), **options)


def test_the_kernel_in_a_users_parallel_loop():
    @numba.njit(parallel=True)
    def values(objective, out):
        for k in numba.prange(len(out)):
            out[k] = greedy(objective, k - 1).value

    objective, out = draw("facility", 0)[0], np.empty(N + 3)
    values(objective, out)
    assert_allclose(out, [np.nan] + [maximize(objective, k, method="greedy").value for k in range(N + 2)])


def test_published_names_the_curvature_method():
    cover = objectives.coverage(np.c_[np.random.default_rng(0).random((30, 40)) < 0.1, np.eye(30)])
    named, same = (maximize(cover, 5, method=name, polish=False) for name in ("published", "curvature"))
    assert_array_equal(named.selected, same.selected)
    assert named.curvature_bound == same.curvature_bound < 1


def test_n_iter_counts_the_sweeps_of_swaps():
    cover = objectives.coverage([[1, 1, 1, 0, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1]])
    assert maximize(cover, 2, method="greedy").n_iter == 0
    assert maximize(cover, 2).n_iter == 2  # one swaps, and one finds nothing more
    with pytest.warns(ConvergenceWarning):
        starved = maximize(cover, 2, max_iter=1)
    assert (starved.converged, starved.n_iter) == (False, 1)


def test_swaps_that_meet_a_gain_that_is_not_finite_have_not_converged():
    rows = np.array([[1, 1, 1, 0, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1]])
    cover = from_function(
        lambda x: np.nan if x[0] and x[2] else (x @ rows > 0).sum(), 3, properties={"dr", "monotone"}
    )
    with pytest.warns(ConvergenceWarning, match="NaN or infinite, for item 2"):
        found = maximize(cover, 2)
    assert (found.converged, found.value) == (False, 5)


def test_a_large_search_takes_few_gains_where_halving_rules_out_nothing(monkeypatch):
    def counted(point, *arguments):
        n_swaps = sweep(point, *arguments)
        n_gains.append(point.counters[0])
        return n_swaps

    sweep, n_gains = swaps._sweep, []
    monkeypatch.setattr(swaps, "_sweep", counted)
    points = np.random.default_rng(0).standard_normal((4000, 8))
    similarity = np.exp(-((points[:, None] - points[:300]) ** 2).sum(axis=2) / 4)
    saturated = objectives.saturated_coverage(similarity, cap=0.025)
    found = maximize(saturated, 60)
    assert found.value > maximize(saturated, 60, method="greedy").value
    assert found.converged
    n_brief = n_gains[-1]
    monkeypatch.setattr(swaps, "_CHEAP_GAINS", np.inf)
    assert maximize(saturated, 60).value < 1.01 * found.value
    assert n_brief < n_gains[-1] / 5


@pytest.mark.parametrize("kind", ["facility", "coverage"])
def test_stochastic_greedy_keeps_its_guarantee_on_average_and_its_bound_always(kind):
    for seed in range(4):
        (objective, f), initial = draw(kind, seed), [2] * (seed % 2)
        runs = [
            maximize(objective, 3, method="stochastic", eps=0.5, initial=initial, random_state=s)
            for s in range(20)
        ]
        best = plain.optimum(f, SUBSETS, lambda x, initial=initial: x.sum() == 3 and x[initial].all())
        for found in runs:
            assert_sound(found, f, lambda x, initial=initial: x.sum() == 3 and x[initial].all())
        assert runs[0].guarantee == 1 - 1 / math.e - 0.5
        assert np.mean([found.value for found in runs]) > 0.85 * best
        assert len({found.value for found in runs}) > 1
        whole, lazy = (maximize(objective, 3, method=name, eps=1e-9) for name in ("stochastic", "greedy"))
        assert whole.value == pytest.approx(lazy.value)
    with pytest.raises(ValueError, match="no budget"):
        maximize(objective, costs=np.ones(N), budget=2, method="stochastic")


def test_stochastic_greedy_takes_gains_in_proportion_to_the_items():
    def f(x):
        sizes.append(x.sum())
        return np.sqrt(x @ rows).sum()

    sizes, rows = [], np.random.default_rng(0).random((600, 4))
    maximize(from_function(f, 600, properties={"monotone", "dr"}), 20, method="stochastic", random_state=0)
    assert max(sizes) == 20
    assert len(sizes) < 600 * (math.log(10) + 1.5)


def test_a_long_log_determinant_is_swapped_briefly(monkeypatch):
    def counted(point, remaining, chosen, *arguments):
        n_leaving.append(len(chosen))
        return sweep(point, remaining, chosen, *arguments)

    sweep, n_leaving = swaps._sweep, []
    monkeypatch.setattr(swaps, "_sweep", counted)
    points = np.random.default_rng(0).standard_normal((600, 6))
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 4)
    variety = objectives.log_determinant(kernel)
    for objective in (variety, objectives.mixture([objectives.facility_location(kernel), variety])):
        found = maximize(objective, 200)
        assert found.converged
        assert found.n_iter <= 3
        assert found.value > maximize(objective, 200, method="greedy").value
    assert n_leaving[-1] == 128
