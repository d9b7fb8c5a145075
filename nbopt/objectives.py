"""Objectives for :mod:`nbopt.curvature`, :mod:`nbopt.lattice` and :mod:`nbopt.ksubmodular`.

An objective is a function of an integer vector: 0 or 1 for a subset, counts on a lattice, or labels with 0
for none. Its value at zero is 0. The functions here check their input and build one. If the items have
labels, as the rows of a data frame do, results carry them.

The classes are written as a user writes one. Build them through the functions, since their fields are not
checked.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.exports import publish
from nbopt._core.labels import Axis
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, new_generator
from nbopt._core.results import Result
from nbopt._core.threads import use_threads
from nbopt._impl.submodular import witnesses
from nbopt._impl.submodular.checked_fields import mark_checked
from nbopt._impl.submodular.function import PythonFunction, from_function
from nbopt._impl.submodular.objectives.coverage import Coverage, KCoverage, coverage, k_coverage
from nbopt._impl.submodular.objectives.exemplars import MAX_TABULATED_POINTS, exemplars, tabulated
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    facility_location,
)
from nbopt._impl.submodular.objectives.feature_based import FeatureBased, feature_based
from nbopt._impl.submodular.objectives.graph_cut import GraphCut, graph_cut
from nbopt._impl.submodular.objectives.laminar import Laminar, laminar
from nbopt._impl.submodular.objectives.log_determinant import LogDeterminant, log_determinant
from nbopt._impl.submodular.objectives.matrices import nonnegative_vector
from nbopt._impl.submodular.objectives.mixture import Mixture, terms_of
from nbopt._impl.submodular.objectives.pairwise import KCut, Quadratic, Revenue, k_cut, quadratic, revenue
from nbopt._impl.submodular.objectives.points import Exemplars
from nbopt._impl.submodular.objectives.soft_coverage import (
    ProbabilisticCoverage,
    SaturatedCoverage,
    probabilistic_coverage,
    saturated_coverage,
)
from nbopt._impl.submodular.point import value_at
from nbopt._impl.submodular.point_kernels import MAX_BOUND
from nbopt._impl.submodular.protocol import check_objective, mixed, read_bounds
from nbopt._impl.submodular.trials import try_methods
from nbopt._impl.submodular.types import Objective
from nbopt._impl.submodular.witnesses import Witness

__all__ = [
    "Check",
    "Coverage",
    "Exemplars",
    "FacilityLocation",
    "FeatureBased",
    "GraphCut",
    "KCoverage",
    "KCut",
    "Laminar",
    "LogDeterminant",
    "Mixture",
    "ProbabilisticCoverage",
    "PythonFunction",
    "Quadratic",
    "Revenue",
    "SaturatedCoverage",
    "SparseFacilityLocation",
    "Witness",
    "check",
    "coverage",
    "exemplars",
    "facility_location",
    "feature_based",
    "from_function",
    "graph_cut",
    "k_coverage",
    "k_cut",
    "laminar",
    "log_determinant",
    "mixture",
    "probabilistic_coverage",
    "quadratic",
    "revenue",
    "saturated_coverage",
    "value",
]


class Check(Result):
    """What a search for a counterexample found.

    Attributes
    ----------
    holds : bool
        Whether it found none.
    witness : Witness or None
        The counterexample.
    exhaustive : bool
        Whether every point was compared. If not, `holds` is evidence but no proof.
    """

    holds: bool
    witness: Witness | None
    exhaustive: bool


def mixture(objectives: Sequence[Objective], weights: ArrayLike | None = None) -> Mixture:
    """Build a weighted sum of objectives on the same items.

    It is monotone, submodular, DR-submodular or k-submodular if every part is. A gain takes one gain of each
    part. It runs compiled, and each new combination of classes compiles once. A part from
    :func:`from_function` makes the solver run as Python, around the other parts' compiled gains.

    Parameters
    ----------
    objectives : sequence of objectives
        From this module, or your own.
    weights : array-like of shape (len(objectives),), optional
        A non-negative factor for each. By default all are 1. Values differ widely in scale, so look at each
        part's :func:`value` first.

    Returns
    -------
    Mixture

    See Also
    --------
    quadratic : A part for each item's own worth, or for a cost.

    Examples
    --------
    >>> from nbopt.objectives import coverage, feature_based, mixture, value
    >>> both = mixture([coverage([[1, 1], [0, 1]]), feature_based([[9], [7]])], weights=[10, 1])
    >>> value(both, [1, 1])
    24.0
    """
    if not isinstance(objectives, Sequence) or hasattr(objectives, "_fields") or not objectives:
        raise TypeError("objectives must be a list of one objective or more")
    count = len(objectives)
    factors = np.ones(count) if weights is None else nonnegative_vector(weights, "weights", Axis(), count)
    parts, part_weights = [], []
    for position, (objective, factor) in enumerate(zip(objectives, factors.tolist(), strict=True)):
        for term, weight in terms_of(objective, factor):
            part = check_objective(term, f"objectives[{position}]")
            if isinstance(term, Exemplars) and part.size <= MAX_TABULATED_POINTS:
                with use_threads(None):
                    part = part._replace(objective=tabulated(part.objective))
            # Checking takes the labels off, and the mixture must carry them.
            parts.append(
                part._replace(objective=mark_checked(part.objective, part.items))
                if part.is_built_in
                else part
            )
            part_weights.append(weight)
    if len(parts) == 1:
        parts, part_weights = parts * 2, [*part_weights, 0.0]
    return mixed(parts, part_weights).objective


def value(objective: Objective, x: ArrayLike) -> float:
    """Return an objective's value at a point, with one gain and one move for each nonzero entry.

    Parameters
    ----------
    objective : objective
        From this module, or your own.
    x : array-like of shape (n,)
        Booleans, counts or labels. For a list of chosen items, pass ``np.bincount(selected, minlength=n)``.

    Returns
    -------
    float

    See Also
    --------
    check : Test an objective's properties.

    Examples
    --------
    >>> from nbopt.objectives import feature_based, value
    >>> value(feature_based([[1.0], [3.0]]), [1, 5])
    4.0
    """
    checked = check_objective(objective)
    point = checks.whole_numbers(checked.items.align(x, "x"), "x", shape=(checked.size,), at_most=MAX_BOUND)
    try_methods(checked, point)
    return value_at(checked.objective, point)


def check(
    objective: Objective,
    kind: Literal["monotone", "submodular", "dr", "k-submodular"],
    *,
    bounds: ArrayLike | None = None,
    n_labels: int | None = None,
    n_chains: int = 200,
    random_state: RandomState = None,
    progress: bool = False,
) -> Check:
    """Search for a witness that an objective is not what a solver assumes.

    Up to 4,096 points, it compares them all. Beyond that it follows random increasing chains of points, each
    of which takes about n moves and a few hundred gains. It does not rely on what the objective declares.

    Parameters
    ----------
    objective : objective
        From this module, or your own.
    kind : {"monotone", "submodular", "dr", "k-submodular"}
        The property to test. "monotone": no gain is negative. "submodular": no gain grows as other items
        rise. "dr": no gain grows as any item rises, itself included, which on subsets is the same.
        "k-submodular": no gain grows as other items get labels, and the gains of two labels never sum to less
        than 0.
    bounds : int or array-like of shape (n,), optional
        The largest counts. By default 1, which means subsets. For "dr", an objective that declares only the
        weaker "submodular", as revenue does, is searched up to a million.
    n_labels : int, optional
        The number of labels, in place of `bounds`, for "monotone" and "k-submodular". For the latter it is 2
        by default, or all those of :func:`k_coverage`.
    n_chains : int, default=200
        How many random chains to follow, if there are too many points to compare them all.
    random_state : int or numpy.random.Generator, optional
        Fixes the chains.
    progress : bool, default=False
        Whether to show a bar.

    Returns
    -------
    Check

    See Also
    --------
    value : Evaluate the objective at a witness's points.

    Examples
    --------
    >>> from nbopt.objectives import check, from_function
    >>> found = check(from_function(lambda x: x.sum() ** 2, 2), "dr")
    >>> found.holds, found.witness.reason
    (False, 'item 0 gains more once other items have risen')
    >>> found.witness.points.tolist(), found.witness.values.tolist()
    ([[0, 0], [1, 0], [0, 1], [1, 1]], [0.0, 1.0, 1.0, 4.0])
    """
    checked = check_objective(objective)
    checks.option(kind, "kind", ("monotone", "submodular", "dr", "k-submodular"))
    n_chains = checks.integer(n_chains, "n_chains", at_least=1)
    generator = new_generator(random_state)
    labels = kind == "k-submodular" or n_labels is not None
    if labels and (bounds is not None or kind in ("submodular", "dr")):
        raise ValueError('bounds are for counts, and n_labels is for the kinds "monotone" and "k-submodular"')
    if labels:
        default = objective.n_labels if isinstance(objective, KCoverage) else 2
        bounds = checks.integer(
            default if n_labels is None else n_labels, "n_labels", at_least=1, at_most=10**4
        )
    elif bounds is None:
        bounds = 10**6 if kind == "dr" and checked.properties & {"submodular", "dr"} == {"submodular"} else 1
    bounds = read_bounds(checked, bounds)
    try_methods(checked, bounds)
    if exhaustive := witnesses.n_points(bounds) <= witnesses.MAX_ENUMERATED:
        all_samples = witnesses.enumerated(checked.objective, bounds, labels=labels)
    else:
        all_samples = (
            witnesses.chain(checked.objective, bounds, generator, labels=labels) for _ in range(n_chains)
        )
    with progress_bar(progress, None if exhaustive else n_chains, "searches") as advance:
        for samples in all_samples:
            if witness := witnesses.find_witness(checked.objective, kind, samples, labels=labels):
                return Check(False, witness, exhaustive)
            advance(1)
    return Check(True, None, exhaustive)


publish(globals())
