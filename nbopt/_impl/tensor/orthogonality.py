"""Building orthogonal and unitary tensors as arrays, and testing an array for orthogonality."""

import math

import numpy as np

from nbopt._impl.tensor import shapes
from nbopt._impl.tensor.bounds import gram_matrices, symmetrise
from nbopt._numeric.fields import scale_rows
from nbopt._types import Array

# Beyond this side of the Gram matrix, the defining identity is tried on random vectors.
MAX_GRAM_SIDE = 2048
N_PROBES = 16


def build_orthogonal(
    lengths: tuple[int, ...], dtype: np.dtype, generator: np.random.Generator | None
) -> Array:
    """Build a tensor of an admissible shape. With a `generator`, each mode gets a random rotation."""
    *inputs, n = sorted(length for length in lengths if length > 1) or [1]
    table = shapes.build(tuple(inputs), n)
    X = np.zeros((*inputs, n), dtype)
    np.put_along_axis(X, table.target[..., None], table.sign[..., None], -1)
    if generator is not None:
        X = X[..., : table.target.max() + 1]
        for length in [*inputs, n]:  # each product moves its mode to the back
            gaussian = generator.standard_normal((length, len(X) * dtype.itemsize // 8)).view(dtype)
            q, r = np.linalg.qr(gaussian)
            X = np.tensordot(X, q * np.sign(r.diagonal()), (0, 1))
    ascending = np.argsort(lengths, kind="stable")
    return np.ascontiguousarray(X.reshape(sorted(lengths)).transpose(np.argsort(ascending)))


def is_multiple_of_orthogonal(X: Array, given: Array, tol: float) -> bool:
    """`X` is `given` in floating point. Real integers are compared exactly."""
    lengths = sorted(n for n in X.shape if n > 1) or [1]
    order = np.argsort(X.shape, kind="stable")
    side, is_real = math.prod(lengths[:-1]), X.dtype.kind == "f"
    if not X.any() or (not is_real and side > lengths[-1]):
        return False
    X = scale_rows(X.reshape(1, -1))[0].reshape(X.shape).transpose(order).reshape(lengths)
    mean_square = float(np.vdot(X, X).real) / side
    if is_real and given.dtype.kind in "biu":
        return _passes_in_integers(given.transpose(order).reshape(lengths))
    if side > MAX_GRAM_SIDE:
        generator = np.random.default_rng(0)
        for _ in range(N_PROBES):
            image = X
            for n in lengths[:-1]:
                probe = generator.standard_normal(n if is_real else 2 * n).view(X.dtype)
                image = np.tensordot(probe / np.linalg.norm(probe), image, 1)
            if abs(np.vdot(image, image).real - mean_square) > tol * mean_square:
                return False
        return True
    gram = gram_matrices(X[None], tuple(range(X.ndim - 1)))
    if is_real:
        gram = symmetrise(gram, lengths[:-1]) / 2 ** (X.ndim - 1)
    return bool(np.abs(gram[0] / mean_square - np.eye(side)).max() <= tol)


def _passes_in_integers(X: Array) -> bool:
    *lengths, longest = X.shape
    side, peak = math.prod(lengths), max(int(X.max()), -int(X.min()))
    if side <= MAX_GRAM_SIDE and peak**2 * longest * 2 ** len(lengths) < 2**53:  # so floats are exact
        gram = symmetrise(gram_matrices(X[None].astype(float), tuple(range(len(lengths)))), lengths)[0]
        return np.array_equal(gram, gram[0, 0] * np.eye(side))
    # Orthogonality is a polynomial identity in the vectors. By the Schwartz-Zippel lemma, a tensor that
    # violates it almost surely does so at a random point with 62-bit entries.
    where = np.nonzero(X)
    terms = X[where].astype(object) * 1
    total, generator = sum(terms * terms), np.random.default_rng(0)
    for n, index in zip(lengths, where, strict=False):
        probe = generator.integers(2**62, size=n).astype(object)
        terms, total = terms * probe[index], total * sum(probe * probe)
    image = np.zeros(longest, object)
    np.add.at(image, where[-1], terms)
    return sum(image * image) * side == total
