"""
Eigenvectors of a near-multiple eigenvalue
==========================================

Five eigenvalues of a circulant lie within 1e-12 of each other, so an eigensolver mixes their vectors.
The true ones are Fourier modes, which have rank one when reshaped, and that singles them out.
It would not for two frequencies that differ by a multiple of 20: they share a factor in a 20 x 20
reshape, so their mixtures have rank one too.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from nbopt.subspace import refine_eigenvectors

rng, n = np.random.default_rng(0), 400
modes = np.exp(2j * np.pi * (np.outer(np.arange(n), 7 * np.arange(n)) % n) / n) / np.sqrt(n)
values = np.concatenate([2 + 1e-12 * rng.random(5), rng.random(n - 5)])
mixed = np.linalg.eigh((modes * values) @ modes.conj().T)[1][:, -5:]
refined = refine_eigenvectors(mixed, (20, 20), random_state=0)


# %%
def errors(vectors):
    return [min(np.linalg.norm(mode - v * np.vdot(v, mode)) for v in vectors.T) for mode in modes.T[:5]]


figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.semilogy(errors(mixed), "o", label="eigh")
ax.semilogy(errors(refined), "s", label="refine_eigenvectors")
ax.set(xlabel="eigenvector", ylabel="error", xticks=range(5))
ax.legend()
plt.show()
