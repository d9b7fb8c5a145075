"""Dictionary learning from the selected atoms, which then leave the candidate set."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from scipy.linalg import solve

from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._core import checks
from nbopt._core.progress import Advance
from nbopt._impl.dictionary.candidates import unit_rows
from nbopt._impl.dictionary.coding import encode, encode_by, new_coder
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._impl.dictionary.refinement_kernels import add_moments, update_atoms
from nbopt._types import Array, Floats

DEFAULT_STEPS = {"minibatch": 200, "mod": 10}
# By default, refinement that has not levelled off goes on for up to this many times as long.
MAX_EXTENSION = 10
# It has levelled off if a quarter of its steps took less than this share off the error, or off the energy.
_ERROR_TOLERANCE, _ENERGY_TOLERANCE = 1e-2, 1e-5
_BATCH_SIZE, _ATOM_BLOCK = 512, 16
# Shrinking the atoms' products by more than float32's rounding keeps their Gram matrix definite.
_SHRINKAGE = 1 - 1e-5


def refine(
    steps: Iterator[Floats], n_steps: int, max_steps: int, error: Callable[[Floats], float], advance: Advance
) -> tuple[Floats, int, bool]:
    """Take `n_steps`, and more up to `max_steps` until the error levels off.

    Return the atoms, the number of steps and whether it did. `steps` yields the atoms before each.
    """
    period, before = max(n_steps // 4, 1), np.inf
    for step, atoms in enumerate(steps):
        if step >= n_steps - period and (step - n_steps) % period == 0:
            units = unit_rows(atoms.astype(np.float64))[0]
            now = error(units)
            is_level = bool(before - now <= _ERROR_TOLERANCE * now + _ENERGY_TOLERANCE)
            if step >= max_steps or (is_level and step >= n_steps):
                break
            before = now
        advance(1)
    return units, step, is_level


def steps_by_batches(
    signals: Floats, atoms: Array, sparsity: Sparsity, exact: bool, generator: np.random.Generator
) -> Iterator[Array]:
    """The online dictionary learning of Mairal and others, on random batches.

    The moments decay, so that codes from the early, poor atoms are forgotten. Matrix products take most of
    the time and are far more exact than a batch is, so they are in float32.
    """
    n, unseen = len(atoms), np.empty(0, np.int64)
    # Its atoms are never read, since it has a Gram matrix and each batch brings its products.
    coder = new_coder(atoms, sparsity, exact)._replace(gram=aligned_zeros(n, padded(n)))
    products = aligned_zeros(min(_BATCH_SIZE, len(signals)), padded(n))
    atoms, code_moments = atoms.astype(np.float32), np.zeros((n, n), np.float32)
    cross_moments = np.zeros_like(atoms)
    for step in count():
        yield atoms
        if len(unseen) < _BATCH_SIZE:
            unseen = generator.permutation(len(signals))
        rows, unseen = unseen[:_BATCH_SIZE], unseen[_BATCH_SIZE:]
        batch = checks.read_only(signals.take(rows, axis=0))
        products[:, :n] = batch.astype(np.float32) @ atoms.T
        coder.gram[:, :n] = (atoms * np.float32(_SHRINKAGE)) @ atoms.T
        np.fill_diagonal(coder.gram, 1.0)
        forgetting_factor = (1 - 1 / (step + 1.5)) ** 4
        code_moments *= forgetting_factor
        cross_moments *= forgetting_factor
        add_moments(
            batch, *encode_by(coder, batch, sparsity.for_rows(rows), products), code_moments, cross_moments
        )
        size = _ATOM_BLOCK * (1 + n // 256)
        for first in range(0, n, size):
            block = slice(first, first + size)
            update_atoms(atoms, code_moments, cross_moments[block] - code_moments[block] @ atoms, first)


def steps_by_mod(signals: Floats, atoms: Floats, sparsity: Sparsity, exact: bool) -> Iterator[Floats]:
    """The method of optimal directions: code all the signals, then fit all the atoms by least squares."""
    while True:
        yield atoms
        code_moments, cross_moments = np.zeros((len(atoms), len(atoms))), np.zeros(atoms.shape)
        add_moments(
            checks.read_only(signals), *encode(signals, atoms, sparsity, exact), code_moments, cross_moments
        )
        # A small ridge towards the old atoms keeps the system definite where the codes do not determine an
        # atom.
        scales = np.sqrt(np.where(code_moments.diagonal() > 0, code_moments.diagonal(), 1))[:, None]
        system = code_moments / scales / scales.T + 1e-9 * np.eye(len(atoms))
        steps = (
            solve(system, (cross_moments - code_moments @ atoms) / scales, assume_a="pos", check_finite=False)
            / scales
        )
        atoms = unit_rows(atoms + steps)[0]
