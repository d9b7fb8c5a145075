"""The graph-cut objective: similarity to all the items, less similarity among the chosen."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

import nbopt
from nbopt._core import checks
from nbopt._core.typing import MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import is_rows, is_vector, row_arrays, square_matrix
from nbopt._impl.submodular.objectives.rows_kernels import column_of, is_symmetric, row_of
from nbopt._impl.submodular.point_kernels import RELATIVE_NOISE
from nbopt._types import Array, Floats, Indices


@nbopt.objective
class GraphCut(NamedTuple):
    """The objective that :func:`graph_cut` builds."""

    starts: Indices
    neighbours: Array
    values: Array  # the similarity's symmetric part
    first_gains: Floats
    penalty: float  # for each unit of similarity between two chosen items
    is_monotone: bool

    def size(self) -> int:
        return len(self.first_gains)

    def start(self) -> Floats:
        return self.first_gains.copy()  # what each item adds to the other chosen ones

    def gain(self, gains: Floats, e: int, old: int, new: int) -> float:
        return (int(new > 0) - int(old > 0)) * gains[e]

    def move(self, gains: Floats, e: int, old: int, new: int) -> None:
        neighbours, values = row_of(self.starts, self.neighbours, self.values, e)
        own, step = gains[e], (int(new > 0) - int(old > 0)) * self.penalty
        for entry in range(len(values)):
            gains[column_of(neighbours, entry)] -= step * float(values[entry])
        gains[e] = own

    def is_consistent(self, trusted: bool) -> bool:
        n = len(self.starts) - 1
        return self.penalty >= 0 and is_vector(self.first_gains, n) and is_rows(*self[:3], n, trusted)

    def properties(self) -> set[str]:
        return {"monotone", "dr"} if self.is_monotone else {"submodular", "corner"}


def graph_cut(similarity: MatrixLike, *, redundancy: float = 0.5) -> GraphCut:
    """Build the sum of the chosen items' rows, less `redundancy` times the sum over their pairs.

    For a set S that is ``similarity[S].sum() - redundancy * similarity[S][:, S].sum()``. It is submodular,
    and for a symmetric similarity it is monotone up to a redundancy of 1/2. At 1 it is the weight of the cut
    around S. An item counts as chosen at any level above 0. A gain takes O(1), and a move one pass over the
    item's row.

    Parameters
    ----------
    similarity : array-like, sparse matrix or networkx graph of shape (n, n)
        How alike each pair is, which must not be negative. A symmetric float32 or float64 matrix is held
        without a copy, so do not change it while the objective is in use.
    redundancy : float, default=0.5
        The weight of the similarity among the chosen. More gives a more varied set.

    Returns
    -------
    GraphCut

    See Also
    --------
    quadratic : The same with a relevance of your own.
    nbopt.lattice.maximize : Choose the size of the set too, where it is not monotone.

    Examples
    --------
    >>> from nbopt.objectives import graph_cut, value
    >>> value(graph_cut([[0, 1, 2], [1, 0, 4], [2, 4, 0]], redundancy=1), [1, 1, 0])
    6.0
    """
    redundancy = checks.number(redundancy, "redundancy", at_least=0, at_most=1e100)
    matrix, items = square_matrix(similarity, "similarity")
    sums = degrees = matrix.sum(axis=1, dtype=np.float64)
    if sparse.issparse(matrix) or not is_symmetric(matrix, 1e-13):
        matrix = matrix.astype(np.float64)
        matrix += matrix.T
        matrix /= 2
        degrees = matrix.sum(axis=1)
    diagonal = matrix.diagonal().astype(np.float64)
    first_gains = sums - redundancy * diagonal
    is_monotone = (first_gains - 2 * redundancy * (degrees - diagonal) >= -RELATIVE_NOISE * sums).all()
    return mark_checked(GraphCut(*row_arrays(matrix), first_gains, 2 * redundancy, bool(is_monotone)), items)
