"""A padded batch of scores under a chain CRF: inference, and the likelihood with its derivatives."""

import numpy as np

from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._impl.crf.chain import ChainGraph
from nbopt._impl.crf.graph import Posterior, SequenceSubset, forbid_ends
from nbopt._impl.crf.inputs import split_sequences
from nbopt._impl.crf.kernel_types import LARGEST_SCORE
from nbopt._impl.crf.training import require_feasible
from nbopt._impl.torch.likelihood_kernels import fired_nodes
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Floats

_CAUSE = "its scores and the constraints allow"


def _require_in_range(values: Array, name: str) -> None:
    if not -LARGEST_SCORE <= float(values.min(initial=0)) <= float(values.max(initial=0)) <= LARGEST_SCORE:
        wrong = ~(np.abs(values.astype(np.float64)) <= LARGEST_SCORE) & (values != -np.inf)
        if wrong.any():
            raise ValueError(
                f"{name} must be -inf, or finite and within {LARGEST_SCORE:g} of 0; got {values[wrong][0]}"
            )


class Batch:
    """The positions that `mask` keeps, as rows.

    `weights` has the patterns' weights, and then, if it is longer, K for the first label and K for the last.
    """

    def __init__(self, graph: ChainGraph, weights: Floats, scores: Array, mask: Array) -> None:
        kept, n_labels = scores[mask], graph.n_tags
        _require_in_range(kept, "scores")
        _require_in_range(weights, "the layer's weights")
        self.graph, self.mask, self.automaton = graph, mask, graph.parameterize(weights[: graph.n_weights])
        self.sequences = SequenceSubset(offsets := starts_of(mask.sum(axis=1)))
        self.rows = aligned_zeros(len(kept), padded(n_labels))
        self.rows[:, :n_labels] = kept
        ends = offsets[:-1][self.sequences.selected], offsets[1:][self.sequences.selected] - 1
        self.end_rows = ends if len(weights) > graph.n_weights else ()
        for rows, by_label in zip(
            self.end_rows, weights[graph.n_weights :].reshape(-1, n_labels), strict=True
        ):
            self.rows[rows, :n_labels] += by_label
        forbid_ends(self.rows, self.sequences, graph.forbidden_first, graph.forbidden_last)

    def posterior(self, sequence_weights: Floats | None = None) -> Posterior:
        sequences = self.sequences
        if sequence_weights is not None:
            sequences = SequenceSubset(sequences.offsets, sequence_weights != 0, sequence_weights)
        posterior = self.graph.forward_backward(self.automaton, [self.rows.copy()], sequences, None)
        require_feasible(posterior.log_z, _CAUSE)
        return posterior

    def decode(self) -> list[list[int]]:
        codes, best = self.graph.viterbi(self.automaton, [self.rows], self.sequences, None)
        require_feasible(best, _CAUSE)
        return split_sequences(codes.tolist(), self.sequences.offsets)

    def padded(self, rows: Floats) -> Floats:
        """Put rows back in the shape of the scores, with 0 at the masked positions."""
        table = np.zeros((*self.mask.shape, self.graph.n_tags))
        table[self.mask] = rows[:, : self.graph.n_tags]
        return table


class Likelihood:
    """The log-likelihood of each sequence's labels, in `values`."""

    def __init__(self, batch: Batch, labels: Array) -> None:
        self.batch, self.labels, sequences = batch, labels[batch.mask].astype(np.int64), batch.sequences
        if len(wrong := np.flatnonzero((self.labels < 0) | (self.labels >= batch.graph.n_tags))):
            index, t = np.argwhere(batch.mask)[wrong[0]]
            raise ValueError(
                f"labels[{index}, {t}] is {labels[index, t]}, but labels run from 0 to "
                f"{batch.graph.n_tags - 1}. Leave padding out by mask"
            )
        self.owners = np.repeat(np.arange(len(labels)), sequences.lengths)
        self.nodes = np.empty(len(self.labels), np.int64)
        fired_nodes(batch.automaton, sequences.offsets, self.labels, self.nodes)
        terms = batch.rows[np.arange(len(self.labels)), self.labels] + batch.automaton.weight[self.nodes]
        self.posterior = batch.posterior()
        self.values = np.minimum(np.bincount(self.owners, terms, len(labels)) - self.posterior.log_z, 0.0)

    def gradients(self, upstream: Floats) -> tuple[Floats, Floats]:
        """Return the derivatives of ``upstream @ values`` in the scores and in the weights."""
        batch, by_row, topology = self.batch, upstream[self.owners], self.batch.graph.topology
        # The kernels sum the counts over a batch, so sequences that weigh differently take a second pass.
        if len(upstream) and (upstream == upstream[0]).all():
            expected = upstream[0] * self.posterior.counts
        else:
            expected = batch.posterior(upstream).counts
        observed = topology.transposed @ np.bincount(self.nodes, by_row, len(topology.target))
        rows = self.posterior.per_tag[:, : batch.graph.n_tags] * -by_row[:, None]
        rows[np.arange(len(rows)), self.labels] += by_row
        by_end = [rows[each].sum(axis=0) for each in batch.end_rows]
        return batch.padded(rows), np.concatenate([observed - expected, *by_end])
