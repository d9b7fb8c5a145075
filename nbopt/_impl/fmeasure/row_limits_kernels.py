"""Block coordinate ascent on the expected macro F, with a row's labels as the block.

The scheme is that of Schultheis, Wydmuch, Kotlowski, Babbar and Dembczynski (NeurIPS 2023), who put the
expected counts into F. Here each label's expected F is exact, in the form of `quadrature_kernels`:
``sum(weight * exp(-size * s) * G * T)``, where T sums ``r(p) = p z / (1 - p + p z)`` over its predicted rows.
Since ``r(p) <= p (z + p (1 - z))``, most entries are ruled out without the sum over the nodes.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._impl.fmeasure.decisions_kernels import DecodeSettings
from nbopt._impl.fmeasure.quadrature_kernels import DECAY, NODE, WEIGHT, Z, tilted_probability
from nbopt._numeric.csr import Csr
from nbopt._numeric.exp import exp
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices

# The rows of `Ascent.summary`. Adding an entry gains at most ``p * (linear + p * quadratic) - dilution``.
VALUE, ALL_FALSE, _LINEAR, _QUADRATIC, _DILUTION, N_SUMMARY_ROWS = range(6)
# A label gives way only to one that is better by this much, so that rounding cannot cause a cycle.
_MIN_GAIN = 1e-13


class Ascent(NamedTuple):
    """For each label and node: G, T, and ``weight * G * exp(-max(size - 1, 0) * s)``."""

    nodes: Floats
    products: Floats
    sums: Floats
    factors: Floats
    sizes: Indices
    summary: Floats


@jit
def enter_rows(ascent: Ascent, p: Csr, selected: Array, first: int, last: int) -> None:
    """Multiply some rows into G, and add their selected entries to T."""
    z = ascent.nodes[Z]
    for e in range(p.starts[first], p.starts[last]):
        k, p_e = p.columns[e], p.values[e]
        if p_e > 0:
            _multiply(ascent.products[k], z, p_e)
            ascent.summary[ALL_FALSE, k] *= 1 - p_e
        if selected[e]:
            _add_entry(ascent, k, p_e, 1)


@jit.strict
def _multiply(products: Floats, z: Floats, p: float) -> None:
    for j in range(len(products)):
        product = products[j] * ((1.0 - p) + p * z[j])
        products[j] = product if product > 1e-250 else 0.0  # no denormals


@jit.strict
def _add_entry(ascent: Ascent, k: int, p: float, sign: int) -> None:
    ascent.sizes[k] += sign
    for j in range(ascent.sums.shape[1]):
        total = ascent.sums[k, j] + sign * tilted_probability(p, 1.0 - p, ascent.nodes[Z, j])
        ascent.sums[k, j] = total if ascent.sizes[k] else 0.0


@jit
def summarize(ascent: Ascent, first: int, last: int, zero_division: float) -> None:
    """Bring the factors and summaries of some labels up to date with their sizes and T."""
    nodes, summary = ascent.nodes, ascent.summary
    for k in range(first, last):
        size, value, diluted, linear, total = ascent.sizes[k], 0.0, 0.0, 0.0, 0.0
        for j in range(nodes.shape[1]):
            factor = nodes[WEIGHT, j] * ascent.products[k, j] * exp(-max(size - 1, 0) * nodes[NODE, j])
            ascent.factors[k, j] = factor
            now = factor * nodes[DECAY, j] if size else factor
            then = now * nodes[DECAY, j]
            value, diluted = value + now * ascent.sums[k, j], diluted + then * ascent.sums[k, j]
            linear, total = linear + then * nodes[Z, j], total + then
        summary[VALUE, k] = value if size else zero_division * summary[ALL_FALSE, k]
        summary[_LINEAR, k], summary[_QUADRATIC, k] = linear, total - linear
        summary[_DILUTION, k] = summary[VALUE, k] - diluted


@jit.helper
def _gain(ascent: Ascent, k: int, p: float, is_selected: bool, zero_division: float) -> float:
    """The label's expected F with this entry, less that without it."""
    nodes, size, total = ascent.nodes, ascent.sizes[k], 0.0
    if is_selected and size == 1:
        return ascent.summary[VALUE, k] - zero_division * ascent.summary[ALL_FALSE, k]
    for j in range(nodes.shape[1]):
        term, decay = tilted_probability(p, 1.0 - p, nodes[Z, j]), nodes[DECAY, j]
        added = term * decay * (decay if size else 1.0)
        total += ascent.factors[k, j] * (ascent.sums[k, j] - term if is_selected else added)
    return ascent.summary[VALUE, k] - total if is_selected else total - ascent.summary[_DILUTION, k]


@jit
def ascend(ascent: Ascent, p: Csr, selected: Array, first: int, last: int, settings: DecodeSettings) -> int:
    """Give each of some rows its best labels within the limits, in turn. Count the entries that change."""
    summary, n_changes, zero_division = ascent.summary, 0, settings.zero_division
    losses, entries = np.empty(len(ascent.sizes)), np.empty(len(ascent.sizes), np.int64)
    for i in range(first, last):
        count, worst = 0, np.inf
        for e in range(p.starts[i], p.starts[i + 1]):
            if selected[np.uint64(e)]:
                gain = _gain(ascent, p.columns[e], p.values[e], selected[e], zero_division) + _MIN_GAIN
                losses[count], entries[count], worst = -gain, e, min(worst, gain)
                count += 1
        cutoff = worst if count >= settings.max_labels else min(worst, 0.0)
        cutoff = -np.inf if count < settings.min_labels else cutoff
        for e in range(p.starts[i], p.starts[i + 1]):
            k, p_e = np.uint64(p.columns[np.uint64(e)]), p.values[np.uint64(e)]
            bound = p_e * (summary[_LINEAR, k] + p_e * summary[_QUADRATIC, k]) - summary[_DILUTION, k]
            if bound > cutoff and not selected[e]:
                gain = _gain(ascent, p.columns[e], p_e, selected[e], zero_division)
                losses[count], entries[count] = -gain, e
                count += gain > cutoff
        sort_pairs(losses, entries, count)
        for rank in range(count):
            stay_rolled()
            e = entries[rank]
            wanted = rank < settings.min_labels or (rank < settings.max_labels and losses[rank] < 0)
            if wanted != selected[e]:
                selected[e] = wanted
                _add_entry(ascent, p.columns[e], p.values[e], 1 if wanted else -1)
                summarize(ascent, p.columns[e], p.columns[e] + 1, zero_division)
                n_changes += 1
    return n_changes
