"""Scores: bounds on each edge's sensitivity, the largest share of the energy that it can have.

All take distinct edges that can be cut, with weights of at most 1.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import pdist, squareform

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.memory import require_memory
from nbopt._core.progress import slices
from nbopt._impl.hypergraph.arrays import edge_of_pins
from nbopt._impl.hypergraph.edge_kernels import Edges, components
from nbopt._impl.sparsify import scores_kernels as kernels
from nbopt._impl.sparsify.connectivity import incidences
from nbopt._numeric.csr import Csr
from nbopt._numeric.elimination import SparseSolver
from nbopt._numeric.schur import DenseSolver
from nbopt._types import Floats

N_ROUNDS = 3
MOST_PAIRS = 2 * 10**9
_MOST_PATHS = 4 * 10**9
# An eigenvalue near 1 gains a factor of 3.7 a step on those below 2/3, so 1e9 in all.
_N_LANCZOS_STEPS = 16


def is_dense_affordable(edges: Edges) -> bool:
    """Whether an exact round takes under a second or so, or not much longer than a sketch."""
    n, sizes = edges.n_vertices, np.diff(edges.starts).astype(float)
    return n <= 4000 and n**3 / 30 + sizes @ sizes < 3e8 + 100 * len(edges.pins)


def leverage(edges: Edges) -> Floats:
    """From the resistances of a graph of stars.

    Spokes that add up to 4 w hold 4 w times a variance of the edge's values, which is at most the edge's
    energy. So any shares give valid scores, and each round moves them to where they lower the scores most.
    """
    n, m, owners = edges.n_vertices, len(edges.weights), edge_of_pins(edges)
    solver = DenseSolver(
        n + m, edges.pins, n + owners, np.column_stack([n + np.arange(m), np.full(m, n + m)])
    )
    shares, found, least = np.ones(len(owners)), np.empty(m), np.full(m, np.inf)
    for _ in range(N_ROUNDS if len(owners) > 2 * m else 1):
        shares /= np.add.reduceat(shares, edges.starts[:-1])[owners]
        solver.factor(4 * edges.weights[owners] * shares)
        resistances = _squared_distances(solver.core_root())
        for first, last in slices(m, first=solver.groups_at_once):
            kernels.diameters(edges, resistances, shares, found, first, last)
        np.minimum(least, found, out=least)
    return edges.weights * least


def _squared_distances(columns: Floats) -> Floats:
    out = columns.T @ columns
    squares = out.diagonal().copy()
    out *= -2
    out += squares[:, None]
    out += squares
    np.fill_diagonal(out, np.inf)
    nearest = np.where(out == 0, np.where(squares > 0, 0, np.inf), out).min(axis=0)
    if (nearest < 1e-9 * squares).any():  # weights range so far that the products cancel
        checkpoint()
        return squareform(pdist(columns.T, "sqeuclidean"))
    np.fill_diagonal(out, 0)
    return out


def expander_leverage(edges: Edges, seed: int) -> Floats | None:
    """The scores from the degrees alone, or ``None`` if Lanczos steps find a bottleneck.

    The walk from a vertex to a hub and on has its eigenvalues in [0, 1]. If those below the components' own
    are at most 2/3, resistances are 1 to 3 times the sum of the two ends' inverse degrees, mostly under 1.5.
    """
    n, blocks = edges.n_vertices, components(edges)
    degrees = kernels.walk(edges, np.ones(n))
    masses, diagonal, beside = np.bincount(blocks, degrees)[blocks], [], [0.0]
    before, x = np.zeros(n), np.random.default_rng(seed).standard_normal(n) / np.sqrt(degrees)
    for step in range(_N_LANCZOS_STEPS):
        checkpoint()
        x -= np.bincount(blocks, degrees * x)[blocks] / masses
        if (norm := float(np.sqrt(degrees @ x**2))) < 1e-8:
            break
        beside += [norm] * (step > 0)
        x /= norm
        image = kernels.walk(edges, x)
        diagonal.append(image @ x)
        before, x = x, image / degrees - diagonal[-1] * x - beside[-1] * before
        if linalg.eigvalsh_tridiagonal(diagonal, beside[1:])[-1] > 2 / 3:
            return None
    return edges.weights * kernels.two_largest(edges, 1.5 / degrees)


def sketched_leverage(edges: Edges, seed: int) -> Floats:
    """As one round of `leverage`, on random projections of an approximate Cholesky factor."""
    n, m, owners = edges.n_vertices, len(edges.weights), edge_of_pins(edges)
    solver = SparseSolver(n + m, edges.pins, n + owners, seed)
    solver.factor((4 * edges.weights / np.diff(edges.starts))[owners])
    offset = int(solver.ranks[:n].min())  # the hubs that go before every vertex need no point
    points, found = np.empty((n + m - offset, kernels.N_PROJECTIONS)), np.empty(m)
    for done, more in slices(len(points), first=1000):
        kernels.project(solver.factors, seed >> 1, points, offset, n + m - more, n + m - done)
    points = points[solver.ranks[:n] - offset]
    for first, last in slices(m, first=100):
        kernels.sketched_diameters(edges, points, found, first, last)
    return edges.weights * found


def pairwise(edges: Edges, *, two_hops: bool) -> Floats:
    """Soma and Yoshida's scores, from the weight that covers each pair, or with paths of two arcs besides."""
    (tails, heads), n = incidences(edges), edges.n_vertices
    n_pairs = np.diff(tails.indptr) * np.diff(heads.indptr).astype(float)
    way_out = 'Split the largest edges, or pass method="uniform"' + ("." if two_hops else ' or "auto".')
    if n_pairs.sum() > MOST_PAIRS:
        raise ValueError(
            f"H has {n_pairs.sum():,.0f} pairs of a tail and a head, and these scores take at most "
            f"{MOST_PAIRS:,}. {way_out}"
        )
    require_memory(100 * min(n_pairs.sum(), n**2), "Scoring the pairs of tails and heads", way_out)
    arcs = tails.T.tocsr()
    cover = _pair_sums(arcs, edges.weights, heads)
    if two_hops:
        n_pairs -= edges.tail_ends - edges.head_starts
        cover = cover.maximum(_with_two_hops(_pair_sums(arcs, edges.weights / n_pairs, heads)))
    out, pairs, lists = np.full(len(n_pairs), np.inf), _rows(cover), _rows(arcs)
    for first, last in slices(n, first=10):
        kernels.weakest_pairs(edges, pairs, lists, out, first, last)
    return edges.weights / out


def degree_shares(edges: Edges, degrees: Floats) -> Floats:
    """Each arc's largest share of a tail's out-degree or a head's in-degree, which is about a lower bound."""
    least = [
        np.minimum.reduceat(own[side.indices], side.indptr[:-1])
        for side, own in zip(incidences(edges), degrees.reshape(2, -1), strict=True)
    ]
    return edges.weights / np.minimum(*least)


def _pair_sums(arcs: sparse.csr_array, weights: Floats, heads: sparse.csr_array) -> sparse.csr_array:
    weighted = sparse.csr_array((weights[arcs.indices], arcs.indices, arcs.indptr), arcs.shape)
    return sparse.vstack(
        [weighted[first:last] @ heads for first, last in slices(arcs.shape[0], first=10)], "csr"
    )


def _with_two_hops(digraph: sparse.csr_array) -> sparse.csr_array:
    """The paths between two vertices share no arc, so their conductances add."""
    n = digraph.shape[0]
    digraph.data[digraph.indices == np.repeat(np.arange(n), np.diff(digraph.indptr))] = 0
    digraph.eliminate_zeros()
    sides, found = (digraph, digraph.T.tocsr()), []
    rows, most_paths = [_rows(side) for side in sides], max(_MOST_PATHS // digraph.nnz, 64)
    for k, side in enumerate(sides):
        out = np.zeros(side.nnz)
        for first, last in slices(n, first=10):
            kernels.two_hops(rows[k], rows[1 - k], most_paths, out, first, last)
        found.append(sparse.csr_array((out, side.indices, side.indptr), side.shape))
    return digraph + found[0].maximum(found[1].T)


def _rows(matrix: sparse.csr_array) -> Csr:
    return Csr(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)
