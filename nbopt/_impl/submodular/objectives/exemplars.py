"""Facility location on points, where every point is an item and a client."""

from typing import Any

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
_MOST_TREE_COLUMNS = 8


def exemplars(
    points: Any,
    *,
    metric: str = "sqeuclidean",
    n_neighbors: int | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> FacilityLocation | SparseFacilityLocation:
    """Build facility location on points, whose best subsets are the k-medoids.

    A similarity is the largest distance less the pair's distance. It takes O(n^2 d) time, and 8 n^2 bytes
    unless `n_neighbors` is given.

    Parameters
    ----------
    points : array-like or sparse matrix of shape (n, d)
        A point in each row.
    metric : {"sqeuclidean", "cosine"}, default="sqeuclidean"
        The distance. Under "cosine" it is 1 less the cosine, and 1 from a row of zeros.
    n_neighbors : int, optional
        Let only a point's nearest, itself included, serve it. Memory is then O(n * n_neighbors), and the
        largest distance is that among the kept pairs. The search is exact. To approach the dense objective,
        make it a few times n over the number of exemplars.
    n_jobs : int, optional
        Threads.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    FacilityLocation or SparseFacilityLocation

    Examples
    --------
    >>> from nbopt import curvature
    >>> from nbopt.objectives import exemplars
    >>> found = curvature.maximize(exemplars([[0], [1], [2], [10], [11], [12]]), 2)
    >>> sorted(found.selected.tolist())
    [1, 4]
    """
    table = _Table(points, checks.option(metric, "metric", ("sqeuclidean", "cosine")))
    n, items = len(table.squares), Axis.of(points, 0)
    with use_threads(n_jobs), progress_bar(progress, n, "points") as advance:
        if n_neighbors is None:
            require_memory(8 * n * n, f"The similarity of {n:,} points", "Pass n_neighbors.")
            return from_dense(_all_similarities(table, advance), items)
        count = min(checks.integer(n_neighbors, "n_neighbors", at_least=1), n)
        require_memory(64 * n * count, f"A graph of {count:,} neighbours a point", "Lower n_neighbors.")
        distances, nearest = _neighbours(table, count, advance)
    values = np.subtract(distances.max(), distances, out=distances)
    by_client = sparse.csr_array((values.ravel(), nearest.ravel(), np.arange(n + 1) * count), (n, n))
    by_client.eliminate_zeros()
    return from_rows(by_client.T.tocsr(), items)


class _Table:
    """Rows whose distance is ``squares[i] + squares[j] - 2 * rows[i] @ rows[j]``."""

    def __init__(self, points: Any, metric: str) -> None:
        self.is_sparse = sparse.issparse(points)
        if self.is_sparse:
            rows = sparse_rows(points, "points", signed=True)
        else:
            rows = checks.real_array(tensor_values(points), "points", shape=(None, None))
        with np.errstate(over="ignore", invalid="ignore"):
            # A large offset would cancel. Taking off a row keeps whole numbers whole.
            if metric == "sqeuclidean" and self.is_sparse:
                is_full = np.bincount(rows.indices, minlength=rows.shape[1]) == rows.shape[0]
                rows.data -= (rows[[0]].toarray()[0] * is_full)[rows.indices]
            elif metric == "sqeuclidean":
                rows = rows - rows[0]
            self.squares = (rows * rows).sum(axis=1)
        if not self.squares.max() < 1e290:
            raise ValueError("points are too large for their squared distances to be added; scale them down")
        self.is_euclidean = metric == "sqeuclidean" or self.squares.all()
        if metric == "cosine":
            rows = sparse.diags_array(1 / np.sqrt(2 * np.where(self.squares, self.squares, 1))) @ rows
            self.squares = np.full(len(self.squares), 0.5)
        self.rows = rows
        self.blocks = [slice(start, start + _TILE_ROWS) for start in range(0, rows.shape[0], _TILE_ROWS)]

    def products(self, block: slice, columns: Any) -> Floats:
        products = self.rows[block] @ columns
        return products.toarray() if self.is_sparse else products

    def columns(self, part: slice) -> Any:
        return self.rows[part].T.tocsr() if self.is_sparse else self.rows[part].T


def _all_similarities(table: _Table, advance: Advance) -> Floats:
    out, columns = np.empty((len(table.squares),) * 2), table.columns(slice(None))

    def fill(block: slice) -> float:
        out[block] = table.products(block, columns)
        return to_distances(out[block], table.squares[block], table.squares)

    largest = 0.0
    for block, found in zip(table.blocks, run_tasks(fill, table.blocks), strict=True):
        largest = max(largest, found)
        advance(len(out[block]))
    return np.subtract(largest, out, out=out)


def _neighbours(table: _Table, count: int, advance: Advance) -> tuple[Floats, Indices]:
    n, width = table.rows.shape
    distances, nearest = np.full((n, count), np.inf), np.zeros((n, count), np.int64)
    if width <= _MOST_TREE_COLUMNS and table.is_euclidean:
        rows = table.rows.toarray() if table.is_sparse else table.rows
        tree = KDTree(rows)

        def search(block: slice) -> None:
            lengths, nearest[block] = tree.query(rows[block], range(1, count + 1))
            distances[block] = lengths**2
    else:
        size = _TILE_COLUMNS * (16 if table.is_sparse else 1)
        tiles = [
            (slice(start, start + size), table.columns(slice(start, start + size)))
            for start in range(0, n, size)
        ]

        def search(block: slice) -> None:
            for part, columns in tiles:
                checkpoint()
                squares = table.squares[block], table.squares[part]
                keep_nearest(
                    table.products(block, columns), *squares, part.start, distances[block], nearest[block]
                )

    for block, _ in zip(table.blocks, run_tasks(search, table.blocks), strict=True):
        advance(len(distances[block]))
    return distances, nearest
