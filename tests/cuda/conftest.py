"""The same tests run on a card and in the simulator, where launches are also watched and recorded."""

import os
import pickle
import sys
from pathlib import Path

import pytest

from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.geometry import Geometry, Tile
from nbopt._compiler.cuda.runtime import start

# Small enough to simulate, with every feature of the card's: runs of four, ragged fills, several blocks.
SMALL = Geometry(
    4, 8, 32, 2, 3, 0, 0, Tile(1, 1, 1, 24), Tile(2, 2, 1, 16), Tile(2, 2, 4, 24), Tile(2, 8, 4, 8)
)


@pytest.fixture
def use(monkeypatch):
    """Set a geometry, or change some numbers of the present one. Races in its blocks fail the test."""

    def change(base=None, **numbers):
        monkeypatch.setattr(geometry, "current", (base or geometry.current)._replace(**numbers))
        if geometry.SIMULATED and base:
            from tests.cuda.races import watch

            watch(monkeypatch)

    return change


@pytest.fixture(autouse=True, scope="session")
def simulator():
    start()
    if not geometry.SIMULATED:
        yield
        return
    from tests.cuda.launches import recording
    from tests.cuda.races import one_shared_array_a_block

    sys.setswitchinterval(1e-4)  # each barrier waits for the interpreter to switch threads
    with recording() as launches, one_shared_array_a_block():
        yield
    if path := os.environ.get("NBOPT_LAUNCHES"):
        Path(path).write_bytes(pickle.dumps(launches))
