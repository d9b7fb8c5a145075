"""The expected F of the top k of independent items, as an integral.

With b = beta^2, F has the denominator k + b * (the number of true items). One over it is the integral of
``exp(-s * denominator)`` over s > 0, and the expectation of that is a product over the items. At a node s,
with z = exp(-b s) and u = 1 - z::

    G    = product over all items of (1 - p u)
    T(k) = sum over the top k of p z / (1 - p u)
    f(k) = sum over the nodes of weight * exp(-k s) * G * T(k)

Every term is positive, so f has the relative error of the quadrature, about 1e-15, and of rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._numeric.exp import exp
from nbopt._types import Floats

LARGEST_BETA = 1e100
# Long sums are taken in blocks, so that their rounding error does not grow with the length.
BLOCK = 512
_SPACING, _FIRST = 0.25, -3.5
_VECTOR = 8
# Where p u is below this, eight terms of the series of log(1 - p u) are exact, and eight sums of powers
# stand for all such items. A node matters only while u * sum(p) is below about 50, so at most some
# thousands of items are ever left to be taken one by one.
_SMALL = 1 / 128
_SERIES_FROM = 48

# The rows of `Quadrature.table`. The first six describe the nodes, and the rest are scratch space.
_S, _WEIGHT, _Z, _U, _DECAY, _SLACK, _PRODUCT, _LOG, _SUM, _PART, _FACTOR, _N_ROWS = range(12)


class Quadrature(NamedTuple):
    b: float
    table: Floats
    powers: Floats


@jit.helper
def new_quadrature(n_items: int, beta: float) -> Quadrature:
    """A double-exponential rule that serves any set of at most `n_items`."""
    b = beta * beta
    scale = max(n_items, 1) * (1 + b)
    most = int((math.log(scale * (40 + math.log1p(40 * b))) - _FIRST) / _SPACING) + 3
    table = np.empty((_N_ROWS, (most + _VECTOR - 1) // _VECTOR * _VECTOR))
    for j in range(table.shape[1]):
        t = _FIRST + j * _SPACING
        bend = math.exp(-t)
        s = math.exp(t - bend) / scale
        table[_S, j], table[_WEIGHT, j] = s, (1 + b) * s * _SPACING * (1 + bend)
        table[_Z, j] = max(math.exp(-b * s), 1e-300)  # or p = 1 would give 0 / 0
        table[_U, j], table[_DECAY, j] = -math.expm1(-b * s), math.exp(-s)
        table[_SLACK, j] = 36 + math.log1p(b * s) - s
    return Quadrature(b, table, np.empty(8))


@jit.helper
def blocked_sum(values: Floats) -> float:
    total = 0.0
    for start in range(0, len(values), 4 * BLOCK):
        block, part = values[start : start + 4 * BLOCK], 0.0
        for i in range(len(block)):
            part += block[i]
        total += part
    return total


@jit.strict
def chance_of_none(p: Floats) -> float:
    total = part = 0.0
    for i in range(len(p)):
        part += math.log1p(-p[i])
        if i % BLOCK == 0:
            total, part = total + part, 0.0
    return math.exp(total + part)


@jit
def expected_f_of_sorted(p: Floats, beta: float, zero_division: float) -> Floats:
    """The expected F of ``p[:k]`` for every k."""
    f = np.empty(len(p) + 1)
    f[0] = zero_division * chance_of_none(p) if zero_division else 0.0
    sweep(new_quadrature(len(p), beta), p, blocked_sum(p), variable(1), len(p), f)
    return f


@jit.helper
def sweep(rule: Quadrature, p: Floats, total: float, first: int, last: int, out: Floats) -> None:
    """Write to ``out[k]`` the expected F of ``p[:k]``, for k from `first`, at least 1, to `last`.

    `total` is the sum of `p`.
    """
    table, allowance = rule.table, math.log1p(total)
    count = 1
    while count < table.shape[1] and total * table[_U, count] - allowance <= table[_SLACK, count]:
        count += 1
    cut = _SMALL / table[_U, count - 1] if len(p) >= _SERIES_FROM else 0.0
    count = (count + _VECTOR - 1) // _VECTOR * _VECTOR
    for j in range(count):
        stay_rolled()
        table[_PRODUCT, j], table[_LOG, j], table[_SUM, j], table[_PART, j] = 1.0, 0.0, 0.0, 0.0
    for side in range(2):
        stay_rolled()
        _absorb(rule, count, p[: first - 1] if side == 0 else p[first - 1 :], cut, side == 0)
    for start in range(first, last + 1, BLOCK):
        for j in range(count):
            log = table[_LOG, j] - start * table[_S, j]
            table[_FACTOR, j] = table[_WEIGHT, j] * table[_PRODUCT, j] * exp(log)
            table[_SUM, j] += table[_PART, j]
            table[_PART, j] = 0.0
        for k in range(start, min(start + BLOCK, last + 1)):
            chance, f = p[k - 1], 0.0
            against = _complement(chance)
            for j in range(count):
                part = table[_PART, j] + _share(chance, against, table[_Z, j])
                factor = table[_FACTOR, j]
                f += factor * (table[_SUM, j] + part)
                table[_PART, j] = part
                table[_FACTOR, j] = factor * table[_DECAY, j] if factor > 1e-250 else 0.0  # no denormals
            out[k] = min(f, 1.0)


@jit.strict
def _complement(chance: float) -> float:
    """Strict, since regrouping ``(1 - p) + p z`` would lose z where p is 1."""
    return 1.0 - chance


@jit.strict
def _share(chance: float, against: float, z: float) -> float:
    return chance * z / (against + chance * z)


@jit.helper
def _absorb(rule: Quadrature, count: int, p: Floats, cut: float, chosen: bool) -> None:
    """Take items into G, and into T if they are `chosen`. Those up to `cut` go by their powers."""
    table, powers = rule.table, rule.powers
    for m in range(8):
        powers[m] = 0.0
    for start in range(0, len(p), 4 * BLOCK):
        block = p[start : start + 4 * BLOCK]
        if cut == 0 or _add_powers(block, cut, powers):
            _absorb_large(table, count, block, cut, chosen)
    if powers[0] > 0:
        for j in range(count):
            u, log, share = table[_U, j], 0.0, 0.0
            for m in range(7, -1, -1):
                log, share = log * u + powers[m] * (1 / (m + 1)), share * u + powers[m]
            table[_LOG, j] -= u * log
            table[_SUM, j] += table[_Z, j] * share if chosen else 0.0


@jit.helper
def _add_powers(p: Floats, cut: float, powers: Floats) -> bool:
    """Add the first eight powers of the items up to `cut`, and say whether there are others."""
    s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
    n_large = 0
    for i in range(len(p)):
        n_large += p[i] > cut
        x = 0.0 if p[i] > cut else p[i]
        s1 += x
        x = x if x > 1e-30 else 0.0  # no denormals
        x2 = x * x
        x3, x4 = x2 * x, x2 * x2
        s2, s3, s4, s5 = s2 + x2, s3 + x3, s4 + x4, s5 + x4 * x
        s6, s7, s8 = s6 + x4 * x2, s7 + x4 * x3, s8 + x4 * x4
    sums = (s1, s2, s3, s4, s5, s6, s7, s8)
    for m in range(8):
        powers[m] += sums[m]
    return n_large > 0


@jit.strict
def _absorb_large(table: Floats, count: int, p: Floats, cut: float, chosen: bool) -> None:
    for i in range(len(p)):
        chance = p[i]
        if chance > cut:
            for j in range(count):
                # The first form keeps the digits of a small u, and the second those of a small z.
                product, u = table[_PRODUCT, j], table[_U, j]
                by_z = product * ((1.0 - chance) + chance * table[_Z, j])
                table[_PRODUCT, j] = product - product * (chance * u) if u < 0.5 else by_z
            if chosen:
                for j in range(count):
                    table[_SUM, j] += _share(chance, 1.0 - chance, table[_Z, j])
