"""Constructions of orthogonal tensors, as multiplication tables of signed basis vectors."""

from functools import cache, reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from nbopt._types import Array, Indices


class MultiplicationTable(NamedTuple):
    """The tensor with ``X[i, ..., j, target[i, ..., j]] = sign[i, ..., j]``.

    With one axis it is a signed permutation matrix.
    """

    target: Indices
    sign: Array

    def part(self, where: int | tuple[slice, ...]) -> "MultiplicationTable":
        return MultiplicationTable(self.target[where], self.sign[where])

    def transposed(self, axes: tuple[int, ...] | Indices = (1, 0)) -> "MultiplicationTable":
        return MultiplicationTable(self.target.transpose(axes), self.sign.transpose(axes))


def tall(*lengths: int) -> MultiplicationTable:
    """A reshaped identity matrix: every product is a new basis vector."""
    return MultiplicationTable(np.arange(np.prod(lengths, dtype=int)).reshape(lengths), np.ones(lengths, int))


@cache
def algebra(n: int) -> MultiplicationTable:
    """The reals, complex numbers, quaternions or octonions, by (a, b)(c, d) = (ac - d*b, da + bc*)."""
    sign = np.ones((1, 1), int)
    while len(sign) < n:
        conjugate = np.where(np.arange(len(sign)) == 0, 1, -1)
        sign = np.block([[sign, sign.T], [sign * conjugate, -sign.T * conjugate]])
    return MultiplicationTable(np.arange(n)[:, None] ^ np.arange(n), sign)


def radon_number(n: int) -> int:
    """The Hurwitz-Radon number ``8 a + 2**b``, where n is an odd multiple of ``2**(4 a + b)`` and b < 4.

    It is the largest number of n by n matrices whose unit combinations are all orthogonal.
    """
    a, b = divmod((n & -n).bit_length() - 1, 4)
    return 8 * a + 2**b


def hurwitz_radon(n: int) -> MultiplicationTable:
    """The table of shape (radon_number(n), n): the identity, and anticommuting skew matrices."""
    power = n & -n
    matrices = [_kron(matrix, tall(n // power)) for matrix in [tall(power), *_skew_family(power)]]
    return MultiplicationTable(*map(np.stack, zip(*matrices, strict=True)))


def _skew_family(n: int) -> list[MultiplicationTable]:
    if n <= 8:
        return [algebra(n).part(row) for row in range(1, n)]
    reflection, rotation = (
        MultiplicationTable(np.array(index), np.array([1, -1])) for index in ([0, 1], [1, 0])
    )
    sixteen = [_kron(reflection, matrix) for matrix in _skew_family(8)] + [_kron(rotation, tall(8))]
    volume = reduce(compose, sixteen)
    return [_kron(matrix, tall(n // 16)) for matrix in sixteen] + [
        _kron(volume, matrix) for matrix in _skew_family(n // 16)
    ]


def _kron(a: MultiplicationTable, b: MultiplicationTable) -> MultiplicationTable:
    return MultiplicationTable(
        (a.target[:, None] * len(b.target) + b.target).ravel(), np.kron(a.sign, b.sign)
    )


@cache
def signed_xor(rows: int, columns: int) -> MultiplicationTable:
    """Signs for the table of ``i ^ j``, by elimination over GF(2).

    They exist for at most 9 rows, and for 10 by 10. An equation is an integer: its lowest bit is the
    right-hand side, and the others say which signs it holds.
    """
    pivots: dict[int, int] = {}
    for (i, other_i), j in product(combinations(range(rows), 2), range(columns)):
        if j < (other_j := i ^ other_i ^ j) < columns:
            equation = 1 + sum(2 << (a * columns + b) for a in (i, other_i) for b in (j, other_j))
            while equation.bit_length() in pivots:
                equation ^= pivots[equation.bit_length()]
            if equation:
                pivots[equation.bit_length()] = equation
    solution = 1
    for length, equation in sorted(pivots.items()):
        solution |= (equation & solution).bit_count() % 2 << (length - 1)
    sign = np.array([-1 if solution >> (k + 1) & 1 else 1 for k in range(rows * columns)])
    return MultiplicationTable(np.arange(rows)[:, None] ^ np.arange(columns), sign.reshape(rows, columns))


def direct_sum(a: MultiplicationTable, b: MultiplicationTable) -> MultiplicationTable:
    """Put the columns of two tables side by side, with their products in orthogonal spaces."""
    return MultiplicationTable(
        np.hstack([a.target, b.target + a.target.max() + 1]), np.hstack([a.sign, b.sign])
    )


def compose(inner: MultiplicationTable, outer: MultiplicationTable) -> MultiplicationTable:
    """Contract the last mode of `inner` with the first of `outer`."""
    sign = inner.sign.reshape(inner.sign.shape + (1,) * (outer.sign.ndim - 1))
    return MultiplicationTable(outer.target[inner.target], sign * outer.sign[inner.target])
