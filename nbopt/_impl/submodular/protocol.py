"""Checking an objective: its fields, its size and the properties that it declares."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.checks import integer, number, require_shape, whole_numbers
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.objective import prepare, try_method
from nbopt._core.threads import check_n_jobs, use_threads
from nbopt._impl.submodular.checked_fields import items_of, mark_checked
from nbopt._impl.submodular.function import PythonFunction
from nbopt._impl.submodular.objectives.mixture import Compiled, Mixture, sum_of, terms_of
from nbopt._impl.submodular.point_kernels import MAX_BOUND
from nbopt._impl.submodular.types import read_properties
from nbopt._types import Indices

# Each of these says that gains never grow as other items rise.
SUBMODULAR = frozenset({"submodular", "dr", "convex", "corner"})


class CheckedObjective(NamedTuple):
    """An objective that kernels accept, and what is known of it."""

    objective: Any
    size: int
    items: Axis
    properties: frozenset[str]
    # Built-in objectives declare every property that they have, so no other is assumed.
    is_built_in: bool
    parts: tuple[Any, ...] = ()  # of a mixture, each checked

    def labelled_by(self, *vectors: Any) -> "CheckedObjective":
        """Items without labels take those of the first vector that has some."""
        axes = [
            self.items,
            *(Axis.of(vector, 0) for vector in vectors if getattr(vector, "shape", ()) == (self.size,)),
        ]
        return self._replace(items=next((axis for axis in axes if axis.library), self.items))

    @property
    def is_user_class(self) -> bool:
        """Whether it is, or holds, a class of the user's."""
        if self.parts:
            return any(part.is_user_class for part in self.parts)
        return not (self.is_built_in or self.runs_as_python)

    @property
    def runs_as_python(self) -> bool:
        return isinstance(self.objective, PythonFunction) or any(part.runs_as_python for part in self.parts)


def check_objective(objective: Any, name: str = "objective") -> CheckedObjective:
    if isinstance(objective, PythonFunction):
        return CheckedObjective(objective, objective.n, Axis(), objective.declared, False)
    if isinstance(objective, Mixture):
        terms = list(terms_of(objective))
        weights = [number(weight, f"A weight in {name}", at_least=0) for _, weight in terms]
        return mixed([check_objective(part, name) for part, _ in terms], weights)
    if callable(objective) and not isinstance(objective, type):
        raise TypeError(f"{name} is a function; wrap it with nbopt.objectives.from_function")
    is_built_in = type(objective).__module__.startswith("nbopt.") and hasattr(objective, "is_consistent")
    trusted = is_built_in and all(map(_is_read_only, objective))
    plain = objective if trusted else prepare(objective, name, ("size", "start", "gain", "move"))
    if is_built_in and not _is_consistent(plain, trusted):
        raise ValueError(
            f"the arrays of {name} do not fit together, or hold an index or a value that a "
            f"{type(plain).__name__} cannot. Build it again with its function in nbopt.objectives."
        )
    plain, size = (mark_checked(plain), plain.size()) if is_built_in else (plain, try_method(plain, "size"))
    size = integer(size, f"{name}.size()", at_least=1)
    require_memory(100 * size, f"An objective of {size:,} items", "Let each item stand for several.")
    return CheckedObjective(plain, size, items_of(objective), _declared(plain, name), is_built_in)


def mixed(parts: list[CheckedObjective], weights: list[float]) -> CheckedObjective:
    """The weighted sum of two objectives or more, none of which is a mixture."""
    if len(sizes := {part.size for part in parts}) > 1:
        raise ValueError(f"objectives must have the same number of items; got {sorted(sizes)}")
    labelled = [part.items for part in parts if part.items.index is not None]
    if not all(items.index.equals(labelled[0].index) for items in labelled):
        raise ValueError("objectives must label their items alike, and in the same order")
    is_python = any(part.runs_as_python for part in parts)
    held = [
        Compiled(part.objective) if is_python and not part.runs_as_python else part.objective
        for part in parts
    ]
    return CheckedObjective(
        sum_of(list(zip(held, weights, strict=True))),
        parts[0].size,
        labelled[0] if labelled else parts[0].items,
        # A sum of functions that are each largest at an end need not be.
        frozenset.intersection(*(_implied(part.properties) for part in parts)) - {"corner"},
        all(part.is_built_in for part in parts),
        tuple(parts),
    )


def _implied(properties: frozenset[str]) -> frozenset[str]:
    return properties | {"submodular"} if properties & SUBMODULAR else properties


def _is_consistent(objective: Any, trusted: bool) -> bool:
    """Check a built-in objective's arrays, since compiled code checks no index.

    A named tuple can be built by hand or by ``_replace``, which bypasses the checks of its function.
    """
    try:
        return bool(objective.is_consistent(trusted))
    except (AttributeError, TypeError, ValueError):  # a number where an array belongs, or the reverse
        return False


def has_method(objective: Any, name: str) -> bool:
    """Whether the objective has this method. A field of the same name does not count."""
    return callable(getattr(objective, name, None))


def _is_read_only(field: Any) -> bool:
    return isinstance(field, int | float) or (isinstance(field, np.ndarray) and not field.flags.writeable)


def _declared(objective: Any, name: str) -> frozenset[str]:
    declared = objective.properties() if has_method(objective, "properties") else ()
    return read_properties(declared, f"{name}.properties() must return")


def threads_for(checked: CheckedObjective, n_jobs: int | None) -> AbstractContextManager[None]:
    """`use_threads`. A Python function keeps its BLAS threads, and is never called from two threads."""
    check_n_jobs(n_jobs)
    return nullcontext() if checked.runs_as_python else use_threads(n_jobs)


def read_bounds(checked: CheckedObjective, bounds: Any) -> Indices:
    """Return a bound for each item, from one number or from one each."""
    found = whole_numbers(checked.items.align(bounds, "bounds"), "bounds", at_most=MAX_BOUND)
    if found.ndim:
        require_shape(found, "bounds", (checked.size,))
    return np.full(checked.size, found)
