"""Exact Laplacian solves, by a Schur complement onto a small dense core of nodes."""

import numpy as np
from scipy.linalg import lapack

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.memory import require_memory
from nbopt._core.progress import slices
from nbopt._numeric import schur_kernels as kernels
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Floats, Indices

_PANEL_ROWS = 32


class DenseSolver:
    """A direct solver with the interface of `nbopt._numeric.elimination.SparseSolver`.

    `groups` lists pairs of nodes that are eliminated first, and no link may join two different groups. The
    other nodes are the core, which is factored as a dense matrix.
    """

    def __init__(self, n_nodes: int, sources: Array, targets: Array, groups: Indices) -> None:
        sides = np.full(n_nodes + 1, -1)
        sides[groups.ravel()] = np.arange(groups.size)
        sides[-1] = -1
        self.core = np.flatnonzero(sides < 0)
        size, n_groups = len(self.core), len(groups)
        require_memory(8 * size**2, f"A dense system on {size:,} nodes", 'Pass linear_solver="cg".')
        core_indices = np.zeros(n_nodes + 1, np.min_scalar_type(size))  # short integers sort by radix
        core_indices[self.core] = np.arange(size)
        source_side = sides[sources]
        target_side = sides[targets]
        source = core_indices[sources]
        target = core_indices[targets]
        side, min_side = np.maximum(source_side, target_side), np.minimum(source_side, target_side)
        spokes, member = np.flatnonzero((side >= 0) & (min_side < 0)), np.maximum(source, target)
        starts = starts_of(np.bincount(side[spokes] >> 1, minlength=n_groups))
        self.groups = kernels.Groups(groups, starts, starts[:-1].copy(), np.empty(len(spokes), np.uint32))
        # Each link adds its conductance to one slot of a buffer: the spokes, the couplings, then the core.
        offsets = np.cumsum([2 * len(spokes), n_groups, size**2])
        in_core = offsets[1] + np.minimum(source, target).astype(np.int64) * size + member
        self.slots = np.where(side < 0, in_core, offsets[0] + (side >> 1))
        spokes = spokes[np.argsort(member[spokes], kind="stable")]
        kernels.assign_members(self.groups, spokes, side, member.astype(np.uint32), self.slots)
        self.groups_per_slice = int(2e7 * n_groups / (np.square(np.diff(starts)).sum() + 1)) + 1
        self.buffer = np.empty(offsets[2])
        weights, couplings, core = np.split(self.buffer, offsets[:2])
        pivots = np.empty((n_groups, 2)), np.empty(size - 1)
        self.factors = kernels.Factors(core.reshape(size, size), weights.reshape(2, -1), couplings, *pivots)

    def factor(self, conductances: Floats) -> None:
        size, n_groups = len(self.core), len(self.groups.nodes)
        self.buffer.fill(0)
        np.add.at(self.buffer, self.slots, conductances)
        for first, last in slices(n_groups, first=self.groups_per_slice):
            kernels.eliminate_groups(self.groups, self.factors, first, last)
        for first in range(0, size - 1, _PANEL_ROWS):
            checkpoint()
            kernels.eliminate_core(self.factors, first, min(first + _PANEL_ROWS, size - 1))

    def solve(self, rhs: Floats, tol: float = 0.0, max_residual_sum: float = 0.0) -> Floats:
        core_values = rhs[self.core]
        potentials = kernels.substitute(self.groups, self.factors, rhs, core_values)
        potentials[self.core] = core_values
        return potentials

    def core_inverse(self) -> Floats:
        """The inverse of the Schur complement on the core, without the ground's row and column."""
        root = self.core_inverse_factor()
        return root.T @ root

    def core_inverse_factor(self) -> Floats:
        """Return R with ``R.T @ R = core_inverse()``. Squared distances of its columns are resistances."""
        roots = self.factors.inverse_root_pivots
        upper = np.triu(self.factors.core[:-1, :-1], 1)
        upper *= -roots[:, None]
        inverse, _ = lapack.dtrtri(upper.T, lower=True, unitdiag=True, overwrite_c=True)
        np.fill_diagonal(inverse, 1)
        inverse *= roots[:, None]
        return inverse
