import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.special import expit, log_expit, logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB

import nbopt
from asv_benches import fmeasure as benchmarks
from asv_benches._multilabel import train_and_test
from nbopt._impl.fmeasure.calibration import Calibration, calibrate
from nbopt.fmeasure import FMeasureClassifier, SmoothFClassifier, best_threshold, decode

generator = np.random.default_rng(0)
X = generator.standard_normal((2400, 5))
P = expit(X @ generator.standard_normal((5, 8)) * 0.6 - np.linspace(0, 5, 8))
Y = 1 * (generator.random(P.shape) < P)
train, test = slice(400), slice(400, None)


def test_class_weights_are_calibrated_away():
    estimator = LogisticRegression(class_weight="balanced")
    auto, trusting = (
        FMeasureClassifier(estimator, method=each).fit(X[train], Y[train]) for each in ("auto", "dta")
    )
    best = f1_score(Y[test], decode(P[test]).labels, average="samples", zero_division=0)
    assert trusting.score(X[test], Y[test]) + 0.05 < best - 0.03 < auto.score(X[test], Y[test])
    assert (auto.method_, auto.calibrated_, trusting.calibrated_) == ("dta", True, False)
    assert_array_equal(auto.predict_proba(X), trusting.predict_proba(X))
    assert not auto.set_params(method="dta").fit(X[train], Y[train]).calibrated_


def test_calibrated_probabilities_are_left_alone():
    model = FMeasureClassifier(LogisticRegression()).fit(X[train], Y[train])
    assert_array_equal(model.predict(X), decode(model.predict_proba(X)).labels)
    assert model.fit(X[:4], Y[:4]).method_ == "dta"


@pytest.mark.parametrize("average", ["samples", "macro", "micro"])
@pytest.mark.parametrize("estimator", [GaussianNB(), RidgeClassifier(class_weight="balanced")], ids=repr)
def test_a_rows_prediction_does_not_depend_on_its_batch(estimator, average):
    model = FMeasureClassifier(estimator, average=average).fit(X[train], Y[train], 1 + np.arange(400) % 3)
    assert_array_equal(np.vstack([model.predict(X[i : i + 1]) for i in range(20)]), model.predict(X)[:20])


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize("method", ["auto", "dta"])
def test_limits_are_on_each_row(method, average):
    model = FMeasureClassifier(GaussianNB(), method=method, average=average, min_labels=1, max_labels=2)
    assert set(model.fit(X[train], Y[train]).predict(X[test]).sum(axis=1)) == {1, 2}


def test_one_label_is_platt_scaling():
    scores, y = 3 * logit(P[:, 2]) + 1, Y[:, 2]
    found = calibrate(y[:, None] == 1, scores[:, None], np.ones(len(y)), False)
    expected = optimize.minimize(lambda w: -log_expit((2 * y - 1) * (w[0] * scores + w[1])).sum(), [0, 0]).x
    assert_allclose([found.slopes[0], found.intercepts[0]], expected, atol=5e-3)


@pytest.mark.parametrize("of_probabilities", [True, False])
def test_a_calibrated_cut_maps_back_to_the_scores(of_probabilities, tmp_path):
    model = FMeasureClassifier(SmoothFClassifier())
    model._calibration = Calibration(
        np.array([1e-3, 0.5, 2, 1e-3]), np.array([-9.0, 0, -3, 9]), of_probabilities
    )
    nbopt.save(model, tmp_path / "model")
    calibration, scores = nbopt.load(tmp_path / "model")._calibration, np.linspace(0, 1, 50)[:, None]
    assert_array_equal(scores >= calibration.thresholds(0.2), calibration.probabilities(scores) >= 0.2)


@pytest.mark.parametrize("names", [("ok", "fraud"), ("ham", "spam"), (2, 1), (3, 7)])
def test_the_rarer_class_is_positive(names):
    y, named = Y[train, 3], np.array(names)[Y[train, 3]]
    for model in (FMeasureClassifier(GaussianNB()), SmoothFClassifier()):
        found = clone(model).fit(X[train], named)
        assert found.pos_label_ == names[1]
        assert found.score(X[train], named) == pytest.approx(model.fit(X[train], y).score(X[train], y))
    prefit = FMeasureClassifier(GaussianNB().fit(X[train], named), cv="prefit")
    assert prefit.fit(X[train], named).pos_label_ == names[1]
    assert best_threshold(named, P[train, 3]).f == best_threshold(y, P[train, 3]).f
    with pytest.raises(ValueError, match=r"the rarer one, but scores are lower.*pos_label"):
        best_threshold(named, 1 - P[train, 3])


@pytest.mark.parametrize("names", [(1, 0), (1, -1), (True, False), (1.0, 0.0)])
def test_one_is_positive_even_where_it_is_common(names):
    assert SmoothFClassifier().fit(X[train], np.array(names)[Y[train, 3]]).pos_label_ == 1


@pytest.mark.parametrize(
    ("name", "kind"), [("enron", "weighted"), ("medical", "bayes"), ("emotions", "plain")]
)
def test_auto_is_never_much_below_the_bare_classifier_or_a_threshold(name, kind):
    assert benchmarks.shortfalls(name, kind, 1).max() <= 0.02


def test_rare_labels_are_not_overfitted():
    table, held_out = train_and_test("medical")
    model = FMeasureClassifier(LogisticRegression(C=10), average="macro").fit(*table)
    assert model.score(*held_out) > 0.37  # the empirical thresholds give 0.336, and DTA on the batch 0.383
