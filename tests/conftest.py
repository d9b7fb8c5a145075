import pytest
from hypothesis import settings

from asv_benches._data import MissingDataError

# These need a card or the simulator: see test_cuda_without_a_card.py and `make gpu-check`.
collect_ignore = ["cuda"]

# Seeded, and without deadlines, since a first example compiles.
settings.register_profile("nbopt", derandomize=True, deadline=None, database=None)
settings.load_profile("nbopt")


def pytest_collection_modifyitems(items):
    """One worker takes the long files that need no cached kernels, while another fills the cache.

    Files that call the whole library go last, or two workers would compile the same kernels at once.
    """
    first = "test_cuda_without_a_card.py", "test_contract.py", "test_bounds.py"
    last = "test_kernels.py", "test_processes.py", "test_manual.py", "test_precompile.py"
    places = {name: k - len(first) for k, name in enumerate(first)} | dict.fromkeys(last, 1)
    items.sort(key=lambda item: places.get(item.path.name, 0))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except MissingDataError as error:
        pytest.skip(str(error))
