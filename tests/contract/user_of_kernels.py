"""A user's program: each public kernel in a parallel loop of a function that is cached on disk."""

from typing import NamedTuple

import numba
import numpy as np

import nbopt
from nbopt import objectives
from nbopt.kernels import (
    csdpp,
    curvature,
    cvar,
    dictionary,
    fcrf,
    fmeasure,
    hocrf,
    invariance,
    ksubmodular,
    laplacian,
    lattice,
    sparsify,
    subspace,
    tensor,
)


@nbopt.objective
class Distance(NamedTuple):
    points: np.ndarray

    def size(self):
        return len(self.points)

    def loss(self, w, i):
        return (w[0] - self.points[i]) ** 2

    def add_gradient(self, w, i, scale, out):
        out[0] += scale * 2 * (w[0] - self.points[i])


@numba.njit(cache=True, parallel=True)
def on_numbers(tables, loss, grams, out):
    for t in numba.prange(len(tables)):
        table, row, seed = tables[t], tables[t, 0, 0], np.int64(t)
        out[t, 0] = cvar.cvar(row, 0.5)
        out[t, 1] = cvar.minimize(loss, row[:1], 0.5, 20, seed).cvar
        out[t, 2] = fmeasure.expected_f(row, 1.0, 0.0)[1]
        out[t, 3] = fmeasure.decode(row, 1.0, 0.0).expected_f
        out[t, 4] = tensor.spectral_norm(table, 4, seed).value
        out[t, 5] = subspace.lowest_rank(table, seed).rank
        out[t, 6] = dictionary.omp(row, table[1], grams[t], 2).code[0]
        out[t, 7] = invariance.largest_box(table[1], row, row).value
        out[t, 8] = cvar.portfolio(table[0], 0.5, 0.0, row + 0.25).cvar
        out[t, 9] = cvar.regress(table[0], row, 0.5, 0.1).objective


@numba.njit(cache=True, parallel=True)
def on_structures(tables, automaton, structure, arrays, free, cut, bounds, out):
    for t in numba.prange(len(tables)):
        scores, row, seed = tables[t, 0], tables[t, 0, 0], np.int64(t)
        out[t, 0] = hocrf.viterbi(scores, automaton).score
        out[t, 1] = hocrf.log_partition(scores, automaton)
        out[t, 2] = hocrf.marginals(scores, automaton)[0, 0]
        out[t, 2] += hocrf.gradient(scores, automaton, row[:2]).pattern_counts[0]
        out[t, 3] = fcrf.viterbi(scores, structure).score
        built = laplacian.arrays(arrays.starts, arrays.pins, arrays.weights, 4)
        out[t, 4] = laplacian.energy(built, laplacian.solve(arrays, row, scores[1], free, 1e-9).x)
        out[t, 5] = laplacian.smooth(arrays, row, scores[1], 1e-9, seed).x[0]
        out[t, 6] = sparsify.sample(arrays, row, 2, seed).weights[0]
        out[t, 7] = curvature.greedy(cut, seed).value
        out[t, 8] = lattice.maximize(cut, bounds, seed).value
        out[t, 9] = ksubmodular.maximize(cut, 2 + seed, False, seed).value


@numba.njit(cache=True, parallel=True)
def on_learners(tables, first, second, labels, out):
    for t in numba.prange(2):  # a state that learns belongs to one thread
        state = first if t == 0 else second
        out[t, 0] = csdpp.learn(state, tables[t, 0, 0], labels).scores[0]
        out[t, 1] = csdpp.predict(state, tables[t, 0, 0]).scores[0]


def results(compiled):
    """The same loops run as Python call each kernel directly."""
    tables = np.random.default_rng(0).uniform(0.1, 0.9, (2, 2, 4, 4))
    automaton = nbopt.hocrf.automaton({(0, 1): 0.5, (1, 2, 3): 1.0}, 4)
    factorial = nbopt.fcrf.FactorialCRF().fit(
        [tables[0, 0]], [[("a", "x"), ("b", "y"), ("a", "y"), ("b", "x")]]
    )
    graph = nbopt.hypergraph.Hypergraph.from_edges([[0, 1, 2], [1, 3], [0, 3], [2, 3]])
    cut = objectives.k_cut(tables[0, 0] + tables[0, 0].T)
    learners = [nbopt.csdpp.CSDPP(1, random_state=0).fit(tables[0, 0], np.eye(4)[:, :3]) for _ in range(2)]
    arguments = {
        on_numbers: (Distance(np.arange(9.0)), tables[:, 1] @ tables[:, 1].transpose(0, 2, 1)),
        on_structures: (
            automaton,
            factorial.structure_,
            graph.arrays,
            np.full(4, np.nan),
            cut,
            np.ones(4, np.int64),
        ),
        on_learners: (*(learner.state_ for learner in learners), np.array([True, False, True])),
    }
    out = np.zeros((len(arguments), 2, 10))
    for part, (function, given) in zip(out, arguments.items(), strict=True):
        (function if compiled else function.py_func)(tables, *given, part)
    return out, [sum(function.stats.cache_hits.values()) for function in arguments]
