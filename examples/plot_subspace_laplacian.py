"""
Eigenspaces of a graph Laplacian
================================

The Laplacian of a 12 x 12 grid has the eigenvalue 4 eleven times, and an eigensolver returns an arbitrary
basis for it. The low-rank basis consists of products of the two paths' own eigenvectors.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from nbopt.subspace import refine_eigenvectors

edges = np.diff(np.eye(12), axis=0)
path = edges.T @ edges
values, vectors = np.linalg.eigh(np.kron(path, np.eye(12)) + np.kron(np.eye(12), path))
arbitrary = vectors[:, np.isclose(values, 4)]
refined = refine_eigenvectors(arbitrary, (12, 12), random_state=0)

# %%
figure, axes = plt.subplots(2, 6, figsize=(9, 3.4), layout="constrained")
for row, name, columns in zip(axes, ["eigh", "refined"], [arbitrary, refined], strict=True):
    pictures = columns.T.reshape(-1, 12, 12)
    row[0].set_ylabel(f"{name}\nrank sum {np.linalg.matrix_rank(pictures, 1e-9).sum()}")
    for ax, picture in zip(row, pictures[:6], strict=True):
        ax.imshow(picture, cmap="RdBu", vmin=-0.2, vmax=0.2)
        ax.set(xticks=[], yticks=[])
plt.show()
