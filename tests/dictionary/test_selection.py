from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import nbopt
from nbopt._impl.dictionary import offline
from nbopt.dictionary import Average, Block, DictionarySelection, Partition, PerAtom, omp, patch_candidates
from tests.dictionary.instances import gaussian
from tests.reference import dictionary as reference

METHODS = ["replacement-greedy", "replacement-omp", "sds-ma", "sds-omp"]
each_method = pytest.mark.parametrize("method", METHODS)


def assert_same_as(model, signals, atoms, expected):
    """Compare up to the first round without a gain, in which the oracle has no rule."""
    chosen, supports, gains = expected
    n_clear = [*(gain > 1e-9 for gain in gains), False].index(False)
    assert list(model.selected_[:n_clear]) == chosen[:n_clear]
    if n_clear == len(chosen):
        assert_allclose(model.codes_, reference.codes_on(signals, atoms, supports)[:, chosen], atol=1e-9)
    return n_clear == len(chosen)


@pytest.mark.parametrize("method", METHODS[:3])
def test_individual_sparsity_against_enumeration(method):
    limits, n_whole = [2, 2, 3, 1, 0, 2, 3, 1], 0
    for seed in range(6):
        signals, atoms = gaussian(seed)
        model = DictionarySelection(5, candidates=atoms, n_nonzero=limits, method=method).fit(signals)
        expected = reference.select(signals, atoms, 5, method, lambda t, support: len(support) <= limits[t])
        n_whole += assert_same_as(model, signals, atoms, expected)
        assert model.error_ == pytest.approx(reference.error(signals, model.codes_, model.components_))
    assert n_whole >= 4


@pytest.mark.parametrize("decay", [False, True])
def test_the_theorys_smoothness_and_its_decay(decay):
    for seed in range(4):
        signals, atoms = gaussian(seed)
        constant = 1 + np.abs(np.triu(atoms @ atoms.T, 1)).max()
        model = DictionarySelection(4, candidates=atoms, n_nonzero=2, smoothness="coherence", decay=decay)
        expected = reference.select(
            signals,
            atoms,
            4,
            "replacement-omp",
            lambda t, support: len(support) <= 2,
            lambda number, constant=constant: constant / number ** (decay / 2),
        )
        assert_same_as(model.fit(signals), signals, atoms, expected)


@pytest.mark.parametrize("rule", ["exact", "correlation"])
def test_sds_omp_against_its_definition(rule):
    for seed in range(3):
        signals, atoms = gaussian(seed)
        model = DictionarySelection(6, candidates=atoms, n_nonzero=3, method="sds-omp", rule=rule).fit(
            signals
        )
        assert list(model.selected_) == reference.sds_omp(signals, atoms, 6, 3, rule)


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_partition_against_enumeration(method):
    parts, limits, n_whole = np.array([0, 1, 2, 0, 1, 0, 1, 0, 3, 3]), [1, 2, 0, 1], 0

    def allowed(t, support):
        return len(support) <= 3 and (np.bincount(parts[list(support)], minlength=4) <= limits).all()

    for seed in range(6):
        signals, atoms = gaussian(seed)
        constraint = Partition(parts, limits)
        model = DictionarySelection(6, candidates=atoms, n_nonzero=3, constraint=constraint, method=method)
        n_whole += assert_same_as(
            model.fit(signals), signals, atoms, reference.select(signals, atoms, 6, method, allowed)
        )
        chosen, others = model.selected_, gaussian(seed + 10)[0]
        supports = [
            reference.pursuit(
                [y], atoms[chosen], 3, allowed=lambda support, chosen=chosen: allowed(0, chosen[support])
            )
            for y in others
        ]
        assert_allclose(
            model.transform(others), reference.codes_on(others, atoms[chosen], supports), atol=1e-9
        )
    assert n_whole >= 4


def sizes(supports):
    return [len(each) for each in supports]


TIED = {
    "average": (Average(1.25), 2, lambda supports: max(sizes(supports)) <= 2 and sum(sizes(supports)) <= 5),
    "starved": (Average(0.5), 3, lambda supports: sum(sizes(supports)) <= 2),
    "per-atom": (
        PerAtom(2),
        2,
        lambda supports: max(sizes(supports)) <= 2 and np.bincount(sum(supports, ()), minlength=1).max() <= 2,
    ),
    "block": (
        Block(list("abab")),
        2,
        lambda supports: all(len({*supports[t], *supports[t + 2]}) <= 2 for t in (0, 1)),
    ),
}


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize("name", TIED)
def test_constraints_that_tie_signals_against_enumeration(name, method):
    (constraint, n_nonzero, allowed), n_whole = TIED[name], 0
    model = DictionarySelection(4, n_nonzero=n_nonzero, constraint=constraint, method=method)
    if isinstance(constraint, Average) and method == "replacement-greedy":
        with pytest.raises(ValueError, match="no exact step"):
            model.fit(np.eye(4))
        return
    for seed in range(8):
        signals, atoms = gaussian(seed, 4, 12, 8)
        n_atoms = 2 if name == "starved" else 4
        model.set_params(candidates=atoms, n_atoms=n_atoms).fit(signals)
        expected = reference.select(signals, atoms, n_atoms, method, allowed, together=True)
        n_whole += assert_same_as(model, signals, atoms, expected)
        for codes in (model.codes_, model.transform(signals)):
            assert allowed([tuple(np.flatnonzero(code)) for code in codes])
    assert n_whole >= 3


@pytest.mark.parametrize("name", TIED)
def test_tied_constraints_come_near_the_optimum(name):
    constraint, n_nonzero, allowed = TIED[name]
    for seed in range(3):
        signals, atoms = gaussian(seed, 4, 5, 6)
        model = DictionarySelection(3, candidates=atoms, n_nonzero=n_nonzero, constraint=constraint).fit(
            signals
        )
        share = (
            (1 - model.error_) * np.sum(signals**2) / reference.optimum(signals, atoms, 3, n_nonzero, allowed)
        )
        assert 0.7 < share < 1 + 1e-9


def test_the_share_of_the_optimum():
    shares = []
    for seed in range(10):
        signals, atoms = gaussian(seed)
        model = DictionarySelection(4, candidates=atoms, n_nonzero=2).fit(signals)
        shares.append((1 - model.error_) * np.sum(signals**2) / reference.optimum(signals, atoms, 4, 2))
    assert 0.85 < min(shares) <= max(shares) < 1 + 1e-9
    assert np.mean(shares) > 0.96


def test_replacement_omp_meets_its_bound_on_incoherent_candidates():
    for seed in range(5):
        signals, atoms = gaussian(seed, 8, 8, 200)
        signals, gram = signals[:, :8] @ atoms, atoms @ atoms.T
        ratio = np.linalg.eigvalsh(gram)[0] / (1 + np.abs(np.triu(gram, 1)).max())
        model = DictionarySelection(3, candidates=atoms, n_nonzero=2, smoothness="coherence").fit(signals)
        bound = ratio**2 * (1 - np.exp(-1 / ratio)) * reference.optimum(signals, atoms, 3, 2)
        assert (1 - model.error_) * np.sum(signals**2) >= bound > 0


def test_the_methods_agree_on_orthonormal_candidates():
    signals, atoms = gaussian(0, 50, 12, 12)
    atoms = np.linalg.qr(atoms)[0]
    first, *others = (
        DictionarySelection(7, candidates=atoms, n_nonzero=3, method=m).fit(signals) for m in METHODS
    )
    for model in others:
        assert_array_equal(model.selected_, first.selected_)
        assert_allclose(model.codes_, first.codes_, atol=1e-12)


def test_transform_shares_a_budget_greedily():
    signals, atoms = gaussian(0, 30)
    signals *= np.geomspace(0.1, 10, 30)[:, None]
    model = DictionarySelection(8, candidates=atoms, constraint=Average(2.1)).fit(signals)
    atoms = model.components_
    paths, counts = [reference.pursuit([y], atoms, 5) for y in signals], np.zeros(30, int)
    steps = [
        np.diff([reference.captured(y, atoms, path[:j]) for j in range(7)])
        for y, path in zip(signals, paths, strict=True)
    ]
    for _ in range(63):
        counts[np.argmax([own[count] for own, count in zip(steps, counts, strict=True)])] += 1
    supports = [path[:count] for path, count in zip(paths, counts, strict=True)]
    assert_allclose(model.transform(signals), reference.codes_on(signals, atoms, supports), atol=1e-9)


def test_transform_codes_a_group_together():
    signals, atoms = gaussian(0, 8)
    model = DictionarySelection(7, candidates=atoms, n_nonzero=3, constraint=Block(np.arange(8) % 3)).fit(
        signals
    )
    others, groups = gaussian(1, 5)[0], np.array(list("xyxzx"))
    supports = [reference.pursuit(others[groups == group], model.components_, 3) for group in groups]
    assert_allclose(
        model.transform(others, groups=groups), reference.codes_on(others, model.components_, supports)
    )
    with pytest.raises(ValueError, match=r"transform\(X, groups="):
        model.transform(others)
    with pytest.raises(ValueError, match="same for all the rows of a group"):
        model.transform(signals, n_nonzero=range(1, 9))
    with pytest.raises(ValueError, match="only under"):
        DictionarySelection(2).fit(signals).transform(others, groups=groups)


@pytest.mark.parametrize("limit", [1, 40, 300])
def test_transform_rations_the_atoms(limit):
    signals, atoms = gaussian(0, 300)
    model = DictionarySelection(8, candidates=atoms, n_nonzero=3, constraint=PerAtom(limit)).fit(signals)
    codes, atoms = model.transform(signals), model.components_
    assert np.count_nonzero(codes, axis=0).max() <= limit
    assert_allclose(
        codes, reference.codes_on(signals, atoms, [list(np.flatnonzero(c)) for c in codes]), atol=1e-9
    )
    assert reference.error(signals, codes, atoms) < 1.1 * model.error_


@each_method
@pytest.mark.parametrize("scale", [1e-9, 1e-200, 1e200])
def test_the_signals_scale_does_not_matter(method, scale):
    signals, atoms = gaussian(0, 40)
    signals[::5] = 0
    plain, scaled = (
        DictionarySelection(6, candidates=atoms, n_nonzero=2, method=method).fit(signals * factor)
        for factor in (1, scale)
    )
    assert_array_equal(scaled.selected_, plain.selected_)
    assert_allclose(scaled.codes_, plain.codes_ * scale)
    assert scaled.error_ == pytest.approx(plain.error_)
    assert not scaled.codes_[::5].any()


@each_method
def test_awkward_candidates_change_nothing(method):
    signals, atoms = gaussian(0, 40)
    awkward = np.vstack([np.zeros(6), atoms * np.geomspace(1e-180, 1e180, 10)[:, None], -atoms, 3 * atoms])
    plain, found = (
        DictionarySelection(10, candidates=c, method=method).fit(signals) for c in (atoms, awkward)
    )
    assert_array_equal(found.selected_, plain.selected_ + 1)
    assert_allclose(found.components_, plain.components_)
    with pytest.raises(ValueError, match=r"n_atoms is 11, but the 31 candidates give only 10"):
        DictionarySelection(11, candidates=awkward, method=method).fit(signals)


@each_method
def test_dependent_candidates_and_more_nonzeros_than_atoms(method):
    generator = np.random.default_rng(0)
    signals, atoms = generator.standard_normal((30, 8)), generator.standard_normal((12, 3)) @ np.eye(3, 8)
    atoms[1] = atoms[0] + 1e-5 * atoms[2]
    model = DictionarySelection(7, candidates=atoms, n_nonzero=50, method=method).fit(signals)
    for codes in (model.codes_, model.transform(signals)):
        assert_allclose(model.inverse_transform(codes), signals * (np.arange(8) < 3), atol=1e-5)


@each_method
def test_rounds_without_gain_take_the_first_candidates_left(method):
    atoms = patch_candidates()
    signals = np.random.default_rng(0).standard_normal((6000, 2)) @ atoms[[40, 7]]
    for n_jobs in (1, 2):
        model = DictionarySelection(6, candidates=atoms, n_nonzero=2, method=method, n_jobs=n_jobs)
        if method != "sds-ma":  # which sees gains in products with the signals themselves
            assert_array_equal(np.sort(model.fit(signals).selected_), [0, 1, 2, 3, 7, 40])
        assert_array_equal(model.fit(0 * signals).selected_, range(6))
        assert model.error_ == 0
        assert not model.codes_.any()


@pytest.mark.parametrize("name", TIED)
def test_zero_signals_under_tied_constraints(name):
    model = DictionarySelection(3, candidates=np.eye(5), constraint=TIED[name][0]).fit(np.zeros((4, 5)))
    assert_array_equal(model.selected_, range(3))
    assert not model.transform(np.zeros((4, 5))).any()


def test_a_stalled_replacement_omp_finishes_with_exact_gains():
    signal, atoms = [[1, 1, 1]], [[1, 0, 0], [1, 1, 0.1], [1, 1, 0.9], [0, 0, 1], [1, 1, 0.2]]
    signals = np.vstack([signal, 5 * np.array(atoms[1])])
    model = DictionarySelection(2, candidates=atoms, n_nonzero=1, method="replacement-omp").fit(signals)
    assert list(model.selected_) == [1, 2]
    assert model.error_ < 1e-3


def test_labelled_candidates_are_matched_to_the_columns():
    signals, atoms = (pd.DataFrame(each, columns=list("uvwxyz")) for each in gaussian(0))
    found, expected = (
        DictionarySelection(4, candidates=c).fit(signals) for c in (atoms.iloc[:, ::-1], atoms)
    )
    assert_array_equal(found.components_, expected.components_)
    assert found.set_output(transform="pandas").transform(signals).columns[0] == "dictionaryselection0"


def test_candidates_from_the_rows():
    signals = gaussian(0, 200)[0]
    signals[::2] = 0
    for n_candidates in (20, 1000):
        model = DictionarySelection(8, n_candidates=n_candidates, random_state=0).fit(signals)
        rows = signals[model.selected_]
        assert_allclose(model.components_, rows / np.linalg.norm(rows, axis=1, keepdims=True))
    with pytest.raises(ValueError, match="give only 0 atoms"):
        DictionarySelection(1).fit(0 * signals)


@pytest.mark.parametrize("refine", [True, "mod"])
def test_refinement_finds_a_planted_dictionary(refine):
    generator = np.random.default_rng(0)
    planted = gaussian(0, 1, 12, 16)[1]
    codes = generator.permuted(generator.standard_normal((1500, 12)) * (np.arange(12) < 2), axis=1)
    blurred = planted + 0.1 * generator.standard_normal(planted.shape)
    model = DictionarySelection(12, candidates=blurred, n_nonzero=2, refine=refine, random_state=0)
    model.fit(codes @ planted)
    assert_allclose(model.components_, planted[model.selected_], atol=0.01)
    assert_allclose(model.codes_, omp(codes @ planted, model.components_, 2), atol=1e-9)


@pytest.mark.parametrize(
    "constraint", [Average(1.5), PerAtom(20), Block(np.arange(60) % 7), Partition(np.arange(10) % 2, 1)]
)
def test_refinement_keeps_the_constraint_and_lowers_the_error(constraint):
    signals, atoms = gaussian(0, 60)
    plain, refined = (
        DictionarySelection(
            5, candidates=atoms, n_nonzero=3, constraint=constraint, refine=refine, random_state=0
        ).fit(signals)
        for refine in (False, True)
    )
    assert refined.error_ < plain.error_
    assert_allclose(refined.codes_, refined.transform(signals))


def test_unused_atoms_survive_refinement():
    for refine in ("minibatch", "mod"):
        model = DictionarySelection(3, candidates=np.eye(3), refine=refine, refine_steps=3).fit([[2, 0, 0]])
        assert_allclose(model.components_, np.eye(3))


def test_sparse_codes_go_back_to_signals():
    signals, atoms = gaussian(0)
    dense, model = (
        DictionarySelection(4, candidates=atoms, sparse_output=flag).fit(signals) for flag in (False, True)
    )
    assert sparse.issparse(model.codes_)
    assert_allclose(
        model.inverse_transform(model.transform(signals)), dense.transform(signals) @ dense.components_
    )
    for codes in (np.ones((2, 3)), sparse.csr_array(np.ones((2, 3))), np.full((1, 4), np.nan)):
        with pytest.raises(ValueError, match="X"):
            model.inverse_transform(codes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraint": Partition([0, 1], 1)}, "parts has 2 labels"),
        ({"constraint": PerAtom(2), "subsample": 4}, "subsample"),
        ({"constraint": PerAtom(2), "refine": "minibatch"}, "refine='mod'"),
        ({"constraint": PerAtom(2), "method": "sds-omp"}, "no constraint"),
        ({"method": "sds-ma", "decay": True}, "belong to"),
        ({"n_nonzero": [1, 2]}, "2 entries for 8 rows"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        DictionarySelection(2, **options).fit(gaussian(0)[0])


def test_the_errors_on_pictures():
    train, test = reference.patches(10_000), reference.patches(10_000, test=True)
    for refine, most in [(False, 0.237), (True, 0.192)]:
        model = DictionarySelection(100, candidates=patch_candidates(), refine=refine, random_state=0).fit(
            train
        )
        atoms = model.components_
        assert reference.error(test, omp(test, atoms, 5, rule="correlation"), atoms) <= most


def test_a_fit_says_how_long_it_ran_and_whether_it_levelled_off(monkeypatch):
    signals = reference.patches(400)
    model = DictionarySelection(20, n_nonzero=3, random_state=0).fit(signals)
    assert (model.converged_, model.n_iter_) == (True, 20)
    model.set_params(refine=True, refine_steps=2).fit(signals)
    assert (model.converged_, model.n_iter_) == (False, 22)
    model.set_params(refine_steps=None).fit(signals)
    assert (model.converged_, model.n_iter_) == (True, 220)
    monkeypatch.setitem(offline.DEFAULT_STEPS, "minibatch", 1)
    monkeypatch.setattr(offline, "MAX_EXTENSION", 2)
    with pytest.warns(ConvergenceWarning, match="still gaining after 2 steps"):
        assert not model.fit(signals).converged_


def test_stored_models_gain_the_same_attributes():
    for name, converged in {"average": True, "refined": False, "online": False}.items():
        model = nbopt.load(Path(__file__).parents[1] / f"core/stored/dictionary-{name}.nbopt")
        assert model.converged_ is converged
        assert (model.n_iter_ == len(model.selected_)) is converged
