"""
How well can one rank-one term fit?
===================================

The ratio of the spectral to the Frobenius norm has a lower bound that depends only on the shape.
Random tensors stay within a modest factor of it, and orthogonal tensors attain it.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from nbopt.tensor import admissible, orthogonal_tensor, ratio_lower_bound, spectral_norm

rng = np.random.default_rng(0)
panels = {
    "size n, at order 3": {n: (n, n, n) for n in (2, 3, 4, 6, 8, 12, 16, 24)},
    "order, at size 2": {order: (2,) * order for order in range(3, 12)},
}

# %%
# Each shape's twenty Gaussian tensors are one batch.
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, (name, shapes) in zip(axes, panels.items(), strict=True):
    batches = [rng.standard_normal((20, *shape)) for shape in shapes.values()]
    ratios = [spectral_norm(X, batch_ndim=1, bound=False, random_state=0).ratio for X in batches]
    ax.fill_between(list(shapes), np.min(ratios, axis=1), np.max(ratios, axis=1), alpha=0.2)
    ax.plot(list(shapes), np.mean(ratios, axis=1), "o-", label="Gaussian: mean and range")
    ax.plot(list(shapes), [ratio_lower_bound(shape) for shape in shapes.values()], "k--", label="lower bound")
    extremal = {x: orthogonal_tensor(shape) for x, shape in shapes.items() if admissible(shape).answer}
    attained = [spectral_norm(X, bound=False, random_state=0).ratio for X in extremal.values()]
    ax.plot(list(extremal), attained, "s", label="orthogonal tensor")
    ax.set(xlabel=name, yscale="log")
axes[0].set_ylabel("spectral norm / Frobenius norm")
axes[0].legend()
plt.show()

# %%
# Most cubes hold no orthogonal tensor.
for n in (3, 8, 16):
    print(n, admissible((n, n, n)))
