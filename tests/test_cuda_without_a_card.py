"""Run `tests/cuda` in the simulator, and compile every launch that it made for an H100."""

import re
import subprocess
import sys
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from types import SimpleNamespace
from unittest import mock

import numba
import numpy as np
import pytest
from scipy import sparse

from nbopt._compiler.cuda import runtime
from nbopt._core.foreign import tensor_values
from nbopt.cvar import CVaRRegressor, path
from nbopt.tensor import spectral_norm
from tests.cvar import tables
from tests.processes import ROOT, run_python

needs_numba_cuda = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the cuda extra")


@needs_numba_cuda
def test_every_kernel_agrees_with_the_cpu_and_compiles(tmp_path):
    launches = tmp_path / "launches.pickle"
    arguments = ["-q", "--tb=short", "-p", "no:cacheprovider", "--confcutdir", "tests/cuda", "tests/cuda"]
    run_python(
        f"import sys, pytest; sys.stdout = sys.stderr; sys.exit(pytest.main({arguments}))",
        NUMBA_ENABLE_CUDASIM=1,
        NBOPT_LAUNCHES=launches,
    )
    compiled = run_python(f"from tests.cuda.launches import main; main({str(launches)!r})").splitlines()
    marked = re.compile(r"^@(?:Kernel|specialised|memory_bound|in_large_blocks)\ndef (\w+)", re.M)
    kernels = {
        ".".join([*source.relative_to(ROOT).with_suffix("").parts, name])
        for source in ROOT.glob("nbopt/**/cuda/*.py")
        for name in marked.findall(source.read_text("utf-8"))
    }
    assert {line.split()[0] for line in compiled} == kernels
    hot = ("_visit", "_update", "_resident", "_contract", "_sweep")
    assert all(any(line.endswith(f".{name} single") for line in compiled) for name in hot)


@needs_numba_cuda
def test_no_device_is_a_clear_error():
    printed = run_python(
        """
        import numpy as np
        from nbopt.cvar import CVaRRegressor
        from nbopt.tensor import spectral_norm
        model, X = CVaRRegressor(device="cuda"), np.eye(3)
        for call in (lambda: model.fit(X, X[0]), lambda: spectral_norm(X, device="cuda")):
            try:
                call()
            except RuntimeError as error:
                print(error)
        print(hasattr(model, "n_features_in_"))
        """,
        CUDA_VISIBLE_DEVICES="",
    )
    assert re.fullmatch(r'(device="cuda" found .*no (NVIDIA driver|GPU).*device="cpu"\.\n){2}False', printed)


@pytest.fixture
def host(monkeypatch):
    """A host on which all is well, until a test takes something away."""
    from cuda.bindings import driver

    def answer(status):
        monkeypatch.setattr(driver, "cuInit", lambda flags: (getattr(driver.CUresult, status),))

    answer("CUDA_SUCCESS")
    return SimpleNamespace(answer=answer, driver=driver, start=runtime.start.__wrapped__)


@needs_numba_cuda
def test_each_missing_part_of_cuda_is_named(host, monkeypatch):
    def refused(message):
        with pytest.raises(RuntimeError, match=message):
            host.start()

    before = vars(np).get("row_stack")
    host.start()
    assert vars(np).get("row_stack") is before
    paths = "numba.cuda.cuda_paths.get_cuda_paths"
    monkeypatch.setattr(paths, lambda: {"libdevice": SimpleNamespace(info=None)})
    refused("no CUDA compiler.*Set CUDA_HOME")
    monkeypatch.setattr(paths, mock.Mock(side_effect=RuntimeError("libnvvm.so.4 not found")))
    refused("no CUDA compiler.*Set CUDA_HOME")
    host.answer("CUDA_ERROR_NO_DEVICE")
    refused("an NVIDIA driver but no GPU")
    host.answer("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH")
    refused("could not start the NVIDIA driver .CUDA_ERROR_SYSTEM_DRIVER_MISMATCH")
    monkeypatch.setattr(host.driver, "cuInit", mock.Mock(side_effect=RuntimeError("no libcuda.so.1")))
    refused("no NVIDIA driver")
    monkeypatch.setattr(metadata, "version", lambda name: "0.9.1")
    refused("needs numba-cuda .* or later, and found 0.9.1")
    monkeypatch.setattr(metadata, "version", mock.Mock(side_effect=metadata.PackageNotFoundError))
    refused("needs the package numba-cuda")


@needs_numba_cuda
@pytest.mark.parametrize("can_flatten", [True, False])
def test_a_bound_launch_flattens_once_or_is_the_public_one(can_flatten, monkeypatch):
    from numba.cuda.dispatcher import _Kernel

    from nbopt._compiler.cuda.launch import Kernel

    kernel, direct = Kernel(lambda: None), mock.Mock()
    kernel.compiled = mock.MagicMock(typeof_pyval=numba.typeof)
    compiled = kernel.compiled.compile.return_value = SimpleNamespace(extensions=[], library=mock.Mock())
    if can_flatten:
        compiled._prepare_args = partial(_Kernel._prepare_args, compiled)
    monkeypatch.setattr("cuda.core.launch", direct)
    monkeypatch.setattr("cuda.core.Stream", mock.Mock())
    monkeypatch.setattr("cuda.core.LaunchConfig", dict)
    kernel.bound(5, (0.5, 7), n_integers=1)(9)
    if can_flatten:
        _, grid, _, half, seven, last = direct.call_args.args
        assert (grid, half.value, seven.value, last) == ({"grid": 5, "block": 128}, 0.5, 7, 9)
    else:
        kernel.compiled[5, 128].assert_called_once_with(((0.5, 7), 9))
        direct.assert_not_called()


def test_the_lazy_flags_of_a_torch_tensor_are_applied():
    X = pytest.importorskip("torch").tensor([1 + 2j, 3 - 1j])
    assert np.array_equal(tensor_values(X.conj()).numpy(), [1 - 2j, 3 + 1j])
    assert np.array_equal(tensor_values(X.conj().imag).numpy(), [-2, 1])


def test_the_cpu_path_never_imports_cuda():
    code = """import sys, numpy as np, nbopt.cvar, nbopt.tensor
nbopt.tensor.spectral_norm(np.eye(2))
ours = [name for name in sys.modules if name.startswith(("nbopt", "numba"))]
sys.exit(", ".join(name for name in ours if ".cuda" in name) or 0)"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""


def test_options_that_the_gpu_lacks_are_named():
    X, y = tables.regression()
    with pytest.raises(ValueError, match=r"solver='exact' does not run.*device=\"cpu\""):
        CVaRRegressor(solver="exact", device="cuda").fit(X, y)
    with pytest.raises(TypeError, match="takes a dense X"):
        CVaRRegressor(device="cuda").fit(sparse.csr_array(X), y)
    for call in (
        lambda: CVaRRegressor(device="gpu").fit(X, y),
        lambda: path(CVaRRegressor(), X, y, tails=[0.5], device="gpu"),
        lambda: spectral_norm(np.eye(2), device="gpu"),
    ):
        with pytest.raises(ValueError, match="device must be"):
            call()
