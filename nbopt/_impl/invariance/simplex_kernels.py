"""A dual simplex method with bound flipping, for ``max cost @ x`` with ``A x <= b`` and ``0 <= x <= upper``.

Few rows bind, so only the active rows and a list of watched ones are read in an iteration. All of A is read
when those are satisfied. Tolerances are relative to each row's norm and to the size of the current point.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.blas import multiply_vector
from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._impl.invariance.simplex_basis import Basis, grow, invert, shrink
from nbopt._numeric.random_streams import uniform
from nbopt._numeric.selection import quickselect
from nbopt._types import AT_LIMIT, DONE, NOT_FINITE, Array, Floats, Indices

INFEASIBLE = -3
PAUSED = 2

_FEASIBLE = 1e-11
_CANCELLED = 1e-10  # a sum that is this share of its terms is zero
_JITTER = 1e-11  # in the costs, against cycling among ties
_STALE = 2**60  # an age at which the inverse is computed afresh
_IDLE, _WATCHED, _ACTIVE = range(3)
# The entries of a program's counters.
STATUS, SIZE, ITERATIONS = range(3)


class Program(NamedTuple):
    A: Floats
    b: Floats
    upper: Floats
    cost: Floats


class Space(NamedTuple):
    """By column, by row, and by place in the basis."""

    x: Floats  # 0 in the basic columns, until the end
    cost: Floats  # with the jitter, until the end
    reduced: Floats
    sides: Floats  # 1 at the upper bound, -1 at 0, and 0 if basic or fixed
    slopes: Floats
    steps: Floats
    keys: Floats
    masses: Floats
    y: Floats
    norms: Floats
    excess: Floats
    states: Indices
    watched: Indices
    values: Floats
    direction: Floats
    spare: Floats
    stream: Array


class Progress(NamedTuple):
    """All that is kept between slices, for a stack of programs. It starts at zero, with the status PAUSED."""

    x: Floats
    y: Floats  # the multipliers, or the proof that the program is infeasible
    members: Indices  # the basis's rows and columns
    counters: Indices


@jit
def advance(index: int, stack: Program, progress: Progress, work: float) -> None:
    """Go on with one of a stack of programs, for about `work` operations."""
    counters, members = progress.counters[index], progress.members[index]
    if counters[STATUS] != PAUSED:
        return
    program = Program(stack.A[index], stack.b[index], stack.upper[index], stack.cost[index])
    (m, n), k, most = program.A.shape, counters[SIZE], members.shape[1]
    space, scratch = _new_space(progress.x[index], progress.y[index], most), np.empty(32 * most)
    basis = Basis(members[0], members[1], np.empty((most, most)))
    if not _start(program, space, basis, k, counters[ITERATIONS] == 0):
        counters[STATUS] = NOT_FINITE
        return
    n_watched = _watch_worst(program, space, variable(0), 8 if k == 0 else 0)
    age, spent = _STALE, 0.0
    while True:
        if age > 30 + 2 * k:
            age = 0
            if not invert(program.A, basis, k, space.spare, scratch):
                counters[STATUS] = AT_LIMIT
                return
            _set_duals(program, space, basis, k)
        level = _set_values(program, space, basis, k)
        row, place, violation = _most_violated(program, space, basis, k, n_watched, level)
        spent += (k + n_watched + 30) * (n + k * k // 16)
        if violation == 0:
            before = n_watched
            _write_values(program, space, basis, k, 1.0)
            multiply_vector(program.A, space.x, space.excess)
            _write_values(program, space, basis, k, 0.0)
            n_watched = _watch_worst(program, space, n_watched, 8 + k)
            spent += m * n
            if n_watched > before:
                continue
            counters[STATUS] = DONE
        elif counters[ITERATIONS] >= 1000 + 50 * (m + n):
            counters[STATUS] = AT_LIMIT
        if counters[STATUS] != PAUSED or spent > work + 10.0 * m * n + 2.0 * k**3:
            break
        _set_direction(program, space, basis, k, row, place)
        column, leaving = _ratio_test(program, space, basis, k, violation)
        if column >= 0 or leaving >= 0:
            n_watched = _watch(space, basis.rows[leaving], n_watched) if leaving >= 0 else n_watched
            k = counters[SIZE] = _exchange(program, space, basis, k, row, place, column, leaving)
            counters[ITERATIONS] += 1
            age += 1
        elif age > 0:  # only a fresh inverse is trusted to say that nothing helps
            age = _STALE
        else:
            for r in range(k):
                stay_rolled()
                space.y[basis.rows[r]] = space.direction[r]
            if row >= 0:
                space.y[row] = 1.0
            counters[STATUS] = INFEASIBLE
            return
    if counters[STATUS] != PAUSED:
        if not invert(program.A, basis, k, space.spare, scratch):
            counters[STATUS] = AT_LIMIT
            return
        for j in range(n):
            stay_rolled()
            space.cost[j] = program.cost[j]
        _set_duals(program, space, basis, k)
        _set_values(program, space, basis, k)
        _write_values(program, space, basis, k, 1.0)


@jit.helper
def _new_space(x: Floats, y: Floats, most: int) -> Space:
    columns, rows, places = np.empty((7, len(x))), np.empty((2, len(y))), np.empty((3, most))
    marks, stream = np.zeros((2, len(y)), np.int64), np.zeros(1, np.uint64)
    by_column = x, columns[0], columns[1], columns[2], columns[3], columns[4], columns[5], columns[6]
    by_row = y, rows[0], rows[1], marks[0], marks[1]
    return Space(*(by_column + by_row + (places[0], places[1], places[2], stream)))


@jit.stored_helper
def _start(program: Program, space: Space, basis: Basis, k: int, is_new: bool) -> bool:
    """Set up what follows from the saved state, and say whether the data is finite."""
    A, upper, cost = program.A, program.upper, program.cost
    check = 0.0
    for j in range(len(upper)):
        stay_rolled()
        if is_new:
            space.x[j] = upper[j] if cost[j] > 0 else 0.0
        space.cost[j] = cost[j] * (1 + _JITTER * uniform(space.stream))
        space.sides[j] = 0.0 if upper[j] == 0 else 1.0 if space.x[j] > 0 else -1.0
        check += 0.0 * upper[j]
    for i in range(len(A)):
        norm = activity = 0.0
        for j in range(len(upper)):
            norm += abs(A[i, j])
            activity += A[i, j] * space.x[j]
        space.norms[i], space.excess[i] = norm or 1.0, activity
        check += 0.0 * norm + 0.0 * activity + 0.0 * program.b[i]
    for r in range(k):
        stay_rolled()
        space.states[basis.rows[r]], space.sides[basis.columns[r]] = _ACTIVE, 0.0
    return check == 0


@jit.stored_helper
def _watch_worst(program: Program, space: Space, n_watched: int, count: int) -> int:
    """Watch the most violated of the idle rows, whose activities are in `excess`."""
    excess = space.excess
    for i in range(len(excess)):
        stay_rolled()
        excess[i] = (excess[i] - program.b[i]) / space.norms[i] if space.states[i] == _IDLE else 0.0
    for _ in range(count):
        worst, most = -1, 0.0
        for i in range(len(excess)):
            stay_rolled()
            if excess[i] > most:
                worst, most = i, excess[i]
        if worst < 0:
            break
        n_watched, excess[worst] = _watch(space, worst, n_watched), 0.0
    return n_watched


@jit.inline
def _watch(space: Space, row: int, n_watched: int) -> int:
    """The list also holds the rows that have become active since, once each."""
    space.states[row] = _WATCHED
    for w in range(n_watched):
        stay_rolled()
        if space.watched[w] == row:
            return n_watched
    space.watched[n_watched] = row
    return n_watched + 1


@jit.stored_helper
def _set_duals(program: Program, space: Space, basis: Basis, k: int) -> None:
    A, cost, reduced = program.A, space.cost, space.reduced
    for j in range(len(reduced)):
        stay_rolled()
        reduced[j] = cost[j]
    for r in range(k):
        price, row = 0.0, basis.rows[r]
        for p in range(k):
            stay_rolled()
            price += cost[basis.columns[p]] * basis.inverse[p, r]
        space.y[row] = price = max(price, 0.0)
        for j in range(len(reduced)):
            reduced[j] -= price * A[row, j]


@jit.stored_helper
def _nonbasic_excess(program: Program, x: Floats, row: int) -> tuple[float, float]:
    """A row's excess without the basic columns, and the size of the terms in it."""
    total, size = -program.b[row], abs(program.b[row])
    for j in range(len(x)):
        term = program.A[row, j] * x[j]
        total += term
        size += abs(term)
    return total, size


@jit.stored_helper
def _set_values(program: Program, space: Space, basis: Basis, k: int) -> float:
    """Solve for the basic columns, with one refinement. Return the scale of their rounding errors."""
    level = 0.0
    for r in range(k):
        row = basis.rows[r]
        space.excess[row], size = _nonbasic_excess(program, space.x, row)
        space.values[r], level = 0.0, max(level, size / space.norms[row])
    for _ in range(2):
        for r in range(k):
            row = basis.rows[r]
            total, size = space.excess[row], 0.0
            for p in range(k):
                stay_rolled()
                term = program.A[row, basis.columns[p]] * space.values[p]
                total, size = total + term, size + abs(term)
            space.spare[r], level = total, max(level, size / space.norms[row])
        for p in range(k):
            total = 0.0
            for r in range(k):
                total += basis.inverse[p, r] * space.spare[r]
            space.values[p] -= total
    return level


@jit.stored_helper
def _write_values(program: Program, space: Space, basis: Basis, k: int, factor: float) -> None:
    for p in range(k):
        stay_rolled()
        column = basis.columns[p]
        space.x[column] = factor * min(max(space.values[p], 0.0), program.upper[column])


@jit.stored_helper
def _dual_direction(program: Program, space: Space, basis: Basis, k: int, row: int, place: int) -> float:
    """Find the multipliers' move as a row, or else a basic column's bound, is enforced. Return its norm."""
    direction, unit = space.direction, space.norms[row] if row >= 0 else 1.0
    for r in range(k):
        stay_rolled()
        direction[r] = (
            0.0 if row >= 0 else basis.inverse[place, r] * (1.0 if space.values[place] < 0 else -1.0)
        )
    for p in range(k if row >= 0 else 0):
        entry = program.A[row, basis.columns[p]]
        for r in range(k):
            direction[r] -= entry * basis.inverse[p, r]
    square = 1.0 if row >= 0 else 0.0
    for r in range(k):
        stay_rolled()
        square += (direction[r] * (space.norms[basis.rows[r]] / unit)) ** 2
    return unit * math.sqrt(square)


@jit.stored_helper
def _most_violated(
    program: Program, space: Space, basis: Basis, k: int, n_watched: int, level: float
) -> tuple[int, int, float]:
    """The steepest edge: a row or -1, a place in the basis or -1, and the violation, which is 0 if none."""
    best, found = 0.0, (-1, -1, 0.0)
    for option in range(k + n_watched):
        row, place, own_level = -1, -1, level
        if option < k:
            place = option
            violation = max(-space.values[place], space.values[place] - program.upper[basis.columns[place]])
        else:
            row = space.watched[option - k]
            if space.states[row] == _ACTIVE:
                continue
            violation, size = _nonbasic_excess(program, space.x, row)
            for p in range(k):
                stay_rolled()
                violation += program.A[row, basis.columns[p]] * space.values[p]
            own_level = max(level, size / space.norms[row])
            if violation <= best * space.norms[row]:
                continue
        if violation > 0:
            length = _dual_direction(program, space, basis, k, row, place)
            if violation / length > max(best, _FEASIBLE * own_level):
                # Without the slight relief, a point that is just feasible can look infeasible.
                best, found = violation / length, (row, place, violation - _FEASIBLE / 2 * own_level * length)
    return found


@jit.stored_helper
def _set_direction(program: Program, space: Space, basis: Basis, k: int, row: int, place: int) -> None:
    """Find how fast each reduced cost falls, and the step at which it changes sign."""
    A, slopes, sizes, n = program.A, space.slopes, space.steps, len(space.x)
    length = _dual_direction(program, space, basis, k, row, place)
    for j in range(n):
        slopes[j] = A[max(row, 0), j] * (row >= 0)
        sizes[j] = abs(slopes[j])
    for r in range(k):
        active, rate = basis.rows[r], space.direction[r]
        if abs(rate) * space.norms[active] < 1e-2 * _CANCELLED * length:
            space.direction[r] = 0.0
            continue
        for j in range(n):
            term = rate * A[active, j]
            slopes[j] += term
            sizes[j] += abs(term)
    for j in range(n):
        meets_zero = slopes[j] * space.sides[j] > _CANCELLED * sizes[j]
        space.steps[j] = max(space.reduced[j] / slopes[j], 0.0) if meets_zero else math.inf


@jit.stored_helper
def _ratio_test(program: Program, space: Space, basis: Basis, k: int, violation: float) -> tuple[int, int]:
    """Take the longest step that helps, and flip the columns that it passes.

    Return the column that enters, or else the place of the row that leaves, with -1 for the other. The
    step is left at the end of `direction`.
    """
    steps, slopes, upper, n = space.steps, space.slopes, program.upper, len(space.x)
    step, leaving, column = math.inf, -1, -1
    for r in range(k):
        stay_rolled()
        if space.direction[r] < 0 and space.y[basis.rows[r]] / -space.direction[r] < step:
            step, leaving = space.y[basis.rows[r]] / -space.direction[r], r
    count, relief = 0, 0.0
    for j in range(n):
        stay_rolled()
        space.keys[count], space.masses[count] = -steps[j], abs(slopes[j]) * upper[j]
        count += steps[j] < step
    for j in range(count):
        relief += space.masses[j]
    if relief >= violation:
        step, leaving = -quickselect(space.keys, space.masses, count, violation, space.stream), -1
        for j in range(n):
            violation -= abs(slopes[j]) * upper[j] if steps[j] < step else 0.0
        for j in range(n):
            stay_rolled()
            if steps[j] == step and (violation > 0 or column < 0):
                if column >= 0:
                    steps[column] = -1.0  # a tie that is passed
                column, violation = j, violation - abs(slopes[j]) * upper[j]
    elif leaving < 0:
        return -1, -1
    for j in range(n):
        side = -space.sides[j] if steps[j] < step else space.sides[j]
        space.sides[j], space.x[j] = side, upper[j] if side > 0 else 0.0
        space.reduced[j] -= step * slopes[j]
    for r in range(k):
        stay_rolled()
        space.y[basis.rows[r]] = max(space.y[basis.rows[r]] + step * space.direction[r], 0.0)
    space.direction[k] = step
    return column, leaving


@jit.stored_helper
def _exchange(
    program: Program, space: Space, basis: Basis, k: int, row: int, place: int, column: int, leaving: int
) -> int:
    """Update the basis after the ratio test, and return its new size."""
    image, step = space.spare, space.direction[k]
    for p in range(k):
        total = basis.inverse[p, leaving] if column < 0 else 0.0
        for r in range(0 if column < 0 else k):
            stay_rolled()
            total += basis.inverse[p, r] * program.A[basis.rows[r], column]
        image[p] = total
    if row >= 0:
        space.y[row], space.states[row] = step, _ACTIVE
    else:
        freed, side = basis.columns[place], -1.0 if space.values[place] < 0 else 1.0
        space.sides[freed], space.reduced[freed] = side, side * step
        space.x[freed] = program.upper[freed] if side > 0 else 0.0
    if column >= 0:
        space.x[column] = space.sides[column] = 0.0
    else:
        space.y[basis.rows[leaving]] = 0.0
    pivot = space.slopes[column] if column >= 0 else space.direction[leaving]
    grow(basis, k, row, column, space.direction, image, pivot)
    size, bound = k + 1, k
    if column < 0:
        shrink(basis, size, k, leaving)
        size, bound = size - 1, leaving
    if row < 0:
        shrink(basis, size, place, bound)
        size -= 1
    return size
