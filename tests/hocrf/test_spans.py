"""Reading, scoring and converting tags."""

import re

import numpy as np
import pytest

from nbopt.hocrf import convert_tags, span_f1


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "expected"),
    [
        ("B-x I-x B-x O", "B-x I-x I-x O", {}, 0),
        ("B-x I-x O B-y", "I-x I-x O I-x", {}, 0.5),
        ("B-x E-x S-x O", "B-x I-x B-x O", {}, 1),
        ("B-x L-x U-x O", "B-x L-x O O", {}, 2 / 3),
        ("B M E S", "B E S S", {}, 0.4),
        ("B_x I_x O B_x", "O O O B_x", {}, 2 / 3),
        ("x-B x-I O x-B", "O O O x-B", {}, 2 / 3),
        ("b-x i-x o b-x", "o o o b-x", {}, 2 / 3),
        ("B-O I-O O", "B-O I-O O", {}, 1),
        ("B-x O [PAD]", "O O [PAD]", {"outside": "[PAD]"}, 0),
        ("a a b c", "a a b b", {}, 0.4),
        ("A A B C", "A A B B", {}, 0.4),
        ("O name O name", "O O O O", {}, 0),
        ("- name - name", "- name - -", {"outside": "-"}, 2 / 3),
        ("O O", "O O", {}, 0),
        ("I-x E-x I-x O", "I-x E-x E-x O", {"strict": True}, 2 / 3),
        ("B-x I-x", "B-x I-x", {"strict": True, "scheme": "bioes"}, 0),
    ],
)
def test_span_f1(truth, predicted, options, expected):
    assert span_f1([truth.split(), []], [predicted.split(), []], **options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "named"),
    [
        ([0, 1, 2], "0"),
        (["0", "1"], "'0'"),
        (["B-x", "O", "[PAD]"], "'[PAD]'"),
        (["name", "O", "<pad>"], "'<pad>'"),
        (["B", "I", "X"], "'X'"),
        (["B-x", "I-x", "0"], "'0'"),
        (["B-x", "E-x", "U-x"], "'U-x'"),
    ],
)
def test_labels_of_no_one_scheme_are_refused_by_name(labels, named):
    with pytest.raises(ValueError, match=re.escape(named)):
        span_f1([labels], [labels])


@pytest.mark.parametrize(
    ("letters", "chunk"), [("BI", r"B-(.)(I-\1)*"), ("BIES", r"S-.|B-(.)(I-\1)*E-\1")], ids=["bio", "bioes"]
)
def test_strict_mode_counts_what_a_regular_expression_finds(letters, chunk):
    def chunks(y):
        texts = ("".join(tag.ljust(3) for tag in tags) for tags in y)
        return {
            (k, *found.span(), found[0][2])
            for k, text in enumerate(texts)
            for found in re.finditer(chunk, text)
        }

    tags = ["O", *(f"{letter}-{kind}" for letter in letters for kind in "xy")]
    truth, noise = np.random.default_rng(0).choice(tags, (2, 300, 8))
    predicted = np.where(np.arange(8) % 3, truth, noise)
    true, found = chunks(truth), chunks(predicted)
    assert span_f1(truth, predicted, strict=True) == pytest.approx(
        2 * len(true & found) / (len(true) + len(found))
    )


@pytest.mark.parametrize(
    "tags",
    [
        "B-x I-x I-x B-x O B-y",
        "I-x I-x I-x B-x O I-y",
        "B-x I-x E-x S-x O S-y",
        "B-x I-x L-x U-x O U-y",
        "B_x M_x E_x S_x O S_y",
    ],
)
def test_convert_tags(tags):
    assert convert_tags([tags.split(), []], "bio") == [["B-x", "I-x", "I-x", "B-x", "O", "B-y"], []]
    assert convert_tags([tags.split()], "bioes") == [["B-x", "I-x", "E-x", "S-x", "O", "S-y"]]
