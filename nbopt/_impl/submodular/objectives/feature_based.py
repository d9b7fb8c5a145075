"""A concave function of each feature's total."""

import math
from typing import Literal, NamedTuple

import numpy as np

import nbopt
from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.typing import MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import csr_arrays, is_csr, is_vector, sparse_rows
from nbopt._types import Array, Floats, Indices


@nbopt.objective
class FeatureBased(NamedTuple):
    """The objective that :func:`feature_based` builds."""

    starts: Indices
    columns: Array
    values: Floats
    n_columns: int
    logarithmic: bool

    def size(self) -> int:
        return len(self.starts) - 1

    def start(self) -> Floats:
        return np.zeros((2, self.n_columns))  # each column's total, and its root

    def gain(self, state: Floats, e: int, old: int, new: int) -> float:
        row = slice(self.starts[e], self.starts[e + 1])
        columns, values, total = self.columns[row], self.values[row], 0.0
        if self.logarithmic:
            for entry in range(len(values)):
                before = state[0, columns[entry]]
                change = self.change(before, (new - old) * values[entry])
                total += math.copysign(math.log1p(abs(change) / (1 + min(before, before + change))), change)
            return total
        for entry in range(len(values)):
            before, root = state[0, columns[entry]], state[1, columns[entry]]
            change = self.change(before, (new - old) * values[entry])
            # A difference of roots would cancel.
            total += change / (math.sqrt(before + change) + root + 1e-300)
        return total

    def move(self, state: Floats, e: int, old: int, new: int) -> None:
        for entry in range(self.starts[e], self.starts[e + 1]):
            column = self.columns[entry]
            state[0, column] += self.change(state[0, column], (new - old) * self.values[entry])
            state[1, column] = math.sqrt(state[0, column])

    def change(self, total: float, wanted: float) -> float:
        """The change in a total. A removal that nearly empties it makes it exactly 0.

        The square root would otherwise magnify the rounding error that is left.
        """
        return wanted if wanted > -(1 - 1e-13) * total else -total

    def is_consistent(self, trusted: bool) -> bool:
        return is_csr(self.starts, self.columns, self.size(), self.n_columns) and is_vector(
            self.values, len(self.columns), at_least=0
        )

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


def feature_based(X: MatrixLike, *, concave: Literal["sqrt", "log1p"] = "sqrt") -> FeatureBased:
    """Build the sum over the columns of a concave function of the chosen rows' total.

    It rewards rows that bring what is still scarce, and needs no similarities. A row at level t counts t
    times. It is monotone and DR-submodular. A gain takes one pass over the row's nonzero entries.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_items, n_features)
        How much of each feature each item has, such as word counts. No entry may be negative.
    concave : {"sqrt", "log1p"}, default="sqrt"
        The function of each feature's total. "log1p" saturates sooner, so it favours variety more.

    Returns
    -------
    FeatureBased

    See Also
    --------
    coverage : Count each feature only once.

    Examples
    --------
    >>> from nbopt.objectives import feature_based, value
    >>> value(feature_based([[9, 0], [7, 4]]), [1, 1])
    6.0
    """
    logarithmic = checks.option(concave, "concave", ("sqrt", "log1p")) == "log1p"
    rows = sparse_rows(X, "X")
    return mark_checked(FeatureBased(*csr_arrays(rows), rows.shape[1], logarithmic), Axis.of(X, 0))
