"""Semi-supervised classification, with the model chosen by cross-validation."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.frames import other_frame
from nbopt._core.progress import Advance, progress_bar
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._core.typing import Labelled
from nbopt._impl.hypergraph import ids
from nbopt._impl.laplacian.auto import SolveSettings
from nbopt._impl.laplacian.class_models import CliqueModel, Labels, Model, NonlinearModel
from nbopt._impl.laplacian.cliques import CliqueExpansion
from nbopt._impl.laplacian.system import LaplacianSystem, warn_not_converged
from nbopt._types import Array
from nbopt.hypergraph import HypergraphLike

_N_FOLDS = 4
_STANDARD_ERRORS = 0.75


class Classification(Result):
    """A class for each vertex.

    Attributes
    ----------
    labels : Series over the vertices
        The given classes and the predicted ones. ``None`` throughout a component that was given none.
    scores : DataFrame of shape (n_vertices, n_classes)
        The smoothed indicator of each class against the others. These are not probabilities.
    gap : float
        The largest duality gap among the classes.
    converged : bool
        Whether every solve reached the tolerance.
    n_iter : int
        The iterations of all the solves of the chosen model together.
    model : str
        "nonlinear" or "clique", whichever gave the scores.
    """

    labels: pd.Series = over("vertex")
    scores: pd.DataFrame = over("vertex", "class")
    gap: float
    converged: bool
    n_iter: int
    model: str


def classify(
    H: HypergraphLike,
    labels: ArrayLike | Sequence[Hashable] | Mapping[Any, Hashable],
    *,
    model: Literal["auto", "nonlinear", "clique"] = "auto",
    regularization: Labelled | None = None,
    tol: float = 1e-3,
    max_iter: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Classification:
    """Extend the classes of a few vertices to the others, by smoothing each class's indicator.

    Each class is solved against the rest: in each component, b sums to 1 over the vertices with that label
    and to -1 over those with other labels. A vertex gets the class with the largest x. Vertices so far from
    all labels that their scores vanish take the class of the nearest vertex that has one.

    In the nonlinear model, a vertex that is never the highest or lowest in an edge receives no flow, so its
    scores tie. It then takes the class of the labelled vertex with which it shares the most edge weight. If
    that ties too, the mean scores in its edges decide.

    Parameters
    ----------
    H : Hypergraph
        The hypergraph, with edges of any kind.
    labels : mapping from vertices to classes, labelled series, or array of shape (n_vertices,)
        Classes are any hashable values. ``None`` and NaN mean no label.
    model : {"auto", "nonlinear", "clique"}, default="auto"
        "nonlinear" smooths with the hypergraph's own energy. "clique" treats an edge of r pins as an
        undirected clique whose pairs weigh ``w / (r - 1)``, which is linear and much faster. "auto" takes the
        one that predicts the given labels best in four folds, at up to five times the cost. Without clear
        evidence that is "clique" on hyperedges, and "nonlinear" on other edges. On a graph they are the same.
    regularization : float or vector over the vertices, optional
        How strongly x is drawn to 0, which must be positive. A smaller value lets labels spread farther. By
        default it is a tenth of the degrees in the nonlinear model. For cliques the folds choose between a
        ninth of the degrees and the degrees, which are the damping factors 0.9 and 0.5.
    tol : float, default=1e-3
        As in :func:`solve`. Classes settle long before the scores do. Cliques are solved to at most 1e-10.
    max_iter, random_state : optional
        As in :func:`solve`.
    n_jobs : int, optional
        The number of threads, each of which solves for different classes. By default all.
    progress : bool, default=False
        Whether to show a count of the solves.

    Returns
    -------
    Classification

    See Also
    --------
    solve : Interpolate or smooth real values.

    Examples
    --------
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.laplacian import classify
    >>> H = Hypergraph.from_edges([[1, 2, 3], [3, 4], [4, 5, 6], [7, 8]])
    >>> classify(H, {1: "left", 6: "right"}).labels.tolist()
    ['left', 'left', 'left', 'right', 'right', 'right', None, None]
    """
    settings, system = SolveSettings.read(tol, max_iter, random_state), LaplacianSystem(H)
    checks.option(model, "model", ("auto", "nonlinear", "clique"))
    vertices = system.H.vertices
    labels = labels if (column := other_frame(labels)) is None else column.to_list()
    if isinstance(labels, list | np.ndarray) and np.shape(np.asarray(labels, object)) == (system.n,):
        indices, listed = np.arange(system.n), ids.listed(labels)
    else:
        indices, listed = ids.entries(vertices, labels, "labels")
    given = np.fromiter(listed, object)
    present = ~pd.isna(given)
    if not present.any():
        raise ValueError("labels must give a class to at least one vertex")
    indices, (codes, classes) = indices[present], ids.number_vertices(given[present], None, "labels")
    if len(indices) == system.n and -1 in classes and set(classes) != {-1, 1}:
        warn("labels gives every vertex a class, and -1 is one of them. Mark a missing label by None or NaN.")
    known = Labels(indices, codes, len(classes))
    candidates = _candidates(system, model, regularization, settings)
    with use_threads(n_jobs), progress_bar(progress, None, "solves") as advance:
        best = _cross_validate(candidates, known, advance)
        chosen, fit = best.predict(known, advance)
    if not fit.converged:
        warn_not_converged("The solve for a class")
    names = classes if chosen.min() >= 0 else np.fromiter([*classes.tolist(), None], object)
    return Classification(
        pd.Series(names[chosen], vertices, names.dtype, "label"),
        pd.DataFrame(fit.scores, vertices, classes.rename("class")),
        fit.gap,
        fit.converged,
        fit.n_iter,
        best.name,
    )


def _candidates(
    system: LaplacianSystem, model: str, regularization: Any, settings: SolveSettings
) -> list[Model]:
    """The models to choose from. The first is the default, which the others must beat."""
    shared = None
    if regularization is not None:
        shared = ids.nonnegative_vector(system.H.vertices, regularization, "regularization")
        if ((shared == 0) & (system.degrees > 0)).any():
            raise ValueError("regularization must be positive at every vertex that has an edge")
    nonlinear: list[Model] = [
        NonlinearModel(system, 0.1 * system.degrees if shared is None else shared, settings)
    ]
    if model == "nonlinear":
        return nonlinear
    expansion = CliqueExpansion(system.edges)
    strengths = [expansion.degrees / 9, expansion.degrees] if shared is None else [shared]
    cliques: list[Model] = [CliqueModel(system, a, settings, expansion) for a in strengths]
    if model == "clique" or system.is_graph:
        return cliques
    # Cliques know nothing of directions or of cut functions.
    return cliques + nonlinear if system.is_symmetric else nonlinear + cliques


def _cross_validate(candidates: list[Model], known: Labels, advance: Advance) -> Model:
    """Return the model with the fewest errors on held-out labels. Each class is dealt evenly to the folds."""
    indices, codes, n_classes = known
    order = np.random.default_rng(candidates[0].settings.seed).permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    order = order[np.bincount(codes)[codes[order]] > 1]  # a class's only label cannot be predicted
    if len(candidates) == 1 or n_classes == 1 or not len(order):
        return candidates[0]
    folds = [order[fold::_N_FOLDS] for fold in range(min(_N_FOLDS, len(order)))]

    def mistakes(candidate: Model, limit: float) -> Array:
        wrong = np.zeros(len(codes), bool)
        for held in folds:
            if wrong.sum() + _STANDARD_ERRORS >= limit:  # it can no longer win
                return np.ones_like(wrong)
            rest = Labels(np.delete(indices, held), np.delete(codes, held), n_classes)
            wrong[held] = candidate.predict(rest, advance, rough=True)[0][indices[held]] != codes[held]
        return wrong

    best, by_default = candidates[0], mistakes(candidates[0], np.inf)
    least = float(by_default.sum())
    for candidate in candidates[1:]:
        wrong = mistakes(candidate, least)
        # A few labels are weak evidence, so a model is charged for the noise in its lead over the default.
        if (cost := wrong.sum() + _STANDARD_ERRORS * np.sqrt((wrong != by_default).sum())) < least:
            best, least = candidate, cost
    return best
