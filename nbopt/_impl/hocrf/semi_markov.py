"""The estimator `SemiMarkovCRF`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, product
from typing import Any, Literal, Self

import numpy as np

from nbopt._core import checks
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.memory import require_memory
from nbopt._core.storable import storable
from nbopt._impl.crf.automata import compile_patterns
from nbopt._impl.crf.base import SequenceModel
from nbopt._impl.crf.inputs import EncodedFeatures, Frame, encode_names, location_of
from nbopt._impl.crf.labels import Labels, as_indices, count_ngrams, read_labels, read_patterns, sorted_labels
from nbopt._impl.crf.patterns import choose_patterns
from nbopt._impl.crf.settings import TrainingSettings
from nbopt._impl.crf.typing import FeatureSequence, LabelSequence, LabelTuples
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.weights import WeightRow
from nbopt._impl.hocrf.segments import SegmentGraph, known_segments, position_classes
from nbopt._impl.hocrf.spans import OUTSIDE, Span, spans_of, split_tag, uses_tags
from nbopt._types import Indices


@storable("hocrf.SemiMarkovCRF")
class SemiMarkovCRF(SequenceModel):
    """A conditional random field over segments, whose patterns are strings of segment labels.

    A segment scores the attributes of its positions, with further weights for those of its first and its
    last, plus a weight for its label and length. Inference is exact, and costs O(P (K + D)) a position for
    P states, K labels and segments of up to D positions.

    Parameters
    ----------
    order : int, default=1
        How many earlier segments' labels a segment's label can depend on. The patterns are the n-grams of 2
        to ``order + 1`` segment labels that occur in training.
    max_length : int, optional
        D, the limit on a segment's length in positions. By default it is the longest segment in training. No
        predicted segment is longer.
    scheme : {"auto", "bio", "runs"}, default="auto"
        How `y` marks segments. With "bio", each ``O`` is a segment, and an ``I-`` tag that continues nothing
        begins one. With "runs" a segment is a run of one label, so neighbours differ. "auto" is "bio" if
        every label is ``O`` or such a tag.
    segment_features : callable, optional
        ``segment_features(sequence, start, stop)`` returns a feature dict. It is called once for each
        segment of up to D positions. A model with one can be pickled, but not saved.
    patterns, forbidden : list of tuples of segment labels, optional
        As for :class:`CRF`.
    c1, c2 : float, default=0 and 1
        The strengths of the L1 and the L2 penalty. The loss is the negative log-likelihood plus
        ``c1 * |w|_1 + c2 * |w|^2``, as in CRFsuite. A positive `c1` sets many weights to exactly 0.
    min_freq : float, default=0
        Leave out the attribute-label pairs and the patterns that training sees less often than this.
    all_possible_states : bool, default=False
        Give every attribute a weight for every label, and not only for those that it is seen with.
    all_possible_transitions : bool, default=False
        Give every pair of labels a weight, so that a transition that training never sees can be penalised.
    tol : float, default=1e-5
        Stop once the loss has fallen by less than this share of itself in 10 iterations.
    max_iter : int, default=1000
        The limit on L-BFGS iterations. A fit that reaches it warns, and sets ``converged_`` to false.
    n_jobs : int, optional
        The number of threads among which the sequences are shared, by default all. The result does not depend
        on it.
    progress : bool, default=False
        Whether to show a progress bar that counts the iterations.

    Attributes
    ----------
    classes_, segment_classes_ : list
        The labels of positions and of segments, sorted.
    scheme_ : str
        How `y` was read: "bio" or "runs".
    max_length_ : int
        The limit D on a segment's length that was used.
    attributes_ : list of str or None
        The attributes that have a weight other than 0, or ``None`` if the sequences were tables.
    loss_ : float
        The training loss, with the penalties.
    n_weights_, n_iter_ : int
        The number of weights that were trained, zeros included, and the number of L-BFGS iterations.
    converged_ : bool
        Whether `tol` was reached.

    See Also
    --------
    CRF : Labels single positions, at a lower cost.
    span_f1 : Scores predicted segments.

    Examples
    --------
    >>> from nbopt.hocrf import SemiMarkovCRF
    >>> X = [[[word] for word in "Ann Lee left New York".split()]]
    >>> model = SemiMarkovCRF().fit(X, [["B-PER", "I-PER", "O", "B-LOC", "I-LOC"]])
    >>> model.predict_segments(X)
    [[(0, 2, 'PER'), (3, 5, 'LOC')]]
    """

    _infeasible_reason = "max_length and the constraints allow"
    segment_attributes_: list[str] | None
    segment_weights_: Any

    def __init__(
        self,
        order: int = 1,
        *,
        max_length: int | None = None,
        scheme: Literal["auto", "bio", "runs"] = "auto",
        segment_features: Callable[[Any, int, int], Any] | None = None,
        patterns: LabelTuples | None = None,
        forbidden: LabelTuples | None = None,
        c1: float = 0.0,
        c2: float = 1.0,
        min_freq: float = 0,
        all_possible_states: bool = False,
        all_possible_transitions: bool = False,
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: Iterable[FeatureSequence], y: Iterable[LabelSequence]) -> Self:
        """Learn the weights. `X` and `y` are as for :meth:`CRF.fit`, with a label per position."""
        return self._fit(X, y)

    def predict_segments(
        self, X: Iterable[FeatureSequence], *, allowed: Iterable[LabelSequence | None] | None = None
    ) -> list[list[Span]]:
        """Return the best segmentation of each sequence, as (start, stop, label). BIO's ``O`` is left out."""
        predictions, is_bio = self.predict(X, allowed=allowed), self.scheme_ == "bio"
        return [
            [span for span in spans_of(labels, is_bio) if not (is_bio and span[2] == OUTSIDE)]
            for labels in predictions
        ]

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: TrainingSettings) -> None:
        if not (self.segment_features is None or callable(self.segment_features)):
            raise TypeError(f"segment_features must be a function or None; got {self.segment_features!r}")
        order, segment_labels = checks.integer(self.order, "order"), labels.classes()
        is_bio = uses_tags(self.scheme, segment_labels)
        if (
            self.scheme == "auto"
            and not is_bio
            and uses_tags("auto", segment_labels, "BIESLU")
            and max(map(len, segment_labels)) > 1
        ):
            raise ValueError("y has E-, S-, L- or U- tags. Rewrite them as B- and I-, or pass scheme='runs'")
        if is_bio:
            if {"B-O", "I-O"}.intersection(segment_labels):
                raise ValueError("y has a chunk named O, which is the label for what is outside chunks")
            segment_labels = sorted_labels((split_tag(label) or ("", label))[1] for label in segment_labels)
        segments = known_segments(labels, is_bio)
        self.max_length_ = self._choose_max_length(
            segments, int(np.diff(labels.offsets).max()), len(segment_labels)
        )
        self.scheme_, self.segment_classes_ = "bio" if is_bio else "runs", segment_labels
        self.classes_ = position_classes(segment_labels, is_bio)
        label_sequences = [[kind for _, _, kind in each] for each in segments]
        by_segment = read_labels(
            label_sequences, np.cumsum([0, *map(len, label_sequences)]), "y", joint=False
        )
        all_pairs = self.all_possible_transitions
        self.patterns_ = choose_patterns(
            partial(count_ngrams, by_segment),
            segment_labels,
            order,
            self.patterns,
            all_pairs,
            settings.min_freq,
        )
        self.forbidden_ = read_patterns(
            [] if self.forbidden is None else self.forbidden, segment_labels, "forbidden"
        )

    def _choose_max_length(
        self, segments: list[list[Span]], longest_sequence: int, n_segment_labels: int
    ) -> int:
        known = (
            (stop - start, -index)
            for index, each in enumerate(segments)
            for start, stop, kind in each
            if kind is not None
        )
        longest, index = max(known, default=(longest_sequence, 0))
        if self.max_length is None:
            return longest
        max_length = checks.integer(self.max_length, "max_length", at_least=1)
        if max_length < longest and any(kind is not None for _, _, kind in segments[-index]):
            raise ValueError(
                f"y[{-index}] has a segment of {longest} positions, but max_length is {max_length}"
            )
        require_memory(
            200 * max_length * n_segment_labels,
            f"A weight for each of {max_length:,} lengths",
            "Lower max_length.",
        )
        return max_length

    def _graph(self) -> SegmentGraph:
        segment_labels, is_bio = self.segment_classes_, self.scheme_ == "bio"
        repeats = [] if is_bio else [(k, k) for k in range(len(segment_labels))]
        forbidden = as_indices(self.forbidden_, segment_labels) + repeats
        topology = compile_patterns(
            as_indices(self.patterns_, segment_labels), forbidden, len(segment_labels)
        )
        return SegmentGraph(segment_labels, is_bio, topology, self.max_length_)

    def _segment_inputs(
        self, sequences: list[Any], offsets: Indices, vocabularies: list[Vocabulary]
    ) -> list[EncodedFeatures]:
        if self.segment_features is None:
            return []
        max_length, no_features = self.max_length_, dict[str, Any]()
        n_bytes = 8 * int(offsets[-1]) * max_length * (len(self.segment_classes_) + 16)
        require_memory(n_bytes, "Scoring every segment", "Lower max_length.")
        sequences = [each.records(with_zeros=True) if type(each) is Frame else each for each in sequences]
        segments = (
            self.segment_features(sequence, start, start + size) if start + size <= length else no_features
            for sequence, length in zip(sequences, np.diff(offsets).tolist(), strict=True)
            for start, size in product(range(length), range(1, max_length + 1))
        )

        def locate(row: int) -> str:
            start, size = location_of(row // max_length, offsets, "X"), row % max_length + 1
            return f"segment_features, on {size} positions from {start}"

        return [encode_names(segments, vocabularies[1], locate)]

    def _stored_layers(self) -> list[tuple[list[str] | None, Any]]:
        segment_layer = (
            [] if self.segment_weights_ is None else [(self.segment_attributes_, self.segment_weights_)]
        )
        return [*super()._stored_layers(), *segment_layer]

    def _store_layers(self, layers: list[tuple[list[str] | None, Any]]) -> None:
        super()._store_layers(layers)
        self.segment_attributes_, self.segment_weights_ = layers[1] if len(layers) > 1 else (None, None)

    def _column_names(self) -> list[tuple[str, Any]]:
        return list(product(("state", "first", "last"), self.segment_classes_))

    def _structure_rows(self) -> Iterator[WeightRow]:
        patterns = (("pattern", None, pattern) for pattern in self.patterns_)
        lengths = product(["length"], range(1, self.max_length_ + 1), self.segment_classes_)
        for names, weight in zip(chain(patterns, lengths), self.structure_weights_.tolist(), strict=True):
            yield *names, weight
        if self.segment_weights_ is not None:
            columns = list(product(["segment"], self.segment_classes_))
            yield from self._attribute_rows(self.segment_attributes_, self.segment_weights_, columns)
