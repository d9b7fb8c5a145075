"""What the CVaR estimators share: reading their data and options, and predicting from outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.estimator import check_table, check_targets, distinct_classes, require_targets
from nbopt._core.lazy import require_in_memory
from nbopt._core.threads import use_threads
from nbopt._impl.cvar.problem import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Risk
from nbopt._types import Array, Floats


class Data(NamedTuple):
    """Checked rows of positive weight, with targets as the kernels take them."""

    X: Any
    y: Floats
    weights: Floats

    def without_weightless_rows(self) -> "Data":
        if self.weights.min() > 0:
            return self
        kept = np.flatnonzero(self.weights)
        return Data(*(part[kept] for part in self))

    def sample(self, n_rows: int) -> "Data":
        """At most this many rows, the same ones in every call. A copy of rows on a GPU is on the host."""
        kept = np.sort(np.random.default_rng(0).choice(len(self.y), min(n_rows, len(self.y)), replace=False))
        return Data(*(part[kept].copy() for part in self))


def distinct_labels(y: Array) -> tuple[Array, Array]:
    """Return the labels in order, and each row's index among them."""
    classes = distinct_classes(y)
    return classes, np.searchsorted(classes, y)  # many times faster than return_inverse


def check_tail(tail: Any) -> float:
    return checks.number(tail, "tail", above=0, at_most=1)


def loss_parameter(loss: str, huber_threshold: Any, quantile: Any) -> float:
    """Check both, and return the one that this loss has."""
    threshold = checks.number(huber_threshold, "huber_threshold", above=0)
    level = checks.number(quantile, "quantile", above=0, at_most=1 - 1e-9)
    return level if loss == "quantile" else threshold


def check_epochs(max_epochs: Any) -> int | None:
    return None if max_epochs is None else checks.integer(max_epochs, "max_epochs", at_least=1, at_most=10**9)


def warn_collapsed(where: str = "") -> None:
    warn(
        f"The classifier collapsed to the zero model{where}: it does no better than a constant, and scores "
        "every row alike. That happens when the tail is mostly rows that the model cannot get right. "
        "Raise mean_weight or tail, or lower the penalty. With several classes, prefer the logistic loss."
    )


class CVaRModel(BaseEstimator):
    tail: float
    loss: str
    l2: float
    mean_weight: float | str
    n_jobs: int | None

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool, classes: Any = None) -> Data:
        require_targets(self, y)
        X = self._table(X, reset=reset, fitting=True)
        y = check_targets(y, X.shape[0])
        y, weights = self._targets(y, checks.sample_weights(sample_weight, len(y)), reset, classes)
        return Data(X, y, weights).without_weightless_rows()

    def _table(self, X: Any, *, reset: bool, fitting: bool) -> Any:
        return check_table(self, X, reset=reset)

    def _targets(self, y: Array, weights: Floats, reset: bool, classes: Any) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def _loss_and_outputs(self) -> tuple[int, float, int]:
        raise NotImplementedError

    def _forward(self, X: Any) -> Floats:
        raise NotImplementedError

    def _risk(self) -> Risk:
        """Under ``mean_weight="auto"``, a classifier's has a `mean_weight` of NaN."""
        kind, threshold, n_outputs = self._loss_and_outputs()
        if isinstance(self.mean_weight, str) and isinstance(self, Classification):
            checks.option(self.mean_weight, "mean_weight", ["auto"])
            mean_weight = np.nan
        else:
            mean_weight = checks.number(self.mean_weight, "mean_weight", at_least=0, at_most=1)
        l2, l1 = (checks.number(getattr(self, name, 0), name, at_least=0) for name in ("l2", "l1"))
        return Risk(kind, threshold, check_tail(self.tail), mean_weight, l2, n_outputs, l1)

    def _outputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = self._table(X, reset=False, fitting=False)
        with use_threads(self.n_jobs):
            z = self._forward(X)
        return z[:, 0] if z.shape[1] == 1 else z

    def _predict(self, X: Any, finish: Callable[[Floats], Array]) -> Any:
        """Apply `finish` to the outputs."""
        return finish(self._outputs(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regression(RegressorMixin, CVaRModel):
    huber_threshold: float
    quantile: float

    def _targets(self, y: Array, weights: Floats, reset: bool, classes: Any) -> tuple[Floats, Floats]:
        return checks.real_array(y, "y"), weights

    def _loss_and_outputs(self) -> tuple[int, float, int]:
        kind = REGRESSION_LOSSES[checks.option(self.loss, "loss", REGRESSION_LOSSES)]
        return kind, loss_parameter(self.loss, self.huber_threshold, self.quantile), 1

    def predict(self, X: Any) -> Floats:
        """Predict a target for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._predict(X, np.asarray)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, as scikit-learn's regressors do."""
        require_in_memory(X, "X")
        return super().score(X, y, sample_weight)


class Classification(ClassifierMixin, CVaRModel):
    class_weight: dict[Any, float] | str | None
    classes_: Array

    def _targets(self, y: Array, weights: Floats, reset: bool, classes: Any) -> tuple[Floats, Floats]:
        seen, labels = distinct_labels(y)
        if reset:
            self.classes_ = seen if classes is None else np.unique(classes)
            if len(self.classes_) < 2:
                raise ValueError(f"y needs at least 2 classes; got 1 class, {self.classes_.tolist()}")
        positions = {label: k for k, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in seen.tolist() if label not in positions]:
            raise ValueError(f"y has labels {unknown[:5]} that are not among the classes {list(positions)}")
        labels = np.array([positions[label] for label in seen.tolist()])[labels]
        weights = weights * self._class_weights(labels, weights)[labels]
        if not weights.any():
            raise ValueError("class_weight leaves every row with a weight of zero")
        return 2.0 * labels - 1 if len(positions) == 2 else labels.astype(float), weights

    def _class_weights(self, labels: Array, weights: Floats) -> Floats:
        classes = self.classes_.tolist()
        if self.class_weight is None:
            return np.ones(len(classes))
        if not isinstance(self.class_weight, dict):
            checks.option(self.class_weight, "class_weight", ["balanced"])
            totals = np.bincount(labels, checks.shares(weights), len(classes))
            return 1 / (len(classes) * np.where(totals > 0, totals, 1))
        unknown = [label for label in self.class_weight if label not in classes]
        # A fold of cross-validation may lack a class, so a spare key is a mistake only beside a missing one.
        if unknown and any(label not in self.class_weight for label in classes):
            raise ValueError(f"class_weight has {unknown}, which are not among the classes {classes}")
        return np.array(
            [checks.number(self.class_weight.get(label, 1), "class_weight", at_least=0) for label in classes]
        )

    def _loss_and_outputs(self) -> tuple[int, float, int]:
        kind = CLASSIFICATION_LOSSES[checks.option(self.loss, "loss", CLASSIFICATION_LOSSES)]
        return kind, 1.0, 1 if len(self.classes_) == 2 else len(self.classes_)

    def decision_function(self, X: Any) -> Floats:
        """Score each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a positive score means ``classes_[1]``. With more, a score per class.
        """
        return self._predict(X, np.asarray)

    def predict(self, X: Any) -> Array:
        """Predict a class for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        check_is_fitted(self)
        return self._predict(X, partial(_best_classes, self.classes_))

    @available_if(lambda self: self.loss == "logistic")
    def predict_proba(self, X: Any) -> Floats:
        """Give each class's probability, under the logistic loss only.

        Training on the tail pulls probabilities towards even odds, so they are not calibrated.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._predict(X, _probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, as scikit-learn's classifiers do."""
        require_in_memory(X, "X")
        return super().score(X, y, sample_weight)


def _best_classes(classes: Array, z: Floats) -> Array:
    return classes[(z > 0).astype(int) if z.ndim == 1 else z.argmax(axis=1)]


def _probabilities(z: Floats) -> Floats:
    return np.column_stack([expit(-z), expit(z)]) if z.ndim == 1 else softmax(z, axis=1)
