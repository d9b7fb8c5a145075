"""Which features a prediction depends on: those that can move least before the class changes.

The model is linearised at the input and at noisy copies of it, and a linear program finds the largest box
of moves that keeps the class. The box is an explanation, and a certificate only for a linear model.

References
----------
Hara, Ikeno, Soma and Maehara, "Maximally invariant data perturbation as explanation", 2018,
arXiv:1806.07004.

Smilkov and others, "SmoothGrad: removing noise by adding noise", 2017, arXiv:1706.03825.

Sundararajan, Taly and Yan, "Axiomatic attribution for deep networks", ICML 2017.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.exports import publish
from nbopt._core.labels import Axis
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed, new_generator
from nbopt._core.results import Result, over
from nbopt._core.threads import check_n_jobs, use_threads
from nbopt._core.typing import Labelled
from nbopt._impl.invariance.boxes import BoxSettings, find_boxes, nearest_rivals
from nbopt._impl.invariance.categories import NO_WORD
from nbopt._impl.invariance.inputs import adapted
from nbopt._impl.invariance.limits import FeatureGroups, PerturbationBounds
from nbopt._impl.invariance.masking import class_change_rates
from nbopt._impl.invariance.models import in_batches
from nbopt._impl.invariance.programs import solve_programs
from nbopt._impl.invariance.removal import POINTS_PER_COPY
from nbopt._impl.invariance.simplex_kernels import INFEASIBLE
from nbopt._types import DONE, Floats

if TYPE_CHECKING:
    import xarray

__all__ = ["Box", "Explanation", "MaskingCurve", "explain", "largest_box", "masking_curve"]

# A PyTorch module is a callable too.
Classifier: TypeAlias = BaseEstimator | Callable[..., Any]

# A distinct object, so that a preset can tell the default from a 1.0 that the caller passed.
_DEFAULT_PENALTY = float("1")


class Explanation(Result):
    """The box around an input. For a batch, every field but `approximate` has an entry for each input.

    Attributes
    ----------
    scores : ndarray of x's shape
        Each feature's importance: `given_up` times its share of the largest of `prices`. Higher matters more.
        A group that moves to a `baseline` is scored mainly by the margin that its joint move costs. Under
        ``preset="published"`` the score is `given_up`.
    down, up : ndarray of x's shape
        The box is from ``x - down`` to ``x + up``. Both are 0 for a column of strings, which may take any of
        its categories if its `given_up` is about 0, and otherwise must stay.
    slack : float
        How far a linearised margin may fall below 0 in the box, in the units of the model's scores.
    label : object
        The predicted class: one of ``classes_`` for scikit-learn, and otherwise an index.
    prices : ndarray of x's shape
        The feature's dual price: how much of the box's size its full moves would use up, at the program's
        dual values. It grows with the margin that those moves would cost.
    binding : bool
        False if the class holds over all the allowed moves. Every score is then 0: allow larger moves.
    approximate : bool
        Whether some rival classes were left out.
    converged : bool
        Whether the linear program was solved to optimality.
    n_iter : int
        The number of simplex iterations that it took.
    given_up : ndarray of x's shape
        The paper's score: the width of a feature's allowed moves, down and up, minus the width of the box.
        Features of different ranges are put on the widest one's scale. `prices` breaks the ties, by adding
        at most 1e-7 of the range.
    """

    _batch_dim = "input"

    scores: Any = over("feature")
    down: Any = over("feature")
    up: Any = over("feature")
    slack: Any
    label: Any
    prices: Any = over("feature")
    binding: Any
    approximate: bool
    converged: Any
    n_iter: Any
    given_up: Any = over("feature")

    def _variable(self, value: Any, dims: tuple[str, ...]) -> "xarray.DataArray":
        n_axes = np.ndim(value) - np.ndim(self.slack)
        return super()._variable(value, tuple(f"axis_{k}" for k in range(n_axes)) if n_axes > 1 else dims)


class Box(Result):
    """The solution of a box program.

    Attributes
    ----------
    x : ndarray of shape (n,)
        An optimal vertex.
    value : float
        The objective, ``sum(x)``.
    prices : ndarray of shape (n,)
        The columns' prices, ``(multipliers @ A) * upper``. A column is at 0 where its price is above its
        bound, and at its bound where the price is below it.
    multipliers : ndarray of shape (m,)
        The rows' dual values: the derivative of `value` by each entry of `b`.
    gap : float
        The dual bound ``b @ multipliers + sum(max(upper - prices, 0))``, minus `value`.
    n_iter : int
        The simplex iterations.
    converged : bool
        Whether the program was solved.
    """

    x: Any = over("column")
    value: float
    prices: Any = over("column")
    multipliers: Any = over("row")
    gap: float
    n_iter: int
    converged: bool


class MaskingCurve(Result):
    """How often the class changes as the features with the lowest scores are masked.

    Attributes
    ----------
    fractions : ndarray of shape (n_steps + 1,)
        The share of the features that is masked, from 0 to 1.
    changed : ndarray of shape (n_steps + 1,)
        The share of the inputs whose class has then changed.
    mean : float
        The mean of `changed`. Lower is better.
    """

    fractions: Floats = over("step")
    changed: Floats = over("step")
    mean: float


def explain(
    model: Classifier,
    x: ArrayLike,
    *,
    delta: Labelled | None = None,
    data_range: tuple[Labelled, Labelled] | ArrayLike | None = None,
    baseline: Labelled | None = None,
    groups: ArrayLike | Mapping[Hashable, Hashable] | None = None,
    penalty: float | None = _DEFAULT_PENALTY,
    n_noisy: int = 10,
    noise: float = 0.05,
    n_rivals: int | Literal["auto"] | None = "auto",
    preset: Literal["published"] | None = None,
    patch_size: int | None = None,
    channel_axis: int | None = None,
    batch: bool | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Explanation:
    """Find the largest box around an input in which the linearised model keeps its class.

    At least one of `delta`, `data_range` and `baseline` must bound the moves. With several, the tightest
    bound holds. An input costs a gradient for each copy and rival class, and a program with as many rows and
    two columns for each group. Gradients are reduced to groups as they come. For a linear model with no slack
    and no rival left out, every point of the box has the input's class.

    The boundary is the one that the model's ``predict`` uses, with any decision threshold. A column that a
    scikit-learn encoder takes, of numbers or of strings, is scored by trying its other categories.

    Parameters
    ----------
    model : classifier, torch.nn.Module or callable
        A fitted scikit-learn classifier or pipeline; a module that gives logits, which is run in eval mode
        and left as it came; or a function of one input that returns a tuple of its K scores and their
        Jacobian, of shape ``(K, *input)``. A single score is the margin of class 1 over class 0.
    x : array-like
        The input to explain, in the shape that the model takes, or a batch of inputs along the first axis.
    delta : float or array-like, optional
        How far each feature may move in either direction, in its own units: one number, or one for each
        feature.
    data_range : pair of float or array-like, optional
        The features' least and greatest values. Moves stay between them and are measured as fractions of the
        range, so give this if the features have different units. Without it, the range is taken as the spread
        of the input's values, clipped to between 1 and 5 times the width of the allowed moves.
    baseline : float or array-like, optional
        A reference input that stands for absent features, such as the mean or zero. Each feature then moves
        only towards its baseline value, and not past it.
    groups : array-like, optional
        A label for each feature, broadcast to an input's shape. A group's features get one score, and move
        by the same share of their caps.
    penalty : float or None, default=1.0
        The objective's penalty for each unit by which a margin is violated, against the mean move as a
        fraction of the range. At 1 the constraints are nearly hard, but never infeasible. None or infinity
        makes them hard.
    n_noisy : int, default=10
        The number of noisy copies of the input at which the model is also linearised, so that the box
        accounts for its curvature. A linear model needs none.
    noise : float, default=0.05
        Their standard deviation, as a share of the range.
    n_rivals : int, "auto" or None, default="auto"
        How many other classes are guarded against, the nearest first. None is all. "auto" is all if there
        are up to 20 classes, and otherwise 10.
    preset : {"published"}, optional
        The authors' settings for pixels in [0, 1], in place of the defaults: ``delta=0.1``,
        ``penalty=1e-4``, all rivals, for an image ``patch_size=8``, and `given_up` as the score.
    patch_size : int, optional
        Groups an image into squares of this side, in each channel. Scores are averaged over the channels.
    channel_axis : int, optional
        With `patch_size`, the axis of one image that holds its channels. By default it is the first, unless
        the last has at most 4 entries and the first more.
    batch : bool, optional
        Whether `x` is a batch. By default it is one input if the model takes it as one.
    random_state : int or numpy.random.Generator, optional
        Fixes the noise.
    n_jobs : int, optional
        The number of threads among which a batch's linear programs are shared. It does not affect the model's
        own threads.
    progress : bool, default=False
        Whether to show a progress bar that counts the gradients.

    Returns
    -------
    Explanation

    Raises
    ------
    TypeError
        If the model or one of its steps has no useful gradient, as trees and bins have not.
    nbopt.InfeasibleError
        If the hard form has no solution. Its ``witness`` holds such inputs' positions.

    See Also
    --------
    masking_curve : Judges the scores.
    largest_box : The solver of the linear program.
    nbopt.plot.heat_map : Draws the scores.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.invariance import explain
    >>> weights = np.array([4.0, -0.5, 0.0])
    >>> found = explain(lambda x: (weights @ x, weights), [0.5, 1.0, 7.0], delta=1.0)
    >>> found.label, found.down.round(3), found.scores.round(3)
    (1, array([0.25, 1.  , 1.  ]), array([0.75, 0.  , 0.  ]))
    """
    published = preset is not None and checks.option(preset, "preset", ["published"]) == "published"
    if preset == "published" and penalty is _DEFAULT_PENALTY:
        penalty = 1e-4
    if isinstance(penalty, Real) and penalty == math.inf:
        penalty = None
    if penalty is not None:
        penalty = checks.number(penalty, "penalty", above=0, at_most=1e9)
    n_noisy, noise = checks.integer(n_noisy, "n_noisy"), checks.number(noise, "noise", at_least=0)
    if isinstance(n_rivals, str):
        checks.option(n_rivals, "n_rivals", ["auto"])
    elif n_rivals is not None:
        n_rivals = checks.integer(n_rivals, "n_rivals", at_least=1)
    if published:
        delta = 0.1 if delta is None else delta
        n_rivals = None if n_rivals == "auto" else n_rivals
    seed = draw_seed(random_state)
    check_n_jobs(n_jobs)
    checks.flag(progress, "progress")
    with adapted(model, x, "x", batch) as (classifier, inputs):
        if published and groups is None and patch_size is None and len(inputs.shape) in (2, 3):
            patch_size = 8
        limits = PerturbationBounds.read(inputs, delta, data_range, baseline, 1.0 if published else None)
        feature_groups = FeatureGroups.read(inputs, groups, patch_size, channel_axis)
        classifier.prepare(inputs.rows, limits.max_moves_and_ranges(inputs.rows[:1], slice(1))[0][0])
        scores = in_batches(classifier.scores, inputs.rows)
        n_classes = scores.shape[1]
        if isinstance(n_rivals, str):
            n_rivals = None if n_classes <= 20 else 10
        labels, rivals = nearest_rivals(scores, n_rivals or n_classes)
        n_copies = 1 if classifier.is_linear or noise == 0 else 1 + n_noisy
        is_grouped = feature_groups.averaging.shape[1] < inputs.rows.shape[1] and all(limits.continuous)
        n_removals = POINTS_PER_COPY * n_copies * (is_grouped and baseline is not None and not published)
        settings = BoxSettings(penalty, n_copies, n_removals, noise, seed, n_jobs)
        with progress_bar(
            progress, n_copies * rivals.size + n_removals * len(labels), "gradients"
        ) as advance:
            boxes = find_boxes(
                classifier, inputs.rows, labels, rivals, limits, feature_groups, settings, advance
            )
    if not boxes.has_gradient.any():
        raise ValueError(
            "model has no useful gradient: it is zero at x and at the noisy copies, as for a tree or a "
            "saturated softmax. Explain a smooth model, by its logits"
        )
    return Explanation(
        inputs.like(boxes.given_up if published else boxes.scores, "scores"),
        inputs.like(boxes.down, "down"),
        inputs.like(boxes.up, "up"),
        inputs.by_input(boxes.slack, "slack"),
        inputs.by_input(labels if classifier.classes is None else classifier.classes[labels], "label"),
        inputs.like(boxes.prices, "prices"),
        inputs.by_input(boxes.binding, "binding"),
        rivals.shape[1] < n_classes - 1,
        inputs.by_input(boxes.converged, "converged"),
        inputs.by_input(boxes.n_iter, "n_iter"),
        inputs.like(boxes.given_up, "given_up"),
    )


def largest_box(A: ArrayLike, b: Labelled, upper: Labelled) -> Box:
    """Maximise ``sum(x)`` with ``A @ x <= b`` and ``0 <= x <= upper``.

    This is a dual simplex method with bound flipping, for dense programs in which few rows bind. With k
    such rows an iteration costs about ``k (n + k^2)`` steps, and all of `A` is read a few times. Rows hold
    to about 1e-11 of their size.

    Parameters
    ----------
    A : array-like of shape (m, n)
        The constraints' coefficients, a row for each constraint. They may have any sign.
    b : array-like of shape (m,)
        The constraints' right-hand sides.
    upper : float or array-like of shape (n,)
        The variables' upper bounds, which must be finite and not negative.

    Returns
    -------
    Box

    Raises
    ------
    nbopt.InfeasibleError
        If no x satisfies the rows. Its ``witness`` holds the positions of some that conflict.

    See Also
    --------
    explain : Builds this program from a classifier.
    nbopt.kernels.invariance.largest_box : The same in compiled code.

    Examples
    --------
    >>> from nbopt.invariance import largest_box
    >>> box = largest_box([[1, 2, 4]], [2], 1)
    >>> box.x, box.value, box.prices
    (array([1. , 0.5, 0. ]), 1.5, array([0.5, 1. , 2. ]))
    """
    matrix = checks.real_array(A, "A", shape=(None, None), allow_empty=True)
    rows = Axis.of(A, 0)
    columns = Axis.of(A, -1)
    m, n = matrix.shape
    if n == 0:
        raise ValueError(f"A has no columns; its shape is {matrix.shape}")
    limits = checks.real_array(rows.align(b, "b"), "b", allow_empty=True)
    if limits.shape != (m,):
        raise ValueError(f"b must have an entry for each of the {m} rows of A; got shape {limits.shape}")
    bounds = checks.real_array(columns.align(upper, "upper"), "upper")
    bounds = np.full(n, bounds) if bounds.ndim == 0 else bounds
    checks.require_shape(bounds, "upper", (n,))
    if bounds.min() < 0:
        raise ValueError(f"upper must not be negative; got {bounds.min():g} at index {bounds.argmin()}")
    with use_threads(1):
        [x], [y], [status], [n_iter] = solve_programs(
            matrix[None], limits[None], bounds[None], np.ones((1, n))
        )
        active = y.nonzero()[0]
        if status == INFEASIBLE:
            message = f"No x between 0 and upper satisfies A @ x <= b: see the rows {active[:10].tolist()}"
            raise InfeasibleError(message, tuple(active.tolist()))
        prices, value = y[active] @ matrix[active] * bounds, float(x.sum())
        gap = max(float(limits @ y + np.maximum(bounds - prices, 0).sum()) - value, 0.0)
    return Box(
        columns.label(x, "x"),
        value,
        columns.label(prices, "prices"),
        rows.label(y, "multipliers"),
        gap,
        int(n_iter),
        bool(status == DONE),
    )


def masking_curve(
    model: Classifier,
    X: ArrayLike,
    scores: ArrayLike | Explanation,
    *,
    fill: Labelled,
    n_steps: int = 100,
    batch: bool | None = None,
    random_state: RandomState = None,
    progress: bool = False,
) -> MaskingCurve:
    """Judge feature scores by masking the lowest first, and counting the inputs whose class changes.

    It costs a prediction for each input and step, and no gradient, so the model may be a tree. The curve
    depends on the fill: state it with the result.

    Parameters
    ----------
    model : classifier, torch.nn.Module or callable
        As in :func:`explain`. A function may return its scores alone, and `X` is then taken as a batch.
    X : array-like
        The inputs on which the scores are judged, along the first axis.
    scores : array-like or Explanation
        Each feature's importance by any method, broadcast to `X`. Higher matters more.
    fill : float or array-like
        What a masked feature becomes.
    n_steps : int, default=100
        The steps from no features to all. With fewer features than this, each is a step.
    batch : bool, optional
        As in :func:`explain`.
    random_state : int or numpy.random.Generator, optional
        Fixes the order of equal scores.
    progress : bool, default=False
        Whether to show a progress bar that counts the predictions.

    Returns
    -------
    MaskingCurve

    See Also
    --------
    explain : Computes scores.
    nbopt.plot.masking_curve : Draws the result.

    Examples
    --------
    >>> from nbopt.invariance import masking_curve
    >>> masking_curve(lambda x: x[0] - 0.5, [[1, 1, 1]], [[9, 2, 1]], fill=0).changed
    array([0., 0., 0., 1.])
    """
    n_steps = checks.integer(n_steps, "n_steps", at_least=1)
    generator = new_generator(random_state)
    with adapted(model, X, "X", batch) as (classifier, inputs):
        scores = scores.scores if isinstance(scores, Explanation) else scores
        ranks = inputs.per_feature(scores, "scores", is_value=False)
        d = ranks.shape[1]
        counts = np.linspace(0, d, min(n_steps, d) + 1).round()
        fills = inputs.per_feature(fill, "fill")
        if (fills[:, list(inputs.categories.words)] == NO_WORD).any():
            raise ValueError("fill must have a string for each column of strings, such as X.mode().iloc[0]")
        with progress_bar(progress, len(ranks) * (len(counts) - 1), "predictions") as advance:
            changed = class_change_rates(classifier, inputs.rows, ranks, fills, counts, generator, advance)
    return MaskingCurve(counts / d, changed, float(changed.mean()))


publish(globals())
