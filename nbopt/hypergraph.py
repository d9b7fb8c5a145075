"""One type for graphs, digraphs, hyperedges, hyperarcs and submodular edges.

:mod:`nbopt.laplacian` and :mod:`nbopt.sparsify` compute on it, and :mod:`nbopt.io` reads and writes it.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.display import html_table
from nbopt._core.exports import publish
from nbopt._core.foreign import is_from
from nbopt._core.results import Result
from nbopt._core.typing import Labelled, MatrixLike
from nbopt._impl.hypergraph import constructors, ids
from nbopt._impl.hypergraph.arrays import MergedEdges, heads_of, make_edges, merge, tails_of, take
from nbopt._impl.hypergraph.constructors import HypergraphData
from nbopt._impl.hypergraph.edge_kernels import Edges, components, degrees
from nbopt._impl.hypergraph.edges import CardinalityEdge, OracleEdge
from nbopt._impl.hypergraph.incidence_kernels import Incidence, incidence
from nbopt._impl.hypergraph.mutual_information import mutual_information_edge
from nbopt._impl.hypergraph.oracles import Oracle, extensions_with_oracles
from nbopt._impl.hypergraph.subgraph import restrict
from nbopt._types import Floats, Indices

__all__ = ["CardinalityEdge", "Hypergraph", "OracleEdge", "mutual_information_edge"]


# One side of an arc: a vertex, or a collection of them.
_Side: TypeAlias = Hashable | Iterable[Hashable]
_Edge: TypeAlias = Iterable[Hashable] | CardinalityEdge | OracleEdge


class ForeignGraph(Protocol):
    """A graph of networkx or a hypergraph of xgi. Neither package is required, so neither is imported."""

    @property
    def nodes(self) -> Any: ...

    @property
    def edges(self) -> Any: ...


class Hypergraph:
    """An immutable weighted hypergraph. Make one with a ``from_`` method, in time linear in the pins.

    Each edge has a weight w and a submodular cut function F(S), the cost of cutting off the vertex set S. A
    hyperarc costs 1 if S holds one of its tails and lacks one of its heads. A hyperedge is a hyperarc in
    which every vertex is both a tail and a head. The Lovász extension of that cost is
    ``f(x) = max(0, max(x[tails]) - min(x[heads]))``, and the energy is the sum of ``w * f(x) ** 2``. A pin is
    one membership of a vertex in an edge.

    Vertices are any hashable ids but ``None`` and NaN. Their order is that of `vertices` or of the source,
    else sorted, else as first seen. Edges keep their order and ids, even if they repeat or are empty. A
    vertex that an edge lists twice counts once.

    Pass a vector over the vertices as an array in their order, or as a mapping or labelled series, in which
    a missing vertex counts as 0. Such vectors are returned as pandas Series.

    See Also
    --------
    nbopt.io.read_hypergraph : Read one from a file.
    nbopt.laplacian.solve : Solve a system in its Laplacian.
    nbopt.sparsify.sparsify : Approximate it with fewer edges.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> H = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]], weights=[1, 2])
    >>> H
    Hypergraph(4 vertices, 2 edges, 5 pins)
    >>> H.energy({"a": 3, "d": 1}), H.cut(["a", "b", "c"])
    (11.0, 2.0)
    """

    _data: HypergraphData

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a Hypergraph with Hypergraph.from_edges, from_arcs or another from_ method")

    @classmethod
    def _of(cls, data: HypergraphData) -> "Hypergraph":
        self = object.__new__(cls)
        vars(self)["_data"] = data._replace(arrays=make_edges(*data.arrays))
        return self

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[_Edge] | Mapping[Any, _Edge],
        *,
        weights: Labelled | None = None,
        vertices: Iterable[Hashable] | None = None,
    ) -> "Hypergraph":
        """Make an undirected hypergraph.

        Parameters
        ----------
        edges : sequence, or mapping from edge ids
            Each is a collection of vertices, a :class:`CardinalityEdge` or an :class:`OracleEdge`.
        weights : array-like of shape (n_edges,), or mapping from edge ids, optional
            The non-negative weight of each edge. An edge without one weighs 1.
        vertices : sequence, optional
            All the vertices in order, isolated ones included.

        See Also
        --------
        from_arcs : Make a directed hypergraph.
        """
        return cls._of(constructors.read_edges(edges, weights, vertices))

    @classmethod
    def from_arcs(
        cls,
        arcs: Iterable[Iterable[_Side]] | Mapping[Any, Iterable[_Side]],
        *,
        weights: Labelled | None = None,
        vertices: Iterable[Hashable] | None = None,
    ) -> "Hypergraph":
        """Make a directed hypergraph. An arc whose tails are also its heads acts as a hyperedge.

        Parameters
        ----------
        arcs : sequence, or mapping from edge ids
            Each is a pair (tails, heads) of collections. A bare number or string is one vertex. A
            tuple is a collection unless `vertices` lists it, so put a tuple id in a list.
        weights, vertices
            As in :meth:`from_edges`.

        See Also
        --------
        from_edges : Make an undirected hypergraph.
        """
        return cls._of(constructors.read_arcs(arcs, weights, vertices))

    @classmethod
    def from_incidence(cls, matrix: MatrixLike, *, weights: Labelled | None = None) -> "Hypergraph":
        """Make an undirected hypergraph from its incidence matrix.

        Parameters
        ----------
        matrix : array-like or sparse matrix of shape (n_vertices, n_edges)
            Positive where an edge has a vertex. A data frame's labels become the ids.
        weights
            As in :meth:`from_edges`.

        See Also
        --------
        from_table : Make one from a table of categories.
        """
        return cls._of(constructors.read_incidence(matrix, weights))

    @classmethod
    def from_adjacency(cls, matrix: MatrixLike, *, directed: bool = False) -> "Hypergraph":
        """Make a graph or a digraph from its adjacency matrix. The edges are numbered row by row.

        Parameters
        ----------
        matrix : array-like or sparse matrix of shape (n_vertices, n_vertices)
            The non-negative weight of the edge from each row to each column, and 0 where there is none. The
            diagonal holds loops, which add to the degrees only. A data frame's labels become the ids.
        directed : bool, default=False
            Whether each entry is an arc. Otherwise the matrix must be symmetric.

        See Also
        --------
        from_incidence : Make a hypergraph from a matrix of vertices by edges.

        Examples
        --------
        >>> from nbopt.hypergraph import Hypergraph
        >>> Hypergraph.from_adjacency([[0, 2, 0], [2, 0, 1], [0, 1, 0]]).edges
        ((0, 1), (1, 2))
        """
        return cls._of(constructors.read_adjacency(matrix, checks.flag(directed, "directed")))

    @classmethod
    def from_memberships(
        cls, vertices: Iterable[Hashable], edges: Iterable[Hashable], *, weights: Labelled | None = None
    ) -> "Hypergraph":
        """Make an undirected hypergraph from two columns that say which vertex is in which edge.

        Parameters
        ----------
        vertices, edges : sequences of shape (n_memberships,)
            The ids of a vertex and of an edge that holds it. Edges are in the order first seen.
        weights : array-like, or mapping from edge ids, optional
            As in :meth:`from_edges`, or a third column that repeats each edge's weight in all its rows.

        See Also
        --------
        from_edges : Make one from a collection of vertices for each edge.

        Examples
        --------
        >>> from nbopt.hypergraph import Hypergraph
        >>> Hypergraph.from_memberships(["ann", "bo", "bo", "cy"], ["p1", "p1", "p2", "p2"]).edges
        (('ann', 'bo'), ('bo', 'cy'))
        """
        return cls._of(constructors.read_memberships(vertices, edges, weights))

    @classmethod
    def from_table(cls, frame: ArrayLike | Mapping[Any, ArrayLike]) -> "Hypergraph":
        """Make a vertex of each row, and an edge of the rows that share a value in a column.

        Parameters
        ----------
        frame : data frame of shape (n_vertices, n_columns)
            Categorical values; a missing one joins no edge. The edge ids are pairs (column, value).

        See Also
        --------
        from_incidence : Make one from a matrix of vertices by edges.
        """
        return cls._of(constructors.read_table(frame))

    @classmethod
    def from_networkx(cls, G: ForeignGraph, *, weight: Hashable = "weight") -> "Hypergraph":
        """Convert a graph, digraph or multigraph. The edge ids are networkx's tuples.

        Parameters
        ----------
        G : networkx.Graph
            The graph to convert. A directed graph gives a directed hypergraph.
        weight : hashable or None, default="weight"
            The edge attribute that holds the weight. An edge without it weighs 1.

        See Also
        --------
        from_xgi : Convert a hypergraph of xgi.
        """
        if not is_from(G, "networkx", "Graph"):
            raise TypeError(f"G must be a networkx graph; got {type(G).__name__}")
        weights = {edge: attributes.get(weight, 1) for edge, attributes in G.edges.items()}
        if cast(Any, G).is_directed():
            arcs = {edge: ([edge[0]], [edge[1]]) for edge in G.edges}
            return cls.from_arcs(arcs, weights=weights, vertices=list(G.nodes))
        return cls.from_edges({edge: edge[:2] for edge in G.edges}, weights=weights, vertices=list(G.nodes))

    @classmethod
    def from_xgi(cls, H: ForeignGraph, *, weight: Hashable = "weight") -> "Hypergraph":
        """Convert a hypergraph of xgi, with its ids.

        Parameters
        ----------
        H : xgi.Hypergraph or xgi.DiHypergraph
            The hypergraph to convert. A ``DiHypergraph`` gives a directed one.
        weight : hashable or None, default="weight"
            The edge attribute that holds the weight. An edge without it weighs 1.

        See Also
        --------
        to_xgi : Convert back.
        """
        if not is_from(H, "xgi", "Hypergraph", "DiHypergraph"):
            raise TypeError(f"H must be an xgi hypergraph; got {type(H).__name__}")
        directed = is_from(H, "xgi", "DiHypergraph")
        edges = (H.edges.dimembers if directed else H.edges.members)(dtype=dict)
        weights = {edge: H.edges[edge].get(weight, 1) for edge in edges}
        return (cls.from_arcs if directed else cls.from_edges)(edges, weights=weights, vertices=list(H.nodes))

    def to_xgi(self) -> Any:
        """Return an xgi hypergraph, directed if this one is, with the edge attribute "weight"."""
        import xgi

        if self._data.submodular_edges:
            raise ValueError("xgi cannot hold cardinality or oracle edges")
        converted = xgi.DiHypergraph() if self.directed else xgi.Hypergraph()
        converted.add_nodes_from((vertex, {}) for vertex in self.vertices.tolist())
        for edge, name, weight in zip(self.edges, self.edge_ids.tolist(), self.weights.tolist(), strict=True):
            converted.add_edge(edge, name, weight=weight)
        return converted

    @property
    def vertices(self) -> pd.Index:
        """The vertices' ids, in order."""
        return self._data.vertices.view()

    @property
    def edge_ids(self) -> pd.Index:
        """The edges' ids, in order."""
        return self._data.edge_ids.view()

    @property
    def n_vertices(self) -> int:
        """How many vertices there are, isolated ones included."""
        return self.arrays.n_vertices

    @property
    def n_edges(self) -> int:
        """How many edges there are, repeated and empty ones included."""
        return len(self.arrays.weights)

    @property
    def n_pins(self) -> int:
        """The sum of the edges' sizes."""
        return len(self.arrays.pins)

    @property
    def directed(self) -> bool:
        """Whether it was made from arcs."""
        return self._data.directed

    @property
    def weights(self) -> Floats:
        """The edges' weights, read-only, of shape (n_edges,)."""
        return self.arrays.weights

    @property
    def degrees(self) -> pd.Series:
        """The total weight of the edges that hold each vertex, as a tail or as a head."""
        return self._series(self._degrees.copy(), "degree")

    @property
    def arrays(self) -> Edges:
        """The hypergraph as the functions of :mod:`nbopt.kernels` take it. Its contents are private."""
        return self._data.arrays

    @cached_property
    def edges(self) -> tuple[Any, ...]:
        """The edges as `from_edges` takes them, or if it is directed as `from_arcs` does."""
        pins = self.vertices[self.arrays.pins].tolist()
        tails = map(tuple, tails_of(self.arrays, pins))
        if self.directed:
            return tuple(zip(tails, map(tuple, heads_of(self.arrays, pins)), strict=True))
        return tuple(self._data.submodular_edges.get(e, members) for e, members in enumerate(tails))

    def energy(self, x: Labelled) -> float:
        """Return the sum over the edges of ``w * f(x) ** 2``.

        Parameters
        ----------
        x : vector over the vertices
            The potential of each vertex, as an array, a mapping or a labelled series.

        See Also
        --------
        cut : The cost of a vertex set.
        """
        return float(self.weights @ self._extensions(ids.vector(self.vertices, x, "x")) ** 2)

    def cut(self, vertices: Hashable | Iterable[Hashable]) -> float:
        """Return the sum over the edges of ``w * F(vertices)``: for arcs, the weight that leaves the set.

        Parameters
        ----------
        vertices : collection of ids
            The vertices on one side of the cut.

        See Also
        --------
        nbopt.laplacian.min_cut : Find the cheapest cut between two vertices.
        """
        inside = np.zeros(self.n_vertices)
        inside[ids.members(self.vertices, vertices, "vertices")] = 1
        return float(self.weights @ self._extensions(inside))

    def components(self) -> pd.Series:
        """Return the number of each vertex's connected component. 0 has the most vertices, 1 the next most.

        Directions are ignored, and an edge of weight 0 joins nothing. It takes one pass over the pins.

        See Also
        --------
        subgraph : Keep the vertices of one component.

        Examples
        --------
        >>> from nbopt.hypergraph import Hypergraph
        >>> Hypergraph.from_edges([["a", "b"], ["c", "d", "e"]]).components().to_dict()
        {'a': 1, 'b': 1, 'c': 0, 'd': 0, 'e': 0}
        """
        roots = components(self.arrays if self.weights.all() else self._merged.edges)
        by_size = np.argsort(-np.bincount(roots), kind="stable")
        return self._series(np.argsort(by_size)[roots], "component")

    def subgraph(self, vertices: Hashable | Iterable[Hashable]) -> "Hypergraph":
        """Return the hypergraph on some of the vertices, in which each edge keeps its pins among them.

        Ids, weights and order stay as they are, and an edge that is left with no pin is dropped. A cut of a
        cardinality edge costs the least that it can, wherever the lost pins are put. An oracle edge must keep
        all its pins or none.

        Parameters
        ----------
        vertices : collection of ids
            The vertices to keep.

        See Also
        --------
        components : Find the connected parts.

        Examples
        --------
        >>> from nbopt.hypergraph import Hypergraph
        >>> H = Hypergraph.from_edges([["a", "b"], ["c", "d", "e"]])
        >>> H.subgraph(H.vertices[H.components() == 0]).edges, H.subgraph(["c", "e"]).edges
        ((('c', 'd', 'e'),), (('c', 'e'),))
        """
        return self._of(restrict(self._data, ids.members(self.vertices, vertices, "vertices")))

    def _extensions(self, x: Floats) -> Floats:
        return extensions_with_oracles(self.arrays, self._oracles(), np.array(x))

    def _oracles(self) -> dict[int, Oracle]:
        """Wrap the functions of the oracle edges, each with an empty cache, keyed by the edge's position."""
        edges = self._data.submodular_edges.items()
        return {e: Oracle(edge.vertices, edge.function) for e, edge in edges if isinstance(edge, OracleEdge)}

    @cached_property
    def _merged(self) -> MergedEdges:
        return merge(self.arrays)

    @cached_property
    def _degrees(self) -> Floats:
        return checks.read_only(degrees(self.arrays))

    @cached_property
    def _volume(self) -> float:
        return float(self._degrees.sum())

    @cached_property
    def _max_edge_size(self) -> int:
        return int(np.diff(self.arrays.starts).max(initial=0))

    @cached_property
    def _pins(self) -> pd.MultiIndex:
        """The edge and the vertex of each pin. pandas would copy codes that are wider than it needs."""
        edges = np.arange(self.n_edges, dtype=np.min_scalar_type(-self.n_edges - 1))
        is_uniform = self.n_pins == self._max_edge_size * self.n_edges
        owners = edges.repeat(self._max_edge_size if is_uniform else np.diff(self.arrays.starts))
        levels, codes = [self.edge_ids, self.vertices], [owners, self.arrays.pins.view(np.int32)]
        return pd.MultiIndex(levels, codes, names=["edge", "vertex"], verify_integrity=False)

    @cached_property
    def _incidence(self) -> Incidence:
        return incidence(self.arrays)

    def _select(self, indices: Indices, weights: Floats) -> "Hypergraph":
        """The edges at these positions, with their ids and new weights, on the same vertices."""
        original = self._data.submodular_edges
        submodular_edges = (
            {new: original[e] for new, e in enumerate(indices.tolist()) if e in original} if original else {}
        )
        arrays = take(self.arrays, indices, np.array(weights))
        return self._of(
            HypergraphData(arrays, self.vertices, self.edge_ids[indices], self.directed, submodular_edges)
        )

    def _series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, self.vertices, name=name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Hypergraph is immutable; make a new one")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a Hypergraph is immutable; make a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._data,)

    def __repr__(self) -> str:
        edges = "arcs" if self.directed else "edges"
        return f"Hypergraph({self.n_vertices:,} vertices, {self.n_edges:,} {edges}, {self.n_pins:,} pins)"

    def _repr_html_(self) -> str:
        return html_table(repr(self), {"degrees": self.degrees, "weights": self.weights})


class HoldsHypergraph(Protocol):
    """A result with a hypergraph, such as a `Sparsifier`."""

    @property
    def hypergraph(self) -> Hypergraph: ...


HypergraphLike: TypeAlias = Hypergraph | HoldsHypergraph | ForeignGraph


def as_hypergraph(H: Any, name: str = "H") -> Hypergraph:
    """Take a `Hypergraph` or a result that holds one, an xgi hypergraph or a networkx graph."""
    H = getattr(H, "hypergraph", H) if isinstance(H, Result) else H
    if isinstance(H, Hypergraph):
        return H
    if is_from(H, "networkx", "Graph"):
        return Hypergraph.from_networkx(H)
    if is_from(H, "xgi", "Hypergraph", "DiHypergraph"):
        return Hypergraph.from_xgi(H)
    raise TypeError(
        f"{name} must be a Hypergraph, an xgi hypergraph or a networkx graph; got {type(H).__name__}. "
        "For a list of edges, use Hypergraph.from_edges"
    )


publish(globals())
