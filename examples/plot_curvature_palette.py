"""
A palette from a quarter of a million pixels
============================================

Sixteen of a picture's own pixels stand for all of them. Under quotas, each quarter of the range of
brightness gives four.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.metrics import pairwise_distances_argmin

from nbopt import curvature, objectives

picture = data.astronaut() / 255
pixels = picture.reshape(-1, 3)
summary, brightness = objectives.exemplars(pixels), (3.999 * pixels.mean(axis=1)).astype(int)
choices = {
    "Random": np.random.default_rng(0).choice(len(pixels), 16),
    "Exemplars": curvature.maximize(summary, 16).selected,
    "Four of each brightness": curvature.maximize(summary, groups=brightness, group_limits=4).selected,
}

figure, axes = plt.subplots(1, 3, figsize=(9, 3.6), layout="constrained")
for ax, (title, chosen) in zip(axes, choices.items(), strict=True):
    painted = pixels[chosen][pairwise_distances_argmin(pixels, pixels[chosen])]
    ax.imshow(painted.reshape(picture.shape))
    ax.set_title(f"{title}\nmean squared distance {((painted - pixels) ** 2).sum(axis=1).mean():.4f}")
    ax.set_axis_off()
plt.show()
