"""Edges whose cost depends on how they are cut."""

import contextlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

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
        index_of(given, "vertices", "")  # raises an error that names the repeated or unhashable id
    return given


@dataclass(frozen=True, init=False)
class CardinalityEdge:
    """An edge whose cost depends on how many of its vertices are cut off.

    Pass it as one of the edges of :meth:`Hypergraph.from_edges`. Evaluating it takes one sort.

    Parameters
    ----------
    vertices : collection of r distinct ids
        The vertices that the edge joins, in any order.
    values : array-like of shape (r + 1,)
        ``values[k]`` is the cost of cutting off k vertices. They must be concave, and 0 at both ends.

    See Also
    --------
    OracleEdge : A cost that depends on which vertices are cut off.

    Examples
    --------
    >>> from nbopt.hypergraph import CardinalityEdge, Hypergraph
    >>> H = Hypergraph.from_edges([CardinalityEdge(["a", "b", "c", "d"], [0, 1, 2, 1, 0])])
    >>> H.cut(["a"]), H.cut(["a", "b"])
    (1.0, 2.0)
    """

    vertices: tuple[Hashable, ...]
    values: tuple[float, ...]

    def __init__(self, vertices: Iterable[Hashable], values: ArrayLike) -> None:
        object.__setattr__(self, "vertices", distinct_vertices(vertices))
        costs = checks.real_array(values, "values", shape=(len(self.vertices) + 1,))
        tolerance, gains = 1e-12 * np.abs(costs).max(), np.diff(costs)
        if max(abs(costs[0]), abs(costs[-1])) > tolerance:
            raise ValueError(f"values must be 0 at both ends; got {costs[0]:g} and {costs[-1]:g}")
        if (violations := np.flatnonzero(np.diff(gains) > tolerance)).size:
            k = violations[0] + 1
            raise ValueError(
                f"values must be concave, or the edge is not submodular; values[{k}] is below the mean of "
                "its neighbours"
            )
        object.__setattr__(self, "values", tuple(costs.tolist()))


@dataclass(frozen=True, init=False)
class OracleEdge:
    """An edge whose cost is any submodular function of the vertices that are cut off.

    Pass it as one of the edges of :meth:`Hypergraph.from_edges`. The function must be non-negative, and 0
    both on the empty set and on all of the edge's vertices. Those two values are checked at once. The solvers
    check submodularity: on all subsets up to 8 vertices, and beyond that on the sets that they evaluate.
    Evaluating the edge's Lovász extension takes r calls.

    Parameters
    ----------
    vertices : sequence of r distinct ids
        The vertices that the edge joins, in the order of the mask that `function` receives.
    function : callable
        Takes a boolean mask of shape (r,) over `vertices`, and returns a float.

    See Also
    --------
    CardinalityEdge : A faster edge, for costs that depend only on how many vertices are cut off.
    mutual_information_edge : A ready-made oracle edge.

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
        Oracle(self.vertices, function).check_normalized()
