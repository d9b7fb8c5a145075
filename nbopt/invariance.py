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
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.exports import publish
from nbopt._core.labels import Axis
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed, new_generator
from nbopt._core.results import Result, over
from nbopt._core.threads import check_n_jobs, use_threads
from nbopt._impl.invariance.boxes import Settings, find_boxes, nearest_rivals
from nbopt._impl.invariance.inputs import opened
from nbopt._impl.invariance.limits import Groups, Limits
from nbopt._impl.invariance.masking import changed_shares
from nbopt._impl.invariance.models import in_batches
from nbopt._impl.invariance.programs import solve_programs
from nbopt._impl.invariance.simplex_kernels import INFEASIBLE
from nbopt._types import DONE, Floats

if TYPE_CHECKING:
    import xarray

__all__ = ["Box", "Explanation", "MaskingCurve", "explain", "largest_box", "masking_curve"]

# An object of its own, so that a preset can tell it from a 1.0 that the caller wrote.
_USUAL_PENALTY = float("1")


class Explanation(Result):
    """The box around an input. For a batch, every field but `approximate` has an entry for each input.

    Attributes
    ----------
    scores : ndarray of x's shape
        How much of its allowed moves, down and up, a feature has to give up. Higher matters more. Features
        of different ranges are put on the widest one's scale. `prices` has broken the ties, by adding at
        most 1e-7 of the range.
    down, up : ndarray of x's shape
        The box is from ``x - down`` to ``x + up``.
    slack : float
        How far a linearised margin may fall below 0 in the box, in the units of the model's scores.
    label : object
        The predicted class: one of ``classes_`` for scikit-learn, and otherwise an index.
    prices : ndarray of x's shape
        What the feature's full moves would cost the box, at the program's dual values.
    binding : bool
        False if the class holds over all the allowed moves. Every score is then 0: allow larger moves.
    approximate : bool
        Whether some rival classes were left out.
    converged : bool
        Whether the program was solved.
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
        Its sum.
    prices : ndarray of shape (n,)
        The columns' prices, ``(multipliers @ A) * upper``. A column is at 0 where its price is above its
        bound, and at its bound where the price is below it.
    multipliers : ndarray of shape (m,)
        The rows' dual values: what a unit more of each `b` is worth.
    gap : float
        The dual bound ``b @ multipliers + sum(max(upper - prices, 0))``, less `value`.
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
    model: Any,
    x: Any,
    *,
    delta: Any = None,
    data_range: Any = None,
    baseline: Any = None,
    groups: Any = None,
    penalty: float | None = _USUAL_PENALTY,
    n_noisy: int = 10,
    noise: float = 0.05,
    n_rivals: int | str | None = "auto",
    preset: str | None = None,
    patch_size: int | None = None,
    channel_axis: int | None = None,
    batch: bool | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Explanation:
    """Find the largest box around an input in which the linearised model keeps its class.

    At least one of `delta`, `data_range` and `baseline` must cap the moves; with several, the least cap
    holds. An input costs a gradient for each copy and rival class, and a program with as many rows and two
    columns for each group. Gradients are reduced to groups as they come. For a linear model with no slack
    and no rival left out, every point of the box has the input's class.

    Parameters
    ----------
    model : classifier, torch.nn.Module or callable
        A fitted scikit-learn classifier or pipeline; a module that gives logits, which is run in eval mode
        and left as it came; or a function of one input that returns a tuple of its K scores and their
        Jacobian, of shape ``(K, *input)``. A single score is the margin of class 1 over class 0.
    x : array-like
        One input, or a batch along the first axis.
    delta : float or array-like, optional
        The largest move either way.
    data_range : pair of float or array-like, optional
        The features' least and greatest values. Moves stay between them and are measured as shares of the
        range, so give this if the features have different units. Without it, the spread of the input's
        values stands for the range, held between 1 and 5 times the width of the caps.
    baseline : float or array-like, optional
        Features move only towards it, and not past it.
    groups : array-like, optional
        A label for each feature, broadcast to an input's shape. A group's features get one score, and move
        by the same share of their caps.
    penalty : float or None, default=1.0
        The price of a unit of slack, against the mean move as a share of the range. 1 is nearly hard and
        never infeasible. None or infinity is the hard form, without slack.
    n_noisy : int, default=10
        The noisy copies at which the model is also linearised. A linear model needs none.
    noise : float, default=0.05
        Their standard deviation, as a share of the range.
    n_rivals : int, "auto" or None, default="auto"
        How many other classes are guarded against, the nearest first. None is all. "auto" is all if there
        are up to 20 classes, and otherwise 10.
    preset : {"published"}, optional
        The authors' settings for pixels in [0, 1], in place of the defaults: ``delta=0.1``,
        ``penalty=1e-4``, all rivals, and for an image ``patch_size=8``.
    patch_size : int, optional
        Groups an image into squares of this side, in each channel. Scores are averaged over the channels.
    channel_axis : int, optional
        Of one image. By default it is the first, unless the last has at most 4 entries and the first more.
    batch : bool, optional
        Whether `x` is a batch. By default it is one input if the model takes it as one.
    random_state : int or numpy.random.Generator, optional
        Fixes the noise.
    n_jobs : int, optional
        Threads for a batch's programs. The model keeps its own.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    Explanation

    Raises
    ------
    TypeError
        If the model has no useful gradient, as trees have not.
    nbopt.InfeasibleError
        If the hard form has no solution. Its ``witness`` holds such inputs' positions.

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
    if preset == "published" and penalty is _USUAL_PENALTY:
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
    with opened(model, x, "x", batch) as (classifier, inputs):
        if published and groups is None and patch_size is None and len(inputs.shape) in (2, 3):
            patch_size = 8
        limits = Limits.read(inputs, delta, data_range, baseline, 1.0 if published else None)
        sharing = Groups.read(inputs, groups, patch_size, channel_axis)
        classifier.prepare(inputs.rows)
        scores = in_batches(classifier.scores, inputs.rows)
        n_classes = scores.shape[1]
        if isinstance(n_rivals, str):
            n_rivals = None if n_classes <= 20 else 10
        labels, rivals = nearest_rivals(scores, n_rivals or n_classes)
        n_copies = 1 if classifier.is_linear or noise == 0 else 1 + n_noisy
        settings = Settings(penalty, n_copies, noise, seed, n_jobs)
        with progress_bar(progress, n_copies * rivals.size, "gradients") as advance:
            boxes = find_boxes(classifier, inputs.rows, labels, rivals, limits, sharing, settings, advance)
    if not boxes.has_gradient.any():
        raise ValueError(
            "model has no useful gradient: it is zero at x and at the noisy copies, as for a tree or a "
            "saturated softmax. Explain a smooth model, by its logits"
        )
    return Explanation(
        inputs.like(boxes.scores, "scores"),
        inputs.like(boxes.down, "down"),
        inputs.like(boxes.up, "up"),
        inputs.by_input(boxes.slack, "slack"),
        inputs.by_input(labels if classifier.classes is None else classifier.classes[labels], "label"),
        inputs.like(boxes.prices, "prices"),
        inputs.by_input(boxes.binding, "binding"),
        rivals.shape[1] < n_classes - 1,
        inputs.by_input(boxes.converged, "converged"),
    )


def largest_box(A: Any, b: Any, upper: Any) -> Box:
    """Maximise ``sum(x)`` with ``A @ x <= b`` and ``0 <= x <= upper``.

    This is a dual simplex method with bound flipping, for dense programs in which few rows bind. With k
    such rows an iteration costs about ``k (n + k^2)`` steps, and all of `A` is read a few times. Rows hold
    to about 1e-11 of their size.

    Parameters
    ----------
    A : array-like of shape (m, n)
        Of any sign.
    b : array-like of shape (m,)
        The rows' limits.
    upper : float or array-like of shape (n,)
        Finite, and not negative.

    Returns
    -------
    Box

    Raises
    ------
    nbopt.InfeasibleError
        If no x satisfies the rows. Its ``witness`` holds the positions of some that conflict.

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
    model: Any,
    X: Any,
    scores: Any,
    *,
    fill: Any,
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
        The inputs.
    scores : array-like or Explanation
        From any method, broadcast to `X`. Higher matters more.
    fill : float or array-like
        What a masked feature becomes.
    n_steps : int, default=100
        The steps from no features to all. With fewer features than this, each is a step.
    batch : bool, optional
        As in :func:`explain`.
    random_state : int or numpy.random.Generator, optional
        Fixes the order of equal scores.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    MaskingCurve

    Examples
    --------
    >>> from nbopt.invariance import masking_curve
    >>> masking_curve(lambda x: x[0] - 0.5, [[1, 1, 1]], [[9, 2, 1]], fill=0).changed
    array([0., 0., 0., 1.])
    """
    n_steps = checks.integer(n_steps, "n_steps", at_least=1)
    generator = new_generator(random_state)
    with opened(model, X, "X", batch) as (classifier, inputs):
        ranks = inputs.per_feature(scores.scores if isinstance(scores, Explanation) else scores, "scores")
        d = ranks.shape[1]
        counts = np.linspace(0, d, min(n_steps, d) + 1).round()
        fills = inputs.per_feature(fill, "fill")
        with progress_bar(progress, len(ranks) * (len(counts) - 1), "predictions") as advance:
            changed = changed_shares(classifier, inputs.rows, ranks, fills, counts, generator, advance)
    return MaskingCurve(counts / d, changed, float(changed.mean()))


publish(globals())
