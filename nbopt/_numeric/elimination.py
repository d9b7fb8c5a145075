"""Large sparse Laplacian systems, by conjugate gradients on a randomised approximate Cholesky factor."""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import slices
from nbopt._numeric import elimination_kernels as kernels
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats

MOST_STEPS = 1000
_SLICE_ENTRIES = 2**21


class SparseSolver:
    """Systems on links between nodes ``0..n_nodes``, of which the last is the ground, at potential 0.

    The links stay, and their conductances may change. A part that is not joined to the ground gets
    potential 0 at one of its nodes, and its supplies must add up to 0.
    """

    def __init__(self, n_nodes: int, ones: Array, others: Array, seed: int = 0) -> None:
        degrees = np.bincount(ones, minlength=n_nodes + 1) + np.bincount(others, minlength=n_nodes + 1)
        # Low degrees first. Ties fall at random, or a grid would be eliminated along one front.
        keys = degrees[:-1] + np.random.default_rng(seed).random(n_nodes)
        self.order, self.ranks = np.append(np.argsort(keys), n_nodes), np.empty(n_nodes + 1, np.uint32)
        self.ranks[self.order] = np.arange(n_nodes + 1)
        ones, others = self.ranks[ones], self.ranks[others]
        nears, fars, self.stream = np.minimum(ones, others), np.maximum(ones, others), new_stream(seed, 0)
        # A stable order by near ends. Sorting packed numbers is several times as fast as `argsort`.
        self.links = np.sort(nears.astype(np.int64) << 31 | np.arange(len(nears))) & 2**31 - 1
        self.links = self.links[(nears != fars)[self.links]]
        self.graph = kernels.Graph(nears[self.links], fars[self.links], np.empty(0))
        room = 2 * len(self.links) + 2 * n_nodes
        starts = np.zeros(n_nodes + 1, np.int64)
        self.factors = kernels.Factor(starts, np.empty(room, np.uint32), np.empty(room), np.empty(n_nodes))

    def factor(self, conductances: Floats) -> None:
        n_nodes, done = len(self.order) - 1, 0
        self.graph = self.graph._replace(conductances=conductances[self.links])
        left = kernels.begin(self.graph, n_nodes)
        while (done := kernels.eliminate(left, self.factors, done, _SLICE_ENTRIES, self.stream)) < n_nodes:
            checkpoint()
            starts, fars, shares, _ = self.factors
            if starts[done] + n_nodes > len(fars):
                room = 3 * len(fars) // 2
                self.factors = self.factors._replace(
                    fars=np.resize(fars, room), shares=np.resize(shares, room)
                )

    def precondition(self, supplies: Floats) -> Floats:
        """Solve with the factor alone. Vectors have a last entry for the ground."""
        out = np.empty(len(supplies))
        kernels.precondition(self.factors, supplies[self.order], out)
        return out[self.ranks]

    def solve(self, supplies: Floats, tol: float, most_unbalanced: float = np.inf) -> Floats:
        """Stop at an error of `tol` in the energy norm, once the residual's magnitudes sum to so little."""
        residual, size = supplies[self.order], len(supplies)
        state = kernels.Iterate(np.zeros(size), residual, np.empty(size), np.empty(size), np.zeros(2))
        kernels.precondition(self.factors, residual, state.direction)
        state.numbers[0] = square = float(residual @ state.direction)
        for start, stop in slices(MOST_STEPS, first=max(10**7 // (len(self.links) + 1), 1)):
            if kernels.conjugate_steps(
                self.graph, self.factors, state, stop - start, tol**2 * square, most_unbalanced
            ):
                break
        return state.potentials[self.ranks]
