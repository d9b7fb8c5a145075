"""A local search for the split of many modes whose unfolding has the least matrix norm.

The splits are too many to try, and the best depends on the data. For a cluster state it parts neighbours,
wherever they lie in the array. The search moves one mode or swaps two, and judges the result by a few power
steps. It accepts ties too, since the norms of a stabiliser state form plateaus.
"""

import math
from collections.abc import Iterator

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._types import Array

# The splits that are tried, for each pair of modes.
TRIALS_PER_PAIR = 12
# If this many trials differ by less than the factor below, the tensor has no structure to search for.
_SAMPLE, _FLAT = 48, 1.3
_POWER_STEPS, _TIE = 3, 1.02


def promising_splits(tensor: Array, max_side: int, target: float) -> list[tuple[int, ...]]:
    """Return the splits that were tried, as the modes of the shorter side, the most promising first.

    The search ends early at a split whose squared norm seems to be at most `target`.
    """
    generator, shape = np.random.default_rng(0), tensor.shape
    single = tensor.astype(np.complex64 if tensor.dtype.kind == "c" else np.float32)
    probe = generator.standard_normal(max_side).astype(single.dtype)
    estimates: dict[frozenset[int], float] = {}

    def length(modes: frozenset[int]) -> int:
        return math.prod(shape[mode] for mode in modes)

    rows = frozenset[int]()
    for mode in sorted(range(len(shape)), key=lambda mode: (-shape[mode], mode % 2)):
        if length(rows | {mode}) <= min(max_side, math.isqrt(tensor.size)):
            rows |= {mode}
    if not rows:
        return []
    unfolding = _Unfolding(single, list(range(len(shape)))).by(rows)
    estimates[rows] = least = worst_swap = unfolding.squared_norm(length(rows), probe)
    for moved in _moves(len(shape), generator):
        if least <= target:
            break
        checkpoint()
        trial = rows ^ moved
        others = frozenset(range(len(shape))) - trial
        shorter = min(trial, others, key=lambda side: (length(side), 0 not in side))
        if not shorter or length(shorter) > max_side or (len(moved) == 2 and len(trial) != len(rows)):
            continue
        if estimates.get(shorter, 0) > _TIE * least:
            continue
        candidate = unfolding.by(trial)
        if shorter not in estimates:
            estimates[shorter] = candidate.squared_norm(length(trial), probe)
            worst_swap = max(worst_swap, estimates[shorter] * (len(moved) == 2))
        if estimates[shorter] <= _TIE * least:
            rows, unfolding, least = trial, candidate, min(least, estimates[shorter])
        if len(estimates) == _SAMPLE and worst_swap < _FLAT * least:
            break
    return [tuple(sorted(modes)) for modes in sorted(estimates, key=estimates.__getitem__)]


def _moves(order: int, generator: np.random.Generator) -> Iterator[frozenset[int]]:
    """Single modes and pairs of them, in shuffled rounds."""
    pairs = np.transpose(np.triu_indices(order))
    for _ in range(TRIALS_PER_PAIR):
        yield from map(frozenset, generator.permutation(pairs).tolist())


class _Unfolding:
    """A tensor's entries with the modes in some order, so that a move of two modes is a copy of long runs."""

    def __init__(self, entries: Array, modes: list[int]) -> None:
        self.entries, self.modes = entries, modes

    def by(self, rows: frozenset[int]) -> "_Unfolding":
        axes = sorted(range(len(self.modes)), key=lambda axis: self.modes[axis] not in rows)
        return _Unfolding(np.ascontiguousarray(self.entries.transpose(axes)), [self.modes[k] for k in axes])

    def squared_norm(self, n_rows: int, probe: Array) -> float:
        """An estimate from below, which is exact if the nonzero singular values are equal."""
        matrix = self.entries.reshape(n_rows, -1)
        matrix = matrix if n_rows <= matrix.shape[1] else matrix.T
        vector, size = probe[: len(matrix)], 0.0
        for _ in range(_POWER_STEPS):
            vector = matrix @ (vector.conj() @ matrix).conj()
            size = float(np.linalg.norm(vector))
            vector /= size or 1
        return size
