"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.csdpp`."""

import numpy as np
from scipy import sparse

from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from nbopt.kernels import csdpp as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    X, Y = generator.random((20, 4)) / 2, generator.random((20, 5)) < 0.4
    for model in (CSDPP(2), OnlineBinaryRelevance(), OnlineBinaryRelevance(decoder="expected_f")):
        for table in (X, sparse.csr_array(X)):
            model.costs(Y, model.predict_then_learn(table, Y))
            model.predict(table)
        kernels.predict(model.state_, X[0])
        kernels.learn(model.state_, X[0], Y[0])
