"""Every public kernel works in a user's own ``@njit``, inside ``prange``, and from that function's cache."""

import ast
import inspect
import json
import shutil

import numpy as np
from numpy.testing import assert_allclose

from tests.contract import user_of_kernels
from tests.contract.members import PUBLIC
from tests.processes import ROOT, run_python


def test_the_users_program_calls_every_kernel():
    tree = ast.parse(inspect.getsource(user_of_kernels))
    called = {
        f"nbopt.kernels.{ast.unparse(node.func)}" for node in ast.walk(tree) if isinstance(node, ast.Call)
    }
    assert {name for name in PUBLIC if name.startswith("nbopt.kernels.")} <= called


def test_compiled_and_cached_callers_agree_with_direct_calls(tmp_path):
    expected = user_of_kernels.results(compiled=False)[0]
    assert np.isfinite(expected).all()
    shutil.copy(user_of_kernels.__file__, tmp_path / "program.py")  # beside it, its cache starts empty
    code = "import program; out, hits = program.results(True); print([out.tolist(), hits])"
    for n_hits in (0, 1):
        # Level 3 optimises the library thrice for each parallel loop, and level 0 cannot be cached.
        found, hits = json.loads(run_python(code, cwd=tmp_path, PYTHONPATH=ROOT, NUMBA_OPT=1))
        assert hits == [n_hits] * 3
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
