"""Scalars and vectors for kernels that serve the real and the complex field alike."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from nbopt._compiler.jit import jit
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array


def in_field(like: Array, value: complex) -> Any:
    """Return `value` for a complex array, and its real part for any other."""
    return value if np.iscomplexobj(like) else value.real


@overload(in_field, strict=False)
def _in_field(like: Any, value: Any) -> Any:
    if isinstance(like.dtype, types.Complex):
        return lambda like, value: value
    return lambda like, value: value.real


@jit.inline
def abs_squared(value: Any) -> float:
    """The squared modulus."""
    return value.real * value.real + value.imag * value.imag


@jit.helper
def normalise(vector: Array) -> float:
    """Scale to unit length, unless the vector is zero, and return the length that it had."""
    total = 0.0
    for j in range(len(vector)):
        total += abs_squared(vector[j])
    if total > 0:
        scale = 1 / math.sqrt(total)
        for j in range(len(vector)):
            vector[j] *= scale
    return math.sqrt(total)


@jit.helper
def random_unit_vector(stream: Array, out: Array) -> None:
    """Draw uniformly from the unit sphere of the field of `out`."""
    for j in range(len(out)):
        radius, angle = math.sqrt(-math.log(1 - uniform(stream))), 2 * math.pi * uniform(stream)
        out[j] = in_field(out, complex(radius * math.cos(angle), radius * math.sin(angle)))
    normalise(out)


@jit.helper
def scaled_copy(values: Array) -> tuple[Array, float]:
    """Return a flat float64 or complex128 copy with entries near 1, and the scale that restores it.

    The scale is NaN if an entry is not finite.
    """
    out = np.full(values.size, in_field(values, 0j))
    peak = 0.0
    for j, value in enumerate(values.flat):
        out[j] = value
        if not (math.isfinite(out[j].real) and math.isfinite(out[j].imag)):
            return out, math.nan
        peak = max(peak, abs(out[j].real), abs(out[j].imag))
    scale = max(peak, 1e-300)  # whose inverse is finite
    for j in range(len(out)):
        out[j] *= 1 / scale
    return out, scale
