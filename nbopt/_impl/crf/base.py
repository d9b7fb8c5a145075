"""Fitting and prediction, for any graph."""

from dataclasses import dataclass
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
from nbopt._impl.crf.graph import Expectation, Graph, Sequences
from nbopt._impl.crf.inputs import (
    BySequence,
    Encoded,
    cut,
    encode_positions,
    encode_tables,
    holds_tables,
    read_sequences,
)
from nbopt._impl.crf.labels import Labels, read_labels
from nbopt._impl.crf.linear import Layer, Tally, TrainedLayer
from nbopt._impl.crf.settings import Settings, check_settings
from nbopt._impl.crf.training import Likelihood, Loss, preconditioner, require_feasible
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.weights import NamedWeights
from nbopt._numeric import lbfgs
from nbopt._types import Array, Floats, Indices


@dataclass(frozen=True)
class Tagger:
    """What prediction derives from the stored attributes, of which `source` is one."""

    source: Any
    graph: Graph
    tables: Any
    layers: list[Layer]
    vocabularies: list[Vocabulary]


# Kept outside the models, so that it is never pickled or saved.
_TAGGERS: WeakKeyDictionary[Any, Tagger] = WeakKeyDictionary()


class SequenceModel(NamedWeights, BaseEstimator):
    """A subclass stores its structure in `_learn_structure`, and builds its graph from that in `_graph`."""

    _joint_labels = False
    _limits = "the constraints allow"

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: Settings) -> None:
        raise NotImplementedError

    def _graph(self) -> Graph:
        raise NotImplementedError

    def _segment_inputs(
        self, sequences: list[Any], offsets: Indices, vocabularies: list[Vocabulary]
    ) -> list[Encoded]:
        return []

    def _stored_layers(self) -> list[tuple[list[str] | None, Any]]:
        return [(self.attributes_, self.state_weights_)]

    def _store_layers(self, layers: list[tuple[list[str] | None, Any]]) -> None:
        self.attributes_, self.state_weights_ = layers[0]

    def _settings(self) -> Settings:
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
            graph, named = self._graph(), not holds_tables(sequences)
            gold, vocabularies = _mask(graph, labels), [Vocabulary(), Vocabulary()]  # positions', segments'
            inputs = [
                encode_positions(sequences, offsets, vocabularies[0])
                if named
                else encode_tables(sequences, offsets, None),
                *self._segment_inputs(sequences, offsets, vocabularies),
            ]
            layers, by_size = [], []
            for encoded, columns in zip(inputs, graph.gold(labels), strict=False):
                tally = Tally.of(encoded, columns, settings.min_freq)
                pairs = tally.pairs(settings.min_freq, settings.all_possible_states)
                layers.append(TrainedLayer(encoded, pairs))
                by_size.append(tally.inverse_curvatures(pairs))
            del inputs, encoded, tally, pairs  # the layers hold them in another form
            likelihood = Likelihood(graph, layers, offsets, gold, _mask(graph, candidates), settings.c2)
            found = self._minimize(likelihood, graph, by_size, settings)
        parts = zip(layers, np.split(found.x, likelihood.cuts), strict=False)
        self._keep(found, [layer.matrix(part) for layer, part in parts], named, graph, vocabularies, settings)
        return self

    def _keep(
        self,
        found: lbfgs.Minimum,
        matrices: list[Any],
        named: bool,
        graph: Graph,
        vocabularies: list[Vocabulary],
        settings: Settings,
    ) -> None:
        """Store a minimum, whose layers have these weights. `named` is false if the positions were tables."""
        stored: list[tuple[list[str] | None, Any]] = []
        for k, weights in enumerate(matrices):
            names = None
            if named or k:
                used = np.flatnonzero(np.diff(weights.indptr))
                names, weights = vocabularies[k].keep(used), weights[used]
            stored.append((names, weights))
        self._store_layers(stored)
        self.structure_weights_ = found.x[len(found.x) - graph.n_weights :].copy()
        self.n_weights_ = len(found.x)
        self.loss_, self.n_iter_, self.converged_ = found.value, found.n_iter, found.converged
        _TAGGERS[self] = self._new_tagger(graph, vocabularies)
        if not found.converged:
            at_limit = found.n_iter == settings.stopping.max_iter
            advice = f"Raise {settings.limit_name} or tol" if at_limit else "Try a larger c2"
            warn_unconverged(
                f"{type(self).__name__} stopped after {found.n_iter} iterations, short of tol. {advice}."
            )

    def _minimize(
        self, likelihood: Loss, graph: Graph, by_size: list[Floats], settings: Settings
    ) -> lbfgs.Minimum:
        """`by_size` has each layer's `Tally.inverse_curvatures`."""
        n_bytes = 8 * likelihood.size * (2 * settings.n_memories + 9)
        require_memory(n_bytes, f"Training {likelihood.size:,} weights", "Raise min_freq.")
        with progress_bar(self.progress, None, "iterations") as advance:

            def report(iteration: int, loss: float) -> None:
                advance(1)
                if settings.report:
                    settings.report(iteration, loss)

            return lbfgs.minimize(
                likelihood,
                np.zeros(likelihood.size),
                settings.stopping,
                l1=settings.c1,
                n_nonnegative=graph.n_nonnegative,
                diagonal=preconditioner([*by_size, np.ones(graph.n_weights)], likelihood.observed),
                n_memories=settings.n_memories,
                report=report,
            )

    def _read_y(self, y: Any, offsets: Indices) -> Labels:
        return read_labels(y, offsets, "y", joint=self._joint_labels)

    def _read_allowed(self, allowed: Any, offsets: Indices) -> Labels | None:
        if allowed is None:
            return None
        return read_labels(allowed, offsets, "allowed", joint=self._joint_labels, optional=True)

    def _new_tagger(self, graph: Graph, vocabularies: list[Vocabulary]) -> Tagger:
        layers = [Layer(weights) for _, weights in self._stored_layers()]
        return Tagger(self.state_weights_, graph, graph.weigh(self.structure_weights_), layers, vocabularies)

    def _tagger(self) -> Tagger:
        check_is_fitted(self, "state_weights_")
        tagger = _TAGGERS.get(self)
        if tagger is None or tagger.source is not self.state_weights_:
            vocabularies = [Vocabulary(names or []) for names, _ in self._stored_layers()]
            tagger = _TAGGERS[self] = self._new_tagger(self._graph(), vocabularies)
        return tagger

    def _encode(self, sequences: list[Any], offsets: Indices) -> Encoded:
        tagger = self._tagger()
        if holds_tables(sequences) or not offsets[-1]:
            return encode_tables(sequences, offsets, self.state_weights_.shape[0])
        if self.attributes_ is None:
            raise TypeError("X has named features, but the model was fitted on tables of numbers")
        return encode_positions(sequences, offsets, tagger.vocabularies[0])

    def _scores(self, X: Any) -> tuple[Tagger, list[Floats], Sequences]:
        tagger, (sequences, offsets) = self._tagger(), read_sequences(X)
        inputs = [self._encode(sequences, offsets)]
        if len(tagger.layers) > 1:
            inputs += self._segment_inputs(sequences, offsets, tagger.vocabularies)
        if len(inputs) < len(tagger.layers):
            raise ValueError("segment_features is None, but the model was fitted with a function")
        pairs = zip(tagger.layers, inputs, strict=True)
        return (
            tagger,
            [layer.score(*layer.prepare(rows)) for layer, (rows, _) in pairs],
            Sequences(offsets),
        )

    def _allowed_mask(self, allowed: Any, offsets: Indices) -> Array | None:
        return _mask(self._tagger().graph, self._read_allowed(allowed, offsets))

    def _expect(self, X: Any, allowed: Any) -> tuple[Floats, Expectation, Indices]:
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
            found = tagger.graph.expect(
                tagger.tables, scores, sequences, self._allowed_mask(allowed, sequences.offsets)
            )
        require_feasible(found.log_z, self._limits)
        return scores[0], found, sequences.offsets

    def predict(self, X: Any, *, allowed: Any = None) -> list[list[Any]]:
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
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
            mask = self._allowed_mask(allowed, sequences.offsets)
            codes, best = tagger.graph.best(tagger.tables, scores, sequences, mask)
        require_feasible(best, self._limits)
        return BySequence(cut(tagger.graph.decode(codes), sequences.offsets))

    def predict_single(self, xseq: Any, *, allowed: Any = None) -> list[Any]:
        """Return the most probable labelling of one sequence."""
        return self.predict([xseq], allowed=None if allowed is None else [allowed])[0]

    def predict_nbest(
        self, X: Any, n: int = 5, *, allowed: Any = None
    ) -> list[list[tuple[list[Any], float]]]:
        """Return for each sequence its `n` most probable labellings, or all if there are fewer.

        Each is a pair of the labels and their log probability given `allowed`. The best comes first.
        """
        n = checks.integer(n, "n", at_least=1)
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
            graph, mask = tagger.graph, self._allowed_mask(allowed, sequences.offsets)
            log_z = graph.expect(tagger.tables, [each.copy() for each in scores], sequences, mask).log_z
            require_feasible(log_z, self._limits)
            found: list[list[tuple[list[Any], float]]] = []
            for total, (first, last) in zip(
                log_z.tolist(), pairwise(sequences.offsets.tolist()), strict=True
            ):
                if first == last:
                    found.append([([], 0.0)])
                    continue
                rows_each = [len(each) // len(scores[0]) for each in scores]
                own = [each[first * rows : last * rows] for each, rows in zip(scores, rows_each, strict=True)]
                paths = graph.n_best(tagger.tables, own, None if mask is None else mask[first:last], n)
                found.append([(graph.decode(codes), min(score - total, 0.0)) for codes, score in paths])
        return found

    def predict_proba(self, X: Any, *, allowed: Any = None) -> list[Floats]:
        """Return for each sequence a (T, K) array of the probabilities of ``classes_``."""
        _, found, offsets = self._expect(X, allowed)
        return cut(np.minimum(self._tagger().graph.probabilities(found), 1.0), offsets)

    def predict_marginals(self, X: Any, *, allowed: Any = None) -> list[list[dict[Any, float]]]:
        """Return `predict_proba` as a dict from label to probability at each position."""
        tables = self.predict_proba(X, allowed=allowed)
        return BySequence(
            [dict(zip(self.classes_, row, strict=True)) for row in table.tolist()] for table in tables
        )

    def predict_marginals_single(self, xseq: Any, *, allowed: Any = None) -> list[dict[Any, float]]:
        """Return `predict_marginals` for one sequence."""
        return self.predict_marginals([xseq], allowed=None if allowed is None else [allowed])[0]

    def log_probability(self, X: Any, y: Any) -> Floats:
        """Return the log probability of each sequence's labels.

        For partial labels it is that of all the labellings that fit them. It is ``-inf`` for labels that the
        model forbids or never saw.
        """
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
            graph, mask = tagger.graph, tagger.graph.mask(self._read_y(y, sequences.offsets))
            log_z = graph.expect(tagger.tables, [each.copy() for each in scores], sequences, None).log_z
            require_feasible(log_z, self._limits)
            return np.minimum(graph.expect(tagger.tables, scores, sequences, mask).log_z - log_z, 0.0)

    def score(self, X: Any, y: Any) -> float:
        """Return the share of positions that are predicted right, among those whose label is not ``None``."""
        require_in_memory(X, "X")
        predicted = self.predict(X)
        labels = self._read_y(y, np.cumsum([0, *map(len, predicted)]))
        pairs = zip(
            labels.codes.tolist(), (label for sequence in predicted for label in sequence), strict=True
        )
        right = [
            self._fits(labels.distinct[code], guess)
            for code, guess in pairs
            if labels.distinct[code] is not None
        ]
        if not right:
            raise ValueError("y has no known label")
        return sum(right) / len(right)

    def _fits(self, label: Any, guess: Any) -> bool:
        return guess in label if isinstance(label, frozenset) else label == guess

    def encode(self, X: Any) -> list[Any]:
        """Return each sequence as a CSR array whose columns are ``attributes_``.

        Every method takes these in place of X. Reading names is most of the time of tagging, so this pays
        when sequences are decoded more than once.
        """
        sequences, offsets = read_sequences(X)
        return cut(self._encode(sequences, offsets).matrix(), offsets)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags


def _mask(graph: Graph, labels: Labels | None) -> Any:
    return None if labels is None else graph.checked_mask(labels)
