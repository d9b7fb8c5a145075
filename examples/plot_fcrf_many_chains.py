"""
Many chains, and joint labels that training never saw
=====================================================

Binary chains take one of a few joint labels at each position, and are seen through noise. The naive recursion
holds a value for every tuple, so its time doubles with each chain. The marked one is linear in the chains.
"""

# %%
import timeit

import matplotlib.pyplot as plt
import numpy as np

from nbopt.fcrf import FactorialCRF

generator = np.random.default_rng(0)


def sample(patterns, n_sequences, new_share=0.0):
    """Sequences of 12 positions. A share of the positions has a tuple drawn at random."""
    y = patterns[generator.integers(len(patterns), size=(n_sequences, 12))]
    y = np.where(generator.random((n_sequences, 12, 1)) < new_share, generator.integers(2, size=y.shape), y)
    return 2 * y - 1 + 0.7 * generator.standard_normal(y.shape), y


def milliseconds(n_chains, recursion):
    X, y = sample(generator.integers(2, size=(8, n_chains)), 4)
    model = FactorialCRF(mode="open", recursion=recursion, c2=1e6, n_jobs=1).fit(X, y)
    return 1e3 * min(timeit.repeat(lambda: model.predict_proba(X), number=1, repeat=7)) / len(X)


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for recursion, counts in {"dense": [4, 6, 8, 10, 12, 14], "marked": [4, 8, 14, 24, 40, 70]}.items():
    left.semilogy(counts, [milliseconds(count, recursion) for count in counts], "o-", label=recursion)
left.set(xlabel="chains", ylabel="marginals of one sequence, ms", title="The open model's two recursions")
left.legend()

# Training sees a few stray tuples. Only the open model can predict those that it does not see.
patterns = generator.integers(2, size=(6, 8))
train, shares = sample(patterns, 40, 0.1), [0, 0.25, 0.5, 0.75, 1]
tests = [sample(patterns, 60, share) for share in shares]
for mode in ("closed", "open"):
    model = FactorialCRF(mode=mode, tol=1e-3).fit(*train)
    right.plot(shares, [100 * model.score(*test) for test in tests], "o-", label=mode)
right.set(
    xlabel="share of random tuples in the test", ylabel="all 8 chains right, %", title="Unseen joint labels"
)
right.legend()
plt.show()
