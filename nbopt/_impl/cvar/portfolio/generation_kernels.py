"""Row and column generation: solving a portfolio's program on the scenarios and segments that are in doubt.

Every other segment is fixed at a bound, and every other scenario is fixed in the tail or out of it. The
prices of a restricted solution show which of them are on the wrong side. A restricted program is first solved
roughly: that is cheaper, and a point near the central path predicts the final set better than a vertex does.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import variable
from nbopt._compiler.jit import jit
from nbopt._impl.cvar.portfolio.program_kernels import (
    Point,
    Program,
    lower_bound,
    measure_losses,
    new_point,
    price,
    risk_at,
    weights_of,
)
from nbopt._impl.cvar.portfolio.saddle_kernels import Saddle, iterate, starting_point
from nbopt._impl.cvar.working_set_kernels import make_admissible
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import clip, copy, dot
from nbopt._types import Array, Floats, Indices

# In units of a typical return, an objective below this counts as zero.
SMALLEST = 1e-3
# A scenario this light cannot move the CVaR by more than rounding, and would overflow the barrier.
_WEIGHTLESS = 1e-15
# After this many rounds nothing leaves the working set, so that the rounds must end.
_ROUNDS_THAT_DROP = 8
# The relative error at which a restricted program is first priced, and the factor to the next look.
_ROUGH = 0.03
# The working scenarios lie within this share of the tail's mass from its edge.
_FIRST_BAND, _BAND = 1.0, 0.3
_FIRST_COLUMNS = 50


class Solution(NamedTuple):
    """`bound` is at most the optimum. It is NaN after an interrupt."""

    point: Point
    risk: float
    bound: float
    n_iter: int


@jit
def solve(program: Program, rest: Floats, guess: Floats, tol: float, max_iter: int, listen: bool) -> Solution:
    """Close the gap to `tol` times the objective.

    Segments outside the first working set stay at `rest`. The tail of the portfolio `guess` chooses that set.
    """
    point = new_point(program, guess.copy())
    columns, scenarios = np.zeros(len(rest), np.bool_), np.zeros(len(program.caps), np.bool_)
    _first_columns(program, point, rest, columns)
    tau = _choose_scenarios(program, point, columns, scenarios, _FIRST_BAND, np.nan, bool(variable(1)))
    n_iter, n_rounds, size = 0, 0, max(abs(risk_at(program, point)), 0.1)
    first_size = size
    while True:
        column_index, scenario_index = _marked(columns), _marked(scenarios)
        saddle, z = _restrict(program, point, tau, column_index, scenario_index)
        at = starting_point(saddle, z)
        limited, whole = len(saddle.caps) > 0, len(z) - len(point.multipliers) >= len(rest) + len(scenarios)
        allowed = (tol if whole else _ROUGH) * size
        while True:
            error, n_steps = iterate(saddle, at, allowed, max_iter - n_iter, listen)
            n_iter += n_steps
            if np.isnan(error):
                return Solution(point, np.nan, np.nan, n_iter)
            tau = _extend(program, saddle, z, column_index, scenario_index, point)
            risk = risk_at(program, point)
            size = max(abs(dot(program.gains, point.x) if limited else risk), SMALLEST)
            of_scenarios, outside = _outside_gaps(program, point, tau, columns, scenarios)
            final = error <= tol * size or error > allowed
            if n_iter >= max_iter or (final and outside <= tol * size):
                return Solution(point, risk, lower_bound(program, point), n_iter)
            if final or outside > 0.1 * error:
                break
            allowed = max(error * _ROUGH if outside > 0 or error > 1e-3 * size else 0.0, tol * size)
        n_iter += n_steps == 0
        n_rounds += 1
        drop = n_rounds <= _ROUNDS_THAT_DROP
        _choose_columns(program, point, columns, drop)
        # A solution that overfits its scenarios says little about which of them matter.
        _choose_scenarios(
            program, point, columns, scenarios, _BAND, tau, drop and of_scenarios < 0.25 * first_size
        )


@jit.helper
def _first_columns(program: Program, point: Point, rest: Floats, columns: Array) -> None:
    """Take the segments that `rest` leaves inside their range, and the best to raise and to lower."""
    x, low, high = point.x, program.low, program.high
    measure_losses(program, point)
    edge = upper_tail(point.losses, program.caps, 1.0)[0]
    for i in range(len(program.caps)):
        point.tail_weights[i] = program.caps[i] * (point.losses[i] >= edge)
    make_admissible(program.caps, point.tail_weights)
    price(program, point)
    scores, room = np.empty(len(x)), np.empty(len(x))
    for direction in (1.0, -1.0):
        needed = 0.0
        for j in range(len(x)):
            movable = rest[j] == (low[j] if direction > 0 else high[j])
            scores[j] = -direction * point.reduced_costs[j] if movable else -np.inf
            room[j] = high[j] - low[j]
            needed += max(direction * (x[j] - rest[j]), 0.0)
        threshold = min(upper_tail(scores, room, 2 * needed)[0], _ranked(scores, _FIRST_COLUMNS))
        for j in range(len(x)):
            columns[j] |= low[j] < rest[j] < high[j] or (scores[j] >= threshold and scores[j] > -np.inf)
    moved = moved_here = 0.0
    for j in range(len(x)):
        moved += x[j] - rest[j]
        moved_here += (x[j] - rest[j]) * columns[j]
    factor = moved / moved_here if moved * moved_here > 0 else 1.0
    for j in range(len(x)):
        x[j] = clip(rest[j] + factor * (x[j] - rest[j]), low[j], high[j]) if columns[j] else rest[j]
    measure_losses(program, point)


@jit.helper
def _choose_columns(program: Program, point: Point, columns: Array, drop: bool) -> None:
    """Keep the segments that are off their bounds, and add those that most want to leave theirs."""
    x, typical = point.x, 1 / len(_marked(columns)) if len(columns) else 1.0
    scores, n_kept, n_wrong = np.empty(len(x)), 0, 0
    for j in range(len(x)):
        to_low, to_high = x[j] - program.low[j], program.high[j] - x[j]
        scores[j] = -point.reduced_costs[j] if to_low < to_high else point.reduced_costs[j]
        columns[j] &= not drop or min(to_low, to_high) > 0.02 * min(typical, to_low + to_high)
        n_kept += columns[j]
        n_wrong += scores[j] > 0 and not columns[j]
        scores[j] = -np.inf if columns[j] else scores[j]
    threshold = _ranked(scores, min(1.5 * n_wrong, 2 * n_kept + _FIRST_COLUMNS) + 0.2 * n_kept + 10)
    for j in range(len(x)):
        columns[j] |= scores[j] >= threshold
        if not columns[j]:
            x[j] = program.low[j] if 2 * x[j] < program.low[j] + program.high[j] else program.high[j]


@jit.helper
def _choose_scenarios(
    program: Program, point: Point, columns: Array, scenarios: Array, band: float, tau: float, drop: bool
) -> float:
    """Take a `band` of the tail's mass on each side of its edge, and what `tau` shows to be misplaced.

    The band grows with the number of segments, since as many scenarios can tie on the edge. Returns the edge.
    """
    caps, losses, weights = program.caps, point.losses, point.tail_weights
    total = 0.0
    for i in range(len(caps)):
        total += caps[i]
    n_extra = 20.0
    for j in range(len(columns)):  # without bounds, too few scenarios leave a direction that only gains
        n_extra += columns[j] * (4.0 if min(-program.low[j], program.high[j]) >= 1 else 1.5)
    band += n_extra * dot(caps, caps) / total
    edge = upper_tail(losses, caps, 1.0)[0]
    below, far_below = upper_tail(losses, caps, 1 + band)[0], upper_tail(losses, caps, 1 + 2 * band)[0]
    above = upper_tail(losses, caps, 1 - band)[0] if band < 0.9 else np.inf
    for i in range(len(caps)):
        inside = 2 * weights[i] > caps[i]
        misplaced = losses[i] < tau if inside else losses[i] > max(tau, far_below) and not np.isnan(tau)
        kept = scenarios[i] and (
            not drop or far_below <= losses[i] <= above or 0.02 < weights[i] / caps[i] < 0.98
        )
        scenarios[i] = caps[i] > _WEIGHTLESS and (kept or misplaced or below <= losses[i] <= above)
        if not scenarios[i] or np.isnan(tau):
            weights[i] = caps[i] * (losses[i] > edge)
    return edge


@jit.helper
def _restrict(
    program: Program, point: Point, tau: float, columns: Indices, scenarios: Indices
) -> tuple[Saddle, Floats]:
    """The program over the segments `columns` and tau, against the `scenarios`, the limits and the risk."""
    returns, k, n, m = program.returns, len(columns), len(scenarios), len(program.targets)
    limited = program.max_risk < np.inf
    size = k + 1 + n + m + limited
    vectors, matrix = np.zeros((6, size)), np.zeros((n + m + limited, k + 1))
    linear, low, high, sizes, z = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    caps = vectors[5][: size * limited]
    fixed = new_point(program, point.x.copy())
    copy(point.tail_weights, fixed.tail_weights)
    assets = np.empty(k, np.uint32)
    for t in range(k):
        fixed.x[columns[t]], assets[t] = 0.0, program.assets[columns[t]]
    weights_of(program, fixed.x, fixed.weights)
    any_fixed = dot(fixed.weights, fixed.weights) > 0
    for s in range(n):
        i, j = scenarios[s], k + 1 + s
        for t in range(k):
            matrix[s, t] = -program.scale * returns[i, assets[t]]
        matrix[s, k], fixed.tail_weights[i] = -1.0, 0.0
        linear[j] = program.scale * dot(returns[i], fixed.weights) if any_fixed else 0.0
        high[j], sizes[j], z[j] = program.caps[i], min(program.caps[i], 1.0) / 2, point.tail_weights[i]
        if limited:
            caps[j] = high[j]
    price(program, fixed)
    risk_row = matrix[n + m] if limited else linear
    for t in range(k):
        j = columns[t]
        risk_row[t] = program.costs[j] + fixed.marginals[assets[t]]
        linear[t] -= program.gains[j]
        low[t], high[t], z[t] = program.low[j], program.high[j], point.x[j]
        free = min(-low[t], high[t]) > 10
        sizes[t] = (
            1.0
            if free
            else min((high[t] - low[t]) / 2, max(1 / (k + 1), min(z[t] - low[t], high[t] - z[t], 0.5)))
        )
    risk_row[k] = 1.0
    for i in range(len(returns)):
        risk_row[k] -= fixed.tail_weights[i]
    reach = 10 * program.penalty
    for i in range(len(returns)):
        reach = max(reach, 10 * abs(point.losses[i]))
    low[k], high[k], sizes[k], z[k] = -reach, reach, 1.0, tau
    for r in range(m + limited):
        j = k + 1 + n + r
        high[j], sizes[j], z[j] = program.penalty, 1.0, clip(point.multipliers[r], -10.0, 10.0)
        if r == m:
            linear[j] = program.max_risk - dot(program.costs, fixed.x) - dot(fixed.weights, fixed.marginals)
            continue
        for t in range(k):
            matrix[n + r, t] = program.rows[r, columns[t]]
        linear[j] = program.targets[r] - dot(program.rows[r], fixed.x)
        low[j] = -program.penalty * program.equalities[r]
    return Saddle(matrix, linear, low, high, sizes, caps), z


@jit.helper
def _extend(
    program: Program, saddle: Saddle, z: Floats, columns: Indices, scenarios: Indices, point: Point
) -> float:
    """Write a restricted solution into `point`, price it, and return its tau."""
    k, n = len(columns), len(scenarios)
    copy(z[k + 1 + n :], point.multipliers)
    for t in range(k):
        low, high = saddle.low[t], saddle.high[t]
        point.x[columns[t]] = low if z[t] < low + 1e-12 else high if z[t] > high - 1e-12 else z[t]
    for i in range(len(program.caps)):
        point.tail_weights[i] = program.caps[i] * (2 * point.tail_weights[i] > program.caps[i])
    for s in range(n):
        point.tail_weights[scenarios[s]] = z[k + 1 + s] / point.multipliers[len(program.targets)]
    make_admissible(program.caps, point.tail_weights)
    measure_losses(program, point)
    price(program, point)
    return z[k]


@jit.helper
def _outside_gaps(
    program: Program, point: Point, tau: float, columns: Array, scenarios: Array
) -> tuple[float, float]:
    """About how much of the duality gap comes from the fixed scenarios, and from all that is fixed."""
    gap = 0.0
    for i in range(len(scenarios)):
        excess, cap = point.losses[i] - tau, program.caps[i]
        gap += 0.0 if scenarios[i] else cap * max(-excess if 2 * point.tail_weights[i] > cap else excess, 0.0)
    of_scenarios = gap
    for j in range(len(columns)):
        slope = point.reduced_costs[j]
        room = point.x[j] - program.low[j] if slope > 0 else program.high[j] - point.x[j]
        gap += 0.0 if columns[j] else abs(slope) * min(room, 0.1)
    return of_scenarios, gap


@jit.helper
def _ranked(scores: Floats, count: float) -> float:
    """The score that `count` others exceed."""
    return upper_tail(scores, None, count)[0] if len(scores) else 0.0


@jit.helper
def _marked(mask: Array) -> Indices:
    index, count = np.empty(len(mask) + 1, np.int64), 0
    for j in range(len(mask)):
        index[count] = j
        count += mask[j]
    return index[:count]
