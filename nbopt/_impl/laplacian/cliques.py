"""The clique expansion of a hypergraph, as a linear operator."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._compiler.simd import LANES
from nbopt._impl.hypergraph.arrays import edge_of_pins
from nbopt._impl.hypergraph.edge_kernels import Edges, degrees
from nbopt._impl.laplacian import cliques_kernels as kernels
from nbopt._impl.laplacian import graph_kernels
from nbopt._numeric.elimination import SparseSolver
from nbopt._types import Floats


class CliqueExpansion:
    """The Laplacian in which an edge of r >= 2 pins is a clique whose pairs weigh ``w / (r - 1)``."""

    def __init__(self, edges: Edges) -> None:
        self.edges, self._zeros = edges, np.zeros(edges.n_vertices)

    @cached_property
    def degrees(self) -> Floats:
        return degrees(self.edges)

    def multiply(self, x: Floats) -> Floats:
        if len(self.edges.pins) > 2 * len(self.edges.weights):
            return kernels.multiply(self.edges, x)
        graph_kernels.multiply(self.edges.pins, self.edges.weights, self._zeros, x, out := np.empty(len(x)))
        return out

    def preconditioner(self, seed: int) -> Callable[[Floats], Floats]:
        """Factor it, with each clique as the Schur complement of a star of spokes ``w r / (r - 1)``."""
        edges, n = self.edges, self.edges.n_vertices
        sizes, owners = np.diff(edges.starts), edge_of_pins(edges)
        is_pair = sizes == 2
        pairs, spokes = edges.starts[:-1][is_pair], np.flatnonzero(~is_pair[owners])
        hubs, n_hubs = n - 1 + np.cumsum(~is_pair)[owners[spokes]], int(np.count_nonzero(~is_pair))
        sources, targets = edges.pins[np.append(pairs, spokes)], np.append(edges.pins[pairs + 1], hubs)
        solver = SparseSolver(n + n_hubs, sources, targets, seed)
        solver.factor(
            np.append(edges.weights[is_pair], (edges.weights * (sizes / (sizes - 1)))[owners[spokes]])
        )
        return lambda rhs: solver.precondition(np.pad(rhs, (0, n_hubs + 1)))[:n]

    def smooth(self, a: Floats, b: Floats, tol: float, max_iter: int) -> tuple[Floats, float, bool, int]:
        """Solve ``(L + diag(a)) x = b`` for up to `LANES` columns at once, by Jacobi conjugate gradients.

        Return x, the largest duality gap, whether every gap is within the tolerance, and the iterations.
        """
        n_columns, resistances = b.shape[1], 1 / a
        residual, inverse_diagonal = np.zeros((len(a), LANES)), 1 / (a + self.degrees)[:, None]
        residual[:, :n_columns] = b
        x, direction = np.zeros_like(residual), residual * inverse_diagonal
        square, decrease = _column_dots(residual, direction), np.zeros(LANES)
        for n_iter in range(1, max_iter + 1):  # noqa: B007
            checkpoint()
            work = a[:, None] * direction
            kernels.add_products(self.edges, direction, work)
            step = square / np.where(square > 0, _column_dots(direction, work), 1.0)
            x += step * direction
            residual -= np.multiply(work, step, out=work)
            decrease += step * square
            gaps = resistances @ np.square(residual, out=work) / 2
            if converged := bool((gaps <= tol * decrease / 2).all()):
                break
            np.multiply(residual, inverse_diagonal, out=work)
            square, previous = _column_dots(residual, work), square
            direction *= square / np.where(previous > 0, previous, 1.0)
            direction += work
        return x[:, :n_columns], float(gaps.max()), converged, n_iter * n_columns


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)
