"""Submodular maximization over integer vectors between zero and given bounds, with or without a budget.

References
----------
Soma and Yoshida, "Non-monotone DR-submodular function maximization", AAAI 2017.

Soma and Yoshida, "Maximizing monotone submodular functions over the integer lattice", IPCO 2016.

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
from nbopt._impl.lattice.budget import Budget, ThresholdGreedy, budget_guarantee, is_monotone
from nbopt._impl.lattice.double_greedy import (
    METHODS,
    DoubleGreedy,
    RunOutput,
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
        proof does not cover the objective, or if the value at the bounds is negative. Under a budget that
        binds it is ``None`` unless the objective is monotone and DR-submodular.
    method : str
        The rule that ran. "published" is reported as "fast", and greedy under a budget as "threshold".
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
    costs: Labelled | None = None,
    budget: float | None = None,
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

    Under a budget that binds, it is greedy by gain for each unit of cost, with a threshold that falls. On a
    monotone DR-submodular objective that reaches 0.62 of the optimum if the costs are equal, and else 0.31.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own.
    bounds : int or array-like of shape (n,)
        The largest count of each item, from 0 to 10^18. A bound of 1 on every item is unconstrained
        maximization over subsets.
    costs : array-like of shape (n,), optional
        The non-negative cost of one unit of each item. By default all are 1.
    budget : float, optional
        The most that ``costs @ x`` may be. Units that gain nothing are not bought.
    method : {"auto", "plain", "fast", "published", "bisection", "binary", "hull", "corner"}, default="auto"
        The rule that chooses each coordinate's level. "auto" is "bisection" for a DR-submodular objective,
        "corner" if each axis has its maximum at an end, and otherwise "hull". "fast", or equally "published",
        is Soma and Yoshida's rule. "plain" and "hull" take time linear in the bounds: "plain" refuses a bound
        above 10^7, and "hull" searches one above 2^20 on a grid, with no guarantee. Under a budget, double
        greedy runs only if the objective is not monotone, and its answer competes if it fits.
    eps : float, default=0.5
        The accuracy of "fast", whose guarantee is 1 / (2 + eps) and whose time grows as 1 / eps. It must be
        at least 1e-4.
    polish : bool, default=True
        Whether to go on by moving each coordinate in turn to its best level. That keeps every guarantee, and
        matters more than the rule. Under a budget it moves spending from one item to another.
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
    nbopt.curvature.maximize : For subsets under a count, a budget or quotas, with an upper bound.
    nbopt.kernels.lattice.maximize : The same for compiled code.

    Examples
    --------
    Two products that take sales from each other:

    >>> from nbopt import lattice, objectives
    >>> profit = objectives.quadratic([900, 600], [[-2, -1], [-1, -2]])
    >>> found = lattice.maximize(profit, 450, random_state=0)
    >>> found.x.round(-1), found.guarantee
    (array([400, 100]), 0.5)
    >>> lattice.maximize(profit, 450, budget=400, random_state=0).x
    array([350,  50])
    """
    checked = check_objective(objective).labelled_by(bounds, costs)
    limits = read_bounds(checked, bounds)
    spending = None if costs is None and budget is None else Budget.read(checked, costs, budget)
    if spending is not None:
        limits = spending.clip(limits)
        spending = None if spending.allows(limits) else spending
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
    monotone = spending is not None and is_monotone(checked, limits, structure)
    rule = "threshold" if monotone else choose_method(method, structure, limits)
    search = DoubleGreedy(checked.objective, limits, structure, rule, eps, n_sweeps, tol, seed)
    runs: list[tuple[RunOutput, str]] = []
    n_gains = 0
    with threads_for(checked, n_jobs), progress_bar(progress, None, "coordinates") as advance:
        if spending is not None:
            greedy = ThresholdGreedy(checked.objective, limits, spending, structure.concave, n_sweeps, tol)
            for run in run_tasks(lambda start: greedy.run(start, advance), greedy.starts()):
                runs, n_gains = [*runs, (run, "threshold")], n_gains + run.n_gains
        for run in run_tasks(lambda start: search.run(start, advance), [] if monotone else starts):
            if spending is None or spending.allows(run.x):
                runs = [max([*runs, (run, rule)], key=lambda each: each[0].value)]
            n_gains += run.n_gains
    best, rule = max(runs, key=lambda each: each[0].value)
    if not best.converged:
        warn_unconverged(f"The polish was still gaining after {max_iter} sweeps. Raise max_iter or tol.")
    if spending is None:
        guarantee = None if best.negative_at_bounds else guarantee_of(rule, structure, limits, eps)
    else:
        applies = monotone and structure.submodular and structure.concave
        guarantee = budget_guarantee(spending, limits) if applies else None
    x = checked.items.label(best.x, "x")
    return Allocation(x, best.value, n_gains, guarantee, rule, best.converged, best.n_iter)


publish(globals())
