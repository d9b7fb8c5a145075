"""Which shapes hold an orthogonal tensor, and which construction gives it."""

import math
from bisect import bisect
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nbopt._impl.tensor import tables
from nbopt._impl.tensor.tables import MultiplicationTable

# These limit the search for a construction. A longer mode is split only at a power of two, and with more
# modes, only the two shortest are tried as the pair to join.
MAX_LENGTH_FOR_ALL_SPLITS = 48
MAX_MODES_FOR_ALL_ORDERS = 5
# Shapes that the literature reports, and that no construction here reaches.
REPORTED = [(12, 12, 26), (10, 14, 27), (10, 16, 28), (11, 14, 28), (13, 13, 28), (11, 16, 30), (12, 14, 30)]

RADON, XOR, SUM = "a Hurwitz-Radon family", "a signed xor table", "a direct sum"


class Construction(NamedTuple):
    """How two modes are multiplied into `length` dimensions. A direct sum cuts one of them at `cut`."""

    length: int
    kind: str
    cuts_longer: bool = True
    cut: int = 0


def hopf_stiefel(a: int, b: int) -> int:
    """The number of values of ``i ^ j`` with i < a and j < b."""
    short, long = sorted((a, b))
    if short == 0:
        return 0
    period = 1 << (short - 1).bit_length()
    return period if long < period else long - long % period + hopf_stiefel(short, long % period)


def decide_admissible(shape: tuple[int, ...], field: str) -> tuple[bool | None, str]:
    """Whether the shape is admissible, or None if that is not known here, and why."""
    *inputs, n = sorted(length for length in shape if length > 1) or [1]
    if math.prod(inputs) <= n:
        return True, "the shape is tall: the longest mode is at least the product of the others"
    if field == "complex":
        return False, f"a unitary tensor is tall, so its longest mode needs a length of {math.prod(inputs)}"
    for a, b in combinations(reversed(inputs), 2):
        if (lower_bound := hopf_stiefel(a, b)) > n:
            return (
                False,
                f"by the Hopf-Stiefel condition, modes {b} and {a} need a longest mode of {lower_bound}",
            )
        if a == n and b > (radon := tables.radon_number(n)):
            return False, f"by the Hurwitz-Radon theorem, two modes of {n} allow a third of at most {radon}"
    constructed = _chain(tuple(inputs))[0]
    if constructed <= n:
        kind = _construction(*inputs).kind if len(inputs) == 2 else "a chain of tensors of order 3"
        return True, f"{kind} gives it, with a longest mode of {constructed} or more"
    reason = f"unknown: no obstruction applies, and the constructions need a longest mode of {constructed}"
    for known in REPORTED:
        if len(inputs) == 2 and inputs[0] <= known[0] and inputs[1] <= known[1] and n >= known[2]:
            return None, f"{reason}; the literature reports {known}, which is not verified here"
    return None, reason


def build(inputs: tuple[int, ...], n: int) -> MultiplicationTable:
    """The table for modes of these rising lengths, with products in at most n dimensions."""
    if math.prod(inputs) <= n:
        return tables.tall(*inputs)
    _, first, second = _chain(inputs)
    joined, position = _join(inputs, first, second)
    others = [axis for axis in range(len(joined)) if axis != position]
    outer = build(joined, n).transposed((position, *others))
    axes = [first, second, *(axis for axis in range(len(inputs)) if axis not in (first, second))]
    return tables.compose(_pair(inputs[first], inputs[second]), outer).transposed(np.argsort(axes))


def _length(a: int, b: int) -> int:
    return _construction(min(a, b), max(a, b)).length


@lru_cache(maxsize=2**16)
def _construction(short: int, long: int) -> Construction:
    lower_bound = hopf_stiefel(short, long)
    period = 1 << next(k for k in range(2 * short + 1) if k > 126 or tables.radon_number(1 << k) >= short)
    # No Hurwitz-Radon family has 256 members within 2**127 dimensions. Such modes get a length that is worse
    # than the trivial construction's, so that this option is never chosen.
    options = [Construction(-(-long // period) * period if short < 256 else short * long + 1, RADON)]
    if (short <= 9 and long <= 16) or short == long == 10:
        options.append(Construction(lower_bound, XOR))
    if all(option.length > lower_bound for option in options):
        for cuts_longer, split_length, other in [(True, long, short), (False, short, long)]:
            anywhere = long <= MAX_LENGTH_FOR_ALL_SPLITS
            for cut in (
                range(1, split_length // 2 + 1) if anywhere else [1 << (split_length - 1).bit_length() - 1]
            ):
                length = _length(other, cut) + _length(other, split_length - cut)
                options.append(Construction(length, SUM, cuts_longer, cut))
    return min(options, key=lambda option: option.length)


def _pair(a: int, b: int) -> MultiplicationTable:
    if a > b:
        return _pair(b, a).transposed()
    length, kind, cuts_longer, cut = _construction(a, b)
    if kind == RADON:
        return tables.hurwitz_radon(length).part((slice(a), slice(b)))
    if kind == XOR:
        return tables.signed_xor(a, b)
    other, split_length = (a, b) if cuts_longer else (b, a)
    table = tables.direct_sum(_pair(other, cut), _pair(other, split_length - cut))
    return table if cuts_longer else table.transposed()


def _join(inputs: tuple[int, ...], first: int, second: int) -> tuple[tuple[int, ...], int]:
    """Replace two modes by that of their products. Return the rising lengths and the new mode's place."""
    others = [n for axis, n in enumerate(inputs) if axis not in (first, second)]
    length = _length(inputs[first], inputs[second])
    position = bisect(others, length)
    return (*others[:position], length, *others[position:]), position


@lru_cache(maxsize=2**12)
def _chain(inputs: tuple[int, ...]) -> tuple[int, int, int]:
    """The least length that joining the modes in pairs reaches, and the pair to join first."""
    if len(inputs) == 1:
        return inputs[0], 0, 0
    pairs = combinations(range(len(inputs) if len(inputs) <= MAX_MODES_FOR_ALL_ORDERS else 2), 2)
    return min((_chain(_join(inputs, *pair)[0])[0], *pair) for pair in pairs)
