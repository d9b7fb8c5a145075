"""Choosing a subset under a count, a budget or quotas, with a bound on what any other subset is worth.

References
----------
Soma and Yoshida, "A new approximation guarantee for monotone submodular function maximization via discrete
convexity", ICALP 2018, arXiv:1709.02910.

Mirzasoleiman, Badanidiyuru, Karbasi, Vondrak and Krause, "Lazier than lazy greedy", AAAI 2015.

Feldman, "Guess free maximization of submodular and linear sums", 2019.

Chekuri, Vondrak and Zenklusen, "Dependent randomized rounding via exchange properties of combinatorial
structures", FOCS 2010.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._core.typing import Labelled
from nbopt._impl.curvature.assumptions import warn_of_few_neighbours
from nbopt._impl.curvature.decomposition import DECOMPOSITIONS
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.select import SelectionSettings, select
from nbopt._impl.submodular.objectives.points import Exemplars
from nbopt._impl.submodular.protocol import CheckedObjective, check_objective, threads_for
from nbopt._impl.submodular.trials import try_methods
from nbopt._impl.submodular.types import Objective
from nbopt._types import Floats, Indices

if TYPE_CHECKING:
    import xarray

__all__ = ["Selection", "maximize"]


class Selection(Result):
    """A subset of the items.

    Attributes
    ----------
    selected : ndarray of shape (n_selected,)
        Their positions, in the order in which greedy would take them: the largest gain first. For exemplars
        of many points that order is approximate.
    gains : ndarray or Series of shape (n_selected,)
        What each adds to those before it. If the items have labels, those are its index.
    value : float
        The objective on the subset, which is the sum of `gains`.
    upper_bound : float
        No subset within the limits has a larger value. It is infinite if the objective is found not to be
        submodular. For an objective of your own it rests on what that declares or on a quick check, which can
        miss a fault; :func:`nbopt.objectives.check` is more thorough.
    guarantee : float or None
        The share of the optimum that the method is proved to reach. ``value / upper_bound`` is proved too,
        and is usually far higher. It is ``None`` unless the objective is monotone and submodular, and under a
        budget together with another limit. For "stochastic" it holds for the expected value, and for
        exemplars of many points it is ``value / upper_bound``.
    curvature_bound : float
        An upper bound on the curvature: the largest share of a subset's value that lies outside the concave
        part. It is 1 if the method did not split off such a part.
    converged : bool
        False if the swaps stopped at `max_iter`, or at a gain that was not finite.
    n_iter : int
        The sweeps of swaps that led to this subset, or 0 if there were none.
    """

    selected: Indices = over("rank")
    gains: Floats = over("rank")
    value: float
    upper_bound: float
    guarantee: float | None
    curvature_bound: float
    converged: bool
    n_iter: int

    def _variable(self, value: Any, dims: tuple[str, ...]) -> "xarray.DataArray":
        variable = super()._variable(value, dims)
        return variable if variable.dims == dims else variable.swap_dims({variable.dims[0]: "rank"})


def maximize(
    objective: Objective,
    n_select: int | None = None,
    *,
    costs: Labelled | None = None,
    budget: float | None = None,
    groups: ArrayLike | Sequence[Hashable] | Mapping[Any, Hashable] | None = None,
    group_limits: Mapping[Any, int] | int | None = None,
    method: Literal["auto", "greedy", "stochastic", "curvature", "published", "best"] = "auto",
    eps: float = 0.1,
    concave: Objective | Literal["linear", "coverage", "facility-location", "hessian"] | None = None,
    initial: Collection[int] | None = None,
    polish: bool = True,
    n_passes: int = 10,
    tol: float = 1e-9,
    max_iter: int = 100,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Selection:
    """Choose the subset on which a monotone submodular objective is largest.

    Greedy reaches 1 - 1/e of the optimum under a count, 1/2 under quotas and (1 - 1/e) / 2 under a
    budget. Greedy takes a few gains for each item. A sweep of swaps takes one for facility location, and
    otherwise from a few up to `n_select`. :func:`~nbopt.objectives.exemplars` of many points have a method
    of their own, which takes about the time of k-means.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own.
    n_select : int, optional
        How many items to choose. If it exceeds their number, all are chosen.
    costs : array-like of shape (n,), optional
        The non-negative cost of each item, which counts against `budget`.
    budget : float, optional
        The most that the chosen items may cost. Under a budget, an item that gains nothing is left out.
    groups : array-like of shape (n,), optional
        A name or number for each item, such as its class.
    group_limits : mapping or int, optional
        The most items from each group. A group that it leaves out has no limit.
    method : {"auto", "greedy", "stochastic", "curvature", "published", "best"}, default="auto"
        "greedy" is lazy greedy, and "auto" follows it with swaps. "curvature", or equally "published",
        reaches Soma and Yoshida's guarantee by distorted greedy. It takes a count only, and improves the
        guarantee but seldom the value. "best" also swaps from 16 random roundings of that method, and is
        "auto" where that cannot run. "stochastic" takes the best of a random sample at each step, under a
        count only.
    eps : float, default=0.1
        The accuracy of "stochastic", between 0 and 1. It chooses with at most about ``n log(1 / eps)`` gains,
        and its expected value is at least ``1 - 1/e - eps`` of the optimum.
    concave : objective or {"linear", "coverage", "facility-location", "hessian"}, optional
        The M-natural-concave part for the curvature method, or the way to extract one. The objective minus
        this part must be monotone and submodular. By default the kind of objective decides. If it is given,
        "auto" means "curvature".
    initial : collection of int, optional
        Positions of items that must be chosen. They count towards the limits, and the bound and the guarantee
        are then about subsets that hold them.
    polish : bool, default=True
        Whether to improve the set by swaps. Without them, "curvature" returns its own set even if greedy's is
        better.
    n_passes : int, default=10
        The number T of greedy passes in the curvature method, at most 1,000. Its guarantee is
        ``1 - curvature / (1 + 1/T)^T``.
    tol : float, default=1e-9
        A swap must gain this share of the chosen items' median gain.
    max_iter : int, default=100
        The most sweeps of swaps.
    random_state : int or numpy.random.Generator, optional
        Fixes the random choices of "stochastic", "curvature", "published" and "best". Exemplars of many
        points are chosen with samples too, for which ``None`` is a fixed seed.
    n_jobs : int, optional
        The number of threads, each of which swaps from different starts or measures different points. By
        default all.
    progress : bool, default=False
        Whether to show a bar, which counts choices and swaps.

    Returns
    -------
    Selection

    Raises
    ------
    nbopt.InfeasibleError
        If `initial` exceeds a limit.

    See Also
    --------
    nbopt.lattice.maximize : For an objective that is not monotone.
    nbopt.kernels.curvature.greedy : Lazy greedy for compiled code.

    Notes
    -----
    With "greedy", "stochastic" or "auto", an objective of your own is never moved to a set beyond the limits,
    nor asked for a gain that would lead to one. "curvature", "published" and "best" evaluate sets of up to
    all the items, and an optional ``overlaps`` method is asked about one more item than the limits allow.

    Where the limits bind, the upper bound of such an objective takes each item's gain beside the longest
    prefix of the chosen set that it fits with, so it can be a little looser than a built-in one's. If the
    objective declares "submodular", it must also declare "monotone" to get a guarantee there.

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
    checked = check_objective(objective).labelled_by(costs, groups)
    limits = Limits.read(checked, n_select, costs, budget, groups, group_limits, initial)
    checks.option(method, "method", ("auto", "greedy", "stochastic", "curvature", "published", "best"))
    concave_part: CheckedObjective | str | None = None
    if isinstance(concave, str):
        concave_part = checks.option(concave, "concave", DECOMPOSITIONS)
    elif concave is not None:
        concave_part = check_objective(concave, "concave")
        try_methods(concave_part, 1)
    if concave is not None and method in ("greedy", "stochastic"):
        raise ValueError('concave is for method="curvature" or "best"')
    settings = SelectionSettings(
        "curvature" if method == "published" or (concave is not None and method == "auto") else method,
        concave_part,
        checks.flag(polish, "polish"),
        checks.integer(n_passes, "n_passes", at_least=1, at_most=1000),
        checks.number(tol, "tol", at_least=0),
        checks.integer(max_iter, "max_iter", at_least=1),
        checks.number(eps, "eps", above=0, at_most=0.999),
        draw_seed(0 if random_state is None and isinstance(checked.objective, Exemplars) else random_state),
    )
    if not checked.is_built_in and settings.method in ("auto", "greedy", "stochastic"):
        limits = limits._replace(strict=not limits.allows_all)
    if checked.is_user_class:
        try_methods(checked, limits.trial_levels())
    with threads_for(checked, n_jobs), progress_bar(progress, None, "steps") as advance:
        subset, upper_bound, guarantee, curvature_bound = select(checked, limits, settings, advance)
    warn_of_few_neighbours(checked.objective, subset.items)
    if subset.non_finite_item is not None:
        warn_unconverged(
            f"Swaps stopped at a gain that is NaN or infinite, for item {subset.non_finite_item}. "
            'Removals can round a state to just below 0. Try clipping it, or pass method="greedy".'
        )
    elif not subset.converged:
        warn_unconverged(f"Swaps were still gaining after {max_iter} sweeps. Raise max_iter or tol.")
    index = checked.items.index
    chosen = checked.items._replace(index=None if index is None else index[subset.items])
    gains = chosen.label(subset.gains, "gains")
    return Selection(
        subset.items,
        gains,
        subset.value,
        upper_bound,
        guarantee,
        curvature_bound,
        subset.converged,
        subset.n_iter,
    )


publish(globals())
