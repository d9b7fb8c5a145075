"""The fits of a grid of tails and penalties, as one dataset."""

from typing import TYPE_CHECKING

import numpy as np

from nbopt._core.labels import Axis
from nbopt._impl.cvar.fit import Fit
from nbopt._types import Array

if TYPE_CHECKING:
    import xarray

_OWN_DIMS = {
    "coef": ["class", "feature"],
    "intercept": ["class"],
    "objective": [],
    "gap": [],
    "converged": [],
    "n_iter": [],
}


def path_dataset(
    fits: list[Fit], tails: list[float], l2s: list[float], features: Axis, classes: Array | None
) -> "xarray.Dataset":
    """The penalty varies fastest in `fits`. `classes` is ``None`` for a model with one output."""
    import xarray

    variables = {}
    for name, dims in _OWN_DIMS.items():
        values = np.array([getattr(fit, name) for fit in fits])
        variables[name] = (["tail", "l2", *dims], values.reshape(len(tails), len(l2s), *values.shape[1:]))
    names = np.arange(fits[0].coef.shape[1]) if features.index is None else features.index.to_numpy()
    dataset = xarray.Dataset(variables, {"tail": tails, "l2": l2s, "feature": names})
    return dataset.squeeze("class") if classes is None else dataset.assign_coords({"class": classes})
