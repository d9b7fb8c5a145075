"""Labels of data frames and xarray input: matching other arguments to them, and putting them on results.

Results for the frames of other libraries are pandas's, since those have no index.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.foreign import is_pandas, is_xarray
from nbopt._core.frames import as_pandas, other_frame
from nbopt._core.lazy import is_lazy
from nbopt._types import Array


class Axis(NamedTuple):
    """One axis of an input: its library, its name and its labels, each ``None`` if it has none."""

    library: str | None = None
    name: Hashable = None
    index: Any = None

    @classmethod
    def of(cls, value: Any, axis: int) -> "Axis":
        if is_pandas(value):
            return cls("pandas", value.axes[axis].name, value.axes[axis])
        if is_xarray(value):
            return cls("xarray", value.dims[axis], value.indexes.get(value.dims[axis]))
        if (view := other_frame(value)) is None:
            return cls()
        import pandas

        # Only the columns have labels, so rows go by position.
        return cls("pandas", None, pandas.Index(view.columns) if axis % len(view.shape) else None)

    def label(self, values: Array, name: str, *, front: str | None = None) -> Any:
        """Label `values`, whose last axis is this one. `front` names one more axis before it."""
        if self.library == "pandas":
            import pandas

            if front is None:
                return pandas.Series(values, self.index, name=name)
            return pandas.DataFrame(values, columns=self.index).rename_axis(front)
        if self.library == "xarray":
            import xarray

            dims = [self.name] if front is None else [front, self.name]
            coords = {} if self.index is None else {self.name: self.index}
            return xarray.DataArray(values, coords, dims, name=name)
        return values

    def align(self, value: Any, name: str, *, axis: int = 0) -> Any:
        """Put a labelled argument or a mapping in this axis's order. Anything else goes by position."""
        if isinstance(value, Mapping):
            if self.index is None:
                raise TypeError(f"{name} is a mapping, but the data has no labels; pass a sequence")
            self._require_all(value, name)
            return [value[label] for label in self.index]
        other = Axis.of(value, axis).index if getattr(value, "shape", ()) else None
        if self.index is None or other is None or other.equals(self.index):
            return value
        if not other.is_unique:
            raise ValueError(f"{name} has repeated labels, so it cannot be matched to the data")
        self._require_all(other, name)
        return np.take(
            value.data if is_lazy(value) else as_pandas(value).to_numpy(), other.get_indexer(self.index), axis
        )

    def _require_all(self, labels: Any, name: str) -> None:
        missing = [label for label in self.index if label not in labels]
        if missing:
            raise ValueError(
                f"{name} has no entry for {missing[:5]}; label it like the data, or pass a plain array"
            )


def label_like(given: Any, values: Any, name: str) -> Any:
    """Give `values` the labels of an input of the same shape."""
    if is_xarray(given):
        return type(given)(values, given.coords, given.dims, name=name)
    given = as_pandas(given)
    return type(given)(values, *given.axes) if is_pandas(given) else values


def label_table(values: Any, rows: Axis, columns: Axis, name: str, *, front: str) -> Any:
    """Label a matrix in the library of its `columns`. `front` names the rows if they have no name."""
    table = columns.label(values, name, front=str(rows.name or front))
    if rows.index is None or columns.library is None:
        return table
    return (
        table.set_axis(rows.index) if is_pandas(table) else table.assign_coords({table.dims[0]: rows.index})
    )
