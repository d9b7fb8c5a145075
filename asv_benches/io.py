"""Reading files, whose time and memory should follow their size."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from asv_benches._workload import Workload, asv_workloads
from nbopt.io import read_arff, read_conll, read_hypergraph

ARFF = "@relation 'r: -C 1'\n" + "".join(f"@attribute a{j} numeric\n" for j in range(10)) + "@data\n"


def written(header: str, line: Callable[..., str], scale: float) -> tempfile.TemporaryDirectory[str]:
    """A folder whose one file has 500,000 lines, each made from three random numbers."""
    folder, n = tempfile.TemporaryDirectory(), int(500_000 * scale)
    numbers = np.random.default_rng(0).integers(1, n // 10, (n, 3)).tolist()
    Path(folder.name, "file").write_text(header + "".join(line(*row) for row in numbers), "utf-8")
    return folder


def reading(
    name: str, title: str, header: str, line: Callable[..., str], count: Callable[[Path], int]
) -> Workload:
    return Workload(
        name,
        f"500,000 lines of {title}",
        partial(written, header, line),
        lambda folder, n_jobs: count(Path(folder.name, "file")),
        lambda folder, n_read: n_read,
        grows=True,
    )


WORKLOADS = [
    reading(
        "pairs",
        "weighted pairs",
        "source,target,weight\n",
        "{},{},{}\n".format,
        lambda path: read_hypergraph(path, format="pairs").n_edges,
    ),
    reading(
        "conll",
        "CoNLL, 3 columns",
        "",
        lambda a, b, c: f"w{a} NN B-NP\n" + "\n" * (b % 20 == 0),
        lambda path: sum(map(len, read_conll(path))),
    ),
    reading(
        "arff",
        "ARFF, 10 columns",
        ARFF,
        lambda a, b, c: "1" + f",{a}.5,{b},{c}" * 3 + "\n",
        lambda path: len(read_arff(path).Y),
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
