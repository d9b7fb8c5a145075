"""The parts of a scikit-learn model: its steps, its decision threshold, and what it does with columns."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
# Where a fitted meta-estimator keeps the classifiers whose output reaches its own.
_MEMBERS = "estimator_", "estimators_", "final_estimator_", "calibrated_classifiers_", "estimator"


class Threshold(NamedTuple):
    """A binary classifier predicts `positive` where that class's `response` is at least `value`."""

    response: str
    value: float
    positive: Any


def bases(value: Any) -> set[str]:
    return {base.__name__ for base in type(value).__mro__}


def unwrap(model: Any) -> tuple[list[Any], Threshold | None]:
    """The transformers and then the classifier, out of any pipelines, searches and threshold wrappers."""
    if isinstance(model, Pipeline):
        parts = [unwrap(step) for _, step in model.steps if step not in (None, "passthrough")]
        return [step for steps, _ in parts for step in steps], parts[-1][1] if parts else None
    if "FrozenEstimator" in bases(model):
        return unwrap(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if found := _thresholded(model):
        return unwrap(found[0])[0], found[1]
    return [model], None


def _thresholded(model: Any) -> tuple[Any, Threshold] | None:
    if "FMeasureClassifier" in bases(model) and model.pos_label_ is not None and model.estimators_:
        inner, response, positive = model.estimators_[0], "auto", model.pos_label_
        value = getattr(model, "threshold_", np.nan)
    elif "FixedThresholdClassifier" in bases(model):
        inner = getattr(model, "estimator_", model.estimator)
        response, value, positive = model.response_method, model.threshold, model.pos_label
    elif "TunedThresholdClassifierCV" in bases(model):
        inner, response, value = model.estimator_, model.response_method, model.best_threshold_
        positive = _scorers_positive(model)
    else:
        return None
    if response == "auto":
        response = "predict_proba" if hasattr(inner, "predict_proba") else "decision_function"
    value = 0.5 * (response == "predict_proba") if isinstance(value, str) else float(value)
    return inner, Threshold(response, value, inner.classes_[1] if positive is None else positive)


def _scorers_positive(model: Any) -> Any:
    """scikit-learn keeps a tuned threshold's class only in its scorer. It is checked against `predict`."""
    return getattr(getattr(model, "_curve_scorer", None), "_get_pos_label", lambda: None)()


def _members(model: Any) -> list[Any]:
    found: list[Any] = []
    for name in _MEMBERS:
        value = vars(model).get(name) if hasattr(model, "__dict__") else None
        if value is not None and not (name == "estimator" and found):  # otherwise it is an unfitted template
            found += list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    return found


def parts_of(model: Any) -> Iterator[Any]:
    """The estimators whose output reaches the scores. A selector's own model only picks columns."""
    for step in unwrap(model)[0]:
        if not hasattr(step, "get_support"):
            yield step
            branches = getattr(step, "transformers_", None) or getattr(step, "transformer_list", [])
            for inner in [*(branch[1] for branch in branches), *_members(step)]:
                yield from parts_of(inner)


class ColumnUse:
    """What a fitted model does with the columns of its input.

    Attributes
    ----------
    categories : the values that an encoder knows, by the column's place.
    as_numbers : the columns that reach any other step.
    hidden : the encoders whose input is computed from the columns, and is not the columns themselves.
    """

    def __init__(self, model: Any, n_columns: int) -> None:
        self.categories: dict[int, list[Any]] = {}
        self.as_numbers: set[int] = set()
        self.hidden: list[Any] = []
        self._follow(model, list(range(n_columns)))

    def _follow(self, model: Any, columns: list[int | None] | None) -> list[int | None] | None:
        """`columns` has the input column that each of the step's holds, or None for a computed one."""
        for step in [] if model == "passthrough" else unwrap(model)[0]:
            columns = self._follow_step(step, columns)
        return columns

    def _follow_step(self, step: Any, columns: list[int | None] | None) -> list[int | None] | None:
        if columns is not None and getattr(step, "n_features_in_", len(columns)) != len(columns):
            columns = None
        if isinstance(step, ColumnTransformer):
            output: list[int | None] = []
            for name, inner, chosen in step.transformers_:
                places, width = _places(step, chosen), len(range(2**62)[step.output_indices_[name]])
                if inner != "drop" and places:
                    passed = self._follow(inner, columns and [columns[k] for k in places])
                    output += passed if passed and len(passed) == width else [None] * width
            return output
        if bases(step) & _ENCODERS:
            if columns is None or None in columns:
                self.hidden.append(step)
            for column, values in zip(columns or [], step.categories_, strict=False):
                if column is not None:
                    self.categories.setdefault(column, []).extend(values.tolist())
        elif "SimpleImputer" in bases(step) or ("FunctionTransformer" in bases(step) and step.func is None):
            n_indicators = len(getattr(getattr(step, "indicator_", None), "features_", ()))
            return columns and columns + [None] * n_indicators
        elif isinstance(step, FeatureUnion):
            for _, inner in step.transformer_list:
                self._follow("passthrough" if inner == "drop" else inner, columns)
        elif not hasattr(step, "get_support") and (members := _members(step)):
            for inner in members:
                self._follow(inner, columns)
        elif isinstance(step, BaseEstimator):
            self.as_numbers.update(column for column in columns or [] if column is not None)
        return None


def _places(step: Any, chosen: Any) -> list[int]:
    """The positions of a column transformer's choice of names, positions, a slice or a mask."""
    import pandas

    places = pandas.Series(range(step.n_features_in_), getattr(step, "feature_names_in_", None))
    keys = [chosen.start, chosen.stop] if isinstance(chosen, slice) else np.ravel(chosen).tolist()
    indexer = places.loc if any(isinstance(key, str) for key in keys) else places.iloc
    return list(indexer[chosen if isinstance(chosen, slice) else keys])
