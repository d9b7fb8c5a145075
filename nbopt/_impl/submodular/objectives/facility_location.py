"""Facility location: each client is served by the chosen item that is most similar to it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import nbopt
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.typing import Labelled, MatrixLike
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import (
    csr_arrays,
    dense_rows,
    is_csr,
    is_vector,
    kept_matrix,
    nonnegative_vector,
    sparse_rows,
)
from nbopt._types import Array, Floats, Indices


@nbopt.objective
class Assignment(NamedTuple):
    """Each client's two largest similarities to chosen items, and the item with the larger."""

    best: Floats
    second: Floats
    best_item: Indices
    chosen: Array

    def insert(self, client: int, e: int, value: float) -> None:
        best = self.best[client]
        self.best_item[client] = e if value > best else self.best_item[client]
        self.second[client] = max(self.second[client], min(value, best))
        self.best[client] = max(value, best)

    def enlist(self, e: int, is_chosen: bool) -> int:
        """Add or drop an item, where `chosen` is a list whose last entry counts them. Return that count."""
        chosen, count = self.chosen, self.chosen[-1]
        if is_chosen:
            chosen[count], chosen[-1] = e, count + 1
        else:
            for position in range(count):
                chosen[position] = chosen[count - 1] if chosen[position] == e else chosen[position]
            chosen[-1] = count - 1
        return chosen[-1]

    def overlap(self, client: int, value: float, out: Floats) -> float:
        """Return the gain at this client of a new item with the similarity `value`.

        It also adds to `out`, at the client's best item, how much more the new item would gain without that
        one.
        """
        if value <= self.second[client]:
            return 0.0
        out[self.best_item[client]] += min(value, self.best[client]) - self.second[client]
        return max(value - self.best[client], 0.0)


@nbopt.objective
class FacilityLocation(NamedTuple):
    """The objective that :func:`facility_location` and :func:`exemplars` build from dense input."""

    similarity: Floats
    row_sums: Floats

    def size(self) -> int:
        return len(self.similarity)

    def start(self) -> Assignment:
        n, m = self.similarity.shape
        return Assignment(np.zeros(m), np.zeros(m), np.zeros(m, np.int64), np.zeros(n + 1, np.int64))

    def gain(self, state: Assignment, e: int, old: int, new: int) -> float:
        if (old > 0) == (new > 0):
            return 0.0
        if state.chosen[-1] == 0:
            return self.row_sums[e]
        row, baseline, total = self.similarity[e], state.second if old else state.best, 0.0
        for client in range(len(row)):
            margin = row[client] - baseline[client]
            total += margin if margin > 0 else 0.0
        return -total if old else total

    def move(self, state: Assignment, e: int, old: int, new: int) -> None:
        row = self.similarity[e]
        if old == 0:
            state.enlist(e, old == 0)
            for client in range(len(row)):
                state.insert(client, e, row[client])
        elif new == 0:
            count = state.enlist(e, old == 0)
            for client in range(len(row)):
                if row[client] >= state.second[client] and row[client] > 0:
                    state.best[client] = state.second[client] = 0.0
                    for other in state.chosen[:count]:
                        state.insert(client, other, self.similarity[other, client])

    def overlaps(self, state: Assignment, e: int, out: Floats) -> float:
        row, gain = self.similarity[e], 0.0
        for client in range(len(row)):
            gain += state.overlap(client, row[client], out)
        return gain

    def is_consistent(self, trusted: bool) -> bool:
        if self.similarity.ndim != 2 or not is_vector(self.row_sums, self.size()):
            return False
        # A full pass would cost as much as greedy's first round, so a trusted matrix is only sampled.
        rows = slice(None, None, -(-self.size() // 4) if trusted else 1)
        return (
            np.allclose(self.similarity[rows].sum(axis=1), self.row_sums[rows], atol=0)
            and self.similarity[rows].min() >= 0
        )

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


@nbopt.objective
class SparseFacilityLocation(NamedTuple):
    """The objective that :func:`facility_location` and :func:`exemplars` build from sparse similarities."""

    starts: Indices
    clients: Array
    values: Floats
    client_starts: Indices
    client_items: Array
    client_values: Floats
    is_truncated: bool = False  # whether each point of `exemplars` keeps only some neighbours

    def size(self) -> int:
        return len(self.starts) - 1

    def start(self) -> Assignment:
        m = len(self.client_starts) - 1
        return Assignment(np.zeros(m), np.zeros(m), np.zeros(m, np.int64), np.zeros(self.size(), np.bool_))

    def gain(self, state: Assignment, e: int, old: int, new: int) -> float:
        if (old > 0) == (new > 0):
            return 0.0
        baseline, total = state.second if old else state.best, 0.0
        for entry in range(self.starts[e], self.starts[e + 1]):
            total += max(self.values[entry] - baseline[self.clients[entry]], 0.0)
        return -total if old else total

    def move(self, state: Assignment, e: int, old: int, new: int) -> None:
        state.chosen[e] = new > 0
        for entry in range(self.starts[e], self.starts[e + 1]):
            client = self.clients[entry]
            if old == 0:
                state.insert(client, e, self.values[entry])
            elif new == 0 and self.values[entry] >= state.second[client]:
                state.best[client] = state.second[client] = 0.0
                for other in range(self.client_starts[client], self.client_starts[client + 1]):
                    if state.chosen[self.client_items[other]]:
                        state.insert(client, self.client_items[other], self.client_values[other])

    def overlaps(self, state: Assignment, e: int, out: Floats) -> float:
        gain = 0.0
        for entry in range(self.starts[e], self.starts[e + 1]):
            gain += state.overlap(self.clients[entry], self.values[entry], out)
        return gain

    def is_consistent(self, trusted: bool) -> bool:
        n, m = self.size(), len(self.client_starts) - 1
        return (
            is_csr(self.starts, self.clients, n, m)
            and is_csr(self.client_starts, self.client_items, m, n)
            and self.values.shape == self.client_values.shape == self.clients.shape == self.client_items.shape
            and (
                trusted
                or (
                    self.values.min(initial=0) >= 0
                    and np.isclose(self.values.sum(), self.client_values.sum(), atol=0)
                )
            )
        )

    def properties(self) -> set[str]:
        return {"monotone", "dr"}


def facility_location(
    similarity: MatrixLike, *, caps: Labelled | None = None, given: Labelled | None = None
) -> FacilityLocation | SparseFacilityLocation:
    """Build the sum, over the clients, of the largest similarity to a chosen item.

    It is monotone and DR-submodular. An item counts as chosen at any level above 0. A gain takes one pass
    over the item's row.

    Parameters
    ----------
    similarity : array-like or sparse matrix of shape (n_items, n_clients)
        How well each item serves each client, which must not be negative. For distances, pass
        ``distances.max() - distances``. A C-ordered float64 array is held without a copy, so do not change it
        while the objective is in use.
    caps : array-like of shape (n_clients,), optional
        The most that each client can be worth. For a targeted choice, pass each client's largest similarity
        to the targets.
    given : array-like of shape (n_clients,), optional
        What each client has already, so that only the excess counts. For a conditional choice, pass each
        client's largest similarity to the items that you hold, or wish to avoid. With both, a client is worth
        ``max(min(similarity, cap) - given, 0)``. Either makes one copy of the matrix.

    Returns
    -------
    FacilityLocation or SparseFacilityLocation

    See Also
    --------
    exemplars : The same from points, for any number of them.
    nbopt.curvature.maximize : Choose the items.

    Examples
    --------
    >>> from nbopt.objectives import facility_location, value
    >>> value(facility_location([[3, 1, 0], [0, 2, 2]]), [1, 1])
    7.0
    >>> value(facility_location([[3, 1, 0], [0, 2, 2]], caps=[2, 2, 0], given=[1, 0, 0]), [1, 1])
    3.0
    """
    is_sparse, items = sparse.issparse(similarity), Axis.of(similarity, 0)
    if caps is None and given is None and not is_sparse:
        return from_dense(similarity, items)
    matrix = sparse_rows(similarity, "similarity") if is_sparse else kept_matrix(similarity, "similarity")
    clients, m = Axis.of(similarity, 1), matrix.shape[1]
    most = np.full(m, np.inf) if caps is None else nonnegative_vector(caps, "caps", clients, m)
    least = np.zeros(m) if given is None else nonnegative_vector(given, "given", clients, m)
    if sparse.issparse(matrix):
        matrix.data = (np.minimum(matrix.data, most[matrix.indices]) - least[matrix.indices]).clip(0)
        matrix.eliminate_zeros()
        return from_rows(matrix, items)
    require_memory(8 * matrix.size, "A copy of similarity", "Use sparse similarities.")
    useful = np.flatnonzero(most > least) if (most > least).any() else np.arange(1)
    most, least, excess = np.maximum(most, least)[useful], least[useful], np.empty((len(matrix), len(useful)))
    for start in range(0, len(matrix), 16):  # in pieces that stay in the cache
        piece, rows = excess[start : start + 16], matrix[start : start + 16]
        np.minimum(rows if len(useful) == m else rows[:, useful], most, out=piece)
        np.maximum(piece, least, out=piece)
        piece -= least
    return from_dense(excess, items)


def from_dense(similarity: Any, items: Axis | None = None) -> FacilityLocation:
    return mark_checked(FacilityLocation(*dense_rows(similarity, "similarity")), items)


def from_rows(rows: Any, items: Axis | None = None) -> SparseFacilityLocation:
    return mark_checked(SparseFacilityLocation(*csr_arrays(rows), *csr_arrays(rows.T.tocsr())), items)
