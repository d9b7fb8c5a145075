"""From a user's array to a stack of flat tensors, and from results back to its axes and labels."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from nbopt._core import checks
from nbopt._core.devices import device_array, on_host, require_cuda
from nbopt._core.foreign import is_xarray
from nbopt._core.labels import Axis, label_table
from nbopt._core.lazy import is_lazy, require_in_memory
from nbopt._impl.tensor.search import HostTensors
from nbopt._numeric.fields import field_array, field_of, scale_rows
from nbopt._types import Array

if TYPE_CHECKING:
    from nbopt._impl.tensor.cuda.search import DeviceTensors


class TensorBatch:
    """A batch of tensors of the shape `shape`. `squeezed_shape` leaves out the modes of length 1."""

    def __init__(self, X: Any, field: str | None, batch_ndim: int, dims: Any, device: str) -> None:
        checks.require_no_gradient(X, "X")
        self.lazy = is_lazy(X) and device == "cpu"
        if self.lazy:
            from nbopt._core.dask.arrays import as_array

            array = as_array(X, "X")
        elif device == "cpu" or (array := device_array(X, "X")) is None:
            array = checks.numeric_array(X, "X")
        if array.ndim == 0:
            raise ValueError("X must have at least one axis; got a scalar")
        batch_ndim = checks.integer(batch_ndim, "batch_ndim", at_most=array.ndim - 1)
        if dims is not None and batch_ndim:
            raise ValueError("give dims or batch_ndim, not both")
        self.source = X
        self.modes = list(range(batch_ndim, array.ndim)) if dims is None else _axes_of(X, array.ndim, dims)
        self.batch_axes = [axis for axis in range(array.ndim) if axis not in self.modes]
        if not self.batch_axes:
            require_in_memory(X, "X", "a single tensor, without batch_ndim or dims,")
        self.shape = tuple(array.shape[axis] for axis in self.modes)
        self.batch_shape = tuple(array.shape[axis] for axis in self.batch_axes)
        self.long_modes = [mode for mode, n in enumerate(self.shape) if n > 1] or [0]
        self.squeezed_shape = tuple(self.shape[mode] for mode in self.long_modes)
        self.n_tensors, self.device = math.prod(self.batch_shape), device
        if self.lazy and math.isnan(sum(self.shape)):
            raise ValueError("the modes of X have unknown lengths; call X.compute_chunk_sizes() first")
        if self.lazy or isinstance(array, np.ndarray):
            array = array.transpose(self.batch_axes + self.modes)
        elif self.batch_axes + self.modes != list(range(array.ndim)):
            raise ValueError(
                "for an X that is on the GPU, dims must be its last axes, in order; transpose it"
            )
        if isinstance(array, np.ndarray) and (
            device == "cpu" or (field == "real" and array.dtype.kind == "c")
        ):
            array = field_array(array, "X", field)
        self.array, self.field = array, field_of(array, "X", field)

    def tensors(self) -> "HostTensors | DeviceTensors":
        size = math.prod(self.shape)
        if self.device == "cpu":
            return HostTensors(self.array.reshape(-1, size))
        require_cuda()
        from nbopt._impl.tensor.cuda.search import DeviceTensors

        return DeviceTensors(self.array, size, self.field == "complex")

    def each_start(self, starts: Any) -> Iterator[tuple[str, Any, int]]:
        """Yield each mode's name, its starts in the order of its labels, and its length."""
        if isinstance(starts, str) or not hasattr(starts, "__len__") or len(starts) != len(self.shape):
            raise ValueError(f"starts must hold one array for each of the {len(self.shape)} modes")
        for mode, (given, n) in enumerate(zip(starts, self.shape, strict=True)):
            name = f"starts[{mode}]"
            yield name, Axis.of(self.source, self.modes[mode]).align(on_host(given, name), name, axis=-1), n

    def with_start_axis(self, part: Any, name: str, n: int) -> Any:
        if part.shape in [(n,), (*self.batch_shape, n)]:
            return part[..., None, :]
        if part.ndim < 2 or part.shape != (*self.batch_shape, part.shape[-2], n):
            several = ", ".join(map(str, [*self.batch_shape, "n_starts", n]))
            raise ValueError(
                f"{name} must have shape {(*self.batch_shape, n)} or ({several}); got {part.shape}"
            )
        return part

    def read_starts(self, starts: Any) -> Array:
        """Return unit vectors end to end, with shape (n_tensors, n_starts, sum(core))."""
        parts = []
        for name, given, n in self.each_start(starts):
            part = self.with_start_axis(field_array(given, name, self.field), name, n)
            rows = scale_rows(part.reshape(-1, n))[0]
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            if not lengths.all():
                raise ValueError(f"{name} holds a zero vector")
            unit = (rows / lengths).reshape(-1, *part.shape[-2:])
            parts.append(np.broadcast_to(unit, (self.n_tensors, *unit.shape[1:])))
        counts = [part.shape[1] for part in parts]
        if len(set(counts)) > 1:
            raise ValueError(f"starts must have as many vectors for each mode; got {counts}")
        return np.concatenate([parts[mode] for mode in self.long_modes], axis=2)

    def read_splits(self, splits: Any) -> tuple[tuple[int, ...], ...]:
        """Sets of modes, by name or by position among the modes, as positions in `squeezed_shape`."""
        order, found = len(self.shape), []
        names = [self.source.dims[axis] for axis in self.modes] if is_xarray(self.source) else []
        for modes in splits if np.iterable(splits) else [splits]:
            if isinstance(modes, str) or not np.iterable(modes):
                raise TypeError(f"splits must be a list of sets of modes, such as [(0, 2)]; got {splits!r}")
            places = {
                names.index(mode)
                if mode in names
                else checks.integer(mode, "each mode in splits", at_least=-order, at_most=order - 1) % order
                for mode in modes
            }
            if not 0 < len(places) < order:
                raise ValueError(f"each of splits must hold some of the modes but not all; got {modes!r}")
            found.append(tuple(k for k, mode in enumerate(self.long_modes) if mode in places))
        return tuple(found)

    def split(self, vectors: Array) -> list[Array]:
        """Cut vectors that lie end to end into an array for each mode, with the batch's axes."""
        found = dict(
            zip(self.long_modes, np.split(vectors, np.cumsum(self.squeezed_shape)[:-1], axis=1), strict=True)
        )
        parts = [found.get(mode, np.ones_like(vectors[:, :1])) for mode in range(len(self.shape))]
        return [part.reshape(*self.batch_shape, -1).copy() for part in parts]

    def per_tensor(self, values: Any, name: str) -> Any:
        return self._labelled(values, self.batch_axes, name) if self.batch_axes else values.item()

    def per_mode(self, vectors: list[Any]) -> tuple[Any, ...]:
        pairs = zip(vectors, self.modes, strict=True)
        return tuple(self._labelled(part, [*self.batch_axes, axis], "vector") for part, axis in pairs)

    def _labelled(self, values: Array, axes: list[int], name: str) -> Any:
        X = self.source
        if is_xarray(X):
            dims = [X.dims[axis] for axis in axes]
            first = X.isel({dim: 0 for dim in X.dims if dim not in dims}, drop=True)
            return type(X)(values, first.coords, dims, name=name)
        if len(axes) == 2 and Axis.of(X, 0).library:  # a table of vectors
            return label_table(values, Axis.of(X, axes[0]), Axis.of(X, axes[1]), name, front="batch")
        return Axis.of(X, axes[-1]).label(values, name)


def _axes_of(X: Any, ndim: int, dims: Any) -> list[int]:
    """The axes that `dims` names, by their names in an xarray or by position."""
    names = list(X.dims) if is_xarray(X) else []
    axes = []
    for dim in [dims] if isinstance(dims, str) or not np.iterable(dims) else dims:
        if dim in names:
            axes.append(names.index(dim))
        elif isinstance(dim, int | np.integer) and -ndim <= dim < ndim:
            axes.append(int(dim) % ndim)
        else:
            raise ValueError(f"dims must be among the axes of X, {names or list(range(ndim))}; got {dim!r}")
    if not axes or len(set(axes)) < len(axes):
        raise ValueError(f"dims must name at least one axis, and none twice; got {dims!r}")
    return axes
