"""Input that may be real or complex."""

from typing import Any

import numpy as np

from nbopt._core import checks
from nbopt.kernels._types import Array

FIELDS = ("real", "complex")


def field_array(value: Any, name: str, field: str | None) -> Array:
    """Return a finite, C-ordered, read-only float64 or complex128 array. No field follows the dtype."""
    if field is not None:
        checks.option(field, "field", FIELDS)
    array = checks.numeric_array(value, name)
    if array.size == 0:
        raise ValueError(f"{name} is empty; its shape is {array.shape}")
    dtype = np.dtype(np.complex128 if field == "complex" or array.dtype.kind == "c" else np.float64)
    checks.require_memory(dtype.itemsize * array.size, f"{name} as {dtype}", "Pass a smaller array.")
    array = np.require(array, dtype, ["C", "A"])
    checks.require_finite(array, name)
    if field == "real" and dtype.kind == "c":
        if array.imag.any():
            raise ValueError(f'{name} has complex entries, so field cannot be "real"')
        array = array.real.copy()
    return checks.read_only(array)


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
