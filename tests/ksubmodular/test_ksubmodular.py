import pickle
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import nbopt
from asv_benches._adversary import largest_regrets
from nbopt import objectives
from nbopt._impl.ksubmodular import game_kernels as game
from nbopt._impl.ksubmodular import offline_kernels as labelling
from nbopt.kernels import ksubmodular as kernels
from nbopt.ksubmodular import OnlineMaximizer, maximize
from nbopt.objectives import KCut, from_function, value
from tests.reference import submodular as plain
from tests.submodular.instances import draw, expectation


def probabilities(theta, monotone):
    p = np.empty(len(theta))
    game.halfspace_oracle(np.array(theta), monotone, p)
    return p


def payoff(p, gains, monotone):
    out = np.empty(len(p))
    game.payoff_bound(np.array(p), np.array(gains), monotone, out)
    return out


def allowed_gains(generator, k, monotone):
    gains = generator.random(k) ** 2 * (generator.random(k) < 0.8)
    if not monotone and generator.random() < 0.6:
        gains[0] = -gains[1:].min() * generator.choice([1, generator.random()])
    return generator.permutation(gains)


def test_the_worked_case():
    theta = [0.5, 0.3, 0.2]
    assert_allclose(probabilities(theta, False), [0.423077, 0.320513, 0.256410], atol=1e-6)
    assert_allclose(probabilities(theta, True), [0.443729, 0.319439, 0.236832], atol=1e-6)
    assert_allclose(payoff(theta, [0.5, 0.3, -0.2], False), [-0.07, -0.15, -0.62])


@pytest.mark.parametrize("monotone", [False, True])
@pytest.mark.parametrize("k", [2, 3, 4, 8])
def test_payoffs_match_linear_programmes_and_both_laws_keep_their_halfspaces(k, monotone):
    generator = np.random.default_rng(k)
    for trial in range(400):
        gains, theta = allowed_gains(generator, k, monotone), generator.dirichlet(np.full(k, 0.4))
        if trial < 15:
            assert_allclose(
                payoff(theta, gains, monotone), plain.payoff_bound(theta, gains, monotone), atol=1e-7
            )
        assert theta @ payoff(probabilities(theta, monotone), gains, monotone) <= 1e-12
        labelling.label_probabilities(gains, monotone, p := np.empty(k), np.empty(k), np.empty(k, int))
        assert p.sum() == pytest.approx(1)
        assert payoff(p, gains, monotone).max() <= 1e-12


@pytest.mark.parametrize(("kind", "k"), [("k_cut", 2), ("k_cut", 3), ("k_coverage", 2), ("k_coverage", 3)])
def test_offline_guarantees_with_exact_expectations(kind, k, monkeypatch):
    monotone = kind == "k_coverage"
    for seed in range(8):
        objective, f = draw(kind, seed, n=4)
        best, options = plain.optimum(f, [k] * 4), {"monotone": monotone, "polish": False}

        def run(slow=from_function(f, 4), monotone=monotone):  # noqa: B008
            x, scratch = np.zeros(4, int), (None, labelling.new_violation(), np.zeros(2, int))
            return labelling.assign_labels(slow, slow.start(), x, k, monotone, False, 0.0, 0, 4, *scratch)

        randomized, greedy = (
            maximize(objective, k, method=name, **options) for name in ("randomized", "greedy")
        )
        assert randomized.guarantee == (k / (2 * k - 1) if monotone else 0.5)
        assert expectation(run, monkeypatch, labelling, "pick", list) >= randomized.guarantee * best - 1e-12
        assert greedy.value == pytest.approx(f(greedy.x))
        assert greedy.value >= greedy.guarantee * best


@pytest.mark.parametrize("kind", ["k_cut", "k_coverage"])
def test_the_default_is_a_local_optimum_and_the_same_for_a_python_function(kind):
    for seed in range(3):
        objective, f = draw(kind, seed, n=12)
        found = maximize(objective, 3, random_state=seed)
        assert found.value == pytest.approx(f(found.x))
        assert set(found.x) <= {1, 2, 3}
        neighbours = [np.where(np.arange(12) == e, label, found.x) for e in range(12) for label in (1, 2, 3)]
        assert max(map(f, neighbours)) <= found.value + 1e-8
        assert found.value >= maximize(objective, 3, method="greedy").value
        assert maximize(from_function(f, 12), 3, random_state=seed).guarantee == 0.5


def test_gains_that_the_rules_do_not_allow():
    with pytest.raises(ValueError, match=r"not monotone: a label of item 1 gains -0\.5"):
        maximize(objectives.k_cut([[0, 1], [1, 0]]), 2, monotone=True)
    with pytest.raises(ValueError, match="not k-submodular: two labels of item 0 gain -2 and -1"):
        maximize(from_function(lambda x: -x.sum(), 2), 2)
    with pytest.warns(UserWarning, match="not k-submodular"):
        assert maximize(from_function(lambda x: 1 * (0 < x[0] != x[1] > 0), 2), 2).guarantee is None
    with pytest.raises(ValueError, match="incidences for 3 labels, not 4"):
        maximize(draw("k_coverage", 0)[0], 4)
    with pytest.raises(ValueError, match=r"nbopt\.lattice"):
        maximize(draw("k_cut", 0)[0], 1)


@pytest.mark.parametrize("direction", ["regret-matching", "gradient"])
@pytest.mark.parametrize(("k", "monotone"), [(2, False), (3, False), (3, True)])
def test_regret_against_the_adversary_stays_inside_the_bound(k, monotone, direction):
    regrets = largest_regrets(k, monotone, direction, 10_000)
    assert (regrets <= 3 * np.sqrt(k * np.arange(1, 10_001))).all()
    exponent = np.log(regrets.max() / regrets[:100].max()) / np.log(100)
    assert exponent < 0.6
    if direction == "regret-matching" and (k == 2 or monotone):  # elsewhere the adversary gets stuck
        assert exponent > 0.4


@pytest.mark.parametrize("method", ["combined", "approachability"])
def test_the_certificate_bounds_the_regret_against_a_whole_adaptive_adversary(method):
    candidates = [draw("k_coverage", seed, n=3) for seed in range(12)]
    labellings = [x + 1 for x in plain.points([2] * 3)]
    table = np.array([[f(x) for x in labellings] for _, f in candidates])
    learner, totals, last = OnlineMaximizer(3, 3, monotone=True, method=method, random_state=0), 0, 0
    for _ in range(600):
        choice = np.argmax(learner.guarantee * table.max(axis=1) - table[:, last])  # against the last labels
        last = np.ravel_multi_index(learner.propose() - 1, (3, 3, 3))
        assert learner.update(candidates[choice][0]) == pytest.approx(table[choice, last])
        totals = totals + table[choice]
    history = learner.history()
    regret = learner.guarantee * totals.max() - history.reward.sum()
    assert regret <= history.regret_bound[-1] <= 3 * table.max() * 3 * np.sqrt(3 * 600)
    assert ("leader" in history) == (method == "combined")


@nbopt.objective
class Reweighted(NamedTuple):
    graph: KCut
    factors: np.ndarray

    def size(self):
        return len(self.factors)

    def at(self, t):
        return KCut(self.graph.starts, self.graph.neighbours, self.graph.weights * self.factors[t])


def test_the_default_beats_random_labels_and_the_compiled_loop_takes_the_same_steps():
    graph, factors = draw("k_cut", 0, n=30)[0], np.random.default_rng(0).random(200)
    sequence = Reweighted(graph, factors)
    compiled, listed = (OnlineMaximizer(30, 3, random_state=1) for _ in range(2))
    rewards = compiled.run(sequence)
    assert_allclose(listed.run([sequence.at(t) for t in range(200)]), rewards)
    assert_array_equal(compiled.propose(), listed.propose())
    assert rewards.sum() / (factors.sum() * graph.weights.sum() / 2) > 0.78
    with pytest.raises(ValueError, match="NaN or infinite"):
        compiled.run(Reweighted(graph, np.array([1, 1, np.inf, 1])))
    assert compiled.n_rounds == 202


def test_a_refused_update_leaves_the_learner_unchanged():
    learner, good = OnlineMaximizer(7, 3, monotone=True, random_state=0), draw("k_coverage", 0)[0]
    for _ in range(2):
        before = pickle.dumps(learner)
        with pytest.raises(ValueError, match="call propose first"):
            learner.update(good)
        assert pickle.dumps(learner) == before
        labels, before = learner.propose(), pickle.dumps(learner)
        for bad, message in [
            (draw("k_coverage", 0, n=8)[0], "objective has 8 items, but the learner has n_items=7"),
            (draw("k_cut", 0)[0], "not monotone"),
            (from_function(lambda x: np.nan if x[6] else x.sum(), 7), "NaN"),
        ]:
            with pytest.raises(ValueError, match=message):
                learner.update(bad)
            assert pickle.dumps(learner) == before
        assert_array_equal(learner.propose(), labels)
        assert learner.update(good) == pytest.approx(value(good, labels))


def test_a_python_function_is_learned_like_the_same_one_built_in():
    objective, f = draw("k_cut", 0)
    rewards = [
        OnlineMaximizer(7, 3, random_state=0).run([each] * 3) for each in (objective, from_function(f, 7))
    ]
    assert rewards[0][0] == pytest.approx(rewards[1][0])
    assert len(rewards[1]) == 3


def test_items_in_another_order_are_refused():
    learner = OnlineMaximizer(3, 2)
    with pytest.raises(ValueError, match="in another order"):
        learner.run([objectives.k_cut(nx.path_graph(names)) for names in ("abc", "abc", "bac")])
    assert learner.n_rounds == 2


def stream(start, stop):
    return [draw("k_cut", seed % 3)[0] for seed in range(start, stop)]


@pytest.mark.parametrize("direction", ["regret-matching", "gradient"])
def test_a_learner_is_saved_and_resumed_even_in_mid_round(direction, tmp_path):
    learner = OnlineMaximizer(7, 3, direction=direction, random_state=0)
    learner.run(stream(0, 9))
    learner.propose()
    nbopt.save(learner, tmp_path / "learner")
    copies = nbopt.load(tmp_path / "learner"), pickle.loads(pickle.dumps(learner))
    learner.run(stream(9, 40))
    for other in copies:
        other.run(stream(9, 40))
        assert other.history().identical(learner.history())
        assert repr(other) == repr(learner)


def test_a_learner_of_an_earlier_release_opens_and_goes_on():
    """The file is never written again. It had played the first 9 rounds, and proposed for the next."""
    learner = nbopt.load(Path(__file__).parents[1] / "core" / "stored" / "ksubmodular-online.nbopt")
    labels = learner.propose()
    assert learner.update(*stream(9, 10)) == pytest.approx(value(*stream(9, 10), labels))
    assert learner.history().reward.size == 10


def test_the_kernel_in_a_users_parallel_loop():
    @numba.njit(parallel=True)
    def values(objective, out):
        for k in numba.prange(len(out)):
            out[k] = kernels.maximize(objective, k, False, 0).value

    objective, out = objectives.k_cut(1 - np.eye(4)), np.empty(6)
    values(objective, out)
    assert_allclose(out, [np.nan, np.nan, 4, 5, 6, 6])


def test_published_names_the_papers_algorithms():
    cut = objectives.k_cut(nx.karate_club_graph())
    named, same = (maximize(cut, 3, method=name, random_state=0) for name in ("published", "randomized"))
    assert_array_equal(named.x, same.x)
    rewards = [
        OnlineMaximizer(34, 3, random_state=0, **options).run([cut] * 20).tolist()
        for options in (
            {"method": "published"},
            {"method": "approachability", "direction": "gradient"},
            {"method": "published", "direction": "regret-matching"},
            {"method": "approachability"},
        )
    ]
    assert rewards[0] == rewards[1] != rewards[2] == rewards[3]


def test_n_iter_is_the_sweeps_that_the_polish_needs():
    cut, options = objectives.k_cut(nx.karate_club_graph()), {"method": "randomized", "random_state": 0}
    assert maximize(cut, 3, polish=False, **options).n_iter == 0
    needed = maximize(cut, 3, **options).n_iter
    assert maximize(cut, 3, max_iter=needed, **options).converged
    with pytest.warns(ConvergenceWarning):
        starved = maximize(cut, 3, max_iter=needed - 1, **options)
    assert (starved.converged, starved.n_iter) == (False, needed - 1)
