"""Input that may be real or complex."""

from typing import Any, Literal, TypeAlias

import numpy as np

from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._types import Array

Field: TypeAlias = Literal["real", "complex"]
FIELDS = ("real", "complex")


def field_array(value: Any, name: str, field: str | None) -> Array:
    """Return a finite, C-ordered, read-only float64 or complex128 array.

    If `field` is None, the array is complex only if its dtype is.
    """
    array = checks.numeric_array(value, name)
    widest = field_of(array, name, None if field == "real" else field)
    dtype = np.dtype(np.complex128 if widest == "complex" else np.float64)
    require_memory(dtype.itemsize * array.size, f"{name} as {dtype}", "Pass a smaller array.")
    array = np.require(array, dtype, ["C", "A"])
    checks.require_finite(array, name)
    if field == "real" and dtype.kind == "c":
        if array.imag.any():
            raise ValueError(f'{name} has complex entries, so field cannot be "real"')
        array = array.real.copy()
    return checks.read_only(array)


def field_of(array: Any, name: str, field: str | None) -> str:
    """Return the field for an array on any device, after checking its size and dtype but not its entries."""
    if field is not None:
        checks.option(field, "field", FIELDS)
    if array.size == 0:
        raise ValueError(f"{name} is empty; its shape is {array.shape}")
    if field == "real" and array.dtype.kind == "c":
        raise ValueError(f'{name} is complex, so field cannot be "real"; pass its real part')
    return field or ("complex" if array.dtype.kind == "c" else "real")


def read_shape(shape: Any) -> tuple[int, ...]:
    if not np.iterable(shape) or isinstance(shape, str):
        raise TypeError(f"shape must be a sequence of lengths; got {shape!r}")
    lengths = tuple(checks.integer(length, "each length in shape", at_least=1) for length in shape)
    if not lengths:
        raise ValueError("shape must have at least one length")
    return lengths


def scale_rows(rows: Array) -> tuple[Array, Array]:
    """Divide each row exactly by a power of two near its largest entry. Return them and the exponents."""
    parts = rows.view(np.float64)
    exponents = np.frexp(np.maximum(parts.max(axis=1), -parts.min(axis=1)))[1]
    return np.ldexp(parts, -exponents[:, None]).view(rows.dtype), exponents


def rounding_tolerance(tol: Any, value: Any, name: str) -> float:
    """Check `tol`. The default is well above the rounding error of the input's dtype."""
    if tol is not None:
        return checks.number(tol, "tol", at_least=0, at_most=0.1)
    dtype = checks.numeric_array(value, name).dtype
    # float16 gets float32's tolerance, since one above its own rounding error would hide real structure.
    return 1e-5 if dtype.kind in "fc" and np.finfo(dtype).bits < 64 else 1e-10
