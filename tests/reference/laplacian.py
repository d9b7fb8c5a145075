"""Laplacian systems from their definitions: set functions, enumeration and CVXPY."""

from itertools import pairwise, permutations, product
from typing import NamedTuple

import numpy as np


class Edge(NamedTuple):
    """`cost` takes a mask over `pins`. An arc also has its `tails` and `heads`."""

    pins: list
    weight: float
    cost: object
    tails: list | None = None
    heads: list | None = None


def arc(tails, heads, weight=1.0):
    pins = sorted({*tails, *heads})
    is_tail, is_head = np.isin(pins, tails), np.isin(pins, heads)
    return Edge(
        pins, weight, lambda mask: float(mask[is_tail].any() and not mask[is_head].all()), tails, heads
    )


def all_sets(n):
    return np.array(list(product([False, True], repeat=n))).reshape(-1, n)


def cut(edges, mask):
    return sum(edge.weight * edge.cost(mask[edge.pins]) for edge in edges)


def extension(edge, x):
    values = x[edge.pins]
    levels = np.unique(values)
    return sum(edge.cost(values > low) * (high - low) for low, high in pairwise(levels))


def energy(edges, x):
    return sum(edge.weight * extension(edge, x) ** 2 for edge in edges)


def corners(edge):
    found = set()
    for ranks in map(np.array, permutations(range(len(edge.pins)))):
        found.add(tuple(edge.cost(ranks <= rank) - edge.cost(ranks < rank) for rank in ranks))
    return np.array(sorted(found))


def least_objective(edges, a, b, fixed):
    import cvxpy as cp

    x, terms = cp.Variable(len(b)), []
    for edge in edges:
        if edge.tails is None:
            terms.append(edge.weight * cp.square(cp.pos(cp.max(corners(edge) @ x[edge.pins]))))
        elif edge.tails and edge.heads:
            terms.append(edge.weight * cp.square(cp.pos(cp.max(x[edge.tails]) - cp.min(x[edge.heads]))))
    objective = cp.Minimize(sum(terms) / 2 + a @ cp.square(x) / 2 - b @ x)
    problem = cp.Problem(objective, [x[v] == value for v, value in fixed.items()])
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)


def closed_sets(edges, n):
    return [mask for mask in all_sets(n) if cut(edges, mask) < 1e-12]


def least_correction(edges, b, anchors):
    """Anchors take up any supply, so only sets without them, or with them all, set limits."""
    import cvxpy as cp

    p, closed = cp.Variable(len(b)), closed_sets(edges, len(b))
    limits = [mask @ (b + p) <= 0 for mask in closed if not mask[anchors].any()]
    limits += [~mask @ (b + p) >= 0 for mask in closed if mask[anchors].all()]
    cp.Problem(cp.Minimize(cp.sum_squares(p)), limits).solve(
        cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12
    )
    return p.value


def clique_laplacian(edges, n):
    matrix = np.zeros((n, n))
    for edge in edges:
        for u, v in permutations(edge.pins, 2):
            matrix[u, [u, v]] += np.array([1, -1]) * edge.weight / (len(edge.pins) - 1)
    return matrix
