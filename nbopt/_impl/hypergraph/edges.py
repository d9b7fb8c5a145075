"""Edges whose cost depends on how they are cut."""

import contextlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbopt._core import checks
from nbopt._core.lazy import require_in_memory
from nbopt._impl.hypergraph.ids import index_of, listed
from nbopt._impl.hypergraph.oracles import Oracle
from nbopt._types import Array


def distinct_vertices(vertices: Iterable[Hashable]) -> tuple[Hashable, ...]:
    require_in_memory(vertices, "vertices")
    if isinstance(vertices, str | bytes) or not np.iterable(vertices):
        raise TypeError(f"vertices must be a collection of ids; got {vertices!r}")
    given, distinct = tuple(listed(vertices)), False
    with contextlib.suppress(TypeError):
        distinct = len(set(given)) == len(given)
    if not distinct:
        index_of(given, "vertices", "")  # names the fault
    return given


@dataclass(frozen=True, init=False)
class CardinalityEdge:
    """An edge whose cost depends on how many of its vertices are cut off.

    It may stand among the edges of :meth:`Hypergraph.from_edges`. Evaluating it takes one sort.

    Parameters
    ----------
    vertices : collection of r distinct ids
        The edge's vertices.
    values : array-like of shape (r + 1,)
        ``values[k]`` is the cost of cutting off k vertices. They must be concave, and 0 at both ends.

    Examples
    --------
    >>> from nbopt.hypergraph import CardinalityEdge, Hypergraph
    >>> H = Hypergraph.from_edges([CardinalityEdge(["a", "b", "c", "d"], [0, 1, 2, 1, 0])])
    >>> H.cut(["a"]), H.cut(["a", "b"])
    (1.0, 2.0)
    """

    vertices: tuple[Hashable, ...]
    values: tuple[float, ...]

    def __init__(self, vertices: Iterable[Hashable], values: Any) -> None:
        object.__setattr__(self, "vertices", distinct_vertices(vertices))
        costs = checks.real_array(values, "values", shape=(len(self.vertices) + 1,))
        slack, gains = 1e-12 * np.abs(costs).max(), np.diff(costs)
        if max(abs(costs[0]), abs(costs[-1])) > slack:
            raise ValueError(f"values must be 0 at both ends; got {costs[0]:g} and {costs[-1]:g}")
        if (rises := np.flatnonzero(np.diff(gains) > slack)).size:
            k = rises[0] + 1
            raise ValueError(
                f"values must be concave, or the edge is not submodular; values[{k}] is below the mean of "
                "its neighbours"
            )
        object.__setattr__(self, "values", tuple(costs.tolist()))


@dataclass(frozen=True, init=False)
class OracleEdge:
    """An edge whose cost is any submodular function of the vertices that are cut off.

    It may stand among the edges of :meth:`Hypergraph.from_edges`. The function must be 0 on no vertex and
    on all, and never negative. The ends are checked at once. Submodularity is checked by the solvers: in
    full up to 8 vertices, and beyond that on the sets that they meet. Evaluating the edge takes r calls.

    Parameters
    ----------
    vertices : sequence of r distinct ids
        The edge's vertices.
    function : callable
        Takes a boolean mask of shape (r,) over `vertices`, and returns a float.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hypergraph import Hypergraph, OracleEdge
    >>> mass = np.array([1.0, 2, 4])
    >>> lighter_side = OracleEdge(["a", "b", "c"], lambda mask: min(mass @ mask, mass @ ~mask))
    >>> Hypergraph.from_edges([lighter_side]).cut(["c"])
    3.0
    """

    vertices: tuple[Hashable, ...]
    function: Callable[[Array], float]

    def __init__(self, vertices: Iterable[Hashable], function: Callable[[Array], float]) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable; got {function!r}")
        object.__setattr__(self, "vertices", distinct_vertices(vertices))
        object.__setattr__(self, "function", function)
        Oracle(self.vertices, function).check_ends()
