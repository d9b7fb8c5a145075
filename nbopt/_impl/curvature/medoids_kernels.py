"""Local search for exemplars, in which each point sees only the three that were nearest to it.

Each exemplar has a slot, and its cell is the points that list that slot. The cost under those lists is an
upper bound on the true cost. Every move here lowers it, and making the lists again lowers it further.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LAST_TAG
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.objectives.rows_kernels import column_of, row_of
from nbopt._numeric.random_streams import uniform
from nbopt._numeric.vectors import fill
from nbopt._types import Array, Floats, Indices

N_LISTED = 3
# In a larger cell, a drawn candidate is measured only against the points that the slot serves.
_SMALL_CELL = 512


@jit.methods
class Pool(NamedTuple):
    """Facility location of a few candidates on weighted clients, which are at `nearest` from an exemplar."""

    distances: Array
    weights: Array
    nearest: Array

    def size(self) -> int:
        return len(self.distances)

    def start(self) -> Array:
        return self.nearest

    def gain(self, nearest: Array, e: int, old: int, new: int) -> float:
        row = self.distances[e]
        total = zero = row.dtype.type(0)
        for client in range(len(row)):
            margin = nearest[client] - row[client]
            total += self.weights[client] * (margin if margin > zero else zero)
        return float(total)

    def move(self, nearest: Array, e: int, old: int, new: int) -> None:
        row = self.distances[e]
        for client in range(len(row)):
            nearest[client] = row[client] if row[client] < nearest[client] else nearest[client]


@jit
def keep_three(
    products: Array,
    centre_squares: Array,
    point_squares: Array,
    first: int,
    keys: Indices,
    is_root: bool,
    gains: Floats,
) -> None:
    """Merge a tile of centres, numbered from `first`, into each point's three smallest keys.

    A key is the bits of a squared distance, with the slot in the last ones, so that no branch is needed. If
    there are `gains`, each centre adds to its own what it takes off the distances after those before it.
    """
    zero, smallest, middle, largest = products.dtype.type(0), keys[0], keys[1], keys[2]
    for c in range(len(centre_squares)):
        row, own = products[c], centre_squares[c]
        for j in range(len(row)):
            square = own + point_squares[j] - (row[j] + row[j])
            row[j] = square if square > zero else zero
        if len(gains):
            total = 0.0
            for j in range(len(row)):
                before, after = np.int64(smallest[j] & ~LAST_TAG).view(np.float64), np.float64(row[j])
                saved = math.sqrt(before) - math.sqrt(after) if is_root else before - after
                total += saved if saved > 0 else 0.0
            gains[first + c] += total
        for j in range(len(row)):
            key = np.float64(row[j]).view(np.int64) & ~LAST_TAG | (first + c)
            a, b = smallest[j], middle[j]
            smallest[j], middle[j], largest[j] = (
                min(a, key),
                min(b, max(a, key)),
                min(largest[j], max(b, key)),
            )


@jit.generic
def listed_distances(points: Any, chosen: Indices, first: int, slots: Array, distances: Floats) -> None:
    """Compute some points' distances to their slots from differences, which do not cancel as products do."""
    points = borrowed(points)
    for i in range(len(slots)):
        for rank in range(N_LISTED):
            slot = slots[i, rank]
            distances[i, rank] = points.distance(first + i, chosen[slot]) if slot < len(chosen) else np.inf


@jit.methods
class Cells(NamedTuple):
    chosen: Indices  # the point in each slot
    is_chosen: Array
    n_fixed: int  # the first slots hold the initial items
    starts: Indices  # of each slot's members
    members: Indices  # a point times 4, plus the slot's rank in its list
    distances: Floats  # for each point, to its three slots and to the nearest relocated exemplar
    proposals: Indices  # for each cell, the best point found to join it
    proposal_gains: Floats

    def members_of(self, slot: int) -> Indices:
        return self.members[self.starts[slot] : self.starts[slot + 1]]

    def own(self, member: int) -> float:
        return self.distances[member >> 2, member & 3]

    def without(self, member: int) -> float:
        """The member's distance if this cell had no exemplar."""
        i, rank = member >> 2, member & 3
        a, b = self.distances[i, (rank + 1) & 3], self.distances[i, (rank + 2) & 3]
        return min(a, b, self.distances[i, (rank + 3) & 3])

    def loss(self, slot: int) -> float:
        total = 0.0
        for member in self.members_of(slot):
            total += max(self.without(member) - self.own(member), 0.0)
        return total

    def replace(self, points: Any, remaining: Remaining, slot: int, e: int) -> None:
        for item, count in ((self.chosen[slot], -1), (e, 1)):
            remaining.take(item, count)
            self.is_chosen[item] = count > 0
        self.chosen[slot] = e
        for member in self.members_of(slot):
            self.distances[member >> 2, member & 3] = points.distance(member >> 2, e)


class Cell(NamedTuple):
    """A slot's members, with those that it serves first, and room to try candidates."""

    points: Indices
    own: Floats
    without: Floats
    centre: Floats
    tried: Indices
    scores: Floats


@jit.inline
def _gather(cells: Cells, slot: int, cell: Cell) -> tuple[int, float]:
    """Return how many members the slot serves, and their cost."""
    members, n_served, cost = cells.members_of(slot), 0, 0.0
    for position in range(len(members)):
        member = members[position]
        own, without = cells.own(member), cells.without(member)
        place = n_served if own <= without else len(members) - 1 - position + n_served
        cell.points[place], cell.own[place], cell.without[place] = member >> 2, own, without
        n_served, cost = n_served + int(own <= without), cost + (own if own <= without else 0.0)
    return n_served, cost


@jit.inline
def _find_centre(points: Any, cell: Cell, n_served: int, cost: float) -> None:
    """The mean of the served points, or for plain distances a step of Weiszfeld's towards their median."""
    centre, total = cell.centre, 1e-300
    fill(centre, 0.0)
    for j in range(n_served):
        weight = 1 / (max(cell.own[j], cost / n_served / 4) + 1e-100) if points.is_root else 1.0
        columns, values = row_of(points.starts, points.columns, points.values, cell.points[j])
        for entry in range(len(values)):
            centre[column_of(columns, entry)] += weight * values[entry]
        total += weight
    for j in range(len(centre)):
        centre[j] *= 1 / total


@jit.inline
def _list_central(
    points: Any, cells: Cells, remaining: Remaining, slot: int, cell: Cell, n_served: int
) -> int:
    """List the members nearest the centre that may take the slot. Return their number."""
    tried, scores, count = cell.tried, cell.scores, 0
    for j in range(len(cells.members_of(slot)) if slot >= cells.n_fixed else 0):
        i = cell.points[j]
        if j >= n_served and count == len(scores):
            break
        columns, values = row_of(points.starts, points.columns, points.values, i)
        score = points.offsets[i]
        for entry in range(len(values)):
            score += values[entry] * (values[entry] - 2 * cell.centre[column_of(columns, entry)])
        is_near = count < len(scores) or score < scores[count - 1]
        if is_near and not cells.is_chosen[i] and remaining.fits_in_place_of(i, cells.chosen[slot]):
            rank = min(count, len(scores) - 1)
            count = rank + 1
            while rank > 0 and scores[rank - 1] > score:
                scores[rank], tried[rank] = scores[rank - 1], tried[rank - 1]
                rank -= 1
            scores[rank], tried[rank] = score, i
    return count


@jit.generic
def move_within_cells(
    points: Any, cells: Cells, remaining: Remaining, cell: Cell, first: int, last: int, stream: Array
) -> None:
    """Replace each of some exemplars by the best of a few members of its cell, and propose one to join it.

    The members that are tried are those nearest the centre, and as many drawn by their distance.
    """
    points, cells, remaining, cell = borrowed(points), borrowed(cells), borrowed(remaining), borrowed(cell)
    tried, instead, beside = cell.tried, np.empty(len(cell.tried)), np.empty(len(cell.tried))
    for slot in range(first, last):
        members, (n_served, cost) = cells.members_of(slot), _gather(cells, slot, cell)
        _find_centre(points, cell, n_served, cost)
        count = n_central = _list_central(points, cells, remaining, slot, cell, n_served)
        spacing = cost / len(cell.scores)
        offset = spacing * uniform(stream)
        for j in range(n_served):
            offset -= cell.own[j]
            if offset < 0 and count < len(tried) and not cells.is_chosen[cell.points[j]]:
                tried[count], count, offset = cell.points[j], count + 1, offset % spacing
        fill(instead, 0.0)
        fill(beside, 0.0)
        for j in range(len(members)):
            without = cell.without[j]
            now = min(without, cell.own[j])
            for t in range(count if j < max(n_served, _SMALL_CELL) else n_central):
                distance = points.distance(cell.points[j], tried[t])
                instead[t] += now - min(distance, without)
                beside[t] += now - min(distance, now)
        best, best_gain = -1, 1e-6 * cost
        for t in range(count if slot >= cells.n_fixed else 0):
            if instead[t] > best_gain and remaining.fits_in_place_of(tried[t], cells.chosen[slot]):
                best, best_gain = tried[t], instead[t]
        for t in range(count):
            if beside[t] > cells.proposal_gains[slot] and tried[t] != best:
                cells.proposals[slot], cells.proposal_gains[slot] = tried[t], beside[t]
        if best >= 0:
            cells.replace(points, remaining, slot, best)


@jit.generic
def relocate(
    points: Any, cells: Cells, remaining: Remaining, by_gain: Indices, losses: Floats, by_loss: Indices
) -> None:
    """Give some cells their proposals, each in place of the least useful exemplar that makes room for it.

    `by_loss` sorts the slots by their `losses`, each of which becomes infinite once its slot has moved.
    """
    points, cells, remaining = borrowed(points), borrowed(cells), borrowed(remaining)
    for cell in by_gain:
        e, gain = cells.proposals[cell], 0.0
        for member in cells.members_of(cell):
            gain += max(min(cells.own(member), cells.without(member)) - points.distance(member >> 2, e), 0.0)
        for slot in by_loss:
            if cells.is_chosen[e] or gain <= losses[slot] < np.inf:
                break
            may_move = losses[slot] < np.inf and remaining.fits_in_place_of(e, cells.chosen[slot])
            if may_move and cells.loss(slot) < gain * (1 - 1e-6):
                cells.replace(points, remaining, slot, e)
                for member in cells.members_of(cell):
                    i = member >> 2
                    cells.distances[i, N_LISTED] = min(cells.distances[i, N_LISTED], points.distance(i, e))
                losses[slot] = np.inf
