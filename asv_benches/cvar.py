"""Workloads of nbopt.cvar. Quality is the objective, computed here from each contestant's weights."""

import tracemalloc
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDRegressor
from sklearn.neural_network import MLPRegressor

import nbopt
from asv_benches import _tail_risk as peers
from asv_benches._data import data_path, sp500_returns, table
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt._impl.cvar.loss_kernels import ABSOLUTE
from nbopt._impl.cvar.row_kernels import PlainRows
from nbopt._impl.cvar.sgd_losses import ScalarLoss
from nbopt.cvar import (
    CVaRClassifier,
    CVaRMLPRegressor,
    CVaRRegressor,
    cvar,
    min_cvar_portfolio,
    minimize,
    path,
)

Table = tuple[Any, np.ndarray]
Line = tuple[np.ndarray, float]


def part_of(name: str, scale: float) -> Table:
    X, y = table(name)
    stride = int(1 / max(scale, 0.05))
    return X[::stride], y[::stride]


def synthetic(n_rows: float, n_columns: int) -> Table:
    """Correlated columns, and heavy-tailed noise that grows with one of them."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((int(n_rows), n_columns))
    X += 0.5 * X[:, :1]
    noise = generator.standard_t(5, len(X)) * np.exp(0.3 * X[:, 1])
    return X, X @ generator.standard_normal(n_columns) + noise


def synthetic_labels(scale: float) -> Table:
    X, y = synthetic(200_000 * scale, 50)
    return X, y + 3 * np.random.default_rng(1).logistic(size=len(y)) > 0


def synthetic_sparse(scale: float) -> Table:
    generator = np.random.default_rng(0)
    shape = int(100_000 * scale), max(int(50_000 * scale), 5000)
    X = sparse.random_array(shape, density=50 / shape[1], format="csr", rng=generator)
    return X, X @ generator.standard_normal(shape[1]) + generator.standard_t(5, shape[0])


def line(model: Any, data: Table) -> Line:
    model.fit(*data)
    return model.coef_.ravel(), float(np.ravel(model.intercept_)[0])


def squared_tail(data: Table, fitted: Line) -> float:
    return cvar((data[0] @ fitted[0] + fitted[1] - data[1]) ** 2, 0.1)


def logistic_tail(data: Table, fitted: Line) -> float:
    margins = (2 * data[1] - 1) * (data[0] @ fitted[0] + fitted[1])
    return cvar(np.logaddexp(0, -margins), 0.3) + 1e-3 / 2 * fitted[0] @ fitted[0]


def clarabel_squared(data: Table) -> Line:
    """On standardised data, without which it fails."""
    import cvxpy as cp

    X, y = data
    w, b, tau = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable()
    losses = cp.square((X - X.mean(0)) / X.std(0) @ w + b - (y - y.mean()) / y.std())
    cp.Problem(cp.Minimize(tau + cp.sum(cp.pos(losses - tau)) / (0.1 * len(y)))).solve(cp.CLARABEL)
    coef = w.value * y.std() / X.std(0)
    return coef, b.value * y.std() + y.mean() - coef @ X.mean(0)


def clarabel_logistic(data: Table) -> Line:
    import cvxpy as cp

    X, y = data
    w, b, tau = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable()
    losses = cp.logistic(-cp.multiply(2 * y - 1, X @ w + b))
    objective = tau + cp.sum(cp.pos(losses - tau)) / (0.3 * len(y)) + 1e-3 / 2 * cp.sum_squares(w)
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    return w.value, b.value


def skfolio_weights(returns: np.ndarray) -> np.ndarray:
    from skfolio import RiskMeasure
    from skfolio.optimization import MeanRisk

    return MeanRisk(risk_measure=RiskMeasure.CVAR, cvar_beta=0.95).fit(returns).weights_


def highs_dual_weights(returns: np.ndarray) -> np.ndarray:
    """Maximise the least expected loss of an asset over the tail's weights; the prices are the portfolio."""
    n, d = returns.shape
    bounds = np.vstack([np.tile([0, 1 / (0.05 * n)], (n, 1)), [-np.inf, np.inf]])
    A, total = np.hstack([returns.T, np.ones((d, 1))]), np.append(np.ones(n), 0)
    return -linprog(total - 1, A, np.zeros(d), total[None], [1], bounds).ineqlin.marginals


def sgd_40_epochs(data: Table, n_jobs: int | None) -> Line:
    return line(CVaRRegressor(solver="sgd", max_epochs=40, random_state=0, n_jobs=n_jobs), data)


def scikit_learn_sgd(data: Table) -> Line:
    return line(SGDRegressor(max_iter=40, tol=None, random_state=0), data)


@nbopt.objective
class Residual(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def size(self) -> int:
        return len(self.y)

    def residual(self, w: np.ndarray, i: int) -> float:
        total = -self.y[i]
        for j in range(len(w)):
            total += self.X[i, j] * w[j]
        return total

    def loss(self, w: np.ndarray, i: int) -> float:
        return abs(self.residual(w, i))

    def add_gradient(self, w: np.ndarray, i: int, scale: float, out: np.ndarray) -> None:
        slope = scale * np.sign(self.residual(w, i))
        for j in range(len(w)):
            out[j] += slope * self.X[i, j]


@nbopt.objective
class ShortResidual(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def size(self) -> int:
        return len(self.y)

    def loss(self, w: np.ndarray, i: int) -> float:
        return abs(self.X[i] @ w - self.y[i])

    def add_gradient(self, w: np.ndarray, i: int, scale: float, out: np.ndarray) -> None:
        out += scale * np.sign(self.X[i] @ w - self.y[i]) * self.X[i]


def with_ones(scale: float) -> Table:
    X, y = synthetic(max(20_000 * scale, 500), 20)
    return np.column_stack([X, np.ones(len(y))]), y


def minimised(loss: Any, data: Table) -> np.ndarray:
    return minimize(loss, np.zeros(data[0].shape[1]), 0.1, max_epochs=200, random_state=0).w


def built_in_loss(data: Table) -> np.ndarray:
    return minimised(ScalarLoss(PlainRows(data[0]), data[1], ABSOLUTE, 1.0, True, np.zeros(1)), data)


def built_in_estimator(data: Table) -> np.ndarray:
    model = CVaRRegressor(loss="absolute", fit_intercept=False, solver="sgd", max_epochs=200, random_state=0)
    return line(model, data)[0]


def absolute_tail(data: Table, w: np.ndarray) -> float:
    return cvar(np.abs(data[0] @ w - data[1]), 0.1)


def network(data: Table, n_jobs: int | None, tail: float = 0.05, seed: int = 0) -> Any:
    return CVaRMLPRegressor(
        tail, hidden_layer_sizes=(32,), early_stopping=False, random_state=seed, n_jobs=n_jobs
    ).fit(*data)


def network_tail(data: Table, model: Any) -> float:
    return cvar((model.predict(data[0]) - data[1]) ** 2, 0.05)


def scikit_learn_network(data: Table) -> Any:
    return MLPRegressor(
        hidden_layer_sizes=(32,), batch_size=160, max_iter=200, n_iter_no_change=200, random_state=0
    ).fit(*data)


def portfolio_tail(returns: np.ndarray, weights: np.ndarray) -> float:
    return cvar(-returns @ weights, 0.05)


def sectors(name: str, n_assets: int, n_scenarios: int, floor: float, market: float = 0.008) -> Workload:
    return Workload(
        name,
        f"Portfolio, {n_assets:,} assets x {n_scenarios:,}"
        + (", most of them held" if market < 0.008 else ""),
        lambda scale: peers.sector_returns(
            20 * max(int(n_scenarios * scale / 20), 5), n_assets, market=market
        ),
        lambda returns, n_jobs: min_cvar_portfolio(returns, n_jobs=n_jobs).weights,
        portfolio_tail,
        [Peer("HiGHS with generation", lambda returns: peers.highs_generation(returns, 0.05), floor=floor)],
    )


def book(name: str, max_turnover: float | None) -> Workload:
    def held(returns: np.ndarray) -> np.ndarray | None:
        return max_turnover and np.full(returns.shape[1], 1 / returns.shape[1])

    return Workload(
        name,
        "Portfolio, 2,000 assets x 500, at most 2% each" + (", turnover 0.2" if max_turnover else ""),
        lambda scale: peers.factor_returns(500, max(int(2000 * scale), 100)),
        lambda returns, n_jobs: (
            min_cvar_portfolio(
                returns,
                bounds=(0, 0.02),
                previous_weights=held(returns),
                max_turnover=max_turnover,
                n_jobs=n_jobs,
            ).weights
        ),
        portfolio_tail,
        [
            Peer(
                "CVXPY with HiGHS",
                lambda returns: peers.cvxpy_book(returns, 0.05, 0.02, held(returns), max_turnover),
                floor=5,
            )
        ],
    )


def with_cvar_limit(scale: float) -> tuple[np.ndarray, float]:
    returns = peers.sector_returns(max(int(20_000 * scale), 400), 200)
    return returns, 1.3 * portfolio_tail(returns, peers.highs_generation(returns, 0.05))


def wide(
    name: str, title: str, make: Any, n_rows: int, n_columns: int, l2: float = 1e-3, floor: float | None = 1
) -> Workload:
    return Workload(
        name,
        f"{title} {n_rows:,} x {n_columns:,}, `l2={l2:g}`, `tol=1e-5`",
        lambda scale: make(max(int(n_rows * scale), 600), max(int(n_columns * scale), 60)),
        lambda data, n_jobs: line(CVaRRegressor(l2=l2, tol=1e-5, n_jobs=n_jobs), data),
        lambda data, fitted: squared_tail(data, fitted) + l2 / 2 * fitted[0] @ fitted[0],
        [Peer("smoothed L-BFGS", lambda data: peers.smoothed_lbfgs(*data, 0.1, l2), floor, slack=1e-5)],
    )


WORKLOADS = [
    Workload(
        "california",
        "California, squared, tail 0.1",
        lambda scale: part_of("california_housing", scale),
        lambda data, n_jobs: line(CVaRRegressor(n_jobs=n_jobs), data),
        squared_tail,
        [Peer("CVXPY with Clarabel", clarabel_squared, floor=40)],
    ),
    Workload(
        "spambase",
        "Spambase, logistic, tail 0.3",
        lambda scale: part_of("spambase", scale),
        lambda data, n_jobs: line(CVaRClassifier(0.3, mean_weight=0, n_jobs=n_jobs), data),
        logistic_tail,
        [Peer("CVXPY with Clarabel", clarabel_logistic, floor=8)],
    ),
    Workload(
        "sp500",
        "S&P 500 portfolio, tail 0.05",
        lambda scale: np.ascontiguousarray(sp500_returns())[:: int(1 / max(scale, 0.05))],
        lambda returns, n_jobs: min_cvar_portfolio(returns, n_jobs=n_jobs).weights,
        portfolio_tail,
        [Peer("skfolio", skfolio_weights, floor=25), Peer("HiGHS on the dual", highs_dual_weights, floor=3)],
    ),
    Workload(
        "sp500_whole_tail",
        "The same, on its last 8,300 days",
        lambda scale: np.ascontiguousarray(sp500_returns())[-20 * max(int(415 * scale), 5) :],
        lambda returns, n_jobs: min_cvar_portfolio(returns, n_jobs=n_jobs).weights,
        portfolio_tail,
        [Peer("HiGHS with generation", lambda returns: peers.highs_generation(returns, 0.05), floor=2)],
    ),
    sectors("small_portfolio", 50, 260, 1.5),
    sectors("tall_portfolio", 100, 100_000, 1.5),
    sectors("middling_portfolio", 500, 10_000, 1.5),
    sectors("large_portfolio", 2000, 20_000, 1.5),
    sectors("diversified_portfolio", 500, 10_000, 2, market=0.001),
    book("book", None),
    book("book_with_turnover", 0.2),
    Workload(
        "max_cvar",
        "Highest return within a CVaR, 200 assets x 20,000",
        with_cvar_limit,
        lambda data, n_jobs: min_cvar_portfolio(data[0], max_cvar=data[1], n_jobs=n_jobs).weights,
        lambda data, weights: float(data[0].mean(0) @ weights),
        # ADMM's weights break the limits a little, which can pay.
        [Peer("cvqp", lambda data: peers.cvqp_highest_return(data[0], 0.05, data[1]), floor=3, slack=1e-3)],
        maximise=True,
    ),
    wide("wide", "Dense", peers.wide_table, 12_000, 1200),
    wide("less_wide", "Dense", peers.wide_table, 30_000, 500),
    wide("small_table", "Dense", peers.wide_table, 1000, 60),
    wide("square_table", "Dense", peers.wide_table, 3000, 1000, floor=None),
    wide("short_table", "Dense", peers.wide_table, 2000, 10_000, l2=1, floor=None),
    wide("text", "CSR", peers.text_table, 100_000, 50_000),
    Workload(
        "short_path",
        "`path`, 8 tails, 30,000 x 20",
        lambda scale: synthetic(max(30_000 * scale, 500), 20),
        lambda data, n_jobs: path(CVaRRegressor(), *data, tails=np.geomspace(0.01, 0.5, 8), n_jobs=n_jobs),
        lambda data, fits: float(fits.objective.mean()),
        thread_floor=1.7,
    ),
    Workload(
        "sgd_dense",
        "40 SGD epochs, 200,000 x 100",
        lambda scale: synthetic(200_000 * scale, 100),
        sgd_40_epochs,
        squared_tail,
        [Peer("SGDRegressor", scikit_learn_sgd, floor=2.5)],
        grows=True,
    ),
    Workload(
        "sgd_sparse",
        "40 SGD epochs, CSR 100,000 x 50,000",
        synthetic_sparse,
        sgd_40_epochs,
        squared_tail,
        [Peer("SGDRegressor", scikit_learn_sgd, floor=1.5)],
    ),
    Workload(
        "path",
        "`path`, 8 tails by 2 penalties, 100,000 x 30",
        lambda scale: synthetic(100_000 * scale, 30),
        lambda data, n_jobs: path(
            CVaRRegressor(), *data, tails=np.geomspace(0.01, 0.5, 8), l2s=[0, 0.01], n_jobs=n_jobs
        ),
        lambda data, fits: float(fits.objective.mean()),
        thread_floor=1.6,
    ),
    Workload(
        "exact",
        "Exact fit, 1,000,000 x 50",
        lambda scale: synthetic(1_000_000 * scale, 50),
        lambda data, n_jobs: line(CVaRRegressor(solver="exact", n_jobs=n_jobs), data),
        squared_tail,
        grows=True,
        thread_floor=1.4,
    ),
    Workload(
        "default",
        "Default fit, 1,000,000 x 100",
        lambda scale: synthetic(1_000_000 * scale, 100),
        lambda data, n_jobs: line(CVaRRegressor(n_jobs=n_jobs), data),
        squared_tail,
        grows=True,
    ),
    Workload(
        "classifier",
        "Default classifier, 200,000 x 50",
        synthetic_labels,
        lambda data, n_jobs: CVaRClassifier(n_jobs=n_jobs).fit(*data),
        lambda data, model: model.objective_,
        grows=True,
    ),
    Workload(
        "multinomial",
        "Digits, multinomial, tail 0.1",
        lambda scale: tuple(part[:: int(1 / max(scale, 0.1))] for part in load_digits(return_X_y=True)),
        lambda data, n_jobs: CVaRClassifier(0.1, l2=0.01, mean_weight=0, n_jobs=n_jobs).fit(*data),
        lambda data, model: model.objective_,
    ),
    Workload(
        "mlp",
        "MLP on kin8nm, 32 units, 200 epochs",
        lambda scale: part_of("kin8nm", scale),
        network,
        network_tail,
        [Peer("MLPRegressor", scikit_learn_network)],
    ),
    Workload(
        "own_loss",
        "A user's loss in loops, 20,000 x 21, 200 epochs",
        with_ones,
        lambda data, n_jobs: minimised(Residual(*data), data),
        absolute_tail,
        [
            Peer("the built-in loss in `minimize`", built_in_loss, floor=1 / 1.2),
            Peer("`CVaRRegressor` by SGD", built_in_estimator, floor=1 / 1.2, slack=1e-3),
        ],
    ),
    Workload(
        "own_short_loss",
        "The same loss in array expressions",
        with_ones,
        lambda data, n_jobs: minimised(ShortResidual(*data), data),
        absolute_tail,
        [Peer("the built-in loss in `minimize`", built_in_loss, floor=1 / 1.2)],
    ),
]


def reference_excess(solver: str, scale: float) -> float:
    """The worst relative excess over the reference optima: all 50, or for SGD the regressions."""
    excesses = []
    for row in pd.read_csv(data_path("tabular/reference_cvar.csv"))[:: int(1 / max(scale, 0.1))].itertuples():
        options = {"loss": row.loss, "l2": row.l2, "solver": solver, "random_state": 0}
        if row.data not in ("sp500", "spambase"):
            model = CVaRRegressor(
                row.tail_fraction, huber_threshold=np.nan_to_num(row.huber_h, nan=1), **options
            )
            excesses.append(model.fit(*table(row.data)).objective_ / row.optimum - 1)
        elif solver != "sgd" and row.data == "sp500":
            excesses.append(min_cvar_portfolio(sp500_returns(), row.tail_fraction).cvar / row.optimum - 1)
        elif solver != "sgd":
            with warnings.catch_warnings(action="ignore"):  # some optima are the zero model
                model = CVaRClassifier(row.tail_fraction, mean_weight=0, **options).fit(*table(row.data))
            excesses.append(model.objective_ / row.optimum - 1)
    return max(excesses)


def copies_of_x(scale: float) -> float:
    X, y = synthetic(1_000_000 * scale, 100)
    CVaRRegressor().fit(X, y)
    tracemalloc.start()
    CVaRRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


def copies_of_returns(scale: float) -> float:
    returns = peers.factor_returns(500, max(int(6000 * scale), 100))
    min_cvar_portfolio(returns)
    tracemalloc.start()
    min_cvar_portfolio(returns)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / returns.nbytes


def network_gain(scale: float) -> float:
    data = part_of("kin8nm", scale)
    tail, mean = (
        np.mean([network_tail(data, network(data, 1, each, seed)) for seed in range(5)])
        for each in (0.05, 1.0)
    )
    return 100 * (1 - tail / mean)


FIGURES = [
    Figure(
        "reference",
        "Worst excess over the 50 reference optima",
        lambda scale: reference_excess("auto", scale),
        at_most=1e-6,
    ),
    Figure(
        "reference_sgd",
        "The same for `sgd`, on the 36 regressions",
        lambda scale: reference_excess("sgd", scale),
        at_most=0.01,
    ),
    Figure(
        "memory",
        "Extra memory of the default fit on 1,000,000 x 100, in copies of X",
        copies_of_x,
        at_most=1.1,
    ),
    Figure(
        "portfolio_memory",
        "Extra memory of a portfolio of 6,000 assets x 500, in copies of the returns",
        copies_of_returns,
        at_most=10,
    ),
    Figure(
        "mlp_gain",
        "MLP on kin8nm: training CVaR below that of training on the mean, %, 5 seeds",
        network_gain,
        at_least=10,
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
