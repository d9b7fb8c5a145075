"""A dual simplex method with bound flipping, for ``max cost @ x`` with ``A x <= b`` and ``0 <= x <= upper``.

Few rows bind, so it uses row generation: an iteration reads only the active rows and a list of candidate
rows, and all of A is read only when those are satisfied. Tolerances are relative to each row's norm and to
the size of the current point. The solver is nbopt's own, and is not from the paper.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.blas import multiply_vector
from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._impl.invariance.simplex_basis import Basis, border, invert, remove_pair
from nbopt._numeric.random_streams import uniform
from nbopt._numeric.selection import quickselect
from nbopt._types import AT_LIMIT, DONE, NOT_FINITE, Array, Floats, Indices

INFEASIBLE = -3
PAUSED = 2

_FEASIBILITY_TOL = 1e-11
_CANCELLATION_TOL = 1e-10  # a sum below this fraction of its terms' size counts as zero
_COST_PERTURBATION = 1e-11  # relative; it prevents cycling on degenerate programs
_FORCE_REFACTOR = 2**60  # an update count that forces the inverse to be recomputed
_INACTIVE, _CANDIDATE, _ACTIVE = range(3)
# The entries of a program's counters.
STATUS, SIZE, ITERATIONS = range(3)


class BoxProgram(NamedTuple):
    A: Floats
    b: Floats
    upper: Floats
    cost: Floats


class SimplexWorkspace(NamedTuple):
    """Work arrays: first those indexed by column, then by row, then by position in the basis."""

    x: Floats  # 0 in the basic columns, until the end
    cost: Floats  # perturbed until the last solve
    reduced_costs: Floats
    bound_status: Floats  # 1 at the upper bound, -1 at 0, and 0 if basic or fixed
    pivot_row: Floats
    breakpoints: Floats
    keys: Floats
    flip_weights: Floats
    y: Floats
    norms: Floats
    excess: Floats
    row_status: Indices
    candidates: Indices
    basic_values: Floats
    direction: Floats
    scratch_vector: Floats
    stream: Array


class SimplexState(NamedTuple):
    """All that is kept between slices, for a stack of programs. It starts at zero, with the status PAUSED."""

    x: Floats
    y: Floats  # the dual values, or a Farkas certificate of infeasibility
    basis_indices: Indices  # the basis's rows and columns
    counters: Indices


@jit
def dual_simplex(index: int, stack: BoxProgram, state: SimplexState, work: float) -> None:
    """Continue the dual simplex method on one program of a stack, for about `work` operations.

    It minimises the dual ``b @ y + upper @ max(cost - y @ A, 0)`` over ``y >= 0``. Each iteration picks a
    violated constraint by dual steepest edge, takes the long-step ratio test, and pivots.
    """
    counters, basis_indices = state.counters[index], state.basis_indices[index]
    if counters[STATUS] != PAUSED:
        return
    program = BoxProgram(stack.A[index], stack.b[index], stack.upper[index], stack.cost[index])
    (m, n), k, max_basis = program.A.shape, counters[SIZE], basis_indices.shape[1]
    workspace, scratch = _new_workspace(state.x[index], state.y[index], max_basis), np.empty(32 * max_basis)
    basis = Basis(basis_indices[0], basis_indices[1], np.empty((max_basis, max_basis)))
    if not _initialize(program, workspace, basis, k, counters[ITERATIONS] == 0):
        counters[STATUS] = NOT_FINITE
        return
    n_candidates = _add_most_violated(program, workspace, variable(0), 8 if k == 0 else 0)
    n_updates, work_done = _FORCE_REFACTOR, 0.0
    while True:
        if n_updates > 30 + 2 * k:
            n_updates = 0
            if not invert(program.A, basis, k, workspace.scratch_vector, scratch):
                counters[STATUS] = AT_LIMIT
                return
            _set_duals(program, workspace, basis, k)
        error_scale = _solve_basic_values(program, workspace, basis, k)
        row, position, violation = _most_violated(program, workspace, basis, k, n_candidates, error_scale)
        work_done += (k + n_candidates + 30) * (n + k * k // 16)
        if violation == 0:
            before = n_candidates
            _write_basic_values(program, workspace, basis, k, 1.0)
            multiply_vector(program.A, workspace.x, workspace.excess)
            _write_basic_values(program, workspace, basis, k, 0.0)
            n_candidates = _add_most_violated(program, workspace, n_candidates, 8 + k)
            work_done += m * n
            if n_candidates > before:
                continue
            counters[STATUS] = DONE
        elif counters[ITERATIONS] >= 1000 + 50 * (m + n):
            counters[STATUS] = AT_LIMIT
        if counters[STATUS] != PAUSED or work_done > work + 10.0 * m * n + 2.0 * k**3:
            break
        _set_pivot_row(program, workspace, basis, k, row, position)
        column, leaving = _ratio_test(program, workspace, basis, k, violation)
        if column >= 0 or leaving >= 0:
            n_candidates = (
                _add_candidate(workspace, basis.rows[leaving], n_candidates) if leaving >= 0 else n_candidates
            )
            k = counters[SIZE] = _pivot(program, workspace, basis, k, row, position, column, leaving)
            counters[ITERATIONS] += 1
            n_updates += 1
        elif n_updates > 0:  # confirm infeasibility with a freshly computed inverse
            n_updates = _FORCE_REFACTOR
        else:
            for r in range(k):
                stay_rolled()
                workspace.y[basis.rows[r]] = workspace.direction[r]
            if row >= 0:
                workspace.y[row] = 1.0
            counters[STATUS] = INFEASIBLE
            return
    if counters[STATUS] != PAUSED:
        if not invert(program.A, basis, k, workspace.scratch_vector, scratch):
            counters[STATUS] = AT_LIMIT
            return
        for j in range(n):
            stay_rolled()
            workspace.cost[j] = program.cost[j]
        _set_duals(program, workspace, basis, k)
        _solve_basic_values(program, workspace, basis, k)
        _write_basic_values(program, workspace, basis, k, 1.0)


@jit.helper
def _new_workspace(x: Floats, y: Floats, max_basis: int) -> SimplexWorkspace:
    columns, rows, by_position = np.empty((7, len(x))), np.empty((2, len(y))), np.empty((3, max_basis))
    row_integers, stream = np.zeros((2, len(y)), np.int64), np.zeros(1, np.uint64)
    by_column = x, columns[0], columns[1], columns[2], columns[3], columns[4], columns[5], columns[6]
    by_row = y, rows[0], rows[1], row_integers[0], row_integers[1]
    return SimplexWorkspace(*(by_column + by_row + (by_position[0], by_position[1], by_position[2], stream)))


@jit.stored_helper
def _initialize(program: BoxProgram, workspace: SimplexWorkspace, basis: Basis, k: int, is_new: bool) -> bool:
    """Set up what follows from the saved state, and say whether the data is finite."""
    A, upper, cost = program.A, program.upper, program.cost
    check = 0.0
    for j in range(len(upper)):
        stay_rolled()
        if is_new:
            workspace.x[j] = upper[j] if cost[j] > 0 else 0.0
        workspace.cost[j] = cost[j] * (1 + _COST_PERTURBATION * uniform(workspace.stream))
        workspace.bound_status[j] = 0.0 if upper[j] == 0 else 1.0 if workspace.x[j] > 0 else -1.0
        check += 0.0 * upper[j]
    for i in range(len(A)):
        norm = activity = 0.0
        for j in range(len(upper)):
            norm += abs(A[i, j])
            activity += A[i, j] * workspace.x[j]
        workspace.norms[i], workspace.excess[i] = norm or 1.0, activity
        check += 0.0 * norm + 0.0 * activity + 0.0 * program.b[i]
    for r in range(k):
        stay_rolled()
        workspace.row_status[basis.rows[r]], workspace.bound_status[basis.columns[r]] = _ACTIVE, 0.0
    return check == 0


@jit.stored_helper
def _add_most_violated(
    program: BoxProgram, workspace: SimplexWorkspace, n_candidates: int, count: int
) -> int:
    """Make candidates of the `count` most violated inactive rows, whose activities are in `excess`."""
    excess = workspace.excess
    for i in range(len(excess)):
        stay_rolled()
        excess[i] = (
            (excess[i] - program.b[i]) / workspace.norms[i] if workspace.row_status[i] == _INACTIVE else 0.0
        )
    for _ in range(count):
        worst, largest = -1, 0.0
        for i in range(len(excess)):
            stay_rolled()
            if excess[i] > largest:
                worst, largest = i, excess[i]
        if worst < 0:
            break
        n_candidates, excess[worst] = _add_candidate(workspace, worst, n_candidates), 0.0
    return n_candidates


@jit.inline
def _add_candidate(workspace: SimplexWorkspace, row: int, n_candidates: int) -> int:
    """Add a row to the candidates, unless it is listed. A row stays in the list while it is active."""
    workspace.row_status[row] = _CANDIDATE
    for w in range(n_candidates):
        stay_rolled()
        if workspace.candidates[w] == row:
            return n_candidates
    workspace.candidates[n_candidates] = row
    return n_candidates + 1


@jit.stored_helper
def _set_duals(program: BoxProgram, workspace: SimplexWorkspace, basis: Basis, k: int) -> None:
    """Set the active rows' duals ``y = cost[basic] @ inverse``, and the reduced costs ``cost - y @ A``."""
    A, cost, reduced_costs = program.A, workspace.cost, workspace.reduced_costs
    for j in range(len(reduced_costs)):
        stay_rolled()
        reduced_costs[j] = cost[j]
    for r in range(k):
        dual, row = 0.0, basis.rows[r]
        for p in range(k):
            stay_rolled()
            dual += cost[basis.columns[p]] * basis.inverse[p, r]
        workspace.y[row] = dual = max(dual, 0.0)
        for j in range(len(reduced_costs)):
            reduced_costs[j] -= dual * A[row, j]


@jit.stored_helper
def _nonbasic_excess(program: BoxProgram, x: Floats, row: int) -> tuple[float, float]:
    """A row's excess without the basic columns, and the size of the terms in it."""
    total, size = -program.b[row], abs(program.b[row])
    for j in range(len(x)):
        term = program.A[row, j] * x[j]
        total += term
        size += abs(term)
    return total, size


@jit.stored_helper
def _solve_basic_values(program: BoxProgram, workspace: SimplexWorkspace, basis: Basis, k: int) -> float:
    """Solve the active rows for the basic variables, with one step of iterative refinement.

    Return the scale of their rounding errors.
    """
    error_scale = 0.0
    for r in range(k):
        row = basis.rows[r]
        workspace.excess[row], size = _nonbasic_excess(program, workspace.x, row)
        workspace.basic_values[r], error_scale = 0.0, max(error_scale, size / workspace.norms[row])
    for _ in range(2):
        for r in range(k):
            row = basis.rows[r]
            total, size = workspace.excess[row], 0.0
            for p in range(k):
                stay_rolled()
                term = program.A[row, basis.columns[p]] * workspace.basic_values[p]
                total, size = total + term, size + abs(term)
            workspace.scratch_vector[r], error_scale = total, max(error_scale, size / workspace.norms[row])
        for p in range(k):
            total = 0.0
            for r in range(k):
                total += basis.inverse[p, r] * workspace.scratch_vector[r]
            workspace.basic_values[p] -= total
    return error_scale


@jit.stored_helper
def _write_basic_values(
    program: BoxProgram, workspace: SimplexWorkspace, basis: Basis, k: int, factor: float
) -> None:
    for p in range(k):
        stay_rolled()
        column = basis.columns[p]
        workspace.x[column] = factor * min(max(workspace.basic_values[p], 0.0), program.upper[column])


@jit.stored_helper
def _dual_direction(
    program: BoxProgram, workspace: SimplexWorkspace, basis: Basis, k: int, row: int, position: int
) -> float:
    """Find the direction in which the duals move to enforce `row`, or else the bound at `position`.

    For a row it is ``-A[row, basic] @ inverse``, and for a bound it is plus or minus a row of the inverse.
    Return its norm, with the rows of A scaled alike.
    """
    direction, unit = workspace.direction, workspace.norms[row] if row >= 0 else 1.0
    for r in range(k):
        stay_rolled()
        direction[r] = (
            0.0
            if row >= 0
            else basis.inverse[position, r] * (1.0 if workspace.basic_values[position] < 0 else -1.0)
        )
    for p in range(k if row >= 0 else 0):
        entry = program.A[row, basis.columns[p]]
        for r in range(k):
            direction[r] -= entry * basis.inverse[p, r]
    square = 1.0 if row >= 0 else 0.0
    for r in range(k):
        stay_rolled()
        square += (direction[r] * (workspace.norms[basis.rows[r]] / unit)) ** 2
    return unit * math.sqrt(square)


@jit.stored_helper
def _most_violated(
    program: BoxProgram,
    workspace: SimplexWorkspace,
    basis: Basis,
    k: int,
    n_candidates: int,
    error_scale: float,
) -> tuple[int, int, float]:
    """Choose by dual steepest edge: the largest violation divided by the norm of its dual direction.

    Return a row or -1, a position in the basis or -1, and the violation, which is 0 if there is none.
    """
    best, choice = 0.0, (-1, -1, 0.0)
    for candidate in range(k + n_candidates):
        row, position, row_error_scale = -1, -1, error_scale
        if candidate < k:
            position = candidate
            violation = max(
                -workspace.basic_values[position],
                workspace.basic_values[position] - program.upper[basis.columns[position]],
            )
        else:
            row = workspace.candidates[candidate - k]
            if workspace.row_status[row] == _ACTIVE:
                continue
            violation, size = _nonbasic_excess(program, workspace.x, row)
            for p in range(k):
                stay_rolled()
                violation += program.A[row, basis.columns[p]] * workspace.basic_values[p]
            row_error_scale = max(error_scale, size / workspace.norms[row])
            if violation <= best * workspace.norms[row]:
                continue
        if violation > 0:
            edge_norm = _dual_direction(program, workspace, basis, k, row, position)
            if violation / edge_norm > max(best, _FEASIBILITY_TOL * row_error_scale):
                # Half the tolerance is subtracted, or rounding could make a barely feasible program fail the
                # ratio test.
                best, choice = (
                    violation / edge_norm,
                    (row, position, violation - _FEASIBILITY_TOL / 2 * row_error_scale * edge_norm),
                )
    return choice


@jit.stored_helper
def _set_pivot_row(
    program: BoxProgram, workspace: SimplexWorkspace, basis: Basis, k: int, row: int, position: int
) -> None:
    """Set the pivot row ``A[row] + direction @ A[active]``, and the breakpoints.

    A column's breakpoint is the dual step at which its reduced cost changes sign.
    """
    A, pivot_row, sizes, n = program.A, workspace.pivot_row, workspace.breakpoints, len(workspace.x)
    length = _dual_direction(program, workspace, basis, k, row, position)
    for j in range(n):
        pivot_row[j] = A[max(row, 0), j] * (row >= 0)
        sizes[j] = abs(pivot_row[j])
    for r in range(k):
        active, rate = basis.rows[r], workspace.direction[r]
        if abs(rate) * workspace.norms[active] < 1e-2 * _CANCELLATION_TOL * length:
            workspace.direction[r] = 0.0
            continue
        for j in range(n):
            term = rate * A[active, j]
            pivot_row[j] += term
            sizes[j] += abs(term)
    for j in range(n):
        meets_zero = pivot_row[j] * workspace.bound_status[j] > _CANCELLATION_TOL * sizes[j]
        workspace.breakpoints[j] = (
            max(workspace.reduced_costs[j] / pivot_row[j], 0.0) if meets_zero else math.inf
        )


@jit.stored_helper
def _ratio_test(
    program: BoxProgram, workspace: SimplexWorkspace, basis: Basis, k: int, violation: float
) -> tuple[int, int]:
    """Run the bound-flipping ratio test: pass breakpoints until their flips use up the violation.

    Flipping column j lowers the violation by ``|pivot_row[j]| * upper[j]``, so the step is a weighted
    quantile of the breakpoints, unless an active row's dual reaches 0 first. Return the column that enters,
    or else the position of the row that leaves, with -1 for the other. The step is stored in
    ``direction[k]``.
    """
    breakpoints, pivot_row, upper, n = (
        workspace.breakpoints,
        workspace.pivot_row,
        program.upper,
        len(workspace.x),
    )
    step, leaving, column = math.inf, -1, -1
    for r in range(k):
        stay_rolled()
        if workspace.direction[r] < 0 and workspace.y[basis.rows[r]] / -workspace.direction[r] < step:
            step, leaving = workspace.y[basis.rows[r]] / -workspace.direction[r], r
    count, total_flip = 0, 0.0
    for j in range(n):
        stay_rolled()
        workspace.keys[count], workspace.flip_weights[count] = -breakpoints[j], abs(pivot_row[j]) * upper[j]
        count += breakpoints[j] < step
    for j in range(count):
        total_flip += workspace.flip_weights[j]
    if total_flip >= violation:
        step, leaving = (
            -quickselect(workspace.keys, workspace.flip_weights, count, violation, workspace.stream),
            -1,
        )
        for j in range(n):
            violation -= abs(pivot_row[j]) * upper[j] if breakpoints[j] < step else 0.0
        for j in range(n):
            stay_rolled()
            if breakpoints[j] == step and (violation > 0 or column < 0):
                if column >= 0:
                    breakpoints[column] = -1.0  # this tied column is flipped and does not enter
                column, violation = j, violation - abs(pivot_row[j]) * upper[j]
    elif leaving < 0:
        return -1, -1
    for j in range(n):
        side = -workspace.bound_status[j] if breakpoints[j] < step else workspace.bound_status[j]
        workspace.bound_status[j], workspace.x[j] = side, upper[j] if side > 0 else 0.0
        workspace.reduced_costs[j] -= step * pivot_row[j]
    for r in range(k):
        stay_rolled()
        workspace.y[basis.rows[r]] = max(workspace.y[basis.rows[r]] + step * workspace.direction[r], 0.0)
    workspace.direction[k] = step
    return column, leaving


@jit.stored_helper
def _pivot(
    program: BoxProgram,
    workspace: SimplexWorkspace,
    basis: Basis,
    k: int,
    row: int,
    position: int,
    column: int,
    leaving: int,
) -> int:
    """Update the basis after the ratio test, and return its new size."""
    image, step = workspace.scratch_vector, workspace.direction[k]
    for p in range(k):
        total = basis.inverse[p, leaving] if column < 0 else 0.0
        for r in range(0 if column < 0 else k):
            stay_rolled()
            total += basis.inverse[p, r] * program.A[basis.rows[r], column]
        image[p] = total
    if row >= 0:
        workspace.y[row], workspace.row_status[row] = step, _ACTIVE
    else:
        leaving_column, side = basis.columns[position], -1.0 if workspace.basic_values[position] < 0 else 1.0
        workspace.bound_status[leaving_column], workspace.reduced_costs[leaving_column] = side, side * step
        workspace.x[leaving_column] = program.upper[leaving_column] if side > 0 else 0.0
    if column >= 0:
        workspace.x[column] = workspace.bound_status[column] = 0.0
    else:
        workspace.y[basis.rows[leaving]] = 0.0
    pivot = workspace.pivot_row[column] if column >= 0 else workspace.direction[leaving]
    border(basis, k, row, column, workspace.direction, image, pivot)
    size, bound = k + 1, k
    if column < 0:
        remove_pair(basis, size, k, leaving)
        size, bound = size - 1, leaving
    if row < 0:
        remove_pair(basis, size, position, bound)
        size -= 1
    return size
