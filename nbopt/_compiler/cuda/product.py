"""The tiled matrix product that every heavy kernel is made of."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from nbopt._compiler.cuda.geometry import Tile
from nbopt._compiler.cuda.launch import ALIGNMENT, Routine, barrier, device, thread_index, unsigned

# The compiler keeps a load behind any store that might alias it, so so many are made before the first store.
LOADS_IN_FLIGHT = 16


class Factor(NamedTuple):
    """How to read one side of a product, whose entries must be finite.

    Its memory runs either `along_k`, the index that is summed, or along its other index. Neighbouring
    threads take neighbouring values of that *near* index, which coalesces their reads. Each calls
    ``hold(operands, near)`` once, and then ``read(operands, held, far)`` for many values of the other.
    Both are only given indices in range.
    """

    hold: Routine
    read: Routine
    along_k: bool


@device
def just_the_index(operands: Any, near: int) -> int:
    return near


def tiled_product(
    threads: int,
    tile: Tile,
    dtype: type,
    left: Factor,
    right: Factor,
    store: Routine,
    initial: Routine | None = None,
) -> Routine:
    """Return a routine with which a block computes one tile, for ``store(operands, i, j, total)``.

    A sum starts from ``initial(operands, i, j)``, or from 0. A `store` that loaded what it adds to would wait
    for memory once for each entry.
    """
    initial = initial or _zero(dtype)
    across, n_rows, n_columns, height, width = *tile[:3], tile.height(threads), tile.width
    depth, down = max(tile.depth // np.dtype(dtype).itemsize, 1), threads // across
    # A thread's entries come in runs of four, which one instruction reads. The pad staggers the banks.
    row_run, column_run = min(n_rows, 4), min(n_columns, 4)
    left_pitch, right_pitch = height + row_run, width + column_run
    fill_left = _filler(threads, height, depth, dtype, left, padded=False)
    fill_right = _filler(threads, width, depth, dtype, right, padded=True)

    @device
    def product(operands: Any, top: int, bottom: int, first: int, last: int, start: int, stop: int) -> None:
        """Rows from `top` and columns from `first`, short of `bottom` and `last`, over k in start:stop.

        All threads of a block must call it alike. Its stores come after its last barrier.
        """
        a = cuda.shared.array((depth, left_pitch), dtype, ALIGNMENT)
        b = cuda.shared.array((depth, right_pitch), dtype, ALIGNMENT)
        sums = cuda.local.array((n_rows, n_columns), dtype)
        row, column = thread_index() // across * row_run, thread_index() % across * column_run
        for i in range(n_rows):
            for j in range(n_columns):
                m, n = top + row + _place(i, row_run, down), first + column + _place(j, column_run, across)
                sums[i, j] = initial(operands, m, n) if m < bottom and n < last else dtype(0)
        for front in range(start, stop, depth):
            fill_left(operands, a, top, bottom, front, stop)
            fill_right(operands, b, first, last, front, stop)
            barrier()
            for k in range(depth):
                for i in range(n_rows):
                    entry = a[unsigned(k), unsigned(row + _place(i, row_run, down))]
                    for j in range(n_columns):
                        sums[i, j] += entry * b[unsigned(k), unsigned(column + _place(j, column_run, across))]
            barrier()
        for i in range(n_rows):
            for j in range(n_columns):
                m, n = top + row + _place(i, row_run, down), first + column + _place(j, column_run, across)
                if m < bottom and n < last:
                    store(operands, m, n, sums[i, j])

    return product


def _zero(dtype: type) -> Routine:
    return device(lambda operands, i, j: dtype(0))


@device
def _place(index: int, run: int, n_threads: int) -> int:
    return index // run * run * n_threads + index % run


def _filler(threads: int, length: int, depth: int, dtype: type, factor: Factor, *, padded: bool) -> Routine:
    """Past an edge the last entry is read again, which needs no branch. A `padded` factor is 0 past k's."""
    hold, read, along_k = factor
    n_near, n_far = (depth, length) if along_k else (length, depth)
    side_by_side = math.gcd(n_near, threads)
    apart = threads // side_by_side
    near_turns, far_turns, ragged = n_near // side_by_side, -(-n_far // apart), n_far % apart != 0
    in_flight = math.gcd(far_turns, LOADS_IN_FLIGHT)

    @device
    def fill(operands: Any, out: Any, first: int, last: int, front: int, stop: int) -> None:
        last_i, last_k = np.uint32(min(last - first, length) - 1), np.uint32(min(stop - front, depth) - 1)
        near_first, far_first = (front, first) if along_k else (first, front)
        last_near, last_far = (last_k, last_i) if along_k else (last_i, last_k)
        loaded = cuda.local.array(in_flight, dtype)
        for near_turn in range(near_turns):
            near = thread_index() % side_by_side + near_turn * side_by_side
            held = hold(operands, near_first + np.int64(min(np.uint32(near), last_near)))
            for far_turn in range(0, far_turns, in_flight):
                nearest = thread_index() // side_by_side + far_turn * apart
                for n in range(in_flight):
                    clamped = np.int64(min(np.uint32(nearest + n * apart), last_far))
                    loaded[n] = read(operands, held, far_first + clamped)
                for n in range(in_flight):
                    far = nearest + n * apart
                    k, i = (near, far) if along_k else (far, near)
                    if not ragged or far < n_far:
                        beyond = padded and np.uint32(k) > last_k
                        out[unsigned(k), unsigned(i)] = dtype(0) if beyond else loaded[n]

    return fill
