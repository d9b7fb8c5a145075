from dataclasses import replace

import numpy as np

from nbopt import subspace
from tests.contract.case import Case

generator = np.random.default_rng(0)
sources = [generator.integers(-2, 3, (7, rank)) @ generator.integers(-2, 3, (rank, 6)) for rank in (1, 2, 3)]
M = np.tensordot([[1.0, 1, 0], [0, 1, 1], [1, -1, 1]], sources, 1)
OPTIONS = {"method": ["als"], "field": ["rational"], "patience": [0], "ranks": [0, 7, 1.5, [], [1] * 4]}

basis = Case(
    subspace.low_rank_basis,
    {"matrices": M},
    bad_options=OPTIONS,
    labelled=lambda result: result.basis,
    serial=True,  # only the starts of a search with ranks run in threads
    too_large=lambda: {"matrices": np.broadcast_to(1.0, (10**5,) * 3)},
    units=lambda: ({"matrices": M * np.array([1e-170, 1, 1e170])[:, None, None]}, lambda found: found),
)
CASES = [
    basis,
    replace(basis, variant="greedy", options={"method": "greedy"}, bad_options={"ranks": [2]}, units=None),
    replace(
        basis,
        variant="noisy",
        options={"ranks": (1, 2, 2), "patience": 2},
        units=None,
        serial=False,
        large=lambda: {"matrices": M},
    ),
    replace(
        basis, variant="search", arrays={"matrices": M[:, :, :5].copy()}, options={"patience": 1}, units=None
    ),
    Case(
        subspace.sparse_basis,
        {"vectors": np.array([[1.0, 2, 0, 0, 3, 1, 1], [1, 2, 5, 1, 0, 1, 1], [0, 0, 5, 1, 3, 0, 0]])},
        bad_options={"field": ["rational"], "patience": [0]},
        labelled=lambda result: result.basis.iloc[0] if hasattr(result.basis, "iloc") else result.basis[0],
        serial=True,
    ),
    Case(
        subspace.compress,
        {"matrices": M},
        {"n_components": 3},
        bad_options=OPTIONS | {"n_components": [0, 4]},
        labelled=lambda result: result.reconstruct(),
        serial=True,
    ),
    Case(
        subspace.separate,
        {"mixtures": M},
        bad_options=OPTIONS,
        labelled=lambda result: result.sources,
        serial=True,
    ),
    Case(
        subspace.refine_eigenvectors,
        {"vectors": M.reshape(3, -1).T.copy()},
        {"shape": (7, 6)},
        bad_options=OPTIONS | {"shape": [(42,), (6, 6), 42]},
        labelled=lambda result: result[0] if hasattr(result, "columns") else result[:, 0],
        serial=True,
    ),
]
