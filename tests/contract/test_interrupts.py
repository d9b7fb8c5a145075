"""Ctrl-C ends a kernel with a ``KeyboardInterrupt``, wherever it arrives."""

import linecache
import signal
import sys
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

from nbopt import csdpp, dictionary, hocrf
from nbopt._compiler.interrupts import stop_signal
from nbopt.kernels import hocrf as kernels
from tests.processes import run_python


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_no_signal_crashes_a_public_kernel():
    code = """
    import random, signal, sys
    from tests.contract import user_of_kernels
    from tests.contract.members import PUBLIC

    calls = {}
    for name, kernel in PUBLIC.items():
        if ".kernels." in name:
            def record(*args, kernel=kernel):
                calls[kernel] = args
                return kernel(*args)
            setattr(sys.modules[kernel.__module__], name.rpartition(".")[2], record)
    user_of_kernels.results(compiled=False)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for kernel, args in [*calls.items()] * 50:
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                kernel(*args)
        except KeyboardInterrupt:
            pass
    print(len(calls) - sum(".kernels." in name for name in PUBLIC))
    """
    assert run_python(code) == "0"


class Pressed(threading.Event):
    """Ctrl-C as a worker thread hears it, whenever `caller` is true of the frame that is listening."""

    def __init__(self, caller):
        super().__init__()
        self.caller = caller

    def is_set(self):
        return self.caller(sys._getframe(2))


def generator():
    return np.random.default_rng(0)


def long_sequence(length, n_labels):
    return [generator().random((length, 2))], [generator().integers(n_labels, size=length).tolist()]


LONG_CALLS = {
    "viterbi": lambda: hocrf.viterbi(np.zeros((20_000, 100)), {(0, 1): 1.0}),
    "log_partition": lambda: hocrf.log_partition(np.zeros((5000, 100)), {(0, 1): 1.0}),
    "marginals": lambda: hocrf.marginals(np.zeros((5000, 100)), {(0, 1): 1.0}),
    "CRF": lambda: hocrf.CRF(2, max_iter=1, n_jobs=1).fit(*long_sequence(4000, 200)),
    "SemiMarkovCRF": lambda: hocrf.SemiMarkovCRF(max_iter=1, n_jobs=1).fit(
        [np.ones((4000, 1))], [["a"] * 2000 + ["b"] * 2000]
    ),
    "omp": lambda: dictionary.omp(np.ones(600), generator().normal(size=(1500, 600)), 500, n_jobs=1),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_one_long_kernel_listens_for_ctrl_c(name):
    # Python's own calls of `checkpoint` name it, and a kernel's come from a frame that is at another call.
    def in_kernel(frame):
        return "checkpoint()" not in linecache.getline(frame.f_code.co_filename, frame.f_lineno)

    token = stop_signal.set(Pressed(in_kernel))
    try:
        with pytest.raises(CancelledError):
            LONG_CALLS[name]()
    finally:
        stop_signal.reset(token)


def test_a_public_kernel_never_leaves_an_exception_in_a_users_code():
    token = stop_signal.set(Pressed(lambda frame: True))
    try:
        assert kernels.viterbi(np.zeros((20_000, 100)), hocrf.automaton({(0, 1): 1.0}, 100)).status == 0
    finally:
        stop_signal.reset(token)


def test_a_stream_with_many_labels_starts_with_a_slice_of_one_row():
    asked = []
    X, Y = generator().random((4, 3)), generator().random((4, 2500)) < 0.1
    model = csdpp.CSDPP().fit(X[:1], Y[:1])
    token = stop_signal.set(Pressed(lambda frame: asked.append(model.n_samples_seen_)))
    try:
        model.partial_fit(X, Y)
    finally:
        stop_signal.reset(token)
    assert asked[:2] == [1, 2]
