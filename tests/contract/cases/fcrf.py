from dataclasses import replace

import numpy as np

from nbopt.fcrf import FactorialCRF
from tests.contract.cases.hocrf import TRAINING, X, crf, large_sequences, y


def two_chains(labels):
    return np.stack([labels % 2, labels // 2], axis=-1)


def large(n_sequences, length):
    arrays = large_sequences(n_sequences)
    return {"X": arrays["X"][:, :length], "y": two_chains(arrays["y"])[:, :length]}


closed = replace(
    crf,
    target=FactorialCRF,
    arrays={"X": X, "y": two_chains(y)},
    bad_options=TRAINING
    | {"mode": ["half"], "recursion": ["fast"], "pattern_transitions": [1], "joint_labels": [[], [(0,)], 3]}
    | {"forbidden": ["bio", {2: []}, {0: "bio"}, [None], 3]},
    large=lambda: large(520, 30),
    too_large=lambda: crf.too_large() | {"y": np.zeros((1, 1000, 2))},
)
OPEN = {"mode": "open", "pattern_transitions": True}

CASES = [
    closed,
    replace(closed, variant="dense", options=OPEN, large=lambda: large(62, 30)),
    replace(closed, variant="marked", options=OPEN | {"recursion": "marked"}, large=lambda: large(105, 5)),
]
