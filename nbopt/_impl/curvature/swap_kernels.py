"""Sweeps that replace one chosen item by another wherever that gains more than `min_gain`."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.point_kernels import count_gain
from nbopt._types import Array, Floats, Indices

_FIELDS = ("n_swaps", "position", "level", "n_out", "n_seen", "n_kept", "best")
RECORD = np.dtype([*((name, np.int64) for name in _FIELDS), ("best_gain", np.float64)])


class Sweep(NamedTuple):
    chosen: Indices  # the items that may leave
    losses: Floats  # what the removal of each costs
    candidates: Indices
    min_gain: float
    scratch: Array  # the overlap with each item, or the number of candidates left at each level
    record: Array


@jit.inline
def _flip(objective: Any, state: Any, x: Indices, remaining: Remaining, e: int) -> None:
    remaining.take(e, 1 - 2 * x[e])
    objective.move(state, e, x[e], 1 - x[e])
    x[e] = 1 - x[e]


@jit.generic
def by_overlaps(
    objective: Any,
    state: Any,
    x: Indices,
    remaining: Remaining,
    sweep: Sweep,
    n_steps: int,
    counters: Indices,
) -> bool:
    """Sweep with one call of ``overlaps`` for each candidate. Return whether the sweep is done.

    Swapping e for r changes the value by ``gain(e) + overlaps[r] - loss(r)``.
    """
    objective = borrowed(objective)
    state = borrowed(state)
    remaining = borrowed(remaining)
    sweep = borrowed(sweep)
    record, chosen, overlaps = sweep.record[0], sweep.chosen, sweep.scratch
    start = record["position"]
    stop = record["position"] = min(start + n_steps, len(sweep.candidates))
    for e in sweep.candidates[start:stop]:
        for r in chosen:
            overlaps[r] = 0.0
        gain = count_gain(objective.overlaps(state, e, overlaps), e, counters)
        best, best_change = -1, sweep.min_gain
        for position in range(len(chosen)):
            change = gain + overlaps[chosen[position]] - sweep.losses[position]
            if change > best_change and remaining.fits_in_place_of(e, chosen[position]):
                best, best_change = position, change
        if best >= 0:
            for item in (chosen[best], e):
                _flip(objective, state, x, remaining, item)
            chosen[best] = e
            record["n_swaps"] += 1
            for position in range(len(chosen)):
                r = chosen[position]
                sweep.losses[position] = -count_gain(objective.gain(state, r, x[r], x[r] - 1), r, counters)
    return stop == len(sweep.candidates)


@jit.generic
def by_halving(
    objective: Any,
    state: Any,
    x: Indices,
    remaining: Remaining,
    sweep: Sweep,
    n_steps: int,
    counters: Indices,
) -> bool:
    """Sweep with nothing but gains and moves. Return whether the sweep is done.

    The chosen items, in ascending order of loss, are removed in blocks of ``2**level``. By submodularity, a
    candidate gains at least as much without a whole block as without one item of it. So a candidate that
    gains no more than the block's least loss can replace none of its items, and only the other candidates are
    tried on the block's two halves.
    """
    objective = borrowed(objective)
    state = borrowed(state)
    remaining = borrowed(remaining)
    sweep = borrowed(sweep)
    record, chosen, candidates, counts = sweep.record[0], sweep.chosen, sweep.candidates, sweep.scratch
    for _ in range(n_steps):
        position, level = record["position"], record["level"]
        # The chosen items from `position` to `n_out` are removed. Each step removes or restores one, until
        # they are exactly the current block. A negative level marks a finished block, which is restored
        # whole.
        wanted = min(position + (1 << level), len(chosen)) if level >= 0 else position
        if record["n_out"] != wanted:
            step = 1 if record["n_out"] < wanted else -1
            _flip(objective, state, x, remaining, chosen[record["n_out"] + min(step, 0)])
            record["n_out"] += step
        elif level < 0:
            position = record["position"] = record["n_out"] = position + (1 << (-1 - level))
            if position >= len(chosen):
                return True
            level = 0
            while level < len(counts) - 2 and not position >> level & 1:
                level += 1
            record["level"] = level
        elif record["n_seen"] < counts[level + 1]:
            seen, kept = record["n_seen"], record["n_kept"]
            e = candidates[seen]
            record["n_seen"] += 1
            if x[e] == 0 and remaining.fits(e):
                gain = count_gain(objective.gain(state, e, x[e], x[e] + 1), e, counters)
                if gain > sweep.losses[position] + sweep.min_gain:
                    candidates[seen], candidates[kept], record["n_kept"] = candidates[kept], e, kept + 1
                    if kept == 0 or gain > record["best_gain"]:
                        record["best"], record["best_gain"] = e, gain
        else:
            counts[level], r = record["n_kept"], chosen[position]
            if level == 0 and counts[0] > 0:
                # Swaps may have changed the loss.
                loss = count_gain(objective.gain(state, r, x[r], x[r] + 1), r, counters)
                if record["best_gain"] > loss + sweep.min_gain:
                    chosen[position] = record["best"]
                    record["n_swaps"] += 1
            record["level"] = level - 1 if level > 0 and counts[level] > 0 else -1 - level
            record["n_seen"] = record["n_kept"] = 0
    return False
