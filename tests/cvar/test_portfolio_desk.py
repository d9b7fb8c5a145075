"""Portfolios with costs, forecasts and many limits at once, and at sizes that need the working set."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nbopt import InfeasibleError
from nbopt.cvar import min_cvar_portfolio
from nbopt.kernels.cvar import portfolio
from tests.reference import cvar as reference


def market(generator, n_scenarios, n_assets):
    noise = generator.standard_t(4, (n_scenarios, n_assets)) * generator.uniform(0.003, 0.02, n_assets)
    return (
        1e-3
        + noise
        + 0.01 * np.outer(generator.standard_t(4, n_scenarios), generator.uniform(0.5, 1.5, n_assets))
    )


def random_book(seed):
    """Returns, a tail, and a random choice of limits that the previous weights nearly meet."""
    generator = np.random.default_rng(seed)
    n, d = [(300, 8), (40, 150), (600, 90), (15, 3)][seed % 4]
    returns, held = market(generator, n, d), generator.dirichlet(np.ones(d))
    row = generator.standard_normal((2, d))
    choices = [
        {"bounds": (-generator.uniform(0, 2 / d, d), held + 4 / d)},
        {"budget": (0.9, 1.1)},
        {"max_leverage": 1.2},
        {"previous_weights": held, "max_turnover": generator.uniform(0.05, 1)},
        {"previous_weights": held, "transaction_costs": generator.uniform(0, 1e-3, d) * (row[0] > -1)},
        {"A_eq": row[:1], "b_eq": row[:1] @ held},
        {"A_ub": row[1:], "b_ub": row[1:] @ held},
        {"expected_returns": generator.uniform(0, 3e-3, d)},
        {"sample_weight": 0.5 ** (np.arange(n) / generator.uniform(3, 100))},
    ]
    options = {key: value for choice in choices if generator.random() < 0.5 for key, value in choice.items()}
    return returns, generator.choice([0.02, 0.1, 0.3]), options


def check_against_cvxpy(returns, tail, options):
    w = cp.Variable(returns.shape[1])
    risk, mean, limits = reference.book(w, returns, tail, **options)
    safest = min_cvar_portfolio(returns, tail, **options)
    least = reference.solve_linear(cp.Minimize(risk), limits)
    assert safest.cvar == pytest.approx(least, abs=1e-8)
    assert safest.cvar - safest.gap <= least + 1e-10
    frontier = min_cvar_portfolio(returns, tail, n_points=3, **options)
    assert frontier.mean_return[2] == pytest.approx(
        reference.solve_linear(cp.Maximize(mean), limits), abs=1e-9
    )
    max_cvar = frontier.cvar[1] + 1e-5
    boldest = min_cvar_portfolio(returns, tail, max_cvar=max_cvar, **options)
    within = 1e3 * risk <= 1e3 * max_cvar  # HiGHS drops entries below 1e-9, as decayed weights are
    highest = reference.solve_linear(cp.Maximize(mean), [*limits, within])
    assert boldest.mean_return == pytest.approx(highest, abs=1e-9)
    assert boldest.mean_return + boldest.gap >= highest - 1e-10
    assert boldest.cvar <= max_cvar + 1e-10
    found = [safest, boldest]
    if least > 0 and frontier.mean_return[2] > 0:
        found.append(best := min_cvar_portfolio(returns, tail, max_ratio=True, **options))
        ratio = best.mean_return / best.cvar
        assert reference.solve_linear(cp.Maximize(mean - ratio * risk), limits) == pytest.approx(0, abs=1e-9)
    for each in found:
        w.value = each.weights
        assert each.mean_return == pytest.approx(mean.value, abs=1e-12)
        assert each.contributions.sum() == pytest.approx(each.cvar)
        assert max(np.max(limit.violation()) for limit in limits) < 1e-8


@pytest.mark.parametrize("seed", range(16))
def test_any_combination_of_limits_and_goals(seed):
    check_against_cvxpy(*random_book(seed))


@pytest.mark.parametrize("half_life", [2, 20, 60])
def test_decayed_weights(half_life):
    returns = market(np.random.default_rng(0), 4000, 12)
    weights = 0.5 ** (np.arange(4000)[::-1] / half_life)
    recent = slice(-40 * half_life, None)
    w = cp.Variable(12)
    risk, _, limits = reference.book(w, returns[recent], 0.05, sample_weight=weights[recent])
    found = min_cvar_portfolio(returns, sample_weight=weights)
    assert found.cvar == pytest.approx(reference.solve_linear(cp.Minimize(risk), limits), rel=1e-6)
    assert found.gap < 1e-9


FRAME = pd.DataFrame(market(np.random.default_rng(1), 400, 3), columns=list("abc"))


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_a_forced_sale_counts_and_costs(form):
    held = form({"a": 0.1, "b": 0.6, "gone": 0.3})
    with pytest.raises(InfeasibleError, match="max_turnover"):
        min_cvar_portfolio(FRAME, previous_weights=held, max_turnover=0.35)
    found = min_cvar_portfolio(FRAME, previous_weights=held, max_turnover=0.65, transaction_costs=0.001)
    traded = found.weights.sub(pd.Series(held), fill_value=0).abs().sum()
    assert 0.6 - 1e-9 <= traded <= 0.65 + 1e-9
    assert found.cvar == pytest.approx(reference.cvar(-FRAME @ found.weights, 0.05) + 0.001 * traded)
    rates = dict.fromkeys("abc", 0.001)
    with pytest.raises(ValueError, match=r"transaction_costs has no rate for \['gone'\]"):
        min_cvar_portfolio(FRAME, previous_weights=held, transaction_costs=rates)
    dear = min_cvar_portfolio(
        FRAME, previous_weights=held, max_turnover=0.65, transaction_costs=rates | {"gone": 0.011}
    )
    assert dear.cvar == pytest.approx(found.cvar + 0.003)


def test_previous_weights_that_nothing_uses_are_refused():
    with pytest.raises(ValueError, match="previous_weights has no effect"):
        min_cvar_portfolio(FRAME, previous_weights=[1, 0, 0])


def test_the_best_ratio_at_its_limits():
    best = min_cvar_portfolio(FRAME, max_ratio=True)
    free = min_cvar_portfolio(FRAME, max_ratio=True, budget=(0, 1))
    assert free.mean_return / free.cvar == pytest.approx(best.mean_return / best.cvar)
    max_cvar = (best.cvar + min_cvar_portfolio(FRAME).cvar) / 2
    assert min_cvar_portfolio(FRAME, max_ratio=True, max_cvar=max_cvar).cvar == pytest.approx(max_cvar)
    with pytest.raises(ValueError, match="positive mean return"):
        min_cvar_portfolio(FRAME - 0.01, max_ratio=True)
    with pytest.raises(ValueError, match="risk-free"):
        min_cvar_portfolio(FRAME.assign(cash=1e-4), max_ratio=True)


@pytest.mark.parametrize(
    ("limits", "size"),
    [
        ({"budget": (0, 1)}, lambda best: 1),
        ({"budget": (0.5, 3), "bounds": (0, None)}, lambda best: 3),
        ({"budget": None, "bounds": (0, 0.2)}, lambda best: 0.2 / best.weights.max()),
        ({"budget": None, "bounds": (0, None), "max_leverage": 2}, lambda best: 2),
        ({"budget": None, "bounds": (0, None)}, lambda best: 1),
        ({"budget": (2, None), "bounds": (0, None)}, lambda best: 2),
        ({"budget": None, "bounds": (0, None), "max_cvar": 0.1}, lambda best: 0.1 / best.cvar),
        ({"budget": (0, 1), "max_cvar": 0.001}, lambda best: 0.001 / best.cvar),
        ({"budget": None, "bounds": (0, None), "min_return": 0.01}, lambda best: 0.01 / best.mean_return),
    ],
)
def test_the_best_ratio_is_as_large_as_the_limits_allow(limits, size):
    best = min_cvar_portfolio(FRAME, max_ratio=True)
    found = min_cvar_portfolio(FRAME, max_ratio=True, **limits)
    for name in ("weights", "cvar", "value_at_risk", "mean_return"):
        assert_allclose(getattr(found, name), size(best) * getattr(best, name), 1e-6, 1e-8 * size(best))
    assert found.contributions.sum() == pytest.approx(found.cvar)
    assert found.converged is True


@pytest.mark.parametrize("seed", range(20))
def test_the_best_ratio_with_open_bounds_is_refused_only_if_it_is_short_on_balance(seed):
    returns = market(np.random.default_rng(seed), 400, 20)
    # Charnes and Cooper: the least CVaR at a mean return of 1.
    direction = min_cvar_portfolio(returns, bounds=None, budget=None, min_return=1.0)
    if direction.weights.sum() < 0:
        with pytest.raises(ValueError, match="keeps rising with leverage"):
            min_cvar_portfolio(returns, bounds=None, max_ratio=True)
    else:
        found = min_cvar_portfolio(returns, bounds=None, max_ratio=True)
        assert found.mean_return / found.cvar == pytest.approx(1 / direction.cvar)
        assert found.weights.sum() == pytest.approx(1)


def test_the_kernel_is_the_same_solver():
    returns, upper = np.array(FRAME, order="C"), np.array([0.5, 0.5, 0.4])
    found, expected = portfolio(returns, 0.1, 0.0, upper), min_cvar_portfolio(returns, 0.1, bounds=(0, upper))
    assert_allclose(found.weights, expected.weights, atol=1e-7)
    assert_allclose(found[1:], [expected.cvar, 0, 0], atol=1e-9)
    vertices = np.array([[0.5, 0.5, 0], [0.5, 0.1, 0.4], [0.1, 0.5, 0.4]])
    assert portfolio(returns, 1.0, 0.0, upper).cvar == pytest.approx(-(vertices @ returns.mean(axis=0)).max())
    assert (
        portfolio(returns, 0.1, 0.0, upper / 2).status == portfolio(returns, 0.1, 0.0, upper[:2]).status == -1
    )
    assert portfolio(returns * np.nan, 0.1, 0.0, upper).status == -2
    assert portfolio(returns[:2], 0.1, -np.inf, upper * np.inf).status == 1
