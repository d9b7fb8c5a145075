from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from nbopt.sparsify import fit_cut_function
from tests.reference import sparsify as reference
from tests.sparsify.instances import draw


def all_sets(n):
    return np.array(list(product([0, 1], repeat=n)))


def cuts(H, sets):
    return np.array([H.cut(H.vertices[row == 1]) for row in sets])


@pytest.mark.parametrize("loss", ["squared", "absolute", "relative"])
def test_a_cut_function_is_recovered(loss):
    sets = all_sets(6)
    values = cuts(draw("hyperarcs", 0, n=6, m=8), sets)
    found = fit_cut_function(sets, values, max_tails=3, max_heads=3, loss=loss)
    assert found.converged
    assert found.error < 1e-7
    assert_allclose(cuts(found.hypergraph, sets), values, atol=1e-6)


@pytest.mark.parametrize(("n", "error"), [(4, 1 / 11), (6, 3 / 17)])
def test_the_smaller_side_is_no_cut_function(n, error):
    sets = all_sets(n)
    values = np.minimum(sets.sum(axis=1), n - sets.sum(axis=1))
    found = fit_cut_function(sets, values, max_tails=None, max_heads=None, loss="relative")
    assert found.error == pytest.approx(error)
    assert np.abs(cuts(found.hypergraph, sets[1:-1]) / values[1:-1] - 1).max() == pytest.approx(error)


@pytest.mark.parametrize("limits", [(1, 1), (2, 1), (2, 3)])
def test_noisy_values_get_the_optimum_over_all_arcs(limits):
    generator = np.random.default_rng(0)
    sets = generator.integers(2, size=(150, 7))
    values = cuts(draw("hyperarcs", 1), sets) + generator.standard_normal(150)
    columns = reference.all_cuts(sets, *limits)
    best = {
        "squared": nnls(columns, values)[1] / 150**0.5,
        "absolute": reference.least_absolute_error(columns, values),
    }
    for loss, error in best.items():
        found = fit_cut_function(sets, values, max_tails=limits[0], max_heads=limits[1], loss=loss)
        assert found.error == pytest.approx(error)
        assert all(len(t) <= limits[0] and len(h) <= limits[1] for t, h in found.hypergraph.edges)


def test_it_predicts_sets_that_it_has_not_seen():
    H, sets = draw("digraph", 0, n=14, m=30), np.random.default_rng(0).integers(2, size=(500, 14))
    values = cuts(H, sets)
    assert_allclose(
        cuts(fit_cut_function(sets[:400], values[:400]).hypergraph, sets[400:]), values[400:], atol=1e-6
    )


def test_labels_are_kept_and_matched():
    sets = pd.DataFrame([[1, 0], [0, 1]], ["first", "second"], ["a", "b"])
    H = fit_cut_function(sets, pd.Series({"second": 5, "first": 2})).hypergraph
    assert (H.cut(["a"]), H.cut(["b"])) == pytest.approx((2, 5))


@pytest.mark.parametrize("loss", ["squared", "absolute", "relative"])
def test_values_that_no_arc_can_help(loss):
    assert fit_cut_function(all_sets(3), np.zeros(8), loss=loss).hypergraph.n_edges == 0
    assert fit_cut_function([[0, 0], [1, 1]], [1, 1], loss=loss).error == 1


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="sets must hold only 0 and 1; got 2"):
        fit_cut_function([[0, 2]], [1])
    with pytest.raises(ValueError, match="values must not be negative"):
        fit_cut_function([[0, 1]], [-1], loss="relative")
    with pytest.raises(ValueError, match="Lower max_tails"):
        fit_cut_function(np.eye(500), np.ones(500), max_tails=None)
