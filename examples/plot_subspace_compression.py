"""
Compression beyond the truncated SVD
====================================

Two hundred synthetic frames show four low-rank patterns that flicker. A truncated SVD stores four full
pictures. A low-rank basis of their span stores a few vectors, at the same error.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from nbopt.subspace import compress

t = np.linspace(0, 1, 96)
patterns = [
    np.outer(np.exp(-60 * (t - 0.3) ** 2), np.exp(-60 * (t - 0.7) ** 2)),
    np.outer(abs(t - 0.7) < 0.15, abs(t - 0.3) < 0.2),
    np.sin(20 * t[:, None] + 12 * t),
    np.cos(7 * t[:, None] - 31 * t),
]
frames = np.tensordot(np.random.default_rng(0).standard_normal((200, 4)), patterns, 1)

packed = compress(frames, 4, random_state=0)
print(f"frames: {frames.size:,} numbers; truncated SVD: {4 * (96 * 96 + 200):,}")
print(f"low-rank basis: {packed.n_stored:,}, with relative error {packed.error:.0e}")

# %%
principal = np.linalg.svd(frames.reshape(200, -1), full_matrices=False)[2][:4].reshape(4, 96, 96)
components = [left @ right for left, right in packed.factors]
figure, axes = plt.subplots(2, 4, figsize=(9, 5), layout="constrained")
for row, name, pictures in zip(axes, ["SVD", "compress"], [principal, components], strict=True):
    for ax, picture in zip(row, pictures, strict=True):
        ax.imshow(picture, cmap="gray")
        ax.set(title=f"{name}: rank {np.linalg.matrix_rank(picture, 1e-9)}", xticks=[], yticks=[])
plt.show()
