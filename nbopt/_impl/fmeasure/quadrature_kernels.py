"""The expected F of the top k of independent items, by quadrature of a Laplace transform.

With b = beta^2, F has the denominator D = k + b * (the number of true items). 1 / D is the integral of
``exp(-s D)`` over s > 0, and the expectation of ``exp(-s D)`` is a product over the items. At a node s, with
z = exp(-b s) and u = 1 - z::

    G    = product over all items of (1 - p u)
    T(k) = sum over the top k of p z / (1 - p u)
    f(k) = sum over the nodes of weight * exp(-k s) * G * T(k)

Every term is positive, so f has only the relative error of the quadrature, about 1e-15, and of rounding. This
method is nbopt's own. Ye, Chai, Lee and Chieu (ICML 2012) compute the same f in quadratic time.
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
_SPACING, _FIRST_NODE = 0.25, -3.5
_VECTOR_WIDTH = 8
# Where p u is below this, eight terms of the Taylor series of log(1 - p u) are exact to rounding, so eight
# power sums summarize all such items. A node contributes only while u * sum(p) is below about 50, so at most
# a few thousand items have to be multiplied in one by one.
_SERIES_RADIUS = 1 / 128
_SERIES_MIN_ITEMS = 48

# The rows of `Quadrature.table`. The first six describe the nodes, and the rest are scratch space.
NODE, WEIGHT, Z, _U, DECAY, _LOG_CUTOFF, _PRODUCT, _LOG, _SUM, _PART, _FACTOR, _N_ROWS = range(12)


class Quadrature(NamedTuple):
    b: float
    table: Floats
    power_sums: Floats


@jit.helper
def new_quadrature(n_items: int, beta: float) -> Quadrature:
    """Return a double-exponential quadrature rule for 1 / D that is accurate for up to `n_items` items.

    The nodes are ``s = exp(t - exp(-t)) / (n_items * (1 + b))``, for equally spaced t.
    """
    b = beta * beta
    scale = max(n_items, 1) * (1 + b)
    max_nodes = int((math.log(scale * (40 + math.log1p(40 * b))) - _FIRST_NODE) / _SPACING) + 3
    table = np.empty((_N_ROWS, (max_nodes + _VECTOR_WIDTH - 1) // _VECTOR_WIDTH * _VECTOR_WIDTH))
    for j in range(table.shape[1]):
        t = _FIRST_NODE + j * _SPACING
        exp_minus_t = math.exp(-t)
        s = math.exp(t - exp_minus_t) / scale
        table[NODE, j], table[WEIGHT, j] = s, (1 + b) * s * _SPACING * (1 + exp_minus_t)
        table[Z, j] = max(math.exp(-b * s), 1e-300)  # or p = 1 would give 0 / 0
        table[_U, j], table[DECAY, j] = -math.expm1(-b * s), math.exp(-s)
        table[_LOG_CUTOFF, j] = 36 + math.log1p(b * s) - s
    return Quadrature(b, table, np.empty(8))


@jit
def quadrature_table(n_items: int, beta: float) -> Floats:
    return new_quadrature(n_items, beta).table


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
def probability_all_false(p: Floats) -> float:
    """Return ``prod(1 - p)``."""
    total = part = 0.0
    for i in range(len(p)):
        part += math.log1p(-p[i])
        if i % BLOCK == 0:
            total, part = total + part, 0.0
    return math.exp(total + part)


@jit
def expected_f_of_prefixes(p: Floats, last: int, beta: float, zero_division: float) -> Floats:
    """The expected F of ``p[:k]`` for every k up to `last`."""
    f = np.empty(last + 1)
    f[0] = zero_division * probability_all_false(p) if zero_division else 0.0
    expected_f_range(new_quadrature(len(p), beta), p, blocked_sum(p), variable(1), last, f)
    return f


@jit.helper
def expected_f_range(
    quadrature: Quadrature, p: Floats, total: float, first: int, last: int, out: Floats
) -> None:
    """Write to ``out[k]`` the expected F of ``p[:k]``, for k from `first`, at least 1, to `last`.

    It is ``sum_j weight_j * exp(-k s_j) * G_j * T_j(k)``, over the nodes that are not negligible given
    `total`, the sum of `p`.
    """
    table, log_total = quadrature.table, math.log1p(total)
    n_nodes = 1
    while n_nodes < table.shape[1] and total * table[_U, n_nodes] - log_total <= table[_LOG_CUTOFF, n_nodes]:
        n_nodes += 1
    series_limit = _SERIES_RADIUS / table[_U, n_nodes - 1] if len(p) >= _SERIES_MIN_ITEMS else 0.0
    n_nodes = (n_nodes + _VECTOR_WIDTH - 1) // _VECTOR_WIDTH * _VECTOR_WIDTH
    for j in range(n_nodes):
        stay_rolled()
        table[_PRODUCT, j], table[_LOG, j], table[_SUM, j], table[_PART, j] = 1.0, 0.0, 0.0, 0.0
    for side in range(2):
        stay_rolled()
        _accumulate(
            quadrature, n_nodes, p[: first - 1] if side == 0 else p[first - 1 :], series_limit, side == 0
        )
    for start in range(first, last + 1, BLOCK):
        for j in range(n_nodes):
            log = table[_LOG, j] - start * table[NODE, j]
            table[_FACTOR, j] = table[WEIGHT, j] * table[_PRODUCT, j] * exp(log)
            table[_SUM, j] += table[_PART, j]
            table[_PART, j] = 0.0
        for k in range(start, min(start + BLOCK, last + 1)):
            p_i, f = p[k - 1], 0.0
            q_i = _complement(p_i)
            for j in range(n_nodes):
                part = table[_PART, j] + tilted_probability(p_i, q_i, table[Z, j])
                factor = table[_FACTOR, j]
                f += factor * (table[_SUM, j] + part)
                table[_PART, j] = part
                table[_FACTOR, j] = factor * table[DECAY, j] if factor > 1e-250 else 0.0  # no denormals
            out[k] = min(f, 1.0)


@jit.strict
def _complement(p_i: float) -> float:
    """Return 1 - p without fast-math, since reassociating ``(1 - p) + p z`` would lose z where p is 1."""
    return 1.0 - p_i


@jit.strict
def tilted_probability(p_i: float, q_i: float, z: float) -> float:
    """Return an item's term of T, ``p z / (1 - p + p z)``."""
    return p_i * z / (q_i + p_i * z)


@jit.helper
def _accumulate(quadrature: Quadrature, n_nodes: int, p: Floats, series_limit: float, in_top_k: bool) -> None:
    """Multiply items into G, and add them to T if `in_top_k`. Small ones enter through power sums."""
    table, power_sums = quadrature.table, quadrature.power_sums
    for m in range(8):
        power_sums[m] = 0.0
    for start in range(0, len(p), 4 * BLOCK):
        block = p[start : start + 4 * BLOCK]
        if series_limit == 0 or _add_power_sums(block, series_limit, power_sums):
            _accumulate_large(table, n_nodes, block, series_limit, in_top_k)
    if power_sums[0] > 0:
        for j in range(n_nodes):
            u, log, tilted_sum = table[_U, j], 0.0, 0.0
            for m in range(7, -1, -1):
                log, tilted_sum = log * u + power_sums[m] * (1 / (m + 1)), tilted_sum * u + power_sums[m]
            table[_LOG, j] -= u * log
            table[_SUM, j] += table[Z, j] * tilted_sum if in_top_k else 0.0


@jit.helper
def _add_power_sums(p: Floats, series_limit: float, power_sums: Floats) -> bool:
    """Add the first eight powers of the items up to `series_limit`. Return whether any item is larger."""
    s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
    n_large = 0
    for i in range(len(p)):
        n_large += p[i] > series_limit
        x = 0.0 if p[i] > series_limit else p[i]
        s1 += x
        x = x if x > 1e-30 else 0.0  # no denormals
        x2 = x * x
        x3, x4 = x2 * x, x2 * x2
        s2, s3, s4, s5 = s2 + x2, s3 + x3, s4 + x4, s5 + x4 * x
        s6, s7, s8 = s6 + x4 * x2, s7 + x4 * x3, s8 + x4 * x4
    sums = (s1, s2, s3, s4, s5, s6, s7, s8)
    for m in range(8):
        power_sums[m] += sums[m]
    return n_large > 0


@jit.strict
def _accumulate_large(table: Floats, n_nodes: int, p: Floats, series_limit: float, in_top_k: bool) -> None:
    for i in range(len(p)):
        p_i = p[i]
        if p_i > series_limit:
            for j in range(n_nodes):
                # Of the two forms of 1 - p u, one is accurate for small u and the other for small z.
                product, u = table[_PRODUCT, j], table[_U, j]
                by_z = product * ((1.0 - p_i) + p_i * table[Z, j])
                table[_PRODUCT, j] = product - product * (p_i * u) if u < 0.5 else by_z
            if in_top_k:
                for j in range(n_nodes):
                    table[_SUM, j] += tilted_probability(p_i, 1.0 - p_i, table[Z, j])
