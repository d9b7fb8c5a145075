"""The open model's two recursions on one sequence, in slices, since one sequence can take minutes."""

from collections.abc import Iterator

import numpy as np

from nbopt._core.progress import slices
from nbopt._impl.crf.kernel_types import OpenModel
from nbopt._impl.fcrf import dense_kernels as dense
from nbopt._impl.fcrf import dense_viterbi_kernels as dense_viterbi
from nbopt._impl.fcrf import marked_kernels as marked
from nbopt._types import Floats, Indices


class Recursion:
    """Inference on one sequence. `cost` is about the number of operations per position."""

    def __init__(self, chains: OpenModel, cost: float) -> None:
        self.chains, self.slice_length = chains, max(int(2e7 / cost), 1)

    def _forwards(self, length: int) -> Iterator[tuple[int, int]]:
        return slices(length, first=self.slice_length)

    def _backwards(self, length: int) -> Iterator[tuple[int, int]]:
        return ((length - stop, length - start) for start, stop in self._forwards(length))

    def forward_backward(self, scores: Floats, joint_marginals: Floats, counts: Floats) -> float:
        """Return log Z, and replace `scores` by the chain labels' marginals.

        Add the joint labels' marginals to `joint_marginals`. Add the expected counts of the chains'
        transitions, and then of tau, to `counts`.
        """
        raise NotImplementedError

    def viterbi(self, scores: Floats, columns: Indices) -> float:
        """Write the score column of each position and chain in the best labelling, and return its score."""
        raise NotImplementedError


class DenseRecursion(Recursion):
    def forward_backward(self, scores: Floats, joint_marginals: Floats, counts: Floats) -> float:
        chains, length = self.chains, len(scores)
        values, scales = np.empty((length + 1, chains.sizes.prod())), np.empty(length)
        for semiring, one in ((dense.SCALED, 1.0), (dense.LOG_SPACE, 0.0)):
            arguments, log_z = (semiring, chains, scores, values, scales), 0.0
            for first, last in self._forwards(length):
                log_z = dense.forward(*arguments, first, last, log_z) if log_z > -np.inf else log_z
            if log_z > -np.inf:
                beta = np.full(values.shape[1], one)
                for first, last in self._backwards(length):
                    dense.backward(*arguments, first, last, beta, joint_marginals, counts)
                break
        return log_z

    def viterbi(self, scores: Floats, columns: Indices) -> float:
        chains, length = self.chains, len(scores)
        values, states = np.empty((length + 1, chains.sizes.prod())), np.zeros_like(chains.sizes)
        for first, last in self._forwards(length):
            dense_viterbi.viterbi_forward(chains, scores, values, first, last)
        for first, last in self._backwards(length):
            dense_viterbi.backtrace(chains, values, first, last, states, columns)
        return float(values[length].max())


class MarkedRecursion(Recursion):
    """A slice is a range of marks, which begin at -1."""

    def forward_backward(self, scores: Floats, joint_marginals: Floats, counts: Floats) -> float:
        chains, length, log_z = self.chains, len(scores), marked.LOG_ZERO
        factors = marked.sequence_factors(chains, scores)
        tables = np.full((6, length + 1, len(chains.coupled)), marked.LOG_ZERO)
        lattice = marked.MarkLattice._make([*tables, _log_excess(chains.theta), _log_excess(chains.tau)])
        for first, last in self._forwards(length + 1):
            log_z = marked.forward(chains, factors, lattice, first - 1, last - 1, log_z)
        if log_z < 0.5 * marked.LOG_ZERO:
            return -np.inf
        by_state, transitions = np.zeros(factors.emission.shape), np.zeros(chains.transition.shape[::-1])
        expected = marked.ExpectedCounts(by_state, transitions, joint_marginals, counts[transitions.size :])
        for first, last in self._backwards(length + 1):
            marked.backward(chains, factors, lattice, first - 1, last - 1, log_z, expected)
        scores[:] = 0
        np.add.at(scores.T, chains.column, by_state.T)
        counts[: transitions.size] += transitions.transpose(2, 0, 1).ravel()
        return log_z

    def viterbi(self, scores: Floats, columns: Indices) -> float:
        factors, shape = (
            marked.sequence_factors(self.chains, scores),
            (len(scores) + 2, len(self.chains.coupled)),
        )
        values, back_pointers = np.full(shape, marked.LOG_ZERO), np.zeros((*shape, 2), np.int64)
        for first, last in self._forwards(len(scores) + 1):
            marked.viterbi_forward(self.chains, factors, first - 1, last - 1, values, back_pointers)
        return marked.backtrace(self.chains, factors, values, back_pointers, columns)


def _log_excess(weights: Floats) -> Floats:
    """``log(exp(weights) - 1)``."""
    with np.errstate(divide="ignore"):
        return np.maximum(weights + np.log(-np.expm1(-weights)), marked.LOG_ZERO)
