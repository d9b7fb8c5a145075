"""Scores: bounds on each edge's sensitivity ``max(w f(x)^2 / energy(x))``, its largest share of the energy.

Every function takes distinct edges that can be cut, with weights of at most 1.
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
MAX_PAIRS = 2 * 10**9
_MAX_PATHS = 4 * 10**9
# Each Lanczos step amplifies an eigenvalue near 1 by a factor of 3.7 over those below 2/3, which makes 1e9 in
# all.
_N_LANCZOS_STEPS = 16


def is_dense_affordable(edges: Edges) -> bool:
    """Whether an exact round takes under a second or so, or not much longer than a sketch."""
    n, sizes = edges.n_vertices, np.diff(edges.starts).astype(float)
    return n <= 4000 and n**3 / 30 + sizes @ sizes < 3e8 + 100 * len(edges.pins)


def leverage(edges: Edges) -> Floats:
    """Each edge's weight times its largest resistance in a graph in which every edge is a star.

    A star whose spokes sum to 4 w has the energy 4 w times a weighted variance of the edge's values, which is
    at most the edge's own energy. So any split among the spokes gives upper bounds. Each round moves
    conductance to the pins that are far from the hub, which tightens them.
    """
    n, m, pin_edges = edges.n_vertices, len(edges.weights), edge_of_pins(edges)
    solver = DenseSolver(
        n + m, edges.pins, n + pin_edges, np.column_stack([n + np.arange(m), np.full(m, n + m)])
    )
    shares, found, least = np.ones(len(pin_edges)), np.empty(m), np.full(m, np.inf)
    for _ in range(N_ROUNDS if len(pin_edges) > 2 * m else 1):
        shares /= np.add.reduceat(shares, edges.starts[:-1])[pin_edges]
        solver.factor(4 * edges.weights[pin_edges] * shares)
        resistances = _squared_distances(solver.core_inverse_factor())
        for first, last in slices(m, first=solver.groups_per_slice):
            kernels.resistance_diameters(edges, resistances, shares, found, first, last)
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
    """Scores from the degrees alone, or ``None`` if Lanczos steps find a bottleneck.

    The random walk from a vertex to a hub and on to a vertex has its eigenvalues in [0, 1]. Suppose that all
    but the trivial one of each component are at most 2/3. A resistance is then 1 to 3 times the sum of its
    two ends' inverse degrees, and mostly under 1.5 times.
    """
    n, labels = edges.n_vertices, components(edges)
    degrees = kernels.apply_walk(edges, np.ones(n))
    volumes, diagonal, off_diagonal = np.bincount(labels, degrees)[labels], [], [0.0]
    previous, x = np.zeros(n), np.random.default_rng(seed).standard_normal(n) / np.sqrt(degrees)
    for step in range(_N_LANCZOS_STEPS):
        checkpoint()
        x -= np.bincount(labels, degrees * x)[labels] / volumes
        if (norm := float(np.sqrt(degrees @ x**2))) < 1e-8:
            break
        off_diagonal += [norm] * (step > 0)
        x /= norm
        image = kernels.apply_walk(edges, x)
        diagonal.append(image @ x)
        previous, x = x, image / degrees - diagonal[-1] * x - off_diagonal[-1] * previous
        if linalg.eigvalsh_tridiagonal(diagonal, off_diagonal[1:])[-1] > 2 / 3:
            return None
    return edges.weights * kernels.sum_of_two_largest(edges, 1.5 / degrees)


def sketched_leverage(edges: Edges, seed: int) -> Floats:
    """As one round of `leverage`, on random projections of an approximate Cholesky factor."""
    n, m, pin_edges = edges.n_vertices, len(edges.weights), edge_of_pins(edges)
    solver = SparseSolver(n + m, edges.pins, n + pin_edges, seed)
    solver.factor((4 * edges.weights / np.diff(edges.starts))[pin_edges])
    offset = int(solver.ranks[:n].min())  # hubs that are eliminated before every vertex need no point
    points, found = np.empty((n + m - offset, kernels.N_PROJECTIONS)), np.empty(m)
    for done, more in slices(len(points), first=1000):
        kernels.sketch_embedding(solver.factors, seed >> 1, points, offset, n + m - more, n + m - done)
    points = points[solver.ranks[:n] - offset]
    for first, last in slices(m, first=100):
        kernels.sketched_diameters(edges, points, found, first, last)
    return edges.weights * found


def pairwise(edges: Edges, *, two_hops: bool) -> Floats:
    """Soma and Yoshida's scores ``w / min(d(u, v))``, over an edge's pairs of a tail u and another head v.

    Here d(u, v) is the total weight of the edges with that tail and that head. With `two_hops`, d is raised
    to the conductance of the paths of one and two arcs where that is larger, which is nbopt's own bound.
    """
    (tails, heads), n = incidences(edges), edges.n_vertices
    n_pairs = np.diff(tails.indptr) * np.diff(heads.indptr).astype(float)
    advice = 'Split the largest edges, or pass method="uniform"' + ("." if two_hops else ' or "auto".')
    if n_pairs.sum() > MAX_PAIRS:
        raise ValueError(
            f"H has {n_pairs.sum():,.0f} pairs of a tail and a head, and these scores take at most "
            f"{MAX_PAIRS:,}. {advice}"
        )
    require_memory(100 * min(n_pairs.sum(), n**2), "Scoring the pairs of tails and heads", advice)
    arcs = tails.T.tocsr()
    cover = _pair_sums(arcs, edges.weights, heads)
    if two_hops:
        n_pairs -= edges.tail_ends - edges.head_starts
        cover = cover.maximum(_with_two_hops(_pair_sums(arcs, edges.weights / n_pairs, heads)))
    out, pairs, lists = np.full(len(n_pairs), np.inf), _rows(cover), _rows(arcs)
    for first, last in slices(n, first=10):
        kernels.min_pair_conductances(edges, pairs, lists, out, first, last)
    return edges.weights / out


def degree_shares(edges: Edges, degrees: Floats) -> Floats:
    """Each arc's largest share of a tail's out-degree or a head's in-degree.

    That is roughly a lower bound on its sensitivity.
    """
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
    """Add to each arc the conductances of the two-arc paths beside it, which are in parallel."""
    n = digraph.shape[0]
    digraph.data[digraph.indices == np.repeat(np.arange(n), np.diff(digraph.indptr))] = 0
    digraph.eliminate_zeros()
    sides, found = (digraph, digraph.T.tocsr()), []
    rows, max_paths = [_rows(side) for side in sides], max(_MAX_PATHS // digraph.nnz, 64)
    for k, side in enumerate(sides):
        out = np.zeros(side.nnz)
        for first, last in slices(n, first=10):
            kernels.two_hops(rows[k], rows[1 - k], max_paths, out, first, last)
        found.append(sparse.csr_array((out, side.indices, side.indptr), side.shape))
    return digraph + found[0].maximum(found[1].T)


def _rows(matrix: sparse.csr_array) -> Csr:
    return Csr(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)
