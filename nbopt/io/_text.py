"""The lines of a text file that may be compressed, as a stream."""

import bz2
import codecs
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nbopt._core.memory import memory_size, require_memory
from nbopt.io._atomic import replacing

_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6, mtime=0),
    ".bz2": bz2.compress,
}
# Not str.splitlines, which also breaks at characters that can be part of a token.
_LINE_BREAK = re.compile(r"\r{0,2}\n|\r")
_IN_WORD = bytes(byte not in b"\t\n\r ,;" for byte in range(256))
_CHUNK = 2**18
_WAY_OUT = "Split the file, or read it where there is more memory."
# A file's layout is judged from this many lines at its top.
N_SAMPLED = 20_000


class ContentError(ValueError):
    """A place in a file and its fault, or what a format cannot hold. The caller adds the file or format."""


@contextmanager
def open_lines(path: str | os.PathLike[str], encoding: str, bytes_per_word: int) -> Iterator[Iterator[str]]:
    """Yield the lines, without their ends or a byte order mark, and put the file's name on any error.

    The reader needs about `bytes_per_word` of memory for each word, so a file with too many is refused first.
    """
    _require_path(path)
    try:
        decoder = codecs.getincrementaldecoder(encoding)()
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding, such as 'utf-8'; got {encoding!r}") from None
    with open(path, "rb") as file:
        try:
            if file.seekable():
                _require_room(file, path, bytes_per_word)
                file.seek(0)
            yield chain.from_iterable(_batches(_chunks(file, path), decoder, encoding))
        except ContentError as error:
            raise ValueError(f"{path}, {error}") from None
        except MemoryError:
            raise ValueError(f"{path} does not fit in the memory that is free. {_WAY_OUT}") from None


def _chunks(file: BinaryIO, path: str | os.PathLike[str]) -> Iterator[bytes]:
    stream = _OPENERS.get(Path(path).suffix.lower(), lambda plain: plain)(file)
    try:
        yield from iter(partial(stream.read, _CHUNK), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from None


def _require_room(file: BinaryIO, path: str | os.PathLike[str], bytes_per_word: int) -> None:
    """Count the words, which is far quicker than reading them, and stop as soon as they are too many."""
    chunks, limit, n_bytes, needed = _chunks(file, path), memory_size(), 0, 0
    for chunk in chunks:
        in_word = np.frombuffer(chunk.translate(_IN_WORD), bool)
        n_bytes += len(chunk)
        needed += len(chunk) + bytes_per_word * int(np.count_nonzero(in_word[1:] > in_word[:-1]))
        if needed > limit:
            # A further stretch shows how well the file is compressed.
            n_seen = n_bytes + sum(map(len, islice(chunks, 1024)))
            size = n_seen * os.fstat(file.fileno()).st_size / file.tell()
            what = f"{path}, with about {size / 1e9:,.1f} GB of text,"
            require_memory(needed * size / n_bytes, what, _WAY_OUT)


def _batches(
    chunks: Iterator[bytes], decoder: codecs.IncrementalDecoder, encoding: str
) -> Iterator[list[str]]:
    n_lines, unfinished, returns = 0, list[str](), ""
    for index, chunk in enumerate(chain(chunks, [b""])):
        try:
            text = returns + decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            before = returns + error.object[: error.start].decode(encoding, "replace")
            raise ContentError(
                f"line {n_lines + len(_LINE_BREAK.split(before))}: byte {error.object[error.start]:#04x} is "
                f"not valid {encoding}. Pass the file's encoding, such as encoding='latin-1' or 'utf-16'"
            ) from None
        except UnicodeError as error:
            raise ContentError(f"line 1: {error}. Name the byte order, as in encoding='utf-16-le'") from None
        if "\0" in text:
            line = n_lines + len(_LINE_BREAK.split(text.partition("\0")[0]))
            raise ContentError(f"line {line}: a NUL is not text. If the file is UTF-16, pass that encoding")
        # A chunk may end between a carriage return and its line feed.
        returns = text[-2:][len(text[-2:].rstrip("\r")) :] if chunk else ""
        text = text.removesuffix(returns).removeprefix("\ufeff" * (index == 0))
        *lines, last = _LINE_BREAK.split(text) if "\r" in text else text.split("\n")
        if lines:
            lines[0], unfinished = "".join([*unfinished, lines[0]]), []
        unfinished.append(last)
        n_lines += len(lines)
        yield lines
    yield ["".join(unfinished)]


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


def comment_option(comment: object) -> str | None:
    if comment is not None and not (isinstance(comment, str) and comment):
        raise ValueError(f'comment must be "auto", a prefix such as "#", or None; got {comment!r}')
    return comment


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path; got {path!r}")
