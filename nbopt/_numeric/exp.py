"""``exp`` and ``log`` as plain arithmetic, so that a loop that calls them vectorises.

Both are right to about two units in the last place, and keep infinities and NaN.
"""

import math

import numpy as np

from nbopt._compiler.intrinsics import polynomial
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import multiply_add

# log 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LOG2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LOG2_LOW = -4.2009150726810846e-11
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@jit.inline
def exp(x: float) -> float:
    """Exactly 0 below -708, and infinite above 709."""
    exponent = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = multiply_add(exponent, -_LOG2_LOW, multiply_add(exponent, -_LOG2_HIGH, x))
    # Adding 2^52 leaves the biased exponent in the lowest bits.
    biased = np.float64(multiply_add(exponent, 1.0, 2.0**52 + 1023)).view(np.int64)
    value = polynomial(_EXP_SERIES, rest) * np.int64(biased << 52).view(np.float64)
    return 0.0 if x < -708.0 else np.inf if x > 709.0 else value


@jit.inline
def log(x: float) -> float:
    """For `x` that is not negative. Numbers below 2.3e-308 count as 0."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    value = multiply_add(float(exponent), math.log(2), ratio * polynomial(_ATANH_SERIES, ratio * ratio))
    return -np.inf if x < 2.3e-308 else value if x < np.inf else x


@jit.inline
def log_add(a: float, b: float) -> float:
    """``log(exp(a) + exp(b))``."""
    top = max(a, b)
    return top + log(1.0 + exp(min(a, b) - top)) if top > -np.inf else top
