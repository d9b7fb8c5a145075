"""The search for best rank-one approximations of a stack of tensors."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance
from nbopt._core.threads import run_blocks
from nbopt._impl.tensor.fused import FusedSweeps, can_fuse
from nbopt._impl.tensor.start_kernels import (
    N_FINALISTS,
    ROUND_SWEEPS,
    peaks_and_norms_block,
    random_starts,
    starts_block,
)
from nbopt._impl.tensor.sweeps import PowerSweeps
from nbopt._numeric.fields import scale_rows
from nbopt._types import Array, Floats, Indices

# A batch is searched in parts whose starts have about this many entries.
PART_ENTRIES = 2**21


class SearchSettings(NamedTuple):
    """The options of the search. With `batch_independent`, no bit of a result depends on other tensors."""

    method: str
    n_starts: int
    n_sweeps: int | None
    tol: float
    max_iter: int
    seed: int
    batch_independent: bool = False

    @property
    def round_sweeps(self) -> int:
        """The sweeps in one round of halving. ASVD's cost twice as much, so it takes half as many."""
        return min(ROUND_SWEEPS // 2 if self.method == "asvd" else ROUND_SWEEPS, self.max_iter)

    def rounds(self) -> list[int]:
        """The number of starts in each round."""
        counts = [self.n_starts]
        while self.n_sweeps is None and counts[-1] > N_FINALISTS:
            counts.append(max(counts[-1] // 2, N_FINALISTS))
        return counts


class RankOneFits(NamedTuple):
    """The best rank-one approximation of each tensor, with the vectors of its modes end to end.

    `n_iter` is the sweeps of each winning start.
    """

    values: Floats
    vectors: Array
    converged: Array
    n_iter: Indices


def rescaled(tensors: Array) -> tuple[Array, Floats, Array]:
    """Return the rows scaled into float32's range, their norms, and the binary exponents that undo it.

    They are copied only if some entries are extremely large or small.
    """
    peaks, norms, n_blocks = np.empty(len(tensors)), np.empty(len(tensors)), min(len(tensors), 16)
    run_blocks(
        peaks_and_norms_block, n_blocks, n_blocks, tensors.view(np.float64), peaks, norms, work=tensors.size
    )
    if np.abs(np.frexp(peaks)[1]).max() <= 30:
        return tensors, norms, np.zeros(len(tensors), np.int32)
    scaled, exponents = scale_rows(tensors)
    return *rescaled(checks.read_only(scaled))[:2], exponents


class HostTensors:
    """Rescaled tensors, a row each, with their `norms` and the binary `exponents` that restore them."""

    def __init__(self, rows: Array) -> None:
        self.rows, self.norms, self.exponents = rescaled(rows)

    def on_host(self) -> Array:
        return self.rows

    def search(
        self, shape: tuple[int, ...], starts: Array | None, settings: SearchSettings, advance: Advance
    ) -> RankOneFits:
        """`starts` has shape (n_tensors, n_starts, sum(shape)), or is drawn. The order is at least 3."""
        tensors = self.rows
        entries = settings.n_starts * sum(shape)
        workspace = 8 * (math.prod(shape) // min(shape) + sum(shape))
        require_memory(
            tensors.itemsize * (3 * entries + workspace),
            f"The search from {settings.n_starts:,} starts",
            "Lower n_starts.",
        )
        random_vectors = draw_starts(shape, tensors.dtype, settings) if starts is None else starts
        parts, step = [], max(1, PART_ENTRIES // entries)
        # If the last round takes several slices, every tensor of a part is swept again until all have
        # converged. That would make results depend on the batch, so each tensor is then its own part.
        if (
            settings.batch_independent
            and PowerSweeps(tensors[:0], shape, settings.method).slice_length(N_FINALISTS) < settings.max_iter
        ):
            step = 1
        for first in range(0, len(tensors), step):
            part = tensors[first : first + step]
            vectors = (
                _default_starts(part, shape, random_vectors)
                if starts is None
                else starts[first : first + step].copy()
            )
            parts.append(_successive_halving(part, shape, vectors, settings, advance))
        return RankOneFits(*map(np.concatenate, zip(*parts, strict=True)))


def draw_starts(shape: tuple[int, ...], dtype: np.dtype, settings: SearchSettings) -> Array:
    """Draw the random starts. All tensors share them, so that a result does not depend on the batch."""
    n_bytes = dtype.itemsize * settings.n_starts * sum(shape)
    require_memory(3 * n_bytes, f"The search from {settings.n_starts:,} starts", "Lower n_starts.")
    random_vectors = np.empty((settings.n_starts, sum(shape)), dtype)
    random_starts(np.array(shape), settings.seed, random_vectors)
    return random_vectors


def singular_pairs(tensors: Array, shape: tuple[int, ...]) -> RankOneFits:
    """Solve vectors and matrices exactly."""
    require_memory(5 * tensors.nbytes, "The SVD of X", "Use scipy.sparse.linalg.svds for a matrix.")
    matrices = tensors.reshape(len(tensors), shape[0], -1)
    if takes_whole_svd(shape):
        u, sigma, vh = np.linalg.svd(matrices, full_matrices=False)
        values, left, right = sigma[:, 0], u[:, :, 0], vh[:, 0]
    else:
        values, left, right = map(np.array, zip(*map(_top_pair, matrices), strict=True))
    vectors = left * right if len(shape) == 1 else np.hstack([left, right])
    return RankOneFits(values, vectors, np.ones(len(tensors), bool), np.zeros(len(tensors), np.int64))


def takes_whole_svd(shape: tuple[int, ...]) -> bool:
    return len(shape) == 1 or (len(shape) == 2 and min(shape) <= 64)


def _top_pair(matrix: Array) -> tuple[float, Array, Array]:
    """From the Gram matrix of the shorter side. Squaring costs the largest singular value no accuracy."""
    if len(matrix) > matrix.shape[1]:
        value, right, left = _top_pair(matrix.T)
        return value, left, right
    checkpoint()
    last = len(matrix) - 1
    left = eigh(matrix @ matrix.conj().T, subset_by_index=[last, last], check_finite=False)[1][:, 0]
    right = left.conj() @ matrix
    value = float(np.linalg.norm(right))
    return value, left, right / value if value else np.eye(1, len(right), dtype=right.dtype)[0]


def _default_starts(tensors: Array, shape: tuple[int, ...], random_vectors: Array) -> Array:
    vectors, n_blocks = np.empty((len(tensors), *random_vectors.shape), tensors.dtype), min(len(tensors), 32)
    work = 30 * len(shape) * tensors.size + 10 * vectors.size
    run_blocks(starts_block, n_blocks, n_blocks, tensors, np.array(shape), random_vectors, vectors, work=work)
    return vectors


def _successive_halving(
    tensors: Array, shape: tuple[int, ...], vectors: Array, settings: SearchSettings, advance: Advance
) -> RankOneFits:
    each, sweeps = np.arange(len(vectors)), PowerSweeps(tensors, shape, settings.method)
    is_fused = can_fuse(
        tensors, shape, settings.method, settings.n_starts, settings.n_sweeps or settings.round_sweeps
    )
    fused = FusedSweeps(tensors, shape) if is_fused else None

    def leading(values: Floats, count: int) -> Array:
        return vectors[each[:, None], np.argsort(-values, kind="stable")[:, :count]]

    for n_kept in settings.rounds()[1:]:
        if fused:
            vectors = leading(fused(vectors, settings.round_sweeps), n_kept)
        else:
            vectors = leading(
                sweeps(vectors, settings.round_sweeps, settings.tol, stop_early=False)[0], n_kept
            )
        advance(len(each))
    n_sweeps, n_done = (
        settings.n_sweeps or settings.max_iter,
        (len(settings.rounds()) - 1) * settings.round_sweeps,
    )
    if fused and settings.n_sweeps:
        # The starts that end best repeat their last sweeps in float64.
        n_done, n_sweeps = n_sweeps - 2 - n_sweeps % 2, 2 + n_sweeps % 2
        fused(vectors, n_done)
        vectors = leading(fused(vectors.copy(), 2), N_FINALISTS)
    values, converged, n_iter = sweeps(vectors, n_sweeps, settings.tol, stop_early=settings.n_sweeps is None)
    advance(len(each))
    best = values.argmax(axis=1)
    n_iter += n_done
    return RankOneFits(values[each, best], vectors[each, best], converged[each, best], n_iter[each, best])
