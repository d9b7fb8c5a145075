"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.csdpp`."""

import numpy as np
from scipy import sparse

from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from nbopt.kernels import csdpp as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    X, Y = generator.random((20, 4)) / 2, generator.random((20, 5)) < 0.4
    exact = [CSDPP(2), OnlineBinaryRelevance(), OnlineBinaryRelevance(decoder="expected_f")]
    for model in [*exact, CSDPP(2, solver="diagonal"), OnlineBinaryRelevance(solver="diagonal")]:
        for table in (X, sparse.csr_array(X)):
            model.costs(Y, model.predict_then_learn(table, Y))
            model.predict(table[:1])
    # A low limit makes it count the new columns, as a large batch does.
    OnlineBinaryRelevance(memory_limit=1e-6).fit(sparse.hstack([X, sparse.csr_array((20, 5000))]), Y)
    for model in exact:
        kernels.predict(model.state_, X[0])
        kernels.learn(model.state_, X[0], Y[0])
