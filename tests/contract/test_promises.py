"""Programs keep working, and stored models keep opening."""

import dataclasses
import inspect
import os
import re
from functools import cached_property
from pathlib import Path

import pytest

import nbopt
from nbopt._compiler.methods import has_methods
from nbopt._core.storable import BY_CLASS, BY_NAME
from tests.contract.members import PUBLIC

PINNED = Path(__file__).with_name("interface")
STORED = sorted(Path(__file__).parents[1].glob("core/stored/*.nbopt"))


def call_form(function):
    signature = inspect.signature(getattr(function, "py_func", function))
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def attributes_shown(cls):
    section = re.search(r"^Attributes\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", inspect.getdoc(cls), re.M | re.S)
    return re.findall(r"\w+", " ".join(re.findall(r"^(\w[\w, ]*) :", section[1], re.M))) if section else []


def interface(name, member):
    """A line for each function, class and method, and for the fields and attributes that the manual shows."""
    if has_methods(member):  # an objective's fields are its storage, and its function builds it
        yield name
    elif dataclasses.is_dataclass(member) and hasattr(member, "to_xarray"):
        yield f"{name}: {', '.join(field.name for field in dataclasses.fields(member))}"
    else:
        yield name + call_form(member)
        if isinstance(member, type) and (shown := attributes_shown(member)):
            yield f"{name}: {', '.join(shown)}"
    if not isinstance(member, type) or issubclass(member, tuple):
        return
    ours = {key for cls in member.__mro__ if cls.__module__.startswith("nbopt") for key in vars(cls)}
    for key in sorted(ours):
        value = inspect.getattr_static(member, key)
        if key.startswith("_") or (key.startswith("set_") and key.endswith("_request")):
            continue
        if isinstance(value, property | cached_property):
            yield f"{name}.{key}"
        elif hasattr(value, "__get__"):
            yield f"{name}.{key}{call_form(getattr(member, key))}"


def promised(module):
    for name, member in PUBLIC.items():
        if module_of(name) == module:
            yield from interface(name, member)
    for name, schema in sorted(BY_NAME.items()):
        if name.startswith(f"{module}.") and schema.attributes:
            yield f"in files, {name}: {', '.join(schema.attributes)}"


def module_of(name):
    return name.replace(".kernels", "").split(".")[-2]


@pytest.mark.parametrize("module", sorted(set(map(module_of, PUBLIC))))
def test_the_public_names_and_signatures_are_those_that_were_released(module):
    """A line may gain a field or an optional argument. Other changes need the changelog or a migration."""
    lines, pinned = list(promised(module)), PINNED / f"{module}.txt"
    if os.environ.get("NBOPT_PIN"):
        pinned.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    assert lines == pinned.read_text("utf-8").splitlines()


def test_public_classes_and_functions_report_their_public_module():
    assert {name for name, member in PUBLIC.items() if member.__module__ != name.rpartition(".")[0]} == set()


def test_every_field_of_a_stored_named_tuple_is_declared():
    for name, cls, attributes in BY_NAME.values():
        assert not issubclass(cls, tuple) or set(attributes.values()) == set(cls._fields), name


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
