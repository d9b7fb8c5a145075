"""Refusing a scikit-learn model whose gradient would call a feature free although it matters."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._impl.invariance.steps import bases, parts_of
from nbopt._types import Floats

# Classes, or their bases, whose output is piecewise constant, with the reason for the error message.
_PIECEWISE_CONSTANT = {
    "BaseDecisionTree": "a tree",
    "BaseForest": "made of trees",
    "BaseGradientBoosting": "made of trees",
    "BaseHistGradientBoosting": "made of trees",
    "CatBoost": "made of trees",
    "LGBMModel": "made of trees",
    "XGBModel": "made of trees",
    "KNeighborsClassifier": "a vote of neighbours",
    "RadiusNeighborsClassifier": "a vote of neighbours",
    "KBinsDiscretizer": "a set of bins",
    "Binarizer": "a set of bins",
}
_N_PROBES = 64


def require_smooth(model: Any) -> None:
    for part in parts_of(model):
        for base in sorted(bases(part) & _PIECEWISE_CONSTANT.keys()):
            raise TypeError(
                f"model has no useful gradient: {type(part).__name__} is {_PIECEWISE_CONSTANT[base]}, so its "
                "output is piecewise constant. Explain a smooth model that is fitted to its predictions"
            )
        if {"BaseSVC", "OneVsOneClassifier"} & bases(part) and len(getattr(part, "classes_", ())) > 2:
            raise TypeError(
                f"model has no useful gradient: {type(part).__name__} counts the votes of pairs of classes. "
                "Fit it inside a OneVsRestClassifier"
            )


def has_jumps(transform: Callable[[Floats], Any], x: Floats, max_moves: Floats) -> bool:
    """Whether some output changes within the allowed moves, although it has no slope wherever it is probed.

    The probes lie at all distances from x, so that a slope on only a short stretch is found too.
    """
    generator, (down, up) = np.random.default_rng(0), max_moves
    reach = np.geomspace(1e-3, 1, _N_PROBES // 2).repeat(2)[:, None]
    reach = np.vstack([reach, np.ones_like(reach)])
    points = x + reach * generator.uniform(-down, up, (len(reach), len(x)))
    nudged = points + 1e-6 * (down + up) * generator.uniform(-1, 1, points.shape)
    output = transform(np.vstack([x, points, nudged]))
    output = output.toarray() if sparse.issparse(output) else np.asarray(output)
    output = output[:, [isinstance(each, Real) for each in output[0].tolist()]].astype(float)
    at_x, at_points, at_nudged = np.split(output, [1, 1 + len(points)])
    varies = np.abs(at_points - at_x).max(axis=0) > 1e-3 * np.abs(at_points).max(axis=0)
    return bool((varies & (at_points == at_nudged).all(axis=0)).any())
