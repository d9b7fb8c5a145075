from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, fbeta_score
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import nbopt
from asv_benches import fmeasure as benchmarks
from nbopt.fmeasure import FMeasureClassifier, SmoothFClassifier, best_threshold, decode
from tests.reference import fmeasure as reference

generator = np.random.default_rng(0)
X = generator.standard_normal((150, 4))
Y = 1 * (X[:, :3] + generator.standard_normal((150, 3)) > [1.2, 0.5, 0])
y = Y[:, 0]


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()], ids=repr)
def test_the_threshold_is_the_best_on_pooled_out_of_fold_scores(estimator):
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    scores = cross_val_predict(estimator, X, y, method=method).reshape(len(y), -1)[:, -1]
    model, expected = FMeasureClassifier(estimator, beta=2).fit(X, y), best_threshold(y, scores, beta=2)
    assert (model.method_, model.threshold_) == ("threshold", pytest.approx(expected.threshold))
    assert model.best_score_ == pytest.approx(expected.f)
    final = getattr(clone(estimator).fit(X, y), method)(X).reshape(len(y), -1)[:, -1]
    assert_array_equal(model.predict(X), final >= expected.threshold)
    assert model.score(X, y) == pytest.approx(fbeta_score(y, model.predict(X), beta=2))


@pytest.mark.parametrize("average", ["samples", "macro", "micro"])
@pytest.mark.parametrize("zero_division", [0, 1])
def test_prefit_thresholds_beat_every_other(average, zero_division):
    fitted, weights = MultiOutputClassifier(GaussianNB()).fit(X[25:], Y[25:]), 1 + np.arange(25) % 3
    options = {"average": average, "zero_division": zero_division}
    model = FMeasureClassifier(fitted, method="threshold", cv="prefit", **options).fit(
        X[:25], Y[:25], weights
    )
    p, found = model.predict_proba(X[:25]), model.score(X[:25], Y[:25], weights)
    assert found == pytest.approx(f1_score(Y[:25], model.predict(X[:25]), sample_weight=weights, **options))
    assert found == pytest.approx(model.best_score_)
    shared = max(f1_score(Y[:25], p >= cut, sample_weight=weights, **options) for cut in p.ravel())
    assert found >= shared if average == "macro" else found == pytest.approx(shared)
    assert model.estimators_ == [fitted]


@pytest.mark.parametrize("average", ["samples", "macro", "micro"])
def test_dta_decodes_the_probabilities(average):
    p = np.column_stack([LogisticRegression().fit(X, column).predict_proba(X)[:, 1] for column in Y.T])
    model = FMeasureClassifier(LogisticRegression(), method="dta", average=average, beta=0.5).fit(X, Y)
    assert_array_equal(model.predict(X), decode(p, average=average, beta=0.5).labels)
    assert_array_equal(model.fit(X, y).predict(X), decode(p[:, 0], beta=0.5).labels)


def test_auto_is_dta_only_for_rows_with_probabilities():
    for estimator, average, target, expected in [
        (GaussianNB(), "samples", Y, "dta"),
        (GaussianNB(), "samples", y, "threshold"),
        (GaussianNB(), "macro", Y, "threshold"),
        (RidgeClassifier(), "samples", Y, "threshold"),
    ]:
        assert FMeasureClassifier(estimator, average=average).fit(X, target).method_ == expected
    limited = FMeasureClassifier(GaussianNB(), min_labels=2, max_labels=2).fit(X, Y)
    assert set(limited.predict(X).sum(axis=1)) == {2}


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LinearSVC(),
        RidgeClassifier(),
        OneVsRestClassifier(GaussianNB()),
        MultiOutputClassifier(GaussianNB()),
        ClassifierChain(GaussianNB()),
        RandomForestClassifier(5, max_depth=3, random_state=0),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 0.1]}, cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.parametrize("average", ["samples", "macro"])
def test_labels_that_never_vary(estimator, average):
    for varying in (Y, Y[:, 2:]):
        target = np.c_[np.zeros(150), np.ones(150), varying]
        predicted = FMeasureClassifier(estimator, average=average, cv=2).fit(X, target).predict(X)
        assert_array_equal(predicted[:, :2], target[:, :2])
        assert f1_score(target[:, -1], predicted[:, -1]) > 0.6


@pytest.mark.parametrize("method", ["threshold", "dta"])
def test_a_class_that_is_missing_from_training_or_from_a_fold(method):
    model, lone = FMeasureClassifier(LogisticRegression(), method=method), 1 * (X[:, 0] == X[:, 0].max())
    for constant in (0, 1, -1, True, False, "ham"):
        assert set(model.fit(X, [constant] * 150).predict(X).tolist()) == {constant}
        assert set(SmoothFClassifier().fit(X, [constant] * 150).predict(X).tolist()) == {constant}
    assert model.fit(X, lone).predict(X).sum() < 20
    assert model.fit(X, 1 - lone).predict(X).sum() > 140
    predicted = model.set_params(average="macro").fit(X, np.c_[lone, 1 - lone, y]).predict(X)
    assert predicted[:, 0].sum() < 20 < 140 < predicted[:, 1].sum()


@pytest.mark.parametrize(
    "model",
    [FMeasureClassifier(GaussianNB()), FMeasureClassifier(RidgeClassifier()), SmoothFClassifier()],
    ids=["probabilities", "margins", "smooth"],
)
def test_classes_with_any_names(model):
    expected = clone(model).fit(X, y).predict(X)
    for negative, positive in [(-1, 1), (False, True), ("ok", "fault"), ("a", "b"), (1, 0)]:
        target = pd.Series([negative, positive])[y]
        found = clone(model).set_params(pos_label=positive).fit(X, target)
        assert found.predict(X).tolist() == [[negative, positive][k] for k in expected]
        assert found.score(X, target) == pytest.approx(f1_score(y, expected))
        if hasattr(found, "decision_function"):
            assert_array_equal(found.classes_[1 * (found.decision_function(X) > 0)], found.predict(X))


def test_label_matrices_in_any_coding():
    model = FMeasureClassifier(GaussianNB())
    expected = model.fit(X, Y).predict(X)
    for target in (Y == 1, 2 * Y - 1, sparse.csr_matrix(Y), pd.DataFrame(Y), Y.tolist()):
        assert_array_equal(model.fit(X, target).predict(X), expected)
        assert model.score(X, target) == pytest.approx(
            f1_score(Y, expected, average="samples", zero_division=0)
        )


def test_pipelines_and_grid_searches():
    texts = [" ".join(["hot"] * a + ["wet"] * b + ["day"] * (1 + c)) for a, b, c in Y]
    inner = FMeasureClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression()), cv=2)
    outer = make_pipeline(TfidfVectorizer(), FMeasureClassifier(LogisticRegression(), cv=2, zero_division=1))
    for model, name, target in [
        (inner, "estimator__logisticregression__C", y),
        (outer, "fmeasureclassifier__estimator__C", Y[:, :2]),
    ]:
        assert GridSearchCV(model, {name: [1e-3, 100]}, cv=2).fit(texts, target).best_score_ > 0.99


def test_weights_reach_a_pipelines_last_step():
    weights = 1 + 4 * y
    expected = FMeasureClassifier(GaussianNB()).fit(X, y, weights).predict_proba(X)
    piped = FMeasureClassifier(make_pipeline(StandardScaler(), GaussianNB())).fit(X, y, weights)
    assert_allclose(piped.predict_proba(X), expected, atol=1e-6)


def test_splitters_that_take_groups_or_leave_rows_out():
    for cv, groups in [(GroupKFold(3), np.arange(150) // 10), (TimeSeriesSplit(3), None)]:
        splits = list(cv.split(X, y, groups))
        scores = np.concatenate([GaussianNB().fit(X[a], y[a]).predict_proba(X[b])[:, 1] for a, b in splits])
        expected = best_threshold(np.concatenate([y[b] for _, b in splits]), scores).threshold
        assert FMeasureClassifier(GaussianNB(), cv=cv).fit(X, y, groups=groups).threshold_ == expected
        assert FMeasureClassifier(GaussianNB(), cv=splits).fit(X, y).threshold_ == expected


def test_mistakes_are_named(tmp_path):
    for model, target, message in [
        (FMeasureClassifier(LinearSVC(), method="dta"), y, "needs an estimator with predict_proba"),
        (FMeasureClassifier(LinearRegression()), y, "estimator must be a classifier"),
        (FMeasureClassifier(GaussianNB()), Y.sum(axis=1), "Only binary"),
        (FMeasureClassifier(GaussianNB(), max_labels=1), y, "need method='dta'"),
        (FMeasureClassifier(GaussianNB().fit(X, y), cv="prefit"), Y, "y has 3 labels"),
        (FMeasureClassifier(GaussianNB().fit(X, y), cv="prefit"), y + 1, "the estimator has"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(X, target)
    with pytest.raises(NotFittedError, match="prefit"):
        FMeasureClassifier(GaussianNB(), cv="prefit").fit(X, y)
    with pytest.raises(TypeError, match=r"model\.estimator is a GaussianNB"):
        nbopt.save(FMeasureClassifier(GaussianNB()).fit(X, y), tmp_path / "model")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("beta", [0.5, 2])
def test_smoothed_f_reaches_the_maximum_next_to_logistic_regression(beta, convert):
    table, weights = X * [1, 30, 0.1, 1] + [0, 0, 0, 50], 1 + np.arange(150) % 3
    start = LogisticRegression(max_iter=1000).fit(table, y, weights)
    arguments = (table, y, weights, beta, 1 / weights.sum())
    expected = optimize.minimize(
        lambda w: -reference.smoothed_f(w, *arguments), np.append(start.coef_, start.intercept_), tol=1e-9
    )
    model = SmoothFClassifier(beta=beta).fit(convert(table), y, weights)
    assert model.objective_ == pytest.approx(
        reference.smoothed_f(np.append(model.coef_, model.intercept_), *arguments)
    )
    assert model.objective_ >= -expected.fun - 1e-6
    assert SmoothFClassifier(fit_intercept=False).fit(convert(table), y).intercept_ == 0


@pytest.mark.parametrize("change", benchmarks.MIXTURES)
def test_f1_on_mixtures_of_gaussians(change):
    found, (_, expected, deviation) = benchmarks.mixture_f1(change, 8), benchmarks.MIXTURES[change]
    assert_allclose((found - expected) / deviation, 0, atol=3.5 * np.sqrt(1 / 8 + 1 / 20))


@pytest.mark.parametrize("name", ["emotions", "scene", "yeast", "medical"])
def test_f1_on_real_data(name):
    assert_allclose(benchmarks.real_f1(name, 1), benchmarks.REAL[name], atol=0.01)


@pytest.mark.parametrize("name", ["smooth", "threshold", "rows"])
def test_files_of_earlier_releases_open(name):
    model = nbopt.load(Path(__file__).parents[1] / "core" / "stored" / f"fmeasure-{name}.nbopt")
    assert_array_equal(model.predict(X), model.predictions_when_saved_)


def test_score_refuses_labels_in_another_order():
    frame = pd.DataFrame(Y, columns=list("abc"))
    model = FMeasureClassifier(LogisticRegression()).fit(X, frame)
    assert model.score(X, frame) == model.score(X, Y)
    with pytest.raises(ValueError, match="y must have the columns"):
        model.score(X, frame[list("cba")])


def test_published_is_the_decision_theoretic_approach():
    model = FMeasureClassifier(LogisticRegression(), method="published").fit(X, Y[:, 0])
    assert model.method_ == "dta"
    assert_array_equal(model.predict(X), decode(model.predict_proba(X)[:, 1]).labels)
    with pytest.raises(ValueError, match="method='published' needs an estimator with predict_proba"):
        FMeasureClassifier(LinearSVC(), method="published").fit(X, Y)


def test_threads_change_no_prediction_of_a_decoding_classifier():
    model, rows = FMeasureClassifier(LogisticRegression(), n_jobs=1).fit(X, Y), np.tile(X, (14, 1))
    assert_array_equal(model.predict(rows), model.set_params(n_jobs=2).predict(rows))
