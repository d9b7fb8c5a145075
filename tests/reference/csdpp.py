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


def diagonal_scores(X, Y, name, order, l2=None, half_life=np.inf):
    """The diagonal solver on dense arrays, with every input faded at every row. X lacks the constant."""
    n, d = X.shape
    W, variances, scores = np.zeros((d + 1, Y.shape[1])), np.ones(d + 1), np.zeros(Y.shape)
    kept, cross, square, largest, log_lengths = 0.5 ** (1 / half_life), 0.0, 0.0, 1e-300, []
    for t in range(n):
        x, amplitude = np.append(X[t], 1), np.clip((cross + largest) / (square + largest), 0.25, 64)
        features = X[t] @ W[:d]
        scores[t] = amplitude * features + W[d]
        weights = 1 if name is None else label_weights(name, Y[t], scores[t] > 0, order)
        v = np.sqrt(weights) * (2 * Y[t] - 1)
        counted = np.where(v * scores[t] < v * v, features, 0)
        cross = min(kept, 0.998) * cross + counted @ (v - W[d])
        square, largest = min(kept, 0.998) * square + counted @ counted, max(largest, *(v * v))
        prior = np.full(d + 1, 1 / (l2 or 1))
        if l2 is None and len(entries := X[t][X[t] != 0]):
            log_lengths.append(np.log(len(entries) * entries**2).mean())
            prior[:d] = np.exp(-np.average(log_lengths, weights=kept ** np.arange(len(log_lengths))[::-1]))
        residual = np.where(v * (x @ W) < v * v, v - x @ W, 0)
        gain = prior * variances * x / (1 + prior * variances @ x**2)
        W, variances = W + np.outer(gain, residual), variances * (1 - gain * x)
        fade = np.append(np.full(d, kept), kept**16)
        precisions = 1 + fade * (1 / variances - 1)
        W, variances = W * (fade / variances / precisions)[:, None], 1 / precisions
    return scores
