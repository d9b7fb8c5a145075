"""From the records of a file in any version of the format to today's objects."""

from collections.abc import Callable
from dataclasses import is_dataclass
from importlib import import_module
from inspect import signature
from typing import Any

import nbopt
from nbopt._core.storable import BY_NAME, FORMAT_VERSION, MIGRATIONS, Record


def restore(stored: Any, version: int) -> Any:
    for step in range(version, FORMAT_VERSION):
        stored = _map_records(stored, lambda record, step=step: _migrate(record, step))  # type: ignore[misc]
    return _map_records(stored, _build)


def _map_records(value: Any, change: Callable[[Record], Any]) -> Any:
    """Change the innermost first."""
    if isinstance(value, Record):
        if (module := value.name.partition(".")[0]) in nbopt.__all__:
            import_module(f"nbopt.{module}")  # which registers its classes and migrations
        return change(Record(value.name, _map_records(value.fields, change)))
    if type(value) is dict:
        return {key: _map_records(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(item if type(item) is str else _map_records(item, change) for item in value)
    return value


def _migrate(record: Record, version: int) -> Any:
    step = MIGRATIONS.get((record.name, version))
    return step(record.fields) if step else record


def _build(record: Record) -> Any:
    if record.name not in BY_NAME:
        raise ValueError(f"it holds a {record.name}, which nbopt {nbopt.__version__} does not have")
    _, cls, names = BY_NAME[record.name]
    attributes = {names.get(key, key): value for key, value in record.fields.items()}
    if issubclass(cls, tuple) or is_dataclass(cls):
        return cls(**attributes)
    # Through __init__, so that a parameter added since the file was written gets its default.
    model = cls(**{key: attributes[key] for key in signature(cls).parameters if key in attributes})
    vars(model).update(attributes)
    return model
