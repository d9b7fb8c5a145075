import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

from asv_benches import csdpp as benchmarks
from asv_benches._multilabel import as_given, tagged_texts
from nbopt._impl.csdpp.penalty_kernels import IN_FORCE, WANTED
from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from tests.csdpp.streams import stream, with_ones


def weighted_ridge(model, X, targets):
    """Ridge with the rows' weights that the half-life defines, and the penalties that are in force."""
    ridge, half_life = model.state_.learner.ridge, model.half_life or np.inf
    penalties = ridge.penalties.table[IN_FORCE] * 0.5 ** (len(X) % len(ridge.pending) / half_life)
    weighted = with_ones(X).T * 0.5 ** (np.arange(len(X))[::-1] / half_life)
    return np.linalg.solve(weighted @ with_ones(X) + np.diag(penalties), weighted @ targets).T, penalties


@pytest.mark.parametrize(("n_features", "half_life"), [(5, 1), (5, 40.5), (140, 64), (140, 1e9)])
def test_forgetting_is_ridge_with_fading_weights_and_a_lasting_penalty(n_features, half_life):
    X, Y = stream(3001, n_features, 4, 0.5)
    X[20:, 0] = 0  # without its penalty, this column's variance would overflow
    model = OnlineBinaryRelevance(solver="exact", l2=0.5, half_life=half_life).fit(X, Y)
    expected, penalties = weighted_ridge(model, X, 2 * Y - 1)
    assert_allclose(np.c_[model.coef_, model.intercept_], expected, atol=1e-9)
    assert 0.5 * (0.4 if half_life > 32 else 0.5**8) <= penalties.min() <= penalties.max() <= 0.5


@pytest.mark.parametrize("half_life", [None, 200])
def test_only_columns_of_extreme_spread_get_another_penalty(half_life):
    X, Y = stream(1000, 6, 4)
    X = X * [1, 1, 30, 1e-2, 1e-4, 0] + [0, 5, 0, 0, 1e-3, 2]
    model = OnlineBinaryRelevance(half_life=half_life).fit(X, Y)
    wanted = model.state_.learner.ridge.penalties.table[WANTED]
    assert_array_equal(wanted[[0, 1, 5, 6]], 1)
    assert_allclose(np.log10(wanted[2:5]), [np.log10(30**2 / 4), -4, -8], atol=0.5)
    expected = with_ones(X) @ weighted_ridge(model, X, 2 * Y - 1)[0].T
    assert_allclose(model.decision_function(X), expected, atol=1e-5)


@pytest.mark.parametrize("options", [{"half_life": 50}, {}])
def test_the_basis_transform_follows_the_penalties(options):
    """Labels that stay within the basis lose nothing to the transform, so it must equal basis correction."""
    X, Y = stream(400, 5, 1)
    X, Y = X * [1, 1, 1, 1e-2, 1e-3], np.tile(Y, 6)
    transform, correction = (
        CSDPP(1, cost="hamming", variant=each, pca="incremental", random_state=0, **options).fit(X, Y)
        for each in ("pbt", "pbc")
    )
    assert_allclose(transform.decision_function(X), correction.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("prepare", [np.asarray, normalize, lambda X: X * 1e-4])
def test_columns_of_unlike_scales_are_learned(prepare):
    (X, Y), n_train = as_given("emotions")
    X, train, test = prepare(X), slice(n_train), slice(n_train, None)
    predictions = OnlineBinaryRelevance().fit(X[train], Y[train]).predict(X[test])
    assert f1_score(Y[test], predictions, average="samples") > 0.5
    assert np.mean(predictions != Y[test]) < 0.23


def test_long_rows_are_not_overfitted():
    X, Y = tagged_texts(1500, 600, 20)
    counts, unit_rows = (benchmarks.progressive_loss(each, Y) for each in (1.0 * (X > 0), X))
    assert counts < unit_rows + 0.05 < benchmarks.progressive_loss(1.0 * (X > 0), Y, l2=1) - 0.05


@pytest.mark.parametrize("solver", ["exact", "diagonal"])
@pytest.mark.parametrize("pca", [None, "msg", "incremental"])
def test_a_stream_recovers_from_permuted_labels(pca, solver):
    model = CSDPP(6, pca=pca) if pca else OnlineBinaryRelevance(decoder="expected_f")
    model.set_params(solver=solver, half_life=500, random_state=0)
    shares = [benchmarks.recovery(model, *tagged_texts(6000, 400, 12, seed)) for seed in range(5)]
    assert np.mean(shares) > 0.95


@pytest.mark.parametrize("change", [{"half_life": 9}, {"solver": "diagonal"}, {"l2": 1}])
def test_these_options_are_fixed_for_a_stream(change):
    X, Y = stream(20, 3, 4)
    model = OnlineBinaryRelevance().fit(X, Y).partial_fit(X, Y).set_params(solver="exact").partial_fit(X, Y)
    with pytest.raises(ValueError, match="cannot change during a stream"):
        model.set_params(**change).partial_fit(X, Y)


def test_a_new_decoder_takes_effect_at_the_next_row():
    X, Y = stream(20, 3, 4)
    model = OnlineBinaryRelevance().fit(X[:19], Y[:19]).set_params(decoder="expected_f")
    expected = OnlineBinaryRelevance(decoder="expected_f").fit(X, Y).predict(X)
    assert_array_equal(model.partial_fit(X[19:], Y[19:]).predict(X), expected)
