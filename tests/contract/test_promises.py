"""Programs keep working, and stored models keep opening."""

import dataclasses
import inspect
from functools import cached_property
from pathlib import Path

import pytest

import nbopt
from nbopt._core.storable import BY_CLASS
from tests.contract.members import PUBLIC

PINNED = Path(__file__).with_name("interface.txt")
STORED = sorted(Path(__file__).parents[1].glob("core/stored/*.nbopt"))


def call_form(function):
    signature = inspect.signature(getattr(function, "py_func", function))
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def interface():
    """A line for each public function, class, method and field."""
    for name, member in PUBLIC.items():
        if dataclasses.is_dataclass(member) and hasattr(member, "to_xarray"):
            yield f"{name}: {', '.join(field.name for field in dataclasses.fields(member))}"
        else:
            yield name + call_form(member)
        if not isinstance(member, type) or issubclass(member, tuple):
            continue
        ours = {key for cls in member.__mro__ if cls.__module__.startswith("nbopt") for key in vars(cls)}
        for key in sorted(ours):
            value = inspect.getattr_static(member, key)
            if key.startswith("_") or (key.startswith("set_") and key.endswith("_request")):
                continue
            if isinstance(value, property | cached_property):
                yield f"{name}.{key}"
            elif hasattr(value, "__get__"):
                yield f"{name}.{key}{call_form(getattr(member, key))}"


def test_the_public_names_and_signatures_are_those_that_were_released():
    """A line of interface.txt may gain a last field or an optional argument, and never loses anything."""
    assert list(interface()) == PINNED.read_text("utf-8").splitlines()


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_model_is_read_whole(path, tmp_path):
    """Each module's own tests check what its files predict."""
    model = nbopt.load(path)
    nbopt.save(model, tmp_path / "again")
    assert vars(nbopt.load(tmp_path / "again")).keys() == vars(model).keys()


def test_every_kind_of_model_has_a_stored_file():
    kinds = {
        member for member in PUBLIC.values() if member in BY_CLASS and not dataclasses.is_dataclass(member)
    }
    assert kinds - {type(nbopt.load(path)) for path in STORED} == set()
