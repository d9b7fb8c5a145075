"""The methods of :func:`nbopt.curvature.maximize`, made of greedy, swaps and the published passes."""

from typing import NamedTuple

import numpy as np

from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.curvature.assumptions import checked_split, traits_of
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.distorted_greedy import Published
from nbopt._impl.curvature.search import Choice, Greedy, gain_bounds, improved, ordered
from nbopt._impl.submodular.point import Point
from nbopt._impl.submodular.protocol import Given
from nbopt._impl.submodular.trials import can_undo, cannot_undo, may_undo
from nbopt._types import Indices

N_RANDOM_ROUNDINGS = 16


class Settings(NamedTuple):
    method: str
    concave: Given | str | None
    polish: bool
    n_passes: int
    tol: float
    max_iter: int
    seed: int


class Outcome(NamedTuple):
    choice: Choice
    upper_bound: float
    guarantee: float | None
    curvature_bound: float


def select(given: Given, limits: Limits, settings: Settings, advance: Advance) -> Outcome:
    objective, method = given.objective, settings.method
    runs = [
        Greedy(objective, limits, by_cost=by_cost, advance=advance)
        for by_cost in (False, True)[: 1 + limits.has_budget]
    ]
    submodular, monotone = traits_of(given, runs[0])
    guarantee = limits.greedy_ratio if submodular and monotone else None
    choices, bounds = [run.choice for run in runs], [np.inf]
    if submodular:
        bounds += [runs[0].first_bound(), *(run.last_bound() for run in runs if monotone)]
    if guarantee:
        bounds.append(max(choice.value for choice in choices) / guarantee)

    obstacle = ""
    if method in ("curvature", "best"):
        obstacle = _obstacle(given, limits, guarantee)
        if obstacle and (method == "curvature" or settings.concave is not None):
            raise ValueError(f"The published method cannot run: {obstacle}")
    starts, published = [choice.items for choice in choices], None
    if method in ("curvature", "best") and not obstacle:
        split = checked_split(given, settings.concave)
        published = Published(objective, split, limits, settings.n_passes, settings.seed, advance)
        roundings = published.roundings(N_RANDOM_ROUNDINGS if method == "best" and settings.polish else 0)
        rounded, starts = ordered(objective, limits, roundings[0]), starts + roundings
        choices = [rounded] if method == "curvature" and not settings.polish else [*choices, rounded]

    swaps = method != "greedy" and settings.polish
    if swaps and (
        given.is_built_in or may_undo(given, limits.trial_levels(), "swaps are", 'method="greedy"')
    ):
        distinct = list({np.sort(start).tobytes(): start for start in starts}.values())

        def swapped(start: Indices) -> Choice:
            return improved(objective, limits, start, settings.tol, settings.max_iter, advance)

        choices = [*run_tasks(swapped, distinct), *choices]
    best = max(choices, key=lambda choice: choice.value)
    if submodular and monotone and method != "greedy":
        bounds.append(_bound_at(given, limits, best))
    curvature = 1.0
    if published is not None:
        bounds.append(published.upper_bound(best.items))
        curvature, ratio = published.curvature_and_ratio(best.value, min(bounds))
        guarantee = ratio if len(choices) == 1 else max(ratio, guarantee or 0.0)
    return Outcome(best, max(min(bounds), best.value), guarantee, curvature)


def _obstacle(given: Given, limits: Limits, guarantee: float | None) -> str:
    if limits.has_budget or limits.has_quotas:
        return "it takes n_select, and no budget or group_limits"
    if guarantee is None:
        return "objective is not monotone and submodular"
    return "" if can_undo(given, 1) else cannot_undo()


def _bound_at(given: Given, limits: Limits, choice: Choice) -> float:
    point, candidates, gains = Point(given.objective), limits.candidates(), np.zeros(given.size)
    point.move(choice.items)
    outside = candidates[point.x[candidates] == 0]
    gains[outside] = gain_bounds(point, limits, choice.items, outside)
    return choice.value + limits.most(gains)[0]
