"""Small random objectives, each beside its formula, and exact expectations over a solver's coins."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import nbopt
from nbopt import objectives
from nbopt._impl.submodular.objectives.exemplars import from_points
from nbopt._impl.submodular.objectives.points import PointSet
from tests.reference import submodular as plain

MONOTONE = ["facility", "sparse facility", "coverage", "sqrt", "log1p", "laminar", "rising quadratic"]
KINDS = [
    *MONOTONE,
    "log det",
    "graph cut",
    "saturated",
    "chances",
    "points",
    "quadratic",
    "revenue",
    "k_cut",
    "k_coverage",
]


def draw(kind, seed, n=7):
    generator = np.random.default_rng(seed)
    table = generator.random((n, n + 4)) * (generator.random((n, n + 4)) < min(0.45, 5 / n))
    weights, arcs = generator.random(n + 4), table[:, :n]
    edges = np.triu(arcs, 1) + np.triu(arcs, 1).T
    match kind:
        case "facility":
            table = generator.random(table.shape) ** 3
            return objectives.facility_location(table), plain.facility_location(table)
        case "sparse facility":
            table[:, 0] = generator.random(n)
            return objectives.facility_location(sparse.csr_array(table)), plain.facility_location(table)
        case "coverage":
            return objectives.coverage(table, weights=weights), plain.coverage(table, weights)
        case "sqrt" | "log1p":
            return objectives.feature_based(table, concave=kind), plain.feature_based(
                table, getattr(np, kind)
            )
        case "log det":
            kernel = (table - 0.2) @ (table - 0.2).T
            return objectives.log_determinant(kernel, ridge=0.3), plain.log_determinant(kernel, 0.3)
        case "graph cut":
            return objectives.graph_cut(arcs, redundancy=0.9), plain.graph_cut(arcs, 0.9)
        case "saturated":
            return objectives.saturated_coverage(table, cap=0.6), plain.saturated_coverage(table, 0.6)
        case "chances":
            table[0, 0], table[1, 1] = 1, 1e-4
            objective = objectives.probabilistic_coverage(table, weights=weights)
            return objective, plain.probabilistic_coverage(table, weights)
        case "points":
            distances = cdist(table, table, "sqeuclidean")
            objective = from_points(PointSet.read(table, "sqeuclidean"))
            return objective, plain.facility_location(distances.max() - distances)
        case "laminar":
            order = generator.permutation(n)
            sets = [order[:2], order, order[: n // 2 + 1], order[n // 2 + 1 :], order[:2]]
            values = [np.r_[0, np.sort(generator.random(8 * n))[::-1].cumsum()] for _ in sets]
            return objectives.laminar(sets, values, linear=weights[:n]), plain.laminar(
                sets, values, weights[:n]
            )
        case "rising quadratic":
            terms = edges.sum(axis=1) + weights[:n] / 4, -edges
            return objectives.quadratic(*terms), plain.quadratic(*terms)
        case "quadratic":
            terms = 4 * weights[:n] + 3 * arcs.sum(axis=1), -2 * arcs - np.eye(n)
            return objectives.quadratic(*terms), plain.quadratic(*terms)
        case "revenue":
            return objectives.revenue(arcs, p=0.4), plain.revenue(arcs, 0.4)
        case "k_cut":
            return objectives.k_cut(edges), plain.k_cut(edges)
    layers = generator.random((3, *table.shape)) < 0.25
    return objectives.k_coverage(layers, weights=weights), plain.k_coverage(layers, weights)


@nbopt.objective
class Sqrt(NamedTuple):
    weights: np.ndarray

    def size(self):
        return len(self.weights)

    def start(self):
        return np.zeros(1)

    def gain(self, state, e, old, new):
        return np.sqrt(max(state[0] + (new - old) * self.weights[e], 0.0)) - np.sqrt(state[0])

    def move(self, state, e, old, new):
        state[0] += (new - old) * self.weights[e]


def expectation(run, monkeypatch, module, name, chances):
    """The exact mean of ``run()``, over every outcome of the draws that ``module.name`` makes.

    ``chances(*arguments)`` gives a draw's probabilities. The solver must run as Python, for the patch to
    count.
    """
    total, pending = 0.0, [((), 1.0)]
    while pending:
        script, weight = pending.pop()
        made = []

        def scripted(stream, *arguments, script=script, made=made):
            nonlocal weight
            if len(made) < len(script):
                made.append(script[len(made)])
            else:
                (first, chance), *others = [(i, p) for i, p in enumerate(chances(*arguments)) if p > 0]
                pending.extend(((*made, i), weight * p) for i, p in others)
                made.append(first)
                weight *= chance
            return made[-1]

        with monkeypatch.context() as patch:
            patch.setattr(module, name, scripted)
            value = run()
        total += weight * value
    return total
