from dataclasses import replace

import numpy as np

from nbopt import laplacian
from tests.contract.case import Case
from tests.laplacian.instances import draw

H, directed = (draw(kind, 0, n=8, m=20)[0] for kind in ("hyperedges", "hyperarcs"))
b = np.array([3.0, -1, 0, 2, -4, 1, -2, 1])
BAD_H = {"H": [[[0, 1]], None]}

solve = Case(
    laplacian.solve,
    {"b": b},
    {"H": H},
    bad_options=BAD_H
    | {"method": ["newton"], "linear_solver": ["lu"], "regularization": [-1], "fixed": [[1], {9: 0}]},
    serial=True,  # only block descent on a large hypergraph starts threads
    starved={"max_iter": 1},
    outcome=lambda result: [result.x, result.flows, result.currents],
    units=lambda: ({"b": b * 2.0**-400}, lambda found: found * 2.0**400),
)
CASES = [
    solve,
    replace(solve, variant="graph", options={"H": draw("graph", 0, n=8, m=20)[0]}),
    *(
        replace(solve, variant=each, options={"H": directed, "linear_solver": each, "fixed": {0: 0}})
        for each in ("edges", "cg")
    ),
    *(
        replace(
            solve,
            variant=each,
            options={"H": draw("cardinality", 0, n=8)[0], "method": each, "regularization": 1},
        )
        for each in ("descent", "lagrangian")
    ),
    replace(solve, target=laplacian.regress, options={"H": draw("hyperarcs", 0, n=8, m=5)[0]}),
    Case(laplacian.resistance, options={"H": H, "u": 0, "v": 1}, bad_options=BAD_H | {"u": [8], "v": [[0]]}),
    Case(
        laplacian.classify,
        options={"H": H, "labels": {0: 5, 1: 6, 2: 7}, "model": "nonlinear"},
        bad_options=BAD_H | {"labels": [{}, [0, 1]], "regularization": [0], "model": ["linear"]},
        large=dict,  # each class is a task, so even this input starts threads
        starved={"max_iter": 1},
    ),
    Case(
        laplacian.classify,
        options={"H": draw("graph", 0, n=30, m=80)[0], "labels": {v: v % 9 for v in range(20)}},
        variant="clique",
        large=dict,  # eight classes are a task
        starved={"max_iter": 1},
    ),
    Case(
        laplacian.cluster, options={"H": H, "n_clusters": 3}, bad_options=BAD_H | {"n_clusters": [0, 9, 1.5]}
    ),
    Case(
        laplacian.local_cluster,
        options={"H": H, "seeds": [0, 1]},
        bad_options=BAD_H | {"seeds": [[], 8], "max_size": [1, 2.5], "alpha": [0, 1]},
        outcome=lambda cut: [sorted(cut.vertices), cut.conductance],
    ),
    Case(
        laplacian.pagerank,
        {"personalization": np.abs(b)},
        {"H": H},
        bad_options=BAD_H | {"alpha": [1, -0.1]},
        serial=True,
        starved={"max_iter": 1},
        units=lambda: ({"personalization": np.abs(b) * 1e300}, lambda found: found),
    ),
    Case(
        laplacian.centrality,
        options={"H": H, "kind": "betweenness", "n_pairs": 3},
        bad_options=BAD_H | {"kind": ["degree"], "n_pairs": [0, 1.5]},
        large=dict,  # each pair is a task
        starved={"max_iter": 1},
    ),
    Case(laplacian.second_eigenpair, options={"H": H}, bad_options=BAD_H, starved={"max_iter": 1}),
    Case(
        laplacian.sweep_cut,
        {"x": b},
        {"H": H},
        bad_options={"max_size": [0, 1.5]},
        outcome=lambda cut: [sorted(cut.vertices), cut.conductance],
    ),
    Case(
        laplacian.min_cut,
        options={"H": H, "source": 0, "sink": 1},
        bad_options=BAD_H | {"source": [1, [], "x"]},
        outcome=lambda cut: [sorted(cut.vertices), cut.value],
    ),
]
