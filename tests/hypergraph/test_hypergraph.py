import copy
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import xgi
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import mutual_info_score

from nbopt.hypergraph import CardinalityEdge, Hypergraph, OracleEdge, mutual_information_edge
from nbopt.laplacian import resistance
from tests.laplacian.instances import KINDS, draw
from tests.reference import laplacian as reference


def parts(H):
    edges = [tuple(map(set, edge)) if H.directed else set(edge) for edge in H.edges]
    return H.vertices.tolist(), H.edge_ids.tolist(), edges, H.weights.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_energy_and_cut_follow_their_definitions(kind):
    H, edges = draw(kind, 0)
    for x in np.random.default_rng(0).integers(-2, 3, (10, 7)) / 3:
        assert H.energy(x) == pytest.approx(reference.energy(edges, x))
        assert H.cut(np.flatnonzero(x > 0)) == pytest.approx(reference.cut(edges, x > 0))
    assert H.degrees.tolist() == pytest.approx(
        [sum(e.weight for e in edges if v in e.pins) for v in range(7)]
    )


sides = st.lists(st.integers(0, 3), max_size=4)


@given(st.lists(st.tuples(sides, sides), max_size=25), st.permutations([0.0, 1, 3, 7]))
def test_merging_keeps_the_energy(arcs, x):
    H = Hypergraph.from_arcs(arcs, weights=np.arange(len(arcs)), vertices=range(4))
    edges = [reference.arc(*each, weight) for weight, each in enumerate(arcs)]
    merged = H._select(H._merged.representatives, H._merged.edges.weights)
    assert H.energy(x) == merged.energy(x) == reference.energy(edges, np.array(x))
    assert len(set(merged.edges)) == merged.n_edges


@pytest.mark.parametrize(
    ("edges", "order"),
    [
        ([[30, 10], [10, 2**40]], [10, 30, 2**40]),
        ([[2**70, 1], [1, -1]], [-1, 1, 2**70]),
        ([["b", "a\n"], ["a\n", "é"]], ["a\n", "b", "é"]),
        ([[(1, 2), (0, 5)], [(0, 5), (1,)]], [(0, 5), (1,), (1, 2)]),
        ([["1", 1], [1, ("x", 2.5)]], ["1", 1, ("x", 2.5)]),
        (np.array([[7, 3], [3, 5]], np.uint8), [3, 5, 7]),
    ],
)
def test_any_ids(edges, order):
    H, (first, middle), last = Hypergraph.from_edges(edges), edges[0], edges[1][1]
    assert H.vertices.tolist() == order
    assert list(map(type, H.vertices.tolist())) == list(map(type, order))
    assert (H.degrees.to_dict()[middle], H.cut(middle), H.cut([first]), H.energy({last: 3})) == (2, 2, 1, 9)
    assert resistance(H, first, last) == pytest.approx(2)


def test_vectors_go_by_label_or_by_position():
    H = Hypergraph.from_edges({"e": ["a", "b"], "f": ["b", "c"]}, weights=pd.Series({"f": 10, "e": 2}))
    labelled = pd.Series({"c": 3, "a": 1})
    for x in ([1, 0, 3], dict(labelled), labelled, xr.DataArray(labelled), xr.DataArray([1, 0, 3])):
        assert H.energy(x) == 92
    for x, message in [
        ({"z": 1}, "x names the vertex 'z'"),
        ([1, 2], "shape"),
        (labelled[["a", "a"]], "more than once"),
    ]:
        with pytest.raises(ValueError, match=message):
            H.energy(x)


def test_it_is_immutable_and_pickles():
    weights, edges = np.array([1.0, 2]), [[0, 1, 1], []]
    H = Hypergraph.from_edges(edges, weights=weights, vertices=[2, 1, 0])
    weights[0], H.vertices.name = 5, "other"
    for same in (H, pickle.loads(pickle.dumps(H)), copy.deepcopy(H)):
        assert parts(same) == ([2, 1, 0], [0, 1], [{0, 1}, set()], [1, 2])
        assert same.vertices.name == "vertex"
        with pytest.raises(ValueError, match="read-only"):
            same.weights[0] = 3
    with pytest.raises(AttributeError, match="immutable"):
        H.weights = weights


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [-1]}, "weights must not be negative"),
        ({"weights": [np.nan]}, "weights contains NaN"),
        ({"weights": [1, 2]}, r"weights must have shape \(1,\)"),
        ({"vertices": [0]}, "edges names the vertex 1"),
        ({"vertices": [0, 1, 0]}, "vertices has the id 0 more than once"),
        ({"edges": [[0, None]]}, "None or NaN"),
        ({"edges": [[[0], [1]]]}, "hashable"),
        ({"edges": ["ab"]}, "collection of vertices"),
        ({"edges": [0, 1]}, "collection of vertices"),
    ],
)
def test_bad_edges_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Hypergraph.from_edges(**{"edges": [[0, 1]]} | options)


def test_matrices_and_tables():
    matrix = np.array([[1, 0, 0], [2, 1, 0], [0, 1, 0], [0, 0, 0]])
    for each in (matrix, matrix > 0, sparse.coo_matrix(matrix)):
        assert parts(Hypergraph.from_incidence(each)) == (
            [0, 1, 2, 3],
            [0, 1, 2],
            [{0, 1}, {1, 2}, set()],
            [1] * 3,
        )
    named = Hypergraph.from_incidence(pd.DataFrame(matrix, [*"dcba"], [*"xyz"]), weights={"y": 4})
    assert parts(named) == ([*"dcba"], [*"xyz"], [{"d", "c"}, {"c", "b"}, set()], [1, 4, 1])
    with pytest.raises(ValueError, match="from_arcs"):
        Hypergraph.from_incidence([[1], [-1]])
    table = pd.DataFrame({"legs": [4, 2, 4], "coat": ["fur", None, "wool"]}, ["cat", "hen", "ewe"])
    _, names, edges, _ = parts(Hypergraph.from_table(table))
    assert dict(zip(names, edges, strict=True)) == {
        ("legs", 4): {"cat", "ewe"},
        ("legs", 2): {"hen"},
        ("coat", "fur"): {"cat"},
        ("coat", "wool"): {"ewe"},
    }


def test_networkx():
    G = nx.MultiDiGraph([("b", (0, 1), {"cost": 3}), ("b", (0, 1)), ("b", "b")])
    G.add_node(5)
    vertices, names, edges, weights = parts(Hypergraph.from_networkx(G, weight="cost"))
    assert (vertices, names, weights) == (list(G), list(G.edges), [3, 1, 1])
    assert edges == [({"b"}, {(0, 1)})] * 2 + [({"b"}, {"b"})]
    assert resistance(G, (0, 1), "b") == np.inf
    assert resistance(G.to_undirected(), (0, 1), "b") == pytest.approx(0.5)


@pytest.mark.parametrize("directed", [False, True])
def test_xgi_there_and_back(directed):
    edges = {"e": [(0, 1), "a"], 0: [3], (1, 2): ["a", 3], "empty": []}
    options = {"weights": [2, 0, 0.5, 1], "vertices": ["lone", 3, "a", (0, 1)]}
    arcs = {name: (edge, edge[:1]) for name, edge in edges.items()}
    H = Hypergraph.from_arcs(arcs, **options) if directed else Hypergraph.from_edges(edges, **options)
    assert isinstance(H.to_xgi(), xgi.DiHypergraph if directed else xgi.Hypergraph)
    assert parts(Hypergraph.from_xgi(H.to_xgi())) == parts(H)
    assert resistance(H.to_xgi(), "a", (0, 1)) == pytest.approx(0.5)
    with pytest.raises(ValueError, match="cannot hold"):
        draw("cardinality", 0)[0].to_xgi()


def test_bad_submodular_edges_are_refused():
    for make, message in [
        (lambda: CardinalityEdge([0, 1], [0, 1, 1]), "0 at both ends"),
        (lambda: CardinalityEdge(range(4), [0, 2, 1, 2, 0]), r"concave.*values\[2\]"),
        (lambda: CardinalityEdge([0, 0], [0, 1, 0]), "more than once"),
        (lambda: OracleEdge([0, 1], lambda mask: mask.sum()), "zero on the empty and the full set"),
        (lambda: OracleEdge([0, 1], lambda mask: np.nan), "returned nan"),
        (lambda: OracleEdge([0, 1], lambda mask: None), "must return a number"),
        (lambda: mutual_information_edge([0, 1], covariance=np.ones((2, 2))), "positive definite"),
        (lambda: mutual_information_edge([0, 1]), "either covariance or samples"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            make()


def test_discrete_information_matches_scikit_learn():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (60, 3)), columns=[*"abc"]).astype(str)
    H = Hypergraph.from_edges([mutual_information_edge([*"cab"], samples=table)])
    assert H.cut(["c"]) == pytest.approx(mutual_info_score(table.c, table.a + table.b))
    wide = np.tile(np.arange(50)[:, None], 30)
    assert mutual_information_edge(range(30), samples=wide).function(np.arange(30) < 20) == pytest.approx(
        np.log(50)
    )


def test_what_would_be_misread_is_refused():
    H = Hypergraph.from_edges([[0, 1], [1, 2]])
    for make, message in [
        (lambda: Hypergraph.from_edges(nx.path_graph(3).edges), "from_networkx"),
        (lambda: Hypergraph.from_edges(H.to_xgi().edges), "from_xgi"),
        (lambda: Hypergraph.from_edges(sparse.eye_array(2)), "from_incidence"),
        (lambda: Hypergraph.from_arcs([{"tails": [1], "heads": [2]}]), "must be a pair"),
        (lambda: Hypergraph.from_table({"tags": [[1], [2]]}), "column 'tags'"),
        (lambda: H.cut({0: False, 2: True}), "must list ids"),
        (lambda: H.cut(np.array([True, False, False])), "must list ids"),
    ]:
        with pytest.raises(TypeError, match=message):
            make()


def test_times_tuples_and_labels_stay_what_they_are():
    days = pd.date_range("2020", periods=3, unit="ns")
    H = Hypergraph.from_edges([days.values[:2], days.values[1:]])
    assert H.vertices.tolist() == days.tolist()
    assert H.energy(pd.Series([0, 1, 3], days)) == 5
    cells = [(0, 0), (0, 1)]
    assert Hypergraph.from_arcs([cells], vertices=cells).edges == (((cells[0],), (cells[1],)),)
    assert Hypergraph.from_table(xr.DataArray([[1], [1]], {"v": ["a", "b"], "e": ["p"]})).edges == (
        ("a", "b"),
    )


@pytest.mark.parametrize(
    "edges",
    [[("a", "b", 0.5), ("b", "c", 2.0)], pd.DataFrame({"from": [1, 2], "to": [2, 3], "Weight": [1, 5]})],
)
def test_weights_are_not_taken_for_vertices(edges):
    with pytest.raises(ValueError, match="as weights="):
        Hypergraph.from_edges(edges)
    assert Hypergraph.from_edges([(0.1, 0.2, 0.5), ("a", "b", 0.5)]).n_pins == 6
