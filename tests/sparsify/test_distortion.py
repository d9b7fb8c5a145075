import networkx as nx
import numpy as np
import pytest
from scipy.linalg import eigh

from nbopt.hypergraph import Hypergraph
from nbopt.sparsify import distortion
from tests.reference import sparsify as reference
from tests.sparsify.instances import KINDS, barbell, draw


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spread", [0, 2])
def test_the_search_reaches_99_percent_on_6_vertices(kind, spread):
    for seed in range(2):
        H, generator = draw(kind, seed, n=6, m=13, spread=spread), np.random.default_rng(seed)
        kept = np.flatnonzero(generator.random(13) < 0.85)
        other = H._select(kept, H.weights[kept] * generator.uniform(0.6, 1.7, len(kept)))
        exact = reference.exact_distortion(reference.arcs_of(H), reference.arcs_of(other), 6)
        found = distortion(H, other)
        assert 0.99 * exact <= found.value <= exact * (1 + 1e-6)
        assert abs(other.energy(found.witness) / H.energy(found.witness) - 1) == pytest.approx(found.value)


def test_on_a_graph_it_is_the_extreme_generalised_eigenvalue():
    G = nx.grid_2d_graph(12, 12)
    other = G.copy()
    nx.set_edge_attributes(
        other, dict(zip(G.edges, np.random.default_rng(0).uniform(0.5, 1.5, 264), strict=True)), "weight"
    )
    values = eigh(*(nx.laplacian_matrix(each).toarray()[1:, 1:] for each in (other, G)), eigvals_only=True)
    assert distortion(G, other).value == pytest.approx(np.abs(values - 1).max(), rel=1e-3)


def test_a_change_on_a_thin_cut_is_found():
    H = barbell([[0, 1, 14], [2, 15]])
    weights = np.append(np.ones(H.n_edges - 2), [1.8, 1.8])
    assert distortion(H, H._select(np.arange(H.n_edges), weights)).value == pytest.approx(0.8)
    assert distortion(H, barbell([])).value == 1
    assert distortion(barbell([]), H).value == np.inf


def test_vertices_are_matched_by_id():
    H = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]], vertices="abcde")
    same = Hypergraph.from_edges([["c", "d"], ["a", "b", "c"]], vertices="dcba")
    assert distortion(H, same).value == 0
    assert distortion(H, Hypergraph.from_edges([])).value == 1
    with pytest.raises(ValueError, match="sparse names the vertex 'z'"):
        distortion(H, Hypergraph.from_edges([["a", "z"]]))


def test_direction_counts():
    one_way, pair = Hypergraph.from_arcs([(0, 1)]), Hypergraph.from_edges([[0, 1]])
    assert distortion(pair, one_way).value == 1
    assert distortion(one_way, pair).value == np.inf
    assert distortion(pair, Hypergraph.from_arcs([(0, 1), (1, 0)])).value < 1e-12
    assert distortion(Hypergraph.from_edges([], vertices=[0, 1]), pair).value == np.inf
