"""Low-rank bases of matrix spaces, and their uses: compression, separation and eigenvectors.

Given matrices that span a space, the task is a basis of it with the least sum of ranks.

References
----------
Nakatsukasa, Soma and Uschmajew, "Finding a low-rank basis in a matrix subspace", Mathematical
Programming, 2017, arXiv:1503.08601.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.errors import warn
from nbopt._core.exports import publish
from nbopt._core.foreign import is_xarray
from nbopt._core.labels import Axis
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._impl.subspace.basis import (
    BasisSettings,
    find_basis,
    fit_coefficients,
    label_coefficients,
    label_stack,
    read_matrices,
    read_ranks,
    space_of,
)
from nbopt._impl.subspace.matrix_space import MatrixSpace, thin_svd
from nbopt._impl.subspace.sparse import sparse_vectors
from nbopt._numeric.fields import Field, field_array, read_shape
from nbopt._types import Indices

if TYPE_CHECKING:
    import xarray

__all__ = [
    "Compression",
    "LowRankBasis",
    "Separation",
    "SparseBasis",
    "compress",
    "low_rank_basis",
    "refine_eigenvectors",
    "separate",
    "sparse_basis",
]


class LowRankBasis(Result):
    """A basis of a matrix space.

    Attributes
    ----------
    basis : array of shape (d, m, n)
        Matrices of Frobenius norm 1, which need not be orthogonal. d is the dimension of the span, above
        any noise.
    ranks : ndarray of shape (d,)
        Measured on `basis`, to the tolerance or to the noise. Ranks that you gave cap them.
    residuals : ndarray of shape (d,)
        Each element's distance from the nearest matrix of its rank.
    optimal : bool
        True if the ranks sum to `lower_bound`. False means unproved: the basis may still be the best.
    lower_bound : int
        No basis of the space has a smaller sum of ranks.
    converged : bool
        Whether the method met its stopping criterion before its limit on iterations. The default search
        has no such limit. The published algorithm has converged if every element reached its estimated
        rank, and those for inexact data if the best start stopped moving.
    n_iter : int
        The passes over the basis, which are 0 if it was found directly. For inexact data they are those of
        the best start. For the published algorithm it is the steps of both phases, over all the elements.
    identifiable : ndarray of shape (d,)
        False for an element that can move in the space without gaining rank, as those that share a factor
        can. Such an element is an arbitrary mixture.
    """

    basis: Any = over("element", "row", "column")
    ranks: Indices = over("element")
    residuals: Any = over("element")
    optimal: bool
    lower_bound: int
    converged: bool
    n_iter: int
    identifiable: Any = over("element")


class Separation(Result):
    """Sources, and how they were mixed.

    Attributes
    ----------
    sources : array of shape (d, m, n)
        Each has Frobenius norm 1, and entries whose sum is not negative.
    mixing : array of shape (n_mixtures, d)
        Mixture i is the sum of ``mixing[i, k] * sources[k]``.
    ranks : ndarray of shape (d,)
        Measured on `sources`. Ranks that you gave cap them.
    residuals : ndarray of shape (d,)
        Each source's distance from the nearest matrix of its rank, before any white noise was taken out.
    converged : bool
        Whether the search for the basis met its stopping criterion, as in :class:`LowRankBasis`.
    n_iter : int
        The iterations of that search.
    identifiable : ndarray of shape (d,)
        False for a source that low rank does not single out, such as one that shares a factor with another.
    """

    sources: Any = over("source", "row", "column")
    mixing: Any = over("mixture", "source")
    ranks: Indices = over("source")
    residuals: Any = over("source")
    converged: bool
    n_iter: int
    identifiable: Any = over("source")


class Compression(Result):
    """Matrices as combinations of a few factored ones.

    Attributes
    ----------
    factors : tuple of pairs
        Component k is ``left @ right`` for ``left, right = factors[k]``, of shapes (m, r) and (r, n).
    coefficients : array of shape (n_matrices, n_components)
        Matrix i is about the sum of ``coefficients[i, k]`` times component k.
    error : float
        The Frobenius norm of the error over all matrices, relative to theirs.
    n_stored : int
        How many numbers `factors` and `coefficients` hold.
    ranks : ndarray of shape (n_components,)
        Each component's rank r.
    converged : bool
        Whether the search for the basis met its stopping criterion, as in :class:`LowRankBasis`.
    n_iter : int
        The iterations of that search.
    """

    factors: tuple[tuple[Any, Any], ...]
    coefficients: Any = over("matrix", "component")
    error: float
    n_stored: int
    ranks: Indices = over("component")
    converged: bool
    n_iter: int

    def reconstruct(self) -> Any:
        """Return the approximated matrices, of shape (n_matrices, m, n), labelled if the input was."""
        components = np.stack([np.asarray(left) @ np.asarray(right) for left, right in self.factors])
        matrices = np.tensordot(np.asarray(self.coefficients), components, 1)
        left, right = self.factors[0]
        if not is_xarray(left):
            return matrices
        coefficients = self.to_xarray()["coefficients"]
        coords = {**coefficients.coords, **left.coords, **right.coords}
        return type(left)(matrices, coords, (coefficients.dims[0], left.dims[0], right.dims[1]))

    def to_xarray(self) -> "xarray.Dataset":
        """Return the fields as a dataset, with ``left_k`` and ``right_k`` for the factors of component k."""
        import xarray

        variables = {name: getattr(self, name) for name in ("error", "n_stored", "converged", "n_iter")}
        variables["coefficients"] = self._variable(self.coefficients, ("matrix", "component"))
        variables["ranks"] = self._variable(self.ranks, ("component",))
        for k, (left, right) in enumerate(self.factors):
            variables[f"left_{k}"] = self._variable(left, ("row", f"rank_{k}"))
            variables[f"right_{k}"] = self._variable(right, (f"rank_{k}", "column"))
        return xarray.Dataset(variables)


class SparseBasis(Result):
    """A basis of a vector space.

    Attributes
    ----------
    basis : array of shape (d, n)
        Rows of norm 1, in order of rising `n_nonzero`. d is the dimension of the span.
    n_nonzero : ndarray of shape (d,)
        The number of entries of each row that are not exactly zero.
    residuals : ndarray of shape (d,)
        The norm of what was set to zero in each row, which is rounding error or noise.
    optimal : bool
        True if no two rows share a nonzero position, which proves the basis the sparsest.
    converged : bool
        Always true, since the search has no limit but `patience`.
    n_iter : int
        The passes over the basis.
    """

    basis: Any = over("element", "entry")
    n_nonzero: Indices = over("element")
    residuals: Any = over("element")
    optimal: bool
    converged: bool
    n_iter: int


def low_rank_basis(
    matrices: ArrayLike,
    *,
    method: Literal["auto", "greedy", "published"] = "auto",
    ranks: int | Sequence[int] | None = None,
    field: Field | None = None,
    patience: int = 8,
    tol: float | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> LowRankBasis:
    """Find a basis of the matrices' span with a small sum of ranks.

    The problem is NP-hard. The result spans the space, its ranks are measured above any noise, and
    ``optimal`` says when a lower bound proves it the best. If the best basis has independent column
    spaces and independent row spaces, one eigenvalue problem finds it. Otherwise a search takes some tens
    of SVDs for each element and pass.

    Parameters
    ----------
    matrices : array-like of shape (d, m, n)
        The d matrices that span the space, real or complex. Dependent and zero matrices are allowed, and so
        is one matrix of shape (m, n).
    method : {"auto", "greedy", "published"}, default="auto"
        "auto" tries direct solutions and then a reweighted search. "greedy", or "published", is the paper's
        two-phase algorithm, with one start for each element. It is slower and fails more often.
    ranks : int or sequence of int, optional
        The rank that each element should be near, if it is known. With fewer ranks than matrices, the
        space is that of as many leading principal components.
    field : {"real", "complex"}, optional
        The field of the combinations; by default that of the matrices. Complex ones can have lower ranks.
    patience : int, default=8
        The search ends after this many passes in a row without progress. For inexact data it is the most
        starts.
    tol : float, optional
        The norm of a tail of singular values that counts as zero, in a matrix of norm 1. It is raised
        where nearly dependent matrices magnify rounding. By default it is 1e-10, or 1e-5 for float32,
        and noise above that is estimated.
    random_state : int or numpy.random.Generator, optional
        Fixes the starts.
    n_jobs : int, optional
        Threads, over the starts for inexact data. The default is Numba's current count.
    progress : bool, default=False
        Whether to show a progress bar that counts the searches.

    Returns
    -------
    LowRankBasis
        With ``basis``, ``ranks``, ``residuals``, ``optimal`` and ``lower_bound``, in order of rising rank
        or in the order of `ranks`.

    See Also
    --------
    compress, separate, refine_eigenvectors : Its applications.
    nbopt.kernels.subspace.lowest_rank : Finds one element in compiled code.
    nbopt.plot.singular_values : Shows the ranks of the result.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.subspace import low_rank_basis
    >>> found = low_rank_basis([np.eye(3), np.diag([2, 1, 1])], random_state=0)
    >>> found.ranks, found.optimal
    (array([1, 2]), True)
    """
    settings = BasisSettings.read(matrices, "matrices", method, patience, tol, random_state, progress)
    stack = read_matrices(matrices, "matrices", field)
    ranks = read_ranks(ranks, stack)
    with use_threads(n_jobs):
        result = find_basis(space_of(stack, ranks, settings.tol), ranks, settings)
    basis = label_stack(matrices, result.basis, "element")
    return LowRankBasis(
        basis,
        result.ranks,
        result.residuals,
        result.optimal,
        result.lower_bound,
        result.converged,
        result.n_iter,
        result.identifiable,
    )


def compress(
    matrices: ArrayLike,
    n_components: int,
    *,
    ranks: int | Sequence[int] | None = None,
    method: Literal["auto", "greedy", "published"] = "auto",
    field: Field | None = None,
    patience: int = 8,
    tol: float | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Compression:
    """Store matrices as combinations of a few low-rank ones, in less space than a truncated SVD takes.

    The leading principal components are replaced by a low-rank basis of their span, in factored form.
    That turns ``n_components * m * n`` numbers into ``sum(ranks) * (m + n)``, which is a gain only if the
    span has such a basis. Exact data has the error of the truncated SVD, and inexact data also loses each
    component's tail of noise, unless `tol` is given. The cost is an SVD of all the data and a call of
    :func:`low_rank_basis`.

    Parameters
    ----------
    matrices : array-like of shape (n_matrices, m, n)
        The matrices to store, real or complex, such as the frames of a video.
    n_components : int
        How many components to keep. Fewer come back if the data has fewer.
    ranks : int or sequence of int, optional
        The rank to which each component is truncated. By default it is estimated.
    method, field, patience, tol, random_state, n_jobs, progress : optional
        As in :func:`low_rank_basis`.

    Returns
    -------
    Compression
        With ``factors``, ``coefficients``, ``error``, ``n_stored``, ``ranks`` and ``reconstruct()``.

    See Also
    --------
    low_rank_basis : The search underneath, and its options.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.subspace import compress
    >>> rng = np.random.default_rng(0)
    >>> parts = rng.normal(size=(5, 30, 2)) @ rng.normal(size=(5, 2, 30))
    >>> frames = np.tensordot(rng.normal(size=(100, 5)), parts, 1)
    >>> packed = compress(frames, 5, random_state=0)
    >>> packed.n_stored, np.allclose(packed.reconstruct(), frames)  # a truncated SVD stores 5,000
    (1100, True)
    """
    settings = BasisSettings.read(matrices, "matrices", method, patience, tol, random_state, progress)
    stack = read_matrices(matrices, "matrices", field)
    n_components = checks.integer(n_components, "n_components", at_least=1, at_most=len(stack))
    ranks = read_ranks(ranks, stack)
    with use_threads(n_jobs):
        result = find_basis(MatrixSpace.leading(stack, n_components, settings.tol), ranks, settings)
        factors = [
            (u[:, :rank] * sigma[:rank], vh[:rank].copy())
            for u, sigma, vh, rank in zip(*thin_svd(result.sources), result.ranks, strict=True)
        ]
        coefficients, error = fit_coefficients(stack, np.stack([left @ right for left, right in factors]))
    n_stored = coefficients.size + sum(left.size + right.size for left, right in factors)
    if is_xarray(matrices):
        rows, columns = Axis.of(matrices, -2), Axis.of(matrices, -1)
        factors = [
            (
                rows.label(left.T, "left", front=f"rank_{k}").T,
                columns.label(right, "right", front=f"rank_{k}"),
            )
            for k, (left, right) in enumerate(factors)
        ]
    coefficients = label_coefficients(matrices, coefficients, "component")
    return Compression(
        tuple(factors), coefficients, error, n_stored, result.ranks, result.converged, result.n_iter
    )


def separate(
    mixtures: ArrayLike,
    *,
    ranks: int | Sequence[int] | None = None,
    method: Literal["auto", "greedy", "published"] = "auto",
    field: Field | None = None,
    patience: int = 8,
    tol: float | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Separation:
    """Recover low-rank pictures from unknown linear mixtures of them.

    The sources need not be statistically independent. Their order and scale cannot be recovered. Exactly
    low-rank sources with independent column and row spaces come back to rounding error. Photographs and
    noisy data come back approximately. The cost is that of :func:`low_rank_basis`.

    Parameters
    ----------
    mixtures : array-like of shape (n_mixtures, m, n)
        The observed linear combinations of the sources. There must be at least as many as sources.
    ranks : int or sequence of int, optional
        The rank that each source is near, and by a sequence their number. By default both are estimated.
    method, field, patience, tol, random_state, n_jobs, progress : optional
        As in :func:`low_rank_basis`.

    Returns
    -------
    Separation
        With ``sources``, ``mixing``, ``ranks`` and ``residuals``.

    See Also
    --------
    low_rank_basis : The search underneath, and its options.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.subspace import separate
    >>> stripes, steps = np.outer([1, 1, 1], [1, 0, 1]), np.tri(3)
    >>> found = separate([stripes + steps, stripes + 3 * steps], random_state=0)
    >>> np.allclose(found.sources[0], stripes / np.linalg.norm(stripes))
    True
    """
    settings = BasisSettings.read(mixtures, "mixtures", method, patience, tol, random_state, progress)
    stack = read_matrices(mixtures, "mixtures", field)
    ranks = read_ranks(ranks, stack)
    with use_threads(n_jobs):
        result = find_basis(space_of(stack, ranks, settings.tol), ranks, settings)
        totals = result.sources.sum(axis=(1, 2), keepdims=True)
        sources = result.sources / np.where(np.abs(totals) > 1e-8, np.sign(totals), 1)
        mixing = label_coefficients(mixtures, fit_coefficients(stack, sources)[0], "source")
    return Separation(
        label_stack(mixtures, sources, "source"),
        mixing,
        result.ranks,
        result.residuals,
        result.converged,
        result.n_iter,
        result.identifiable,
    )


def refine_eigenvectors(
    vectors: ArrayLike,
    shape: Sequence[int],
    *,
    ranks: int | Sequence[int] | None = None,
    method: Literal["auto", "greedy", "published"] = "auto",
    field: Field | None = None,
    patience: int = 8,
    tol: float | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Any:
    """Replace the eigenvectors of a cluster of eigenvalues by those of low rank when reshaped.

    An eigensolver gets the span of a tight cluster right, but returns arbitrary mixtures within it. If the
    true eigenvectors have low rank as matrices, as those of circulants and product graphs do, this finds
    them as accurately as the span is known. Their mixtures must have higher ranks: Fourier modes whose
    frequencies differ by a multiple of m share a factor, and come back mixed, so choose a `shape` that
    avoids this. The cost is that of :func:`low_rank_basis`.

    Parameters
    ----------
    vectors : array-like of shape (m * n, d)
        An eigensolver's vectors for one cluster of eigenvalues, as independent columns.
    shape : (int, int)
        The (m, n) to which a column is reshaped, row by row.
    ranks, method, field, patience, tol, random_state, n_jobs, progress : optional
        As in :func:`low_rank_basis`. Real Fourier modes have rank two, and complex ones rank one.

    Returns
    -------
    array of shape (m * n, d)
        Unit columns with the same span, in order of rising rank. Labelled rows keep their labels.

    See Also
    --------
    low_rank_basis : The search underneath, and its options.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.subspace import refine_eigenvectors
    >>> modes = np.exp(2j * np.pi * np.outer(np.arange(36), [1, 2]) / 36) / 6
    >>> refined = refine_eigenvectors(modes @ [[0.6, 0.8], [-0.8, 0.6]], (6, 6), random_state=0)
    >>> np.abs(modes.conj().T @ refined).max(axis=0).round(12)
    array([1., 1.])
    """
    settings = BasisSettings.read(vectors, "vectors", method, patience, tol, random_state, progress)
    columns, lengths = field_array(vectors, "vectors", field), read_shape(shape)
    checks.require_shape(columns, "vectors", (None, None))
    if len(lengths) != 2 or math.prod(lengths) != len(columns):
        raise ValueError(
            f"shape must be two lengths whose product is {len(columns)}, as in vectors; got {shape}"
        )
    stack = read_matrices(columns.T.reshape(-1, *lengths), "vectors", field)
    ranks = read_ranks(ranks, stack)
    with use_threads(n_jobs):
        space = MatrixSpace.spanned_by(stack, settings.tol)
        if len(space) < len(stack):
            raise ValueError(f"vectors has {len(stack)} columns, but they span only {len(space)} dimensions")
        result = find_basis(space, ranks, settings, whole=True)
    if not result.identifiable.all():
        warn(
            f"Low rank in the shape {lengths} does not single out the columns "
            f"{np.flatnonzero(~result.identifiable).tolist()}, which come back mixed. Vectors that share "
            "a factor do so, and another shape may part them."
        )
    return Axis.of(vectors, 0).label(result.basis.reshape(len(stack), -1), "vectors", front="vector").T


def sparse_basis(
    vectors: ArrayLike,
    *,
    field: Field | None = None,
    patience: int = 8,
    tol: float | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> SparseBasis:
    """Find a basis of the vectors' span with few nonzero entries.

    This is :func:`low_rank_basis` for diagonal matrices, and it is NP-hard too. The result spans the space to
    within its ``residuals``, less any dimensions of pure noise unless `tol` is given. A pass of the search
    takes some tens of steps, of ``d**3 * n`` operations each.

    Parameters
    ----------
    vectors : array-like of shape (d, n)
        Rows that span the space, real or complex. Dependent and zero rows are allowed.
    field : {"real", "complex"}, optional
        The field of the combinations; by default that of the vectors.
    patience : int, default=8
        The search ends after this many passes in a row without progress.
    tol : float, optional
        The size of an entry that counts as zero, in a vector of norm 1. By default it is the rounding error
        of the dtype, or the noise in a vector most of whose entries are noise.
    random_state : int or numpy.random.Generator, optional
        Fixes the starts.
    n_jobs : int, optional
        Accepted as elsewhere in the module. The search is serial.
    progress : bool, default=False
        Whether to show a progress bar that counts the passes.

    Returns
    -------
    SparseBasis
        With ``basis``, ``n_nonzero`` and ``residuals``. Labelled columns keep their labels.

    See Also
    --------
    low_rank_basis : The same problem for matrices.

    Examples
    --------
    >>> from nbopt.subspace import sparse_basis
    >>> found = sparse_basis([[3, 4, 1, 1, 1, 1], [3, 4, -1, -1, -1, -1]], random_state=0)
    >>> found.n_nonzero, found.basis[0]
    (array([2, 4]), array([0.6, 0.8, 0. , 0. , 0. , 0. ]))
    """
    settings = BasisSettings.read(vectors, "vectors", "auto", patience, tol, random_state, progress)
    rows = field_array(vectors, "vectors", field)
    checks.require_shape(rows, "vectors", (None, None))
    stack, generator = read_matrices(rows[:, None], "vectors", field), np.random.default_rng(settings.seed)
    with use_threads(n_jobs), progress_bar(progress, None, "passes") as advance:
        space = MatrixSpace.spanned_by(stack, settings.tol)
        basis, residuals, n_iter = sparse_vectors(
            space, patience, settings.estimates_noise, generator, advance
        )
    is_disjoint = bool(np.count_nonzero(basis, axis=0).max() == 1)
    labelled = Axis.of(vectors, -1).label(basis, "basis", front="element")
    return SparseBasis(labelled, np.count_nonzero(basis, axis=1), residuals, is_disjoint, True, n_iter)


publish(globals())
