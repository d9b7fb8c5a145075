"""Projections on a base polytope or on its cone, by Wolfe's minimum-norm-point algorithm."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from nbopt._compiler.interrupts import checkpoint
from nbopt._types import Array, Floats, Indices


class Corral:
    """Wolfe's active set: some vertices of the base polytope, the rows of `bases`, with `coefficients`.

    They are kept as a warm start for the next projection. ``greedy_base(order)`` returns a vertex, and
    ``check(bases, order, base)`` may raise if that contradicts submodularity.
    """

    def __init__(
        self, size: int, greedy_base: Callable[[Indices], Floats], check: Callable[..., None] | None = None
    ) -> None:
        self.bases = np.empty((0, size))
        self.coefficients = np.empty(0)
        self.greedy_base = greedy_base
        self.check = check

    def project(self, target: Floats, cone_scale: float, total: float) -> Floats:
        """Return the residual ``r = target - coefficients @ bases`` of a projection.

        The coefficients are non-negative, and minimise
        ``|r|^2 + cone_scale^2 (total - sum(coefficients))^2``.
        """
        rhs, residual, previous_distance = np.append(target, cone_scale * total), target, np.inf
        for _ in range(100 + 50 * len(target)):
            checkpoint()
            if len(self.bases):
                matrix = np.vstack([self.bases.T, np.full(len(self.bases), cone_scale)])
                coefficients, distance = nnls(matrix, rhs, maxiter=30 * len(matrix))
                self.bases, self.coefficients = self.bases[coefficients > 0], coefficients[coefficients > 0]
                residual = target - self.coefficients @ self.bases
                if distance >= previous_distance * (1 + 1e-12):
                    break
                previous_distance = distance
            order = np.argsort(-residual, kind="stable")
            base = self.greedy_base(order)
            if self.check:
                self.check(self.bases, order, base)
            gain = base @ residual + cone_scale**2 * (total - self.coefficients.sum())
            if (
                gain <= 1e-14 * np.abs(base).sum() * np.abs(rhs).max()
                or (self.bases == base).all(axis=1).any()
            ):
                break
            self.bases, self.coefficients = np.vstack([self.bases, base]), np.append(self.coefficients, 0.0)
        return residual


def minimize_cut_function(
    gains: Callable[[Indices], Floats], size: int, sources: Indices, sinks: Indices
) -> tuple[Array, float]:
    """Minimise a submodular function over the sets with all `sources` and no `sinks`.

    This is the method of Fujishige and Wolfe. With the sources contracted and the sinks deleted, a level set
    of the minimum-norm base is a minimiser. Return it as a mask, with its value.
    """
    free = np.setdiff1d(np.arange(size), np.concatenate([sources, sinks]))

    def full_order(order: Indices) -> Indices:
        return np.concatenate([sources, free[order], sinks])

    order = np.arange(len(free))
    if len(free):
        scale = np.abs(gains(full_order(order))[free]).max() or 1.0
        corral = Corral(len(free), lambda order: gains(full_order(order))[free] / scale)
        order = np.argsort(-corral.project(np.zeros(len(free)), 1.0, 1.0), kind="stable")
    order = full_order(order)
    cuts = np.cumsum(gains(order)[order])[len(sources) - 1 : size - len(sinks)]
    return np.isin(np.arange(size), order[: len(sources) + cuts.argmin()]), float(cuts.min())
