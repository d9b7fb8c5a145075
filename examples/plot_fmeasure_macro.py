"""
F-measure: macro F1 on e-mail tags
==================================

Macro F1 gives each label an equal say, and a rare label's probability seldom reaches 0.5. The same logistic
regressions are read in three ways, over the labels that have at least so many training positives.

The data is the Enron e-mails from ``NBOPT_DATA``. Without it, the stand-in is scikit-learn's generator of
tagged documents.
"""

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

from nbopt.fmeasure import FMeasureClassifier, decode
from nbopt.io import read_arff

folder = Path(os.environ.get("NBOPT_DATA", ""), "multilabel")
if (folder / "enron.xml").exists():
    train, test = (read_arff(folder / f"enron-{part}.arff.gz") for part in ("train", "test"))
    title, X, Y, X_test, Y_test = "Enron", train.X, train.Y, test.X, test.Y
else:
    X, Y = make_multilabel_classification(1700, 300, n_classes=40, n_labels=3, length=100, random_state=0)
    title, X, Y, X_test, Y_test = "Stand-in: generated documents", X[:1100], Y[:1100], X[1100:], Y[1100:]
X, X_test = normalize(X), normalize(X_test)

# %%
model = FMeasureClassifier(LogisticRegression(C=10), average="macro").fit(X, Y)
p = model.predict_proba(X_test)
predictions = {
    "cut at 0.5": p > 0.5,
    "thresholds": model.predict(X_test),
    "DTA": decode(p, average="macro").labels,
}
by_label = pd.DataFrame(
    {name: f1_score(Y_test, each, average=None, zero_division=0) for name, each in predictions.items()}
)
macro = pd.DataFrame({least: by_label[Y.sum(axis=0) >= least].mean() for least in (0, 5, 10, 20, 50, 100)}).T
print(macro.round(3).to_string())

macro.plot(marker="o", title=title, xlabel="fewest training positives of a label", ylabel="test macro F1")
plt.show()

# %%
# For the mean F1 of the rows, the same probabilities are decoded by row.
for name, labels in {"cut at 0.5": p > 0.5, "DTA": decode(p).labels}.items():
    print(f"{name}: {f1_score(Y_test, labels, average='samples', zero_division=0):.3f}")
