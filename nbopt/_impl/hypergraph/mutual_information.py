"""The mutual information between the two sides of a cut."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from nbopt._core import checks
from nbopt._core.foreign import is_pandas
from nbopt._core.frames import as_pandas
from nbopt._core.lazy import require_in_memory
from nbopt._impl.hypergraph.edges import OracleEdge, distinct_vertices
from nbopt._types import Array


def mutual_information_edge(
    vertices: Iterable[Hashable], *, covariance: ArrayLike | None = None, samples: ArrayLike | None = None
) -> OracleEdge:
    """Return an edge that costs the mutual information between the two sides of a cut, in nats.

    Each vertex is a random variable. The cost is submodular, symmetric, and zero exactly where the two
    sides are independent. One value takes two Cholesky factorizations, or a pass over the samples.

    Parameters
    ----------
    vertices : sequence of r distinct ids
        The names of the random variables, in the order of the columns of `covariance` or `samples`.
    covariance : array-like of shape (r, r), optional
        The positive definite covariance of variables that are jointly Gaussian.
    samples : array-like of shape (n_samples, r), optional
        Discrete values, whose frequencies are the joint distribution. Give this or `covariance`. A data
        frame whose columns include all of `vertices` is matched by name, and anything else by position.

    Returns
    -------
    OracleEdge
        For :meth:`Hypergraph.from_edges`.

    See Also
    --------
    OracleEdge : An edge with any submodular cost.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph, mutual_information_edge
    >>> coins = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]
    >>> H = Hypergraph.from_edges([mutual_information_edge(["a", "copy", "other"], samples=coins)])
    >>> round(H.cut(["a"]), 4), H.cut(["other"])
    (0.6931, 0.0)
    """
    ids = distinct_vertices(vertices)
    if (covariance is None) == (samples is None):
        raise ValueError("give either covariance or samples")
    given = as_pandas(samples if covariance is None else covariance)
    if covariance is not None and given is not covariance and len(given) == given.shape[-1]:
        given = given.set_axis(given.axes[-1])  # its rows have no labels of their own
    if is_pandas(given) and given.ndim == 2 and all(each in given.columns for each in ids):
        given = given[list(ids)] if covariance is None else given.loc[list(ids), list(ids)]
    return OracleEdge(
        ids, (_DiscreteInformation if covariance is None else _GaussianInformation)(given, len(ids))
    )


class _MutualInformation:
    """The set function ``I(S) = H(S) + H(rest) - H(all)``, for a subclass's entropy H."""

    joint_entropy: float

    def entropy(self, mask: Array) -> float:
        raise NotImplementedError

    def __call__(self, mask: Array) -> float:
        if mask.all() or not mask.any():
            return 0.0
        information = self.entropy(mask) + self.entropy(~mask) - self.joint_entropy
        # A value within rounding error of 0 means that the two sides are independent.
        return information if information > 1e-13 * (1 + abs(self.joint_entropy)) else 0.0


class _GaussianInformation(_MutualInformation):
    def __init__(self, covariance: Any, size: int) -> None:
        matrix = checks.real_array(covariance, "covariance", shape=(size, size))
        if (matrix.diagonal() <= 0).any():
            raise ValueError("covariance must be positive definite; a variance is not positive")
        deviations = np.sqrt(matrix.diagonal())
        matrix = matrix / deviations / deviations[:, None]
        if np.abs(matrix - matrix.T).max() > 1e-6:
            raise ValueError("covariance must be symmetric")
        self.correlation = (matrix + matrix.T) / 2
        if np.linalg.eigvalsh(self.correlation)[0] < 1e-12:
            raise ValueError("covariance must be positive definite, or the information is infinite")
        self.joint_entropy = self.entropy(np.ones(size, bool))

    def entropy(self, mask: Array) -> float:
        """Return ``log det(correlation[S, S]) / 2``. The entropy's other terms cancel in I(S)."""
        factor, _ = lapack.dpotrf(self.correlation[mask][:, mask], clean=False)
        return float(np.log(factor.diagonal()).sum())


class _DiscreteInformation(_MutualInformation):
    def __init__(self, samples: Any, size: int) -> None:
        require_in_memory(samples, "samples")
        table = np.asarray(samples, object)
        checks.require_shape(table, "samples", (None, size))
        if table.size == 0 or pd.isna(table).any() or (table == np.inf).any():
            raise ValueError("samples must have rows, and no missing or infinite value")
        rows, self.counts = np.unique(
            [pd.factorize(column)[0] for column in table.T], axis=1, return_counts=True
        )
        self.columns, self.n_values = rows, rows.max(axis=1) + 1
        self.joint_entropy = self.entropy(np.ones(size, bool))

    def entropy(self, mask: Array) -> float:
        cells, n_cells = np.zeros(len(self.counts), np.int64), 1
        for column, n_values in zip(self.columns[mask], self.n_values[mask].tolist(), strict=True):
            if n_cells * n_values >= 2**63:
                cells, n_cells = pd.factorize(cells)[0], len(cells)
            cells, n_cells = cells * n_values + column, n_cells * n_values
        frequencies = np.bincount(pd.factorize(cells)[0], self.counts) / self.counts.sum()
        return float(-frequencies @ np.log(frequencies))
