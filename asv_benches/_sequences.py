"""The sequence data sets with their features, and python-crfsuite as a peer. Tests use these too."""

import tempfile
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from asv_benches._data import data_path
from nbopt.io import read_conll

Sequences = list[Any]
Labelled = tuple[Sequences, Sequences]

_WINDOWS = [(0, (k,)) for k in range(-2, 3)] + [(0, (-1, 0)), (0, (0, 1))]
_WINDOWS += [(1, tuple(range(k, k + size))) for size in (1, 2, 3) for k in range(-2, 4 - size)]
_TEMPLATES = [("|".join(f"{('w', 'pos')[column]}[{k}]" for k in ks), column, ks) for column, ks in _WINDOWS]


def sentences(name: str, count: float | None = None) -> Sequences:
    return read_conll(data_path(f"sequences/{name}.txt.gz"))[: None if count is None else max(int(count), 8)]


def chunking(part: str, count: float | None = None) -> Labelled:
    """CoNLL-2000, with the words and parts of speech within two positions and some of their n-grams."""
    X, y = [], []
    for sentence in sentences(f"conll2000_{part}", count):
        positions: list[dict[str, Any]] = [
            {
                name: "|".join([sentence[t + k][column] for k in ks])
                for name, column, ks in _TEMPLATES
                if t + ks[0] >= 0 and t + ks[-1] < len(sentence)
            }
            for t in range(len(sentence))
        ]
        positions[0]["BOS"] = positions[-1]["EOS"] = True
        X.append(positions)
        y.append([row[2] for row in sentence])
    return X, y


def word_features(sentence: Sequences) -> Sequences:
    words = ["<pad>", *(row[0].lower() for row in sentence), "<pad>"]
    return [
        {"bias": 1.0, "w[-1]": words[t], "w[0]": words[t + 1], "w[1]": words[t + 2]}
        | {"suffix2": words[t + 1][-2:], "suffix3": words[t + 1][-3:]}
        | ({"capital": True} if word[0].isupper() else {})
        | ({"digit": True} if any(map(str.isdigit, word)) else {})
        for t, (word, *_) in enumerate(sentence)
    ]


def by_words(name: str, count: float | None = None) -> Labelled:
    """Features of the words alone. A label is the second column, or the tuple of all the later ones."""
    rows = sentences(name, count)
    return list(map(word_features, rows)), [[row[1:] if row[2:] else row[1] for row in each] for each in rows]


def handwriting(scale: float = 1) -> tuple[Labelled, Labelled]:
    """Fold 0 of the OCR words to train on, and the other nine to test on."""
    with np.load(data_path("sequences/ocr_letters.npz")) as file:
        pixels, labels, lengths, folds = (file[name] for name in ("pixels", "labels", "lengths", "folds"))
    words = [
        (pixels[a:b], list(map(str, labels[a:b]))) for a, b in pairwise(np.r_[0, lengths.cumsum(dtype=int)])
    ]
    train, test = (np.flatnonzero(part)[:: int(1 / max(scale, 0.02))] for part in (folds == 0, folds > 0))
    return tuple(([words[i][0] for i in part], [words[i][1] for i in part]) for part in (train, test))


def accuracy(y: Sequences, predicted: Sequences) -> float:
    return 100 * float(
        np.mean([a == b for pair in zip(y, predicted, strict=True) for a, b in zip(*pair, strict=True)])
    )


class Suite(NamedTuple):
    """A model that python-crfsuite trained. Its tagger reads from `content`, which must stay alive."""

    loss_: float
    n_weights_: int
    n_iter_: int
    tagger: Any
    content: bytes

    def predict(self, X: Sequences) -> Sequences:
        return list(map(self.tagger.tag, X))


def crfsuite(X: Sequences, y: Sequences, algorithm: str = "lbfgs", **parameters: Any) -> Suite:
    import pycrfsuite

    trainer, tagger = pycrfsuite.Trainer(algorithm, parameters, verbose=False), pycrfsuite.Tagger()
    for pair in zip(X, y, strict=True):
        trainer.append(*pair)
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        with open(f"{folder}/model", "rb") as file:
            content = file.read()
    tagger.open_inmemory(content)
    log = trainer.logparser
    return Suite(log.last_iteration["loss"], log.featgen_num_features, len(log.iterations), tagger, content)
