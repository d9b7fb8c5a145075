"""
Separating mixed pictures
=========================

Four photographs from scikit-image are mixed with unknown weights, and separated with no option to set. Cut
to rank 15, as in the paper, they come back exactly. Whole photographs come back closely, even from 8 bits.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skimage import color, data

from nbopt.subspace import separate

photographs = [data.camera(), data.moon(), data.brick(), 255 * color.rgb2gray(data.astronaut())]
whole = np.array([each[::4, ::4] for each in photographs], float)
u, sigma, vh = np.linalg.svd(whole)
truncated = (u[..., :15] * sigma[:, None, :15]) @ vh[:, :15]
weights = np.random.default_rng(0).dirichlet([2] * 4, 4)
mixtures = np.tensordot(weights, whole, 1).round()

rows = {
    "mixtures": mixtures,
    "separated": separate(mixtures, random_state=0).sources,
    "at rank 15": separate(np.tensordot(weights, truncated, 1), random_state=0).sources,
}

# %%
figure, axes = plt.subplots(3, 4, figsize=(8, 6), layout="constrained")
for row, (name, pictures) in zip(axes, rows.items(), strict=True):
    row[0].set_ylabel(name)
    for ax, picture in zip(row, pictures, strict=True):
        ax.imshow(picture, cmap="gray")
        ax.set(xticks=[], yticks=[])
plt.show()
