"""Arrays on the device: our own, and those that a caller lends."""

import math
from typing import Any, TypeAlias

import numpy as np
from numba import cuda

from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.launch import Kernel

DeviceArray: TypeAlias = Any


def empty(shape: int | tuple[int, ...], dtype: Any = np.float64) -> DeviceArray:
    _require(math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize)
    return cuda.device_array(shape, dtype)


def upload(array: Any, dtype: Any = None) -> DeviceArray:
    array = np.asarray(array, dtype)
    _require(array.nbytes)
    return cuda.to_device(np.ascontiguousarray(array).ravel().reshape(array.shape))


def _require(n_bytes: int) -> None:
    if n_bytes < 2**24:  # asking takes longer than allocating
        return
    context = cuda.current_context()
    if n_bytes > context.get_memory_info().free and hasattr(context, "deallocations"):
        context.deallocations.clear()  # Numba frees dead arrays late
    if n_bytes > (free := context.get_memory_info().free):
        raise ValueError(
            f'device="cuda" needs {n_bytes / 1e9:,.1f} GB more of GPU memory, and {free / 1e9:,.1f} GB is '
            'free. Use float32, fewer rows, models or starts at a time, or device="cpu".'
        )


def borrow(array: Any, name: str) -> DeviceArray:
    """View another library's array, once the work that fills it is done."""
    cuda.synchronize()
    if not geometry.SIMULATED and (address := array.__cuda_array_interface__["data"][0]):
        _require_current_device(address, name)
    return array if hasattr(array, "__cuda_ndarray__") else cuda.as_cuda_array(array)


def _require_current_device(address: int, name: str) -> None:
    from cuda.bindings import driver

    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, owner = driver.cuPointerGetAttribute(ordinal, address)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise ValueError(f"{name} claims to be on a GPU, but the driver does not know it ({status.name})")
    if owner != (current := int(cuda.get_current_device().id)):
        raise ValueError(
            f"{name} is on GPU {owner}, and the current device is GPU {current}. Move it there, or make "
            f"the call inside `with numba.cuda.gpus[{owner}]:`."
        )


def flattened(array: DeviceArray, dtype: Any) -> DeviceArray:
    """Return the entries in C order: in place if they lie so, and in this dtype already."""
    if array.dtype == dtype and array.is_c_contiguous():
        return array.reshape(array.size)
    out = empty(array.size, dtype)
    _copy.over(array.size, array, out)
    return out


def download(array: DeviceArray) -> np.ndarray:
    flat = flattened(array, array.dtype).copy_to_host()
    cuda.synchronize()  # a borrowed array copies on its owner's stream
    return flat.reshape(array.shape)


def total(parts: DeviceArray) -> DeviceArray:
    """Add up the rows of a matrix, in order."""
    out = empty(parts.shape[1], parts.dtype)
    _add_rows.over(parts.shape[1], parts, out)
    return out


def wait() -> None:
    """Launches return at once, so a loop over them waits here for its clock and for Ctrl-C."""
    cuda.synchronize()


@Kernel
def _copy(size: int, source: DeviceArray, out: DeviceArray) -> None:
    for entry in range(cuda.grid(1), size, cuda.gridsize(1)):
        out[entry] = source.flat[entry]


@Kernel
def _add_rows(n_columns: int, parts: DeviceArray, out: DeviceArray) -> None:
    for j in range(cuda.grid(1), n_columns, cuda.gridsize(1)):
        partial = parts[0, j]
        for part in range(1, len(parts)):
            partial += parts[part, j]
        out[j] = partial
