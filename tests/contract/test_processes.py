"""What holds across processes: lazy imports, the disk cache and forks."""

import os
from itertools import chain

import pytest
from scipy.sparse import csr_array

from nbopt._compiler.methods import has_methods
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


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, nbopt; print(sorted({'numpy', 'numba', 'sklearn', 'xarray'} & set(sys.modules)))"
    assert run_python(code) == "[]"


def test_nothing_compiles_at_import(tmp_path):
    body = "from nbopt import *; from nbopt.kernels import *"
    assert run_python(COMPILED.format(body=body), NUMBA_CACHE_DIR=tmp_path) == "[]"


def run_built_in_cases():
    """A user's objective is never cached, so the cases that have one are left out."""
    for case in chain.from_iterable(map(cases_of, MODULES)):
        classes = map(type, case.options.values())
        if not any(has_methods(cls) and not cls.__module__.startswith("nbopt.") for cls in classes):
            case.run()
            case.run(case.as_sparse(csr_array))


def test_a_later_process_compiles_nothing():
    run_built_in_cases()
    assert (
        run_python(
            f"from {__name__} import run_built_in_cases" + COMPILED.format(body="run_built_in_cases()")
        )
        == "[]"
    )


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
