"""The search for best rank-one approximations of a stack of tensors."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance
from nbopt._core.threads import run_blocks
from nbopt._impl.tensor.start_kernels import (
    N_FINALISTS,
    ROUND_SWEEPS,
    measure_block,
    random_starts,
    starts_block,
)
from nbopt._impl.tensor.sweeps import Sweeps
from nbopt._numeric.fields import scale_rows
from nbopt._types import Array, Floats

# A batch is searched in parts whose starts have about this many entries.
PART_ENTRIES = 2**21


class Settings(NamedTuple):
    """With `apart`, no bit of a tensor's result depends on the others in its batch."""

    method: str
    n_starts: int
    n_sweeps: int | None
    tol: float
    max_iter: int
    seed: int
    apart: bool = False

    @property
    def round_sweeps(self) -> int:
        """Either method makes as many contractions in a round."""
        return min(ROUND_SWEEPS // 2 if self.method == "asvd" else ROUND_SWEEPS, self.max_iter)

    def rounds(self) -> list[int]:
        """The number of starts in each round."""
        counts = [self.n_starts]
        while self.n_sweeps is None and counts[-1] > N_FINALISTS:
            counts.append(max(counts[-1] // 2, N_FINALISTS))
        return counts


class Best(NamedTuple):
    """A row for each tensor. The vectors of its modes lie end to end."""

    values: Floats
    vectors: Array
    converged: Array


def in_safe_range(tensors: Array) -> tuple[Array, Floats, Array]:
    """Return rows that are safe even in float32, their norms, and the binary exponents that restore them.

    Only extreme entries cost a copy.
    """
    peaks, norms, n_blocks = np.empty(len(tensors)), np.empty(len(tensors)), min(len(tensors), 16)
    run_blocks(measure_block, n_blocks, n_blocks, tensors.view(np.float64), peaks, norms, work=tensors.size)
    if np.abs(np.frexp(peaks)[1]).max() <= 30:
        return tensors, norms, np.zeros(len(tensors), np.int32)
    scaled, exponents = scale_rows(tensors)
    return *in_safe_range(checks.read_only(scaled))[:2], exponents


class HostTensors:
    """Tensors in safe range, a row each, with their `norms` and the binary `exponents` that restore them."""

    def __init__(self, rows: Array) -> None:
        self.rows, self.norms, self.exponents = in_safe_range(rows)

    def on_host(self) -> Array:
        return self.rows

    def search(
        self, shape: tuple[int, ...], starts: Array | None, settings: Settings, advance: Advance
    ) -> Best:
        """`starts` has shape (n_tensors, n_starts, sum(shape)), or is drawn. The order is at least 3."""
        tensors = self.rows
        entries = settings.n_starts * sum(shape)
        workspace = 8 * (math.prod(shape) // min(shape) + sum(shape))
        require_memory(
            tensors.itemsize * (3 * entries + workspace),
            f"The search from {settings.n_starts:,} starts",
            "Lower n_starts.",
        )
        drawn = draw_starts(shape, tensors.dtype, settings) if starts is None else starts
        parts, step = [], max(1, PART_ENTRIES // entries)
        # Sweeps that take several slices go on for all tensors of a part while any of them is rising.
        if (
            settings.apart
            and Sweeps(tensors[:0], shape, settings.method).slice_length(N_FINALISTS) < settings.max_iter
        ):
            step = 1
        for first in range(0, len(tensors), step):
            part = tensors[first : first + step]
            vectors = (
                _default_starts(part, shape, drawn) if starts is None else starts[first : first + step].copy()
            )
            parts.append(_halve(Sweeps(part, shape, settings.method), vectors, settings, advance))
        return Best(*map(np.concatenate, zip(*parts, strict=True)))


def draw_starts(shape: tuple[int, ...], dtype: np.dtype, settings: Settings) -> Array:
    """They are the same for every tensor, so that its result does not depend on the batch."""
    n_bytes = dtype.itemsize * settings.n_starts * sum(shape)
    require_memory(3 * n_bytes, f"The search from {settings.n_starts:,} starts", "Lower n_starts.")
    drawn = np.empty((settings.n_starts, sum(shape)), dtype)
    random_starts(np.array(shape), settings.seed, drawn)
    return drawn


def singular_pairs(tensors: Array, shape: tuple[int, ...]) -> Best:
    """Solve vectors and matrices exactly."""
    require_memory(5 * tensors.nbytes, "The SVD of X", "Use scipy.sparse.linalg.svds for a matrix.")
    u, sigma, vh = np.linalg.svd(tensors.reshape(len(tensors), shape[0], -1), full_matrices=False)
    left, right = u[:, :, 0], vh[:, 0]
    vectors = left * right if len(shape) == 1 else np.hstack([left, right])
    return Best(sigma[:, 0], vectors, np.ones(len(tensors), bool))


def _default_starts(tensors: Array, shape: tuple[int, ...], drawn: Array) -> Array:
    vectors, n_blocks = np.empty((len(tensors), *drawn.shape), tensors.dtype), min(len(tensors), 32)
    work = 30 * len(shape) * tensors.size + 10 * vectors.size
    run_blocks(starts_block, n_blocks, n_blocks, tensors, np.array(shape), drawn, vectors, work=work)
    return vectors


def _halve(sweeps: Sweeps, vectors: Array, settings: Settings, advance: Advance) -> Best:
    each = np.arange(len(vectors))
    for n_kept in settings.rounds()[1:]:
        values, _ = sweeps(vectors, settings.round_sweeps, settings.tol, stop_early=False)
        vectors = vectors[each[:, None], np.argsort(-values, kind="stable")[:, :n_kept]]
        advance(len(each))
    n_sweeps = settings.n_sweeps or settings.max_iter
    values, converged = sweeps(vectors, n_sweeps, settings.tol, stop_early=settings.n_sweeps is None)
    advance(len(each))
    best = values.argmax(axis=1)
    return Best(values[each, best], vectors[each, best], converged[each, best])
