"""Hypergraph files: choosing the format, and what all formats share."""

import os
from typing import Any, Literal, TypeAlias

import pandas as pd

from nbopt._core import checks
from nbopt.hypergraph import Hypergraph, HypergraphLike, as_hypergraph
from nbopt.io import _edge_lists, _hif, _hmetis
from nbopt.io._rows import ContentError
from nbopt.io._text import plain_suffix, read_lines, write_lines

_Format: TypeAlias = Literal["hif", "hmetis", "edges", "arcs", "pairs"]
_FORMATS = ("hif", "hmetis", "edges", "arcs", "pairs")
_SUFFIXES = {".json": "hif", ".hif": "hif", ".hgr": "hmetis"}


def read_hypergraph(
    path: str | os.PathLike[str],
    *,
    format: _Format | None = None,
    directed: bool | None = None,
    text_ids: bool = False,
    encoding: str = "utf-8",
) -> Hypergraph:
    r"""Read a hypergraph's vertices, edges and edge weights, in time linear in the file.

    Parameters
    ----------
    path : str or path-like
        The file to read. It is decompressed if its name ends in ``.gz`` or ``.bz2``.
    format : {"hif", "hmetis", "edges", "arcs", "pairs"}, optional
        By default "hif" for ``.json`` and ``.hif``, and "hmetis" for ``.hgr``. The others have on each line
        a hyperedge; or tails, a tab and heads; or two vertices and perhaps a weight.
    directed : bool, optional
        For "pairs". By default they are directed, unless a comment at the top begins with "undirected".
    text_ids : bool, default=False
        For "edges", "arcs" and "pairs": whether ids stay strings even if they look like numbers.
    encoding : str, default="utf-8"
        A byte order mark is dropped, and any line ending will do.

    Returns
    -------
    Hypergraph

    Raises
    ------
    ValueError
        If the file breaks its format or is ambiguous. The message names the line or the record.

    See Also
    --------
    write_hypergraph : Write these formats.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from nbopt.io import read_hypergraph
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "teams.txt")
    ...     _ = path.write_text("ann, bo, cy\ncy, di\n")
    ...     read_hypergraph(path, format="edges").edges
    (('ann', 'bo', 'cy'), ('cy', 'di'))
    """
    format, text_ids = _chosen(format, path), checks.flag(text_ids, "text_ids")
    directed = None if directed is None else checks.flag(directed, "directed")
    if directed is not None and format != "pairs":
        raise ValueError(f'directed is for format="pairs"; a file in {format!r} settles that itself')
    if text_ids and format in ("hif", "hmetis"):
        raise ValueError(f"text_ids is for edge lists; a file in {format!r} settles the ids' type itself")
    lines = read_lines(path, encoding)
    try:
        if format in ("hif", "hmetis"):
            return Hypergraph._of((_hif if format == "hif" else _hmetis).parse(lines))
        return Hypergraph._of(_edge_lists.parse(lines, format, directed, text_ids))
    except ContentError as error:
        raise ValueError(f"{path}, {error}") from None


def write_hypergraph(
    H: HypergraphLike, path: str | os.PathLike[str], *, format: _Format | None = None, renumber: bool = False
) -> None:
    """Write a hypergraph so that :func:`read_hypergraph` gives the same edges, weights and vertices.

    The file is written beside `path` and then renamed, so a failure leaves an existing file whole. Only HIF
    stores the vertices' order and the edges' ids. Elsewhere edges are known by their positions, and edges
    named by strings are refused.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph to write, which must have only hyperedges or hyperarcs.
    path : str or path-like
        The file to write. It is compressed if its name ends in ``.gz`` or ``.bz2``.
    format : {"hif", "hmetis", "edges", "arcs", "pairs"}, optional
        As in :func:`read_hypergraph`.
    renumber : bool, default=False
        Whether to write positions in place of all ids: from 1 for hMETIS, and otherwise from 0.

    Raises
    ------
    ValueError
        If the format cannot hold something, such as a weight, a direction or an id. Nothing is written.

    See Also
    --------
    read_hypergraph : Read the file back.

    Examples
    --------
    >>> import tempfile
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.io import read_hypergraph, write_hypergraph
    >>> H = Hypergraph.from_arcs({"burn": (["C", "O2"], ["CO2"])}, weights=[2.5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_hypergraph(H, f"{folder}/fire.json.gz")
    ...     read_hypergraph(f"{folder}/fire.json.gz").cut(["C"])
    2.5
    """
    H, format = as_hypergraph(H), _chosen(format, path)
    if checks.flag(renumber, "renumber"):
        first = int(format == "hmetis")
        vertices, edge_ids = pd.RangeIndex(first, first + H.n_vertices), pd.RangeIndex(H.n_edges)
        H = Hypergraph._of(H._data._replace(vertices=vertices, edge_ids=edge_ids))
    try:
        if H._data.submodular_edges:
            raise ContentError("cardinality or oracle edges, nor can any other")
        if format != "hif" and H.edge_ids.dtype == object and any(isinstance(e, str) for e in H.edge_ids):
            raise ContentError('the names of edges. Pass renumber=True, or format="hif"')
        if format in ("hif", "hmetis"):
            lines = (_hif if format == "hif" else _hmetis).render(H)
        else:
            lines = _edge_lists.render(H, format)
    except ContentError as error:
        raise ValueError(f"the format {format!r} cannot hold {error}") from None
    write_lines(path, lines)


def _chosen(format: _Format | None, path: str | os.PathLike[str]) -> Any:
    suffix = plain_suffix(path)
    if format is None and suffix not in _SUFFIXES:
        raise ValueError(
            f'the name {path} does not tell its format. Pass format="edges" (a hyperedge a line), "arcs" '
            '(tails, a tab, heads), "pairs" (from, to and perhaps a weight), "hif" or "hmetis"'
        )
    return _SUFFIXES[suffix] if format is None else checks.option(format, "format", _FORMATS)
