"""Filling the disk cache, by running each paper's ``usual_calls`` on tiny inputs."""

import tempfile
import warnings
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from nbopt._compiler.cache import folders
from nbopt._core.progress import progress_bar
from nbopt._core.threads import compiling_parallel_loops

_PAPERS = "csdpp curvature cvar dictionary fcrf fmeasure hocrf invariance ksubmodular laplacian lattice"
# For each public module, the folders whose kernels it runs.
FOLDERS = {paper: (paper,) for paper in f"{_PAPERS} sparsify subspace tensor torch".split()} | {
    "hypergraph": ("hypergraph",),
    "io": ("hypergraph",),
    "objectives": ("submodular",),
    "plot": ("cvar", "fmeasure"),
}


def precompile(*modules: str | ModuleType, progress: bool = False) -> None:
    """Compile the kernels that the usual calls need, and keep them on disk for every later process.

    Call it once when you build an image or set up a cluster. ``python -m nbopt.precompile`` does the same.
    All modules take some minutes, and what is in the cache already takes no time. The code suits the
    processor that compiles it, so another kind of processor compiles again. Your own objectives, the
    CUDA kernels and direct calls of :mod:`nbopt.kernels` with unusual types still compile on first use.

    Parameters
    ----------
    *modules : str or module
        Such as ``"cvar"`` or ``nbopt.cvar``. By default all.
    progress : bool, default=False
        Whether to show a bar, which counts the modules.

    Raises
    ------
    OSError
        If no folder of the cache can be written.

    Examples
    --------
    >>> import nbopt
    >>> nbopt.precompile("hypergraph")
    """
    names = [str(getattr(module, "__name__", module)).removeprefix("nbopt.") for module in modules]
    if unknown := [name for name in names if name not in FOLDERS]:
        raise ValueError(f"modules must be among {', '.join(sorted(FOLDERS))}; got {unknown[0]!r}")
    _require_writable_cache()
    chosen = dict.fromkeys(folder for name in names or FOLDERS for folder in FOLDERS[name])
    with progress_bar(progress, len(chosen), "modules") as advance, compiling_parallel_loops():
        for folder in chosen:
            with warnings.catch_warnings(action="ignore"):  # the inputs are too small to fit well
                import_module(f"nbopt._impl.{folder}.usual_calls").run()
            advance(1)


def _require_writable_cache() -> None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return
    places = " or ".join(map(str, folders()))
    raise OSError(f"The cache cannot be written in {places}. Set NUMBA_CACHE_DIR to a folder that can.")


precompile.__module__ = "nbopt"
