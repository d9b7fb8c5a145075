"""The problem that the driver solves between two passes.

It is the sample's, tilted so that at the pass's point its gradient and its tail weight are the table's. Its
minimum is then the table's next point. Once a step is so short that only rows which the sample holds in full
cross a kink, the kinks are exact, and what error is left shrinks with each pass.
"""

from copy import copy

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.cvar.dask.sums import Point, Sums, add_up, rows_at
from nbopt._impl.cvar.dual_bound import tangents
from nbopt._impl.cvar.problem import Problem
from nbopt._impl.cvar.smooth import NARROWING, STEPS_PER_ROUND, Rounded, line_search, newton_step
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats

_MOST_STEPS = 150
# The next pass will move the point again, so rounding may cost this share of what a step gains.
_ROUGHNESS = 0.01


class StandIn:
    """`objective` is the table's at the point, and `upper` a proved bound on it."""

    def __init__(self, problem: Problem, point: Point, sums: Sums) -> None:
        self.problem, self.point, self.caps = problem, point, problem.caps
        self.z, rows = rows_at(problem, point)
        own, theta = add_up(problem, point.edge, self.z, rows, gram=False), point.theta
        gradient = sums.tangents.gradients.sum(axis=0)
        self.gradient = gradient + problem.penalty * theta
        # With tau far too low, the sample's error at the point says little about the true tail.
        trust = min(problem.budget / sums.spent, 1.0) if sums.spent else 1.0
        self.tilt = trust * (gradient - own.tangents.gradients.sum(axis=0))
        self.budget = self._budget(trust * (own.spent - sums.spent))
        self.upper = sums.risk + problem.budget * point.edge + float(np.sum(problem.penalty * theta**2)) / 2
        budget = self._budget(trust * (own.above - sums.above))
        self.objective = self.upper - max(own.risk + budget * point.edge - self._risk(self.z, budget), 0)

    def _budget(self, surplus: float) -> float:
        budget = self.problem.budget
        return min(max(budget + surplus, budget / 10), (1 - 1e-9) * self.caps.sum())

    def _risk(self, z: Floats, budget: float) -> float:
        losses = self.problem.losses(z).values
        tail = budget * upper_tail(losses, self.caps, budget)[1] if budget else 0.0
        return tail + float(self.problem.bases @ losses)

    def minimise(self, reach: float, allowed: float) -> Point:
        """Go at most about `reach`, and narrow the rounding until it costs a part of the gap `allowed`."""
        (theta, tau, width, _), z, problem = self.point, self.z, copy(self.problem)
        stiffness = float(np.linalg.norm(self.gradient)) / reach
        problem.penalty = problem.penalty + stiffness
        rounded = Rounded(problem, tau, width)
        rounded.budget, rounded.tilt = self.budget, self.tilt - stiffness * theta
        first_risk, rows, steps_in_round = self._risk(z, self.budget), rounded.at(z), 0
        for _ in range(_MOST_STEPS):
            checkpoint()
            gradient, step = newton_step(problem, rounded, rows, theta)
            decrement = -float(np.vdot(gradient, step))
            if decrement > 0:
                change = problem.design.predict(step)
                length, rows = line_search(rounded, theta, step, z, change, decrement)
                theta, z = theta + length * step, z + length * change
            risk, moved = self._risk(z, self.budget), theta - self.point.theta
            gain = first_risk - risk - np.vdot(self.tilt + self.problem.penalty * (theta - moved / 2), moved)
            unspent = self.budget - self.caps @ rows.fractions
            error = risk - rows.weights @ tangents(problem, z, rows.losses.slopes) - rounded.tau * unspent
            wanted, steps_in_round = max(_ROUGHNESS * gain, allowed / 2), steps_in_round + 1
            if error <= wanted or rounded.width <= allowed / 4:
                # The certificate needs the gradient to vanish.
                if decrement <= (wanted if wanted > allowed else 1e-10 * allowed):
                    break
            elif decrement <= error or steps_in_round >= STEPS_PER_ROUND:
                # No narrower than needed, since the width divides the rounding in the losses.
                rounded.width /= min(NARROWING, float(1.5 * error / wanted))
                rows, steps_in_round = rounded.at(z), 0
        z = problem.design.predict(theta)  # to the bit what the workers will find
        rounded.at(z)
        edge = upper_tail(problem.losses(z).values, self.caps, self.budget)[0] if self.budget else 0.0
        return Point(theta, rounded.tau, rounded.width, edge)
