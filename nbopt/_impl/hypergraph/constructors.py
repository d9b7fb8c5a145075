"""Converting users' collections and tables into the arrays and ids of a `Hypergraph`."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Set, Sized
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nbopt._core import checks
from nbopt._core.foreign import is_xarray
from nbopt._core.frames import as_pandas
from nbopt._core.labels import Axis
from nbopt._core.lazy import require_in_memory
from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.arrays import make_edges
from nbopt._impl.hypergraph.edge_kernels import CARDINALITY, ORACLE, Edges, canonicalize_pins
from nbopt._impl.hypergraph.edges import CardinalityEdge, OracleEdge
from nbopt._numeric.csr import starts_of
from nbopt._types import Indices

MAX_VERTICES = 2**31 - 1
SubmodularEdge = CardinalityEdge | OracleEdge


class HypergraphData(NamedTuple):
    """All that a `Hypergraph` holds. `submodular_edges` maps positions to cardinality and oracle edges."""

    arrays: Edges
    vertices: pd.Index
    edge_ids: pd.Index
    directed: bool
    submodular_edges: dict[int, SubmodularEdge]


def assemble(
    vertices: pd.Index,
    edge_ids: pd.Index,
    pins: Indices,
    sizes: Indices,
    weights: Any,
    *,
    directed: bool = False,
    submodular_edges: dict[int, SubmodularEdge] | None = None,
) -> HypergraphData:
    """Build a hypergraph from `pins`, the vertex positions of all edges, concatenated.

    `sizes` has the length of each edge or, if `directed`, the number of tails and then of heads of each arc.
    """
    if len(vertices) > MAX_VERTICES:
        raise ValueError(f"a hypergraph holds at most {MAX_VERTICES:,} vertices; got {len(vertices):,}")
    weights = ids.nonnegative_vector(edge_ids, 1.0 if weights is None else weights, "weights", default=1.0)
    kinds = np.zeros(len(edge_ids), np.int8)
    submodular_edges = submodular_edges or {}
    bounds = starts_of(sizes)
    for e, edge in submodular_edges.items():
        kinds[e] = ORACLE if isinstance(edge, OracleEdge) else CARDINALITY
    starts, splits = (bounds[::2].copy(), bounds[1::2].copy()) if directed else (bounds, bounds)
    *pointers, pins = canonicalize_pins(
        len(vertices), np.array(pins, np.int64), starts, splits, kinds, directed
    )
    starts = pointers[0]
    gains = np.zeros(starts[-1] if (kinds == CARDINALITY).any() else 0)
    for e, edge in submodular_edges.items():
        if isinstance(edge, CardinalityEdge):
            gains[starts[e] : starts[e + 1]] = np.diff(edge.values)
    arrays = make_edges(len(vertices), *pointers, pins[: starts[-1]], weights.copy(), kinds, gains)
    return HypergraphData(arrays, vertices, edge_ids, directed, submodular_edges)


def _holds_memberships(table: Any) -> bool:
    """Whether this is a frame with a column of edge ids, or a mapping of that column and one of vertices."""
    is_frame = isinstance(table, pd.DataFrame)
    if not (is_frame or (isinstance(table, Mapping) and len(table) == 2)):
        return False
    names = {re.sub(r"(s|[ _]?ids?)$", "", str(name).lower()) for name in table}
    return bool(names & {"edge", "hyperedge", "net"}) and (
        is_frame or bool(names & {"node", "vertex", "vertice"})
    )


def _with_ids(edges: Any, name: str) -> tuple[list[Any], pd.Index]:
    require_in_memory(edges, name)
    package = type(edges).__module__.partition(".")[0]
    # Their edge views are mappings to attributes, which would be misread as vertices.
    if package in ("networkx", "xgi", "scipy"):
        method = (
            "from_incidence or from_adjacency"
            if package == "scipy"
            else f"from_{package}, on the whole graph"
        )
        raise TypeError(f"{name} is an object of {package}; use Hypergraph.{method}")
    if _holds_memberships(edges := as_pandas(edges)):
        raise ValueError(
            f"{name} seems to have a row for each vertex of each edge; pass its two columns to "
            "Hypergraph.from_memberships"
        )
    if isinstance(edges, Mapping | pd.Series):
        members = list(edges.values() if isinstance(edges, Mapping) else edges)
        return members, ids.index_of(edges.keys(), name, "edge")
    if isinstance(edges, str | bytes) or not np.iterable(edges):
        raise TypeError(f"{name} must be a list, or a mapping from edge ids; got {type(edges).__name__}")
    members = list(np.asarray(edges) if getattr(edges, "ndim", 0) > 1 else edges)
    return members, pd.RangeIndex(len(members), name="edge")


def _flatten_pins(groups: list[Any], vertices: Any, name: str) -> tuple[pd.Index, Indices, Indices]:
    pins, index = ids.number_vertices(chain.from_iterable(groups), vertices, name)
    return index, pins, np.fromiter(map(len, groups), np.int64, len(groups))


def _holds_weights(edges: Any, groups: list[Any]) -> bool:
    """Whether this is a frame with a column of weights, or triples that end in their only float."""
    if isinstance(edges, pd.DataFrame) and any(str(name).lower() in ("weight", "weights") for name in edges):
        return True
    return bool(groups) and all(
        isinstance(group, list | tuple | np.ndarray)
        and len(group) == 3
        and [isinstance(entry, float) for entry in group] == [False, False, True]
        for group in groups
    )


def read_edges(edges: Any, weights: Any, vertices: Iterable[Any] | None) -> HypergraphData:
    edges = as_pandas(edges)
    groups, edge_ids = _with_ids(edges, "edges")
    if _holds_weights(edges, groups):
        raise ValueError("edges seems to hold weights beside the vertices; pass those apart, as weights=")
    submodular_edges = {}
    if not set(map(type, groups)) <= {list, tuple, set, frozenset}:
        for e, group in enumerate(groups):
            if isinstance(group, SubmodularEdge):
                submodular_edges[e], groups[e] = group, group.vertices
            elif isinstance(group, str | bytes) or not np.iterable(group):
                raise TypeError(f"each of the edges must be a collection of vertices; got {group!r}")
            else:
                groups[e] = ids.listed(group)
    index, pins, sizes = _flatten_pins(groups, vertices, "edges")
    return assemble(index, edge_ids, pins, sizes, weights, submodular_edges=submodular_edges)


def read_arcs(arcs: Any, weights: Any, vertices: Iterable[Any] | None) -> HypergraphData:
    pairs, edge_ids = _with_ids(arcs, "arcs")
    for pair in pairs:
        if isinstance(pair, str | bytes | Set | Mapping) or not isinstance(pair, Sized) or len(pair) != 2:
            raise TypeError(f"each of the arcs must be a pair (tails, heads); got {pair!r}")
    vertices = None if vertices is None else ids.index_of(vertices, "vertices", "vertex")
    known = set(vertices) if vertices is not None and vertices.dtype == object else set()

    def is_single_vertex(side: Any) -> bool:
        with contextlib.suppress(TypeError):
            return isinstance(side, str | bytes) or not np.iterable(side) or side in known
        return False

    groups = [
        side if type(side) is list else [side] if is_single_vertex(side) else ids.listed(side)
        for side in chain.from_iterable(pairs)
    ]
    index, pins, sizes = _flatten_pins(groups, vertices, "arcs")
    return assemble(index, edge_ids, pins, sizes, weights, directed=True)


def read_memberships(vertices: Any, edges: Any, weights: Any) -> HypergraphData:
    vertices, edges = _column(vertices, "vertices"), _column(edges, "edges")
    if len(vertices) != len(edges):
        raise ValueError(f"vertices and edges must be equally long; got {len(vertices):,} and {len(edges):,}")
    pins, index = ids.number_vertices(vertices, None, "vertices")
    owners, edge_ids = ids.number_edges(edges, "edges")
    by_row = isinstance(weights, Sized) and not isinstance(weights, Mapping) and len(weights) == len(pins)
    if by_row and (len(pins) > len(edge_ids)):
        given, weights = checks.real_array(weights, "weights", shape=(len(pins),)), np.empty(len(edge_ids))
        weights[owners] = given
        if len(differing := owners[weights[owners] != given]):
            raise ValueError(
                f"weights differ between the rows of the edge {edge_ids[differing].tolist()[0]!r}"
            )
    order = np.argsort(owners, kind="stable")
    return assemble(index, edge_ids, pins[order], np.bincount(owners), weights)


def _column(values: Any, name: str) -> Any:
    require_in_memory(values, name)
    values = values.to_numpy() if is_xarray(values) else as_pandas(values)
    if (
        isinstance(values, str | bytes | Set | Mapping)
        or not np.iterable(values)
        or getattr(values, "ndim", 1) != 1
    ):
        raise TypeError(
            f"{name} must be a column of ids, one for each membership; got {type(values).__name__}"
        )
    return values if isinstance(values, Sized) else list(values)


def _nonnegative_columns(matrix: Any, advice: str) -> sparse.csc_array:
    if not sparse.issparse(matrix):
        table = checks.real_array(matrix, "matrix", shape=(None, None), allow_empty=True)
    else:
        checks.require_shape(table := matrix, "matrix", (None, None))
        if table.dtype.kind == "c":
            raise TypeError("matrix must be real; got complex numbers")
    columns = sparse.csc_array(table, dtype=float, copy=True)
    columns.sum_duplicates()
    columns.eliminate_zeros()
    if not np.isfinite(columns.data).all() or (columns.data < 0).any():
        raise ValueError(f"matrix must be finite and not negative. {advice}")
    return columns


def read_adjacency(matrix: Any, directed: bool) -> HypergraphData:
    links = _nonnegative_columns(matrix, "Pass the edges' weights, and not a Laplacian").tocsr()
    if (n := links.shape[0]) != links.shape[1]:
        raise ValueError(
            f"matrix must be square; got shape {links.shape}. For vertices by edges, use from_incidence"
        )
    rows, columns = (
        ids.index_of(range(n) if (labels := Axis.of(matrix, k).index) is None else labels, "matrix", "vertex")
        for k in range(2)
    )
    if not rows.equals(columns) and (order := columns.get_indexer(rows)).min() >= 0:
        links = links[:, order].sorted_indices()
    elif rows.equals(pd.RangeIndex(n)):
        rows = columns
    elif not rows.equals(columns) and not columns.equals(pd.RangeIndex(n)):
        raise ValueError("matrix must have the same labels on its rows and its columns")
    if not directed:
        if (abs(links - links.T) > 1e-6 * links).nnz:
            raise ValueError("matrix is not symmetric. Pass directed=True, or add its transpose to it")
        links = sparse.triu(links)
    links = links.tocoo()
    pins, m = np.column_stack([links.row, links.col]).ravel(), links.nnz
    sizes = np.full(2 * m, 1) if directed else np.full(m, 2)
    return assemble(rows, pd.RangeIndex(m, name="edge"), pins, sizes, links.data, directed=directed)


def read_incidence(matrix: Any, weights: Any) -> HypergraphData:
    columns = _nonnegative_columns(matrix, "For directed edges, use from_arcs")
    vertices, edge_ids = (
        ids.index_of(range(n) if (labels := Axis.of(matrix, k).index) is None else labels, "matrix", axis)
        for k, (n, axis) in enumerate(zip(columns.shape, ("vertex", "edge"), strict=True))
    )
    return assemble(vertices, edge_ids, columns.indices, np.diff(columns.indptr), weights)


def read_table(frame: Any) -> HypergraphData:
    require_in_memory(frame, "frame")
    frame = as_pandas(frame)
    if not isinstance(frame, pd.DataFrame | Mapping) and np.ndim(np.asarray(frame, object)) != 2:
        raise ValueError("frame must be a table, with a row for each vertex")
    frame = frame.to_pandas() if is_xarray(frame) else pd.DataFrame(frame)
    ids.index_of(frame.columns, "frame, among its columns,", "")
    names, pins, sizes = [], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for name, column in frame.items():
        try:
            codes, values = pd.factorize(column)
        except TypeError as error:
            raise TypeError(
                f"frame must hold categories, and its column {name!r} does not: {error}"
            ) from None
        names += [(name, value) for value in values.tolist()]
        pins.append(np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :])
        sizes.append(np.bincount(codes[codes >= 0]))
    vertices = ids.index_of(frame.index, "frame, in its index,", "vertex")
    return assemble(
        vertices, ids.index_of(names, "frame", "edge"), np.concatenate(pins), np.concatenate(sizes), None
    )
