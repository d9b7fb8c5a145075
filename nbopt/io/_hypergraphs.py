"""Hypergraph files: choosing the format, and what all formats share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import Any, Literal, TypeAlias

import pandas as pd

from nbopt._core import checks
from nbopt.hypergraph import Hypergraph, HypergraphLike, as_hypergraph
from nbopt.io import _edge_lists, _hif, _hmetis, _matrix_market
from nbopt.io._edge_lists import ListOptions
from nbopt.io._text import ContentError, comment_option, open_lines, plain_suffix, write_lines

_Format: TypeAlias = Literal["hif", "hmetis", "edges", "arcs", "pairs"]
_FORMATS = ("hif", "hmetis", "edges", "arcs", "pairs")
_SUFFIXES = {".json": "hif", ".hif": "hif", ".hgr": "hmetis"}
_BYTES_PER_WORD = {"hif": 50, "hmetis": 40, "edges": 45, "arcs": 50, "pairs": 80}


def read_hypergraph(
    path: str | os.PathLike[str],
    *,
    format: _Format | None = None,
    directed: bool | None = None,
    text_ids: bool = False,
    delimiter: str | None = None,
    columns: Sequence[str | int | None] | None = None,
    comment: str | None = "auto",
    encoding: str = "utf-8",
) -> Hypergraph:
    r"""Read a hypergraph's vertices, edges and edge weights, in time linear in the file.

    Parameters
    ----------
    path : str or path-like
        The file to read. It is decompressed if its name ends in ``.gz`` or ``.bz2``.
    format : {"hif", "hmetis", "edges", "arcs", "pairs"}, optional
        By default "hif" for ``.json`` and ``.hif``, "hmetis" for ``.hgr`` and "pairs" for ``.mtx``. The
        last three have on each line a hyperedge; or tails, a tab and heads; or two vertices and perhaps a
        weight. "pairs" includes the files of SNAP, KONECT and Gephi, and MatrixMarket.
    directed : bool, optional
        For "pairs". By default they are directed, unless the file says that they are not.
    text_ids : bool, default=False
        For "edges", "arcs" and "pairs": whether ids stay strings even if they look like numbers.
    delimiter : str, optional
        For those formats: the character between two fields, where ``" "`` is any run of blanks. By default it
        is the tab, the semicolon or the comma, whichever parts most lines, and otherwise blanks.
    columns : sequence of str or int, optional
        For "pairs": the source, the target and perhaps the weight, by their names in the heading or their
        places from 0. By default the heading says which they are, and without one they come in that order.
    comment : str or None, default="auto"
        For those formats: the prefix of the lines to skip, or ``None`` if there are none. "auto" skips the
        lines that start with ``#`` or ``%``, unless they may be edges, as ``#vote,ann`` may.
    encoding : str, default="utf-8"
        A byte order mark is dropped, and any line ending will do.

    Returns
    -------
    Hypergraph

    Raises
    ------
    ValueError
        If the file breaks its format, is ambiguous or cannot fit in memory. The message names the line or the
        record, and the argument that settles an ambiguity.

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
    format = "pairs" if format is None and plain_suffix(path) == ".mtx" else _chosen(format, path)
    options = ListOptions(
        None if directed is None else checks.flag(directed, "directed"),
        checks.flag(text_ids, "text_ids"),
        _checked_delimiter(delimiter),
        _checked_columns(columns),
        comment_option(comment),
    )
    for name, value in options._asdict().items():
        takers = ("pairs",) if name in ("directed", "columns") else ("edges", "arcs", "pairs")
        if value != ListOptions._field_defaults[name] and format not in takers:
            raise ValueError(f"{name} is for the formats {takers}; a file in {format!r} settles that itself")
    with open_lines(path, encoding, _BYTES_PER_WORD[format]) as lines:
        first = next(lines)
        lines = chain([first], lines)
        if _matrix_market.BANNER.match(first):
            if format != "pairs":
                raise ContentError('line 1: this is MatrixMarket. Pass format="pairs"')
            weighted = options.columns is None or len(options.columns) == 3
            return Hypergraph._of(_matrix_market.parse(lines, options.directed, weighted))
        if format in ("hif", "hmetis"):
            return Hypergraph._of((_hif if format == "hif" else _hmetis).parse(lines))
        return Hypergraph._of(_edge_lists.parse(lines, format, options))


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


def _checked_delimiter(delimiter: object) -> str | None:
    if (
        delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1)
    ) or delimiter == '"':
        raise ValueError(f'delimiter must be one character, such as "," or "\\t"; got {delimiter!r}')
    return delimiter


def _checked_columns(columns: Any) -> list[str | int] | None:
    if columns is None:
        return None
    listed = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str | Mapping) else []
    listed = listed[:2] if listed[2:] == [None] else listed
    valid = [
        each for each in listed if isinstance(each, str) or (isinstance(each, Integral) and int(each) >= 0)
    ]
    if len(listed) not in (2, 3) or len(set(valid)) < len(listed):
        raise ValueError(
            "columns must give the source, the target and perhaps the weight, as distinct names or places "
            f"from 0; got {columns!r}"
        )
    return [each if isinstance(each, str) else int(each) for each in valid]


def _chosen(format: _Format | None, path: str | os.PathLike[str]) -> Any:
    suffix = plain_suffix(path)
    if format is None and suffix not in _SUFFIXES:
        raise ValueError(
            f'the name {path} does not tell its format. Pass format="edges" (a hyperedge a line), "arcs" '
            '(tails, a tab, heads), "pairs" (from, to and perhaps a weight), "hif" or "hmetis"'
        )
    return _SUFFIXES[suffix] if format is None else checks.option(format, "format", _FORMATS)
