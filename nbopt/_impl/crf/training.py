"""The penalised negative log-likelihood, of complete and of partial labels."""

from typing import Protocol

import numpy as np
from scipy.linalg.blas import daxpy

from nbopt._core.errors import InfeasibleError
from nbopt._impl.crf.graph import Graph, SequenceSubset
from nbopt._impl.crf.linear import TrainingLayer
from nbopt._types import Array, Floats, Indices


def require_feasible(values: Floats, cause: str) -> None:
    """Refuse the first sequence whose log Z or best score is -inf."""
    if len(values) and values[values.argmin()] == -np.inf:
        index = int(np.argmin(values))
        raise InfeasibleError(f"sequence {index} has no labelling that {cause}", index)


class Loss(Protocol):
    """What training minimises. `observed` is the empirical feature count for each of the `size` weights."""

    size: int
    observed: Floats

    def __call__(self, weights: Floats, gradient: Floats) -> float: ...


class Likelihood:
    """The loss ``sum(log Z - log Z_y) + c2 * |w|^2``, where Z_y sums over the labellings compatible with y.

    The weights are each layer's and then the graph's. For a completely labelled sequence, log Z_y is the
    weights times the observed feature counts, so those counts are computed once.
    """

    def __init__(
        self,
        graph: Graph,
        layers: list[TrainingLayer],
        offsets: Indices,
        gold: Array,
        allowed: Array | None,
        c2: float,
    ) -> None:
        self.graph, self.layers, self.allowed, self.c2 = graph, layers, allowed, c2
        self.cuts = np.cumsum([layer.n_weights for layer in layers])
        self.size = int(self.cuts[-1]) + graph.n_weights
        self.scores = [layer.scores for layer in layers]
        self.gold = gold if allowed is None else gold & allowed
        n_ambiguous = np.diff(np.r_[0, np.cumsum(~graph.is_unambiguous(self.gold))][offsets])
        self.all_sequences, self.partial = SequenceSubset(offsets), SequenceSubset(offsets, n_ambiguous > 0)

        tables, cause = graph.parameterize(np.zeros(graph.n_weights)), "fits both y and the constraints"
        require_feasible(graph.forward_backward(tables, self.scores, self.partial, self.gold).log_z, cause)
        for scores in self.scores:
            scores[:] = 0
        posterior = graph.forward_backward(
            tables, self.scores, SequenceSubset(offsets, n_ambiguous == 0), self.gold
        )
        require_feasible(posterior.log_z, cause)
        for scores in self.scores:
            self._by_position(scores)[self.partial.rows] = 0
        self.observed = np.zeros(self.size)
        self._gradient(posterior.counts, self.observed)

    def _by_position(self, scores: Floats) -> Floats:
        return scores.reshape(len(self.gold), -1)

    def _gradient(self, counts: Floats, out: Floats) -> None:
        *parts, structure_part = np.split(out, self.cuts)
        structure_part[:] = counts
        for layer, part in zip(self.layers, parts, strict=True):
            layer.gradient(part)

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        *parts, structure_part = np.split(weights, self.cuts)
        for layer, part in zip(self.layers, parts, strict=True):
            layer.rescore(part)
        tables = self.graph.parameterize(structure_part)
        copies = [scores.copy() for scores in self.scores] if self.partial.n_rows else []
        log_z, counts, _ = self.graph.forward_backward(tables, self.scores, self.all_sequences, self.allowed)
        if copies:
            constrained = self.graph.forward_backward(tables, copies, self.partial, self.gold)
            log_z, counts, rows = log_z - constrained.log_z, counts - constrained.counts, self.partial.rows
            for scores, copy in zip(self.scores, copies, strict=True):
                self._by_position(scores)[rows] -= self._by_position(copy)[rows]
        self._gradient(counts, gradient)
        gradient -= self.observed
        if self.size:
            daxpy(weights, gradient, a=2 * self.c2)
        return float(log_z.sum() - weights @ self.observed + self.c2 * (weights @ weights))


def preconditioner(inverse_curvatures: list[Floats], observed: Floats) -> Floats:
    """Return a diagonal approximation of the inverse Hessian.

    At the start the curvature grows with a feature's count, but that effect fades as the feature is fitted.
    So the count enters with a small exponent.
    """
    inverses = np.concatenate(inverse_curvatures)
    return inverses / (1 + 0.2 * np.abs(observed) * np.sqrt(inverses)) ** 0.3
