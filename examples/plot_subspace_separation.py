"""
Separating mixed pictures
=========================

Four photographs from scikit-image are cut to rank 15 and mixed with unknown weights. Their low rank is
enough to separate them: exactly from exact mixtures, and closely from mixtures rounded to 8 bits.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skimage import color, data

from nbopt.subspace import separate

photographs = [data.camera(), data.moon(), data.brick(), 255 * color.rgb2gray(data.astronaut())]
u, sigma, vh = np.linalg.svd(np.array([each[::4, ::4] for each in photographs], float))
sources = (u[..., :15] * sigma[:, None, :15]) @ vh[:, :15]
mixtures = np.tensordot(np.random.default_rng(0).dirichlet([2] * 4, 4), sources, 1)

rows = {
    "mixtures": mixtures,
    "separated": separate(mixtures, random_state=0).sources,
    "from 8 bits": separate(mixtures.round(), ranks=15, random_state=0).sources,
}

# %%
figure, axes = plt.subplots(3, 4, figsize=(8, 6), layout="constrained")
for row, (name, pictures) in zip(axes, rows.items(), strict=True):
    row[0].set_ylabel(name)
    for ax, picture in zip(row, pictures, strict=True):
        ax.imshow(picture, cmap="gray")
        ax.set(xticks=[], yticks=[])
plt.show()
