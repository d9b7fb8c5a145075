"""No kernel reads or writes past an array, and each is right without the compiler."""

import json

import pytest
from numpy.testing import assert_allclose

from tests.contract.case import MODULES, cases_of
from tests.processes import run_python

EVERY_CASE = """
from scipy.sparse import csr_array
from tests.contract.case import cases_of
for module in {}:
    for case in cases_of(module):
        case.run()
        if case.sparse:
            case.run(case.as_sparse(csr_array))
"""
# Their training is too slow in Python, and they read feature dicts in a kernel that Python does not run.
CRFS = ["hocrf", "fcrf"]


@pytest.mark.parametrize("module", sorted(set(MODULES) - set(CRFS)))
def test_every_case_runs_as_python_which_checks_each_index(module):
    run_python(EVERY_CASE.format([module]), NUMBA_DISABLE_JIT=1)


def test_the_crfs_run_with_numbas_bounds_checking():
    run_python(EVERY_CASE.format(CRFS), NUMBA_BOUNDSCHECK=1, NUMBA_OPT=0)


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
