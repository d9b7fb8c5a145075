"""Moving atoms towards the least-squares fit of fixed codes."""

import math

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices


@jit
def add_moments(
    signals: Floats, supports: Indices, weights: Floats, code_moments: Array, cross_moments: Array
) -> None:
    """Add ``codes.T @ codes`` to `code_moments` and ``codes.T @ signals`` to `cross_moments`."""
    max_nonzero = weights.shape[1]
    for t in range(len(signals)):
        for i in range(max_nonzero):
            atom, weight = supports[t, i], weights[t, i]
            for j in range(max_nonzero):
                stay_rolled()
                code_moments[atom, supports[t, j]] += weight * weights[t, j]
            for j in range(signals.shape[1]):
                cross_moments[atom, j] += weight * signals[t, j]


@jit
def update_atoms(atoms: Array, code_moments: Array, descents: Array, first: int) -> None:
    """Take block coordinate descent through some atoms from `first` on, as Mairal, Bach, Ponce and Sapiro do.

    With A the code moments and B the cross moments, `descents` starts as their rows of ``B - A @ atoms``.
    Atom j becomes its row plus ``A[j, j] * atoms[j]``, normalised. An atom that no code uses stays as it is.
    """
    for i in range(len(descents)):
        atom, row, moments, square = atoms[first + i], descents[i], code_moments[first + i, first:], 0.0
        for j in range(len(atom)):
            row[j] += moments[i] * atom[j]
            square += float(row[j]) * float(row[j])
        if square > 1e-60:
            scale = 1 / math.sqrt(square)
            for j in range(len(atom)):
                atom[j], row[j] = row[j] * scale, row[j] * scale - atom[j]
            for later in range(i + 1, len(descents)):
                stay_rolled()
                out, moment = descents[later], moments[later]
                for j in range(len(atom)):
                    out[j] -= moment * row[j]
