"""Random streams for kernels: SplitMix64, whose whole state is one word in an array.

A stream belongs to a task and not to a thread, so results do not depend on the thread count.
"""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


@jit.inline
def mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit
def new_stream(seed: int, task: int) -> Array:
    """Start the stream of one task. Tasks that share a seed get unrelated streams."""
    stream = np.empty(1, np.uint64)
    stream[0] = mix(mix(np.uint64(seed) + _INCREMENT) + np.uint64(task))
    return stream


@jit.inline
def uniform(stream: Array) -> float:
    """Draw from [0, 1)."""
    stream[0] += _INCREMENT
    return float(np.int64(mix(stream[0]) >> np.uint64(11))) * 2.0**-53


@jit.inline
def below(stream: Array, count: int) -> int:
    """Draw from ``range(count)``."""
    return int(uniform(stream) * count)


@jit.helper
def shuffle(stream: Array, items: Array) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = below(stream, last + 1)
        items[last], items[other] = items[other], items[last]


@jit.inline
def pick(stream: Array, probabilities: Array) -> int:
    """Draw an index. Rounding never gives one whose probability is 0."""
    left, last = uniform(stream), 0
    for index in range(len(probabilities)):
        if probabilities[index] > 0 and left >= 0:
            left, last = left - probabilities[index], index
    return last
