"""Power sweeps on the CPU, for a stack of tensors of order 3 or more with no axis of length 1."""

from functools import cached_property

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.threads import run_blocks
from nbopt._impl.tensor.sweeps_kernels import count_lanes, lay_out, sweep_block
from nbopt._types import Array, Floats, Indices

# Operations in one job's share of a kernel call, which takes about a tenth of a second.
SLICE_WORK = 5e9
# Tensors with more entries take their early sweeps in single precision.
MAX_ENTRIES_IN_DOUBLE = 2**14


class PowerSweeps:
    """BLAS for large tensors and SIMD over starts for small ones, with threads over tensors and starts."""

    def __init__(self, tensors: Array, shape: tuple[int, ...], method: str) -> None:
        self.tensors, self.asvd = tensors, method == "asvd"
        self.layout = lay_out(np.array(shape), self.asvd)

    @cached_property
    def tensors32(self) -> Array:
        return self.tensors.view(np.float64).astype(np.float32)

    def _job_work(self, n_starts: int) -> int:
        size, is_complex = self.tensors.shape[1], self.tensors.dtype.kind == "c"
        lanes = count_lanes(size, self.layout.n_rows, n_starts)
        return lanes * (3 * size + 200) * (1 + self.asvd) * (4 if is_complex else 1)

    def slice_length(self, n_starts: int) -> int:
        """The sweeps in one kernel call. It is even, since two sweeps share three matrix products."""
        return 2 * max(1, int(SLICE_WORK / self._job_work(n_starts) / 2))

    def __call__(
        self, vectors: Array, n_sweeps: int, tol: float, *, stop_early: bool
    ) -> tuple[Floats, Array, Indices]:
        """Advance every start by `n_sweeps` sweeps, in place.

        `vectors` has shape (n_tensors, n_starts, sum(shape)): the unit vectors of the modes, end to end.
        Return each start's value, such that the approximation is the value times their outer product,
        whether its last relative increase was at most `tol`, and the sweeps that it took. With `stop_early`
        such starts may stop. A vector whose contraction is zero is drawn afresh.
        """
        (n_tensors, size), n_starts = self.tensors.shape, vectors.shape[1]
        lanes = count_lanes(size, self.layout.n_rows, n_starts)
        n_jobs = n_tensors * -(-n_starts // lanes)
        job_work, step = self._job_work(n_starts), self.slice_length(n_starts)
        values, converged = np.zeros(vectors.shape[:2]), np.zeros(vectors.shape[:2], bool)
        n_iter = np.zeros(vectors.shape[:2], np.int64)
        in_single = size > MAX_ENTRIES_IN_DOUBLE and not stop_early and n_sweeps > 3
        tensors32 = self.tensors32 if in_single else np.empty((0, 0), np.float32)
        for done in range(0, n_sweeps, step):
            checkpoint()
            count = min(step, n_sweeps - done)
            work = n_jobs * job_work * count
            n_blocks = min(n_jobs, 2 * int(work / 4e7) + 2)
            state = (tol, stop_early, vectors, values, converged, n_iter)
            run_blocks(
                sweep_block,
                n_blocks,
                n_blocks,
                self.tensors,
                tensors32,
                self.layout,
                self.asvd,
                count,
                *state,
                work=work,
            )
            if stop_early and converged.all():
                break
        return values, converged, n_iter
