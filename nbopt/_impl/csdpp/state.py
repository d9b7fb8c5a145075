"""Making a learner's arrays, and reading the model out of them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._compiler.simd import LANES, aligned_zeros
from nbopt._core.memory import require_memory
from nbopt._core.storable import storable
from nbopt._impl.csdpp.costs_kernels import Cost
from nbopt._impl.csdpp.diagonal import new_diagonal_ridge, require_model_memory, seen_columns, slot_weights
from nbopt._impl.csdpp.diagonal_kernels import DiagonalLearner, DiagonalRidge
from nbopt._impl.csdpp.kernel_types import ExpectedFDecoder, SignDecoder, State
from nbopt._impl.csdpp.pca_kernels import BASIS_CORRECTION, NAIVE, Basis
from nbopt._impl.csdpp.penalty_kernels import IN_FORCE, N_PENALTY_ROWS, WANTED, Penalties
from nbopt._impl.csdpp.product_kernels import TILE_COLUMNS, TILE_ROWS
from nbopt._impl.csdpp.ridge_kernels import OnlineRidge
from nbopt._impl.csdpp.stream_kernels import Learner
from nbopt._types import Floats

# On sparse rows the diagonal solver is as accurate as exact ridge, and by this width 30 times as fast. On
# dense ones it is less accurate, so exact ridge is kept until it takes half a gigabyte.
_MAX_EXACT_SPARSE, _MAX_EXACT_DENSE = 2048, 8192


@storable(
    "csdpp.Settings",
    "l2",
    "fit_intercept",
    "n_components",
    "variant",
    "step_size",
    "is_adaptive",
    "fading",
    "solver",
)
class StreamSettings(NamedTuple):
    """What cannot change in the course of a stream. `n_components` is the label count for no projection.

    `is_adaptive` stands for ``l2="auto"``, and `fading` is one over the half-life.
    """

    l2: float
    fit_intercept: bool
    n_components: int
    variant: int = BASIS_CORRECTION
    step_size: float = 0.0
    is_adaptive: bool = False
    fading: float = 0.0
    solver: str = "exact"


storable(
    "csdpp.Basis",
    "directions",
    "dropped",
    "variant",
    "code_weights",
    spectrum="eigenvalues",
    stream="random_stream",
    rate="base_step",
)(Basis)
storable("csdpp.ByExpectedF", "beta", "zero_division")(ExpectedFDecoder)
storable("csdpp.BySign", level="threshold")(SignDecoder)
storable("csdpp.Cost", "kind")(Cost)
storable("csdpp.Learner", "ridge", "basis", "n_rows", order="label_order")(Learner)
storable(
    "csdpp.Ridge",
    "table",
    "gains",
    "n_features",
    "fit_intercept",
    "l2",
    "penalties",
    "fading",
    waiting="pending",
)(OnlineRidge)
storable("csdpp.Penalties", "table", "totals", "is_adaptive")(Penalties)
storable("csdpp.DiagonalLearner", "ridge", "basis", "label_order", "n_rows")(DiagonalLearner)
storable(
    "csdpp.DiagonalRidge",
    "weights",
    "history",
    "lookup",
    "n_slots",
    "totals",
    "n_features",
    "fit_intercept",
    "l2",
    "is_adaptive",
    "fading",
)(DiagonalRidge)
storable("csdpp.State", "learner", "cost", "decoder")(State)


def _round_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def choose_solver(X: Any, n_labels: int, settings: StreamSettings, memory_limit: float) -> str:
    """Only the width and format of X count, since the model must not depend on where the first batch ends."""
    n_features, widest = X.shape[1], _MAX_EXACT_SPARSE if sparse.issparse(X) else _MAX_EXACT_DENSE
    # Renewing the penalties costs as much as a row for each feature in each half-life.
    is_quick = n_features**2 * (1 + n_features * settings.fading) <= widest**2
    fits = _exact_bytes(n_features, n_labels, settings) <= memory_limit * 1e9
    return "exact" if is_quick and fits else "diagonal"


def new_learner(
    n_features: int, n_labels: int, settings: StreamSettings, memory_limit: float, seed: int
) -> Learner | DiagonalLearner:
    is_exact, n_directions = settings.solver == "exact", _count_directions(n_labels, settings)
    if is_exact:
        advice = "Exact ridge grows with the square of the feature count, so use solver='diagonal'."
        n_bytes = _exact_bytes(n_features, n_labels, settings)
    else:
        advice, n_bytes = "Use fewer components, or OnlineBinaryRelevance.", _basis_bytes(n_labels, settings)
    require_model_memory(n_bytes, f"{n_features:,} features and {n_labels:,} labels", memory_limit, advice)
    n_inputs, width, n_code_rows = _exact_shape(n_features, n_labels, settings) if is_exact else (0, 0, 0)
    generator = np.random.default_rng(seed)
    label_order, basis, n_rows = generator.permutation(n_labels), None, np.zeros(1, np.int64)
    if n_directions:
        basis = _new_basis(n_labels, settings, aligned_zeros(n_code_rows, n_inputs), generator)
    if is_exact:
        return Learner(_new_ridge(n_features, n_inputs, width, settings), basis, label_order, n_rows)
    return DiagonalLearner(new_diagonal_ridge(n_features, n_labels, settings), basis, label_order, n_rows)


def _count_directions(n_labels: int, settings: StreamSettings) -> int:
    return settings.n_components + 1 if settings.n_components < n_labels else 0


def _exact_shape(n_features: int, n_labels: int, settings: StreamSettings) -> tuple[int, int, int]:
    """The height and width of the table, and the rows of the code's weights."""
    n_inputs = _round_up(n_features + settings.fit_intercept, TILE_COLUMNS)
    if (n_directions := _count_directions(n_labels, settings)) and settings.variant != BASIS_CORRECTION:
        return n_inputs, n_inputs, _round_up(n_directions, TILE_ROWS)
    return n_inputs, n_inputs + _round_up(n_labels, TILE_COLUMNS), 0


def _basis_bytes(n_labels: int, settings: StreamSettings) -> int:
    n_directions = _count_directions(n_labels, settings)
    return 24 * n_directions * (n_directions + _round_up(n_labels, TILE_COLUMNS))


def _exact_bytes(n_features: int, n_labels: int, settings: StreamSettings) -> int:
    n_inputs, width, n_code_rows = _exact_shape(n_features, n_labels, settings)
    return 8 * n_inputs * (width + 2 * n_code_rows) + _basis_bytes(n_labels, settings)


def _new_ridge(n_features: int, n_inputs: int, width: int, settings: StreamSettings) -> OnlineRidge:
    # A longer block reads the table less often, and makes each row read more pending updates.
    block = 16 if n_inputs <= 128 else 32 if n_inputs <= 512 else 64
    while block > LANES and 4 * block * settings.fading > 1:  # penalties are renewed only between blocks
        block //= 2
    table, diagonal = aligned_zeros(n_inputs, width), np.arange(n_features + settings.fit_intercept)
    table[diagonal, diagonal] = 1 / settings.l2
    pending, gains = aligned_zeros(block, width), aligned_zeros(n_inputs, block)
    penalties = new_penalties(len(diagonal), settings.l2, settings.is_adaptive)
    return OnlineRidge(
        table, pending, gains, n_features, settings.fit_intercept, settings.l2, penalties, settings.fading
    )


def new_penalties(n_inputs: int, l2: float, is_adaptive: bool) -> Penalties:
    table = np.zeros((N_PENALTY_ROWS, n_inputs))
    table[[WANTED, IN_FORCE]] = l2
    return Penalties(table, np.zeros(2), is_adaptive)


def _new_basis(
    n_labels: int, settings: StreamSettings, code_weights: Floats, generator: np.random.Generator
) -> Basis:
    n, base_step = settings.n_components + 1, settings.step_size * settings.n_components / n_labels
    directions = aligned_zeros(_round_up(n, TILE_ROWS) + 1, _round_up(n_labels, TILE_COLUMNS))
    directions[:n, :n_labels] = np.linalg.qr(generator.standard_normal((n_labels, n))).Q.T
    eigenvalues, dropped = np.full(n, (n - 1) / n if base_step else 0.0), np.array([n - 1], np.int64)
    random_stream = generator.integers(2**64, size=1, dtype=np.uint64)
    return Basis(directions, eigenvalues, dropped, random_stream, base_step, settings.variant, code_weights)


def writable(part: Any) -> Any:
    """A learner that kernels can take. One that joblib has mapped read-only is copied."""
    if isinstance(part, tuple):
        return type(part)(*map(writable, part))
    return part.copy() if isinstance(part, np.ndarray) and not part.flags.writeable else part


def projection(learner: Learner | DiagonalLearner) -> Floats:
    """The rows of the basis that is in use."""
    basis, n_labels = learner.basis, len(learner.label_order)
    if basis is None:
        return np.eye(n_labels)
    return np.delete(basis.directions[: len(basis.eigenvalues), :n_labels], basis.dropped[0], axis=0)


def coefficients(learner: Learner | DiagonalLearner) -> Floats:
    n_labels, n_features = len(learner.label_order), learner.ridge.n_features
    if isinstance(learner, Learner):
        return np.ascontiguousarray(_exact_weights(learner)[:, :n_features])
    require_memory(8 * n_labels * n_features, "coef_", "Pass the columns of interest to decision_function.")
    weights = np.zeros((n_features, n_labels))
    weights[seen_columns(learner.ridge)] = _diagonal_weights(learner, slice(1, learner.ridge.n_slots[0]))
    return weights.T


def intercepts(learner: Learner | DiagonalLearner) -> Floats:
    if not learner.ridge.fit_intercept:
        return np.zeros(len(learner.label_order))
    if isinstance(learner, Learner):
        return _exact_weights(learner)[:, learner.ridge.n_features].copy()
    return _diagonal_weights(learner, slice(0, 1))[0]


def _diagonal_weights(learner: DiagonalLearner, slots: slice) -> Floats:
    weights, basis = slot_weights(learner, slots), learner.basis
    if basis is None:
        return weights
    kept = projection(learner)
    if basis.variant == NAIVE:
        return np.delete(weights[:, : len(basis.eigenvalues)], basis.dropped[0], axis=1) @ kept
    return weights @ kept.T @ kept


def _exact_weights(learner: Learner) -> Floats:
    """The weights from the inputs, the constant and the padding included, to the labels' scores."""
    ridge, basis, n_labels = learner.ridge, learner.basis, len(learner.label_order)
    if basis is not None and basis.variant != BASIS_CORRECTION:
        return (
            basis.directions[: len(basis.eigenvalues), :n_labels].T
            @ basis.code_weights[: len(basis.eigenvalues)]
        )
    outputs = slice(len(ridge.table), len(ridge.table) + n_labels)
    n_pending = learner.n_rows[0] % len(ridge.pending)
    weights = (ridge.table[:, outputs] + ridge.gains[:, :n_pending] @ ridge.pending[:n_pending, outputs]).T
    return weights if basis is None else (kept := projection(learner)).T @ (kept @ weights)
