"""Marking a built-in objective as checked, and keeping its items' labels with it."""

from typing import Any, TypeVar

import numpy as np

from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._types import Array

T = TypeVar("T", bound=tuple[Any, ...])


class _Labelled(np.ndarray[Any, Any]):
    """An objective's first field, which carries the items' labels, since a tuple takes no attributes."""

    items = Axis()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _with_labels, (np.asarray(self), self.items)

    def __deepcopy__(self, memo: Any) -> "_Labelled":
        return _with_labels(np.array(self), self.items)


def _with_labels(array: Array, items: Axis) -> _Labelled:
    labelled = array.view(_Labelled)
    labelled.items = items
    return labelled


def mark_checked(objective: T, items: Axis | None = None) -> T:
    """Make a built-in objective's arrays read-only, which marks them as checked, and attach its labels."""
    fields = [
        checks.read_only(np.asarray(field)) if isinstance(field, np.ndarray) else field for field in objective
    ]
    if items is not None and items.library:
        fields[0] = _with_labels(fields[0], items)
    return type(objective)(*fields)


def items_of(objective: tuple[Any, ...]) -> Axis:
    return objective[0].items if isinstance(objective[0], _Labelled) else Axis()
