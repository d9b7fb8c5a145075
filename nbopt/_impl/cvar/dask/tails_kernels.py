"""One pass of a selection by the bits of floats, for values that are spread over chunks."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats


@jit
def histogram_pass(
    bits: Array, values: Floats, weights: Floats, low: int, shift: int, bins: Floats, kept: Floats
) -> tuple[int, float, float, float]:
    """Sort out the values by their keys, which are their `bits` made to rise with them.

    Keys from `low` on go in `bins` that are ``2**shift`` wide, which add up weights. The first of those
    values and weights fill the rows of `kept`. Return their count, least and greatest, and the weighted sum
    of the values above the bins. A single weight stands for all.
    """
    count, least, greatest, above = 0, np.inf, -np.inf, 0.0
    for i in range(len(values)):
        value, weight = values[i], weights[i if len(weights) > 1 else 0]
        key = np.uint64(bits[i] ^ ((bits[i] >> 63) | np.int64(-(2**63))))
        place = (key - np.uint64(low)) >> np.uint64(shift)
        reached, inside = key >= np.uint64(low), place < np.uint64(len(bins))
        above += weight * value if reached & ~inside else 0.0
        if reached & inside & (weight > 0):
            bins[place] += weight
            least, greatest = min(least, value), max(greatest, value)
            if count < len(kept):
                kept[count, 0], kept[count, 1] = value, weight
            count += 1
    return count, least, greatest, above
