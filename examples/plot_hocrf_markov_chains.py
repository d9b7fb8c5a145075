"""
Labelling a high-order Markov chain
===================================

Each label here depends on the three before it, and is seen through noise. A CRF gains with every order up to
the true one, and little after it. Few label strings occur, so the high orders stay cheap.
"""

# %%
# After any three labels, one of two others follows, and one of those is much the likelier.
import matplotlib.pyplot as plt
import numpy as np

from nbopt.hocrf import CRF

generator = np.random.default_rng(0)
N_LABELS, TRUE_ORDER, LENGTH = 5, 3, 30
successors = generator.integers(N_LABELS, size=(N_LABELS,) * TRUE_ORDER + (2,))


def sample(n_sequences, noise):
    y = generator.integers(N_LABELS, size=(n_sequences, LENGTH))
    for t in range(TRUE_ORDER, LENGTH):
        y[:, t] = successors[(*y[:, t - TRUE_ORDER : t].T, (generator.random(n_sequences) < 0.1).astype(int))]
    return np.eye(N_LABELS)[y] + noise * generator.standard_normal((*y.shape, N_LABELS)), y


# %%
# Order 0 labels each position by itself.
orders = range(5)
figure, axes = plt.subplots(layout="constrained")
for noise in (0.4, 0.6, 0.8):
    train, test = sample(300, noise), sample(300, noise)
    accuracy = [100 * CRF(order, tol=1e-3).fit(*train).score(*test) for order in orders]
    axes.plot(orders, accuracy, "o-", label=f"noise {noise}")
axes.axvline(TRUE_ORDER, color="grey", linestyle=":", label="true order")
axes.set(xlabel="order of the CRF", ylabel="test accuracy, %", xticks=orders)
axes.legend()
plt.show()
