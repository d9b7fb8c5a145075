"""Certified upper bounds on the spectral norm, as top eigenvalues of Gram matrices."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.threads import run_tasks
from nbopt._impl.tensor.splits import promising_splits
from nbopt._types import Array, Floats

EPS = float(np.finfo(float).eps)
# The operations that each kind of bound may spend on a tensor: a fixed amount, plus an amount per entry.
BUDGET, BUDGET_PER_ENTRY = 4.5e9, 2000
# The best split of a search may cost this much for each entry, which is about what the power sweeps cost.
SEARCHED_PER_ENTRY = 25_000
MAX_UNFOLDINGS, N_RUNNERS_UP = 128, 3
# A squared bound within this factor of the squared value needs no search, which is in float32.
_TIGHT = 1.0001
PART_ENTRIES = 2**18

Splits: TypeAlias = tuple[tuple[int, ...], ...]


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


class Plan(NamedTuple):
    """The matrices that every tensor gets, the longest side of a split to search for, or 0, and a note."""

    grams: list[Gram]
    max_side: int
    note: str


def plan_bounds(shape: tuple[int, ...], real: bool, splits: Splits) -> Plan:
    size, order = math.prod(shape), len(shape)
    n_splits = 2 ** (order - 1) - 1
    counts = [1, *range(order // 2, 1, -1)] if n_splits <= MAX_UNFOLDINGS else [1]
    candidates = [
        _unfolding(shape, modes)
        for count in counts
        for modes in combinations(range(order), count)
        if 2 * count < order or modes[0] == 0
    ]
    grams, max_side = list(_within_budget(candidates, size)), 0
    notes = ["unfoldings" if grams else "Frobenius norm"]
    if len(grams) < n_splits:
        notes.append(f"{n_splits - len(grams):,} of {n_splits:,} splits skipped")
        if order > 3:
            sides = range(1, math.isqrt(size) + 1)
            max_side = bisect_right(sides, BUDGET + SEARCHED_PER_ENTRY * size, key=lambda n: _cost(n, size))
            notes[-1] += f", but for the best of a search with sides of up to {max_side:,}"
        else:
            notes[-1] += " as too large"
    if real:
        longest_first = sorted(range(order), key=lambda mode: -shape[mode])
        candidates = [
            Gram((*range(mode), *range(mode + 1, order)), size // shape[mode], True) for mode in longest_first
        ]
        if symmetrised := list(_within_budget(candidates, size)):
            grams, notes[0] = grams + symmetrised, "unfoldings and " * bool(grams) + "symmetrised Gram"
        else:
            side = candidates[0].side
            notes.append(f"symmetrised Gram skipped: a {side:,} x {side:,} matrix is too large")
    given = [_unfolding(shape, modes) for modes in splits]
    if given:
        notes.insert(1, "the given splits")
    return Plan(given + grams, max_side, "; ".join(notes))


def upper_bounds(
    tensors: Array, shape: tuple[int, ...], norms: Floats, values: Floats, splits: Splits
) -> Floats:
    """Return the smallest affordable upper bound for each row. The search ends at one that meets its value.

    The squared spectral norm is at most the top eigenvalue of any unfolding's Gram matrix. For a real tensor
    it is also at most that of the symmetrised Gram matrix over all modes but one.
    """
    size, (chosen, max_side, _) = math.prod(shape), plan_bounds(shape, tensors.dtype.kind == "f", splits)
    step = max(1, PART_ENTRIES // max([size] + [gram.side**2 for gram in chosen]))

    def squared_bound(first: int) -> Floats:
        part, squares = tensors[first : first + step].reshape(-1, *shape), norms[first : first + step] ** 2
        bound = np.minimum(squares * (1 + EPS * (size + 16)), _least_eigenvalue(part, chosen, squares))
        targets = _TIGHT * values[first : first + step] ** 2
        for k in np.flatnonzero(bound > targets) if max_side else []:
            found = promising_splits(part[k], max_side, targets[k])[: 1 + N_RUNNERS_UP]
            searched = [_unfolding(shape, modes) for modes in found]
            searched[1:] = _within_budget(searched[1:], size)
            bound[k] = min(bound[k], _least_eigenvalue(part[k : k + 1], searched, squares[k : k + 1])[0])
        return bound

    return np.sqrt(np.concatenate(list(run_tasks(squared_bound, range(0, len(tensors), step)))))


def _least_eigenvalue(tensors: Array, chosen: list[Gram], squares: Floats) -> Floats:
    """For each tensor, the least top eigenvalue of these matrices, rounded up."""
    least = np.full(len(tensors), np.inf)
    for modes, side, symmetrised in chosen:
        checkpoint()
        grams = gram_matrices(tensors, modes)
        if symmetrised:
            grams = symmetrise(grams, [tensors.shape[1 + mode] for mode in modes]) / 2 ** len(modes)
        # Rounding in the inner products, in the averages and in the eigensolver.
        margin = EPS * (2 * tensors[0].size // side + 4 * side + 16) * squares
        least = np.minimum(least, np.linalg.eigvalsh(grams)[:, -1] + margin)
    return least


def _unfolding(shape: tuple[int, ...], modes: tuple[int, ...]) -> Gram:
    """The Gram matrix of the shorter side."""
    size, side = math.prod(shape), math.prod(shape[mode] for mode in modes)
    others = tuple(mode for mode in range(len(shape)) if mode not in modes)
    return Gram(modes, side, False) if side**2 <= size else Gram(others, size // side, False)


def _cost(side: int, size: int) -> int:
    return 4 * side**3 + (side + 100) * size


def _within_budget(candidates: list[Gram], size: int) -> Iterator[Gram]:
    remaining = BUDGET + BUDGET_PER_ENTRY * size
    for gram in candidates:
        if (cost := _cost(gram.side, size)) <= remaining:
            remaining -= cost
            yield gram
