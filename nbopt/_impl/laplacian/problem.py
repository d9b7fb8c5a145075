"""A Laplacian system scaled to standard units, with bounds that contain a solution."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from nbopt._core.checks import read_only
from nbopt._impl.hypergraph.edge_kernels import CARDINALITY, Edges, components, degrees
from nbopt._impl.hypergraph.oracles import Oracle, extensions_with_oracles
from nbopt._impl.laplacian.gap_kernels import Dual, VertexTerms, energy_and_gap
from nbopt._impl.laplacian.reachability import distances_to_anchors
from nbopt._types import Array, Floats, Indices

Iterate: TypeAlias = tuple[Floats, Dual]


class Units(NamedTuple):
    """The user's x is ``centre + scale * x``, and their weights are `weight` times ours."""

    centre: Floats
    scale: float
    weight: float


class Problem(NamedTuple):
    """One system, in standard units.

    `start` holds the values of the vertices that are not `free`, and 0 elsewhere. `edge_scales` is about each
    edge's energy when x spreads over a range of 1.

    An anchor is a vertex that is fixed or regularised. In each component without one, a vertex is fixed at 0.
    `floating` gives each vertex of such a component its component's label, and the others -1. The tolerance
    is relative to the energy, or to `energy_floor` if that is larger.
    """

    edges: Edges
    oracles: dict[int, Oracle]
    edge_scales: Floats
    terms: VertexTerms
    free: Indices
    start: Floats
    floating: Indices
    energy_floor: float
    units: Units
    limits: tuple[Floats, Floats]

    def clipped(self, x: Floats) -> Floats:
        """Clip x to its anchors' range, on each side where the maximum principle allows it."""
        return x.clip(*self.limits)

    def energy_and_gap(self, x: Floats, dual: Dual) -> tuple[float, float]:
        """Return the energy and the duality gap."""
        values = extensions_with_oracles(self.edges, self.oracles, x)
        return energy_and_gap(self.edges, self.terms, x, values, dual)

    def median_bound_width(self) -> float:
        """About how much a unit of residual flow at a vertex adds to the duality gap."""
        widths = (self.terms.upper - self.terms.lower)[self.free]
        return float(np.median(widths)) + 1e-300 if len(widths) else 1.0


def scaled_problem(
    edges: Edges,
    oracles: dict[int, Oracle],
    arc_relaxation: Callable[[], Edges],
    a: Floats,
    b: Floats,
    fixed: Floats,
) -> Problem:
    """Scale a feasible system and bound its solution. `fixed` is NaN at the free vertices."""
    n, is_fixed = edges.n_vertices, ~np.isnan(fixed)
    a, b = np.where(is_fixed, 0.0, a), np.where(is_fixed, 0.0, b)
    has_supply = bool(b[a == 0].any())
    component = components(arc_relaxation() if has_supply else edges)
    floating = np.where(np.bincount(component, is_fixed | (a > 0), n)[component] == 0, component, -1)
    by_supply = np.argsort(-np.abs(b), kind="stable") if has_supply else np.arange(n)
    by_supply = by_supply[floating[by_supply] >= 0]
    roots = by_supply[np.unique(floating[by_supply], return_index=True)[1]]
    start = np.where(is_fixed, fixed, 0.0)
    is_fixed[roots], b[roots] = True, 0.0

    edge_scales = _edge_scales(edges, oracles)
    units = _units(edges._replace(weights=read_only(edge_scales)), a, b, start, is_fixed, component)
    edges = edges._replace(weights=read_only(edges.weights / units.weight))
    edge_scales = edge_scales / units.weight
    a, start = a / units.weight, np.where(is_fixed, start - units.centre, 0.0) / units.scale
    b = (b / units.weight - a * units.centre) / units.scale

    lower, upper = component_ranges(
        np.where(is_fixed, start, b / np.where(a > 0, a, 1.0)), is_fixed | (a > 0), component
    )
    lower[is_fixed] = upper[is_fixed] = start[is_fixed]
    supply, demand = (
        np.bincount(component, (sign * b * (a == 0)).clip(min=0), n)[component] * ~is_fixed
        for sign in (1, -1)
    )
    limits = np.where(demand > 0, -np.inf, lower), np.where(supply > 0, np.inf, upper)
    if has_supply:
        outward, inward = distances_to_anchors(arc_relaxation(), a * units.weight, is_fixed)
        lower, upper = lower - demand * (inward * units.weight), upper + supply * (outward * units.weight)
    energy_floor = 1e-6 * min(edge_scales.min(initial=1), a[a > 0].min(initial=1))
    terms, free = VertexTerms(a, b, lower, upper), np.flatnonzero(~is_fixed)
    return Problem(edges, oracles, edge_scales, terms, free, start, floating, energy_floor, units, limits)


def _edge_scales(edges: Edges, oracles: dict[int, Oracle]) -> Floats:
    squares = np.ones(len(edges.weights))
    if len(edges.gains):
        squares = np.where(
            edges.kinds == CARDINALITY, np.add.reduceat(edges.gains**2, edges.starts[:-1]) / 2, 1.0
        )
    for e, oracle in oracles.items():
        squares[e] = oracle.scale**2 or 1.0
    return edges.weights * squares


def _units(edges: Edges, a: Floats, b: Floats, start: Floats, is_fixed: Array, component: Indices) -> Units:
    """Centre each component on its anchors, and scale x by the size of one Jacobi step."""
    weight = power_of_two(edges.weights.max(initial=0) or a.max(initial=0))
    mass = np.bincount(component, a / weight, len(a))
    (lower, upper) = component_ranges(start, is_fixed, component)
    mean = np.bincount(component, b / weight, len(a)) / np.where(mass > 0, mass, 1.0)
    has_fixed = lower <= upper
    centre = np.where(
        has_fixed, np.where(has_fixed, lower, 0) / 2 + np.where(has_fixed, upper, 0) / 2, mean[component]
    )
    diagonal = (a + degrees(edges)) / weight
    jacobi_step = (b / weight - a / weight * centre) / np.where(diagonal > 0, diagonal, 1.0)
    scale = np.abs(np.where(is_fixed, start - centre, jacobi_step)).max(initial=0)
    if not np.isfinite(scale):
        raise ValueError("b is so large beside the weights and the regularization that x overflows")
    return Units(centre, power_of_two(scale), weight)


def power_of_two(value: float) -> float:
    return float(np.ldexp(0.5, np.frexp(value)[1])) if value else 1.0


def component_ranges(values: Floats, mask: Array, component: Indices) -> tuple[Floats, Floats]:
    lower, upper = np.full(len(component), np.inf), np.full(len(component), -np.inf)
    np.minimum.at(lower, component[mask], values[mask])
    np.maximum.at(upper, component[mask], values[mask])
    return lower[component], upper[component]
