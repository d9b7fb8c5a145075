import copy
from dataclasses import replace

import numpy as np

from nbopt import curvature, ksubmodular, lattice, objectives
from tests.contract.case import Case

generator = np.random.default_rng(0)
TABLE = generator.integers(0, 6, (12, 17)) * (generator.random((12, 17)) < 0.4) * 1.0
ARCS, EDGES = TABLE[:, :12].copy(), TABLE[:, :12] + TABLE[:, :12].T
PER_ITEM, PER_POINT = generator.integers(1, 5, 12) * 1.0, generator.integers(1, 5, 17) * 1.0
BAD_OBJECTIVES = {"objective": [None, TABLE, len]}


def builder(target, arrays, options=None, **more):
    """An objective is judged by its values along a chain."""

    def values(objective):
        return [objectives.value(objective, np.arange(objective.size()) < count) for count in range(13)]

    return Case(target, arrays, options or {}, outcome=values, **more)


def huge(name):
    return lambda: {name: np.broadcast_to(1.0, (10**6, 10**6))}


exemplars = builder(
    objectives.exemplars,
    {"points": TABLE},
    bad_options={"metric": ["manhattan"], "n_neighbors": [0, 1.5]},
    sparse=("points",),
    large=lambda: {"points": np.random.default_rng(0).random((257, 17))},  # two tiles of rows
    too_large=huge("points"),
)
selection = Case(
    curvature.maximize,
    options={"objective": objectives.facility_location(TABLE), "n_select": 4, "method": "best"},
    variant="curvature",
    bad_options=BAD_OBJECTIVES
    | {
        "n_select": [-1, 1.5, True],
        "method": ["lazy"],
        "concave": ["tree", 3],
        "n_passes": [0],
        "polish": [1],
    }
    | {"initial": [[12], [0, 0], 3]},
    large=dict,
)
allocation = Case(
    lattice.maximize,
    {"bounds": 9 * PER_ITEM},
    {"objective": objectives.quadratic(300 * PER_ITEM, -EDGES - 20 * np.eye(12)), "n_starts": 3},
    variant="lattice",
    bad_options=BAD_OBJECTIVES | {"method": ["greedy"], "eps": [0], "polish": [1], "n_starts": [0]},
    labelled=lambda result: result.x,
    large=dict,  # each start is a task
    starved={"max_iter": 1},
)

CASES = [
    builder(
        objectives.facility_location,
        {"similarity": TABLE},
        sparse=("similarity",),
        too_large=huge("similarity"),
    ),
    builder(
        objectives.facility_location,
        {"similarity": TABLE, "caps": PER_POINT, "given": PER_POINT // 2},
        variant="targeted",
        sparse=("similarity",),
    ),
    builder(
        objectives.log_determinant,
        {"kernel": np.diag(EDGES.sum(axis=1)) - EDGES},
        sparse=("kernel",),
        bad_options={"ridge": [0]},
        too_large=huge("kernel"),
    ),
    builder(
        objectives.graph_cut, {"similarity": ARCS}, sparse=("similarity",), bad_options={"redundancy": [-1]}
    ),
    builder(
        objectives.saturated_coverage,
        {"similarity": TABLE},
        sparse=("similarity",),
        bad_options={"cap": [0, 2]},
    ),
    builder(
        objectives.probabilistic_coverage,
        {"chances": np.sign(TABLE), "weights": PER_POINT},
        sparse=("chances",),
    ),
    builder(
        objectives.mixture,
        {"weights": PER_ITEM[:2]},
        {"objectives": [objectives.coverage(TABLE), objectives.feature_based(TABLE)]},
        bad_options={"objectives": [[], [3, 4], objectives.coverage(TABLE)]},
    ),
    exemplars,
    replace(exemplars, variant="neighbours", options={"n_neighbors": 3, "metric": "cosine"}, too_large=None),
    builder(objectives.coverage, {"incidence": TABLE, "weights": PER_POINT}, sparse=("incidence",)),
    builder(objectives.k_coverage, {"incidences": np.array([TABLE, TABLE[::-1]]), "weights": PER_POINT}),
    builder(objectives.feature_based, {"X": TABLE}, sparse=("X",), bad_options={"concave": ["square"]}),
    builder(objectives.laminar, {"linear": PER_ITEM}, {"sets": [[0, 3], [3]], "values": [[0, 2, 3], [0, 1]]}),
    builder(objectives.quadratic, {"linear": PER_ITEM, "pairs": -ARCS}, sparse=("pairs",)),
    builder(
        objectives.revenue, {"adjacency": ARCS}, {"p": 0.1}, sparse=("adjacency",), bad_options={"p": [0, 2]}
    ),
    builder(objectives.k_cut, {"adjacency": EDGES}, sparse=("adjacency",)),
    builder(
        objectives.from_function,
        {},
        {"f": np.sum, "n": 12},
        bad_options={"f": [3], "n": [0, 1.5], "properties": ["monotone", ["rising"]]},
    ),
    Case(
        objectives.value, {"x": PER_ITEM}, {"objective": objectives.k_cut(EDGES)}, bad_options=BAD_OBJECTIVES
    ),
    Case(
        objectives.check,
        {"bounds": PER_ITEM},
        {"objective": objectives.revenue(ARCS, p=0.5), "kind": "dr"},
        bad_options=BAD_OBJECTIVES | {"kind": ["convex"], "n_labels": [2], "n_chains": [0]},
    ),
    selection,
    replace(
        selection,
        variant="budget",
        arrays={"costs": PER_ITEM},
        options={"objective": objectives.coverage(TABLE), "budget": 8},
        bad_options={"budget": [-1, np.nan, None]},
    ),
    replace(
        selection,
        variant="stochastic",
        options=selection.options | {"method": "stochastic"},
        bad_options={"eps": [0, 1]},
        serial=True,
    ),
    replace(
        selection,
        variant="exemplars",
        options={"objective": objectives.exemplars(generator.random((3001, 3))), "n_select": 9},
        bad_options={},
    ),
    allocation,
    replace(
        allocation,
        variant="spending",
        arrays={"bounds": 9 * PER_ITEM, "costs": PER_ITEM},
        options=allocation.options | {"budget": 300},
        bad_options={"budget": [-1, np.nan, "3"]},
    ),
    *(
        replace(
            allocation,
            variant=rule,
            options=allocation.options | {"method": rule},
            labelled=None,
            starved=None,
        )
        for rule in ("fast", "hull")
    ),
    Case(
        ksubmodular.maximize,
        options={"objective": objectives.k_cut(EDGES), "n_labels": 3},
        variant="ksubmodular",
        bad_options=BAD_OBJECTIVES | {"n_labels": [0, 1, 10**7], "monotone": [1], "method": ["best"]},
        starved={"max_iter": 1, "method": "randomized"},
    ),
    Case(
        ksubmodular.maximize,
        {"label_limits": PER_ITEM[:3]},
        {"objective": objectives.k_cut(EDGES), "n_labels": 3, "n_select": 6},
        variant="counts",
        bad_options={"n_select": [-1, 1.5]},
    ),
    Case(
        ksubmodular.OnlineMaximizer,
        options={"n_items": 12, "n_labels": 3},
        bad_options={"n_items": [0], "n_labels": [1], "method": ["leader"], "direction": ["up"]},
        outcome=lambda learner: copy.deepcopy(learner).run([objectives.k_cut(EDGES)] * 3),
    ),
]
