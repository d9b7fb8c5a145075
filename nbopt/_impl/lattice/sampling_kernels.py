"""Gamma and binomial draws whose time hardly grows with their size, which may be 10^18."""

import math

from nbopt._compiler.jit import jit
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array


@jit.helper
def _normal(stream: Array) -> float:
    return math.sqrt(-2 * math.log1p(-uniform(stream))) * math.cos(2 * math.pi * uniform(stream))


@jit.helper
def gamma(stream: Array, shape: int) -> float:
    """The sum of `shape` exponential times, by Marsaglia and Tsang's rejection."""
    if shape == 1:
        return -math.log1p(-uniform(stream))
    centre = shape - 1 / 3
    while True:
        normal = _normal(stream)
        step = normal / math.sqrt(9 * centre)
        if step > -1:
            growth = step * (3 + step * (3 + step))
            # Beyond 10^12 nearly every draw would be accepted, and the test is lost in rounding.
            log_ratio = 0.0 if shape > 10**12 else normal**2 / 2 + centre * (3 * math.log1p(step) - growth)
            if math.log1p(-uniform(stream)) <= log_ratio:
                return centre * (1 + growth)


@jit.helper
def binomial(stream: Array, count: int, probability: float) -> int:
    """Draw how many of `count` uniform numbers lie below `probability`.

    Each step draws from a beta distribution the order statistic that is expected to lie nearest to
    `probability`. That decides all the numbers on one side of it, and the rest are a smaller binomial.
    """
    below = 0
    while count > 0 and probability > 0:
        rank = min(int(count * probability) + 1, count)
        before = gamma(stream, rank)
        pivot = before / (before + gamma(stream, count + 1 - rank))
        if pivot < probability:
            below, count = below + rank, count - rank
            probability = (probability - pivot) / (1 - pivot)
        else:
            count, probability = rank - 1, probability / pivot
    return below
