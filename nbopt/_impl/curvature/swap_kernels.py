"""Sweeps that replace one chosen item by another wherever that gains more than `least`."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.curvature.limits_kernels import Room
from nbopt._impl.submodular.point_kernels import tallied
from nbopt._types import Array, Floats, Indices

_FIELDS = ("n_swaps", "place", "level", "n_out", "n_seen", "n_kept", "best")
RECORD = np.dtype([*((name, np.int64) for name in _FIELDS), ("best_gain", np.float64)])


class Sweep(NamedTuple):
    chosen: Indices  # the items that may leave
    losses: Floats  # what the removal of each costs
    candidates: Indices
    least: float
    scratch: Array  # the overlap with each item, or the number of candidates left at each level
    record: Array


@jit.inline
def _flip(objective: Any, state: Any, x: Indices, room: Room, e: int) -> None:
    room.take(e, 1 - 2 * x[e])
    objective.move(state, e, x[e], 1 - x[e])
    x[e] = 1 - x[e]


@jit.generic
def by_overlaps(
    objective: Any, state: Any, x: Indices, room: Room, sweep: Sweep, n_steps: int, tally: Indices
) -> bool:
    """Price each candidate against all removals in one call. Return whether the sweep is done."""
    objective, state, room, sweep = borrowed(objective), borrowed(state), borrowed(room), borrowed(sweep)
    record, chosen, overlaps = sweep.record[0], sweep.chosen, sweep.scratch
    start = record["place"]
    stop = record["place"] = min(start + n_steps, len(sweep.candidates))
    for e in sweep.candidates[start:stop]:
        for r in chosen:
            overlaps[r] = 0.0
        gain = tallied(objective.overlaps(state, e, overlaps), e, tally)
        best, most = -1, sweep.least
        for place in range(len(chosen)):
            change = gain + overlaps[chosen[place]] - sweep.losses[place]
            if change > most and room.fits_for(e, chosen[place]):
                best, most = place, change
        if best >= 0:
            for item in (chosen[best], e):
                _flip(objective, state, x, room, item)
            chosen[best] = e
            record["n_swaps"] += 1
            for place in range(len(chosen)):
                r = chosen[place]
                sweep.losses[place] = -tallied(objective.gain(state, r, x[r], x[r] - 1), r, tally)
    return stop == len(sweep.candidates)


@jit.generic
def by_halving(
    objective: Any, state: Any, x: Indices, room: Room, sweep: Sweep, n_steps: int, tally: Indices
) -> bool:
    """Sweep with nothing but gains and moves. Return whether the sweep is done.

    The chosen items, by rising loss, leave in blocks of ``2**level``. A candidate gains at least as much in
    a whole block's absence as in one item's. So one that gains no more than the block's least loss can
    replace none of it, and only the others go on to the block's halves.
    """
    objective, state, room, sweep = borrowed(objective), borrowed(state), borrowed(room), borrowed(sweep)
    record, chosen, candidates, counts = sweep.record[0], sweep.chosen, sweep.candidates, sweep.scratch
    for _ in range(n_steps):
        place, level = record["place"], record["level"]
        # The items from `place` to `n_out` are out. Make those the block, or none when it is finished.
        wanted = min(place + (1 << level), len(chosen)) if level >= 0 else place
        if record["n_out"] != wanted:
            step = 1 if record["n_out"] < wanted else -1
            _flip(objective, state, x, room, chosen[record["n_out"] + min(step, 0)])
            record["n_out"] += step
        elif level < 0:
            place = record["place"] = record["n_out"] = place + (1 << (-1 - level))
            if place >= len(chosen):
                return True
            level = 0
            while level < len(counts) - 2 and not place >> level & 1:
                level += 1
            record["level"] = level
        elif record["n_seen"] < counts[level + 1]:
            seen, kept = record["n_seen"], record["n_kept"]
            e = candidates[seen]
            record["n_seen"] += 1
            if x[e] == 0 and room.fits(e):
                gain = tallied(objective.gain(state, e, x[e], x[e] + 1), e, tally)
                if gain > sweep.losses[place] + sweep.least:
                    candidates[seen], candidates[kept], record["n_kept"] = candidates[kept], e, kept + 1
                    if kept == 0 or gain > record["best_gain"]:
                        record["best"], record["best_gain"] = e, gain
        else:
            counts[level], r = record["n_kept"], chosen[place]
            if level == 0 and counts[0] > 0:
                # Swaps may have changed the loss.
                loss = tallied(objective.gain(state, r, x[r], x[r] + 1), r, tally)
                if record["best_gain"] > loss + sweep.least:
                    chosen[place] = record["best"]
                    record["n_swaps"] += 1
            record["level"] = level - 1 if level > 0 and counts[level] > 0 else -1 - level
            record["n_seen"] = record["n_kept"] = 0
    return False
