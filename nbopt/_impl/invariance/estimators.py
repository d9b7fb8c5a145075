"""scikit-learn classifiers and pipelines.

A linear model or an MLP is differentiated exactly, with any affine steps before it folded into its first
layer. Anything else is differentiated by central differences.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from nbopt._core.threads import use_threads
from nbopt._impl.invariance.models import (
    BATCH_ENTRIES,
    Margins,
    ModelAdapter,
    as_two_class,
    checked_scores,
    class_margins,
    in_batches,
    margins_by_point,
)
from nbopt._types import Array, Floats, Indices

# Each activation, and its derivative in terms of its value.
_ACTIVATIONS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Any]]] = {
    "identity": (lambda z: z, np.ones_like),
    "logistic": (expit, lambda h: h * (1 - h)),
    "relu": (lambda z: np.maximum(z, 0), lambda h: h > 0),
    "tanh": (np.tanh, lambda h: 1 - h * h),
}
_AFFINE = {
    "IncrementalPCA",
    "MaxAbsScaler",
    "MinMaxScaler",
    "PCA",
    "RobustScaler",
    "SelectKBest",
    "StandardScaler",
    "TruncatedSVD",
    "VarianceThreshold",
}
# Classes, or their bases, whose output is piecewise constant, with the reason for the error message.
_PIECEWISE_CONSTANT = {
    "BaseDecisionTree": "a tree",
    "BaseForest": "made of trees",
    "BaseGradientBoosting": "made of trees",
    "BaseHistGradientBoosting": "made of trees",
    "CatBoost": "made of trees",
    "LGBMModel": "made of trees",
    "XGBModel": "made of trees",
    "KNeighborsClassifier": "a vote of neighbours",
    "RadiusNeighborsClassifier": "a vote of neighbours",
    "KBinsDiscretizer": "a set of bins",
}


class Network(NamedTuple):
    """Dense layers. A linear model has one."""

    weights: list[Floats]
    biases: list[Floats]
    activation: str = "identity"

    def layers(self, points: Floats) -> list[Floats]:
        """The hidden layers' values, and then the scores."""
        values = [points @ self.weights[0] + self.biases[0]]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            values[-1] = _ACTIVATIONS[self.activation][0](values[-1])
            values.append(values[-1] @ weight + bias)
        return values

    def margins(self, points: Floats, labels: Indices, rivals: Indices) -> Margins:
        with use_threads(1):
            *hidden, scores = self.layers(points)
        slopes, last = [_ACTIVATIONS[self.activation][1](values) for values in hidden], self.weights[-1].T
        for rival in rivals.T:
            gradient = last[labels] - last[rival]
            with use_threads(1):
                for weight, slope in zip(self.weights[-2::-1], slopes[::-1], strict=True):
                    gradient = (gradient * slope) @ weight.T
            yield class_margins(scores, labels, rival), gradient


class SklearnAdapter(ModelAdapter):
    def __init__(self, model: Any, columns: Any) -> None:
        if not is_classifier(model):
            raise TypeError(f"model must be a classifier; got {type(model).__name__}")
        check_is_fitted(model)
        self.model, self.names = model, getattr(model, "feature_names_in_", None)
        if self.names is not None and columns is not None and list(columns) != list(self.names):
            raise ValueError("The columns must be those that model was fitted on, in the same order")
        *self.transformers, self.classifier = _steps(model)
        self.network: Network | None = None
        self.is_folded = False

    def is_one_input(self, x: Floats) -> bool:
        n_features = getattr(self.model, "n_features_in_", x.shape[-1])
        return x.size == n_features != math.prod(x.shape[1:])

    def check_inputs(self, inputs: Floats, name: str) -> None:
        if inputs.shape[1] != getattr(self.model, "n_features_in_", inputs.shape[1]):
            raise ValueError(
                f"model takes {self.model.n_features_in_} features, but an input in {name} has shape "
                f"{self.shape}"
            )

    def predict(self, points: Floats) -> Array:
        return self.model.predict(self._table(points))

    def prepare(self, inputs: Floats) -> None:
        _require_smooth(self.model)
        predicted = self.predict(inputs)
        if predicted.ndim != 1:
            raise TypeError("model predicts several labels for an input; explain needs one class")
        self.classes, self.network = np.asarray(self.model.classes_), self._network()
        if self.network is not None and all(map(_is_affine, self.transformers)):
            self._fold(self.network, inputs[0])
        scores = in_batches(self.scores, inputs)
        predicted_scores = (
            (scores * (predicted[:, None] == self.classes)).sum(axis=1)
            if scores.shape[1] == len(self.classes)
            else -np.inf
        )
        if np.any(predicted_scores < scores.max(axis=1) - 1e-5 * (1 + np.abs(scores).max(axis=1))):
            raise ValueError(
                "model does not predict the class with the largest score, so its scores cannot explain it. "
                "Pass a function that gives (scores, Jacobian)"
            )

    def scores(self, points: Floats) -> Floats:
        if self.network is not None:
            features = points if self.is_folded else self._features(points)
            with use_threads(1):
                return checked_scores(self.network.layers(features)[-1], len(points))
        for name in ("decision_function", "predict_joint_log_proba"):
            if hasattr(self.classifier, name):
                return checked_scores(getattr(self.classifier, name)(self._transformed(points)), len(points))
        if not hasattr(self.classifier, "predict_proba"):
            raise TypeError(f"{type(self.classifier).__name__} has no scores to differentiate, only classes")
        probabilities = checked_scores(self.classifier.predict_proba(self._transformed(points)), len(points))
        return np.log(np.maximum(probabilities, 1e-300))

    def margins(self, points: Floats, labels: Indices, rivals: Indices, steps: Floats) -> Margins:
        if self.network is not None and self.is_folded:
            return self.network.margins(points, labels, rivals)
        scores = self.scores(points)

        def linearise(point: int) -> tuple[Floats, Floats]:
            return scores[point], _central_differences(self.scores, points[point], steps[point]).T

        return margins_by_point(linearise, labels, rivals)

    def _table(self, points: Floats) -> Any:
        if self.names is None:
            return points.copy()  # a step with copy=False works in place
        import pandas

        return pandas.DataFrame(points, columns=self.names, copy=True)

    def _transformed(self, points: Floats) -> Any:
        table = self._table(points)
        for step in self.transformers:
            table = step.transform(table)
        return table

    def _features(self, points: Floats) -> Floats:
        return _dense(self._transformed(points))

    def _network(self) -> Network | None:
        classifier = self.classifier
        if any(base.__name__ == "MLPClassifier" for base in type(classifier).__mro__):
            weights, biases, activation = classifier.coefs_, classifier.intercepts_, classifier.activation
        elif all(hasattr(classifier, name) for name in ("coef_", "intercept_", "decision_function")):
            weights, activation = [np.atleast_2d(_dense(classifier.coef_)).T], "identity"
            biases = [np.broadcast_to(np.ravel(classifier.intercept_), weights[0].shape[1:])]
        else:
            return None
        weights, biases = list(map(_dense, weights)), list(map(_dense, biases))
        weights[-1], biases[-1] = as_two_class(weights[-1]), as_two_class(biases[-1][None])[0]
        return Network(weights, biases, activation)

    def _fold(self, network: Network, origin: Floats) -> None:
        """Fold the affine transformers into the first layer.

        Their matrix is found by finite differences. Those are exact for an affine map at any step, so a huge
        step is used to avoid cancellation.
        """
        self.is_folded, self.is_linear = True, len(network.weights) == 1
        if self.transformers:
            first, steps = network.weights[0], np.full(len(origin), 2.0**30 * (np.abs(origin).max() or 1))
            network.weights[0] = _central_differences(
                lambda points: self._features(points) @ first, origin, steps
            )
            network.biases[0] = (
                network.biases[0] + self._features(origin[None])[0] @ first - origin @ network.weights[0]
            )


def _dense(values: Any) -> Floats:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)


def _central_differences(function: Callable[[Floats], Floats], point: Floats, steps: Floats) -> Floats:
    """The transposed Jacobian, by central differences."""
    size, slopes = max(8 * BATCH_ENTRIES // len(point), 1), []
    for start in range(0, len(point), size):
        moves = np.eye(min(size, len(point) - start), len(point), start) * steps
        above, below = point + moves, point - moves
        higher, lower = np.split(function(np.vstack([above, below])), 2)
        slopes.append((higher - lower) / (above - below).sum(axis=1, keepdims=True))
    return np.vstack(slopes)


def _steps(model: Any) -> list[Any]:
    """The transformers and then the classifier, out of any pipelines and searches."""
    if isinstance(model, Pipeline):
        return [
            inner for _, step in model.steps if step not in (None, "passthrough") for inner in _steps(step)
        ]
    return _steps(model.best_estimator_) if hasattr(model, "best_estimator_") else [model]


def _is_affine(step: Any) -> bool:
    kind = type(step)
    return (
        kind.__module__.startswith("sklearn.")
        and kind.__name__ in _AFFINE
        and not getattr(step, "clip", False)
    )


def _sub_estimators(value: Any) -> Iterator[Any]:
    """The estimators whose output reaches the scores. A selector's own model only picks columns."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _sub_estimators(item)
    elif isinstance(value, BaseEstimator) and not hasattr(value, "get_support"):
        value = getattr(value, "best_estimator_", value)
        yield value
        for name in ("steps", "estimator", "estimator_", "estimators_", "final_estimator_", "transformers_"):
            yield from _sub_estimators(vars(value).get(name))


def _require_smooth(model: Any) -> None:
    for part in _sub_estimators(model):
        bases = [base.__name__ for base in type(part).__mro__]
        for reason in (_PIECEWISE_CONSTANT[base] for base in bases if base in _PIECEWISE_CONSTANT):
            raise TypeError(
                f"model has no useful gradient: {type(part).__name__} is {reason}, so its output is "
                "piecewise constant. Explain a smooth model that is fitted to its predictions"
            )
        if {"BaseSVC", "OneVsOneClassifier"} & set(bases) and len(getattr(part, "classes_", ())) > 2:
            raise TypeError(
                f"model has no useful gradient: {type(part).__name__} counts the votes of pairs of classes. "
                "Fit it inside a OneVsRestClassifier"
            )
