import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from asv_benches._hypergraphs import planted, real
from nbopt._impl.laplacian.local_clustering import _LocalPageRank
from nbopt.hypergraph import Hypergraph
from nbopt.laplacian import cluster, local_cluster
from tests.laplacian.instances import KINDS, draw
from tests.reference import laplacian as reference

each_kind = pytest.mark.parametrize("kind", KINDS)


def conductance(H, edges, mask):
    degrees, cut = H.degrees.to_numpy(), reference.cut(edges, mask)
    return cut and cut / min(degrees @ mask, degrees @ ~mask)


@each_kind
@pytest.mark.parametrize("k", [1, 3, 9])
def test_clusters_are_never_empty_and_have_their_conductances(kind, k):
    H, edges = draw(kind, 0, n=9, m=7)
    found = cluster(H, k)
    sizes = np.bincount(found.labels)
    assert len(sizes) == k
    assert sizes.all()
    assert (np.diff(sizes) <= 0).all()
    expected = [conductance(H, edges, found.labels.to_numpy() == each) for each in range(k)]
    assert found.conductances.tolist() == pytest.approx(expected)


def test_stray_vertices_do_not_use_up_the_clusters():
    G = nx.disjoint_union_all(
        [nx.ring_of_cliques(4, 60), nx.complete_graph(50), nx.path_graph(2), nx.empty_graph(3)]
    )
    assert adjusted_rand_score(np.arange(290) // 60, cluster(G, 5).labels[:290]) == 1
    assert sorted(np.bincount(cluster(nx.empty_graph(5), 5).labels)) == [1] * 5


def test_planted_classes_are_found():
    H, classes = planted(600, 6000, 6)
    assert adjusted_rand_score(classes, cluster(H, 6).labels) > 0.98


def test_the_classes_of_a_school_are_found():
    H, classes = real("contact-high-school")
    assert adjusted_rand_score(classes, cluster(H, 9).labels) > 0.95
    for max_size, least in [(60, 0.9), (None, 0.85)]:
        scores = []
        for seed in range(0, 327, 5):
            found = H.vertices.isin(local_cluster(H, H.vertices[seed], max_size=max_size).vertices)
            truth = classes == classes[seed]
            scores.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
        assert np.mean(scores) > least


@each_kind
@pytest.mark.parametrize("max_size", [None, 2, 5, 10**12])
def test_a_local_cluster_holds_its_seeds_and_has_its_conductance(kind, max_size):
    H, edges = draw(kind, 1, n=12, m=16)
    found = local_cluster(H, [0, 3], max_size=max_size)
    assert {0, 3} <= found.vertices
    assert len(found.vertices) <= (max_size or 11)
    assert found.conductance == pytest.approx(
        conductance(H, edges, H.vertices.isin(found.vertices)), abs=1e-12
    )


def test_pushing_gives_the_pagerank_of_networkx():
    G = nx.karate_club_graph()
    walk = _LocalPageRank(Hypergraph.from_networkx(G), np.array([0]), 0.85)
    walk.threshold = 1e-12
    walk.leaders(5)
    expected = nx.pagerank(G, personalization={0: 1}, tol=1e-13, max_iter=1000)
    assert dict(zip(walk.state.nodes[:34], walk.state.ranks, strict=False)) == pytest.approx(
        expected, abs=1e-9
    )


def test_pushing_stays_near_the_seed():
    H = Hypergraph.from_networkx(nx.ring_of_cliques(300, 8))
    assert local_cluster(H, 803).vertices == set(range(800, 808))
    walk = _LocalPageRank(H, np.array([803]), 0.95)
    walk.leaders(20)
    assert walk.count < 100


def test_a_small_component_is_its_own_cluster():
    H = Hypergraph.from_edges(
        [[0, 1, 2], [2, 3], [4, 5], [5, 6], [0, 4]], weights=[1, 1, 1, 1, 0], vertices=range(8)
    )
    for seeds, expected in [(4, {4, 5, 6}), (7, {7}), ([4, 7], {4, 5, 6, 7})]:
        found = local_cluster(H, seeds)
        assert (found.vertices, found.conductance) == (expected, 0)
    with pytest.raises(ValueError, match="seeds must leave out"):
        local_cluster(H, range(7))
