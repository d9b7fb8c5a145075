"""A solve in nopython code: the scaling of `problem`, and `interior_point` with the sparse solver.

It runs the same kernels as those drivers, but in one call, without their choice of methods or their slices.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import as_read_only, stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges, components, degrees, is_cuttable, lovasz_extensions
from nbopt._impl.laplacian.gap_kernels import VertexTerms, energy_and_gap
from nbopt._impl.laplacian.interior_point_kernels import Links, corrector_rhs, predictor_rhs, take_step
from nbopt._impl.laplacian.network_kernels import (
    GROUND,
    Topology,
    build_network,
    extract_dual,
    initialize_iterate,
)
from nbopt._numeric import elimination_kernels as elimination
from nbopt._numeric.elimination_kernels import CGState, Factor, Graph, Ordering
from nbopt._numeric.random_streams import new_stream, uniform
from nbopt._numeric.sort import sort_pairs
from nbopt._types import AT_LIMIT, DONE, Array, Floats, Indices

_MAX_ITER, _MAX_STALLED, _MAX_CG_ITERATIONS, _MAX_BOUND_SWEEPS = 200, 20, 1000, 20


class Standardised(NamedTuple):
    """The user's x is ``centre + scale * x``. `start` has the fixed values, and `nodes` numbers the others.

    `floating` has the component of each vertex that no anchor holds, and otherwise the number of vertices.
    """

    start: Floats
    nodes: Array
    free: Indices
    component: Indices
    floating: Indices
    centre: Floats
    scale: float


@jit.helper
def standardise(edges: Edges, weight: float, a: Floats, b: Floats, x: Floats) -> Standardised:
    """Scale `a` and `b` in place. x is NaN where free. The scale is NaN if a component is unbalanced."""
    n = len(x)
    component, diagonal = components(edges), degrees(edges)
    # Rows of sums and extremes over each component.
    table, roots, floating = np.zeros((5, n)), np.empty(n, np.int64), np.empty(n, np.int64)
    mass, total, size, low, high, balanced = table[0], table[1], table[2], table[3], table[4], True
    for v in range(n):
        stay_rolled()
        c = component[v]
        if c == v:
            low[c], high[c], roots[c] = np.inf, -np.inf, v
        if x[v] == x[v]:
            a[v], b[v], low[c], high[c] = 0.0, 0.0, min(low[c], x[v]), max(high[c], x[v])
        a[v], b[v] = a[v] / weight, b[v] / weight
        mass[c], total[c], size[c] = mass[c] + a[v], total[c] + b[v], size[c] + abs(b[v])
        roots[c] = v if abs(b[v]) > abs(b[roots[c]]) else roots[c]
    start, centre, scale = np.zeros(n), np.zeros(n), 0.0
    nodes, free, n_free = np.empty(n, np.uint32), np.empty(n, np.int64), 0
    for v in range(n):
        stay_rolled()
        c, nodes[v] = component[v], GROUND
        if low[c] <= high[c] or mass[c] > 0:
            centre[v], roots[c] = low[c] / 2 + high[c] / 2 if low[c] <= high[c] else total[c] / mass[c], -1
        balanced &= roots[c] < 0 or abs(total[c]) <= 1e-10 * size[c]
        floating[v] = n if roots[c] < 0 else c
        if x[v] == x[v]:
            start[v] = x[v] - centre[v]
        elif roots[c] == v:
            b[v] = 0.0
        else:
            b[v] -= a[v] * centre[v]
            nodes[v], free[n_free], n_free = n_free, v, n_free + 1
            scale = max(scale, abs(b[v]) / (a[v] + diagonal[v]))
        scale = max(scale, abs(start[v]))
    scale = scale if scale > 0 else 1.0
    for v in range(n):
        stay_rolled()
        b[v], start[v] = b[v] / scale, start[v] / scale
    return Standardised(
        start, nodes, free[:n_free], component, floating, centre, scale if balanced else np.nan
    )


@jit.helper
def restore(problem: Standardised, solution: Floats, x: Floats) -> None:
    """Fill in x where it is NaN, in the user's units, and with mean 0 on each floating component."""
    sums, counts = np.zeros(len(x) + 1), np.zeros(len(x) + 1)
    for v in range(len(x)):
        stay_rolled()
        sums[problem.floating[v]] += solution[v]
        counts[problem.floating[v]] += 1
    sums[-1] = 0.0
    for v in range(len(x)):
        stay_rolled()
        if x[v] != x[v]:
            mean = sums[problem.floating[v]] / counts[problem.floating[v]]
            x[v] = problem.centre[v] + problem.scale * (solution[v] - mean)


@jit.helper
def cuttable_edges(edges: Edges) -> tuple[Edges, float]:
    """The edges that add to the energy, with weights over the largest, and that weight."""
    m, count, heaviest = len(edges.weights), 0, 0.0
    bounds, pins, weights = np.zeros(3 * m + 1, np.int64), np.empty(len(edges.pins), np.uint32), np.empty(m)
    starts, head_starts, tail_ends = bounds[: m + 1], bounds[m + 1 : 2 * m + 1], bounds[2 * m + 1 :]
    for e in range(m):
        if is_cuttable(edges, e):
            shift, heaviest = starts[count] - edges.starts[e], max(heaviest, edges.weights[e])
            for k in range(edges.starts[e], edges.starts[e + 1]):
                stay_rolled()
                pins[k + shift] = edges.pins[k]
            head_starts[count], tail_ends[count] = edges.head_starts[e] + shift, edges.tail_ends[e] + shift
            starts[count + 1], weights[count] = edges.starts[e + 1] + shift, edges.weights[e]
            count += 1
    for e in range(count):
        stay_rolled()
        weights[e] /= heaviest
    kept = Edges(
        edges.n_vertices,
        as_read_only(starts[: count + 1]),
        as_read_only(head_starts[:count]),
        as_read_only(tail_ends[:count]),
        as_read_only(pins[: starts[count]]),
        as_read_only(weights[:count]),
        edges.kinds[:count],
        edges.gains,
    )
    return kept, heaviest if count else 1.0


@jit.helper
def bounded_terms(
    edges: Edges, a: Floats, b: Floats, x: Floats, nodes: Array, component: Indices
) -> VertexTerms:
    """The bounds of `reachability.distances_to_anchors`. Any path gives one, so a few sweeps will do."""
    n, m, table, longest = len(x), len(edges.weights), np.zeros((6, len(x))), 0.0
    low, high, supply, demand, outward, inward = table[0], table[1], table[2], table[3], table[4], table[5]
    for v in range(n):
        stay_rolled()
        c = component[v]
        if c == v:
            low[c], high[c] = np.inf, -np.inf
        if nodes[v] == GROUND or a[v] > 0:
            level, outward[v] = (b[v] / a[v], 1 / a[v]) if a[v] > 0 else (x[v], 0.0)
            low[c], high[c], longest = min(low[c], level), max(high[c], level), max(longest, outward[v])
        else:
            supply[c], demand[c], outward[v] = supply[c] + max(b[v], 0.0), demand[c] - min(b[v], 0.0), np.inf
        inward[v] = outward[v]
    for e in range(m):
        stay_rolled()
        longest += 1 / edges.weights[e]
    for step in range(m * _MAX_BOUND_SWEEPS):
        e = step % m if step // m % 2 else m - 1 - step % m
        to_heads = to_tails = np.inf
        for k in range(edges.starts[e], edges.starts[e + 1]):
            stay_rolled()
            to_heads = min(to_heads, outward[edges.pins[k]]) if k >= edges.head_starts[e] else to_heads
            to_tails = min(to_tails, inward[edges.pins[k]]) if k < edges.tail_ends[e] else to_tails
        for k in range(edges.starts[e], edges.starts[e + 1]):
            stay_rolled()
            if k < edges.tail_ends[e]:
                outward[edges.pins[k]] = min(outward[edges.pins[k]], to_heads + 1 / edges.weights[e])
            if k >= edges.head_starts[e]:
                inward[edges.pins[k]] = min(inward[edges.pins[k]], to_tails + 1 / edges.weights[e])
    lower, upper = np.empty(n), np.empty(n)
    for v in range(n):
        stay_rolled()
        c = component[v]
        lower[v] = x[v] if nodes[v] == GROUND else low[c] - demand[c] * min(inward[v], longest)
        upper[v] = x[v] if nodes[v] == GROUND else high[c] + supply[c] * min(outward[v], longest)
    return VertexTerms(a, b, lower, upper)


@jit.helper
def interior_point(
    edges: Edges, terms: VertexTerms, x: Floats, nodes: Array, free: Indices, tol: float
) -> tuple[Floats, float, float, int]:
    m, n_free, a = len(edges.weights), len(free), terms.a
    topology = build_network(edges, terms, nodes, n_free, m + n_free, n_free < 0)
    links, ground = _links(edges, a, free, topology)
    n_constraints, stream = len(links.sources) - links.n_resistors, new_stream(variable(0), variable(0))
    ordering = elimination.sort_links(_low_degrees_first(links, ground, stream), links.sources, links.targets)
    supplies, damping, best = np.zeros(ground + 1), np.zeros(len(x)), np.empty(len(x))
    floor, width, has_supply, has_loose_supply = 1e-6, 1e-300, False, False
    for e in range(m):
        stay_rolled()
        floor = min(floor, 1e-6 * edges.weights[e])
    for k in range(len(edges.pins)):
        stay_rolled()
        damping[edges.pins[k]] += a[edges.pins[k]] == 0
    for i in range(n_free):
        stay_rolled()
        v = free[i]
        supplies[i], has_supply = terms.b[v], has_supply or terms.b[v] != 0
        has_loose_supply |= terms.b[v] != 0 and a[v] == 0
        floor, width = (
            min(floor, 1e-6 * a[v]) if a[v] > 0 else floor,
            width + (terms.upper[v] - terms.lower[v]) / n_free,
        )
    best_energy, least_gap, n_stalled = np.nan, np.inf, 0
    complementarity, energy_scale, spread = 0.0, 0.0, 1.0
    # Only a linear solve reveals the scale of x, so with supplies the first step ignores the constraints.
    for n_iter in range(-1 if has_supply and n_constraints > 0 else 0, _MAX_ITER):
        if n_iter >= 0:
            energy = 0.0
            for e in range(m):
                stay_rolled()
                energy += links.flows[e] ** 2 / edges.weights[e]
            if n_iter == 0 or (energy > 100 * energy_scale and n_constraints > 0):
                energy_scale, complementarity, spread = _centre(edges, topology, links, x, max(energy, floor))
            for i in range(n_free):
                stay_rolled()
                barrier = complementarity / max(n_constraints, 1) / (10 * spread) ** 2
                links.flows[m + i] = a[free[i]] * x[free[i]]
                links.conductances[m + i] = a[free[i]] + barrier * damping[free[i]]
        graph, factor = _factorise(ordering, links.conductances, stream)
        rhs, length = predictor_rhs(links, supplies), 1.0
        step = _solve(ordering, graph, factor, rhs, 1e-2 if n_constraints else 1e-10, np.inf)
        if n_iter >= 0:
            if n_constraints:
                barrier = corrector_rhs(links, step, rhs) / (10 * spread) ** 2
                for i in range(n_free):
                    stay_rolled()
                    rhs[i] -= barrier * damping[free[i]] * x[free[i]]
                step = _solve(ordering, graph, factor, rhs, 1e-2, 0.1 * complementarity / width)
            length, complementarity = take_step(links, step)
        for i in range(n_free):
            stay_rolled()
            x[free[i]] += length * step[i]
        if n_iter < 0:
            continue
        point = np.empty(len(x))
        for v in range(len(x)):
            stay_rolled()
            # Clipping to bounds that rest on the supplies would hide an infeasible system.
            point[v] = x[v] if has_loose_supply else min(max(x[v], terms.lower[v]), terms.upper[v])
        dual = extract_dual(edges, topology, links.flows)
        energy, gap = energy_and_gap(edges, terms, point, lovasz_extensions(edges, point), dual)
        n_stalled += 1
        if gap < least_gap or n_iter == 0:
            best, best_energy, least_gap, n_stalled = point, energy, gap, 0
        if least_gap <= tol * max(best_energy / 2, floor):
            return best, best_energy, least_gap, DONE
        if n_stalled > _MAX_STALLED or not complementarity < np.inf:
            break
    return best, best_energy, least_gap, AT_LIMIT


@jit.helper
def _links(edges: Edges, a: Floats, free: Indices, topology: Topology) -> tuple[Links, int]:
    """The links of `interior_point.Network`, and the number of the ground node."""
    sources, targets, sides, m, ground = (
        topology.sources,
        topology.targets,
        topology.sides,
        len(edges.weights),
        len(free),
    )
    table = np.zeros((4, len(sources)))
    links = Links(sources, targets, m + len(free), table[0], table[1], table[2], table[3])
    for i in range(len(free)):
        stay_rolled()
        sources[m + i], targets[m + i], links.conductances[m + i] = i, GROUND, a[free[i]]
    for side in range(2 * m):
        links.conductances[side // 2] = weight = edges.weights[side // 2]
        ground += sides[side + 1] > sides[side]
        for k in range(sides[side], sides[side + 1]):
            stay_rolled()
            links.conductances[k] = weight / (sides[side + 1] - sides[side])
    for k in range(len(sources)):
        stay_rolled()
        sources[k], targets[k] = min(np.int64(sources[k]), ground), min(np.int64(targets[k]), ground)
    return links, ground


@jit.helper
def _centre(
    edges: Edges, topology: Topology, links: Links, x: Floats, energy: float
) -> tuple[float, float, float]:
    """Make a strictly feasible iterate at x. Return its energy, its complementarity and the size of x."""
    m, margins, found, complementarity, spread = (
        len(edges.weights),
        lovasz_extensions(edges, x),
        0.0,
        0.0,
        1.0,
    )
    for e in range(m):
        stay_rolled()
        found += edges.weights[e] * margins[e] ** 2
    energy, found = max(energy, found), 0.0
    for e in range(m):
        stay_rolled()
        margins[e] = np.sqrt(energy / m / edges.weights[e])
    initialize_iterate(edges, topology, x, margins, links.flows, links.slacks)
    for k in range(len(links.flows)):
        stay_rolled()
        if k < m:
            found += links.flows[k] ** 2 / edges.weights[k]
        elif k >= links.n_resistors:
            links.conductances[k] = links.flows[k] / links.slacks[k]
            complementarity += links.flows[k] * links.slacks[k]
    for v in range(len(x)):
        stay_rolled()
        spread = max(spread, abs(x[v]))
    return max(energy, found), complementarity, spread


@jit.helper
def _low_degrees_first(links: Links, ground: int, stream: Array) -> Indices:
    keys, order = np.empty(ground + 1), np.empty(ground + 1, np.int64)
    for node in range(ground + 1):
        stay_rolled()
        keys[node], order[node] = uniform(stream), node
    for k in range(len(links.sources)):
        stay_rolled()
        keys[links.sources[k]] += 1
        keys[links.targets[k]] += 1
    sort_pairs(keys, order, ground)
    return order


@jit.helper
def _factorise(ordering: Ordering, conductances: Floats, stream: Array) -> tuple[Graph, Factor]:
    n, graph = len(ordering.order) - 1, Graph(ordering.rows, ordering.columns, np.empty(len(ordering.links)))
    for k in range(len(ordering.links)):
        stay_rolled()
        graph.conductances[k] = conductances[ordering.links[k]]
    schur, starts, resistances = (
        elimination.initial_complement(graph, n),
        np.zeros(n + 1, np.int64),
        np.empty(n),
    )
    factor, done = Factor(starts, np.empty(0, np.uint32), np.empty(0), resistances), variable(0)
    while done < n:
        capacity = 2 * (starts[done] + len(ordering.links) + n)
        larger = Factor(starts, np.empty(capacity, np.uint32), np.empty(capacity), resistances)
        for k in range(starts[done]):
            stay_rolled()
            larger.columns[k], larger.multipliers[k] = factor.columns[k], factor.multipliers[k]
        factor, done = larger, elimination.eliminate(schur, larger, done, capacity, stream)
    return graph, factor


@jit.helper
def _solve(
    ordering: Ordering, graph: Graph, factor: Factor, rhs: Floats, tol: float, max_sum: float
) -> Floats:
    table = np.zeros((4, len(rhs)))
    state = CGState(table[0], table[1], table[2], table[3], np.zeros(2))
    for i in range(len(rhs)):
        stay_rolled()
        state.residual[i] = rhs[ordering.order[i]]
    elimination.precondition(factor, state.residual, state.direction)
    for i in range(len(rhs)):
        stay_rolled()
        state.norms[0] += state.residual[i] * state.direction[i]
    elimination.conjugate_gradient_steps(
        graph, factor, state, variable(_MAX_CG_ITERATIONS), tol**2 * state.norms[0], max_sum
    )
    for i in range(len(rhs)):
        stay_rolled()
        state.work[ordering.order[i]] = state.potentials[i]
    return state.work
