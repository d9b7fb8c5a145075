from dataclasses import replace

import numpy as np

from nbopt import dictionary
from tests.contract.case import Case

generator = np.random.default_rng(0)
X = generator.integers(-9, 10, (40, 6)).astype(float)
ATOMS = generator.integers(-9, 10, (19, 6)).astype(float)


def many_rows(n_rows, n_columns=6):
    return np.random.default_rng(0).integers(-9, 10, (n_rows, n_columns)).astype(float)


SHARED = {
    "n_atoms": [0, 2.5, 99],
    "candidates": [[[1, 2]], [[np.nan] * 6], "dct"],
    "n_nonzero": [0, 1.5, [1, 2]],
    "n_candidates": [0],
    "method": ["lasso"],
    "rule": ["best"],
    "sparse_output": ["yes"],
}
selection = Case(
    dictionary.DictionarySelection,
    {"X": X},
    {"n_atoms": 2},
    bad_options=SHARED
    | {
        "constraint": ["average", 3],
        "refine": ["ksvd", 1],
        "refine_steps": [0],
        "subsample": [0, 0.5, "all"],
        "smoothness": [0, "mu"],
        "decay": [1],
    },
    large=lambda: {"X": many_rows(640)},
    keeps_float32=True,
    too_large=lambda: {"X": np.broadcast_to(1.0, (10**6, 10**6))},
    units=lambda: ({"X": X * 1e-170}, lambda found: found * 1e170),
)


def variant(name, *, X=X, n_large=12_500, **options):
    return Case(
        dictionary.DictionarySelection,
        {"X": X},
        {"n_atoms": 7, "candidates": ATOMS.tolist(), "n_nonzero": 3} | options,
        variant=name,
        large=lambda: {"X": many_rows(n_large)},
        failing_checks=None,
        keeps_float32=True,
    )


def constraint(target, options, bad_options):
    return Case(target, options=options, bad_options=bad_options, outcome=lambda found: len(repr(found)))


CASES = [
    selection,
    variant("refined", refine=True, refine_steps=3, subsample=12_000),
    variant("sds-omp", method="sds-omp", refine="mod", refine_steps=2, subsample=None, n_large=2000),
    variant("average", constraint=dictionary.Average(1.5)),
    # The groups fix the number of rows, so this case is always large.
    variant("block", X=many_rows(12_500), constraint=dictionary.Block(np.arange(12_500) // 4)),
    variant("partition", constraint=dictionary.Partition(np.arange(19) % 3, [1, 2, 0])),
    variant("per-atom", constraint=dictionary.PerAtom(9)),
    replace(
        selection,
        target=dictionary.OnlineDictionarySelection,
        bad_options=SHARED | {"learning_rate": [0, "fast"], "method": ["sds-omp"]},
        large=lambda: {"X": many_rows(2500, 200)},  # only transform uses threads
    ),
    Case(
        dictionary.omp,
        {"signals": X, "atoms": ATOMS},
        {"n_nonzero": 3},
        lazy=("signals",),
        keeps_float32=True,
        bad_options={name: SHARED[name] for name in ("n_nonzero", "rule", "sparse_output")},
        labelled=lambda codes: codes[0] if hasattr(codes, "columns") else codes[:, 0],
        large=lambda: {"signals": many_rows(5000)},
        too_large=lambda: {"signals": np.broadcast_to(1.0, (10**12, 6))},
        units=lambda: ({"signals": X * 1e-170, "atoms": ATOMS * 1e-100}, lambda found: found * 1e70),
    ),
    Case(
        dictionary.omp,
        {"signals": X, "atoms": ATOMS, "max_error": np.arange(40.0)},
        {"mask": X != 3},
        variant="stops",
        lazy=("signals", "max_error"),
        bad_options={"mask": [X, X[1:] > 0, "all"]},
        serial=True,
        keeps_float32=True,
    ),
    Case(
        dictionary.patch_candidates, bad_options={"size": [1, 2.5], "bases": ["db9", [], 3], "constant": [1]}
    ),
    constraint(dictionary.Average, {"mean_nonzero": 2}, {"mean_nonzero": [0, np.nan, "2"]}),
    constraint(dictionary.Block, {"groups": [0, 1]}, {"groups": [3, [], [[0], [1]], [0, np.nan], [None]]}),
    constraint(
        dictionary.Partition,
        {"parts": [0, 1], "limits": 1},
        {"parts": [3, []], "limits": [-1, 0.5, [1], {0: 1}, None]},
    ),
    constraint(dictionary.PerAtom, {"limit": 2}, {"limit": [0, 1.5]}),
]
