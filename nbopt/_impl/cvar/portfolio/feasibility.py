"""What a portfolio's limits allow whatever the risk: the highest return, and the limits that conflict."""

import numpy as np
from scipy.optimize import linprog

from nbopt._core.errors import InfeasibleError
from nbopt._impl.cvar.portfolio.limits import Book, Measure
from nbopt._impl.cvar.portfolio.segments import Segments


def minimise(measure: Measure, book: Book) -> float:
    """The least that a measure can be. It is -inf if that is unbounded, and inf if the limits conflict."""
    if (book.lower > book.upper).any() or (book.lower == np.inf).any() or (book.upper == -np.inf).any():
        return np.inf
    segments = Segments.of(book)
    rows, targets, equal = segments.stack(book.limits)
    slopes, constant = segments.linearise(measure)
    if np.isinf(targets).any():
        return np.inf
    if not len(slopes):
        return np.inf if np.where(equal, np.abs(targets), -targets).max(initial=0) > 1e-10 else constant
    size = np.abs(slopes).max() or 1.0
    found = linprog(
        slopes / size,
        rows[~equal],
        targets[~equal],
        rows[equal],
        targets[equal],
        np.column_stack([segments.low, segments.high]),
        options={
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
            "presolve": False,
        },
    )
    return found.fun * size + constant if found.status == 0 else -np.inf if found.status == 3 else np.inf


def require_feasible(book: Book, unit: float) -> None:
    """Raise an error that names limits which conflict, and none of which could be left out."""
    if minimise(Measure(), book) == 0:
        return
    names = book.names
    for name in reversed(book.names):
        others = [other for other in names if other != name]
        if minimise(Measure(), book.only(others)) > 0:
            names = others
    message = f"These limits cannot all hold: {', '.join(names)}."
    if names[-1] == "min_return":
        highest = -minimise(book.limits[-1].measure, book.only(book.names[:-1]))
        if highest > -np.inf:
            message += f" The other limits allow a mean return of at most {highest * unit:.6g}."
    raise InfeasibleError(message, tuple(names))
