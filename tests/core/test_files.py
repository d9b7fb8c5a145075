import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import nbopt
from nbopt._core.storable import MIGRATIONS, Record
from nbopt.cvar import CVaRClassifier, CVaRRegressor
from tests.cvar import tables


@pytest.fixture
def saved(tmp_path):
    nbopt.save(CVaRRegressor().fit(*tables.regression()), tmp_path / "model.nbopt")
    return tmp_path / "model.nbopt"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["nbopt.json"])
    change(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"nbopt.json": json.dumps(document)}).items():
            archive.writestr(name, content)


def test_names_labels_and_generators_survive(tmp_path):
    X, y = tables.classification(3)
    X = pd.DataFrame(X, columns=["<b>", "a\nb", "größe", "日本"])
    y = pd.Series(["ä", "b:c", '"'])[y]
    model = CVaRClassifier(class_weight={"ä": np.float32(2)}, random_state=np.random.default_rng(3)).fit(X, y)
    nbopt.save(model, str(tmp_path / "modèle"))
    loaded = nbopt.load(tmp_path / "modèle")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.feature_names_in_, model.feature_names_in_)
    assert_array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def test_a_young_sparse_stream_with_a_legacy_generator_survives(tmp_path):
    X, y = tables.regression()
    model = CVaRRegressor(random_state=np.random.RandomState(0)).partial_fit(sparse.csr_array(X[:9]), y[:9])
    nbopt.save(model, tmp_path / "model")
    assert_array_equal(nbopt.load(tmp_path / "model").partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


PLAIN = [
    b"\xff\0", date(2020, 2, 29), datetime(2020, 1, 1, 5, tzinfo=UTC), time(1, 2), timedelta(3, 4, 5), 1j,
    Decimal("1.10"), Fraction(1, 3), UUID(int=7), range(1, 9, 2), np.datetime64("2020-01-01"),
    pd.Timestamp("2020-01-01 00:00:00.000000001", tz="Europe/Oslo"), pd.Timestamp("2020-01-01"),
]  # fmt: skip


def through_a_file(value, path):
    model = CVaRRegressor()
    model.kept_ = value
    nbopt.save(model, path / "model")
    return nbopt.load(path / "model").kept_


@pytest.mark.parametrize("value", PLAIN, ids=repr)
def test_plain_values_survive(value, tmp_path):
    found = through_a_file(value, tmp_path)
    assert (found, type(found)) == (value, type(value))


def test_labelled_data_survives(tmp_path):
    index = pd.MultiIndex.from_arrays([["a", "b"], pd.to_datetime(["2020-01-01", None])], names=["x", None])
    frame = pd.DataFrame(
        {"n": [1, 2], 5: pd.array([0.5, None]), "s": ["é", None], "c": pd.Categorical([3, 4])}, index
    )
    pd.testing.assert_frame_equal(through_a_file(frame, tmp_path), frame)
    pd.testing.assert_series_equal(through_a_file(frame["s"], tmp_path), frame["s"])
    array = xr.DataArray(np.eye(2), {"atom": ["a", "b"]}, ("atom", "pixel"), "atoms")
    assert through_a_file(array, tmp_path).identical(array)
    assert through_a_file(pl.DataFrame({"a": [1.5]}), tmp_path).to_dict("list") == {"a": [1.5]}


@pytest.mark.parametrize(
    "labels", [[b"a", b"b"], [date(2020, 1, 1), date(2021, 1, 1)], np.array(["2020", "2021"], "M8[D]")]
)
def test_a_model_with_such_labels_survives(labels, tmp_path):
    X = [[{"word": "a"}, {"word": "b"}]]
    model = nbopt.hocrf.CRF().fit(X, [labels])
    nbopt.save(model, tmp_path / "model")
    assert nbopt.load(tmp_path / "model").predict(X) == model.predict(X)


def test_a_frame_of_candidates_survives(tmp_path):
    X = pd.DataFrame(tables.regression()[0], columns=list("abcd"))
    model = nbopt.dictionary.DictionarySelection(2, candidates=X[:9][list("dcba")], n_nonzero=1).fit(X)
    nbopt.save(model, tmp_path / "model")
    assert_array_equal(nbopt.load(tmp_path / "model").fit(X).components_, model.components_)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_the_draft_of_a_private_file_is_private(saved, monkeypatch):
    modes, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (modes.append(os.fstat(file).st_mode & 0o777), fsync(file)))
    saved.chmod(0o640)
    nbopt.save(CVaRRegressor(), saved)
    assert (modes, saved.stat().st_mode & 0o777) == ([0o600], 0o640)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_gets_the_model_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        content = pool.submit(pipe.read_bytes)
        nbopt.save(CVaRRegressor(0.3), pipe)
    (tmp_path / "copy").write_bytes(content.result())
    assert pipe.is_fifo()
    assert nbopt.load(tmp_path / "copy").tail == 0.3


def test_only_declared_private_attributes_are_stored(tmp_path):
    model = CVaRRegressor()
    model._scratch = len
    nbopt.save(model, tmp_path / "model")
    assert not hasattr(nbopt.load(tmp_path / "model"), "_scratch")


def test_an_older_record_takes_its_migration(saved, monkeypatch):
    def to_version_1(document):
        document.update(format_version=1, model={"object": ["cvar.Old", {"percent": 25}]})

    rewrite(saved, to_version_1)
    monkeypatch.setitem(
        MIGRATIONS, ("cvar.Old", 1), lambda old: Record("cvar.CVaRRegressor", {"tail": old["percent"] / 100})
    )
    assert nbopt.load(saved).tail == 0.25


def test_a_cut_off_file_is_refused_by_name(saved):
    whole = saved.read_bytes()
    for length in (0, 3, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"model\.nbopt is cut off"):
            nbopt.load(saved)


def test_a_changed_byte_never_gives_another_model(saved):
    whole, expected = saved.read_bytes(), nbopt.load(saved).coef_
    n_refused = 0
    for position in range(0, len(whole), 13):
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            assert_array_equal(nbopt.load(saved).coef_, expected)
        except ValueError:
            n_refused += 1
    assert n_refused > len(whole) / 26


def test_a_later_format_is_refused_by_name(saved):
    rewrite(saved, lambda document: document.update(format_version=99, model="anything"))
    with pytest.raises(ValueError, match=r"model\.nbopt is in format version 99.*Upgrade"):
        nbopt.load(saved)


def test_a_file_names_only_our_own_classes(saved):
    rewrite(saved, lambda document: document.update(model={"object": ["pathlib.Path", {}]}))
    with pytest.raises(ValueError, match=r"holds a pathlib\.Path"):
        nbopt.load(saved)


def test_a_parameter_newer_than_the_file_gets_its_default(saved):
    rewrite(saved, lambda document: document["model"]["object"][1].pop("max_iter"))
    assert nbopt.load(saved).max_iter == CVaRRegressor().max_iter


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="got Ridge"):
        nbopt.save(Ridge(), saved)
    with pytest.raises(TypeError, match=r"model\.loss is a function"):
        nbopt.save(CVaRRegressor(loss=lambda residual: residual), saved)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        nbopt.save(CVaRRegressor(), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_missing_places_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.model"):
        nbopt.save(CVaRRegressor(), tmp_path / "nowhere" / "model")
    with pytest.raises(FileNotFoundError, match="nothing"):
        nbopt.load(tmp_path / "nothing")


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("stored/cvar-*.nbopt")), ids=lambda path: path.stem
)
def test_files_of_earlier_releases_open_and_go_on(path):
    """These files are never written again. Each was fitted on the table below."""
    model = nbopt.load(path)
    X, y = tables.classification(3) if hasattr(model, "classes_") else tables.regression()
    assert model.score(X, y) == pytest.approx(model.score_when_saved_)
    if hasattr(model, "partial_fit"):
        assert model.partial_fit(X, y).score(X, y) > model.score_when_saved_ - 0.2
