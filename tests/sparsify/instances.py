from itertools import combinations

import numpy as np

from nbopt.hypergraph import Hypergraph

KINDS = ["graph", "digraph", "hyperedges", "hyperarcs"]


def draw(kind, seed, n=7, m=14, spread=1):
    """Distinct edges that can be cut, with weights over ``10 ** ±spread``."""
    generator, found = np.random.default_rng([seed, KINDS.index(kind)]), set()

    def some(least, most):
        return tuple(sorted(generator.choice(n, generator.integers(least, most + 1), replace=False).tolist()))

    directed, most = (
        kind in ("digraph", "hyperarcs"),
        {"graph": 2, "digraph": 1, "hyperedges": 4, "hyperarcs": 3}[kind],
    )
    while len(found) < m:
        edge = (some(1, most), some(1, most)) if directed else some(2, most)
        if not directed or len({*edge[0], *edge[1]}) > 1:
            found.add(edge)
    make = Hypergraph.from_arcs if directed else Hypergraph.from_edges
    return make(sorted(found), weights=10 ** generator.uniform(-spread, spread, m), vertices=range(n))


def barbell(links, size=14, directed=False):
    """Two dense parts, and then the links between them."""
    triples = [each for first in (0, size) for each in combinations(range(first, first + size), 3)]
    if directed:
        arcs = [arc for a, b, c in triples for arc in (([a], [b, c]), ([c], [a, b]))]
        return Hypergraph.from_arcs(arcs + links)
    return Hypergraph.from_edges(triples + links)
