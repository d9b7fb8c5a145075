"""A shuffle gives its rows in another order each time, with or without a cluster."""

from contextlib import nullcontext

import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from nbopt.cvar import CVaRRegressor, cvar
from nbopt.hocrf import CRF

generator = np.random.default_rng(0)
N = 30_000  # more than the driver fetches whole
TABLE = pd.DataFrame({"id": range(N), "a": generator.normal(size=N), "b": generator.normal(size=N)})
TABLE = TABLE.assign(loss=2 * TABLE.a - TABLE.b + 0.01 * generator.normal(size=N), tie=TABLE.id % 7)
TABLE["weight"] = 1.0 + (TABLE.loss > 0)


def whole():
    return dd.from_pandas(TABLE, 6)


def merged():
    right = dd.from_pandas(
        TABLE.drop(columns=["a", "b"]).sample(frac=1, random_state=0, ignore_index=True), 6
    )
    return dd.from_pandas(TABLE[["id", "a", "b"]], 6).merge(right, on="id")


SHUFFLES = {
    "merge": merged,
    "shuffle": lambda: whole().shuffle("id"),
    "sort_values": lambda: whole().sort_values("tie"),
    "set_index": lambda: whole().set_index("tie"),
}


@pytest.fixture(scope="module", params=["threads", "cluster"])
def scheduler(request):
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = request.param == "cluster"
    with (
        Client(processes=False, n_workers=2, protocol="tcp://", host="127.0.0.1", **options)
        if cluster
        else nullcontext()
    ):
        yield


@pytest.mark.parametrize("name", SHUFFLES)
def test_columns_of_one_frame_stay_together(name, scheduler):
    table = SHUFFLES[name]()
    model = CVaRRegressor(0.5).fit(table[["a", "b"]], table["loss"], table["weight"])
    assert_allclose(model.coef_, [2, -1], atol=1e-3)
    expected = cvar(TABLE.loss, 0.3, sample_weight=TABLE.weight)
    assert cvar(table.loss, 0.3, sample_weight=table.weight) == pytest.approx(expected, rel=1e-10)


def test_rows_that_cannot_be_paired_are_refused(scheduler):
    table, model = merged(), CVaRRegressor(0.5)
    X = table[["a", "b"]]
    for pair in [
        (X, TABLE.loss),
        (X, whole().loss),
        (X, table.shuffle("tie").loss),
        (X.values, table.loss.values),
    ]:
        with pytest.raises(ValueError, match=r"X comes from a Dask shuffle.*cannot be matched with y"):
            model.fit(*pair)
    array = table[["a", "b", "loss"]].values
    assert_allclose(model.fit(array[:, :2], array[:, 2]).coef_, [2, -1], atol=1e-3)
    model.fit(TABLE[["a", "b"]], TABLE.loss)
    with pytest.raises(ValueError, match="Call persist"):
        model.predict(X)
    table = table.persist()
    assert np.abs((model.predict(table[["a", "b"]]) - table.loss.values).compute()).max() < 0.1


def test_bags_of_one_shuffle_stay_together():
    words = db.from_sequence([(k % 20, "ab"[k % 20 % 2]) for k in range(100)], 4)
    sentences = words.groupby(lambda pair: pair[0], shuffle="disk").pluck(1)
    X = sentences.map(lambda pairs: [{"word": word} for _, word in pairs])
    y = sentences.map(lambda pairs: [word.upper() for _, word in pairs])
    assert CRF().fit(X, y).predict([[{"word": "a"}] * 2, [{"word": "b"}]]) == [["A", "A"], ["B"]]
    with pytest.raises(ValueError, match="cannot be matched with y"):
        CRF().fit(X, y.compute())
