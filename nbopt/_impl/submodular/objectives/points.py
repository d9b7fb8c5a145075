"""Facility location that holds the points and not their similarities, and distances by matrix products."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import nbopt
from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._impl.submodular.objectives.exemplars_kernels import to_distances
from nbopt._impl.submodular.objectives.facility_location import Assignment
from nbopt._impl.submodular.objectives.matrices import float_matrix, is_rows, is_vector, sparse_rows
from nbopt._impl.submodular.objectives.rows_kernels import row_of
from nbopt._types import Array, Floats, Indices

# Outside these squared norms, float32 has no room for sums of distances or for their small differences.
_SINGLE_RANGE = 1e-20, 1e25
# The most pairs that are compared to find the largest distance: all those of 5,000 points.
_MAX_PAIRS = 12_500_000


@nbopt.objective
class Exemplars(NamedTuple):
    """The objective that :func:`exemplars` builds from many points."""

    starts: Indices
    columns: Array
    values: Array
    offsets: Floats  # added to each of a point's squared distances: 1/2 for a row of zeros under "cosine"
    n_columns: int
    ceiling: float  # no distance is larger
    is_root: bool  # whether the distance is the root of the squared one

    def size(self) -> int:
        return len(self.offsets)

    def start(self) -> Assignment:
        n = self.size()
        return Assignment(np.zeros(n), np.zeros(n), np.zeros(n, np.int64), np.zeros(n + 1, np.int64))

    def distance(self, i: int, j: int) -> float:
        a_columns, a = row_of(self.starts, self.columns, self.values, i)
        b_columns, b = row_of(self.starts, self.columns, self.values, j)
        total = zero = a.dtype.type(0)
        if len(self.columns) == 0:
            for p in range(len(a)):
                total += (a[p] - b[p]) * (a[p] - b[p])
        else:
            p = q = 0
            while p < len(a) or q < len(b):
                left = a_columns[p] if p < len(a) else self.n_columns
                right = b_columns[q] if q < len(b) else self.n_columns
                step = (a[p] if left <= right else zero) - (b[q] if right <= left else zero)
                total, p, q = total + step * step, p + int(left <= right), q + int(right <= left)
        square = float(total) + self.offsets[i] + self.offsets[j]
        return math.sqrt(square) if self.is_root else square

    def gain(self, state: Assignment, e: int, old: int, new: int) -> float:
        if (old > 0) == (new > 0):
            return 0.0
        baseline, total = state.second if old else state.best, 0.0
        for client in range(self.size()):
            if not old or state.best_item[client] == e:
                total += max(self.ceiling - self.distance(e, client) - baseline[client], 0.0)
        return -total if old else total

    def move(self, state: Assignment, e: int, old: int, new: int) -> None:
        if (old > 0) == (new > 0):
            return
        count = state.enlist(e, old == 0)
        for client in range(self.size()):
            similarity = self.ceiling - self.distance(e, client)
            if old == 0:
                state.insert(client, e, similarity)
            # The compiler may round a distance differently in each loop.
            elif similarity >= state.second[client] - 1e-5 * self.ceiling:
                state.best[client] = state.second[client] = 0.0
                for other in state.chosen[:count]:
                    state.insert(client, other, self.ceiling - self.distance(other, client))

    def is_consistent(self, trusted: bool) -> bool:
        return is_vector(self.offsets, len(self.starts) - 1) and is_rows(*self[:3], self.n_columns, True)

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


class PointSet(NamedTuple):
    """Rows whose squared distance is ``squared_norms[i] + squared_norms[j] - 2 * rows[i] @ rows[j]``."""

    rows: Any
    squared_norms: Array
    is_root: bool

    @classmethod
    def read(cls, points: Any, metric: str) -> "PointSet":
        """Copy the points, shifted or normalised. Dense float32 stays float32 if its range allows."""
        is_sparse = sparse.issparse(points)
        given = sparse_rows(points, "points", signed=True) if is_sparse else float_matrix(points, "points")
        if not is_sparse:
            require_memory(given.nbytes + 200 * len(given), "A copy of points", "Pass a sample of them.")
            checks.require_finite(given, "points")
        with np.errstate(over="ignore", invalid="ignore"):
            rows = _normalised(given) if metric == "cosine" else _shifted(given)
            norms = _squared_norms(rows)
            if rows.dtype == np.float32 and not _SINGLE_RANGE[0] < norms.max() < _SINGLE_RANGE[1]:
                return cls.read(given.astype(np.float64), metric)
        if not float(norms.max()) < 1e290:
            raise ValueError("points are too large for their squared distances to be added; scale them down")
        return cls(rows, np.full_like(norms, 0.5) if metric == "cosine" else norms, metric == "euclidean")

    @classmethod
    def of(cls, objective: Exemplars) -> "PointSet":
        shape = objective.size(), objective.n_columns
        if len(objective.values) == shape[0] * shape[1]:
            rows: Any = objective.values.reshape(shape)
        else:
            rows = sparse.csr_array((objective.values, objective.columns, np.array(objective.starts)), shape)
        return cls(rows, (_squared_norms(rows) + objective.offsets).astype(rows.dtype), objective.is_root)

    @property
    def size(self) -> int:
        return len(self.squared_norms)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.rows, np.ndarray)

    def offsets(self) -> Floats:
        return np.where(_squared_norms(self.rows) == 0, self.squared_norms, 0).astype(np.float64)

    def in_double(self) -> "PointSet":
        if self.rows.dtype == np.float64:
            return self
        rows = self.rows.astype(np.float64)
        return self._replace(rows=rows, squared_norms=_squared_norms(rows) + self.offsets())

    def take(self, indices: Indices | slice) -> "PointSet":
        return self._replace(rows=self.rows[indices], squared_norms=self.squared_norms[indices])

    def at(self, rows: Array) -> "PointSet":
        """Other dense points of the same space."""
        return self._replace(rows=rows, squared_norms=_squared_norms(rows))

    def transposed(self) -> "PointSet":
        """The same points, stored so that they are quick as the `others` of many products."""
        return self._replace(rows=self.rows.tocsc()) if self.is_sparse else self

    def products(self, others: "PointSet") -> Array:
        products = self.rows @ others.rows.T
        return products.toarray(order="C") if self.is_sparse else products

    def distances(self, others: "PointSet") -> Array:
        products = self.products(others)
        to_distances(products, self.squared_norms, others.squared_norms, self.is_root)
        return products

    def ceiling(self) -> float:
        """The largest distance, or an upper bound on it if too many pairs would have to be compared.

        Two points are at most the sum of their norms apart, so the pairs are compared from the outside in.
        """
        order = np.argsort(-self.squared_norms)
        radii = np.sqrt(self.squared_norms[order], dtype=np.float64)
        lengths = self._replace(is_root=True)
        largest = float(lengths.take(order[:1]).distances(self).max())
        for start in range(0, self.size, 256):
            n_partners = min(start + 256, int(np.searchsorted(-radii, radii[start] - largest)))
            if n_partners == 0:
                break
            if start == 256 and np.searchsorted(-radii, radii - largest).sum() > 2 * _MAX_PAIRS:
                largest = max(largest, radii[start] + radii[0])
                break
            block = lengths.take(order[start : start + 256])
            largest = max(largest, float(block.distances(self.take(order[:n_partners])).max()))
        return float(largest if self.is_root else largest**2)


def _squared_norms(rows: Any) -> Array:
    return (rows * rows).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def _shifted(rows: Any) -> Any:
    """Move the points to the origin, since a large offset would cause cancellation.

    The shift is made of the data's own entries, which keeps integers exact.
    """
    if sparse.issparse(rows):
        is_full = np.bincount(rows.indices, minlength=rows.shape[1]) == rows.shape[0]
        rows.data -= (rows[[0]].toarray()[0] * is_full)[rows.indices]
        return rows
    sample = rows[:: -(-len(rows) // 255)]
    return rows - np.sort(sample, axis=0)[len(sample) // 2]


def _normalised(rows: Any) -> Any:
    """Scale the rows to a squared norm of 1/2, at which a squared distance is 1 minus the cosine."""
    squares = (
        _squared_norms(rows) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows, dtype=float)
    )
    scales = 1 / np.sqrt(2 * np.where(squares > 0, squares, 1))
    scales[np.isinf(squares)] = np.inf
    return (
        sparse.diags_array(scales) @ rows
        if sparse.issparse(rows)
        else rows * scales.astype(rows.dtype)[:, None]
    )
