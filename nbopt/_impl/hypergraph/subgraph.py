"""A hypergraph restricted to some of its vertices."""

import numpy as np

from nbopt._impl.hypergraph.arrays import make_edges
from nbopt._impl.hypergraph.constructors import HypergraphData
from nbopt._impl.hypergraph.edges import CardinalityEdge
from nbopt._numeric.csr import starts_of
from nbopt._types import Indices


def restrict(data: HypergraphData, members: Indices) -> HypergraphData:
    """Keep the vertices at these positions, and the edges that have a pin among them."""
    edges, inside = data.arrays, np.zeros(len(data.vertices), bool)
    inside[members] = True
    is_kept = inside[edges.pins]
    n_before = starts_of(is_kept)
    sizes = np.diff(n_before[edges.starts])
    kept = np.flatnonzero(sizes)
    starts, gains = starts_of(sizes[kept]), edges.gains[is_kept[: len(edges.gains)]]
    submodular_edges = {}
    for e, edge in data.submodular_edges.items():
        if not (size := sizes[e]):
            continue
        new, n_lost = int(np.searchsorted(kept, e)), len(edge.vertices) - size
        if n_lost:
            if not isinstance(edge, CardinalityEdge):
                name = data.edge_ids[[e]].tolist()[0]
                raise ValueError(f"vertices must hold all or none of the pins of the oracle edge {name!r}")
            # The costs are concave, so the lost pins are cheapest all on one side.
            values = np.minimum(edge.values[: size + 1], edge.values[n_lost:])
            values[[0, -1]] = 0
            pins = edges.pins[edges.starts[e] : edges.starts[e + 1]]
            edge = CardinalityEdge(data.vertices[pins[inside[pins]]].tolist(), values)
            gains[starts[new] : starts[new + 1]] = np.diff(values)
        submodular_edges[new] = edge
    arrays = make_edges(
        int(inside.sum()),
        starts,
        n_before[edges.head_starts[kept]],
        n_before[edges.tail_ends[kept]],
        starts_of(inside)[edges.pins[is_kept]],
        edges.weights[kept],
        edges.kinds[kept],
        gains,
    )
    return HypergraphData(arrays, data.vertices[inside], data.edge_ids[kept], data.directed, submodular_edges)
