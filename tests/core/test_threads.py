import signal
import threading

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import threads
from nbopt._core.progress import slices
from nbopt._core.threads import run_tasks, use_threads
from nbopt.cvar import CVaRRegressor, path
from tests.cvar import tables
from tests.processes import run_python

LARGE_FIT = """
import numba, numpy as np
from concurrent.futures import ThreadPoolExecutor
from nbopt.cvar import CVaRRegressor
X = np.random.default_rng(0).standard_normal((100_000, 20))
def fit(n_jobs):
    return CVaRRegressor(n_jobs=n_jobs).fit(X, X[:, 0] ** 3).coef_.tobytes()
"""


def test_one_job_never_starts_the_thread_pool():
    code = LARGE_FIT + "fit(1)\ntry: print(numba.threading_layer())\nexcept ValueError: print('none')"
    assert run_python(code) == "none"


def test_python_threads_are_safe_on_the_layer_that_would_abort():
    code = (
        LARGE_FIT + "print(len({fit(1), *ThreadPoolExecutor(4).map(fit, [2] * 8)}), numba.threading_layer())"
    )
    assert run_python(code, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS=2) == "1 workqueue"


def test_the_parallel_loop_runs_the_kernel_that_was_compiled_for_the_types_at_hand():
    code = """
    import numpy as np
    from nbopt._compiler.jit import jit
    from nbopt._compiler.parallel import parallel_loop
    @jit
    def halve(block, pair, keep):
        if not keep:
            pair[1][block] = pair[0][block] / 2
    for values in (np.arange(4.0), np.arange(8, dtype=np.float32)[::2], np.arange(4.0) + 2):
        args = (values, np.zeros(4)), False
        parallel_loop(halve, args)(1, 4, args)
        print(args[0][1], end="")
    print(len(halve.signatures))
    """
    assert run_python(code) == "[0.  0.5 1.  1.5][0. 1. 2. 3.][0.  1.5 2.  2.5]2"


def test_blas_is_held_at_one_thread_and_then_restored():
    before = threadpool_info()
    with use_threads(None):
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
    assert threadpool_info() == before


def test_slices_cover_the_range_in_multiples():
    pieces = list(slices(1000, first=7))
    assert [start for start, _ in pieces] == [0] + [stop for _, stop in pieces[:-1]]
    assert pieces[-1][1] == 1000
    assert all(start % 7 == 0 for start, _ in pieces)


def test_a_failing_task_stops_the_others():
    def task(item):
        while item:
            checkpoint()
        raise ZeroDivisionError

    with use_threads(2), pytest.raises(ZeroDivisionError):
        list(run_tasks(task, [0, 1, 1]))


def test_ctrl_c_ends_endless_work_and_keeps_the_model(request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    X, y = tables.regression()
    model = CVaRRegressor(solver="sgd", random_state=0).fit(X, y)
    coef = model.set_params(max_epochs=10**9).coef_
    for endless in (lambda: model.fit(X[:, :2], y), lambda: path(model, X, y, tails=[0.1, 0.2])):
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            endless()
    assert np.array_equal(model.coef_, coef)
    assert model.n_features_in_ == 4


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (3, 3)])
def test_negative_n_jobs_counts_as_in_joblib(n_jobs, expected, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 8)
    monkeypatch.setattr(numba, "get_num_threads", lambda: 8)
    with threads.use_threads(n_jobs), threads._claim_threads(100) as count:
        assert count == expected
