"""Online principal directions in label space, by capped MSG or incremental PCA."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._impl.csdpp.product_kernels import (
    STRIP,
    add_multiple,
    add_product,
    add_rows,
    clear,
    project,
    set_scaled,
    squared_length,
)
from nbopt._impl.csdpp.secular_kernels import Secular, new_secular, update_eigenpairs
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array, Floats, Indices

# Rounding errors in the rotations add up, so the directions are made orthonormal again this often.
_RENEW_EVERY = 4096
# These numbers are stored in model files.
CORRECTION, TRANSFORM, NAIVE = range(3)


class Basis(NamedTuple):
    """M + 1 orthonormal directions, of which all but ``dropped[0]`` form the projection.

    `directions` has spare rows, up to whole strips and one more, and `spectrum` their falling eigenvalues.
    `rate` over the root of the row count is the step of capped MSG, and 0 means incremental PCA.

    Basis correction regresses on all labels, and needs nothing here. The other variants regress on the code,
    with a row of `code_weights` for each direction, which is zero for the dropped one.
    """

    directions: Floats
    spectrum: Floats
    dropped: Indices
    stream: Array
    rate: float
    variant: int
    code_weights: Floats


class BasisSpace(NamedTuple):
    """Scratch space. After a move, the new directions are `rotation` times the old ones."""

    secular: Secular
    rotation: Floats
    moved_directions: Floats
    moved_weights: Floats
    values: Floats
    pull: Floats
    code: Floats
    ordinals: Indices


@jit.helper
def new_basis_space(n: int, width: int, weights_shape: tuple[int, int], ordinals: Indices) -> BasisSpace:
    n_rows = (n + STRIP - 1) // STRIP * STRIP
    return BasisSpace(
        new_secular(n + 1),
        np.zeros((n_rows + 1, n + 1)),
        np.empty((n_rows, width)),
        np.empty(weights_shape),
        np.empty(n + 1),
        np.empty(n + 1),
        np.empty(n),
        ordinals,
    )


@jit.helper
def move(basis: Basis, target: Floats, n_rows: int, space: BasisSpace) -> None:
    """Step towards the target of row number `n_rows`, counted from 1, and choose the direction to drop."""
    directions, spectrum, values, pull = basis.directions, basis.spectrum, space.values, space.pull
    n = len(spectrum)
    set_scaled(1.0, target, directions[n])
    length = _orthonormalise(directions, n, pull, space)
    pull[n] = length
    # A target inside the directions' span leaves only rounding error, which must not become a direction.
    size = n + 1 if length * length > 1e-20 * squared_length(target) else n
    root = math.sqrt(basis.rate / math.sqrt(n_rows)) if basis.rate else 1.0
    for i in range(size):
        stay_rolled()
        pull[i], values[i] = root * pull[i], spectrum[i] if i < n else 0.0
    update_eigenpairs(values[:size], pull, space.secular, space.rotation)
    for i in range(n):
        stay_rolled()
        spectrum[i] = values[i]
    _transform(space.rotation, directions, size, space.moved_directions)
    if n_rows % _RENEW_EVERY == 0:
        for i in range(n):
            stay_rolled()
            _orthonormalise(directions, i, pull, space)
    if basis.rate:
        cap(spectrum)
        left, dropped = uniform(basis.stream), n - 1
        while dropped > 0 and spectrum[dropped - 1] < 1 and left >= 1 - spectrum[dropped]:
            left -= 1 - spectrum[dropped]
            dropped -= 1
        basis.dropped[0] = dropped


@jit.helper
def regress_on_code(
    basis: Basis,
    dropped_before: int,
    code: Floats,
    target: Floats,
    shrink: float,
    gain: Floats,
    space: BasisSpace,
) -> None:
    """Carry the weights through the last move, and learn the row whose `code` is in the old basis."""
    weights, rotation, wanted = basis.code_weights, space.rotation, space.code
    n, dropped = len(code), basis.dropped[0]
    for m in range(n):
        if basis.variant == NAIVE or m == dropped:  # naive weights keep their places in the projection
            place = m - (m > dropped)
            for other in range(n):
                stay_rolled()
                rotation[m, other] = m != dropped and other == place + (place >= dropped_before)
    _transform(rotation, weights, n, space.moved_weights)
    project(basis.directions, target, wanted)
    for m in range(n):
        if m != dropped:
            residual = wanted[m]
            for other in range(n):
                stay_rolled()
                residual -= rotation[m, other] * code[other]
            add_multiple(shrink * residual, gain, weights[m])


@jit.helper
def _transform(rotation: Floats, rows: Floats, size: int, scratch: Floats) -> None:
    """Replace the first rows by combinations of the first `size`."""
    clear(scratch)
    add_product(rotation, rows[:size], scratch, variable(0))
    set_scaled(1.0, scratch, rows)


@jit.helper
def _orthonormalise(directions: Floats, n: int, along: Floats, space: BasisSpace) -> float:
    """Make row `n` orthonormal to the earlier ones. Gives its parts `along` them, and the rest's length."""
    vector, code = directions[n], space.code[:n]
    for again in range(2):
        project(directions, vector, code)
        for i in range(n):
            stay_rolled()
            along[i], code[i] = code[i] + (along[i] if again else 0.0), -code[i]
        add_rows(code, space.ordinals, directions, variable(0), vector)
    length = math.sqrt(squared_length(vector))
    set_scaled(1 / length if length > 0 else 0.0, vector, vector)
    return length


@jit.helper
def cap(spectrum: Floats) -> None:
    """Shift M + 1 falling values, and clip them to [0, 1], so that they sum to M."""
    n, shortfall, shift = len(spectrum), 0.0, 0.0
    for count in range(1, n + 1):
        if count > 1 and spectrum[n - count] + shift >= 1:
            break
        shortfall += 1 - spectrum[n - count]
        shift = (shortfall - 1) / count
    for i in range(n):
        stay_rolled()
        spectrum[i] = min(max(spectrum[i] + shift, 0.0), 1.0)
