"""The Hypergraph Interchange Format, which is JSON."""

import json
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nbopt._impl.hypergraph import ids
from nbopt._impl.hypergraph.arrays import heads_of, tails_of
from nbopt._impl.hypergraph.constructors import HypergraphData, assemble
from nbopt.hypergraph import Hypergraph
from nbopt.io._rows import weight
from nbopt.io._text import ContentError

Record = dict[str, Any]


def parse(lines: Iterable[str]) -> HypergraphData:
    text = "\n".join(lines)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise ContentError(f"line {line}: this is not JSON: {cause}") from None
    if not isinstance(document, dict) or "incidences" not in document:
        raise ContentError('line 1: HIF is a JSON object with "incidences", and this has none')
    incidences, nodes, edges = (_records(document, name) for name in ("incidences", "nodes", "edges"))
    directions = [record.get("direction") for record in incidences]
    for k, direction in enumerate(directions):
        if direction not in (None, "head", "tail"):
            raise ContentError(
                f'incidences[{k}]: "direction" must be "head" or "tail"; got {direction!r:.80}'
            )
    kind = document.get("network-type", "directed" if any(directions) else "undirected")
    if kind not in ("undirected", "directed", "asc"):
        raise ContentError(f'"network-type": expected "undirected", "directed" or "asc"; got {kind!r:.80}')
    pins, vertices = _numbered(_ids(incidences, "incidences", "node"), _ids(nodes, "nodes", "node"), "vertex")
    listed = _ids(edges, "edges", "edge")
    owners, edge_ids = _numbered(_ids(incidences, "incidences", "edge"), listed, "edge")
    if directed := kind == "directed":  # a pin without a direction has both
        is_tail, is_head = (
            np.array([each != other for each in directions], bool) for other in ("head", "tail")
        )
        owners = np.append(2 * owners[is_tail], 2 * owners[is_head] + 1)
        pins = np.append(pins[is_tail], pins[is_head])
    sizes = np.bincount(owners, minlength=len(edge_ids) * (1 + directed))
    pins = pins[np.argsort(owners, kind="stable")]
    return assemble(vertices, edge_ids, pins, sizes, _weights(edges, listed), directed=directed)


def _records(document: Record, name: str) -> list[Record]:
    records = document.get(name, [])
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ContentError(f'"{name}": expected a list of objects')
    return records


def _ids(records: list[Record], name: str, key: str) -> list[Any]:
    found = [record.get(key) for record in records]
    for k, value in enumerate(found):
        if type(value) is float and value.is_integer():  # JSON Schema counts 1.0 as an integer
            found[k] = int(value)
        elif type(value) not in (int, str):
            raise ContentError(f'{name}[{k}]: "{key}" must be a string or an integer; got {value!r:.80}')
    return found


def _numbered(used: list[Any], listed: list[Any], axis: str) -> tuple[Any, pd.Index]:
    """In the list's order if it is complete. Otherwise edges are as first seen, and vertices as ever."""
    order, seen = dict.fromkeys(listed), dict.fromkeys(used)
    if not seen.keys() <= order.keys():
        order = seen | order
        if axis == "vertex":
            order = dict.fromkeys(ids.number_vertices(order, None, axis)[1].tolist())
    index = ids.index_of(order, axis, axis)
    return ids.positions(index, used, axis), index


def _weights(edges: list[Record], names: list[Any]) -> dict[Any, float]:
    """An edge's weight may stand among its attributes, where xgi keeps it."""
    weights: dict[Any, float] = {}
    for k, (record, name) in enumerate(zip(edges, names, strict=True)):
        attributes = record["attrs"] if isinstance(record.get("attrs"), dict) else {}
        if (given := record.get("weight", attributes.get("weight"))) is not None:
            found = weight(given if type(given) in (int, float, str) else repr(given), f"edges[{k}]")
            if weights.setdefault(name, found) != found:
                raise ContentError(f"edges[{k}]: the edge {name!r} already has the weight {weights[name]:g}")
    return weights


def render(H: Hypergraph) -> list[str]:
    """A record a line."""
    vertices, edge_ids = H.vertices.tolist(), H.edge_ids.tolist()
    if all(isinstance(name, tuple) for name in edge_ids):  # made up from a networkx graph or a table
        edge_ids = list(range(H.n_edges))
    nodes, edges, arrays = list(map(_quoted, vertices)), list(map(_quoted, edge_ids)), H.arrays
    words, incidences = [nodes[pin] for pin in arrays.pins.tolist()], []
    tail, head = ', "direction": "tail"' * H.directed, ', "direction": "head"'
    for edge, tails, heads in zip(edges, tails_of(arrays, words), heads_of(arrays, words), strict=True):
        incidences += [f'{{"edge": {edge}, "node": {word}{tail}}}' for word in tails]
        if H.directed:
            incidences += [f'{{"edge": {edge}, "node": {word}{head}}}' for word in heads]
    lists = {
        "nodes": [f'{{"node": {node}}}' for node in nodes],
        "edges": [
            f'{{"edge": {edge}, "weight": {w!r}, "attrs": {{"weight": {w!r}}}}}'
            if w != 1
            else f'{{"edge": {edge}}}'
            for edge, w in zip(edges, H.weights.tolist(), strict=True)
        ],
        "incidences": incidences,
    }
    parts = [f'"{name}": [\n' + ",\n".join(records) + "\n]" for name, records in lists.items()]
    return [f'{{"network-type": "{"directed" if H.directed else "undirected"}",', ",\n".join(parts) + "}"]


def _quoted(name: Any) -> str:
    if isinstance(name, bool) or not isinstance(name, str | Integral):
        raise ContentError(f"the id {name!r}, which is not a string or an integer. Pass renumber=True")
    return json.dumps(name) if isinstance(name, str) else str(int(name))
