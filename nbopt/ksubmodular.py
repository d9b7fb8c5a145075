"""k-submodular maximization: giving each item one of k labels, once or in round after round.

References
----------
Soma, "No-regret algorithms for online k-submodular maximization", AISTATS 2019.

Iwata, Tanigawa and Yoshida, "Improved approximation algorithms for k-submodular function maximization", SODA
2016.

Ohsaka and Yoshida, "Monotone k-submodular function maximization with size constraints", NeurIPS 2015.

Ward and Zivny, "Maximizing k-submodular functions and beyond", arXiv:1409.1399.
"""

from collections.abc import Mapping
from typing import Literal

from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._impl.ksubmodular import counts, offline
from nbopt._impl.ksubmodular.online import OnlineMaximizer
from nbopt._impl.ksubmodular.online_kernels import approximation_ratio
from nbopt._impl.submodular.protocol import check_objective
from nbopt._impl.submodular.trials import supports_decrease_or_warn, try_methods
from nbopt._impl.submodular.types import Objective
from nbopt._types import Indices
from nbopt.kernels.ksubmodular import MAX_SWEEPS

__all__ = ["Labelling", "OnlineMaximizer", "maximize"]


class Labelling(Result):
    """A label for each item.

    Attributes
    ----------
    x : ndarray or Series of shape (n,)
        The labels, from 1 to k, or 0 for an item that the counts leave out.
    value : float
        The objective at `x`.
    guarantee : float or None
        The share of the optimum that the expected value is proved to reach, or for "greedy" the value itself.
        It is ``None`` if the objective is not k-submodular, and under `label_limits` if it is not monotone.
    converged : bool
        False if the polish stopped at `max_iter`.
    n_iter : int
        The sweeps of the polish in the run that gave `x`, or 0 without the polish.
    """

    x: Indices = over("item")
    value: float
    guarantee: float | None
    converged: bool
    n_iter: int


def maximize(
    objective: Objective,
    n_labels: int,
    *,
    n_select: int | None = None,
    label_limits: ArrayLike | Mapping[int, int] | None = None,
    monotone: bool = False,
    method: Literal["auto", "randomized", "published", "greedy"] = "auto",
    polish: bool = True,
    max_iter: int = MAX_SWEEPS,
    random_state: RandomState = None,
    progress: bool = False,
) -> Labelling:
    """Give every item a label, or only so many, so as to maximize a k-submodular objective.

    It visits each item once, at k gains each, and as many again in each sweep of the polish. Under counts
    it is lazy greedy over all pairs of an item and a label. That reaches 1/2 of the optimum under `n_select`
    and 1/3 under `label_limits` if the objective is monotone, and otherwise 1/3 under `n_select`.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own.
    n_labels : int
        The number k of labels, at most a million. It must be at least 2, or 1 if `monotone`.
    n_select : int, optional
        How many items get a label.
    label_limits : int, array-like of shape (n_labels,) or mapping, optional
        The most items with each label: one number for all, one for each of the labels 1 to k, or
        ``{label: limit}``. No label is given at a loss.
    monotone : bool, default=False
        Whether no gain is negative. That selects a rule with a better guarantee.
    method : {"auto", "randomized", "published", "greedy"}, default="auto"
        "randomized", or equally "published", is Iwata, Tanigawa and Yoshida's rule, whose expected value is
        at least 1/2 of the optimum, or k / (2k - 1) if `monotone`. "greedy" takes the largest gain. It
        guarantees only 1/3, or 1/2 if `monotone`, but is usually better. "auto" runs both and returns the
        better. Under counts that bind, "auto" and "published" are "greedy", and "randomized" is refused.
    polish : bool, default=True
        Whether to go on by giving each item in turn its best label, until none changes. Under counts, two
        items may also exchange their labels, or their lack of one.
    max_iter : int, default=1000
        The most sweeps of the polish.
    random_state : int or numpy.random.Generator, optional
        Fixes the random choices.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    Labelling

    Raises
    ------
    ValueError
        If two labels of an item gain less than 0 together, or if `monotone` and one gains less than 0.

    See Also
    --------
    OnlineMaximizer : Choose labels before each round's objective is known.
    nbopt.kernels.ksubmodular.maximize : The same for compiled code.

    Examples
    --------
    >>> from nbopt import ksubmodular, objectives
    >>> square = objectives.k_cut([[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0]])
    >>> found = ksubmodular.maximize(square, 2, random_state=0)
    >>> found.value, found.guarantee
    (4.0, 0.5)
    >>> ksubmodular.maximize(square, 2, label_limits=[2, 0]).x
    array([1, 0, 1, 0])
    """
    checked, seed = check_objective(objective), draw_seed(random_state)
    n_labels, monotone = offline.read_labels(n_labels, monotone)
    checks.option(method, "method", ("auto", "randomized", "published", "greedy"))
    limits = counts.Counts.read(checked.size, n_labels, n_select, label_limits)
    if (is_limited := limits.by_label.min() < checked.size) and method == "randomized":
        raise ValueError('method="randomized" labels every item, so it takes no n_select or label_limits')
    method = "randomized" if method == "published" else method
    n_sweeps = checks.integer(max_iter, "max_iter", at_least=1) * checks.flag(polish, "polish")
    try_methods(checked, n_labels, n_labels=n_labels)
    if n_sweeps and not supports_decrease_or_warn(checked, n_labels, "the polish is", "polish=False"):
        n_sweeps = 0
    with progress_bar(progress, None, "items") as advance:
        if is_limited:
            best = counts.run(checked.objective, limits, monotone, n_sweeps, advance)
        else:
            runs = [
                offline.run(checked.objective, n_labels, monotone, rule == "greedy", n_sweeps, seed, advance)
                for rule in ("randomized", "greedy")
                if method in ("auto", rule)
            ]
            best = max(runs, key=lambda run: run.value)
    if not best.converged:
        warn_unconverged(f"The polish was still changing labels after {max_iter} sweeps. Raise max_iter.")
    share: float | None = (
        approximation_ratio(n_labels, monotone) if method != "greedy" else 1 / 2 if monotone else 1 / 3
    )
    if is_limited:
        share = limits.guarantee(monotone or "monotone" in checked.properties)
    guarantee = share if offline.is_k_submodular(checked, n_labels, monotone) else None
    return Labelling(checked.items.label(best.x, "x"), best.value, guarantee, best.converged, best.n_iter)


publish(globals())
