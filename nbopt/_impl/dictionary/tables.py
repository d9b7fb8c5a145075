"""Coding a user's table: its mask and its allowed errors, and its rows a slab at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar
from nbopt._impl.dictionary.candidates import unit_rows
from nbopt._impl.dictionary.coding import Codes, encode_by, new_coder, require_in_range
from nbopt._impl.dictionary.coding_kernels import Coder
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._types import Array, Indices

_SLAB_ENTRIES, _MIN_SLAB_ROWS = 2**19, 1024
# Codes that stop at an error get room for this many atoms, and those that fill it start again with more.
_FIRST_ROOM, _ROOM_FACTOR = 16, 4


def with_stops(
    sparsity: Sparsity, signals: Array, given: Any, name: str, max_error: Any, mask: Any
) -> Sparsity:
    """Add the allowed errors and the mask, and check the signals where they are observed.

    `given` is the signals as the user passed them, with their labels.
    """
    if max_error is not None:
        errors = checks.real_array(Axis.of(given, 0).align(max_error, "max_error"), "max_error")
        if errors.ndim:
            checks.require_shape(errors, "max_error", (len(signals),))
        if errors.min() < 0:
            raise ValueError(f"max_error must not be negative; got {errors.min():g}")
        sparsity = replace(sparsity, max_errors=np.full(len(signals), errors))
    if mask is None:
        checks.require_finite(signals, name)
        return sparsity
    if not isinstance(sparsity.order, slice):
        raise ValueError("mask cannot be used with Block, whose rows share one pursuit")
    if np.ndim(given) == getattr(mask, "ndim", 0) == 2:
        mask = _aligned(Axis.of(given, 0), _aligned(Axis.of(given, -1), mask, 1), 0, mask)
    else:
        mask = Axis.of(given, -1).align(mask, "mask")
    observed = checks.numeric_array(mask, "mask")
    if observed.shape not in (signals.shape, signals.shape[1:]):
        raise ValueError(f"mask must have shape {signals.shape} or {signals.shape[1:]}; got {observed.shape}")
    if observed.dtype != bool and not ((observed == 0) | (observed == 1)).all():
        raise ValueError("mask must hold True or 1 where an entry is observed, and False or 0 elsewhere")
    observed = observed.astype(bool, copy=False)
    if (observed > np.isfinite(signals)).any():
        checks.require_finite(np.where(observed, signals, 0), f"The observed part of {name}")
    return replace(sparsity, mask=observed)


def _aligned(axis: Axis, values: Any, number: int, labelled: Any = None) -> Any:
    """Put one axis of a mask in the signals' order. `labelled` has its labels, if `values` has lost them."""
    index = Axis.of(values if labelled is None else labelled, number).index
    if axis.index is None or index is None or index.equals(axis.index):
        return values
    return np.take(
        np.asarray(values), axis.align(dict(zip(index, range(len(index)), strict=True)), "mask"), number
    )


def code_table(
    signals: Array, atoms: Array, sparsity: Sparsity, exact: bool, sparse_output: bool, progress: bool = False
) -> Any:
    """Return the codes by any atoms. They are float32 if the signals are, though the pursuit never is."""
    dtype = np.dtype(np.float32 if signals.dtype == np.float32 else np.float64)
    shape = len(signals), len(atoms)
    if not sparse_output:
        require_memory(
            dtype.itemsize * shape[0] * shape[1], "A dense table of codes", "Pass sparse_output=True."
        )
    if sparsity.mask is not None and sparsity.mask.ndim == 1:  # one Gram matrix then serves all the signals
        kept = sparsity.mask if sparsity.mask.any() else slice(1)
        signals, atoms = np.where(sparsity.mask[kept], signals[:, kept], 0), atoms[:, kept]
        sparsity = replace(sparsity, mask=None)
    units, norms = unit_rows(atoms)
    coder, divisors = new_coder(units, sparsity, exact), np.where(norms > 0, norms, 1)
    dense, entries = np.zeros((0, 0) if sparse_output else shape, dtype), []
    size = max(_SLAB_ENTRIES // signals.shape[1], _MIN_SLAB_ROWS) if sparsity.has_free_rows else len(signals)
    with progress_bar(progress, len(signals), "rows") as advance:
        for start in range(0, len(signals), size):
            slab = slice(start, start + size)
            limits = sparsity.for_rows(slab) if sparsity.has_free_rows else sparsity
            for rows, (supports, weights) in _code_slab(coder, signals[slab], limits):
                used = np.flatnonzero(weights != 0)
                columns, owners = supports.take(used), start + rows.take(used // weights.shape[1])
                with np.errstate(over="ignore"):
                    values = (weights.take(used) / divisors.take(columns)).astype(dtype, copy=False)
                require_in_range(values)
                if sparse_output:
                    entries.append((values, owners, columns))
                else:
                    dense.ravel()[owners * shape[1] + columns] = values
            advance(len(signals[slab]))
    if not sparse_output:
        return dense
    if not entries:
        return sparse.csr_array(shape, dtype=dtype)
    values, owners, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (owners, columns)), shape)


def _code_slab(coder: Coder, signals: Array, sparsity: Sparsity) -> Iterator[tuple[Indices, Codes]]:
    """Yield some rows and their codes, until every row that needs an atom has been coded."""
    signals = signals if sparsity.mask is None else np.where(sparsity.mask, signals, 0)
    signals, rows = np.require(signals, np.float64, ["C", "A"]), np.arange(len(signals))
    if sparsity.max_errors is None or not sparsity.has_free_rows:
        yield rows, encode_by(coder, signals, sparsity)
        return
    # A sum of squares that underflows must not pass for a small error.
    energies = np.einsum("ij,ij->i", signals, signals)
    rows, room = rows[energies + 1e-300 > sparsity.max_errors], _FIRST_ROOM
    while len(rows):
        limits = sparsity.for_rows(rows)
        codes = encode_by(coder, signals[rows], replace(limits, limits=np.minimum(limits.limits, room)))
        is_cut = (limits.limits > room) & (codes.weights[:, -1] != 0)
        codes.weights[is_cut] = 0
        yield rows, codes
        rows, room = rows[is_cut], room * _ROOM_FACTOR
