"""Making a learner's arrays, and reading the model out of them."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.simd import aligned_zeros
from nbopt._core.memory import require_memory
from nbopt._core.storable import storable
from nbopt._impl.csdpp.costs_kernels import Cost
from nbopt._impl.csdpp.kernel_types import ExpectedFDecoder, SignDecoder, State
from nbopt._impl.csdpp.pca_kernels import BASIS_CORRECTION, Basis
from nbopt._impl.csdpp.product_kernels import TILE_COLUMNS, TILE_ROWS
from nbopt._impl.csdpp.ridge_kernels import OnlineRidge
from nbopt._impl.csdpp.stream_kernels import Learner
from nbopt._types import Floats


@storable("csdpp.Settings", "l2", "fit_intercept", "n_components", "variant", "step_size")
class StreamSettings(NamedTuple):
    """What cannot change in the course of a stream. `n_components` is the label count for no projection."""

    l2: float
    fit_intercept: bool
    n_components: int
    variant: int = BASIS_CORRECTION
    step_size: float = 0.0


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
storable("csdpp.Ridge", "table", "gains", "n_features", "fit_intercept", "l2", waiting="pending")(OnlineRidge)
storable("csdpp.State", "learner", "cost", "decoder")(State)


def _round_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def new_learner(
    n_features: int, n_labels: int, settings: StreamSettings, memory_limit: float, seed: int
) -> Learner:
    n_inputs, n_outputs = (
        _round_up(n_features + settings.fit_intercept, TILE_COLUMNS),
        _round_up(n_labels, TILE_COLUMNS),
    )
    n_directions = settings.n_components + 1 if settings.n_components < n_labels else 0
    on_code = n_directions > 0 and settings.variant != BASIS_CORRECTION
    width, n_code_rows = (
        (n_inputs, _round_up(n_directions, TILE_ROWS)) if on_code else (n_inputs + n_outputs, 0)
    )
    n_floats = n_inputs * (width + 2 * n_code_rows) + 3 * n_directions * (n_directions + n_outputs)
    _require_memory(8 * n_floats, n_features, n_labels, memory_limit)
    # A longer block reads the table less often, and makes each row read more pending updates.
    block = 16 if n_inputs <= 128 else 32 if n_inputs <= 512 else 64
    table, diagonal = aligned_zeros(n_inputs, width), np.arange(n_features + settings.fit_intercept)
    table[diagonal, diagonal] = 1 / settings.l2
    pending, gains = aligned_zeros(block, width), aligned_zeros(n_inputs, block)
    ridge = OnlineRidge(table, pending, gains, n_features, settings.fit_intercept, settings.l2)
    generator = np.random.default_rng(seed)
    label_order, basis = generator.permutation(n_labels), None
    if n_directions:
        basis = _new_basis(n_labels, settings, aligned_zeros(n_code_rows, n_inputs), generator)
    return Learner(ridge, basis, label_order, np.zeros(1, np.int64))


def _new_basis(
    n_labels: int, settings: StreamSettings, code_weights: Floats, generator: np.random.Generator
) -> Basis:
    n, base_step = settings.n_components + 1, settings.step_size * settings.n_components / n_labels
    directions = aligned_zeros(_round_up(n, TILE_ROWS) + 1, _round_up(n_labels, TILE_COLUMNS))
    directions[:n, :n_labels] = np.linalg.qr(generator.standard_normal((n_labels, n))).Q.T
    eigenvalues, dropped = np.full(n, (n - 1) / n if base_step else 0.0), np.array([n - 1], np.int64)
    random_stream = generator.integers(2**64, size=1, dtype=np.uint64)
    return Basis(directions, eigenvalues, dropped, random_stream, base_step, settings.variant, code_weights)


def _require_memory(n_bytes: int, n_features: int, n_labels: int, limit: float) -> None:
    what = f"A model of {n_features:,} features and {n_labels:,} labels"
    advice = (
        "Memory and time grow with the square of the feature count, so reduce the features first, such as "
        "with HashingVectorizer(n_features=4096), SparseRandomProjection or TruncatedSVD."
    )
    require_memory(n_bytes, what, advice)
    if n_bytes > limit * 1e9:
        raise ValueError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, which is above memory_limit={limit:g}. "
            f"{advice} Or raise memory_limit."
        )


def writable(part: Any) -> Any:
    """A learner that kernels can take. One that joblib has mapped read-only is copied."""
    if isinstance(part, tuple):
        return type(part)(*map(writable, part))
    return part.copy() if isinstance(part, np.ndarray) and not part.flags.writeable else part


def projection(learner: Learner) -> Floats:
    """The rows of the basis that is in use."""
    basis, n_labels = learner.basis, len(learner.label_order)
    if basis is None:
        return np.eye(n_labels)
    return np.delete(basis.directions[: len(basis.eigenvalues), :n_labels], basis.dropped[0], axis=0)


def linear_map(learner: Learner) -> Floats:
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
