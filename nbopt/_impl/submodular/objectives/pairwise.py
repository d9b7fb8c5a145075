"""Objectives with a term for each pair of items: quadratics, revenue and cuts."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import nbopt
from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.typing import MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import (
    csr_arrays,
    is_csr,
    is_vector,
    off_diagonal,
    square_rows,
)
from nbopt._impl.submodular.point_kernels import RELATIVE_NOISE
from nbopt._types import Array, Floats, Indices


@nbopt.objective
class Quadratic(NamedTuple):
    """The objective that :func:`quadratic` builds."""

    linear: Floats
    diagonal: Floats
    starts: Indices
    neighbours: Array
    weights: Floats

    def size(self) -> int:
        return len(self.linear)

    def start(self) -> Floats:
        return self.linear.copy()  # each item's slope at 0, given the others

    def gain(self, slopes: Floats, e: int, old: float, new: float) -> float:
        return (new - old) * (slopes[e] + self.diagonal[e] * (old + new) / 2)

    def move(self, slopes: Floats, e: int, old: float, new: float) -> None:
        for entry in range(self.starts[e], self.starts[e + 1]):
            slopes[self.neighbours[entry]] += (new - old) * self.weights[entry]

    def is_consistent(self, trusted: bool) -> bool:
        n = self.size()
        return (
            is_vector(self.linear, n)
            and is_vector(self.diagonal, n)
            and is_csr(self.starts, self.neighbours, n, n)
            and is_vector(self.weights, len(self.neighbours))
        )

    def properties(self) -> set[str]:
        submodular = self.weights.max(initial=0) <= 0
        holds = {
            "submodular": submodular,
            "dr": submodular and self.diagonal.max() <= 0,
            "convex": submodular and self.diagonal.min() >= 0,
            "monotone": min(part.min(initial=0) for part in (self.linear, self.diagonal, self.weights)) >= 0,
        }
        return {name for name in holds if holds[name]}


@nbopt.objective
class Revenue(NamedTuple):
    """The objective that :func:`revenue` builds."""

    out_weights: Floats
    starts: Indices
    neighbours: Array
    weights: Floats  # of the arcs both ways
    log_q: float  # log(1 - p)

    def size(self) -> int:
        return len(self.out_weights)

    def start(self) -> Floats:
        return self.out_weights.copy()  # the slope in each person's probability of being an advocate

    def probability_change(self, old: int, new: int) -> float:
        """The change in the chance of being an advocate, without cancellation."""
        size = -math.expm1(abs(new - old) * self.log_q) * math.exp(min(old, new) * self.log_q)
        return size if new > old else -size

    def gain(self, slopes: Floats, e: int, old: int, new: int) -> float:
        return slopes[e] * self.probability_change(old, new)

    def move(self, slopes: Floats, e: int, old: int, new: int) -> None:
        change = self.probability_change(old, new)
        for entry in range(self.starts[e], self.starts[e + 1]):
            slopes[self.neighbours[entry]] -= change * self.weights[entry]

    def is_consistent(self, trusted: bool) -> bool:
        n = self.size()
        return (
            self.log_q <= 0
            and is_vector(self.out_weights, n)
            and is_csr(self.starts, self.neighbours, n, n)
            and is_vector(self.weights, len(self.neighbours), at_least=0)
        )

    def properties(self) -> set[str]:
        return {"submodular", "corner"}


@nbopt.objective
class KCut(NamedTuple):
    """The objective that :func:`k_cut` builds."""

    starts: Indices
    neighbours: Array
    weights: Floats

    def size(self) -> int:
        return len(self.starts) - 1

    def start(self) -> Indices:
        return np.zeros(self.size(), np.int64)

    def gain(self, labels: Indices, e: int, old: int, new: int) -> float:
        total = 0.0
        for entry in range(self.starts[e], self.starts[e + 1]):
            other = labels[self.neighbours[entry]]
            total += self.weights[entry] * (self.pair_value(new, other) - self.pair_value(old, other))
        return total

    def pair_value(self, label: int, other: int) -> float:
        return 0.0 if label == 0 else -0.5 if label == other else 0.5

    def label_gains(self, labels: Indices, e: int, old: int, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = 0.0
        degree = 0.0
        for entry in range(self.starts[e], self.starts[e + 1]):
            other, weight = labels[self.neighbours[entry]], self.weights[entry]
            out[max(other - 1, 0)] -= weight * (other > 0)
            degree += weight
        shift = -out[old - 1] if old else degree / 2
        for i in range(len(out)):
            out[i] += shift

    def move(self, labels: Indices, e: int, old: int, new: int) -> None:
        labels[e] = new

    def is_consistent(self, trusted: bool) -> bool:
        n = self.size()
        return is_csr(self.starts, self.neighbours, n, n) and is_vector(
            self.weights, len(self.neighbours), at_least=0
        )

    def properties(self) -> set[str]:
        return {"k-submodular"}


def quadratic(linear: ArrayLike, pairs: MatrixLike) -> Quadratic:
    """Build ``linear @ x + x @ pairs @ x / 2``.

    It is submodular if no entry off the diagonal is positive, and DR-submodular if none at all is. A gain
    takes O(1), and a move one pass over the item's nonzero pairs.

    Parameters
    ----------
    linear : array-like of shape (n,)
        The gradient at zero, such as each item's relevance.
    pairs : array-like, sparse matrix or networkx graph of shape (n, n)
        The Hessian, such as minus the redundancy of each pair. Only its symmetric part counts.

    Returns
    -------
    Quadratic

    See Also
    --------
    nbopt.lattice.maximize : Maximize it over counts or subsets.

    Examples
    --------
    >>> from nbopt.objectives import quadratic, value
    >>> value(quadratic([4, 3], [[-2, -1], [-1, 0]]), [2, 1])
    5.0
    """
    rows, items = square_rows(pairs, "pairs", signed=True)
    slopes = checks.real_array(items.align(linear, "linear"), "linear", shape=rows.shape[:1])
    return from_pairs(slopes.copy(), rows / 2 + rows.T / 2, items if items.library else Axis.of(linear, 0))


def from_pairs(linear: Floats, symmetric: Any, items: Axis | None = None) -> Quadratic:
    return mark_checked(Quadratic(linear, symmetric.diagonal(), *csr_arrays(off_diagonal(symmetric))), items)


def revenue(adjacency: MatrixLike, *, p: float) -> Revenue:
    """Build the expected revenue from word of mouth, when each unit spent on a person may make an advocate.

    With ``q = 1 - p`` it is the sum over arcs of ``w[i, j] * (1 - q**x[i]) * q**x[j]``: an arc earns its
    weight if i is an advocate and j is not. It is submodular but **not DR-submodular**, and along each axis
    it is largest at 0 or at the bound. A gain takes O(1), and a move one pass over the person's arcs.

    Parameters
    ----------
    adjacency : array-like, sparse matrix or networkx graph of shape (n, n)
        The weight of the arc from each row to each column, not negative. Loops are dropped.
    p : float
        The chance that one unit makes an advocate, above 0 and at most 1.

    Returns
    -------
    Revenue

    See Also
    --------
    nbopt.lattice.maximize : Choose how much to spend on each person.

    Examples
    --------
    >>> from nbopt.objectives import revenue, value
    >>> round(value(revenue([[0, 8], [0, 0]], p=0.5), [2, 1]), 12)
    3.0
    """
    p = checks.number(p, "p", above=0, at_most=1)
    rows, items = square_rows(adjacency, "adjacency")
    arcs = off_diagonal(rows)
    log_q = math.log1p(-p) if p < 1 else -1e3  # finite, since it is multiplied by 0
    return mark_checked(Revenue(arcs.sum(axis=1), *csr_arrays(arcs + arcs.T), log_q), items)


def k_cut(adjacency: MatrixLike) -> KCut:
    """Build the weight of the edges whose ends have different labels.

    An edge with one labelled end counts half, which makes the function k-submodular. It is not monotone. The
    gains of all labels take one pass over the vertex's edges.

    Parameters
    ----------
    adjacency : array-like, sparse matrix or networkx graph of shape (n, n)
        The edges' weights, which must be symmetric and not negative. Loops are dropped.

    Returns
    -------
    KCut

    See Also
    --------
    nbopt.ksubmodular.maximize : Choose the labels.

    Examples
    --------
    >>> from nbopt.objectives import k_cut, value
    >>> path = k_cut([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> value(path, [1, 2, 2]), value(path, [1, 2, 0])
    (1.0, 1.5)
    """
    rows, items = square_rows(adjacency, "adjacency")
    edges = off_diagonal(rows)
    if abs(edges - edges.T).max() > RELATIVE_NOISE * edges.max():
        raise ValueError("adjacency must be symmetric; to count each arc as an edge, add the transpose")
    return mark_checked(KCut(*csr_arrays(edges / 2 + edges.T / 2)), items)
