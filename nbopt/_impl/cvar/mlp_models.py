"""The neural estimators of :mod:`nbopt.cvar`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._impl.cvar import mlp
from nbopt._impl.cvar.base import Classification, CVaRModel, Regression, check_epochs, warn_collapsed
from nbopt._types import Floats


class Perceptron(CVaRModel):
    hidden_layer_sizes: Sequence[int] | int
    activation: str
    learning_rate: float
    batch_size: int | None
    max_epochs: int | None
    tol: float
    random_state: RandomState
    progress: bool

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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
        settings, tol = self._settings(), checks.number(self.tol, "tol", at_least=0)
        X, y, weights = self._read(X, y, sample_weight, reset=True)
        with use_threads(self.n_jobs):
            fit = mlp.train(X, y, checks.shares(weights), self._risk(), settings)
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

    def _settings(self) -> mlp.MLPSettings:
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
            seed=draw_seed(self.random_state),
            progress=checks.flag(self.progress, "progress"),
        )

    def _forward(self, X: Any) -> Floats:
        return mlp.predict(X, self.coefs_, self.intercepts_, mlp.ACTIVATIONS[self.activation_])


@storable("cvar.CVaRMLPRegressor")
class CVaRMLPRegressor(Regression, Perceptron):
    """A multilayer perceptron for regression that minimises the mean of its worst losses.

    Adam descends the objective of :class:`CVaRRegressor`, with the tail's edge smoothed as Soma and
    Yoshida do for nonconvex losses. There is no certificate, and a lower tail loss on the training rows
    need not carry over to new ones.

    Parameters
    ----------
    tail : float, default=0.1
        The share of worst losses that is averaged, in (0, 1]. 1 trains on the mean.
    hidden_layer_sizes : sequence of int, default=(100,)
        The units in each hidden layer.
    activation : {"relu", "tanh", "softsign"}, default="relu"
        Of the hidden units. "softsign" is as smooth as "tanh" and as fast as "relu".
    loss : {"squared", "absolute", "huber"}, default="squared"
        As for :class:`CVaRRegressor`.
    huber_threshold : float, default=1.0
        In the units of y.
    l2 : float, default=0.0
        The penalty on all of ``coefs_``.
    mean_weight : float, default=0.0
        The share of the objective that is the plain mean loss.
    learning_rate : float, default=0.02
        Adam's first rate, on standardised data. It falls linearly to zero.
    batch_size : int, optional
        By default 128, or up to 1024 if a batch needs that to hold eight rows of the tail.
    max_epochs : int, optional
        The number of passes. By default 200, or more if that makes fewer than 2000 steps.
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
        The objective on the training rows.
    converged_ : bool
        Whether training had levelled off to within `tol`.
    n_iter_ : int
        The epochs.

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
        activation: str = "relu",
        loss: str = "squared",
        huber_threshold: float = 1.0,
        l2: float = 0.0,
        mean_weight: float = 0.0,
        learning_rate: float = 0.02,
        batch_size: int | None = None,
        max_epochs: int | None = None,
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
    mean_weight : float, default=0.5
        The share of the objective that is the plain mean loss.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    learning_rate : float, default=0.02
        Adam's first rate, on standardised data. It falls linearly to zero.
    batch_size : int, optional
        By default 128, or up to 1024 if a batch needs that to hold eight rows of the tail.
    max_epochs : int, optional
        The number of passes. By default 200, or more if that makes fewer than 2000 steps.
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
    coefs_ : list of ndarray
        Each layer's weights, of shape (inputs, outputs), for unscaled X.
    intercepts_ : list of ndarray
        Each layer's biases.
    objective_ : float
        The objective on the training rows.
    converged_ : bool
        Whether training had levelled off to within `tol`.
    n_iter_ : int
        The epochs.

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
        activation: str = "relu",
        loss: str = "logistic",
        l2: float = 0.0,
        mean_weight: float = 0.5,
        class_weight: dict[Any, float] | str | None = None,
        learning_rate: float = 0.02,
        batch_size: int | None = None,
        max_epochs: int | None = None,
        tol: float = 0.1,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())
