"""Exact tails of a chunked array.

Each pass counts, for every column, the weight in each of some bins of floats, and the next pass divides the
bin that holds the tail's edge. That ends when the bin's values are few enough to fetch, or all equal.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.dask.arrays import Output, map_batch, rows_together
from nbopt._core.lazy import is_lazy
from nbopt._impl.cvar.dask.tails_kernels import histogram_pass
from nbopt._impl.cvar.tails import row_tails
from nbopt._numeric.selection import ROUNDING, upper_tail
from nbopt._types import Array, Floats

# A result with more entries stays lazy.
MOST_COMPUTED = 4096
# The bins of a pass, and the values that it may fetch, as powers of two: for one column, and for all.
COLUMN_BITS, TABLE_BITS = 16, 20


class RadixSearch(NamedTuple):
    """The open columns, whose edges are in ``2**n_bits`` bins of ``2**shift`` keys from their `lows` on."""

    columns: Array
    lows: Array
    shift: int
    n_bits: int
    unit: float


class Histogram(NamedTuple):
    """What `histogram_pass` finds in one column. `kept` is ``None`` if the values are too many."""

    bins: Floats
    kept: Floats | None
    least: float
    greatest: float
    above: float


def chunked_tails(losses: Any, axis: int, tail: float, weights: Any) -> tuple[Any, Any]:
    """Return the values at risk and the CVaRs, in the shape of `losses` without that axis."""
    shape = losses.shape[:axis] + losses.shape[axis + 1 :]
    if losses.size == 0:
        raise ValueError(f"losses is empty; its shape is {losses.shape}")
    if math.prod(shape) <= MOST_COMPUTED:
        edges, means = _select(np.moveaxis(losses, axis, 0), math.prod(shape), tail, weights)
        return edges.reshape(shape), means.reshape(shape)
    # A block holds the whole axis, so it can hold the weights too.
    function = partial(_tails_of_block, tail, weights.compute() if is_lazy(weights) else weights)
    edges, means = map_batch(function, [np.moveaxis(losses, axis, -1)], len(shape), [Output(float)] * 2)
    return edges, means


def _tails_of_block(tail: float, weights: Any, block: Array) -> tuple[Floats, Floats]:
    return row_tails(checks.real_array(block, "losses"), tail, weights)


def _select(table: Any, n_columns: int, tail: float, weights: Any) -> Floats:
    values, weights = rows_together("losses", table, {"sample_weight": weights})
    n_bits = min(COLUMN_BITS, TABLE_BITS - (n_columns - 1).bit_length())
    search = RadixSearch(np.arange(n_columns), np.zeros(n_columns, np.uint64), 64 - n_bits, n_bits, 1.0)
    out, masses_above, mass = np.empty((2, n_columns)), np.zeros(n_columns), 0.0
    while len(search.columns):
        found = values.map(partial(_histogram_chunk, search), weights).reduce(_merge)
        if found is None:
            raise ValueError("losses is empty")
        if not mass:
            total = found[0].bins.sum()
            if not 0 < total < np.inf:
                raise ValueError(f"sample_weight must have a positive and finite sum; got {total:g}")
            # Later passes weigh by a power of two near 1 / total, which is exact and lets no sum overflow.
            unit = 2.0 ** -max(math.frexp(total)[1], -1000)
            mass = max(tail * total * unit, 1e-300)
        rescale, still_open = unit / search.unit, {}
        for column, low, histogram in zip(search.columns, search.lows.tolist(), found, strict=True):
            bins = histogram.bins * rescale
            if histogram.kept is None and histogram.least < histogram.greatest:
                falling = np.flatnonzero(bins)[::-1]
                reached = np.cumsum(np.append(masses_above[column], bins[falling[:-1]]))
                edge = np.searchsorted(reached, mass * (1 + ROUNDING), "right") - 1
                masses_above[column] = reached[edge]
                still_open[column] = low + (int(falling[edge]) << search.shift)
            else:
                kept = (
                    np.array([[histogram.least, bins.sum()]])
                    if histogram.kept is None
                    else histogram.kept * [1, rescale]
                )
                out[:, column] = _finish(kept, masses_above[column], histogram.above, mass)
        step = min(n_bits, search.shift)
        lows = np.array(list(still_open.values()), np.uint64)
        search = RadixSearch(np.array(list(still_open)), lows, search.shift - step, step, unit)
    return out


def _finish(kept: Floats, mass_above: float, sum_above: float, mass: float) -> tuple[float, float]:
    """The values above the bins stand as one, at their mean."""
    if mass_above:
        kept = np.vstack(
            [kept, [max(sum_above / mass_above, np.nextafter(kept[:, 0].max(), np.inf)), mass_above]]
        )
    values, weights = kept.T.copy()
    return upper_tail(values, weights, mass)


def _histogram_chunk(search: RadixSearch, k: int, chunk: Any, given: Any) -> list[Histogram] | None:
    table = checks.real_array(chunk, "losses", allow_empty=True)
    weights = np.ones(1) if given is None else checks.chunk_weights(given, len(table))
    if not len(table):
        return None
    table, weights, found = table.reshape(len(table), -1), weights * search.unit, []
    for column, low in zip(search.columns, search.lows, strict=True):
        values = checks.read_only(np.ascontiguousarray(table[:, column]))
        bins, kept = np.zeros(2**search.n_bits), np.empty((2**search.n_bits, 2))
        count, *rest = histogram_pass(values.view(np.int64), values, weights, low, search.shift, bins, kept)
        found.append(Histogram(bins, kept[:count].copy() if count <= len(kept) else None, *rest))
    return found


def _merge(chunks: list[list[Histogram]]) -> list[Histogram]:
    merged = []
    for parts in zip(*chunks, strict=True):
        bins, kept, least, greatest, above = zip(*parts, strict=True)
        few = all(each is not None for each in kept) and sum(map(len, kept)) <= len(bins[0])
        merged.append(
            Histogram(
                np.sum(bins, 0), np.vstack(kept) if few else None, min(least), max(greatest), sum(above)
            )
        )
    return merged
