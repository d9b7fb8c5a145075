"""Data frames of polars, PyArrow and the other libraries that narwhals knows, as pandas objects."""

from typing import Any

from nbopt._core.foreign import is_from
from nbopt._core.lazy import is_lazy

_NOT_FRAMES = frozenset({"builtins", "numpy", "pandas", "scipy", "xarray", "torch", "nbopt"})


def other_frame(value: Any) -> Any:
    """Return narwhals's view of a frame or series that is not pandas's or Dask's, or else ``None``."""
    if (
        type(value).__module__.partition(".")[0] in _NOT_FRAMES
        or is_from(value, "pandas", "Series", "DataFrame")
        or is_lazy(value)
    ):
        return None
    import narwhals.stable.v2 as narwhals

    view = narwhals.from_native(value, allow_series=True, pass_through=True)
    if isinstance(view, narwhals.LazyFrame):
        raise TypeError(f"got a {type(value).__name__}, which holds no data yet; collect it first")
    return None if view is value else view


def as_pandas(value: Any) -> Any:
    """Convert another library's frame or series, and pass anything else through. PyArrow is not needed."""
    if (view := other_frame(value)) is None:
        return value
    import pandas

    if not hasattr(view, "columns"):
        return pandas.Series(view.to_numpy(), name=view.name or None)
    return pandas.DataFrame({name: view[name].to_numpy() for name in view.columns})
