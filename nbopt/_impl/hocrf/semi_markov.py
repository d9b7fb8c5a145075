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
from nbopt._impl.crf.fitted import copied_list
from nbopt._impl.crf.inputs import EncodedFeatures, Frame, encode_names, location_of
from nbopt._impl.crf.labels import (
    Labels,
    as_indices,
    count_ngrams,
    read_labels,
    read_patterns,
    require_constraints_hold,
    sorted_labels,
)
from nbopt._impl.crf.patterns import choose_patterns
from nbopt._impl.crf.settings import TrainingSettings
from nbopt._impl.crf.tags import OUTSIDE, Span, TagScheme, has_tags, read_scheme, runs
from nbopt._impl.crf.typing import FeatureSequence, LabelSequence, LabelTuples
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.weights import WeightRow
from nbopt._impl.hocrf.segments import SegmentGraph, known_segments, tag_labels
from nbopt._types import Indices


@storable("hocrf.SemiMarkovCRF")
class SemiMarkovCRF(SequenceModel):
    """A conditional random field over segments, whose patterns are strings of segment labels.

    A segment scores the attributes of its positions, with further weights for those of its first and its
    last, plus weights for its label and length. Inference is exact, and costs O(P (K + D)) a position for
    P states, K labels and D lengths that have a weight of their own.

    Parameters
    ----------
    order : int, default=1
        How many earlier segments' labels a segment's label can depend on. The patterns are the n-grams of 2
        to ``order + 1`` segment labels that occur in training.
    max_length : int, optional
        D, a limit on the length of a segment. By default there is none: D is the longest segment in training,
        and longer ones share the weight of that length.
    scheme : {"auto", "bio", "bioes", "runs"}, default="auto"
        How `y` marks segments. With "bio", each ``O`` is a segment, and an ``I-`` tag that continues nothing
        begins one. "bioes" reads well-formed BIOES, BILOU or BMES tags. With "runs" a segment is a run of one
        label, so neighbours differ. "auto" is "runs" if no label is a tag.
    outside : hashable, optional
        The background label among runs, if that is not ``O``. As among tags, each of its positions is a
        segment, so the length of a stretch of it is not modelled.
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
        How `y` was read: "bio", "bioes" or "runs".
    max_length_ : int
        D, the longest segment that has a length weight of its own.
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
    segment_classes_, patterns_ = copied_list("segment_classes_"), copied_list("patterns_")
    segment_attributes_: list[str] | None
    segment_weights_: Any

    def __init__(
        self,
        order: int = 1,
        *,
        max_length: int | None = None,
        scheme: Literal["auto", "bio", "bioes", "runs"] = "auto",
        outside: Any = None,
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
        """Return the best segmentation of each sequence, as (start, stop, label). The tag ``O`` is none."""
        predictions, tags = self.predict(X, allowed=allowed), self._tags()
        return list(map(tags.spans if tags else runs, predictions))

    def _tags(self) -> TagScheme | None:
        return None if self.scheme_ == "runs" else read_scheme(self.classes_, "classes_")

    def _read_scheme(self, labels: Labels) -> tuple[str, TagScheme | None]:
        scheme = checks.option(self.scheme, "scheme", ("auto", "bio", "bioes", "runs"))
        classes = labels.classes()
        # Single letters such as E and I, for exons and introns, are names unless B is among them.
        are_letters = all(isinstance(label, str) and len(label) == 1 and label != "B" for label in classes)
        if scheme == "runs" or (scheme == "auto" and (are_letters or not has_tags(classes))):
            return "runs", None
        tags = read_scheme(classes, f"y, with scheme={scheme!r},", ". Mend that, or pass scheme='runs'")
        if any(kind == tags.outside for _, kind in tags.tags.values()):
            raise ValueError("y has a chunk named O, which is the label for what is outside chunks")
        if (scheme, tags.name) == ("bio", "bioes"):
            raise ValueError("scheme is 'bio', but some tags in y mark the ends of chunks. Use 'bioes'")
        if "bioes" not in (scheme, tags.name):
            return "bio", tags
        require_constraints_hold(labels, tags.constraints(classes, has_ends=True))
        return "bioes", tags

    def _read_outside(self, segment_labels: list[Any], tags: TagScheme | None) -> Any:
        default = tags.outside if tags else OUTSIDE
        if self.outside is None or self.outside == default:
            return default
        if tags or self.outside not in segment_labels:
            raise ValueError(f"outside must be one of y's labels, and 'O' among tags; got {self.outside!r}")
        return segment_labels[segment_labels.index(self.outside)]

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: TrainingSettings) -> None:
        if not (self.segment_features is None or callable(self.segment_features)):
            raise TypeError(f"segment_features must be a function or None; got {self.segment_features!r}")
        order, segment_labels = checks.integer(self.order, "order"), labels.classes()
        self.scheme_, tags = self._read_scheme(labels)
        self.classes_ = segment_labels
        if tags:
            segment_labels = sorted_labels(tags.tags.get(label, ("", label))[1] for label in segment_labels)
            self.classes_ = sorted(set(tag_labels(segment_labels, tags, self.scheme_)))
        self.outside_ = self._read_outside(segment_labels, tags)
        segments = known_segments(labels, tags, self.outside_)
        self.segment_classes_ = segment_labels
        self.is_bounded_ = self.max_length is not None
        self.max_length_ = self._choose_max_length(segments, len(segment_labels))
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

    def _choose_max_length(self, segments: list[list[Span]], n_segment_labels: int) -> int:
        if self.max_length is None:
            known = (stop - start for each in segments for start, stop, kind in each if kind is not None)
            return max(known, default=1)
        max_length = checks.integer(self.max_length, "max_length", at_least=1)
        for index, each in enumerate(segments):
            for start, stop, _ in each:
                if stop - start > max_length:
                    size = stop - start
                    raise ValueError(
                        f"y[{index}] has a segment of {size} positions, but max_length is {max_length}"
                    )
        require_memory(
            200 * max_length * n_segment_labels,
            f"A weight for each of {max_length:,} lengths",
            "Lower max_length.",
        )
        return max_length

    def _graph(self) -> SegmentGraph:
        segment_labels, tags = self.segment_classes_, self._tags()
        repeats = [] if tags else [(k, k) for k, label in enumerate(segment_labels) if label != self.outside_]
        forbidden = as_indices(self.forbidden_, segment_labels) + repeats
        topology = compile_patterns(
            as_indices(self.patterns_, segment_labels), forbidden, len(segment_labels)
        )
        return SegmentGraph(
            segment_labels, tags, self.scheme_, topology, self.max_length_, self.is_bounded_, self.outside_
        )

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

    def _store_layers(self, layers: list[tuple[list[str] | None, Any]], by_pattern: Any) -> None:
        super()._store_layers(layers, by_pattern)
        self.segment_attributes_, self.segment_weights_ = layers[1] if len(layers) > 1 else (None, None)

    def _column_names(self) -> list[tuple[str, Any]]:
        return list(product(("state", "first", "last"), self.segment_classes_))

    def _structure_rows(self) -> Iterator[WeightRow]:
        patterns = (("pattern", None, pattern) for pattern in self.patterns_)
        lengths = product(["length"], range(1, self.max_length_ + 1), self.segment_classes_)
        steps = product(["continuation"], [None], self.segment_classes_)
        for names, weight in zip(
            chain(patterns, lengths, steps), self.structure_weights_.tolist(), strict=True
        ):
            yield *names, weight
        if self.segment_weights_ is not None:
            columns = list(product(["segment"], self.segment_classes_))
            yield from self._attribute_rows(self.segment_attributes_, self.segment_weights_, columns)
