"""The lean pipeline emits indexing, ranges and some built-ins itself. Numba's own pipeline is the oracle."""

import sys

import numba
import numpy as np
import pytest

from nbopt._compiler.jit import jit
from nbopt._compiler.options import OPTIONS


def assert_as_in_numba(function, *calls):
    ours, numbas = jit(function), numba.njit(function, **OPTIONS)
    for args in calls:
        found, expected = ours(*args), numbas(*args)
        assert ours.nopython_signatures[-1].return_type == numbas.nopython_signatures[-1].return_type
        np.testing.assert_equal(found, expected)


def test_the_lean_pipeline_is_in_use():
    kernel = jit(lambda x: x + 1)
    kernel(1)
    assert type(kernel.overloads[kernel.signatures[0]].library).__name__ == "KernelLibrary"


def test_indices_count_from_either_end_in_every_layout():
    def corners(table, i, j):
        out = np.zeros((2, 2), table.dtype)
        out[0, -1], out[-1, 0] = table[i, j], table[-1, 0]
        out[np.uint8(1), np.uint64(1)] = table[i][j]
        return out, len(table), table.shape[1]

    table = np.arange(24.0).reshape(4, 6)
    tables = table, np.asfortranarray(table), table[::-1, ::2], table > 9
    assert_as_in_numba(corners, *((each, i, np.int32(-2)) for each in tables for i in (1, -3)))


def test_ranges_visit_the_same_numbers_and_leave_the_same_last_one():
    def visited(start, stop):
        total, last, either = 0, -99, range(stop) if start else range(stop, 0, -2)
        for last in range(start, stop):
            for j in range(last):
                if j == 3:
                    break
                total += j
        for j in either:
            total = 3 * total + j
        return total, last

    assert_as_in_numba(visited, (0, 7), (-3, 6), (5, 5), (6, 2), (np.int32(1), np.int32(4)))


def test_extremes_powers_and_int_keep_their_types_and_their_way_with_nan():
    def scalars(a, b):
        return max(a, b), min(a, b), max(b, 1, a), a**2, b**3, a**4, int(min(3, a))

    assert_as_in_numba(
        scalars, (2.5, np.nan), (np.nan, -1.5), (np.float32(2), np.float32(3)), (np.int32(-3), 2)
    )


def test_a_flat_view_shares_its_memory_and_counts_its_reference():
    flatten, table = jit(lambda table: table[1:].ravel()), np.arange(6.0).reshape(3, 2)
    before = sys.getrefcount(table)
    flat = flatten(table)
    assert (flat.tolist(), np.shares_memory(flat, table)) == ([2, 3, 4, 5], True)
    del flat
    assert sys.getrefcount(table) == before
    assert flatten(np.asfortranarray(table)).tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(("side", "error"), [(-1, ValueError), (2**40, ValueError), (2**28, MemoryError)])
def test_an_impossible_allocation_raises(side, error):
    with pytest.raises(error):
        jit(lambda side: np.zeros((side, side), dtype=np.int32))(side)
