"""A padded batch of scores under a chain CRF: inference, and the likelihood with its derivatives."""

from contextlib import nullcontext

import numpy as np

from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._core.threads import SMALL_WORK, use_threads
from nbopt._impl.crf.chain import ChainGraph, step_cost
from nbopt._impl.crf.graph import Posterior, SequenceSubset, forbid_ends
from nbopt._impl.crf.inputs import split_sequences
from nbopt._impl.crf.kernel_types import LARGEST_SCORE
from nbopt._impl.crf.training import require_feasible
from nbopt._impl.torch.likelihood_kernels import labelled_scores, pack_rows, score_gradient
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Floats

_CAUSE = "its scores and the constraints allow"
_RANGE = f"-inf, or finite and within {LARGEST_SCORE:g} of 0"


class Batch:
    """The positions that `mask` keeps, as rows.

    `weights` has the patterns' weights, and then, if it is longer, K for the first label and K for the last.
    """

    def __init__(
        self, graph: ChainGraph, weights: Floats, scores: Array, mask: Array, n_jobs: int | None
    ) -> None:
        if not ((np.abs(weights) <= LARGEST_SCORE) | (weights == -np.inf)).all():
            raise ValueError(f"the layer's weights must be {_RANGE}")
        self.kept, n_labels = np.flatnonzero(mask), graph.n_tags
        self.graph, self.mask, self.automaton = graph, mask, graph.parameterize(weights[: graph.n_weights])
        self.n_jobs = n_jobs
        self.sequences = SequenceSubset(offsets := starts_of(mask.sum(axis=1)))
        self.rows = aligned_zeros(len(self.kept), padded(n_labels))
        if not pack_rows(np.ascontiguousarray(scores).reshape(-1, n_labels), self.kept, self.rows):
            raise ValueError(f"scores must be {_RANGE}, and not NaN, wherever mask keeps them")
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
        with use_threads(self.n_jobs):
            posterior = self.graph.forward_backward(self.automaton, [self.rows.copy()], sequences, None)
        require_feasible(posterior.log_z, _CAUSE)
        return posterior

    def decode(self) -> list[list[int]]:
        # Decoding calls no BLAS, whose limit would take a good part of a small batch's time.
        is_small = step_cost(self.automaton) * len(self.rows) < SMALL_WORK
        with nullcontext() if is_small else use_threads(self.n_jobs):
            codes, best = self.graph.viterbi(self.automaton, [self.rows], self.sequences, None)
        require_feasible(best, _CAUSE)
        return split_sequences(codes.tolist(), self.sequences.offsets)

    def marginals(self) -> Floats:
        table = np.zeros((*self.mask.shape, self.graph.n_tags))
        table[self.mask] = np.minimum(self.posterior().per_tag[:, : self.graph.n_tags], 1.0)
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
        self.nodes = np.empty(len(self.labels), np.int64)
        totals = np.empty(len(labels))
        labelled_scores(batch.automaton, sequences.offsets, batch.rows, self.labels, self.nodes, totals)
        self.posterior = batch.posterior()
        self.values = np.minimum(totals - self.posterior.log_z, 0.0)

    def gradients(self, upstream: Floats) -> tuple[Floats, Floats]:
        """Return the derivatives of ``upstream @ values`` in the scores and in the weights."""
        batch, topology = self.batch, self.batch.graph.topology
        by_row = np.repeat(upstream, batch.sequences.lengths)
        # The kernels sum the counts over a batch, so sequences that weigh differently take a second pass.
        if len(upstream) and (upstream == upstream[0]).all():
            expected = upstream[0] * self.posterior.counts
        else:
            expected = batch.posterior(upstream).counts
        observed = topology.transposed @ np.bincount(self.nodes, by_row, len(topology.target))
        by_score = np.zeros((batch.mask.size, batch.graph.n_tags))
        score_gradient(self.posterior.per_tag, self.labels, by_row, batch.kept, by_score)
        by_end = [by_score[batch.kept[each]].sum(axis=0) for each in batch.end_rows]
        shape = *batch.mask.shape, batch.graph.n_tags
        return by_score.reshape(shape), np.concatenate([observed - expected, *by_end])
