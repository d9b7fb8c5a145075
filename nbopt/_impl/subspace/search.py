"""The default method: direct solutions where they exist, and then a reweighted search."""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.subspace.algebraic import minors_basis, pencil_basis
from nbopt._impl.subspace.matrix_space import Space, normal_to_others, unit
from nbopt._impl.subspace.step_kernels import (
    MOST_REWEIGHTINGS,
    enclosed,
    independent_rows,
    measure,
    polish,
    reweight,
)
from nbopt._types import Array

# A smaller tail is not worth polishing.
POLISHED = 2e-14
# Operations in one kernel call, between which Ctrl-C is heard.
SLICE_WORK = 1e9


class Search:
    """A basis of a squeezed space, whose ranks rise along its rows and whose rank sum only ever falls.

    Bases form a matroid, so the best basis among all elements that were offered is the greedy choice from
    the current one and the newcomers.
    """

    def __init__(self, space: Space, generator: np.random.Generator, advance: Advance) -> None:
        self.space, self.generator, self.advance = space, generator, advance
        self.basis = np.eye(len(space), dtype=space.Q.dtype)
        self.ranks = np.full(len(space), min(space.Q.shape[1:]))
        self.explored: list[Array] = []

    def solved(self) -> bool:
        return len(self.space) == 1 or self.ranks.sum() <= self.space.least_rank_sum

    def run(self, patience: int) -> Array:
        """Return the coefficients of a basis, after `patience` passes in a row without progress."""
        space = self.space
        for direct in (pencil_basis, minors_basis):
            checkpoint()
            if not self.solved() and (candidates := direct(space, self.generator)) is not None:
                self.offer_polished(candidates)
        self.advance(1)
        if self.solved():
            return self.basis
        self.offer_polished(np.eye(len(space), dtype=space.Q.dtype))
        generic_rank = int(measure(space.Q, space.draw(self.generator, 1), space.tol)[0][0])
        idle = 0
        while idle < patience and not self.solved():
            before = self.ranks.sum()
            for target in self.basis[self.ranks > 1][::-1]:
                [places] = np.nonzero((self.basis == target).all(axis=1))
                if len(places) and not self.solved():
                    self.replace(int(places[0]), generic_rank, shaken=idle > 0)
            idle = 0 if self.ranks.sum() < before else idle + 1
        return self.basis

    def replace(self, index: int, generic_rank: int, *, shaken: bool) -> None:
        """Look for an element of low rank outside the span of the others."""
        Q, tol = self.space.Q, self.space.tol
        normal = normal_to_others(self.basis, index)
        c = unit(normal + 2 * self.space.draw(self.generator)) if shaken else normal.copy()
        step = max(1, int(SLICE_WORK / ((Q.size + 10 * Q[0].size) * sum(Q.shape))))
        floor = 0.0
        for done in range(0, MOST_REWEIGHTINGS, step):
            checkpoint()
            floor, stopped = reweight(
                Q, normal, c, floor, min(step, MOST_REWEIGHTINGS - done), generic_rank, tol
            )
            if stopped:
                break
        rank = polish(Q, c, tol)
        self.offer(c[None], np.array([rank]))
        self.advance(1)
        if 1 < rank < generic_rank and not self.solved():
            self.descend(enclosed(Q, c, rank, tol))

    def descend(self, inside: Array) -> None:
        """Solve a smaller space. The search tends to stop at sums of a few elements, which this splits."""
        known = (
            len(other) == len(inside) and np.linalg.norm(other @ inside.conj().T) ** 2 > len(inside) - 1e-6
            for other in self.explored
        )
        if 1 < len(inside) < len(self.space) and not any(known):
            self.explored.append(inside)
            smaller = Space(self.space.elements(inside), self.space.tol).squeezed()
            self.offer_polished(Search(smaller, self.generator, self.advance).run(1) @ inside)

    def offer_polished(self, candidates: Array) -> None:
        ranks, residuals = measure(self.space.Q, candidates, self.space.tol)
        for c, residual in zip(candidates, residuals, strict=True):
            if residual > POLISHED:
                checkpoint()
                polish(self.space.Q, c, self.space.tol)
        self.offer(candidates, ranks)

    def offer(self, candidates: Array, ranks: Array) -> None:
        if ranks.min() >= self.ranks[-1]:
            return
        pool, ranks = np.vstack([self.basis, candidates]), np.concatenate([self.ranks, ranks])
        chosen = independent_rows(pool, ranks)
        if len(chosen) == len(self.space) and ranks[chosen].sum() < self.ranks.sum():
            self.basis, self.ranks = pool[chosen], ranks[chosen]
