"""Moving atoms towards the least-squares fit of fixed codes."""

import math

import numpy as np

from nbopt._compiler.blas import add_combination
from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._numeric.vectors import dot
from nbopt._types import Floats, Indices


@jit
def add_moments(signals: Floats, supports: Indices, weights: Floats, second: Floats, cross: Floats) -> None:
    """Add ``codes.T @ codes`` to `second` and ``codes.T @ signals`` to `cross`."""
    most = weights.shape[1]
    for t in range(len(signals)):
        for i in range(most):
            atom, weight = supports[t, i], weights[t, i]
            for j in range(most):
                stay_rolled()
                second[atom, supports[t, j]] += weight * weights[t, j]
            for j in range(signals.shape[1]):
                cross[atom, j] += weight * signals[t, j]


@jit
def move_atoms(atoms: Floats, second: Floats, cross: Floats) -> None:
    """Give each atom in turn its best unit direction. One that no code uses stays."""
    d = atoms.shape[1]
    misfit = np.empty(d)
    for a in range(len(atoms)):
        for j in range(d):
            misfit[j] = -cross[a, j] - second[a, a] * atoms[a, j]
        add_combination(second[a], atoms, misfit)
        norm = math.sqrt(dot(misfit, misfit))
        if norm > 1e-150:
            for j in range(d):
                atoms[a, j] = misfit[j] * (-1 / norm)
