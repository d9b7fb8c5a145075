"""The neural estimators of :mod:`nbopt.cvar`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.cvar import mlp
from nbopt._impl.cvar.base import Classification, CVaRModel, Regression, check_epochs, warn_collapsed
from nbopt._impl.cvar.collapse import choose_mean_weight, pilot_rows
from nbopt._impl.cvar.problem import Risk
from nbopt._types import Floats


class Perceptron(CVaRModel):
    hidden_layer_sizes: Sequence[int] | int
    activation: str
    learning_rate: float
    batch_size: int | None
    max_epochs: int | None
    early_stopping: bool | str
    validation_fraction: float
    tol: float
    random_state: RandomState
    progress: bool

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the network afresh.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. They need no scaling.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 counts as two rows.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, y, weights = data = self._read(X, y, sample_weight, reset=True)
        settings, risk, tol = self._settings(len(y)), self._risk(), checks.number(self.tol, "tol", at_least=0)

        def pilot(X: Any, y: Floats, shares: Floats, plain: Risk) -> Floats:
            rough = settings._replace(
                batch=None, max_epochs=-(-300 * min(len(y), 128) // len(y)), progress=False
            )
            fit = mlp.train(X, y, shares, plain._replace(tail=1.0), rough)
            return mlp.predict(X, fit.coefs, fit.intercepts, settings.activation)

        with use_threads(self.n_jobs):
            if np.isnan(risk.mean_weight):
                sample = data.sample(pilot_rows(X.shape[1]))
                risk = risk._replace(mean_weight=choose_mean_weight(*sample, risk, pilot))
            fit = mlp.train(X, y, checks.shares(weights), risk, settings)
        if not risk.regression:
            self.mean_weight_ = risk.mean_weight
        self.coefs_, self.intercepts_, self.activation_ = fit.coefs, fit.intercepts, self.activation
        self.objective_, self.n_iter_, self.converged_ = fit.objective, fit.n_epochs, fit.improvement <= tol
        if fit.constant and isinstance(self, Classification):
            warn_collapsed()
        elif not self.converged_:
            warn_unconverged(
                f"The objective still fell by {fit.improvement:.1%} in the last twentieth of training. "
                "Raise max_epochs, or lower learning_rate."
            )
        return self

    def _settings(self, n_rows: int) -> mlp.MLPSettings:
        fraction = checks.number(self.validation_fraction, "validation_fraction", above=0, at_most=0.9)
        if isinstance(self.early_stopping, str):
            checks.option(self.early_stopping, "early_stopping", ["auto"])
            stop_early = fraction * n_rows >= 10
        else:
            stop_early = checks.flag(self.early_stopping, "early_stopping")
        sizes: Any = self.hidden_layer_sizes
        batch = self.batch_size
        return mlp.MLPSettings(
            hidden=tuple(
                checks.integer(size, "hidden_layer_sizes", at_least=1)
                for size in (sizes if np.iterable(sizes) else [sizes])
            ),
            activation=mlp.ACTIVATIONS[checks.option(self.activation, "activation", mlp.ACTIVATIONS)],
            learning_rate=checks.number(self.learning_rate, "learning_rate", above=0),
            batch=None if batch is None else checks.integer(batch, "batch_size", at_least=1),
            max_epochs=check_epochs(self.max_epochs),
            validation_fraction=fraction * stop_early,
            seed=draw_seed(self.random_state),
            progress=checks.flag(self.progress, "progress"),
        )

    def _forward(self, X: Any) -> Floats:
        return mlp.predict(X, self.coefs_, self.intercepts_, mlp.ACTIVATIONS[self.activation_])


@storable("cvar.CVaRMLPRegressor")
class CVaRMLPRegressor(Regression, Perceptron):
    """A multilayer perceptron for regression that minimises the mean of its worst losses.

    Adam descends the objective of :class:`CVaRRegressor`, with the tail's edge smoothed as Soma and
    Yoshida do for nonconvex losses. There is no certificate. A thin tail overfits quickly, so by default
    the weights are chosen on held-out rows.

    Parameters
    ----------
    tail : float, default=0.1
        The share of worst losses that is averaged, in (0, 1]. 1 trains on the mean.
    hidden_layer_sizes : sequence of int, default=(100,)
        The units in each hidden layer.
    activation : {"relu", "tanh", "softsign"}, default="relu"
        Of the hidden units. "softsign" is as smooth as "tanh" and as fast as "relu".
    loss : {"squared", "absolute", "huber", "quantile"}, default="squared"
        As for :class:`CVaRRegressor`.
    huber_threshold : float, default=1.0
        In the units of y.
    quantile : float, default=0.5
        The level of the quantile loss, in (0, 1).
    l2 : float, default=0.0
        The penalty on all of ``coefs_``.
    mean_weight : float, default=0.0
        The share of the objective that is the plain mean loss.
    learning_rate : float, default=0.02
        Adam's first rate, on standardised data. It falls linearly to zero.
    batch_size : int, optional
        By default 128, or up to 1024 if a batch needs that to hold eight rows of the tail.
    max_epochs : int, optional
        The most passes. By default 200, or more if that makes fewer than 2000 steps.
    early_stopping : bool or "auto", default="auto"
        Whether to hold out rows, keep the weights that do best on them, and stop once those are long past.
        "auto" does so if at least ten rows would be held out.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping holds out, at most 0.9.
    tol : float, default=0.1
        The most that the objective may still fall, relatively, in the last twentieth of training.
    random_state : int or numpy.random.Generator, optional
        Fixes the first weights and the order of the rows.
    n_jobs : int, optional
        Threads for passes over all rows. The steps themselves are serial.
    progress : bool, default=False
        Whether to show a bar.

    Attributes
    ----------
    coefs_ : list of ndarray
        Each layer's weights, of shape (inputs, outputs), for unscaled X and y.
    intercepts_ : list of ndarray
        Each layer's biases.
    objective_ : float
        The objective on all the rows given to ``fit``.
    converged_ : bool
        Whether training had levelled off to within `tol`.
    n_iter_ : int
        The epochs.

    See Also
    --------
    CVaRRegressor : The linear model, with a certificate.

    Notes
    -----
    An epoch costs O(rows x weights). Only rows in the tail are propagated back.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.cvar import CVaRMLPRegressor
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = CVaRMLPRegressor(hidden_layer_sizes=(32,), random_state=0).fit(X, np.sin(X[:, 0]))
    >>> bool(np.abs(model.predict(X) - np.sin(X[:, 0])).max() < 0.1)
    True
    """

    def __init__(
        self,
        tail: float = 0.1,
        *,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: Literal["relu", "tanh", "softsign"] = "relu",
        loss: Literal["squared", "absolute", "huber", "quantile"] = "squared",
        huber_threshold: float = 1.0,
        quantile: float = 0.5,
        l2: float = 0.0,
        mean_weight: float = 0.0,
        learning_rate: float = 0.02,
        batch_size: int | None = None,
        max_epochs: int | None = None,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float = 0.1,
        tol: float = 0.1,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())


@storable("cvar.CVaRMLPClassifier")
class CVaRMLPClassifier(Classification, Perceptron):
    """A multilayer perceptron classifier that minimises the mean of its worst losses.

    It is trained as :class:`CVaRMLPRegressor` is, at the same cost and with no certificate.

    Parameters
    ----------
    tail : float, default=0.5
        The share of worst losses that is averaged, in (0, 1]. 1 trains on the mean.
    hidden_layer_sizes : sequence of int, default=(100,)
        The units in each hidden layer.
    activation : {"relu", "tanh", "softsign"}, default="relu"
        Of the hidden units.
    loss : {"logistic", "hinge"}, default="logistic"
        As for :class:`CVaRClassifier`.
    l2 : float, default=0.0
        The penalty on all of ``coefs_``.
    mean_weight : float or "auto", default="auto"
        The share of the objective that is the plain mean loss. "auto" takes about the least share that is
        clear of collapse, judged from a short training on the mean loss.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    learning_rate : float, default=0.02
        Adam's first rate, on standardised data. It falls linearly to zero.
    batch_size : int, optional
        By default 128, or up to 1024 if a batch needs that to hold eight rows of the tail.
    max_epochs : int, optional
        The most passes. By default 200, or more if that makes fewer than 2000 steps.
    early_stopping : bool or "auto", default="auto"
        Whether to hold out rows, keep the weights that do best on them, and stop once those are long past.
        "auto" does so if at least ten rows would be held out.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping holds out, at most 0.9.
    tol : float, default=0.1
        The most that the objective may still fall, relatively, in the last twentieth of training.
    random_state : int or numpy.random.Generator, optional
        Fixes the first weights and the order of the rows.
    n_jobs : int, optional
        Threads for passes over all rows. The steps themselves are serial.
    progress : bool, default=False
        Whether to show a bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    mean_weight_ : float
        The mean weight that was used.
    coefs_ : list of ndarray
        Each layer's weights, of shape (inputs, outputs), for unscaled X.
    intercepts_ : list of ndarray
        Each layer's biases.
    objective_ : float
        The objective on all the rows given to ``fit``.
    converged_ : bool
        Whether training had levelled off to within `tol`.
    n_iter_ : int
        The epochs.

    See Also
    --------
    CVaRClassifier : The linear model, with a certificate.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from nbopt.cvar import CVaRMLPClassifier
    >>> X, y = make_moons(200, noise=0.05, random_state=0)
    >>> CVaRMLPClassifier(hidden_layer_sizes=(32,), random_state=0).fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        tail: float = 0.5,
        *,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: Literal["relu", "tanh", "softsign"] = "relu",
        loss: Literal["logistic", "hinge"] = "logistic",
        l2: float = 0.0,
        mean_weight: float | Literal["auto"] = "auto",
        class_weight: dict[Any, float] | str | None = None,
        learning_rate: float = 0.02,
        batch_size: int | None = None,
        max_epochs: int | None = None,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float = 0.1,
        tol: float = 0.1,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())
