"""One cluster for the file, since it is slow to start."""

import os
import pickle
import signal
from functools import partial

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asv_benches._cluster import local_cluster
from nbopt._impl.cvar.dask.surrogate import Surrogate
from nbopt._impl.hocrf import estimator as crf
from nbopt.cvar import CVaRClassifier, CVaRRegressor, cvar
from nbopt.dictionary import omp
from nbopt.fmeasure import decode
from nbopt.hocrf import CRF
from nbopt.tensor import spectral_norm
from tests.cvar.tables import regression
from tests.dask.inputs import tagged_sequences, uneven

X, y = regression(40_000)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as client:
        yield client


@pytest.fixture
def frame(tmp_path):
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y, label=np.where(y > np.median(y), "high", "low"))
    dd.from_pandas(table, 5).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def kill_a_worker(client, killed):
    """Kill, once, the worker of this cluster that holds the most results."""
    if not killed:
        held = client.has_what()
        address = max(held, key=lambda each: len(held[each]))
        killed.append(client.run(os.getpid, workers=[address])[address])
        os.kill(killed[0], signal.SIGKILL)


def test_tails_and_fits_from_parquet(client, frame):
    assert cvar(frame.y, 0.5) == pytest.approx(cvar(y, 0.5), rel=1e-12)
    model = CVaRClassifier().fit(frame[list("abcd")], frame.label)
    labels = np.where(y > np.median(y), "high", "low")
    # The two pilots see different samples, so their choices can lie one step apart.
    assert model.mean_weight_ == pytest.approx(CVaRClassifier().fit(X, labels).mean_weight_, abs=0.051)
    expected = CVaRClassifier(mean_weight=model.mean_weight_).fit(X, labels)
    assert model.objective_ == pytest.approx(expected.objective_, rel=2e-7)
    assert (model.predict(frame[list("abcd")]).compute() == expected.predict(X)).mean() > 0.999


def test_batches(client):
    p = np.random.default_rng(0).random((30, 8))
    assert_array_equal(decode(uneven(p)).labels, decode(p).labels)
    assert_allclose(omp(uneven(p), p[:5], 2), omp(p, p[:5], 2), atol=1e-12)
    norm = partial(spectral_norm, batch_ndim=1, n_starts=8, random_state=0)
    assert_array_equal(norm(uneven(p).reshape(30, 2, 2, 2)).value, norm(p.reshape(30, 2, 2, 2)).value)


def test_a_nan_in_the_last_chunk(client):
    model = CVaRRegressor().fit(X[:99], y[:99])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="In chunk 3: y contains NaN"):
        model.fit(da.from_array(X, 10_000), np.append(y[1:], np.nan))
    assert pickle.dumps(model) == before


def test_a_killed_worker_changes_no_bit_of_a_regression(client, frame, monkeypatch):
    expected, killed, minimise = CVaRRegressor(0.5).fit(frame[list("abcd")], frame.y), [], Surrogate.minimise
    assert expected.objective_ == pytest.approx(CVaRRegressor(0.5).fit(X, y).objective_, rel=2e-7)
    monkeypatch.setattr(
        Surrogate, "minimise", lambda *given: kill_a_worker(client, killed) or minimise(*given)
    )
    found = CVaRRegressor(0.5).fit(frame[list("abcd")], frame.y)
    assert killed
    assert_array_equal(found.coef_, expected.coef_)


def test_a_killed_worker_changes_no_bit_of_a_crf(client, monkeypatch):
    sequences, labels = tagged_sequences()
    bags, killed = [db.from_sequence(each, npartitions=4) for each in (sequences, labels)], []
    expected = CRF().fit(*bags)
    assert expected.predict(bags[0]).compute() == CRF().fit(sequences, labels).predict(sequences)
    monkeypatch.setattr(
        crf, "_print_loss", lambda n_iter, loss: n_iter == 3 and kill_a_worker(client, killed)
    )
    found = CRF(verbose=True).fit(*bags)
    assert killed
    assert_array_equal(found.state_weights_.data, expected.state_weights_.data)
