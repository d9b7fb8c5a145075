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


@pytest.mark.parametrize("n_columns", [3, 10])
def test_conll_u_has_a_position_for_each_word(read, n_columns):
    words = {"1": "Il", "2-3": "du", "2": "de", "3": "le", "3.1": "va"}
    rows = "".join(f"{k}\t{word}" + "\t_" * (n_columns - 2) + "\n" for k, word in words.items())
    found = read(f"# text = Il du\n{rows}\n" * 2)
    assert [[row[1] for row in sequence] for sequence in found] == [["Il", "de", "le"]] * 2


def test_a_score_is_no_multiword_token(read):
    assert len(read("1 O\n2-3 O\nwin O\n")[0]) == 3


@pytest.mark.parametrize("comment", ["# sent_id = 1", "# id 5f2a\tdomain=en", "#sent_id = 1 a", "# a b"])
@pytest.mark.parametrize("row", ["a _ _ O", "a\t_\t_\tO", "a\tO"])
def test_comments_above_a_sequence(read, comment, row):
    assert read(f"{comment}\n{row}\n\n{comment}\n{row}\n") == [[tuple(row.split())]] * 2


def test_hashtags_are_tokens(read):
    assert read("#win\tO\na\tO\n\n#\tO\n") == [[("#win", "O"), ("a", "O")], [("#", "O")]]


def test_a_doubtful_comment_names_the_argument_that_settles_it(read):
    text = "# first tweet\na NN O\n"
    with pytest.raises(ValueError, match=r"line 1: .*comment=None"):
        read(text)
    assert read(text, comment="# ") == [[("a", "NN", "O")]]
    assert read(text, comment=None) == [[("#", "first", "tweet"), ("a", "NN", "O")]]


def test_in_a_file_of_tabs_a_token_may_be_a_space(read):
    assert read("a\tO\n \tO\nb\tB-X\n") == [[("a", "O"), (" ", "O"), ("b", "B-X")]]
