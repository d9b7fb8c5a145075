"""The methods that the submodular solvers call, as annotations for public parameters."""

from typing import Any, Protocol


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
