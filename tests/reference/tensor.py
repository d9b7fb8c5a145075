"""Plain NumPy for spectral norms: one start at a time, and tensors whose norms are known."""

import math
from itertools import pairwise, permutations, product

import numpy as np


def contract(X, vectors, skip=None):
    for mode in reversed(range(X.ndim)):
        if mode != skip:
            X = np.tensordot(X, np.conj(vectors[mode]), (mode, 0))
    return X


def hopm(X, vectors, n_sweeps):
    vectors = [vector / np.linalg.norm(vector) for vector in vectors]
    for _, mode in product(range(n_sweeps), range(X.ndim)):
        image = contract(X, vectors, mode)
        vectors[mode] = image / np.linalg.norm(image)
    return np.linalg.norm(image), vectors


def gaussian(generator, shape, field="real"):
    real = generator.standard_normal(shape)
    return real + 1j * generator.standard_normal(shape) if field == "complex" else real


def rotated(X, generator, field):
    for n in X.shape:
        X = np.tensordot(X, np.linalg.qr(gaussian(generator, (n, n), field))[0], (0, 0))
    return X


def dicke(n, k):
    return (np.indices((2,) * n).sum(axis=0) == k) / math.sqrt(math.comb(n, k))


def determinant(n):
    X = np.zeros((n,) * n)
    for order in permutations(range(n)):
        X[order] = round(np.linalg.det(np.eye(n)[list(order)]))
    return X


def algebra(n):
    def star(a):
        return np.concatenate([a[:1], -a[1:]])

    def times(x, y):
        if len(x) == 1:
            return x * y
        (a, b), (c, d) = np.split(x, 2), np.split(y, 2)
        return np.concatenate([times(a, c) - times(star(d), b), times(d, a) + times(b, star(c))])

    return np.array([[times(x, y) for y in np.eye(n)] for x in np.eye(n)])


def known_norms():
    """Yield a name, a tensor, a field and the norm in that field."""
    ghz = np.einsum("ij,jk->ijk", np.eye(2), np.eye(2)) / math.sqrt(2)
    for field in ("real", "complex"):
        yield "GHZ", ghz, field, 0.5**0.5
        for n, k in [(3, 1), (4, 2), (6, 2), (8, 3)]:
            norm = math.sqrt(math.comb(n, k) * (k / n) ** k * (1 - k / n) ** (n - k))
            yield f"Dicke({n},{k})", dicke(n, k), field, norm
        for n in (3, 4, 5):
            yield f"determinant {n}", determinant(n), field, 1
            yield f"permanent {n}", abs(determinant(n)), field, math.factorial(n) / n ** (n / 2)
        for n in (2, 3):
            X = np.einsum("ja,bc,di->ijabcd", *[np.eye(n)] * 3).reshape((n * n,) * 3)
            yield f"matrix product {n}", X, field, 1
        for n in (2, 4, 8):
            yield f"algebra {n}", algebra(n), field, 1 if field == "real" else 2**0.5
    yield "quaternion corner", algebra(4)[:3, :3, :3], "real", 1


def graph_state(n, edges):
    """Qubits in the state |+>, after a controlled Z on each edge."""
    bits = np.indices((2,) * n, sparse=True)
    return np.broadcast_to((-1.0) ** sum(bits[i] * bits[j] for i, j in edges), (2,) * n) / 2 ** (n / 2)


def cluster_state(order):
    """A chain through the qubits in this order. Its norm is 2 ** -(n // 2 / 2), in either field."""
    return graph_state(len(order), pairwise(order))
