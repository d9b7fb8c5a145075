"""
Handwriting accuracy by order
=============================

Letters are read from their pixels alone, and the patterns supply the spelling. The data is Kassel's
handwritten words as Taskar prepared them, from ``NBOPT_DATA``. Without it, the stand-in is 55 random numbers,
written with scikit-learn's digits under noise.

Training and test sets share their 55 words, so a high order learns that lexicon. Open text gains far less.
"""

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from nbopt.hocrf import CRF

path = Path(os.environ.get("NBOPT_DATA", ""), "sequences", "ocr_letters.npz")
if path.exists():
    with np.load(path) as file:
        cuts, folds, title = file["lengths"].cumsum(dtype=int)[:-1], file["folds"], "Handwritten words"
        X, y = np.split(file["pixels"], cuts), np.split(file["labels"], cuts)
else:
    generator, (images, digits) = np.random.default_rng(0), load_digits(return_X_y=True)
    y = generator.integers(10, size=(55, 7))[generator.integers(55, size=3000)]
    chosen = np.array([generator.choice(np.flatnonzero(digits == digit), y.shape) for digit in range(10)])
    X = images[np.choose(y, chosen)] / 16 + 0.7 * generator.standard_normal((*y.shape, 64))
    folds, title = np.arange(len(y)) % 10, "Stand-in: numbers in noisy digits"

train, test = (
    [[part[i] for i in np.flatnonzero(which)] for part in (X, y)] for which in (folds == 0, folds > 0)
)

# %%
# Train on one fold and test on the other nine.
orders = range(1, 6)
models = [CRF(order, c2=0.5, tol=1e-3).fit(*train) for order in orders]
accuracy = [100 * model.score(*test) for model in models]

figure, axes = plt.subplots(layout="constrained")
axes.plot(orders, accuracy, "o-")
for order, value, model in zip(orders, accuracy, models, strict=True):
    axes.annotate(f"{len(model.patterns_):,} patterns", (order, value), (6, -12), textcoords="offset points")
axes.set(title=title, xlabel="order", ylabel="letters right, %", xticks=orders, xlim=(0.8, 6.2))
axes.margins(y=0.1)
plt.show()
