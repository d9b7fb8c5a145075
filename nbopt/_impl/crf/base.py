"""Fitting and prediction, for any graph."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.lazy import require_in_memory
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar
from nbopt._core.threads import use_threads
from nbopt._impl.crf.graph import Graph, Posterior, SequenceSubset, single_sequence
from nbopt._impl.crf.inputs import (
    EncodedFeatures,
    RaggedList,
    encode_positions,
    encode_tables,
    frame_columns,
    holds_tables,
    read_sequences,
    split_sequences,
)
from nbopt._impl.crf.labels import Labels, read_labels
from nbopt._impl.crf.linear import AttributeStatistics, LinearLayer, TrainingLayer
from nbopt._impl.crf.settings import TrainingSettings, check_settings
from nbopt._impl.crf.tagger import Tagger
from nbopt._impl.crf.training import Likelihood, Loss, preconditioner, require_feasible
from nbopt._impl.crf.typing import FeatureSequence, LabelSequence
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.weights import NamedWeights
from nbopt._numeric import lbfgs
from nbopt._types import Array, Floats, Indices

# Kept outside the models, so that it is never pickled or saved.
_TAGGERS: WeakKeyDictionary[Any, Tagger] = WeakKeyDictionary()


class SequenceModel(NamedWeights, BaseEstimator):
    """A subclass stores its structure in `_learn_structure`, and builds its graph from that in `_graph`."""

    _joint_labels = False
    _infeasible_reason = "the constraints allow"

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: TrainingSettings) -> None:
        raise NotImplementedError

    def _graph(self) -> Graph:
        raise NotImplementedError

    def _training_graph(
        self,
        encoded: EncodedFeatures,
        vocabulary: Vocabulary | None,
        labels: Labels,
        settings: TrainingSettings,
    ) -> Graph:
        """The graph for these rows. There is no `vocabulary` if they are tables."""
        return self._graph()

    def _graph_weights(self) -> Floats:
        return self.structure_weights_

    def _segment_inputs(
        self, sequences: list[Any], offsets: Indices, vocabularies: list[Vocabulary]
    ) -> list[EncodedFeatures]:
        return []

    def _stored_layers(self) -> list[tuple[list[str] | None, Any]]:
        return [(vars(self)["attributes_"], self.state_weights_)]

    def _store_layers(self, layers: list[tuple[list[str] | None, Any]], by_pattern: Any) -> None:
        self.attributes_, self.state_weights_ = layers[0]

    def _settings(self) -> TrainingSettings:
        return check_settings(vars(self))

    def _fit(self, X: Any, y: Any, allowed: Any = None) -> Self:
        settings = self._settings()
        with use_threads(self.n_jobs):
            sequences, offsets = read_sequences(X)
            if not offsets[-1]:
                raise ValueError("X has no positions to learn from")
            labels, candidates = self._read_y(y, offsets), self._read_allowed(allowed, offsets)
            if not labels.classes():
                raise ValueError("y has no known label")
            self._learn_structure(labels, candidates, settings)
            has_names = not holds_tables(sequences)
            vocabularies = [Vocabulary(), Vocabulary()]  # positions', segments'
            inputs = [
                encode_positions(sequences, offsets, vocabularies[0])
                if has_names
                else encode_tables(sequences, offsets, None),
                *self._segment_inputs(sequences, offsets, vocabularies),
            ]
            graph = self._training_graph(inputs[0], vocabularies[0] if has_names else None, labels, settings)
            gold, layers, inverse_curvatures = _mask(graph, labels), [], []
            for encoded, columns in zip(inputs, graph.gold(labels), strict=False):
                statistics = AttributeStatistics.of(encoded, columns, settings.min_freq)
                pairs = statistics.pairs(settings.min_freq, settings.all_possible_states)
                layers.append(TrainingLayer(encoded, pairs))
                inverse_curvatures.append(statistics.inverse_curvatures(pairs))
            del inputs, encoded, statistics, pairs  # frees memory, since the layers have their own copies
            likelihood = Likelihood(graph, layers, offsets, gold, _mask(graph, candidates), settings.c2)
            result = self._minimize(likelihood, graph, inverse_curvatures, settings)
        parts = zip(layers, np.split(result.x, likelihood.cuts), strict=False)
        matrices, from_frames = [layer.matrix(part) for layer, part in parts], bool(frame_columns(sequences))
        self._store_fit(result, matrices, has_names, graph, vocabularies, settings, from_frames)
        return self

    def _store_fit(
        self,
        result: lbfgs.LBFGSResult,
        matrices: list[Any],
        has_names: bool,
        graph: Graph,
        vocabularies: list[Vocabulary],
        settings: TrainingSettings,
        from_frames: bool = False,
    ) -> None:
        """Set the fitted attributes from the optimizer's result and each layer's weight matrix.

        `has_names` is false if the positions were unnamed rows of numbers. A model fitted `from_frames` keeps
        all their columns, so that it takes their arrays too.
        """
        stored: list[tuple[list[str] | None, Any]] = []
        self.structure_weights_, by_pattern = graph.split_weights(result.x[len(result.x) - graph.n_weights :])
        for k, weights in enumerate(matrices):
            names = None
            if has_names or k:
                is_used = (np.diff(weights.indptr) > 0) | (from_frames and k == 0)
                if by_pattern is not None:
                    is_used |= np.diff(by_pattern.indptr) > 0
                    by_pattern = by_pattern[np.flatnonzero(is_used)]
                used = np.flatnonzero(is_used)
                names, weights = vocabularies[k].keep(used), weights[used]
            stored.append((names, weights))
        self._store_layers(stored, by_pattern)
        self.n_weights_ = len(result.x)
        self.loss_, self.n_iter_, self.converged_ = result.value, result.n_iter, result.converged
        _TAGGERS[self] = self._new_tagger(graph if by_pattern is None else self._graph(), vocabularies)
        if not result.converged:
            at_limit = result.n_iter == settings.stopping.max_iter
            advice = f"Raise {settings.max_iter_name} or tol" if at_limit else "Try a larger c2"
            warn_unconverged(
                f"{type(self).__name__} stopped after {result.n_iter} iterations, short of tol. {advice}."
            )

    def _minimize(
        self, likelihood: Loss, graph: Graph, inverse_curvatures: list[Floats], settings: TrainingSettings
    ) -> lbfgs.LBFGSResult:
        """Run L-BFGS from zero. `inverse_curvatures` has an array for each layer's weights."""
        n_bytes = 8 * likelihood.size * (2 * settings.n_memories + 9)
        require_memory(n_bytes, f"Training {likelihood.size:,} weights", "Raise min_freq.")
        with progress_bar(self.progress, None, "iterations") as advance:

            def callback(iteration: int, loss: float) -> None:
                advance(1)
                if settings.callback:
                    settings.callback(iteration, loss)

            return lbfgs.minimize(
                likelihood,
                np.zeros(likelihood.size),
                settings.stopping,
                l1=settings.c1,
                n_nonnegative=graph.n_nonnegative,
                diagonal=preconditioner(
                    [*inverse_curvatures, graph.inverse_curvatures()], likelihood.observed
                ),
                n_memories=settings.n_memories,
                callback=callback,
            )

    def _read_y(self, y: Any, offsets: Indices) -> Labels:
        return read_labels(y, offsets, "y", joint=self._joint_labels)

    def _read_allowed(self, allowed: Any, offsets: Indices) -> Labels | None:
        if allowed is None:
            return None
        return read_labels(allowed, offsets, "allowed", joint=self._joint_labels, optional=True)

    def _new_tagger(self, graph: Graph, vocabularies: list[Vocabulary]) -> Tagger:
        layers = [LinearLayer(weights) for _, weights in self._stored_layers()]
        tables, has_names = graph.parameterize(self._graph_weights()), vars(self)["attributes_"] is not None
        return Tagger(self.state_weights_, graph, tables, layers, vocabularies, has_names)

    def _tagger(self) -> Tagger:
        tagger = _TAGGERS.get(self)
        if tagger is None or tagger.source is not vars(self).get("state_weights_"):
            check_is_fitted(self, "state_weights_")
            vocabularies = [Vocabulary(names or []) for names, _ in self._stored_layers()]
            tagger = _TAGGERS[self] = self._new_tagger(self._graph(), vocabularies)
        return tagger

    def _encode(self, sequences: list[Any], offsets: Indices) -> EncodedFeatures:
        tagger = self._tagger()
        by_place = holds_tables(sequences) or (not tagger.has_names and frame_columns(sequences))
        if by_place or not offsets[-1]:
            return encode_tables(sequences, offsets, self.state_weights_.shape[0])
        if not tagger.has_names:
            raise TypeError("X has named features, but the model was fitted on tables of numbers")
        return encode_positions(sequences, offsets, tagger.vocabularies[0])

    def _scores(self, X: Any) -> tuple[Tagger, list[Floats], SequenceSubset]:
        tagger = self._tagger()
        if (scores := tagger.single_scores(X)) is not None:
            return tagger, [scores], single_sequence(len(scores))
        sequences, offsets = read_sequences(X)
        inputs = [self._encode(sequences, offsets)]
        if len(tagger.layers) > 1:
            inputs += self._segment_inputs(sequences, offsets, tagger.vocabularies)
        if len(inputs) < len(tagger.layers):
            raise ValueError("segment_features is None, but the model was fitted with a function")
        pairs = zip(tagger.layers, inputs, strict=True)
        return (
            replace(tagger, graph=tagger.graph.given(inputs[0].rows)),
            [layer.score(*layer.prepare(rows)) for layer, (rows, _) in pairs],
            SequenceSubset(offsets),
        )

    def _allowed_mask(self, allowed: Any, offsets: Indices) -> Array | None:
        return None if allowed is None else _mask(self._tagger().graph, self._read_allowed(allowed, offsets))

    def _posterior(self, X: Any, allowed: Any) -> tuple[Floats, Posterior, Indices]:
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
            posterior = tagger.graph.forward_backward(
                tagger.tables, scores, sequences, self._allowed_mask(allowed, sequences.offsets)
            )
        require_feasible(posterior.log_z, self._infeasible_reason)
        return scores[0], posterior, sequences.offsets

    def predict(
        self, X: Iterable[FeatureSequence], *, allowed: Iterable[LabelSequence | None] | None = None
    ) -> list[list[Any]]:
        """Return the most probable labelling of each sequence. It is exact.

        Parameters
        ----------
        X : list of sequences
            As in `fit`. Attributes that training never saw are ignored. For a Dask bag, ``CRF`` returns a
            lazy bag.
        allowed : list of lists, optional
            For each position a label that is pinned, a set of labels to choose from, or ``None``. ``None``
            may also stand for a whole sequence.

        Raises
        ------
        InfeasibleError
            If the constraints leave a sequence no labelling. Its ``witness`` is the sequence's index.
        """
        is_single = type(X) is list and len(X) == 1
        with nullcontext() if is_single else use_threads(self.n_jobs):  # one sequence takes one thread
            labels, offsets = self._decode(X, allowed)
        return RaggedList(split_sequences(labels, offsets))

    def _decode(self, X: Any, allowed: Any) -> tuple[list[Any], Indices]:
        tagger, scores, sequences = self._scores(X)
        mask = self._allowed_mask(allowed, sequences.offsets)
        codes, best = tagger.graph.viterbi(tagger.tables, scores, sequences, mask)
        require_feasible(best, self._infeasible_reason)
        return tagger.graph.decode(codes), sequences.offsets

    def predict_single(self, xseq: FeatureSequence, *, allowed: LabelSequence | None = None) -> list[Any]:
        """Return the most probable labelling of one sequence."""
        return self._decode([xseq], None if allowed is None else [allowed])[0]

    def predict_nbest(
        self,
        X: Iterable[FeatureSequence],
        n: int = 5,
        *,
        allowed: Iterable[LabelSequence | None] | None = None,
    ) -> list[list[tuple[list[Any], float]]]:
        """Return for each sequence its `n` most probable labellings, or all if there are fewer.

        Each is a pair of the labels and their log probability given `allowed`. The best comes first.
        """
        n = checks.integer(n, "n", at_least=1)
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
            graph, mask = tagger.graph, self._allowed_mask(allowed, sequences.offsets)
            log_z = graph.forward_backward(
                tagger.tables, [each.copy() for each in scores], sequences, mask
            ).log_z
            require_feasible(log_z, self._infeasible_reason)
            n_best: list[list[tuple[list[Any], float]]] = []
            for total, (first, last) in zip(
                log_z.tolist(), pairwise(sequences.offsets.tolist()), strict=True
            ):
                if first == last:
                    n_best.append([([], 0.0)])
                    continue
                rows_per_position = [len(each) // len(scores[0]) for each in scores]
                sequence_scores = [
                    each[first * rows : last * rows]
                    for each, rows in zip(scores, rows_per_position, strict=True)
                ]
                best_paths = graph.sliced(first, last).n_best(
                    tagger.tables, sequence_scores, None if mask is None else mask[first:last], n
                )
                n_best.append([(graph.decode(codes), min(score - total, 0.0)) for codes, score in best_paths])
        return n_best

    def predict_proba(
        self, X: Iterable[FeatureSequence], *, allowed: Iterable[LabelSequence | None] | None = None
    ) -> list[Floats]:
        """Return for each sequence a (T, K) array of the probabilities of ``classes_``."""
        _, posterior, offsets = self._posterior(X, allowed)
        return split_sequences(np.minimum(self._tagger().graph.probabilities(posterior), 1.0), offsets)

    def predict_marginals(
        self, X: Iterable[FeatureSequence], *, allowed: Iterable[LabelSequence | None] | None = None
    ) -> list[list[dict[Any, float]]]:
        """Return `predict_proba` as a dict from label to probability at each position."""
        tables, classes = self.predict_proba(X, allowed=allowed), self.classes_
        return RaggedList(
            [dict(zip(classes, row, strict=True)) for row in table.tolist()] for table in tables
        )

    def predict_marginals_single(
        self, xseq: FeatureSequence, *, allowed: LabelSequence | None = None
    ) -> list[dict[Any, float]]:
        """Return `predict_marginals` for one sequence."""
        return self.predict_marginals([xseq], allowed=None if allowed is None else [allowed])[0]

    def log_probability(self, X: Iterable[FeatureSequence], y: Iterable[LabelSequence]) -> Floats:
        """Return the log probability of each sequence's labels.

        For partial labels it is that of all the labellings that fit them. It is ``-inf`` for labels that the
        model forbids or never saw.
        """
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
            graph, mask = tagger.graph, tagger.graph.mask(self._read_y(y, sequences.offsets))
            log_z = graph.forward_backward(
                tagger.tables, [each.copy() for each in scores], sequences, None
            ).log_z
            require_feasible(log_z, self._infeasible_reason)
            return np.minimum(
                graph.forward_backward(tagger.tables, scores, sequences, mask).log_z - log_z, 0.0
            )

    def score(self, X: Iterable[FeatureSequence], y: Iterable[LabelSequence]) -> float:
        """Return the share of positions that are predicted right, among those whose label is not ``None``."""
        require_in_memory(X, "X")
        predicted = self.predict(X)
        labels = self._read_y(y, np.cumsum([0, *map(len, predicted)]))
        pairs = zip(
            labels.codes.tolist(), (label for sequence in predicted for label in sequence), strict=True
        )
        correct = [
            self._matches(labels.distinct[code], prediction)
            for code, prediction in pairs
            if labels.distinct[code] is not None
        ]
        if not correct:
            raise ValueError("y has no known label")
        return sum(correct) / len(correct)

    def _matches(self, label: Any, prediction: Any) -> bool:
        return prediction in label if isinstance(label, frozenset) else label == prediction

    def encode(self, X: Iterable[FeatureSequence]) -> list[Any]:
        """Return each sequence as a CSR array whose columns are ``attributes_``.

        Every method takes these in place of X. Looking up attribute names takes most of the time of tagging,
        so encoding saves time when sequences are decoded more than once.
        """
        sequences, offsets = read_sequences(X)
        return split_sequences(self._encode(sequences, offsets).matrix(), offsets)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags


def _mask(graph: Graph, labels: Labels | None) -> Any:
    return None if labels is None else graph.checked_mask(labels)
