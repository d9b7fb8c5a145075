"""Factorial conditional random fields: several chains of labels, coupled by their joint labels.

References
----------
Ye, "Probabilistic learning: sparsity and non-decomposable losses", PhD thesis, NUS, 2013, chapter 5.

Sutton, McCallum and Rohanimanesh, "Dynamic conditional random fields", JMLR 8, 2007.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np

from nbopt._core import checks
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.exports import publish
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._impl.crf.base import SequenceModel
from nbopt._impl.crf.fitted import copied_list
from nbopt._impl.crf.graph import Graph, forbid_ends
from nbopt._impl.crf.inputs import as_list, split_sequences
from nbopt._impl.crf.labels import (
    Constraints,
    Labels,
    choices,
    count_ngrams,
    require_constraints_hold,
    seen_patterns,
    sorted_labels,
)
from nbopt._impl.crf.patterns import choose_patterns
from nbopt._impl.crf.settings import TrainingSettings
from nbopt._impl.crf.typing import FeatureSequence, LabelSequence, LabelTuples
from nbopt._impl.crf.weights import WeightRow
from nbopt._impl.fcrf import migrations  # noqa: F401
from nbopt._impl.fcrf.closed import ClosedGraph
from nbopt._impl.fcrf.joint import (
    JointLabels,
    chain_entry,
    count_chains,
    is_complete,
    read_chain_constraints,
    read_joint_labels,
)
from nbopt._impl.fcrf.open import OpenGraph, RecursionCosts
from nbopt._impl.fcrf.structures import ClosedStructure, DenseStructure, MarkedStructure, OpaqueStructure
from nbopt._types import Floats

__all__ = ["FactorialCRF"]


@storable("fcrf.FactorialCRF")
class FactorialCRF(SequenceModel):
    """A conditional random field whose label at each position is a tuple, with one entry for each chain.

    Each chain has its own attribute weights and patterns, as in :class:`nbopt.hocrf.CRF`. A short list Z of
    joint labels couples them: each has a weight, and so may each step from one to another. Inference is
    exact. At order 1 a position costs O(Z^2) in the closed model. In the open model, with C chains of K
    labels, it costs O(C K^(C+1)) by the dense recursion and O(T C (Z^2 + Z K^2 + K^3)) by the marked one.

    Parameters
    ----------
    mode : {"closed", "open"}, default="closed"
        In the closed model a tuple of labels outside Z has probability 0. In the open model it is possible,
        and is scored by its chains alone.
    order : int or list of int, default=1
        How many earlier labels of its own chain a label can depend on: one number for all the chains, or one
        for each.
    joint_labels : list of tuples, optional
        Z, the combinations of labels that get a weight. By default it is the complete tuples in `y` and in
        `allowed`.
    forbidden : dict, list or str, optional
        The strings of labels that a chain may not have, written as for :class:`nbopt.hocrf.CRF`. A dict maps
        chains' numbers to them, as in ``{1: "bio"}``, and a list has an entry for each chain. "bio" or
        "bioes" alone applies to every chain whose labels are chunk tags.
    pattern_transitions : bool, default=False
        Give a weight to each step between joint labels that training sees.
    recursion : {"auto", "dense", "marked"}, default="auto"
        The inference algorithm of the open model. "dense" is exponential in the number of chains. "marked" is
        polynomial in it but quadratic in the length, and it constrains the weights of Z to be non-negative,
        since negative ones would cause catastrophic cancellation. "auto" takes "dense" if that is cheap, or
        cheaper than "marked".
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
    classes_ : list of tuples
        Z, sorted. In the open model their probabilities sum to less than 1.
    chain_classes_ : list of lists
        Each chain's labels, sorted. ``state_features_`` and ``transition_features_`` name one as
        ``(chain, label)``.
    recursion_ : str
        The inference algorithm in use: "closed", "dense" or "marked".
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
    nbopt.hocrf.CRF : The model for one chain of labels.
    nbopt.kernels.fcrf.viterbi : Decodes with a fitted model in compiled code.

    Examples
    --------
    >>> from nbopt.fcrf import FactorialCRF
    >>> X = [[["tv"], ["tv", "stove"], []], [["stove"], ["stove"], []]]
    >>> y = [[(1, 0), (1, 1), (0, 0)], [(0, 1), (0, 1), (0, 0)]]
    >>> FactorialCRF(c2=0.01, all_possible_states=True).fit(X, y).predict_single([["stove"], []])
    [(0, 1), (0, 0)]
    """

    _joint_labels = True
    chain_classes_ = copied_list("chain_classes_")

    def __init__(
        self,
        *,
        mode: Literal["closed", "open"] = "closed",
        order: int | list[int] = 1,
        joint_labels: LabelTuples | None = None,
        forbidden: Mapping[int, Any] | Sequence[Any] | Literal["bio", "bioes"] | None = None,
        pattern_transitions: bool = False,
        recursion: Literal["auto", "dense", "marked"] = "auto",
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
    def fit(
        self,
        X: Iterable[FeatureSequence],
        y: Iterable[LabelSequence],
        *,
        allowed: Iterable[LabelSequence | None] | None = None,
    ) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : list of sequences
            As for :meth:`nbopt.hocrf.CRF.fit`.
        y : list of lists of tuples, or of arrays of shape (T, n_chains)
            A whole label, or one chain's entry, may be ``None`` or a set of choices.
        allowed : list of lists, optional
            The candidates at each position, written like `y`. The model is normalised over them, so give
            `predict` candidates too. In the open model they must be a choice for each chain.

        Raises
        ------
        InfeasibleError
            If a label is not among its candidates, or is outside a closed model's `joint_labels`.
        """
        return self._fit(X, y, allowed)

    def predict_chain_proba(
        self, X: Iterable[FeatureSequence], *, allowed: Iterable[LabelSequence | None] | None = None
    ) -> list[list[Floats]]:
        """Return for each sequence, and in it for each chain, a (T, K) array of its labels' probabilities."""
        marginals, _, offsets = self._posterior(X, allowed)
        column_offsets = np.cumsum([0, *map(len, self.chain_classes_)]).tolist()
        return [
            [np.minimum(each[:, a:b], 1.0) for a, b in pairwise(column_offsets)]
            for each in split_sequences(marginals, offsets)
        ]

    def label_scores(self, X: Iterable[FeatureSequence]) -> list[Floats]:
        """Return for each sequence the attributes' score for each chain label, chain after chain.

        A label that `forbidden` rules out at the start or the end of a sequence scores ``-inf`` there.
        """
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
        graph: Any = tagger.graph
        forbid_ends(scores[0], sequences, graph.joint.forbidden_first, graph.joint.forbidden_last)
        return split_sequences(scores[0][:, : graph.n_columns].copy(), sequences.offsets)

    @property
    def structure_(self) -> OpaqueStructure:
        """What :func:`nbopt.kernels.fcrf.viterbi` takes. It is opaque."""
        tagger: Any = self._tagger()
        joint = tagger.graph.joint
        if self.recursion_ == "closed":
            return OpaqueStructure(ClosedStructure(joint.column_offsets, joint.columns, tagger.tables))
        form = DenseStructure if self.recursion_ == "dense" else MarkedStructure
        return OpaqueStructure(form(joint.column_offsets, tagger.tables))

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: TrainingSettings) -> None:
        mode = checks.option(self.mode, "mode", ("closed", "open"))
        recursion = checks.option(self.recursion, "recursion", ("auto", "dense", "marked"))
        n_chains = count_chains([labels] if allowed is None else [labels, allowed])
        seen = labels.classes() + ([] if allowed is None else allowed.classes())
        if self.joint_labels is None:
            self.classes_ = sorted_labels(filter(is_complete, seen))
        else:
            self.classes_ = read_joint_labels(self.joint_labels, n_chains)
        if not self.classes_:
            raise ValueError("y has no tuple in which every chain's label is known; give joint_labels")
        seen = self.classes_ if mode == "closed" else seen + self.classes_
        self.chain_classes_ = [
            sorted_labels(k for label in seen for k in choices(label[c])) for c in range(n_chains)
        ]
        chain_classes = self.chain_classes_
        by_chain = [labels.mapped(partial(chain_entry, chain=c)) for c in range(n_chains)]
        constraints = read_chain_constraints(self.forbidden, chain_classes)
        for chain_labels, own in zip(by_chain, constraints, strict=True):
            require_constraints_hold(chain_labels, own)
        self.chain_forbidden_ = list(map(tuple, constraints))
        self.chain_patterns_ = [
            choose_patterns(
                partial(count_ngrams, by_chain[c]),
                chain_classes[c],
                order,
                None,
                self.all_possible_transitions,
                settings.min_freq,
            )
            for c, order in enumerate(self._orders(n_chains))
        ]
        self.joint_transitions_ = []
        if checks.flag(self.pattern_transitions, "pattern_transitions"):
            complete = labels.mapped(lambda label: label if all(map(is_complete, choices(label))) else None)
            self.joint_transitions_ = seen_patterns(
                count_ngrams(complete, 1), self.classes_, settings.min_freq
            )
        if mode == "open" and recursion == "auto":
            recursion = RecursionCosts(self._joint()).choose(np.diff(labels.offsets))
        self.recursion_ = recursion if mode == "open" else "closed"

    def _orders(self, n_chains: int) -> list[int]:
        orders = (
            [self.order] * n_chains
            if isinstance(self.order, Integral)
            else as_list(self.order, "order", "integers")
        )
        if len(orders) != n_chains:
            raise ValueError(f"order has {len(orders)} entries, but the labels have {n_chains} chains")
        return [checks.integer(order, "order") for order in orders]

    def _joint(self) -> JointLabels:
        constraints = list(map(Constraints._make, self.chain_forbidden_))
        return JointLabels(
            self.chain_classes_, self.chain_patterns_, self.classes_, self.joint_transitions_, constraints
        )

    def _graph(self) -> Graph:
        return (
            ClosedGraph(self._joint())
            if self.recursion_ == "closed"
            else OpenGraph(self._joint(), self.recursion_)
        )

    def _matches(self, label: Any, prediction: Any) -> bool:
        if any(not isinstance(option, tuple) or len(option) != len(prediction) for option in choices(label)):
            raise ValueError(f"a label in y must be a tuple of {len(prediction)} chain labels; got {label!r}")
        return label == prediction or any(
            all(
                entry is None or label_of_chain in choices(entry)
                for entry, label_of_chain in zip(option, prediction, strict=True)
            )
            for option in choices(label)
        )

    def _column_names(self) -> list[tuple[str, Any]]:
        return [("state", (c, label)) for c, labels in enumerate(self.chain_classes_) for label in labels]

    def _structure_rows(self) -> Iterator[WeightRow]:
        names = [
            ("pattern", tuple((c, label) for label in pattern))
            for c, patterns in enumerate(self.chain_patterns_)
            for pattern in patterns
        ]
        names += [("joint", label) for label in self.classes_]
        names += [("joint transition", pair) for pair in self.joint_transitions_]
        for (kind, labels), weight in zip(names, self.structure_weights_.tolist(), strict=True):
            yield kind, None, labels, weight


publish(globals())
