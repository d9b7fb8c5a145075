"""CS-DPP step by step in NumPy, with a full eigendecomposition and ridge refitted at each row."""

import numpy as np
from scipy.optimize import brentq


def cost(name, truth, prediction):
    truth, prediction = np.asarray(truth, bool), np.asarray(prediction, bool)
    if name == "hamming":
        return np.mean(truth != prediction)
    if name == "rank":
        margins = prediction[truth, None].astype(int) - prediction[~truth]
        return np.mean((1 - margins) / 2) if margins.size else 0.0
    if not (truth | prediction).any():
        return 0.0
    hits = np.sum(truth & prediction)
    if name == "f1":
        return 1 - 2 * hits / (truth.sum() + prediction.sum())
    return 1 - hits / np.sum(truth | prediction)


def label_weights(name, truth, prediction, order):
    walked, weights = np.array(prediction, bool), np.zeros(len(truth))
    for k in order:
        walked[k] = not truth[k]
        wrong = cost(name, truth, walked)
        walked[k] = truth[k]
        weights[k] = abs(wrong - cost(name, truth, walked))
    return weights


def capped(values, total):
    shift = brentq(lambda shift: np.clip(values + shift, 0, 1).sum() - total, -max(values), 1, xtol=1e-16)
    return np.clip(values + shift, 0, 1)


def moved_basis(basis, spectrum, target, step, incremental):
    """The top eigenpairs of the K x K matrix that the basis stands for, after a step along `target`."""
    values, vectors = np.linalg.eigh(basis.T * spectrum @ basis + step * np.outer(target, target))
    values, vectors = values[::-1][: len(basis)], vectors.T[::-1][: len(basis)]
    return vectors, values if incremental else capped(values, len(basis) - 1)


def ridge(X, targets, l2):
    return np.linalg.solve(l2 * np.eye(X.shape[1]) + X.T @ X, X.T @ targets).T


def stream_scores(X, Y, name, variant, order, projections, l2=1.0):
    """Each row's scores before it is learned, and the weighted targets.

    ``projections[t]`` is the basis P after t rows.
    """
    scores, targets = np.zeros(Y.shape), np.zeros(Y.shape)
    W = np.zeros((len(projections[0]), X.shape[1]))
    for t, x in enumerate(X):
        old, new = projections[t], projections[t + 1]
        if variant == "pbc":
            W = ridge(X[:t], targets[:t] @ old.T, l2)
        scores[t] = old.T @ W @ x
        targets[t] = np.sqrt(label_weights(name, Y[t], scores[t] > 0, order)) * (2 * Y[t] - 1)
        if variant == "pbt":
            W = new @ old.T @ W
        gain = np.linalg.solve(l2 * np.eye(len(x)) + X[: t + 1].T @ X[: t + 1], x)
        W = W + np.outer(new @ targets[t] - W @ x, gain)
    return scores, targets
