"""Facility location on points, where every point is an item and a client."""

from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.foreign import tensor_values
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, progress_bar
from nbopt._core.threads import run_tasks, use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.submodular.objectives.exemplars_kernels import keep_nearest, to_distances
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    from_dense,
    from_rows,
)
from nbopt._impl.submodular.objectives.matrices import sparse_rows
from nbopt._types import Floats, Indices

# A tile of inner products stays in the cache between the product and the search.
_TILE_ROWS, _TILE_COLUMNS = 256, 512
# Up to here a k-d tree beats comparing all pairs.
_MAX_TREE_COLUMNS = 8


def exemplars(
    points: MatrixLike,
    *,
    metric: Literal["sqeuclidean", "cosine"] = "sqeuclidean",
    n_neighbors: int | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> FacilityLocation | SparseFacilityLocation:
    """Build facility location on points, whose best subsets are the k-medoids.

    The similarity of two points is the largest distance minus their distance. It takes O(n^2 d) time, and 8
    n^2 bytes unless `n_neighbors` is given.

    Parameters
    ----------
    points : array-like or sparse matrix of shape (n, d)
        A point in each row. Every point is both a candidate exemplar and a client to be represented.
    metric : {"sqeuclidean", "cosine"}, default="sqeuclidean"
        The distance. Under "cosine" it is 1 minus the cosine, and a row of zeros is at distance 1 from all.
    n_neighbors : int, optional
        Let each point be represented only by this many nearest points, itself included. Memory is then O(n *
        n_neighbors), and the largest distance is that among the kept pairs. The search is exact. To approach
        the dense objective, make it a few times n divided by the number of exemplars.
    n_jobs : int, optional
        The number of threads that compute distances. By default all.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    FacilityLocation or SparseFacilityLocation

    See Also
    --------
    facility_location : The same from your own similarities.
    nbopt.curvature.maximize : Choose the exemplars.

    Examples
    --------
    >>> from nbopt import curvature
    >>> from nbopt.objectives import exemplars
    >>> found = curvature.maximize(exemplars([[0], [1], [2], [10], [11], [12]]), 2)
    >>> sorted(found.selected.tolist())
    [1, 4]
    """
    point_set = _PointSet(points, checks.option(metric, "metric", ("sqeuclidean", "cosine")))
    n, items = len(point_set.squared_norms), Axis.of(points, 0)
    with use_threads(n_jobs), progress_bar(progress, n, "points") as advance:
        if n_neighbors is None:
            require_memory(8 * n * n, f"The similarity of {n:,} points", "Pass n_neighbors.")
            return from_dense(_all_similarities(point_set, advance), items)
        count = min(checks.integer(n_neighbors, "n_neighbors", at_least=1), n)
        require_memory(64 * n * count, f"A graph of {count:,} neighbours a point", "Lower n_neighbors.")
        distances, nearest = _neighbours(point_set, count, advance)
    values = np.subtract(distances.max(), distances, out=distances)
    by_client = sparse.csr_array((values.ravel(), nearest.ravel(), np.arange(n + 1) * count), (n, n))
    by_client.eliminate_zeros()
    return from_rows(by_client.T.tocsr(), items)


class _PointSet:
    """Rows whose distance is ``squared_norms[i] + squared_norms[j] - 2 * rows[i] @ rows[j]``."""

    def __init__(self, points: Any, metric: str) -> None:
        self.is_sparse = sparse.issparse(points)
        if self.is_sparse:
            rows = sparse_rows(points, "points", signed=True)
        else:
            rows = checks.real_array(tensor_values(points), "points", shape=(None, None))
        with np.errstate(over="ignore", invalid="ignore"):
            # Shift the points, since a large offset would cause cancellation. Subtracting a row, unlike the
            # mean, keeps integers exact.
            if metric == "sqeuclidean" and self.is_sparse:
                is_full = np.bincount(rows.indices, minlength=rows.shape[1]) == rows.shape[0]
                rows.data -= (rows[[0]].toarray()[0] * is_full)[rows.indices]
            elif metric == "sqeuclidean":
                rows = rows - rows[0]
            self.squared_norms = (rows * rows).sum(axis=1)
        if not self.squared_norms.max() < 1e290:
            raise ValueError("points are too large for their squared distances to be added; scale them down")
        self.is_euclidean = metric == "sqeuclidean" or self.squared_norms.all()
        if metric == "cosine":
            rows = (
                sparse.diags_array(1 / np.sqrt(2 * np.where(self.squared_norms, self.squared_norms, 1)))
                @ rows
            )
            self.squared_norms = np.full(len(self.squared_norms), 0.5)
        self.rows = rows
        self.blocks = [slice(start, start + _TILE_ROWS) for start in range(0, rows.shape[0], _TILE_ROWS)]

    def products(self, block: slice, columns: Any) -> Floats:
        products = self.rows[block] @ columns
        return products.toarray() if self.is_sparse else products

    def columns(self, part: slice) -> Any:
        return self.rows[part].T.tocsr() if self.is_sparse else self.rows[part].T


def _all_similarities(point_set: _PointSet, advance: Advance) -> Floats:
    out, columns = np.empty((len(point_set.squared_norms),) * 2), point_set.columns(slice(None))

    def fill(block: slice) -> float:
        out[block] = point_set.products(block, columns)
        return to_distances(out[block], point_set.squared_norms[block], point_set.squared_norms)

    largest = 0.0
    for block, found in zip(point_set.blocks, run_tasks(fill, point_set.blocks), strict=True):
        largest = max(largest, found)
        advance(len(out[block]))
    return np.subtract(largest, out, out=out)


def _neighbours(point_set: _PointSet, count: int, advance: Advance) -> tuple[Floats, Indices]:
    n, width = point_set.rows.shape
    distances, nearest = np.full((n, count), np.inf), np.zeros((n, count), np.int64)
    if width <= _MAX_TREE_COLUMNS and point_set.is_euclidean:
        rows = point_set.rows.toarray() if point_set.is_sparse else point_set.rows
        tree = KDTree(rows)

        def search(block: slice) -> None:
            lengths, nearest[block] = tree.query(rows[block], range(1, count + 1))
            distances[block] = lengths**2
    else:
        size = _TILE_COLUMNS * (16 if point_set.is_sparse else 1)
        tiles = [
            (slice(start, start + size), point_set.columns(slice(start, start + size)))
            for start in range(0, n, size)
        ]

        def search(block: slice) -> None:
            for part, columns in tiles:
                checkpoint()
                squared_norms = point_set.squared_norms[block], point_set.squared_norms[part]
                keep_nearest(
                    point_set.products(block, columns),
                    *squared_norms,
                    part.start,
                    distances[block],
                    nearest[block],
                )

    for block, _ in zip(point_set.blocks, run_tasks(search, point_set.blocks), strict=True):
        advance(len(distances[block]))
    return distances, nearest
