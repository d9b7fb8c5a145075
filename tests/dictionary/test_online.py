from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbopt
from nbopt._numeric.random_streams import new_stream, uniform
from nbopt.dictionary import DictionarySelection, OnlineDictionarySelection
from tests.dictionary.instances import gaussian
from tests.reference import dictionary as reference

STORED = Path(__file__).parents[1] / "core" / "stored"
SIGNALS, ATOMS = gaussian(0, 60)


def chances(seed, n_signals, n_atoms):
    streams = (new_stream(seed, t) for t in range(n_signals))
    with np.errstate(over="ignore"):
        return [[uniform(stream) for _ in range(n_atoms)] for stream in streams]


@pytest.mark.parametrize("rate", [0.7, "auto"])
@pytest.mark.parametrize("method", ["replacement-greedy", "replacement-omp", "sds-ma"])
def test_the_learners_against_their_definition(method, rate):
    signals = SIGNALS[:25]
    model = OnlineDictionarySelection(
        4, candidates=ATOMS, n_nonzero=2, method=method, learning_rate=rate, random_state=0
    ).fit(signals)
    credits, error = reference.online(signals, ATOMS, 2, method, rate, chances(model._stream.seed, 25, 4))
    assert_allclose(model._stream.cumulative_gains, credits - credits.max(axis=1, keepdims=True), atol=1e-6)
    assert model.error_ == pytest.approx(error)
    assert model.selected_[0] == credits[0].argmax()


def test_cuts_zero_rows_and_units_change_nothing():
    signals = SIGNALS * (np.arange(60) % 7 > 0)[:, None]
    whole, cut = (
        OnlineDictionarySelection(5, candidates=ATOMS, n_nonzero=9, random_state=0) for _ in range(2)
    )
    for batch in np.split(signals, [1, 2, 30]):
        cut.partial_fit(batch)
    assert_array_equal(cut._stream.cumulative_gains, whole.fit(signals)._stream.cumulative_gains)
    assert cut.n_samples_seen_ == 60
    for scale in (1e-9, 1e200):
        assert_array_equal(cut.fit(signals * scale).selected_, whole.selected_)
        assert cut.error_ == pytest.approx(whole.error_)
    assert_array_equal(cut.fit(0 * signals).selected_, range(5))


def test_it_comes_near_the_offline_selection():
    signals, atoms = gaussian(0, 3000, 40, 20)
    signals *= np.geomspace(1, 0.05, 20)
    offline = DictionarySelection(8, candidates=atoms, n_nonzero=3).fit(signals)
    model = OnlineDictionarySelection(8, candidates=atoms, n_nonzero=3, random_state=0)
    errors = [model.partial_fit(batch).error_ for batch in np.split(signals, [20, 2000])]
    assert errors[0] > errors[2]
    assert errors[2] < 1.1 * offline.error_
    assert len(set(model.selected_)) == 8
    assert reference.error(signals, model.transform(signals), model.components_) < 1.1 * offline.error_


def test_the_first_rows_are_the_default_candidates():
    model = OnlineDictionarySelection(3, random_state=0).partial_fit(SIGNALS[:5]).partial_fit(SIGNALS[5:])
    rows = SIGNALS[:5][model.selected_]
    assert_allclose(model.components_, rows / np.linalg.norm(rows, axis=1, keepdims=True))
    with pytest.raises(ValueError, match="n_atoms was 3"):
        model.set_params(n_atoms=4).partial_fit(SIGNALS)
    with pytest.raises(ValueError, match="give only 2 atoms"):
        OnlineDictionarySelection(3).partial_fit(SIGNALS[:2])


@pytest.mark.parametrize("name", ["refined", "average", "block", "partition", "per-atom", "online"])
def test_files_of_earlier_releases_open_and_go_on(name):
    """Each was fitted on the first 40 signals."""
    model = nbopt.load(STORED / f"dictionary-{name}.nbopt")
    codes = model.transform(SIGNALS[:40])
    assert_allclose(model.inverse_transform(codes), model.signals_when_saved_, atol=1e-9)
    if name == "online":
        assert model.partial_fit(SIGNALS[40:]).error_ == pytest.approx(model.error_later_)
        assert_array_equal(model.selected_, model.selected_later_)


@pytest.mark.parametrize("selector", [DictionarySelection, OnlineDictionarySelection])
def test_published_names_replacement_omp(selector):
    errors = [
        selector(4, candidates=ATOMS, n_nonzero=2, method=method, random_state=0).fit(SIGNALS).error_
        for method in ("published", "replacement-omp", "auto")
    ]
    assert errors[0] == errors[1] != errors[2]


def test_a_stream_says_whether_its_atoms_have_settled():
    model = OnlineDictionarySelection(1, candidates=np.eye(2), random_state=0)
    model.partial_fit(np.repeat([[1.0, 0], [0, 3]], 20, axis=0))
    assert (model.converged_, model.n_iter_) == (False, 40)
    model.partial_fit(np.tile([0.0, 1], (10, 1)))
    assert (model.converged_, model.n_iter_) == (True, 50)
