"""Run `tests/cuda` in the simulator, and compile every launch that it made for an H100."""

import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import sparse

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
    marked = re.compile(r"^@(?:Kernel|specialised|crowded)\ndef (\w+)", re.M)
    kernels = {
        f"nbopt._cuda.{source.stem}.{name}"
        for source in ROOT.glob("nbopt/_cuda/*.py")
        for name in marked.findall(source.read_text("utf-8"))
    }
    assert {line.split()[0] for line in compiled} == kernels
    hot = ("descent._visit", "descent._update", "descent._resident", "tiled._contract", "resident._sweep")
    assert all(any(line.endswith(f"{name} single") for line in compiled) for name in hot)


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
    assert re.fullmatch(r'(device="cuda" found no NVIDIA GPU.*device="cpu"\.\n){2}False', printed)


def test_the_cpu_path_never_imports_cuda():
    code = """import sys, numpy as np, nbopt.cvar, nbopt.tensor
nbopt.tensor.spectral_norm(np.eye(2))
sys.exit(", ".join(name for name in sys.modules if name.startswith(("nbopt._cuda", "numba.cuda"))) or 0)"""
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
