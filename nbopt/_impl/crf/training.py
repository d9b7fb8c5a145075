"""The penalised negative log-likelihood, of complete and of partial labels."""

from typing import Protocol

import numpy as np
from scipy.linalg.blas import daxpy

from nbopt._core.errors import InfeasibleError
from nbopt._impl.crf.graph import Graph, Sequences
from nbopt._impl.crf.linear import TrainedLayer
from nbopt._types import Array, Floats, Indices


def require_feasible(values: Floats, cause: str) -> None:
    """Refuse the first sequence whose log Z or best score is -inf."""
    if (values == -np.inf).any():
        index = int(np.argmin(values))
        raise InfeasibleError(f"sequence {index} has no labelling that {cause}", index)


class Loss(Protocol):
    """What training minimises. `observed` has the labels' count for each of the `size` weights."""

    size: int
    observed: Floats

    def __call__(self, weights: Floats, gradient: Floats) -> float: ...


class Likelihood:
    """The sum of log Z less log Z over the labellings that fit the labels, plus ``c2 * |w|^2``.

    The weights are each layer's and then the graph's. For a completely labelled sequence the second term
    is linear, so its counts are found once.
    """

    def __init__(
        self,
        graph: Graph,
        layers: list[TrainedLayer],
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
        n_uncertain = np.diff(np.r_[0, np.cumsum(~graph.is_certain(self.gold))][offsets])
        self.everything, self.partial = Sequences(offsets), Sequences(offsets, n_uncertain > 0)

        tables, cause = graph.weigh(np.zeros(graph.n_weights)), "fits both y and the constraints"
        require_feasible(graph.expect(tables, self.scores, self.partial, self.gold).log_z, cause)
        for scores in self.scores:
            scores[:] = 0
        found = graph.expect(tables, self.scores, Sequences(offsets, n_uncertain == 0), self.gold)
        require_feasible(found.log_z, cause)
        for scores in self.scores:
            self._by_position(scores)[self.partial.rows] = 0
        self.observed = np.zeros(self.size)
        self._gradient(found.counts, self.observed)

    def _by_position(self, scores: Floats) -> Floats:
        return scores.reshape(len(self.gold), -1)

    def _gradient(self, counts: Floats, out: Floats) -> None:
        *parts, own = np.split(out, self.cuts)
        own[:] = counts
        for layer, part in zip(self.layers, parts, strict=True):
            layer.gradient(part)

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        *parts, own = np.split(weights, self.cuts)
        for layer, part in zip(self.layers, parts, strict=True):
            layer.rescore(part)
        tables = self.graph.weigh(own)
        copies = [scores.copy() for scores in self.scores] if self.partial.n_rows else []
        log_z, counts, _ = self.graph.expect(tables, self.scores, self.everything, self.allowed)
        if copies:
            fitting = self.graph.expect(tables, copies, self.partial, self.gold)
            log_z, counts, rows = log_z - fitting.log_z, counts - fitting.counts, self.partial.rows
            for scores, copy in zip(self.scores, copies, strict=True):
                self._by_position(scores)[rows] -= self._by_position(copy)[rows]
        self._gradient(counts, gradient)
        gradient -= self.observed
        if self.size:
            daxpy(weights, gradient, a=2 * self.c2)
        return float(log_z.sum() - weights @ self.observed + self.c2 * (weights @ weights))


def preconditioner(by_size: list[Floats], observed: Floats) -> Floats:
    """Frequent features curve the loss more, but only until they are fitted, so a weak power is best."""
    inverses = np.concatenate(by_size)
    return inverses / (1 + 0.2 * np.abs(observed) * np.sqrt(inverses)) ** 0.3
