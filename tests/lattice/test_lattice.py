from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import nbopt
from nbopt import objectives
from nbopt._impl.lattice import rule_kernels, sampling_kernels
from nbopt._impl.lattice.double_greedy_kernels import double_greedy_pass
from nbopt._numeric.random_streams import new_stream
from nbopt.kernels import lattice as kernels
from nbopt.lattice import maximize
from nbopt.objectives import from_function
from tests.reference import submodular as plain
from tests.submodular.instances import Sqrt, draw, expectation

LOGARITHMIC = ["fast", "bisection", "binary"]
METHODS = ["plain", *LOGARITHMIC, "hull", "corner"]


def cut_with_axes(seed, bounds, bend):
    """A directed cut, and on each axis a term that is 0 at both ends: concave, convex or anything."""
    generator, n = np.random.default_rng(seed), len(bounds)
    arcs, axes = generator.random((n, n)) * (1 - np.eye(n)), []
    for bound in bounds:
        steps = {"concave": -np.sort(-generator.random(bound)), "convex": np.sort(generator.random(bound))}
        steps = steps.get(bend, generator.standard_normal(bound))
        axes.append(np.r_[0, np.cumsum(steps - steps.mean())] * generator.random())
    return lambda x: (
        x / bounds @ arcs @ (1 - x / bounds) + sum(axis[t] for axis, t in zip(axes, x, strict=True))
    )


def coin(up, down):
    rises = 1.0 if down <= 0 else max(up, 0) / (max(up, 0) + down)
    return 1 - rises, rises


@pytest.mark.parametrize(
    ("method", "bend"),
    [
        ("plain", "concave"),
        ("bisection", "concave"),
        ("binary", "concave"),
        ("hull", "any"),
        ("corner", "convex"),
    ],
)
def test_the_exact_expectation_is_half_the_optimum(method, bend, monkeypatch):
    for seed in range(20):
        bounds = np.random.default_rng(seed).integers(1, 5 if method == "plain" else 8, 2 + seed % 2)
        f = cut_with_axes(seed, bounds, bend)
        objective = from_function(f, len(bounds))

        def run(objective=objective, bounds=bounds):
            lower, upper, x = objective.start(), objective.start(), 0 * bounds
            for e, bound in enumerate(bounds):
                objective.move(upper, e, 0, bound)
            scratch = (np.empty(8), np.empty(8), np.empty(8, int), 8) if method == "hull" else ()
            rule = getattr(rule_kernels, method.capitalize())(*scratch)
            return double_greedy_pass(
                objective, rule, lower, upper, bounds, x, 0, len(x), None, np.zeros(2, int)
            )

        mean = expectation(run, monkeypatch, rule_kernels, "choose_up", coin)
        assert mean >= plain.optimum(f, bounds) / 2 - 1e-12


def tug(bound, n_copies):
    """Separate pairs, in which the first item's two sides both want to move."""
    pairs = np.kron(np.eye(n_copies), [[-1.03, -1.9], [-1.9, 0]]) / bound**2
    return objectives.quadratic(np.tile([1.41, 1.7], n_copies) / bound, pairs)


@pytest.mark.parametrize(("method", "eps"), [("plain", 0.0), ("fast", 0.5), ("fast", 0.1)])
def test_the_walks_have_the_law_of_unit_steps(method, eps):
    bound, objective = 60, tug(60, 500)
    f = plain.quadratic(np.array([1.41, 1.7]) / bound, np.array([[-1.03, -1.9], [-1.9, 0]]) / bound**2)
    a, b = (np.array([f(np.array([t, other])) for t in range(bound + 1)]) for other in (0, bound))
    law = plain.walk_law(np.diff(a), np.diff(b[::-1]), eps)
    options = {"method": method, "eps": eps or 1, "polish": False}
    ends = np.concatenate([maximize(objective, bound, **options, random_state=s).x[::2] for s in range(80)])
    assert law.max() < 0.2
    assert np.abs(np.bincount(ends, minlength=bound + 1) / len(ends) - law).sum() / 2 < 0.015


def test_the_law_of_the_fast_walk_has_its_guarantee():
    def mean(f, x, y, e):
        if e == len(x):
            return f(x)
        moved = [[np.where(np.arange(len(x)) == e, t, z) for t in range(y[e] + 1)] for z in (x, y)]
        law = plain.walk_law(np.diff([*map(f, moved[0])]), np.diff([*map(f, moved[1][::-1])]), 0.5)
        return sum(
            chance * mean(f, *ends, e + 1) for chance, *ends in zip(law, *moved, strict=True) if chance
        )

    for seed in range(20):
        bounds = np.random.default_rng(seed).integers(1, 8, 3)
        f = cut_with_axes(seed, bounds, "concave")
        assert mean(f, 0 * bounds, bounds, 0) >= plain.optimum(f, bounds) / 2.5


@pytest.mark.parametrize("size", [1, 2, 30, 10**6, 10**13, 10**18])
def test_gamma_and_binomial_draws(size):
    stream = new_stream(size, 0)
    with np.errstate(over="ignore"):
        gammas = np.array([sampling_kernels.gamma(stream, size) for _ in range(1500)])
        counts = np.array([sampling_kernels.binomial(stream, size, 0.3) for _ in range(1500)])
    assert (
        stats.kstest(gammas, (stats.gamma(size) if size < 1e9 else stats.norm(size, size**0.5)).cdf).pvalue
        > 1e-3
    )
    scores = (counts - 0.3 * size) / np.sqrt(0.21 * size)
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.08)


@pytest.mark.parametrize("method", ["auto", *METHODS[1:]])
def test_bounds_of_0_and_1_and_10_to_the_18_together(method):
    bounds = [0, 1, 10**18, 10**18, 10**18 - 1, 1e3]
    objective = objectives.quadratic([5, 5, 6e-18, -1, 1e-18, 4], np.diag([0, -2, -12e-36, 0, 0, -2e-2]))
    rough, found = (
        maximize(objective, bounds, method=method, polish=each, random_state=0) for each in (False, True)
    )
    assert found.x[[0, 1, 3, 5]].tolist() == [0, 1, 0, 200]
    assert found.x[2] == pytest.approx(5e17, rel=1e-6)
    assert found.x[4] <= 10**18 - 1
    assert found.value == pytest.approx(4 + 1.5 + 1 + 400, rel=1e-12)
    assert rough.value <= found.value
    assert method == "hull" or rough.n_gains < 10**5


@pytest.mark.parametrize("method", LOGARITHMIC)
def test_the_rules_do_not_depend_on_the_scale_of_the_bounds(method):
    runs = [
        maximize(tug(bound, 50), bound, method=method, polish=False, random_state=0)
        for bound in (10**6, 10**18)
    ]
    assert runs[1].value == pytest.approx(runs[0].value, rel=0.05)
    assert runs[1].n_gains < (12 if method == "fast" else 3.5) * runs[0].n_gains
    assert runs[0].value == pytest.approx(objectives.value(tug(10**6, 50), runs[0].x))


def test_a_users_gain_that_cancels_at_large_bounds():
    found = maximize(Sqrt([1.0, 3.0]), 10**18, polish=False, random_state=0)
    assert (found.value, found.guarantee) == (pytest.approx(2e9), 0.5)


@pytest.mark.parametrize("kind", ["quadratic", "revenue", "facility", "any"])
def test_the_polish_leaves_no_coordinate_to_improve(kind):
    for seed in range(6):
        bounds = np.random.default_rng(seed).integers(1, 9, 7)
        f = cut_with_axes(seed, bounds, kind)
        objective, f = (from_function(f, 7), f) if kind == "any" else draw(kind, seed)
        found = maximize(objective, bounds, random_state=seed)
        assert found.value == pytest.approx(f(found.x))
        for e, bound in enumerate(bounds):
            assert (
                max(f(np.where(np.arange(7) == e, t, found.x)) for t in range(bound + 1))
                <= found.value + 1e-9
            )


def test_auto_takes_a_rule_whose_guarantee_holds():
    def outcome(objective, bounds, **options):
        found = maximize(objective, bounds, random_state=0, **options)
        return found.method, found.guarantee

    revenue, f = draw("revenue", 0)
    assert outcome(revenue, 10**6) == ("corner", 0.5)
    assert outcome(revenue, 1) == ("bisection", 0.5)
    assert outcome(revenue, 9, method="fast") == ("fast", None)
    assert outcome(from_function(f, 7), 9) == ("hull", 0.5)
    assert outcome(from_function(f, 7), 10**9) == ("corner", 0.5)
    assert outcome(tug(9, 1), 9) == ("bisection", 0.5)
    assert outcome(tug(9, 1), 9, method="fast", eps=1) == ("fast", 1 / 3)
    assert outcome(tug(9, 1), 9, method="corner") == ("corner", None)
    assert outcome(tug(9, 1), 99) == ("bisection", None)  # negative at the bounds
    mixed = objectives.quadratic([1e8, 1e8], [[-1, -1], [-1, 1]])
    assert outcome(mixed, 99) == ("hull", 0.5)
    assert outcome(mixed, 10**7) == ("hull", None)
    assert outcome(objectives.quadratic([1, 1], [[0, 1], [1, 0]]), 3) == ("hull", None)
    with pytest.warns(UserWarning, match="not submodular"):
        assert outcome(from_function(np.prod, 2), 3) == ("hull", None)


def test_plain_refuses_bounds_that_it_could_not_finish():
    with pytest.raises(ValueError, match="bounds may be at most 10,000,000"):
        maximize(tug(9, 1), 10**18, method="plain")


@pytest.mark.parametrize("method", METHODS)
def test_nothing_to_gain_and_nothing_to_choose(method):
    assert maximize(objectives.quadratic([0, 0], np.zeros((2, 2))), 5, method=method).value == 0
    assert_array_equal(maximize(tug(9, 1), 0, method=method).x, [0, 0])


def test_more_starts_never_lose_and_labels_come_back():
    revenue, bounds = draw("revenue", 1, n=30)[0], pd.Series(9, [f"p{i}" for i in range(30)])
    one, many = (maximize(revenue, bounds, n_starts=count, polish=False, random_state=0) for count in (1, 20))
    assert many.value > one.value
    assert many.x.index.equals(bounds.index)


@nbopt.objective
class Peaks(NamedTuple):
    places: np.ndarray

    def size(self):
        return len(self.places)

    def start(self):
        return np.zeros(1)

    def gain(self, state, e, old, new):
        return abs(old - self.places[e]) - abs(new - self.places[e])

    def move(self, state, e, old, new):
        pass


def test_the_polish_finds_an_exact_integer_among_10_to_the_18():
    places = [123_456_789_012_345_678, 7, 10**18 - 3]
    assert maximize(Peaks(places), 10**18, tol=0, random_state=0).x.tolist() == places


def test_the_kernel_in_a_users_parallel_loop():
    @numba.njit(parallel=True)
    def values(objective, bounds, out):
        for row in numba.prange(len(out)):
            out[row] = kernels.maximize(objective, bounds[row], 0).value

    objective, out = tug(1000, 1), np.empty(4)
    values(objective, np.array([[1000, 0], [0, 1000], [0, 0], [-1, 5]]), out)
    assert_allclose(out, [1.41 - 1.03 / 2, 1.7, 0, np.nan])


def test_published_names_soma_and_yoshidas_rule():
    profit = objectives.quadratic([900, 600], [[-2, -1], [-1, -2]])
    named, same = (
        maximize(profit, 450, method=name, polish=False, random_state=0) for name in ("published", "fast")
    )
    assert_array_equal(named.x, same.x)
    assert (named.method, named.guarantee, named.n_gains) == ("fast", 0.4, same.n_gains)


def test_n_iter_is_the_sweeps_that_the_polish_needs():
    profit = objectives.quadratic([900, 600], [[-2, -1], [-1, -2]])
    assert maximize(profit, 450, polish=False).n_iter == 0
    needed = maximize(profit, 450, random_state=0).n_iter
    assert maximize(profit, 450, max_iter=needed, random_state=0).converged
    with pytest.warns(ConvergenceWarning):
        starved = maximize(profit, 450, max_iter=needed - 1, random_state=0)
    assert (starved.converged, starved.n_iter) == (False, needed - 1)
