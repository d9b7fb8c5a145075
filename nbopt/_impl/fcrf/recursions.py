"""The open model's two recursions on one sequence, in slices, since one sequence can take minutes."""

from collections.abc import Iterator

import numpy as np

from nbopt._core.progress import slices
from nbopt._impl.crf.kernel_types import Chains
from nbopt._impl.fcrf import dense_kernels as dense
from nbopt._impl.fcrf import dense_viterbi_kernels as dense_best
from nbopt._impl.fcrf import marked_kernels as marked
from nbopt._types import Floats, Indices


class Recursion:
    """`cost` is about the operations that a position takes."""

    def __init__(self, chains: Chains, cost: float) -> None:
        self.chains, self.at_once = chains, max(int(2e7 / cost), 1)

    def _forwards(self, length: int) -> Iterator[tuple[int, int]]:
        return slices(length, first=self.at_once)

    def _backwards(self, length: int) -> Iterator[tuple[int, int]]:
        return ((length - stop, length - start) for start, stop in self._forwards(length))

    def expect(self, scores: Floats, patterns: Floats, counts: Floats) -> float:
        """Return log Z, replace `scores` by marginals, and add to `patterns` those of the joint labels.

        Also add the expected counts of the chains' transitions, and then of tau, to `counts`.
        """
        raise NotImplementedError

    def best(self, scores: Floats, columns: Indices) -> float:
        """Write the score column of each position and chain in the best labelling, and return its score."""
        raise NotImplementedError


class Dense(Recursion):
    def expect(self, scores: Floats, patterns: Floats, counts: Floats) -> float:
        chains, length = self.chains, len(scores)
        values, scales = np.empty((length + 1, chains.sizes.prod())), np.empty(length)
        for ring, one in ((dense.SCALED, 1.0), (dense.LOGS, 0.0)):
            given, log_z = (ring, chains, scores, values, scales), 0.0
            for first, last in self._forwards(length):
                log_z = dense.forward(*given, first, last, log_z) if log_z > -np.inf else log_z
            if log_z > -np.inf:
                later = np.full(values.shape[1], one)
                for first, last in self._backwards(length):
                    dense.backward(*given, first, last, later, patterns, counts)
                break
        return log_z

    def best(self, scores: Floats, columns: Indices) -> float:
        chains, length = self.chains, len(scores)
        values, states = np.empty((length + 1, chains.sizes.prod())), np.zeros_like(chains.sizes)
        for first, last in self._forwards(length):
            dense_best.best_values(chains, scores, values, first, last)
        for first, last in self._backwards(length):
            dense_best.trace_back(chains, values, first, last, states, columns)
        return float(values[length].max())


class Marked(Recursion):
    """A slice is a range of marks, which begin at -1."""

    def expect(self, scores: Floats, patterns: Floats, counts: Floats) -> float:
        chains, length, log_z = self.chains, len(scores), marked.NEVER
        factors = marked.factors_of(chains, scores)
        tables = np.full((6, length + 1, len(chains.cells)), marked.NEVER)
        lattice = marked.Lattice._make([*tables, _log_excess(chains.theta), _log_excess(chains.tau)])
        for first, last in self._forwards(length + 1):
            log_z = marked.forward(chains, factors, lattice, first - 1, last - 1, log_z)
        if log_z < 0.5 * marked.NEVER:
            return -np.inf
        by_state, moves = np.zeros(factors.emission.shape), np.zeros(chains.transition.shape[::-1])
        expected = marked.Expected(by_state, moves, patterns, counts[moves.size :])
        for first, last in self._backwards(length + 1):
            marked.backward(chains, factors, lattice, first - 1, last - 1, log_z, expected)
        scores[:] = 0
        np.add.at(scores.T, chains.column, by_state.T)
        counts[: moves.size] += moves.transpose(2, 0, 1).ravel()
        return log_z

    def best(self, scores: Floats, columns: Indices) -> float:
        factors, shape = marked.factors_of(self.chains, scores), (len(scores) + 2, len(self.chains.cells))
        values, origins = np.full(shape, marked.NEVER), np.zeros((*shape, 2), np.int64)
        for first, last in self._forwards(len(scores) + 1):
            marked.best_marks(self.chains, factors, first - 1, last - 1, values, origins)
        return marked.trace_back(self.chains, factors, values, origins, columns)


def _log_excess(weights: Floats) -> Floats:
    """``log(exp(weights) - 1)``."""
    with np.errstate(divide="ignore"):
        return np.maximum(weights + np.log(-np.expm1(-weights)), marked.NEVER)
