"""
Denoising and inpainting a picture
==================================

Every 8 x 8 patch is coded by a few atoms, and the overlapping patches are averaged. Noise is what a code
leaves out when it stops at the noise's own energy. Missing pixels are what a code fills in when it is fitted
to the others alone.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.feature_extraction.image import reconstruct_from_patches_2d

from nbopt.dictionary import omp, patch_candidates

clean, generator = data.camera()[64:320, 128:384].astype(float), np.random.default_rng(0)


def patches_of(picture):
    return np.lib.stride_tricks.sliding_window_view(picture, (8, 8)).reshape(-1, 64)


def restored(picture, atoms, sigma):
    """Pixels that are NaN are missing. Each patch may keep the noise of the pixels that it has."""
    patches = patches_of(picture)
    seen, means = ~np.isnan(patches), np.nanmean(patches, axis=1, keepdims=True)
    allowed = seen.sum(axis=1) * (1.15 * sigma) ** 2
    codes = omp(
        patches - means, atoms, max_error=allowed, mask=None if seen.all() else seen, sparse_output=True
    )
    return reconstruct_from_patches_2d((codes @ atoms + means).reshape(-1, 8, 8), picture.shape)


# %%
# Wavelets help with edges in noise. They are poor at filling holes, since a small one can miss nearly every
# observed pixel, so inpainting takes the cosines alone.
noisy = clean + 25 * generator.standard_normal(clean.shape)
holed = np.where(generator.random(clean.shape) < 0.5, clean, np.nan)
pictures = {
    "Noise of sigma 25": noisy,
    "Denoised": restored(noisy, patch_candidates(8), 25),
    "Half of the pixels": np.nan_to_num(holed),
    "Inpainted": restored(holed, patch_candidates(8, bases="dct"), 5),
}

figure, axes = plt.subplots(2, 2, figsize=(7, 7.4), layout="constrained")
for ax, (title, picture) in zip(axes.flat, pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
    ax.set_title(f"{title}: {10 * np.log10(255**2 / np.mean((picture - clean) ** 2)):.1f} dB")
    ax.set_axis_off()
plt.show()
