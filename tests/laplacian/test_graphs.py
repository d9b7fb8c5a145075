"""The linear path for graphs, on sizes that reach each of its preconditioners."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve
from sklearn.exceptions import ConvergenceWarning

from nbopt._impl.laplacian import multigrid
from nbopt.hypergraph import Hypergraph
from nbopt.laplacian import min_cut, solve
from tests.laplacian.instances import posed

GRAPHS = {
    "grid": lambda: nx.grid_2d_graph(90, 90),
    "path": lambda: nx.path_graph(9000),
    "social": lambda: nx.barabasi_albert_graph(800, 4, seed=0),
    "tree": lambda: nx.barabasi_albert_graph(5000, 1, seed=0),
}


def weighted(name, spread):
    pairs = np.array(nx.convert_node_labels_to_integers(GRAPHS[name]()).edges)
    weights = 10 ** np.random.default_rng(0).uniform(-spread, spread, len(pairs))
    upper = sparse.csr_array((weights, pairs.T), (pairs.max() + 1,) * 2)
    return upper + upper.T


@pytest.mark.parametrize("spread", [0, 3])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_gap_bounds_the_distance_from_a_direct_solve(name, spread):
    A = weighted(name, spread)
    H, n, L = Hypergraph.from_adjacency(A), A.shape[0], sparse.diags_array(A.sum(axis=1)) - A
    for setting in ("system", "boundary", "smooth", "mixed"):
        a, b, fixed = posed(setting, 0, n)
        found = solve(H, b := b - b.mean(), fixed=fixed, regularization=a)
        x, exact = found.x.to_numpy(), np.zeros(n)
        held = fixed or ({} if a.any() else {0: x[0]})
        free, M = ~np.isin(np.arange(n), list(held)), (L + sparse.diags_array(a)).tocsr()
        exact[list(held)] = list(held.values())
        exact[free] = spsolve(M[free][:, free], (b - M @ exact)[free])
        assert found.method == "linear"
        assert found.energy == pytest.approx(H.energy(x))
        error = H.energy(x - exact) + a @ (x - exact) ** 2
        assert error / 2 - 1e-9 * found.energy <= found.gap <= 1e-6 * found.energy / 2 + 1e-12
        # The flows balance every vertex without regularization, and their dual objective gives the gap.
        left = (b - found.flows.groupby("vertex").sum().to_numpy()) * free
        assert_allclose(left[a == 0], 0, atol=1e-7 * np.abs(found.flows).max())
        drops = -np.diff(x[H.arrays.pins.reshape(-1, 2)]).ravel()
        gap = ((found.flows.to_numpy()[::2] - H.weights * drops) ** 2 / H.weights).sum()
        gap += ((left - a * x)[a > 0] ** 2 / a[a > 0]).sum()
        assert gap / 2 == pytest.approx(found.gap, rel=1e-2, abs=1e-12 * found.energy)


def test_only_a_slow_graph_is_coarsened(monkeypatch):
    sizes, original = [], multigrid.multigrid
    monkeypatch.setattr(
        multigrid, "multigrid", lambda level, seed: sizes.append(len(level.weights)) or original(level, seed)
    )
    for name, n_levels in [("social", 0), ("grid", 3)]:
        found = solve(Hypergraph.from_adjacency(weighted(name, 0)), {0: 1, 700: -1})
        assert len(sizes) == n_levels
        assert found.n_iter < 70


@pytest.mark.parametrize(("weight", "scale", "shift"), [(1e-150, 1e100, 0), (1e150, 1e-100, 0), (1, 1, 1e7)])
def test_units_do_not_matter(weight, scale, shift):
    A = weighted("grid", 1)
    fixed, expected = (
        {0: shift, 5000: shift + scale},
        solve(Hypergraph.from_adjacency(A), fixed={0: 0, 5000: 1}).x,
    )
    assert_allclose(
        (solve(Hypergraph.from_adjacency(weight * A), fixed=fixed).x - shift) / scale, expected, atol=1e-4
    )


def test_a_graph_that_stops_short_says_so():
    H = Hypergraph.from_adjacency(weighted("grid", 0))
    with pytest.warns(ConvergenceWarning):
        short, rounded = (solve(H, {0: 1, 700: -1}, **options) for options in ({"max_iter": 2}, {"tol": 0}))
    assert (short.converged, short.n_iter) == (False, 2)
    assert rounded.gap < 1e-20 * rounded.energy
    assert rounded.n_iter < 500


@pytest.mark.parametrize("directed", [False, True])
def test_minimum_cuts_are_those_of_networkx(directed):
    for seed in range(20):
        generator = np.random.default_rng(seed)
        G = nx.gnm_random_graph(60, 100 + 20 * seed, seed, directed) if seed % 2 else nx.grid_2d_graph(8, 8)
        G = nx.convert_node_labels_to_integers(G.to_directed() if directed else G)
        G.add_edges_from(
            ("s", v) if generator.random() < 0.5 else (v, "t") for v in range(0, 60, 1 + seed % 4)
        )
        nx.set_edge_attributes(
            G, dict(zip(G.edges, generator.integers(0, 9, len(G.edges)).tolist(), strict=True)), "weight"
        )
        value, (_, smallest) = nx.minimum_cut(G.reverse() if directed else G, "t", "s", "weight")
        found = min_cut(G, "s", "t")
        assert (found.value, found.vertices) == (value, smallest)
