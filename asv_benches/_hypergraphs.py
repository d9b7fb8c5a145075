"""The real hypergraphs, and a large random one."""

from functools import cache

import numpy as np
import pandas as pd

from asv_benches._data import data_path
from nbopt.hypergraph import Hypergraph


def _lines(name: str) -> list[str]:
    import gzip

    return gzip.decompress(data_path(f"hypergraphs/{name}").read_bytes()).decode().strip().split("\n")


@cache
def real(name: str) -> tuple[Hypergraph, np.ndarray]:
    """A hypergraph and its vertices' classes, which are the parities of their places if it has none."""
    if name == "mushroom":
        table = pd.read_csv(data_path("hypergraphs/agaricus-lepiota.data.gz"))
        complete = table.loc[:, (table != "?").all()]
        return Hypergraph.from_table(complete.iloc[:, 1:]), pd.factorize(table.iloc[:, 0])[0]
    if name == "email-eu":
        H = Hypergraph.from_arcs(
            [
                [list(map(int, p.split(","))) for p in line.split("\t")]
                for line in _lines("email-eu.directed.tsv.gz")
            ]
        )
    elif name == "ibm01":
        H = Hypergraph.from_edges([list(map(int, line.split())) for line in _lines("ibm01.hgr.gz")[1:]])
    else:
        classes = np.loadtxt(data_path(f"hypergraphs/{name}.node-labels.txt.gz"), int)
        edges = [list(map(int, line.split(","))) for line in _lines(f"{name}.hyperedges.txt.gz")]
        return Hypergraph.from_edges(edges, vertices=range(1, len(classes) + 1)), classes
    return H, np.arange(H.n_vertices) % 2


def random_edges(scale: float) -> list[list[int]]:
    """At full size, 1,000,000 edges of 2 to 8 pins on 100,000 vertices."""
    generator, n_edges = np.random.default_rng(0), int(1_000_000 * scale)
    ends = np.cumsum(generator.integers(2, 9, n_edges)).tolist()
    pins = generator.integers(n_edges // 10, size=ends[-1]).tolist()
    return [pins[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]


def fresh(H: Hypergraph) -> Hypergraph:
    """A copy that has forgotten its merged edges, so that merging them is timed."""
    return Hypergraph._of(H._parts)
