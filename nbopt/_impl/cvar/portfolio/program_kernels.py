"""A portfolio's linear program in full: its prices at any point, and the lower bound that they prove.

An asset's weight is its anchor plus its segments x, which are cut at the kinks of its costs and limits. In
the form of Rockafellar and Uryasev, "Optimization of conditional value-at-risk", Journal of Risk 2, 2000, ::

    risk = costs @ x + min over tau of tau + caps @ max(losses - tau, 0)

The program minimises ``risk - gains @ x``. Under a finite `max_risk` it minimises ``-gains @ x`` instead.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler import blas
from nbopt._compiler.jit import jit
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import copy, dot, fill
from nbopt._types import Array, Floats, Indices

# In standard units, the first penalty for breaking a limit, and the first stand-in for an open bound.
REACH = 1e3


class Program(NamedTuple):
    """The losses are ``-scale * returns @ weights``, and the limits ``rows @ x <= targets``.

    `equalities` marks the rows that must be met exactly. Breaking a limit by 1 costs `penalty`, so that every
    working set has a solution. `low` and `high` are finite.
    """

    returns: Floats
    scale: float
    caps: Floats
    anchors: Floats
    assets: Indices
    low: Floats
    high: Floats
    costs: Floats
    gains: Floats
    rows: Floats
    targets: Floats
    equalities: Array
    max_risk: float
    penalty: float


class Point(NamedTuple):
    """The segments, each scenario's weight in the tail, and the limits' multipliers, with the risk's last.

    `price` fills in the rest. `marginals` is each asset's mean loss under the tail's weights.
    """

    x: Floats
    tail_weights: Floats
    multipliers: Floats
    weights: Floats
    losses: Floats
    marginals: Floats
    reduced_costs: Floats


@jit
def typical_return(returns: Floats) -> float:
    """The mean size of a return, in evenly spaced scenarios. It is 1 if all returns are 0."""
    for stride in (max(len(returns) // 64, 1), 1):
        total = 0.0
        for i in range(0, len(returns), stride):
            for j in range(returns.shape[1]):
                total += abs(returns[i, j]) * (stride / returns.size)
        if total > 1e-300:
            return total
    return 1.0


@jit.helper
def new_point(program: Program, x: Floats) -> Point:
    n_scenarios, n_assets = program.returns.shape
    multipliers = np.zeros(len(program.targets) + 1)
    multipliers[len(program.targets)] = 1.0
    by_asset, by_scenario = np.zeros((2, n_assets)), np.zeros((2, n_scenarios))
    return Point(x, by_scenario[0], multipliers, by_asset[0], by_scenario[1], by_asset[1], np.zeros(len(x)))


@jit.helper
def weights_of(program: Program, x: Floats, out: Floats) -> None:
    copy(program.anchors, out)
    for j in range(len(x)):
        out[program.assets[j]] += x[j]


@jit.helper
def measure_losses(program: Program, point: Point) -> None:
    """Set the weights and every scenario's loss. Only the assets that are held are read."""
    weights, returns = point.weights, program.returns
    weights_of(program, point.x, weights)
    held, amounts, count = np.empty(len(weights), np.uint32), np.empty(len(weights)), 0
    for j in range(len(weights)):
        held[count], amounts[count] = j, -program.scale * weights[j]
        count += weights[j] != 0
    if 8 * count > len(weights):
        for j in range(len(weights)):
            amounts[j] = -program.scale * weights[j]
        blas.multiply_vector(returns, amounts, point.losses)
        return
    for i in range(len(returns)):
        total = 0.0
        for k in range(count):
            total += returns[i, held[k]] * amounts[k]
        point.losses[i] = total


@jit.helper
def price(program: Program, point: Point) -> None:
    """Set the marginals and reduced costs. Only the scenarios with a weight in the tail are read."""
    marginals, multipliers = point.marginals, point.multipliers
    fill(marginals, 0.0)
    for i in range(len(point.tail_weights)):
        if point.tail_weights[i] > 0:
            factor = program.scale * point.tail_weights[i]
            for j in range(len(marginals)):
                marginals[j] -= factor * program.returns[i, j]
    of_risk = multipliers[len(multipliers) - 1]
    for j in range(len(point.x)):
        point.reduced_costs[j] = (
            of_risk * (program.costs[j] + marginals[program.assets[j]]) - program.gains[j]
        )
    blas.add_combination(multipliers, program.rows, point.reduced_costs)


@jit.helper
def lower_bound(program: Program, point: Point) -> float:
    """The least of the Lagrangian over the box, which by weak duality is at most the optimum."""
    of_risk = point.multipliers[len(program.targets)]
    bound = of_risk * dot(program.anchors, point.marginals) - dot(program.targets, point.multipliers)
    if program.max_risk < np.inf:
        bound -= of_risk * program.max_risk
    for j in range(len(point.x)):
        bound += point.reduced_costs[j] * (program.low[j] if point.reduced_costs[j] > 0 else program.high[j])
    return bound


@jit.helper
def risk_at(program: Program, point: Point) -> float:
    return upper_tail(point.losses, program.caps, 1.0)[1] + dot(program.costs, point.x)
