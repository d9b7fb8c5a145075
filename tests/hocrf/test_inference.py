"""The bare functions, the public kernels and the estimators against enumeration."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from nbopt import InfeasibleError, hocrf
from nbopt.hocrf import CRF, SemiMarkovCRF
from nbopt.kernels import hocrf as kernels
from tests.reference import hocrf as reference


@given(st.integers(0, 2**32), st.sampled_from([1, 40, 900]), st.sampled_from([2, 4]))
def test_bare_functions_equal_enumeration(seed, size, longest):
    generator = np.random.default_rng(seed)
    length, n_labels = generator.integers(0, 6), generator.integers(1, 4)

    def draw(*shape):
        return np.where(generator.random(shape) < 0.1, -np.inf, size * generator.standard_normal(shape))

    strings = [tuple(generator.integers(n_labels, size=generator.integers(1, longest + 1))) for _ in range(7)]
    scores, patterns = draw(length, n_labels), dict(zip(strings, draw(7), strict=True))
    if not (scored := reference.all_scores(scores, patterns)):
        for function in (hocrf.log_partition, hocrf.marginals, hocrf.viterbi):
            with pytest.raises(InfeasibleError):
                function(scores, patterns)
        return
    best = hocrf.viterbi(scores, patterns)
    assert_allclose([best.score, scored[tuple(best.labels)]], max(scored.values()), atol=1e-10, rtol=0)
    assert_allclose(
        hocrf.log_partition(scores, patterns), logsumexp(list(scored.values())), atol=1e-10, rtol=0
    )
    expected = reference.marginals(scored, list(range(n_labels)))
    assert_allclose(hocrf.marginals(scores, patterns), expected, atol=1e-10, rtol=0)


def test_a_path_that_underflows_and_then_dominates_is_kept():
    scores, patterns = [[0, -800], [0, 0]], {(0, 0): -900, (0, 1): -900}
    assert hocrf.log_partition(scores, patterns) == pytest.approx(-800 + np.log(2), abs=1e-10)


@pytest.mark.parametrize("order", [1, 2])
def test_a_track_that_fades_slowly_and_then_wins_is_kept(order):
    model = CRF(order, forbidden=[(0, 1), (1, 0)]).fit(
        [np.eye(2)[[k] * 3] for k in (0, 1)], [[0] * 3, [1] * 3]
    )
    x = 10 / model.state_features_[0, 0] * np.eye(2)[[0] * 100 + [1] * 101]
    assert_allclose(model.predict_proba([x])[0][:, 1], 1 / (1 + np.exp(-10)), atol=1e-8)


def test_100_000_positions_near_minus_800():
    scores = np.random.default_rng(0).standard_normal((100_000, 3)) - 800
    totals, patterns = logsumexp(scores, axis=1), {(0, 1, 2): 0.0}
    assert_allclose(hocrf.log_partition(scores, patterns), totals.sum(), rtol=1e-12)
    assert_allclose(hocrf.marginals(scores, patterns), np.exp(scores - totals[:, None]), atol=1e-10)
    assert_array_equal(hocrf.viterbi(scores, patterns).labels, scores.argmax(axis=1))


def test_kernels_run_in_a_users_loop():
    @numba.njit(parallel=True)
    def each(batch, automaton):
        out = np.empty((len(batch), 4))
        for i in numba.prange(len(batch)):
            best = kernels.viterbi(batch[i], automaton)
            out[i, 0], out[i, 1], out[i, 2] = (
                best.score,
                best.status,
                kernels.log_partition(batch[i], automaton),
            )
            out[i, 3] = kernels.marginals(batch[i], automaton)[1, 0]
        return out

    batch, patterns = np.random.default_rng(0).standard_normal((3, 4, 2)), {(0, 1, 1): 1.5}
    batch[1, 2], batch[2, 0, 0] = -np.inf, np.nan
    scored = reference.all_scores(batch[0], patterns)
    first = max(scored.values()), 0, logsumexp(list(scored.values())), reference.marginals(scored, [0])[1, 0]
    expected = [first, [-np.inf, -3, -np.inf, np.nan], [np.nan, -1, np.nan, np.nan]]
    assert_allclose(each(batch, hocrf.automaton(patterns, 2)), expected)
    assert kernels.viterbi(batch[0], hocrf.automaton({}, 3)).status == -1


@pytest.mark.parametrize("size", [1, 300])
def test_the_gradient_kernel_equals_enumeration(size):
    generator = np.random.default_rng(0)
    patterns = {(0, 1): 5.0, (2, 2): -np.inf, (1,): 0.0, (0, 1, 1): 1.0, (1, 0): 0.0}
    scores, weights = generator.standard_normal((4, 3)), size * generator.standard_normal(5)
    weights[4], automaton = -np.inf, hocrf.automaton(patterns, 3)
    scored = reference.all_scores(scores, dict(zip(patterns, weights, strict=True)) | {(2, 2): -np.inf})
    log_z, found = logsumexp(list(scored.values())), kernels.gradient(scores, automaton, weights)
    counts = [
        sum(
            np.exp(score - log_z) * reference.pattern_score(labels, {z: 1})
            for labels, score in scored.items()
        )
        for z in patterns
    ]
    assert_allclose(
        [found.log_partition, found.status, *found.pattern_counts], [log_z, 0, *counts], atol=1e-10
    )
    assert_allclose(found.marginals, reference.marginals(scored, [0, 1, 2]), atol=1e-10)
    assert kernels.gradient(scores, automaton, weights[1:]).status == -1
    assert kernels.gradient(scores, automaton, weights * np.nan).status == -1
    assert kernels.gradient(scores - np.inf, automaton, weights).status == -3


def sum_of_first_column(sequence, start, stop):
    return {"total": float(sequence[start:stop, 0].sum()), "late": float(start > 1)}


RUNS = [[0, 0, 1, 2], [1], [2, 2, 0], [0, 1, 1, 0], [1, 2], [0, 1, 2, 2]]
TAGS = [
    ["B-x", "I-x", "O", "B-y"],
    ["O"],
    ["B-y", "B-y", "I-y"],
    ["O", "B-x", "I-x", "I-x"],
    ["O", "O"],
    ["B-x"] * 4,
]
NAMES = [["O", "O", "O", "a"], ["a"], ["b", "O", "a"], ["O"] * 4, ["a", "b"], ["b", "O", "O", "b"]]


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (CRF(0), RUNS),
        (CRF(1, c1=0.05, forbidden=[(2, 1)]), RUNS),
        (CRF(3, forbidden=[(0, 0, 0)]), RUNS),
        (CRF(patterns=[(1,), (0, 1, 2), (1, 2)]), RUNS),
        (CRF(pattern_attributes="all", forbidden=[(2, 1)]), RUNS),
        (CRF(3, pattern_attributes=[1], c1=0.02), RUNS),
        (CRF(patterns=[(1,), (0, 1, 2), (1, 2)], pattern_attributes="all", all_possible_states=True), RUNS),
        (SemiMarkovCRF(), RUNS),
        (SemiMarkovCRF(max_length=1, segment_features=sum_of_first_column), NAMES),
        (
            SemiMarkovCRF(),
            hocrf.convert_tags([[tag.replace("y", "x") for tag in tags] for tags in TAGS], "bioes"),
        ),
        (SemiMarkovCRF(2, max_length=3, segment_features=sum_of_first_column), RUNS),
        (SemiMarkovCRF(2), TAGS),
    ],
)
def test_estimators_equal_enumeration(model, y, partial):
    generator = np.random.default_rng(0)
    X = [generator.standard_normal((len(labels), 2)) for labels in y]
    if partial:
        y = [[y[0][0], y[0][1], None, {y[0][3], y[1][0]}], [None], *y[2:]]
    scores_of = reference.chain_scores if isinstance(model, CRF) else reference.segment_scores
    model.set_params(c2=0.1, tol=1e-13).fit(X, y)
    reference.check_minimum(model, X, y, scores_of)
    reference.check_inference(model, X, y, scores_of)
    reference.magnify(model, 700)
    reference.check_inference(model, X, y, scores_of)


@pytest.mark.parametrize("order", [1, 3])
def test_batches_of_uneven_sequences_equal_the_bare_function(order):
    generator = np.random.default_rng(0)
    X = [generator.standard_normal((length, 4)) for length in generator.integers(0, 12, 700)]
    model = CRF(order, tol=1e-2).fit(X, [generator.integers(11, size=len(x)) for x in X])
    automaton = hocrf.automaton(model.transition_features_, 11)
    for x, table, labels in list(zip(X, model.predict_proba(X), model.predict(X), strict=True))[::7]:
        assert_allclose(table, hocrf.marginals(x @ model.state_weights_, automaton), atol=1e-10)
        assert labels == hocrf.viterbi(x @ model.state_weights_, automaton).labels.tolist()
