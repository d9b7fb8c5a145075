"""A portfolio's limits as named linear rows, and the search for those that conflict."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.foreign import is_pandas
from nbopt._core.labels import Axis
from nbopt._core.lazy import require_in_memory
from nbopt._types import Floats


class Limit(NamedTuple):
    """``low <= rows @ x <= high``. x is the weights, then under a turnover limit the size of each trade."""

    name: str
    rows: Floats
    low: Floats
    high: Floats


def read_limits(
    assets: Axis,
    n_assets: int,
    *,
    bounds: Any,
    budget: float | None,
    groups: Any,
    group_bounds: Mapping[Any, Any] | None,
    A_ub: Any,
    b_ub: Any,
    previous_weights: Any,
    max_turnover: float | None,
) -> list[Limit]:
    """Check the arguments of `min_cvar_portfolio` that limit the weights."""
    pairs = {"A_ub": A_ub, "b_ub": b_ub, "groups": groups, "group_bounds": group_bounds}
    for given, needed in (("A_ub", "b_ub"), ("b_ub", "A_ub"), ("group_bounds", "groups")):
        if pairs[given] is not None and pairs[needed] is None:
            raise ValueError(f"{given} needs {needed}")
    limits = []
    if budget is not None:
        total = checks.number(budget, "budget")
        limits.append(limit("budget", np.ones(n_assets), total, total))
    ranges = _weight_ranges(bounds, assets, n_assets)
    limits.append(Limit("bounds", np.eye(n_assets), *ranges.T))
    if group_bounds is not None:
        limits += _group_limits(list(assets.align(groups, "groups")), group_bounds, n_assets)
    if A_ub is not None:
        rows = checks.real_array(
            assets.align(A_ub, "A_ub", axis=-1), "A_ub", shape=(None, n_assets), allow_empty=True
        )
        highs = checks.real_array(b_ub, "b_ub", shape=(len(rows),), allow_empty=True, allow_infinity=True)
        limits += [limit(f"A_ub[{k}]", row, -np.inf, highs[k]) for k, row in enumerate(rows)]
    if previous_weights is not None:
        held = assets.align(_filled(previous_weights, "previous_weights", assets, 0.0), "previous_weights")
        previous = checks.real_array(held, "previous_weights", shape=(n_assets,))
    if max_turnover is not None:
        if previous_weights is None:
            raise ValueError("max_turnover needs previous_weights")
        most = checks.number(max_turnover, "max_turnover", at_least=0)
        limits = _with_turnover(limits, previous, most)
    return limits


def limit(name: str, row: Floats, low: float, high: float) -> Limit:
    return Limit(name, row[None], np.array([low]), np.array([high]))


def _filled(value: Any, name: str, assets: Axis, default: Any) -> Any:
    """A mapping may leave assets out."""
    if not isinstance(value, Mapping) or assets.index is None:
        return value
    if unknown := [key for key in value if key not in assets.index]:
        raise ValueError(f"{name} names {unknown[:5]}, which are not among the columns of returns")
    return dict.fromkeys(assets.index, default) | dict(value)


def _weight_ranges(bounds: Any, assets: Axis, n_assets: int) -> Floats:
    """Read a pair, a pair for each asset, or a tuple of the lows and the highs."""
    if isinstance(bounds, tuple) and len(bounds) == 2 and any(map(np.iterable, bounds)):
        sides = [assets.align(side, "bounds") for side in bounds]
        could_be_pairs = n_assets == 2 and all(np.shape(side) == (2,) for side in sides)
        if could_be_pairs and not all(isinstance(side, tuple | list) or is_pandas(side) for side in bounds):
            raise ValueError("bounds could be (lows, highs) or a pair for each asset; pass a list of pairs")
        if not could_be_pairs or any(map(is_pandas, bounds)):
            if any(np.shape(side) not in ((), (n_assets,)) for side in sides):
                raise ValueError(f"bounds must be a pair (low, high), or {n_assets} such pairs")
            bounds = np.column_stack([np.broadcast_to(np.array(side, object), n_assets) for side in sides])
    bounds = assets.align(_filled(bounds, "bounds", assets, (0, 1)), "bounds")
    return _ranges((None, None) if bounds is None else bounds, "bounds", n_assets)


def _ranges(value: Any, name: str, count: int) -> Floats:
    """One (low, high) pair or `count` of them, in which ``None`` is open."""
    require_in_memory(value, name)
    table = np.array(value, dtype=object)
    if table.shape not in ((2,), (count, 2)):
        several = f", or {count} such pairs" if count > 1 else ""
        raise ValueError(f"{name} must be a pair (low, high){several}; got shape {table.shape}")
    opened = np.where(table == None, [-np.inf, np.inf], table)  # noqa: E711  (entry by entry)
    return np.broadcast_to(checks.real_array(opened, name, allow_infinity=True), (count, 2))


def _group_limits(groups: list[Any], group_bounds: Mapping[Any, Any], n_assets: int) -> list[Limit]:
    if len(groups) != n_assets:
        raise ValueError(f"groups must name a group for each of the {n_assets} assets; got {len(groups)}")
    if not isinstance(group_bounds, Mapping):
        raise TypeError(f"group_bounds must map each group to (low, high); got {type(group_bounds).__name__}")
    limits = []
    for group, pair in group_bounds.items():
        name, members = f"group_bounds[{group!r}]", np.array([bool(own == group) for own in groups])
        if not members.any():
            raise ValueError(f"{name} is for a group that no asset is in")
        limits.append(limit(name, members.astype(float), *_ranges(pair, name, 1)[0]))
    return limits


def _with_turnover(limits: list[Limit], previous: Floats, most: float) -> list[Limit]:
    eye = np.eye(len(previous))
    if most == 0:
        return [*limits, Limit("max_turnover", eye, previous, previous)]
    rows = np.block([[eye, -eye], [-eye, -eye], [0 * previous, np.ones(len(previous))]])
    high = np.concatenate([previous, -previous, [most]])
    widened = [each._replace(rows=np.hstack([each.rows, 0 * each.rows])) for each in limits]
    return [*widened, Limit("max_turnover", rows, np.full(len(high), -np.inf), high)]


def stack(limits: list[Limit]) -> tuple[Floats, Floats, Floats, Floats]:
    """Return ``A, b, E, f`` of ``A @ x <= b`` and ``E @ x == f``, with rows of unit length."""
    rows, low, high = (np.concatenate(part) for part in list(zip(*limits, strict=True))[1:])
    lengths = np.hypot.reduce(rows, axis=1, initial=0)
    lengths[lengths == 0] = 1
    rows, low, high = rows / lengths[:, None], low / lengths, high / lengths
    equal = (low == high) & np.isfinite(low)
    upper, lower = ~equal & (high < np.inf), ~equal & (low > -np.inf)
    return (
        np.vstack([rows[upper], -rows[lower]]),
        np.append(high[upper], -low[lower]),
        rows[equal],
        low[equal],
    )


def maximise(gains: Floats, limits: list[Limit]) -> tuple[float, list[Limit]]:
    """The most that ``gains @ x`` can be, and the equalities that hold wherever it is that much.

    The value is infinite if it is unbounded, and -inf if the limits conflict.
    """
    A, b, E, f = stack(limits)
    if np.isinf(b).any():
        return -np.inf, []
    length, options = np.abs(gains).max() or 1.0, {"primal_feasibility_tolerance": 1e-10, "presolve": False}
    found = linprog(-gains / length, A, b, E, f, bounds=(None, None), options=options)
    if found.status != 0:
        return np.inf if found.status == 3 else -np.inf, []
    tight = found.ineqlin.marginals < -1e-9
    return -found.fun * length, [Limit("min_return", A[tight], b[tight], b[tight])]


def require_feasible(limits: list[Limit], unit: float) -> None:
    """Raise an error that names limits which conflict, and none of which could be left out."""
    nothing = np.zeros(limits[0].rows.shape[1])
    if maximise(nothing, limits)[0] == 0:
        return
    conflict = list(limits)
    for candidate in reversed(limits):
        others = [each for each in conflict if each is not candidate]
        if others and maximise(nothing, others)[0] < 0:
            conflict = others
    names = tuple(each.name for each in conflict)
    message = f"These limits cannot all hold: {', '.join(names)}."
    if names[-1] == "min_return" and (highest := maximise(limits[-1].rows[0], limits[:-1])[0]) > -np.inf:
        message += f" The other limits allow a mean return of at most {highest * unit:.6g}."
    raise InfeasibleError(message, names)
