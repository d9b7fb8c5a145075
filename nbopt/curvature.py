"""Choosing a subset under a count, a budget or quotas, with a bound on what any other subset is worth.

References
----------
Soma and Yoshida, "A new approximation guarantee for monotone submodular function maximization via discrete
convexity", ICALP 2018, arXiv:1709.02910.

Feldman, "Guess free maximization of submodular and linear sums", 2019.

Chekuri, Vondrak and Zenklusen, "Dependent randomized rounding via exchange properties of combinatorial
structures", FOCS 2010.
"""

from typing import TYPE_CHECKING, Any

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.select import Settings, select
from nbopt._impl.curvature.decomposition import WAYS
from nbopt._impl.submodular.protocol import accept, threads_for
from nbopt._impl.submodular.trials import try_methods
from nbopt._types import Floats, Indices

if TYPE_CHECKING:
    import xarray

__all__ = ["Selection", "maximize"]


class Selection(Result):
    """A subset of the items.

    Attributes
    ----------
    selected : ndarray of shape (n_selected,)
        Their positions, in the order in which greedy would take them: the largest gain first.
    gains : ndarray or Series of shape (n_selected,)
        What each adds to those before it. If the items have labels, those are its index.
    value : float
        The objective on the subset, which is the sum of `gains`.
    upper_bound : float
        No subset within the limits is worth more. It is infinite if the objective is seen not to be
        submodular. For one of your own that rests on a quick check, which can miss;
        :func:`nbopt.objectives.check` is more thorough.
    guarantee : float or None
        The share of the optimum that the method is proved to reach. ``value / upper_bound`` is proved too,
        and is usually far higher. It is ``None`` unless the objective is monotone and submodular, and under a
        budget together with another limit.
    curvature_bound : float
        No subset has a larger share of its value outside the concave part. It is 1 if the method made no
        split.
    converged : bool
        False if the swaps stopped at `max_iter`.
    """

    selected: Indices = over("rank")
    gains: Floats = over("rank")
    value: float
    upper_bound: float
    guarantee: float | None
    curvature_bound: float
    converged: bool

    def _variable(self, value: Any, dims: tuple[str, ...]) -> "xarray.DataArray":
        variable = super()._variable(value, dims)
        return variable if variable.dims == dims else variable.swap_dims({variable.dims[0]: "rank"})


def maximize(
    objective: Any,
    n_select: int | None = None,
    *,
    costs: Any = None,
    budget: float | None = None,
    groups: Any = None,
    group_limits: Any = None,
    method: str = "auto",
    concave: Any = None,
    initial: Any = None,
    polish: bool = True,
    n_passes: int = 10,
    tol: float = 1e-9,
    max_iter: int = 100,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Selection:
    """Choose the subset on which a monotone submodular objective is largest.

    Every method reaches 1 - 1/e of the optimum under a count, 1/2 under quotas and (1 - 1/e) / 2 under a
    budget. Greedy takes a few gains for each item. A sweep of swaps takes one for facility location, and
    otherwise from a few up to `n_select`.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own.
    n_select : int, optional
        How many to choose. More than there are gives all.
    costs : array-like of shape (n,), optional
        Not negative.
    budget : float, optional
        The most that the chosen items may cost. Under a budget, an item that gains nothing is left out.
    groups : array-like of shape (n,), optional
        A name or number for each item, such as its class.
    group_limits : mapping or int, optional
        The most items from each group. A group that it leaves out has no limit.
    method : {"auto", "greedy", "curvature", "best"}, default="auto"
        "greedy" is lazy greedy, and "auto" follows it with swaps. "curvature" is Soma and Yoshida's method,
        for a count only, which improves the guarantee and seldom the value. "best" also swaps from 16 of its
        random roundings; where that method cannot run, it is "auto".
    concave : objective or {"linear", "coverage", "facility-location", "hessian"}, optional
        The M-natural-concave part for the published method, or the way to extract one. The objective less
        this part must be monotone and submodular. By default the way goes by the kind of objective. With it,
        "auto" means "curvature".
    initial : collection of int, optional
        Positions of items that must be chosen. They count towards the limits, and the bound and the guarantee
        are then about subsets that hold them.
    polish : bool, default=True
        Whether to swap. Without it, "curvature" returns its own set even if greedy's is better.
    n_passes : int, default=10
        The passes T of the published method, at most 1,000. Its guarantee is 1 - curvature / (1 + 1/T)^T.
    tol : float, default=1e-9
        A swap must gain this share of the chosen items' median gain.
    max_iter : int, default=100
        The most sweeps of swaps.
    random_state : int or numpy.random.Generator, optional
        Fixes the random choices of the last two methods. The others make none.
    n_jobs : int, optional
        Threads, for swaps from several starts.
    progress : bool, default=False
        Whether to show a bar, which counts choices and swaps.

    Returns
    -------
    Selection

    Raises
    ------
    nbopt.InfeasibleError
        If `initial` exceeds a limit.

    Examples
    --------
    Greedy takes the large set in the middle, and a swap mends that:

    >>> from nbopt import curvature, objectives
    >>> cover = objectives.coverage([[1, 1, 1, 0, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1]])
    >>> curvature.maximize(cover, 2, method="greedy").value
    5.0
    >>> found = curvature.maximize(cover, 2)
    >>> found.selected, found.value, found.upper_bound
    (array([0, 2]), 6.0, 6.0)
    """
    given = accept(objective).labelled_by(costs, groups)
    limits = Limits.read(given, n_select, costs, budget, groups, group_limits, initial)
    checks.option(method, "method", ("auto", "greedy", "curvature", "best"))
    if isinstance(concave, str):
        checks.option(concave, "concave", WAYS)
    elif concave is not None:
        concave = accept(concave, "concave")
        try_methods(concave, 1)
    if concave is not None and method == "greedy":
        raise ValueError('concave is for method="curvature" or "best"')
    settings = Settings(
        "curvature" if concave is not None and method == "auto" else method,
        concave,
        checks.flag(polish, "polish"),
        checks.integer(n_passes, "n_passes", at_least=1, at_most=1000),
        checks.number(tol, "tol", at_least=0),
        checks.integer(max_iter, "max_iter", at_least=1),
        draw_seed(random_state),
    )
    if not given.is_built_in and settings.method in ("auto", "greedy"):
        limits = limits._replace(strict=not limits.allows_all)
    if given.is_users_class:
        try_methods(given, limits.trial_levels())
    with threads_for(given, n_jobs), progress_bar(progress, None, "steps") as advance:
        choice, upper_bound, guarantee, curvature_bound = select(given, limits, settings, advance)
    if not choice.converged:
        warn_unconverged(f"Swaps were still gaining after {max_iter} sweeps. Raise max_iter or tol.")
    index = given.items.index
    chosen = given.items._replace(index=None if index is None else index[choice.items])
    gains = chosen.label(choice.gains, "gains")
    return Selection(
        choice.items, gains, choice.value, upper_bound, guarantee, curvature_bound, choice.converged
    )


publish(globals())
