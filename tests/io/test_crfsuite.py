"""CRFsuite's model files, against python-crfsuite."""

import gzip
import random
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nbopt
from nbopt.io import read_crfsuite
from tests.io.test_damaged import outcome

pycrfsuite = pytest.importorskip("pycrfsuite")
generator = np.random.default_rng(0)
WORDS, LABELS = ["a", "é🙂", "b:c", "", "x y"], ["Z", "é", "B-x", "O"]
X = [
    [
        {"w": str(generator.choice(WORDS)), "n": generator.normal(), "next": {"on": True}}
        for _ in range(length)
    ]
    for length in generator.integers(1, 8, 30)
]
y = [[LABELS[(len(position["w"]) + (position["n"] > 0)) % 4] for position in sequence] for sequence in X]


def trained(path, algorithm="lbfgs", **parameters):
    trainer = pycrfsuite.Trainer(algorithm, parameters, verbose=False)
    for pair in zip(X, y, strict=True):
        trainer.append(*pair)
    trainer.train(str(path))
    return path


@pytest.mark.parametrize(
    ("algorithm", "parameters"),
    [("lbfgs", {}), ("lbfgs", {"c1": 2}), ("lbfgs", {"c1": 1e6}), ("ap", {}), ("pa", {}), ("l2sgd", {})],
)
def test_the_same_tags_and_marginals(algorithm, parameters, tmp_path):
    tagger, path = pycrfsuite.Tagger(), trained(tmp_path / "model", algorithm, **parameters)
    tagger.open(str(path))
    nbopt.save(read_crfsuite(path), tmp_path / "ours")
    model = nbopt.load(tmp_path / "ours")
    assert model.classes_ == tagger.labels()
    for sequence in [*X, [{"w": "unseen"}], [{}] * 3]:
        assert model.predict_single(sequence) == tagger.tag(sequence)
        expected = [[tagger.marginal(label, t) for label in model.classes_] for t in range(len(sequence))]
        assert_allclose(model.predict_proba([sequence])[0], expected, atol=1e-12)


def test_a_damaged_file_is_refused_by_name_or_still_tags(tmp_path):
    content, path, choose = trained(tmp_path / "clean").read_bytes(), tmp_path / "model", random.Random(0)
    read_crfsuite(tmp_path / "clean")
    for copy in (b"", content[:20], content[:-1], content + b"\n", gzip.compress(content)):
        assert isinstance(outcome(read_crfsuite, path, copy), ValueError)
    n_refused = 0
    for place in [*range(0, 100, 4), *(choose.randrange(len(content) - 4) for _ in range(100))]:
        for value in (0, 2**32 - 1, choose.randrange(len(content))):
            found = outcome(
                read_crfsuite, path, content[:place] + struct.pack("<I", value) + content[place + 4 :]
            )
            n_refused += isinstance(found, ValueError)
            assert isinstance(found, ValueError) or np.isfinite(found.predict_proba(X[:1])[0]).all()
    assert n_refused > 40
