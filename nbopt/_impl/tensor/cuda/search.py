"""The search of `nbopt._impl.tensor.search` on a GPU, from the same starts.

Early rounds run in the precision of the data. The last round is in double precision, so the value is
attained to rounding. Under ``n_sweeps`` that is only the winner's last update, done again.
"""

from typing import Any

import numpy as np

from nbopt._compiler.cuda.memory import DeviceArray, download, empty, flattened, upload, wait
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, slices
from nbopt._impl.tensor.cuda import start_kernels
from nbopt._impl.tensor.cuda.resident_sweeps import ResidentSweeps, fits_in_a_block
from nbopt._impl.tensor.cuda.start_kernels import Progress, Stack
from nbopt._impl.tensor.cuda.tiled_sweeps import TiledSweeps
from nbopt._impl.tensor.search import RankOneFits, SearchSettings, draw_starts
from nbopt._impl.tensor.sweeps_kernels import POWER_STEPS, Layout, lay_out
from nbopt._types import Array, Floats

# A batch is searched in parts whose workspaces have about this many entries.
PART_ENTRIES = 2**28
# Sweeps between two looks at which starts have converged.
LOOK_EVERY = 10
UPDATES = {"hopm": [0, 1, 2], "asvd": [0, 1] * POWER_STEPS + [2, 0] * POWER_STEPS + [1, 2] * POWER_STEPS}


class DeviceTensors:
    """Tensors on the GPU, seen times the powers of two that bring their largest entries near 1."""

    def __init__(self, array: Any, size: int, is_complex: bool) -> None:
        kind, n_bytes = array.dtype.kind, array.dtype.itemsize
        real = np.dtype(np.float32 if n_bytes <= {"f": 4, "c": 8}.get(kind, 2) else np.float64)
        dtype = np.result_type(real, 1j) if is_complex else real
        values = (
            upload(array, dtype).reshape(array.size)
            if isinstance(array, np.ndarray)
            else flattened(array, dtype)
        )
        peaks = start_kernels.measure(Stack(values, upload(np.zeros(array.size // size), real), size))[0]
        if not np.isfinite(peaks).all():
            raise ValueError(f"X contains {'NaN' if np.isnan(peaks).any() else 'infinity'}")
        most = np.finfo(real.name).maxexp - 8  # so that a scale is a normal number itself
        self.exponents = np.frexp(peaks)[1].clip(-most, most)
        self.stack = Stack(values, upload(np.ldexp(1.0, -self.exponents), real), size)
        _, self.norms, self.largest = start_kernels.measure(self.stack)

    def part(self, first: int, last: int) -> Stack:
        values, scales, size = self.stack
        last = min(last, len(scales))
        return Stack(values[first * size : last * size], scales[first:last], size)

    def on_host(self) -> Array:
        """In range and in double precision, a tensor to a row."""
        values, _, size = self.stack
        double = np.result_type(values.dtype, float)
        require_memory(2 * double.itemsize * len(values), "A host copy of X", "Pass bound=False.")
        return download(values).reshape(-1, size) * np.ldexp(1.0, -self.exponents)[:, None]

    def search(
        self, shape: tuple[int, ...], starts: Array | None, settings: SearchSettings, advance: Advance
    ) -> RankOneFits:
        layout, dtype = lay_out(np.array(shape), True), self.stack.values.dtype
        drawn = draw_starts(shape, np.result_type(dtype, float), settings) if starts is None else starts
        n_rows = sum(shape) if fits_in_a_block(layout, np.result_type(dtype, float)) else layout.n_rows
        parts, step = [], max(PART_ENTRIES // max(n_rows * settings.n_starts, self.stack.size), 1)
        for first in range(0, len(self.norms), step):
            stack, part = self.part(first, first + step), slice(first, first + step)
            if starts is None:
                work = start_kernels.default_starts(stack, shape, drawn, self.largest[part])
            else:
                work = upload(starts[part].conj().swapaxes(1, 2), dtype)
            parts.append(_halve(_Starts(stack, layout, work, settings.tol), settings, advance))
        return RankOneFits(*map(np.concatenate, zip(*parts, strict=True)))


class _Starts:
    """The starts that are still in the running."""

    def __init__(self, stack: Stack, layout: Layout, work: DeviceArray, tol: float) -> None:
        self.stack, self.layout, self.work, self.tol = stack, layout, work, tol
        self.length = int(layout.vectors[-1])
        self._reset_progress()

    def _reset_progress(self) -> None:
        shape, real = (self.work.shape[0], self.work.shape[2]), np.finfo(self.work.dtype)
        tol = real.dtype.type(self.tol if real.bits == 64 else max(self.tol, 4 * real.eps))
        self.progress = Progress(upload(np.zeros(shape, real.dtype)), upload(np.zeros(shape, bool)), tol)

    def keep(self, n_starts: int, *, double: bool) -> None:
        """Move the best starts to a workspace of their own."""
        given = self.work.dtype
        dtype = np.result_type(given, float) if double else given
        resident = fits_in_a_block(self.layout, dtype)
        kept = empty(
            (len(self.stack.scales), self.length if resident else self.layout.n_rows, n_starts), dtype
        )
        start_kernels.keep_best(self.work, self.progress.values, self.length, kept)
        self.work = kept
        if dtype != given:
            start_kernels.renormalise(kept, self.layout.vectors.tolist())
        self._reset_progress()
        self.sweeps = (ResidentSweeps if resident else TiledSweeps)(
            self.stack, self.layout, kept, self.progress
        )

    def sweep(self, updates: list[int], n_sweeps: int, *, stop_early: bool) -> int:
        """Return the sweeps that were made."""
        for done in range(0, n_sweeps, LOOK_EVERY if stop_early else n_sweeps):
            count = min(LOOK_EVERY, n_sweeps - done) if stop_early else n_sweeps
            for start, stop in slices(count, first=self._sweeps_in_a_slice(len(updates))):
                self.sweeps.run(updates, stop - start, stop_early)
                wait()
            if stop_early and download(self.progress.converged).all():
                return done + count
        return n_sweeps

    def _sweeps_in_a_slice(self, n_updates: int) -> int:
        work = len(self.stack.values) * max(self.work.shape[2], 32) * n_updates
        return min(max(int(2e11 // work), 1), 100)

    def winners(self) -> tuple[Floats, Array]:
        """The best value of each tensor, and whether that start has converged."""
        values, converged = download(self.progress.values), download(self.progress.converged)
        best = np.arange(len(values)), values.argmax(axis=1)
        return values[best], converged[best]

    def best_vectors(self) -> Array:
        vectors = empty((len(self.stack.scales), self.length, 1), self.work.dtype)
        start_kernels.keep_best(self.work, self.progress.values, self.length, vectors)
        return download(vectors)[:, :, 0].conj()


def _halve(starts: _Starts, settings: SearchSettings, advance: Advance) -> RankOneFits:
    updates = UPDATES[settings.method]
    n_tensors = len(starts.stack.scales)
    *early, n_finalists = settings.rounds()
    for n_starts in early:
        starts.keep(n_starts, double=False)
        starts.sweep(updates, settings.round_sweeps, stop_early=False)
        advance(n_tensors)
    starts.keep(n_finalists, double=settings.n_sweeps is None)
    n_iter = len(early) * settings.round_sweeps
    n_iter += starts.sweep(
        updates, settings.n_sweeps or settings.max_iter, stop_early=settings.n_sweeps is None
    )
    values, converged = starts.winners()
    if values.dtype != np.float64:
        starts.keep(1, double=True)
        starts.sweep([start_kernels.LAST_MODE], 1, stop_early=False)
        values = starts.winners()[0]
    advance(n_tensors)
    return RankOneFits(values, starts.best_vectors(), converged, np.full(n_tensors, n_iter))
