"""Sparsifiers from their definitions. An arc is (tails, heads, weight), on the vertices 0..n-1."""

from itertools import combinations, permutations, product

import numpy as np
from scipy.optimize import linprog


def arcs_of(H):
    edges = H.edges if H.directed else [(edge, edge) for edge in H.edges]
    return [(list(t), list(h), w) for (t, h), w in zip(edges, H.weights, strict=True)]


def stretches(arcs, X):
    """For each arc, its stretch at each row of X."""
    return np.array([(X[..., t].max(axis=-1) - X[..., h].min(axis=-1)).clip(0) for t, h, _ in arcs])


def exact_distortion(arcs, others, n):
    """On each face of a vertex order's cone both energies are quadratic, so the worst x is an eigenvector."""
    worst, weights = 0.0, [np.array([w for *_, w in each]) for each in (arcs, others)]
    for n_gaps in range(1, n):
        levels = np.array([x for x in product(range(n_gaps + 1), repeat=n) if len(set(x)) == n_gaps + 1])
        steps = (levels[:, None] > np.arange(n_gaps)[:, None]).astype(float)
        Q, R = (
            np.einsum("e,efi,efj->fij", w, *[stretches(each, steps)] * 2)
            for each, w in zip((arcs, others), weights, strict=True)
        )
        regular = np.linalg.matrix_rank(Q) == n_gaps  # else a smaller face has the same energies
        values, vectors = np.linalg.eig(np.linalg.solve(Q[regular], R[regular]))
        inside = np.abs(np.sign(vectors.real).sum(axis=1)) == n_gaps
        worst = max(worst, np.abs(values.real[inside] - 1).max(initial=0))
    return worst


def reach(arcs, n):
    out = np.eye(n, dtype=bool)
    for tails, heads, _ in arcs:
        out[np.ix_(tails, heads)] = True
    for k in range(n):
        out |= np.outer(out[:, k], out[k])
    return out


def bridges(arcs, n):
    return np.array([(reach(arcs[:e] + arcs[e + 1 :], n) != reach(arcs, n)).any() for e in range(len(arcs))])


def pair_scores(arcs, n, two_hops):
    pairs = [[(u, v) for u in tails for v in heads if u != v] for tails, heads, _ in arcs]
    cover, split = np.zeros((2, n, n))
    for own, (*_, w) in zip(pairs, arcs, strict=True):
        for pair in own:
            cover[pair] += w
            split[pair] += w / len(own)
    for u, v in permutations(range(n), 2) if two_hops else []:
        paths = [1 / (1 / split[u, k] + 1 / split[k, v]) for k in range(n) if split[u, k] and split[k, v]]
        cover[u, v] = max(cover[u, v], split[u, v] + sum(paths))
    return np.array([w / min(cover[pair] for pair in own) for own, (*_, w) in zip(pairs, arcs, strict=True)])


def all_cuts(sets, max_tails, max_heads):
    """A column for every arc within the limits."""
    n = sets.shape[1]
    tails, heads = (
        [list(c) for k in range(most) for c in combinations(range(n), k + 1)]
        for most in (max_tails, max_heads)
    )
    return stretches([(t, h, 1) for t in tails for h in heads], sets.astype(float)).T


def least_absolute_error(cuts, values):
    count, identity = cuts.shape[1], np.eye(len(values))
    costs = np.append(np.zeros(count), np.ones(2 * len(values)))
    return linprog(costs, A_eq=np.hstack([cuts, identity, -identity]), b_eq=values).fun / len(values)
