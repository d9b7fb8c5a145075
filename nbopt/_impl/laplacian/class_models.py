"""The two models of `classify`: smoothing by the hypergraph's own energy, and by its clique expansion."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from nbopt._compiler.simd import LANES
from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.laplacian.auto import SolveSettings
from nbopt._impl.laplacian.cliques import CliqueExpansion
from nbopt._impl.laplacian.system import LaplacianSystem
from nbopt._impl.laplacian.tie_breaking import break_ties, spread_to_nearest
from nbopt._types import Array, Floats, Indices

_MAX_CG_ITERATIONS = 10_000


class Labels(NamedTuple):
    """The vertices at `indices` have the classes `codes`."""

    indices: Indices
    codes: Indices
    n_classes: int


class Fit(NamedTuple):
    scores: Floats
    gap: float
    converged: bool
    n_iter: int


class Model(ABC):
    name: str
    classes_per_solve: int

    def __init__(self, system: LaplacianSystem, a: Floats, settings: SolveSettings) -> None:
        self.system, self.settings = system, settings
        self.a = np.where(a > 0, a, a.max() or 1.0)  # a vertex without edges may have any

    def predict(self, known: Labels, advance: Advance, rough: bool = False) -> tuple[Indices, Fit]:
        """Return each vertex's class, or -1 if its component has no label. `rough` is enough for a fold."""
        (indices, codes, n_classes), component = known, self.system.components

        def one_versus_rest(first: int) -> Fit:
            batch = range(first, min(first + self.classes_per_solve, n_solved))
            b = np.zeros((self.system.n, len(batch)))
            for column, code in enumerate(batch):
                sides = 2 * component[indices] + (codes == code)
                b[indices, column] = np.where(codes == code, 1, -1) / np.bincount(sides)[sides]
            return self.smooth(b, rough)

        antisymmetric = n_classes == 2 and self.system.is_symmetric
        n_solved = n_classes - antisymmetric
        fits = list(run_tasks(one_versus_rest, range(0, n_solved, self.classes_per_solve), advance))
        scores = np.hstack([fit.scores for fit in fits] + [-fit.scores for fit in fits if antisymmetric])
        allowed = np.zeros(scores.shape, bool)
        allowed[component[indices], codes] = True
        allowed = allowed[component]
        ranked = self.rank(scores, allowed, known)
        chosen = np.where(allowed.any(axis=1), ranked.argmax(axis=1), -1)
        chosen[indices] = codes
        undecided = (allowed.sum(axis=1) > 1) & ((ranked == 0) | ~allowed).all(axis=1)
        undecided[indices] = False
        if undecided.any():
            chosen = spread_to_nearest(self.system.edges, chosen, ~undecided)
        _, gaps, converged, n_iter = zip(*fits, strict=True)
        return chosen, Fit(scores, max(gaps), all(converged), sum(n_iter))

    @abstractmethod
    def smooth(self, b: Floats, rough: bool) -> Fit:
        """Solve for each column of b."""

    def rank(self, scores: Floats, allowed: Array, known: Labels) -> Floats:
        """Return numbers whose largest in each row gives the class."""
        return np.where(allowed, scores, -np.inf)


class NonlinearModel(Model):
    name, classes_per_solve = "nonlinear", 1

    def smooth(self, b: Floats, rough: bool) -> Fit:
        settings = self.settings._replace(tol=max(self.settings.tol, 1e-2)) if rough else self.settings
        output = self.system.solve(self.a, b[:, 0], np.nan, settings)
        return Fit(output.x[:, None], output.gap, output.converged, output.n_iter)

    def rank(self, scores: Floats, allowed: Array, known: Labels) -> Floats:
        return break_ties(self.system.edges, scores, allowed, known.indices, known.codes)


class CliqueModel(Model):
    name, classes_per_solve = "clique", LANES

    def __init__(
        self, system: LaplacianSystem, a: Floats, settings: SolveSettings, expansion: CliqueExpansion
    ) -> None:
        super().__init__(system, a, settings)
        self.expansion = expansion

    def smooth(self, b: Floats, rough: bool) -> Fit:
        tol = 1e-7 if rough else min(self.settings.tol, 1e-10)
        return Fit(*self.expansion.smooth(self.a, b, tol, self.settings.max_iter or _MAX_CG_ITERATIONS))
