"""Dual block descent with Nesterov's momentum, for problems in which every vertex is regularised.

A large hypergraph is cut into two shards of edges. Each owns a share of every vertex's regularization and
sweeps with its own copy of x, so two threads can take them at once, and the copies are then averaged by those
shares.
"""

from functools import partial

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._compiler.simd import LANES
from nbopt._core.threads import run_tasks
from nbopt._impl.hypergraph.arrays import pins_of, take
from nbopt._impl.hypergraph.edge_kernels import ARC, Edges, lovasz_extensions
from nbopt._impl.laplacian import descent_kernels, lanes_kernels
from nbopt._impl.laplacian.gap_kernels import Dual, VertexTerms, energy_and_gap
from nbopt._impl.laplacian.problem import Iterate, Problem
from nbopt._numeric.csr import starts_of
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats, Indices

MAX_ITER = 2000
# Computing the gap costs half a sweep, so it is not done after every one.
SWEEPS_PER_ITERATION = 5
_MIN_SHARDED_PINS = 400_000
# Averaging the shards more often saves sweeps, and costs a pass over the vertices. This is for each vertex.
_PINS_PER_ROUND = 12
_MAX_RUNS = 512
# Momentum over whole sweeps has no proof, so it starts again whenever the dual objective gets worse. It is
# also held below ``t / (t + _MOMENTUM_DELAY)`` at sweep t, which saves a quarter of the sweeps.
_MOMENTUM_DELAY = 8
_RELAXATION = 1.2


def applies(problem: Problem) -> bool:
    return bool(problem.terms.a.all()) and not problem.oracles


def iteration_cost(problem: Problem) -> float:
    """The rough time of one iteration, in nanoseconds."""
    sizes = np.diff(problem.edges.starts)
    others = sizes[~_suits_lanes(problem.edges, sizes)]
    return 2e5 + (SWEEPS_PER_ITERATION + 0.5) * (
        70 * len(others) + 4 * int(others.sum()) + 4 * int(sizes.sum())
    )


def _width(edges: Edges) -> int:
    """Wide bundles keep the processor busy, but on few vertices their edges would often meet."""
    return 4 * LANES if edges.n_vertices >= 2000 else LANES


def _suits_lanes(edges: Edges, sizes: Indices) -> Array:
    """Edges that are large beside the hypergraph would meet in most vertices, and take short steps."""
    return (edges.kinds == ARC) & (sizes <= min(edges.n_vertices // _width(edges), 255))


class Descent:
    def __init__(self, problem: Problem, seed: int) -> None:
        edges, self.a = problem.edges, problem.terms.a
        self.edges, self.share = edges, np.zeros(1)
        parts = [(0, len(edges.weights), self.a)]
        if len(edges.pins) >= _MIN_SHARDED_PINS:
            middle = int(np.searchsorted(edges.starts, len(edges.pins) // 2))
            counts = [
                np.bincount(half, minlength=len(self.a)) + 1e-3
                for half in np.split(edges.pins, [edges.starts[middle]])
            ]
            self.share = counts[1] / (counts[0] + counts[1])
            parts = [
                (0, middle, self.a * (1 - self.share)),
                (middle, len(edges.weights), self.a * self.share),
            ]
        self.shards = list(run_tasks(lambda part: _Shard(edges, *part, seed), parts))
        self.n_rounds = min(max(len(edges.pins) // (_PINS_PER_ROUND * len(self.a)), 1), 4) if parts[1:] else 1
        self.x = self.previous_x = problem.terms.b / self.a
        self.n_sweeps, self.n_gains, self.cost = 0, 0, np.inf

    def iterate(self) -> tuple[float, float]:
        """Sweep a few times, and return the energy and the duality gap."""
        for _ in range(SWEEPS_PER_ITERATION):
            self._sweep()
        energies, gaps = zip(*run_tasks(lambda shard: shard.energy_and_gap(self.x), self.shards), strict=True)
        return sum(energies), sum(gaps)

    def _sweep(self) -> None:
        checkpoint()
        self.n_sweeps += 1
        momentum = min(self.n_gains / (self.n_gains + 3), self.n_sweeps / (self.n_sweeps + _MOMENTUM_DELAY))
        x = self.x + momentum * (self.x - self.previous_x)
        for shard in self.shards:
            shard.begin_sweep(momentum, self.n_rounds)
        for _ in range(self.n_rounds):
            first, *others = run_tasks(partial(_Shard.run_round, x=x), self.shards)
            x = first + self.share * (others[0] - first) if others else first
        self.previous_x, self.x = self.x, x
        cost = sum(shard.cost for shard in self.shards) + float(self.a @ x**2)
        self.n_gains, self.cost = (self.n_gains + 1) * (cost < self.cost), cost

    def point(self) -> Iterate:
        dual = Dual(np.empty(len(self.edges.pins)), np.empty(len(self.edges.weights)))
        list(run_tasks(lambda shard: shard.write(dual), self.shards))
        return self.x, dual


class _Shard:
    """The edges from `first` to `last`: bundles of equal shape, and the rest, which go one by one."""

    def __init__(self, edges: Edges, first: int, last: int, a: Floats, seed: int) -> None:
        self.edges, self.a, self.stream, self.generator = (
            edges,
            a,
            new_stream(seed, first),
            np.random.default_rng([seed, first]),
        )
        members, self.others = _bundle(edges, first, last)
        leaders = members[:, 0]
        sizes = _width(edges) * (edges.starts[leaders + 1] - edges.starts[leaders])
        starts = starts_of(sizes)
        head_starts, tail_ends = (
            starts[:-1] + _width(edges) * (ends[leaders] - edges.starts[leaders])
            for ends in (edges.head_starts, edges.tail_ends)
        )
        pins, counts, (penalties, flows, previous) = (
            np.empty(starts[-1], np.uint32),
            np.empty(starts[-1], np.uint8),
            np.zeros((3, starts[-1])),
        )
        self.bundles = lanes_kernels.Bundles(
            members,
            starts,
            head_starts,
            tail_ends,
            pins,
            counts,
            penalties,
            edges.weights[members],
            np.zeros(members.shape),
            flows,
            previous,
        )
        self.scratch = np.empty((2, sizes.max(initial=0)))
        # Bundles are shuffled in runs, so that their arrays still stream through the cache.
        ends = np.linspace(0, len(members), min(len(members), _MAX_RUNS) + 1).astype(np.int64)
        self.runs = np.column_stack([ends[:-1], ends[1:]])
        if len(members):
            lanes_kernels.pack(edges, _RELAXATION * a, self.bundles)
        self.rest = take(edges, self.others, edges.weights[self.others])
        self.dual = Dual(np.zeros(len(self.rest.pins)), np.zeros(len(self.others)))
        self.previous_flows = self.dual.flows

    def begin_sweep(self, momentum: float, n_rounds: int) -> None:
        self.momentum = momentum
        self.rounds = np.array_split(self.runs[self.generator.permutation(len(self.runs))], n_rounds)

    def run_round(self, x: Floats) -> Floats:
        """Update the next round's edges, and return x as this shard sees it then.

        The last round ends the sweep, and sets `cost` to the edges' part of twice the dual cost.
        """
        x, bundles, (flows, currents) = x.copy(), self.bundles, self.dual
        if len(runs := self.rounds.pop()):
            lanes_kernels.sweep(bundles, runs, x, _RELAXATION, self.momentum, self.scratch)
        if not self.rounds:
            self.bundles = bundles._replace(flows=bundles.previous_flows, previous_flows=bundles.flows)
            self.dual = Dual(flows + self.momentum * (flows - self.previous_flows), currents)
            self.previous_flows = flows
            descent_kernels.sweep(self.rest, self.a, x, self.dual, _RELAXATION, self.stream)
            self.cost = float(np.vdot(bundles.currents, bundles.currents / bundles.weights))
            self.cost += float(currents @ (currents / self.rest.weights))
        return x

    def energy_and_gap(self, x: Floats) -> tuple[float, float]:
        # Bounds that meet at x leave out the vertices' terms.
        terms = VertexTerms(self.a, x, x, x)
        energy, gap = energy_and_gap(self.rest, terms, x, lovasz_extensions(self.rest, x), self.dual)
        more = (
            lanes_kernels.energy_and_gap(self.bundles, x, self.scratch[0]) if len(self.runs) else (0.0, 0.0)
        )
        return energy + more[0], gap + more[1]

    def write(self, dual: Dual) -> None:
        if len(self.runs):
            lanes_kernels.unpack(self.edges, self.bundles, dual)
        dual.flows[pins_of(self.edges, self.others)], dual.currents[self.others] = self.dual


def _bundle(edges: Edges, first: int, last: int) -> tuple[Indices, Indices]:
    """Return rows of edges with the same numbers of pins, tails and heads, and the edges left."""
    width = _width(edges)
    starts, sizes = edges.starts[first:last], np.diff(edges.starts[first : last + 1])
    suited = _suits_lanes(edges._replace(kinds=edges.kinds[first:last]), sizes)
    shapes = suited * (
        sizes << 16 | (edges.head_starts[first:last] - starts) << 8 | edges.tail_ends[first:last] - starts
    )
    keys = np.sort(shapes << 38 | np.arange(first, last))
    groups = np.split(keys & 2**38 - 1, np.flatnonzero(np.diff(keys >> 38, prepend=0)))
    # Neighbours in the list often share vertices, so a bundle takes its edges from far apart.
    rows = [group[len(group) % width :].reshape(width, -1).T for group in groups[1:]]
    left = np.concatenate([groups[0], *(group[: len(group) % width] for group in groups[1:])])
    return np.ascontiguousarray(np.concatenate([np.empty((0, width), np.int64), *rows])), left
