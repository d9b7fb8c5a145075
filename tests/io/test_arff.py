import bz2
import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from asv_benches._data import data_path
from nbopt.io import read_arff

CLEAN = Path(__file__).with_name("songs.arff").read_text("utf-8")
HEADER = CLEAN[: CLEAN.index("1,0,72")]
SPARSE = HEADER + "{0 1,2 72,3 0.5}\n{1 1, 3 -1.25}\n{2 140}\n"
X, Y = [[72, 0.5], [0, -1.25], [140, 0]], [[1, 0], [0, 1], [0, 0]]
LAST = "@relation r\n@attribute x numeric\n@attribute a {0,1}\n@attribute b {0,1}\n@data\n2.5,1,0\n"
BINARY = "@relation r\n" + "".join(f"@attribute {name} {{0,1}}\n" for name in "abcde") + "@data\n1,0,0,1,1\n"


def xml(*names):
    labels = "".join(f'<label name="{name}"></label>' for name in names)
    return f'<?xml version="1.0"?><labels xmlns="http://mulan.sourceforge.net/labels">{labels}</labels>'


def dense(table):
    return table.toarray() if sparse.issparse(table) else table


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="songs.arff", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_arff(tmp_path / name, **options)

    return write_and_read


FORMS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: "\ufeff" + text,
    "no last line end": str.rstrip,
    "upper case": lambda text: re.sub(r"@\w+|numeric", lambda word: word[0].upper(), text),
    "other numbers": lambda text: text.replace("numeric", "real [0, 200]", 1).replace("numeric", "integer"),
    "comments": lambda text: "% it's @data\n" + text.replace("\n", " % a 'note, {1}\n%\n"),
    "blanks": lambda text: text.replace(",", " , ").replace("\n", " \t\n\n  "),
    "tabs": lambda text: re.sub(r"(?<!-C) ", "\t", text),
    "quoted names": lambda text: text.replace("calm", "'calm'").replace("sad", '"sad"'),
    "quoted values": lambda text: text.replace("{0,1}", "{'0','1'}").replace("72", "'72'"),
    "numeric labels": lambda text: text.replace("{0,1}", "numeric"),
    "no blank before the values": lambda text: text.replace(" {0,1}", "{0,1}"),
    "unquoted relation": lambda text: text.replace("'", ""),
}


@pytest.mark.parametrize("text", [CLEAN, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(read, text, form):
    found = read(FORMS[form](text))
    assert sparse.issparse(found.X) == (text is SPARSE)
    assert (dense(found.X).tolist(), found.Y.tolist()) == (X, Y)
    assert (found.label_names, found.feature_names) == (["calm", "sad"], ["tempo", "loudness"])


def test_other_rows_compression_and_encodings(read):
    for found in (
        read(HEADER + "1\t0\t72\t0.5\n{1 1,3 -1.25}\n0 0 1.4e2 0\n"),
        read(gzip.compress(CLEAN.encode()), "songs.arff.gz"),
        read(bz2.compress(CLEAN.encode()), "songs.arff.bz2"),
        read(CLEAN.encode("utf-16"), encoding="utf-16"),
    ):
        assert (found.X.tolist(), found.Y.tolist()) == (X, Y)
    assert (read(HEADER).X.shape, read(HEADER).Y.shape) == ((0, 2), (0, 2))
    assert read(HEADER + "{}\n").X.toarray().tolist() == [[0, 0]]


def test_names_stay_as_they_are(read):
    names = {"calm": r"'it\'s 100%, {a}'", "sad": '"größe <b>"', "tempo": "-", "loudness": "0"}
    found = read(re.sub("|".join(names), lambda name: names[name[0]], CLEAN))
    assert (found.label_names, found.feature_names) == (["it's 100%, {a}", "größe <b>"], ["-", "0"])


@pytest.mark.parametrize("row", ["?,1,?,2", "{0 ?,1 1,2 ?,3 2}"])
def test_a_question_mark_is_nan(read, row):
    found = read(HEADER + row)
    assert_array_equal(dense(found.X), [[np.nan, 2]])
    assert_array_equal(found.Y, [[np.nan, 1]])


@pytest.mark.parametrize(("off", "on"), [("-1", "1"), ("FALSE", "TRUE"), ("no", "yes"), ("0.0", "1.0")])
def test_labels_by_their_meaning_and_not_their_order(read, off, on):
    header = HEADER.replace("{0,1}", f"{{{off},{on}}}", 1).replace("{0,1}", f"{{{on},{off}}}")
    assert read(f"{header}{on},{off},0,0\n{off},{on},0,0").Y.tolist() == [[1, 0], [0, 1]]
    assert read(header + "{}").Y.tolist() == [[0, 1]]  # an omitted entry is the first value


@pytest.mark.parametrize("row", ["1,'a, b',red,30,2020-01-02", "{0 1,1 'a, b',2 red,3 30,4 2020-01-02}"])
def test_nominal_string_and_date_attributes(read, row):
    kinds = {"y": "{0,1}", "id": "string", "hue": "{blue,red}", "size": "{10,30}", "day": "date 'yyyy-MM-dd'"}
    header = "@relation r\n" + "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    found = read(f"{header}@data\n{row}", labels=["y"])
    assert (dense(found.X).tolist(), found.categories) == ([[1, 30]], {"hue": ["blue", "red"]})
    assert found.strings == {"id": ["a, b"], "day": ["2020-01-02"]}
    assert found.to_xarray().X.sel(feature="size") == 30


def test_labels_first_or_last(read, tmp_path):
    (tmp_path / "tags.xml").write_text(xml("b", "a"))
    for labels in (2, -2, ["a", "b"], range(1, 3), tmp_path / "tags.xml", str(tmp_path / "tags.xml")):
        found = read(LAST, labels=labels)
        assert (found.X.tolist(), found.Y.tolist(), found.label_names) == ([[2.5]], [[1, 0]], ["a", "b"])
    assert read(LAST, labels=["b", "a"]).Y.tolist() == [[0, 1]]
    assert read(LAST.replace("@relation r", "@relation 'r: -C -2'")).label_names == ["a", "b"]
    assert read(CLEAN, labels=2).label_names == ["calm", "sad"]
    with pytest.raises(ValueError, match="both the first and the last 2"):
        read(BINARY, labels=2)
    with pytest.raises(ValueError, match="no XML file beside it and no -C count"):
        read(LAST)


def test_a_stale_count_in_the_relations_name(read, tmp_path):
    stale = BINARY.replace("@relation r", "@relation 'r: -C 2'")
    moved = stale.replace("-C 2", "-C 2-weka.filters.unsupervised.attribute.Reorder-R3-last,1-2")
    with pytest.raises(ValueError, match="count may be stale"):
        read(moved)
    with pytest.raises(ValueError, match=r"line 2: the label 'x' must be 0 or 1|line 6: the label 'x'"):
        read(LAST.replace("@relation r", "@relation 'r: -C 2'"))
    assert read(stale, labels=-2).label_names == ["d", "e"]
    (tmp_path / "songs.xml").write_text(xml("e", "d"))
    for text in (stale, moved):
        for labels in (None, 2):
            assert read(text, "songs-train.arff", labels=labels).label_names == ["d", "e"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends before @data"),
        ("a,b\n1,2\n", "line 1: expected @relation"),
        (CLEAN.replace("@attribute tempo", "@atribute tempo"), "line 5: expected @relation"),
        (CLEAN.replace("tempo", "the tempo"), "line 5: .*need quotes"),
        (CLEAN.replace("tempo", "sad"), "line 5: .*already declared on line 4"),
        (CLEAN.replace("sad {0,1}", "sad {0,1,2}"), "line 4: the label 'sad' must be declared"),
        (CLEAN.replace("-C 2", "-C 9"), "has 4 attributes"),
        (HEADER + "1,0,72", "line 9: expected 4 values"),
        (HEADER + "1,0,72,0,5", "line 9: expected 4 values"),
        (HEADER + "1,0,fast,1", "line 9: expected a number, not 'fast'"),
        (HEADER + "2,0,72,1", "line 9: .*2"),
        (HEADER + "1,0,72,1,{3}", "line 9: a row's weight"),
        (HEADER + "{4 1}", "line 9: an index is not below 4"),
        (HEADER + "{2 1,2 5}", "line 9: .*each index once"),
        (HEADER + "{2 1,3", "line 9: a sparse row must end"),
        (CLEAN.replace("sad", "s\xe4d").encode("latin-1"), "line 4: .*encoding"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"songs\.arff.*{message}"):
        read(text)


def test_labels_that_the_file_lacks_are_named(read, tmp_path):
    (tmp_path / "broken.xml").write_text(xml("a")[:-3])
    for labels, message in [
        (["calm", "glad"], r"lists \['glad'\]"),
        (["calm", 0], "more than once"),
        ([], "lists no label"),
        (tmp_path / "broken.xml", r"broken\.xml is not an XML file"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(CLEAN, labels=labels)


@pytest.mark.parametrize(
    ("names", "shape", "n_labels", "n_ones"),
    [
        ("emotions-train.arff.gz emotions-test.arff.gz", (593, 72), 6, 1108),
        ("scene-train.arff.gz scene-test.arff.gz", (2407, 294), 6, 2585),
        ("yeast-train.arff.gz yeast-test.arff.gz", (2417, 103), 14, 10241),
        ("medical-train.arff.gz medical-test.arff.gz", (978, 1449), 45, 1218),
        ("enron-train.arff.gz enron-test.arff.gz", (1702, 1001), 53, 5750),
        ("cal500.arff.gz", (502, 68), 174, 13074),
        ("Corel5k-train-sparse.arff.gz Corel5k-test-sparse.arff.gz", (5000, 499), 374, 17610),
        ("delicious-train.arff.gz delicious-test.arff.gz", (16105, 500), 983, 306317),
        ("meka-Enron.arff.bz2", (1702, 1001), 53, 5750),
        ("meka-Music.arff.gz", (592, 71), 6, 1107),
    ],
    ids=lambda value: value.split(".")[0] if isinstance(value, str) else "",
)
def test_the_public_sets(names, shape, n_labels, n_ones):
    parts = [read_arff(data_path(f"multilabel/{name}")) for name in names.split()]
    Y = np.vstack([part.Y for part in parts])
    assert (sum(part.X.shape[0] for part in parts), parts[0].X.shape[1]) == shape
    assert (Y.shape, Y.sum()) == ((shape[0], n_labels), n_ones)


def test_nominal_values_that_are_one_number_stay_apart(read):
    found = read("@relation r\n@attribute y {0,1}\n@attribute code {01,1}\n@data\n0,01\n1,1\n", labels=["y"])
    assert (found.X.tolist(), found.categories) == ([[0], [1]], {"code": ["01", "1"]})


def test_only_ascii_blanks_and_commas_part_values_as_in_weka(read):
    header = "@relation r\n@attribute y {0 1}\n@attribute town {Le\u00a0Mans,'?',}\n@data\n"
    found = read(header + "0,Le\u00a0Mans,\n1 '?',\n1,?,\n", labels=["y"])
    assert (found.Y.tolist(), found.categories) == ([[0], [1], [1]], {"town": ["Le\u00a0Mans", "?"]})
    assert_array_equal(found.X, [[0], [1], [np.nan]])
    assert read(HEADER + "1,0,72,0.5,\n{1 1,3 -1.25,},\n").X.tolist() == X[:2]
