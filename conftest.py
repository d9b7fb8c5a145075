"""Settings for the tests and for the docstrings' examples, which lie outside their folder."""

import sys
from importlib.util import find_spec

import matplotlib
import pytest

matplotlib.use("Agg")

collect_ignore_glob = [] if find_spec("torch") else ["nbopt/torch.py", "nbopt/_impl/torch/*"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
