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

from typing import Any

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._core.threads import run_tasks
from nbopt._impl.lattice.double_greedy import METHODS, Search, choose_method, guarantee_of, shape_of
from nbopt._impl.lattice.double_greedy_kernels import MOST_SWEEPS, TOLERANCE
from nbopt._impl.submodular.protocol import accept, read_bounds, threads_for
from nbopt._impl.submodular.trials import can_undo, cannot_undo, try_methods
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
        The rule that ran.
    converged : bool
        False if the polish stopped at `max_iter`.
    """

    x: Indices = over("item")
    value: float
    n_gains: int
    guarantee: float | None
    method: str
    converged: bool


def maximize(
    objective: Any,
    bounds: Any,
    *,
    method: str = "auto",
    eps: float = 0.5,
    polish: bool = True,
    n_starts: int = 1,
    tol: float = TOLERANCE,
    max_iter: int = MOST_SWEEPS,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Allocation:
    """Maximize a submodular objective, which need not be monotone, over the integers ``0 <= x <= bounds``.

    A point at zero and one at the bounds meet, one coordinate after another. The expected value is at least
    half the optimum, which no polynomial method can beat. With the default rule each coordinate takes about 3
    log2(bound) gains, and as many again in each sweep of the polish.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own.
    bounds : int or array-like of shape (n,)
        From 0 to 10^18. A bound of 1 on every item is unconstrained maximization over subsets.
    method : {"auto", "plain", "fast", "bisection", "binary", "hull", "corner"}, default="auto"
        "auto" is "bisection" for a DR-submodular objective, "corner" if each axis is best at an end, and
        otherwise "hull". "fast" is Soma and Yoshida's rule. "plain" and "hull" take 2 gains for each unit of
        a bound: "plain" refuses a bound above 10^7, and "hull" searches one above 2^20 on a grid, with no
        guarantee.
    eps : float, default=0.5
        For "fast", whose guarantee is 1 / (2 + eps) and whose time grows as 1 / eps. At least 1e-4.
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
        Threads.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    Allocation

    Examples
    --------
    Two products that take sales from each other:

    >>> from nbopt import lattice, objectives
    >>> profit = objectives.quadratic([900, 600], [[-2, -1], [-1, -2]])
    >>> found = lattice.maximize(profit, 450, random_state=0)
    >>> found.x.round(-1), found.guarantee
    (array([400, 100]), 0.5)
    """
    given = accept(objective).labelled_by(bounds)
    bounds = read_bounds(given, bounds)
    checks.option(method, "method", METHODS)
    eps, tol = checks.number(eps, "eps", at_least=1e-4), checks.number(tol, "tol", at_least=0)
    n_sweeps = checks.integer(max_iter, "max_iter", at_least=1) * checks.flag(polish, "polish")
    starts = range(checks.integer(n_starts, "n_starts", at_least=1, at_most=10**6))
    seed = draw_seed(random_state)
    try_methods(given, bounds)
    if not can_undo(given, bounds):
        raise ValueError(
            f"{cannot_undo()}, and double greedy needs that. If they do at small bounds, their arithmetic "
            "overflows or underflows at these."
        )
    shape = shape_of(given, bounds)
    method = choose_method(method, shape, bounds)
    search = Search(given.objective, bounds, shape, method, eps, n_sweeps, tol, seed)
    best, n_gains = None, 0
    with threads_for(given, n_jobs), progress_bar(progress, None, "coordinates") as advance:
        for run in run_tasks(lambda start: search.run(start, advance), starts):
            best, n_gains = run if best is None or run.value > best.value else best, n_gains + run.n_gains
    assert best is not None
    if not best.converged:
        warn_unconverged(f"The polish was still gaining after {max_iter} sweeps. Raise max_iter or tol.")
    guarantee = None if best.top_is_negative else guarantee_of(method, shape, bounds, eps)
    return Allocation(given.items.label(best.x, "x"), best.value, n_gains, guarantee, method, best.converged)


publish(globals())
