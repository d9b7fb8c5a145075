"""A model with its inputs, and arguments that have a value for each feature."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from nbopt._core import checks
from nbopt._core.foreign import is_from, is_pandas, is_xarray
from nbopt._core.labels import Axis, label_like
from nbopt._impl.invariance.categories import NO_WORD, Categories
from nbopt._impl.invariance.estimators import SklearnAdapter
from nbopt._impl.invariance.models import FunctionAdapter, ModelAdapter, as_numpy
from nbopt._impl.invariance.pytorch import TorchAdapter
from nbopt._types import Array, Floats


class Inputs(NamedTuple):
    """One input or a batch: as it was given, and as flat rows."""

    given: Any
    rows: Floats
    shape: tuple[int, ...]
    is_batch: bool
    categories: Categories

    def aligned(self, value: Any, name: str) -> Any:
        """Put a labelled argument in the order of the input's labels."""
        value = as_numpy(value)
        if Axis.of(value, -1).index is not None and not (is_pandas(value) or is_xarray(value)):
            return Axis.of(self.given, -1).align(value, name, axis=-1)
        if _shares_dimensions(value, self.given):
            indexes = {dim: self.given.indexes[dim] for dim in value.indexes if dim in self.given.indexes}
            try:
                value = value.sel(
                    {dim: at for dim, at in indexes.items() if not at.equals(value.indexes[dim])}
                )
            except KeyError:
                raise ValueError(f"{name} lacks some of the data's labels; pass a plain array") from None
            return value.variable.set_dims(self.given.dims).values
        if is_pandas(value) and value.ndim == 2 == np.ndim(self.given):
            value = type(value)(Axis.of(self.given, 0).align(value, name), columns=value.columns)
        return (
            Axis.of(self.given, -1).align(value, name, axis=-1)
            if is_pandas(value) or isinstance(value, dict)
            else value
        )

    def per_feature(self, value: Any, name: str, *, is_value: bool = True) -> Floats:
        """Rows like the inputs', from a number or from an array that broadcasts against them.

        If it `is_value` of the features, and not a score, a column of strings takes a string or nothing.
        """
        value = self.aligned(self._with_string_columns(value), name)
        if is_value:
            value = self.categories.encode_argument(value, self.rows.shape[1])
        array = checks.real_array(value, name)
        full_shape = (len(self.rows), *self.shape)
        if array.shape == (1, *self.shape) or array.ndim <= len(self.shape):
            full_shape = (1, *self.shape)
        try:
            return np.broadcast_to(
                np.broadcast_to(array, full_shape).reshape(full_shape[0], -1), self.rows.shape
            )
        except ValueError:
            raise ValueError(
                f"{name} must broadcast to an input's shape {self.shape}; got {array.shape}"
            ) from None

    def _with_string_columns(self, value: Any) -> Any:
        """A range or a mean by name need not list the columns of strings."""
        names = Axis.of(self.given, -1).index
        if (
            names is None
            or not self.categories.words
            or not (isinstance(value, dict) or is_from(value, "pandas", "Series"))
        ):
            return value
        return dict.fromkeys(names[list(self.categories.words)], NO_WORD) | dict(value)

    def like(self, rows: Floats, name: str) -> Any:
        """Give rows the shape and the labels of the input."""
        return label_like(self.given, rows.reshape((len(rows),) * self.is_batch + self.shape), name)

    def by_input(self, values: Array, name: str) -> Any:
        return Axis.of(self.given, 0).label(values, name) if self.is_batch else values.tolist()[0]


def _shares_dimensions(value: Any, given: Any) -> bool:
    """Default names, such as ``dim_0``, say nothing unless they have labels."""
    if not (is_xarray(value) and is_xarray(given)):
        return False
    return all(
        dim in given.dims and (dim in value.indexes or not str(dim).startswith("dim_")) for dim in value.dims
    )


@contextmanager
def adapted(model: Any, x: Any, name: str, batch: bool | None) -> Iterator[tuple[ModelAdapter, Inputs]]:
    """Yield a model that is ready to be called, and its checked inputs."""
    adapter = _adapter(model, x)
    array = checks.real_array(adapter.numbers(x), name)
    is_batch = batch is not None and checks.flag(batch, "batch")
    if array.ndim < 1 + is_batch:
        raise ValueError(f"{name} must have an axis of features; got shape {array.shape}")
    with adapter.evaluation_mode():
        if batch is None:
            is_batch = array.ndim > 1 and not adapter.is_one_input(array)
        adapter.shape = array.shape[is_batch:]
        rows = array.reshape(len(array) if is_batch else 1, -1)
        adapter.check_inputs(rows, name)
        yield adapter, Inputs(x, rows, adapter.shape, is_batch, adapter.categories)


def _adapter(model: Any, x: Any) -> ModelAdapter:
    if is_from(model, "torch.nn", "Module"):
        return TorchAdapter(model)
    if isinstance(model, BaseEstimator):
        columns = Axis.of(x, -1).index
        return SklearnAdapter(
            model, columns if columns is not None and columns.inferred_type == "string" else None
        )
    if callable(model) and not isinstance(model, type):
        return FunctionAdapter(model)
    raise TypeError(
        "model must be a fitted scikit-learn classifier, a PyTorch module, or a function that gives "
        f"(scores, Jacobian); got {type(model).__name__}"
    )
