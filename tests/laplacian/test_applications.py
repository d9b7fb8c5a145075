from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from asv_benches._hypergraphs import real
from nbopt.hypergraph import Hypergraph, OracleEdge
from nbopt.laplacian import centrality, classify, min_cut, pagerank, resistance, second_eigenpair, sweep_cut
from tests.laplacian.instances import KINDS, draw
from tests.reference import laplacian as reference

each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize(
    ("run", "n_solves"),
    [
        (lambda H, **options: classify(H, {0: "a", 1: "b", 2: "c"}, **options), 3),
        (lambda H, **options: classify(H, {0: "a", 1: "b", 2: "c"}, model="nonlinear", **options), 3),
        (lambda H, **options: pagerank(H, {0: 1}, **options), 1),
        (centrality, 28),
    ],
)
def test_results_count_the_iterations_of_all_their_solves(run, n_solves):
    H = draw("hyperedges", 0, n=8, m=20)[0]
    with pytest.warns(ConvergenceWarning):
        starved = run(H, max_iter=1)
    assert (starved.converged, starved.n_iter) == (False, n_solves)
    found = run(H)
    assert found.converged
    assert found.n_iter > n_solves


def test_an_inverted_graph_takes_no_iteration():
    assert centrality(nx.path_graph(4)).n_iter == 0


def in_order(values, G):
    return [values[vertex] for vertex in G]


@each_kind
def test_resistance_obeys_the_triangle_inequality(kind):
    H, edges = draw(kind, 1, n=4, m=5)
    ohms = np.array([[resistance(H, u, v) for v in range(4)] for u in range(4)])
    assert all(ohms[u, w] <= (ohms[u, v] + ohms[v, w]) * (1 + 2e-6) for u, v, w in permutations(range(4), 3))
    for u, v in permutations(range(4), 2):
        assert np.isinf(ohms[u, v]) == any(mask[u] > mask[v] for mask in reference.closed_sets(edges, 4))


@pytest.mark.parametrize("personalization", [None, {"Valjean": 2, "alone": 1}])
@pytest.mark.parametrize("alpha", [0, 0.85, 0.999])
def test_pagerank_on_a_graph_is_the_usual_one(alpha, personalization):
    G = nx.les_miserables_graph()
    G.add_edge("Cosette", "Cosette", weight=7)
    G.add_node("alone")
    expected = nx.pagerank(G, alpha, personalization, max_iter=10**5, tol=1e-14)
    assert_allclose(pagerank(G, personalization, alpha=alpha).scores, in_order(expected, G), atol=1e-9)


@each_kind
def test_pagerank_minimises_its_objective(kind):
    H, edges = draw(kind, 0, m=14)
    a, b = H.degrees.to_numpy() / 4, np.eye(7)[0] / 4
    x = (pagerank(H, {0: 5}, alpha=0.8).scores / H.degrees).to_numpy()
    objective = reference.energy(edges, x) / 2 + a @ x**2 / 2 - b @ x
    assert objective == pytest.approx(reference.least_objective(edges, a, b, {}), abs=1e-8)


def test_centralities_on_a_graph_are_those_of_networkx():
    G = nx.karate_club_graph()
    closeness = nx.current_flow_closeness_centrality(G, "weight")
    assert_allclose(centrality(G).scores / len(G), in_order(closeness, G))
    betweenness = nx.current_flow_betweenness_centrality(G, weight="weight")
    assert_allclose(centrality(G, kind="betweenness").scores, in_order(betweenness, G), atol=1e-12)


@pytest.mark.parametrize("kind", ["closeness", "betweenness"])
@pytest.mark.parametrize("n_apart", [0, 3])
def test_solving_each_pair_agrees_with_the_inverse(kind, n_apart):
    G = nx.disjoint_union(nx.lollipop_graph(4, 2), nx.path_graph(n_apart))
    expected = centrality(G, kind=kind).scores
    assert_allclose(centrality(G.to_directed(), kind=kind, tol=1e-10).scores, expected, atol=1e-4)


def test_closeness_sums_the_resistances_to_a_vertex():
    H = Hypergraph.from_arcs([(0, [1, 2]), (1, 2), (2, [0, 3])], weights=[1, 2, 3])
    sums = [sum(resistance(H, u, v) for u in {0, 1, 2, v}) for v in range(4)]  # 3 reaches no other
    expected = np.array([3 * 2 / 3] * 3 + [4]) / sums
    assert_allclose(centrality(H).scores, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["closeness", "betweenness"])
def test_sampled_pairs_estimate_the_scores(kind):
    H = draw("hyperedges", 0, n=20, m=45, spread=0.3)[0]
    exact, sampled = centrality(H, kind=kind), centrality(H, kind=kind, n_pairs=95, random_state=0)
    assert (exact.n_pairs, sampled.n_pairs) == (190, 100 if kind == "closeness" else 95)
    assert_allclose(sampled.scores, exact.scores, atol=0.25 * exact.scores.max())
    with pytest.raises(ValueError, match="Pass n_pairs"):
        centrality(Hypergraph.from_edges([range(1000)]), kind=kind)


def test_the_second_eigenpair_of_a_graph():
    G = nx.karate_club_graph()
    assert second_eigenpair(G).value == pytest.approx(nx.normalized_laplacian_spectrum(G)[1], rel=1e-9)
    assert second_eigenpair(nx.path_graph(2)).value == pytest.approx(2)


@each_kind
@pytest.mark.parametrize("m", [5, 25])
def test_the_eigenvector_attains_its_value(kind, m):
    H, edges = draw(kind, 0, m=m)
    found, degrees = second_eigenpair(H), H.degrees.to_numpy()
    x = found.vector.to_numpy()
    assert (degrees @ x, degrees @ x**2, reference.energy(edges, x)) == pytest.approx((0, 1, found.value))
    if kind in ("graph", "hyperedges") and found.value:  # Cheeger's inequality
        assert found.value / 2 <= sweep_cut(H, x).conductance <= np.sqrt(2 * found.value)


@each_kind
def test_cuts_against_enumeration(kind):
    for seed in range(5):
        (H, edges), x = draw(kind, seed, m=14), np.random.default_rng(seed).integers(0, 5, 7)
        degrees = H.degrees.to_numpy()
        levels = [x > level for level in np.unique(x)[:-1]]
        conductances = [reference.cut(edges, mask) / min(degrees @ mask, degrees @ ~mask) for mask in levels]
        found = sweep_cut(H, x)
        assert found.conductance == pytest.approx(min(conductances))
        assert found.vertices in [set(np.flatnonzero(mask)) for mask in levels]
        for sources, sinks in [([0], [1]), ([2, 3], [0, 6])]:
            sides = [mask for mask in reference.all_sets(7) if mask[sources].all() and not mask[sinks].any()]
            found = min_cut(H, sources, sinks)
            assert found.value == pytest.approx(min(reference.cut(edges, mask) for mask in sides))
            assert found.value == pytest.approx(reference.cut(edges, np.isin(range(7), list(found.vertices))))
            assert set(sources) <= found.vertices
            assert not set(sinks) & found.vertices


def test_minimum_cuts_of_larger_graphs():
    G = nx.grid_2d_graph(9, 9)
    nx.set_edge_attributes(G, dict(zip(G.edges, np.random.default_rng(0).random(144), strict=True)), "weight")
    expected = nx.minimum_cut_value(G, (4, 4), (1, 7), "weight")
    assert min_cut(G, (4, 4), (1, 7)).value == pytest.approx(expected)
    H = Hypergraph.from_networkx(G)
    edges = [OracleEdge(H.edges[0], lambda mask: float(mask[0] != mask[1])), *H.edges[1:]]
    assert min_cut(Hypergraph.from_edges(edges, weights=H.weights), (4, 4), (1, 7)).value == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="none in common"):
        min_cut(G, (0, 0), [(0, 0), (1, 1)])
    with pytest.raises(ValueError, match="x must differ"):
        sweep_cut(G, np.ones(81))


def test_the_second_eigenvalue_of_real_data():
    assert second_eigenpair(real("contact-high-school")[0]).value == pytest.approx(0.09052, rel=1e-3)


@pytest.mark.parametrize(
    "G", [nx.barabasi_albert_graph(400, 3, seed=0), nx.grid_2d_graph(25, 25), nx.path_graph(900)], ids=str
)
def test_the_second_eigenpair_of_larger_graphs(G):
    found = second_eigenpair(G)
    assert found.value == pytest.approx(nx.normalized_laplacian_spectrum(G)[1], rel=1e-8)
    assert found.n_iter == 0


@pytest.mark.parametrize("options", [{}, {"n_pairs": 50, "random_state": 0}])
@pytest.mark.parametrize("directed", [False, True])
def test_closeness_is_scored_in_each_component(directed, options):
    G = nx.disjoint_union_all([nx.complete_graph(9), nx.path_graph(2), nx.empty_graph(1)])
    scores = centrality(G.to_directed() if directed else G, **options).scores.to_numpy()
    expected = [9 / (8 * 2 / 9) * 8 / 11] * 9 + [2 * 1 / 11] * 2 + [0]
    assert_allclose(scores, expected, atol=1 if directed and options else 1e-4)
    assert scores[-1] == 0


def test_a_sweep_stops_at_its_size_limit():
    G, x = nx.barbell_graph(5, 0), -np.arange(10)
    assert (len(sweep_cut(G, x).vertices), len(sweep_cut(G, x, max_size=4).vertices)) == (5, 4)
    with pytest.raises(ValueError, match="smallest level set of x has 5"):
        sweep_cut(G, x > -5, max_size=4)


def test_a_list_of_seeds_is_no_personalization():
    with pytest.raises(TypeError, match="map ids to numbers"):
        pagerank(nx.les_miserables_graph(), ["Valjean"])
