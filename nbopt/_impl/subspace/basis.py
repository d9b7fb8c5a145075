"""From a user's matrices and options to a basis whose ranks have been measured."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.foreign import is_xarray
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed
from nbopt._impl.subspace.matrix_space import MatrixSpace, phases
from nbopt._impl.subspace.noisy import noisy_basis
from nbopt._impl.subspace.published import greedy_basis
from nbopt._impl.subspace.search import BasisSearch
from nbopt._impl.subspace.step_kernels import ranks_and_residuals
from nbopt._numeric.fields import field_array, scale_rows
from nbopt._types import Array, Floats, Indices


class BasisSettings(NamedTuple):
    method: str
    patience: int
    tol: float
    seed: int
    progress: bool

    @classmethod
    def read(
        cls, method: str, patience: int, tol: float, random_state: RandomState, progress: bool
    ) -> "BasisSettings":
        return cls(
            "auto"
            if checks.option(method, "method", ("auto", "greedy", "published")) == "auto"
            else "greedy",
            checks.integer(patience, "patience", at_least=1, at_most=10**6),
            tol,
            draw_seed(random_state),
            checks.flag(progress, "progress"),
        )


class MeasuredBasis(NamedTuple):
    basis: Array
    ranks: Indices
    residuals: Floats
    lower_bound: int
    converged: bool
    n_iter: int

    @property
    def optimal(self) -> bool:
        return bool(self.ranks.sum() == self.lower_bound)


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


def find_basis(space: MatrixSpace, ranks: Any, settings: BasisSettings) -> MeasuredBasis:
    """Return unit matrices in order of rising rank, or in the order of `ranks`."""
    if ranks is not None and settings.method != "auto":
        raise ValueError('ranks needs method="auto"; the published algorithm estimates its own')
    if np.ndim(ranks) and len(ranks) != len(space):
        raise ValueError(f"ranks has {len(ranks)} entries, but the space has dimension {len(space)}")
    compressed, generator = space.compressed(), np.random.default_rng(settings.seed)
    with progress_bar(settings.progress, None, "searches") as advance:
        if ranks is not None:
            ranks = np.full(len(space), ranks)
            solution = noisy_basis(compressed, ranks, settings.patience, generator, advance)
        elif settings.method == "greedy":
            solution = greedy_basis(compressed, generator, advance)
        else:
            solution = BasisSearch(compressed, generator, advance).run(settings.patience)
    coefficients, converged, n_iter = solution
    measured, residuals = ranks_and_residuals(space.Q, coefficients, space.tol)
    if ranks is None:
        order = np.argsort(measured, kind="stable")
        coefficients, measured, residuals = coefficients[order], measured[order], residuals[order]
    else:
        measured = np.minimum(measured, ranks)
        residuals = space.element_tail_norms(coefficients)[np.arange(len(space)), measured]
    basis = space.elements(coefficients)
    basis /= phases(basis.reshape(len(basis), -1))[:, None]
    return MeasuredBasis(basis, measured, residuals, compressed.rank_sum_bound, converged, n_iter)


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
