"""`FMeasureClassifier`, which wraps a scikit-learn classifier so that it predicts for F."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nbopt._core import checks
from nbopt._core.estimator import (
    all_or_nothing,
    check_targets,
    column_names,
    require_columns,
    require_targets,
    store_parameters,
)
from nbopt._core.indicators import dense_indicators
from nbopt._core.progress import Advance, progress_bar
from nbopt._core.storable import storable
from nbopt._core.threads import check_n_jobs, use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.fmeasure.calibration import Calibration
from nbopt._impl.fmeasure.decisions import AVERAGES, check_settings, require_enough_items
from nbopt._impl.fmeasure.decisions_kernels import DecodeSettings
from nbopt._impl.fmeasure.rules import (
    HeldOut,
    Rule,
    apply_rule,
    choose_rule,
    empirical_thresholds,
    held_out_f,
)
from nbopt._impl.fmeasure.scorers import SCORE_LEVELS, FittedClassifiers, fit_labels, label_scores
from nbopt._impl.fmeasure.targets import class_names, two_classes
from nbopt._impl.fmeasure.thresholds import f_measure
from nbopt._types import Array, Floats

Splits: TypeAlias = BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]


@storable("fmeasure.FMeasureClassifier", "_response", "_fitted", "_label_names", "_calibration")
class FMeasureClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Wrap a classifier so that it predicts for the F-measure, on a binary or a multi-label target.

    The classifier is fitted as usual, and only the step from scores to predictions changes. For a matrix y,
    a binary classifier is cloned for each label. A label that never varies gets a constant model. All
    methods but "dta" cost a further fit for each fold. X goes to the classifier untouched.

    Parameters
    ----------
    estimator : classifier
        The classifier to wrap. It needs ``predict_proba`` or, for the threshold, ``decision_function``.
    method : {"auto", "dta", "threshold", "published"}, default="auto"
        "dta", the decision-theoretic approach, predicts the set with the largest expected F, and needs
        calibrated probabilities. Unless it decodes the rows of a multi-label target, its prediction for a row
        depends on the rest of the batch. "threshold" cuts the scores where the pooled out-of-fold F is
        largest. "auto" chooses on the out-of-fold scores, and calibrates them where that raises F. It takes
        DTA only for multi-label rows or under limits, and cuts a rare label where its expected F peaks.
        "published" is "dta", the method for which Ye, Chai, Lee and Chieu give their algorithm.
    beta : float, default=1.0
        Recall counts `beta` times as much as precision.
    zero_division : float, default=0.0
        The value of F when nothing is true and nothing is predicted.
    average : {"samples", "macro", "micro"}, default="samples"
        The F of a multi-label target: the mean over rows, the mean over labels, or that of pooled counts.
        With ``method="threshold"``, "macro" has a threshold for each label and the others one for all. A
        vector y is one column.
    pos_label : object, optional
        For a vector y, the positive class, whose precision and recall make up F. By default it is 1 or True
        where the classes are 0/1, -1/+1 or booleans, and otherwise the one with fewer rows, or of equals the
        later.
    cv : int, splitter, iterable of splits or "prefit", default=5
        The folds that give the held-out scores. An integer gives that many deterministic folds, stratified by
        class or by label set. "prefit" takes a fitted `estimator`, and scores the rows given to ``fit``,
        which it should not have been trained on.
    min_labels : int, default=0
        The fewest labels that each row gets, by DTA as in :func:`decode`. For a vector y it counts the
        batch's positive rows, and needs ``method="dta"``.
    max_labels : int, optional
        The most labels that each row gets, in the same way. By default there is no limit.
    n_jobs : int, optional
        Threads for decoding. The classifier is fitted with its own settings.
    progress : bool, default=False
        Whether to show a progress bar that counts the classifier's fits.

    Attributes
    ----------
    method_ : str
        The method in use, "dta" or "threshold".
    calibrated_ : bool
        Whether DTA runs on recalibrated probabilities, because the classifier's own gave a lower F.
    threshold_ : float or ndarray of shape (n_labels,)
        With the threshold: scores at or above it are positive. It is a probability if the classifier has
        ``predict_proba``.
    best_score_ : float
        With the threshold: its F on the scores that it was chosen on, which is a slightly optimistic
        estimate.
    estimators_ : list
        The fitted classifiers: one, or one for each label that varies.
    classes_ : ndarray
        The classes of a vector y, or the column numbers of a matrix.
    pos_label_ : object
        The positive class of a vector y, or None for a matrix.

    See Also
    --------
    decode : DTA on probabilities that you already have.
    best_threshold : The threshold for scores that you already have.
    SmoothFClassifier : Trains a linear model's weights for F.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.metrics import f1_score
    >>> from nbopt.fmeasure import FMeasureClassifier
    >>> X, y = make_classification(4000, weights=[0.93], class_sep=0.5, random_state=2)
    >>> plain = LogisticRegression().fit(X[:2000], y[:2000])
    >>> tuned = FMeasureClassifier(LogisticRegression()).fit(X[:2000], y[:2000])
    >>> tuned.score(X[2000:], y[2000:]) > f1_score(y[2000:], plain.predict(X[2000:])) + 0.1
    True
    """

    estimator: Any
    method: str
    beta: float
    zero_division: float
    average: str
    pos_label: Any
    cv: Any
    min_labels: int
    max_labels: int | None
    n_jobs: int | None
    progress: bool
    _label_names: list[str] | None = None
    _calibration: Calibration | None = None

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        method: Literal["auto", "dta", "threshold", "published"] = "auto",
        beta: float = 1.0,
        zero_division: float = 0.0,
        average: Literal["samples", "macro", "micro"] = "samples",
        pos_label: Hashable | None = None,
        cv: int | Splits | Literal["prefit"] | None = 5,
        min_labels: int = 0,
        max_labels: int | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the classifier, and the rule that turns its scores into predictions.

        Parameters
        ----------
        X : object of length n_samples
            The samples, in any form that the wrapped classifier takes, such as a table or a list of texts.
        y : array-like or sparse matrix of shape (n_samples,) or (n_samples, n_labels)
            Two classes with any names, or a matrix of 0/1, -1/+1 or booleans.
        sample_weight : array-like of shape (n_samples,), optional
            Passed to the classifier's ``fit``, or to a pipeline's last step, and used to choose the rule.
        groups : array-like of shape (n_samples,), optional
            Each sample's group, for a splitter such as ``GroupKFold``.

        Returns
        -------
        self
            The fitted model.
        """
        settings, prefit = self._decode_settings(), self._check_cv()
        check_n_jobs(self.n_jobs)
        checks.option(self.average, "average", AVERAGES)
        require_targets(self, y)
        for name in ("threshold_", "best_score_", "_calibration", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        y, truth = self._read_targets(y, _count_rows(X), prefit)
        weights = None if sample_weight is None else checks.sample_weights(sample_weight, len(y))
        method = self._check_method(settings, truth.shape)
        with progress_bar(self.progress, None, "fits") as advance:
            if prefit:
                self._fitted = FittedClassifiers([self.estimator], np.full(truth.shape[1], -1))
                scores = self._scores(X)
            else:
                self._fitted = fit_labels(self.estimator, X, y, truth, weights, advance)
            if method != "dta" and not prefit:
                rows, scores = self._out_of_fold(X, y, truth, weights, groups, advance)
                truth, weights = truth[rows], None if weights is None else weights[rows]
        self.method_ = "dta"
        if method != "dta":
            self._choose_rule(
                HeldOut(truth, scores, weights, self._fitted.constants, self._response), settings
            )
        for name in ("n_features_in_", "feature_names_in_"):
            if self.estimators_ and hasattr(self.estimators_[0], name):
                setattr(self, name, getattr(self.estimators_[0], name))
        return self

    @property
    def estimators_(self) -> list[Any]:
        check_is_fitted(self)
        return self._fitted.estimators

    @property
    def calibrated_(self) -> bool:
        check_is_fitted(self)
        return self._calibration is not None

    def _decode_settings(self) -> DecodeSettings:
        return check_settings(self.beta, self.zero_division, self.min_labels, self.max_labels)

    def _check_cv(self) -> bool:
        """Say whether the estimator is already fitted."""
        if isinstance(self.estimator, type) or not any(
            hasattr(self.estimator, name) for name in SCORE_LEVELS
        ):
            raise TypeError(
                "estimator must be a classifier with predict_proba or decision_function; "
                f"got {self.estimator!r}"
            )
        if isinstance(self.cv, str):
            checks.option(self.cv, "cv", ["prefit"])
            check_is_fitted(self.estimator, msg="cv='prefit' needs a fitted estimator, but %(name)s is not.")
            return True
        if not (self.cv is None or hasattr(self.cv, "split") or isinstance(self.cv, Iterable)):
            checks.integer(self.cv, "cv", at_least=2)
        return False

    def _read_targets(self, y: Any, n_rows: int, prefit: bool) -> tuple[Array, Array]:
        """Record the classes. Return y for the classifier, and as a boolean matrix."""
        if _is_matrix(y):
            if self.pos_label not in (None, 1):
                raise ValueError(f"pos_label is for a vector y, not a matrix; got {self.pos_label!r}")
            truth = _label_matrix(y, n_rows)
            self.classes_, self.pos_label_ = np.arange(truth.shape[1]), None
            self._label_names = column_names(y)
            return truth, truth
        y = check_targets(y.toarray() if sparse.issparse(y) else y, n_rows)
        if n_rows == 0:
            raise ValueError("X and y are empty; at least 1 sample is needed")
        self.classes_, self.pos_label_ = two_classes(y, self.pos_label)
        if prefit:
            known = np.asarray(self.estimator.classes_)
            if not set(self.classes_.tolist()) <= set(known.tolist()):
                raise ValueError(f"y has the classes {self.classes_}, but the estimator has {known}")
            self.classes_, self.pos_label_ = two_classes(y, self.pos_label, known)
        return y, (y == self.pos_label_)[:, None]

    def _check_method(self, settings: DecodeSettings, shape: tuple[int, ...]) -> str:
        method = checks.option(self.method, "method", ["auto", "dta", "threshold", "published"])
        method = "dta" if method == "published" else method
        self._response = next(name for name in SCORE_LEVELS if hasattr(self.estimator, name))
        is_matrix, has_proba = self.pos_label_ is None, self._response == "predict_proba"
        if method == "dta" and not has_proba:
            raise ValueError(
                f"method={self.method!r} needs an estimator with predict_proba; wrap it in "
                "CalibratedClassifierCV, or use method='threshold'"
            )
        may_decode = method == "dta" or (method == "auto" and is_matrix and has_proba)
        if self._has_limits() and not may_decode:
            raise ValueError(
                "min_labels and max_labels need method='dta' and an estimator with predict_proba, since a "
                "threshold cannot enforce them"
            )
        if is_matrix:
            require_enough_items(settings, shape[1])
        n_folds = 5 if self.cv is None else self.cv
        too_few_to_check = isinstance(n_folds, Integral) and shape[0] < int(n_folds)
        return "dta" if may_decode and too_few_to_check and self.average == "samples" else method

    def _has_limits(self) -> bool:
        return bool(self.min_labels) or self.max_labels is not None

    def _average(self) -> str:
        return checks.option(self.average, "average", AVERAGES) if self.pos_label_ is None else "macro"

    def _out_of_fold(
        self, X: Any, y: Array, truth: Array, weights: Floats | None, groups: Any, advance: Advance
    ) -> tuple[Array, Floats]:
        """The held-out rows and their scores, which are NaN where only a constant model could be fitted."""
        (X,), rows, parts = indexable(X), [], []
        for train, test in self._splitter(truth).split(X, y if y.ndim == 1 else y.astype(np.int8), groups):
            train, test = np.arange(len(y))[train], np.arange(len(y))[test]
            part_weights = None if weights is None else weights[train]
            fold = fit_labels(
                self.estimator, _safe_indexing(X, train), y[train], truth[train], part_weights, advance
            )
            scores = label_scores(fold, _safe_indexing(X, test), len(test), self._response, self.pos_label_)
            scores[:, fold.constants >= 0] = np.nan
            rows.append(test)
            parts.append(scores)
        if not rows:
            raise ValueError("cv gave no splits")
        return np.concatenate(rows), np.concatenate(parts)

    def _splitter(self, truth: Array) -> Any:
        cv = 5 if self.cv is None else self.cv
        if not isinstance(cv, Integral):
            return check_cv(cv)
        n_folds, n_rows, n_positive = int(cv), len(truth), int(truth.sum())
        if n_folds > n_rows:
            raise ValueError(f"cv={cv} needs as many rows, but n_samples={n_rows}")
        if self.pos_label_ is not None and min(n_positive, n_rows - n_positive) >= n_folds:
            return check_cv(cv, truth[:, 0], classifier=True)
        # StratifiedKFold handles neither label matrices nor very rare classes. So rows are sorted by their
        # labels, the rarest label first, and assigned to the folds round-robin.
        order = np.lexsort(np.packbits(truth[:, np.argsort(truth.sum(axis=0), kind="stable")], 1).T[::-1])
        return PredefinedSplit(np.argsort(order) % n_folds)

    def _choose_rule(self, held_out: HeldOut, settings: DecodeSettings) -> None:
        average = self._average()
        with use_threads(self.n_jobs if self.pos_label_ is None and self._response == "predict_proba" else 1):
            if self.method == "auto":
                rule = choose_rule(held_out, average, settings, self._has_limits())
            else:
                rule = empirical_thresholds(held_out, average, settings)
        self._calibration = rule.calibration
        if rule.thresholds is not None:
            self.method_, self.best_score_ = "threshold", held_out_f(rule, held_out, average, settings)
            self.threshold_ = rule.thresholds if self.pos_label_ is None else float(rule.thresholds[0])

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        return label_scores(self._fitted, X, _count_rows(X), self._response, self.pos_label_)

    def predict(self, X: Any) -> Array:
        """Predict for F.

        Parameters
        ----------
        X : object of length n_samples
            The samples, in any form that the wrapped classifier takes, such as a table or a list of texts.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Entries of ``classes_`` for a vector y, and 0/1 for a matrix.
        """
        scores = self._scores(X)
        if self.method_ == "threshold":
            selected = scores >= self.threshold_
        else:
            rule, settings = Rule(calibration=self._calibration), self._decode_settings()
            with use_threads(self.n_jobs):
                selected = apply_rule(rule, scores, self._fitted.constants, self._average(), settings)
        if self.pos_label_ is None:
            return selected.astype(np.int64, order="C")
        return class_names(selected[:, 0], self.classes_, self.pos_label_)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Return the classifier's probabilities, which the wrapper does not change.

        Parameters
        ----------
        X : object of length n_samples
            The samples, in any form that the wrapped classifier takes, such as a table or a list of texts.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
            In the order of ``classes_``.
        """
        p = self._scores(X)
        return p if self.pos_label_ is None else np.where(self.classes_ == self.pos_label_, p, 1 - p)

    @available_if(lambda self: not hasattr(self.estimator, "predict_proba"))
    def decision_function(self, X: Any) -> Floats:
        """Return the scores of a classifier without probabilities, minus the threshold.

        Parameters
        ----------
        X : object of length n_samples
            The samples, in any form that the wrapped classifier takes, such as a table or a list of texts.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            A positive score means ``classes_[1]``, or that the label is on.
        """
        margins = self._scores(X) - self.threshold_
        if self.pos_label_ is None:
            return margins
        return margins[:, 0] if self.classes_[-1] == self.pos_label_ else -margins[:, 0]

    def score(self, X: Any, y: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the F that the model predicts for, so that a grid search tunes that too.

        Parameters
        ----------
        X : object of length n_samples
            The samples, in any form that the wrapped classifier takes, such as a table or a list of texts.
        y : array-like or sparse matrix of shape (n_samples,) or (n_samples, n_labels)
            The true classes or labels, in the form that ``fit`` took.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample counts in F.

        Returns
        -------
        float
            From 0 to 1.
        """
        predicted, settings = self.predict(X), self._decode_settings()
        if self.pos_label_ is None:
            truth, predicted = _label_matrix(y, len(predicted)), predicted == 1
            checks.require_shape(truth, "y", predicted.shape)
            require_columns(y, "y", self._label_names)
        else:
            truth = check_targets(y, len(predicted))[:, None] == self.pos_label_
            predicted = predicted[:, None] == self.pos_label_
        weights = checks.sample_weights(sample_weight, len(truth))
        return f_measure(truth, predicted, weights, settings.beta, settings.zero_division, self._average())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _count_rows(X: Any) -> int:
    try:
        return X.shape[0] if hasattr(X, "shape") else len(X) if hasattr(X, "__len__") else len(np.asarray(X))
    except (TypeError, IndexError):
        raise TypeError(f"X must be a table or a sequence of rows; got {type(X).__name__}") from None


def _is_matrix(y: Any) -> bool:
    try:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    except ValueError:
        raise ValueError("y is ragged; turn lists of labels into a matrix with MultiLabelBinarizer") from None
    return len(shape) == 2 and shape[1] > 1


def _label_matrix(y: Any, n_rows: int) -> Array:
    truth = dense_indicators(y, "y")
    if len(truth) != n_rows or n_rows == 0:
        raise ValueError(f"X and y must have the same, positive number of samples: {n_rows} and {len(truth)}")
    return truth
