"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.cvar`."""

from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nbopt import cvar
from nbopt._core.objective import objective
from nbopt._types import Floats
from nbopt.kernels import cvar as kernels


@objective
class Deviation(NamedTuple):
    """Stands for a user's loss, with which it shares the kernels that keep the search's record."""

    y: Floats

    def size(self) -> int:
        return len(self.y)

    def loss(self, w: Floats, i: int) -> float:
        return (w[0] - self.y[i]) ** 2

    def add_gradient(self, w: Floats, i: int, scale: float, out: Floats) -> None:
        out[0] += 2 * scale * (w[0] - self.y[i])


def run() -> None:
    generator = np.random.default_rng(0)
    X = generator.standard_normal((120, 3))
    y = X[:, 0] + generator.standard_normal(len(X))
    for weights in (None, np.arange(1.0, len(X) + 1)):
        cvar.cvar(y, 0.1, sample_weight=weights)
    kernels.cvar(y, 0.1)
    cvar.minimize(Deviation(y), np.zeros(1), 0.1, random_state=0)
    cvar.min_cvar_portfolio(X, n_points=2)
    kernels.portfolio(X, 0.1, 0.0, 1.0)
    kernels.regress(X, y, 0.1, 0.0)
    wide = sparse.random_array((len(X), 600), density=0.02, format="csr", rng=generator)
    for table in (X, sparse.csr_array(X), wide):
        for solver in ("auto", "smooth", "sgd"):
            cvar.CVaRRegressor(solver=solver, l2=0.1, max_epochs=20, max_iter=5).fit(table, y)
            cvar.CVaRClassifier(solver=solver, max_epochs=20, max_iter=5).fit(table, np.digitize(y, [0, 1]))
        cvar.CVaRRegressor().fit(table, y).partial_fit(table, y)
    cvar.CVaRClassifier(max_iter=2).fit(X, np.arange(len(X)) % 6)
    cvar.CVaRRegressor(solver="published", max_epochs=1).fit(X, y)
    cvar.CVaRMLPRegressor(max_epochs=1).fit(X, y).predict(X)
    cvar.CVaRMLPClassifier(max_epochs=1).fit(X, y > 0).predict(X)
    if find_spec("dask"):
        import dask
        import dask.array as da

        with dask.config.set(scheduler="synchronous"):
            cvar.cvar(da.from_array(y, 60), 0.1)
            tall = da.from_array(generator.standard_normal((30_000, 2)), (15_000, 2))
            cvar.CVaRRegressor(max_iter=2).fit(tall[:, :1], tall[:, 1])
