"""What holds across processes: lazy imports, the disk cache, forks and bounds checking."""

import json
import os

import pytest
from numpy.testing import assert_allclose

from tests.contract.case import MODULES, cases_of
from tests.processes import run_python

each_module = pytest.mark.parametrize("module", MODULES)

# Prints the nbopt kernels that Numba compiles while `body` runs.
COMPILED = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    {body}
functions = [happening.data["dispatcher"].py_func for _, happening in recorder.buffer]
print(sorted({{each.__qualname__ for each in functions if each.__module__.startswith("nbopt")}}))
"""


@pytest.fixture(scope="module")
def checked_cache(tmp_path_factory):
    """One for all modules, so that the kernels that they share compile once."""
    return tmp_path_factory.mktemp("bounds_checked")


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, nbopt; print(sorted({'numpy', 'numba', 'sklearn', 'xarray'} & set(sys.modules)))"
    assert run_python(code) == "[]"


def test_nothing_compiles_at_import(tmp_path):
    body = "from nbopt import *; from nbopt.kernels import *"
    assert run_python(COMPILED.format(body=body), NUMBA_CACHE_DIR=tmp_path) == "[]"


@each_module
def test_cases_pass_with_bounds_checking_and_a_later_process_compiles_nothing(module, checked_cache):
    # A user's objective is never cached, so the second process leaves out the cases that have one.
    cases = f"""
from nbopt._compiler.methods import has_methods
from tests.contract.case import cases_of
from scipy.sparse import csr_array
def is_users(value):
    return has_methods(type(value)) and not type(value).__module__.startswith("nbopt.")
def run(users):
    for case in cases_of({module!r}):
        if users or not any(map(is_users, case.options.values())):
            case.run()
            case.run(case.as_sparse(csr_array))
"""
    environment = {"NUMBA_CACHE_DIR": checked_cache, "NUMBA_BOUNDSCHECK": 1}
    run_python(cases + "run(True)", **environment)
    assert run_python(cases + COMPILED.format(body="run(False)"), **environment) == "[]"


@each_module
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_gives_the_same_bits(module):
    code = f"""
    import os
    from tests.contract.case import cases_of
    def run():
        return [case.run(case.large and case.large()).tobytes() for case in cases_of({module!r})]
    expected = run()
    assert any(expected)
    if (child := os.fork()) == 0:
        os._exit(int(run() != expected))
    print(os.waitpid(child, 0)[1])
    """
    assert run_python(code) == "0"


def test_without_the_compiler_all_imports_and_each_module_gives_the_same_answer():
    code = """
    import json
    from nbopt import *
    from nbopt.kernels import *
    from tests.contract.case import MODULES, cases_of
    print(json.dumps({module: cases_of(module)[0].run().tolist() for module in MODULES}))
    """
    for module, found in json.loads(run_python(code, NUMBA_DISABLE_JIT=1)).items():
        assert_allclose(found, cases_of(module)[0].run(), rtol=1e-4, atol=1e-6, err_msg=module)
