"""How long nbopt takes to import, to make a first call, and to hear Ctrl-C."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from asv_benches._workload import Figure, asv_figures

FIT = """
import time, numpy as np
from nbopt.cvar import CVaRRegressor
X = np.random.default_rng(0).standard_normal((500, 5))
began = time.perf_counter()
CVaRRegressor().fit(X, X[:, 0] ** 3)
print(time.perf_counter() - began)
"""

README_EXAMPLE = """
import time
from sklearn.datasets import load_diabetes
from nbopt.cvar import CVaRRegressor, cvar
X, y = load_diabetes(return_X_y=True)
began = time.perf_counter()
for tail in (1.0, 0.05):
    cvar((CVaRRegressor(tail).fit(X, y).predict(X) - y) ** 2, 0.05)
print(time.perf_counter() - began)
"""

INTERRUPTED_FIT = """
import signal, threading, time, numpy as np
from nbopt.cvar import CVaRRegressor
X = np.random.default_rng(0).standard_normal((100_000, 20))
CVaRRegressor(solver="sgd").fit(X, X[:, 0] ** 3)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
began = time.perf_counter()
try:
    CVaRRegressor(solver="sgd", max_epochs=10**6).fit(X, X[:, 0] ** 3)
except KeyboardInterrupt:
    print(time.perf_counter() - began - 1)
"""


def printed_by(code: str, **environment: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment))


def import_milliseconds(scale: float) -> float:
    code = "import time; began = time.perf_counter(); import nbopt; print(time.perf_counter() - began)"
    return 1e3 * sorted(printed_by(code) for _ in range(5))[2]


def first_call_seconds(code: str, scale: float) -> float:
    with tempfile.TemporaryDirectory() as empty:
        return printed_by(code, NUMBA_CACHE_DIR=empty)


def later_process_seconds(scale: float) -> float:
    printed_by(FIT)
    return printed_by(FIT)


FIGURES = [
    Figure("import", "`import nbopt`, ms", import_milliseconds, at_most=50),
    Figure("first_call", "A first fit, with compilation, s", partial(first_call_seconds, FIT), at_most=10),
    Figure(
        "readme",
        "The README's example, with compilation, s",
        partial(first_call_seconds, README_EXAMPLE),
        at_most=10,
    ),
    Figure("later_process", "The same fit in a later process, s", later_process_seconds),
    Figure(
        "interrupt",
        "From Ctrl-C to the end of a long fit, s",
        lambda scale: printed_by(INTERRUPTED_FIT),
        at_most=1,
    ),
]

Figures = asv_figures(__name__, FIGURES)
