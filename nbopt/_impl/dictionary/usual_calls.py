"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.dictionary`."""

import numpy as np

from nbopt import dictionary
from nbopt.kernels import dictionary as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    X = generator.standard_normal((40, 8))
    atoms = X[:12] / np.linalg.norm(X[:12], axis=1, keepdims=True)
    for method in ("auto", "published", "sds-omp"):
        dictionary.DictionarySelection(4, n_nonzero=2, method=method, refine=True).fit(X).transform(X)
    for constraint in (dictionary.Average(1.5), dictionary.Block(np.arange(40) // 4), dictionary.PerAtom(20)):
        dictionary.DictionarySelection(4, n_nonzero=2, constraint=constraint).fit(X)
    dictionary.OnlineDictionarySelection(4, n_nonzero=2).fit(X)
    dictionary.omp(X, atoms, 2)
    kernels.omp(X[0], atoms, atoms @ atoms.T, 2)
