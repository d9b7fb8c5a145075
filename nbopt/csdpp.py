"""Multi-label learning from a stream, for the cost that the predictions are judged on.

Each row is predicted, its labels are weighted by their effect on the cost, and an online ridge
regression learns the weighted labels, or their projection on a few principal directions.

References
----------
Chu, Huang and Lin, "Dynamic principal projection for cost-sensitive online multi-label classification",
Machine Learning, 2019, arXiv:1711.05060.

Arora, Cotter and Srebro, "Stochastic optimization of PCA with capped MSG", NIPS 2013.

Crammer, Kulesza and Dredze, "Adaptive regularization of weight vectors", NIPS 2009.
"""

from typing import Any, Literal

from nbopt._core import checks
from nbopt._core.exports import publish
from nbopt._core.random import RandomState
from nbopt._core.storable import storable
from nbopt._impl.csdpp import migrations  # noqa: F401
from nbopt._impl.csdpp.base import OnlineModel
from nbopt._impl.csdpp.costs import CostLike, checked_cost
from nbopt._impl.csdpp.costs_kernels import ERROR_COUNT, Cost
from nbopt._impl.csdpp.kernel_types import ExpectedFDecoder, SignDecoder
from nbopt._impl.csdpp.pca_kernels import BASIS_CORRECTION, BASIS_TRANSFORM, NAIVE
from nbopt._impl.csdpp.state import StreamSettings, projection
from nbopt._types import Floats
from nbopt.kernels.fmeasure import LARGEST_BETA

__all__ = ["CSDPP", "OnlineBinaryRelevance"]

_VARIANTS = {"pbc": BASIS_CORRECTION, "pbt": BASIS_TRANSFORM, "naive": NAIVE}


@storable("csdpp.CSDPP", "_label_names", "_settings", state_="_stream")
class CSDPP(OnlineModel):
    """Cost-sensitive dynamic principal projection: online ridge on a few learned directions of the labels.

    With K labels and M components, a row costs ``M^2 K`` steps more than in :class:`OnlineBinaryRelevance`,
    which is usually more accurate; try that first. If a correct prediction costs 0 and correcting a label
    never raises the cost, a row's cost is at most the squared error of its code plus that of the projection.

    Parameters
    ----------
    n_components : int, optional
        M, the number of directions in label space to regress on. By default it is 10% of the labels, or 25%
        if there are fewer than 20, rounded up. With M = K there is no projection.
    cost : {"f1", "hamming", "rank", "accuracy"} or objective, default="f1"
        What to train for. "accuracy" is the Jaccard index of a row. Your own is marked with
        :func:`nbopt.objective`, and has a method ``cost(self, tp, fp, fn, tn)`` of one row's counts.
    variant : {"pbc", "pbt", "naive"}, default="pbc"
        How the regression follows the changing basis. "pbc", principal basis correction, equals ridge
        refitted on the whole past in the current basis. "pbt", principal basis transform, rotates the
        weights: it loses what was learned along a dropped direction, but stores M weights per feature in
        place of K. "naive" ignores the change of basis, and is only a baseline. The diagonal solver stores K
        weights under all three, and its "pbt" learns only each target's part in the basis of the time.
    pca : {"msg", "incremental", "published"}, default="msg"
        How the directions are learned. "msg", capped matrix stochastic gradient, is the paper's method, and
        "published" is another name for it. Incremental PCA has no step size, no sampling and no regret bound,
        and is often a little more accurate.
    solver : {"auto", "exact", "diagonal"}, default="auto"
        "exact" is ridge regression on the whole past. "diagonal" keeps one variance for each feature in place
        of their covariance, and holds only the features that it has seen. "auto" is "exact" up to 2,048
        features if X is sparse and 8,192 if it is dense, or fewer under a `half_life` or a low
        `memory_limit`.
    half_life : float, optional
        The number of rows, at least 1, after which a row counts half. By default nothing is forgotten.
    l2 : float or "auto", default="auto"
        The strength of the ridge penalty. It is added to the sum of the squared errors, not to their mean, so
        its effect fades as the stream grows. For exact ridge "auto" is 1, and follows the spread of a feature
        that varies far more or far less than in rows of unit length. For the diagonal solver it is the rows'
        typical squared length.
    fit_intercept : bool, default=True
        Whether to add a feature that is always 1. Its weight is penalised like the others.
    step_size : float, default=2.0
        The step of capped MSG at row t is ``step_size / sqrt(t) * M / K``.
    memory_limit : float, default=4.0
        A model of more gigabytes than this is refused.
    random_state : int or numpy.random.Generator, optional
        Fixes the first basis, the order in which labels are weighted, and the sampling.
    progress : bool, default=False
        Whether to show a progress bar that counts the rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_labels)
        The orthonormal directions in use.
    n_components_ : int
        The number M of those directions.
    coef_ : ndarray of shape (n_labels, n_features)
        The weights of the scores, computed when read.
    intercept_ : ndarray of shape (n_labels,)
        The constant in each label's score.
    solver_ : str
        The solver in use, "exact" or "diagonal".
    n_samples_seen_ : int
        The number of rows learned so far.
    classes_ : ndarray of shape (n_labels,)
        The labels' column numbers.
    state_ : opaque
        The model as the kernels of :mod:`nbopt.kernels.csdpp` take it.

    See Also
    --------
    OnlineBinaryRelevance : The same label weights without a projection.
    nbopt.kernels.csdpp.learn : Learns a row in compiled code.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from sklearn.preprocessing import normalize
    >>> from nbopt.csdpp import CSDPP
    >>> X, Y = make_multilabel_classification(2000, 100, n_classes=12, random_state=0)
    >>> model = CSDPP(6, random_state=0)
    >>> losses = model.costs(Y, model.predict_then_learn(normalize(X), Y))
    >>> bool(losses[1000:].mean() < losses[:100].mean()), model.components_.shape
    (True, (6, 12))
    """

    n_components: int | None
    variant: str
    pca: str
    step_size: float

    def __init__(
        self,
        n_components: int | None = None,
        *,
        cost: CostLike = "f1",
        variant: Literal["pbc", "pbt", "naive"] = "pbc",
        pca: Literal["msg", "incremental", "published"] = "msg",
        solver: Literal["auto", "exact", "diagonal"] = "auto",
        half_life: float | None = None,
        l2: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        step_size: float = 2.0,
        memory_limit: float = 4.0,
        random_state: RandomState = None,
        progress: bool = False,
    ) -> None:
        self._store(locals())

    def _settings_for(self, n_labels: int) -> StreamSettings:
        n_components = -(-n_labels // (4 if n_labels < 20 else 10))
        if self.n_components is not None:
            n_components = checks.integer(self.n_components, "n_components", at_least=1)
        if n_components > n_labels:
            raise ValueError(f"n_components must be at most the {n_labels} labels; got {n_components}")
        variant = _VARIANTS[checks.option(self.variant, "variant", _VARIANTS)]
        step_size = checks.number(self.step_size, "step_size", at_least=1e-9, at_most=1e9)
        if checks.option(self.pca, "pca", ["msg", "incremental", "published"]) == "incremental":
            step_size = 0.0
        settings = super()._settings_for(n_labels)
        return settings._replace(n_components=n_components, variant=variant, step_size=step_size)

    def _parameters(self) -> tuple[Any, ...]:
        return *super()._parameters(), self.n_components, self.variant, self.pca, self.step_size

    @property
    def components_(self) -> Floats:
        return projection(self._state().learner)

    @property
    def n_components_(self) -> int:
        self._state()
        return self._settings.n_components


@storable("csdpp.OnlineBinaryRelevance", "_label_names", "_settings", state_="_stream")
class OnlineBinaryRelevance(OnlineModel):
    """Online ridge regression for each label, with the cost weights of :class:`CSDPP` and no projection.

    With the exact solver it always equals ridge fitted on the past rows' weighted labels. With d features and
    K labels, a row then costs about ``d^2 + d K`` steps and the model takes ``8 d (d + K)`` bytes. With the
    diagonal solver a row costs K steps for each of its entries, and a feature that was seen takes about
    ``8 K + 80`` bytes.

    Parameters
    ----------
    cost : {"hamming", "f1", "rank", "accuracy"} or objective, default="hamming"
        What to train for, as in :class:`CSDPP`. With "hamming" the targets are unweighted, -1 and 1.
    decoder : {"sign", "expected_f"}, default="sign"
        "expected_f" reads ``(score + 1) / 2`` as a probability, and predicts each row's set with the largest
        expected F. That needs unweighted targets, so `cost` must be "hamming" or "f1", and then affects only
        ``score`` and ``costs``.
    solver : {"auto", "exact", "diagonal"}, default="auto"
        "exact" is ridge regression on the whole past. "diagonal" keeps one variance for each feature in place
        of their covariance, and holds only the features that it has seen. "auto" is "exact" up to 2,048
        features if X is sparse and 8,192 if it is dense, or fewer under a `half_life` or a low
        `memory_limit`.
    half_life : float, optional
        The number of rows, at least 1, after which a row counts half. By default nothing is forgotten.
    l2 : float or "auto", default="auto"
        The strength of the ridge penalty. It is added to the sum of the squared errors, not to their mean, so
        its effect fades as the stream grows. For exact ridge "auto" is 1, and follows the spread of a feature
        that varies far more or far less than in rows of unit length. For the diagonal solver it is the rows'
        typical squared length.
    fit_intercept : bool, default=True
        Whether to add a feature that is always 1. Its weight is penalised like the others.
    beta : float, default=1.0
        For the expected F: recall counts `beta` times as much as precision.
    zero_division : float, default=0.0
        For the expected F: its value when nothing is true and nothing is predicted. Use 1 where rows without
        labels are common, as the cost "f1" does.
    memory_limit : float, default=4.0
        A model of more gigabytes than this is refused.
    random_state : int or numpy.random.Generator, optional
        Fixes the order in which labels are weighted. Unweighted targets do not depend on it.
    progress : bool, default=False
        Whether to show a progress bar that counts the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_labels, n_features)
        The weights of the scores, computed when read.
    intercept_ : ndarray of shape (n_labels,)
        The constant in each label's score.
    solver_ : str
        The solver in use, "exact" or "diagonal".
    n_samples_seen_ : int
        The number of rows learned so far.
    classes_ : ndarray of shape (n_labels,)
        The labels' column numbers.
    state_ : opaque
        The model as the kernels of :mod:`nbopt.kernels.csdpp` take it.

    See Also
    --------
    CSDPP : Regresses on a few principal directions of the labels.
    nbopt.fmeasure.decode : The decoder for the expected F.
    nbopt.kernels.csdpp.learn : Learns a row in compiled code.

    Examples
    --------
    >>> from nbopt.csdpp import OnlineBinaryRelevance
    >>> X, Y = [[1, 0], [0, 1], [1, 0]], [[1, 0, 1], [0, 1, 1], [1, 0, 1]]
    >>> OnlineBinaryRelevance().predict_then_learn(X, Y)
    array([[0, 0, 0],
           [1, 0, 1],
           [1, 0, 1]])
    """

    decoder: str
    beta: float
    zero_division: float

    def __init__(
        self,
        *,
        cost: CostLike = "hamming",
        decoder: Literal["sign", "expected_f"] = "sign",
        solver: Literal["auto", "exact", "diagonal"] = "auto",
        half_life: float | None = None,
        l2: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        beta: float = 1.0,
        zero_division: float = 0.0,
        memory_limit: float = 4.0,
        random_state: RandomState = None,
        progress: bool = False,
    ) -> None:
        self._store(locals())

    def _parameters(self) -> tuple[Any, ...]:
        return *super()._parameters(), self.decoder, self.beta, self.zero_division

    def _cost_and_decoder(self) -> tuple[Any, SignDecoder | ExpectedFDecoder]:
        cost, beta = (
            checked_cost(self.cost),
            checks.number(self.beta, "beta", at_least=0, at_most=LARGEST_BETA),
        )
        zero_division = checks.number(self.zero_division, "zero_division", at_least=0, at_most=1)
        name = self.cost if isinstance(self.cost, str) else None
        if checks.option(self.decoder, "decoder", ["sign", "expected_f"]) == "sign":
            return Cost(ERROR_COUNT) if name == "hamming" else cost, SignDecoder()
        if name not in ("hamming", "f1"):
            raise ValueError(
                f"decoder='expected_f' predicts for F from unweighted labels, so it cannot train for "
                f"cost={self.cost!r}. Use decoder='sign'"
            )
        return Cost(ERROR_COUNT), ExpectedFDecoder(beta, zero_division)


publish(globals())
