"""Maximising the distortion by local search from many starts."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance, slices
from nbopt._core.threads import run_tasks
from nbopt._impl.hypergraph.arrays import edge_of_pins, is_symmetric, make_edges, take
from nbopt._impl.hypergraph.edge_kernels import Edges, degrees, find_representatives, lovasz_extensions
from nbopt._impl.sparsify import search_kernels as kernels
from nbopt._impl.sparsify.connectivity import strong_components
from nbopt._numeric.elimination import SparseSolver
from nbopt._types import Array, Floats, Indices

_N_STEPS = 30
_N_LANCZOS_STEPS = 30
# Small input gets more starts and more steps, up to about this many visits of a pin.
_WORK_BUDGET = 2e7


def weight_differences(edges: Edges, other: Edges) -> tuple[Edges, Floats]:
    """The distinct edges of both hypergraphs with the first one's weights, and the second's less those.

    Both are divided by the largest weight.
    """
    m, shift = len(edges.weights), len(edges.pins)
    runs = (
        np.append(edges.starts[:-1], other.starts + shift),
        np.append(edges.head_starts, other.head_starts + shift),
        np.append(edges.tail_ends, other.tail_ends + shift),
    )
    weights, pins = np.append(edges.weights, other.weights), np.append(edges.pins, other.pins)
    both = make_edges(edges.n_vertices, *runs, pins, weights, np.zeros(len(weights)), [])
    first_equal = find_representatives(both)
    representatives = np.flatnonzero(first_equal == np.arange(len(first_equal)))
    scale = weights.max(initial=0) or 1.0
    before, after = (
        np.bincount(first_equal[part] + 1, weights[part], len(weights) + 1)[representatives + 1] / scale
        for part in (slice(m), slice(m, None))
    )
    return take(both, representatives, before), after - before


def worst_block_cuts(
    edges: Edges, deltas: Floats, blocks: Indices, count: int = 1
) -> Iterator[tuple[float, Array]]:
    """Yield the highest ratios among the blocks and their complements, each with its set."""
    cuts, delta = kernels.block_cuts(edges, deltas, blocks).T
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(delta / cuts, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    for _ in range(count):
        side = int(ratios.argmax())
        yield float(ratios[side]), (blocks == side // 2) != side % 2
        ratios[side] = -np.inf


def energy_ratio(edges: Edges, deltas: Floats, x: Floats) -> float:
    squares = lovasz_extensions(edges, x) ** 2
    delta, energy = float(deltas @ squares), float(edges.weights @ squares)
    return delta / energy if energy > 0 else np.inf if delta > 0 else 0.0


def maximize_distortion(edges: Edges, deltas: Floats, seed: int, advance: Advance) -> Floats:
    """Search from the worst cuts, from extreme eigenvectors of the clique expansions and at random."""
    n, generator = edges.n_vertices, np.random.default_rng(seed)
    n_passes, masses = _WORK_BUDGET / (len(edges.pins) + 30), degrees(edges)
    masses[masses == 0] = np.inf
    n_steps = int(np.clip(n_passes / 200, _N_STEPS, 300))
    n_random = min(int(n_passes / n_steps / 4), 100)
    n_singles = 2 + min(int(n_passes / n_steps / 16), 2 * n - 2)
    partitions = [
        strong_components(take(edges, kept, np.ones(len(kept))))
        for kept in (np.flatnonzero(weights > 0) for weights in (edges.weights, edges.weights + deltas))
    ]
    vectors, starts = _clique_eigenvectors(edges, deltas, generator), []
    for signed, ends in ((deltas, vectors[-2:]), (-deltas, vectors[:2])):
        sets = list(worst_block_cuts(edges, signed, np.arange(n), n_singles))
        sets += [next(worst_block_cuts(edges, signed, blocks)) for blocks in partitions]
        points = [inside for value, inside in sets if value > -np.inf]
        points += [*ends, *([] if is_symmetric(edges) else -ends)]
        points += [generator.random(n) < generator.random() for _ in range(n_random)]
        points += list(generator.standard_normal((n_random, n)))
        starts += [(signed, point, int(generator.integers(2**62))) for point in points]
    best = np.append(np.zeros(n), 0.0)
    search = partial(_local_search, edges, np.where(masses < np.inf, masses, 1.0), n_steps)
    for found in run_tasks(search, starts, advance):
        best = found if found[-1] > best[-1] else best
    return best[:-1]


def _local_search(edges: Edges, masses: Floats, n_steps: int, start: tuple[Floats, Array, int]) -> Floats:
    """Flip vertices of a set, then take subgradient steps. Return the best x with its ratio appended."""
    deltas, point, seed = start
    best = np.append(point, -np.inf)
    if point.dtype == bool:
        inside = point.astype(np.int8)
        for _ in range(n_steps):
            checkpoint()
            value, vertex = kernels.best_flip(edges, deltas, inside)
            if value <= best[-1]:
                break
            best[:-1], best[-1] = inside, value
            inside[vertex] ^= 1
    x = best[:-1] + 1e-6 * np.ptp(best[:-1]) * np.random.default_rng(seed).random(len(point))  # breaks ties
    state = kernels.AscentState(x, np.zeros(len(x)), best)
    lengths = 0.15 * np.linspace(1, 0, n_steps + 1) ** 2
    for first, last in slices(len(lengths), first=10**7 // len(edges.pins) + 1):
        kernels.subgradient_ascent(edges, deltas, masses, state, lengths, first, last)
    return best


def _clique_eigenvectors(edges: Edges, deltas: Floats, generator: np.random.Generator) -> Floats:
    """Ritz vectors of the pencil of two clique Laplacians: that of `deltas` and that of the weights.

    They are returned as rows, in ascending order of their values.
    """
    n, m, pin_edges, sizes = edges.n_vertices, len(deltas), edge_of_pins(edges), np.diff(edges.starts)
    solver = SparseSolver(n + m, edges.pins, n + pin_edges, int(generator.integers(2**62)))
    solver.factor((edges.weights * sizes / (sizes - 1))[pin_edges])
    basis, images, changed = np.zeros((3, min(_N_LANCZOS_STEPS, n), n))
    rhs, size = kernels.clique_products(edges, deltas, generator.standard_normal(n))[:, 1], 0
    while size < len(basis):
        checkpoint()
        x, projected_norm = solver.precondition(np.pad(rhs, (0, m + 1)))[:n].copy(), 0.0
        for _ in range(2):
            overlaps = images @ x
            x, projected_norm = x - overlaps @ basis, projected_norm + float(overlaps @ overlaps)
        image, rhs = kernels.clique_products(edges, deltas, x).T
        if not 1e-12 * projected_norm < (square := x @ image) < np.inf:
            break
        basis[size], images[size], changed[size] = np.array([x, image, rhs]) / np.sqrt(square)
        rhs, size = changed[size], size + 1
    return np.linalg.eigh(basis[:size] @ changed[:size].T)[1].T @ basis[:size]
