"""The kernel that reads feature dicts, against a plain reading of them."""

import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbopt._compiler import cpython
from nbopt._impl.crf.inputs import encode_names
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt.hocrf import CRF

texts = st.text("a:é🙂\0\ud800", max_size=9) | st.sampled_from(["x" * 1020, "y" * 5000, np.str_("z")])
numbers = st.sampled_from([True, False, 0, -1, 3, 0.5, np.float32(2), np.int8(4), np.True_])
lists = st.lists(texts, max_size=3)
leaves = texts | numbers | lists | lists.map(tuple) | st.lists(numbers, max_size=12)
values = st.recursive(leaves, lambda inner: st.dictionaries(texts, inner, max_size=3), max_leaves=6)
positions = st.dictionaries(texts, values, max_size=4) | lists


def plain(value, prefix=()):
    if isinstance(value, str):
        return [(":".join((*prefix, value)), 1)]
    if isinstance(value, dict):
        return [entry for key, inner in value.items() for entry in plain(inner, (*prefix, key))]
    if not isinstance(value, list | tuple):
        return [(":".join(prefix), float(value))]
    inner = (
        plain(each, prefix if isinstance(each, str) else (*prefix, str(k))) for k, each in enumerate(value)
    )
    return [entry for entries in inner for entry in entries]


def check(train, test):
    vocabulary = Vocabulary()
    size = encode_names(train, vocabulary, str).n_columns
    names = vocabulary.keep(np.arange(size))
    assert sorted(names) == sorted({name for position in train for name, _ in plain(position)})
    check_rows(train + test, vocabulary, names)
    assert vocabulary.keep(np.arange(1, size, 2)) == names[1::2]
    check_rows(train + test, vocabulary, names[1::2])


def check_rows(positions, vocabulary, names):
    rows = encode_names(positions, vocabulary, str).matrix().toarray()
    for position, row in zip(positions, rows, strict=True):
        expected = Counter()
        for name, value in plain(position):
            expected[name] += value
        assert row.tolist() == [expected[name] for name in names]


@given(st.lists(positions, min_size=1, max_size=4), st.lists(positions, max_size=3))
def test_any_position_is_read_as_it_is_meant(train, test):
    check(train, test)


@pytest.mark.parametrize("has_gil", [True, False])
def test_deep_wide_and_many_positions(has_gil, monkeypatch):
    monkeypatch.setattr(cpython, "CAN_READ_OBJECTS", has_gil and cpython.CAN_READ_OBJECTS)
    deep = "end"
    for _ in range(12):
        deep = {"in": deep, "n": 2}
    check([deep, {"v": [0.5] * 1200}, *({"w": str(k)} for k in range(1100))], [{"w": "7", "x": "new"}])


def test_reading_keeps_no_reference_and_drops_none():
    word = "".join(["un", "shared"])
    X = [[{"w": word, "l": [word]}] * 50]
    model, watched = CRF().fit(X, [[0] * 50]), (word, X[0][0], X[0][0]["l"])
    before = list(map(sys.getrefcount, watched))
    model.predict(X)
    assert list(map(sys.getrefcount, watched)) == before


@pytest.mark.parametrize("value", [10**400, [1.0, 10**400], 1e51, {"b": np.inf}, ["a", 1], {1: "a"}, [[1.0]]])
def test_a_bad_value_is_placed(value):
    with pytest.raises((TypeError, ValueError), match=r"X\[0\]\[1500\]"):
        CRF().fit([[{"a": 1}] * 1500 + [{"a": value}]], [[0] * 1501])
