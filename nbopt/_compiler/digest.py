"""A digest of the sources that a kernel is compiled from.

Numba checks only a kernel's own file, so it would keep running an old callee after an edit or an
upgrade. With this digest in the kernel's name, a change in any file it imports is a cache miss,
and a change elsewhere is not.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_LOADED_LATE = ("nbopt._compiler.fusion", "nbopt._compiler.lean")
# Kernels are first called from threads, where Python 3.11's `ast.parse` can raise a SystemError.
_IMPORT = re.compile(r"^(?:from|import) (nbopt[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


@cache
def source_digest(modules: frozenset[str]) -> str:
    """Digest these nbopt modules and all the nbopt modules that they import, directly or not."""
    sources: dict[str, bytes] = {}
    pending = [*modules, *_LOADED_LATE]
    while pending:
        module = pending.pop()
        if module not in sources:
            sources[module], imported = _read(module)
            pending += imported
    return hashlib.sha256(b"".join(sources[module] for module in sorted(sources))).hexdigest()[:12]


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """Return a module's source and the nbopt names that it imports."""
    stem = _ROOT.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not path.is_file():  # a name inside a module
        return b"", []
    source = path.read_bytes()
    names = []
    for origin, members in _IMPORT.findall(source.decode()):
        names += [origin, *(f"{origin}.{member}" for member in re.findall(r"(?<! as )\b\w+", members))]
    return source, [name for name in names if name.startswith("nbopt.")]
