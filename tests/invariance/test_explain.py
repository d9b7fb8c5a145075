import tracemalloc
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from nbopt import InfeasibleError
from nbopt.invariance import explain, masking_curve
from tests.reference import invariance as reference

X, y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])
RANGE = (X.min(axis=0), X.max(axis=0))


def fitted(model, binary=False):
    with warnings.catch_warnings(action="ignore"):  # few iterations are enough here
        return clone(model).fit(X.copy(), NAMES[y // 2 if binary else y])


def linear(weights, bias=0.0):
    weights = np.asarray(weights, float)
    return lambda x: (np.tensordot(weights, x, x.ndim) + bias, weights)


def curved(seed, n_classes=4, d=6):
    """A smooth function, and a list of the points that it is asked about."""
    generator, asked = np.random.default_rng(seed), []
    first, second = generator.standard_normal((8, d)), generator.standard_normal((n_classes, 8))

    def function(x):
        asked.append(x)
        hidden = np.tanh(first @ x)
        return second @ hidden, second * (1 - hidden**2) @ first

    return function, asked


@pytest.mark.parametrize("penalty", [None, 1.0, 0.01])
@pytest.mark.parametrize("groups", [[0, 1, 2, 3, 4, 5], [0, 1, 1, 2, 0, 1]])
def test_the_box_solves_the_published_program(penalty, groups):
    slacks = []
    for seed in range(5):
        (function, asked), x = curved(seed), np.random.default_rng(seed).random(6)
        options = {"delta": 0.3, "data_range": (-0.3, 1.3), "noise": 0.02, "n_noisy": 3, "random_state": 0}
        found = explain(function, x, groups=groups, penalty=penalty, **options)
        A, b = reference.rows(function, x, np.array(asked[1:]) - x, groups)
        firsts = np.unique(groups, return_index=True)[1]
        box, upper = np.r_[found.down[firsts], found.up[firsts]], np.full(2 * len(firsts), 0.3)
        assert len(A) == 12
        assert (A @ box <= b + found.slack + 1e-12).all()
        if penalty is None:
            assert box.sum() == pytest.approx(reference.highs(A, b, upper).sum(), abs=1e-7)
        else:
            value = box.sum() - len(box) * 1.6 * penalty * found.slack
            assert value == pytest.approx(reference.soft_optimum(A, b, upper, 1.6 * penalty), abs=1e-7)
        assert_allclose(found.given_up, 0.6 - found.down - found.up, atol=2e-7)
        slacks.append(found.slack)
    assert any(slacks) == (penalty == 0.01)


def by_differences(model):
    """The model as a function, with no knowledge of its insides."""

    def scores(points):
        if hasattr(model, "decision_function"):
            return model.decision_function(points).reshape(len(points), -1)
        return np.log(model.predict_proba(points))

    return lambda x: (
        scores(x[None].copy())[0],
        (scores(x + 1e-6 * np.eye(4)) - scores(x - 1e-6 * np.eye(4))).T / 2e-6,
    )


def mlp(activation, sizes=(7, 5)):
    return MLPClassifier(sizes, activation=activation, max_iter=60, learning_rate_init=0.01, random_state=0)


MODELS = {
    "logistic": LogisticRegression(),
    "ridge": RidgeClassifier(fit_intercept=False),
    "linear svc": LinearSVC(),
    "lda": LinearDiscriminantAnalysis(),
    **{f"{name} mlp": mlp(name) for name in ("relu", "tanh", "logistic", "identity")},
    "affine": make_pipeline(
        StandardScaler(copy=False), "passthrough", PCA(3, whiten=True), LogisticRegression()
    ),
    "nested": make_pipeline(MinMaxScaler(), make_pipeline(PCA(3), mlp("tanh"))),
    "polynomial": make_pipeline(PolynomialFeatures(), StandardScaler(), mlp("tanh")),
    "columns": make_pipeline(make_column_transformer((StandardScaler(), [3, 0, 2])), LogisticRegression()),
    "selected": make_pipeline(
        SelectFromModel(DecisionTreeClassifier(random_state=0), threshold=0), LinearSVC()
    ),
    "search": GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2),
    "kernel": OneVsRestClassifier(SVC()),
    "qda": QuadraticDiscriminantAnalysis(),
    "bayes": GaussianNB(),
}


@pytest.mark.parametrize("binary", [False, True], ids=["three classes", "one score"])
@pytest.mark.parametrize("name", MODELS)
def test_estimators_agree_with_differences_of_their_output(name, binary):
    model, inputs = fitted(MODELS[name], binary), X[55::30]
    options = {"data_range": RANGE, "n_noisy": 2, "random_state": 0}
    found, expected = (explain(each, inputs, **options) for each in (model, by_differences(model)))
    assert_array_equal(found.label, model.predict(inputs.copy()))
    assert_allclose(found.scores, expected.scores, atol=1e-4)
    assert_allclose(found.slack, expected.slack, atol=1e-4)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("options", [{"delta": 1.5}, {"data_range": RANGE}, {"baseline": X.mean(axis=0)}])
@pytest.mark.parametrize("model", [LogisticRegression(), make_pipeline(StandardScaler(), LinearSVC())])
def test_every_corner_of_a_linear_models_hard_box_keeps_the_class(model, options, binary):
    model = fitted(model, binary)
    found = explain(model, X, penalty=None, **options)
    assert found.binding.any()
    assert not found.slack.any()
    sides = np.array(list(product([False, True], repeat=4)))[:, None]
    corners = np.where(sides, found.up, -found.down)
    assert (model.predict((X + corners).reshape(-1, 4)).reshape(16, -1) == found.label).all()
    beyond = model.predict((X + 1.001 * corners).reshape(-1, 4)).reshape(16, -1)
    assert (beyond != found.label).any(axis=0)[found.binding].all()


def test_an_input_on_the_boundary_can_only_move_away_from_it():
    for penalty in (np.inf, 1.0):
        found = explain(linear([2, -1, 0]), [1, 2, 3], delta=1, penalty=penalty, random_state=0)
        assert (found.label, found.slack, found.binding) == (0, 0, True)
        assert_allclose([found.down, found.up], [[1, 0, 1], [0, 1, 1]], atol=1e-12)
        assert found.scores[0] > found.scores[1] > found.scores[2] == 0


def test_a_box_in_which_nothing_binds_says_so():
    found = explain(linear([1, 1]), [[5, 5], [0.05, 0]], delta=0.1)
    assert_array_equal(found.binding, [False, True])
    assert_array_equal([found.scores[0], found.prices[0], found.down[0]], [[0, 0], [0, 0], [0.1, 0.1]])


def test_prices_break_the_ties():
    weights = np.random.default_rng(0).standard_normal(30)
    found = explain(linear(weights, 3), np.zeros(30), delta=1)
    assert len(np.unique(found.given_up.round(5))) == 3
    for scores in (found.scores, found.given_up):
        assert_array_equal(scores.argsort(), np.abs(weights).argsort())


def test_a_feature_that_only_has_room_to_move_does_not_rank_first():
    generator = np.random.default_rng(0)
    weights, rows = np.r_[5, 5, generator.uniform(-0.1, 0.1, 8)], generator.standard_normal((1000, 10))
    model = LogisticRegression().fit(rows, rows @ weights > 0)
    model.coef_, model.intercept_ = weights[None], np.zeros(1)
    found = explain(model, rows, data_range=(rows.min(axis=0), rows.max(axis=0)))
    assert np.mean(found.scores.argmax(axis=1) >= 2) <= 0.005 < np.mean(found.given_up.argmax(axis=1) >= 2)


def test_the_least_cap_holds():
    x, model = np.array([0.1, 0.5, 0.9, 1.2]), linear([1, 1, 1, 1], 99)
    found = explain(model, x, data_range=(0, 1), delta=0.6)
    assert_allclose([found.down, found.up], [[0.1, 0.5, 0.6, 0.6], [0.6, 0.5, 0.1, 0]])
    found = explain(model, x, baseline=[0.3, 0.5, 0, 1])
    assert_allclose([found.down, found.up], [[0, 0, 0.9, 0.2], [0.2, 0, 0, 0]])
    found = explain(linear([1, 1, 1, 1], -1.35), x, baseline=0, groups=list("aaaa"))
    assert_allclose(found.down, x / 2)


@pytest.mark.parametrize("name", ["delta", "baseline", "data_range"])
def test_the_units_do_not_matter(name):
    function, x = curved(0)[0], np.linspace(0, 1, 6)
    factors = np.geomspace(1e-12, 1e12, 6) if name == "data_range" else 1e-12
    found = []
    for unit in (1, factors):
        option = {"delta": 0.5 * unit, "baseline": 0.5 * unit, "data_range": (0 * unit, unit)}[name]

        def in_units(x, unit=unit):
            scores, jacobian = function(x / unit)
            return scores, jacobian / unit

        result = explain(in_units, x * unit, penalty=0.05, random_state=0, **{name: option})
        found.append([*result.down / unit, *result.scores / np.max(unit), result.slack])
    assert_allclose(*found, atol=1e-9)


def test_a_batch_gives_each_input_its_own_box():
    model, inputs = reference.digits()
    options = {"data_range": (0, 1), "random_state": 0}
    whole = explain(model, inputs[:100], **options)
    for row in (0, 99):
        alone = explain(reference.relu_network(model), inputs[row], **options)
        assert_allclose(alone.scores, whole.scores[row], atol=1e-9)
        assert alone.label == whole.label[row]
    assert explain(model, inputs[:1], **options).label.shape == (1,)
    assert explain(model, inputs[0].reshape(8, 8), patch_size=2, **options).scores.shape == (8, 8)


def test_masking_on_digits():
    model, inputs = reference.digits()
    found = explain(model, inputs, data_range=(0, 1), random_state=0)
    assert masking_curve(model, inputs, found, fill=0.5, random_state=0).mean <= 0.16


def test_the_masking_curve_against_a_loop():
    model, scores = fitted(DecisionTreeClassifier(random_state=0)), np.random.default_rng(0).random(X.shape)
    masked, expected = X.copy(), [0.0]
    for column in scores.argsort(axis=1).T:
        masked[np.arange(150), column] = X.mean(axis=0)[column]
        expected.append(np.mean(model.predict(masked) != model.predict(X)))
    curve = masking_curve(model, X, scores, fill=X.mean(axis=0))
    assert_allclose([curve.fractions, curve.changed], [np.arange(5) / 4, expected])
    assert curve.mean == pytest.approx(np.mean(expected))
    assert_allclose(masking_curve(model, X, scores, fill=X.mean(axis=0), n_steps=2).changed, expected[::2])


def test_equal_scores_are_masked_in_random_order():
    curve = masking_curve(linear([1, 0], -0.5), np.ones((400, 2)), 0, fill=0, random_state=0)
    assert_allclose(curve.changed, [0, 0.5, 1], atol=0.08)


def test_patches_of_channel_first_and_channel_last_images():
    generator = np.random.default_rng(0)
    weights, image = generator.standard_normal((4, 3, 10, 7)), generator.random((3, 10, 7))
    options = {"delta": 0.1, "n_noisy": 0}
    first = explain(linear(weights), image, patch_size=4, **options)
    last = explain(linear(np.moveaxis(weights, 1, 3)), np.moveaxis(image, 0, 2), patch_size=4, **options)
    assert_allclose(np.moveaxis(last.scores, 2, 0), first.scores, atol=1e-9)
    channel, row, column = np.indices(image.shape)
    by_hand = explain(linear(weights), image, groups=100 * channel + 10 * (row // 4) + column // 4, **options)
    assert_allclose(first.down, by_hand.down)
    assert_allclose(first.scores, np.broadcast_to(by_hand.scores.mean(axis=0), image.shape))
    assert first.to_xarray().scores.dims == ("axis_0", "axis_1", "axis_2")
    shared = explain(linear(weights), image, groups=row[0] // 4, **options)
    assert_array_equal(shared.down[0], shared.down[2])


def test_the_published_preset():
    generator = np.random.default_rng(0)
    model, image = linear(generator.standard_normal((25, 3, 16, 16))), generator.random((3, 16, 16))
    found = explain(model, image, preset="published", random_state=0)
    expected = explain(
        model,
        image,
        delta=0.1,
        data_range=(image - 0.5, image + 0.5),
        penalty=1e-4,
        patch_size=8,
        n_rivals=None,
    )
    assert_allclose(found.scores, expected.given_up, atol=1e-9)
    assert found.slack == pytest.approx(expected.slack)
    assert not found.approximate
    assert explain(model, image, preset="published", penalty=1.0, random_state=0).slack < found.slack


@pytest.mark.parametrize(
    ("n_classes", "n_rivals", "expected"), [(20, "auto", 19), (21, "auto", 10), (5, 2, 2), (3, 9, 2)]
)
def test_the_nearest_rivals_are_kept(n_classes, n_rivals, expected):
    """Class k catches up when feature k rises by k."""
    model = linear(np.eye(n_classes), -np.arange(n_classes))
    found = explain(model, np.zeros(n_classes), baseline=99, n_rivals=n_rivals, n_noisy=0)
    assert_array_equal(np.flatnonzero(found.up < 99), np.arange(1, expected + 1))
    assert found.approximate == (expected < n_classes - 1)


def test_memory_does_not_grow_with_copies_times_pixels():
    model, peaks = linear(np.random.default_rng(0).standard_normal((2, 256, 256))), []
    for n_noisy in (2, 2, 40):
        tracemalloc.start()
        explain(model, np.ones((256, 256)), delta=0.1, patch_size=32, n_noisy=n_noisy)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 8 * 256 * 256


def test_a_hard_box_that_cannot_exist():
    def peak(x):
        return np.array([1e-3 + x @ x]), 2 * x[None]

    with pytest.raises(InfeasibleError, match="finite penalty") as caught:
        explain(peak, [[5, 5], [0, 0]], delta=1, penalty=None, random_state=0)
    assert caught.value.witness == (1,)
    assert explain(peak, [0, 0], delta=1, random_state=0).slack > 0


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (DecisionTreeClassifier(), "is a tree"),
        (make_pipeline(StandardScaler(), RandomForestClassifier(2)), "made of trees"),
        (HistGradientBoostingClassifier(max_iter=1), "made of trees"),
        (VotingClassifier([("a", GaussianNB()), ("b", DecisionTreeClassifier())], voting="soft"), "a tree"),
        (KNeighborsClassifier(), "neighbours"),
        (SVC(kernel="linear"), "votes of pairs"),
    ],
)
def test_a_model_without_a_useful_gradient_is_refused(model, reason):
    with pytest.raises(TypeError, match=f"no useful gradient.*{reason}"):
        explain(fitted(model), X[0], delta=1)


def test_other_models_that_cannot_be_explained():
    class Cautious(LogisticRegression):
        def predict(self, X):
            return self.classes_[(self.predict_proba(X)[:, 1] > 0.99).astype(int)]

    threshold = fitted(Cautious(), binary=True)
    for model, error, message in [
        (linear(np.zeros((2, 4))), ValueError, "no useful gradient"),
        (LinearRegression().fit(X, y), TypeError, "must be a classifier"),
        (LogisticRegression(), NotFittedError, "not fitted"),
        (RidgeClassifier().fit(X, np.eye(3)[y]), TypeError, "several labels"),
        (RidgeClassifier().fit(X[:, :3], y), ValueError, "takes 3 features"),
        (threshold, ValueError, "largest score"),
        (lambda x: x, TypeError, r"\(scores, Jacobian\)"),
        (lambda x: (x[:2], np.ones((4, 2))), ValueError, r"must have shape \(2, 4\)"),
        (lambda x: (x, np.full((4, 4), np.nan)), ValueError, "Jacobian contains NaN"),
        ("model", TypeError, "model must be"),
    ]:
        with pytest.raises(error, match=message):
            explain(model, X[120:123], delta=1, batch=True)
    with pytest.raises(ValueError, match="delta, data_range or baseline"):
        explain(linear([1]), [1])


def test_tables_with_labels():
    frame = pd.DataFrame(X, columns=list("abcd")).rename(index=str)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame, NAMES[y])
    expected = explain(model, X[::50], data_range=RANGE)
    found = explain(model, frame[::50], data_range=(frame.min()[::-1], frame.max().to_dict()))
    pd.testing.assert_frame_equal(
        found.scores, pd.DataFrame(expected.scores, ["0", "50", "100"], list("abcd"))
    )
    assert found.label.to_dict() == {"0": "setosa", "50": "versicolor", "100": "virginica"}
    assert found.to_xarray().sizes == {"input": 3, "feature": 4}
    alone = explain(
        model,
        frame.iloc[50],
        data_range=frame.agg(["min", "max"]),
        groups=dict(zip("dcba", range(4), strict=True)),
    )
    assert_allclose(alone.scores, expected.scores[1], atol=1e-9)
    array = xr.DataArray(frame[::50], dims=["flower", "part"])
    baseline = array.mean("flower")
    assert_allclose(
        explain(model, array, baseline=baseline[::-1]).down,
        explain(model, X[::50], baseline=baseline.values).down,
    )
    curves = [
        masking_curve(model, frame[::50], scores, fill=frame.mean(), random_state=0).changed
        for scores in (found.scores.iloc[::-1, ::-1], expected.scores)
    ]
    assert_array_equal(*curves)
    with pytest.raises(ValueError, match="same order"):
        explain(model, frame[list("bacd")], delta=1)


def test_an_input_in_other_units_than_its_range_is_noticed():
    with pytest.warns(UserWarning, match="outside data_range"):
        explain(lambda x: (x.sum() - 1, np.ones(2)), [200, 90], data_range=(0, 1))


def test_n_iter_counts_each_inputs_simplex_iterations():
    weights = np.array([4.0, -0.5, 0.0])
    found = explain(
        lambda x: (weights @ x, weights), [[0.5, 1, 7], [9, 1, 7]], delta=1.0, n_noisy=0, penalty=None
    )
    assert (found.n_iter.tolist(), found.binding.tolist()) == ([1, 0], [True, False])


def test_a_group_is_scored_by_what_its_removal_costs():
    weights, groups = np.array([3, -3, 1, 1, 0.1, 0.1]), [0, 0, 1, 1, 2, 2]
    found = explain(linear(weights, -1), np.ones(6), baseline=0, groups=groups, random_state=0)
    assert found.prices[0] > found.prices[2]
    assert found.scores[2] > 2 * found.scores[0] > 2 * found.scores[4]
