import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from nbopt import objectives
from nbopt.ksubmodular import maximize
from tests.reference import submodular as plain
from tests.submodular.instances import draw


@pytest.mark.parametrize(
    ("kind", "n_select", "limits", "guarantee"),
    [
        ("k_coverage", 2, None, 1 / 2),
        ("k_coverage", None, [1, 0, 2], 1 / 3),
        ("k_coverage", 2, 1, 1 / 3),
        ("k_cut", 3, None, 1 / 3),
        ("k_cut", None, [2, 2, 1], None),
    ],
)
def test_counts_are_kept_and_the_guarantee_holds(kind, n_select, limits, guarantee):
    def allowed(x):
        sizes = np.bincount(x, minlength=4)[1:]
        return sizes.sum() <= (n_select or 5) and (sizes <= (limits or 5)).all()

    shares = []
    for seed in range(8):
        objective, f = draw(kind, seed, n=5)
        best = plain.optimum(f, [3] * 5, allowed)
        rough, found = (
            maximize(objective, 3, n_select=n_select, label_limits=limits, polish=each)
            for each in (False, True)
        )
        for each in (rough, found):
            assert allowed(each.x)
            assert n_select in (None, np.count_nonzero(each.x))
            assert (each.value, each.guarantee) == (pytest.approx(f(each.x)), guarantee)
        assert found.value >= rough.value >= (guarantee or 0) * best
        shares.append(found.value / best)
    assert np.mean(shares) > 0.95


def test_exchanges_improve_a_balanced_cut():
    cut = objectives.k_cut(nx.gnm_random_graph(90, 500, seed=0))
    rough, found = (maximize(cut, 3, label_limits=30, polish=each) for each in (False, True))
    assert np.bincount(found.x).tolist() == [0, 30, 30, 30]
    assert found.value > rough.value
    assert found.converged


def test_limits_by_name_and_limits_that_leave_nothing_or_all():
    cover = draw("k_coverage", 0)[0]
    assert set(maximize(cover, 3, label_limits={1: 0, 3: 0}).x) == {2}
    assert not maximize(cover, 3, n_select=0).x.any()
    assert maximize(cover, 3, n_select=99, monotone=True).guarantee == 3 / 5
    with pytest.raises(ValueError, match="labels are 1 to 3"):
        maximize(cover, 3, label_limits={0: 1})
    with pytest.raises(ValueError, match="labels every item"):
        maximize(cover, 3, n_select=2, method="randomized")
    with pytest.raises(ValueError, match="not k-submodular"):
        maximize(objectives.from_function(lambda x: -x.sum(), 3), 2, n_select=1, polish=False)


def test_a_large_polish_ends_once_it_adds_little(monkeypatch):
    edges = sparse.random_array((10_000, 10_000), density=5e-4, rng=np.random.default_rng(0))
    cut = objectives.k_cut(edges + edges.T)
    brief = maximize(cut, 3, label_limits=3000)
    monkeypatch.setattr("nbopt._impl.ksubmodular.counts._LARGE_TOLERANCE", 0)
    whole = maximize(cut, 3, label_limits=3000)
    assert brief.converged
    assert brief.n_iter < whole.n_iter
    assert 0.999 * whole.value < brief.value <= whole.value
