"""Compiled kernels on disk, a file for each signature.

Numba keeps an index of numbered files, so two processes that save at once can leave it naming each other's
code. Here a file is named by its key, holds that key and a checksum, and appears by a rename. One that is
missing, cut off or impossible to write only costs a compilation.
"""

import hashlib
import os
import pickle
import sys
import uuid
import zlib
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize
from numba.misc.appdirs import AppDirs

_VERSIONS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__


def folders() -> list[Path]:
    """Where code is looked for. It is saved in the first that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "nbopt")]
    return [Path(__file__).parents[1] / "__pycache__", Path(AppDirs("nbopt", False).user_cache_dir)]


def keep_on_disk(dispatcher: Any, numbas_class: Any = caching.FunctionCache) -> None:
    """The function's qualified name must hold a digest of all the source that it is compiled from."""
    dispatcher._cache = _cache_class(numbas_class)(dispatcher.py_func)


@cache
def _cache_class(numbas_class: Any) -> Any:
    class Serialisation(numbas_class._impl_class):
        _locator_classes = (_NoLocator,)

    class Cache(numbas_class):
        _impl_class = Serialisation

        def __init__(self, function: Any) -> None:
            super().__init__(function)
            self._cache_file = _Files(function.__qualname__)

    return Cache


class _NoLocator:
    """Numba's locators refuse a folder that cannot be written, such as one filled when an image was built."""

    def __init__(self, path: str) -> None:
        self._py_file = path  # Numba's warning about a function that cannot be cached reads this

    @classmethod
    def from_function(cls, function: Any, path: str) -> "_NoLocator":
        return cls(path)

    def get_cache_path(self) -> str:
        return str(folders()[0])

    def get_disambiguator(self) -> str:
        return ""

    def get_source_stamp(self) -> None:
        pass

    def ensure_cache_path(self) -> None:
        pass


class _Files:
    def __init__(self, name: str) -> None:
        self.name = name.rpartition(".")[2]

    def _file_name(self, key: Any, level: int) -> str:
        described = repr((key, _VERSIONS, numba.config.BOUNDSCHECK, int(level)))
        return f"{self.name}.{hashlib.sha256(described.encode()).hexdigest()[:24]}.nbc"

    def load(self, key: Any) -> Any:
        """Fully optimised code serves any ``NUMBA_OPT``, but other code serves only its own level."""
        for folder, level in product(folders(), dict.fromkeys([int(numba.config.OPT), 3])):
            with suppress(Exception):  # unpickling can raise nearly anything
                content = (folder / self._file_name(key, level)).read_bytes()
                if content[:4] == _checksum(content[4:]):
                    saved_key, code = pickle.loads(content[4:])
                    if saved_key == key:  # two types can have one name
                        return code
        return None

    def save(self, key: Any, code: Any) -> None:
        content = serialize.dumps((key, code))
        for folder in folders():
            draft = folder / f".{uuid.uuid4().hex}.tmp"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(_checksum(content) + content)
                os.replace(draft, folder / self._file_name(key, numba.config.OPT))
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()

    def flush(self) -> None:
        for folder in folders():
            for path in folder.glob(f"{self.name}.*.nbc"):
                path.unlink(missing_ok=True)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
