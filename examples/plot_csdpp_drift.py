"""
Online labels: hashed text that drifts
======================================

Texts are hashed into a million columns, and each is tagged before its true tags are learned. Halfway through,
the tags change their meaning. A short half-life recovers soonest, and a long one is best until then.

The texts are generated: each tag has its own words, which are mixed with common ones.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from nbopt.csdpp import OnlineBinaryRelevance

generator = np.random.default_rng(0)
n_texts, n_tags = 12_000, 20
Y = np.zeros((n_texts, n_tags), int)
texts = []
for row in Y:
    tags = generator.choice(n_tags, 1 + generator.poisson(1))
    row[tags] = 1
    topical = [f"topic{tag}word{generator.integers(60)}" for tag in generator.choice(tags, 12)]
    texts.append(" ".join([*topical, *(f"common{rank}" for rank in generator.zipf(1.3, 30))]))
Y[n_texts // 2 :] = Y[n_texts // 2 :, generator.permutation(n_tags)]
X = HashingVectorizer(binary=True).transform(texts)

# %%
f1 = {}
for half_life in (None, 1000, 250):
    model = OnlineBinaryRelevance(cost="f1", decoder="expected_f", half_life=half_life)
    f1[f"half_life={half_life}"] = 1 - model.costs(Y, model.predict_then_learn(X, Y))
print(f"{X.shape[1]:,} columns, by the {model.solver_} solver")

pd.DataFrame(f1).rolling(300).mean().plot(xlabel="texts", ylabel="F1 of the last 300")
plt.show()
