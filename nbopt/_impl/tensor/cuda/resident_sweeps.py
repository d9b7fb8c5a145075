"""Power sweeps on small tensors: a block holds one in shared memory, and each thread sweeps one start.

All threads read the same entry at once, which is a broadcast. The sizes of the three groups of modes
are constants of the kernel, so that their vectors can stay in registers.
"""

from typing import Any

import numpy as np
from numba import cuda

from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.geometry import Geometry
from nbopt._compiler.cuda.launch import Routine, barrier, device, specialised, unsigned
from nbopt._compiler.cuda.memory import DeviceArray, upload
from nbopt._impl.tensor.cuda.start_kernels import LAST_MODE, Progress, Stack, entry_of, normalise, note
from nbopt._impl.tensor.sweeps_kernels import Layout

MOST_IN_A_GROUP = 32
_WARP = 32


def fits_in_a_block(layout: Layout, dtype: np.dtype) -> bool:
    n_bytes = int(layout.sizes.prod()) * dtype.itemsize
    return n_bytes <= geometry.current.most_resident_bytes and layout.sizes.max() <= MOST_IN_A_GROUP


class ResidentSweeps:
    def __init__(self, stack: Stack, layout: Layout, work: DeviceArray, progress: Progress) -> None:
        self.kernel = _sweep(work.dtype.type, tuple(layout.sizes.tolist()), len(layout.shape) > 3)
        self.state = stack, work, progress, upload(layout.groups), upload(layout.vectors)
        self.threads = min(-(-work.shape[2] // _WARP) * _WARP, geometry.current.threads)
        self.n_blocks, self.salt = work.shape[0] * -(-work.shape[2] // self.threads), 0

    def run(self, updates: list[int], n_sweeps: int, stop_early: bool) -> None:
        """Update these groups in turn, so many times over."""
        plan = upload(updates, np.int64), n_sweeps, stop_early, self.salt
        self.kernel.on_blocks(self.n_blocks, *self.state, *plan, threads=self.threads)
        self.salt += n_sweeps * len(updates)


@specialised
def _sweep(shape: Geometry, dtype: type, sizes: tuple[int, int, int], grouped: bool) -> Routine:
    (p, q, s), zero = sizes, dtype(0)
    size = p * q * s

    @device
    def contract_last(x: DeviceArray, first: int, c: DeviceArray) -> Any:
        partial = zero
        for k in range(s):
            partial += x[unsigned(first + k)] * c[k]
        return partial

    @device
    def update(vector: DeviceArray, n: int, own: DeviceArray, modes: Any, whole: bool, salt: int) -> Any:
        """Turn a group's gradient into its new conjugate vector, and return the value."""
        if not grouped:
            return normalise(vector, vector, n, salt)
        rows, first, last = modes
        for mode in range(first if whole else last - 1, last):
            target = own[rows[mode] : rows[mode + 1]]
            for i in range(len(target)):
                target[i] = zero
            for entry in range(n):
                term, digit = _weighted(vector[entry], entry, own, modes, mode)
                target[digit] += term
            value = normalise(target, target, len(target), salt + mode)
        load(vector, n, own, modes)
        return value

    @device
    def load(vector: DeviceArray, n: int, own: DeviceArray, modes: Any) -> None:
        for entry in range(n):
            vector[entry] = (
                _weighted(dtype(1), entry, own, modes, -1)[0] if grouped else own[modes[0][modes[1]] + entry]
            )

    def sweep(
        stack: Stack,
        work: DeviceArray,
        progress: Progress,
        groups: DeviceArray,
        rows: DeviceArray,
        updates: DeviceArray,
        n_sweeps: int,
        stop_early: bool,
        first_salt: int,
    ) -> None:
        x = cuda.shared.array(size, dtype)
        blocks_each = cuda.gridDim.x // len(work)
        tensor = cuda.blockIdx.x // blocks_each
        start = cuda.blockIdx.x % blocks_each * cuda.blockDim.x + cuda.threadIdx.x
        for entry in range(cuda.threadIdx.x, size, cuda.blockDim.x):
            x[entry] = entry_of(stack, tensor, entry)
        barrier()  # the only one, so threads are free to leave
        if start >= work.shape[2] or (stop_early and progress.converged[tensor, start]):
            return
        own = work[tensor, :, start]
        a, b, c = cuda.local.array(p, dtype), cuda.local.array(q, dtype), cuda.local.array(s, dtype)
        of_a = rows, groups[0], groups[1]
        of_b = rows, groups[1], groups[2]
        of_c = rows, groups[2], groups[3]
        load(a, p, own, of_a)
        load(b, q, own, of_b)
        load(c, s, own, of_c)
        for turn in range(n_sweeps * len(updates)):
            group, salt = updates[turn % len(updates)], first_salt + turn + 31 * start
            if group == 0:
                for i in range(p):
                    partial = zero
                    for j in range(q):
                        partial += contract_last(x, (i * q + j) * s, c) * b[j]
                    a[i] = partial
                value = update(a, p, own, of_a, True, salt)
            elif group == 1:
                for j in range(q):
                    b[j] = zero
                for i in range(p):
                    for j in range(q):
                        b[j] += contract_last(x, (i * q + j) * s, c) * a[i]
                value = update(b, q, own, of_b, True, salt)
            else:
                for k in range(s):
                    c[k] = zero
                for i in range(p):
                    for j in range(q):
                        weight = a[i] * b[j]
                        for k in range(s):
                            c[k] += x[unsigned((i * q + j) * s + k)] * weight
                value = update(c, s, own, of_c, group != LAST_MODE, salt)
            if (turn + 1) % len(updates) == 0 and note(progress, tensor, start, value) and stop_early:
                break
        if not grouped:
            for i in range(p):
                own[i] = a[i]
            for j in range(q):
                own[p + j] = b[j]
            for k in range(s):
                own[p + q + k] = c[k]

    return sweep


@device
def _weighted(term: Any, entry: int, own: DeviceArray, modes: Any, spared: int) -> tuple[Any, int]:
    """Multiply by a group's vectors at one entry, but for one mode's, whose digit comes back too."""
    rows, first, last = modes
    spared_digit = 0
    for mode in range(last - 1, first - 1, -1):
        n = rows[mode + 1] - rows[mode]
        entry, digit = entry // n, entry % n
        if mode == spared:
            spared_digit = digit
        else:
            term *= own[rows[mode] + digit]
    return term, spared_digit
