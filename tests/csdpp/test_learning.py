import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from asv_benches import csdpp as benchmarks
from asv_benches._multilabel import shuffled
from nbopt._compiler.jit import jit
from nbopt._impl.csdpp.secular_kernels import new_secular_workspace, update_eigenpairs
from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from nbopt.fmeasure import decode
from tests.csdpp.streams import stream, with_ones
from tests.reference import csdpp as reference

COSTS = ["f1", "hamming", "rank", "accuracy"]


def row_by_row(model, X, Y):
    """The scores, and copies of the projection, the directions and their spectrum after each row."""
    basis, scores, states = model.partial_fit(X[:0], Y[:0]).state_.learner.basis, [], []
    for t in range(len(X) + 1):
        directions = basis.directions[: len(basis.eigenvalues), : Y.shape[1]]
        states.append((model.components_, directions.copy(), basis.eigenvalues.copy()))
        scores.append(model.predict_then_learn(X[t : t + 1], Y[t : t + 1], return_scores=True)[1])
    return np.vstack(scores), *zip(*states, strict=True)


@pytest.mark.parametrize("pca", ["msg", "incremental"])
@pytest.mark.parametrize(
    ("variant", "cost", "n_components"),
    [*(("pbc", cost, 3) for cost in COSTS), ("pbt", "f1", 4), ("naive", "f1", 2), ("pbc", "rank", 8)],
)
def test_each_step_against_plain_numpy(variant, cost, n_components, pca):
    X, Y = stream(70, 5, 9)
    model = CSDPP(n_components, cost=cost, variant=variant, pca=pca, l2=0.5, random_state=0)
    scores, projections, directions, spectra = row_by_row(model, X, Y)
    order = model.state_.learner.label_order
    expected, targets = reference.stream_scores(with_ones(X), Y, cost, variant, order, projections, 0.5)
    assert_allclose(scores, expected, atol=1e-11)
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-12)
    for t, target in enumerate(targets):
        step = 2 / np.sqrt(t + 1) * n_components / 9 if pca == "msg" else 1
        _, spectrum = reference.moved_basis(directions[t], spectra[t], target, step, pca != "msg")
        assert_allclose(spectra[t + 1], spectrum, atol=1e-11)
        # Tied eigenvalues leave the vectors free, so they are checked as eigenvectors.
        matrix = directions[t].T * spectra[t] @ directions[t] + step * np.outer(target, target)
        values = np.linalg.eigvalsh(matrix)[::-1][: n_components + 1]
        assert_allclose(directions[t + 1] @ matrix, values[:, None] * directions[t + 1], atol=1e-11)
        assert_allclose(directions[t + 1] @ directions[t + 1].T, np.eye(n_components + 1), atol=1e-12)


def test_directions_are_dropped_with_the_published_probabilities():
    X, Y = stream(1500, 2, 9)
    _, projections, directions, spectra = row_by_row(CSDPP(3, step_size=0.02, random_state=0), X, Y)
    dropped = [
        1 - ((every @ kept.T) ** 2).sum(axis=1) for kept, every in zip(projections, directions, strict=True)
    ]
    assert_allclose(np.mean(dropped, axis=0), 1 - np.mean(spectra, axis=0), atol=0.035)
    assert np.mean(dropped, axis=0).min() > 0.02


@jit
def eigenpairs(values, z):
    vectors = np.empty((len(z), len(z)))
    update_eigenpairs(values, z, new_secular_workspace(len(z)), vectors)
    return vectors


def test_the_secular_solver_on_ties_clusters_and_zeros():
    generator = np.random.default_rng(0)
    for _ in range(2000):
        n = generator.integers(1, 30)
        blur = generator.choice([0, 1e-17, 1e-15, 1e-12, 1]) * generator.random(n)
        values = -np.sort(-generator.choice([0, 0.5, 1], n) - blur) * 10.0 ** generator.integers(-3, 6)
        z = generator.standard_normal(n) * generator.choice([0, 1e-20, 1e-15, 1e-8, 1], n)
        z *= 10.0 ** generator.integers(-8, 4)
        matrix = np.diag(values) + np.outer(z, z)
        vectors = eigenpairs(values, z)
        assert (np.diff(values) <= 0).all()
        assert_allclose(vectors @ vectors.T, np.eye(n), 0, 1e-13)
        assert_allclose(vectors.T * values @ vectors, matrix, 0, 1e-13 * abs(matrix).max())


@pytest.mark.parametrize(("n_features", "density"), [(3, 1), (127, 1), (200, 0.25), (600, 0.05), (600, 1)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_blocked_updates_equal_batch_ridge(n_features, density, fit_intercept):
    X, Y = stream(150, n_features, 70, density)
    model = OnlineBinaryRelevance(l2=0.3, fit_intercept=fit_intercept)
    scores, inputs = (
        model.predict_then_learn(X, Y, return_scores=True)[1],
        with_ones(X) if fit_intercept else X,
    )
    for t in (1, 16, 64, 65, 149):
        assert_allclose(scores[t], reference.ridge(inputs[:t], 2 * Y[:t] - 1, 0.3) @ inputs[t], atol=1e-11)
    weights = reference.ridge(inputs, 2 * Y - 1, 0.3)
    assert_allclose(model.coef_, weights[:, :n_features], atol=1e-11)
    assert_allclose(model.intercept_, weights[:, -1] * fit_intercept, atol=1e-11)


@pytest.mark.parametrize("cost", COSTS)
def test_weighted_binary_relevance_is_the_projection_on_everything(cost):
    X, Y = stream(50, 4, 6)
    model = OnlineBinaryRelevance(cost=cost, random_state=1)
    predictions, scores = model.predict_then_learn(X, Y, return_scores=True)
    order = model.state_.learner.label_order
    expected, targets = reference.stream_scores(with_ones(X), Y, cost, "pbc", order, [np.eye(6)] * 51)
    assert_allclose(scores, expected * (np.sqrt(6) if cost == "hamming" else 1), atol=1e-12)
    assert_allclose(
        CSDPP(6, cost=cost, random_state=1).predict_then_learn(X, Y, return_scores=True)[1],
        expected,
        atol=1e-12,
    )
    costs = model.costs(Y, predictions)
    assert_allclose(
        costs, [reference.cost(cost, *pair) for pair in zip(Y, predictions, strict=True)], atol=1e-15
    )
    assert_allclose(costs, (targets**2 * (predictions != Y)).sum(axis=1), atol=1e-15)


def test_the_oracles_weights_on_a_worked_example():
    for cost, expected in {
        "f1": [0.5, 0.3, 0.2, 0.2],
        "accuracy": 1 / 3,
        "hamming": 0.25,
        "rank": 0.25,
    }.items():
        assert_allclose(reference.label_weights(cost, [1, 1, 0, 0], [1, 0, 1, 0], range(4)), expected)
    assert_allclose(reference.capped(np.array([1.2, 0.9, 0.3]), 2), [1, 0.8, 0.2])


def test_the_expected_f_decoder_reads_scores_as_probabilities():
    X, Y = stream(80, 5, 9)
    scores = OnlineBinaryRelevance().predict_then_learn(X, Y, return_scores=True)[1]
    expected = decode(np.clip((scores + 1) / 2, 0, 1), beta=2, zero_division=1).labels
    for cost in ("hamming", "f1"):
        model = OnlineBinaryRelevance(cost=cost, decoder="expected_f", beta=2, zero_division=1)
        assert_array_equal(model.predict_then_learn(X, Y), expected)
    with pytest.raises(ValueError, match="cannot train for cost='rank'"):
        model.set_params(cost="rank").fit(X, Y)


def test_a_long_stream_stays_orthonormal_and_exact():
    X, Y = stream(60_000, 6, 20)
    components = CSDPP(5, random_state=0).fit(X, Y).components_
    assert_allclose(components @ components.T, np.eye(5), atol=1e-12)
    model = OnlineBinaryRelevance().fit(sparse.csr_array(X), Y)
    assert_allclose(model.coef_, reference.ridge(with_ones(X), 2 * Y - 1, 1)[:, :-1], atol=1e-11)


def test_large_collinear_features_stay_usable():
    X, Y = stream(20_000, 4, 6)
    expected = OnlineBinaryRelevance().predict_then_learn(X * 100, Y)
    found = OnlineBinaryRelevance().predict_then_learn(np.tile(X, 3) * 5e5, Y)
    assert np.mean(found != Y) < np.mean(expected != Y) + 0.01


@pytest.mark.parametrize("name", ["emotions", "scene", "yeast", "cal500"])
def test_progressive_losses_on_real_data(name):
    assert benchmarks.deviations(name, 5, 1).max() <= 1


def test_progressive_f1_loss_on_sparse_text():
    X, Y = shuffled("enron")
    for learner, expected in {"f1": 0.482, "weighted": 0.427, "expected_f": 0.411}.items():
        predictions = benchmarks.LEARNERS[learner](X, Y, 0)
        assert CSDPP().costs(Y, predictions).mean() == pytest.approx(expected, abs=0.03)
