"""A plain Python function as an objective. Kernels that are given one run uncompiled."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

import nbopt
from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._impl.submodular.types import read_properties
from nbopt._types import Indices


@dataclass
class _State:
    x: Indices
    value: float
    # The values at neighbouring points, by item and level. `move` reuses them and so needs no call of its
    # own.
    cache: dict[tuple[int, int], float] = field(default_factory=dict)


@nbopt.objective
class PythonFunction(NamedTuple):
    """The objective that :func:`from_function` builds."""

    f: Callable[[Indices], Any]
    n: int
    declared: frozenset[str] = frozenset()

    def runs_as_python(self) -> None:
        """Having this method tells `jit.generic` not to compile."""

    def size(self) -> int:
        return self.n

    def start(self) -> _State:
        x = np.zeros(self.n, np.int64)
        return _State(x, self.evaluate(x.copy()))

    def evaluate(self, x: Indices) -> float:
        returned = self.f(x)
        if np.shape(returned) != () or np.asarray(returned).dtype.kind not in "biuf":
            raise TypeError(f"f must return one real number; got {returned!r}")
        return float(returned)

    def value_with(self, state: _State, e: int, level: int) -> float:
        if (e, level) not in state.cache:
            x = state.x.copy()
            x[e] = level
            state.cache[e, level] = self.evaluate(x)
        return state.cache[e, level]

    def gain(self, state: _State, e: int, old: int, new: int) -> float:
        return self.value_with(state, e, new) - state.value

    def move(self, state: _State, e: int, old: int, new: int) -> None:
        state.value, state.cache = self.value_with(state, e, new), {}
        state.x[e] = new


def from_function(
    f: Callable[[Indices], SupportsFloat], n: int, *, properties: Collection[str] | None = None
) -> PythonFunction:
    """Make an objective of any Python function, for a first try or where the function itself is slow.

    Each gain calls `f` once, and the solver runs as Python too, so nothing compiles. A class marked with
    :func:`nbopt.objective` is hundreds of times faster, and only that can go into your own compiled code.

    Parameters
    ----------
    f : callable
        Takes a point as an int64 array of shape (n,), which it may keep or change, and returns a number.
        Solvers report values relative to its value at zero.
    n : int
        The number of items.
    properties : collection of str, optional
        What you know of `f`, such as ``{"monotone", "submodular"}``; see :doc:`/own-objective`. A solver
        trusts it, and so spends no calls on testing that.

    Returns
    -------
    PythonFunction

    See Also
    --------
    nbopt.objective : Write an objective that is compiled.
    check : Test whether the function is submodular.

    Examples
    --------
    >>> from nbopt import curvature
    >>> from nbopt.objectives import from_function
    >>> words = ["tail", "risk", "list", "tensor"]
    >>> letters = from_function(lambda x: len({c for i in x.nonzero()[0] for c in words[i]}), 4)
    >>> curvature.maximize(letters, 2).selected
    array([3, 0])
    """
    if not callable(f):
        raise TypeError(f"f must be a function; got {type(f).__name__}")
    n = checks.integer(n, "n", at_least=1)
    require_memory(64 * n, f"A function of n = {n:,} items", "Let each item stand for several.")
    return PythonFunction(
        f, n, read_properties(() if properties is None else properties, "properties must be")
    )
