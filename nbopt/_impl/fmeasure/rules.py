"""The rule that turns a classifier's scores into predictions, and its choice on held-out rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbopt._impl.fmeasure.calibration import Calibration, calibrate
from nbopt._impl.fmeasure.decisions import probabilities
from nbopt._impl.fmeasure.decisions_kernels import DecodeSettings
from nbopt._impl.fmeasure.row_limits import decode_table
from nbopt._impl.fmeasure.scorers import SCORE_LEVELS
from nbopt._impl.fmeasure.thresholds import column_threshold, expected_threshold, f_measure, row_threshold
from nbopt._types import Array, Floats

# With fewer positives than this, the threshold with the best empirical F is noisier than that of the
# calibrated scores. A lone label's calibration has no others to borrow from, so it wins only among fewer.
_FEW_POSITIVES, _FEW_POSITIVES_ALONE = 25, 5


class Rule(NamedTuple):
    """A threshold for each label. Without them it is DTA, after the calibration if there is one."""

    thresholds: Floats | None = None
    calibration: Calibration | None = None


class HeldOut(NamedTuple):
    """Scores of rows that their classifier has not seen, or NaN where only a constant model could be fitted.

    `constants` is that of the final classifiers, and `response` the method that gave the scores.
    """

    truth: Array
    scores: Floats
    weights: Floats | None
    constants: Array
    response: str

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.truth)) if self.weights is None else self.weights

    def calibration(self) -> Calibration:
        slopes, intercepts, varying = (
            np.ones(len(self.constants)),
            np.zeros(len(self.constants)),
            self.constants < 0,
        )
        of_probabilities = self.response == "predict_proba"
        if varying.any():
            slopes[varying], intercepts[varying], _ = calibrate(
                self.truth[:, varying], self.scores[:, varying], self.row_weights, of_probabilities
            )
        return Calibration(slopes, intercepts, of_probabilities)


def apply_rule(rule: Rule, scores: Floats, constants: Array, average: str, settings: DecodeSettings) -> Array:
    if rule.thresholds is not None:
        return (scores >= rule.thresholds) | (constants == 1)
    is_unknown = np.isnan(scores)
    p = np.where(is_unknown, constants == 1, np.where(abs(scores - 1) < 1e-6, scores.clip(max=1), scores))
    p = probabilities(p, "predict_proba(X)")
    if rule.calibration is not None:
        p = np.where(is_unknown | (constants >= 0), p, rule.calibration.probabilities(p))
    if p.shape[1] == 1:  # a vector, whose limits are on its rows
        return decode_table(p.T, "samples", settings)[0].T
    return decode_table(p, average, settings)[0]


def held_out_f(rule: Rule, held_out: HeldOut, average: str, settings: DecodeSettings) -> float:
    predicted = apply_rule(rule, held_out.scores, held_out.constants, average, settings)
    return f_measure(
        held_out.truth, predicted, held_out.row_weights, settings.beta, settings.zero_division, average
    )


def choose_rule(held_out: HeldOut, average: str, settings: DecodeSettings, has_limits: bool) -> Rule:
    """The first of the candidates, unless a later one is better by about a standard error."""
    if average == "macro" and not has_limits:
        return _cautious_thresholds(held_out, settings)
    best, best_f, margin = Rule(), -np.inf, 0.15 / np.sqrt(len(held_out.truth))
    for rule in _candidates(held_out, average, settings, has_limits):
        if (f := held_out_f(rule, held_out, average, settings)) > best_f + margin:
            best, best_f = rule, f
    return best


def _candidates(
    held_out: HeldOut, average: str, settings: DecodeSettings, has_limits: bool
) -> Iterator[Rule]:
    calibration = held_out.calibration()
    if calibration.of_probabilities and (has_limits or average == "samples"):
        yield Rule()
        yield Rule(calibration=calibration)
    if not has_limits:
        yield empirical_thresholds(held_out, average, settings)
        calibrated = held_out._replace(scores=calibration.probabilities(held_out.scores))
        if np.isfinite(cut := _shared_threshold(calibrated, average, settings)):
            yield _threshold_rule(calibration.thresholds(cut), held_out)


def empirical_thresholds(held_out: HeldOut, average: str, settings: DecodeSettings) -> Rule:
    """The cut with the largest F on the held-out rows: one a label for macro F, or else one for all."""
    labels = range(len(held_out.constants))
    if average == "macro":
        return _threshold_rule(np.array([_pooled(held_out, np.s_[:, k], settings) for k in labels]), held_out)
    return _threshold_rule(np.full(len(labels), _shared_threshold(held_out, average, settings)), held_out)


def _cautious_thresholds(held_out: HeldOut, settings: DecodeSettings) -> Rule:
    """Cut a rare label where the F that its calibrated scores expect is largest."""
    truth, scores, weights = held_out.truth, held_out.scores, held_out.row_weights
    is_rare = truth[weights > 0].sum(axis=0) < (
        _FEW_POSITIVES if truth.shape[1] > 1 else _FEW_POSITIVES_ALONE
    )
    p = held_out.calibration().probabilities(scores) if is_rare.any() else scores
    thresholds = np.empty(len(is_rare))
    for k in range(len(thresholds)):
        if is_rare[k]:
            known = ~np.isnan(scores[:, k]) & (weights > 0)
            thresholds[k] = expected_threshold(p[known, k], scores[known, k], weights[known], settings.beta)
        else:
            thresholds[k] = _pooled(held_out, np.s_[:, k], settings)
    return _threshold_rule(thresholds, held_out)


def _shared_threshold(held_out: HeldOut, average: str, settings: DecodeSettings) -> float:
    if average == "micro":
        return _pooled(held_out, np.s_[:, :], settings)
    scores = np.where(held_out.constants == 1, np.inf, held_out.scores)
    return row_threshold(held_out.truth, scores, held_out.row_weights, settings.beta, settings.zero_division)


def _pooled(held_out: HeldOut, part: tuple[slice, int | slice], settings: DecodeSettings) -> float:
    truth, scores, weights = held_out.truth[part], held_out.scores[part], held_out.weights
    known = ~np.isnan(scores)
    if weights is not None:
        weights = np.broadcast_to(weights[:, None], held_out.truth.shape)[part][known]
    return column_threshold(truth[known], scores[known], weights, settings.beta)[0]


def _threshold_rule(thresholds: Floats, held_out: HeldOut) -> Rule:
    """A label without a positive example keeps the classifier's default threshold."""
    is_default = np.isinf(thresholds) | (held_out.constants >= 0)
    return Rule(np.where(is_default, SCORE_LEVELS[held_out.response][1], thresholds))
