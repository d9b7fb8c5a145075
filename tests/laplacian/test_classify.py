import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from asv_benches._hypergraphs import real
from asv_benches.laplacian import labelled
from nbopt.hypergraph import Hypergraph
from nbopt.laplacian import classify
from tests.laplacian.instances import draw
from tests.reference import laplacian as reference


def test_clique_scores_solve_the_dense_system():
    H, edges = draw("hyperedges", 0, n=30, m=80)
    found = classify(H, {v: v % 10 for v in range(20)}, model="clique", regularization=0.3)
    b = np.where(np.arange(30)[:, None] % 10 == np.arange(10), 1 / 2, -1 / 18) * (np.arange(30) < 20)[:, None]
    expected = np.linalg.solve(reference.clique_laplacian(edges, 30) + 0.3 * np.eye(30), b)
    assert_allclose(found.scores, expected, atol=1e-6)
    assert found.labels[20:].tolist() == expected.argmax(axis=1)[20:].tolist()
    assert found.model == "clique"


@pytest.mark.parametrize(
    ("name", "n_labels", "model", "error"),
    [
        ("zoo", 20, "clique", 0.17),
        ("contact-high-school", 33, "clique", 0.05),
        ("mushroom", 200, "nonlinear", 0.04),
    ],
)
def test_the_better_model_is_chosen_on_real_data(name, n_labels, model, error):
    H, classes = real(name)
    known = labelled(classes, n_labels, 0)
    found = classify(H, dict(zip(H.vertices[known], classes[known], strict=True)))
    assert found.model == model
    assert np.mean(found.labels != classes) < error


@pytest.mark.parametrize("model", ["clique", "nonlinear"])
def test_vertices_beyond_the_scores_reach_take_the_nearest_class(model):
    labels = classify(nx.path_graph(1000), {0: "a", 999: "b"}, model=model).labels
    assert set(labels[:490]) == {"a"}
    assert set(labels[510:]) == {"b"}


def test_directions_are_kept_unless_the_labels_speak_against_them():
    assert classify(draw("hyperarcs", 0)[0], {0: "a", 1: "b"}).model == "nonlinear"


def test_a_component_without_labels_stays_unlabelled():
    H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6], [7, 8], [9, 10]], vertices=range(1, 13))
    found = classify(H, pd.Series({1: 10, 6: 20, 9: 30, 11: 10, 2: None}))
    assert found.labels.tolist() == [10, 10, 10, 20, 20, 20, None, None, 30, 30, 10, None]
    assert found.scores.columns.tolist() == [10, 20, 30]
    assert classify(H, {1: ("a", 1)}).labels.tolist() == [("a", 1)] * 6 + [None] * 6
    with pytest.raises(ValueError, match="labels names the vertex 0"):
        classify(H, {0: "a"})


def test_a_vertex_that_feels_no_pull_goes_with_its_heavier_edge():
    edges = [["x", "a", "b"], ["x", "a", "b", "a2", "a3"], ["a", "a2"], ["a", "a3"], ["b", "b2"]]
    for names in (["A", "B"], ["B", "A"]):
        labels = {"a": names[0], "a2": names[0], "a3": names[0], "b": names[1], "b2": names[1]}
        found = classify(
            Hypergraph.from_edges([*edges, ["a", "y"]], weights=[1, 5, 1, 1, 1, 1]),
            labels,
            model="nonlinear",
            tol=1e-6,
        )
        assert abs(found.scores.loc["x"]).max() < 1e-3 * abs(found.scores.loc["y"]).max()
        assert found.labels["x"] == names[0]


def test_classes_keep_their_values():
    H = Hypergraph.from_edges([[0, 1], [1, 2], [2, 3]], vertices=range(5))
    found = classify(
        H, pd.Series([2**60, None, None, 2**60 + 1], dtype="Int64"), regularization=H.degrees / 100
    )
    assert found.labels.tolist() == [2**60, 2**60, 2**60 + 1, 2**60 + 1, None]


def test_labels_may_be_an_array_and_minus_one_is_not_taken_silently():
    H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6]])
    assert classify(H, np.array([0, *[np.nan] * 4, 1])).labels.tolist() == [0, 0, 0, 1, 1, 1]
    with pytest.warns(UserWarning, match="None or NaN"):
        classify(H, [0, -1, -1, -1, -1, 1])
