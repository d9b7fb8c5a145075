"""The classes that a model file may hold, under names that never change."""

from collections.abc import Callable
from typing import TypeVar

C = TypeVar("C", bound=type)

CLASSES: dict[str, type] = {}
NAMES: dict[type, str] = {}


def storable(name: str) -> Callable[[C], C]:
    """Let `nbopt.save` write an estimator, dataclass or named tuple, as ``"module.Class"``.

    `nbopt.load` imports ``nbopt.module`` to find the class, wherever it is defined. The name and the
    attributes are part of the file format.
    """

    def register(cls: C) -> C:
        CLASSES[name], NAMES[cls] = cls, name
        return cls

    return register
