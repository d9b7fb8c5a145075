"""Coordinates in which a table's columns are uncorrelated and its penalty is diagonal.

Every linear solver works in them. That is why no result depends on the units of a column, and why
constant, repeated and collinear columns need no care anywhere else.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.storable import storable
from nbopt._core.threads import count_blocks, run_blocks
from nbopt._impl.cvar import design_kernels
from nbopt._impl.cvar.design import Basis, Design, sparse_rows
from nbopt._types import Floats

_EPSILON = np.finfo(float).eps
# Up to this many columns a table is always decorrelated, and a model keeps its covariance for partial_fit.
NARROW = 256


@storable("cvar.Moments", "centre", "spread", "correlation")
class Moments(NamedTuple):
    """Columns' centres and spreads, and their correlations if they are known."""

    centre: Floats
    spread: Floats
    correlation: Floats | None

    def merged(self, other: "Moments", share: float) -> "Moments":
        """Pool with `other`, which holds `share` of the weight."""
        shift = other.centre - self.centre
        parts = np.sqrt([[1 - share], [share], [share * (1 - share)]]) * [self.spread, other.spread, shift]
        spread = np.hypot.reduce(parts, axis=0)
        correlation = None
        if self.correlation is not None and other.correlation is not None:
            old, new, between = parts * reciprocal(spread)
            correlation = np.outer(old, old) * self.correlation + np.outer(new, new) * other.correlation
            correlation += np.outer(between, between)
        return Moments(self.centre + share * shift, spread, correlation)


def worth_decorrelating(X: Any, needed: bool) -> bool:
    """Whether dense work that is quadratic in the columns costs less than it saves.

    `needed` says that the solver gains much from it.
    """
    n_rows, n_columns = X.shape
    rank = min(X.shape)
    if n_columns <= NARROW or (needed and n_rows * n_columns * rank <= 2e9):
        return rank <= 2048 and (n_columns <= n_rows or n_rows * n_columns <= 2e7)
    return needed and rank <= 1024 and (not sparse.issparse(X) or X.nnz > 0.1 * n_rows * n_columns)


def measure(X: Any, shares: Floats, intercept: bool, correlations: bool) -> Moments:
    """The weighted moments of the columns: about their means, or about zero without an intercept."""
    first_row = X[[0]].toarray()[0] if sparse.issparse(X) else X[0].copy()

    def gram(centre: Floats, scale: Floats) -> Floats:
        return Design(X, _scaling(centre, scale, True)).gram(shares)

    return moments_from(
        first_row if intercept else None,
        X.shape[1],
        lambda centre, scale: _summarise(X, centre, scale, shares),
        gram if correlations else None,
    )


def moments_from(
    origin: Floats | None,
    n_columns: int,
    summarise: Callable[[Floats, Floats], tuple[Floats, Floats, Floats]],
    gram: Callable[[Floats, Floats], Floats] | None,
) -> Moments:
    """Measure through passes that take a centre and a scale.

    `origin` is one of the rows, from which a constant column is exactly zero. Without it, so is the centre.
    """
    centre = np.zeros(n_columns) if origin is None else origin
    shift, _, largest = summarise(centre, np.ones(n_columns))
    if not np.isfinite(largest).all():
        raise ValueError("X spans more than a float can hold; rescale its columns")
    centre = centre if origin is None else centre + shift
    # Rounding is all the variation that such a column has.
    scale = reciprocal(np.where(largest > 4 * _EPSILON * np.abs(centre), largest, 0))
    if gram is None:
        return Moments(centre, np.sqrt(summarise(centre, scale)[1]) * largest, None)
    products = gram(centre, scale)[:-1, :-1]
    spread = np.sqrt(np.diag(products))
    return Moments(centre, spread * largest, products * np.outer(reciprocal(spread), reciprocal(spread)))


def _summarise(X: Any, origin: Floats, scale: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, mean square and largest magnitude of each column of ``(X - origin) * scale``."""
    if not sparse.issparse(X):
        parts = np.zeros((count_blocks(4 * X.size, min(64, len(X) / 64)), 3, X.shape[1]))
        run_blocks(
            design_kernels.summarise,
            len(parts),
            checks.read_only(X),
            origin,
            scale,
            shares,
            parts,
            work=4 * X.size,
        )
        return parts[:, 0].sum(axis=0), parts[:, 1].sum(axis=0), parts[:, 2].max(axis=0)
    stored = np.zeros((X.shape[1], 5))
    design_kernels.summarise_stored(sparse_rows(X, origin), scale, shares, stored)
    means, squares, largest, weight, count = stored.T
    zero = -origin * scale * (count < X.shape[0])
    absent = np.maximum(1 - weight, 0)
    with np.errstate(over="ignore", invalid="ignore"):  # squares are only read when scaled
        return means + absent * zero, squares + absent * zero**2, np.maximum(largest, np.abs(zero))


def whiten(X: Any, shares: Floats, intercept: bool, decorrelate: bool) -> tuple[Basis, Moments]:
    """Return a basis for X, without penalty, and the moments that a stream would go on from."""
    wide = X.shape[1] > max(X.shape[0], NARROW)
    moments = measure(X, shares, intercept, X.shape[1] <= NARROW or (decorrelate and not wide))
    basis = _scaling(moments.centre, reciprocal(moments.spread), intercept)
    if decorrelate and wide:
        rows = Design(X, basis).dense(np.arange(X.shape[0]))[:, :-1] * np.sqrt(shares)[:, None]
        _, values, directions = np.linalg.svd(rows, full_matrices=False)
        basis = _rotation(basis, directions.T, values)
    elif moments.correlation is not None:
        basis = decorrelating_basis(moments, intercept, lambda tiny: Design(X, tiny).gram(shares))
    return basis, moments if X.shape[1] <= NARROW else moments._replace(correlation=None)


def standardise(X: Any, shares: Floats, intercept: bool) -> tuple[Basis, Moments]:
    """As `whiten`, but with a coordinate for each column, as an L1 penalty needs."""
    moments = measure(X, shares, intercept, X.shape[1] <= NARROW)
    return _scaling(moments.centre, reciprocal(moments.spread), intercept), moments


def decorrelating_basis(moments: Moments, intercept: bool, gram: Callable[[Basis], Floats]) -> Basis:
    """Return a basis from the correlations. `gram` makes one more pass over the rows, if that is needed."""
    assert moments.correlation is not None
    basis = _scaling(moments.centre, reciprocal(moments.spread), intercept)
    variances, directions = np.linalg.eigh(moments.correlation)
    tiny = variances < 1e-7 * variances[-1]
    if tiny.any():  # their variances are lost in rounding, so measure them again on their own
        again = gram(_with_matrix(basis, directions[:, tiny] * 1e4))[:-1, :-1]
        variances[tiny], turn = np.linalg.eigh(again / 1e8)
        directions[:, tiny] = directions[:, tiny] @ turn
    return _rotation(basis, directions, np.sqrt(np.abs(variances)))


def whiten_moments(moments: Moments, intercept: bool) -> Basis:
    """Return a basis from moments alone, as a stream must."""
    basis = _scaling(moments.centre, reciprocal(moments.spread), intercept)
    if moments.correlation is None:
        return basis
    variances, directions = np.linalg.eigh(moments.correlation)
    return _rotation(basis, directions, np.sqrt(np.where(variances > 1e-13 * len(variances), variances, 0)))


def penalise(basis: Basis, l2: float) -> Basis:
    """Add a penalty on the original coefficients, and make covariance plus penalty the identity."""
    if l2 == 0:
        return basis
    live = basis.scale > 0
    if basis.matrix is None:
        lengths = basis.scale * np.sqrt(l2)
        shrink = 1 / np.hypot(1, lengths)
        penalty = np.append(np.where(live, (lengths * shrink) ** 2, 1), basis.penalty[-1])
        return basis._replace(scale=basis.scale * shrink, penalty=penalty)
    slopes = basis.matrix[live] * basis.scale[live, None]
    if 0 < slopes.shape[1] < len(slopes):  # of the coefficients that predict alike, take the shortest
        row_space = np.linalg.qr(basis.matrix[live] / basis.scale[live, None]).Q
        slopes = row_space @ (row_space.T @ slopes)
    slopes = slopes @ np.linalg.svd(slopes, full_matrices=False).Vh.T
    lengths = np.hypot.reduce(slopes, axis=0, initial=0) * np.sqrt(l2)
    shrink = 1 / np.hypot(1, lengths)
    matrix = np.zeros_like(basis.matrix)
    matrix[live] = slopes * shrink / basis.scale[live, None]
    return basis._replace(matrix=matrix, penalty=np.append((lengths * shrink) ** 2, basis.penalty[-1]))


def _scaling(centre: Floats, scale: Floats, intercept: bool) -> Basis:
    # A weight that meets only zeros gets a penalty, so that no solver's matrix is singular there.
    return Basis(centre, scale, None, float(intercept), np.append(scale == 0, not intercept).astype(float))


def _rotation(basis: Basis, directions: Floats, spreads: Floats) -> Basis:
    """Scale `directions` to unit spread, and drop those along which the data varies only by rounding."""
    rounding = 10 * _EPSILON * (np.abs(basis.centre * basis.scale) @ np.abs(directions))
    kept = spreads > np.maximum(rounding, 1e-10)
    return _with_matrix(basis, directions[:, kept] / spreads[kept])


def _with_matrix(basis: Basis, matrix: Floats) -> Basis:
    penalty = np.append(np.zeros(matrix.shape[1]), basis.penalty[-1])
    return basis._replace(matrix=np.ascontiguousarray(matrix), penalty=penalty)


def reciprocal(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-300)
