import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asv_benches._hypergraphs import planted
from nbopt.hypergraph import Hypergraph
from nbopt.kernels import laplacian as kernels
from nbopt.laplacian import regress, solve
from tests.laplacian.instances import PLAIN, draw, posed
from tests.reference import laplacian as reference


def held(fixed, n):
    return np.array([fixed.get(v, np.nan) for v in range(n)], float)


def test_arrays_are_those_of_a_hypergraph():
    starts, pins, weights = np.array([0, 3, 3, 5, 6]), np.array([4, 1, 4, 2, 0, 3]), np.array([1.0, 2, 0, 4])
    expected = Hypergraph.from_edges(np.split(pins, starts[1:-1]), weights=weights, vertices=range(6)).arrays
    for part, same in zip(kernels.arrays(starts, pins, weights, 6), expected, strict=True):
        assert_array_equal(part, same, strict=True)
    for bad in [
        (starts, pins, weights, 4),
        (starts, -pins, weights, 6),
        (starts, pins[1:], weights, 6),
        (starts[:0], pins, weights, 6),
        (np.array([0, 9, 3, 5, 6]), pins, weights, 6),
        (starts, pins, -weights, 6),
        (starts, pins, weights * np.nan, 6),
    ]:
        refused, ones = kernels.arrays(*bad), np.ones(6)
        assert refused.n_vertices == -1
        assert np.isnan(kernels.energy(refused, ones))
        assert kernels.solve(refused, ones, ones, ones, 1e-6).status == -1
        assert kernels.smooth(refused, ones, ones, 1e-6, 0).status == -1


@pytest.mark.parametrize("setting", ["system", "boundary", "smooth", "mixed"])
@pytest.mark.parametrize("kind", PLAIN)
def test_solve_reaches_the_optimum(kind, setting):
    for seed in range(6):
        (H, edges), (a, b, fixed) = draw(kind, seed, n=9, m=5 + 2 * seed), posed(setting, seed, 9)
        expected = regress(H, b, fixed=fixed, regularization=a)
        b = b + expected.correction.to_numpy()
        b[np.abs(b) < 1e-13] = 0
        found = kernels.solve(H.arrays, a, b, held(fixed, 9), 1e-6)
        ours, best = (
            reference.energy(edges, x) / 2 + a @ x**2 / 2 - b @ x for x in (found.x, expected.x.to_numpy())
        )
        assert found.status == 0
        assert found.energy == pytest.approx(reference.energy(edges, found.x), abs=1e-12)
        assert -expected.gap - 1e-12 <= ours - best <= found.gap + 1e-12 <= 1e-6 * found.energy / 2 + 1e-10
        assert found.x[list(fixed)].tolist() == list(fixed.values())


def test_solve_on_a_larger_hypergraph_in_other_units():
    H, b = planted(300, 1500, 3)[0], np.random.default_rng(0).standard_normal(300)
    scaled = H._select(np.arange(H.n_edges), 1e100 * H.weights)
    found = kernels.solve(scaled.arrays, 0 * b, 1e60 * (b - b.mean()), np.nan * b, 1e-8)
    assert_allclose([found.status, found.x.mean() * 1e40], 0, atol=1e-12)
    assert found.energy / 1e20 == pytest.approx(solve(H, b - b.mean(), tol=1e-8).energy, rel=1e-4)


def test_solve_reports_what_it_cannot_do():
    arrays, zeros, b = Hypergraph.from_arcs([(0, 1), (1, 2)]).arrays, np.zeros(3), np.array([1.0, 0, -1])
    free = np.full(3, np.nan)
    cases = [(zeros, b, free), (zeros, -b, free), (zeros, b + 1, free), (b, b, free), (zeros, b, free[1:])]
    cases += [(zeros, free, free), (zeros, b, zeros + np.inf)]
    assert [kernels.solve(arrays, *each, 1e-6).status for each in cases] == [0, 1, -1, -1, -1, -2, -2]
    assert kernels.solve(draw("cardinality", 0)[0].arrays, *np.ones((3, 7)), 1e-6).status == -1
    bare = Hypergraph.from_edges([[0], []], vertices=range(3)).arrays
    assert kernels.solve(bare, np.array([2.0, 0, 4]), b, free, 1e-6).x.tolist() == [0.5, 0, -0.25]
