"""Recording which kernels the simulator ran, and compiling those for an H100 in another process."""

import pickle
import re
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from nbopt._compiler.cuda.launch import Kernel
from nbopt._compiler.cuda.runtime import load_compiler


@contextmanager
def recording():
    """Yield a dict that fills with (module, name, constants, arguments), once for each set of types."""
    launches, launch = {}, Kernel.on_blocks

    def record(kernel, n_blocks, *arguments, **options):
        name = kernel.body.__qualname__.split(".")[0]
        entry = kernel.body.__module__, name, kernel.variant[1:], _skeleton(arguments, lambda array: array)
        launches[repr((entry[:3], _skeleton(arguments, _kind)))] = entry
        launch(kernel, n_blocks, *arguments, **options)

    with mock.patch.object(Kernel, "on_blocks", record):
        yield launches


def _kind(value):
    return (value.dtype, value.ndim, value.flags.c_contiguous) if np.ndim(value) else type(value)


def _skeleton(value, describe):
    if isinstance(value, tuple):
        parts = [_skeleton(part, describe) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    assert not isinstance(value, np.ndarray), "a host array would be copied at every launch"
    if hasattr(value, "__cuda_ndarray__"):
        value = np.zeros([2] * value.ndim, value.dtype, "C" if value.is_c_contiguous() else "F")
    return describe(value)


def compile_all(path):
    """Yield each kernel's name, its constants, its arguments and its sm_90 PTX, which has been linked."""
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba import cuda, typeof

    card = SimpleNamespace(compute_capability=(9, 0))
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        for module, name, constants, arguments in pickle.loads(Path(path).read_bytes()).values():
            kernel = getattr(import_module(module), name)
            kernel = kernel if isinstance(kernel, Kernel) else kernel(*constants)
            signature = (typeof(arguments),)
            ptx, _ = cuda.compile_ptx(
                kernel.compiled.py_func, signature, cc=(9, 0), launch_bounds=kernel.launch_bounds
            )
            cubin = Linker(ObjectCode.from_ptx(ptx.encode()), options=LinkerOptions(arch="sm_90")).link(
                "cubin"
            )
            assert cubin.code.startswith(b"\x7fELF")
            yield f"{module}.{name}", constants, arguments, ptx


def is_single(arguments):
    """Whether all the floats in the arguments are float32 or complex64."""
    if isinstance(arguments, tuple):
        return all(map(is_single, arguments))
    return np.asarray(arguments).dtype not in (np.float64, np.complex128)


def main(path):
    load_compiler()
    for name, constants, arguments, ptx in compile_all(path):
        assert ".target sm_90" in ptx
        assert not re.search(r"\b(call|trap)\b", ptx), f"{name} {constants} calls out, or can raise"
        assert not (is_single(arguments) and ".f64" in ptx), f"{name} {constants} computes in float64"
        print(name, "single" if is_single(arguments) else "double")
