"""Splitting an objective f into an M-natural-concave part h and a monotone submodular rest g."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from nbopt._core.memory import require_memory
from nbopt._impl.submodular.objectives.coverage import Coverage
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    from_dense,
    from_rows,
)
from nbopt._impl.submodular.objectives.laminar import Laminar, nest
from nbopt._impl.submodular.objectives.pairwise import Quadratic, from_pairs
from nbopt._impl.submodular.point import Point
from nbopt._impl.submodular.checked_fields import sealed
from nbopt._types import Floats, Indices

WAYS = ("linear", "coverage", "facility-location", "hessian")
MOST_HESSIAN_ITEMS = 5000
_LOCATIONS = (FacilityLocation, SparseFacilityLocation)
_ANY_ONE = np.array([0.0, 1.0])


class Split(NamedTuple):
    """h, and g as `whole` less the quadratic `less`. Without `whole`, g is only known as f less h."""

    concave: Any
    whole: Any = None
    less: Quadratic | None = None


def linear_function(slopes: Floats) -> Quadratic:
    return from_pairs(slopes, sparse.csr_array((len(slopes), len(slopes))))


def full_point(objective: Any) -> Point:
    point = Point(objective)
    point.move(np.arange(len(point.x)))
    return point


def last_gains(objective: Any) -> Floats:
    """What each item adds to all the others."""
    return -full_point(objective).gains(np.arange(objective.size()), 0)


def extract(objective: Any, way: str | None) -> Split:
    n = objective.size()
    fitting = {
        "coverage": isinstance(objective, Coverage),
        "facility-location": isinstance(objective, _LOCATIONS),
        "hessian": isinstance(objective, Quadratic) and n <= MOST_HESSIAN_ITEMS,
        "linear": True,
    }
    if way is None and isinstance(objective, Laminar):
        return Split(objective, linear_function(np.zeros(n)))
    way = way or next(name for name in fitting if fitting[name])
    if way == "hessian":
        return _by_hessian(objective)
    if not fitting[way]:
        raise ValueError(f'concave="{way}" is only for the objective that {way.replace("-", "_")} builds')
    if way == "linear":
        slopes = last_gains(objective)
        return Split(nest([], [], slopes), objective, linear_function(slopes))
    return _by_cover(objective) if way == "coverage" else _by_clients(objective)


def _by_cover(objective: Coverage) -> Split:
    """The items that cover a point form a set. Keep, heaviest first, each set that crosses none kept."""
    n, weights = objective.size(), np.array(objective.weights)
    incidence = (np.ones(len(objective.points), bool), objective.points.astype(np.int64), objective.starts)
    by_point = sparse.csr_array(incidence, (n, len(weights))).tocsc()
    alike: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for point, items in enumerate(np.split(by_point.indices, by_point.indptr[1:-1])):
        if len(items) and weights[point]:
            alike[tuple(items.tolist())].append(point)
    sets: list[Indices] = []
    tables, holders = [], defaultdict[int, list[int]](list)
    for worth, members in sorted(
        ((weights[points].sum(), key) for key, points in alike.items()), reverse=True
    ):
        shared = Counter(j for item in members for j in holders[item])
        if all(size in (len(members), len(sets[j])) for j, size in shared.items()):
            for item in members:
                holders[item].append(len(sets))
            sets.append(np.array(members))
            tables.append(worth * _ANY_ONE)
            weights[alike[members]] = 0
    return Split(nest(sets, tables, np.zeros(n)), sealed(objective._replace(weights=weights)))


def _by_clients(objective: FacilityLocation | SparseFacilityLocation) -> Split:
    """A client's least similarity comes with any item, and the lead of its best item with that item alone."""
    n, service = objective.size(), full_point(objective).state
    rest: FacilityLocation | SparseFacilityLocation
    if isinstance(objective, FacilityLocation):
        require_memory(17 * objective.similarity.size, "The published method", "Use sparse similarities.")
        least = np.minimum(objective.similarity.min(axis=0), service.second)
        capped = np.minimum(objective.similarity, service.second)
        rest = from_dense(np.subtract(capped, least, out=capped))
    else:
        clients = objective.clients.astype(np.int64)
        rows = sparse.csr_array(
            (objective.values, clients, objective.starts), (n, len(service.best)), copy=True
        )
        least = np.minimum(rows.min(axis=0).toarray().ravel(), service.second)
        rows.data = np.minimum(rows.data, service.second[clients]) - least[clients]
        rest = from_rows(rows)
    leads = np.bincount(service.owner, service.best - service.second, n).astype(float)
    return Split(nest([np.arange(n)], [least.sum() * _ANY_ONE], leads), rest)


def _by_hessian(objective: Any) -> Split:
    """Fit a tree of pair penalties, by complete linkage, below each pair's overlap beside all others."""
    n = objective.size()
    if n > MOST_HESSIAN_ITEMS:
        raise ValueError(f'concave="hessian" takes at most {MOST_HESSIAN_ITEMS:,} items; got {n:,}')
    slopes, overlaps = _last_overlaps(objective)
    sets, tables, penalties = [], [], np.zeros((n, n))
    if n > 1:
        pairs = squareform(np.minimum(overlaps, overlaps.T).clip(0), checks=False)
        merges = hierarchy.linkage(pairs.max() - pairs, "complete")
        shared = np.r_[np.zeros(n), pairs.max() - merges[:, 2]]
        above, members = np.zeros(2 * n - 1), {e: np.array([e]) for e in range(n)}
        children = merges[:, :2].astype(np.int64)
        above[children] = shared[n:, None]
        for node, (left, right) in enumerate(children.tolist(), start=n):
            penalties[np.ix_(members[left], members[right])] = shared[node]
            members[node] = np.r_[members.pop(left), members.pop(right)]
            if shared[node] > above[node]:
                counts = np.arange(len(members[node]) + 1)
                sets.append(members[node])
                tables.append((shared[node] - above[node]) * counts * (2 * counts[-1] - counts - 1) / 2)
    penalties += penalties.T
    as_quadratic = from_pairs(slopes + penalties.sum(axis=1), -sparse.csr_array(penalties))
    return Split(nest(sets, tables, slopes), objective, as_quadratic)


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
