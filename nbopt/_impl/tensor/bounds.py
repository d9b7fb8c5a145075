"""Certified upper bounds on the spectral norm, as top eigenvalues of Gram matrices."""

import math
from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.threads import run_tasks
from nbopt._types import Array, Floats

EPS = float(np.finfo(float).eps)
# The operations that each kind of bound may spend on a tensor: a fixed amount, plus an amount per entry.
BUDGET, BUDGET_PER_ENTRY = 4.5e9, 2000
MAX_UNFOLDINGS = 128
PART_ENTRIES = 2**18


class Gram(NamedTuple):
    """The Gram matrix over some modes, with the others summed out."""

    modes: tuple[int, ...]
    side: int
    symmetrised: bool


def gram_matrices(tensors: Array, modes: tuple[int, ...]) -> Array:
    """Sum out all but these modes, for each tensor along the first axis."""
    front = [mode + 1 for mode in modes]
    side = math.prod(tensors.shape[axis] for axis in front)
    rows = np.moveaxis(tensors, front, range(1, len(front) + 1)).reshape(len(tensors), side, -1)
    return rows @ (rows.conj() if rows.dtype.kind == "c" else rows).swapaxes(1, 2)


def symmetrise(grams: Array, lengths: list[int]) -> Array:
    """For each mode in turn, add the copy with its two indices swapped. Each step doubles the scale."""
    before, after = 1, math.prod(lengths)
    for n in lengths:
        after //= n
        split = grams.reshape(len(grams), before, n, after, before, n, after)
        grams = (split + split.swapaxes(2, 5)).reshape(grams.shape)
        before *= n
    return grams


def choose_grams(shape: tuple[int, ...], real: bool) -> tuple[list[Gram], str]:
    """Return the affordable matrices, and a note on what is used and skipped."""
    size = math.prod(shape)
    kinds = {"unfoldings": list(islice(_unfoldings(shape), MAX_UNFOLDINGS))}
    if real:
        longest_first = sorted(range(len(shape)), key=lambda mode: -shape[mode])
        kinds["symmetrised Gram"] = [
            Gram((*range(mode), *range(mode + 1, len(shape))), size // shape[mode], True)
            for mode in longest_first
        ]
    chosen, used, skipped = [], [], ""
    for kind, candidates in kinds.items():
        if affordable := list(_within_budget(candidates, size)):
            chosen += affordable
            used.append(kind)
        else:
            side = min(gram.side for gram in candidates)
            skipped += f"; {kind} skipped: a {side:,} x {side:,} matrix is too large"
    return chosen, (" and ".join(used) or "Frobenius norm") + skipped


def upper_bounds(tensors: Array, shape: tuple[int, ...], norms: Floats) -> Floats:
    """Return the smallest affordable upper bound for each row.

    The squared spectral norm is at most the top eigenvalue of any unfolding's Gram matrix. For a real tensor
    it is also at most that of the symmetrised Gram matrix over all modes but one.
    """
    size, (chosen, _) = math.prod(shape), choose_grams(shape, tensors.dtype.kind == "f")
    step = max(1, PART_ENTRIES // max([size] + [gram.side**2 for gram in chosen]))

    def squared_bound(first: int) -> Floats:
        part, squares = tensors[first : first + step].reshape(-1, *shape), norms[first : first + step] ** 2
        bound = squares * (1 + EPS * (size + 16))
        for modes, side, symmetrised in chosen:
            checkpoint()
            grams = gram_matrices(part, modes)
            if symmetrised:
                grams = symmetrise(grams, [shape[mode] for mode in modes]) / 2 ** len(modes)
            # Rounding in the inner products, in the averages and in the eigensolver.
            margin = EPS * (2 * size // side + 4 * side + 16) * squares
            bound = np.minimum(bound, np.linalg.eigvalsh(grams)[:, -1] + margin)
        return bound

    return np.sqrt(np.concatenate(list(run_tasks(squared_bound, range(0, len(tensors), step)))))


def _unfoldings(shape: tuple[int, ...]) -> Iterator[Gram]:
    """Each split of the modes once: single modes first, then the even splits, which tend to be best."""
    order, size = len(shape), math.prod(shape)
    for count in [1, *range(order // 2, 1, -1)]:
        for modes in combinations(range(order), count):
            if 2 * count < order or modes[0] == 0:
                side = math.prod(shape[mode] for mode in modes)
                others = tuple(mode for mode in range(order) if mode not in modes)
                yield Gram(modes, side, False) if side**2 <= size else Gram(others, size // side, False)


def _within_budget(candidates: list[Gram], size: int) -> Iterator[Gram]:
    remaining = BUDGET + BUDGET_PER_ENTRY * size
    for gram in candidates:
        cost = 4 * gram.side**3 + (gram.side + 100) * size
        if cost <= remaining:
            remaining -= cost
            yield gram
