"""The DCT and wavelet candidates, and the normalisation of any candidates before selection."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from nbopt._compiler.simd import aligned_zeros
from nbopt._core.memory import require_memory
from nbopt._impl.dictionary.selection_kernels import STRIDE
from nbopt._types import Array, Floats, Indices

_ROOT3 = math.sqrt(3)
FILTERS = {
    "haar": np.array([1, 1]) / math.sqrt(2),
    "db2": np.array([1 + _ROOT3, 3 + _ROOT3, 3 - _ROOT3, 1 - _ROOT3]) / math.sqrt(32),
}
# Unit atoms whose product is this close to 1 or -1 are the same.
_DUPLICATE_TOLERANCE = 1e-12


def basis_1d(name: str, size: int) -> Floats:
    """An orthonormal basis, in rows. A wavelet's is periodic, and halves the length while that is even."""
    if name == "dct":
        return dct(np.eye(size), norm="ortho", axis=0)
    low = FILTERS[name]
    high = low[::-1] * (-1) ** np.arange(len(low))
    basis, length = np.eye(size), size
    while length % 2 == 0:
        windows = basis[(np.arange(0, length, 2)[:, None] + np.arange(len(low))) % length]
        basis[:length] = np.vstack([low @ windows, high @ windows])
        length //= 2
    return basis


def unit_rows(rows: Floats) -> tuple[Floats, Floats]:
    """Return the rows' directions and norms, whatever their scale. A zero row stays zero."""
    peaks = np.abs(rows).max(axis=1)
    units = rows / np.where(peaks > 0, peaks, 1)[:, None]
    lengths = np.sqrt(np.einsum("ij,ij->i", units, units))
    units /= np.maximum(lengths, 1)[:, None]
    with np.errstate(over="ignore"):
        return units, peaks * lengths


class Candidates(NamedTuple):
    """Distinct unit atoms, their indices among those given, and their Gram matrix with padded rows."""

    atoms: Floats
    indices: Indices
    gram: Floats

    @classmethod
    def of(cls, atoms: Floats, indices: Indices) -> "Candidates":
        n = len(atoms)
        gram = aligned_zeros(n, -(-n // STRIDE) * STRIDE)
        gram[:, :n] = atoms @ atoms.T
        return cls(atoms, indices, gram)

    @property
    def coherence(self) -> float:
        return float(np.abs(np.triu(self.gram, 1)).max())


def distinct_candidates(rows: Floats, indices: Indices, parts: Indices) -> Candidates:
    """Normalise, and drop zero rows and those that repeat an earlier one of their part, up to sign."""
    require_memory(
        24 * len(indices) ** 2, "The candidates' Gram matrix", "Pass fewer candidates, or lower n_candidates."
    )
    atoms, norms = unit_rows(rows[indices])
    same: Array = np.abs(atoms @ atoms.T) > 1 - _DUPLICATE_TOLERANCE
    if len(parts):
        same &= parts[indices, None] == parts[indices]
    kept = (norms > 0) & (same.argmax(axis=1) == np.arange(len(atoms)))
    return Candidates.of(atoms[kept], indices[kept])
