"""Fitting a directed hypergraph's cut function to a set function, by column generation."""

from collections.abc import Callable
from itertools import chain, combinations
from math import comb
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize, sparse

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, progress_bar, slices
from nbopt._core.results import Result
from nbopt._core.threads import use_threads
from nbopt._impl.hypergraph import constructors, ids
from nbopt._numeric.selection import largest
from nbopt._types import Array, Floats, Indices
from nbopt.hypergraph import Hypergraph

MAX_ARCS = 3 * 10**7
_BLOCK_PRODUCTS = 10**9


class CutFunction(Result):
    """A directed hypergraph whose cuts are near some given values.

    Attributes
    ----------
    hypergraph : Hypergraph
        Its `cut` is the fitted function, which is submodular.
    error : float
        On the given sets: the root mean square, the mean absolute or the largest relative difference.
    converged : bool
        Whether no other arc within the limits would lower the error.
    n_iter : int
        How many times arcs were added.
    """

    hypergraph: Hypergraph
    error: float
    converged: bool
    n_iter: int


def fit_cut_function(
    sets: ArrayLike,
    values: ArrayLike,
    *,
    max_tails: int | None = 2,
    max_heads: int | None = 2,
    loss: Literal["squared", "absolute", "relative"] = "squared",
    max_iter: int = 200,
    progress: bool = False,
) -> CutFunction:
    """Find the directed hypergraph whose cuts are nearest to the values of some sets.

    The problem is convex in the weights of all arcs within the limits, and the answer is its optimum. Each
    round prices all those arcs by one matrix product, adds the best, and refits. Not every submodular
    function is a cut function, so the error may stay above 0 even without limits.

    Parameters
    ----------
    sets : array-like of shape (n_sets, n_vertices)
        Each row marks the members of one set by 1, and the other vertices by 0. A data frame's columns become
        the vertices' ids.
    values : array-like of shape (n_sets,)
        The function's value on each set, which may be noisy. A cut is never negative, and is 0 on the empty
        and the full set.
    max_tails, max_heads : int or None, default=2
        The most tails and heads of an arc, or ``None`` for no limit. At most 30 million arcs may be within
        the limits: 104 vertices by default, and 12 without limits.
    loss : {"squared", "absolute", "relative"}, default="squared"
        What to minimise: the sum of squared or of absolute differences, or the largest relative one. The
        last two solve a linear program in each round, which is tens of times slower.
    max_iter : int, default=200
        The most rounds of column generation.
    progress : bool, default=False
        Whether to show a count of the rounds.

    Returns
    -------
    CutFunction

    See Also
    --------
    sparsify : Reduce the fitted hypergraph to fewer arcs.
    nbopt.hypergraph.CardinalityEdge : An exact form for concave functions of a set's size.

    Examples
    --------
    >>> from itertools import product
    >>> import numpy as np
    >>> from nbopt.sparsify import fit_cut_function
    >>> sets = np.array(list(product([0, 1], repeat=4)))
    >>> smaller_side = np.minimum(sets.sum(axis=1), 4 - sets.sum(axis=1))
    >>> found = fit_cut_function(sets, smaller_side, max_tails=None, max_heads=None, loss="relative")
    >>> round(1 / found.error, 6)
    11.0
    """
    table = checks.real_array(sets, "sets", shape=(None, None))
    (n_sets, n), inside = table.shape, table == 1
    if (table != inside).any():
        raise ValueError(f"sets must hold only 0 and 1; got {table[table != inside][0]:g}")
    targets = checks.real_array(Axis.of(sets, 0).align(values, "values"), "values", shape=(n_sets,))
    labels, fit = Axis.of(sets, 1).index, _MASTER_SOLVERS[checks.option(loss, "loss", _MASTER_SOLVERS)]
    vertices = ids.index_of(range(n) if labels is None else labels, "sets, among its columns,", "vertex")
    if loss == "relative" and targets.min() < 0:
        raise ValueError(f'values must not be negative for loss="relative"; got {targets.min():g}')
    limits = [
        n if limit is None else min(checks.integer(limit, name, at_least=1), n)
        for name, limit in {"max_tails": max_tails, "max_heads": max_heads}.items()
    ]
    max_iter, scale = checks.integer(max_iter, "max_iter", at_least=1), np.abs(targets).max() or 1.0
    with use_threads(1), progress_bar(progress, None, "rounds") as advance:
        arcs = _CandidateArcs(inside, *limits)
        chosen, weights, converged, n_iter = _column_generation(arcs, targets / scale, fit, max_iter, advance)
        residuals = np.abs(arcs.cuts(chosen) @ weights - targets / scale)
    if not converged:
        warn_unconverged("More arcs would still lower the error. Raise max_iter.")
    if loss == "relative":
        error = np.max(residuals[targets > 0] / (targets[targets > 0] / scale), initial=0)
    else:
        error = scale * (np.sqrt(np.mean(residuals**2)) if loss == "squared" else residuals.mean())
    return CutFunction(arcs.hypergraph(vertices, chosen, weights * scale), float(error), converged, n_iter)


class _CandidateArcs:
    """Every arc within the limits, numbered by its set of tails and then by its set of heads."""

    def __init__(self, inside: Array, max_tails: int, max_heads: int) -> None:
        n_sets, n = inside.shape
        n_tails, n_heads = (
            sum(comb(n, k + 1) for k in range(min(max_size, 26))) for max_size in (max_tails, max_heads)
        )
        if n_tails * n_heads > MAX_ARCS:
            raise ValueError(
                f"More than {MAX_ARCS:,} arcs on {n:,} vertices are within the limits. Lower max_tails or "
                "max_heads"
            )
        advice = "Pass fewer sets, or lower max_tails or max_heads."
        require_memory(17 * n_sets * (n_tails + n_heads), f"Fitting {n_sets:,} sets", advice)
        self.tails, self.has_tail = self._subsets_and_hits(inside, max_tails)
        self.heads, self.lacks_head = self._subsets_and_hits(~inside, max_heads)
        self.norms = np.sqrt(self._dual_sums(np.ones(n_sets)).clip(1))

    @staticmethod
    def _subsets_and_hits(inside: Array, max_size: int) -> tuple[list[tuple[int, ...]], Floats]:
        groups = [list(combinations(range(inside.shape[1]), size + 1)) for size in range(max_size)]
        hits = [inside.T[np.array(group)].any(axis=1) for group in groups]
        return list(chain.from_iterable(groups)), np.concatenate(hits).astype(float)

    def _dual_sums(self, duals: Floats) -> Floats:
        """For each arc, the sum of the duals of the sets that cut it. That is its negative reduced cost."""
        out, step = np.empty((len(self.tails), len(self.heads))), _BLOCK_PRODUCTS // self.lacks_head.size + 32
        for first, last in slices(len(out), first=step):
            for start in range(first, last, step):
                rows = slice(start, start + step)
                np.matmul(self.has_tail[rows] * duals, self.lacks_head.T, out=out[rows])
        return out.ravel()

    def best_columns(self, duals: Floats, count: int, taken: Indices) -> Indices:
        gains = self._dual_sums(duals)
        gains /= self.norms
        gains[taken] = 0
        found = np.flatnonzero(gains > max(1e-7 * np.linalg.norm(duals), 0.1 * gains.max()))
        return found[largest(gains[found], count)]

    def cuts(self, chosen: Indices) -> Floats:
        tails, heads = np.divmod(chosen, len(self.heads))
        return (self.has_tail[tails] * self.lacks_head[heads]).T

    def hypergraph(self, vertices: Any, chosen: Indices, weights: Floats) -> Hypergraph:
        pairs = (divmod(arc, len(self.heads)) for arc in chosen.tolist())
        sides = [side for tails, heads in pairs for side in (self.tails[tails], self.heads[heads])]
        pins, sizes = np.fromiter(chain.from_iterable(sides), int), np.fromiter(map(len, sides), int)
        edge_ids = ids.index_of(range(len(chosen)), "", "edge")
        return Hypergraph._of(constructors.assemble(vertices, edge_ids, pins, sizes, weights, directed=True))


# A solver of the restricted master problem returns the columns' weights, the loss, and a dual for each set:
# the rate at which raising that set's cut lowers the loss.
MasterSolver = Callable[[Floats, Floats], tuple[Floats, float, Floats]]


def _column_generation(
    arcs: _CandidateArcs, targets: Floats, fit: MasterSolver, max_iter: int, advance: Advance
) -> tuple[Indices, Floats, bool, int]:
    chosen, weights, loss, duals, n_iter = np.empty(0, np.int64), np.empty(0), np.inf, targets, 0
    previous_loss = loss
    while True:
        count = 4 * round(len(targets) ** 0.5) + np.count_nonzero(weights) // 3
        new = arcs.best_columns(duals, count, chosen) if loss > 1e-11 else chosen[:0]
        if len(new) == 0 or n_iter == max_iter:
            used = weights > 1e-11 * targets[targets > 0].min(initial=1)
            return chosen[used], weights[used], len(new) == 0, n_iter
        # Unused columns are dropped only after progress, since the method could otherwise cycle.
        if loss < (1 - 1e-6) * previous_loss:
            chosen = chosen[weights > 0]
        chosen, previous_loss, n_iter = np.sort(np.append(chosen, new)), loss, n_iter + 1
        weights, loss, duals = fit(arcs.cuts(chosen), targets)
        advance(1)


def _fit_squared(cuts: Floats, targets: Floats) -> tuple[Floats, float, Floats]:
    reduced = np.column_stack([cuts, targets])
    if len(reduced) > reduced.shape[1]:
        reduced = linalg.qr(reduced, mode="r", overwrite_a=True)[0][: reduced.shape[1]]
    weights = optimize.nnls(reduced[:, :-1], reduced[:, -1], maxiter=30 * cuts.shape[1])[0]
    residual = targets - cuts @ weights
    return weights, float(np.sqrt(np.mean(residual**2))), residual


def _fit_absolute(cuts: Floats, targets: Floats) -> tuple[Floats, float, Floats]:
    """Least absolute deviations, by the dual linear program. Its multipliers are the weights."""
    found = _solve_lp(-targets, sparse.csr_array(cuts.T), np.zeros(cuts.shape[1]), bounds=(-1, 1))
    return -found.ineqlin.marginals, -found.fun / len(targets), found.x


def _fit_relative(cuts: Floats, targets: Floats) -> tuple[Floats, float, Floats]:
    sizes, positive = np.where(targets > 0, targets, 1.0), (targets > 0).astype(float)
    scaled, slack = sparse.csr_array(cuts / sizes[:, None]), sparse.csr_array(-positive[:, None])
    rows = sparse.block_array([[scaled, slack], [-scaled, slack]])
    found = _solve_lp(np.append(np.zeros(cuts.shape[1]), 1), rows, np.append(positive, -positive))
    over, under = found.ineqlin.marginals.reshape(2, -1)
    return found.x[:-1], found.fun, (over - under) / sizes


def _solve_lp(costs: Floats, rows: Any, limits: Floats, **options: Any) -> Any:
    found = optimize.linprog(costs, rows, limits, **options)
    if not found.success:
        raise ValueError(
            f'values range too far for this loss; try loss="squared". HiGHS says: {found.message}'
        )
    return found


_MASTER_SOLVERS: dict[str, MasterSolver] = {
    "squared": _fit_squared,
    "absolute": _fit_absolute,
    "relative": _fit_relative,
}
