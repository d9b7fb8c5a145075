"""Labelled data among a model's attributes, as a tag and plain parts."""

from typing import Any

import numpy as np

from nbopt._core.foreign import is_from, is_xarray
from nbopt._core.frames import as_pandas

TAGS = ("frame", "series", "index", "multi_index", "data_array", "timestamp", "missing")


def take_apart(value: Any) -> tuple[str, Any] | None:
    """Return ``None`` for what is neither a data frame nor one of pandas's or xarray's other containers."""
    if is_xarray(value):
        coords = {name: (each.dims, each.values) for name, each in value.coords.items()}
        return "data_array", [value.values, coords, value.dims, value.name]
    value = as_pandas(value)
    if not type(value).__module__.startswith("pandas"):
        return None
    import pandas

    if is_from(value, "pandas", "DataFrame"):
        return "frame", [value.index, value.columns, [_column(column) for _, column in value.items()]]
    if isinstance(value, pandas.Series):
        return "series", [value.index, value.name, _column(value)]
    if isinstance(value, pandas.MultiIndex):
        return "multi_index", [value.get_level_values(level) for level in range(value.nlevels)]
    if isinstance(value, pandas.Index):
        return "index", [value.name, _column(value)]
    if value is pandas.NA or value is pandas.NaT:
        return "missing", "NA" if value is pandas.NA else "NaT"
    if isinstance(value, pandas.Timestamp):
        return "timestamp", [value.to_datetime64(), value.tz and str(value.tz)]
    return None


def _column(values: Any) -> tuple[Any, str]:
    plain = isinstance(values.dtype, np.dtype)
    return values.to_numpy(None if plain else object), str(values.dtype)


def put_together(tag: str, parts: Any) -> Any:
    import pandas

    def column(values: Any, dtype: str) -> Any:
        return pandas.Series(values, dtype=dtype)

    match tag, parts:
        case "frame", [index, names, columns]:
            frame = pandas.DataFrame({k: column(*each) for k, each in enumerate(columns)}, range(len(index)))
            return frame.set_axis(index).set_axis(names, axis=1)
        case "series", [index, name, values]:
            return column(*values).set_axis(index).rename(name)
        case "multi_index", levels:
            return pandas.MultiIndex.from_arrays(levels)
        case "index", [name, values]:
            return pandas.Index(column(*values), name=name)
        case "missing", name:
            return pandas.NA if name == "NA" else pandas.NaT
        case "timestamp", [instant, zone]:
            return pandas.Timestamp(instant, tz="UTC").tz_convert(zone)
    import xarray

    return xarray.DataArray(*parts)
