"""Submodular objectives as formulas of a whole point, and their optima by enumeration."""

from itertools import combinations, product

import numpy as np


def facility_location(similarity):
    return lambda x: similarity[x > 0].max(axis=0, initial=0).sum()


def coverage(incidence, weights):
    return lambda x: weights[(incidence[x > 0] > 0).any(axis=0)].sum()


def feature_based(X, concave):
    return lambda x: concave(x @ X).sum()


def log_determinant(kernel, ridge):
    return lambda x: np.linalg.slogdet(np.eye((x > 0).sum()) + kernel[x > 0][:, x > 0] / ridge)[1]


def graph_cut(similarity, redundancy):
    return lambda x: similarity[x > 0].sum() - redundancy * similarity[x > 0][:, x > 0].sum()


def saturated_coverage(similarity, cap):
    return lambda x: np.minimum(x @ similarity, cap * similarity.sum(axis=0)).sum()


def probabilistic_coverage(chances, weights):
    return lambda x: weights @ (1 - ((1 - chances) ** x[:, None]).prod(axis=0))


def laminar(sets, values, linear):
    return lambda x: linear @ x + sum(table[x[each].sum()] for each, table in zip(sets, values, strict=True))


def quadratic(linear, pairs):
    return lambda x: linear @ x + x @ pairs @ x / 2


def revenue(adjacency, p):
    arcs = adjacency - np.diag(np.diag(adjacency))
    return lambda x: (1 - (1 - p) ** x) @ arcs @ (1 - p) ** x


def k_cut(adjacency):
    def worth(a, b):
        return 0 if a == b else 1 if a and b else 0.5

    return lambda x: sum(adjacency[i, j] * worth(x[i], x[j]) for i, j in combinations(range(len(x)), 2))


def k_coverage(incidences, weights):
    def value(x):
        rows = [incidences[label - 1][e] for e, label in enumerate(x) if label]
        return weights[np.any(rows, axis=0)].sum() if rows else 0.0

    return value


def points(bounds):
    return [np.array(x) for x in product(*(range(bound + 1) for bound in bounds))]


def indicator(items, n):
    return np.isin(np.arange(n), list(items)).astype(int)


def optimum(f, bounds, allowed=lambda x: True):
    return max(f(x) for x in points(bounds) if allowed(x))


def greedy(f, n, n_select):
    chosen = []
    for _ in range(min(n_select, n)):
        others = [e for e in range(n) if e not in chosen]
        chosen.append(max(others, key=lambda e: f(indicator([*chosen, e], n))))
    return chosen


def multilinear(f, probabilities):
    chances = np.array([1 - probabilities, probabilities])
    return sum(chances[x, np.arange(len(x))].prod() * f(x) for x in points([1] * len(probabilities)))


def is_submodular(f, bounds):
    grid = points(bounds)
    return all(f(x) + f(y) >= f(np.minimum(x, y)) + f(np.maximum(x, y)) - 1e-9 for x in grid for y in grid)


def is_monotone(f, bounds):
    grid = points(bounds)
    return all(f(x) <= f(y) + 1e-9 for x in grid for y in grid if (x <= y).all())


def has_exchange(h, n):
    """The exchange axiom of M-natural-concave set functions."""
    table, unit = {tuple(x): h(x) for x in points([1] * n)}, np.eye(n + 1, n, dtype=int)
    return all(
        any(
            table[tuple(a - unit[i] + unit[j])] + table[tuple(b + unit[i] - unit[j])]
            >= table[tuple(a)] + table[tuple(b)] - 1e-9
            for j in [*np.flatnonzero(b > a), n]
        )
        for a, b in product(points([1] * n), repeat=2)
        for i in np.flatnonzero(a > b)
    )


def walk_law(up, down, eps=0.0):
    """Where the double greedy walk ends, given each side's unit gains. Stretches within 1 + eps are level."""

    def levelled(gains):
        out = list(gains)
        for t in range(1, len(out)):
            out[t] = out[t - 1] if out[t - 1] > 0 and (1 + eps) * out[t] >= out[t - 1] else out[t]
        return np.maximum(out, 0)

    up, down, law = levelled(up), levelled(down), np.ones(1)
    for steps in range(len(up)):
        following = np.zeros(steps + 2)
        for i, chance in enumerate(law):
            rises = 1.0 if down[steps - i] == 0 else up[i] / (up[i] + down[steps - i])
            following[i : i + 2] += chance * (1 - rises), chance * rises
        law = following
    return law


def payoff_bound(p, b, monotone):
    """The most that `p` can lose against each label, by a linear programme over the hidden gains."""
    from scipy.optimize import linprog

    k = len(p)
    sums = -np.array([indicator(pair, k) for pair in combinations(range(k), 2)])
    box = [(0 if monotone else None, gain) for gain in b]
    worst = [-linprog(p - row, sums, np.zeros(len(sums)), bounds=box).fun for row in np.eye(k)]
    return np.array(worst) - (1 - 1 / k if monotone else 1) * p @ b


def greedy_trap(k):
    """An incidence and weights on which k rows are worth k, and greedy takes k decoys instead."""
    pieces = (1 + 1e-6) * (1 - 1 / k) ** np.arange(k) / k
    rows = np.kron(np.eye(k), np.ones(k + 1))
    decoys = np.tile(np.eye(k, k + 1), k)
    return np.vstack([rows, decoys]), np.tile([*pieces, 1 - pieces.sum()], k)
