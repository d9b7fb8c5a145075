"""The early sweeps of many starts on large real tensors of order 3, from packed float32 copies."""

import math

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._compiler.panels import COLUMNS, ROWS
from nbopt._core.threads import run_blocks
from nbopt._impl.tensor.fused_kernels import GROUPS, fused_sweep_block, pack_block
from nbopt._impl.tensor.sweeps import MAX_ENTRIES_IN_DOUBLE, SLICE_WORK
from nbopt._types import Array, Floats

# The three copies take 1.5 times the tensor's memory, which is worth it up to this size.
MAX_ENTRIES = 2**27


def can_fuse(tensors: Array, shape: tuple[int, ...], method: str, n_starts: int, n_sweeps: int) -> bool:
    """Whether the method applies, and has enough to do to repay the packing."""
    applies = method == "hopm" and tensors.dtype.kind == "f" and len(shape) == 3 and min(shape) >= 12
    return (
        applies
        and MAX_ENTRIES_IN_DOUBLE < math.prod(shape) <= MAX_ENTRIES
        and n_starts >= 16
        and n_sweeps >= 6
    )


class FusedSweeps:
    def __init__(self, tensors: Array, shape: tuple[int, ...]) -> None:
        self.size, self.packs = tensors.shape[1], tuple(_packed(tensors, shape, mode) for mode in range(3))

    def __call__(self, vectors: Array, n_sweeps: int) -> Floats:
        """Advance every start in place by an even number of sweeps, and return the values, to about 1e-6."""
        values, job_work = np.empty(vectors.shape[:2]), 3 * GROUPS * COLUMNS * self.size
        n_jobs = len(vectors) * -(-vectors.shape[1] // (GROUPS * COLUMNS))
        step, n_blocks = 2 * max(1, int(SLICE_WORK / job_work)), min(n_jobs, 64)
        for done in range(0, n_sweeps, step):
            checkpoint()
            count = min(step, n_sweeps - done)
            work = n_jobs * job_work * count
            run_blocks(fused_sweep_block, n_blocks, n_blocks, self.packs, count, vectors, values, work=work)
        return values


def _packed(tensors: Array, shape: tuple[int, ...], mode: int) -> Array:
    lengths, strides = np.roll([shape, (shape[1] * shape[2], shape[2], 1)], -mode, axis=1)
    out = np.empty((len(tensors), lengths[0], -(-lengths[1] // ROWS), lengths[2], ROWS), np.float32)
    loops = np.array([out.shape[1:4], strides * [1, ROWS, 1], np.array(out.strides[1:4]) // 4]).T
    order = np.argsort(-strides)  # the tensor is read in its own order
    rows, n_blocks = np.array([list(order).index(1), lengths[1], strides[1]]), 8
    flat = out.reshape(len(out), -1)
    run_blocks(pack_block, n_blocks, n_blocks, tensors, loops[order], rows, flat, work=4 * tensors.size)
    return out
