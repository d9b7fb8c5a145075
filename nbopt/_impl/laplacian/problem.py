"""A Laplacian system in standard units, with limits that hold a solution, and the judge of every iterate."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from nbopt._core.checks import read_only
from nbopt._impl.hypergraph.edge_kernels import CARDINALITY, Edges, components, degrees
from nbopt._impl.hypergraph.oracles import Oracle, all_extensions
from nbopt._impl.laplacian.gap_kernels import Dual, Terms, energy_and_gap
from nbopt._impl.laplacian.reachability import distances_to_anchors
from nbopt._types import Array, Floats, Indices

Iterate: TypeAlias = tuple[Floats, Dual]


class Units(NamedTuple):
    """The user's x is ``centre + scale * x``, and their weights are `weight` times ours."""

    centre: Floats
    scale: float
    weight: float


class Problem(NamedTuple):
    """`start` holds the values of the vertices that are not `free`, and 0 elsewhere.

    An edge's strength is about its energy when x spreads over a range of 1.

    One vertex is held at 0 in each component that nothing anchors. `floating` gives each vertex of those
    its component, and the others -1. The tolerance is relative to at least `least_energy`.
    """

    edges: Edges
    oracles: dict[int, Oracle]
    strengths: Floats
    terms: Terms
    free: Indices
    start: Floats
    floating: Indices
    least_energy: float
    units: Units
    limits: tuple[Floats, Floats]

    def clipped(self, x: Floats) -> Floats:
        """Without a supply, or a demand, clipping x to its anchors' range only lowers the objective."""
        return x.clip(*self.limits)

    def judge(self, x: Floats, dual: Dual) -> tuple[float, float]:
        """Return the energy and the duality gap."""
        values = all_extensions(self.edges, self.oracles, x)
        return energy_and_gap(self.edges, self.terms, x, values, dual)

    def typical_width(self) -> float:
        """What a unit of flow that goes astray adds to the gap."""
        widths = (self.terms.upper - self.terms.lower)[self.free]
        return float(np.median(widths)) + 1e-300 if len(widths) else 1.0


def pose(
    edges: Edges,
    oracles: dict[int, Oracle],
    skeleton: Callable[[], Edges],
    a: Floats,
    b: Floats,
    fixed: Floats,
) -> Problem:
    """`fixed` is NaN at the free vertices, and the system must be feasible."""
    n, held = edges.n_vertices, ~np.isnan(fixed)
    a, b = np.where(held, 0.0, a), np.where(held, 0.0, b)
    supplied = bool(b[a == 0].any())
    parts = components(skeleton() if supplied else edges)
    floating = np.where(np.bincount(parts, held | (a > 0), n)[parts] == 0, parts, -1)
    by_supply = np.argsort(-np.abs(b), kind="stable") if supplied else np.arange(n)
    by_supply = by_supply[floating[by_supply] >= 0]
    roots = by_supply[np.unique(floating[by_supply], return_index=True)[1]]
    start = np.where(held, fixed, 0.0)
    held[roots], b[roots] = True, 0.0

    strengths = _strengths(edges, oracles)
    units = _units(edges._replace(weights=read_only(strengths)), a, b, start, held, parts)
    edges = edges._replace(weights=read_only(edges.weights / units.weight))
    strengths = strengths / units.weight
    a, start = a / units.weight, np.where(held, start - units.centre, 0.0) / units.scale
    b = (b / units.weight - a * units.centre) / units.scale

    lower, upper = _range_in_parts(np.where(held, start, b / np.where(a > 0, a, 1.0)), held | (a > 0), parts)
    lower[held] = upper[held] = start[held]
    supply, demand = (
        np.bincount(parts, (sign * b * (a == 0)).clip(min=0), n)[parts] * ~held for sign in (1, -1)
    )
    limits = np.where(demand > 0, -np.inf, lower), np.where(supply > 0, np.inf, upper)
    if supplied:
        outward, inward = distances_to_anchors(skeleton(), a * units.weight, held)
        lower, upper = lower - demand * (inward * units.weight), upper + supply * (outward * units.weight)
    least_energy = 1e-6 * min(strengths.min(initial=1), a[a > 0].min(initial=1))
    terms, free = Terms(a, b, lower, upper), np.flatnonzero(~held)
    return Problem(edges, oracles, strengths, terms, free, start, floating, least_energy, units, limits)


def _strengths(edges: Edges, oracles: dict[int, Oracle]) -> Floats:
    squares = np.ones(len(edges.weights))
    if len(edges.gains):
        squares = np.where(
            edges.kinds == CARDINALITY, np.add.reduceat(edges.gains**2, edges.starts[:-1]) / 2, 1.0
        )
    for e, oracle in oracles.items():
        squares[e] = oracle.scale**2 or 1.0
    return edges.weights * squares


def _units(edges: Edges, a: Floats, b: Floats, start: Floats, held: Array, parts: Indices) -> Units:
    """Centre each component on its anchors, and scale by what one local step would give."""
    weight = _power_of_two(edges.weights.max(initial=0) or a.max(initial=0))
    mass, (lower, upper) = np.bincount(parts, a / weight, len(a)), _range_in_parts(start, held, parts)
    mean = np.bincount(parts, b / weight, len(a)) / np.where(mass > 0, mass, 1.0)
    is_held = lower <= upper
    centre = np.where(is_held, np.where(is_held, lower, 0) / 2 + np.where(is_held, upper, 0) / 2, mean[parts])
    stiffness = (a + degrees(edges)) / weight
    moves = (b / weight - a / weight * centre) / np.where(stiffness > 0, stiffness, 1.0)
    scale = np.abs(np.where(held, start - centre, moves)).max(initial=0)
    if not np.isfinite(scale):
        raise ValueError("b is so large beside the weights and the regularization that x overflows")
    return Units(centre, _power_of_two(scale), weight)


def _power_of_two(value: float) -> float:
    return float(np.ldexp(0.5, np.frexp(value)[1])) if value else 1.0


def _range_in_parts(values: Floats, counted: Array, parts: Indices) -> tuple[Floats, Floats]:
    lower, upper = np.full(len(parts), np.inf), np.full(len(parts), -np.inf)
    np.minimum.at(lower, parts[counted], values[counted])
    np.maximum.at(upper, parts[counted], values[counted])
    return lower[parts], upper[parts]
