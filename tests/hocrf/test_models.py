"""The estimators as people use them."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score

import nbopt
from asv_benches._sequences import accuracy, by_words, chunking, crfsuite, handwriting
from nbopt.hocrf import CRF, SemiMarkovCRF, span_f1
from tests.reference.hocrf import well_formed

X = [[{"w": word} for word in text.split()] for text in ("Ann Lee left", "see New York", "Ann left York")] * 2
y = [["B-P", "I-P", "O"], ["O", "B-L", "I-L"], ["B-P", "O", "B-L"]] * 2
both = pytest.mark.parametrize("estimator", [CRF, SemiMarkovCRF])


@pytest.mark.parametrize(
    ("options", "theirs", "tolerance"),
    [
        ({}, {}, 1e-4),
        ({"c1": 0.1, "c2": 0.1}, {"c1": 0.1, "c2": 0.1}, 1e-3),
        ({"min_freq": 2}, {"feature.minfreq": 2}, 1e-4),
        ({"all_possible_transitions": True}, {"feature.possible_transitions": True}, 1e-4),
        ({"all_possible_states": True}, {"feature.possible_states": True}, 1e-4),
    ],
)
def test_order_1_is_crfsuite(options, theirs, tolerance):
    train, (test, _) = chunking("train", 40), chunking("test", 200)
    model, peer = CRF(**options).fit(*train), crfsuite(*train, **theirs)
    assert model.n_weights_ == peer.n_weights_
    assert model.loss_ == pytest.approx(peer.loss_, rel=tolerance)
    assert accuracy(peer.predict(test), model.predict(test)) >= 99.8


def test_features_are_read_as_crfsuite_reads_them():
    from pycrfsuite import ItemSequence

    positions = [
        {"a": True, "b": False, "c": "x", "-1:c": "x:y", "n": 2.5, "e": ""},
        {"d": {"e": "f", "g": 2}, "l": ["u", "v"], "s": {"q"}, b"by": b"x", "c:x": 3, "a": 0},
        {},
    ]
    for sequence in (positions, positions[:1], [*positions, ["c:x", "z"]], [["a", "b"], []]):
        model = CRF().fit([sequence, [[]]], [range(len(sequence)), [-1]])
        expected = [
            [item.get(name, 0) for name in model.attributes_] for item in ItemSequence(sequence).items()
        ]
        items = ItemSequence(sequence).items()
        assert set(model.attributes_) == {name for item in items for name, value in item.items() if value}
        for given in (sequence, sequence, ItemSequence(sequence)):  # the second is read from the keys' tables
            assert model.encode([given])[0].toarray().tolist() == expected


def test_vectors_frames_and_tables_give_one_model():
    tables = list(np.random.default_rng(0).standard_normal((6, 3, 4)))
    expected = CRF().fit(tables, y).predict_proba(tables)
    for convert in (
        lambda table: [{"v": row.tolist()} for row in table],
        lambda table: [{"v": row} for row in table],
        lambda table: pd.DataFrame(table, columns=list("abcd")),
        sparse.csr_matrix,
    ):
        given = list(map(convert, tables))
        assert_allclose(CRF().fit(given, y).predict_proba(given), expected, atol=1e-9)


def test_frames_of_numbers_give_the_model_of_their_arrays_and_are_read_by_name():
    tables = list(np.random.default_rng(0).integers(0, 2, (6, 3, 4)) * [1, 0, 2, 1])
    frames = [pd.DataFrame(table, columns=list("abcd")) for table in tables]
    plain, named = CRF().fit(tables, y), CRF().fit(frames, y)
    assert (named.attributes_, named.n_weights_) == (list("abcd"), plain.n_weights_)
    shuffled = [frame[list("dcab")].assign(new=1) for frame in frames]
    for model, given in (
        (named, tables),
        (named, shuffled),
        (named, frames[:1] + shuffled[1:]),
        (plain, frames),
    ):
        assert_allclose(model.predict_proba(given), plain.predict_proba(tables), atol=1e-12)


def test_handwriting_at_order_2_has_the_authors_weights():
    train, test = handwriting()
    model = CRF(2, c2=0.5).fit(*train)
    assert (model.n_weights_, len(model.patterns_)) == (3604, 462)
    assert model.loss_ == pytest.approx(979.05, rel=1e-4)
    assert model.score(*test) == pytest.approx(0.8928, abs=1e-3)


def test_segments_help_on_references():
    train, (test, truth) = by_words("cora_refs_train", 100), by_words("cora_refs_test")
    semi, plain = (span_f1(truth, model.fit(*train).predict(test)) for model in (SemiMarkovCRF(), CRF()))
    assert semi >= plain


@both
def test_a_feature_of_1e4(estimator):
    large = [
        [position | {"size": 1e4 * (label == "O")} for position, label in zip(*pair, strict=True)]
        for pair in zip(X, y, strict=True)
    ]
    model = estimator(c2=0.1).fit(large, y)
    assert model.predict(large) == y
    table = model.predict_proba([[{"w": "Ann"}, {"w": "left", "size": 1e9}, {"w": "York"}]])[0]
    assert_allclose(table.sum(axis=1), 1)
    assert table[1, model.classes_.index("O")] == pytest.approx(1)


@pytest.mark.parametrize("model", [CRF(), CRF(2), SemiMarkovCRF()])
def test_100_000_positions(model):
    labels = np.arange(100_000) // 2 % 2
    x = np.eye(2)[labels]
    model.set_params(c2=0.01).fit([x[:40]], [labels[:40]])
    assert model.predict_single(x) == labels.tolist()
    assert_allclose(model.predict_proba([x])[0].sum(axis=1), 1, atol=1e-10)
    assert -1e4 < model.log_probability([x], [labels])[0] < 0


@both
def test_empty_sequences(estimator):
    model = estimator(c2=0.1).fit([[], *X], [[], *y])
    assert model.loss_ == pytest.approx(estimator(c2=0.1).fit(X, y).loss_)
    assert model.predict([[], X[0], []]) == [[], y[0], []]
    assert model.predict([]) == []
    assert model.predict_proba([[]])[0].shape == (0, 5)
    assert model.predict_nbest([[]]) == [[([], 0.0)]]
    assert model.log_probability([[]], [[]]) == 0


@both
@pytest.mark.parametrize("labels", [["a"] * 3, [7, 0, -1], [("a", 1), ("a", 2), ()], ["a", 1, (2,)]])
def test_labels_of_any_kind(estimator, labels, tmp_path):
    nbopt.save(estimator(c2=0.01).fit(X[:1], [labels]), tmp_path / "model")
    model = nbopt.load(tmp_path / "model")
    assert model.predict_single(X[0]) == labels
    assert set(model.predict_marginals_single(X[0])[0]) == set(labels)


@both
def test_a_test_label_that_training_never_saw(estimator):
    model, strange = estimator(c2=0.1).fit(X, y), [["B-P", "I-P", "B-NEW"]]
    assert model.score(X[:1], strange) == pytest.approx(2 / 3)
    assert model.log_probability(X[:1], strange) == -np.inf


@both
@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (X, [*y[:4], ["O"], y[5]], "sequence 4 has 3 positions in X, but 1 labels in y"),
        (X, y[:2], "X has 6 sequences, but y has 2"),
        ([[{"a": 1}, {"a": None}]], [[0, 1]], r"X\[0\]\[1\]: the feature 'a'"),
        ([[], [{"a": np.nan}]], [[], [0]], r"X\[1\]\[0\]: the feature 'a' is nan"),
        ([[{"a": [1.0, "b"]}]], [[0]], "only numbers or only strings"),
        ([["word"]], [[0]], r"X\[0\]\[0\]: a position must be"),
        (X[0], y[0], r"Pass \[X\]"),
        (X[:1], [[0, [1, 2], 0]], r"y\[0\]\[1\].*must be a set"),
        (X[:1], [[None] * 3], "no known label"),
        ([X[0], np.ones((3, 2))], y[:2], r"X\[1\] is a table"),
    ],
)
def test_errors_name_the_place(estimator, features, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator().fit(features, labels)


@both
def test_any_name_survives_saving_and_the_table(estimator, tmp_path):
    names = ["a\nb", "c:d:", "\t é🙂\u2028", "\0\ud800", "<b>"]
    features = [[{name: name} for name in names]]
    model = estimator(c2=0.01).fit(features, [names])
    nbopt.save(model, tmp_path / "model")
    for other in (nbopt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert other.predict(features) == [names]
        assert other.weights().equals(model.weights())
        assert set(other.weights().query("kind == 'state'").attribute) == {f"{name}:{name}" for name in names}
        assert set(other.state_features_) == {(f"{name}:{name}", name) for name in names}


def test_constraints():
    model = CRF(forbidden="bio").fit(X, y)
    assert model.predict_single(X[0], allowed=[None, "I-L", None])[0] == "B-L"
    assert model.predict_marginals_single(X[0][1:])[0]["I-P"] == 0
    assert model.predict_marginals_single(X[0], allowed=[None, "I-L", None])[0]["B-L"] == pytest.approx(1)
    for allowed in (["I-P", None, None], ["O", {"I-P", "I-L"}, None], [None, set(), None], ["typo"] * 3):
        for method in (model.predict, model.predict_proba, model.predict_nbest):
            with pytest.raises(nbopt.InfeasibleError, match=r"sequence 1|allowed\[1\]") as caught:
                method(X[:2], allowed=[None, allowed])
            assert caught.value.witness == 1
    for forbidden, labels, message in [
        ([("O", "B-L", "I-L")], y[1], r"y\[1\]\[0\] starts \('O', 'B-L', 'I-L'\)"),
        ("bio", ["O", "O", "I-P"], r"y\[1\]\[1\] starts \('O', 'I-P'\)"),
        ("bio", ["I-P", "O", "O"], r"y\[1\]\[0\] is 'I-P'"),
        ("bio", ["O", {"I-P", "I-L"}, "O"], "sequence 1"),
    ]:
        with pytest.raises(nbopt.InfeasibleError, match=message):
            CRF(forbidden=forbidden).fit(X[:2], [y[0], labels])
    with pytest.warns(UserWarning, match="typo"):
        CRF(forbidden=[("O", "typo")]).fit(X, y)


def test_segments():
    model = SemiMarkovCRF(c2=0.1).fit(X, [["I-P", "I-P", "O"], *y[1:]])
    assert model.predict_segments(X[:2]) == [[(0, 2, "P")], [(1, 3, "L")]]
    with pytest.raises(ValueError, match=r"y\[0\] has a segment of 2 positions"):
        SemiMarkovCRF(max_length=1).fit(X, y)
    with pytest.raises(ValueError, match=r"got '\[PAD\]'"):
        SemiMarkovCRF().fit(X[:1], [["B-P", "I-P", "[PAD]"]])
    with pytest.raises(nbopt.InfeasibleError, match="max_length"):
        SemiMarkovCRF(max_length=3).fit(X[:1], [["a"] * 3]).predict([X[0] * 2])


@pytest.mark.parametrize(("outside", "max_length"), [("O", None), ("O", 2), (0, None)])
def test_a_run_may_be_longer_than_those_seen(outside, max_length):
    def read(text):
        return [{"w": word, "capital": word.istitle()} for word in text.split()]

    texts = ["Ann Lee saw the dog", "then Bo left", "we saw Ann in the park", "Bo Lee left"]
    labels = [["NAME" if word.istitle() else outside for word in text.split()] for text in texts]
    model = SemiMarkovCRF(max_length=max_length).fit(list(map(read, texts)), labels)
    for repeats in (1, 20):
        sentence = read("then we saw the dog in the park") * repeats
        assert model.predict_single(sentence) == [outside] * len(sentence)


@pytest.mark.parametrize("model", [CRF(forbidden="bioes", c2=0.1), SemiMarkovCRF(c2=0.1)])
@pytest.mark.parametrize("spelling", ["BIES-", "BILU-", "BMES_"])
def test_chunks_with_end_tags_are_well_formed(model, spelling):
    spell = str.maketrans("BIES-", spelling)
    tags = [["B-p", "I-p", "E-p"], ["O", "B-l", "E-l"], ["S-p", "O", "S-l"]]
    labels = [[tag.translate(spell) for tag in each] for each in tags]
    assert model.fit(X[:3], labels).predict(X[:3]) == labels
    for found, _ in model.predict_nbest([X[1][::-1]], 1000)[0]:
        assert well_formed([tag.translate(str.maketrans(spelling, "BIES-")) for tag in found], "bioes")
    with pytest.raises(nbopt.InfeasibleError, match=r"y\[0\]\[2\] is .*may not end"):
        model.fit(
            X[:1],
            [["O", "O", labels[0][0]]] if isinstance(model, CRF) else [[labels[2][0], "O", labels[0][0]]],
        )


@pytest.mark.parametrize("order", [1, 2])
def test_a_label_that_switches_where_an_attribute_says_so(order, tmp_path):
    flips = np.random.default_rng(0).random((60, 12)) < 0.3
    features = [[{"flip": str(flip), "first": t == 0} for t, flip in enumerate(row)] for row in flips]
    labels = (flips.cumsum(axis=1) % 2).tolist()
    for sequence, row in zip(features, flips, strict=True):
        sequence[0]["start"] = str(row[0])
    model = CRF(order, pattern_attributes=["flip"], c2=0.1).fit(features[:40], labels[:40])
    nbopt.save(model, tmp_path / "model")
    assert nbopt.load(tmp_path / "model").predict(features[40:]) == labels[40:]
    assert model.predict_single(features[-1]) == model.predict(model.encode(features))[-1] == labels[-1]
    assert set(model.weights().query("kind == 'pattern attribute'").attribute) == {"flip:True", "flip:False"}
    assert CRF(order, c2=0.1).fit(features[:40], labels[:40]).score(features[40:], labels[40:]) < 0.8
    with pytest.raises(ValueError, match="'fli', which is no feature key"):
        CRF(pattern_attributes=["fli"]).fit(features, labels)


@both
def test_one_sequence_a_call_equals_a_batch(estimator):
    model = estimator(c2=0.1, all_possible_states=estimator is CRF).fit(X, y)
    unusual = [[{"w": "new", "n": 2.5}, ["w:Ann"], {}], [{"w": {"Ann"}}, {"w": "Lee"}], [{"w:York": -3}]]
    for sequence, labels, table in zip(
        *(given := X + unusual, model.predict(given), model.predict_proba(given)), strict=True
    ):
        assert model.predict_single(sequence) == labels
        assert_allclose(model.predict_proba([sequence])[0], table, atol=1e-14)
    with pytest.raises(ValueError, match=r"X\[0\]\[1\]: the feature 'n' is nan"):
        model.predict_single([{}, {"n": np.nan}])


@both
def test_fitted_attributes_cannot_corrupt_a_model(estimator):
    model = estimator(c2=0.1).fit(X, y)
    expected = model.predict_marginals(X)
    model.classes_.remove("O")
    model.patterns_.clear()
    for edit in (model.attributes_.sort, model.state_features_.clear):
        with pytest.raises(TypeError, match="read-only"):
            edit()
    with pytest.raises(TypeError, match="read-only"):
        model.transition_features_["O", "O"] = 1.0
    assert Counter(model.state_features_) == pickle.loads(pickle.dumps(model.state_features_))
    assert model.predict_marginals(X) == pickle.loads(pickle.dumps(model)).predict_marginals(X) == expected


def test_options_as_sklearn_crfsuite_takes_them():
    model = CRF("lbfgs", keep_tempfiles=True, all_possible_states=0, all_possible_transitions=1)
    assert model.fit(X, y).loss_ == CRF(all_possible_transitions=True).fit(X, y).loss_
    with pytest.raises(ValueError, match="algorithm"):
        CRF("pa").fit(X, y)


def test_an_order_beyond_memory_is_refused():
    with pytest.raises(ValueError, match=r"needs [\d,.]+ GB.*Lower order"):
        CRF(10**6).fit([np.ones((100_000, 1))], [np.arange(100_000) % 2])


def test_a_script_for_sklearn_crfsuite(capsys):
    model = CRF(
        algorithm="lbfgs", c1=0.1, c2=None, max_iterations=100, all_possible_transitions=True, verbose=True
    )
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.fit(iter(X), iter(y), X_dev=X, y_dev=y)
    assert "loss=" in capsys.readouterr().out
    assert model.transition_features_["B-P", "I-P"] > 0
    assert 0 not in model.state_features_.values()
    assert model.num_attributes_ == 6 < model.size_
    assert model.predict(model.encode(X)) == model.predict(X).tolist()
    with pytest.warns(ConvergenceWarning, match="Raise max_iterations"):
        model.set_params(max_iterations=1).fit(X, y)


@both
@pytest.mark.parametrize(("options", "kept"), [({"min_freq": 5}, ["w:Ann", "w:left"]), ({"c1": 100}, [])])
def test_attributes_without_a_weight_are_dropped(estimator, options, kept, tmp_path):
    model = estimator(**options).fit([*X, X[0]], [*y, y[0]])
    assert model.attributes_ == kept
    nbopt.save(model, tmp_path / "model")
    assert_allclose(nbopt.load(tmp_path / "model").predict_proba(model.encode(X)), model.predict_proba(X))


@both
def test_model_selection(estimator):
    assert GridSearchCV(estimator(), {"c1": [100, 0], "c2": [0.1]}, cv=2).fit(X, y).best_params_["c1"] == 0
    assert cross_val_score(estimator(c2=0.1), X, y, cv=2).tolist() == [1, 1]
    uneven = [*X[:3], X[0][:2]] * 2, [*y[:3], y[0][:2]] * 2
    assert cross_val_predict(estimator(c2=0.1), *uneven, cv=2).tolist() == uneven[1]


@pytest.mark.parametrize("outside", ["O", 0])
def test_short_stretches_in_training_do_not_make_entities_appear_in_long_ones(outside):
    texts = [
        "Ann saw the Lee",
        "the dog Bo Lee left",
        "we left Ann in",
        "park Bo then we",
        "Bo in park Ann",
    ] * 9
    features = [[{"w": word} for word in text.split()] for text in texts]
    labels = [["NAME" if word.istitle() else outside for word in text.split()] for text in texts]
    sentence = [{"w": word} for word in ["then", "we", "saw", "the", "dog", "in", "the", "park"]]
    assert SemiMarkovCRF(outside=outside).fit(features, labels).predict_single(sentence) == [outside] * 8


def test_a_chunk_may_be_longer_than_those_seen():
    long = [{"w": "Ann"}, *[{"w": "Lee"}] * 3]
    for max_length, is_possible in ((None, True), (2, False)):
        model = SemiMarkovCRF(max_length=max_length).fit(X, y)
        assert np.isfinite(model.log_probability([long], [["B-P", "I-P", "I-P", "I-P"]])[0]) == is_possible
