"""A score for every label from any scikit-learn classifier, even where a label never varies."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from nbopt._core.progress import Advance
from nbopt._core.storable import storable
from nbopt._impl.fmeasure.decisions import is_list_of_tables, positive_columns
from nbopt._types import Array, Floats

# For each response method: the score of a label that is always off, the default threshold, and the score of a
# label that is always on.
SCORE_LEVELS = {"predict_proba": (0.0, 0.5, 1.0), "decision_function": (-1.0, 0.0, 1.0)}


@storable("fmeasure.Fitted", "estimators", "constants")
class FittedClassifiers(NamedTuple):
    """Classifiers for the labels that vary: one for each, or one for all.

    `constants` is 0 or 1 for a label that never varied, and -1 for the others.
    """

    estimators: list[Any]
    constants: Array


def fit_labels(
    estimator: Any, X: Any, y: Array, truth: Array, weights: Floats | None, advance: Advance
) -> FittedClassifiers:
    """`y` is a vector of the user's classes, or else `truth` itself, which has a boolean column per label."""
    options = {} if weights is None else {_weight_keyword(estimator): weights}
    weighted_rows = truth if weights is None else truth[weights > 0]
    constants = np.where(weighted_rows.any(axis=0), np.where(weighted_rows.all(axis=0), 1, -1), 0)
    varying = np.flatnonzero(constants < 0)
    if len(varying) == 0:
        targets = []
    elif y.ndim == 1:
        targets = [y]
    elif _takes_matrix(estimator):
        # A lone column would be taken for a binary target, so it is given twice.
        targets = [truth[:, varying if len(varying) > 1 else varying.repeat(2)].astype(int)]
    else:
        targets = (truth[:, k].astype(int) for k in varying)  # type: ignore[assignment]
    estimators = []
    for target in targets:
        estimators.append(clone(estimator))
        estimators[-1].fit(X, target, **options)
        advance(1)
    return FittedClassifiers(estimators, constants)


def _weight_keyword(estimator: Any) -> str:
    """Without metadata routing, a pipeline takes weights only under its last step's name."""
    if not isinstance(estimator, Pipeline) or get_config()["enable_metadata_routing"]:
        return "sample_weight"
    name, last = estimator.steps[-1]
    return f"{name}__{_weight_keyword(last)}"


def _takes_matrix(estimator: Any) -> bool:
    if not hasattr(estimator, "__sklearn_tags__"):
        return False
    tags = get_tags(estimator)
    return tags.target_tags.multi_output or bool(tags.classifier_tags and tags.classifier_tags.multi_label)


def label_scores(fitted: FittedClassifiers, X: Any, n_rows: int, response: str, pos_label: Any) -> Floats:
    """A column for each label. `pos_label` is a binary target's positive class, or None for a matrix."""
    lowest, _, highest = SCORE_LEVELS[response]
    varying = np.flatnonzero(fitted.constants < 0)
    scores = np.tile(np.where(fitted.constants == 1, highest, lowest), (n_rows, 1))
    for k, estimator in enumerate(fitted.estimators):
        output = getattr(estimator, response)(X)
        if pos_label is not None or len(fitted.estimators) > 1:
            scores[:, varying[k]] = _one_column(estimator, output, 1 if pos_label is None else pos_label)
        else:
            scores[:, varying] = _all_columns(estimator, output, len(varying), len(fitted.constants))
    if not np.isfinite(scores).all():
        raise ValueError(f"The estimator's {response} gave NaN or infinity on X")
    return scores


def _one_column(estimator: Any, output: Any, pos_label: Any) -> Floats:
    output, classes = np.asarray(output), np.asarray(estimator.classes_).tolist()
    if output.ndim == 2:
        return output[:, classes.index(pos_label)] if pos_label in classes else np.zeros(len(output))
    return output if classes[-1] == pos_label else -output


def _all_columns(estimator: Any, output: Any, n_varying: int, n_labels: int) -> Floats:
    if is_list_of_tables(output):
        output = positive_columns(output, getattr(estimator, "classes_", None), "predict_proba(X)")
    output = output.toarray() if sparse.issparse(output) else np.asarray(output)
    if n_varying == 1:  # a binary classifier, or one that was given the column twice
        return output.reshape(len(output), -1)[:, -1:]
    if output.shape[1:] != (n_varying,):
        raise ValueError(f"y has {n_labels} labels, but the estimator's scores have shape {output.shape}")
    return output
