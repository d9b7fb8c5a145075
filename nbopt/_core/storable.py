"""What a model file may hold, under names that never change, and how older files are brought up to date."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

C = TypeVar("C", bound=type)

FORMAT_VERSION = 2


class Record(NamedTuple):
    """An object as a file holds it. The objects among its fields are records too."""

    name: str
    fields: dict[str, Any]


class Schema(NamedTuple):
    """`attributes` maps each declared name in the file to the attribute that holds its value today."""

    name: str
    cls: Any
    attributes: dict[str, str]

    def fields_of(self, value: Any) -> dict[str, Any]:
        present = value._asdict() if hasattr(value, "_asdict") else vars(value)
        fields = {
            key: present[attribute] for key, attribute in self.attributes.items() if attribute in present
        }
        if isinstance(value, tuple):
            return fields
        # scikit-learn keeps the choice of `set_output`, and requests for metadata, in private attributes.
        public = {
            key: present[key] for key in present if key[0] != "_" or key.startswith(("_sklearn", "_metadata"))
        }
        return public | fields


Migration: TypeAlias = Callable[[dict[str, Any]], Any]

BY_NAME: dict[str, Schema] = {}
BY_CLASS: dict[type, Schema] = {}
MIGRATIONS: dict[tuple[str, int], Migration] = {}


def storable(name: str, /, *same: str, **renamed: str) -> Callable[[C], C]:
    """Let `nbopt.save` write an estimator, dataclass or named tuple, as ``"module.Class"``.

    A file holds an object's public attributes, whose names are promised anyway. Of its private attributes,
    and of a named tuple's fields, it holds those that are declared here. After one is renamed, declare it
    as ``name_in_file="attribute"``. `nbopt.load` imports ``nbopt.module`` to find the class.
    """

    def register(cls: C) -> C:
        BY_NAME[name] = BY_CLASS[cls] = Schema(name, cls, {key: key for key in same} | renamed)
        return cls

    return register


def migration(name: str, *, from_version: int) -> Callable[[Migration], Migration]:
    """Register the step that takes a record's fields from one version of the format to the next.

    It returns a `Record`, or any plain value that takes the record's place. The records inside the fields
    have taken their own step already.
    """

    def register(step: Migration) -> Migration:
        MIGRATIONS[name, from_version] = step
        return step

    return register
