"""What the online multi-label estimators share: checking a batch, and running it in slices."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_is_fitted, validate_data

from nbopt._core import checks
from nbopt._core.estimator import all_or_nothing, check_table, column_names, require_columns, require_targets
from nbopt._core.indicators import dense_indicators, indicators
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar, slices
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.threads import use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.csdpp.costs import checked_cost, require_finite_cost, row_costs
from nbopt._impl.csdpp.kernel_types import ExpectedFDecoder, SignDecoder, State
from nbopt._impl.csdpp.ridge_kernels import LARGEST_LEVERAGE, pack_dense
from nbopt._impl.csdpp.state import StreamSettings, linear_map, new_learner, writable
from nbopt._impl.csdpp.stream_kernels import Learner, learn_rows, new_workspace, score_rows
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats

# A slice has at most this many entries of X and Y, so that scratch space does not grow with the batch.
_SLICE_ENTRIES = 2**18


class OnlineModel(ClassifierMixin, BaseEstimator):
    cost: Any
    l2: float
    fit_intercept: bool
    memory_limit: float
    random_state: RandomState
    progress: bool
    state_: State
    n_features_in_: int
    _settings: StreamSettings

    def _settings_for(self, n_labels: int) -> StreamSettings:
        l2 = checks.number(self.l2, "l2", at_least=1e-100, at_most=1e100)
        return StreamSettings(l2, checks.flag(self.fit_intercept, "fit_intercept"), n_labels)

    def _cost_and_decoder(self) -> tuple[Any, SignDecoder | ExpectedFDecoder]:
        return checked_cost(self.cost), SignDecoder()

    @all_or_nothing
    def fit(self, X: MatrixLike, Y: MatrixLike) -> Self:
        """Start afresh, and learn the rows in one pass, in their order.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features of the stream's samples, in the order of their arrival. Rows of about unit length
            suit the default `l2`.
        Y : array-like or sparse matrix of shape (n_samples, n_labels)
            Their labels, as 0/1, -1/+1 or booleans.

        Returns
        -------
        self
            The fitted model.
        """
        X, truth = self._prepare_batch(X, Y, reset=True)
        if X.shape[0] == 0:
            raise ValueError("X and Y are empty. To start a model without rows, use partial_fit")
        self._learn(X, truth)
        return self

    def partial_fit(self, X: MatrixLike, Y: MatrixLike, classes: ArrayLike | None = None) -> Self:
        """Learn more rows. The model is the same, to the last bit, however a stream is cut into batches.

        A refused batch changes nothing. After Ctrl-C the first ``n_samples_seen_`` rows of the stream are
        learned. A first batch of no rows gives a model that can predict before it has learned anything.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features of the stream's next samples, in the order of their arrival. Rows of about unit
            length suit the default `l2`.
        Y : array-like or sparse matrix of shape (n_samples, n_labels)
            Their labels, as 0/1, -1/+1 or booleans.
        classes : object, optional
            Not needed, since the columns of `Y` are the labels. It is accepted for scikit-learn's tools.

        Returns
        -------
        self
            The model.
        """
        self._learn(*self._prepare_batch(X, Y, reset=not hasattr(self, "state_")))
        return self

    def predict_then_learn(self, X: MatrixLike, Y: MatrixLike, *, return_scores: bool = False) -> Any:
        """Predict each row and then learn it, as ``predict`` and ``partial_fit`` on one row at a time would.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features of the stream's next samples, in the order of their arrival. Rows of about unit
            length suit the default `l2`.
        Y : array-like or sparse matrix of shape (n_samples, n_labels)
            Their labels, as 0/1, -1/+1 or booleans.
        return_scores : bool, default=False
            Whether to return the scores too.

        Returns
        -------
        predictions : ndarray of shape (n_samples, n_labels)
            0 or 1. Their mean cost is the progressive loss.
        scores : ndarray of shape (n_samples, n_labels)
            With `return_scores`: what ``decision_function`` would have given.
        """
        checks.flag(return_scores, "return_scores")
        X, truth = self._prepare_batch(
            X, Y, reset=not hasattr(self, "state_"), bytes_per_label=8 + 8 * return_scores
        )
        predictions = np.empty(truth.shape, np.int64)
        scores = np.empty(truth.shape) if return_scores else None
        self._learn(X, truth, predictions, scores)
        return (predictions, scores) if return_scores else predictions

    @all_or_nothing
    def _prepare_batch(self, X: Any, Y: Any, *, reset: bool, bytes_per_label: int = 0) -> tuple[Any, Any]:
        """Check everything about a batch, and make the state ready for it."""
        require_targets(self, Y)
        checks.flag(self.progress, "progress")
        X, truth = self._read_rows(X, reset), indicators(Y, "Y")
        if truth.ndim != 2 or truth.shape[1] == 0:
            raise ValueError(f"Y must be a matrix with a column for each label; got shape {truth.shape}")
        (n_rows, n_features), n_labels = X.shape, truth.shape[1]
        if truth.shape[0] != n_rows:
            raise ValueError(f"X and Y have inconsistent numbers of samples: {n_rows} and {truth.shape[0]}")
        self._check_labels(Y, n_labels, reset)
        settings, (cost, decoder) = self._settings_for(n_labels), self._cost_and_decoder()
        if not reset and settings != self._settings:
            raise ValueError(
                "l2, fit_intercept, n_components, variant, pca and step_size cannot change during a stream. "
                "Set them back, or start again with fit"
            )
        _require_well_conditioned(X, settings)
        require_memory(bytes_per_label * n_rows * n_labels, "The result", "Pass X in parts.")
        require_finite_cost(cost, truth)
        if reset:
            limit = checks.number(self.memory_limit, "memory_limit", above=0)
            with use_threads(1):
                learner = new_learner(n_features, n_labels, settings, limit, draw_seed(self.random_state))
            self._settings, self.classes_ = settings, np.arange(n_labels)
        else:
            learner = self.state_.learner
        self.state_ = State(learner, cost, decoder)
        return X, truth

    def _read_rows(self, X: Any, reset: bool) -> Any:
        is_native = (
            type(X) is np.ndarray and X.dtype == np.float64 and X.flags.c_contiguous and X.flags.aligned
        )
        if (
            is_native
            and not reset
            and X.shape[1:] == (self.n_features_in_,)
            and not hasattr(self, "feature_names_in_")
        ):
            checks.require_finite(X, "X")  # scikit-learn's checks would cost many times what a row does
            return X
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and shape[0] == 0 < shape[1]:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return np.empty(shape)
        return check_table(self, X, reset=reset)

    def _check_labels(self, Y: Any, n_labels: int, reset: bool) -> None:
        if reset:
            self._label_names = column_names(Y)
        elif n_labels != len(self.classes_):
            raise ValueError(f"Y has {n_labels} labels, but the model has {len(self.classes_)}")
        require_columns(Y, "Y", self._label_names)

    def _learn(
        self, X: Any, truth: Any, predictions: Array | None = None, scores: Floats | None = None
    ) -> None:
        if X.shape[0] == 0:
            return
        learner, cost, _ = self.state_
        workspace = new_workspace(learner, learner.basis, X.shape[0])
        with progress_bar(self.progress, X.shape[0], "rows") as advance:
            for part, rows in _row_chunks(X, learner, truth.shape[1]):
                labels = truth[part].toarray() if sparse.issparse(truth) else np.array(truth[part], order="C")
                chunk_scores = np.empty(labels.shape) if scores is None else scores[part]
                if learn_rows(learner, cost, rows, labels, workspace, chunk_scores) < len(labels):
                    raise ValueError(f"cost is not finite at row {self.n_samples_seen_} of the stream")
                if predictions is not None:
                    predictions[part] = self._decide(chunk_scores)
                advance(len(labels))

    def _decide(self, scores: Floats) -> Array:
        decoder = self.state_.decoder
        if isinstance(decoder, SignDecoder):
            return scores > 0
        from nbopt.fmeasure import decode

        p = np.clip((scores + 1) / 2, 0, 1)
        return decode(p, beta=decoder.beta, zero_division=decoder.zero_division, n_jobs=1).labels

    def decision_function(self, X: MatrixLike) -> Floats:
        """Score each label of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples' features, with the columns that the model has learned from.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            ``X @ coef_.T + intercept_``. Higher means likelier.
        """
        learner, X = self._state().learner, self._read_rows(X, reset=False)
        require_memory(17 * X.shape[0] * len(self.classes_), "The result", "Pass X in parts.")
        scores = np.empty((X.shape[0], len(self.classes_)))
        for part, rows in _row_chunks(X, learner, len(self.classes_)):
            score_rows(learner, rows, scores[part])
        if not np.isfinite(scores).all():
            raise ValueError("X is so large that its scores overflow; scale it")
        return scores

    def predict(self, X: MatrixLike) -> Array:
        """Predict the labels of each row, and learn nothing.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples' features, with the columns that the model has learned from.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            0 or 1.
        """
        return self._decide(self.decision_function(X)).astype(np.int64)

    def costs(self, Y: MatrixLike, predictions: MatrixLike) -> Floats:
        """Return each row's `cost`. The model need not be fitted.

        Parameters
        ----------
        Y : array-like or sparse matrix of shape (n_samples, n_labels)
            The true labels, as 0/1, -1/+1 or booleans.
        predictions : array-like or sparse matrix of the same shape
            The predicted labels, from this model or any other.

        Returns
        -------
        ndarray of shape (n_samples,)
            Lower is better.
        """
        truth, predicted = dense_indicators(Y, "Y"), dense_indicators(predictions, "predictions")
        checks.require_shape(predicted, "predictions", (None, None))
        checks.require_shape(truth, "Y", predicted.shape)
        return row_costs(checked_cost(self.cost), truth, predicted)

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return one minus the mean `cost`, so that a grid search tunes what the model is trained for.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples' features, with the columns that the model has learned from.
        y : array-like or sparse matrix of shape (n_samples, n_labels)
            The true labels, as 0/1, -1/+1 or booleans.
        sample_weight : array-like of shape (n_samples,), optional
            Each sample's weight in the mean of the costs.

        Returns
        -------
        float
            For ``cost="f1"``, the mean F1 of the rows.
        """
        costs = self.costs(y, self.predict(X))
        require_columns(y, "y", self._label_names)
        if len(costs) == 0:
            raise ValueError("X and y are empty, so there is nothing to score")
        return float(1 - checks.shares(checks.sample_weights(sample_weight, len(costs))) @ costs)

    def _state(self) -> State:
        if not hasattr(self, "state_"):
            check_is_fitted(self)
        return self.state_

    @property
    def n_samples_seen_(self) -> int:
        return int(self._state().learner.n_rows[0])

    @property
    def coef_(self) -> Floats:
        return np.ascontiguousarray(linear_map(self._state().learner)[:, : self.n_features_in_])

    @property
    def intercept_(self) -> Floats:
        weights = linear_map(self._state().learner)
        return (
            weights[:, self.n_features_in_].copy() if self._settings.fit_intercept else np.zeros(len(weights))
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "state_"):
            self.state_ = self.state_._replace(learner=writable(self.state_.learner))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        return tags


def _require_well_conditioned(X: Any, settings: StreamSettings) -> None:
    squares = row_norms(X, squared=True) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
    squares += settings.fit_intercept
    if len(squares) and not squares.max() / LARGEST_LEVERAGE <= settings.l2:
        raise ValueError(
            f"Row {squares.argmax()} of X has a squared length of {squares.max():.2g}, over "
            f"{LARGEST_LEVERAGE:g} times l2, so rounding would spoil the model. Scale X, or raise l2"
        )


def _row_chunks(X: Any, learner: Learner, n_labels: int) -> Iterator[tuple[slice, Csr]]:
    """Yield the rows in CSR form with the constant feature, in chunks of bounded time and memory."""
    max_rows = max(_SLICE_ENTRIES // (X.shape[1] + n_labels), 64)
    ridge, basis = learner.ridge, learner.basis
    row_cost = ridge.table.size + (0 if basis is None else len(basis.eigenvalues) * basis.directions.size)
    for first, last in slices(X.shape[0], first=min(max(10**8 // row_cost, 1), max_rows)):
        for start in range(first, last, max_rows):
            part = slice(start, min(start + max_rows, last))
            if not sparse.issparse(X):
                yield part, pack_dense(checks.read_only(X[part]), ridge.fit_intercept)
                continue
            stored = slice(X.indptr[part.start], X.indptr[part.stop])
            values, columns = X.data[stored].copy(), X.indices[stored].astype(np.int64)
            starts = X.indptr[part.start : part.stop + 1].astype(np.int64) - stored.start
            if ridge.fit_intercept:
                values, columns = np.insert(values, starts[1:], 1), np.insert(columns, starts[1:], X.shape[1])
                starts += np.arange(len(starts))
            yield part, Csr(starts, columns, values)
