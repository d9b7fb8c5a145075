import pickle
from itertools import pairwise

import dask
import dask.bag as db
import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbopt import InfeasibleError
from nbopt.hocrf import CRF, SemiMarkovCRF
from tests.dask.inputs import tagged_sequences

X, y = tagged_sequences()


def bag(items, cuts=(0, 0, 1, 25, 25, 60)):
    parts = [items[first:last] for first, last in pairwise(cuts)]
    return db.from_delayed([dask.delayed(part, traverse=False) for part in parts])


def assert_same_model(found, expected):
    assert (found.classes_, found.patterns_) == (expected.classes_, expected.patterns_)
    assert (found.attributes_, found.n_weights_) == (expected.attributes_, expected.n_weights_)
    assert found.loss_ == pytest.approx(expected.loss_, rel=1e-9)
    assert_allclose(found.state_weights_.toarray(), expected.state_weights_.toarray(), atol=1e-5)
    assert_allclose(found.structure_weights_, expected.structure_weights_, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"order": 2, "min_freq": 3},
        {"c1": 0.2, "forbidden": "bio", "all_possible_states": True, "all_possible_transitions": True},
    ],
    ids=str,
)
def test_a_bag_gives_the_model_that_a_list_gives(options):
    assert_same_model(CRF(**options).fit(bag(X), bag(y)), CRF(**options).fit(X, y))


def test_tables_partial_labels_and_other_partitions():
    tables = [
        np.array([[len(position["word"]), position["size"]] for position in each]).reshape(-1, 2)
        for each in X
    ]
    partial = [
        [None if t == 1 else {label, "O"} if t == 2 else label for t, label in enumerate(each)] for each in y
    ]
    expected = CRF().fit(tables, partial)
    for labels in (partial, bag(partial, (0, 10, 10, 59, 60))):
        assert_same_model(CRF().fit(bag(tables), labels), expected)


def test_many_partitions_are_added_up_in_a_tree():
    cuts = (0, *range(0, 61, 3))
    assert_same_model(CRF().fit(bag(X, cuts), y), CRF().fit(X, y))


def test_features_are_made_once():
    made = []
    pairs = db.from_sequence(range(60), npartitions=4).map(lambda k: made.append(k) or (X[k], y[k]))
    assert CRF().fit(pairs.pluck(0), pairs.pluck(1)).n_iter_ > 5
    assert sorted(made) == list(range(60))


def test_predictions_are_lazy():
    model = CRF().fit(X, y)
    allowed = [["O"] + [None] * (len(each) - 1) if each else None for each in X]
    lazy, pinned = model.predict(bag(X)), model.predict(bag(X), allowed=bag(allowed))
    expected = model.predict(X), model.predict(X, allowed=allowed)
    spoiled = model.predict(bag([*X[:-1], [{"size": np.nan}]]))
    model.fit(X[:5], y[:5])
    assert dask.compute(lazy, pinned, scheduler="sync") == expected
    with pytest.raises(ValueError, match=r"X\[34\]\[0\]"):
        spoiled.compute(scheduler="sync")
    with pytest.raises(TypeError, match="allowed must be a bag"):
        model.predict(bag(X), allowed=allowed)


@pytest.mark.parametrize(
    ("last_x", "last_y", "message"),
    [
        ([[{"size": np.nan}]], [["O"]], r"In chunk 4: X\[34\]\[0\]"),
        ([[{}]], [[np.nan]], r"In chunk 4: y\[34\]\[0\]"),
        ([[{}]], [["O", "O"]], "1 positions in X, but 2 labels"),
        ([[{}]], [], "X has 60 sequences, but y has 59"),
    ],
)
def test_a_refused_fit_leaves_the_model_unchanged(last_x, last_y, message):
    model = CRF().fit(X[:5], y[:5])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(bag(X[:-1] + last_x), bag(y[:-1] + last_y))
    assert pickle.dumps(model) == before


def test_a_witness_counts_from_the_start_of_the_bag():
    with pytest.raises(InfeasibleError) as caught:
        CRF(forbidden="bio").fit(bag([*X[:-1], [{}]]), [*y[:-1], ["I-N"]])
    assert caught.value.witness == 59


def test_partitions_must_agree():
    with pytest.raises(TypeError, match="tables of numbers in some partitions"):
        CRF().fit(bag([[["a"]], np.ones((1, 2))], (0, 1, 2)), [["O"], ["O"]])
    with pytest.raises(ValueError, match="different numbers of columns"):
        CRF().fit(bag([np.ones((1, 3)), np.ones((1, 2))], (0, 1, 2)), [["O"], ["O"]])


def test_other_uses_of_a_bag_are_refused():
    model = CRF().fit(X, y)
    for call in (SemiMarkovCRF().fit, model.score, model.log_probability):
        with pytest.raises(TypeError, match=r"5 partitions .* needs the data in memory"):
            call(bag(X), y)
