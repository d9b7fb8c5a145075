"""scikit-learn classifiers and pipelines.

A linear model or an MLP is differentiated exactly, with any affine steps before it folded into its first
layer. Anything else is differentiated by central differences. A decision threshold shifts the scores, so that
the largest is always that of the class that `predict` gives.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from nbopt._core.threads import use_threads
from nbopt._impl.invariance.categories import Categories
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
from nbopt._impl.invariance.smoothness import has_jumps, require_smooth
from nbopt._impl.invariance.steps import ColumnUse, bases, unwrap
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
# Binary classifiers whose probability is the logistic function of their score.
_LOGISTIC = {"LogisticRegression", "LogisticRegressionCV", "MLPClassifier", "LinearDiscriminantAnalysis"}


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
        (*self.transformers, self.classifier), self.threshold = unwrap(model)
        self.use = ColumnUse(model, getattr(model, "n_features_in_", 0))
        self.categories = Categories(self.use.categories)
        self.network: Network | None = None
        self.is_folded = False

    def numbers(self, x: Any) -> Any:
        x = super().numbers(x)
        takes_numbers = len(self.use.as_numbers) == getattr(self.model, "n_features_in_", 0)
        return x if takes_numbers and not self.use.categories else self.categories.encode_input(x)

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

    def prepare(self, inputs: Floats, max_moves: Floats) -> None:
        require_smooth(self.model)
        self._require_transparent_steps(inputs[0], max_moves)
        if self.threshold and not np.isfinite(self.threshold.value):
            raise TypeError(
                "model has no boundary to explain: its prediction for a row depends on the other rows, "
                'or it always predicts one class. Fit an FMeasureClassifier with method="threshold"'
            )
        predicted = self.predict(inputs)
        if predicted.ndim != 1:
            raise TypeError("model predicts several labels for an input; explain needs one class")
        self.classes = np.asarray(self.model.classes_)
        self.network = self._network()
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

    def _require_transparent_steps(self, x: Floats, max_moves: Floats) -> None:
        remedy = "Explain the steps after it, on its output"
        for encoder in self.use.hidden:
            raise TypeError(
                f"model has no useful gradient: its {type(encoder).__name__} takes computed values and not "
                f"the input's columns, so their categories cannot be tried. {remedy}"
            )
        for j in (self.categories.words.keys() - self.use.categories.keys()) & self.use.as_numbers:
            raise TypeError(
                f"model has no useful gradient in the column {j if self.names is None else self.names[j]!r}, "
                "whose strings do not go to a OneHotEncoder, an OrdinalEncoder or a TargetEncoder"
            )
        for count, step in enumerate(self.transformers, 1):
            if not _is_affine(step) and has_jumps(partial(self._transformed, n_steps=count), x, max_moves):
                raise TypeError(
                    f"model has no useful gradient: some output of its {type(step).__name__} is piecewise "
                    f"constant, so a feature that matters would seem free. {remedy}"
                )

    def _boundary(self) -> float:
        """The score of the second class, less that of the first, at which `predict` changes."""
        if self.threshold is None:
            return 0.0
        response, value, positive = self.threshold
        value = logit(np.clip(value, 1e-16, 1 - 1e-16)) if response == "predict_proba" else value
        return value if positive == self.model.classes_[1] else -value

    def _needs_probabilities(self) -> bool:
        """Whether the threshold is on a probability that is no known function of the classifier's score."""
        on_probabilities = self.threshold is not None and self.threshold.response == "predict_proba"
        return on_probabilities and not bases(self.classifier) & _LOGISTIC

    def scores(self, points: Floats) -> Floats:
        if self.network is None:
            scores = self._classifiers_scores(points)
            return scores - [0, self._boundary()] if self.threshold else scores
        features = points if self.is_folded else self._features(points)
        with use_threads(1):
            return checked_scores(self.network.layers(features)[-1], len(points))

    def _classifiers_scores(self, points: Floats) -> Floats:
        for name in ("decision_function", "predict_joint_log_proba")[self._needs_probabilities() :]:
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
        table = self.categories.decode(points)  # a copy, since a step with copy=False works in place
        if self.names is None:
            return table
        kinds = {name: object if j in self.categories.words else float for j, name in enumerate(self.names)}
        frame = pd.DataFrame(table, columns=self.names, dtype=table.dtype)
        return frame.astype(kinds) if self.categories.words else frame

    def _transformed(self, points: Floats, n_steps: int | None = None) -> Any:
        table = self._table(points)
        for step in self.transformers[:n_steps]:
            table = step.transform(table)
        return table

    def _features(self, points: Floats) -> Floats:
        return _dense(self._transformed(points))

    def _network(self) -> Network | None:
        classifier = self.classifier
        if self._needs_probabilities():
            return None
        if "MLPClassifier" in bases(classifier):
            weights, biases, activation = classifier.coefs_, classifier.intercepts_, classifier.activation
        elif all(hasattr(classifier, name) for name in ("coef_", "intercept_", "decision_function")):
            weights, activation = [np.atleast_2d(_dense(classifier.coef_)).T], "identity"
            biases = [np.broadcast_to(np.ravel(classifier.intercept_), weights[0].shape[1:])]
        else:
            return None
        weights, biases = list(map(_dense, weights)), list(map(_dense, biases))
        weights[-1], biases[-1] = as_two_class(weights[-1]), as_two_class(biases[-1][None])[0]
        if self.threshold:
            biases[-1] = biases[-1] - [0, self._boundary()]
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
    """The transposed Jacobian, by central differences. It is 0 where the step is."""
    size, slopes = max(8 * BATCH_ENTRIES // len(point), 1), []
    for start in range(0, len(point), size):
        moves = np.eye(min(size, len(point) - start), len(point), start) * steps
        above, below = point + moves, point - moves
        higher, lower = np.split(function(np.vstack([above, below])), 2)
        lengths = (above - below).sum(axis=1, keepdims=True)
        slopes.append((higher - lower) / np.where(lengths > 0, lengths, np.inf))
    return np.vstack(slopes)


def _is_affine(step: Any) -> bool:
    kind = type(step)
    return (
        kind.__module__.startswith("sklearn.")
        and kind.__name__ in _AFFINE
        and not getattr(step, "clip", False)
    )
