import numpy as np
import pandas as pd
import pytest

from nbopt import objectives
from nbopt.lattice import maximize
from tests.reference import submodular as plain
from tests.submodular.instances import draw


@pytest.mark.parametrize("kind", ["sqrt", "chances", "quadratic", "revenue"])
@pytest.mark.parametrize("polish", [False, True])
def test_the_budget_is_kept_and_the_guarantee_holds(kind, polish):
    shares = []
    for seed in range(16):
        (objective, f), generator = draw(kind, seed, n=4), np.random.default_rng(seed)
        costs = generator.integers(0, 5, 4) * 0.7 if seed % 2 else np.ones(4)
        found = maximize(objective, 4, costs=costs, budget=5, polish=polish, random_state=0)
        best = plain.optimum(f, [4] * 4, lambda x, costs=costs: costs @ x <= 5)
        assert costs @ found.x <= 5
        assert 0 <= found.x.min() <= found.x.max() <= 4
        assert found.value == pytest.approx(f(found.x))
        if kind in ("sqrt", "chances"):
            assert found.guarantee > (0.31 if seed % 2 else 0.49)
            assert found.value >= found.guarantee * best
        shares.append(found.value / best if best else 1)
    assert np.mean(shares) > (0.99 if polish else 0.9)


@pytest.mark.parametrize("budget", [10**4, 10**9, 10**18])
def test_a_large_budget_is_shared_as_calculus_says(budget):
    worth, costs = np.array([1.0, 4, 9, 2]), np.array([1, 2, 3, 5])
    found = maximize(objectives.feature_based(np.diag(worth)), 10**18, costs=costs, budget=budget)
    assert sum(int(cost) * int(count) for cost, count in zip(costs, found.x, strict=True)) <= budget
    assert found.value == pytest.approx(np.sqrt(budget * (worth / costs).sum()), rel=1e-6)
    assert found.n_gains < 10_000 * np.log10(budget)


def test_a_cheap_item_does_not_block_a_better_one():
    items = objectives.coverage(np.eye(2), weights=[2, 100])
    assert maximize(items, 1, costs=[1, 100], budget=100, polish=False).x.tolist() == [0, 1]
    assert maximize(items, 1, costs=[0.1, 0.2], budget=0.3).value == 102
    assert maximize(items, 9, costs=[0, 5], budget=0).value == 2


def test_an_item_that_pays_only_in_bulk_is_bought():
    bulk = objectives.quadratic([-1, 1, 1], np.diag([1, 0, 0]))
    found = maximize(bulk, 100, budget=10)
    assert (found.x.tolist(), found.guarantee) == ([10, 0, 0], None)


def test_a_budget_that_does_not_bind_is_not_spent():
    profit = objectives.quadratic([900, 600], [[-2, -1], [-1, -2]])
    assert maximize(profit, 450, budget=900, random_state=0).guarantee == 0.5
    assert maximize(profit, 450, budget=800, random_state=0).value == pytest.approx(210_000, abs=3)


def test_costs_are_matched_by_label_and_need_a_budget():
    shops = objectives.feature_based(pd.DataFrame(np.eye(2), ["a", "b"]))
    assert maximize(shops, 99, costs={"b": 1, "a": 50}, budget=9).x.to_dict() == {"a": 0, "b": 9}
    with pytest.raises(ValueError, match="costs need a budget"):
        maximize(shops, 9, costs=[1, 1])
