"""Adjacency matrices, tables of memberships, components and subgraphs."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbopt.hypergraph import Hypergraph
from tests.laplacian.instances import KINDS, draw
from tests.reference import laplacian as reference

TABLE = {"node": ["a", "b", "b", "c", "a"], "edge": ["e2", "e2", "e1", "e1", "e2"], "w": [2, 2, 5, 5, 2]}


@pytest.mark.parametrize("directed", [False, True])
def test_an_adjacency_matrix_gives_the_graph_of_networkx(directed):
    G = nx.gnm_random_graph(9, 20, seed=0, directed=directed)
    G.add_weighted_edges_from([(0, 0, 3), (1, 2, 0.5)])
    x, expected = np.arange(9) ** 2 % 7, Hypergraph.from_networkx(G)
    shuffled = nx.to_pandas_adjacency(G).iloc[:, ::-1]
    for matrix in (nx.to_scipy_sparse_array(G), nx.to_numpy_array(G), shuffled):
        H = Hypergraph.from_adjacency(matrix, directed=directed)
        assert (H.energy(x), H.degrees.tolist()) == (expected.energy(x), expected.degrees.tolist())


def test_labels_and_faults_of_an_adjacency_matrix():
    assert Hypergraph.from_adjacency(pl.DataFrame({"a": [0, 1], "b": [1, 0]})).edges == (("a", "b"),)
    assert Hypergraph.from_adjacency(np.empty((0, 0))).n_vertices == 0
    for matrix, message in [
        ([[0, 1], [0, 0]], "directed=True"),
        ([[0, 1]], "from_incidence"),
        ([[1, -1], [-1, 1]], "not a Laplacian"),
        (pd.DataFrame(np.ones((2, 2)), ["a", "b"], ["a", "c"]), "same labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            Hypergraph.from_adjacency(matrix)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_memberships(frame):
    table = frame(TABLE)
    for weights in (table["w"], [2, 5], {"e1": 5, "e2": 2}):
        H = Hypergraph.from_memberships(table["node"], table["edge"], weights=weights)
        assert (H.edges, H.edge_ids.tolist()) == ((("a", "b"), ("b", "c")), ["e2", "e1"])
        assert H.weights.tolist() == [2, 5]
    with pytest.raises(ValueError, match="from_memberships"):
        Hypergraph.from_edges(frame({name: TABLE[name] for name in ("node", "edge")}))
    with pytest.raises(ValueError, match="rows of the edge 'e2'"):
        Hypergraph.from_memberships(table["node"], table["edge"], weights=range(5))
    with pytest.raises(ValueError, match="equally long"):
        Hypergraph.from_memberships(table["node"], table["edge"][1:])


def test_components_are_numbered_by_size():
    H = Hypergraph.from_arcs([(0, 1), (2, [3, 4]), (1, 2), (7, 6)], weights=[1, 1, 0, 1], vertices=range(8))
    assert H.components().tolist() == [1, 1, 0, 0, 0, 3, 2, 2]
    assert Hypergraph.from_edges([]).components().empty


@pytest.mark.parametrize("kind", KINDS[:5])
def test_a_subgraph_lets_the_lost_pins_go_where_they_cost_least(kind):
    (H, edges), kept = draw(kind, 0), [0, 2, 3, 6]
    part, sets = H.subgraph(kept[::-1]), reference.all_sets(7)
    assert part.vertices.tolist() == kept
    assert part.edge_ids.tolist() == [e for e, edge in enumerate(edges) if set(edge.pins) & set(kept)]
    rebuilt = (Hypergraph.from_arcs if H.directed else Hypergraph.from_edges)(
        part.edges, weights=part.weights, vertices=kept
    )
    for mask in reference.all_sets(4):
        completions = sets[(sets[:, kept] == mask).all(axis=1)]
        expected = sum(min(reference.cut([edge], each) for each in completions) for edge in edges)
        assert [each.cut(part.vertices[mask]) for each in (part, rebuilt)] == pytest.approx([expected] * 2)


def test_a_subgraph_keeps_whole_oracles_only():
    H = draw("oracle", 0)[0]
    assert H.subgraph(range(7)).energy(range(7)) == H.energy(range(7))
    assert H.subgraph([]).n_edges == 0
    with pytest.raises(ValueError, match="all or none of the pins"):
        H.subgraph([0, 1])
