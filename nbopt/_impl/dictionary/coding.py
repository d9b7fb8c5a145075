"""Sparse codes of a table, under any of the constraints."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._compiler.interrupts import LISTENING_PERIOD
from nbopt._compiler.simd import LAST_TAG, aligned_zeros, padded
from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.threads import run_blocks
from nbopt._impl.dictionary.coding_kernels import Batch, Coder, code_block
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._types import Array, Floats, Indices

RULES = ("exact", "correlation")
# A larger Gram matrix is not stored, and its rows are computed as they are needed.
_MAX_GRAM_BYTES = 2e9
_NOTHING_FORBIDDEN = np.empty((0, 0), bool)
_NO_ROWS = np.empty((0, 0))


class Codes(NamedTuple):
    """A row of atoms and a row of weights for each signal. Unused entries have the weight 0."""

    supports: Indices
    weights: Floats

    def matrix(self, n_atoms: int, sparse_output: bool) -> Any:
        n_rows, max_nonzero = self.weights.shape
        starts = np.arange(n_rows + 1) * max_nonzero
        codes = sparse.csr_array((self.weights.ravel(), self.supports.ravel(), starts), (n_rows, n_atoms))
        if not sparse_output:
            require_memory(8 * n_rows * n_atoms, "A dense table of codes", "Pass sparse_output=True.")
            return codes.toarray()
        codes = codes.copy()
        codes.eliminate_zeros()
        codes.sort_indices()
        return codes

    def restored(self, order: Indices | slice) -> "Codes":
        """Undo the sorting of the rows into groups."""
        if isinstance(order, slice):
            return self
        indices = np.argsort(order)
        return Codes(self.supports[indices], self.weights[indices])


def new_coder(atoms: Floats, sparsity: Sparsity, exact: bool) -> Coder:
    """Prepare unit atoms for as many signals as `sparsity` is about."""
    n, width = len(atoms), padded(len(atoms))
    if n > LAST_TAG:
        raise ValueError(f"atoms has {n:,} rows, and at most {LAST_TAG:,} are allowed")
    transposed = aligned_zeros(atoms.shape[1], width)
    transposed[:, :n] = atoms.T
    n_steps = sparsity.limits.sum() if sparsity.max_errors is None else np.minimum(sparsity.limits, 16).sum()
    stores_gram = sparsity.mask is None and n <= 8 * n_steps and 8 * n * n <= _MAX_GRAM_BYTES
    gram = aligned_zeros(n * stores_gram, width)
    np.matmul(atoms[: len(gram)], transposed, out=gram)
    squares = _NO_ROWS if sparsity.mask is None else transposed**2
    return Coder(
        checks.read_only(atoms), transposed, gram, squares, exact, sparsity.parts, sparsity.part_limits
    )


def encode(signals: Floats, atoms: Floats, sparsity: Sparsity, exact: bool) -> Codes:
    """Code the signals by unit atoms."""
    return encode_by(new_coder(atoms, sparsity, exact), signals, sparsity)


def encode_by(coder: Coder, signals: Floats, sparsity: Sparsity, products: Floats = _NO_ROWS) -> Codes:
    """`products` are the signals' with the atoms, if the caller has them. They are overwritten."""
    require_memory(
        24 * sparsity.max_nonzero * (len(signals) + len(coder.atoms)),
        "Coding",
        "Lower n_nonzero, or pass fewer rows at a time.",
    )
    signals = signals[sparsity.order]
    batch = _pursue(
        coder, signals, sparsity, products=products if sparsity.mean_nonzero is None else products.copy()
    )
    if sparsity.mean_nonzero is not None:
        batch = _pursue(
            coder,
            signals,
            replace(sparsity, limits=_allocate_budget(batch.step_norms, sparsity.budget)),
            products=products,
        )
    if sparsity.per_atom is not None:
        _enforce_per_atom_limit(coder, batch, sparsity, sparsity.per_atom)
    return Codes(batch.supports, batch.weights).restored(sparsity.order)


def _pursue(
    coder: Coder,
    signals: Floats,
    sparsity: Sparsity,
    forbidden: Array = _NOTHING_FORBIDDEN,
    *,
    products: Floats = _NO_ROWS,
) -> Batch:
    shape, (d, width) = (len(signals), sparsity.max_nonzero), coder.transposed.shape
    batch = Batch(
        checks.read_only(signals),
        sparsity.starts,
        sparsity.limits,
        forbidden,
        np.empty(0) if sparsity.max_errors is None else sparsity.max_errors[sparsity.order],
        _NO_ROWS if sparsity.mask is None else sparsity.mask.astype(np.float64, order="C"),
        products,
        np.zeros(shape, np.int64),
        np.zeros(shape),
        np.zeros((0, 0) if sparsity.mean_nonzero is None else shape),
    )
    n_groups = len(sparsity.limits)
    work = (
        len(signals)
        * width
        * (d + sparsity.max_nonzero * (4 * sparsity.max_nonzero + d * len(batch.mask[:1])))
    )
    max_per_call = max(4 * LISTENING_PERIOD * n_groups // work, 1)
    per_tile = min(max(1, min(max(8192 // width, 16, d // 4), 64) * n_groups // len(signals)), max_per_call)
    per_block = per_tile * min(8 if width <= 512 else 1, max_per_call // per_tile)
    n_blocks = -(-n_groups // per_block)
    run_blocks(code_block, n_blocks, per_block, per_tile, coder, batch, work=work)
    require_in_range(batch.weights)
    return batch


def require_in_range(values: Array) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"The signals are too large for {values.dtype} beside these atoms; rescale them")


def _allocate_budget(step_norms: Floats, budget: int) -> Indices:
    """How many steps each pursuit gets, if each step goes to the signal whose next one gains most."""
    # A step can be taken only after those before it, so its priority is the smallest gain up to it.
    priorities = np.minimum.accumulate(step_norms, axis=1)
    return top_k_mask(priorities.ravel(), budget).reshape(step_norms.shape).sum(axis=1)


def top_k_mask(values: Floats, count: int) -> Array:
    """Mark the `count` largest of the positive values. Ties go to the first."""
    positive = values[values > 0]  # a mass of equal values would slow the partition
    if count == 0 or count >= len(positive):
        return values > (0 if count else np.inf)
    threshold = np.partition(positive, -count)[-count]
    marked = values > threshold
    marked[np.flatnonzero(values == threshold)[: count - np.count_nonzero(marked)]] = True
    return marked


def _enforce_per_atom_limit(coder: Coder, batch: Batch, sparsity: Sparsity, limit: int) -> None:
    """Reserve each overused atom for the signals that weigh it most, and code the others again."""
    n = len(coder.atoms)
    forbidden = np.zeros((len(batch.signals), n), bool)
    while True:
        users = abs(Codes(batch.supports, batch.weights).matrix(n, sparse_output=True).tocsc())
        overused = np.flatnonzero(np.diff(users.indptr) > limit)
        if len(overused) == 0:
            return
        displaced = np.zeros(len(forbidden), bool)
        for atom in overused:
            column = slice(users.indptr[atom], users.indptr[atom + 1])
            rows, stays = users.indices[column], top_k_mask(users.data[column], limit)
            forbidden[:, atom], displaced[rows[~stays]] = True, True
            forbidden[rows[stays], atom] = False
        rows = np.flatnonzero(displaced)
        again = _pursue(coder, batch.signals[rows], sparsity.for_rows(rows), forbidden[rows])
        batch.weights[rows] = 0
        width = again.weights.shape[1]
        batch.supports[rows, :width], batch.weights[rows, :width] = again.supports, again.weights
