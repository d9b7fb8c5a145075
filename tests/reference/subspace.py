"""Plain NumPy for low-rank bases: the published algorithm, and problems with known answers."""

import numpy as np


def published_basis(matrices, generator):
    """The two-phase greedy algorithm, with one start for each element."""
    d, m, n = matrices.shape
    Q = np.linalg.qr(matrices.reshape(d, -1).T)[0].T
    found = np.empty((0, d))

    def outside(c):
        frame = np.linalg.qr(found.T)[0]
        return c - frame @ (frame.conj().T @ c)

    def start():
        c = outside(generator.standard_normal(d))
        return c / np.linalg.norm(c)

    def project(u, values, vh):
        c = Q.conj() @ ((u[:, : len(values)] * values) @ vh[: len(values)]).ravel()
        return c / np.linalg.norm(c)

    for _ in range(d):
        c, rank, steady = start(), min(m, n), 0
        for step in range(1, 1001):
            u, sigma, vh = np.linalg.svd((c @ Q).reshape(m, n), full_matrices=False)
            sigma = sigma[sigma > 1e-3]
            shrunk = sigma / np.linalg.norm(sigma) - 0.1 / np.sqrt(len(sigma))
            shrunk = shrunk[shrunk > 0]
            c = project(u, shrunk, vh)
            rank, steady = min(rank, len(shrunk)), 0 if len(shrunk) < rank else steady + 1
            if step % 50 == 0 and np.linalg.norm(outside(c)) < 1e-3:
                c, rank, steady = start(), min(m, n), 0
            if steady == 50:
                break
        for step in range(1, 1001):
            u, sigma, vh = np.linalg.svd((c @ Q).reshape(m, n), full_matrices=False)
            if np.linalg.norm(sigma[rank:]) < 1e-14:
                break
            c = project(u, sigma[:rank], vh)
            if step % 50 == 0 and np.linalg.norm(outside(c)) < 1e-3:
                c = start()
        found = np.vstack([found, c])
    return (found @ Q).reshape(d, m, n)


def planted(ranks, shape=(20, 20), seed=0, field="real"):
    """Return mixtures, and the sources: products of random orthonormal factors."""
    generator = np.random.default_rng(seed)

    def gaussian(*size):
        real = generator.standard_normal(size)
        return real + 1j * generator.standard_normal(size) if field == "complex" else real

    factors = [[np.linalg.qr(gaussian(n, rank))[0] for n in shape] for rank in ranks]
    sources = np.array([left @ right.T for left, right in factors])
    return np.tensordot(gaussian(len(ranks), len(ranks)), sources, 1), sources


def ranks_of(basis, tol=1e-9):
    return sorted(int(np.linalg.matrix_rank(matrix / np.linalg.norm(matrix), tol)) for matrix in basis)


def same_span(a, b):
    def dimension(stack):
        return np.linalg.matrix_rank(stack.reshape(len(stack), -1), rtol=1e-9)

    return dimension(a) == dimension(b) == dimension(np.concatenate([a, b]))


def recovery_error(found, truth):
    """The largest distance from a true element to the nearest found one, whatever their scales."""
    found, truth = (np.reshape(each, (len(each), -1)) for each in (found, truth))
    found, truth = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (found, truth))
    return max(min(np.linalg.norm(t - f * np.vdot(f, t)) for f in found) for t in truth)


def pictures(rank=None):
    """Four of scikit-image's photographs at 128 x 128."""
    from skimage import color, data

    photographs = [data.camera(), data.moon(), data.brick(), 255 * color.rgb2gray(data.astronaut())]
    u, sigma, vh = np.linalg.svd(np.array([each[::4, ::4] for each in photographs], float))
    return (u[..., :rank] * sigma[:, None, :rank]) @ vh[:, :rank]


def clustered_circulant(seed=0):
    """Return what eigh finds for five eigenvalues within 1e-12 of each other, and the true vectors."""
    generator = np.random.default_rng(seed)
    modes = np.exp(2j * np.pi * (np.outer(np.arange(400), np.arange(400)) % 400) / 400) / 20
    values = np.concatenate([2 + 1e-12 * generator.random(5), generator.random(395)])
    return np.linalg.eigh((modes * values) @ modes.conj().T)[1][:, -5:], modes[:, :5]


def laplacian_eigenspace(adjacency, value=4):
    """Eigenvectors of the product of a graph with itself, as matrices."""
    n = len(adjacency)
    factor = np.diag(adjacency.sum(axis=1)) - adjacency
    values, vectors = np.linalg.eigh(np.kron(factor, np.eye(n)) + np.kron(np.eye(n), factor))
    return vectors[:, np.abs(values - value) < 1e-9].T.reshape(-1, n, n)


def graphs():
    """Factors of the 12 x 12 grid, the 12 x 12 torus and the 6-cube, and the products' least rank sums."""
    path = np.eye(12, k=1) + np.eye(12, k=-1)
    cube = np.array([[(i ^ j).bit_count() == 1 for i in range(8)] for j in range(8)], float)
    return {
        "grid": (path, 11),
        "torus": (path + np.eye(12, k=11) + np.eye(12, k=-11), 22),
        "cube": (cube, 15),
    }


def with_noise(array, level, seed=0):
    """Add Gaussian noise of this size, relative to the root mean square."""
    noise = np.random.default_rng(1000 + seed).standard_normal(array.shape)
    return array + level * np.sqrt(np.mean(np.abs(array) ** 2)) * noise


def least_correlation(found, truth):
    """Over the true elements, the least of the best correlation with a found one."""
    rows = [np.reshape(each, (len(each), -1)) for each in (found, truth)]
    return np.abs(np.corrcoef(*rows)[: len(found), len(found) :]).max(axis=0).min()


PHOTOGRAPHS = "astronaut", "brick", "camera", "chelsea", "clock", "coffee", "coins", "grass", "gravel", "moon"


def photographs(names, side=96):
    from skimage import color, data, transform

    resized = [transform.resize(getattr(data, name)(), (side, side)) for name in names]
    return np.array([color.rgb2gray(each) if each.ndim == 3 else each for each in resized])


def planted_sparse(d, n, density, seed=0):
    """Return mixtures, and the sparse rows."""
    generator = np.random.default_rng(seed)
    rows = generator.standard_normal((d, n)) * (generator.random((d, n)).argsort(axis=1) < density * n)
    return generator.standard_normal((d, d)) @ rows, rows
