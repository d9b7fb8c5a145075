"""Splitting an objective f into an M-natural-concave part h and a monotone submodular rest g."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from nbopt._core.memory import require_memory
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.objectives.coverage import Coverage
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    from_dense,
    from_rows,
)
from nbopt._impl.submodular.objectives.laminar import Laminar, build_laminar
from nbopt._impl.submodular.objectives.pairwise import Quadratic, from_pairs
from nbopt._impl.submodular.point import Point
from nbopt._types import Floats, Indices

DECOMPOSITIONS = ("linear", "coverage", "facility-location", "hessian")
MAX_HESSIAN_ITEMS = 5000
_FACILITY_LOCATIONS = (FacilityLocation, SparseFacilityLocation)
_COVERED = np.array([0.0, 1.0])


class Decomposition(NamedTuple):
    """``f = g + h``, where h is `concave` and g is `submodular` minus the quadratic `correction`, if any.

    If `submodular` is ``None``, g is known only as ``f - h``.
    """

    concave: Any
    submodular: Any = None
    correction: Quadratic | None = None


def linear_function(slopes: Floats) -> Quadratic:
    return from_pairs(slopes, sparse.csr_array((len(slopes), len(slopes))))


def full_point(objective: Any) -> Point:
    point = Point(objective)
    point.move(np.arange(len(point.x)))
    return point


def last_gains(objective: Any) -> Floats:
    """What each item adds to all the others."""
    return -full_point(objective).gains(np.arange(objective.size()), 0)


def extract(objective: Any, kind: str | None) -> Decomposition:
    n = objective.size()
    applicable = {
        "coverage": isinstance(objective, Coverage),
        "facility-location": isinstance(objective, _FACILITY_LOCATIONS),
        "hessian": isinstance(objective, Quadratic) and n <= MAX_HESSIAN_ITEMS,
        "linear": True,
    }
    if kind is None and isinstance(objective, Laminar):
        return Decomposition(objective, linear_function(np.zeros(n)))
    kind = kind or next(name for name in applicable if applicable[name])
    if kind == "hessian":
        return _decompose_by_hessian(objective)
    if not applicable[kind]:
        raise ValueError(f'concave="{kind}" is only for the objective that {kind.replace("-", "_")} builds')
    if kind == "linear":
        slopes = last_gains(objective)
        return Decomposition(build_laminar([], [], slopes), objective, linear_function(slopes))
    return _decompose_coverage(objective) if kind == "coverage" else _decompose_facility_location(objective)


def _decompose_coverage(objective: Coverage) -> Decomposition:
    """Make h the coverage of those points whose sets of covering items form a laminar family.

    The family is built greedily: each set is kept, heaviest first, if it crosses none that is kept already.
    """
    n, weights = objective.size(), np.array(objective.weights)
    incidence = (np.ones(len(objective.points), bool), objective.points.astype(np.int64), objective.starts)
    by_point = sparse.csr_array(incidence, (n, len(weights))).tocsc()
    points_by_items: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for point, items in enumerate(np.split(by_point.indices, by_point.indptr[1:-1])):
        if len(items) and weights[point]:
            points_by_items[tuple(items.tolist())].append(point)
    sets: list[Indices] = []
    tables, sets_of_item = [], defaultdict[int, list[int]](list)
    for weight, members in sorted(
        ((weights[points].sum(), key) for key, points in points_by_items.items()), reverse=True
    ):
        shared = Counter(j for item in members for j in sets_of_item[item])
        if all(size in (len(members), len(sets[j])) for j, size in shared.items()):
            for item in members:
                sets_of_item[item].append(len(sets))
            sets.append(np.array(members))
            tables.append(weight * _COVERED)
            weights[points_by_items[members]] = 0
    return Decomposition(
        build_laminar(sets, tables, np.zeros(n)), mark_checked(objective._replace(weights=weights))
    )


def _decompose_facility_location(objective: FacilityLocation | SparseFacilityLocation) -> Decomposition:
    """Move two parts of each client's value into h.

    Any non-empty set earns the client's smallest similarity, and only its best item earns the margin between
    its two largest. Then g is facility location on what lies between.
    """
    n, assignment = objective.size(), full_point(objective).state
    rest: FacilityLocation | SparseFacilityLocation
    if isinstance(objective, FacilityLocation):
        require_memory(17 * objective.similarity.size, "The curvature method", "Use sparse similarities.")
        floors = np.minimum(objective.similarity.min(axis=0), assignment.second)
        capped = np.minimum(objective.similarity, assignment.second)
        rest = from_dense(np.subtract(capped, floors, out=capped))
    else:
        clients = objective.clients.astype(np.int64)
        rows = sparse.csr_array(
            (objective.values, clients, objective.starts), (n, len(assignment.best)), copy=True
        )
        floors = np.minimum(rows.min(axis=0).toarray().ravel(), assignment.second)
        rows.data = np.minimum(rows.data, assignment.second[clients]) - floors[clients]
        rest = from_rows(rows)
    margins = np.bincount(assignment.best_item, assignment.best - assignment.second, n).astype(float)
    return Decomposition(build_laminar([np.arange(n)], [floors.sum() * _COVERED], margins), rest)


def _decompose_by_hessian(objective: Any) -> Decomposition:
    """Make h a quadratic whose pair penalties form a tree and are at most the pairs' overlaps.

    The overlaps are taken beside all other items, and the tree is found by complete linkage.
    """
    n = objective.size()
    if n > MAX_HESSIAN_ITEMS:
        raise ValueError(f'concave="hessian" takes at most {MAX_HESSIAN_ITEMS:,} items; got {n:,}')
    slopes, overlaps = _last_overlaps(objective)
    sets, tables, penalties = [], [], np.zeros((n, n))
    if n > 1:
        pairs = squareform(np.minimum(overlaps, overlaps.T).clip(0), checks=False)
        merges = hierarchy.linkage(pairs.max() - pairs, "complete")
        shared = np.r_[np.zeros(n), pairs.max() - merges[:, 2]]
        parent_penalty, members = np.zeros(2 * n - 1), {e: np.array([e]) for e in range(n)}
        children = merges[:, :2].astype(np.int64)
        parent_penalty[children] = shared[n:, None]
        for node, (left, right) in enumerate(children.tolist(), start=n):
            penalties[np.ix_(members[left], members[right])] = shared[node]
            members[node] = np.r_[members.pop(left), members.pop(right)]
            if shared[node] > parent_penalty[node]:
                counts = np.arange(len(members[node]) + 1)
                sets.append(members[node])
                tables.append(
                    (shared[node] - parent_penalty[node]) * counts * (2 * counts[-1] - counts - 1) / 2
                )
    penalties += penalties.T
    as_quadratic = from_pairs(slopes + penalties.sum(axis=1), -sparse.csr_array(penalties))
    return Decomposition(build_laminar(sets, tables, slopes), objective, as_quadratic)


def _last_overlaps(objective: Any) -> tuple[Floats, Floats]:
    """What each item adds to all the others, and how much more when one of them is missing."""
    point, n = full_point(objective), objective.size()
    items, overlaps = np.arange(n), np.zeros((n, n))
    slopes = -point.gains(items, 0)
    for e in range(n):
        point.move([e], 0)
        overlaps[e] = -point.gains(items, 0) - slopes
        point.move([e])
    return slopes, overlaps
