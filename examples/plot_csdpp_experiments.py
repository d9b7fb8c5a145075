"""
CS-DPP: label noise, basis drift and costs
==========================================

Three questions of Chu, Huang and Lin, with their baselines. Every loss is progressive: each row is predicted
before it is learned. Lower is better.

The data is the Enron e-mails from ``NBOPT_DATA``, with 53 tags. Without it, the stand-in is a table whose 53
labels come from five hidden factors.
"""

# %%
import os
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import orthogonal_mp
from sklearn.preprocessing import normalize

from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from nbopt.io import read_arff

generator, folder = np.random.default_rng(0), Path(os.environ.get("NBOPT_DATA", ""), "multilabel")
if (folder / "enron.xml").exists():
    parts = [read_arff(folder / f"enron-{part}.arff.gz") for part in ("train", "test")]
    title, X, Y = "Enron", sparse.vstack([part.X for part in parts]), np.vstack([part.Y for part in parts])
else:
    title, X = "Stand-in: five factors", generator.standard_normal((1700, 100))
    Y = 1 * (X[:, :5] @ generator.standard_normal((5, 53)) + generator.standard_normal((1700, 53)) > 3)
shuffle = generator.permutation(len(Y))
X, Y = normalize(X)[shuffle], Y[shuffle]
n_labels, n_components = Y.shape[1], 6


# %%
# The baselines regress on a fixed linear code of the labels. Ridge is linear in its targets, so the predicted
# code is that same code of binary relevance's scores.
def plain_scores(Y):
    return OnlineBinaryRelevance().predict_then_learn(X, Y, return_scores=True)[1]


def random_projection(Y):
    code = generator.standard_normal((n_components, n_labels))
    return plain_scores(Y) @ np.linalg.pinv(code) @ code > 0


def compressed_sensing(Y):
    """Code the labels as 0/1 at random, and decode by orthogonal matching pursuit."""
    code = normalize(generator.standard_normal((n_components, n_labels)), axis=0)
    scores = plain_scores(np.column_stack([Y, np.ones(len(Y))]))
    codes = (scores[1:, :-1] + scores[1:, -1:]) / 2 @ code.T  # the first row's is zero
    found = orthogonal_mp(
        code, codes.T, n_nonzero_coefs=min(int(np.ceil(Y.sum(axis=1).mean())), n_components)
    )
    return np.vstack([np.zeros(n_labels), found.T]) > 0.5


def offline_plst(Y):
    """Project on the principal directions of the whole stream, which no online learner knows."""
    code = np.linalg.svd(2 * Y - 1, full_matrices=False).Vh[:n_components]
    return plain_scores(Y) @ code.T @ code > 0


def projection(Y, **options):
    return CSDPP(n_components, random_state=0, **options).predict_then_learn(X, Y)


def relevance(Y, **options):
    return OnlineBinaryRelevance(random_state=0, **options).predict_then_learn(X, Y)


def losses(predictions, cost="hamming", truth=Y):
    return CSDPP(cost=cost).costs(truth, predictions)


dpp = partial(projection, cost="hamming")

# %%
# Is label reduction needed under noise?
# --------------------------------------
# Positive labels are removed at random, and the learners are judged on the stream that they see. The
# projection closes in on binary relevance as the noise grows, but takes no real lead.
noise = {}
for removed in (0, 0.3, 0.5, 0.7):
    seen = Y * (generator.random(Y.shape) >= removed)
    learners = {"binary relevance": relevance, "DPP": dpp, "offline PLST": offline_plst}
    noise[removed] = {name: losses(learner(seen), truth=seen).mean() for name, learner in learners.items()}
noise = pd.DataFrame(noise).T
print(noise.round(4).to_string())
noise.plot(marker="o", title=title, xlabel="share of positive labels removed", ylabel="Hamming loss")
plt.show()

# %%
# Does the drift of the basis matter?
# -----------------------------------
# Correction comes closest to the basis of hindsight. How much the naive variant loses depends on the
# eigensolver: this one turns each direction consistently, and with arbitrary signs it would be at chance.
learners = {
    "naive": partial(dpp, variant="naive"),
    "basis transform": partial(dpp, variant="pbt"),
    "basis correction": dpp,
    "offline PLST": offline_plst,
}
drift = pd.DataFrame({name: losses(learner(Y)) for name, learner in learners.items()}).expanding(20).mean()
drift.plot(ylim=(0, None), title=title, xlabel="rows", ylabel="Hamming loss so far")
plt.show()

# %%
# Does it pay to train for the cost?
# ----------------------------------
# Yes, and more so without the projection.
blind = {
    "random projection": random_projection(Y),
    "compressed sensing": compressed_sensing(Y),
    "offline PLST": offline_plst(Y),
    "DPP": dpp(Y),
    "binary relevance": relevance(Y),
    "binary relevance, expected F": relevance(Y, decoder="expected_f"),
}
table = {}
for cost in ("hamming", "rank", "f1", "accuracy"):
    trained = {"CS-DPP": projection(Y, cost=cost), "binary relevance, weighted": relevance(Y, cost=cost)}
    table[cost] = {name: losses(predictions, cost).mean() for name, predictions in (blind | trained).items()}
table = pd.DataFrame(table)
print(table.round(3).to_string())
table.T.plot.bar(rot=0, title=title, ylabel="loss", figsize=(9, 4.8))
plt.show()
