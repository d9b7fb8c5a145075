"""Submodular maximization over integer vectors between zero and given bounds, by double greedy.

References
----------
Soma and Yoshida, "Non-monotone DR-submodular function maximization", AAAI 2017.

Buchbinder, Feldman, Naor and Schwartz, "A tight linear time (1/2)-approximation for unconstrained submodular
maximization", FOCS 2012.

Ene and Nguyen, "A reduction for optimizing lattice submodular functions with diminishing returns", 2016.

Niazadeh, Roughgarden and Wang, "Optimal algorithms for continuous non-monotone submodular and DR-submodular
maximization", JMLR 21, 2020.
"""

from typing import Literal

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._core.threads import run_tasks
from nbopt._core.typing import Labelled
from nbopt._impl.lattice.double_greedy import (
    METHODS,
    DoubleGreedy,
    choose_method,
    guarantee_of,
    infer_structure,
)
from nbopt._impl.lattice.double_greedy_kernels import MAX_SWEEPS, TOLERANCE
from nbopt._impl.submodular.protocol import check_objective, read_bounds, threads_for
from nbopt._impl.submodular.trials import no_decrease_message, supports_decrease, try_methods
from nbopt._impl.submodular.types import Objective
from nbopt._types import Indices

__all__ = ["Allocation", "maximize"]


class Allocation(Result):
    """A count for each item.

    Attributes
    ----------
    x : ndarray or Series of shape (n,)
        The counts.
    value : float
        The objective at `x`.
    n_gains : int
        The calls of ``gain`` that the search made, in all its starts.
    guarantee : float or None
        The share of the optimum that the expected value is proved to reach. It is ``None`` if the rule's
        proof does not cover the objective, or if the value at the bounds is negative.
    method : str
        The rule that ran. "published" is reported as "fast".
    converged : bool
        False if the polish stopped at `max_iter`.
    n_iter : int
        The sweeps of the polish in the start that gave `x`, or 0 without the polish.
    """

    x: Indices = over("item")
    value: float
    n_gains: int
    guarantee: float | None
    method: str
    converged: bool
    n_iter: int


def maximize(
    objective: Objective,
    bounds: Labelled,
    *,
    method: Literal["auto", "plain", "fast", "published", "bisection", "binary", "hull", "corner"] = "auto",
    eps: float = 0.5,
    polish: bool = True,
    n_starts: int = 1,
    tol: float = TOLERANCE,
    max_iter: int = MAX_SWEEPS,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Allocation:
    """Maximize a submodular objective, which need not be monotone, over the integers ``0 <= x <= bounds``.

    Double greedy keeps one point that starts at zero and one that starts at the bounds, and makes them agree
    on one coordinate after another. The expected value is at least half the optimum, which no polynomial
    method can beat. With the default rule each coordinate takes about 3 log2(bound) gains, and as many again
    in each sweep of the polish.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own.
    bounds : int or array-like of shape (n,)
        The largest count of each item, from 0 to 10^18. A bound of 1 on every item is unconstrained
        maximization over subsets.
    method : {"auto", "plain", "fast", "published", "bisection", "binary", "hull", "corner"}, default="auto"
        The rule that chooses each coordinate's level. "auto" is "bisection" for a DR-submodular objective,
        "corner" if each axis has its maximum at an end, and otherwise "hull". "fast", or equally "published",
        is Soma and Yoshida's rule. "plain" and "hull" take time linear in the bounds: "plain" refuses a bound
        above 10^7, and "hull" searches one above 2^20 on a grid, with no guarantee.
    eps : float, default=0.5
        The accuracy of "fast", whose guarantee is 1 / (2 + eps) and whose time grows as 1 / eps. It must be
        at least 1e-4.
    polish : bool, default=True
        Whether to go on by moving each coordinate in turn to its best level. That keeps every guarantee, and
        matters more than the rule.
    n_starts : int, default=1
        Return the best of this many runs, which can use threads.
    tol : float, default=1e-9
        The polish stops when a sweep gains no more than this share of the value.
    max_iter : int, default=1000
        The most sweeps of the polish.
    random_state : int or numpy.random.Generator, optional
        Fixes the random choices.
    n_jobs : int, optional
        The number of threads, each of which runs different starts. By default all.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    Allocation

    See Also
    --------
    nbopt.curvature.maximize : For a monotone objective under a count, a budget or quotas.
    nbopt.kernels.lattice.maximize : The same for compiled code.

    Examples
    --------
    Two products that take sales from each other:

    >>> from nbopt import lattice, objectives
    >>> profit = objectives.quadratic([900, 600], [[-2, -1], [-1, -2]])
    >>> found = lattice.maximize(profit, 450, random_state=0)
    >>> found.x.round(-1), found.guarantee
    (array([400, 100]), 0.5)
    """
    checked = check_objective(objective).labelled_by(bounds)
    limits = read_bounds(checked, bounds)
    checks.option(method, "method", METHODS)
    eps, tol = checks.number(eps, "eps", at_least=1e-4), checks.number(tol, "tol", at_least=0)
    n_sweeps = checks.integer(max_iter, "max_iter", at_least=1) * checks.flag(polish, "polish")
    starts = range(checks.integer(n_starts, "n_starts", at_least=1, at_most=10**6))
    seed = draw_seed(random_state)
    try_methods(checked, limits)
    if not supports_decrease(checked, limits):
        raise ValueError(
            f"{no_decrease_message()}, and double greedy needs that. If they do at small bounds, their "
            "arithmetic overflows or underflows at these."
        )
    structure = infer_structure(checked, limits)
    rule = choose_method(method, structure, limits)
    search = DoubleGreedy(checked.objective, limits, structure, rule, eps, n_sweeps, tol, seed)
    best, n_gains = None, 0
    with threads_for(checked, n_jobs), progress_bar(progress, None, "coordinates") as advance:
        for run in run_tasks(lambda start: search.run(start, advance), starts):
            best, n_gains = run if best is None or run.value > best.value else best, n_gains + run.n_gains
    assert best is not None
    if not best.converged:
        warn_unconverged(f"The polish was still gaining after {max_iter} sweeps. Raise max_iter or tol.")
    guarantee = None if best.negative_at_bounds else guarantee_of(rule, structure, limits, eps)
    x = checked.items.label(best.x, "x")
    return Allocation(x, best.value, n_gains, guarantee, rule, best.converged, best.n_iter)


publish(globals())
