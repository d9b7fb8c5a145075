"""A graph's adjacency matrix in MatrixMarket, through SciPy."""

import io
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mminfo, mmread

from nbopt._impl.hypergraph.constructors import MAX_VERTICES, HypergraphData
from nbopt.io._rows import assemble_numbered, side_names
from nbopt.io._text import ContentError

BANNER = re.compile(r"\s*%+MatrixMarket", re.I)


def parse(lines: Iterable[str], directed: bool | None, weighted: bool) -> HypergraphData:
    """A matrix that is not square joins two sets of vertices, its rows and its columns."""
    text = io.BytesIO()
    text.writelines(f"{line}\n".encode() for line in lines)
    content = text.getvalue()
    try:
        n_rows, n_columns, n_entries, _, field, symmetry = mminfo(io.BytesIO(content))
        # SciPy allocates what the header claims, and a hypergraph has a limit of its own.
        if not 0 <= n_entries <= len(content) or not 0 < min(n_rows, n_columns) <= MAX_VERTICES:
            raise ValueError(f"the header claims {n_entries:,} entries in {n_rows:,} x {n_columns:,}")
        if symmetry != "general" and n_rows != n_columns:
            raise ValueError(f"a {symmetry} matrix must be square")
        matrix = sparse.coo_array(mmread(io.BytesIO(content)))
    except (ValueError, OverflowError, RuntimeError) as error:
        raise ContentError(f"as MatrixMarket: {error!s:.200}") from None
    two_sided = n_rows != n_columns
    directed = symmetry == "general" and not two_sided if directed is None else directed
    kept = (matrix.row >= matrix.col) | (directed or symmetry == "general")
    weights = matrix.data[kept] if weighted else None
    if weights is not None and (field == "complex" or not (np.isfinite(weights) & (weights >= 0)).all()):
        raise ContentError(
            "as MatrixMarket: a weight must be a finite number that is not negative. To ignore the matrix's "
            "values, pass columns=(0, 1)"
        )
    pins = np.column_stack([matrix.row[kept], matrix.col[kept] + np.int64(n_rows * two_sided)]).ravel()
    vertices: pd.Index = pd.RangeIndex(1, n_rows + 1, name="vertex")
    if two_sided:  # only the rows and columns in use are named, so that memory follows the file
        used, pins = np.unique(pins, return_inverse=True)
        left, right = used[used < n_rows] + 1, used[used >= n_rows] - n_rows + 1
        vertices = pd.Index(side_names(left, right), dtype=object, name="vertex")
    sizes = np.ones(len(pins), np.int64) if directed else np.full(len(pins) // 2, 2)
    return assemble_numbered(vertices, pins, sizes, weights, directed)
