"""A linear classifier that is trained on a smoothed F-measure."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.estimator import (
    all_or_nothing,
    check_table,
    check_targets,
    require_targets,
    store_parameters,
)
from nbopt._core.progress import progress_bar
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.fmeasure.decisions import check_beta
from nbopt._impl.fmeasure.targets import class_names, two_classes
from nbopt._impl.fmeasure.thresholds import f_measure
from nbopt._numeric import lbfgs
from nbopt._types import Array, Floats


class _Objectives:
    """The logistic and smoothed-F losses, with the columns centred and scaled to about unit curvature."""

    def __init__(
        self, X: Any, y: Array, row_weights: Floats, b: float, l2: float, fit_intercept: bool
    ) -> None:
        self.y, self.row_weights, self.b, self.l2, self.fit_intercept = y, row_weights, b, l2, fit_intercept
        with np.errstate(over="ignore", invalid="ignore"):
            if sparse.issparse(X):
                self.centre, variance = mean_variance_axis(X, 0, weights=row_weights)
            else:
                self.centre = row_weights @ X
                centred = X - self.centre
                variance = np.einsum("i,ij,ij->j", row_weights, centred, centred)
            if not fit_intercept:
                variance, self.centre = variance + self.centre**2, np.zeros(X.shape[1])
        if not np.isfinite(variance).all():
            raise ValueError("X has values too large to square; scale it")
        # Centring would fill a sparse table in, so its means are subtracted from each product instead.
        is_centred = fit_intercept and not sparse.issparse(X)
        self.X = centred if is_centred else X
        self.shift: Floats = np.zeros(X.shape[1]) if is_centred else self.centre
        self.scale = 1 / np.sqrt(variance + 4 * l2)

    def model(self, point: Floats) -> tuple[Floats, float]:
        coef = self.scale * point[:-1]
        return coef, point[-1] - self.centre @ coef

    def logistic(self, point: Floats, gradient: Floats) -> float:
        z = self._scores(point)
        loss = -self.row_weights @ log_expit(np.where(self.y, z, -z))
        return loss + self._penalty(point, self.row_weights * (expit(z) - self.y), gradient)

    def smoothed(self, point: Floats, gradient: Floats) -> float:
        """One minus the smoothed F, plus the penalty."""
        sigmoid = expit(self._scores(point))
        weighted = self.row_weights * sigmoid
        denominator = max(self.b * (self.row_weights @ self.y) + weighted.sum(), 1e-300)
        f = (1 + self.b) * (weighted @ self.y) / denominator
        score_gradient = (f - (1 + self.b) * self.y) * weighted * (1 - sigmoid) / denominator
        return 1 - f + self._penalty(point, score_gradient, gradient)

    def _scores(self, point: Floats) -> Floats:
        coef = self.scale * point[:-1]
        return self.X @ coef + (point[-1] - self.shift @ coef)

    def _penalty(self, point: Floats, score_gradient: Floats, gradient: Floats) -> float:
        """Return the L2 penalty, and fill in the whole gradient from the loss's derivatives by the scores."""
        coef, total = self.scale * point[:-1], score_gradient.sum()
        gradient[:-1] = self.scale * (score_gradient @ self.X - total * self.shift + self.l2 * coef)
        gradient[-1] = total if self.fit_intercept else 0.0
        return self.l2 / 2 * (coef @ coef)


@storable("fmeasure.SmoothFClassifier")
class SmoothFClassifier(ClassifierMixin, BaseEstimator):
    """A binary linear classifier that maximizes a smoothed F on the training rows (Jansche, 2005).

    Each prediction in F is replaced by the sigmoid of the row's score, and the penalty ``l2 / 2 * |coef|^2``
    is subtracted. This objective is not concave, so L-BFGS starts from logistic regression and ends at a
    local maximum. An iteration costs two passes over X. The scores are not calibrated, so there is no
    ``predict_proba``.

    Parameters
    ----------
    beta : float, default=1.0
        Above 0. Recall counts `beta` times as much as precision.
    l2 : float, optional
        The strength of the L2 penalty, above 0. By default it is one over the rows' total weight, as with
        ``C=1`` in scikit-learn. The intercept is not penalised.
    fit_intercept : bool, default=True
        Whether to add a constant to the scores.
    pos_label : object, optional
        The positive class, whose precision and recall make up F. By default it is 1 or True where the
        classes are 0/1, -1/+1 or booleans, and otherwise the one with fewer rows, or of equals the later.
    tol : float, default=1e-6
        Stop once the gradient, in standardised coordinates, or the relative gain of ten iterations is
        this small.
    max_iter : int, default=1000
        The limit on L-BFGS iterations, for the logistic regression and again for the smoothed F.
    progress : bool, default=False
        Whether to show a progress bar that counts the iterations.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        If y had one class, this holds just that, and the model always predicts it.
    pos_label_ : object
        The positive class.
    coef_ : ndarray of shape (1, n_features)
        The weights. A positive score means ``classes_[1]``.
    intercept_ : ndarray of shape (1,)
        The constant that is added to each score.
    objective_ : float
        The smoothed F minus the penalty, on the training rows.
    n_iter_ : int
        The number of L-BFGS iterations of both stages together.
    converged_ : bool
        Whether `tol` was reached.

    See Also
    --------
    FMeasureClassifier : Keeps a classifier's weights, and tunes only its decisions.

    Examples
    --------
    >>> from nbopt.fmeasure import SmoothFClassifier
    >>> X, y = [[0], [1], [2], [3], [8], [9]], ["ok", "ok", "ok", "ok", "fault", "fault"]
    >>> SmoothFClassifier().fit(X, y).predict([[1], [10]]).tolist()
    ['ok', 'fault']
    """

    beta: float
    l2: float | None
    fit_intercept: bool
    pos_label: Any
    tol: float
    max_iter: int
    progress: bool

    def __init__(
        self,
        *,
        beta: float = 1.0,
        l2: float | None = None,
        fit_intercept: bool = True,
        pos_label: Hashable | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training features, a row for each sample. Sparse input stays sparse.
        y : array-like of shape (n_samples,)
            One of two classes for each row.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 counts a row twice.

        Returns
        -------
        self
            The fitted model.
        """
        # With beta = 0 the smoothed F is precision alone, which training maximizes by predicting no row.
        checks.number(self.beta, "beta", above=0)
        b, fit_intercept = check_beta(self.beta) ** 2, checks.flag(self.fit_intercept, "fit_intercept")
        tol = checks.number(self.tol, "tol", at_least=0)
        stopping = lbfgs.StoppingCriteria(checks.integer(self.max_iter, "max_iter", at_least=1), tol, 10, tol)
        require_targets(self, y)
        X = check_table(self, X, reset=True)
        y = check_targets(y, X.shape[0])
        weights = checks.sample_weights(sample_weight, len(y))
        row_weights = checks.shares(weights)
        l2 = row_weights.max() / weights.max() if self.l2 is None else checks.number(self.l2, "l2", above=0)
        self.classes_, self.pos_label_ = two_classes(y, self.pos_label)
        positive = y == self.pos_label_
        present = positive[weights > 0]
        with use_threads(1), progress_bar(self.progress, None, "iterations") as advance:
            if present.all() or not present.any():
                coef, intercept = np.zeros(X.shape[1]), 1.0 if present[0] else -1.0
                self.objective_, self.n_iter_, self.converged_ = float(present[0]), 0, True
            else:
                objectives = _Objectives(X, positive.astype(float), row_weights, b, l2, fit_intercept)
                point, self.n_iter_ = np.zeros(X.shape[1] + 1), 0
                for objective in (objectives.logistic, objectives.smoothed):
                    result = lbfgs.minimize(objective, point, stopping, callback=lambda *_: advance(1))
                    point, self.n_iter_ = result.x, self.n_iter_ + result.n_iter
                coef, intercept = objectives.model(point)
                self.objective_, self.converged_ = float(1 - result.value), bool(result.converged)
        sign = -1.0 if len(self.classes_) == 2 and self.classes_[0] == self.pos_label_ else 1.0
        self.coef_, self.intercept_ = sign * coef[None], np.array([sign * intercept])
        if not self.converged_:
            warn_unconverged(
                f"L-BFGS stopped at an objective of {self.objective_:.6g}. Raise max_iter or l2."
            )
        return self

    def decision_function(self, X: MatrixLike) -> Floats:
        """Score each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples' features, with the columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            A positive score means ``classes_[1]``.
        """
        check_is_fitted(self)
        X = check_table(self, X, reset=False)
        with use_threads(1):
            return X @ self.coef_[0] + self.intercept_[0]

    def predict(self, X: MatrixLike) -> Array:
        """Predict a class for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples' features, with the columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        return class_names(self.decision_function(X) > 0, self.classes_, self.classes_[-1])

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the F of the predictions, so that a grid search tunes what the model is trained for.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples' features, with the columns that ``fit`` saw.
        y : array-like of shape (n_samples,)
            The true class of each sample.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample counts in the true and false positives and negatives.

        Returns
        -------
        float
            From 0 to 1.
        """
        predicted = self.predict(X)[:, None] == self.pos_label_
        truth = check_targets(y, len(predicted))[:, None] == self.pos_label_
        weights = checks.sample_weights(sample_weight, len(truth))
        return f_measure(truth, predicted, weights, check_beta(self.beta), 0.0, "micro")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags
