"""The problem that the driver solves between two passes.

It is the sample's plus a linear term, so that its gradient and tail weight at the pass's point are the
table's. Its minimum is then the table's next point. Once a step is so short that only rows which the
sample holds in full cross a kink, the kinks are exact, and what error is left shrinks with each pass.
"""

from copy import copy

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.cvar.dask.sums import Point, Sums, add_up, rows_at
from nbopt._impl.cvar.dual_bound import tangents
from nbopt._impl.cvar.problem import Problem
from nbopt._impl.cvar.smooth import NARROWING, STEPS_PER_ROUND, SmoothedObjective, line_search, newton_step
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats

_MOST_STEPS = 150
# The next pass will move the point again, so smoothing may cost this share of what a step gains.
_SMOOTHING_SHARE = 0.01


class Surrogate:
    """`objective` is the table's at the point, and `upper` a proved bound on it."""

    def __init__(self, problem: Problem, point: Point, sums: Sums) -> None:
        self.problem, self.point, self.caps = problem, point, problem.caps
        self.z, rows = rows_at(problem, point)
        own, theta = add_up(problem, point.edge, self.z, rows, gram=False), point.theta
        gradient = sums.tangents.gradients.sum(axis=0)
        self.gradient = gradient + problem.penalty * theta
        # With tau far too low, the sample's error at the point says little about the true tail.
        trust = min(problem.tail_mass / sums.smoothed_mass, 1.0) if sums.smoothed_mass else 1.0
        self.gradient_correction = trust * (gradient - own.tangents.gradients.sum(axis=0))
        self.tail_mass = self._tail_mass(trust * (own.smoothed_mass - sums.smoothed_mass))
        self.upper = (
            sums.risk + problem.tail_mass * point.edge + float(np.sum(problem.penalty * theta**2)) / 2
        )
        tail_mass = self._tail_mass(trust * (own.above - sums.above))
        self.objective = self.upper - max(
            own.risk + tail_mass * point.edge - self._risk(self.z, tail_mass), 0
        )

    def _tail_mass(self, surplus: float) -> float:
        tail_mass = self.problem.tail_mass
        return min(max(tail_mass + surplus, tail_mass / 10), (1 - 1e-9) * self.caps.sum())

    def _risk(self, z: Floats, tail_mass: float) -> float:
        losses = self.problem.losses(z).values
        tail = tail_mass * upper_tail(losses, self.caps, tail_mass)[1] if tail_mass else 0.0
        return tail + float(self.problem.mean_weights @ losses)

    def minimise(self, trust_radius: float, allowed: float) -> Point:
        """Go at most about `trust_radius`, and smooth less until that costs a part of the gap `allowed`."""
        (theta, tau, width, _), z, problem = self.point, self.z, copy(self.problem)
        damping = float(np.linalg.norm(self.gradient)) / trust_radius
        problem.penalty = problem.penalty + damping
        smoothed = SmoothedObjective(problem, tau, width)
        smoothed.tail_mass, smoothed.gradient_correction = (
            self.tail_mass,
            self.gradient_correction - damping * theta,
        )
        first_risk, rows, steps_in_round = self._risk(z, self.tail_mass), smoothed.at(z), 0
        for _ in range(_MOST_STEPS):
            checkpoint()
            gradient, step = newton_step(problem, smoothed, rows, theta)
            decrement = -float(np.vdot(gradient, step))
            if decrement > 0:
                change = problem.design.predict(step)
                length, rows = line_search(smoothed, theta, step, z, change, decrement)
                theta, z = theta + length * step, z + length * change
            risk, moved = self._risk(z, self.tail_mass), theta - self.point.theta
            gain = (
                first_risk
                - risk
                - np.vdot(self.gradient_correction + self.problem.penalty * (theta - moved / 2), moved)
            )
            missing_mass = self.tail_mass - self.caps @ rows.fractions
            error = (
                risk - rows.weights @ tangents(problem, z, rows.losses.slopes) - smoothed.tau * missing_mass
            )
            wanted, steps_in_round = max(_SMOOTHING_SHARE * gain, allowed / 2), steps_in_round + 1
            if error <= wanted or smoothed.width <= allowed / 4:
                # The certificate needs the gradient to vanish.
                if decrement <= (wanted if wanted > allowed else 1e-10 * allowed):
                    break
            elif decrement <= error or steps_in_round >= STEPS_PER_ROUND:
                # No narrower than needed, since the width divides the rounding in the losses.
                smoothed.width /= min(NARROWING, float(1.5 * error / wanted))
                rows, steps_in_round = smoothed.at(z), 0
        z = problem.design.predict(theta)  # to the bit what the workers will find
        smoothed.at(z)
        edge = upper_tail(problem.losses(z).values, self.caps, self.tail_mass)[0] if self.tail_mass else 0.0
        return Point(theta, smoothed.tau, smoothed.width, edge)
