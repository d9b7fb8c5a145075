"""The targets of a binary classifier, whose classes may have any names."""

from typing import Any

import numpy as np

from nbopt._core.estimator import distinct_classes
from nbopt._types import Array


def two_classes(y: Array, pos_label: Any, known: Array | None = None) -> tuple[Array, Any]:
    """Return the classes of y, or the `known` ones, which may be just one, and the positive class."""
    classes = distinct_classes(y if known is None else known)
    names = classes.tolist()
    if len(names) > 2:
        raise ValueError(
            f"Only binary classification is supported, but y has {len(names)} classes. "
            "Pass y == one class, or a 0/1 column for each class to FMeasureClassifier"
        )
    if pos_label is None:
        if len(names) == 1 or names in ([0, 1], [-1, 1]):
            return classes, 1 if names in ([0], [-1]) else names[-1]
        return classes, names[0 if 2 * np.count_nonzero(y == classes[0]) < len(y) else 1]
    if np.ndim(pos_label) or (len(names) == 2 and pos_label not in names):
        raise ValueError(f"pos_label must be one of the classes {names}; got {pos_label!r}")
    return classes, pos_label


def class_names(positive: Array, classes: Array, pos_label: Any) -> Array:
    """Name a boolean prediction. A model that saw one class predicts it everywhere."""
    if len(classes) == 1:
        return classes[np.zeros(len(positive), int)]
    return classes[(positive == (classes[1] == pos_label)).astype(int)]
