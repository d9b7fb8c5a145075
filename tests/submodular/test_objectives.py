import pickle
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nbopt
from nbopt import curvature, ksubmodular, lattice, objectives
from nbopt.objectives import check, from_function, value
from tests.reference import submodular as plain
from tests.submodular.instances import KINDS, Sqrt, draw


@pytest.mark.parametrize("kind", KINDS)
def test_gains_follow_the_formula_on_a_walk_up_and_down(kind):
    for seed in range(5):
        (objective, f), generator = draw(kind, seed), np.random.default_rng(seed)
        state, x = objective.start(), np.zeros(7, int)
        for e in generator.integers(7, size=60):
            y = x.copy()
            y[e] = generator.choice([level for level in (0, 0, 0, 1, 2, 3) if level != x[e]])
            assert objective.gain(state, e, x[e], y[e]) == pytest.approx(f(y) - f(x), abs=1e-12)
            objective.move(state, e, x[e], y[e])
            x = y
        assert value(pickle.loads(pickle.dumps(objective)), x) == pytest.approx(f(x), abs=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_declared_properties_hold(kind):
    objective = draw(kind, 0, n=5)[0]
    for name in objective.properties() - {"corner", "convex"}:
        on_labels = "k-submodular" in objective.properties()
        found = check(objective, name, **({"n_labels": 3} if on_labels else {"bounds": 3}))
        assert found.holds
        assert found.exhaustive


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_sparse_input_of_any_format_and_index_type(layout, index_type):
    table = np.random.default_rng(0).integers(0, 4, (6, 9)) * (np.arange(6) != 2)[:, None]
    matrix = sparse.csr_array(table.astype(np.float32))
    matrix.indices, matrix.indptr = matrix.indices.astype(index_type), matrix.indptr.astype(index_type)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    for build in (objectives.facility_location, objectives.coverage, objectives.feature_based):
        found, expected = (curvature.maximize(build(each), 3) for each in (matrix.asformat(layout), table))
        assert_array_equal(found.selected, expected.selected)
        assert found.value == pytest.approx(expected.value)


def test_repeated_sparse_entries_add_up_and_the_input_stays():
    matrix = sparse.csr_array(([1.0, 2.0, 0.0, 4.0], [1, 1, 0, 0], [0, 3, 4]), (2, 2))
    assert value(objectives.facility_location(matrix), [1, 0]) == 3
    assert value(objectives.coverage(matrix), [1, 0]) == 1
    assert matrix.data.tolist() == [1, 2, 0, 4]


@pytest.mark.parametrize("convert", [np.array, sparse.coo_array])
@pytest.mark.parametrize("build", ["facility_location", "coverage", "feature_based", "k_cut"])
def test_negative_entries_are_refused_with_their_place(build, convert):
    with pytest.raises(ValueError, match=r"must not be negative; got -2 at index \[1, 0\]"):
        getattr(objectives, build)(convert([[0.0, 1], [-2, 0]]))


@pytest.mark.parametrize("width", [3, 12])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cosine"])
def test_exemplars_match_the_distances(metric, convert, width):
    points = np.random.default_rng(0).standard_normal((700, width))
    distances = cdist(points, points, metric)
    found = objectives.exemplars(convert(points), metric=metric)
    assert_allclose(found.similarity, distances.max() - distances, atol=1e-11)
    near = distances <= np.sort(distances, axis=0)[4]
    expected = np.where(near, distances[near].max() - distances, 0)
    found = objectives.exemplars(convert(points), metric=metric, n_neighbors=5)
    assert_allclose(
        sparse.csr_array((found.values, found.clients, found.starts)).toarray(), expected, atol=1e-12
    )


def test_exemplars_far_from_the_origin_repeated_or_zero():
    points = np.array([[0.0, 0], [0, 0], [1, 0], [5, 1], [6, 1]])
    assert_allclose(objectives.exemplars(points + 1e9).similarity, objectives.exemplars(points).similarity)
    assert_allclose(objectives.exemplars(sparse.csr_array(points + 1e9)).similarity[0], [37, 37, 36, 11, 0])
    for metric in ("sqeuclidean", "cosine"):
        dense, whole = (
            objectives.exemplars(points, metric=metric, n_neighbors=count) for count in (None, 99)
        )
        assert curvature.maximize(whole, 2).value == pytest.approx(curvature.maximize(dense, 2).value)
    assert curvature.maximize(objectives.exemplars(np.ones((4, 2)), n_neighbors=2), 3).value == 0


def test_revenue_keeps_its_digits_at_both_ends():
    arc = objectives.revenue([[0, 1], [0, 0]], p=1e-4)
    assert arc.gain(arc.start(), 0, 10**6, 10**6 + 1) == pytest.approx(1e-4 * 0.9999**1e6, rel=1e-9, abs=0)
    assert arc.gain(arc.start(), 0, 10**18, 0) == -1
    assert value(objectives.revenue([[0, 1], [0, 0]], p=1e-30), [2, 0]) == pytest.approx(2e-30, abs=0)
    assert value(objectives.revenue([[5, 3], [1, 0]], p=1), [1, 0]) == 3


def test_laminar_beyond_its_tables():
    assert value(objectives.laminar([range(20)], [np.sqrt(np.arange(21))]), [10**18] * 20) == np.sqrt(20)
    falling = objectives.laminar([{0, 1}], [[0, 2, 1]])
    assert [value(falling, [count, 0]) for count in range(5)] == [0, 2, 1, 0, -1]
    assert falling.properties() == {"dr"}


@pytest.mark.parametrize(
    ("sets", "values", "message"),
    [
        ([[0, 1], [1, 2], [0, 1, 2]], [[0, 1, 1]] * 2 + [[0] * 4], r"sets\[0\] and sets\[1\] cross"),
        ([[0, 1]], [[0, 1, 3]], r"values\[0\] must be concave"),
        ([[0, 1]], [[1, 2, 3]], "start at 0"),
        ([[0, 1]], [[0, 1]], "values of 0 to 2 items"),
        ([[0, 0]], [[0, 1, 1]], "holds 0 more than once"),
        ([[-1]], [[0, 1]], r"sets\[0\] must hold whole numbers"),
        ([[0]], [], "one length"),
        ([], [], "pass linear"),
    ],
)
def test_bad_laminar_families(sets, values, message):
    with pytest.raises(ValueError, match=message):
        objectives.laminar(sets, values)


def test_graphs_and_labels():
    cut = pickle.loads(pickle.dumps(objectives.k_cut(nx.Graph([("a", (1, 2), {"weight": 3}), ("a", "b")]))))
    found = ksubmodular.maximize(cut, 2)
    assert found.value == 4
    assert list(found.x.index) == ["a", (1, 2), "b"]
    arcs = pd.DataFrame([[2, 0], [0, 0]], ["u", "v"], ["v", "u"])
    assert value(objectives.revenue(arcs, p=1), {"v": 0, "u": 1}) == 2
    with pytest.raises(ValueError, match="symmetric"):
        objectives.k_cut(arcs)


@pytest.mark.parametrize("n", [4, 60])
def test_check_finds_witnesses_that_break_the_inequality(n):
    def found(f, kind, **options):
        result = check(from_function(f, n), kind, random_state=0, n_chains=30, **options)
        assert not result.holds
        assert result.exhaustive == (n == 4)
        assert_allclose(result.witness.values, [f(x) for x in result.witness.points])
        return result.witness.points, result.witness.values

    (x, y), values = found(lambda x: x.sum() * (n - 1 - x.sum()), "monotone")
    assert (x <= y).all()
    assert values[1] < values[0]
    (x, x_on, y, y_on), values = found(lambda x: np.sqrt(x.sum()) + x[0] * x[3], "dr")
    assert (x <= y).all()
    assert_array_equal(x_on - x, y_on - y)
    assert values[3] - values[2] > values[1] - values[0]
    points, values = found(lambda x: x[1] ** 2, "dr", bounds=5)
    assert np.diff(np.diff(values) / np.diff(points[:, 1])) > 0
    _, values = found(lambda x: x[0] * x[1] * (x[0] != x[1]), "k-submodular")
    assert values[3] - values[2] > values[1] - values[0]
    _, values = found(lambda x: (x == 1).sum() - 2 * (x == 2).sum(), "k-submodular")
    assert values[1] + values[2] < 2 * values[0]


def test_check_agrees_with_enumeration_on_random_quadratics():
    generator, answers = np.random.default_rng(0), set()
    for _ in range(40):
        terms = generator.integers(0, 9, 3), generator.choice([-1, -1, 0, 0, 1], (3, 3))
        for kind, oracle in {"submodular": plain.is_submodular, "monotone": plain.is_monotone}.items():
            holds = check(objectives.quadratic(*terms), kind, bounds=[2, 1, 3]).holds
            assert holds == oracle(plain.quadratic(*terms), [2, 1, 3])
            answers.add((kind, holds))
    assert len(answers) == 4


def test_sampling_raises_no_false_alarm_but_sees_that_revenue_is_not_dr():
    for kind in ("facility", "sqrt", "quadratic", "laminar"):
        assert check(draw(kind, 0, n=40)[0], "dr", bounds=10**18, n_chains=20, random_state=0).holds
    assert check(draw("k_cut", 0, n=40)[0], "k-submodular", n_labels=4, n_chains=20, random_state=0).holds
    revenue = draw("revenue", 0, n=40)[0]
    assert check(revenue, "submodular", bounds=10**6, n_chains=20, random_state=0).holds
    assert not check(revenue, "dr", random_state=0).holds


def with_methods(**methods):
    """`Sqrt` with some methods replaced, or with ``None`` left out."""

    class Own(NamedTuple):
        weights: np.ndarray

    for name in ("size", "start", "gain", "move", *methods):
        if method := methods.get(name, getattr(Sqrt, name, None)):
            setattr(Own, name, method)
    return nbopt.objective(Own)(np.arange(1.0, 5))


def writing_gain(self, state, e, old, new):
    state[0] += 1
    return 1.0


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"move": None}, "has no method 'move'"),
        ({"size": lambda self: 2.5}, r"size\(\) must be an integer"),
        ({"start": lambda self: [0.0]}, "start must return an array"),
        ({"start": lambda self: self.weights}, "start must return new arrays"),
        ({"gain": lambda self, state, e: 1.0}, r"Own\.gain failed"),
        ({"gain": lambda self, state, e, old, new: self.weights[e + 1]}, r"Own\.gain failed"),
        ({"gain": lambda self, state, e, old, new: state}, "gain must return one real number"),
        ({"gain": lambda self, state, e, old, new: pd.Series(state).sum()}, r"Own\.gain does not compile"),
        ({"gain": writing_gain}, "gain must not change the state"),
        ({"move": lambda self, state, e, old, new: state}, "move must change the state in place"),
        ({"properties": lambda self: {"monotonic"}}, r"properties\(\) must return"),
    ],
)
def test_a_missing_or_mistyped_method_is_named(methods, message):
    with pytest.raises((TypeError, ValueError), match=message):
        curvature.maximize(with_methods(**methods), 2)


def test_what_is_no_objective_is_refused():
    for wrong, message in [(np.sum, "from_function"), (np.eye(2), "nbopt.objective"), (Sqrt, "instance")]:
        with pytest.raises(TypeError, match=message):
            value(wrong, [0, 1])
    with pytest.raises(TypeError, match="f must return one real number"):
        value(from_function(lambda x: x, 2), [0, 1])


def test_a_nan_gain_is_an_error_in_every_solver():
    spoiled = Sqrt(np.array([1, 2, np.inf, 4]))
    for objective in (spoiled, from_function(lambda x: np.nan if x[2] else x.sum(), 4)):
        for solve in (curvature.maximize, lattice.maximize, ksubmodular.maximize):
            with pytest.raises(ValueError, match="NaN or infinite, for item 2"):
                solve(objective, 2)


def test_a_class_defined_again_runs_its_new_code():
    first = with_methods(gain=lambda self, state, e, old, new: self.weights[e])
    second = with_methods(gain=lambda self, state, e, old, new: 10 / self.weights[e])
    assert [value(each, [0, 1, 0, 0]) for each in (first, second)] == [2, 5]


def test_an_objective_that_cannot_undo_a_step_loses_only_what_needs_that():
    rising = with_methods(gain=lambda self, state, e, old, new: self.weights[e])
    assert curvature.maximize(rising, 2, method="greedy").value == 7
    with pytest.warns(UserWarning, match="do not undo a step.*swaps are skipped"):
        assert curvature.maximize(rising, 2).value == 7
    with pytest.raises(ValueError, match="do not undo a step"):
        lattice.maximize(rising, 1)


@pytest.mark.filterwarnings("ignore:Swaps stopped at a gain")
def test_a_state_that_drifts_below_zero_when_it_is_emptied():
    for seed in range(30):
        weights = np.random.default_rng(seed).random(12) * (np.arange(12) < (2 if seed % 2 else 12))
        assert curvature.maximize(Sqrt(weights), 9).value == pytest.approx(np.sort(weights)[3:].sum() ** 0.5)
        assert lattice.maximize(Sqrt(weights), 10).value == pytest.approx((10 * weights.sum()) ** 0.5)
        assert ksubmodular.maximize(Sqrt(weights), 3).value == pytest.approx((3 * weights.sum()) ** 0.5)
