"""Everything public is listed, documented and under contract."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import nbopt
from nbopt._compiler.methods import has_methods
from nbopt._core.results import Result
from tests.contract.case import CASES
from tests.contract.members import PUBLIC


def is_returned(member):
    """Results and built-in objectives are made by functions, which have the cases and the examples."""
    return isinstance(member, type) and (issubclass(member, Result) or has_methods(member))


CALLABLES = [(name.rpartition(".")[0], member) for name, member in PUBLIC.items() if not is_returned(member)]


def test_every_public_function_and_estimator_has_a_case():
    covered = [getattr(case.target, "__self__", case.target) for case in CASES]
    # Kernels have their own contract. The top level is tested in tests/core, and tensors in tests/torch.
    in_scope = [
        member
        for home, member in CALLABLES
        if home not in ("nbopt", "nbopt.torch") and ".kernels" not in home
    ]
    assert [member.__name__ for member in in_scope if member not in covered] == []


@pytest.mark.parametrize("member", [member for _, member in CALLABLES], ids=lambda member: member.__name__)
def test_docstrings_list_the_parameters_and_have_an_example(member):
    text = inspect.getdoc(member)
    assert ">>> " in text
    if member not in (nbopt.InfeasibleError, nbopt.hypergraph.Hypergraph):  # nobody calls these
        section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", text, re.M | re.S)[1]
        documented = [
            name for names in re.findall(r"^\*?(\w[\w, ]*) :", section, re.M) for name in names.split(", ")
        ]
        assert documented == list(inspect.signature(getattr(member, "py_func", member)).parameters)


def test_every_public_module_is_listed():
    for package in (nbopt, import_module("nbopt.kernels")):
        files = {path.stem for path in Path(package.__file__).parent.glob("[a-z]*.py")}
        assert files - {"torch"} <= set(package.__all__)  # a star import must not need PyTorch
