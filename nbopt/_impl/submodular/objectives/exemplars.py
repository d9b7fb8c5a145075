"""Facility location on points, where every point is an item and a client."""

from typing import Literal

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, progress_bar, silent
from nbopt._core.threads import run_tasks, use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.submodular.checked_fields import items_of, mark_checked
from nbopt._impl.submodular.objectives.exemplars_kernels import keep_nearest
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    from_dense,
    from_rows,
)
from nbopt._impl.submodular.objectives.matrices import float_matrix, row_arrays
from nbopt._impl.submodular.objectives.points import Exemplars, PointSet
from nbopt._types import Floats, Indices

# A tile of inner products stays in the cache between the product and the search.
_TILE_ROWS, _TILE_COLUMNS = 256, 512
# Up to here a k-d tree beats comparing all pairs.
_MAX_TREE_COLUMNS = 8
# Up to here the default holds every similarity.
MAX_DENSE_POINTS = 3000
# Up to here a method that needs many gains takes the matrix too: 2 GB.
MAX_TABULATED_POINTS = 16_000


def exemplars(
    points: MatrixLike,
    *,
    metric: Literal["sqeuclidean", "euclidean", "cosine"] = "sqeuclidean",
    n_neighbors: int | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> FacilityLocation | SparseFacilityLocation | Exemplars:
    """Build facility location on points, whose best subsets are the k-medoids.

    The similarity of two points is the largest distance minus their distance. Up to 3,000 points it is held
    as a matrix. Beyond that the objective holds one copy of the points, in float32 if they are, and
    :func:`nbopt.curvature.maximize` chooses k of them in O(n k d) time. If the largest distance among so many
    cannot be found quickly, an upper bound takes its place, which adds a constant to every value.

    Parameters
    ----------
    points : array-like or sparse matrix of shape (n, d)
        A point in each row. Every point is both a candidate exemplar and a client to be represented.
    metric : {"sqeuclidean", "euclidean", "cosine"}, default="sqeuclidean"
        The distance. "euclidean" gives outliers less weight. Under "cosine" it is 1 minus the cosine, and a
        row of zeros is at distance 1 from all.
    n_neighbors : int, optional
        Let each point be represented only by this many nearest points, itself included. The largest distance
        is then that among the kept pairs. It suits choosing a large share of the points: it must be a few
        times n divided by the number of exemplars, and the solver warns if it is too small. The search is
        exact, and beyond 8 columns takes O(n^2 d) time.
    n_jobs : int, optional
        The number of threads that compute distances. By default all.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    FacilityLocation, SparseFacilityLocation or Exemplars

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
    point_set = PointSet.read(points, checks.option(metric, "metric", ("sqeuclidean", "euclidean", "cosine")))
    n, items = point_set.size, Axis.of(points, 0)
    with use_threads(n_jobs), progress_bar(progress, n, "points") as advance:
        if n_neighbors is None and n > MAX_DENSE_POINTS:
            objective = from_points(point_set, items)
            advance(n)
            return objective
        if point_set.rows.dtype != np.float64:
            point_set = PointSet.read(float_matrix(points, "points").astype(np.float64), metric)
        if n_neighbors is None:
            distances = _all_distances(point_set, advance)
            return from_dense(np.subtract(distances.max(), distances, out=distances), items)
        count = min(checks.integer(n_neighbors, "n_neighbors", at_least=1), n)
        require_memory(64 * n * count, f"A graph of {count:,} neighbours a point", "Leave out n_neighbors.")
        distances, nearest = _neighbours(point_set, count, advance)
    if point_set.is_root:
        np.sqrt(distances, out=distances)
    values = np.subtract(distances.max(), distances, out=distances)
    by_client = sparse.csr_array((values.ravel(), nearest.ravel(), np.arange(n + 1) * count), (n, n))
    by_client.eliminate_zeros()
    return from_rows(by_client.T.tocsr(), items)._replace(is_truncated=count < n)


def from_points(point_set: PointSet, items: Axis | None = None) -> Exemplars:
    rows = point_set.rows
    if point_set.is_sparse:  # without unused columns, of which hashed features have millions
        used, columns = np.unique(rows.indices, return_inverse=True)
        rows = sparse.csr_array((rows.data, columns, rows.indptr), (point_set.size, max(len(used), 1)))
        rows.sort_indices()
    ceiling = point_set._replace(rows=rows).ceiling()
    objective = Exemplars(*row_arrays(rows), point_set.offsets(), rows.shape[1], ceiling, point_set.is_root)
    return mark_checked(objective, items)


def tabulated(objective: Exemplars) -> FacilityLocation:
    """The same objective, with every similarity in a matrix."""
    n = objective.size()
    require_memory(8 * n * n, f"The similarity of {n:,} points", 'Use method="auto".')
    distances = _all_distances(PointSet.of(objective).in_double(), silent)
    np.subtract(objective.ceiling, distances, out=distances)
    return from_dense(np.maximum(distances, 0, out=distances), items_of(objective))


def _blocks(n: int) -> list[slice]:
    return [slice(start, start + _TILE_ROWS) for start in range(0, n, _TILE_ROWS)]


def _all_distances(point_set: PointSet, advance: Advance) -> Floats:
    out, others, blocks = np.empty((point_set.size,) * 2), point_set.transposed(), _blocks(point_set.size)

    def fill(block: slice) -> None:
        out[block] = point_set.take(block).distances(others)

    for block, _ in zip(blocks, run_tasks(fill, blocks), strict=True):
        advance(len(out[block]))
    np.fill_diagonal(out, 2 * point_set.offsets())  # a root would magnify the rounding error there
    return out


def _neighbours(point_set: PointSet, count: int, advance: Advance) -> tuple[Floats, Indices]:
    """Each point's smallest squared distances, and the points at them."""
    (n, width), blocks = point_set.rows.shape, _blocks(point_set.size)
    distances, nearest = np.full((n, count), np.inf), np.zeros((n, count), np.int64)
    if width <= _MAX_TREE_COLUMNS and not point_set.offsets().any():
        rows = point_set.rows.toarray() if point_set.is_sparse else point_set.rows
        tree = KDTree(rows)

        def search(block: slice) -> None:
            lengths, nearest[block] = tree.query(rows[block], range(1, count + 1))
            distances[block] = lengths**2
    else:
        size = _TILE_COLUMNS * (16 if point_set.is_sparse else 1)
        tiles = {
            start: point_set.take(slice(start, start + size)).transposed() for start in range(0, n, size)
        }

        def search(block: slice) -> None:
            own = point_set.take(block)
            for start, tile in tiles.items():
                checkpoint()
                squared_norms = own.squared_norms, tile.squared_norms
                keep_nearest(own.products(tile), *squared_norms, start, distances[block], nearest[block])

    for block, _ in zip(blocks, run_tasks(search, blocks), strict=True):
        advance(len(distances[block]))
    return distances, nearest
