"""Laplacian systems whose nodes, but for a small core, fall into groups of one or two."""

import numpy as np
from scipy.linalg import lapack

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.memory import require_memory
from nbopt._core.progress import slices
from nbopt._numeric import schur_kernels as kernels
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Floats, Indices

_PANEL = 32


class DenseSolver:
    """As `nbopt._numeric.elimination.SparseSolver`, but exact. No link may join two of the `groups`."""

    def __init__(self, n_nodes: int, ones: Array, others: Array, groups: Indices) -> None:
        sides = np.full(n_nodes + 1, -1)
        sides[groups.ravel()] = np.arange(groups.size)
        sides[-1] = -1
        self.core = np.flatnonzero(sides < 0)
        size, n_groups = len(self.core), len(groups)
        require_memory(8 * size**2, f"A dense system on {size:,} nodes", 'Pass linear_solver="cg".')
        places = np.zeros(n_nodes + 1, np.min_scalar_type(size))  # short integers sort by radix
        places[self.core] = np.arange(size)
        one_side, other_side, one, other = sides[ones], sides[others], places[ones], places[others]
        side, inner_side = np.maximum(one_side, other_side), np.minimum(one_side, other_side)
        spokes, member = np.flatnonzero((side >= 0) & (inner_side < 0)), np.maximum(one, other)
        starts = starts_of(np.bincount(side[spokes] >> 1, minlength=n_groups))
        self.groups = kernels.Groups(groups, starts, starts[:-1].copy(), np.empty(len(spokes), np.uint32))
        # Each link adds its conductance to one slot of a buffer: the spokes, the couplings, then the core.
        offsets = np.cumsum([2 * len(spokes), n_groups, size**2])
        in_core = offsets[1] + np.minimum(one, other).astype(np.int64) * size + member
        self.slots = np.where(side < 0, in_core, offsets[0] + (side >> 1))
        spokes = spokes[np.argsort(member[spokes], kind="stable")]
        kernels.list_members(self.groups, spokes, side, member.astype(np.uint32), self.slots)
        self.groups_at_once = int(2e7 * n_groups / (np.square(np.diff(starts)).sum() + 1)) + 1
        self.buffer = np.empty(offsets[2])
        weights, couplings, core = np.split(self.buffer, offsets[:2])
        pivots = np.empty((n_groups, 2)), np.empty(size - 1)
        self.factors = kernels.Factors(core.reshape(size, size), weights.reshape(2, -1), couplings, *pivots)

    def factor(self, conductances: Floats) -> None:
        size, n_groups = len(self.core), len(self.groups.nodes)
        self.buffer.fill(0)
        np.add.at(self.buffer, self.slots, conductances)
        for first, last in slices(n_groups, first=self.groups_at_once):
            kernels.eliminate_groups(self.groups, self.factors, first, last)
        for first in range(0, size - 1, _PANEL):
            checkpoint()
            kernels.eliminate_core(self.factors, first, min(first + _PANEL, size - 1))

    def solve(self, supplies: Floats, tol: float = 0.0, most_unbalanced: float = 0.0) -> Floats:
        inner = supplies[self.core]
        potentials = kernels.substitute(self.groups, self.factors, supplies, inner)
        potentials[self.core] = inner
        return potentials

    def core_inverse(self) -> Floats:
        """The potentials of the core's nodes for a unit supply at each, the ground apart."""
        root = self.core_root()
        return root.T @ root

    def core_root(self) -> Floats:
        """A column for each node of the core. Squared distances between columns are resistances."""
        roots = self.factors.core_roots
        upper = np.triu(self.factors.core[:-1, :-1], 1)
        upper *= -roots[:, None]
        inverse, _ = lapack.dtrtri(upper.T, lower=True, unitdiag=True, overwrite_c=True)
        np.fill_diagonal(inverse, 1)
        inverse *= roots[:, None]
        return inverse
