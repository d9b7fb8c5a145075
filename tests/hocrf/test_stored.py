"""Models that earlier releases saved. These files are never written again."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import nbopt

X = [[{"w": word} for word in text.split()] for text in ("Ann Lee left", "see New York", "Ann left York")]
TAGS = [["B-P", "I-P", "O"], ["O", "B-L", "I-L"], ["B-P", "O", "B-L"]]
PAIRS = [[(tag, int(tag != "O")) for tag in tags] for tags in TAGS]


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("hocrf-CRF", TAGS),
        ("hocrf-SemiMarkovCRF", TAGS),
        ("fcrf-FactorialCRF-closed", PAIRS),
        ("fcrf-FactorialCRF-dense", PAIRS),
        ("fcrf-FactorialCRF-marked", PAIRS),
    ],
)
def test_files_of_earlier_releases_open_and_give_the_same_probabilities(name, y):
    model = nbopt.load(Path(__file__).parents[1] / "core" / "stored" / f"{name}.nbopt")
    assert model.predict(X) == y
    assert_allclose(model.log_probability(X, y), model.log_probability_when_saved_, rtol=1e-9)
    assert model.score(X, y) == model.score_when_saved_
    stored_loss, model = model.loss_, model.fit(X, y)
    assert model.predict(X) == y
    if name != "hocrf-SemiMarkovCRF":  # whose fits have more weights than those of format 1
        assert model.loss_ == pytest.approx(stored_loss, rel=1e-3)
