"""Dictionary learning from the selected atoms, which then leave the candidate set."""

import numpy as np
from scipy.linalg import solve

from nbopt._core import checks
from nbopt._core.progress import Advance
from nbopt._impl.dictionary.candidates import unit_rows
from nbopt._impl.dictionary.coding import encode
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._impl.dictionary.refinement_kernels import add_moments, update_atoms
from nbopt._types import Floats

DEFAULT_STEPS = {"minibatch": 200, "mod": 10}
_BATCH_SIZE = 512


def refine_by_batches(
    signals: Floats,
    atoms: Floats,
    sparsity: Sparsity,
    exact: bool,
    n_steps: int,
    generator: np.random.Generator,
    advance: Advance,
) -> Floats:
    """The online dictionary learning of Mairal and others, on random batches.

    The moments decay, so that codes from the early, poor atoms are forgotten.
    """
    atoms, code_moments, cross_moments = (
        atoms.copy(),
        np.zeros((len(atoms), len(atoms))),
        np.zeros(atoms.shape),
    )
    unseen = np.empty(0, np.int64)
    for step in range(n_steps):
        if len(unseen) < _BATCH_SIZE:
            unseen = generator.permutation(len(signals))
        rows, unseen = unseen[:_BATCH_SIZE], unseen[_BATCH_SIZE:]
        batch = checks.read_only(signals.take(rows, axis=0))
        forgetting_factor = (1 - 1 / (step + 1.5)) ** 4
        code_moments *= forgetting_factor
        cross_moments *= forgetting_factor
        add_moments(batch, *encode(batch, atoms, sparsity.for_rows(rows), exact), code_moments, cross_moments)
        update_atoms(atoms, code_moments, cross_moments)
        advance(1)
    return atoms


def refine_by_mod(
    signals: Floats, atoms: Floats, sparsity: Sparsity, exact: bool, n_steps: int, advance: Advance
) -> Floats:
    """The method of optimal directions: code all the signals, then fit all the atoms by least squares."""
    for _ in range(n_steps):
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
        advance(1)
    return atoms
