"""``make release-check``: install the last commit in three ways, and run every module of each.

The CUDA kernels are also simulated and compiled on Python 3.13 with NumPy 2.5, which numba-cuda predates.
"""

import shutil
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A clone holds only what was committed, and the build leaves nothing in the checkout.
        run(folder, "git", "clone", "--quiet", ROOT, "clone")
        run(folder, sys.executable, "-m", "build", "--outdir", "dist", "clone")
        sources = {
            "wheel": next(folder.glob("dist/*.whl")).as_uri(),
            "sdist": next(folder.glob("dist/*.tar.gz")).as_uri(),
            "git": f"git+{ROOT.as_uri()}",
        }
        committed = set(run(folder / "clone", "git", "ls-files", "nbopt").split())
        with ThreadPoolExecutor() as pool:
            checks = [
                pool.submit(check, folder / way, source, committed, turn, len(sources))
                for turn, (way, source) in enumerate(sources.items())
            ]
            for way, done in zip(sources, checks, strict=True):
                print(f"{way}: {done.result()}", flush=True)
        print(f"cuda: {check_cuda(folder, sources['wheel'])}")


def check(place: Path, source: str, committed: set[str], turn: int, n_turns: int) -> str:
    builder = venv.EnvBuilder(with_pip=True)
    builder.create(place)
    python = builder.ensure_directories(place).env_exe
    run(place, python, "-m", "pip", "install", "--no-compile", source)
    # Asked for apart, since the pip of Python 3.11 cannot read an extra before a git+file URL.
    run(place, python, "-m", "pip", "install", "--no-compile", "nbopt[plot]")
    listed = run(place, python, "-c", "import importlib.metadata as m; print(*m.files('nbopt'))")
    if missing := committed - set(listed.split()):
        sys.exit(f"{source} lacks {', '.join(sorted(missing))}")
    return run(place, python, shutil.copy(ROOT / "tools" / "tour.py", place), turn, n_turns).strip()


def check_cuda(folder: Path, wheel: str) -> str:
    uv, place = (sys.executable, "-m", "uv"), folder / "cuda"
    run(folder, *uv, "venv", "--python", "3.13", place)
    run(folder, *uv, "pip", "install", "--python", place, f"nbopt[cuda] @ {wheel}", "numpy>=2.5", "pytest")
    python = shutil.which("python", path=venv.EnvBuilder().ensure_directories(place).bin_path)
    tests = "tests/test_cuda_without_a_card.py"
    return run(folder / "clone", python, "-m", "pytest", "-q", "--noconftest", tests).splitlines()[-1]


def run(folder: Path, *command: object) -> str:
    done = subprocess.run([str(word) for word in command], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


if __name__ == "__main__":
    main()
