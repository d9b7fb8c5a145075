"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.fcrf`."""

import numpy as np

from nbopt.fcrf import FactorialCRF
from nbopt.kernels import fcrf as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    tables, y = list(generator.random((2, 3, 2))), [[("a", "x"), ("b", "y"), ("a", "y")]] * 2
    models = [FactorialCRF(), FactorialCRF(order=2, c1=0.1), FactorialCRF(mode="open", recursion="dense")]
    for model in (*models, FactorialCRF(mode="open", recursion="marked", pattern_transitions=True)):
        for X in (tables, [[{"word": word} for word in "abc"]] * 2):
            model.fit(X, y).predict(X)
            model.predict_proba(X)
        kernels.viterbi(model.label_scores(X)[0], model.structure_)
    models[0].fit(tables, y).predict(np.zeros((200, 1000, 2)))  # large enough for threads
