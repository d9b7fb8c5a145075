"""What the online multi-label estimators share: checking a batch, and running it in slices."""

import operator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nbopt._compiler.jit import entry_point
from nbopt._core import checks
from nbopt._core.estimator import (
    all_or_nothing,
    column_names,
    require_columns,
    require_targets,
    store_parameters,
)
from nbopt._core.indicators import dense_indicators, indicators
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, progress_bar, silent
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.threads import use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.csdpp import diagonal_kernels, stream_kernels
from nbopt._impl.csdpp.costs import checked_cost, require_finite_cost, row_costs
from nbopt._impl.csdpp.costs_kernels import Cost
from nbopt._impl.csdpp.diagonal import with_all_room, with_room_for, without_room
from nbopt._impl.csdpp.diagonal_kernels import DiagonalLearner
from nbopt._impl.csdpp.kernel_types import ExpectedFDecoder, SignDecoder, State, decode_row
from nbopt._impl.csdpp.ridge_kernels import max_squared_length
from nbopt._impl.csdpp.rows import pack, read_rows, require_short_rows, row_slices
from nbopt._impl.csdpp.state import (
    StreamSettings,
    choose_solver,
    coefficients,
    intercepts,
    new_learner,
    writable,
)
from nbopt._types import Array, Floats

# What lets a call on one row skip most of its set-up, as it is in a new or a loaded model.
_NO_SHORTCUTS = {"_checked_parameters": (), "_workspace": None, "_row_kernel": None}


class OnlineModel(ClassifierMixin, BaseEstimator):
    cost: Any
    solver: str
    half_life: float | None
    l2: float | str
    fit_intercept: bool
    memory_limit: float
    random_state: RandomState
    progress: bool
    n_features_in_: int
    _stream: State
    _settings: StreamSettings
    _checked_parameters: tuple[Any, ...]
    _workspace: Any
    _row_kernel: Any

    def _store(self, arguments: dict[str, Any]) -> None:
        store_parameters(self, arguments | _NO_SHORTCUTS)

    def _settings_for(self, n_labels: int) -> StreamSettings:
        is_adaptive = isinstance(self.l2, str) and bool(checks.option(self.l2, "l2", ["auto"]))
        l2 = 1.0 if is_adaptive else checks.number(self.l2, "l2", at_least=1e-100, at_most=1e100)
        return StreamSettings(
            l2,
            checks.flag(self.fit_intercept, "fit_intercept"),
            n_labels,
            is_adaptive=is_adaptive,
            fading=0.0
            if self.half_life is None
            else 1 / checks.number(self.half_life, "half_life", at_least=1),
            solver=checks.option(self.solver, "solver", ["auto", "exact", "diagonal"]),
        )

    def _parameters(self) -> tuple[Any, ...]:
        """The values that `_settings_for` and `_cost_and_decoder` read."""
        return self.cost, self.solver, self.half_life, self.l2, self.fit_intercept, self.memory_limit

    def _cost_and_decoder(self) -> tuple[Any, SignDecoder | ExpectedFDecoder]:
        return checked_cost(self.cost), SignDecoder()

    @all_or_nothing
    def fit(self, X: MatrixLike, Y: MatrixLike) -> Self:
        """Start afresh, and learn the rows in one pass, in their order.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features of the stream's samples, in the order of their arrival.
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
            The features of the stream's next samples, in the order of their arrival.
        Y : array-like or sparse matrix of shape (n_samples, n_labels)
            Their labels, as 0/1, -1/+1 or booleans.
        classes : object, optional
            Not needed, since the columns of `Y` are the labels. It is accepted for scikit-learn's tools.

        Returns
        -------
        self
            The model.
        """
        self._learn(*self._prepare_batch(X, Y, reset=not hasattr(self, "_stream")))
        return self

    def predict_then_learn(self, X: MatrixLike, Y: MatrixLike, *, return_scores: bool = False) -> Any:
        """Predict each row and then learn it, as ``predict`` and ``partial_fit`` on one row at a time would.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features of the stream's next samples, in the order of their arrival.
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
            X, Y, reset=not hasattr(self, "_stream"), bytes_per_label=8 + 8 * return_scores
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
        (X, bound), truth = read_rows(self, X, reset), _read_labels(Y)
        n_rows, n_labels = truth.shape
        self._check_labels(Y, n_labels, reset)
        parameters, checked = self._parameters(), self._checked_parameters
        if reset or not (
            checked and isinstance(self.cost, str) and all(map(operator.is_, parameters, checked))
        ):
            settings, (cost, decoder) = self._settings_for(n_labels), self._cost_and_decoder()
            checks.number(self.memory_limit, "memory_limit", above=0)
            if not reset:
                self._require_same(settings)
        else:
            settings, (_, cost, decoder) = self._settings, self._stream
        if bound > (limit := max_squared_length(settings.l2, settings.fit_intercept, settings.fading)):
            require_short_rows(X, limit)
        if X.shape[0] != n_rows:
            raise ValueError(f"X and Y have inconsistent numbers of samples: {X.shape[0]} and {n_rows}")
        require_memory(bytes_per_label * n_rows * n_labels, "The result", "Pass X in parts.")
        require_finite_cost(cost, truth)
        learner = self._start(X, n_labels, settings) if reset else self._stream.learner
        if isinstance(learner, DiagonalLearner):
            learner = with_room_for(learner, X, self.memory_limit)
        self._stream, self._checked_parameters = State(learner, cost, decoder), parameters
        return X, truth

    def _start(self, X: Any, n_labels: int, settings: StreamSettings) -> Any:
        if settings.solver == "auto":
            settings = settings._replace(solver=choose_solver(X, n_labels, settings, self.memory_limit))
        self._settings, self.classes_ = settings, np.arange(n_labels)
        self._workspace = self._row_kernel = None
        with use_threads(1):
            return new_learner(
                X.shape[1], n_labels, settings, self.memory_limit, draw_seed(self.random_state)
            )

    def _require_same(self, settings: StreamSettings) -> None:
        if settings.solver == "auto":
            settings = settings._replace(solver=self._settings.solver)
        if settings != self._settings:
            raise ValueError(
                "solver, half_life, l2, fit_intercept, n_components, variant, pca and step_size cannot "
                "change during a stream. Set them back, or start again with fit"
            )

    def _check_labels(self, Y: Any, n_labels: int, reset: bool) -> None:
        if reset:
            self._label_names = column_names(Y)
        elif n_labels != len(self.classes_):
            raise ValueError(f"Y has {n_labels} labels, but the model has {len(self.classes_)}")
        require_columns(Y, "Y", self._label_names)

    def _learn(
        self, X: Any, truth: Any, predictions: Array | None = None, scores: Floats | None = None
    ) -> None:
        if not self.progress:
            return self._learn_chunks(X, truth, predictions, scores, silent)
        with progress_bar(True, X.shape[0], "rows") as advance:
            return self._learn_chunks(X, truth, predictions, scores, advance)

    def _learn_chunks(
        self, X: Any, truth: Any, predictions: Array | None, scores: Floats | None, advance: Advance
    ) -> None:
        learner: Any
        (learner, cost, _), is_exact = self._stream, self._settings.solver == "exact"
        basis, learn_rows = learner.basis, (stream_kernels if is_exact else diagonal_kernels).learn_rows
        steps = learner.ridge.table.size if is_exact else 0
        steps += 0 if basis is None else len(basis.eigenvalues) * basis.directions.size
        for part in row_slices(X, truth.shape[1], steps):
            if self._workspace is None and is_exact:
                self._workspace = stream_kernels.new_workspace(learner, basis, len(learner.ridge.pending))
            elif self._workspace is None and basis is not None:
                self._workspace = diagonal_kernels.new_pca_scratch(learner, basis)
            rows = pack(X, part, learner.ridge.fit_intercept)
            labels = truth[part].copy() if isinstance(truth, np.ndarray) else truth[part].toarray()
            chunk_scores = np.empty(labels.shape) if scores is None else scores[part]
            arguments = learner, cost, rows, labels, self._workspace, chunk_scores
            if X.shape[0] == 1 and type(cost) is Cost:  # typing the state would take longer than the row
                learn_rows = self._row_kernel = self._row_kernel or entry_point(learn_rows, *arguments)
            if learn_rows(*arguments) < len(labels):
                raise ValueError(f"cost is not finite at row {self.n_samples_seen_} of the stream")
            if predictions is not None:
                predictions[part] = self._decide(chunk_scores)
            advance(len(labels))

    def _decide(self, scores: Floats) -> Array:
        decoder = self._stream.decoder
        if isinstance(decoder, SignDecoder):
            return scores > 0
        if 0 < len(scores) < 16:  # too few to pay for the checks of `decode`
            return np.array([decode_row(row, *decoder) for row in scores])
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
        learner: Any = self._state().learner
        X, n_labels = read_rows(self, X, reset=False)[0], len(self.classes_)
        require_memory(25 * X.shape[0] * n_labels, "The result", "Pass X in parts.")
        scores = np.empty((X.shape[0], n_labels))
        score_rows = (stream_kernels if self._settings.solver == "exact" else diagonal_kernels).score_rows
        for part in row_slices(X, n_labels, 0 if learner.basis is None else learner.basis.directions.size):
            score_rows(learner, pack(X, part, learner.ridge.fit_intercept), scores[part])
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
        if not hasattr(self, "_stream"):
            check_is_fitted(self)
        return self._stream

    @property
    def state_(self) -> State:
        state = self._state()
        if isinstance(state.learner, DiagonalLearner):
            self._stream = state._replace(learner=with_all_room(state.learner, self.memory_limit))
        return self._stream

    @property
    def solver_(self) -> str:
        self._state()
        return self._settings.solver

    @property
    def n_samples_seen_(self) -> int:
        return int(self._state().learner.n_rows[0])

    @property
    def coef_(self) -> Floats:
        return coefficients(self._state().learner)

    @property
    def intercept_(self) -> Floats:
        return intercepts(self._state().learner)

    def __dir__(self) -> list[str]:
        # A notebook's display reads every attribute, and two are as wide as X under the diagonal solver.
        is_diagonal = hasattr(self, "_stream") and self._settings.solver == "diagonal"
        hidden = ("coef_", "state_") if is_diagonal else ()
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | _NO_SHORTCUTS
        if hasattr(self, "_stream") and isinstance(self._stream.learner, DiagonalLearner):
            state["_stream"] = self._stream._replace(learner=without_room(self._stream.learner))
        return state

    _asdict = __getstate__  # what `nbopt.save` reads

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "_stream"):
            self._stream = self._stream._replace(learner=writable(self._stream.learner))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        return tags


def _read_labels(Y: Any) -> Any:
    if type(Y) is np.ndarray and Y.ndim == 2 and 0 < Y.size < 2**16 and Y.dtype.kind in "iuf":
        truth = Y == 1
        if np.count_nonzero(truth) == np.count_nonzero(Y):
            return truth
    truth = indicators(Y, "Y")
    if truth.ndim != 2 or truth.shape[1] == 0:
        raise ValueError(f"Y must be a matrix with a column for each label; got shape {truth.shape}")
    return truth
