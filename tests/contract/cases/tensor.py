from dataclasses import replace

import numpy as np

from nbopt import tensor
from tests.contract.case import Case

X = np.random.default_rng(0).integers(-5, 6, (4, 5, 3)).astype(float)
SHAPE = {"shape": [(), (2, 0), (2.5, 3), 4]}
FIELD = {"field": ["rational"]}

norm = Case(
    tensor.spectral_norm,
    {"X": X},
    {"n_starts": 70},
    bad_options=FIELD
    | {
        "method": ["als"],
        "n_starts": [0],
        "n_sweeps": [0],
        "bound": [1],
        "splits": [3, [0, 1], [[]], [[3]], [[0, 1, 2]], [["x"]]],
        "batch_ndim": [3, -1],
        "dims": [["x"], [0, 0], []],
        "starts": [3, [[1]] * 3],
    },
    any_shape=("X",),
    labelled=lambda result: result.vectors[0],
    large=lambda: {"X": np.random.default_rng(1).standard_normal((30, 28, 26))},
    too_large=lambda: {"X": np.broadcast_to(1.0, (10**5,) * 3)},
    starved={"max_iter": 1},
    units=lambda: ({"X": 1e-170 * X}, lambda found: 1e170 * found),
    outcome=lambda result: (result.value, result.upper_bound),
)
CASES = [
    norm,
    replace(
        norm,
        variant="batch",
        arrays={"X": np.stack([X, X**2])},
        options={"batch_ndim": 1, "method": "asvd", "n_starts": 20},
        bad_options={"dims": [[1]]},
        large=lambda: {"X": np.random.default_rng(1).standard_normal((100, 5, 4, 3))},
        lazy=("X",),
        units=None,
        outcome=None,
    ),
    Case(tensor.ratio_lower_bound, options={"shape": (3, 4, 5)}, bad_options=SHAPE),
    Case(tensor.admissible, options={"shape": (11, 11, 20)}, bad_options=SHAPE | FIELD),
    Case(
        tensor.is_orthogonal, {"X": tensor.orthogonal_tensor((3, 4, 4))}, bad_options=FIELD, any_shape=("X",)
    ),
    Case(
        tensor.orthogonal_tensor,
        options={"shape": (3, 4, 4), "rotate": True},
        bad_options=FIELD | {"shape": [*SHAPE["shape"], (3, 3, 3)], "rotate": ["yes"]},
    ),
]
