from itertools import combinations

import networkx as nx
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asv_benches._hypergraphs import real
from nbopt._impl.sparsify import connectivity, scores
from nbopt.hypergraph import CardinalityEdge, Hypergraph, OracleEdge
from nbopt.kernels.sparsify import sample
from nbopt.laplacian import resistance
from nbopt.sparsify import distortion, sparsify
from tests.reference import sparsify as reference
from tests.sparsify.instances import KINDS, barbell, draw

each_kind = pytest.mark.parametrize("kind", KINDS)
small_budgets = pytest.mark.filterwarnings("ignore:With .* distinct edges")


def scores_of(H, **options):
    return sparsify(H, n_edges=H.n_edges, random_state=0, **options).scores.to_numpy()


def test_published_is_soma_and_yoshidas_scores_with_independent_draws_and_no_calibration():
    H = Hypergraph.from_edges(combinations(range(13), 6))
    found = sparsify(H, eps=0.9, method="published", random_state=0)
    same = sparsify(H, eps=0.9, method="soma-yoshida", calibrate=False, stratify=False, random_state=0)
    assert 0 < len(found.edges) < H.n_edges
    assert_array_equal(found.edges, same.edges)
    assert_allclose(found.weights, 330 * 0.81 / (13 * np.log(13)))  # each pair is in 330 edges
    assert np.ptp(sparsify(H, eps=0.9, method="published", calibrate=True, random_state=0).weights) > 0


def test_on_a_graph_scores_are_weights_times_resistances():
    G = nx.disjoint_union(nx.karate_club_graph(), nx.cycle_graph(5))
    inverse = np.linalg.pinv(nx.laplacian_matrix(G).toarray().astype(float), rtol=1e-10)
    expected = [
        w * (inverse[u, u] + inverse[v, v] - 2 * inverse[u, v])
        for u, v, w in G.edges(data="weight", default=1)
    ]
    H = Hypergraph.from_networkx(G)
    assert_allclose(scores_of(H), expected)
    assert scores_of(H).sum() == pytest.approx(len(G) - 2)


@each_kind
@pytest.mark.parametrize("method", ["leverage", "soma-yoshida"])
def test_scores_bound_the_sensitivities(kind, method):
    H = draw(kind, 0, n=6, m=12)
    far = [[resistance(H, u, v) if u != v else 0 for v in range(6)] for u in range(6)]
    exact = [w * max(far[u][v] for u in tails for v in heads) for tails, heads, w in reference.arcs_of(H)]
    assert (scores_of(H, method=method) >= np.array(exact) * (1 - 1e-5)).all()


@each_kind
def test_pair_scores_follow_their_formulas(kind):
    for seed in range(5):
        H = draw(kind, seed)
        arcs = reference.arcs_of(H)
        assert_allclose(scores_of(H, method="soma-yoshida"), reference.pair_scores(arcs, 7, False))
        if H.directed:
            assert_allclose(scores_of(H, method="leverage"), reference.pair_scores(arcs, 7, True))


def test_scores_stay_exact_for_weights_from_1e_minus_8_to_1e8():
    triangles = [pair for first in (0, 3, 6) for pair in combinations(range(first, first + 3), 2)]
    H = Hypergraph.from_edges([*triangles, (0, 3), (3, 6), (6, 0)], weights=[1e8] * 9 + [1e-8] * 3)
    assert_allclose(scores_of(H), 2 / 3, rtol=1e-6)
    assert_allclose(scores_of(H, sketch=True), 2 / 3, rtol=0.7)


@pytest.mark.parametrize("spread", [0, 8])
def test_sketched_scores_are_near_the_exact_ones(spread):
    H = draw("hyperedges", 0, n=200, m=1500, spread=spread)
    ratios = scores_of(H, sketch=True) / scores_of(H, sketch=False)
    assert 0.8 < np.median(ratios) < 1.3
    assert ratios.min() > 0.2


def test_degrees_stand_for_resistances_only_without_a_bottleneck():
    H = draw("hyperedges", 0, n=200, m=3000, spread=0)
    ratios = scores.expander_leverage(H.arrays, 0) / scores_of(H)
    assert 0.8 < ratios.min() <= ratios.max() < 2.5
    assert scores.expander_leverage(barbell([]).arrays, 0) is not None
    assert scores.expander_leverage(barbell([[0, 14], [1, 15]]).arrays, 0) is None


@each_kind
def test_bridges_are_those_of_the_definition(kind):
    for seed in range(60):
        H = draw(kind, seed, n=8, m=4 + seed % 17)
        arcs = reference.arcs_of(H)
        found, expected, reach = (
            connectivity.bridges(H.arrays),
            reference.bridges(arcs, 8),
            reference.reach(arcs, 8),
        )
        assert not (found & ~expected).any()
        if (reach == reach.T).all():
            assert_array_equal(found, expected)


@small_budgets
@pytest.mark.parametrize("options", [{}, {"sketch": True}, {"method": "soma-yoshida"}, {"stratify": False}])
@pytest.mark.parametrize(
    ("between", "directed"),
    [([[0, 1, 14]], False), ([([0], [14])], True), ([([0], [14]), ([15], [1, 2])], True)],
)
def test_a_bridge_always_survives(between, directed, options):
    H = barbell(between, directed=directed)
    for seed in range(10):
        found = sparsify(H, n_edges=5 + 20 * seed, random_state=seed, **options)
        assert len(found.edges) == 5 + 20 * seed
        assert_array_equal(found.edges[-len(between) :], np.arange(H.n_edges)[-len(between) :])
        assert_array_equal(found.weights[-len(between) :], 1)


@pytest.mark.parametrize("sketch", [False, True])
def test_a_thin_cut_keeps_its_edges(sketch):
    H = barbell([[0, 14], [1, 15], [2, 16]])
    assert sparsify(H, n_edges=300, sketch=sketch, random_state=0).hypergraph.cut(range(14)) == 3


@each_kind
@pytest.mark.parametrize("method", ["auto", "leverage", "soma-yoshida", "uniform"])
def test_a_budget_of_all_edges_gives_distortion_0(kind, method):
    H = draw(kind, 0, spread=8)
    for budget in (H.n_edges, 10**12):
        found = sparsify(H, n_edges=budget, method=method)
        assert_array_equal(found.weights, H.weights)
        assert (distortion(H, found).value, found.edge_share, found.pin_share) == (0, 1, 1)


@small_budgets
@pytest.mark.parametrize("size", [{"n_edges": 25}, {"eps": 1}])
@pytest.mark.parametrize("stratify", [False, True])
def test_without_calibration_the_energy_is_unbiased(size, stratify):
    H, x = draw("hyperedges", 1, n=8, m=60), np.arange(8) % 3
    draws = [
        sparsify(H, **size, calibrate=False, stratify=stratify, random_state=seed) for seed in range(200)
    ]
    energies = [each.hypergraph.energy(x) for each in draws]
    assert abs(np.mean(energies) - H.energy(x)) < 4 * np.std(energies) / 200**0.5


@pytest.mark.parametrize("kind", ["hyperedges", "hyperarcs"])
@pytest.mark.parametrize("spread", [0, 8])
def test_eps_is_met_with_fewer_edges(kind, spread):
    H = draw(kind, 0, n=20, m=2500, spread=spread)
    found = sparsify(H, eps=0.4, random_state=0)
    assert found.edge_share < 0.5
    assert distortion(H, found).value < 0.4


@small_budgets
def test_the_default_heeds_weights_where_short_paths_are_rare():
    H = draw("hyperarcs", 0, n=400, m=4000, spread=1.5)
    ours, bounds = (
        distortion(H, sparsify(H, n_edges=2000, method=each, random_state=0)).value
        for each in ("auto", "leverage")
    )
    assert ours < 0.8 * bounds


def test_the_published_rule_keeps_each_edge_with_its_probability():
    H = Hypergraph.from_edges([(0, 1, *rest) for k in range(9) for rest in combinations(range(2, 13), k)])
    found = sparsify(H, eps=0.9, method="soma-yoshida", calibrate=False, stratify=False, random_state=0)
    chances = np.minimum(1, 13 * np.log(13) * found.scores.to_numpy() / 0.81)
    assert_allclose(found.weights, 1 / chances[found.edges])
    assert abs(len(found.edges) - chances.sum()) < 4 * chances.sum() ** 0.5 < 100


@pytest.mark.parametrize(("name", "share", "floor"), [("senate-bills", 0.1, 0.3), ("email-eu", 0.5, 0.32)])
def test_distortion_on_real_data(name, share, floor):
    H = real(name)[0]
    assert (
        distortion(H, sparsify(H, n_edges=int(share * len(H._merged.representatives)), random_state=0)).value
        < floor
    )


def test_idle_and_repeated_edges_and_odd_ids():
    edges = {"a": [1, "x", 1], "b": [], "c": [(2, 3)], "d": ["x", 1], "e": [(2, 3), 70], "f": [1, 70]}
    H = Hypergraph.from_edges(edges, weights=[1, 1, 1, 3, 1, 0], vertices=["alone", 1, "x", (2, 3), 70])
    for options in ({"n_edges": 2}, {"eps": 0.5}, {"n_edges": 5, "sketch": True}):
        found = sparsify(H, **options)
        assert (found.edges.tolist(), found.weights.tolist()) == ([0, 4], [4, 1])
        assert found.hypergraph.edge_ids.tolist() == ["a", "e"]
        assert found.hypergraph.vertices.equals(H.vertices)
        assert found.scores.tolist() == [0.25, 0, 0, 0.75, 1, 0]
        assert distortion(H, found).value == 0


@pytest.mark.parametrize("edges", [[], [[]], [[1], [2]]])
def test_nothing_to_cut(edges):
    H = Hypergraph.from_edges(edges)
    found = sparsify(H, n_edges=3)
    assert found.hypergraph.n_edges == distortion(H, found).value == 0


@pytest.mark.parametrize("kind", ["hyperedges", "hyperarcs"])
def test_the_weights_units_do_not_matter(kind):
    H = draw(kind, 0, n=10, m=200)
    expected = sparsify(H, n_edges=100, random_state=0)
    for scale in (2.0**-900, 2.0**900):
        scaled = H._select(np.arange(200), H.weights * scale)
        found = sparsify(scaled, n_edges=100, random_state=0)
        assert_array_equal(found.weights, expected.weights * scale)
        assert distortion(scaled, found).value == distortion(H, expected).value


def test_very_large_edges_work_or_are_refused_at_once():
    generator = np.random.default_rng(0)
    edges = [np.flatnonzero(generator.random(20_000) < 0.6) for _ in range(20)]
    H = Hypergraph.from_edges(edges)
    assert len(sparsify(H, n_edges=20).edges) == 20
    for given, method in (
        (H, "soma-yoshida"),
        (Hypergraph.from_arcs(zip(edges, edges[::-1], strict=True)), "auto"),
    ):
        with pytest.raises(ValueError, match="pairs of a tail and a head"):
            sparsify(given, n_edges=20, method=method)


def test_too_small_a_budget_is_refused_or_warned_of():
    with pytest.raises(ValueError, match=r"n_edges must be at least 9, since 9 .* are bridges"):
        sparsify(nx.path_graph(10), n_edges=8)
    with pytest.warns(UserWarning, match="little to drop"):
        sparsify(nx.cycle_graph(10), n_edges=8)


def test_other_kinds_of_edges_are_refused():
    for edge in (CardinalityEdge(range(3), [0, 1, 1, 0]), OracleEdge(range(3), np.var)):
        H = Hypergraph.from_edges([edge])
        with pytest.raises(ValueError, match="H has cardinality or oracle edges"):
            sparsify(H, n_edges=1)
        with pytest.raises(ValueError, match="sparse has cardinality or oracle edges"):
            distortion(nx.path_graph(3), H)


@numba.njit()
def counts(arrays, scored, n_edges, n_draws):
    out = np.zeros((2, len(scored)))
    for seed in range(n_draws):
        found = sample(arrays, scored, n_edges, seed)
        if found.status != 0:
            return out, found.status
        for i in range(len(found.edges)):
            out[0, found.edges[i]] += 1
            out[1, found.edges[i]] = found.weights[i]
    return out, 0


def test_the_kernel_from_a_users_function():
    H, scored = draw("hyperarcs", 0, m=8), np.array([0, 1, 1, 2, 2, 4, 100, 1e300])
    chances = np.array([0, 0.2, 0.2, 0.4, 0.4, 0.8, 1, 1])
    (times, weights), status = counts(H.arrays, scored, 4, 20_000)
    assert (status, times.sum()) == (0, 80_000)
    assert_allclose(times / 20_000, chances, atol=0.015)
    assert_allclose(weights[1:], H.weights[1:] / chances[1:])
    assert counts(H.arrays, scored, 100, 1)[0][0].tolist() == [0] + [1] * 7
    assert counts(H.arrays, scored, 0, 1)[0].sum() == 0
    bad = [(scored[:3].copy(), 1), (-scored, 1), (scored, -1), (scored * np.nan, 1)]
    assert [counts(H.arrays, *each, 1)[1] for each in bad] == [-1, -1, -1, -2]
