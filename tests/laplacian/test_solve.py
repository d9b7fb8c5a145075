import networkx as nx
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from asv_benches._hypergraphs import real
from nbopt import InfeasibleError
from nbopt._impl.laplacian import augmented_lagrangian, descent
from nbopt.hypergraph import CardinalityEdge, Hypergraph, OracleEdge, mutual_information_edge
from nbopt.kernels import laplacian as kernels
from nbopt.laplacian import regress, resistance, solve
from tests.laplacian.instances import KINDS, PLAIN, draw, posed
from tests.reference import laplacian as reference

ROUTES = [{"linear_solver": each} for each in ("vertices", "edges", "cg")] + [{"method": "lagrangian"}]


def assert_certified(found, edges, a, b, fixed):
    """The flows are feasible, and their dual objective meets the primal one."""
    x, net, dual = found.x.to_numpy(), np.zeros(len(b)), 0.0
    for e, edge in enumerate(edges):
        flows, current = found.flows[e][edge.pins].to_numpy(), found.currents[e]
        assert all(
            mask @ flows <= current * edge.cost(mask) + 1e-9 for mask in reference.all_sets(len(flows))
        )
        assert flows.sum() == pytest.approx(0, abs=1e-9)
        net[edge.pins] += flows
        dual -= current**2 / (2 * edge.weight)
    left, loose = b - net, (a == 0) & ~np.isin(np.arange(len(b)), list(fixed))
    assert_allclose(left[loose], 0, atol=1e-5 * (1 + found.energy))
    best = np.where(a > 0, left / np.where(a > 0, a, 1), x)
    primal = found.energy / 2 + a @ x**2 / 2 - b @ x
    assert primal - (dual + a @ best**2 / 2 - left @ best) <= found.gap + 1e-9
    return primal


@pytest.mark.parametrize("setting", ["system", "boundary", "smooth", "mixed"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_route_reaches_the_optimum_of_cvxpy(kind, setting):
    for seed in range(3):
        (H, edges), (a, b, fixed) = draw(kind, seed), posed(setting, seed, 7)
        routes = [{}, *ROUTES * (kind in PLAIN)]
        routes += [{"method": "descent"}] * (setting == "smooth" and kind in (*PLAIN, "cardinality"))
        correction = reference.least_correction(edges, b, (a > 0) | np.isin(range(7), list(fixed)))
        results = [regress(H, b, fixed=fixed, regularization=a, **route) for route in routes]
        b = b + results[0].correction.to_numpy()
        optimum = reference.least_objective(edges, a + 1e-13, b, fixed)
        for found in results:
            assert_allclose(found.correction, correction, atol=1e-5)
            assert found.energy == pytest.approx(reference.energy(edges, found.x.to_numpy()), abs=1e-12)
            assert found.x[list(fixed)].to_dict() == fixed
            assert 0 <= found.gap <= 1e-6 * found.energy / 2 + 1e-10
            objective = assert_certified(found, edges, a, b, fixed)
            assert objective == pytest.approx(optimum, rel=1e-7, abs=found.gap + 1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_an_infeasible_system_names_a_witness(kind):
    n_refused = 0
    for seed in range(12):
        (H, edges), b = draw(kind, seed, m=5), np.random.default_rng(seed).integers(-3, 4, 7)
        b[0] -= b.sum() * (seed % 3 > 0)
        closed = reference.closed_sets(edges, 7)
        if b.sum() == 0 and all(mask @ b <= 0 for mask in closed):
            assert solve(H, b).converged
            continue
        with pytest.raises(InfeasibleError, match="use regress") as caught:
            solve(H, b)
        inside, n_refused = np.isin(range(7), list(caught.value.witness)), n_refused + 1
        assert reference.cut(edges, inside) < 1e-12
        assert inside @ b > 0 or (inside @ b < 0 and reference.cut(edges, ~inside) < 1e-12)
    assert n_refused


def test_a_demand_that_no_fixed_vertex_can_meet():
    H = Hypergraph.from_arcs([("a", "b")])
    with pytest.raises(InfeasibleError, match="no edge enters") as caught:
        solve(H, {"a": -1}, fixed={"b": 0})
    assert caught.value.witness == {"a"}


@pytest.mark.parametrize("route", [{}, *ROUTES], ids=str)
def test_graphs_give_the_pseudo_inverse(route):
    G = nx.disjoint_union(nx.karate_club_graph(), nx.path_graph(5))
    G.add_node(39)
    b = np.random.default_rng(0).standard_normal(40)
    expected = np.linalg.pinv(nx.laplacian_matrix(G).toarray(), rtol=1e-10) @ b
    assert_allclose(regress(G, b, tol=1e-10, **route).x, expected, atol=1e-8)


@pytest.mark.parametrize("kind", PLAIN)
@pytest.mark.parametrize("linear_solver", ["vertices", "edges", "cg"])
def test_weights_over_sixteen_orders_of_magnitude(kind, linear_solver):
    for seed in range(4):
        H, _ = draw(kind, seed, n=30, m=70, spread=8)
        ohms = resistance(H, 0, 1)
        assert solve(H, fixed={0: 1, 1: 0}, linear_solver=linear_solver).energy == pytest.approx(
            1 / ohms, rel=2e-6, abs=1e-19
        )
        if np.isfinite(ohms):
            assert solve(H, {0: 1, 1: -1}, linear_solver=linear_solver).energy == pytest.approx(
                ohms, rel=3e-3, abs=0
            )


def test_resistances_in_closed_form():
    chain = Hypergraph.from_edges([[0, 1, 2], [2, 3, 4], [4, 5]], weights=[1e8, 1e-8, 1e8], vertices=range(7))
    for u, v, expected in [(0, 1, 1e-8), (0, 5, 1e8 + 2e-8), (5, 4, 1e-8), (3, 3, 0), (0, 6, np.inf)]:
        assert resistance(chain, u, v) == pytest.approx(expected, rel=1e-6, abs=0)
    faint = Hypergraph.from_edges([CardinalityEdge(["a", "b", "c"], [0, 1e-6, 2e-6, 0])])
    assert resistance(faint, "a", "b") == pytest.approx(1e12, rel=1e-6)
    G = nx.karate_club_graph()
    assert resistance(G, 3, 30) == pytest.approx(
        nx.resistance_distance(G, 3, 30, "weight", invert_weight=False)
    )


@pytest.mark.parametrize(
    ("name", "ohms"), [("contact-high-school", 0.133758), ("senate-bills", 0.0179981), ("ibm01", 1.97084)]
)
def test_resistances_on_real_data(name, ohms):
    H, _ = real(name)
    assert resistance(H, H.vertices[0], H.vertices[-1]) == pytest.approx(ohms, rel=5e-6)


@pytest.mark.parametrize("kind", ["hyperarcs", "cardinality"])
@pytest.mark.parametrize(("weight", "scale", "shift"), [(1e-150, 1e100, 0), (1e150, 1e-100, 0), (1, 1, 1e7)])
def test_units_do_not_matter(kind, weight, scale, shift):
    (H, _), (a, b, _) = draw(kind, 0), posed("smooth", 0, 7)
    scaled = H._select(np.arange(H.n_edges), weight * H.weights)
    expected = solve(H, b, regularization=a, tol=1e-10).x
    found = solve(scaled, weight * (scale * b + a * shift), regularization=weight * a, tol=1e-10).x
    assert_allclose((found - shift) / scale, expected, atol=1e-4)


def test_faint_regularization_is_nearly_none():
    H, b = draw("hyperedges", 0, m=12)[0], {0: 1, 1: -1}
    assert solve(H, b, regularization=1e-12).energy == pytest.approx(resistance(H, 0, 1), rel=3e-3)


def test_edges_that_change_nothing():
    edges = {
        "e": ["a", "b", "b", "c"],
        "again": ["c", "a", "b"],
        "none": [],
        "one": ["c"],
        "f": ["c", "d"],
        "idle": ["a", "d"],
    }
    H = Hypergraph.from_edges(edges, weights={"again": 3, "f": 4, "idle": 0}, vertices=[*"abcd", ("far", 1)])
    found = solve(H, pd.Series({"d": -1, "a": 1}), tol=1e-12)
    assert found.currents.to_dict() == pytest.approx(
        {"e": 0.25, "again": 0.75, "none": 0, "one": 0, "f": 1, "idle": 0}
    )
    assert found.flows["again", "a"] == pytest.approx(0.75)
    assert (found.x["a"] - found.x["d"], found.x[("far", 1)]) == pytest.approx((0.5, 0))


@pytest.mark.parametrize("method", ["auto", "interior", "lagrangian"])
def test_nothing_to_solve(method):
    bare = Hypergraph.from_edges([], vertices=["a", "b"])
    assert solve(bare, [2, 0], regularization=[4, 0], method=method).x.tolist() == pytest.approx([0.5, 0])
    assert solve(Hypergraph.from_edges([]), method=method).x.empty
    assert solve(
        Hypergraph.from_edges([[0, 1, 2]]), fixed={0: 1, 1: 4, 2: 2}, method=method
    ).energy == pytest.approx(9)
    uphill = Hypergraph.from_arcs([(0, [1, 2]), (1, 3)])
    assert solve(uphill, fixed={0: 0, 3: 1}, method=method).energy == pytest.approx(0, abs=1e-12)
    with pytest.raises(InfeasibleError):
        solve(bare, {"a": 1, "b": -1})


def test_bad_problems_are_refused_by_name():
    H = draw("oracle", 0)[0]
    for arguments, message in [
        ({"b": {"x": 1}}, "b names the vertex 'x'"),
        ({"fixed": {0: 1, 9: 2}}, "fixed names the vertex 9"),
        ({"fixed": {0: np.nan}}, "fixed contains NaN"),
        ({"regularization": {3: -1}}, "regularization must not be negative.*vertex 3"),
        ({"method": "interior"}, "takes no cardinality or oracle"),
        ({"method": "descent", "regularization": 1}, "no oracle edge"),
    ]:
        with pytest.raises(ValueError, match=message):
            solve(H, **arguments)
    with pytest.raises(TypeError, match="from_edges"):
        solve([[0, 1]], [1, -1])


@pytest.mark.parametrize("size", [4, 12])
@pytest.mark.parametrize(
    "cost",
    [
        lambda k, r: (k * (r - k)) ** 3,
        lambda k, r: 1 + 9 * (k == 2) * (r < 9) + 9 * (k % 3 == 0) * (r > 9),
        lambda k, r: k * (k - r),
    ],
)
def test_an_oracle_that_is_not_submodular_is_refused(size, cost):
    mass = np.arange(size) % 4 // 3 + 1.0 * (np.arange(size) > 0)
    edge = OracleEdge(range(size), lambda mask: cost(mask @ mass, mass.sum()) * (0 < mask.sum() < size))
    with pytest.raises(ValueError, match="submodular"):
        solve(Hypergraph.from_edges([edge]), np.arange(size), regularization=1)


def test_a_large_oracle_equals_its_cardinality_edge():
    values, b = np.sqrt(np.arange(15) * np.arange(14, -1, -1)), np.random.default_rng(0).standard_normal(14)
    twins = CardinalityEdge(range(14), values), OracleEdge(range(14), lambda mask: values[mask.sum()])
    one, other = (regress(Hypergraph.from_edges([edge]), b, tol=1e-10) for edge in twins)
    assert one.energy == pytest.approx(other.energy, rel=1e-5)


def test_independent_variables_carry_no_current():
    covariance = np.kron(np.eye(2), np.eye(5) + 0.5)
    H = Hypergraph.from_edges([mutual_information_edge(range(10), covariance=covariance)])
    assert resistance(H, 0, 1) == pytest.approx(H.cut([0]) ** -2, rel=1e-6)
    assert resistance(H, 0, 9) == np.inf


def test_newton_steps_by_conjugate_gradients(monkeypatch):
    H, fixed = draw("cardinality", 0, n=60, m=150)[0], {0: 1, 1: -1, 2: 0}
    expected = solve(H, fixed=fixed).energy
    monkeypatch.setattr(augmented_lagrangian, "_MAX_DENSE_SIZE", 0)
    assert solve(H, fixed=fixed).energy == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("method", ["interior", "descent", "lagrangian"])
def test_a_run_cut_short_keeps_an_honest_gap(method):
    H, (a, b, _) = draw("hyperedges", 0, n=40, m=90)[0], posed("smooth", 0, 40)

    def objective(found):
        return found.energy / 2 + a @ found.x**2 / 2 - b @ found.x

    with pytest.warns(ConvergenceWarning, match="max_iter"):
        short = solve(H, b, regularization=a, method=method, max_iter=3)
    full = solve(H, b, regularization=a)
    assert 0 < objective(short) - objective(full) <= short.gap


@pytest.mark.parametrize("min_sharded_pins", [0, 10**9])
@pytest.mark.parametrize("kind", KINDS[:5])
def test_descent_in_lanes_and_shards_is_certified_at_any_thread_count(kind, min_sharded_pins, monkeypatch):
    monkeypatch.setattr(descent, "_MIN_SHARDED_PINS", min_sharded_pins)
    (H, edges), (a, b, _) = draw(kind, 0, n=50, m=150), posed("smooth", 0, 50)
    one, many = (solve(H, b, regularization=a, method="descent", n_jobs=n_jobs) for n_jobs in (1, None))
    assert_array_equal(one.flows, many.flows)
    assert_certified(one, edges, a, b, {})
    assert one.gap <= 1e-6 * one.energy / 2


@pytest.mark.parametrize("kind", ["hyperarcs", "cardinality"])
def test_the_kernels_inside_a_users_parallel_loop(kind):
    H, (a, b, _) = draw(kind, 0)[0], posed("smooth", 0, 7)
    expected = solve(H, b, regularization=a, tol=1e-12)
    found, energies = smoothed(H.arrays, a, np.array([b, 2 * b]))
    assert_allclose(found, [expected.x, 2 * expected.x], atol=1e-5)
    assert_allclose(energies, [H.energy(row) for row in found])
    assert_array_equal(*(kernels.smooth(H.arrays, a, b, 1e-3, 5).x for _ in range(2)))
    bad = [(a[1:], b), (0 * a, b), (a, b * np.nan)]
    assert [kernels.smooth(H.arrays, *each, 1e-6, 0).status for each in bad] == [-1, -1, -2]
    oracle = draw("oracle", 0)[0].arrays
    assert kernels.smooth(oracle, a, b, 1e-6, 0).status == -1
    assert np.isnan(
        [kernels.energy(H.arrays, b[1:]), kernels.energy(H.arrays, b * np.nan), kernels.energy(oracle, b)]
    ).all()


@numba.njit(parallel=True)
def smoothed(arrays, a, rows):
    out, energies = np.empty(rows.shape), np.empty(len(rows))
    for i in numba.prange(len(rows)):
        found = kernels.smooth(arrays, a, rows[i], 1e-12, 0)
        energies[i] = kernels.energy(arrays, found.x) + found.status
        for v in range(len(a)):
            out[i, v] = found.x[v]
    return out, energies


def test_rounding_in_b_is_no_infeasibility():
    H, b = Hypergraph.from_edges([[0, 1, 2], [2, 3]]), [0.1, 0.2, 0.3, -0.6]
    assert solve(H, np.float32(b)).energy == pytest.approx(solve(H, b).energy)


def test_a_tolerance_of_zero_gives_the_best_that_rounding_allows():
    with pytest.warns(ConvergenceWarning):
        found = solve(draw("hyperedges", 0, n=60, m=150)[0], {0: 1, 1: -1}, tol=0)
    assert found.gap < 1e-9 * found.energy
    flows = found.to_xarray().flows
    assert flows.groupby("pin_vertex").sum().values[:2] == pytest.approx([1, -1])
