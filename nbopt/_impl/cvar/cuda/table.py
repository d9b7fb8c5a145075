"""A table on the GPU: reading it, measuring its columns, and predicting from it."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from nbopt._compiler.cuda.memory import DeviceArray, download, empty, flattened, upload
from nbopt._core.devices import device_array
from nbopt._core.estimator import check_table
from nbopt._impl.cvar.cuda import table_kernels as table
from nbopt._impl.cvar.whitening import Moments, moments_from
from nbopt._types import Array, Floats

MOST_COLUMNS = 2048
MOST_ROWS = 2 * 10**9  # the order of the visits is computed in 64 bits


class DeviceRows:
    """Flat float32 or float64 values, which the caller may own."""

    def __init__(self, values: DeviceArray, n_columns: int) -> None:
        self.values, self.shape = values, (len(values) // n_columns, n_columns)

    def __getitem__(self, rows: slice | Array) -> "DeviceRows":
        n_rows, n_columns = self.shape
        if not isinstance(rows, slice):
            return DeviceRows(table.take_rows(self.values, n_columns, rows), n_columns)
        start, stop, _ = rows.indices(n_rows)
        return DeviceRows(self.values[start * n_columns : stop * n_columns], n_columns)

    def copy(self) -> Floats:
        """On the host."""
        return download(self.values).reshape(self.shape).astype(float)

    def seen_from(self, centre: Floats, scale: Floats, real: type = np.float64) -> table.Table:
        return table.Table(self.values, upload(centre, real), upload(scale, real))

    def as_they_are(self) -> table.Table:
        return self.seen_from(np.zeros(self.shape[1]), np.ones(self.shape[1]))

    def predict(self, coef: Floats, intercept: Any) -> Floats:
        out, weights = empty((len(coef), self.shape[0])), np.column_stack([coef, np.ravel(intercept)])
        table.predict(self.as_they_are(), table.every_row(self.shape[0]), weights, out)
        return download(out).T


def read_rows(estimator: Any, X: Any, *, reset: bool) -> DeviceRows:
    """Check a dense X as `check_table` does, and put it on the GPU unless it is there."""
    array = device_array(X, "X")
    if array is None:
        array = check_table(estimator, X, reset=reset, for_gpu=True)
    elif array.ndim != 2 or array.size == 0 or array.dtype.kind not in "biuf":
        raise ValueError(
            f"X must be a table of real numbers; got shape {array.shape} and dtype {array.dtype}"
        )
    else:
        validate_data(estimator, np.broadcast_to(0.0, array.shape), reset=reset, skip_check_array=True)
    n_rows, n_columns = array.shape
    if n_rows > MOST_ROWS or n_columns > MOST_COLUMNS:
        raise ValueError(
            f'device="cuda" takes at most {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, and X is '
            f'{n_rows:,} x {n_columns:,}. Use device="cpu".'
        )
    if isinstance(array, np.ndarray):
        array = upload(array)
    single = array.dtype.itemsize <= (4 if array.dtype.kind == "f" else 2)
    rows = DeviceRows(flattened(array, np.float32 if single else np.float64), n_columns)
    largest = table.summarise(rows.as_they_are(), None)[2]
    if len(spoiled := np.flatnonzero(~np.isfinite(largest))):
        what = "NaN" if np.isnan(largest[spoiled[0]]) else "infinity"
        raise ValueError(f"X contains {what} in column {spoiled[0]}")
    return rows


def measure(X: DeviceRows, weights: DeviceArray, intercept: bool, correlations: bool) -> Moments:
    """As `nbopt._impl.cvar.whitening.measure`, for weights that average 1."""
    n_rows, n_columns = X.shape

    def summarise(centre: Floats, scale: Floats) -> tuple[Floats, Floats, Floats]:
        sums, squares, largest = table.summarise(X.seen_from(centre, scale), weights)
        return sums / n_rows, squares / n_rows, largest

    def gram(centre: Floats, scale: Floats) -> Floats:
        seen = X.seen_from(centre, scale)
        return table.gram(seen, table.every_row(n_rows), weights.reshape(1, n_rows)) / n_rows

    origin = X[:1].copy()[0] if intercept else None
    return moments_from(origin, n_columns, summarise, gram if correlations else None)
