"""A concave function of each feature's total."""

import math
from typing import Literal, NamedTuple

import numpy as np

import nbopt
from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.typing import MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import is_rows, kept_matrix, row_arrays
from nbopt._impl.submodular.objectives.rows_kernels import column_of, row_of
from nbopt._types import Array, Floats, Indices


@nbopt.objective
class FeatureBased(NamedTuple):
    """The objective that :func:`feature_based` builds."""

    starts: Indices
    columns: Array
    values: Array
    n_columns: int
    logarithmic: bool

    def size(self) -> int:
        return len(self.starts) - 1

    def start(self) -> Floats:
        return np.zeros((2, self.n_columns))  # each column's total, and its root

    def gain(self, state: Floats, e: int, old: int, new: int) -> float:
        columns, values = row_of(self.starts, self.columns, self.values, e)
        totals, roots, total = state[0], state[1], 0.0
        if self.logarithmic:
            for entry in range(len(values)):
                before = totals[column_of(columns, entry)]
                change = self.change(before, (new - old) * float(values[entry]))
                if change:
                    total += math.copysign(
                        math.log1p(abs(change) / (1 + min(before, before + change))), change
                    )
            return total
        for entry in range(len(values)):
            column = column_of(columns, entry)
            change = self.change(totals[column], (new - old) * float(values[entry]))
            # A difference of roots would cancel.
            total += change / (math.sqrt(totals[column] + change) + roots[column] + 1e-300)
        return total

    def move(self, state: Floats, e: int, old: int, new: int) -> None:
        columns, values = row_of(self.starts, self.columns, self.values, e)
        for entry in range(len(values)):
            column = column_of(columns, entry)
            state[0, column] += self.change(state[0, column], (new - old) * float(values[entry]))
            state[1, column] = math.sqrt(state[0, column])

    def change(self, total: float, wanted: float) -> float:
        """The change in a total. A removal that nearly empties it makes it exactly 0.

        The square root would otherwise magnify the rounding error that is left.
        """
        return wanted if wanted > -(1 - 1e-13) * total else -total

    def is_consistent(self, trusted: bool) -> bool:
        return is_rows(*self[:3], self.n_columns, trusted)

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


def feature_based(X: MatrixLike, *, concave: Literal["sqrt", "log1p"] = "sqrt") -> FeatureBased:
    """Build the sum over the columns of a concave function of the chosen rows' total.

    It rewards rows that bring what is still scarce, and needs no similarities. A row at level t counts t
    times. It is monotone and DR-submodular. A gain takes one pass over the row.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_items, n_features)
        How much of each feature each item has, such as word counts. No entry may be negative. A float32 or
        float64 matrix is held without a copy, so do not change it while the objective is in use.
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
    rows = kept_matrix(X, "X")
    return mark_checked(FeatureBased(*row_arrays(rows), rows.shape[1], logarithmic), Axis.of(X, 0))
