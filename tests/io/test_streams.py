"""Files are read in chunks, and one that cannot fit is refused before it is parsed."""

import gzip
import os
import threading
from functools import partial

import pytest

from nbopt import io
from nbopt._core import memory
from nbopt.io import _text


@pytest.mark.parametrize("chunk", [1, 2, 3, 7])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_do_not_depend_on_where_chunks_end(chunk, end, encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(_text, "_CHUNK", chunk)
    expected = ["né à", "", "€ 1", "last"]
    (tmp_path / "file").write_bytes(end.join(expected).encode(encoding))
    with _text.open_lines(tmp_path / "file", encoding, 1) as lines:
        assert list(lines) == expected


def test_a_bad_byte_far_down_has_its_line(tmp_path):
    (tmp_path / "file").write_bytes(b"word tag\r\n" * 300_000 + b"caf\xe9 tag\r\n")
    with pytest.raises(ValueError, match="line 300001: byte 0xe9"):
        io.read_conll(tmp_path / "file")


@pytest.mark.parametrize(
    "read",
    [
        io.read_conll,
        io.read_arff,
        *(partial(io.read_hypergraph, format=each) for each in ("hif", "hmetis", "edges", "arcs", "pairs")),
    ],
)
def test_a_file_that_cannot_fit_is_refused_with_its_size(read, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_limits", lambda: [(5e8, "ulimit leaves")])
    (tmp_path / "file.gz").write_bytes(gzip.compress(b"1 2\n" * 2_500_000) * 280)
    with pytest.raises(ValueError, match=r"file\.gz, with about 2\.[78] GB of text.*ulimit leaves 0\.5 GB"):
        read(tmp_path / "file.gz")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=("1,2,3\n3,4\n",)).start()
    assert io.read_hypergraph(tmp_path / "pipe", format="edges").edges == ((1, 2, 3), (3, 4))
