"""The lines of a text file that may be compressed."""

import bz2
import codecs
import gzip
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path

_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.decompress, ".bz2": bz2.decompress}
# Not str.splitlines, which also breaks at characters that can be part of a token.
_LINE_BREAK = re.compile(r"\r*\n|\r")


def read_lines(path: str | os.PathLike[str], encoding: str) -> list[str]:
    """Return the lines, without their ends or a byte order mark. An error names the file and the line."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path; got {path!r}")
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
