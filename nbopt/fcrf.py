"""Factorial conditional random fields: several chains of labels, coupled by their joint labels.

References
----------
Ye, "Probabilistic learning: sparsity and non-decomposable losses", PhD thesis, NUS, 2013, chapter 5.

Sutton, McCallum and Rohanimanesh, "Dynamic conditional random fields", JMLR 8, 2007.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np

from nbopt._core import checks
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.exports import publish
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._impl.crf.base import SequenceModel
from nbopt._impl.crf.graph import Graph
from nbopt._impl.crf.inputs import as_list, cut
from nbopt._impl.crf.labels import Labels, choices, count_windows, in_order, seen_patterns
from nbopt._impl.crf.patterns import choose_patterns
from nbopt._impl.crf.settings import Settings
from nbopt._impl.crf.weights import Row
from nbopt._impl.fcrf.closed import ClosedGraph
from nbopt._impl.fcrf.joint import JointLabels, chain_entry, count_chains, is_complete, read_joint_labels
from nbopt._impl.fcrf.open import Costs, OpenGraph
from nbopt._impl.fcrf.structures import ClosedStructure, DenseStructure, MarkedStructure, Sealed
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
        Whether a tuple outside Z is impossible, or only gets no joint weight.
    order : int or list of int, default=1
        The order of the chains' patterns, for all or for each.
    joint_labels : list of tuples, optional
        Z. By default it is the complete tuples in `y` and in `allowed`.
    pattern_transitions : bool, default=False
        Give a weight to each step between joint labels that training sees.
    recursion : {"auto", "dense", "marked"}, default="auto"
        For the open model. "marked" is polynomial in the number of chains. It keeps the weights of Z at or
        above 0, since it would cancel otherwise. "auto" takes "dense" while that is cheap or the cheaper.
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
    classes_ : list of tuples
        Z, sorted. In the open model their probabilities sum to less than 1.
    chain_classes_ : list of lists
        Each chain's labels, sorted. ``state_features_`` and ``transition_features_`` name one as
        ``(chain, label)``.
    recursion_ : str
        "closed", "dense" or "marked".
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
    >>> from nbopt.fcrf import FactorialCRF
    >>> X = [[["tv"], ["tv", "stove"], []], [["stove"], ["stove"], []]]
    >>> y = [[(1, 0), (1, 1), (0, 0)], [(0, 1), (0, 1), (0, 0)]]
    >>> FactorialCRF(c2=0.01, all_possible_states=True).fit(X, y).predict_single([["stove"], []])
    [(0, 1), (0, 0)]
    """

    _joint_labels = True

    def __init__(
        self,
        *,
        mode: str = "closed",
        order: int | list[int] = 1,
        joint_labels: Any = None,
        pattern_transitions: bool = False,
        recursion: str = "auto",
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
    def fit(self, X: Any, y: Any, *, allowed: Any = None) -> Self:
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

    def predict_chain_proba(self, X: Any, *, allowed: Any = None) -> list[list[Floats]]:
        """Return for each sequence, and in it for each chain, a (T, K) array of its labels' probabilities."""
        marginals, _, offsets = self._expect(X, allowed)
        firsts = np.cumsum([0, *map(len, self.chain_classes_)]).tolist()
        return [
            [np.minimum(each[:, a:b], 1.0) for a, b in pairwise(firsts)] for each in cut(marginals, offsets)
        ]

    def label_scores(self, X: Any) -> list[Floats]:
        """Return for each sequence the attributes' score for each chain label, chain after chain."""
        with use_threads(self.n_jobs):
            tagger, scores, sequences = self._scores(X)
        return cut(scores[0][:, : tagger.graph.n_columns].copy(), sequences.offsets)

    @property
    def structure_(self) -> Sealed:
        """What :func:`nbopt.kernels.fcrf.viterbi` takes. It is opaque."""
        tagger: Any = self._tagger()
        joint = tagger.graph.joint
        if self.recursion_ == "closed":
            return Sealed(ClosedStructure(joint.firsts, joint.columns, tagger.tables))
        form = DenseStructure if self.recursion_ == "dense" else MarkedStructure
        return Sealed(form(joint.firsts, tagger.tables))

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: Settings) -> None:
        mode = checks.option(self.mode, "mode", ("closed", "open"))
        recursion = checks.option(self.recursion, "recursion", ("auto", "dense", "marked"))
        n_chains = count_chains([labels] if allowed is None else [labels, allowed])
        named = labels.classes() + ([] if allowed is None else allowed.classes())
        if self.joint_labels is None:
            self.classes_ = in_order(filter(is_complete, named))
        else:
            self.classes_ = read_joint_labels(self.joint_labels, n_chains)
        if not self.classes_:
            raise ValueError("y has no tuple in which every chain's label is known; give joint_labels")
        named = self.classes_ if mode == "closed" else named + self.classes_
        self.chain_classes_ = [
            in_order(k for label in named for k in choices(label[c])) for c in range(n_chains)
        ]
        self.chain_patterns_ = [
            choose_patterns(
                partial(count_windows, labels.mapped(lambda label, c=c: chain_entry(label, c))),  # type: ignore[misc]
                self.chain_classes_[c],
                order,
                None,
                self.all_possible_transitions,
                settings.min_freq,
            )
            for c, order in enumerate(self._orders(n_chains))
        ]
        self.joint_transitions_ = []
        if checks.flag(self.pattern_transitions, "pattern_transitions"):
            whole = labels.mapped(lambda label: label if all(map(is_complete, choices(label))) else None)
            self.joint_transitions_ = seen_patterns(count_windows(whole, 1), self.classes_, settings.min_freq)
        if mode == "open" and recursion == "auto":
            recursion = Costs(self._joint()).choose(np.diff(labels.offsets))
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
        return JointLabels(self.chain_classes_, self.chain_patterns_, self.classes_, self.joint_transitions_)

    def _graph(self) -> Graph:
        return (
            ClosedGraph(self._joint())
            if self.recursion_ == "closed"
            else OpenGraph(self._joint(), self.recursion_)
        )

    def _fits(self, label: Any, guess: Any) -> bool:
        if any(not isinstance(option, tuple) or len(option) != len(guess) for option in choices(label)):
            raise ValueError(f"a label in y must be a tuple of {len(guess)} chain labels; got {label!r}")
        return label == guess or any(
            all(entry is None or own in choices(entry) for entry, own in zip(option, guess, strict=True))
            for option in choices(label)
        )

    def _column_names(self) -> list[tuple[str, Any]]:
        return [("state", (c, label)) for c, labels in enumerate(self.chain_classes_) for label in labels]

    def _structure_rows(self) -> Iterator[Row]:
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
