"""Finding out whether CUDA kernels can run in this process, and naming what is missing if not."""

import os
import re
import warnings
from functools import cache
from importlib import import_module, metadata

import numpy as np

OLDEST_NUMBA_CUDA = (0, 30)
_INSTALL = 'Install nbopt with its cuda extra, as in pip install ".[cuda]"'


@cache
def start() -> None:
    """Raise a ``RuntimeError`` unless the package, the driver, a device and the compiler are all there."""
    _require_package()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # NumPy's, for numba-cuda
        from numba import cuda

        if not cuda.config.ENABLE_CUDASIM:
            _require_device()
            load_compiler()


def _refusal(cause: str, remedy: str) -> RuntimeError:
    return RuntimeError(f'device="cuda" {cause}. {remedy}, or use device="cpu".')


def _require_package() -> None:
    try:
        version = metadata.version("numba-cuda")
    except metadata.PackageNotFoundError:
        raise _refusal("needs the package numba-cuda", _INSTALL) from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_NUMBA_CUDA:
        oldest = ".".join(map(str, OLDEST_NUMBA_CUDA))
        raise _refusal(f"needs numba-cuda {oldest} or later, and found {version}", _INSTALL)


def _require_device() -> None:
    from cuda.bindings import driver

    try:
        [status] = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        remedy = "Install one that supports CUDA 13, and check it with nvidia-smi"
        raise _refusal("found no NVIDIA driver", remedy) from error
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        remedy = "Check that nvidia-smi lists one and that CUDA_VISIBLE_DEVICES does not hide it"
        raise _refusal("found an NVIDIA driver but no GPU", remedy)
    if status != driver.CUresult.CUDA_SUCCESS:
        remedy = "Check it with nvidia-smi, and do not fork a process that has used CUDA"
        raise _refusal(f"could not start the NVIDIA driver ({status.name})", remedy)


def load_compiler() -> None:
    """Make numba-cuda ready to compile, which needs no device."""
    from numba.cuda.cuda_paths import get_cuda_paths

    remedy = f"Set CUDA_HOME to a CUDA toolkit's folder (it is {os.environ.get('CUDA_HOME') or 'not set'})"
    refusal = _refusal("found no CUDA compiler (libnvvm and libdevice)", f"{remedy}. {_INSTALL}")
    try:
        libdevice = get_cuda_paths()["libdevice"].info
    except RuntimeError as error:
        raise refusal from error
    if libdevice is None:
        raise refusal
    # On import this module overloads `numpy.row_stack`, which NumPy 2.5 removed.
    lent = "row_stack" not in vars(np)
    if lent:
        vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        if lent:
            del vars(np)["row_stack"]
