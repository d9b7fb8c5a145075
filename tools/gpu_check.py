"""Test and time the CUDA kernels on this machine's card. It installs nothing, and needs no network."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import time
from importlib import metadata, util
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("numpy", "scipy", "scikit-learn", "numba", "numba-cuda", "cuda-core", "cuda-bindings", "torch")
PARTS = ("setup", "tests", "timings")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_check", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="run only this, after checking the set-up")
    part = parser.parse_args().part
    if nvcc := shutil.which("nvcc"):
        os.environ.setdefault("CUDA_HOME", str(Path(nvcc).resolve().parents[1]))
    check_setup()
    failed = run_tests() if part in (None, "tests") else 0
    if part in (None, "timings"):
        from tools import gpu_timings

        gpu_timings.main()
    return failed


def check_setup() -> None:
    installed = {each.name.lower().replace("_", "-"): each.version for each in metadata.distributions()}
    versions = ", ".join(f"{name} {installed.get(name, 'missing')}" for name in PACKAGES)
    print(f"Python {platform.python_version()}, {versions}", flush=True)
    from nbopt._compiler.cuda.runtime import start

    try:
        start()
    except RuntimeError as error:
        sys.exit(str(error))
    import numpy as np
    from numba import cuda

    from nbopt._compiler.cuda.memory import download, total, upload

    card = cuda.get_current_device()
    print(f"{card.name}, compute capability {tuple(card.compute_capability)}", flush=True)
    began = time.perf_counter()
    np.testing.assert_array_equal(download(total(upload([[1.0, 2.0], [3.0, 4.0]]))), [4, 6])
    print(f"One kernel compiled and ran in {time.perf_counter() - began:.1f} s", flush=True)


def run_tests() -> int:
    """Nearly all of their time is compilation, which pytest-xdist shares out where it is installed."""
    workers = ["-n", "auto", "--maxprocesses", "8"] if util.find_spec("xdist") else []
    arguments = ["-q", "--tb=short", "-W", "default", "--confcutdir", "tests/cuda", *workers, "tests/cuda"]
    return subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
