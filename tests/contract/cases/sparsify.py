import atexit
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from nbopt import io, sparsify
from tests.contract.case import Case
from tests.sparsify.instances import draw

H, directed = (draw(kind, 0, n=12, m=200, spread=0) for kind in ("hyperedges", "hyperarcs"))
sets = np.array(list(product([0.0, 1], repeat=4)))
values = np.minimum(sets.sum(axis=1), 4 - sets.sum(axis=1)) + sets[:, 0] * (1 - sets[:, 1])
BAD_OPTIONS = {
    "H": [[[0, 1]], None],
    "method": ["degree"],
    "calibrate": [1],
    "stratify": ["no"],
    "sketch": [0],
}
FOLDER = tempfile.TemporaryDirectory()
atexit.register(FOLDER.cleanup)

CASES = [
    *(
        Case(
            sparsify.sparsify,
            options=options,
            variant=variant,
            bad_options=BAD_OPTIONS | {"n_edges": [-1, 1.5], "eps": [0, 2, np.nan]},
            outcome=lambda result: [result.edges, result.weights, result.scores],
        )
        for variant, options in {
            "": {"H": H, "n_edges": 120},
            "sketched": {"H": H, "eps": 0.6, "sketch": True},
            "directed": {"H": directed, "n_edges": 150},
        }.items()
    ),
    Case(
        sparsify.distortion,
        options={"H": directed, "sparse": directed._select(np.arange(0, 200, 2), np.full(100, 2.0))},
        bad_options={"H": [None], "sparse": [[[0, 1]]]},
        large=dict,  # each start is a task, so even this input starts threads
    ),
    Case(
        sparsify.fit_cut_function,
        {"sets": sets, "values": values},
        bad_options={"max_tails": [0, 1.5], "max_heads": [0], "loss": ["huber"]},
        starved={"max_iter": 1},
        units=lambda: ({"values": values * 2.0**600}, lambda found: found * 2.0**-600),
        outcome=lambda result: [result.error, result.hypergraph.weights],
    ),
    Case(
        io.read_hypergraph,
        options={"path": Path(__file__).parents[2] / "io" / "nets.hgr"},
        bad_options={
            "path": [3],
            "format": ["csv"],
            "directed": [True],
            "text_ids": [True],
            "encoding": ["nothing"],
        },
        outcome=lambda found: found.degrees,
    ),
    Case(
        io.write_hypergraph,
        options={"H": H, "path": Path(FOLDER.name, "written.json")},
        bad_options={"H": [None], "path": [3], "format": ["csv"], "renumber": [1]},
    ),
]
