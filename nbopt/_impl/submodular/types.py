"""The methods that the submodular solvers call, and the properties that an objective may declare."""

from typing import Any, Protocol

PROPERTIES = ("monotone", "submodular", "dr", "convex", "corner", "k-submodular")


def read_properties(declared: Any, demand: str) -> frozenset[str]:
    if not isinstance(declared, set | frozenset | list | tuple) or any(
        name not in PROPERTIES for name in declared
    ):
        raise TypeError(f"{demand} a set of some of {PROPERTIES}; got {declared!r}")
    return frozenset(declared)


class Objective(Protocol):
    """A function of an integer vector, evaluated by changing one entry at a time."""

    def size(self) -> int: ...

    def start(self) -> Any: ...

    def gain(self, state: Any, e: int, old: int, new: int, /) -> float: ...

    def move(self, state: Any, e: int, old: int, new: int, /) -> None: ...


class ObjectiveSequence(Protocol):
    """An objective for each of `size` rounds."""

    def size(self) -> int: ...

    def at(self, t: int, /) -> Objective: ...
