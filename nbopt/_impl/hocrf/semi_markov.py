"""The estimator `SemiMarkovCRF`."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, product
from typing import Any, Self

import numpy as np

from nbopt._core import checks
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.memory import require_memory
from nbopt._core.storable import storable
from nbopt._impl.crf.automata import compile_patterns
from nbopt._impl.crf.base import SequenceModel
from nbopt._impl.crf.inputs import Encoded, encode_names, place_of
from nbopt._impl.crf.labels import Labels, as_indices, count_windows, in_order, read_labels, read_patterns
from nbopt._impl.crf.patterns import choose_patterns
from nbopt._impl.crf.settings import Settings
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.weights import Row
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
        The patterns are the strings of 2 to ``order + 1`` segment labels that training sees.
    max_length : int, optional
        D. By default it is the longest segment in training. No predicted segment is longer.
    scheme : {"auto", "bio", "runs"}, default="auto"
        How `y` marks segments. With "bio", each ``O`` is a segment, and an ``I-`` tag that continues nothing
        begins one. With "runs" a segment is a run of one label, so neighbours differ. "auto" is "bio" if
        every label is ``O`` or such a tag.
    segment_features : callable, optional
        ``segment_features(sequence, start, stop)`` returns a feature dict. It is called once for each
        segment of up to D positions. A model with one can be pickled, but not saved.
    patterns, forbidden : list of tuples of segment labels, optional
        As for :class:`CRF`.
    c1, c2 : float
        The loss is the negative log-likelihood plus ``c1 * |w|_1 + c2 * |w|^2``, as in CRFsuite.
    min_freq : float, default=0
        Leave out the attribute-label pairs and the patterns that training sees less often than this.
    all_possible_states : bool, default=False
        Give every attribute a weight for every label, and not only for those that it is seen with.
    all_possible_transitions : bool, default=False
        Give every pair of labels a weight.
    tol : float, default=1e-5
        Stop once the loss has fallen by less than this share of itself in 10 iterations.
    max_iter : int, default=1000
        The most iterations.
    n_jobs : int, optional
        Threads. The result does not depend on it.
    progress : bool, default=False
        Whether to show a bar.

    Attributes
    ----------
    classes_, segment_classes_ : list
        The labels of positions and of segments, sorted.
    scheme_ : str
        "bio" or "runs".
    max_length_ : int
        D.
    attributes_ : list of str or None
        The attributes that have a weight other than 0, or ``None`` if the sequences were tables.
    loss_ : float
        The training loss, with the penalties.
    n_weights_, n_iter_ : int
        The weights that were trained, zeros included, and the iterations that it took.
    converged_ : bool
        Whether `tol` was reached.

    Examples
    --------
    >>> from nbopt.hocrf import SemiMarkovCRF
    >>> X = [[[word] for word in "Ann Lee left New York".split()]]
    >>> model = SemiMarkovCRF().fit(X, [["B-PER", "I-PER", "O", "B-LOC", "I-LOC"]])
    >>> model.predict_segments(X)
    [[(0, 2, 'PER'), (3, 5, 'LOC')]]
    """

    _limits = "max_length and the constraints allow"
    segment_attributes_: list[str] | None
    segment_weights_: Any

    def __init__(
        self,
        order: int = 1,
        *,
        max_length: int | None = None,
        scheme: str = "auto",
        segment_features: Callable[[Any, int, int], Any] | None = None,
        patterns: Any = None,
        forbidden: Any = None,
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
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights. `X` and `y` are as for :meth:`CRF.fit`, with a label per position."""
        return self._fit(X, y)

    def predict_segments(self, X: Any, *, allowed: Any = None) -> list[list[Span]]:
        """Return the best segmentation of each sequence, as (start, stop, label). BIO's ``O`` is left out."""
        tables, tagged = self.predict(X, allowed=allowed), self.scheme_ == "bio"
        return [
            [span for span in spans_of(labels, tagged) if not (tagged and span[2] == OUTSIDE)]
            for labels in tables
        ]

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: Settings) -> None:
        if not (self.segment_features is None or callable(self.segment_features)):
            raise TypeError(f"segment_features must be a function or None; got {self.segment_features!r}")
        order, kinds = checks.integer(self.order, "order"), labels.classes()
        tagged = uses_tags(self.scheme, kinds)
        if (
            self.scheme == "auto"
            and not tagged
            and uses_tags("auto", kinds, "BIESLU")
            and max(map(len, kinds)) > 1
        ):
            raise ValueError("y has E-, S-, L- or U- tags. Rewrite them as B- and I-, or pass scheme='runs'")
        if tagged:
            if {"B-O", "I-O"}.intersection(kinds):
                raise ValueError("y has a chunk named O, which is the label for what is outside chunks")
            kinds = in_order((split_tag(label) or ("", label))[1] for label in kinds)
        segments = known_segments(labels, tagged)
        self.max_length_ = self._longest(segments, int(np.diff(labels.offsets).max()), len(kinds))
        self.scheme_, self.segment_classes_ = "bio" if tagged else "runs", kinds
        self.classes_ = position_classes(kinds, tagged)
        strings = [[kind for _, _, kind in each] for each in segments]
        by_segment = read_labels(strings, np.cumsum([0, *map(len, strings)]), "y", joint=False)
        all_pairs = self.all_possible_transitions
        self.patterns_ = choose_patterns(
            partial(count_windows, by_segment), kinds, order, self.patterns, all_pairs, settings.min_freq
        )
        self.forbidden_ = read_patterns([] if self.forbidden is None else self.forbidden, kinds, "forbidden")

    def _longest(self, segments: list[list[Span]], longest_sequence: int, n_kinds: int) -> int:
        known = (
            (stop - start, -index)
            for index, each in enumerate(segments)
            for start, stop, kind in each
            if kind is not None
        )
        longest, index = max(known, default=(longest_sequence, 0))
        if self.max_length is None:
            return longest
        most = checks.integer(self.max_length, "max_length", at_least=1)
        if most < longest and any(kind is not None for _, _, kind in segments[-index]):
            raise ValueError(f"y[{-index}] has a segment of {longest} positions, but max_length is {most}")
        require_memory(200 * most * n_kinds, f"A weight for each of {most:,} lengths", "Lower max_length.")
        return most

    def _graph(self) -> SegmentGraph:
        kinds, tagged = self.segment_classes_, self.scheme_ == "bio"
        repeats = [] if tagged else [(k, k) for k in range(len(kinds))]
        forbidden = as_indices(self.forbidden_, kinds) + repeats
        skeleton = compile_patterns(as_indices(self.patterns_, kinds), forbidden, len(kinds))
        return SegmentGraph(kinds, tagged, skeleton, self.max_length_)

    def _segment_inputs(
        self, sequences: list[Any], offsets: Indices, vocabularies: list[Vocabulary]
    ) -> list[Encoded]:
        if self.segment_features is None:
            return []
        most, nothing = self.max_length_, dict[str, Any]()
        n_bytes = 8 * int(offsets[-1]) * most * (len(self.segment_classes_) + 16)
        require_memory(n_bytes, "Scoring every segment", "Lower max_length.")
        segments = (
            self.segment_features(sequence, start, start + size) if start + size <= length else nothing
            for sequence, length in zip(sequences, np.diff(offsets).tolist(), strict=True)
            for start, size in product(range(length), range(1, most + 1))
        )

        def place(row: int) -> str:
            return (
                f"segment_features, on {row % most + 1} positions from {place_of(row // most, offsets, 'X')}"
            )

        return [encode_names(segments, vocabularies[1], place)]

    def _stored_layers(self) -> list[tuple[list[str] | None, Any]]:
        own = [] if self.segment_weights_ is None else [(self.segment_attributes_, self.segment_weights_)]
        return [*super()._stored_layers(), *own]

    def _store_layers(self, layers: list[tuple[list[str] | None, Any]]) -> None:
        super()._store_layers(layers)
        self.segment_attributes_, self.segment_weights_ = layers[1] if len(layers) > 1 else (None, None)

    def _column_names(self) -> list[tuple[str, Any]]:
        return list(product(("state", "first", "last"), self.segment_classes_))

    def _structure_rows(self) -> Iterator[Row]:
        patterns = (("pattern", None, pattern) for pattern in self.patterns_)
        lengths = product(["length"], range(1, self.max_length_ + 1), self.segment_classes_)
        for names, weight in zip(chain(patterns, lengths), self.structure_weights_.tolist(), strict=True):
            yield *names, weight
        if self.segment_weights_ is not None:
            columns = list(product(["segment"], self.segment_classes_))
            yield from self._attribute_rows(self.segment_attributes_, self.segment_weights_, columns)
