import numpy as np

from nbopt import hypergraph
from tests.contract.case import Case


def costs(edge):
    H = hypergraph.Hypergraph.from_edges([edge])
    return [H.cut(range(k)) for k in range(4)]


def energy(H):
    return H.energy([0, 1, 3])


CASES = [
    Case(
        hypergraph.Hypergraph.from_edges,
        {"weights": np.array([1.0, 2])},
        {"edges": [[0, 1], [0, 1, 2]]},
        bad_options={"edges": [3, "ab"], "vertices": [[0, 0, 1, 2]]},
        outcome=energy,
    ),
    Case(
        hypergraph.Hypergraph.from_incidence,
        {"matrix": np.array([[1.0, 0], [1, 1], [0, 1]])},
        sparse=("matrix",),
        may_be_empty=("matrix",),
        outcome=energy,
    ),
    Case(
        hypergraph.Hypergraph.from_adjacency,
        {"matrix": np.array([[0.0, 1, 2], [1, 1, 0], [2, 0, 0]])},
        bad_options={"directed": ["yes"]},
        sparse=("matrix",),
        outcome=energy,
    ),
    Case(
        hypergraph.Hypergraph.from_memberships,
        {"weights": np.array([1.0, 2])},
        {"vertices": [0, 1, 1, 2], "edges": [0, 0, 1, 1]},
        bad_options={"vertices": [3, "abcd", [0, 1, 1, None]], "edges": [None, ["e"]]},
        outcome=energy,
    ),
    Case(
        hypergraph.CardinalityEdge,
        {"values": np.array([0.0, 2, 1, 0])},
        {"vertices": range(3)},
        outcome=costs,
    ),
    Case(
        hypergraph.OracleEdge,
        options={"vertices": range(3), "function": np.var},
        bad_options={"function": [3, np.sum], "vertices": [3]},
        outcome=costs,
    ),
    Case(
        hypergraph.mutual_information_edge,
        {"covariance": np.eye(3) + 1},
        {"vertices": range(3)},
        units=lambda: (
            {"covariance": (np.eye(3) + 1) * np.outer(*[[1e-99, 1, 1e99]] * 2)},
            lambda found: found,
        ),
        outcome=costs,
    ),
    Case(
        hypergraph.mutual_information_edge,
        {"samples": np.array([[0.0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 0]])},
        {"vertices": range(3)},
        variant="discrete",
        outcome=costs,
    ),
]
