"""Coverage: the weight of the points that the chosen items cover."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import nbopt
from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.typing import Labelled, MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import (
    column_weights,
    csr_arrays,
    is_csr,
    is_vector,
    sparse_rows,
)
from nbopt._types import Array, Floats, Indices


@nbopt.objective
class Coverage(NamedTuple):
    """The objective that :func:`coverage` builds."""

    starts: Indices
    points: Array
    weights: Floats

    def size(self) -> int:
        return len(self.starts) - 1

    def start(self) -> Indices:
        return np.zeros(len(self.weights), np.int64)  # how many chosen items cover each point

    def covered(self, e: int) -> Array:
        return self.points[self.starts[e] : self.starts[e + 1]]

    def gain(self, counts: Indices, e: int, old: int, new: int) -> float:
        own, total = int(old > 0), 0.0
        for point in self.covered(e):
            total += self.weights[point] if counts[point] == own else 0.0
        return (int(new > 0) - own) * total

    def move(self, counts: Indices, e: int, old: int, new: int) -> None:
        for point in self.covered(e):
            counts[point] += int(new > 0) - int(old > 0)

    def is_consistent(self, trusted: bool) -> bool:
        m = len(self.weights)
        return is_csr(self.starts, self.points, self.size(), m) and is_vector(self.weights, m, at_least=0)

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


@nbopt.objective
class KCoverage(NamedTuple):
    """The objective that :func:`k_coverage` builds."""

    starts: Indices
    points: Array
    weights: Floats
    n_labels: int

    def size(self) -> int:
        return (len(self.starts) - 1) // self.n_labels

    def start(self) -> Indices:
        return np.zeros(len(self.weights), np.int64)

    def covered(self, e: int, label: int) -> Array:
        if not 0 < label <= self.n_labels:
            return self.points[:0]
        row = (label - 1) * self.size() + e
        return self.points[self.starts[row] : self.starts[row + 1]]

    def gain(self, counts: Indices, e: int, old: int, new: int) -> float:
        before, position, total = self.covered(e, old), 0, 0.0
        for point in before:
            total -= self.weights[point] if counts[point] == 1 else 0.0
        for point in self.covered(e, new):
            while position < len(before) and before[position] < point:
                position += 1
            own = position < len(before) and before[position] == point
            total += self.weights[point] if counts[point] == own else 0.0
        return total

    def move(self, counts: Indices, e: int, old: int, new: int) -> None:
        for point in self.covered(e, old):
            counts[point] -= 1
        for point in self.covered(e, new):
            counts[point] += 1

    def is_consistent(self, trusted: bool) -> bool:
        m, n_rows = len(self.weights), self.n_labels * self.size() if self.n_labels > 0 else -1
        return is_csr(self.starts, self.points, n_rows, m) and is_vector(self.weights, m, at_least=0)

    def properties(self) -> set[str]:
        return {"monotone", "k-submodular"}


def coverage(incidence: MatrixLike, *, weights: Labelled | None = None) -> Coverage:
    """Build the weight of the points that some chosen item covers.

    It is monotone and DR-submodular. An item counts as chosen at any level above 0. A gain takes one pass
    over the item's points.

    Parameters
    ----------
    incidence : array-like or sparse matrix of shape (n_items, n_points)
        An item covers the points at which its row is positive.
    weights : array-like of shape (n_points,), optional
        The non-negative value of covering each point. By default each counts 1.

    Returns
    -------
    Coverage

    See Also
    --------
    facility_location : Coverage by degrees of similarity.
    k_coverage : Coverage in which each item also gets a label.

    Examples
    --------
    >>> from nbopt.objectives import coverage, value
    >>> value(coverage([[1, 1, 0], [0, 1, 1]], weights=[1, 10, 100]), [1, 1])
    111.0
    """
    rows = sparse_rows(incidence, "incidence")
    return mark_checked(
        Coverage(*csr_arrays(rows)[:2], column_weights(weights, incidence, rows.shape[1])),
        Axis.of(incidence, 0),
    )


def k_coverage(incidences: Sequence[MatrixLike] | ArrayLike, *, weights: Labelled | None = None) -> KCoverage:
    """Build coverage in which an item's label decides what it covers, such as a site's kind of sensor.

    It is monotone and k-submodular. A point counts once, whichever labels cover it. A gain takes one pass
    over the item's points.

    Parameters
    ----------
    incidences : sequence of k array-likes or sparse matrices of shape (n_items, n_points)
        ``incidences[i - 1]`` is the incidence under label i, as for :func:`coverage`.
    weights : array-like of shape (n_points,), optional
        The non-negative value of covering each point. By default each counts 1.

    Returns
    -------
    KCoverage

    See Also
    --------
    coverage : The same without labels.
    nbopt.ksubmodular.maximize : Choose the labels.

    Examples
    --------
    >>> from nbopt.objectives import k_coverage, value
    >>> near, far = [[1, 0, 0], [1, 1, 0]], [[0, 0, 1], [0, 1, 0]]
    >>> value(k_coverage([near, far]), [2, 1])
    3.0
    """
    matrices: Any = incidences
    checks.require_plain(matrices, "incidences")
    if getattr(matrices, "ndim", 3) != 3 or not hasattr(matrices, "__len__") or len(matrices) == 0:
        raise ValueError("incidences must be a sequence with a matrix for each label")
    layers = [sparse_rows(layer, f"incidences[{i}]") for i, layer in enumerate(matrices)]
    if len(shapes := {layer.shape for layer in layers}) > 1:
        raise ValueError(f"incidences must all have one shape; got {sorted(shapes)}")
    first, rows = next(iter(matrices)), sparse.vstack(layers, format="csr")
    return mark_checked(
        KCoverage(*csr_arrays(rows)[:2], column_weights(weights, first, rows.shape[1]), len(layers)),
        Axis.of(first, 0),
    )
