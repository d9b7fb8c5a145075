"""Large sparse Laplacian systems, by conjugate gradients on a randomised approximate Cholesky factor."""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import slices
from nbopt._numeric import elimination_kernels as kernels
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats

MAX_CG_ITERATIONS = 1000
_SLICE_ENTRIES = 2**21


class SparseSolver:
    """Solves ``L x = rhs``, where L is the Laplacian of a graph whose last node is grounded at x = 0.

    Link k joins ``sources[k]`` and ``targets[k]``, among the nodes ``0..n_nodes``. The links are fixed, and
    `factor` sets their conductances. In a component without the ground, one node gets the potential 0, and
    the right-hand side must sum to 0.
    """

    def __init__(self, n_nodes: int, sources: Array, targets: Array, seed: int = 0) -> None:
        degrees = np.bincount(sources, minlength=n_nodes + 1) + np.bincount(targets, minlength=n_nodes + 1)
        # Eliminate nodes of low degree first. Ties are broken at random, because a grid would otherwise be
        # eliminated along a single front.
        keys = degrees[:-1] + np.random.default_rng(seed).random(n_nodes)
        self.stream = new_stream(seed, 0)
        sources, targets = (np.require(each, np.uint32, ["C", "W"]) for each in (sources, targets))
        ordering = kernels.sort_links(np.append(np.argsort(keys), n_nodes), sources, targets)
        self.order, self.ranks, self.links, rows, columns = ordering
        self.graph = kernels.Graph(rows, columns, np.empty(0))
        capacity = 2 * len(self.links) + 2 * n_nodes
        starts = np.zeros(n_nodes + 1, np.int64)
        self.factors = kernels.Factor(
            starts, np.empty(capacity, np.uint32), np.empty(capacity), np.empty(n_nodes)
        )

    def factor(self, conductances: Floats) -> None:
        n_nodes, done = len(self.order) - 1, 0
        self.graph = self.graph._replace(conductances=conductances[self.links])
        schur = kernels.initial_complement(self.graph, n_nodes)
        while (done := kernels.eliminate(schur, self.factors, done, _SLICE_ENTRIES, self.stream)) < n_nodes:
            checkpoint()
            starts, columns, multipliers, _ = self.factors
            if starts[done] + n_nodes > len(columns):
                capacity = 3 * len(columns) // 2
                self.factors = self.factors._replace(
                    columns=np.resize(columns, capacity), multipliers=np.resize(multipliers, capacity)
                )

    def precondition(self, rhs: Floats) -> Floats:
        """Solve with the factor alone. Vectors have a last entry for the ground."""
        out = np.empty(len(rhs))
        kernels.precondition(self.factors, rhs[self.order], out)
        return out[self.ranks]

    def solve(self, rhs: Floats, tol: float, max_residual_sum: float = np.inf) -> Floats:
        """Run preconditioned conjugate gradients to a relative error of `tol` in the energy norm.

        The iteration also goes on until the residual's 1-norm is at most `max_residual_sum`.
        """
        residual, size = rhs[self.order], len(rhs)
        state = kernels.CGState(np.zeros(size), residual, np.empty(size), np.empty(size), np.zeros(2))
        kernels.precondition(self.factors, residual, state.direction)
        state.norms[0] = square = float(residual @ state.direction)
        for start, stop in slices(MAX_CG_ITERATIONS, first=max(10**7 // (len(self.links) + 1), 1)):
            if kernels.conjugate_gradient_steps(
                self.graph, self.factors, state, stop - start, tol**2 * square, max_residual_sum
            ):
                break
        return state.potentials[self.ranks]
