"""The estimator `CRF`."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nbopt._core import checks
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.lazy import is_bag, require_in_memory
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._impl.crf.automata import Topology, compile_patterns
from nbopt._impl.crf.base import SequenceModel
from nbopt._impl.crf.chain import ChainGraph
from nbopt._impl.crf.fitted import copied_list
from nbopt._impl.crf.inputs import EncodedFeatures
from nbopt._impl.crf.labels import (
    Constraints,
    Labels,
    as_indices,
    count_ngrams,
    require_constraints_hold,
)
from nbopt._impl.crf.patterns import NgramCounter, choose_patterns
from nbopt._impl.crf.settings import TrainingSettings, check_settings
from nbopt._impl.crf.tags import read_forbidden
from nbopt._impl.crf.typing import FeatureSequence, LabelSequence, LabelTuples
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.weights import WeightRow
from nbopt._impl.hocrf.pattern_attributes import (
    PatternAttributeGraph,
    choose_pairs,
    chosen_attributes,
    pattern_occurrences,
)
from nbopt._types import Floats

# sklearn-crfsuite takes None for any of these.
_DEFAULTS = {"c1": 0.0, "c2": 1.0, "min_freq": 0, "all_possible_states": False, "algorithm": "lbfgs"}
_DEFAULTS |= {"num_memories": 6, "period": 10, "max_linesearch": 40, "linesearch": "Backtracking"}


@storable("hocrf.CRF")
class CRF(SequenceModel):
    """A conditional random field whose label patterns may be of any order, with exact inference.

    A labelling scores the weights of each position's attributes for its label, plus the weight of every
    pattern each time that it occurs. A string of labels that is no pattern scores 0. At order 1 this is
    CRFsuite's model and loss. An iteration costs O(P K) a position for K labels and P states, one for each
    label and each proper prefix of a pattern, however high the order.

    Parameters
    ----------
    order : int, default=1
        How many earlier labels a label can depend on. The patterns are the label n-grams of length 2 to
        ``order + 1`` that occur in training, so 1 is the usual linear-chain CRF. sklearn-crfsuite's first
        argument, "lbfgs", stands for 1.
    patterns : list of tuples of labels, optional
        The patterns that get a weight, in place of those seen.
    pattern_attributes : list of feature keys, or "all", optional
        The attributes that also weigh patterns, as bigram templates do in CRF++. Each gets a weight for every
        pattern that ends where it occurs in training. The key ``"word"`` names ``word`` and all of
        ``word:...``. For tables, list column numbers.
    forbidden : list of tuples of labels, "bio" or "bioes", optional
        Strings of labels that have probability 0, in training and in prediction. "bio" forbids ``I-x``
        at the start and after anything but ``B-x`` or ``I-x``. "bioes" also makes every chunk end with
        ``E-x`` or be one ``S-x``, and reads BILOU and BMES tags too.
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
    algorithm : "lbfgs"
        For scripts written for sklearn-crfsuite, as are the options below. It is OWL-QN if ``c1 > 0``.
    max_iterations, delta : optional
        If given, they take the place of `max_iter` and `tol`.
    period, epsilon : optional
        The number of iterations over which `tol` is measured, and a second stopping rule: the gradient's norm
        is at most `epsilon` times the larger of 1 and the weights' norm.
    num_memories, max_linesearch : int, optional
        The number of curvature pairs that L-BFGS keeps, 6 by default, and the limit on evaluations in one
        line search, 40 by default.
    linesearch : str, optional
        Any of CRFsuite's names. The search is always by backtracking, which reaches the same minimum.
    verbose : bool, default=False
        Print the loss at each iteration.
    keep_tempfiles : bool, default=False
        It has no effect, since no file is written.

    Attributes
    ----------
    classes_ : list
        The labels, sorted. It is a copy, which you may edit.
    patterns_ : list of tuples
        The patterns that have a weight.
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
    SemiMarkovCRF : Labels whole segments.
    nbopt.fcrf.FactorialCRF : Gives each position several labels.
    span_f1 : Scores predicted chunks.
    nbopt.io.read_conll : Reads column files.

    Examples
    --------
    >>> from nbopt.hocrf import CRF
    >>> X = [[{"word": word} for word in text.split()] for text in ("the dog runs", "a cat sleeps")]
    >>> model = CRF(order=2).fit(X, [["DET", "NOUN", "VERB"], ["DET", None, {"VERB", "NOUN"}]])
    >>> model.predict_single([{"word": "a"}, {"word": "bird"}, {"word": "runs"}])
    ['DET', 'NOUN', 'VERB']
    """

    patterns_ = copied_list("patterns_")

    def __init__(
        self,
        order: int | Literal["lbfgs"] = 1,
        *,
        patterns: LabelTuples | None = None,
        pattern_attributes: Iterable[str] | Iterable[int] | Literal["all"] | None = None,
        forbidden: LabelTuples | Literal["bio", "bioes"] | None = None,
        c1: float = 0.0,
        c2: float = 1.0,
        min_freq: float = 0,
        all_possible_states: bool = False,
        all_possible_transitions: bool = False,
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        progress: bool = False,
        algorithm: Literal["lbfgs"] | None = "lbfgs",
        max_iterations: int | None = None,
        delta: float | None = None,
        period: int | None = None,
        epsilon: float | None = None,
        num_memories: int | None = None,
        max_linesearch: int | None = None,
        linesearch: Literal["MoreThuente", "Backtracking", "StrongBacktracking"] | None = None,
        verbose: bool = False,
        keep_tempfiles: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(
        self,
        X: Iterable[FeatureSequence],
        y: Iterable[LabelSequence],
        X_dev: Iterable[FeatureSequence] | None = None,
        y_dev: Iterable[LabelSequence] | None = None,
    ) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : list of sequences
            A sequence is a list of feature dicts or of string lists, or an array or sparse matrix with a
            row per position. In a dict, a list of numbers is a vector of features. A Dask bag of
            sequences stays on its workers: see :doc:`/dask`.
        y : list of label lists
            A label is any hashable value. ``None`` is an unknown label and a set is a choice of labels.
            With those the loss is not convex, and the minimum is a local one.
        X_dev, y_dev : optional
            With `verbose`, the accuracy on these is printed at the end.

        Raises
        ------
        InfeasibleError
            If a sequence's labels break `forbidden`.
        """
        if (X_dev is None) != (y_dev is None):
            raise ValueError("pass both X_dev and y_dev, or neither")
        require_in_memory(X_dev, "X_dev")
        if is_bag(X):
            if self.pattern_attributes is not None:
                raise TypeError("pattern_attributes needs X in memory; call X.compute() first")
            from nbopt._impl.hocrf.dask import bags

            with use_threads(self.n_jobs):
                bags.fit(self, X, y, self._settings(), self._choose_structure)
        else:
            self._fit(X, y)
        if self.verbose and X_dev is not None and y_dev is not None:
            print(f"Accuracy on X_dev: {self.score(X_dev, y_dev):.4f}")
        return self

    def predict(
        self, X: Iterable[FeatureSequence], *, allowed: Iterable[LabelSequence | None] | None = None
    ) -> Any:
        if not is_bag(X):
            return super().predict(X, allowed=allowed)
        from nbopt._impl.hocrf.dask import bags

        check_is_fitted(self, "state_weights_")
        return bags.predict(copy(self).set_params(n_jobs=1), X, allowed)

    def _settings(self) -> TrainingSettings:
        given = vars(self) | {name: value for name, value in _DEFAULTS.items() if getattr(self, name) is None}
        if isinstance(self.order, str):
            checks.option(self.order, "order, where it names an algorithm,", ["lbfgs"])
        checks.option(given["algorithm"], "algorithm", ["lbfgs"])
        checks.option(
            given["linesearch"], "linesearch", ["MoreThuente", "Backtracking", "StrongBacktracking"]
        )
        if self.max_iterations is not None:
            given["max_iter"] = checks.integer(self.max_iterations, "max_iterations", at_least=1)
        if self.delta is not None:
            given["tol"] = checks.number(self.delta, "delta", at_least=0)
        settings = check_settings(given)
        stopping = settings.stopping._replace(
            period=checks.integer(given["period"], "period", at_least=1),
            max_line_search=checks.integer(given["max_linesearch"], "max_linesearch", at_least=1),
        )
        if self.epsilon is not None:
            stopping = stopping._replace(gradient_tol=checks.number(self.epsilon, "epsilon", at_least=0))
        n_memories = checks.integer(given["num_memories"], "num_memories", at_least=1)
        return replace(
            settings,
            stopping=stopping,
            n_memories=n_memories,
            max_iter_name="max_iter" if self.max_iterations is None else "max_iterations",
            callback=_print_loss if self.verbose else None,
        )

    def _learn_structure(self, labels: Labels, allowed: Labels | None, settings: TrainingSettings) -> None:
        require_constraints_hold(
            labels, self._choose_structure(labels.classes(), partial(count_ngrams, labels), settings)
        )

    def _choose_structure(
        self, classes: list[Any], ngrams: NgramCounter, settings: TrainingSettings
    ) -> Constraints:
        order = 1 if isinstance(self.order, str) else checks.integer(self.order, "order")
        self.classes_, all_pairs = classes, self.all_possible_transitions
        self.patterns_ = choose_patterns(ngrams, classes, order, self.patterns, all_pairs, settings.min_freq)
        self.forbidden_, self.forbidden_first_, self.forbidden_last_ = read_forbidden(self.forbidden, classes)
        self.pattern_weights_: Any = None
        return Constraints(self.forbidden_, self.forbidden_first_, self.forbidden_last_)

    def _chain(self) -> tuple[list[Any], Topology, Constraints]:
        classes = self.classes_
        patterns, forbidden = (as_indices(each, classes) for each in (self.patterns_, self.forbidden_))
        constraints = Constraints(self.forbidden_, self.forbidden_first_, self.forbidden_last_)
        return classes, compile_patterns(patterns, forbidden, len(classes)), constraints

    def _graph(self) -> ChainGraph:
        if self.pattern_weights_ is None:
            return ChainGraph(*self._chain())
        return PatternAttributeGraph(*self._chain(), self.pattern_weights_)

    def _training_graph(
        self,
        encoded: EncodedFeatures,
        vocabulary: Vocabulary | None,
        labels: Labels,
        settings: TrainingSettings,
    ) -> ChainGraph:
        if self.pattern_attributes is None:
            return self._graph()
        names = None if vocabulary is None else vocabulary.texts(np.arange(vocabulary.size))
        chosen = chosen_attributes(self.pattern_attributes, names, encoded.n_columns)
        if not (chosen.any() and self.patterns_):
            return self._graph()
        occurrences = pattern_occurrences(labels, self.patterns_)
        pairs, inverse_curvatures, rows = choose_pairs(encoded, chosen, occurrences, settings)
        return PatternAttributeGraph(*self._chain(), pairs, inverse_curvatures).given(rows)

    def _graph_weights(self) -> Floats:
        return np.append(
            self.structure_weights_, [] if self.pattern_weights_ is None else self.pattern_weights_.data
        )

    def _store_layers(self, layers: list[tuple[list[str] | None, Any]], by_pattern: Any) -> None:
        super()._store_layers(layers, by_pattern)
        self.pattern_weights_ = by_pattern

    def _structure_rows(self) -> Iterator[WeightRow]:
        for pattern, weight in zip(self.patterns_, self.structure_weights_.tolist(), strict=True):
            yield "pattern", None, pattern, weight
        if self.pattern_weights_ is not None:
            columns = [("pattern attribute", pattern) for pattern in self.patterns_]
            yield from self._attribute_rows(self.attributes_, self.pattern_weights_, columns)

    @property
    def num_attributes_(self) -> int:
        """The number of attributes that the model keeps."""
        check_is_fitted(self, "state_weights_")
        return self.state_weights_.shape[0]

    @property
    def size_(self) -> int:
        """About how many bytes the saved model takes."""
        names = 4 * self.num_attributes_ + sum(len(name) + 4 for name in self.attributes_ or [])
        n_pairs = self.state_weights_.nnz + (
            0 if self.pattern_weights_ is None else self.pattern_weights_.nnz
        )
        return names + 12 * n_pairs + self.structure_weights_.nbytes


def _print_loss(iteration: int, loss: float) -> None:
    print(f"Iteration {iteration:<4} loss={loss:.2f}")
