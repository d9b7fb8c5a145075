"""Projections on a base polytope or on its cone, by adding one corner at a time."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from nbopt._compiler.interrupts import checkpoint
from nbopt._types import Array, Floats, Indices


class Corral:
    """The corners in use, as the rows of `bases`, and their `shares`. They serve as the next call's start.

    ``gains(order)`` returns a corner. ``check(bases, order, gains)`` may refuse it.
    """

    def __init__(
        self, size: int, gains: Callable[[Indices], Floats], check: Callable[..., None] | None = None
    ) -> None:
        self.bases, self.shares, self.gains, self.check = np.empty((0, size)), np.empty(0), gains, check

    def project(self, target: Floats, price: float, total: float) -> Floats:
        """Minimise ``|r|^2 + price^2 (total - sum(shares))^2``; return ``r = target - shares @ bases``."""
        right, residual, before = np.append(target, price * total), target, np.inf
        for _ in range(100 + 50 * len(target)):
            checkpoint()
            if len(self.bases):
                matrix = np.vstack([self.bases.T, np.full(len(self.bases), price)])
                shares, distance = nnls(matrix, right, maxiter=30 * len(matrix))
                self.bases, self.shares = self.bases[shares > 0], shares[shares > 0]
                residual = target - self.shares @ self.bases
                if distance >= before * (1 + 1e-12):
                    break
                before = distance
            order = np.argsort(-residual, kind="stable")
            corner = self.gains(order)
            if self.check:
                self.check(self.bases, order, corner)
            gain = corner @ residual + price**2 * (total - self.shares.sum())
            if (
                gain <= 1e-14 * np.abs(corner).sum() * np.abs(right).max()
                or (self.bases == corner).all(axis=1).any()
            ):
                break
            self.bases, self.shares = np.vstack([self.bases, corner]), np.append(self.shares, 0.0)
        return residual


def least_cut(
    gains: Callable[[Indices], Floats], size: int, sources: Indices, sinks: Indices
) -> tuple[Array, float]:
    """Minimise a submodular function over the sets with all `sources` and no `sinks`: Fujishige and Wolfe.

    The least-norm base of what is left orders the other vertices, and one of its level sets is best.
    """
    others = np.setdiff1d(np.arange(size), np.concatenate([sources, sinks]))

    def whole(order: Indices) -> Indices:
        return np.concatenate([sources, others[order], sinks])

    order = np.arange(len(others))
    if len(others):
        scale = np.abs(gains(whole(order))[others]).max() or 1.0
        corral = Corral(len(others), lambda order: gains(whole(order))[others] / scale)
        order = np.argsort(-corral.project(np.zeros(len(others)), 1.0, 1.0), kind="stable")
    order = whole(order)
    cuts = np.cumsum(gains(order)[order])[len(sources) - 1 : size - len(sinks)]
    return np.isin(np.arange(size), order[: len(sources) + cuts.argmin()]), float(cuts.min())
