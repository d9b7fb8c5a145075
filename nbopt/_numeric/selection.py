"""Weighted quantiles and tail means by selection, in expected linear time.

`weights` is an array, or ``None`` for ones. `mass` is the weight of the tail.
"""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.random_streams import below
from nbopt._types import Array, Floats, Indices

# A tail that ends within rounding error of a row's edge ends at that edge: 0.29 of 100 rows is 29.
ROUNDING = 1e-13
_SAMPLE_FROM = 8192


@jit
def upper_tail(values: Array, weights: Floats | None, mass: float) -> tuple[float, float]:
    """Return the least value with at most `mass` above it, and the mean of the top `mass`."""
    quantile = _bracketed_quantile(values, weights, mass * (1 + ROUNDING))
    above = mean = 0.0
    for i in range(len(values)):
        weight = 1.0 if weights is None else weights[i]
        share = weight / mass if values[i] > quantile else 0.0
        above += share
        mean += share * values[i]
    if above < 1 - ROUNDING:
        mean += (1 - above) * quantile
    return quantile, mean


@jit
def upper_tails(
    rows: Floats, weights: Floats | None, mass: float, start: int, stop: int, out: Floats
) -> None:
    """Write `upper_tail` of some rows to the columns of `out`."""
    for i in range(start, stop):
        out[0, i], out[1, i] = upper_tail(rows[i], weights, mass)


@jit.helper
def _bracketed_quantile(values: Array, weights: Floats | None, mass: float) -> float:
    """Bracket the quantile from a sample, so that one pass leaves only a few values to select from."""
    n = len(values)
    kept, kept_weights = np.empty(n + 1), np.empty(n + 1)
    stream = np.zeros(1, np.uint64)
    low, high = -np.inf, np.inf
    if n >= _SAMPLE_FROM:
        size = int(n ** (2 / 3))
        for side in range(2):
            stream[0] = 0  # the same sample twice, since selection consumes it
            for k in range(size):
                i = below(stream, n)
                kept[k], kept_weights[k] = values[i], 1.0 if weights is None else weights[i]
            heaviest = 0.0
            for k in range(size):
                heaviest = max(heaviest, kept_weights[k])
            expected = mass * size / n
            margin = 4 * (np.sqrt(expected * heaviest) + heaviest)
            if side == 0:
                low = quickselect(kept, kept_weights, size, expected + margin, stream)
            elif expected > margin:
                high = quickselect(kept, kept_weights, size, expected - margin, stream)
    while True:
        count, above, inside = 0, 0.0, 0.0
        for i in range(n):
            value, weight = values[i], 1.0 if weights is None else weights[i]
            kept[count], kept_weights[count] = value, weight
            above += weight if value > high else 0.0
            count += (value >= low) & (value <= high) & (weight > 0)
        for k in range(count):
            inside += kept_weights[k]
        if above > mass or (count == 0 and high < np.inf):
            high = np.inf
        elif above + inside <= mass and low > -np.inf:
            low = -np.inf
        else:
            return quickselect(kept, kept_weights, count, mass - above, stream)


@jit.helper
def quickselect(values: Floats, weights: Floats, count: int, mass: float, stream: Array) -> float:
    """Quickselect on the first `count` entries, which it overwrites. No branch depends on the data."""
    quantile = -np.inf
    while count > 0:
        a, b, c = values[below(stream, count)], values[below(stream, count)], values[below(stream, count)]
        pivot = max(min(a, b), min(max(a, b), c))
        above = equal = 0.0
        for k in range(count):
            above += weights[k] if values[k] > pivot else 0.0
            equal += weights[k] if values[k] == pivot else 0.0
        side = 1.0
        if above <= mass:
            quantile, side = pivot, -1.0
            mass -= above + equal
            if mass < 0:
                break
        size, count = count, 0
        for k in range(size):
            value = values[k]
            values[count], weights[count] = value, weights[k]
            count += side * value > side * pivot
    return quantile


def largest(values: Array, count: int) -> Indices:
    """The places of the `count` largest values, in no order. Ties make ``argpartition`` ten times slower."""
    if not 0 < count < len(values):
        return np.arange(min(count, len(values)))
    least = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > least)
    return np.r_[above, np.flatnonzero(values == least)[: count - len(above)]]
