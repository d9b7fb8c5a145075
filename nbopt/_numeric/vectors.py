"""Vector operations as plain loops, which compile several times faster than array expressions."""

from nbopt._compiler.jit import jit
from nbopt._types import Array


@jit.inline
def block_range(block: int, n_blocks: int, length: int) -> tuple[int, int]:
    """The start and stop of one of `n_blocks` near-equal parts of ``range(length)``."""
    return block * length // n_blocks, (block + 1) * length // n_blocks


@jit.inline
def fill(out: Array, value: float) -> None:
    for j in range(len(out)):
        out[j] = value


@jit.inline
def copy(source: Array, out: Array) -> None:
    for j in range(len(source)):
        out[j] = source[j]


@jit.inline
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@jit.inline
def all_finite(values: Array) -> bool:
    n_bad = 0
    for j in range(len(values)):
        n_bad += values[j] * 0.0 != 0.0
    return n_bad == 0


@jit.inline
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
