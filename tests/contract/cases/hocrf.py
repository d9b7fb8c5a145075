from dataclasses import replace
from pathlib import Path

import numpy as np

from nbopt import hocrf, io
from tests.contract.case import Case

generator = np.random.default_rng(0)
X = generator.integers(0, 3, (9, 6, 4)).astype(float)
y = 1.0 * (X[..., 0] + generator.integers(0, 2, (9, 6)))
PATTERNS = {(0, 1): 1.0, (2, 2, 0): -2.0, (3, 3): -np.inf}


def large_sequences(n_sequences):
    generator = np.random.default_rng(1)
    X = generator.standard_normal((n_sequences, 30, 4))
    return {"X": X, "y": np.digitize(X[..., 0] + generator.standard_normal(X.shape[:2]), [-1, 0, 1])}


TRAINING = {"order": [-1, 1.5], "c1": [-1], "c2": [np.nan], "min_freq": ["2"], "all_possible_states": ["yes"]}
TRAINING |= {"all_possible_transitions": [2]}
LABEL_PATTERNS = {"patterns": [3, ["ab"], [()]], "forbidden": ["iob", "bio", [0]]}
crf = Case(
    hocrf.CRF,
    {"X": X, "y": y},
    bad_options=TRAINING
    | LABEL_PATTERNS
    | {
        "algorithm": ["ap"],
        "max_iterations": [0],
        "num_memories": [0],
        "pattern_attributes": [3, [4], "word"],
    },
    sparse=("X",),
    sequences=("X", "y"),
    large=lambda: large_sequences(520),
    too_large=lambda: {"X": np.broadcast_to(1.0, (1, 1000, 10**10)), "y": np.zeros((1, 1000))},
    starved={"max_iter": 1},
    outcome=lambda model: [model.predict_proba(X), model.predict(X), model.loss_],
    failing_checks=None,
)
bare = Case(
    hocrf.log_partition,
    {"scores": X[0]},
    {"patterns": PATTERNS},
    bad_options={"patterns": [[(0, 1)], {(0, 4): 1}, {(): 1}, {(0,): np.nan}, {(0,): np.inf}, {(0.5,): 1}]},
    may_be_empty=("scores",),
    too_large=lambda: {"scores": np.broadcast_to(1.0, (10**7, 10**6))},
)

CASES = [
    crf,
    replace(crf, variant="order3-l1", options={"order": 3, "c1": 0.1}, large=lambda: large_sequences(50)),
    replace(
        crf,
        variant="pattern-attributes",
        options={"pattern_attributes": "all"},
        large=lambda: large_sequences(360),
    ),
    replace(
        crf,
        target=hocrf.SemiMarkovCRF,
        bad_options=TRAINING
        | LABEL_PATTERNS
        | {"max_length": [0, 1], "scheme": ["iob", "bio"], "outside": ["x"], "segment_features": [1]},
        large=lambda: large_sequences(150),
    ),
    bare,
    replace(bare, target=hocrf.marginals, labelled=lambda table: table.T[:1].T.squeeze()),
    replace(bare, target=hocrf.viterbi, labelled=lambda result: result.labels),
    Case(hocrf.automaton, {}, {"patterns": PATTERNS, "n_labels": 4}, bad_options={"n_labels": [0, 2.5]}),
    Case(
        hocrf.span_f1,
        {"y_true": y, "y_pred": X[..., 0]},
        {"outside": 0},
        bad_options={"scheme": ["iob", "bio"], "outside": [None, [0]], "strict": ["yes"]},
        sequences=("y_true", "y_pred"),
    ),
    Case(
        hocrf.convert_tags,
        options={"y": [["I-x", "I-x", "O"]], "to": "bioes"},
        bad_options={"y": [[[0, 1]], [["B-x", None]], "B-x"], "to": ["iob1"]},
        outcome=lambda y: [ord(tag[0]) for tag in y[0]],
    ),
    Case(
        io.read_crfsuite,
        options={"path": Path(__file__).parents[2] / "io" / "chunks.crfsuite"},
        bad_options={"path": [3]},
        outcome=lambda model: model.predict_proba([[{"word": "Rain"}, {"word": "fell"}]]),
    ),
    Case(
        io.read_conll,
        options={"path": Path(__file__).parents[2] / "io" / "chunks.txt"},
        bad_options={"path": [3], "encoding": ["nothing", None]},
        outcome=lambda sequences: list(map(len, sequences)),
    ),
]
