"""The ``device`` keyword. Nothing here touches CUDA until it is asked for."""

from typing import Any

from nbopt._core import checks
from nbopt._core.foreign import is_on_gpu, is_xarray, tensor_values


def check_device(device: Any) -> str:
    return checks.option(device, "device", ("cpu", "cuda"))


def require_cuda() -> None:
    from nbopt._compiler.cuda.runtime import start

    start()


def device_array(value: Any, name: str) -> Any:
    """Return a view of an array that is on a GPU, bare or inside an xarray. For anything else, ``None``."""
    array = tensor_values(value.data if is_xarray(value) else value)
    if not is_on_gpu(array):
        return None
    require_cuda()
    from nbopt._compiler.cuda.memory import borrow

    return borrow(array, name)


def on_host(value: Any, name: str) -> Any:
    """Copy an array from the GPU, and pass anything else through."""
    if (array := device_array(value, name)) is None:
        return value
    from nbopt._compiler.cuda.memory import download

    return download(array)
