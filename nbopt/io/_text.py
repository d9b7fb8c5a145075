"""The lines of a text file that may be compressed."""

import bz2
import codecs
import gzip
import os
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nbopt.io._atomic import replacing

_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.decompress, ".bz2": bz2.decompress}
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6, mtime=0),
    ".bz2": bz2.compress,
}
# Not str.splitlines, which also breaks at characters that can be part of a token.
_LINE_BREAK = re.compile(r"\r*\n|\r")


def read_lines(path: str | os.PathLike[str], encoding: str) -> list[str]:
    """Return the lines, without their ends or a byte order mark. An error names the file and the line."""
    _require_path(path)
    try:
        codecs.lookup(encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding, such as 'utf-8'; got {encoding!r}") from None
    data = Path(path).read_bytes()
    try:
        text = _DECOMPRESSORS.get(Path(path).suffix.lower(), bytes)(data).decode(encoding)
    except UnicodeDecodeError as error:
        line = len(_LINE_BREAK.findall(error.object[: error.start].decode(encoding, "replace"))) + 1
        raise ValueError(
            f"{path}, line {line}: byte {error.object[error.start]:#04x} is not valid {encoding}. "
            "Pass the file's encoding, such as encoding='latin-1' or 'utf-16'"
        ) from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from None
    if "\0" in text:
        line = len(_LINE_BREAK.findall(text[: text.index("\0")])) + 1
        raise ValueError(f"{path}, line {line}: a NUL is not text. If the file is UTF-16, pass that encoding")
    return _LINE_BREAK.split(text.removeprefix("\ufeff"))


def write_lines(path: str | os.PathLike[str], lines: list[str]) -> None:
    """Write UTF-8, all or nothing."""
    data = _COMPRESSORS.get(Path(path).suffix.lower(), bytes)("\n".join([*lines, ""]).encode())
    with replacing(path) as file:
        file.write(data)


def plain_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix before that of any compression."""
    _require_path(path)
    name = Path(Path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSORS else name).suffix


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path; got {path!r}")
