"""Online PCA in label space, by capped MSG (Arora, Cotter and Srebro, NIPS 2013) or incremental PCA."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._impl.csdpp.product_kernels import (
    TILE_ROWS,
    add_product,
    add_rows,
    axpy,
    clear,
    matvec,
    set_scaled,
    squared_norm,
)
from nbopt._impl.csdpp.secular_kernels import SecularWorkspace, new_secular_workspace, update_eigenpairs
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array, Floats, Indices

# Rounding errors in the rotations add up, so the directions are made orthonormal again this often.
_REORTHOGONALIZE_EVERY = 4096
# These numbers are stored in model files.
BASIS_CORRECTION, BASIS_TRANSFORM, NAIVE = range(3)


class Basis(NamedTuple):
    """M + 1 orthonormal directions, of which all but ``dropped[0]`` form the projection.

    `directions` is padded to a multiple of `TILE_ROWS` rows, with one more row of workspace. `eigenvalues` is
    in descending order. The step of capped MSG at row t is ``base_step / sqrt(t)``, and a `base_step` of 0
    selects incremental PCA.

    Basis correction regresses on all the labels, and does not use `code_weights`. The other variants regress
    on the code, with a row of `code_weights` for each direction, which is zero for the dropped one.
    """

    directions: Floats
    eigenvalues: Floats
    dropped: Indices
    random_stream: Array
    base_step: float
    variant: int
    code_weights: Floats


class PCAWorkspace(NamedTuple):
    """Scratch space. After `update_basis`, the new directions are `rotation` times the old ones."""

    secular: SecularWorkspace
    rotation: Floats
    rotated_directions: Floats
    rotated_weights: Floats
    values: Floats
    z: Floats
    code: Floats
    identity: Indices


@jit.helper
def new_pca_workspace(n: int, width: int, weights_shape: tuple[int, int], identity: Indices) -> PCAWorkspace:
    n_rows = (n + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS
    return PCAWorkspace(
        new_secular_workspace(n + 1),
        np.zeros((n_rows + 1, n + 1)),
        np.empty((n_rows, width)),
        np.empty(weights_shape),
        np.empty(n + 1),
        np.empty(n + 1),
        np.empty(n),
        identity,
    )


@jit.helper
def update_basis(basis: Basis, target: Floats, n_rows: int, fading: float, workspace: PCAWorkspace) -> None:
    """Take the PCA step for row number `n_rows`, counted from 1, and choose the direction to drop.

    The new directions Q and their eigenvalues are the top M + 1 eigenpairs of
    ``Q.T @ diag(eigenvalues) @ Q + step * outer(target, target)``. Capped MSG, as Chu, Huang and Lin (2019)
    use it, then projects the eigenvalues onto the capped simplex and drops direction i with the probability
    ``1 - eigenvalues[i]``. Incremental PCA has a step of 1 and always drops the last.

    With a half-life of ``1 / fading`` rows, incremental PCA fades its eigenvalues at twice that rate, since a
    new direction gets in only once one row outweighs the last eigenvalue. Those of capped MSG stay near 1, so
    its step is kept large enough to turn a direction within a half-life.
    """
    directions, eigenvalues, values, z = basis.directions, basis.eigenvalues, workspace.values, workspace.z
    n = len(eigenvalues)
    set_scaled(1.0, target, directions[n])
    norm = _orthonormalise(directions, n, z, workspace)
    z[n] = norm
    # A target inside the directions' span leaves only rounding error, which must not become a direction.
    size = n + 1 if norm * norm > 1e-20 * squared_norm(target) else n
    sqrt_step, decay = 1.0, 0.25**fading
    if basis.base_step:
        least_step = 3 * fading * len(target) / max(squared_norm(target), 0.1)
        sqrt_step, decay = math.sqrt(max(basis.base_step / math.sqrt(n_rows), least_step)), 1.0
    for i in range(size):
        stay_rolled()
        z[i], values[i] = sqrt_step * z[i], decay * eigenvalues[i] if i < n else 0.0
    update_eigenpairs(values[:size], z, workspace.secular, workspace.rotation)
    for i in range(n):
        stay_rolled()
        eigenvalues[i] = values[i]
    _transform(workspace.rotation, directions, size, workspace.rotated_directions)
    if n_rows % _REORTHOGONALIZE_EVERY == 0:
        for i in range(n):
            stay_rolled()
            _orthonormalise(directions, i, z, workspace)
    if basis.base_step:
        project_onto_capped_simplex(eigenvalues)
        remaining, dropped = uniform(basis.random_stream), n - 1
        while dropped > 0 and eigenvalues[dropped - 1] < 1 and remaining >= 1 - eigenvalues[dropped]:
            remaining -= 1 - eigenvalues[dropped]
            dropped -= 1
        basis.dropped[0] = dropped


@jit.helper
def project(basis: Basis, code: Floats, identity: Indices, out: Floats) -> None:
    """Zero the dropped direction's entry of `code`, and set `out` to ``P.T @ code``."""
    code[basis.dropped[0]] = 0.0
    clear(out)
    add_rows(code, identity, basis.directions, variable(0), out)


@jit.helper
def regress_on_code(
    basis: Basis,
    previous_dropped: int,
    code: Floats,
    target: Floats,
    gain_scale: float,
    gain: Floats,
    workspace: PCAWorkspace,
) -> None:
    """Update the code's weights W for a row whose predicted `code` is in the basis before `update_basis`.

    The principal basis transform of Chu, Huang and Lin (2019) first sets ``W = P_new @ P_old.T @ W``, which
    the naive variant omits. Both then add ``outer(P_new @ target - W @ x, gain_scale * gain)``.
    """
    weights, rotation, target_code = basis.code_weights, workspace.rotation, workspace.code
    n, dropped = len(code), basis.dropped[0]
    for m in range(n):
        if basis.variant == NAIVE or m == dropped:  # naive weights keep their row of the projection
            position = m - (m > dropped)
            for other in range(n):
                stay_rolled()
                rotation[m, other] = m != dropped and other == position + (position >= previous_dropped)
    _transform(rotation, weights, n, workspace.rotated_weights)
    matvec(basis.directions, target, target_code)
    for m in range(n):
        if m != dropped:
            residual = target_code[m]
            for other in range(n):
                stay_rolled()
                residual -= rotation[m, other] * code[other]
            axpy(gain_scale * residual, gain, weights[m])


@jit.helper
def _transform(rotation: Floats, rows: Floats, size: int, scratch: Floats) -> None:
    """Replace the leading rows by ``rotation @ rows[:size]``."""
    clear(scratch)
    add_product(rotation, rows[:size], scratch, variable(0))
    set_scaled(1.0, scratch, rows)


@jit.helper
def _orthonormalise(directions: Floats, n: int, coefficients: Floats, workspace: PCAWorkspace) -> float:
    """Orthonormalise row `n` against the earlier rows, by classical Gram-Schmidt applied twice.

    Write its `coefficients` along them, and return the norm of the residual.
    """
    vector, code = directions[n], workspace.code[:n]
    for second_pass in range(2):
        matvec(directions, vector, code)
        for i in range(n):
            stay_rolled()
            coefficients[i], code[i] = code[i] + (coefficients[i] if second_pass else 0.0), -code[i]
        add_rows(code, workspace.identity, directions, variable(0), vector)
    norm = math.sqrt(squared_norm(vector))
    set_scaled(1 / norm if norm > 0 else 0.0, vector, vector)
    return norm


@jit.helper
def project_onto_capped_simplex(eigenvalues: Floats) -> None:
    """Replace M + 1 descending values by ``clip(values + shift, 0, 1)``, shifted to a sum of M."""
    n, shortfall, shift = len(eigenvalues), 0.0, 0.0
    for count in range(1, n + 1):
        if count > 1 and eigenvalues[n - count] + shift >= 1:
            break
        shortfall += 1 - eigenvalues[n - count]
        shift = (shortfall - 1) / count
    for i in range(n):
        stay_rolled()
        eigenvalues[i] = min(max(eigenvalues[i] + shift, 0.0), 1.0)
