"""The default method: direct solutions where they exist, and then iteratively reweighted least squares."""

import math

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.subspace.algebraic import minors_basis, pencil_basis
from nbopt._impl.subspace.matrix_space import MatrixSpace, Solution, normal_to_others, normalised
from nbopt._impl.subspace.step_kernels import (
    MAX_IRLS_STEPS,
    enclosed_subspace,
    independent_rows,
    irls,
    polish,
    ranks_and_residuals,
)
from nbopt._types import Array

# A smaller tail is not worth polishing.
POLISH_TOL = 2e-14
# Operations in one kernel call. Ctrl-C is checked between calls.
SLICE_WORK = 1e9


class BasisSearch:
    """A basis of a compressed space, sorted by rank, whose rank sum never increases.

    Independent sets of matrices form a matroid, so the best basis among all the candidates so far is the
    greedy choice from the current basis and the new candidates. Earlier candidates need not be kept.
    """

    def __init__(self, space: MatrixSpace, generator: np.random.Generator, advance: Advance) -> None:
        self.space, self.generator, self.advance = space, generator, advance
        self.basis = np.eye(len(space), dtype=space.Q.dtype)
        self.ranks = np.full(len(space), min(space.Q.shape[1:]))
        self.explored: list[Array] = []
        self.n_iter = self.n_stalled = self.generic_rank = 0

    def solved(self) -> bool:
        return len(self.space) == 1 or self.ranks.sum() <= self.space.rank_sum_bound

    def solve_directly(self) -> None:
        for direct in (pencil_basis, minors_basis):
            checkpoint()
            if not self.solved() and (candidates := direct(self.space, self.generator)) is not None:
                self.merge_polished(candidates)
        self.advance(1)

    def run(self, patience: int, max_passes: float = math.inf) -> Solution:
        """Search on until the lower bound is met, or until `patience` passes in a row bring no progress."""
        space = self.space
        if not (self.generic_rank or self.solved()):
            self.merge_polished(np.eye(len(space), dtype=space.Q.dtype))
            random = space.random_coefficients(self.generator, 1)
            self.generic_rank = int(ranks_and_residuals(space.Q, random, space.tol)[0][0])
        while self.n_stalled < patience and self.n_iter < max_passes and not self.solved():
            before, self.n_iter = self.ranks.sum(), self.n_iter + 1
            for target in self.basis[self.ranks > 1][::-1]:
                [positions] = np.nonzero((self.basis == target).all(axis=1))
                if len(positions) and not self.solved():
                    self.replace(int(positions[0]), self.generic_rank, perturbed=self.n_stalled > 0)
            self.n_stalled = 0 if self.ranks.sum() < before else self.n_stalled + 1
        return Solution(self.basis, True, self.n_iter)

    def replace(self, index: int, generic_rank: int, *, perturbed: bool) -> None:
        """Look for an element of low rank outside the span of the others."""
        Q, tol = self.space.Q, self.space.tol
        normal = normal_to_others(self.basis, index)
        c = (
            normalised(normal + 2 * self.space.random_coefficients(self.generator))
            if perturbed
            else normal.copy()
        )
        step = max(1, int(SLICE_WORK / ((Q.size + 10 * Q[0].size) * sum(Q.shape))))
        smoothing = 0.0
        for done in range(0, MAX_IRLS_STEPS, step):
            checkpoint()
            smoothing, stopped = irls(
                Q, normal, c, smoothing, min(step, MAX_IRLS_STEPS - done), generic_rank, tol
            )
            if stopped:
                break
        rank = polish(Q, c, tol)
        self.merge(c[None], np.array([rank]))
        self.advance(1)
        if 1 < rank < generic_rank and not self.solved():
            self.descend(enclosed_subspace(Q, c, rank, tol))

    def descend(self, subspace: Array) -> None:
        """Search a subspace. IRLS tends to stop at a sum of a few basis elements, and this splits it."""
        known = (
            len(other) == len(subspace)
            and np.linalg.norm(other @ subspace.conj().T) ** 2 > len(subspace) - 1e-6
            for other in self.explored
        )
        if 1 < len(subspace) < len(self.space) and not any(known):
            self.explored.append(subspace)
            smaller = MatrixSpace(self.space.elements(subspace), self.space.tol, np.ones(len(subspace)))
            search = BasisSearch(smaller.compressed(), self.generator, self.advance)
            search.solve_directly()
            self.merge_polished(search.run(1).coefficients @ subspace)

    def merge_polished(self, candidates: Array) -> None:
        ranks, residuals = ranks_and_residuals(self.space.Q, candidates, self.space.tol)
        for c, residual in zip(candidates, residuals, strict=True):
            if residual > POLISH_TOL:
                checkpoint()
                polish(self.space.Q, c, self.space.tol)
        self.merge(candidates, ranks)

    def merge(self, candidates: Array, ranks: Array) -> None:
        if ranks.min() >= self.ranks[-1]:
            return
        pool, ranks = np.vstack([self.basis, candidates]), np.concatenate([self.ranks, ranks])
        chosen = independent_rows(pool, ranks, self.space.tol)
        if len(chosen) == len(self.space) and ranks[chosen].sum() < self.ranks.sum():
            self.basis, self.ranks = pool[chosen], ranks[chosen]
