import shutil
from pathlib import Path

import numba
import pytest

import nbopt
from nbopt._compiler.jit import jit
from tests.processes import run_python

CALL = """
from nbopt.kernels._probe import twice
print(twice(), sum(twice.stats.cache_hits.values()))
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, with a kernel that calls into another file."""
    shutil.copytree(
        Path(nbopt.__file__).parent, tmp_path / "nbopt", ignore=shutil.ignore_patterns("__pycache__")
    )
    header = "from nbopt._compiler.jit import jit\n"
    kernels = tmp_path / "nbopt" / "kernels"
    (kernels / "_callee.py").write_text(header + "@jit.helper\ndef value():\n    return 1\n")
    (kernels / "_probe.py").write_text(
        header + "from nbopt.kernels import _callee\n@jit\ndef twice():\n    return 2 * _callee.value()\n"
    )
    return kernels


def test_the_cache_follows_callees_and_nothing_else(installed):
    def call():
        return run_python(CALL, cwd=installed.parents[1], PYTHONDONTWRITEBYTECODE=1)

    assert call() == "2 0"
    (installed / "_select.py").write_text("# another method's kernels were edited")
    assert call() == "2 1"
    callee = installed / "_callee.py"
    callee.write_text(callee.read_text().replace("return 1", "return 5"))
    assert call() == "10 0"


def test_an_install_with_nowhere_to_cache_still_runs(installed, tmp_path):
    blocked = installed / "__pycache__"
    blocked.write_text("a file, so that not even root can make the folder")
    assert (
        run_python(CALL, cwd=tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked) == "2 0"
    )


def test_flags_keep_nan_and_strict_helpers_keep_their_order():
    @jit.strict
    def lost(large, small):
        return (large + small) - large

    @jit
    def probe(large, small, nan):
        return lost(large, small), nan != nan, small / (large - large)

    assert probe(1e20, 1.0, float("nan")) == (0.0, True, float("inf"))
    assert isinstance(probe, numba.core.dispatcher.Dispatcher)
