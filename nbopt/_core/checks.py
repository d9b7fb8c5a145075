"""Input checks. Each returns the value in the one form that kernels take, or names what is wrong."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from nbopt._core.foreign import is_from, is_on_gpu, is_sparse, tensor_values
from nbopt._core.frames import as_pandas
from nbopt._core.lazy import require_in_memory
from nbopt._core.memory import require_memory
from nbopt._types import Array, Floats, Indices


def number(
    value: Any,
    name: str,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
) -> float:
    """Return a finite real number within the limits."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    real = float(value)
    limits = {"above": above, "at least": at_least, "at most": at_most}
    if not (
        math.isfinite(real)
        and (above is None or real > above)
        and (at_least is None or real >= at_least)
        and (at_most is None or real <= at_most)
    ):
        wanted = " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)
        raise ValueError(f"{name} must be a finite number {wanted}".rstrip() + f"; got {value}")
    return real


def integer(value: Any, name: str, *, at_least: int = 0, at_most: int = 2**62) -> int:
    """Return an integer within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if int(value) < at_least:
        raise ValueError(f"{name} must be at least {at_least}; got {value}")
    if int(value) > at_most:
        raise ValueError(f"{name} must be at most {at_most}; got {value}")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def option(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def real_array(
    value: Any,
    name: str,
    *,
    shape: tuple[int | None, ...] | None = None,
    allow_empty: bool = False,
    allow_infinity: bool = False,
) -> Floats:
    """Return a finite, C-ordered, read-only float64 array, without copying one that is so already.

    In `shape`, ``None`` stands for any length.
    """
    array = numeric_array(value, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real; got complex numbers")
    if shape is not None:
        require_shape(array, name, shape)
    if array.size == 0 and not allow_empty:
        raise ValueError(f"{name} is empty; its shape is {array.shape}")
    if array.dtype != np.float64 or not array.flags.c_contiguous:
        require_memory(8 * array.size, f"A float64 copy of {name}", "Pass a part of it at a time.")
    array = np.require(array, np.float64, ["C", "A"])
    require_finite(array, name, allow_infinity=allow_infinity)
    return read_only(array)


def whole_numbers(
    value: Any, name: str, *, at_most: int, shape: tuple[int | None, ...] | None = None
) -> Indices:
    """Return a new int64 array of numbers from 0 to `at_most`. They may be written as floats, such as 1e9."""
    array = numeric_array(value, name)
    if shape is not None:
        require_shape(array, name, shape)
    if array.dtype.kind in "fc":
        array = real_array(array, name, allow_empty=True)
        if isinstance(value, list | tuple) and array.max(initial=0) > 2**53:
            array = np.array(value, object)  # one float in a list must not round its large integers
    bad = (array < 0) | (array > np.int64(at_most)) | (array != array // 1)
    if np.any(bad):
        raise ValueError(f"{name} must hold whole numbers from 0 to {at_most:,}; got {array[bad].flat[0]}")
    return array.astype(np.int64, order="C")


def positions(value: Any, name: str, size: int) -> Indices:
    """Return distinct positions below `size`, from any collection of them."""
    listed = sorted(value) if isinstance(value, set | frozenset) else value
    if numeric_array(listed, name).dtype == bool:
        raise TypeError(f"{name} must hold positions, not booleans; convert a mask with np.flatnonzero")
    found = whole_numbers(listed, name, shape=(None,), at_most=size - 1)
    distinct, counts = np.unique(found, return_counts=True)
    if len(distinct) < len(found):
        raise ValueError(f"{name} holds {distinct[counts.argmax()]} more than once")
    return found


def numeric_array(value: Any, name: str) -> Array:
    """Return an array of real or complex numbers, in whatever dtype and order it came."""
    if is_sparse(value[0] if isinstance(value, list | tuple) and value else value):
        raise TypeError(f"{name} must be dense; convert it with .toarray()")
    require_no_gradient(value, name)
    value = as_pandas(tensor_values(value))
    require_plain(value, name)
    require_no_times(value, name)
    try:
        array = np.asarray(value)
        if array.dtype == object:  # nullable pandas columns, fractions, None
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        require_numeric_columns(value, name, type(error))
        raise type(error)(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers; got dtype {array.dtype}")
    return array


def require_no_gradient(value: Any, name: str) -> None:
    """A number made from such a tensor would enter a loss, and train nothing.

    A function whose result is a decision or a model calls `tensor_values` first, and so accepts it.
    """
    if is_from(value, "torch", "Tensor") and value.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            f"{name} requires a gradient, but this function returns plain numbers, through which none flows. "
            f"Pass {name}.detach() if you want only the value. nbopt.torch has a differentiable cvar and CRF."
        )


def require_no_times(value: Any, name: str) -> None:
    """NumPy and scikit-learn would count a frame's dates and durations in ticks."""
    if is_from(value, "pandas", "DataFrame") and any(dtype.kind in "mM" for dtype in value.dtypes):
        require_numeric_columns(value, name, TypeError)


def require_numeric_columns(value: Any, name: str, kind: type[Exception]) -> None:
    """For a data frame that could not be converted, name the columns at fault."""
    if is_from(value, "pandas", "DataFrame"):
        others = [
            column for column, dtype in value.infer_objects().dtypes.items() if dtype.kind not in "biufc"
        ]
        if others:
            raise kind(f"{name} must hold numbers; drop or encode its columns {others[:5]}") from None


def require_plain(value: Any, name: str) -> None:
    """Refuse an array that NumPy would misread, or copy from far away."""
    require_in_memory(value, name)
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; drop or fill them")
    if is_on_gpu(value):
        raise TypeError(
            f'{name} is on a GPU; copy it to the host, or pass device="cuda" where that is offered'
        )


def require_shape(array: Array, name: str, shape: tuple[int | None, ...]) -> None:
    if array.ndim != len(shape):
        raise ValueError(f"{name} must be {len(shape)}-dimensional; got shape {array.shape}")
    wanted = tuple(have if want is None else want for have, want in zip(array.shape, shape, strict=True))
    if array.shape != wanted:
        raise ValueError(f"{name} must have shape {wanted}; got {array.shape}")


def require_finite(array: Array, name: str, *, allow_infinity: bool = False) -> None:
    if np.isfinite(np.einsum(array, range(array.ndim), [])):  # one pass, twice as fast as `sum`
        return
    bad = np.isnan(array) if allow_infinity else ~np.isfinite(array)
    if bad.any():
        where = tuple(int(index) for index in np.unravel_index(bad.argmax(), bad.shape))
        what = "NaN" if np.isnan(array[where]) else "infinity"
        raise ValueError(f"{name} contains {what}" + (f" at index {list(where)}" if where else ""))


def read_only(array: Array) -> Array:
    """Return a view that cannot be written.

    It protects the caller's data, and writable and read-only input share one compiled kernel.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def sample_weights(value: Any, n_rows: int, name: str = "sample_weight") -> Floats:
    """Return nonnegative weights, not all zero. ``None`` gives ones."""
    weights = chunk_weights(value, n_rows, name)
    if value is not None and not weights.any():
        raise ValueError(f"{name} is all zero; at least one weight must be positive")
    return weights


def chunk_weights(value: Any, n_rows: int, name: str = "sample_weight") -> Floats:
    """`sample_weights` for some of a table's rows, which may all have none."""
    if value is None:
        return read_only(np.ones(n_rows))
    weights = real_array(value, name, allow_empty=not n_rows)
    if weights.ndim == 0:
        weights = read_only(np.full(n_rows, weights))
    require_shape(weights, name, (n_rows,))
    if weights.min(initial=0) < 0:
        raise ValueError(f"{name} must not be negative; got {weights.min():g} at index {weights.argmin()}")
    return weights


def shares(weights: Floats) -> Floats:
    """Scale weights to sum to 1, without overflow."""
    scaled = weights / weights.max()
    scaled /= scaled.sum()
    return scaled
