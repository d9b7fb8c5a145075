"""The workloads of nbopt.laplacian on plain graphs, with their inputs and their peers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg, eigsh

from asv_benches._hypergraphs import fresh
from asv_benches._workload import Peer, Workload
from nbopt.hypergraph import Hypergraph
from nbopt.laplacian import min_cut, pagerank, second_eigenpair, solve

DAMPING = 0.85


def adjacency(pairs: np.ndarray, weights: Any = 1.0) -> sparse.csr_array:
    upper = sparse.csr_array((np.full(len(pairs), weights), pairs.T.astype("i4")), (pairs.max() + 1,) * 2)
    return upper + upper.T


def grid_pairs(side: int) -> np.ndarray:
    at = np.arange(side * side).reshape(side, side)
    return np.r_[np.c_[at[:, :-1].ravel(), at[:, 1:].ravel()], np.c_[at[:-1].ravel(), at[1:].ravel()]]


def grid(scale: float) -> sparse.csr_array:
    return adjacency(grid_pairs(int(1000 * scale**0.5)))


def power_law(n_edges: int, scale: float) -> sparse.csr_array:
    """The largest component of two communities with heavy-tailed degrees, of 20 on average."""
    generator, m = np.random.default_rng(0), int(n_edges * scale)
    chances, sides = (np.arange(m // 20) + 10.0) ** -0.6, generator.integers(2, size=m)
    ends = 2 * generator.choice(len(chances), (m, 2), p=chances / chances.sum())
    ends += np.c_[sides, sides ^ (generator.random(m) < 0.1)]
    links = adjacency(ends[ends[:, 0] != ends[:, 1]]).sign()
    parts = connected_components(links)[1]
    kept = np.flatnonzero(parts == np.bincount(parts).argmax())
    return links[kept][:, kept]


@dataclass
class System:
    """``matrix @ x = b``, ready made for the peers."""

    H: Hypergraph
    matrix: sparse.csr_array
    b: np.ndarray
    ours: Callable[["System", int | None], np.ndarray]

    @cached_property
    def rtol(self) -> float:
        """The residual that ours reaches, where peers stop. Found early, it would hide our compilation."""
        return max(residual(self, self.ours(self, 1)), 1e-10)


def residual(system: System, x: np.ndarray) -> float:
    return float(np.linalg.norm(system.matrix @ x - system.b) / np.linalg.norm(system.b))


def laplacian_system(graph: Callable[[float], sparse.csr_array], scale: float) -> System:
    A = graph(scale)
    b = np.random.default_rng(0).standard_normal(A.shape[0])
    matrix = sparse.diags_array(A.sum(axis=1)).tocsr() - A
    return System(Hypergraph.from_adjacency(A), matrix, b - b.mean(), our_solution)


def pagerank_system(scale: float) -> System:
    """Its x is the PageRank over the degrees."""
    A = power_law(2_000_000, scale)
    matrix, n = sparse.diags_array(A.sum(axis=1)).tocsr() - DAMPING * A, A.shape[0]
    return System(Hypergraph.from_adjacency(A), matrix, np.full(n, (1 - DAMPING) / n), our_pagerank)


def our_solution(system: System, n_jobs: int | None) -> np.ndarray:
    return solve(fresh(system.H), system.b, n_jobs=n_jobs).x.to_numpy()


def our_pagerank(system: System, n_jobs: int | None) -> np.ndarray:
    return pagerank(fresh(system.H), alpha=DAMPING, n_jobs=n_jobs).scores.to_numpy() / system.H._degrees


def jacobi_cg(system: System) -> np.ndarray:
    return cg(system.matrix, system.b, rtol=system.rtol, M=sparse.diags_array(1 / system.matrix.diagonal()))[
        0
    ]


def ruge_stuben(system: System) -> np.ndarray:
    import pyamg

    return pyamg.ruge_stuben_solver(system.matrix).solve(system.b, tol=system.rtol, accel="cg")


_IGRAPHS: dict[Hypergraph, Any] = {}


def igraph_pagerank(system: System) -> np.ndarray:
    """The graph is built in the first round, which the median leaves out."""
    import igraph

    if system.H not in _IGRAPHS:
        _IGRAPHS[system.H] = igraph.Graph(system.H.n_vertices, system.H.arrays.pins.reshape(-1, 2))
    return np.array(_IGRAPHS[system.H].pagerank(damping=DAMPING)) / system.H._degrees


def digits(system: System, x: np.ndarray) -> float:
    return -float(np.log10(max(residual(system, x), 1e-10)))


def spectrum(scale: float) -> tuple[Hypergraph, sparse.csr_array]:
    A = power_law(500_000, scale)
    roots = sparse.diags_array(A.sum(axis=1) ** -0.5)
    return Hypergraph.from_adjacency(A), (roots @ A @ roots).tocsr()


class Picture(NamedTuple):
    """Each pixel has a pull to the source, or if negative to the sink. Those are the last vertices of H."""

    H: Hypergraph
    pairs: np.ndarray
    weights: np.ndarray
    pulls: np.ndarray


def picture(scale: float) -> Picture:
    """scikit-image's camera, with noise."""
    from skimage.data import camera

    step = int(scale**-0.5)
    image = camera()[::step, ::step] / 255
    pixels, pairs = (
        (image + np.random.default_rng(0).normal(0, 0.1, image.shape)).ravel(),
        grid_pairs(len(image)),
    )
    weights = np.round(100 * np.exp(-10 * np.diff(pixels[pairs]).ravel() ** 2)) + 1
    pulls, n = np.round(100 * (pixels - 0.45)), len(pixels)
    A = adjacency(np.r_[pairs, np.c_[np.arange(n), n + (pulls < 0)]], np.r_[weights, np.abs(pulls)])
    return Picture(Hypergraph.from_adjacency(A), pairs, weights, pulls)


def our_cut(task: Picture, n_jobs: int | None) -> float:
    return min_cut(fresh(task.H), len(task.pulls), len(task.pulls) + 1).value


def pymaxflow(task: Picture) -> float:
    import maxflow

    graph = maxflow.Graph[float](len(task.pulls), len(task.pairs))
    nodes = graph.add_nodes(len(task.pulls))
    graph.add_edges(*task.pairs.T, task.weights, task.weights)
    graph.add_grid_tedges(nodes, task.pulls.clip(0), (-task.pulls).clip(0))
    return graph.maxflow()


# A peer stops at the first iterate within our residual, so it may be some way beyond.
_SLACK = 0.25
GRAPH_WORKLOADS = [
    Workload(
        "power_law",
        "`Lx = b`, a power law of 2,000,000 edges",
        partial(laplacian_system, partial(power_law, 2_000_000)),
        our_solution,
        digits,
        [Peer("SciPy's Jacobi CG", jacobi_cg, 1.2, _SLACK)],
        maximise=True,
        grows=True,
    ),
    Workload(
        "small_power_law",
        "`Lx = b`, a power law of 100,000 edges",
        lambda scale: laplacian_system(partial(power_law, 100_000), max(scale, 0.02)),
        our_solution,
        digits,
        [Peer("SciPy's Jacobi CG", jacobi_cg, None, _SLACK)],
        maximise=True,
    ),
    Workload(
        "grid",
        "`Lx = b`, a grid of 1000 x 1000",
        partial(laplacian_system, grid),
        our_solution,
        digits,
        [Peer("pyamg, Ruge-Stuben with CG", ruge_stuben, 1, _SLACK)],
        maximise=True,
        grows=True,
    ),
    Workload(
        "pagerank",
        "PageRank, that power law",
        pagerank_system,
        our_pagerank,
        digits,
        [Peer("SciPy's Jacobi CG", jacobi_cg, 1.2, _SLACK), Peer("igraph", igraph_pagerank, 4, 0.5)],
        maximise=True,
    ),
    Workload(
        "eigenpair",
        "Second eigenpair, a power law of 500,000 edges",
        spectrum,
        lambda task, n_jobs: second_eigenpair(fresh(task[0])).value,
        lambda task, value: value,
        [Peer("SciPy's eigsh", lambda task: 1 - eigsh(task[1], 2, which="LA", tol=1e-6)[0][0], 1)],
    ),
    Workload(
        "picture",
        "Minimum cut, a picture of 512 x 512",
        picture,
        our_cut,
        lambda task, value: value,
        [Peer("PyMaxflow", pymaxflow, 0.5)],
    ),
]
