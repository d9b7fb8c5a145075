"""Calling a user's submodular function, and refusing it once its values contradict submodularity."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

import numpy as np

from nbopt._impl.hypergraph.edge_kernels import Edges, lovasz_extensions
from nbopt._types import Array, Floats, Indices

MAX_ENUMERATED_SIZE = 8
_MAX_CACHED_VALUES = 2**17


class Oracle:
    """A user's set function, with its values cached for the length of one solve."""

    def __init__(self, vertices: Sequence[Hashable], function: Callable[[Array], float]) -> None:
        self.vertices, self.function, self.size = vertices, function, len(vertices)
        self._cache: dict[bytes, float] = {}

    def __call__(self, mask: Array) -> float:
        key = mask.tobytes()
        if key not in self._cache:
            if len(self._cache) >= _MAX_CACHED_VALUES:
                self._cache.clear()
            returned = self.function(mask.copy())
            try:
                value = float(returned)
            except (TypeError, ValueError):
                raise TypeError(f"{self._name} must return a number; got {returned!r}") from None
            if not math.isfinite(value):
                raise ValueError(f"{self._name} returned {value} on {self._members(mask)}")
            self._cache[key] = value
        return self._cache[key]

    @cached_property
    def scale(self) -> float:
        """The largest value on a single vertex or its complement. No value is more than r times that."""
        singletons = np.eye(self.size, dtype=bool)
        return max((abs(self(mask)) for mask in (*singletons, *~singletons)), default=0.0)

    @cached_property
    def tolerance(self) -> float:
        return 1e-9 * self.scale + 1e-12

    def check_normalized(self) -> None:
        ends = [self(np.full(self.size, is_full)) for is_full in (False, True)]
        if any(ends) and max(map(abs, ends)) > self.tolerance:
            raise ValueError(
                f"{self._name} must be zero on the empty and the full set; got {ends[0]:g} and {ends[1]:g}"
            )

    @cached_property
    def table(self) -> tuple[Array, Floats]:
        """Every set as a mask, with its value. Bit i of a set's row number says whether it has vertex i."""
        masks = np.arange(2**self.size)[:, None] >> np.arange(self.size) & 1 == 1
        return masks, np.array([self(mask) for mask in masks])

    def check(self) -> None:
        """Test submodularity on all subsets of a small edge, or on a few random chains of a large one."""
        if self.size > MAX_ENUMERATED_SIZE:
            generator = np.random.default_rng(0)
            orders = [generator.permutation(self.size) for _ in range(8)]
            bases = np.array([self.greedy_base(order) for order in (*orders, *np.flip(orders, axis=1))])
            for order, base in zip(orders, bases, strict=False):
                self.check_bases(bases, order, base)
            return
        masks, values = self.table
        sets, singletons = np.arange(len(values))[:, None, None], 1 << np.arange(self.size)
        left, right = sets | singletons[:, None], sets | singletons
        excess = values[left | right] + values[left & right] - values[left] - values[right]
        self._require_nonnegative(values.min(), masks[values.argmin()])
        if excess.max(initial=0) > self.tolerance:
            base, i, j = np.unravel_index(excess.argmax(), excess.shape)
            larger, smaller = self._members(masks[base | 1 << i]), self._members(masks[base])
            raise ValueError(
                f"{self._name} is not submodular: adding {self.vertices[j]!r} to {larger} gains more than "
                f"adding it to {smaller}"
            )

    def greedy_base(self, order: Indices) -> Floats:
        """Edmonds's greedy algorithm: the marginal gains along `order`, a vertex of the base polytope."""
        mask, out, before = np.zeros(self.size, bool), np.empty(self.size), 0.0
        for count, i in enumerate(order.tolist(), start=1):
            mask[i] = True
            value = self(mask) if count < self.size else 0.0
            self._require_nonnegative(value, mask)
            out[i], before = value - before, value
        return out

    def check_bases(self, bases: Floats, order: Indices, gains: Floats) -> None:
        """Check that ``base(S) <= F(S)`` for each prefix S of `order`, as submodularity implies."""
        excess = np.cumsum((bases - gains)[:, order], axis=1).max(axis=0, initial=0)
        if excess.max() > self.size * self.tolerance:
            members = self._members(np.isin(np.arange(self.size), order[: excess.argmax() + 1]))
            raise ValueError(
                f"{self._name} is not submodular: the vertices {members} "
                "add more to other vertices than to the empty set"
            )

    def extension(self, x: Floats) -> float:
        order = np.argsort(-x, kind="stable")
        return max(float(np.cumsum(self.greedy_base(order)[order])[:-1] @ -np.diff(x[order])), 0.0)

    def _require_nonnegative(self, value: float, mask: Array) -> None:
        if value < 0 and value < -self.tolerance:
            raise ValueError(
                f"{self._name} must be submodular and never negative; got {value:g} on {self._members(mask)}"
            )

    @property
    def _name(self) -> str:
        shown = ", ".join(map(repr, self.vertices[:5])) + ", ..." * (self.size > 5)
        return f"the function of the oracle edge on [{shown}]"

    def _members(self, mask: Array) -> list[Hashable]:
        return [vertex for vertex, inside in zip(self.vertices, mask, strict=True) if inside]


def extensions_with_oracles(edges: Edges, oracles: dict[int, Oracle], x: Floats) -> Floats:
    """Each edge's Lovász extension at x. `oracles` is keyed by the edges' positions."""
    values = lovasz_extensions(edges, x)
    for e, oracle in oracles.items():
        values[e] = oracle.extension(x[edges.pins[edges.starts[e] : edges.starts[e + 1]]])
    return values
