"""A damaged file reads as something or is refused by name, in bounded memory. It never crashes a reader."""

import bz2
import gzip
import io as streams
import random
import tracemalloc
import warnings
import zipfile
from functools import partial
from pathlib import Path

import pytest

import nbopt
from nbopt import io
from nbopt.hypergraph import Hypergraph

HERE = Path(__file__).parent
MODEL = HERE.parent / "core" / "stored" / "cvar-stream.nbopt"
GRAPH = Hypergraph.from_edges([["a", "b", "c"], ["c", "d"]], weights=[2, 0.5])
READERS = {
    "chunks.txt": io.read_conll,
    "songs.arff": partial(io.read_arff, labels=2),
    "nets.hgr": io.read_hypergraph,
    "graph.json": io.read_hypergraph,
    "graph.edges": partial(io.read_hypergraph, format="edges"),
    "graph.arcs": partial(io.read_hypergraph, format="arcs"),
    "graph.pairs": partial(io.read_hypergraph, format="pairs"),
    "graph.csv": partial(io.read_hypergraph, format="pairs"),
    "graph.konect": partial(io.read_hypergraph, format="pairs"),
    "graph.mtx": io.read_hypergraph,
}
TYPED = {
    "graph.edges": b"1,2,3\n3,4\n",
    "graph.arcs": b"1,2\t3\n3\t4,1\n",
    "graph.pairs": b"1 2 0.5\n2 3 4\n",
    "graph.csv": b"Source,Target,Type,Weight\nann,bo,Undirected,2\n#cy,bo,Directed,1\n",
    "graph.konect": b"% bip posweighted\n1 1 2 1700000000\n2 1 3 1700000001\n",
    "graph.mtx": b"%%MatrixMarket matrix coordinate real symmetric\n4 4 2\n2 1 0.5\n4 3 2\n",
}
# Counts that would ask for terabytes, and what else a reader might trip over.
PIECES = [
    b"",
    b"9" * 12,
    b"9" * 30,
    b"-1",
    b"1e999",
    b"nan",
    b"null",
    b"{",
    b"[",
    b'"',
    b"'",
    b"%",
    b",",
    b"\t",
    b"\n",
    b"\xff",
]
N_COPIES, MOST_BYTES = 400, 50e6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def clean(name, folder):
    if name == "graph.json":
        io.write_hypergraph(GRAPH, folder / "clean.json")
        return (folder / "clean.json").read_bytes()
    return TYPED.get(name) or (HERE / name).read_bytes()


def damaged(content, count):
    """Yield seeded copies in which up to three stretches of bytes have been replaced."""
    generator = random.Random(0)
    for _ in range(count):
        copy = content
        for _ in range(generator.randint(1, 3)):
            start, length = generator.randint(0, len(copy)), generator.choice([0, 0, 1, 1, 2, 9, len(copy)])
            piece = generator.choice([*PIECES, generator.randbytes(1), generator.randbytes(3)])
            copy = copy[:start] + piece + copy[start + length :]
        yield copy


def outcome(read, path, content):
    path.write_bytes(content)
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            found = read(path)
    except ValueError as error:
        found = error
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < MOST_BYTES
    assert not isinstance(found, ValueError) or (path.name in str(found) and len(str(found)) < 1000)
    return found


@pytest.mark.parametrize("name", READERS)
def test_readers(name, folder):
    read, content = READERS[name], clean(name, folder)
    (folder / name).write_bytes(content)
    read(folder / name)  # imports and compiles, outside the measure of memory
    for copy in damaged(content, N_COPIES):
        outcome(read, folder / name, copy)
    for suffix, packed in {".gz": gzip.compress(content, mtime=0), ".bz2": bz2.compress(content)}.items():
        for copy in damaged(packed, 30):
            outcome(read, folder / (name + suffix), copy)


def test_a_damaged_archive_gives_the_same_model_or_none(folder):
    expected = nbopt.load(MODEL)
    for copy in damaged(MODEL.read_bytes(), N_COPIES):
        found = outcome(nbopt.load, folder / "model", copy)
        assert isinstance(found, ValueError) or (found.coef_ == expected.coef_).all()


@pytest.mark.parametrize("part", ["nbopt.json", "0.npy"])
def test_a_sound_archive_with_a_damaged_part(part, folder):
    """As after an edit by hand, where the checksums are right."""
    nbopt.load(MODEL)
    with zipfile.ZipFile(MODEL) as source:
        members = {name: source.read(name) for name in source.namelist()}
    vast = members[part].replace(b"'shape': (", b"'shape': (999999999999, ").replace(b" " * 14 + b"\n", b"\n")
    for copy in [vast, *damaged(members[part], N_COPIES)]:
        with zipfile.ZipFile(buffer := streams.BytesIO(), "w") as archive:
            for name, content in (members | {part: copy}).items():
                archive.writestr(name, content)
        found = outcome(nbopt.load, folder / "model", buffer.getvalue())
        assert isinstance(found, ValueError | nbopt.cvar.CVaRRegressor)
