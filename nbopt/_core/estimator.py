"""What nbopt's scikit-learn estimators share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from nbopt._core.checks import (
    read_only,
    require_finite,
    require_no_times,
    require_numeric_columns,
    require_plain,
)
from nbopt._core.foreign import tensor_values
from nbopt._core.frames import as_pandas
from nbopt._core.indicators import canonical_csr
from nbopt._core.memory import require_memory
from nbopt._types import Array

F = TypeVar("F", bound=Callable[..., Any])


def store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Keep the arguments of ``__init__``, from its ``locals()``, unchanged as scikit-learn requires."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})


def all_or_nothing(fit: F) -> F:
    """Leave the estimator as it was if `fit` raises or is interrupted.

    `fit` must rebind attributes, and never change their values in place.
    """

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(F, guarded)


def check_table(estimator: Any, X: Any, *, reset: bool, for_gpu: bool = False) -> Any:
    """Return X as a read-only, C-ordered float64 array or a canonical CSR array.

    With `reset` the estimator records the columns; without, they must be the recorded ones. A dense table
    that is bound `for_gpu` may stay float32, and its entries are checked there.
    """
    X = as_pandas(tensor_values(X))
    require_plain(X, "X")
    require_no_times(X, "X")
    if for_gpu:
        with _naming("X", X):
            return validate_data(
                estimator, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False
            )
    if isinstance(X, np.ndarray):
        require_memory(8 * X.size, "X as float64", "Use partial_fit, or predict, on a part of it at a time.")
    with _naming("X", X):
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C")
    if not sparse.issparse(X):
        return read_only(np.require(X, requirements="A"))
    return canonical_csr(X, "X")  # kernels trust the indices


def require_targets(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")


def check_targets(y: Any, n_rows: int) -> Array:
    """Return y as a vector with an entry for each row."""
    y = as_pandas(tensor_values(y))
    require_plain(y, "y")
    with _naming("y", y):
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}")
    return y


def column_names(Y: Any) -> list[str] | None:
    Y = as_pandas(Y)
    return [str(name) for name in Y.columns] if hasattr(Y, "columns") else None


def require_columns(Y: Any, name: str, expected: list[str] | None) -> None:
    """Labels go by position, so a frame must have the columns that the model first saw."""
    if expected and column_names(Y) not in (None, expected):
        raise ValueError(f"{name} must have the columns that the model first saw, in order: {expected[:8]}")


def distinct_classes(y: Array) -> Array:
    """Return a classifier's labels, in order."""
    if y.dtype.kind == "f":
        require_finite(y, "y")
    try:
        classes = np.unique(y)
    except TypeError:
        raise ValueError("y has missing labels, or labels of mixed types") from None
    check_classification_targets(classes[:20] if y.dtype.kind != "f" else y)
    return classes


@contextmanager
def _naming(name: str, value: Any) -> Iterator[None]:
    """Many of scikit-learn's messages do not say which argument they are about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        require_numeric_columns(value, name, TypeError if isinstance(error, TypeError) else ValueError)
        if isinstance(error, TypeError) or name in str(error).split():
            raise
        raise ValueError(f"{name} cannot be used. {error}") from None
