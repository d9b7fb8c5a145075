import bz2
import gzip

import pytest

from asv_benches._sequences import sentences
from nbopt.io import read_conll

CLEAN = "Café NN B-NP\n# # I-NP\n\n# # B-NP\n1\u00a0000\u2028 CD I-NP\n"
EXPECTED = [
    [("Café", "NN", "B-NP"), ("#", "#", "I-NP")],
    [("#", "#", "B-NP"), ("1\u00a0000\u2028", "CD", "I-NP")],
]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="tags.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_conll(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\t\t"),
        CLEAN.replace(" ", "  \t "),
        CLEAN.replace(" ", "\t", 1),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip("\n"),
        "\n\n" + CLEAN.replace("\n\n", "\n\n \n\n") + "\n\n",
        "-DOCSTART- -X- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART-\n"),
        "#begin document (a); part 000\n" + CLEAN + "#end document\n",
        "# sent_id = 1\n" + CLEAN,
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == EXPECTED


def test_compression_and_encodings(read):
    assert read(gzip.compress(CLEAN.encode()), "tags.gz") == EXPECTED
    assert read(bz2.compress(CLEAN.encode()), "tags.bz2") == EXPECTED
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == EXPECTED
    assert read("") == []
    with pytest.raises(ValueError, match=r"tags\.gz is cut off"):
        read(gzip.compress(CLEAN.encode())[:-9], "tags.gz")


def test_between_tabs_a_column_may_hold_spaces(read):
    assert read("New York\tLOC\nis\tO\n") == [[("New York", "LOC"), ("is", "O")]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a x\nb x\n\nc\n", "line 4: expected 2 columns"),
        ("a x y\nb x\nc x\n", "line 1: expected 2 columns"),
        ("a x\r\n\r\né x\r\n".encode("latin-1"), "line 3: byte 0xe9 is not valid utf-8"),
        ("a x\n".encode("utf-16-le"), "line 1: .*UTF-16"),
    ],
)
def test_errors_name_the_file_and_the_line(read, content, message):
    with pytest.raises(ValueError, match=rf"tags\.txt, {message}"):
        read(content)


def test_conll_2000():
    found = sentences("conll2000_test")
    assert (len(found), sum(map(len, found))) == (2012, 47_377)


@pytest.mark.parametrize("text", ["a,x\n,,\nb,y\n", "a;x\nNew York;y\nb;y\n", '"a"\t"x"\n"b"\t"y"\n'])
def test_a_csv_export_is_refused(read, text):
    with pytest.raises(ValueError, match=r"line 1: .*CSV export"):
        read(text)
