"""The methods of :func:`nbopt.curvature.maximize`, built from greedy, swaps and distorted greedy."""

from typing import NamedTuple

import numpy as np

from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.curvature.assumptions import checked_decomposition, infer_properties
from nbopt._impl.curvature.distorted_greedy import DistortedGreedy
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.medoids import MedoidSearch
from nbopt._impl.curvature.search import (
    GreedyRun,
    StochasticRun,
    Subset,
    gain_bounds,
    in_greedy_order,
)
from nbopt._impl.curvature.swaps import SwapSettings, local_search
from nbopt._impl.submodular.objectives.exemplars import MAX_TABULATED_POINTS, tabulated
from nbopt._impl.submodular.objectives.points import Exemplars, PointSet
from nbopt._impl.submodular.point import Point
from nbopt._impl.submodular.protocol import CheckedObjective
from nbopt._impl.submodular.trials import no_decrease_message, supports_decrease, supports_decrease_or_warn
from nbopt._types import Indices

N_RANDOM_ROUNDINGS = 16


class SelectionSettings(NamedTuple):
    method: str
    concave: CheckedObjective | str | None
    polish: bool
    n_passes: int
    tol: float
    max_iter: int
    eps: float
    seed: int

    @property
    def swaps(self) -> bool:
        return self.polish and self.method not in ("greedy", "stochastic")


class SelectionOutput(NamedTuple):
    subset: Subset
    upper_bound: float
    guarantee: float | None
    curvature_bound: float


def select(
    checked: CheckedObjective, limits: Limits, settings: SelectionSettings, advance: Advance
) -> SelectionOutput:
    objective, method = checked.objective, settings.method
    if method == "stochastic" and (limits.has_budget or limits.has_quotas):
        raise ValueError('method="stochastic" takes n_select, and no budget or group_limits')
    if isinstance(objective, Exemplars):
        if method == "auto" or (
            checked.size > MAX_TABULATED_POINTS and method != "curvature" and settings.concave is None
        ):
            return _select_medoids(objective, limits, settings, advance)
        checked = checked._replace(objective=(objective := tabulated(objective)))
    runs: list[GreedyRun] = [
        StochasticRun(objective, limits, settings.eps, settings.seed, advance)
        if method == "stochastic"
        else GreedyRun(objective, limits, by_cost=by_cost, advance=advance)
        for by_cost in (False, True)[: 1 + limits.has_budget]
    ]
    submodular, monotone = infer_properties(checked, runs[0])
    guarantee = limits.greedy_ratio if submodular and monotone else None
    subsets, bounds = [run.subset for run in runs], [np.inf]
    if submodular and monotone:
        bounds += [run.marginal_bound() for run in runs]
    if submodular and not (monotone and method == "stochastic"):
        bounds.append(runs[0].singleton_bound())
    if guarantee and method == "stochastic":
        guarantee = max(guarantee - settings.eps, 0.0)  # in expectation, so it bounds nothing
    elif guarantee:
        bounds.append(max(subset.value for subset in subsets) / guarantee)

    objection = ""
    if method in ("curvature", "best"):
        objection = _why_not_applicable(checked, limits, guarantee)
        if objection and (method == "curvature" or settings.concave is not None):
            raise ValueError(f"The curvature method cannot run: {objection}")
    starts, distorted = [subset.items for subset in subsets], None
    if method in ("curvature", "best") and not objection:
        decomposition = checked_decomposition(checked, settings.concave)
        distorted = DistortedGreedy(
            objective, decomposition, limits, settings.n_passes, settings.seed, advance
        )
        roundings = distorted.roundings(N_RANDOM_ROUNDINGS if method == "best" and settings.polish else 0)
        from_rounding, starts = in_greedy_order(objective, limits, roundings[0]), starts + roundings
        subsets = (
            [from_rounding] if method == "curvature" and not settings.polish else [*subsets, from_rounding]
        )

    swaps = settings.swaps
    if swaps and (
        checked.is_built_in
        or supports_decrease_or_warn(checked, limits.trial_levels(), "swaps are", 'method="greedy"')
    ):
        distinct = list({np.sort(start).tobytes(): start for start in starts}.values())
        ceilings = runs[0].heap.first_gains if submodular else np.full(checked.size, np.inf)
        options = SwapSettings(ceilings, settings.tol, settings.max_iter, method != "auto")

        def swapped(start: Indices) -> Subset:
            return local_search(objective, limits, start, options, advance)

        subsets = [*run_tasks(swapped, distinct), *subsets]
    best = max(subsets, key=lambda subset: subset.value)
    for subset in subsets:
        if subset.non_finite_item is not None:
            best = best._replace(converged=False, non_finite_item=subset.non_finite_item)
    if submodular and monotone and method not in ("greedy", "stochastic"):
        bounds.append(_bound_at(checked, limits, best))
    curvature = 1.0
    if distorted is not None:
        bounds.append(distorted.upper_bound(best.items))
        curvature, ratio = distorted.curvature_and_ratio(best.value, min(bounds))
        guarantee = ratio if len(subsets) == 1 else max(ratio, guarantee or 0.0)
    return SelectionOutput(best, max(min(bounds), best.value), guarantee, curvature)


def _select_medoids(
    objective: Exemplars, limits: Limits, settings: SelectionSettings, advance: Advance
) -> SelectionOutput:
    """A bound from the gains would take every pair of points, so this one is the value at no distance."""
    search = MedoidSearch(
        objective, PointSet.of(objective), limits, np.random.default_rng(settings.seed), advance
    )
    subset = search.run(settings.max_iter * settings.swaps, settings.tol)
    has_choice = len(limits.candidates()) > 0
    upper_bound = max(objective.ceiling * objective.size() * has_choice, subset.value)
    return SelectionOutput(subset, upper_bound, subset.value / upper_bound if upper_bound else 1.0, 1.0)


def _why_not_applicable(checked: CheckedObjective, limits: Limits, guarantee: float | None) -> str:
    if limits.has_budget or limits.has_quotas:
        return "it takes n_select, and no budget or group_limits"
    if guarantee is None:
        return "objective is not monotone and submodular"
    return "" if supports_decrease(checked, 1) else no_decrease_message()


def _bound_at(checked: CheckedObjective, limits: Limits, subset: Subset) -> float:
    point, candidates, gains = Point(checked.objective), limits.candidates(), np.zeros(checked.size)
    point.move(subset.items)
    outside = candidates[point.x[candidates] == 0]
    gains[outside] = gain_bounds(point, limits, subset.items, outside)
    return subset.value + limits.max_total_gain(gains)[0]
