"""The limits and costs of a portfolio, read from the arguments of `min_cvar_portfolio`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.foreign import is_pandas
from nbopt._core.labels import Axis
from nbopt._core.lazy import require_in_memory
from nbopt._types import Floats


class Measure(NamedTuple):
    """The convex function ``sum(linear * w + per_trade * |w - previous| + per_size * |w|) + constant``."""

    linear: Floats | float = 0.0
    per_trade: Floats | float = 0.0
    per_size: float = 0.0
    constant: float = 0.0

    def at(self, w: Floats, previous: Floats) -> float:
        terms = self.linear * w + self.per_trade * np.abs(w - previous) + self.per_size * np.abs(w)
        return float(terms.sum() + self.constant)


class Limit(NamedTuple):
    """``low <= measure <= high``. Only a linear measure has a finite `low`."""

    name: str
    measure: Measure
    low: float
    high: float


class Book(NamedTuple):
    """Each weight's bounds and previous value, the cost of trading, and the other limits."""

    lower: Floats
    upper: Floats
    previous: Floats
    costs: Measure
    limits: list[Limit]

    @property
    def names(self) -> list[str]:
        """The limits as an error lists them."""
        names = [limit.name for limit in self.limits]
        names.insert(names[:1] == ["budget"], "bounds")
        return names

    @property
    def size(self) -> float:
        """The size of the budget, or else of the first limit that has one."""
        ranges = {"bounds": np.append(self.lower, self.upper)}
        ranges |= {limit.name: np.array([limit.low, limit.high]) for limit in self.limits}
        for name in sorted(self.names, key=lambda name: name not in ("budget", "max_leverage")):
            if size := np.abs(ranges[name][np.isfinite(ranges[name])]).max(initial=0):
                return float(size)
        return 1.0

    def only(self, names: list[str]) -> "Book":
        book = self._replace(limits=[limit for limit in self.limits if limit.name in names])
        open_bound = np.full(len(self.lower), np.inf)
        return book if "bounds" in names else book._replace(lower=-open_bound, upper=open_bound)

    def in_units(self, weight: float, gain: float) -> "Book":
        """Measure weights in units of `weight`, and rates of return and of cost in units of `gain`."""
        limits = [
            Limit(name, measure._replace(constant=measure.constant / weight), low / weight, high / weight)
            for name, measure, low, high in self.limits
        ]
        costs = Measure(per_trade=self.costs.per_trade / gain, constant=self.costs.constant / gain / weight)
        return Book(self.lower / weight, self.upper / weight, self.previous / weight, costs, limits)

    def excess(self, w: Floats) -> float:
        """The most by which `w` misses a limit."""
        measured = [(limit, limit.measure.at(w, self.previous)) for limit in self.limits]
        misses = [max(limit.low - value, value - limit.high) for limit, value in measured]
        return float(max([0.0, (self.lower - w).max(), (w - self.upper).max(), *misses]))

    def multiple_towards(self, w: Floats, wanted: float) -> float:
        """The factor nearest to `wanted` that keeps `w` as close to the limits as it is, for its size."""
        rounding, allowed = self.excess(w) + 1e-13 * np.abs(w).sum(), 1.0
        factor = wanted
        while abs(wanted / allowed - 1) > 1e-12:
            if self.excess(factor * w) <= factor * rounding:
                allowed = factor
            else:
                wanted = factor
            factor = (allowed * wanted) ** 0.5
        return allowed

    def spread_weights(self) -> Floats:
        """A first guess: the previous weights, with the rest of the budget spread evenly."""
        budget = self.limits[0] if self.names[0] == "budget" else Limit("", Measure(), -np.inf, np.inf)
        held = self.previous.sum()
        return self.previous + (np.clip(held or 1.0, budget.low, budget.high) - held) / len(self.previous)


def read_book(assets: Axis, n_assets: int, given: Mapping[str, Any]) -> Book:
    """Check the arguments of `min_cvar_portfolio` that limit the weights or charge for trades."""
    needs = [("A_ub", "b_ub"), ("b_ub", "A_ub"), ("A_eq", "b_eq"), ("b_eq", "A_eq")]
    for name, needed in [*needs, ("group_bounds", "groups"), ("max_turnover", "previous_weights")]:
        if given[name] is not None and given[needed] is None:
            raise ValueError(f"{name} needs {needed}")
    held, rates, turnover = given["previous_weights"], given["transaction_costs"], given["max_turnover"]
    if held is not None and rates is None and turnover is None:
        raise ValueError("previous_weights has no effect without max_turnover or transaction_costs")
    limits = []
    if (budget := given["budget"]) is not None:
        ends = (
            _ranges(budget, "budget", 1)[0] if np.iterable(budget) else [checks.number(budget, "budget")] * 2
        )
        limits.append(Limit("budget", Measure(1.0), *ends))
    lower, upper = _weight_ranges(given["bounds"], assets, n_assets).T
    if given["group_bounds"] is not None:
        limits += _group_limits(
            list(assets.align(given["groups"], "groups")), given["group_bounds"], n_assets
        )
    for kind in ("ub", "eq"):
        if given[f"A_{kind}"] is not None:
            limits += _row_limits(kind, given[f"A_{kind}"], given[f"b_{kind}"], assets, n_assets)
    if given["max_leverage"] is not None:
        most = checks.number(given["max_leverage"], "max_leverage", at_least=0)
        limits.append(Limit("max_leverage", Measure(per_size=1.0), -np.inf, most))
    previous, sales = (np.zeros(n_assets), {}) if held is None else _holdings(held, assets, n_assets)
    if turnover is not None:
        traded = Measure(per_trade=1.0, constant=sum(sales.values()))
        limits.append(
            Limit("max_turnover", traded, -np.inf, checks.number(turnover, "max_turnover", at_least=0))
        )
    costs = Measure() if rates is None else _costs(rates, sales, assets, n_assets)
    return Book(lower, upper, previous, costs, limits)


def _row_limits(kind: str, matrix: Any, sides: Any, assets: Axis, n_assets: int) -> list[Limit]:
    name, side_name = f"A_{kind}", f"b_{kind}"
    rows = checks.real_array(
        assets.align(matrix, name, axis=-1), name, shape=(None, n_assets), allow_empty=True
    )
    sides = Axis.of(matrix, 0).align(sides, side_name)
    highs = checks.real_array(
        sides, side_name, shape=(len(rows),), allow_empty=True, allow_infinity=kind == "ub"
    )
    return [
        Limit(f"{name}[{k}]", Measure(row), high if kind == "eq" else -np.inf, high)
        for k, (row, high) in enumerate(zip(rows, highs, strict=True))
    ]


def _by_label(value: Any, name: str, assets: Axis) -> dict[Any, float] | None:
    """The entries of a mapping or a labelled vector, if the assets have labels too."""
    labels: Any
    if isinstance(value, Mapping):
        labels, value = list(value), list(value.values())
    else:
        labels = Axis.of(value, 0).index if getattr(value, "shape", ()) else None
    if assets.index is None or labels is None or assets.index.equals(labels):
        return None
    entries = dict(zip(labels, checks.real_array(value, name, shape=(None,), allow_empty=True), strict=True))
    if len(entries) < len(labels):
        raise ValueError(f"{name} has repeated labels, so it cannot be matched to the data")
    return entries


def _holdings(held: Any, assets: Axis, n_assets: int) -> tuple[Floats, dict[Any, float]]:
    """Return the previous weights, and the sizes of those that must be sold since they have no returns."""
    name = "previous_weights"
    entries = _by_label(held, name, assets)
    if entries is None:
        return checks.real_array(assets.align(held, name), name, shape=(n_assets,)), {}
    unknown = [label for label in entries if label not in assets.index]
    if unknown and len(unknown) == len(entries):
        raise ValueError(
            f"{name} names {unknown[:5]}, and none of its labels is among the columns of returns"
        )
    sales = {label: abs(entries[label]) for label in unknown if entries[label]}
    return np.array([entries.get(label, 0.0) for label in assets.index]), sales


def _costs(rates: Any, sales: dict[Any, float], assets: Axis, n_assets: int) -> Measure:
    name = "transaction_costs"
    if not np.iterable(rates):
        rate = checks.number(rates, name, at_least=0)
        return Measure(per_trade=rate, constant=rate * sum(sales.values()))
    per_asset = checks.real_array(assets.align(rates, name), name, shape=(n_assets,))
    entries = _by_label(rates, name, assets) or {}
    if missing := [label for label in sales if label not in entries]:
        raise ValueError(
            f"{name} has no rate for {missing[:5]}, which are held but not in returns, and so are sold"
        )
    if min([per_asset.min(), *entries.values()]) < 0:
        raise ValueError(f"{name} must not be negative")
    return Measure(per_trade=per_asset, constant=sum(entries[label] * size for label, size in sales.items()))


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
        limits.append(Limit(name, Measure(members.astype(float)), *_ranges(pair, name, 1)[0]))
    return limits
