"""Moving atoms towards the least-squares fit of fixed codes."""

import math

import numpy as np

from nbopt._compiler.blas import add_combination
from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._numeric.vectors import dot
from nbopt._types import Floats, Indices


@jit
def add_moments(
    signals: Floats, supports: Indices, weights: Floats, code_moments: Floats, cross_moments: Floats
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
def update_atoms(atoms: Floats, code_moments: Floats, cross_moments: Floats) -> None:
    """Take one sweep of block coordinate descent over the atoms, as in Mairal, Bach, Ponce and Sapiro.

    With A the code moments and B the cross moments, atom j becomes
    ``B[j] - A[j] @ atoms + A[j, j] * atoms[j]``, normalised. An atom that no code uses stays as it is.
    """
    d = atoms.shape[1]
    gradient = np.empty(d)
    for a in range(len(atoms)):
        for j in range(d):
            gradient[j] = -cross_moments[a, j] - code_moments[a, a] * atoms[a, j]
        add_combination(code_moments[a], atoms, gradient)
        norm = math.sqrt(dot(gradient, gradient))
        if norm > 1e-150:
            for j in range(d):
                atoms[a, j] = gradient[j] * (-1 / norm)
