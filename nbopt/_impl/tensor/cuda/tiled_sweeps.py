"""Power sweeps on large tensors, by the scheme of `nbopt._impl.tensor.sweeps_kernels`.

A tiled product contracts one group of modes for all starts, and leaves each a matrix that serves the
updates of both other groups. The small steps in between have a thread for each entry and start.
"""

from typing import Any

import numpy as np
from numba import cuda

from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.geometry import Geometry, Tile
from nbopt._compiler.cuda.launch import Kernel, Routine, device, memory_bound, unsigned
from nbopt._compiler.cuda.memory import DeviceArray
from nbopt._compiler.cuda.product import Factor, just_the_index, tiled_product
from nbopt._impl.tensor.cuda.start_kernels import LAST_MODE, Progress, Stack, normalise, note
from nbopt._impl.tensor.sweeps_kernels import Layout


class TiledSweeps:
    def __init__(self, stack: Stack, layout: Layout, work: DeviceArray, progress: Progress) -> None:
        self.stack, self.work, self.progress = stack, work, progress
        self.shape, self.groups, self.sizes, self.rows, self.products = (part.tolist() for part in layout[:5])
        self.gradient, self.matrix = layout.gradient, layout.matrix
        self.n_lanes, self.summed, self.salt = work.shape[0] * work.shape[2], -1, 0
        for group in range(3):
            self._multiply_out(group)

    def run(self, updates: list[int], n_sweeps: int, stop_early: bool) -> None:
        """Update these groups in turn, so many times over. No start stops before the others."""
        for _ in range(n_sweeps):
            for turn, update in enumerate(updates):
                self._update(min(update, 2), update != LAST_MODE, turn == len(updates) - 1)

    def _update(self, group: int, whole: bool, ends_sweep: bool) -> None:
        if self.summed in (-1, group):
            self.summed = (group + 2) % 3
            self._contract()
        other, gradient, rest = 3 - group - self.summed, self.gradient, self.sizes[group]
        strides = (self.sizes[other], 1) if group < other else (1, rest)
        self._reduce(
            self.matrix, strides, self.products[self.groups[other]], self.sizes[other], gradient, rest
        )
        last = self.groups[group + 1] - 1
        for mode in range(self.groups[group], last):
            n, row = self.shape[mode], self.rows[mode]
            rest //= n
            if whole:
                self._reduce(gradient, (rest, 1), self.products[mode + 1], rest, row, n)
                self._settle(row, mode, False)
            self._reduce(gradient, (1, rest), row, n, gradient, rest)
        self._settle(gradient, last, ends_sweep)
        self._multiply_out(group)

    def _contract(self) -> None:
        shape, (n_tensors, _, n_starts), dtype = geometry.current, self.work.shape, self.work.dtype
        n, width = self.sizes[self.summed], int(np.prod(self.sizes[self.summed + 1 :]))
        few = n_starts <= 2 * shape.narrow.width
        tile = _tile(shape, dtype.type, few)
        n_tiles = (
            n_tensors * -(-self.stack.size // n // tile.height(shape.threads)) * -(-n_starts // tile.width)
        )
        vector = self.products[self.groups[self.summed]]
        kernel = _contract(dtype.type, few, width == 1)
        kernel.on_blocks(min(n_tiles, 2**30), n_tiles, self.stack, n, width, self.work, vector, self.matrix)

    def _reduce(
        self, matrix: int, strides: tuple[int, int], vector: int, n: int, out: int, n_out: int
    ) -> None:
        _reduce.over(self.n_lanes * n_out, self.work, matrix, *strides, vector, n, out, n_out)

    def _settle(self, source: int, mode: int, ends_sweep: bool) -> None:
        self.salt += 1
        place = source, self.rows[mode], self.shape[mode]
        _settle.over(self.n_lanes, self.work, *place, self.salt, ends_sweep, self.progress)

    def _multiply_out(self, group: int) -> None:
        """Renew the Kronecker products of a group's vectors."""
        rest = 1
        for mode in range(self.groups[group + 1] - 2, self.groups[group] - 1, -1):
            rest *= self.shape[mode + 1]
            size = self.shape[mode] * rest
            rows = self.rows[mode], self.products[mode + 1], self.products[mode]
            _kronecker.over(self.n_lanes * size, self.work, *rows, rest, size)


def _tile(shape: Geometry, dtype: type, few_starts: bool) -> Tile:
    """The widest that the registers hold."""
    return (
        shape.narrow
        if few_starts
        else {4: shape.widest, 8: shape.broad, 16: shape.narrow}[np.dtype(dtype).itemsize]
    )


@memory_bound
def _contract(shape: Geometry, dtype: type, few_starts: bool, last_axis: bool) -> Routine:
    tile = _tile(shape, dtype, few_starts)
    height, n_columns = tile.height(shape.threads), tile.width

    # The operands: one tensor, its scale, the summed axis's length and stride, the vectors and the result.
    @device
    def hold(operands: Any, near: int) -> int:
        n, width = operands[2:4]
        return near if last_axis else near // width * n * width + near % width

    @device
    def entry(operands: Any, offset: int, far: int) -> Any:
        stride = operands[2] if last_axis else operands[3]
        return operands[0][unsigned(offset + far * stride)] * operands[1]

    @device
    def weight(operands: Any, start: int, k: int) -> Any:
        return operands[4][unsigned(k), unsigned(start)]

    @device
    def store(operands: Any, i: int, start: int, value: Any) -> None:
        operands[5][unsigned(i), unsigned(start)] = value

    left, right = Factor(hold, entry, last_axis), Factor(just_the_index, weight, False)
    product = tiled_product(shape.threads, tile, dtype, left, right, store)

    def contract(
        n_tiles: int, stack: Stack, n: int, width: int, work: DeviceArray, vector: int, out: int
    ) -> None:
        """Sum out the middle axis of (n_slabs, n, width). Neighbouring blocks read the same rows."""
        n_rows, n_starts = stack.size // n, work.shape[2]
        across, down = (n_starts + n_columns - 1) // n_columns, (n_rows + height - 1) // height
        for job in range(cuda.blockIdx.x, n_tiles, cuda.gridDim.x):
            tensor = job // across // down
            top = job // across % down * height
            first = job % across * n_columns
            x, own = stack.values[tensor * stack.size :], work[tensor]
            operands = x, stack.scales[tensor], n, width, own[vector:], own[out:]
            product(operands, top, n_rows, first, n_starts, 0, n)

    return contract


@device
def _locate(item: int, n_rows: int, work: DeviceArray) -> tuple[DeviceArray, int]:
    """One start's column of the workspace, and a row below `n_rows`."""
    place = item // work.shape[2]
    return work[place // n_rows, :, item % work.shape[2]], place % n_rows


@Kernel
def _reduce(
    n_items: int,
    work: DeviceArray,
    matrix: int,
    down: int,
    along: int,
    vector: int,
    n: int,
    out: int,
    n_out: int,
) -> None:
    """Multiply each start's matrix with its vector. `out` may be the matrix's first entry of each sum."""
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        own, i = _locate(item, n_out, work)
        partial = own[matrix + i * down] * own[vector]
        for j in range(1, n):
            partial += own[unsigned(matrix + i * down + j * along)] * own[unsigned(vector + j)]
        own[out + i] = partial


@Kernel
def _kronecker(
    n_items: int, work: DeviceArray, left: int, right: int, out: int, n_right: int, size: int
) -> None:
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        own, i = _locate(item, size, work)
        own[out + i] = own[left + i // n_right] * own[right + i % n_right]


@Kernel
def _settle(
    n_items: int,
    work: DeviceArray,
    source: int,
    row: int,
    n: int,
    salt: int,
    record: bool,
    progress: Progress,
) -> None:
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        tensor, start = item // work.shape[2], item % work.shape[2]
        value = normalise(work[tensor, source:, start], work[tensor, row:, start], n, salt + 31 * start)
        if record:
            note(progress, tensor, start, value)
