"""From a user's matrices and options to a basis whose ranks have been measured."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.foreign import is_xarray
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._impl.subspace.matrix_space import MatrixSpace, Solution, phases, thin_svd
from nbopt._impl.subspace.noisy import NoisyBasis, NoisySearch
from nbopt._impl.subspace.published import greedy_basis
from nbopt._impl.subspace.search import BasisSearch
from nbopt._impl.subspace.spectra import freedom, identifiable, signal_dimension
from nbopt._impl.subspace.step_kernels import independent_rows, ranks_and_residuals
from nbopt._numeric.fields import field_array, rounding_tolerance, scale_rows
from nbopt._types import Array, Floats, Indices


class BasisSettings(NamedTuple):
    method: str
    patience: int
    tol: float
    estimates_noise: bool
    seed: int
    progress: bool

    @classmethod
    def read(
        cls,
        data: Any,
        name: str,
        method: str,
        patience: int,
        tol: float | None,
        random_state: RandomState,
        progress: bool,
    ) -> "BasisSettings":
        return cls(
            "auto"
            if checks.option(method, "method", ("auto", "greedy", "published")) == "auto"
            else "greedy",
            checks.integer(patience, "patience", at_least=1, at_most=10**6),
            rounding_tolerance(tol, data, name),
            tol is None,
            draw_seed(random_state),
            checks.flag(progress, "progress"),
        )


class MeasuredBasis(NamedTuple):
    """`basis` lies in the space. `sources` is the same, or has any white noise taken out."""

    basis: Array
    sources: Array
    ranks: Indices
    residuals: Floats
    identifiable: Array
    lower_bound: int
    converged: bool
    n_iter: int

    @property
    def optimal(self) -> bool:
        return bool(self.ranks.sum() == self.lower_bound)

    def by_rank(self) -> "MeasuredBasis":
        order = np.argsort(self.ranks, kind="stable")
        return self._replace(**{name: getattr(self, name)[order] for name in self._fields[:5]})


def read_matrices(value: Any, name: str, field: str | None) -> Array:
    """Return a stack of shape (d, m, n). One matrix is a stack of one."""
    matrices = field_array(value, name, field)
    if matrices.ndim not in (2, 3):
        raise ValueError(
            f"{name} must be a stack of matrices, of shape (d, m, n); got shape {matrices.shape}"
        )
    matrices = matrices.reshape(-1, *matrices.shape[-2:])
    require_memory(8 * matrices.nbytes, f"The search in {name}", "Pass fewer or smaller matrices.")
    if not matrices.any():
        raise ValueError(f"{name} is all zero, so its span has no basis")
    return matrices


def read_ranks(ranks: Any, matrices: Array) -> Any:
    """Return None, one rank for all elements, or an array with one for each."""
    if ranks is None:
        return None
    max_rank = min(matrices.shape[1:])
    if np.ndim(ranks) == 0:
        return checks.integer(ranks, "ranks", at_least=1, at_most=max_rank)
    if len(ranks) == 0:
        raise ValueError("ranks is empty")
    return np.array([checks.integer(rank, "each of ranks", at_least=1, at_most=max_rank) for rank in ranks])


def space_of(matrices: Array, ranks: Any, tol: float) -> MatrixSpace:
    """With fewer ranks than matrices, the extra dimensions are noise and are dropped."""
    if np.ndim(ranks) and len(ranks) < len(matrices):
        return MatrixSpace.leading(matrices, len(ranks), tol)
    return MatrixSpace.spanned_by(matrices, tol)


def find_basis(
    space: MatrixSpace, ranks: Any, settings: BasisSettings, *, whole: bool = False
) -> MeasuredBasis:
    """Return unit matrices in order of rising rank, or in the order of `ranks`.

    Dimensions that are only noise are dropped, unless the `whole` space must be spanned.
    """
    if ranks is not None and settings.method != "auto":
        raise ValueError('ranks needs method="auto"; the published algorithm estimates its own')
    if np.ndim(ranks) and len(ranks) != len(space):
        raise ValueError(f"ranks has {len(ranks)} entries, but the space has dimension {len(space)}")
    generator = np.random.default_rng(settings.seed)
    with progress_bar(settings.progress, None, "searches") as advance:
        noisy = NoisySearch(space, settings.patience, generator, advance)
        if ranks is not None:
            if not (whole or np.ndim(ranks)) and len(space) > 2 * (dimension := signal_dimension(space)):
                noisy = noisy._replace(space=space.first(dimension))
            found = _measure_noisy(noisy.with_ranks(np.full(len(noisy.space), ranks)))
        elif settings.method == "greedy":
            compressed = space.compressed()
            found = _measure_exact(space, compressed, greedy_basis(compressed, generator, advance))
        else:
            found = _search(noisy, settings.estimates_noise, whole)
    if not found.converged:
        remedy = 'Try method="auto"' if settings.method == "greedy" else "Check the ranks, or raise patience"
        warn_unconverged(f"The search for a low-rank basis did not settle. {remedy}.")
    return found if ranks is not None else found.by_rank()


def _search(noisy: NoisySearch, estimates_noise: bool, whole: bool) -> MeasuredBasis:
    """Try the exact methods and those for noise, the cheapest first, until the ranks are beyond chance."""
    space, patience, compressed = noisy.space, noisy.n_starts, noisy.space.compressed()
    search = BasisSearch(compressed, noisy.generator, noisy.advance)

    def exact(max_passes: float) -> MeasuredBasis:
        return _measure_exact(space, compressed, search.run(patience, max_passes))

    def beyond_chance(found: MeasuredBasis) -> Array:
        # Noise leaves ranks that are nearly full, or tails that are barely within the tolerance.
        is_low = (found.ranks == 1) | (freedom(space, found.ranks) > 0)
        return is_low & (found.residuals < 0.1 * space.tol)

    search.solve_directly()
    if not estimates_noise:
        return exact(math.inf)
    if search.solved() and beyond_chance(found := exact(0)).all():
        return found
    dimension = len(space) if whole else signal_dimension(space)
    if (direct := noisy.directly(dimension)) and _is_independent(direct):
        return _measure_noisy(direct)
    # A single white component could be a source of high rank, so the whole space is then tried first.
    is_mostly_noise = len(space) > 2 * dimension or (len(space) > dimension + 1 and noisy.is_faint(dimension))
    if is_mostly_noise and (above := noisy.above_noise(dimension)):
        return _measure_noisy(above)
    # A search among large matrices of full rank is slow, and the likelihood finds its exact elements too.
    found = exact(1 if min(compressed.Q.shape[1:]) <= 40 else 0)
    if beyond_chance(found).any() and beyond_chance(found := exact(math.inf)).all():
        return found
    estimate = noisy.without_ranks()
    if not is_mostly_noise and not estimate.gaps.all() and (above := noisy.above_noise(dimension)):
        return _measure_noisy(above)
    search.merge_polished(estimate.solution.coefficients.copy())
    is_better = estimate.ranks.sum() < search.ranks.sum() and _is_independent(estimate)
    return _measure_noisy(estimate) if is_better else exact(math.inf)


def _is_independent(found: NoisyBasis) -> bool:
    """A space that only touches the matrices of a rank can give the same element twice."""
    rows = np.ascontiguousarray(found.solution.coefficients)
    return len(independent_rows(rows, np.zeros(len(rows), np.int64), 0.0)) == len(rows)


def _measure_exact(space: MatrixSpace, compressed: MatrixSpace, solution: Solution) -> MeasuredBasis:
    ranks, residuals = ranks_and_residuals(space.Q, solution.coefficients, space.tol)
    basis = _unit_phases(space.elements(solution.coefficients))
    unique = identifiable(compressed, solution.coefficients, ranks, is_noisy=False)
    return MeasuredBasis(basis, basis, ranks, residuals, unique, compressed.rank_sum_bound, *solution[1:])


def _measure_noisy(found: NoisyBasis) -> MeasuredBasis:
    space, coefficients = found.space, found.solution.coefficients
    ranks = np.minimum(ranks_and_residuals(space.Q, coefficients, space.tol)[0], found.ranks)
    residuals = space.element_tail_norms(coefficients)[np.arange(len(space)), ranks]
    basis = _unit_phases(space.elements(coefficients))
    sources = basis if found.sources is None else _unit_phases(found.sources.reshape(basis.shape))
    unique = identifiable(space, coefficients, ranks, is_noisy=bool(found.gaps.all()))
    u, sigma, vh = thin_svd(sources)
    truncated = (u * (sigma * (np.arange(sigma.shape[1]) < ranks[:, None]))[:, None]) @ vh
    bound = MatrixSpace.spanned_by(truncated, space.tol).compressed().rank_sum_bound
    return MeasuredBasis(basis, sources, ranks, residuals, unique, bound, *found.solution[1:])


def _unit_phases(stack: Array) -> Array:
    return stack / phases(stack.reshape(len(stack), -1))[:, None]


def fit_coefficients(matrices: Array, basis: Array) -> tuple[Array, float]:
    """Return the least-squares coefficients of each matrix, and the relative error of the whole fit."""
    rows, exponents = scale_rows(matrices.reshape(len(matrices), -1))
    columns = basis.reshape(len(basis), -1).T
    coefficients = np.ascontiguousarray((np.linalg.pinv(columns) @ rows.T).T)
    weights = np.ldexp(1.0, np.minimum(exponents - exponents[rows.any(axis=1)].max(), 0))
    errors, lengths = (np.linalg.norm(each, axis=1) for each in (rows - coefficients @ columns.T, rows))
    restored = np.ldexp(coefficients.view(np.float64), exponents[:, None]).view(coefficients.dtype)
    return restored, float(np.linalg.norm(weights * errors) / np.linalg.norm(weights * lengths))


def label_stack(source: Any, stack: Array, dim: str) -> Any:
    """Give new matrices the row and column labels of an xarray input."""
    if not is_xarray(source):
        return stack
    first = source.isel(dict.fromkeys(source.dims[:-2], 0), drop=True)
    return type(source)(stack, first.coords, (dim, *first.dims))


def label_coefficients(source: Any, coefficients: Array, dim: str) -> Any:
    """Give a row for each input matrix the labels of an xarray input."""
    if not is_xarray(source) or source.ndim == 2:
        return coefficients
    first = source.isel(dict.fromkeys(source.dims[1:], 0), drop=True)
    return type(source)(coefficients, first.coords, (*first.dims, dim))
