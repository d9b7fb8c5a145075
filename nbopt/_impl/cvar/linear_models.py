"""The linear estimators of :mod:`nbopt.cvar`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nbopt._core import checks
from nbopt._core.devices import check_device, device_array, on_host, require_cuda
from nbopt._core.errors import warn_unconverged
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.lazy import is_lazy, require_in_memory
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.cvar import stream
from nbopt._impl.cvar.backends import backend_of
from nbopt._impl.cvar.base import Classification, CVaRModel, Data, Regression, check_epochs, warn_collapsed
from nbopt._impl.cvar.collapse import choose_mean_weight, pilot_rows
from nbopt._impl.cvar.fit import SOLVERS, STOCHASTIC, Fit, SolveSettings
from nbopt._impl.cvar.problem import Risk
from nbopt._impl.cvar.sgd import Published
from nbopt._types import Array, Floats


def published_options(step_size: Any, radius: Any, batch_size: Any) -> Published:
    return Published(
        None if step_size is None else checks.number(step_size, "step_size", above=0),
        None if radius is None else checks.number(radius, "radius", above=0),
        checks.integer(batch_size, "batch_size", at_least=1),
    )


def warn_about(fit: Fit, where: str = "") -> None:
    # An exact solver that was cut short returns the zero model only because it has found no better one yet.
    if fit.collapsed and (fit.converged or fit.solver in STOCHASTIC):
        warn_collapsed(where)
    if not fit.converged:
        remedy = (
            "max_epochs, or use solver='auto' on the CPU"
            if fit.solver in STOCHASTIC
            else "max_iter, tol or l2"
        )
        warn_unconverged(
            f"solver={fit.solver!r} stopped{where} at an objective of {fit.objective:.6g}, which may be up "
            f"to {fit.gap:.2g} above the optimum. Raise {remedy}."
        )


class LinearModel(CVaRModel):
    l1: float
    fit_intercept: bool
    solver: str
    max_epochs: int | None
    tol: float | None
    max_iter: int
    step_size: float | None
    radius: float | None
    batch_size: int
    random_state: RandomState
    progress: bool
    device: str
    _stream: stream.Stream | stream.FirstRows

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. They need no scaling. A Dask array or data frame stays on its workers: see :doc:`/dask`.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 counts as two rows.

        Returns
        -------
        self
            The fitted estimator.
        """
        with use_threads(self.n_jobs):
            fit, self._stream = self._fit(X, y, sample_weight, self._settings())
        self._keep(fit)
        warn_about(fit)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, settings: SolveSettings) -> tuple[Fit, stream.Stream]:
        if self.l1:
            require_in_memory(X, "X", "l1")
        if settings.solver in STOCHASTIC:
            require_in_memory(X, "X", 'device="cuda"' if self.device == "cuda" else f"solver={self.solver!r}")
        elif is_lazy(X):
            from nbopt._impl.cvar.dask.fit import fit

            return fit(self, self._settled, X, y, sample_weight, settings)
        require_in_memory(y, "y", "beside an X that is not Dask's, fit")
        X, y, weights = data = self._read(X, y, sample_weight, reset=True)
        risk = self._settled(self._risk(), data.sample, settings)
        fitted = backend_of(settings).fit(X, y, checks.shares(weights), risk, settings)
        return fitted.fit, stream.begin(fitted, len(y), stream.mean_of(weights))

    def _settled(self, risk: Risk, sample: Callable[[int], Data], settings: SolveSettings) -> Risk:
        """Choose an automatic mean weight from ``sample(n_rows)``, and record a classifier's."""

        def pilot(X: Any, y: Floats, shares: Floats, plain: Risk) -> Floats:
            rough = settings._replace(solver="smooth", device="cpu", tol=1e-2, max_iter=8, progress=False)
            fit = backend_of(rough).fit(X, y, shares, plain, rough).fit
            return X @ fit.coef.T + fit.intercept

        if np.isnan(risk.mean_weight):
            data = sample(pilot_rows(risk.n_outputs * self.n_features_in_))
            risk = risk._replace(mean_weight=choose_mean_weight(*data, risk, pilot))
        if not risk.regression:
            self.mean_weight_ = risk.mean_weight
        return risk

    def _refuse_l1(self, use: str) -> None:
        if checks.number(self.l1, "l1", at_least=0):
            raise ValueError(
                f"l1 needs solver='auto' on a table in the host's memory, and does not work with {use}"
            )

    @all_or_nothing
    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        so_far = getattr(self, "_stream", None)
        settings = self._settings()
        data = self._read(X, y, sample_weight, reset=so_far is None, classes=classes)
        self._refuse_l1("partial_fit")
        with use_threads(self.n_jobs):
            risk = self._risk()
            if np.isnan(risk.mean_weight):
                risk = risk._replace(mean_weight=self._stream_mean_weight(so_far, data, risk, settings))
            risk = self._settled(risk, data.sample, settings)
            self._stream, model, objective = stream.learn(so_far, *data, risk, settings)
        solver = "published" if settings.solver == "published" else "sgd"
        self._keep(Fit(model[:, :-1], model[:, -1], objective, np.inf, False, False, 1, solver))
        return self

    def _stream_mean_weight(self, so_far: Any, data: Data, risk: Risk, settings: SolveSettings) -> float:
        """It is chosen from the first rows. They are few and flatter the pilot, so it is at least a half."""
        if isinstance(so_far, stream.Stream):
            return self.mean_weight_
        if so_far is not None:
            more = stream.FirstRows(*data.sample(pilot_rows(self.n_features_in_)))
            data = Data(**vars(so_far.followed_by(more)))
        return max(self._settled(risk, data.sample, settings).mean_weight, 0.5)

    def _settings(self) -> SolveSettings:
        solver, device = checks.option(self.solver, "solver", SOLVERS), check_device(self.device)
        if device == "cuda" and solver not in ("auto", "sgd"):
            raise ValueError(
                f'solver={solver!r} does not run on device="cuda"; use solver="sgd" or device="cpu"'
            )
        solver = "sgd" if device == "cuda" else solver
        if solver in STOCHASTIC:
            self._refuse_l1('device="cuda"' if device == "cuda" else f"solver={solver!r}")
        default_tol = 1e-2 if solver in STOCHASTIC else 1e-7
        return SolveSettings(
            solver=solver,
            tol=default_tol if self.tol is None else checks.number(self.tol, "tol", at_least=0),
            max_iter=checks.integer(self.max_iter, "max_iter", at_least=1),
            max_epochs=check_epochs(self.max_epochs),
            published=published_options(self.step_size, self.radius, self.batch_size),
            intercept=checks.flag(self.fit_intercept, "fit_intercept"),
            seed=draw_seed(self.random_state),
            progress=checks.flag(self.progress, "progress"),
            device=device,
        )

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool, classes: Any = None) -> Data:
        if self.device == "cuda":
            y, sample_weight, classes = (
                on_host(y, "y"),
                on_host(sample_weight, "sample_weight"),
                on_host(classes, "classes"),
            )
        return super()._read(X, y, sample_weight, reset=reset, classes=classes)

    def _table(self, X: Any, *, reset: bool, fitting: bool) -> Any:
        # Rows on the host are predicted there, so a model needs no GPU once it is fitted.
        if self.device != "cuda" or (not fitting and device_array(X, "X") is None):
            return super()._table(X, reset=reset, fitting=fitting)
        if sparse.issparse(X):
            raise TypeError('device="cuda" takes a dense X; convert it with .toarray(), or use device="cpu"')
        require_cuda()
        from nbopt._impl.cvar.cuda.table import read_rows

        return read_rows(self, X, reset=reset)

    def _keep(self, fit: Fit) -> None:
        regression = isinstance(self, Regression)
        self.coef_ = np.array(fit.coef[0] if regression else fit.coef)
        self.intercept_ = float(fit.intercept[0]) if regression else np.array(fit.intercept)
        self.objective_, self.gap_, self.converged_ = float(fit.objective), float(fit.gap), fit.converged
        self.n_iter_, self.solver_ = max(fit.n_iter, 1), fit.solver

    def _predict(self, X: Any, finish: Callable[[Floats], Array]) -> Any:
        if not is_lazy(X):
            return super()._predict(X, finish)
        from nbopt._core.dask.arrays import Output, map_batch, read_table

        check_is_fitted(self)
        predict = partial(_predict_rows, np.atleast_2d(self.coef_).copy(), np.copy(self.intercept_), finish)
        [example] = predict(np.zeros((1, self.n_features_in_)))
        output = Output(example.dtype, example.shape[1:])
        return map_batch(predict, [read_table(self, X, reset=False)], 1, [output])[0]

    def _forward(self, X: Any) -> Floats:
        if isinstance(X, np.ndarray) or sparse.issparse(X):
            return X @ np.atleast_2d(self.coef_).T + self.intercept_
        return X.predict(np.atleast_2d(self.coef_), self.intercept_)


def _predict_rows(coef: Floats, intercept: Floats, finish: Callable[[Floats], Array], X: Any) -> list[Array]:
    z = checks.real_array(X, "X") @ coef.T + intercept
    return [finish(z[:, 0] if len(coef) == 1 else z)]


@storable("cvar.CVaRRegressor", "_stream")
class CVaRRegressor(Regression, LinearModel):
    """Linear regression that minimises the mean of its worst losses.

    The objective is ``(1 - mean_weight) * CVaR + mean_weight * mean + l2 / 2 * |coef|**2 + l1 * |coef|_1``,
    with a free intercept. It is convex, and ``gap_`` proves how close to its optimum a fit is.

    Parameters
    ----------
    tail : float, default=0.1
        The share of worst losses that is averaged, in (0, 1].
    loss : {"squared", "absolute", "huber", "quantile"}, default="squared"
        Of a residual r: ``r**2``, ``|r|``, ``r**2 / 2`` up to the threshold and linear beyond it, or the
        pinball loss ``max(quantile * r, (quantile - 1) * r)``, where r is y less the prediction.
    huber_threshold : float, default=1.0
        In the units of y.
    quantile : float, default=0.5
        For the quantile loss, in (0, 1). With a `tail` of 1, this share of the rows lies below the fit.
    l2 : float, default=0.0
        The penalty on the coefficients of the unscaled columns.
    l1 : float, default=0.0
        The penalty on the sum of their sizes, which sets some to exactly zero. It is
        refused for SGD, streams, Dask and the GPU.
    mean_weight : float, default=0.0
        The share of the objective that is the plain mean loss.
    fit_intercept : bool, default=True
        Whether there is an intercept.
    solver : {"auto", "exact", "smooth", "sgd", "published"}, default="auto"
        "exact" is an interior-point method on the rows that can reach the tail, and "smooth" is
        Newton's method on a smoothed objective. Both reach `tol`, and "auto" takes the faster. "sgd"
        needs no tuning. "published" is the projected SGD of Soma and Yoshida.
    max_epochs : int, optional
        The number of passes that "sgd" and "published" make. By default they choose, from 40 up.
    tol : float, optional
        The largest ``gap_``, relative to the objective, that counts as converged. By default 1e-7, and
        1e-2 for "sgd" and "published".
    max_iter : int, default=500
        The most iterations of "exact" and "smooth".
    step_size : float, optional
        For "published", on whitened data. By default the paper's formula, with estimated constants.
    radius : float, optional
        For "published": how far the whitened weights may move from least squares. By default 3.
    batch_size : int, default=1
        For "published": the rows in a step.
    random_state : int or numpy.random.Generator, optional
        Fixes the order in which SGD visits the rows.
    n_jobs : int, optional
        Threads, by default all of Numba's. The result does not depend on it.
    progress : bool, default=False
        Whether to show a bar.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" runs "sgd" on a GPU, and uses an X that is already there in place. See :doc:`/gpu`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    objective_ : float
        The objective on the training rows.
    gap_ : float
        A bound on how far ``objective_`` is above the optimum.
    converged_ : bool
        Whether the gap is within `tol`.
    n_iter_ : int
        Iterations, or epochs of SGD.
    solver_ : str
        The solver that ran.

    See Also
    --------
    path : Fits for many tails and penalties at once.
    cvar_scorer : Scores a model by its tail loss, for model selection.
    CVaRMLPRegressor : The same objective for a neural network.

    Notes
    -----
    For n rows and d columns, an iteration of "exact" or "smooth" costs O(n d + tail n d**2) and a fit
    takes 10 to 50 of them. An epoch of SGD costs O(n d), or the number of nonzeros.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from nbopt.cvar import CVaRRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = CVaRRegressor(tail=0.1, loss="absolute").fit(X, y)
    >>> round(model.objective_, 2), model.gap_ < 1e-6
    (104.63, True)
    """

    def __init__(
        self,
        tail: float = 0.1,
        *,
        loss: Literal["squared", "absolute", "huber", "quantile"] = "squared",
        huber_threshold: float = 1.0,
        quantile: float = 0.5,
        l2: float = 0.0,
        l1: float = 0.0,
        mean_weight: float = 0.0,
        fit_intercept: bool = True,
        solver: Literal["auto", "exact", "smooth", "sgd", "published"] = "auto",
        max_epochs: int | None = None,
        tol: float | None = None,
        max_iter: int = 500,
        step_size: float | None = None,
        radius: float | None = None,
        batch_size: int = 1,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = False,
        device: Literal["cpu", "cuda"] = "cpu",
    ) -> None:
        store_parameters(self, locals())

    def partial_fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the next rows of a stream, in one pass and in constant memory.

        It goes on from any earlier ``fit`` or ``partial_fit``, by SGD. Afterwards ``objective_`` is that
        of these rows, and ``gap_`` is infinite, since a stream has no certificate.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            On one scale throughout the stream.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(X, y, sample_weight)


@storable("cvar.CVaRClassifier", "_stream")
class CVaRClassifier(Classification, LinearModel):
    """A linear classifier that minimises the mean of its worst losses.

    The objective is that of :class:`CVaRRegressor`. Where classes overlap and the tail is small, the
    zero model is its optimum; the default `mean_weight` guards against that, and a fit that collapses
    warns.

    Parameters
    ----------
    tail : float, default=0.5
        The share of worst losses that is averaged, in (0, 1].
    loss : {"logistic", "hinge"}, default="logistic"
        With more than two classes, these are the multinomial loss and Crammer and Singer's.
    l2 : float, default=1e-3
        The penalty on the coefficients of the unscaled columns.
    l1 : float, default=0.0
        The penalty on the sum of their sizes, which sets some to exactly zero. It is
        refused for SGD, streams, Dask and the GPU.
    mean_weight : float or "auto", default="auto"
        The share of the objective that is the plain mean loss. "auto" takes about the least share that is
        clear of collapse, judged from a rough fit to the mean loss.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    fit_intercept : bool, default=True
        Whether there is an intercept.
    solver : {"auto", "exact", "smooth", "sgd", "published"}, default="auto"
        As for :class:`CVaRRegressor`. "exact" takes more than two classes only under the hinge loss.
    max_epochs : int, optional
        The number of passes that "sgd" and "published" make. By default they choose, from 40 up.
    tol : float, optional
        The largest ``gap_``, relative to the objective, that counts as converged. By default 1e-7, and
        1e-2 for "sgd" and "published".
    max_iter : int, default=500
        The most iterations of "exact" and "smooth".
    step_size : float, optional
        For "published", on whitened data. By default the paper's formula, with estimated constants.
    radius : float, optional
        For "published": how far the whitened weights may move from zero. By default 10.
    batch_size : int, default=1
        For "published": the rows in a step.
    random_state : int or numpy.random.Generator, optional
        Fixes the order in which SGD visits the rows.
    n_jobs : int, optional
        Threads, by default all of Numba's. The result does not depend on it.
    progress : bool, default=False
        Whether to show a bar.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" runs "sgd" on a GPU, and uses an X that is already there in place. See :doc:`/gpu`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients, in one row if there are two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    mean_weight_ : float
        The mean weight that was used.
    objective_ : float
        The objective on the training rows.
    gap_ : float
        A bound on how far ``objective_`` is above the optimum.
    converged_ : bool
        Whether the gap is within `tol`.
    n_iter_ : int
        Iterations, or epochs of SGD.
    solver_ : str
        The solver that ran.

    See Also
    --------
    path : Fits for many tails and penalties at once.
    CVaRMLPClassifier : The same objective for a neural network.

    Notes
    -----
    The cost is that of :class:`CVaRRegressor`, except that with a `mean_weight` all rows take part in
    an iteration, and that several classes multiply the number of weights.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nbopt.cvar import CVaRClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = CVaRClassifier(tail=0.2).fit(X, y)
    >>> round(model.score(X, y), 2), model.converged_
    (0.98, True)
    """

    def __init__(
        self,
        tail: float = 0.5,
        *,
        loss: Literal["logistic", "hinge"] = "logistic",
        l2: float = 1e-3,
        l1: float = 0.0,
        mean_weight: float | Literal["auto"] = "auto",
        class_weight: dict[Any, float] | str | None = None,
        fit_intercept: bool = True,
        solver: Literal["auto", "exact", "smooth", "sgd", "published"] = "auto",
        max_epochs: int | None = None,
        tol: float | None = None,
        max_iter: int = 500,
        step_size: float | None = None,
        radius: float | None = None,
        batch_size: int = 1,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = False,
        device: Literal["cpu", "cuda"] = "cpu",
    ) -> None:
        store_parameters(self, locals())

    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from the next rows of a stream, as :meth:`CVaRRegressor.partial_fit` does.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like of shape (n_classes,), optional
            Every label that the stream will hold. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional
            On one scale throughout the stream.

        Returns
        -------
        self
            The updated estimator.
        """
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all rows; give partial_fit a dict of weights")
        if not hasattr(self, "_stream"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call, {self.classes_}")
        return self._partial_fit(X, y, sample_weight, classes)
