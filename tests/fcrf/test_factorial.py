from itertools import pairwise

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import nbopt
from asv_benches.fcrf import fit_for, many_chains
from nbopt import InfeasibleError
from nbopt._impl.fcrf import recursions
from nbopt.fcrf import FactorialCRF
from nbopt.hocrf import CRF
from nbopt.kernels.fcrf import viterbi
from tests.reference import hocrf as reference
from tests.reference.fcrf import joint_scores

A, B, C, D = (0, "a"), (1, "b"), (1, "c"), (0, "c")
y = [[A, B, B], [C], [B, A, C], [A, A], [C, B, A], [D, A, B]]
X = [np.random.default_rng(seed).standard_normal((len(labels), 2)) for seed, labels in enumerate(y)]
KINDS = {
    "closed": {},
    "dense": {"mode": "open", "recursion": "dense"},
    "marked": {"mode": "open", "recursion": "marked"},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
@pytest.mark.parametrize(
    ("order", "transitions", "partial"),
    [(1, False, False), (1, True, True), ([2, 1], True, False), (2, False, True)],
)
def test_inference_and_training_equal_enumeration(kind, order, transitions, partial):
    labels = [[A, (None, {"b", "c"}), None], [(1, None)], *y[2:]] if partial else y
    model = FactorialCRF(order=order, pattern_transitions=transitions, c2=0.1, tol=1e-13, **KINDS[kind])
    model.fit(X, labels)
    n_bounded = (kind == "marked") * (len(model.classes_) + len(model.joint_transitions_))
    reference.check_minimum(model, X, labels, joint_scores, n_bounded)
    for factor in (1, 500):
        reference.magnify(model, factor)
        reference.check_inference(model, X[:4], labels[:4], joint_scores)
        for c, table in enumerate(model.predict_chain_proba(X[:1])[0]):
            scored = joint_scores(model, X[0])
            possible = sorted({label for labelling in scored for label in labelling})
            members = [[label[c] == k for k in model.chain_classes_[c]] for label in possible]
            assert_allclose(table, reference.marginals(scored, possible) @ members, atol=1e-10)


@each_kind
@pytest.mark.parametrize(
    ("order", "forbidden"), [(1, {1: "bioes"}), (2, {1: "bioes"}), (1, {0: [(1, 1, 1)], 1: [("B-x", "O")]})]
)
def test_forbidden_strings_of_a_chain(kind, order, forbidden, tmp_path):
    b, e, o, p = (0, "B-x"), (1, "E-x"), (0, "O"), (1, "O")
    labels = [[b, e, p], [o], [o, b, e], [b, e], [p, p, o], [None, e, o]]
    model = FactorialCRF(order=order, forbidden=forbidden, c2=0.1, tol=1e-13, **KINDS[kind]).fit(X, labels)
    reference.check_minimum(model, X, labels, joint_scores, (kind == "marked") * len(model.classes_))
    nbopt.save(model, tmp_path / "model")
    reference.check_inference(nbopt.load(tmp_path / "model"), X[:4], labels[:4], joint_scores)
    for x, scores in zip(X, model.label_scores(X), strict=True):
        assert viterbi(scores, model.structure_).score == pytest.approx(max(joint_scores(model, x).values()))
    with pytest.raises(InfeasibleError, match=r"y\[1\]\[0\] starts \('B-x', 'O'\)"):
        model.fit(X[2:4], [labels[2], [b, o]])


def test_a_scheme_finds_the_chain_of_tags():
    labels = [[("NN", "B-x"), ("NN", "I-x"), ("VB", "O")]]
    for forbidden in ("bio", [None, "bio"]):
        model = FactorialCRF(forbidden=forbidden).fit(X[:1], labels)
        assert model.log_probability(X[:1], [labels[0][::-1]]) == -np.inf


def test_negative_weights_on_long_sequences_do_not_cancel():
    """With every tuple listed, the open model is the closed one."""
    every = [(i, k) for i in (0, 1) for k in "abc"]
    closed, opened = (
        FactorialCRF(mode=mode, joint_labels=every, pattern_transitions=True).fit(X, y)
        for mode in ("closed", "open")
    )
    assert opened.recursion_ == "dense"
    opened.state_weights_ = closed.state_weights_ = 3 * closed.state_weights_
    opened.structure_weights_ = closed.structure_weights_ = closed.structure_weights_ - 20
    long = [np.random.default_rng(0).standard_normal((300, 2))]
    assert_allclose(opened.predict_proba(long), closed.predict_proba(long), atol=1e-10)
    assert opened.predict(long) == closed.predict(long)


def test_the_two_open_recursions_agree_on_long_sequences():
    features, labels = many_chains(5, 2)
    marked, dense = (
        fit_for(8, (features, labels), pattern_transitions=True, **KINDS[kind])
        for kind in ("marked", "dense")
    )
    dense.state_weights_, dense.structure_weights_ = marked.state_weights_, marked.structure_weights_
    assert_allclose(marked.predict_proba(features), dense.predict_proba(features), atol=1e-10)
    assert_allclose(
        marked.log_probability(features, labels), dense.log_probability(features, labels), rtol=1e-10
    )
    assert marked.predict(features) == dense.predict(features)


@pytest.mark.parametrize("mode", ["closed", "open"])
def test_70_binary_chains(mode):
    features, labels = (each[:, :20] for each in many_chains(70, 2))
    model = FactorialCRF(mode=mode, tol=0.1).fit(features, labels)
    assert model.recursion_ == ("marked" if mode == "open" else "closed")
    assert model.score(features, labels) > 0.9
    assert np.isfinite(model.log_probability(features, labels)).all()
    with pytest.raises(ValueError, match=r"needs [\d,.]+ GB.*marked"):
        FactorialCRF(**KINDS["dense"]).fit(features, labels)


def test_only_the_open_model_predicts_an_unseen_joint_label():
    features, labels = [[["x0", "y0"], ["x1", "y0"], ["x0", "y1"]]] * 9, [[(0, 0), (1, 0), (0, 1)]] * 9
    closed, opened = (FactorialCRF(mode=mode, order=0).fit(features, labels) for mode in ("closed", "open"))
    assert opened.predict_single([{"x1": 3, "y1": 3}]) == [(1, 1)]
    assert closed.log_probability([[["x1", "y1"]]], [[(1, 1)]]) == -np.inf


@each_kind
def test_candidates_and_constraints(kind):
    model = FactorialCRF(**KINDS[kind])
    allowed = [[{label, (1 - label[0], label[1])} for label in labels] for labels in y]
    model.fit(X, y, allowed=allowed)
    scored = [reference.restricted(joint_scores(model, x), own) for x, own in zip(X, allowed, strict=True)]
    penalty = (model.weights().weight ** 2).sum()
    assert model.loss_ == pytest.approx(penalty - sum(map(reference.log_probability, scored, y)))
    with pytest.raises(InfeasibleError, match="sequence 1"):
        model.fit(X[:2], y[:2], allowed=[None, [A]])


def test_errors_name_the_place():
    with pytest.raises(InfeasibleError, match=r"y\[5\]\[0\]"):
        FactorialCRF(joint_labels=[A, B, C]).fit(X, y)
    with pytest.raises(ValueError, match=r"y\[1\]\[0\] must be a tuple of 2"):
        FactorialCRF().fit(X[:2], [y[0], [(1, "c", 2)]])
    with pytest.raises(ValueError, match=r"y\[1\]\[0\].*chain by chain"):
        FactorialCRF(mode="open").fit(X[:2], [y[0], [{A, B}]])


def test_one_chain_is_a_crf_with_a_weight_for_each_label():
    single = [[label[1] for label in labels] for labels in y]
    plain = CRF(2, patterns=[*CRF(2).fit(X, single).patterns_, ("a",), ("b",), ("c",)], tol=1e-12)
    factorial = FactorialCRF(order=2, tol=1e-12).fit(X, [[(k,) for k in labels] for labels in single])
    assert factorial.loss_ == pytest.approx(plain.fit(X, single).loss_, rel=1e-9)


@each_kind
def test_empty_sequences_and_model_selection(kind):
    model = FactorialCRF(**KINDS[kind]).fit([np.empty((0, 2)), *X], [[], *y])
    assert model.predict([[], X[1]]) == [[], model.predict_single(X[1])]
    assert cross_val_score(model, X * 2, y * 2, cv=2).tolist() == [model.score(X, y)] * 2


@numba.njit()
def decode(scores, structure):
    return viterbi(scores, structure)


@each_kind
def test_the_kernel_runs_in_a_users_code(kind):
    model = FactorialCRF(pattern_transitions=True, c2=0.1, **KINDS[kind]).fit(X, y)
    scores, scored = model.label_scores(X)[0], joint_scores(model, X[0])
    found = decode(scores, model.structure_)
    labels = tuple(tuple(map(list.__getitem__, model.chain_classes_, row)) for row in found.labels)
    assert_allclose([found.score, scored[labels], found.status], [max(scored.values())] * 2 + [0])
    assert decode(scores[:0], model.structure_).status == 0
    assert decode(scores[:, 1:].copy(), model.structure_).status == -1
    scores[1, :2] = -np.inf
    assert decode(scores, model.structure_).status == -3


@pytest.mark.parametrize("kind", ["dense", "marked"])
def test_slices_change_no_bit(kind, monkeypatch):
    model = FactorialCRF(order=[2, 1], pattern_transitions=True, **KINDS[kind])
    expected = model.fit(X, y).loss_, model.predict(X)
    monkeypatch.setattr(recursions, "slices", lambda total, first: pairwise(range(total + 1)))
    assert (model.fit(X, y).loss_, model.predict(X)) == expected
