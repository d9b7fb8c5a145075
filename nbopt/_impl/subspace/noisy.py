"""A basis for a space that holds no element of exactly low rank, with ranks that are given or estimated.

The elements are updated in turn, each under the constraint that its component normal to the others stays
fixed, which keeps them independent. Separate searches would all converge to the one or two elements that are
nearest to low rank.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.subspace import likelihood
from nbopt._impl.subspace.block_terms import BlockTerms, block_terms_by_pencil, fit_block_terms
from nbopt._impl.subspace.edges import is_picture, unmix_by_edges
from nbopt._impl.subspace.matrix_space import MatrixSpace, Solution, normal_to_others, normalised, thin_svd
from nbopt._impl.subspace.search import BasisSearch
from nbopt._impl.subspace.spectra import freedom, noise_levels, ranks_above_noise
from nbopt._impl.subspace.step_kernels import gauss_newton_step, irls_step, rotate_to_singular_frame
from nbopt._types import Array, Indices

# Every other start begins with IRLS passes, which need no ranks, smoothed at these fractions of sigma_1.
WARM_UP_SMOOTHING = 0.3 * 0.6 ** np.arange(6)
MAX_PASSES = 100
# Elements that share a factor drift with the noise, so a steady score also ends the passes.
STEP_TOL, SCORE_TOL = 1e-6, 1e-3
# The least ratio of the last singular value of a low-rank element to the first of its noise.
_GAP = 3.0
# The most by which the noise may differ between the mixtures, and still count as one noise.
_SPREAD = 4.0
# A white component this much weaker than the first is noise even among pictures, where it could be a texture.
_FAINT = 0.01
_MOST_NOISE_FOR_SEARCH = 0.02
# True pictures cost up to about 2 more than the likelihood's minimum, for each source and over their side.
_SAMPLING_ERROR = 4.0


class NoisyBasis(NamedTuple):
    """`sources` are matrices of exactly the `ranks`, if the rest of the data is white noise."""

    space: MatrixSpace
    solution: Solution
    ranks: Indices
    gaps: Array
    sources: Array | None = None


class NoisySearch(NamedTuple):
    space: MatrixSpace
    n_starts: int
    generator: np.random.Generator
    advance: Advance

    def directly(self, least_dimension: int) -> NoisyBasis | None:
        """Solve by a pencil. Nearly dependent mixtures can hide a dimension or two in the noise."""
        counts = range(least_dimension, min(least_dimension + 2, len(self.space)) + 1)
        fit = block_terms_by_pencil(self.space, counts, self.n_starts, self.generator)
        return fit and _from_sources(self.space, fit, True, 0)

    def with_ranks(self, ranks: Indices) -> NoisyBasis:
        """Return the best basis from several starts. Row i is near ``ranks[i]``."""
        fit = block_terms_by_pencil(self.space, [len(ranks)], self.n_starts, self.generator)
        if fit and sorted(fit.ranks) == sorted(ranks):
            order = np.argsort(fit.ranks)[np.argsort(np.argsort(ranks))]
            return _from_sources(self.space, BlockTerms(fit.error, fit.sources[order], ranks), True, 0)
        space = self.space.compressed()
        estimate, estimated_ranks = self._estimate()
        if not (gaps := self._gaps(estimate, estimated_ranks)).any() and is_picture(self.space):
            ordered = assign_ranks(space, ranks, estimate.coefficients)[1]
            return NoisyBasis(self.space, estimate._replace(coefficients=ordered), ranks, gaps)
        starts = [*self._starts(), estimate.coefficients]
        outcomes = run_tasks(
            lambda k: _gauss_newton(space, ranks, starts[k].copy(), k % 2 == 0 and k < self.n_starts),
            range(len(starts)),
            self.advance,
        )
        solutions = [solution for _, solution in sorted(outcomes, key=lambda outcome: outcome[0])]
        return self._denoised(solutions, ranks)

    def without_ranks(self) -> NoisyBasis:
        """Return the most likely basis, with the ranks that stand above its noise."""
        solution, ranks = self._estimate()
        if (gaps := self._gaps(solution, ranks)).mean() < 0.5:
            return NoisyBasis(self.space, solution, ranks, gaps)
        solution = _gauss_newton(self.space, ranks, solution.coefficients.copy(), False)[1]
        return self._denoised([solution], self._ranks(solution))

    def above_noise(self, dimension: int) -> NoisyBasis | None:
        """Solve in the first principal components, if the rest prove to be noise and no source."""
        if dimension == len(self.space):
            return None
        found = self._replace(space=self.space.first(dimension)).without_ranks()
        is_low = (freedom(found.space, found.ranks) > 0).all()
        return found if found.gaps.all() or (is_low and self.is_faint(dimension)) else None

    def is_faint(self, component: int) -> bool:
        return bool(self.space.weights[component] < _FAINT * self.space.weights[0])

    def _estimate(self) -> tuple[Solution, Indices]:
        space, solution = self.space, self._most_likely()
        ranks = self._ranks(solution)
        if not (gaps := self._gaps(solution, ranks)).all() and is_picture(space):
            solution = self._by_edges(solution, gaps)
            ranks = self._ranks(solution)
        if not gaps.any():
            return solution, ranks
        # With the noise known, the exact methods apply. They split sums of elements, at which IRLS can stop.
        tol = 3 * space.element_tail_norms(solution.coefficients)[gaps, ranks[gaps]].max()
        if tol > _MOST_NOISE_FOR_SEARCH:
            return solution, ranks
        search = BasisSearch(
            replace(space, tol=max(tol, space.tol)).compressed(), self.generator, self.advance
        )
        search.merge(solution.coefficients, ranks)
        search.solve_directly()
        searched = search.run(self.n_starts).coefficients
        if search.ranks.sum() >= ranks.sum():
            return solution, ranks
        found = likelihood.descend(likelihood.centred(space), searched)[1]
        return (found, lower) if (lower := self._ranks(found)).sum() < ranks.sum() else (solution, ranks)

    def _starts(self) -> Array:
        return np.linalg.qr(self.space.random_coefficients(self.generator, self.n_starts, len(self.space)))[0]

    def _most_likely(self) -> Solution:
        """Starts run in pairs, until the least cost has been reached twice."""
        space, starts = likelihood.centred(self.space), self._starts()
        outcomes: list[tuple[float, Solution]] = []
        for first in range(0, len(starts), 2):
            pair = starts[first : first + 2]
            outcomes += run_tasks(lambda start: likelihood.descend(space, start), list(pair), self.advance)
            outcomes.sort(key=lambda outcome: outcome[0])
            if len(outcomes) > 1 and outcomes[1][0] - outcomes[0][0] < 1e-3:
                break
        return outcomes[0][1]

    def _by_edges(self, solution: Solution, gaps: Array) -> Solution:
        """Let edges settle the elements without a gap, unless the singular values speak against it."""
        basis, space = solution.coefficients, likelihood.centred(self.space)
        moved = np.where(gaps[:, None], basis, unmix_by_edges(self.space, basis))
        loss = likelihood.cost(space, moved) - likelihood.cost(space, basis)
        is_plausible = loss < _SAMPLING_ERROR * len(space) / min(space.Q.shape[1:])
        return solution._replace(coefficients=moved) if is_plausible else solution

    def _ranks(self, solution: Solution) -> Indices:
        return ranks_above_noise(
            self.space, thin_svd(self.space.elements(solution.coefficients), vectors=False)
        )

    def _gaps(self, solution: Solution, ranks: Indices) -> Array:
        """Which elements drop sharply after their rank. A picture does so after its brightness, uncentred."""
        sigma = thin_svd(likelihood.centred(self.space).elements(solution.coefficients), vectors=False)
        rows, last = np.arange(len(ranks)), np.minimum(ranks, sigma.shape[1] - 1)
        return (freedom(self.space, ranks) > 0) & (sigma[rows, last - 1] > _GAP * sigma[rows, last])

    def _denoised(self, solutions: list[Solution], ranks: Indices) -> NoisyBasis:
        """Fit sources of exactly these ranks, if the elements' tails are one noise in the data."""
        space, best = self.space, solutions[0]
        sigma = thin_svd(space.elements(best.coefficients), vectors=False)
        levels = noise_levels(space, sigma)[np.arange(len(ranks)), ranks]
        levels /= np.linalg.norm(best.coefficients / space.weights, axis=1)
        is_exact = (
            space.element_tail_norms(best.coefficients)[np.arange(len(ranks)), ranks].max() <= space.tol
        )
        gaps = self._gaps(best, ranks)
        if is_exact or gaps.mean() < 0.5 or not levels.max() < _SPREAD * levels.min():
            return NoisyBasis(space, best, ranks, gaps)
        fits = (
            fit_block_terms(space, space.elements(each.coefficients), ranks) for each in _distinct(solutions)
        )
        return _from_sources(space, min(fits, key=lambda fit: fit.error), best.converged, best.n_iter)


def _from_sources(space: MatrixSpace, fit: BlockTerms, converged: bool, n_iter: int) -> NoisyBasis:
    """The basis is the sources' projections on the space."""
    space = space.first(d := len(fit.ranks))
    nearest = np.ascontiguousarray(normalised(fit.sources.reshape(d, -1) @ space.Q.reshape(d, -1).conj().T))
    return NoisyBasis(space, Solution(nearest, converged, n_iter), fit.ranks, np.ones(d, bool), fit.sources)


def _distinct(solutions: list[Solution]) -> list[Solution]:
    kept: list[Solution] = []
    for each in solutions:
        overlaps = (np.abs(each.coefficients @ other.coefficients.conj().T).max(axis=1) for other in kept)
        if all(overlap.min() < 0.999 for overlap in overlaps):
            kept.append(each)
    return kept


def assign_ranks(space: MatrixSpace, ranks: Indices, basis: Array) -> tuple[float, Array]:
    """Match the rows to the ranks by linear assignment, and return a score and the reordered rows.

    The score is the sum of the log tail norms, minus ``log |det(basis)|``. Lower is better.
    """
    tail_norms = space.element_tail_norms(basis)
    costs = np.log(np.maximum(tail_norms[:, np.minimum(ranks, tail_norms.shape[1] - 1)], 1e-15)).T
    places, rows = linear_sum_assignment(costs)
    return costs[places, rows].sum() - np.linalg.slogdet(basis)[1], basis[rows]


def _gauss_newton(space: MatrixSpace, ranks: Indices, basis: Array, warm_up: bool) -> tuple[float, Solution]:
    for smoothing in WARM_UP_SMOOTHING if warm_up else []:
        for index, c in enumerate(basis):
            checkpoint()
            sigma, rotated = rotate_to_singular_frame(space.Q, c)
            irls_step(sigma, rotated, smoothing * sigma[0], normal_to_others(basis, index), c)
    (score, basis), n_iter, converged = assign_ranks(space, ranks, basis), 0, False
    while n_iter < MAX_PASSES and not converged:
        n_iter, movement = n_iter + 1, 0.0
        for index, c in enumerate(basis):
            checkpoint()
            normal, previous = normal_to_others(basis, index), c.copy()
            gauss_newton_step(rotate_to_singular_frame(space.Q, c)[1], ranks[index], normal, c)
            if abs(np.vdot(normal, c)) < STEP_TOL:  # it would fall into the span of the others
                c[:] = previous
            movement = math.hypot(movement, np.linalg.norm(c - previous * np.vdot(previous, c)))
        previous_score, (score, basis) = score, assign_ranks(space, ranks, basis)
        converged = movement < STEP_TOL or abs(score - previous_score) < SCORE_TOL
    return score, Solution(basis, bool(converged), n_iter)
