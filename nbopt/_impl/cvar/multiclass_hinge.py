"""The exact solver for Crammer and Singer's loss: an interior-point method on sums of maxima.

A term is ``cap * max_k piece_k``. Its row's own class has a piece of 0, and each rival one of
``1 + z_k - z_own``, less tau if the term belongs to the CVaR and not to the mean. A term's duals are positive
and sum to its cap. They are eliminated with its slacks, which leaves Newton's equations in the weights and
tau. Smoothing needs hundreds of steps here when the rows are few, since nearly all of them end on a kink.
"""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.cvar.dual_bound import lower_bound
from nbopt._impl.cvar.problem import Problem, Solution
from nbopt._numeric.linear_algebra import factorise
from nbopt._types import Floats


def solve_multiclass_hinge(problem: Problem, tol: float, max_iter: int, advance: Advance) -> Solution:
    method, theta = _Method(problem), problem.start
    best, n_iter, last_progress = Solution(theta, problem.objective_at(theta), 0.0, 0), 0, 0
    while n_iter < min(max_iter, last_progress + 5) and not problem.within(tol, best.objective, best.bound):
        checkpoint()
        gap, n_iter = method.step(), n_iter + 1
        advance(1)
        theta = method.theta
        z = problem.design.predict(theta)
        if (objective := problem.objective(theta, z)) < best.objective:
            best = best._replace(theta=theta, objective=objective)
        if not problem.within(tol, objective, objective - gap):
            last_progress = n_iter
        best = best._replace(bound=max(best.bound, lower_bound(problem, theta, z, *method.row_duals())))
    return best._replace(n_iter=n_iter)


class _Method:
    """Arrays over terms have the shape (groups, rows, classes). The groups are the CVaR and the mean."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rows = problem, problem.design.dense(problem.design.everything)
        self.own = 1.0 * problem.own_class()
        groups = [(problem.caps, 1.0), (problem.mean_weights, 0.0)]
        groups = [group for group in groups if group[0].any()]
        self.caps = np.array([np.maximum(caps, 1e-30) for caps, _ in groups])[:, :, None]
        self.tau_factors = np.array([factor * (1 - self.own) for _, factor in groups])
        self.theta, self.tau = problem.start, 1.0
        pieces = self._change(self.theta, self.tau) + 1 - self.own
        self.slacks = pieces.max(axis=2, keepdims=True) + 1 - pieces
        self.duals = self.caps / self.slacks / (1 / self.slacks).sum(axis=2, keepdims=True)
        self.tau_dual = float(np.mean(self.duals * self.slacks))

    def row_duals(self) -> tuple[Floats, Floats]:
        """Each row's weight, and its slopes."""
        to_rivals = self.duals * (1 - self.own)
        in_tail = (self.duals * self.tau_factors).sum(axis=(0, 2))
        weights = self.problem.mean_weights + np.minimum(in_tail, self.problem.caps)
        slopes = to_rivals.sum(axis=0) / np.maximum(weights, to_rivals.sum(axis=(0, 2)))[:, None]
        return weights, slopes - self.own * slopes.sum(axis=1, keepdims=True)

    def step(self) -> float:
        """Take Mehrotra's predictor and corrector, and return the duality gap."""
        problem, duals, slacks, tau, tau_dual = self.problem, self.duals, self.slacks, self.tau, self.tau_dual
        ratios, n_pairs = duals / slacks, duals.size + 1
        shares = ratios / ratios.sum(axis=2, keepdims=True)
        solve, gap = factorise(self._matrix(ratios, shares)), np.vdot(duals, slacks) + tau * tau_dual
        # Without a CVaR, tau has no effect, and any cost keeps it bounded.
        gradient = self._transposed(duals) + np.append(problem.penalty * self.theta, problem.tail_mass or 1.0)
        target, tau_target = np.zeros_like(duals), 0.0
        for _ in range(2):
            pushes = target / slacks - duals
            level = pushes.sum(axis=2, keepdims=True) / ratios.sum(axis=2, keepdims=True)
            right = -gradient - self._transposed(pushes - ratios * level)
            right[-1] += tau_target / tau
            step = solve(right)
            change = self._change(step[:-1].reshape(self.theta.shape), step[-1])
            d_slacks = level + (shares * change).sum(axis=2, keepdims=True) - change
            d_duals, d_tau_dual = pushes - ratios * d_slacks, (tau_target - tau_dual * (tau + step[-1])) / tau
            rates = (d_slacks / slacks).min(), (d_duals / duals).min(), step[-1] / tau, d_tau_dual / tau_dual
            length = 0.99 / max(-min(rates), 0.99)
            self.slacks, self.duals = slacks + length * d_slacks, duals + length * d_duals
            self.tau, self.tau_dual = tau + length * step[-1], tau_dual + length * d_tau_dual
            new_gap = np.vdot(self.duals, self.slacks) + self.tau * self.tau_dual
            barrier = min(new_gap / gap, 1.0) ** 3 * gap / n_pairs
            target, tau_target = barrier - d_slacks * d_duals, barrier - step[-1] * d_tau_dual
        move = step[:-1].reshape(self.theta.shape)
        self.theta = self.theta + length * (move - move.mean(axis=0))  # what all classes share has no effect
        return float(new_gap)

    def _change(self, theta: Floats, tau: float) -> Floats:
        """The linear part of the pieces."""
        z = self.rows @ theta.T
        return z - (z * self.own).sum(axis=1, keepdims=True) - tau * self.tau_factors

    def _transposed(self, factors: Floats) -> Floats:
        total = factors.sum(axis=0)
        total -= self.own * total.sum(axis=1, keepdims=True)
        return np.append(total.T @ self.rows, -np.vdot(factors, self.tau_factors))

    def _matrix(self, ratios: Floats, shares: Floats) -> Floats:
        """Each pair of a term's pieces adds its squared difference, times ``ratios[j] * shares[k]``."""
        (n_classes, size), rows = self.theta.shape, self.rows
        matrix = np.zeros((n_classes * size + 1,) * 2)
        blocks = matrix[:-1, :-1].reshape(n_classes, size, n_classes, size)
        for j in range(n_classes):
            for k in range(j):
                block = (rows.T * (ratios[:, :, j] * shares[:, :, k]).sum(axis=0)) @ rows
                blocks[j, :, k] -= block
                blocks[j, :, j] += block
                blocks[k, :, k] += block
        # Tau lowers every rival's piece, so it acts only between the own piece and the others.
        links = self.tau_factors * ratios * (shares * self.own).sum(axis=2, keepdims=True)
        matrix[-1] = -self._transposed(links)
        matrix.flat[:: len(matrix) + 1] += np.append(
            np.tile(self.problem.penalty, n_classes), self.tau_dual / self.tau
        )
        return matrix
