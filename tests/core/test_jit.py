import gc
import os
import shutil
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import nbopt
from nbopt._compiler.jit import compile_kernel, jit
from tests.processes import run_python

CALL = """
from nbopt.kernels._probe import twice
print(twice(), sum(twice.stats.cache_hits.values()))
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, with a kernel that calls into another file, through a re-export."""
    shutil.copytree(
        Path(nbopt.__file__).parent, tmp_path / "nbopt", ignore=shutil.ignore_patterns("__pycache__")
    )
    header = "from nbopt._compiler.jit import jit\n"
    kernels = tmp_path / "nbopt" / "kernels"
    (kernels / "_callee").mkdir()
    (kernels / "_callee" / "__init__.py").write_text("from nbopt.kernels._callee.inner import value\n")
    (kernels / "_callee" / "inner.py").write_text(header + "@jit.helper\ndef value():\n    return 1\n")
    (kernels / "_probe.py").write_text(
        header + "from nbopt.kernels import _callee\n@jit\ndef twice():\n    return 2 * _callee.value()\n"
    )
    return kernels


def test_the_cache_follows_callees_and_nothing_else(installed):
    def call():
        return run_python(CALL, cwd=installed.parents[1], PYTHONDONTWRITEBYTECODE=1, NUMBA_CACHE_DIR="")

    assert call() == "2 0"
    (installed / "cvar.py").write_text("# another method's kernels were edited")
    assert call() == "2 1"
    callee = installed / "_callee" / "inner.py"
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


@pytest.fixture
def square(tmp_path, monkeypatch):
    """Makes a new dispatcher of one kernel, as another process would, with a cache of its own."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: compile_kernel(_square, frozenset({"nbopt._compiler.jit"}))


def _square(x):
    return x * x


def hits(kernel):
    return sum(kernel.stats.cache_hits.values())


def test_saves_that_overlap_leave_each_signature_its_own_code(square, monkeypatch):
    def save_another_first(draft, target):
        monkeypatch.setattr(os, "replace", replace)
        square()(3)
        replace(draft, target)

    replace = os.replace
    monkeypatch.setattr(os, "replace", save_another_first)
    square()(1.5)
    later = square()
    assert (later(3), later(1.5), hits(later)) == (9, 2.25, 2)


def test_a_damaged_cache_file_is_compiled_and_written_again(square, tmp_path):
    square()(3)
    [path] = tmp_path.glob("nbopt/*")
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:-50] + bytes(50)):
        path.write_bytes(damaged)
        first, second = square(), square()
        assert (first(3), hits(first), second(3), hits(second)) == (9, 0, 9, 1)


def test_a_full_disk_costs_only_the_cache(square, tmp_path, monkeypatch):
    square()(3)

    def fill(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    later = square()
    assert (later(1.5), later(3), hits(later)) == (2.25, 9, 1)
    assert len(list(tmp_path.glob("nbopt/*"))) == 1


def test_methods_compile_where_numba_lacks_a_name_that_fusion_needs():
    code = """
    from typing import NamedTuple
    import sys, numba, numpy as np
    numba.njit(lambda: np.zeros(1))()  # Numba's own modules import the name first
    del numba.core.ir_utils.find_callname
    import nbopt
    @nbopt.objective
    class Row(NamedTuple):
        x: np.ndarray
        def add_to(self, out): out += 2.0 * self.x
    assert "nbopt._compiler.fusion" not in sys.modules
    out = np.ones(2)
    numba.njit(lambda row, out: row.add_to(out))(Row(np.arange(2.0)), out)
    print(out, "nbopt._compiler.fusion" in sys.modules)
    """
    assert run_python(code) == "[1. 3.] False"


@jit.helper
def _first_row(pair):
    rows, _ = pair
    return rows[0]


@jit
def _kept_and_swapped(pair, n_swaps):
    a, b = pair
    for _ in range(n_swaps):
        a, b = b, a + 1
    return pair[-1], a, _first_row(pair)


@pytest.mark.parametrize("n_swaps", [0, 3])
def test_arrays_read_from_an_argument_keep_their_reference_counts(n_swaps):
    first, second = np.zeros((2, 2)), np.ones((2, 2))
    before = sys.getrefcount(first), sys.getrefcount(second)
    kept, swapped, row = _kept_and_swapped((first, second), n_swaps)
    assert kept is second
    assert (swapped[0, 0], np.shares_memory(row, first)) == (2 if n_swaps else 0, True)
    del kept, swapped, row
    assert (sys.getrefcount(first), sys.getrefcount(second)) == before
    assert gc.isenabled()


def test_kernels_compile_where_numba_lacks_what_the_lean_pipeline_overrides():
    code = """
    from numba.core.codegen import JITCodeLibrary
    from nbopt._compiler import lean
    from nbopt._compiler.jit import jit
    lean._OVERRIDDEN[JITCodeLibrary] += ("renamed",)
    lean.LeanLower.init = lean.HelperLibrary.__init__ = None
    helper = jit.helper(lambda x: x + 1)
    print(jit(lambda x: helper(x))(1))
    """
    assert run_python(code) == "2"
