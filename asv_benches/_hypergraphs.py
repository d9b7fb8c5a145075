"""The real hypergraphs, and a large random one."""

from functools import cache

import numpy as np
import pandas as pd

from asv_benches._data import data_path
from nbopt.hypergraph import Hypergraph
from nbopt.io import read_hypergraph


@cache
def real(name: str) -> tuple[Hypergraph, np.ndarray]:
    """A hypergraph and its vertices' classes, which are the parities of their places if it has none."""
    if name == "mushroom":
        table = pd.read_csv(data_path("hypergraphs/agaricus-lepiota.data.gz"))
        complete = table.loc[:, (table != "?").all()]
        return Hypergraph.from_table(complete.iloc[:, 1:]), pd.factorize(table.iloc[:, 0])[0]
    if name == "zoo":
        table = pd.read_csv(data_path("hypergraphs/zoo.data.gz"))
        return Hypergraph.from_table(table.iloc[:, 1:-1]), pd.factorize(table.iloc[:, -1])[0]
    if name == "planted":
        return planted()
    if name == "email-eu":
        H = read_hypergraph(data_path("hypergraphs/email-eu.directed.tsv.gz"), format="arcs")
    elif name == "ibm01":
        H = read_hypergraph(data_path("hypergraphs/ibm01.hgr.gz"))
    else:
        H = read_hypergraph(data_path(f"hypergraphs/{name}.hyperedges.txt.gz"), format="edges")
        return H, np.loadtxt(data_path(f"hypergraphs/{name}.node-labels.txt.gz"), int)[H.vertices - 1]
    return H, np.arange(H.n_vertices) % 2


def planted(n: int = 2000, m: int = 20_000, n_classes: int = 10) -> tuple[Hypergraph, np.ndarray]:
    """An edge has 2 to 6 pins, and draws 70% of them from one class."""
    generator = np.random.default_rng(0)
    edges = np.repeat(np.arange(m), generator.integers(2, 7, m))
    inside = generator.integers(n // n_classes, size=len(edges)) * n_classes
    inside += generator.integers(n_classes, size=m)[edges]
    pins = np.where(generator.random(len(edges)) < 0.7, inside, generator.integers(n, size=len(edges)))
    H = Hypergraph.from_memberships(pins, edges)
    return H, H.vertices.to_numpy() % n_classes


def random_edges(scale: float) -> list[list[int]]:
    """At full size, 1,000,000 edges of 2 to 8 pins on 100,000 vertices."""
    generator, n_edges = np.random.default_rng(0), int(1_000_000 * scale)
    ends = np.cumsum(generator.integers(2, 9, n_edges)).tolist()
    pins = generator.integers(n_edges // 10, size=ends[-1]).tolist()
    return [pins[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]


def fresh(H: Hypergraph) -> Hypergraph:
    """A copy that has forgotten its merged edges, so that merging them is timed."""
    return Hypergraph._of(H._data)
