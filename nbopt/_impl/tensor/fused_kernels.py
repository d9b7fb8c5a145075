"""HOPM in float32 for real tensors of order 3, at nearly the machine's rate for matrix products.

Summing out one mode leaves each start a matrix M, which updates the other two vectors: ``u = M v`` and then
``v = M^T u``. Entry i of u needs only row i of M, so both are done a row at a time and M is never stored. The
tensor is packed once for each mode, in the order in which it is read.
"""

import math

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.panels import COLUMNS, ROWS, panel_product
from nbopt._numeric.random_streams import new_stream, uniform
from nbopt._numeric.vectors import block_range
from nbopt._types import Array, Floats, Indices

# The groups of COLUMNS starts that share a pass over the tensor.
GROUPS = 2


@jit
def pack_block(block: int, n_blocks: int, tensors: Array, loops: Indices, rows: Indices, out: Array) -> None:
    """Copy flat tensors to panels.

    `loops` has the count, the stride in a tensor and the stride in `out` of three nested loops. `rows` has
    the place among them of the loop over panels, and the length and the stride of the mode that it cuts up.
    """
    place, length, stride = rows
    first, last = block_range(block, n_blocks, len(tensors) * loops[0, 0])
    for job in range(first, last):
        x, packed, a = tensors[job // loops[0, 0]], out[job // loops[0, 0]], job % loops[0, 0]
        for b in range(loops[1, 0]):
            for c in range(loops[2, 0]):
                source = a * loops[0, 1] + b * loops[1, 1] + c * loops[2, 1]
                target = a * loops[0, 2] + b * loops[1, 2] + c * loops[2, 2]
                left = length - ROWS * (a if place == 0 else b if place == 1 else c)
                for row in range(ROWS):
                    packed[np.uint64(target + row)] = x[np.uint64(source + row * stride)] if row < left else 0


@jit.helper
def _aligned(n_groups: int, length: int) -> Array:
    size = n_groups * length * COLUMNS
    memory = np.empty(size + 16, np.float32)
    first = -np.int64(memory.ctypes.data) // 4 % 16
    return memory[first : first + size].reshape(n_groups, length, COLUMNS)


@jit.helper
def _normalise(source: Array, out: Array, n: int, norms: Floats, stream: Array) -> None:
    """Set each column of `out` to the unit one of `source`, or to a random one where that is zero."""
    for lane in range(COLUMNS):
        norms[lane] = 0
    for i in range(n):
        for lane in range(COLUMNS):
            norms[lane] += np.float64(source[i, lane]) ** 2
    for lane in range(COLUMNS):
        while norms[lane] == 0:
            for i in range(n):
                source[i, lane] = uniform(stream) - 0.5
                norms[lane] += np.float64(source[i, lane]) ** 2
        norms[lane] = 1 / math.sqrt(norms[lane])
    for i in range(n):
        for lane in range(COLUMNS):
            entry = source[i, lane] * norms[lane]
            out[i, lane] = entry if abs(entry) > 1e-10 else 0.0  # subnormal products are slow


@jit.helper
def _use_row(row: Array, v: Array, n: int, u: Array, new_v: Array) -> None:
    for lane in range(len(u)):
        u[lane] = 0
    for j in range(n):
        for lane in range(len(u)):
            u[lane] += row[j, lane] * v[j, lane]
    for j in range(n):
        for lane in range(len(u)):
            new_v[j, lane] += row[j, lane] * u[lane]


@jit
def fused_sweep_block(
    block: int, n_blocks: int, packs: tuple[Array, ...], n_sweeps: int, vectors: Array, values: Floats
) -> None:
    """Run an even number of sweeps on a block of jobs, each of which is one tensor and some of its starts.

    ``packs[k]`` serves the update of mode k and the next. Its axes are the tensor, mode k, the panels of the
    next mode, the last mode and a panel's rows. `vectors` has shape (n_tensors, n_starts, sum(shape)).
    """
    n_starts, shape = vectors.shape[1], (packs[0].shape[1], packs[1].shape[1], packs[2].shape[1])
    longest, jobs_each = max(shape[0], shape[1], shape[2]) + ROWS, -(-n_starts // (GROUPS * COLUMNS))
    modes, rows = _aligned(3 * GROUPS, longest), _aligned(GROUPS, longest)
    new_u, new_v, scales = _aligned(GROUPS, longest), _aligned(GROUPS, longest), np.empty((2, COLUMNS))
    first_job, last_job = block_range(block, n_blocks, len(vectors) * jobs_each)
    for job in range(first_job, last_job):
        tensor, first = job // jobs_each, job % jobs_each * GROUPS * COLUMNS
        count = min(GROUPS * COLUMNS, n_starts - first)
        n_groups, stream, offset = -(-count // COLUMNS), new_stream(n_sweeps, first), 0
        for mode in range(3):
            for lane in range(n_groups * COLUMNS):
                for i in range(shape[mode]):  # spare lanes repeat the last start
                    entry = vectors[tensor, first + min(lane, count - 1), offset + i]
                    modes[mode * GROUPS + lane // COLUMNS, i, lane % COLUMNS] = entry
            offset += shape[mode]
        for step in range(3 * n_sweeps // 2):
            mode = 2 * step % 3
            u, v, w = mode * GROUPS, (mode + 1) % 3 * GROUPS, (mode + 2) % 3 * GROUPS
            packed, n = packs[mode][tensor], shape[(mode + 1) % 3]
            for group in range(n_groups):
                for j in range(n):
                    for lane in range(COLUMNS):
                        new_v[group, j, lane] = 0
            for i in range(len(packed)):
                for panel in range(packed.shape[1]):
                    for group in range(n_groups):
                        panel_product(packed[i, panel], modes[w + group], rows[group][panel * ROWS :][:ROWS])
                for group in range(n_groups):
                    _use_row(rows[group], modes[v + group], n, new_u[group, i], new_v[group])
            for group in range(n_groups):
                _normalise(new_u[group], modes[u + group], len(packed), scales[0], stream)
                _normalise(new_v[group], modes[v + group], n, scales[1], stream)
                for lane in range(min(COLUMNS, count - group * COLUMNS)):
                    values[tensor, first + group * COLUMNS + lane] = scales[0, lane] / scales[1, lane]
        offset = 0
        for mode in range(3):
            for lane in range(count):
                for i in range(shape[mode]):
                    entry = modes[mode * GROUPS + lane // COLUMNS, i, lane % COLUMNS]
                    vectors[tensor, first + lane, offset + i] = entry
            offset += shape[mode]
