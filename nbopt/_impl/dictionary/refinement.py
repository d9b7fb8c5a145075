"""Dictionary learning from the selected atoms, which then leave the candidate set."""

import numpy as np
from scipy.linalg import solve

from nbopt._core import checks
from nbopt._core.progress import Advance
from nbopt._impl.dictionary.candidates import unit_rows
from nbopt._impl.dictionary.coding import encode
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._impl.dictionary.refinement_kernels import add_moments, move_atoms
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
    """Online dictionary learning, with moments that forget the codes of the early, poor atoms."""
    atoms, second, cross = atoms.copy(), np.zeros((len(atoms), len(atoms))), np.zeros(atoms.shape)
    unseen = np.empty(0, np.int64)
    for step in range(n_steps):
        if len(unseen) < _BATCH_SIZE:
            unseen = generator.permutation(len(signals))
        rows, unseen = unseen[:_BATCH_SIZE], unseen[_BATCH_SIZE:]
        batch = checks.read_only(signals.take(rows, axis=0))
        memory = (1 - 1 / (step + 1.5)) ** 4
        second *= memory
        cross *= memory
        add_moments(batch, *encode(batch, atoms, sparsity.for_rows(rows), exact), second, cross)
        move_atoms(atoms, second, cross)
        advance(1)
    return atoms


def refine_by_directions(
    signals: Floats, atoms: Floats, sparsity: Sparsity, exact: bool, n_steps: int, advance: Advance
) -> Floats:
    """The method of optimal directions: code all the signals, then fit all the atoms by least squares."""
    for _ in range(n_steps):
        second, cross = np.zeros((len(atoms), len(atoms))), np.zeros(atoms.shape)
        add_moments(checks.read_only(signals), *encode(signals, atoms, sparsity, exact), second, cross)
        # A slight pull towards the old atoms settles those that the codes leave open.
        scales = np.sqrt(np.where(second.diagonal() > 0, second.diagonal(), 1))[:, None]
        system = second / scales / scales.T + 1e-9 * np.eye(len(atoms))
        moves = solve(system, (cross - second @ atoms) / scales, assume_a="pos", check_finite=False) / scales
        atoms = unit_rows(atoms + moves)[0]
        advance(1)
    return atoms
