"""The picture that each result calls for. It needs matplotlib, which the ``plot`` extra installs.

Each function draws on `ax`, or on a new figure, and returns the axes. Those that take a `label` can be called
again on the same axes, to compare.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import nbopt
from nbopt._core import checks
from nbopt._core.exports import publish
from nbopt._core.labels import Axis
from nbopt._core.typing import Labelled
from nbopt._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

    from nbopt.curvature import Selection
    from nbopt.cvar import Portfolio
    from nbopt.fcrf import FactorialCRF
    from nbopt.hocrf import CRF, SemiMarkovCRF
    from nbopt.invariance import Explanation, MaskingCurve
    from nbopt.ksubmodular import OnlineMaximizer
    from nbopt.subspace import Compression, LowRankBasis, Separation

__all__ = [
    "atoms",
    "expected_f",
    "frontier",
    "gains",
    "heat_map",
    "loss_tail",
    "masking_curve",
    "progressive_loss",
    "regret",
    "singular_values",
    "transitions",
]

_MOST_NAMES = 40


def loss_tail(
    losses: ArrayLike, tail: float, *, sample_weight: Labelled | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw a histogram of losses, with the tail, the value at risk and the CVaR.

    Parameters
    ----------
    losses : array-like of shape (n,)
        The loss in each scenario. Larger is worse.
    tail : float
        The probability of the worst losses that make up the tail, such as 0.05.
    sample_weight : array-like of shape (n,), optional
        The scenarios' relative probabilities. By default they are equal.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.cvar.cvar, nbopt.cvar.value_at_risk : The two values that are marked.

    Examples
    --------
    >>> from nbopt import plot
    >>> ax = plot.loss_tail([1, 2, 2, 3, 9], 0.4)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['the worst 40%', 'value at risk 2', 'CVaR 6']
    """
    weights = Axis.of(losses, 0).align(sample_weight, "sample_weight")
    losses = checks.real_array(losses, "losses", shape=(None,))
    shares = checks.shares(checks.sample_weights(weights, len(losses)))
    edge = nbopt.cvar.value_at_risk(losses, tail, sample_weight=shares)
    mean = nbopt.cvar.cvar(losses, tail, sample_weight=shares)
    ax, bins = _axes(ax), np.histogram_bin_edges(losses, min(max(int(2 * len(losses) ** 0.5), 10), 100))
    ax.stairs(np.histogram(losses, bins, weights=shares)[0], bins, fill=True, color="0.75")
    worst = np.histogram(losses, bins, weights=shares * (losses > edge))[0]
    ax.stairs(worst, bins, fill=True, color="C3", label=f"the worst {100 * tail:g}%")
    ax.axvline(edge, color="0.3", linestyle=":", label=f"value at risk {edge:.5g}")
    ax.axvline(mean, color="C3", linestyle="--", label=f"CVaR {mean:.5g}")
    return _finished(ax, xlabel="loss", ylabel="share of the rows", yscale="log")


def frontier(portfolios: "Portfolio", *, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw mean return against CVaR.

    Parameters
    ----------
    portfolios : nbopt.cvar.Portfolio
        From :func:`nbopt.cvar.min_cvar_portfolio`, usually with ``n_points``. A single one is a dot.
    label : str, optional
        The name of this curve in the legend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.cvar.min_cvar_portfolio : Computes the frontier.

    Examples
    --------
    >>> from nbopt import cvar, plot
    >>> returns = [[0.01, 0.09], [0.0, -0.05], [0.01, 0.02]]
    >>> plot.frontier(cvar.min_cvar_portfolio(returns, 0.3, n_points=5)).lines[0].get_xydata().shape
    (5, 2)
    """
    _require(portfolios, nbopt.cvar.Portfolio, "portfolios")
    risks, returns = np.ravel(portfolios.cvar), np.ravel(portfolios.mean_return)
    order, ax = np.argsort(returns), _axes(ax)
    ax.plot(risks[order], returns[order], ".-", label=label)
    return _finished(ax, xlabel="CVaR: the mean loss in the tail", ylabel="mean return")


def expected_f(
    p: ArrayLike,
    *,
    beta: float = 1.0,
    zero_division: float = 0.0,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the expected F against the number of items predicted, and mark the best.

    Parameters
    ----------
    p : array-like of shape (n,)
        Each item's probability of being true.
    beta, zero_division : float
        As for :func:`nbopt.fmeasure.expected_f`.
    label : str, optional
        The name of this curve in the legend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.fmeasure.expected_f : Computes the curve.
    nbopt.fmeasure.decode : Returns the best set.

    Examples
    --------
    >>> from nbopt import plot
    >>> plot.expected_f([0.9, 0.4, 0.1]).texts[0].get_text()
    '0.756 with 1'
    """
    values, ax = nbopt.fmeasure.expected_f(p, beta=beta, zero_division=zero_division), _axes(ax)
    best = int(values.argmax())
    ax.plot(values, marker="o", markevery=[best], label=label)
    ax.annotate(f"{values[best]:.3g} with {best:,}", (best, values[best]), (4, 6), textcoords="offset points")
    ax.margins(y=0.1)
    return _finished(_counting(ax), xlabel="likeliest items predicted", ylabel="expected F")


def progressive_loss(costs: ArrayLike, *, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the mean cost so far along a stream.

    Parameters
    ----------
    costs : array-like of shape (n,)
        Each row's cost before it was learned, such as ``model.costs(Y, model.predict_then_learn(X, Y))``.
    label : str, optional
        The name of this curve in the legend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.csdpp.OnlineBinaryRelevance.predict_then_learn : Makes the predictions along a stream.

    Examples
    --------
    >>> from nbopt import plot
    >>> plot.progressive_loss([1, 0, 0.5]).lines[0].get_ydata()
    array([1. , 0.5, 0.5])
    """
    costs = checks.real_array(costs, "costs", shape=(None,))
    seen, ax = np.arange(1, len(costs) + 1), _axes(ax)
    ax.plot(seen, costs.cumsum() / seen, label=label)
    return _finished(_counting(ax), xlabel="rows", ylabel="mean cost so far")


def transitions(
    model: "CRF | SemiMarkovCRF | FactorialCRF", *, chain: int = 0, ax: "Axes | None" = None
) -> "Axes":
    """Draw a CRF's weights on pairs of labels, in grey where there is none. Longer patterns are left out.

    Parameters
    ----------
    model : CRF, SemiMarkovCRF or FactorialCRF
        A fitted model.
    chain : int, default=0
        For a factorial CRF, the index of the chain whose transitions are drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.hocrf.CRF.weights : All the weights as a table, longer patterns included.

    Examples
    --------
    >>> from nbopt import hocrf, plot
    >>> model = hocrf.CRF().fit([[["the"], ["cat"]]], [["det", "noun"]])
    >>> [text.get_text() for text in plot.transitions(model).get_xticklabels()]
    ['det', 'noun']
    """
    _require(model, (nbopt.hocrf.CRF, nbopt.hocrf.SemiMarkovCRF, nbopt.fcrf.FactorialCRF), "model")
    patterns = model.transition_features_
    chains = getattr(model, "chain_classes_", None)
    chain = checks.integer(chain, "chain", at_most=len(chains) - 1 if chains else 0)
    names = chains[chain] if chains else getattr(model, "segment_classes_", model.classes_)
    keys = [(chain, name) for name in names] if chains else names
    weights = np.array([[patterns.get((before, after), np.nan) for after in keys] for before in keys])
    ax, reach = _axes(ax), np.abs(np.nan_to_num(weights)).max() or 1.0
    ax.figure.colorbar(ax.imshow(weights, cmap="RdBu_r", vmin=-reach, vmax=reach), ax=ax, label="weight")
    _name_ticks(ax.xaxis, range(len(names)), names, rotation=90)
    _name_ticks(ax.yaxis, range(len(names)), names)
    return _finished(ax, xlabel="to", ylabel="from", facecolor="0.85")


def atoms(
    dictionary: "BaseEstimator | ArrayLike", *, shape: tuple[int, int] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw atoms as tiles, each on its own scale with 0 as middle grey.

    Parameters
    ----------
    dictionary : fitted selector, or array-like of shape (n_atoms, n_features)
        A fitted model whose ``components_`` are drawn, or the atoms themselves as rows.
    shape : tuple of two int, optional
        The height and width of one atom. By default it is square, or a single row if its length is no square.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.dictionary : Selects the atoms.

    Examples
    --------
    >>> from nbopt import plot
    >>> plot.atoms([[1, 0, 0, 1], [1, 1, -1, -1]]).images[0].get_array().shape
    (2, 5)
    """
    if hasattr(dictionary, "fit") and not hasattr(dictionary, "components_"):
        raise ValueError("dictionary is not fitted; call fit first")
    rows = checks.real_array(getattr(dictionary, "components_", dictionary), "dictionary", shape=(None, None))
    (count, size), largest = rows.shape, np.abs(rows).max(axis=1, keepdims=True)
    height, width = _picture_shape(shape, size)
    across = min(math.ceil(math.sqrt(count * (height + 1) / (width + 1))), count)
    tiles = np.full((math.ceil(count / across) * across, height + 1, width + 1), np.nan)
    tiles[:count, :-1, :-1] = (rows / np.where(largest, largest, 1)).reshape(count, height, width)
    sheet = tiles.reshape(-1, across, height + 1, width + 1).swapaxes(1, 2).reshape(-1, across * (width + 1))
    ax = _axes(ax)
    ax.imshow(sheet[:-1, :-1], cmap="gray", vmin=-1, vmax=1, interpolation="nearest")
    ax.set_axis_off()
    return ax


def heat_map(
    scores: "Explanation | ArrayLike",
    *,
    image: ArrayLike | None = None,
    shape: tuple[int, int] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one input's feature scores: a picture's as a heat map, and a table row's as bars.

    Parameters
    ----------
    scores : nbopt.invariance.Explanation or array-like
        The scores of one input. The channels of a picture, first or last, are averaged. Of a vector, the 40
        highest are shown.
    image : array-like, optional
        The picture itself, which shows through in grey.
    shape : tuple of two int, optional
        The rows and columns of a picture that was flattened.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.invariance.explain : Computes the scores.
    masking_curve : Draws how good they are.

    Examples
    --------
    >>> from nbopt import plot
    >>> plot.heat_map([0, 1, 2, 3, 4, 5], shape=(2, 3)).images[0].get_array().shape
    (2, 3)
    """
    if isinstance(scores, nbopt.invariance.Explanation):
        if np.size(scores.slack) > 1:
            raise ValueError("scores explain a batch; pass one input's, such as explanation.scores[0]")
        scores = scores.scores
    values = _plane(scores, "scores", shape)
    grey = None if image is None else _plane(image, "image", shape)
    if grey is not None and (grey.shape != values.shape or grey.ndim == 1):
        raise ValueError(
            f"image and scores must be pictures of one shape; got {grey.shape} and {values.shape}"
        )
    ax = _axes(ax)
    if values.ndim == 1:
        highest, names = np.argsort(values, kind="stable")[-_MOST_NAMES:], Axis.of(scores, -1).index
        ax.barh(range(len(highest)), values[highest])
        _name_ticks(ax.yaxis, range(len(highest)), highest if names is None else names[highest])
        return _finished(ax, xlabel="score")
    if grey is not None:
        ax.imshow(grey, cmap="gray")
    heat = ax.imshow(values, cmap="inferno", alpha=1.0 if grey is None else 0.6)
    ax.figure.colorbar(heat, ax=ax, label="score", shrink=0.8)
    ax.set_axis_off()
    return ax


def masking_curve(curve: "MaskingCurve", *, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw how often the class changes as the lowest scores are masked. Lower is better.

    Parameters
    ----------
    curve : nbopt.invariance.MaskingCurve
        From :func:`nbopt.invariance.masking_curve`.
    label : str, optional
        The name of this curve in the legend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.invariance.masking_curve : Computes the curve.

    Examples
    --------
    >>> from nbopt import invariance, plot
    >>> curve = invariance.masking_curve(lambda x: x[0] - 0.5, [[1, 1]], [[9, 2]], fill=0)
    >>> plot.masking_curve(curve).lines[0].get_ydata()
    array([0., 0., 1.])
    """
    _require(curve, nbopt.invariance.MaskingCurve, "curve")
    ax = _axes(ax)
    ax.plot(curve.fractions, curve.changed, label=label)
    return _finished(ax, xlabel="share of the features masked", ylabel="share of the classes changed")


def gains(selection: "Selection", *, ax: "Axes | None" = None) -> "Axes":
    """Draw each chosen item's gain on top of those before it, under the bound on the optimum.

    Parameters
    ----------
    selection : nbopt.curvature.Selection
        From :func:`nbopt.curvature.maximize`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.curvature.maximize : Makes the selection.

    Examples
    --------
    >>> from nbopt import curvature, objectives, plot
    >>> found = curvature.maximize(objectives.coverage([[1, 1, 0], [0, 1, 1]]), 2)
    >>> [float(bar.get_height()) for bar in plot.gains(found).patches]
    [2.0, 1.0]
    """
    _require(selection, nbopt.curvature.Selection, "selection")
    heights, names, ax = np.asarray(selection.gains), Axis.of(selection.gains, 0).index, _axes(ax)
    ranks, totals = np.arange(1, len(heights) + 1), heights.cumsum()
    ax.bar(ranks, heights, bottom=totals - heights, label="gain")
    ax.plot(ranks, totals, drawstyle="steps-mid", color="0.3", linewidth=0.8, label="value so far")
    if 0 < selection.upper_bound < math.inf:
        share = math.floor(1000 * selection.value / selection.upper_bound + 1e-9) / 10
        ax.axhline(
            selection.upper_bound, color="C3", linestyle="--", label=f"upper bound, {share:g}% reached"
        )
    if names is not None:
        _name_ticks(ax.xaxis, ranks, names, rotation=90)
    return _finished(ax if names is not None else _counting(ax), xlabel="items chosen", ylabel="value")


def regret(learner: "OnlineMaximizer", *, best: ArrayLike | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw an online learner's certified bound on its regret, and its regret against a labelling of yours.

    Regret is the approximation guarantee times a fixed labelling's total value, minus the learner's total
    reward. It is usually far below 0.

    Parameters
    ----------
    learner : nbopt.ksubmodular.OnlineMaximizer
        A learner that has played some rounds.
    best : array-like of shape (n_rounds,), optional
        Each round's value of one fixed labelling, such as the best in hindsight.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.ksubmodular.OnlineMaximizer.history : The numbers that are drawn.

    Examples
    --------
    >>> from nbopt import ksubmodular, objectives, plot
    >>> learner = ksubmodular.OnlineMaximizer(2, 2, random_state=0)
    >>> rewards = learner.run([objectives.k_cut([[0, 1], [1, 0]])] * 50)
    >>> plot.regret(learner, best=[1] * 50).get_ylabel()
    'regret against 0.5 of a fixed labelling'
    """
    _require(learner, nbopt.ksubmodular.OnlineMaximizer, "learner")
    history = learner.history()
    values = None if best is None else checks.real_array(best, "best", shape=(learner.n_rounds,))
    ax = _axes(ax)
    ax.axhline(0, color="0.75", linewidth=0.8)
    ax.plot(history["round"], history.regret_bound, "--", label="certified bound")
    if values is not None:
        ax.plot(history["round"], np.cumsum(learner.guarantee * values - history.reward.data), label="regret")
    ylabel = f"regret against {learner.guarantee:.3g} of a fixed labelling"
    return _finished(_counting(ax), xlabel="round", ylabel=ylabel)


def singular_values(
    matrices: "ArrayLike | LowRankBasis | Separation | Compression",
    *,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each matrix's singular values divided by its largest. A sharp drop shows its rank.

    Parameters
    ----------
    matrices : array-like of shape (d, m, n), or a result of :mod:`nbopt.subspace`
        The matrices to compare. Of a result, its basis, sources or components are drawn.
    label : str, optional
        The name of this curve in the legend. All of one call's matrices have one colour.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    See Also
    --------
    nbopt.subspace.low_rank_basis : Finds matrices of low rank with the same span.

    Examples
    --------
    >>> from nbopt import plot
    >>> plot.singular_values([[[4, 0], [0, 1]]]).lines[0].get_ydata()
    array([1.  , 0.25])
    """
    if isinstance(matrices, nbopt.subspace.Compression):
        matrices = [np.asarray(left) @ np.asarray(right) for left, right in matrices.factors]
    elif isinstance(matrices, nbopt.subspace.LowRankBasis | nbopt.subspace.Separation):
        matrices = matrices.basis if isinstance(matrices, nbopt.subspace.LowRankBasis) else matrices.sources
    stack = checks.numeric_array(matrices, "matrices")
    checks.real_array(np.abs(stack), "matrices", shape=(None, None, None))
    values = np.linalg.svd(stack.astype(np.result_type(stack, np.float64)), compute_uv=False)
    shares = np.maximum(values / np.where(values[:, :1], values[:, :1], 1), 1e-17)
    ranks, ax = np.arange(1, shares.shape[1] + 1), _axes(ax)
    (first,) = ax.plot(ranks, shares[0], ".-", label=label)
    for others in shares[1:]:
        ax.plot(ranks, others, ".-", color=first.get_color())
    return _finished(_counting(ax), xlabel="number", ylabel="singular value over the largest", yscale="log")


def _axes(ax: Any) -> "Axes":
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError("nbopt.plot needs matplotlib; install it, or nbopt's plot extra") from error
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    _require(ax, Axes, "ax")
    return ax


def _require(value: Any, kinds: type | tuple[type, ...], name: str) -> None:
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in (kinds if isinstance(kinds, tuple) else [kinds]))
        raise TypeError(f"{name} must be of the type {wanted}; got {type(value).__name__}")


def _finished(ax: "Axes", **settings: Any) -> "Axes":
    ax.set(**settings)
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def _counting(ax: "Axes") -> "Axes":
    ax.locator_params("x", integer=True)
    return ax


def _name_ticks(axis: Any, places: Any, names: Any, **style: Any) -> None:
    """Names are shown as they are, and never read as formulas."""
    step = math.ceil(max(len(names), 1) / _MOST_NAMES)
    size = "medium" if len(names) <= 15 else "x-small"
    axis.set_ticks(
        places[::step], [str(name) for name in names[::step]], parse_math=False, fontsize=size, **style
    )


def _picture_shape(shape: Any, size: int) -> tuple[int, int]:
    if shape is None:
        side = math.isqrt(size)
        return (side, side) if side**2 == size else (1, size)
    height, width = checks.whole_numbers(shape, "shape", shape=(2,), at_most=size).tolist()
    if height * width != size:
        raise ValueError(f"shape must hold {size} entries; got {height} by {width}")
    return height, width


def _plane(value: Any, name: str, shape: Any) -> Floats:
    """A vector, or a picture without its channels."""
    array = np.atleast_1d(checks.real_array(value, name).squeeze())
    if shape is not None:
        return array.reshape(_picture_shape(shape, array.size))
    if array.ndim > 3 or (array.ndim == 3 and min(array.shape[::2]) > 4):
        raise ValueError(
            f"{name} must be a vector, or one picture of up to 4 channels; got shape {array.shape}"
        )
    return array.mean(axis=-1 if array.shape[-1] <= array.shape[0] else 0) if array.ndim == 3 else array


publish(globals())
