"""Files of format 2, with what that format added, still give the outputs that they gave when written."""

import json
from pathlib import Path

import numpy as np
import pytest

import nbopt

FOLDER = Path(__file__).parents[1] / "core" / "stored" / "format-2"
X = np.sin(np.arange(1, 241.0) ** 2).reshape(40, 6)
TAGS = (X[:, :3] + X[:, 3:] > 0.2).astype(int)
WORDS = [[{"word": f"w{int(2 * value)}", "sign": str(value > 0)} for value in row] for row in X]


def outputs(name, model):
    """A stream goes on first, which reads the rest of its state."""
    if name.startswith("hocrf"):
        return [position["A"] for sequence in model.predict_marginals(WORDS[:2]) for position in sequence]
    if name.startswith("csdpp"):
        return model.partial_fit(X[::-1], TAGS[::-1]).decision_function(X[:3])
    if name == "cvar-stream":
        model.partial_fit(X, X[:, 0] - X[:, 1])
    return model.transform(X[:3]) if name.startswith("dictionary") else model.predict(X[:3])


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.nbopt")))
def test_a_stored_model_gives_its_outputs(name):
    expected = json.loads((FOLDER / "outputs.json").read_text("utf-8"))[name]
    found = outputs(name, nbopt.load(FOLDER / f"{name}.nbopt"))
    np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-4, atol=1e-6)
