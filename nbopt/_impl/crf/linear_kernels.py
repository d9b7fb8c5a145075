"""From attributes to label scores, and from marginals back to the gradient.

An attribute with many weights has a whole row of a table. For the others, each use of each weight is an
entry of one flat list. Neither form has a short loop of unknown length, and both serve either direction.
Indices are unsigned, and an empty array of values stands for ones.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.simd import LANES, add, load, spread, store, times
from nbopt._numeric.csr import Csr
from nbopt._numeric.vectors import block_range, fill
from nbopt._types import Array, Floats, Indices


class Layout(NamedTuple):
    """Attribute a has row ``dense_row[a]`` of the table, or if that is -1, ``n_listed[a]`` single weights.

    Those begin at ``starts[a]``. Weight j is for the score column ``columns[j]``.
    """

    starts: Indices
    columns: Array
    dense_row: Array
    n_listed: Array


class Listed(NamedTuple):
    """Entry e joins the weight ``weights[e]`` to the flat score ``places[e]``."""

    weights: Array
    places: Array
    values: Floats


@jit
def split_rows(rows: Csr, layout: Layout, width: int) -> tuple[Csr, Listed]:
    """Part the entries into rows over the table and the flat list."""
    starts, indices, values = rows
    n_dense = n_listed = longest = 0
    for t in range(len(starts) - 1):
        longest = max(longest, starts[t + 1] - starts[t])
    for attribute in indices:
        n_dense += layout.dense_row[attribute] >= 0
        n_listed += layout.n_listed[attribute]
    weighted = len(values) > 0
    own_starts, own_indices = np.empty(len(starts), np.int64), np.empty(n_dense + 1, np.uint32)
    weights, places = np.empty(n_listed, np.uint32), np.empty(n_listed, np.uint64)
    own_values, listed_values = np.empty(n_dense * weighted + 1), np.empty(n_listed * weighted)
    rare = np.empty(longest, np.uint64)
    own_starts[0] = n_dense = n_listed = 0
    for t in range(len(starts) - 1):
        n_rare = 0
        # Which kind comes next cannot be predicted, so each entry is written to both and kept in one.
        for entry in range(np.uint64(starts[t]), np.uint64(starts[t + 1])):
            row = layout.dense_row[indices[entry]]
            own_indices[n_dense], rare[n_rare] = row, entry
            if weighted:
                own_values[n_dense] = values[entry]
            n_dense, n_rare = n_dense + (row >= 0), n_rare + (row < 0)
        own_starts[t + 1] = n_dense
        for r in range(n_rare):
            attribute = indices[rare[r]]
            for j in range(np.uint64(layout.starts[attribute]), np.uint64(layout.starts[attribute + 1])):
                weights[n_listed], places[n_listed] = j, t * width + layout.columns[j]
                if weighted:
                    listed_values[n_listed] = values[rare[r]]
                n_listed += 1
    return Csr(own_starts, own_indices[:-1], own_values[:-1]), Listed(weights, places, listed_values)


@jit
def product_block(block: int, cuts: Indices, rows: Csr, table: Floats, out: Floats) -> None:
    """Set ``out = rows @ table`` on the rows ``cuts[block]:cuts[block + 1]``."""
    starts, indices, values = rows
    width, weighted = out.shape[1], len(values) > 0
    for row in range(cuts[block], cuts[block + 1]):
        first, last, k = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0
        while k + 3 * LANES <= width:
            a = b = c = spread(0.0)
            for entry in range(first, last):
                j, value = np.int64(indices[entry]) * width + k, spread(values[entry] if weighted else 1.0)
                a = add(a, times(value, load(table, j)))
                b = add(b, times(value, load(table, j + LANES)))
                c = add(c, times(value, load(table, j + 2 * LANES)))
            store(out, row * width + k, a)
            store(out, row * width + k + LANES, b)
            store(out, row * width + k + 2 * LANES, c)
            k += 3 * LANES
        while k < width:
            a = spread(0.0)
            for entry in range(first, last):
                j, value = np.int64(indices[entry]) * width + k, spread(values[entry] if weighted else 1.0)
                a = add(a, times(value, load(table, j)))
            store(out, row * width + k, a)
            k += LANES


@jit
def add_listed(listed: Listed, weights: Floats, scores: Floats, to_scores: bool) -> None:
    """Add the weights to the flat scores, or the other way round."""
    own, places, values = listed
    for entry in range(len(own)):
        value = values[entry] if len(values) else 1.0
        if to_scores:
            scores[places[entry]] += value * weights[own[entry]]
        else:
            weights[own[entry]] += value * scores[places[entry]]


@jit
def regroup_block(block: int, n_blocks: int, pairs: Array, table: Floats, out: Floats) -> None:
    """On a block of rows, set column k of `out` to the sum of `table`'s columns j over the `pairs` (j, k)."""
    first, last = block_range(block, n_blocks, len(table))
    for start in range(first, last, 16):  # rows go innermost, since one row's sums wait for each other
        stop = min(start + 16, last)
        fill(out[start:stop].ravel(), 0.0)
        for pair in range(len(pairs)):
            j, k = pairs[pair, 0], pairs[pair, 1]
            for row in range(np.uint64(start), np.uint64(stop)):
                out[row, k] += table[row, j]
