"""Platt scaling for many labels at once, so that a label with few positives borrows from the others.

Each label has a logistic regression on its centred score. The slopes are shrunk towards a common one. The
intercepts are shrunk towards a common linear function of the label's frequency and mean score.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.storable import storable
from nbopt._types import Array, Floats

# The precisions of a label's slope and intercept about the common ones, for scores of unit variance.
_SHRINKAGE = np.diag([4.0, 2.0])
# This keeps the common unknowns finite where the scores separate the classes, or there is one label.
_COMMON_RIDGE = np.diag([1e-2, 1e-6, 1e-6, 1e-6])
# Log odds are compressed beyond this, since those of naive Bayes run to hundreds and mean little there.
_KNEE = 4.0
_LOWEST, _HIGHEST = 1e-300, 1 - 2.0**-53


@storable("fmeasure.Calibration", "slopes", "intercepts", "of_probabilities")
class Calibration(NamedTuple):
    """An increasing map from each label's scores to probabilities."""

    slopes: Floats
    intercepts: Floats
    of_probabilities: bool

    def probabilities(self, scores: Floats) -> Floats:
        return expit(self.slopes * _margins(scores, self.of_probabilities) + self.intercepts)

    def thresholds(self, probability: float) -> Floats:
        """The score at which each label reaches a probability. It is above 1 if no probability does."""
        margins = (logit(np.clip(probability, _LOWEST, _HIGHEST)) - self.intercepts) / self.slopes
        if not self.of_probabilities:
            return margins
        low, high = _margins(np.array([0.0, 1.0]), True)
        inside = expit(_KNEE * np.sinh(margins.clip(low, high) / _KNEE))
        return np.where(margins <= low, 0.0, np.where(margins > high, np.nextafter(1, 2), inside))


def _margins(scores: Floats, of_probabilities: bool) -> Floats:
    return _KNEE * np.arcsinh(logit(scores.clip(_LOWEST, _HIGHEST)) / _KNEE) if of_probabilities else scores


def calibrate(truth: Array, scores: Floats, weights: Floats, of_probabilities: bool) -> Calibration:
    """Fit on held-out scores, leaving out those of NaN."""
    weights = weights / weights.max()
    weights = weights * np.count_nonzero(weights) / weights.sum()
    x, counted = _margins(np.nan_to_num(scores), of_probabilities), ~np.isnan(scores) * weights[:, None]
    means = np.einsum("ik,ik->k", counted, x) / counted.sum(axis=0).clip(1e-300)
    x -= means
    scale = np.sqrt(np.einsum("ik,ik,ik->", counted, x, x) / max(counted.sum(), 1e-300)) or 1.0
    x /= scale
    frequencies = logit((np.einsum("i,ik->k", weights, truth) + 0.5) / (weights.sum() + 1))
    design = np.zeros((len(means), 2, 4))
    design[:, 0, 0], design[:, 1, 1] = 1, 1
    design[:, 1, 2], design[:, 1, 3] = frequencies, (means - means.mean()) / scale
    lines = _newton(design, x, truth, counted)
    slopes = lines[:, 0].clip(1e-3) / scale
    return Calibration(slopes, lines[:, 1] - slopes * means, of_probabilities)


def _newton(design: Floats, x: Floats, truth: Array, counted: Floats) -> Floats:
    """Return each label's slope and intercept, which are shrunk towards ``design @ common``.

    A step eliminates the labels' unknowns, and is halved until the loss falls.
    """
    common, pull = np.array([0.0, 0.0, 1.0, 0.0]), _SHRINKAGE @ design
    lines, best = design @ common, np.inf
    step, common_step = np.zeros_like(lines), np.zeros(4)
    for _ in range(100):
        trial, trial_common = lines + step, common + common_step
        loss, gradient, hessian = _logistic_loss(trial, x, truth, counted)
        offsets = trial - design @ trial_common
        loss += ((offsets @ _SHRINKAGE * offsets).sum() + trial_common @ _COMMON_RIDGE @ trial_common) / 2
        if loss > best:
            step, common_step = step / 2, common_step / 2
        else:
            lines, common, best = trial, trial_common, loss
            inverse = np.linalg.inv(hessian + _SHRINKAGE)
            rhs = np.einsum("kab,kb->ka", hessian, lines) - gradient
            schur = np.einsum("kai,kaj->ij", pull, design - inverse @ pull) + _COMMON_RIDGE
            target = np.linalg.solve(schur, np.einsum("kai,kab,kb->i", pull, inverse, rhs))
            step, common_step = np.einsum("kab,kb->ka", inverse, rhs + pull @ target) - lines, target - common
        if abs(step).max() < 1e-3:
            break
    return lines


def _logistic_loss(lines: Floats, x: Floats, truth: Array, counted: Floats) -> tuple[float, Floats, Floats]:
    """The total loss, and each label's gradient and Hessian by its slope and intercept."""
    loss, sums, step = 0.0, np.zeros((5, len(lines))), max(2**16 // len(lines), 1)
    for start in range(0, len(x), step):
        checkpoint()
        part, y, weights = (each[start : start + step] for each in (x, truth, counted))
        p = expit(lines[:, 0] * part + lines[:, 1])
        loss -= (weights * np.log(np.where(y, p, 1 - p).clip(_LOWEST))).sum()
        residual, curvature = weights * (p - y), weights * p * (1 - p)
        mixed = curvature * part
        sums += [each.sum(axis=0) for each in (residual * part, residual, mixed * part, mixed, curvature)]
    return loss, sums[:2].T, sums[[2, 3, 3, 4]].T.reshape(-1, 2, 2)
