import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nbopt import InfeasibleError
from nbopt.cvar import min_cvar_portfolio
from tests.reference import cvar as reference

generator = np.random.default_rng(0)
RETURNS = 0.01 * generator.standard_t(4, (1500, 6)) * np.linspace(0.5, 2, 6) + np.linspace(0, 2e-3, 6)
RETURNS += 0.005 * generator.standard_normal((1500, 1))
MEANS, HELD, GROUPS = RETURNS.mean(axis=0), np.full(6, 1 / 6), list("aabbcc")
FRAME = pd.DataFrame(RETURNS, columns=list("uvwxyz"))


def long_only(w):
    return [w >= 0, cp.sum(w) == 1]


LIMITS = {
    "default": ({}, long_only),
    "short": ({"bounds": (None, np.inf), "budget": 2}, lambda w: [cp.sum(w) == 2]),
    "neutral": (
        {"bounds": (-1, 1), "budget": 0, "min_return": 1e-3},
        lambda w: [cp.abs(w) <= 1, cp.sum(w) == 0, MEANS @ w >= 1e-3],
    ),
    "no budget": ({"budget": None, "min_return": 1e-3}, lambda w: [w >= 0, w <= 1, MEANS @ w >= 1e-3]),
    "pinned": ({"bounds": [(0.2, 0.2)] + [(0, 0.3)] * 5}, lambda w: [*long_only(w), w[0] == 0.2, w <= 0.3]),
    "no room": ({"bounds": (0, 1 / 6)}, lambda w: [w == 1 / 6]),
    "all pinned": ({"bounds": (1 / 6, 1 / 6)}, lambda w: [w == 1 / 6]),
    "highest return": ({"min_return": MEANS.max()}, lambda w: [w == np.eye(6)[MEANS.argmax()]]),
    "groups": (
        {"groups": GROUPS, "group_bounds": {"a": (None, 0.3), "c": (0.4, 0.4)}},
        lambda w: [*long_only(w), w[0] + w[1] <= 0.3, w[4] + w[5] == 0.4],
    ),
    "rows": (
        {"A_ub": [[1e6, -1e6, 0, 0, 0, 0]], "b_ub": [-1e5]},
        lambda w: [*long_only(w), w[0] - w[1] <= -0.1],
    ),
    "turnover": (
        {"previous_weights": HELD, "max_turnover": 0.2, "min_return": 9e-4},
        lambda w: [*long_only(w), cp.norm1(w - HELD) <= 0.2, MEANS @ w >= 9e-4],
    ),
    "130/30": (
        {"bounds": (-0.2, 1), "max_leverage": 1.1},
        lambda w: [w >= -0.2, cp.sum(w) == 1, cp.norm1(w) <= 1.1],
    ),
    "budget range": (
        {"budget": (0.8, 1.2), "min_return": 1e-3},
        lambda w: [w >= 0, w <= 1, cp.sum(w) >= 0.8, cp.sum(w) <= 1.2, MEANS @ w >= 1e-3],
    ),
    "equalities": (
        {"A_eq": [[1, -1, 0, 0, 0, 0], [2, -2, 0, 0, 0, 0]], "b_eq": [0.1, 0.2]},
        lambda w: [*long_only(w), w[0] - w[1] == 0.1],
    ),
    "no trade": ({"previous_weights": HELD, "max_turnover": 0}, lambda w: [w == HELD]),
}


@pytest.mark.parametrize("tail", [1e-5, 0.05, 0.5])
@pytest.mark.parametrize("name", LIMITS)
def test_limits_against_cvxpy(name, tail):
    options, limits = LIMITS[name]
    found = min_cvar_portfolio(RETURNS, tail, **options)
    optimum = reference.portfolio_optimum(RETURNS, max(tail, 1 / len(RETURNS)), limits)
    assert found.cvar == pytest.approx(optimum, rel=1e-6)
    assert found.cvar - found.gap <= optimum + 1e-9
    assert found.cvar == pytest.approx(reference.cvar(-RETURNS @ found.weights, tail))
    assert found.value_at_risk == pytest.approx(reference.value_at_risk(-RETURNS @ found.weights, tail))
    assert found.contributions.sum() == pytest.approx(found.cvar, rel=1e-12)
    assert found.mean_return == pytest.approx(MEANS @ found.weights)
    assert max(np.max(limit.violation()) for limit in limits(cp.Constant(found.weights))) < 1e-8


def test_at_an_interior_optimum_each_asset_contributes_its_share():
    found = min_cvar_portfolio(RETURNS, bounds=(None, None))
    assert_allclose(found.contributions, found.weights * found.cvar, atol=1e-9)


def test_integer_weights_equal_repeated_scenarios():
    counts = np.random.default_rng(0).integers(0, 4, len(RETURNS))
    weighted = min_cvar_portfolio(RETURNS, sample_weight=counts, min_return=1e-3)
    repeated = min_cvar_portfolio(np.repeat(RETURNS, counts, axis=0), min_return=1e-3)
    assert_allclose(weighted.weights, repeated.weights, atol=1e-6)


def test_awkward_markets():
    plain = min_cvar_portfolio(RETURNS)
    assert min_cvar_portfolio(np.hstack([RETURNS, RETURNS])).cvar == pytest.approx(plain.cvar)
    assert_allclose(
        min_cvar_portfolio(RETURNS, budget=1e7, bounds=(0, None)).weights, 1e7 * plain.weights, atol=10
    )
    assert min_cvar_portfolio(np.column_stack([RETURNS, np.full(1500, 1e-4)])).cvar == pytest.approx(-1e-4)
    assert min_cvar_portfolio(RETURNS[:, :1]).weights == pytest.approx([1])
    assert min_cvar_portfolio(0 * RETURNS).cvar == 0
    assert min_cvar_portfolio(RETURNS[:1]).cvar == pytest.approx(-RETURNS[0].max())
    wide = RETURNS.reshape(-1, 100)[:40]
    assert min_cvar_portfolio(wide).cvar == pytest.approx(
        reference.portfolio_optimum(wide, 0.05, long_only), abs=1e-8
    )
    with pytest.raises(ValueError, match="no minimum"):
        min_cvar_portfolio(wide, bounds=(None, None))


def test_a_confidence_level_in_place_of_a_tail_warns():
    with pytest.warns(UserWarning, match="tail=0.05"):
        min_cvar_portfolio(RETURNS, 0.95)
    with pytest.warns(UserWarning, match="worst 100%"):
        assert min_cvar_portfolio(RETURNS, 1).cvar == pytest.approx(-MEANS.max())


def test_frontier():
    frontier = min_cvar_portfolio(FRAME, n_points=5)
    assert_allclose(frontier.mean_return, np.linspace(min_cvar_portfolio(FRAME).mean_return, MEANS.max(), 5))
    assert (np.diff(frontier.cvar, 2) > 0).all()
    again = min_cvar_portfolio(FRAME, min_return=frontier.mean_return[1:4])
    assert_allclose(again.cvar, frontier.cvar[1:4], rtol=1e-6)
    dataset = frontier.to_xarray()
    assert (dataset.weights.dims, dataset.cvar.dims) == (("point", "asset"), ("point",))
    assert list(dataset.asset) == list(FRAME)


@pytest.mark.parametrize("max_cvar", [0.016, 0.025, 0.05, 1])
@pytest.mark.parametrize("name", ["default", "short"])
def test_highest_return_within_a_cvar(name, max_cvar):
    options, limits = LIMITS[name]
    max_cvar *= options.get("budget", 1)
    found = min_cvar_portfolio(RETURNS, max_cvar=max_cvar, **options)
    assert found.mean_return == pytest.approx(
        reference.portfolio_optimum(RETURNS, 0.05, limits, max_cvar=max_cvar), rel=1e-5
    )
    assert found.cvar <= max_cvar * (1 + 1e-9)
    assert found.contributions.sum() == pytest.approx(found.cvar)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"bounds": (0, 0.1), "min_return": 0}, ("budget", "bounds")),
        ({"min_return": [0, 0.5], "budget": None}, ("bounds", "min_return")),
        (
            {"groups": GROUPS, "group_bounds": {"a": (0.6, 1), "b": (0, 1), "c": (0.6, 1)}},
            ("budget", "bounds", "group_bounds['a']", "group_bounds['c']"),
        ),
        ({"A_ub": [np.eye(6)[0], np.ones(6)], "b_ub": [1, 0.5]}, ("budget", "A_ub[1]")),
        ({"previous_weights": HELD / 2, "max_turnover": 0.1}, ("budget", "max_turnover")),
        ({"max_cvar": 0.001}, ("budget", "bounds", "max_cvar")),
    ],
)
def test_limits_that_conflict_are_named(options, names):
    with pytest.raises(InfeasibleError) as caught:
        min_cvar_portfolio(RETURNS, **options)
    assert pickle.loads(pickle.dumps(caught.value)).witness == names
    assert ", ".join(names) in str(caught.value)


def test_labelled_limits_follow_their_labels():
    held, groups = pd.Series(np.arange(6) / 15, FRAME.columns), dict(zip(FRAME, GROUPS, strict=True))
    shared = {"max_turnover": 0.5, "group_bounds": {"a": (0, 0.2)}}
    by_label = min_cvar_portfolio(FRAME, previous_weights=held[::-1], groups=groups, **shared)
    by_position = min_cvar_portfolio(RETURNS, previous_weights=held.to_numpy(), groups=GROUPS, **shared)
    assert_allclose(by_label.weights, by_position.weights)


def test_bounds_and_holdings_in_the_forms_that_people_write():
    def weights(returns=FRAME, **limits):
        return min_cvar_portfolio(returns, **limits).weights

    caps = pd.Series([0.1, 0.2, 1, 1, 1, 1], FRAME.columns)
    wanted = weights(bounds=[(0, cap) for cap in caps])
    for bounds in [(0, caps[::-1]), (np.zeros(6), caps.tolist()), {"u": (0, 0.1), "v": (0, 0.2)}]:
        assert_allclose(weights(bounds=bounds), wanted)
    assert_allclose(weights(previous_weights={"z": 1}, max_turnover=0), np.eye(6)[5], atol=1e-9)
    with pytest.raises(ValueError, match=r"previous_weights names \['Z'\]"):
        weights(previous_weights={"Z": 1}, max_turnover=1)
    with pytest.raises(ValueError, match="bounds could be"):
        weights(RETURNS[:, :2], bounds=(np.array([0, 0.1]), np.array([0.6, 0.9])))


def test_a_table_that_is_not_one_of_returns_is_named():
    dated = FRAME[:30].set_axis(pd.date_range("2020", periods=30))
    with pytest.warns(UserWarning, match="looks like prices"):
        min_cvar_portfolio(100 * (1 + dated).cumprod())
    with pytest.warns(UserWarning, match="transpose"):
        min_cvar_portfolio(dated.T)
    with pytest.raises((TypeError, ValueError), match=r"returns.*columns \['Date'\]"):
        min_cvar_portfolio(dated.reset_index(names="Date"))


def test_an_asset_that_is_not_held_contributes_nothing():
    assert min_cvar_portfolio(FRAME, bounds={"u": (0, 0)}).contributions["u"] == 0
