"""Laminar concave functions: concave in the counts of sets that are nested or disjoint."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import nbopt
from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.matrices import is_vector
from nbopt._impl.submodular.point_kernels import RELATIVE_NOISE
from nbopt._types import Floats, Indices


@nbopt.objective
class Laminar(NamedTuple):
    """The objective that :func:`laminar` builds."""

    linear: Floats
    smallest_sets: Indices  # each item's smallest set, or -1
    parents: Indices  # each set's next larger one, or -1
    starts: Indices  # of the sets' tables, each of which is constant beyond its end
    tables: Floats

    def size(self) -> int:
        return len(self.linear)

    def start(self) -> Indices:
        return np.zeros(len(self.parents), np.int64)

    def gain(self, counts: Indices, e: int, old: int, new: int) -> float:
        total, node, change = (new - old) * self.linear[e], self.smallest_sets[e], self.change(old, new)
        while node >= 0:
            here, last = self.starts[node] + counts[node], self.starts[node + 1] - 1
            total += self.tables[min(here + change, last)] - self.tables[min(here, last)]
            node = self.parents[node]
        return total

    def move(self, counts: Indices, e: int, old: int, new: int) -> None:
        node = self.smallest_sets[e]
        while node >= 0:
            counts[node] += self.change(old, new)
            node = self.parents[node]

    def change(self, old: int, new: int) -> int:
        """Counts beyond the tables make no difference, and could overflow."""
        return min(new, len(self.tables)) - min(old, len(self.tables))

    def is_consistent(self, trusted: bool) -> bool:
        n_sets, links = len(self.parents), np.r_[self.smallest_sets, self.parents]
        if not (
            is_vector(self.linear, len(self.smallest_sets))
            and links.dtype.kind == self.starts.dtype.kind == "i"
            and -1 <= links.min() <= links.max() < n_sets
            and is_vector(self.starts, n_sets + 1, at_least=0)
            and is_vector(self.tables, self.starts[-1])
            and (np.diff(self.starts) > 0).all()
        ):
            return False
        ancestors = np.append(self.parents, -1)  # by doubling, all reach -1 unless there is a cycle
        for _ in range(n_sets.bit_length()):
            ancestors = ancestors[ancestors]
        return (ancestors == -1).all()

    def properties(self) -> set[str]:
        return {"monotone", "dr"} if self.linear.min() >= 0 else {"dr"}


def laminar(
    sets: Collection[Collection[int]], values: Collection[ArrayLike], *, linear: ArrayLike | None = None
) -> Laminar:
    """Build ``linear @ x`` plus a concave function of the count in each of some nested or disjoint sets.

    It is DR-submodular and M-natural-concave, so greedy maximizes it exactly, and it can be the `concave`
    part in :func:`nbopt.curvature.maximize`. A gain visits the sets that hold the item.

    Parameters
    ----------
    sets : sequence of collections of int
        Positions of items. Any two sets must be disjoint, or one must hold the other.
    values : sequence of array-likes
        ``values[j][c]`` is the value of choosing c items from ``sets[j]``, for c from 0 up to at least the
        set's size. It starts at 0 and is concave. Beyond its end it stays constant, or keeps its final slope
        if that is negative.
    linear : array-like of shape (n_items,), optional
        The value of each item on its own. By default zeros, up to the last item of any set.

    Returns
    -------
    Laminar

    See Also
    --------
    nbopt.curvature.maximize : Takes this as an objective or as a concave part.

    Examples
    --------
    >>> from nbopt.objectives import laminar, value
    >>> departments = laminar([[0, 1], [0, 1, 2]], [[0, 5, 6], [0, 2, 4, 5]])
    >>> value(departments, [1, 1, 0]), value(departments, [1, 0, 1])
    (10.0, 9.0)
    """
    if not (hasattr(sets, "__len__") and hasattr(values, "__len__") and len(sets) == len(values)):
        raise ValueError("sets and values must be sequences of one length")
    weights = None if linear is None else checks.real_array(linear, "linear", shape=(None,))
    n = 2**31 if weights is None else len(weights)
    members = [checks.positions(each, f"sets[{j}]", n) for j, each in enumerate(sets)]
    tables = [_table(each, f"values[{j}]", len(members[j])) for j, each in enumerate(values)]
    if weights is None:
        if not any(map(len, members)):
            raise ValueError("sets hold no item; pass linear, to say how many items there are")
        n = 1 + max(int(each.max(initial=0)) for each in members)
        require_memory(100 * n, f"An objective of {n:,} items", "Number the items in sets from 0.")
        weights = np.zeros(n)
    return mark_checked(build_laminar(members, tables, weights), Axis.of(linear, 0))


def _table(values: Any, name: str, size: int) -> Floats:
    table = checks.real_array(values, name, shape=(None,))
    if len(table) <= size or table[0] != 0:
        raise ValueError(
            f"{name} must list the values of 0 to {size} items, and start at 0; got {table.tolist()[:8]}"
        )
    second_differences = np.diff(table, 2)
    if second_differences.max(initial=0) > RELATIVE_NOISE * np.abs(table).max():
        raise ValueError(
            f"{name} must be concave, but item number {second_differences.argmax() + 2} adds more than "
            "the one before"
        )
    return table


def build_laminar(sets: Sequence[Indices], tables: Sequence[Floats], linear: Floats) -> Laminar:
    """Arrange the sets as a forest.

    A table's negative final slope moves into the linear part, so that every table is non-decreasing.
    """
    linear, smallest_sets, parents = np.array(linear), np.full(len(linear), -1), np.full(len(sets), -1)
    nondecreasing = list(tables)
    for j in sorted(range(len(sets)), key=lambda j: -len(sets[j])):
        enclosing = smallest_sets[sets[j]]
        if len(enclosing) and (enclosing != enclosing[0]).any():
            crossed = min(set(enclosing.tolist()) - {-1}, key=lambda other: len(sets[other]))
            raise ValueError(f"sets must be nested or disjoint, but sets[{crossed}] and sets[{j}] cross")
        parents[j], smallest_sets[sets[j]] = enclosing.max(initial=-1), j
        final_slope = np.diff(tables[j][-2:]).min(initial=0)
        linear[sets[j]] += final_slope
        nondecreasing[j] = tables[j] - final_slope * np.arange(len(tables[j]))
    starts = np.cumsum([0, *map(len, nondecreasing)])
    return mark_checked(
        Laminar(linear, smallest_sets, parents, starts, np.concatenate([np.zeros(0), *nondecreasing]))
    )
