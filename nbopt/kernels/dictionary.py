"""Sparse coding for nopython code. :mod:`nbopt.dictionary` codes whole tables and selects atoms."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import LAST_TAG, aligned_zeros, padded
from nbopt._impl.dictionary.omp_kernels import (
    best_atom,
    l1_norm,
    new_omp_workspace,
    project_out,
    solve_weights,
    take_atom,
)
from nbopt._numeric.vectors import all_finite, dot
from nbopt._types import BAD_INPUT, DONE, NOT_FINITE, Array, Floats, Indices

__all__ = ["omp"]


class Code(NamedTuple):
    code: Floats
    support: Indices
    status: int


@jit
def omp(signal: Array, atoms: Array, gram: Array, n_nonzero: int, exact: bool = True) -> Code:
    """Code one signal by orthogonal matching pursuit, as :func:`nbopt.dictionary.omp` does.

    It greedily lowers ``|signal - code @ atoms|^2`` over the codes with at most `n_nonzero` nonzero weights.
    It works on the Gram matrix with a growing Cholesky factor, as in Rubinstein, Zibulevsky and Elad's
    Batch-OMP. With n atoms of length d and s steps, it takes about ``n (d + s^2)`` operations.

    Parameters
    ----------
    signal : ndarray of shape (d,)
        The vector to approximate. It may have any real dtype and any stride.
    atoms : ndarray of shape (n, d)
        The dictionary, with an atom in each row. Atoms need not be normalised, and may be zero or dependent.
    gram : ndarray of shape (n, n)
        ``atoms @ atoms.T``, which you compute once for all signals.
    n_nonzero : int
        The most atoms to use.
    exact : bool, default=True
        Whether each step takes the atom that lowers the error most, or else the one that is most correlated
        with the residual.

    Returns
    -------
    code : ndarray of shape (n,)
        The least-squares weights on the support, so that `signal` is about ``code @ atoms``.
    support : ndarray of int
        The atoms in the order taken. There are fewer than `n_nonzero` if no other helps.
    status : int
        0 when done, -1 if the shapes do not match or `n_nonzero` is negative, -2 if an entry that was read
        is not finite. The code is then zero.

    See Also
    --------
    nbopt.dictionary.omp : Code a whole table from Python.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.dictionary import omp
    >>> @numba.njit()
    ... def best_two(signal, atoms, gram):
    ...     return omp(signal, atoms, gram, 2).code
    >>> best_two(np.array([3.0, 1, -4]), np.eye(3), np.eye(3))
    array([ 3.,  0., -4.])
    """
    n, d = atoms.shape
    code, nothing = np.zeros(n), np.empty(0, np.int64)
    if len(signal) != d or gram.shape[0] != n or gram.shape[1] != n or n_nonzero < 0 or n > LAST_TAG:
        return Code(code, nothing, BAD_INPUT)
    max_nonzero, width, size = min(n_nonzero, n, d), padded(n), l1_norm(signal)
    pursuit, products = new_omp_workspace(n, max_nonzero, variable(1)), aligned_zeros(variable(2), width)
    scales = products[1]
    for a in range(n):
        if gram[a, a] != 0:
            scales[a], pursuit.sq_distances[0, a] = 1 / math.sqrt(gram[a, a]), 1.0
        products[0, a] = dot(atoms[a], signal) * scales[a] / (size or 1.0)
    if not (all_finite(products[0]) and size < math.inf):
        return Code(code, nothing, NOT_FINITE)
    count, atom = 0, best_atom(pursuit, products, 0, 1, width, exact)
    while count < max_nonzero and atom >= 0:
        take_atom(pursuit, products, 0, 1, count, atom)
        row = pursuit.directions[count]
        for a in range(n):
            row[a] = gram[atom, a] * scales[a] * scales[atom]
        if not all_finite(row):
            return Code(code, nothing, NOT_FINITE)
        atom = project_out(pursuit, products, 0, width, count, pursuit.directions, count, exact)
        count += 1
    solve_weights(pursuit, 0, count)
    for j in range(count):
        stay_rolled()
        atom = pursuit.support[j]
        code[atom] = pursuit.coordinates[0, j] * size * scales[atom]
    return Code(code, pursuit.support[:count], DONE)
