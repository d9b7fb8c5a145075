"""The starts of a stack of tensors on the device: making them, normalising them and thinning them out.

As on the CPU, `work` has shape (n_tensors, n_rows, n_starts). Its first rows hold the conjugates of the
modes' vectors, end to end.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.launch import Kernel, device
from nbopt._compiler.cuda.memory import DeviceArray, download, empty, total, upload
from nbopt._impl.tensor.start_kernels import HOSVD_STEPS
from nbopt._types import Array, Floats

# An update is a group of modes, 0, 1 or 2, or else this: the last mode alone.
LAST_MODE = 3


class Stack(NamedTuple):
    """Flat tensors of `size` entries. Each is seen times its scale, which keeps it in range."""

    values: DeviceArray
    scales: DeviceArray
    size: int


class Progress(NamedTuple):
    """For each tensor and start: the value after its last sweep, and whether that rose by at most `tol`."""

    values: DeviceArray
    converged: DeviceArray
    tol: Any


@device
def entry_of(stack: Stack, tensor: int, index: int) -> Any:
    return stack.values[np.uint64(tensor * stack.size + index)] * stack.scales[tensor]


@device
def square(value: Any) -> Any:
    return value.real * value.real + value.imag * value.imag


@device
def normalise(source: DeviceArray, out: DeviceArray, n: int, salt: int) -> Any:
    """Write the conjugate unit vector, and return the length. A zero vector is drawn afresh."""
    length = square(source[0])
    for i in range(1, n):
        length += square(source[i])
    squares = length
    if length == 0:
        for i in range(n):
            draw = (7919 * i + 104729 * salt) % 1021
            source[i] = np.float32(2 * (draw * draw % 1021) - 1021)
            squares += square(source[i])
    scale = math.sqrt(squares) / squares  # a literal 1 would be float64
    for i in range(n):
        out[i] = source[i].conjugate() * scale
    return math.sqrt(length)


def measure(stack: Stack) -> tuple[Floats, Floats, Array]:
    """Each tensor's largest real or imaginary part, its norm, and the place of its largest entry."""
    n_tensors = len(stack.scales)
    n_lanes = _count_parts(n_tensors, stack.size, 4 * geometry.current.lanes)
    out = empty((4, n_tensors, n_lanes))
    _measure.over(n_tensors * n_lanes, stack, out)
    peaks, squares, largest, places = download(out)
    first = np.where(largest < largest.max(axis=1, keepdims=True), np.inf, places).min(axis=1)
    return peaks.max(axis=1), np.sqrt(squares.sum(axis=1)), first.astype(np.int64)


@Kernel
def _measure(n_items: int, stack: Stack, out: DeviceArray) -> None:
    n_lanes = out.shape[2]
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        tensor, lane = item // n_lanes, item % n_lanes
        peak, squares, largest, place = 0.0, 0.0, 0.0, lane
        for index in range(lane, stack.size, n_lanes):
            value = np.complex128(stack.values[tensor * stack.size + index])
            for part in (abs(value.real), abs(value.imag)):
                if part > peak or part != part:
                    peak = part
            size = square(value * stack.scales[tensor]) if math.isfinite(peak) else 0.0
            squares += size
            if size > largest:
                largest, place = size, index
        for field, found in enumerate((peak, squares, largest, float(place))):
            out[field, tensor, lane] = found


def default_starts(stack: Stack, shape: tuple[int, ...], drawn: Array, largest: Array) -> DeviceArray:
    """The drawn starts, with the HOSVD and each tensor's largest entry in place of the first two."""
    (n_starts, length), n_tensors, dtype = drawn.shape, len(largest), stack.values.dtype
    work, rows = empty((n_tensors, length, n_starts), dtype), np.cumsum([0, *shape]).tolist()
    hot_rows = upload(np.column_stack(np.unravel_index(largest, shape)) + rows[:-1], np.int64)
    _spread.over(n_tensors * n_starts, upload(drawn.conj().T, dtype), hot_rows, work)
    for mode, n in enumerate(shape):
        width, n_fibres = math.prod(shape[mode + 1 :]), stack.size // n
        n_parts = _count_parts(n_tensors * n, n_fibres, min(4 * geometry.current.lanes, 2048 * n))
        fibres, parts = empty((n_tensors, n_fibres), dtype), empty((n_parts, n_tensors * n), dtype)
        for _ in range(HOSVD_STEPS):
            _contract_fibres.over(fibres.size, stack, n, width, work, rows[mode], fibres)
            _combine_fibres.over(parts.size, stack, n, width, fibres, parts)
            _adopt.over(n_tensors, total(parts), n, work, rows[mode])
    return work


def _count_parts(n_sums: int, length: int, n_threads: int) -> int:
    """Into how many parts to cut each sum, so that about so many threads have work."""
    return max(min(n_threads // n_sums, length // 16), 1)


@Kernel
def _spread(n_items: int, drawn: DeviceArray, hot_rows: DeviceArray, work: DeviceArray) -> None:
    n_starts = work.shape[2]
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        tensor, start = item // n_starts, item % n_starts
        for row in range(len(drawn)):
            work[tensor, row, start] = drawn[row, start] * np.float32(start >= 2)
        for mode in range(hot_rows.shape[1] if start < 2 else 0):
            work[tensor, hot_rows[tensor, mode], start] = 1


@Kernel
def _contract_fibres(
    n_items: int, stack: Stack, n: int, width: int, work: DeviceArray, row: int, out: DeviceArray
) -> None:
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        tensor, fibre = item // out.shape[1], item % out.shape[1]
        first = fibre // width * n * width + fibre % width
        partial = work[tensor, row, 0] * entry_of(stack, tensor, first)
        for i in range(1, n):
            partial += work[tensor, row + i, 0] * entry_of(stack, tensor, first + i * width)
        out[tensor, fibre] = partial.conjugate()


@Kernel
def _combine_fibres(
    n_items: int, stack: Stack, n: int, width: int, fibres: DeviceArray, out: DeviceArray
) -> None:
    n_parts, n_sums = out.shape
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        # Neighbouring threads read neighbouring entries.
        part, place = (item // n_sums, item % n_sums) if width == 1 else (item % n_parts, item // n_parts)
        tensor, i = place // n, place % n
        partial = fibres[tensor, 0] * np.float32(0)
        for fibre in range(part, fibres.shape[1], n_parts):
            index = (fibre // width * n + i) * width + fibre % width
            partial += fibres[tensor, fibre] * entry_of(stack, tensor, index)
        out[part, place] = partial


@Kernel
def _adopt(n_tensors: int, sums: DeviceArray, n: int, work: DeviceArray, row: int) -> None:
    for tensor in range(cuda.grid(1), n_tensors, cuda.gridsize(1)):
        normalise(sums[tensor * n :], work[tensor, row:, 0], n, 0)


def keep_best(work: DeviceArray, values: DeviceArray, length: int, out: DeviceArray) -> None:
    """Copy the vectors of the best starts to `out`, best first, as many as it holds."""
    _keep_best.over(values.size, work, values, length, out)


@Kernel
def _keep_best(n_items: int, work: DeviceArray, values: DeviceArray, length: int, out: DeviceArray) -> None:
    n_starts = values.shape[1]
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        tensor, start = item // n_starts, item % n_starts
        own, rank = values[tensor, start], 0
        for other in range(n_starts):
            if values[tensor, other] > own or (values[tensor, other] == own and other < start):
                rank += 1
        for row in range(length if rank < out.shape[2] else 0):
            out[tensor, row, rank] = work[tensor, row, start]


@device
def note(progress: Progress, tensor: int, start: int, value: Any) -> bool:
    settled = value - progress.values[tensor, start] <= progress.tol * value
    progress.values[tensor, start], progress.converged[tensor, start] = value, settled
    return settled


def renormalise(work: DeviceArray, rows: list[int]) -> None:
    """Make unit vectors of those that were rounded to single precision."""
    for row, end in pairwise(rows):
        _renormalise.over(work.shape[0] * work.shape[2], work, row, end - row)


@Kernel
def _renormalise(n_items: int, work: DeviceArray, row: int, n: int) -> None:
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        vector = work[item // work.shape[2], row:, item % work.shape[2]]
        for _ in range(2):  # each conjugates
            normalise(vector, vector, n, 0)
