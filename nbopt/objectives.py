"""Objectives for :mod:`nbopt.curvature`, :mod:`nbopt.lattice` and :mod:`nbopt.ksubmodular`.

An objective is a function of an integer vector: 0 or 1 for a subset, counts on a lattice, or labels with 0
for none. Its value at zero is 0. The functions here check their input and build one. If the items have
labels, as the rows of a data frame do, results carry them.

The classes are written as a user writes one. Build them through the functions, since their fields are not
checked.
"""

from typing import Literal

from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.exports import publish
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, new_generator
from nbopt._core.results import Result
from nbopt._impl.submodular import witnesses
from nbopt._impl.submodular.function import PythonFunction, from_function
from nbopt._impl.submodular.objectives.coverage import Coverage, KCoverage, coverage, k_coverage
from nbopt._impl.submodular.objectives.exemplars import exemplars
from nbopt._impl.submodular.objectives.facility_location import (
    FacilityLocation,
    SparseFacilityLocation,
    facility_location,
)
from nbopt._impl.submodular.objectives.feature_based import FeatureBased, feature_based
from nbopt._impl.submodular.objectives.laminar import Laminar, laminar
from nbopt._impl.submodular.objectives.pairwise import KCut, Quadratic, Revenue, k_cut, quadratic, revenue
from nbopt._impl.submodular.point import value_at
from nbopt._impl.submodular.point_kernels import MAX_BOUND
from nbopt._impl.submodular.protocol import check_objective, read_bounds
from nbopt._impl.submodular.trials import try_methods
from nbopt._impl.submodular.types import Objective
from nbopt._impl.submodular.witnesses import Witness

__all__ = [
    "Check",
    "Coverage",
    "FacilityLocation",
    "FeatureBased",
    "KCoverage",
    "KCut",
    "Laminar",
    "PythonFunction",
    "Quadratic",
    "Revenue",
    "SparseFacilityLocation",
    "Witness",
    "check",
    "coverage",
    "exemplars",
    "facility_location",
    "feature_based",
    "from_function",
    "k_coverage",
    "k_cut",
    "laminar",
    "quadratic",
    "revenue",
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
