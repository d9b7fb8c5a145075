"""The search behind `distortion`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance, slices
from nbopt._core.threads import run_tasks
from nbopt._impl.hypergraph.arrays import edge_of_pins, frozen, is_symmetric, take
from nbopt._impl.hypergraph.edge_kernels import Edges, degrees, extensions, first_copies
from nbopt._impl.sparsify import search_kernels as kernels
from nbopt._impl.sparsify.connectivity import strong_components
from nbopt._numeric.elimination import SparseSolver
from nbopt._types import Array, Floats, Indices

_N_STEPS = 30
_N_LANCZOS_STEPS = 30
# Small input gets more starts and longer climbs, up to about this many visits of a pin.
_SPARE_WORK = 2e7


def overlay(edges: Edges, other: Edges) -> tuple[Edges, Floats]:
    """The distinct edges of both, with the first's weights and what the other's add, at a scale of 1."""
    m, shift = len(edges.weights), len(edges.pins)
    runs = (
        np.append(edges.starts[:-1], other.starts + shift),
        np.append(edges.head_starts, other.head_starts + shift),
        np.append(edges.tail_ends, other.tail_ends + shift),
    )
    weights, pins = np.append(edges.weights, other.weights), np.append(edges.pins, other.pins)
    both = frozen(edges.n_vertices, *runs, pins, weights, np.zeros(len(weights)), [])
    copies = first_copies(both)
    firsts, scale = np.flatnonzero(copies == np.arange(len(copies))), weights.max(initial=0) or 1.0
    before, after = (
        np.bincount(copies[part] + 1, weights[part], len(weights) + 1)[firsts + 1] / scale
        for part in (slice(m), slice(m, None))
    )
    return take(both, firsts, before), after - before


def worst_block(
    edges: Edges, changes: Floats, blocks: Indices, count: int = 1
) -> Iterator[tuple[float, Array]]:
    """Yield the highest ratios among the blocks and their complements, each with its set."""
    cuts, change = kernels.block_cuts(edges, changes, blocks).T
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(change / cuts, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    for _ in range(count):
        side = int(ratios.argmax())
        yield float(ratios[side]), (blocks == side // 2) != side % 2
        ratios[side] = -np.inf


def ratio(edges: Edges, changes: Floats, x: Floats) -> float:
    squares = extensions(edges, x) ** 2
    change, energy = float(changes @ squares), float(edges.weights @ squares)
    return change / energy if energy > 0 else np.inf if change > 0 else 0.0


def worst_vector(edges: Edges, changes: Floats, seed: int, advance: Advance) -> Floats:
    """Climb from the worst sets, from the cliques' extreme eigenvectors and from random points."""
    n, generator = edges.n_vertices, np.random.default_rng(seed)
    spare, masses = _SPARE_WORK / (len(edges.pins) + 30), degrees(edges)
    masses[masses == 0] = np.inf
    n_steps = int(np.clip(spare / 200, _N_STEPS, 300))
    n_random, n_singles = min(int(spare / n_steps / 4), 100), 2 + min(int(spare / n_steps / 16), 2 * n - 2)
    partitions = [
        strong_components(take(edges, kept, np.ones(len(kept))))
        for kept in (np.flatnonzero(weights > 0) for weights in (edges.weights, edges.weights + changes))
    ]
    vectors, starts = _clique_eigenvectors(edges, changes, generator), []
    for signed, ends in ((changes, vectors[-2:]), (-changes, vectors[:2])):
        sets = list(worst_block(edges, signed, np.arange(n), n_singles))
        sets += [next(worst_block(edges, signed, blocks)) for blocks in partitions]
        points = [inside for value, inside in sets if value > -np.inf]
        points += [*ends, *([] if is_symmetric(edges) else -ends)]
        points += [generator.random(n) < generator.random() for _ in range(n_random)]
        points += list(generator.standard_normal((n_random, n)))
        starts += [(signed, point, int(generator.integers(2**62))) for point in points]
    best = np.append(np.zeros(n), 0.0)
    climb = partial(_climb, edges, np.where(masses < np.inf, masses, 1.0), n_steps)
    for found in run_tasks(climb, starts, advance):
        best = found if found[-1] > best[-1] else best
    return best[:-1]


def _climb(edges: Edges, masses: Floats, n_steps: int, start: tuple[Floats, Array, int]) -> Floats:
    """Return the best vector on the way, with its ratio as one more entry."""
    changes, point, seed = start
    best = np.append(point, -np.inf)
    if point.dtype == bool:
        inside = point.astype(np.int8)
        for _ in range(n_steps):
            checkpoint()
            value, vertex = kernels.best_flip(edges, changes, inside)
            if value <= best[-1]:
                break
            best[:-1], best[-1] = inside, value
            inside[vertex] ^= 1
    x = best[:-1] + 1e-6 * np.ptp(best[:-1]) * np.random.default_rng(seed).random(len(point))  # breaks ties
    state, lengths = kernels.Climb(x, np.zeros(len(x)), best), 0.15 * np.linspace(1, 0, n_steps + 1) ** 2
    for first, last in slices(len(lengths), first=10**7 // len(edges.pins) + 1):
        kernels.climb(edges, changes, masses, state, lengths, first, last)
    return best


def _clique_eigenvectors(edges: Edges, changes: Floats, generator: np.random.Generator) -> Floats:
    """Ritz vectors of the changes' clique Laplacian against the weights', as rows by rising value."""
    n, m, owners, sizes = edges.n_vertices, len(changes), edge_of_pins(edges), np.diff(edges.starts)
    solver = SparseSolver(n + m, edges.pins, n + owners, int(generator.integers(2**62)))
    solver.factor((edges.weights * sizes / (sizes - 1))[owners])
    basis, images, changed = np.zeros((3, min(_N_LANCZOS_STEPS, n), n))
    supplies, size = kernels.clique_products(edges, changes, generator.standard_normal(n))[:, 1], 0
    while size < len(basis):
        checkpoint()
        x, lost = solver.precondition(np.pad(supplies, (0, m + 1)))[:n].copy(), 0.0
        for _ in range(2):
            overlaps = images @ x
            x, lost = x - overlaps @ basis, lost + float(overlaps @ overlaps)
        image, supplies = kernels.clique_products(edges, changes, x).T
        if not 1e-12 * lost < (square := x @ image) < np.inf:
            break
        basis[size], images[size], changed[size] = np.array([x, image, supplies]) / np.sqrt(square)
        supplies, size = changed[size], size + 1
    return np.linalg.eigh(basis[:size] @ changed[:size].T)[1].T @ basis[:size]
