"""Spectral clustering into a given number of parts."""

import heapq

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._impl.hypergraph.oracles import extensions_with_oracles
from nbopt._impl.laplacian.auto import SolveSettings
from nbopt._impl.laplacian.cliques import CliqueExpansion
from nbopt._impl.laplacian.lobpcg import lowest_eigenvectors
from nbopt._impl.laplacian.system import LaplacianSystem
from nbopt._types import Floats, Indices
from nbopt.hypergraph import HypergraphLike

# A component with less than this share of a mean cluster's volume is too small to be one.
_MIN_SHARE = 0.1
_MAX_LLOYD_STEPS = 50


class Clustering(Result):
    """A partition of the vertices.

    Attributes
    ----------
    labels : Series over the vertices
        The number of each vertex's cluster. 0 has the most vertices, 1 the next most.
    conductances : Series over the clusters
        Each cluster's cut, divided by the smaller of its total degree and that of the rest.
    """

    labels: pd.Series = over("vertex")
    conductances: pd.Series = over("cluster")


def cluster(H: HypergraphLike, n_clusters: int, *, random_state: RandomState = None) -> Clustering:
    """Divide the vertices into clusters of low conductance.

    The vertices are embedded by the lowest eigenvectors of the normalised clique expansion, which ignores
    directions, and grouped by k-means from the start that a pivoted QR factorization gives. It takes some
    tens of passes over the pins for each cluster. This is a heuristic, and the conductances say how well it
    did.

    An isolated vertex or a tiny component gets no cluster of its own while there is a larger one to divide.
    It joins the cluster of least volume, whole.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    n_clusters : int
        How many clusters to make, at most the number of vertices. None is empty.
    random_state : int or numpy.random.Generator, optional
        Decides among the eigenvectors of a repeated eigenvalue. ``None`` is one fixed seed.

    Returns
    -------
    Clustering

    See Also
    --------
    local_cluster : The one cluster around a seed.
    classify : Clusters for which some vertices are known.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import cluster
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]])
    >>> found = cluster(H, 2)
    >>> found.labels.tolist(), found.conductances.tolist()
    ([0, 0, 0, 1, 1, 1], [0.25, 0.25])
    """
    seed, system = SolveSettings.read(0, None, random_state).seed, LaplacianSystem(H)
    k = checks.integer(n_clusters, "n_clusters", at_least=1, at_most=system.n)
    expansion = CliqueExpansion(system.arc_relaxation)
    parts, volumes = _components_by_volume(system.components, expansion.degrees)
    n_large = int(np.count_nonzero(volumes > _MIN_SHARE * volumes.sum() / k))
    n_large = min(max(n_large, int(np.searchsorted(np.cumsum(np.bincount(parts)), k)) + 1), k)
    is_large, labels = parts < n_large, parts.copy()
    with use_threads(1):
        if n_large < k:
            is_divided = is_large & (expansion.degrees > 0)
            divided = np.where(is_divided, parts, -1)
            found = lowest_eigenvectors(expansion, expansion.degrees, divided, k - n_large, 1e-1, seed)
            constants = (parts[is_large] == np.arange(n_large)[:, None]) / np.sqrt(
                np.where(volumes > 0, volumes, 1.0)[:n_large, None]
            )
            labels[is_large] = _k_means(np.vstack([constants, found.vectors[:, is_large]]).T)
        loads = np.bincount(labels[is_large], expansion.degrees[is_large], k).astype(float)
        labels[~is_large] = _pack(volumes[n_large:], loads)[parts[~is_large] - n_large]
        _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
        labels = np.argsort(np.lexsort([firsts, -sizes]))[labels]
        conductances = [_conductance(system, 1.0 * (labels == each)) for each in range(k)]
    return Clustering(
        system.H._series(labels, "cluster"),
        pd.Series(conductances, pd.RangeIndex(k, name="cluster"), name="conductance"),
    )


def _components_by_volume(roots: Indices, degrees: Floats) -> tuple[Indices, Floats]:
    """Number the components by falling volume, and return each vertex's number and the volumes."""
    component = np.unique(roots, return_inverse=True)[1]
    volumes = np.bincount(component, degrees).astype(float)
    order = np.argsort(-volumes, kind="stable")
    return np.argsort(order)[component], volumes[order]


def _k_means(points: Floats) -> Indices:
    """Group n points of k coordinates into k clusters, by their directions.

    The first centres are the points that a pivoted QR factorization picks, which are as far from dependent as
    it can make them.
    """
    n, k = points.shape
    points = points / np.linalg.norm(points, axis=1, keepdims=True)
    pivots = linalg.qr(points.T, mode="r", pivoting=True)[1][:k]
    labels = (points @ linalg.polar(points[pivots].T)[0]).argmax(axis=1)
    labels[pivots] = np.arange(k)
    for _ in range(_MAX_LLOYD_STEPS):
        checkpoint()
        members = sparse.csc_array((np.ones(n), labels, np.arange(n + 1)), (k, n))
        centres = members @ points / np.bincount(labels)[:, None]
        nearest = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        if not np.bincount(nearest, minlength=k).all():
            break
        labels, n_moved = nearest, np.count_nonzero(nearest != labels)
        if n_moved <= n / 2000:
            break
    return labels


def _pack(volumes: Floats, loads: Floats) -> Indices:
    """Put each volume in turn into the cluster that has the least so far."""
    heap, chosen = sorted(zip(loads.tolist(), range(len(loads)), strict=True)), []
    for volume in volumes.tolist():
        load, lightest = heap[0]
        heapq.heapreplace(heap, (load + volume, lightest))
        chosen.append(lightest)
    return np.array(chosen, np.int64)


def _conductance(system: LaplacianSystem, inside: Floats) -> float:
    checkpoint()
    cut = float(system.edges.weights @ extensions_with_oracles(system.edges, system.oracles, inside))
    return cut and cut / float(min(system.degrees @ inside, system.degrees @ (1 - inside)))
