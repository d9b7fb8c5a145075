"""Learning and allocation under conditional value at risk: the mean of the worst losses.

``tail`` is the share of losses that is averaged, so 0.05 is what finance calls 95% CVaR.

References
----------
Rockafellar and Uryasev, "Optimization of conditional value-at-risk", Journal of Risk 2, 2000.

Soma and Yoshida, "Statistical learning with conditional value at risk", arXiv:2002.05826.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from nbopt._core import checks
from nbopt._core.errors import warn, warn_unconverged
from nbopt._core.exports import publish
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._core.typing import Labelled, MatrixLike
from nbopt._impl.cvar import migrations  # noqa: F401
from nbopt._impl.cvar import minimize as custom
from nbopt._impl.cvar.backends import backend_of
from nbopt._impl.cvar.base import check_epochs, check_tail, loss_parameter
from nbopt._impl.cvar.linear_models import CVaRClassifier, CVaRRegressor, published_options, warn_about
from nbopt._impl.cvar.measures import model_losses, tail_along
from nbopt._impl.cvar.mlp_models import CVaRMLPClassifier, CVaRMLPRegressor
from nbopt._impl.cvar.paths import path_dataset
from nbopt._impl.cvar.portfolio.limits import read_book
from nbopt._impl.cvar.portfolio.problem import PortfolioProblem, warn_unless_returns
from nbopt._impl.cvar.problem import CLASSIFICATION_LOSSES, REGRESSION_LOSSES

if TYPE_CHECKING:
    import xarray

__all__ = [
    "CVaRClassifier",
    "CVaRMLPClassifier",
    "CVaRMLPRegressor",
    "CVaRRegressor",
    "Minimum",
    "Portfolio",
    "cvar",
    "cvar_scorer",
    "min_cvar_portfolio",
    "minimize",
    "path",
    "value_at_risk",
]


def cvar(
    losses: ArrayLike,
    tail: float,
    *,
    sample_weight: ArrayLike | None = None,
    axis: int | None = 0,
    dim: Hashable | Sequence[Hashable] = None,
) -> Any:
    """Return the mean of the worst share `tail` of the losses.

    It is exact: the row on the tail's edge counts in part. A tail of 1 gives the mean, and one that is
    thinner than a row gives the maximum. The expected time is linear, since nothing is sorted.

    Parameters
    ----------
    losses : array-like
        Larger is worse, so negate returns. Any shape. A Dask array is not gathered: see :doc:`/dask`.
    tail : float
        In (0, 1].
    sample_weight : array-like, optional
        One weight for each position along the axis. They need not sum to 1.
    axis : int or None, default=0
        The axis to reduce. ``None`` reduces all of them.
    dim : hashable or list of them, optional
        The dimensions to reduce, for an xarray input, in place of `axis`.

    Returns
    -------
    float or array
        The shape of `losses` without that axis, labelled if the input is.

    See Also
    --------
    value_at_risk : The loss at the tail's edge.
    nbopt.kernels.cvar.cvar : The same measure inside compiled code.

    Examples
    --------
    >>> from nbopt.cvar import cvar
    >>> round(cvar([0, 1, 2, 3, 4], 0.25), 12)  # all of the 4 and a quarter of the 3
    3.8
    """
    return tail_along(losses, check_tail(tail), sample_weight, axis, dim)[1]


def value_at_risk(
    losses: ArrayLike,
    tail: float,
    *,
    sample_weight: ArrayLike | None = None,
    axis: int | None = 0,
    dim: Hashable | Sequence[Hashable] = None,
) -> Any:
    """Return the least of the losses that at most a share `tail` of them exceed.

    This is the quantile at ``1 - tail``, without interpolation, in expected linear time.

    Parameters
    ----------
    losses : array-like
        Larger is worse, so negate returns. Any shape. A Dask array is not gathered: see :doc:`/dask`.
    tail : float
        In (0, 1].
    sample_weight : array-like, optional
        One weight for each position along the axis. They need not sum to 1.
    axis : int or None, default=0
        The axis to reduce. ``None`` reduces all of them.
    dim : hashable or list of them, optional
        The dimensions to reduce, for an xarray input, in place of `axis`.

    Returns
    -------
    float or array
        The shape of `losses` without that axis, labelled if the input is.

    See Also
    --------
    cvar : The mean of the losses beyond this one.

    Examples
    --------
    >>> from nbopt.cvar import value_at_risk
    >>> value_at_risk([0, 1, 2, 3, 4], 0.25)
    3.0
    """
    return tail_along(losses, check_tail(tail), sample_weight, axis, dim)[0]


def cvar_scorer(
    tail: float,
    *,
    loss: Literal["squared", "absolute", "huber", "quantile", "logistic", "hinge"] = "squared",
    huber_threshold: float = 1.0,
    quantile: float = 0.5,
) -> "_Scorer":
    """Return a scikit-learn scorer that gives minus the CVaR of a model's losses.

    Scoring costs one prediction and a linear-time selection. Any estimator can be scored.

    Parameters
    ----------
    tail : float
        In (0, 1].
    loss : {"squared", "absolute", "huber", "quantile", "logistic", "hinge"}, default="squared"
        The first four use ``predict``, "logistic" uses ``predict_proba`` and "hinge" uses
        ``decision_function``.
    huber_threshold : float, default=1.0
        In the units of y.
    quantile : float, default=0.5
        The level of the quantile loss, in (0, 1).

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``. Greater is better.

    See Also
    --------
    path : Fits for many tails and penalties at once.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import GridSearchCV
    >>> from nbopt.cvar import CVaRRegressor, cvar_scorer
    >>> search = GridSearchCV(CVaRRegressor(0.1), {"l2": [1e-3, 10.0]}, scoring=cvar_scorer(0.1))
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_
    {'l2': 0.001}
    """
    checks.option(loss, "loss", REGRESSION_LOSSES | CLASSIFICATION_LOSSES)
    return _Scorer(check_tail(tail), loss, loss_parameter(loss, huber_threshold, quantile))


@dataclass(frozen=True)
class _Scorer:
    tail: float
    loss: str
    parameter: float

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        losses = model_losses(estimator, X, y, self.loss, self.parameter)
        return -cvar(losses, self.tail, sample_weight=sample_weight)

    def __repr__(self) -> str:
        return f"cvar_scorer({self.tail}, loss={self.loss!r})"


def path(
    estimator: CVaRRegressor | CVaRClassifier,
    X: MatrixLike,
    y: ArrayLike,
    *,
    tails: ArrayLike | None = None,
    l2s: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
    device: Literal["cpu", "cuda"] = "cpu",
) -> "xarray.Dataset":
    """Fit a linear model for every pair of a tail and a penalty.

    The data is checked and whitened once, and the fits run side by side. On the CPU each is the one
    that ``fit`` gives, with the same certificate.

    Parameters
    ----------
    estimator : CVaRRegressor or CVaRClassifier
        Supplies the other settings, and is not changed.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        The targets.
    tails : array-like, optional
        By default the estimator's own tail.
    l2s : array-like, optional
        By default the estimator's own penalty.
    sample_weight : array-like of shape (n_samples,), optional
        A weight of 2 counts as two rows.
    random_state : int or numpy.random.Generator, optional
        By default the estimator's.
    n_jobs : int, optional
        Threads. By default the estimator's.
    progress : bool, default=False
        Whether to show a bar.
    device : {"cpu", "cuda"}, default="cpu"
        The fits run on a GPU if this or the estimator's is "cuda". There they share each read of a row.

    Returns
    -------
    xarray.Dataset
        ``coef``, ``intercept``, ``objective``, ``gap``, ``converged``, ``n_iter`` and ``mean_weight`` over
        ``tail`` and ``l2``. ``coef`` is also over ``feature``. With more than two classes, it and
        ``intercept`` are also over ``class``.

    See Also
    --------
    cvar_scorer : Scores a model by its tail loss, for model selection.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from nbopt.cvar import CVaRRegressor, path
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> fits = path(CVaRRegressor(loss="absolute"), X, y, tails=[1.0, 0.5, 0.1])
    >>> fits.objective.sel(l2=0).values.round(1)
    array([ 43. ,  68.2, 104.6])
    """
    if not isinstance(estimator, CVaRRegressor | CVaRClassifier):
        raise TypeError(
            f"estimator must be a CVaRRegressor or CVaRClassifier; got {type(estimator).__name__}"
        )
    overrides = {
        "random_state": random_state,
        "n_jobs": n_jobs,
        "device": None if device == "cpu" else device,
    }
    model = clone(estimator).set_params(progress=progress)
    model.set_params(**{name: value for name, value in overrides.items() if value is not None})
    settings, data = model._settings(), model._read(X, y, sample_weight, reset=True)
    risk, shares = model._risk(), checks.shares(data.weights)
    tails = _grid(risk.tail if tails is None else tails, "tails", above=0, at_most=1)
    l2s = _grid(risk.l2 if l2s is None else l2s, "l2s", at_least=0)
    with use_threads(model.n_jobs):
        grid = (risk._replace(tail=tail, l2=l2) for tail, l2 in product(tails, l2s))
        risks = [model._settled(each, data.sample, settings) for each in grid]
        fits = backend_of(settings).path(data.X, data.y, shares, risks, settings)
    for each, fitted in zip(risks, fits, strict=True):
        warn_about(fitted, f" at tail={each.tail:g}, l2={each.l2:g}")
    dataset = path_dataset(fits, tails, l2s, Axis.of(X, 1), None if risk.n_outputs == 1 else model.classes_)
    mean_weights = np.reshape([each.mean_weight for each in risks], (len(tails), len(l2s)))
    return dataset.assign(mean_weight=(("tail", "l2"), mean_weights))


def _grid(values: Any, name: str, **limits: float) -> list[float]:
    grid = checks.real_array(np.atleast_1d(values), name, shape=(None,))
    return [checks.number(value, name, **limits) for value in grid]


class Portfolio(Result):
    """What :func:`min_cvar_portfolio` returns. On a frontier, every field has a first axis, ``point``.

    Attributes
    ----------
    weights : array of shape (n_assets,)
        Labelled by asset if the returns were.
    cvar : float
        The mean loss in the tail. A loss is minus a return, plus any transaction costs.
    value_at_risk : float
        The loss at the tail's edge.
    mean_return : float
        The expected return in one scenario, less any transaction costs.
    contributions : array of shape (n_assets,)
        Each asset's part of `cvar`. They sum to it.
    gap : float
        A bound on how far `cvar` is above its least value. Under ``max_cvar`` it is how far `mean_return`
        can be below its greatest, and under ``max_ratio`` the same for their ratio.
    converged : bool
        Whether the limits hold and the gap is within the tolerance.
    n_iter : int
        The iterations of the interior-point method.
    """

    _batch_dim = "point"

    weights: Any = over("asset")
    cvar: Any
    value_at_risk: Any
    mean_return: Any
    contributions: Any = over("asset")
    gap: Any
    converged: Any
    n_iter: Any


def min_cvar_portfolio(
    returns: ArrayLike,
    tail: float = 0.05,
    *,
    bounds: Any = (0, 1),
    budget: float | tuple[float | None, float | None] | None = 1.0,
    min_return: ArrayLike | None = None,
    expected_returns: Labelled | None = None,
    groups: Sequence[Hashable] | Mapping[Any, Hashable] | None = None,
    group_bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    A_ub: ArrayLike | None = None,
    b_ub: ArrayLike | None = None,
    A_eq: ArrayLike | None = None,
    b_eq: ArrayLike | None = None,
    max_leverage: float | None = None,
    previous_weights: Labelled | None = None,
    max_turnover: float | None = None,
    transaction_costs: Labelled | None = None,
    sample_weight: ArrayLike | None = None,
    n_points: int | None = None,
    max_cvar: float | None = None,
    max_ratio: bool = False,
    tol: float = 1e-7,
    max_iter: int = 500,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Portfolio:
    """Find the weights whose worst returns are the least bad, within linear limits.

    An interior-point method solves the linear program on a working set of scenarios and assets, and a
    duality gap over all of them proves the result. If m scenarios are near the tail's edge and k assets are
    off their bounds, each of its 15 to 80 iterations costs O(m k min(m, k)). The whole table is read only
    a few times, and is not copied. Labelled arguments are matched to labelled returns by label.

    Parameters
    ----------
    returns : array-like of shape (n_scenarios, n_assets)
        Simple returns, not prices.
    tail : float, default=0.05
        The share of worst scenarios. One above 0.5 warns, since it looks like a confidence level.
    bounds : pair, or a pair per asset, default=(0, 1)
        The lowest and highest weight. ``None`` or infinity is open. Either side of one pair may be a vector.
        An asset that a dict leaves out keeps the default.
    budget : float, pair or None, default=1.0
        The sum of the weights, or its range as (low, high). ``None`` leaves it free.
    min_return : float or array-like of shape (n_points,), optional
        The least mean return. An array gives the frontier.
    expected_returns : array-like of shape (n_assets,), optional
        Your forecast for one scenario's period. It replaces the scenarios' mean in `min_return`, `max_cvar`,
        `max_ratio` and the result's ``mean_return``, and leaves the CVaR as it is.
    groups : sequence or mapping, optional
        A group for each asset.
    group_bounds : mapping, optional
        ``{group: (low, high)}`` on the sum of a group's weights.
    A_ub : array-like of shape (n_limits, n_assets), optional
        Further limits, ``A_ub @ weights <= b_ub``.
    b_ub : array-like of shape (n_limits,), optional
        Their right sides.
    A_eq : array-like of shape (n_equalities, n_assets), optional
        Equalities, ``A_eq @ weights == b_eq``, such as a beta of zero.
    b_eq : array-like of shape (n_equalities,), optional
        Their right sides.
    max_leverage : float, optional
        The most that ``sum(abs(weights))`` may be. For a 130/30 book it is 1.6.
    previous_weights : array-like of shape (n_assets,), optional
        What is held now, for `max_turnover` and `transaction_costs`. If it has labels, an asset that it
        leaves out is not held, and one that `returns` lacks is sold. That sale counts as a trade.
    max_turnover : float, optional
        The most that ``sum(abs(weights - previous_weights))`` may be.
    transaction_costs : float or array-like of shape (n_assets,), optional
        The rate paid on ``abs(weights - previous_weights)``, or on the whole weights if nothing is held. It
        is taken from every scenario's return, so divide it by the number of periods that you will hold for.
    sample_weight : array-like of shape (n_scenarios,), optional
        The scenarios' probabilities, on any scale.
    n_points : int, optional
        Gives the frontier, at evenly spaced returns from the safest portfolio's to the highest.
    max_cvar : float, optional
        Maximise the mean return instead, at a CVaR of at most this.
    max_ratio : bool, default=False
        Maximise the mean return over the CVaR instead. Pass returns in excess of the risk-free rate.
        Of multiples with the same ratio, it takes the largest, or if there is none a leverage nearest 1.
    tol : float, default=1e-7
        The largest gap that counts as converged, relative to the CVaR or to a typical return.
    max_iter : int, default=500
        The most iterations for one portfolio.
    n_jobs : int, optional
        Threads for a frontier's points, by default all of Numba's. The result does not depend on it.
    progress : bool, default=False
        Whether to show a bar over a frontier's points.

    Returns
    -------
    Portfolio
        The weights, with their risk and return.

    Raises
    ------
    InfeasibleError
        If the limits conflict. Its ``witness`` names those that do.

    See Also
    --------
    nbopt.kernels.cvar.portfolio : The same solver inside compiled code, for back-tests.

    Examples
    --------
    >>> from nbopt.cvar import min_cvar_portfolio
    >>> returns = [[0.04, -0.01], [-0.02, 0.02], [0.03, 0.01], [0.01, 0.02]]
    >>> best = min_cvar_portfolio(returns, tail=0.25)
    >>> best.weights.round(3), round(best.cvar, 4)
    (array([0.333, 0.667]), -0.0067)
    """
    given = locals()
    table, tail = checks.real_array(returns, "returns", shape=(None, None)), check_tail(tail)
    (n_scenarios, n_assets), assets = table.shape, Axis.of(returns, 1)
    require_memory(
        16 * table.size + 16 * min(table.shape) ** 2,
        f"A portfolio of {n_assets} assets",
        "Use fewer scenarios.",
    )
    weights = checks.sample_weights(Axis.of(returns, 0).align(sample_weight, "sample_weight"), n_scenarios)
    book = read_book(assets, n_assets, given)
    if expected_returns is not None:
        aligned = assets.align(expected_returns, "expected_returns")
        expected_returns = checks.real_array(aligned, "expected_returns", shape=(n_assets,))
    frontier = n_points is not None or np.iterable(min_return)
    targets: list[Any] = [None] if min_return is None else _grid(min_return, "min_return")
    if n_points is not None and min_return is not None:
        raise ValueError("give n_points or min_return, not both")
    if n_points is not None:
        n_points = checks.integer(n_points, "n_points", at_least=1, at_most=10**6)
    if max_cvar is not None:
        max_cvar = checks.number(max_cvar, "max_cvar")
    if (checks.flag(max_ratio, "max_ratio") or max_cvar is not None) and frontier:
        name = "max_ratio" if max_ratio else "max_cvar"
        raise ValueError(
            f"{name} gives one portfolio, so it cannot go with n_points or an array of min_return"
        )
    tol, max_iter = checks.number(tol, "tol", at_least=0), checks.integer(max_iter, "max_iter", at_least=1)
    if tail > 0.5:
        warn(
            f"tail={tail:g} averages the worst {tail:.0%} of scenarios. "
            f"For {tail:.0%} CVaR, pass tail={1 - tail:g}."
        )
    warn_unless_returns(table, assets)
    with use_threads(n_jobs), progress_bar(progress, n_points or len(targets), "portfolios") as advance:
        shares = checks.shares(weights)
        means = shares @ table if expected_returns is None else np.asarray(expected_returns)
        problem = PortfolioProblem(table, shares, means, tail, book, tol, max_iter)
        if max_ratio:
            points = [problem.best_ratio(max_cvar, targets[0])]
        elif max_cvar is not None:
            points = [problem.highest_return_within(max_cvar, targets[0])]
        else:
            points = problem.frontier(targets, n_points, advance)
    if not all(point.converged for point in points):
        gap = max(point.gap for point in points)
        warn_unconverged(
            f"The portfolio may be up to {gap:.2g} from the optimum, or miss a limit. Raise max_iter or tol."
        )
    fields = {name: [getattr(point, name) for point in points] for name in Portfolio.__annotations__}
    values = {name: np.array(column) if frontier else column[0] for name, column in fields.items()}
    for name in ("weights", "contributions"):
        values[name] = assets.label(values[name], name, front="point" if frontier else None)
    return Portfolio(**values)


class Minimum(Result):
    """What :func:`minimize` returns.

    Attributes
    ----------
    w : array of shape (d,)
        The weights, labelled as ``w0`` was.
    cvar : float
        The CVaR of their losses, exact and without smoothing.
    value_at_risk : float
        The loss at the tail's edge.
    n_epochs : float
        The passes over the rows.
    converged : bool or None
        Whether the CVaR had stopped falling. ``None`` for the published method, which has no such test.
    """

    w: Any = over("weight")
    cvar: float
    value_at_risk: float
    n_epochs: float
    converged: bool | None

    @property
    def n_iter(self) -> int:
        """The passes over the rows, rounded up."""
        return math.ceil(self.n_epochs)


def minimize(
    loss: Any,
    w0: ArrayLike,
    tail: float,
    *,
    solver: Literal["sgd", "published"] = "sgd",
    smoothing: float = 0.0,
    radius: float | None = None,
    max_epochs: int | None = None,
    tol: float = 1e-2,
    step_size: float | None = None,
    batch_size: int = 1,
    random_state: RandomState = None,
    progress: bool = False,
) -> Minimum:
    """Minimise the CVaR of your own loss, by stochastic gradient descent in compiled code.

    An epoch calls ``loss`` once for each row and ``add_gradient`` once for each row in the tail. The
    default solver returns the best weights that it evaluated, so never worse ones than `w0`. For a convex
    loss, the published one is O(1/sqrt(steps)) above the optimum in expectation.

    Parameters
    ----------
    loss : objective
        Marked with :func:`nbopt.objective`. ``size()`` is the number of rows, ``loss(w, i)`` is row i's
        loss, and ``add_gradient(w, i, scale, out)`` adds `scale` times its gradient to `out`. An optional
        ``project(w)`` puts `w` back in a set of your choice, in place, after each step.
    w0 : array-like of shape (d,)
        The start.
    tail : float
        In (0, 1].
    solver : {"sgd", "published"}, default="sgd"
        "sgd" needs no tuning, and learns the weights' scales from the gradients. "published" is the
        projected SGD of Soma and Yoshida.
    smoothing : float, default=0.0
        For a nonconvex loss: smooths the tail's edge over plus and minus this much loss. That changes the
        objective by at most ``smoothing / (4 * tail)``. "published" then returns a random iterate.
    radius : float, optional
        Keeps the weights within this distance of `w0`.
    max_epochs : int, optional
        The number of passes. By default at least 40, and "sgd" goes on while the CVaR falls.
    tol : float, default=1e-2
        For "sgd": the most that the CVaR may still fall, relatively, in the last stage of the descent.
    step_size : float, optional
        For "published". By default the paper's formula, with constants estimated at `w0`.
    batch_size : int, default=1
        For "published": the rows in a step.
    random_state : int or numpy.random.Generator, optional
        Fixes the order of the rows.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    Minimum
        The weights and their CVaR.

    See Also
    --------
    CVaRRegressor : Exact fits with a certificate, for the usual losses.
    nbopt.kernels.cvar.minimize : The same descent inside compiled code.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> import numpy as np
    >>> import nbopt
    >>> @nbopt.objective
    ... class Newsvendor(NamedTuple):
    ...     demand: np.ndarray
    ...     def size(self): return len(self.demand)
    ...     def loss(self, w, i): return w[0] - 3 * min(w[0], self.demand[i])
    ...     def add_gradient(self, w, i, scale, out): out[0] += scale * (1 - 3 * (w[0] < self.demand[i]))
    >>> order = nbopt.cvar.minimize(Newsvendor(np.linspace(0, 100, 1000)), [50.0], 0.3, random_state=0)
    >>> round(float(order.w[0]))
    20
    """
    start, tail = checks.real_array(w0, "w0", shape=(None,)), check_tail(tail)
    checks.option(solver, "solver", ("sgd", "published"))
    smoothing = checks.number(smoothing, "smoothing", at_least=0)
    options, max_epochs = published_options(step_size, radius, batch_size), check_epochs(max_epochs)
    tol = checks.number(tol, "tol", at_least=0)
    seed = draw_seed(random_state)
    progress = checks.flag(progress, "progress")
    converged: bool | None = None
    with use_threads(1):
        loss, allowed = custom.checked_loss(loss, start)
        search = custom.begin(loss, start, allowed, tail, smoothing, options.radius or np.inf)
        if solver == "sgd":
            n_epochs, converged = custom.descend_in_stages(loss, search, max_epochs, tol, seed, progress)
            w, losses = search.w, search.losses
        else:
            w, losses, n_epochs = custom.descend_as_published(
                loss, search, max_epochs, options, seed, progress
            )
    if converged is False:
        warn_unconverged(
            "The CVaR was still falling when the descent ended. Raise max_epochs, or start from the result."
        )
    edge, mean = tail_along(losses, tail, None, 0, None)
    return Minimum(Axis.of(w0, 0).label(w, "w"), mean, edge, n_epochs, converged)


publish(globals())
