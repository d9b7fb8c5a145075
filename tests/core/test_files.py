import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import nbopt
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
