"""The spectral norms of a batch in memory, with their bounds, in the user's units."""

from typing import Any

import numpy as np

from nbopt._core.errors import warn_unconverged
from nbopt._core.progress import progress_bar
from nbopt._impl.tensor.batch import TensorBatch
from nbopt._impl.tensor.bounds import EPS, Splits, plan_bounds, upper_bounds
from nbopt._impl.tensor.search import SearchSettings, singular_pairs, takes_whole_svd
from nbopt._types import Array


def spectral_norms(
    batch: TensorBatch, starts: Any, settings: SearchSettings, splits: Splits | None, progress: bool
) -> list[Array]:
    """Return the values, upper bounds, ratios, convergence and sweep counts, then each mode's vectors.

    All have the batch's shape, but the counts are empty if the search gave none. If `splits` is None, no
    bound is wanted, and the values take its place.
    """
    if starts is not None:
        starts = batch.read_starts(starts)
        settings = settings._replace(n_starts=starts.shape[1])
    n_rounds = batch.n_tensors * len(settings.rounds())
    with progress_bar(progress, n_rounds, "rounds") as advance:
        tensors = batch.tensors()
        norms = tensors.norms
        if len(batch.squeezed_shape) <= 2:
            values, vectors, converged, n_iter = singular_pairs(tensors.on_host(), batch.squeezed_shape)
            advance(n_rounds)
        else:
            values, vectors, converged, n_iter = tensors.search(
                batch.squeezed_shape, starts, settings, advance
            )
        bounds = values
        rounding = EPS * (4 * sum(batch.squeezed_shape) + 16)
        if splits is not None and takes_whole_svd(batch.squeezed_shape):
            bounds = values * (1 + rounding)
        elif splits is not None and len(batch.squeezed_shape) == 2:
            bounds = np.sqrt(values**2 + rounding * norms**2)
        elif splits is not None:
            bounds = upper_bounds(tensors.on_host(), batch.squeezed_shape, norms, values, splits)
    if settings.n_sweeps is None and not converged.all():
        warn_unconverged(
            f"The value was still rising after {settings.max_iter} sweeps, so it may be a little low. "
            'Raise max_iter or tol, or try method="asvd".'
        )
    ratios = np.divide(values, norms, out=np.ones_like(norms), where=norms > 0)
    with np.errstate(over="ignore"):
        restored = np.ldexp([values, bounds], tensors.exponents)
    if np.isinf(restored).any():
        raise ValueError("the norm of X is too large for a float; divide X by a constant")
    by_tensor = [each.reshape(batch.batch_shape) for each in (*restored, np.minimum(ratios, 1), converged)]
    return [*by_tensor, n_iter.reshape(batch.batch_shape), *batch.split(vectors)]


def bound_note(batch: TensorBatch, splits: Splits) -> str:
    return (
        "SVD"
        if len(batch.squeezed_shape) <= 2
        else plan_bounds(batch.squeezed_shape, batch.field == "real", splits).note
    )
