import pytest
from hypothesis import settings

from asv_benches._data import MissingDataError

# Seeded, and without deadlines, since a first example compiles.
settings.register_profile("nbopt", derandomize=True, deadline=None, database=None)
settings.load_profile("nbopt")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except MissingDataError as error:
        pytest.skip(str(error))
