"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.hocrf`."""

import numpy as np

from nbopt import hocrf
from nbopt.kernels import hocrf as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    tables, y = list(generator.random((4, 4, 3))), [["B-A", "I-A", "O", "B-B"]] * 4
    for X in (tables, [[{"word": word} for word in "abcd"]] * 4):
        for model in (
            hocrf.CRF(),
            hocrf.CRF(2, c1=0.1),
            hocrf.CRF(pattern_attributes="all"),
            hocrf.SemiMarkovCRF(),
        ):
            model.fit(X, y).predict(X)
            model.predict_single(X[0])
            model.predict_proba(X)
            model.predict_nbest(X, 2)
    hocrf.CRF().fit(tables, y).predict(np.zeros((100, 1000, 3)))  # large enough for threads
    hocrf.CRF().fit([1e4 * table for table in tables], y).predict_proba([1e9 * tables[0]])
    patterns = hocrf.automaton({(0, 1): 1.0}, 3)
    for name in ("log_partition", "marginals", "viterbi"):
        for module in (hocrf, kernels):
            getattr(module, name)(tables[0], patterns)
    kernels.gradient(tables[0], patterns, np.ones(1))
