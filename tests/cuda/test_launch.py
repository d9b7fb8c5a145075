import threading
from types import SimpleNamespace

import numpy as np
import pytest

from nbopt._compiler.cuda import geometry, memory, product
from nbopt.tensor import spectral_norm
from tests.cuda.conftest import SMALL


def test_too_little_memory_is_refused_with_the_sizes(monkeypatch):
    context = SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=2e9))
    monkeypatch.setattr(memory.cuda, "current_context", lambda: context)
    with pytest.raises(ValueError, match=r'needs 8\.0 GB more of GPU memory, and 2\.0 GB is free.*"cpu"'):
        memory.empty(10**9)


@pytest.mark.skipif(not geometry.SIMULATED, reason="races are watched in the simulator")
@pytest.mark.parametrize("dropped", [0, 1])
def test_the_watcher_misses_neither_barrier_of_a_product(dropped, use, monkeypatch):
    def every_other_barrier():
        thread = threading.current_thread()
        thread.n_calls = getattr(thread, "n_calls", -1) + 1
        if thread.n_calls % 2 != dropped:
            barrier()

    barrier = product.barrier
    use(SMALL)
    monkeypatch.setattr(product, "barrier", every_other_barrier)
    with pytest.raises(AssertionError, match=r"race on entry|read before it is written"):
        spectral_norm(
            np.ones((3, 3, 5)), starts=[np.ones(3), np.ones(3), np.ones(5)], n_sweeps=1, device="cuda"
        )
