"""Dual block descent, for problems in which every vertex is regularised."""

from collections.abc import Iterator

import numpy as np

from nbopt._core.progress import slices
from nbopt._impl.laplacian.descent_kernels import sweep
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.problem import Iterate, Problem
from nbopt._numeric.random_streams import new_stream

MAX_ITER = 2000
# Computing the gap costs half a sweep, so it is not done after every one.
SWEEPS_PER_ITERATION = 5


def applies(problem: Problem) -> bool:
    return bool(problem.terms.a.all()) and not problem.oracles


def iteration_cost(problem: Problem) -> float:
    """The rough time of one iteration, in nanoseconds."""
    return 3e4 + (SWEEPS_PER_ITERATION + 0.5) * (
        70 * len(problem.edges.weights) + 8 * len(problem.edges.pins)
    )


def iterate(problem: Problem, seed: int) -> Iterator[Iterate]:
    edges, a, stream = problem.edges, problem.terms.a, new_stream(seed, 0)
    x, dual = problem.terms.b / a, Dual(np.zeros(len(edges.pins)), np.zeros(len(edges.weights)))
    while True:
        for start, stop in slices(SWEEPS_PER_ITERATION, first=int(10**7 / (len(edges.pins) + 1)) + 1):
            sweep(edges, a, x, dual, stop - start, stream)
        yield x.copy(), Dual(dual.flows.copy(), dual.currents.copy())
