"""Decision thresholds, categorical columns, and steps that differences cannot see through."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from nbopt.fmeasure import FMeasureClassifier
from nbopt.invariance import explain, masking_curve

generator = np.random.default_rng(0)
X = generator.standard_normal((400, 3))
y = np.where(X @ [2, 1, 0] + generator.logistic(size=400) > 2, "fraud", "ok")
scaled = make_pipeline(StandardScaler(), LogisticRegression())


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.9),
        FixedThresholdClassifier(scaled, threshold=0.2, pos_label="fraud"),
        FixedThresholdClassifier(LinearSVC(), threshold=0.7, pos_label="fraud"),
        FixedThresholdClassifier(scaled, threshold=-1.0, response_method="decision_function"),
        FixedThresholdClassifier(SGDClassifier("log_loss", alpha=0.1, random_state=0), threshold=0.8),
        make_pipeline(StandardScaler(), FixedThresholdClassifier(LogisticRegression(), threshold=0.3)),
        TunedThresholdClassifierCV(scaled),
        TunedThresholdClassifierCV(scaled, scoring=make_scorer(f1_score, pos_label="fraud")),
        FMeasureClassifier(scaled, beta=3, method="threshold", pos_label="fraud"),
        FMeasureClassifier(LinearSVC(), beta=3, pos_label="ok"),
    ],
)
def test_the_box_ends_at_the_boundary_that_predict_uses(model):
    model, rows = model.fit(X, y), X[:30]
    found = explain(model, rows, delta=5.0, penalty=None, n_noisy=0)
    assert_array_equal(found.label, model.predict(rows))
    corners = np.where(np.array(list(product([False, True], repeat=3)))[:, None], found.up, -found.down)
    inside, outside = (
        model.predict((rows + reach * corners).reshape(-1, 3)).reshape(8, -1) == found.label
        for reach in (0.9999, 1.0001)
    )
    assert inside.all()
    assert not outside.all(axis=0).any()


def test_a_threshold_on_naive_bayes():
    model = FixedThresholdClassifier(GaussianNB(), threshold=0.95).fit(X, y)
    assert_array_equal(explain(model, X[:30], delta=1.0).label, model.predict(X[:30]))


def test_a_decision_that_depends_on_the_batch_is_refused():
    with pytest.raises(TypeError, match=r'depends on the other rows.*method="threshold"'):
        explain(FMeasureClassifier(scaled, method="dta").fit(X, y), X[:5], delta=1.0)


def shops(strings):
    """The class depends on the region alone, and not on the colour or the two numbers."""
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    frame["region"], frame["colour"] = np.arange(400) % 4, np.arange(400) // 4 % 3
    labels = frame["region"] == 3
    if strings:
        frame["region"] = np.array(["east", "north", "south", "west"])[frame["region"]]
        frame["colour"] = pd.Categorical(np.array(["red", "green", "blue"])[frame["colour"]])
    return frame, labels


def encoding(*steps, columns=("region", "colour")):
    columns = columns if isinstance(columns, slice) else list(columns)
    return make_column_transformer((make_pipeline(*steps), columns), remainder="passthrough")


ENCODED = [
    make_pipeline(encoding(OneHotEncoder(handle_unknown="ignore")), LogisticRegression()),
    make_pipeline(encoding(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), LinearSVC()),
    make_pipeline(encoding(OneHotEncoder(drop="first"), columns=slice(2, 4)), LogisticRegression()),
    CalibratedClassifierCV(make_pipeline(encoding(OneHotEncoder()), LinearSVC()), cv=2),
]


@pytest.mark.parametrize("strings", [False, True])
@pytest.mark.parametrize("model", ENCODED)
def test_a_categorical_column_is_scored_by_its_categories(model, strings):
    frame, labels = shops(strings)
    model, numbers = model.fit(frame, labels), frame.select_dtypes("number")
    found = explain(model, frame[:4], data_range=(numbers.min(), numbers.max()), n_noisy=1, random_state=0)
    assert found.scores.idxmax(axis=1).tolist() == ["region"] * 4
    assert found.scores["region"].min() > 100 * found.scores.drop(columns="region").max(axis=None)
    assert found.label.tolist() == [False, False, False, True]
    if not strings:  # the lower regions are of the same class, for all but the last row
        assert (found.down["region"].tolist(), found.up["region"].tolist()) == ([0, 1, 2, 0], [0] * 4)
        assert (found.down["colour"] + found.up["colour"]).tolist() == [2] * 4


def test_strings_in_any_container_and_as_a_baseline_or_a_fill():
    frame, labels = shops(True)
    model = make_pipeline(
        encoding(OneHotEncoder(handle_unknown="ignore"), columns=[2, 3]), LogisticRegression()
    )
    options = {"delta": 1.0, "n_noisy": 0}
    expected = explain(model.fit(frame, labels), frame[:4], **options).scores.to_numpy()
    assert_allclose(explain(model, frame.iloc[1], **options).scores, expected[1])
    assert_allclose(explain(model, pl.DataFrame(frame[:4].to_dict("list")), **options).scores, expected)
    assert explain(model, frame[:1].assign(region="abroad"), **options).scores["region"].item() > 0
    towards = explain(model, frame[:4], baseline={"a": 0, "b": 0, "region": "north"}, n_noisy=0)
    assert towards.binding.tolist() == [False, False, False, True]
    curve = masking_curve(model, frame[:4], expected, fill=[0, 0, "west", "red"])
    assert_allclose(curve.changed, [0, 0, 0, 0, 0.75])
    with pytest.raises(ValueError, match="fill must have a string"):
        masking_curve(model, frame[:4], expected, fill=0)
    cells = frame.to_numpy()
    assert_allclose(explain(model.fit(cells, labels), cells[:4].tolist(), **options).scores, expected)


def test_only_categories_need_no_limits():
    frame, labels = shops(True)
    frame = frame[["region", "colour"]]
    found = explain(make_pipeline(OrdinalEncoder(), LogisticRegression()).fit(frame, labels), frame[2:4])
    assert found.scores.idxmax(axis=1).tolist() == ["region"] * 2


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Binarizer(), "Binarizer is a set of bins"),
        (FunctionTransformer(np.round), "ColumnTransformer is piecewise constant"),
        (make_pipeline(FunctionTransformer(np.sign), OneHotEncoder()), "OneHotEncoder takes computed values"),
    ],
)
def test_a_step_that_differences_cannot_see_through_is_refused(step, message):
    model = make_pipeline(encoding(step, columns=[0]), LogisticRegression()).fit(X, y)
    with pytest.raises(TypeError, match=f"no useful gradient.*{message}"):
        explain(model, X[:3], data_range=(-3, 3))


@pytest.mark.parametrize(
    "step", [SplineTransformer(9), MinMaxScaler(clip=True), QuantileTransformer(n_quantiles=50)]
)
def test_steps_that_are_flat_only_in_places_are_explained(step):
    model = make_pipeline(step, LogisticRegression()).fit(X, y)
    assert explain(model, X[:20], data_range=(-9, 9), n_noisy=0).scores.mean(axis=0).argmin() == 2
