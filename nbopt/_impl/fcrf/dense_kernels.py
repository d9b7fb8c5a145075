"""The open factorial model by the dense recursion: a value for every tuple of chain states.

A step applies one chain's matrix at a time. Each product takes the leading axis and puts it last, so
it is one plain matrix product, and after all the chains the axes are back in order.

With pattern transitions the cells and the other tuples travel in two streams, and steps from cell to
cell are summed directly. Nothing is subtracted, so weights of either sign are safe.

One recursion serves two arithmetics: scaled products, and logarithms where those could underflow. Each kernel
does the positions ``first:last``.
"""

from typing import Any

import numpy as np

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.crf.kernel_types import Chains
from nbopt._numeric.exp import exp, log, log_add
from nbopt._numeric.vectors import copy, fill
from nbopt._types import Floats, Indices

# NumPy's integers, since each of Python's would compile a helper again.
_RINGS: Any = np.arange(2)
SCALED, LOGS = _RINGS
_PLAIN, _TRANSPOSED = np.array([ord("N"), ord("T")])
_STEP_RANGE = 345.0
_LEAST_FORWARD = 1e-150
_MOST_BACKWARD = 1e152
_gemm = fortran_routine("blas", "dgemm")


@jit.inline
def _times(ring: int, a: float, b: float) -> float:
    return a * b if ring == SCALED else a + b


@jit.helper
def _plus(ring: int, a: float, b: float) -> float:
    return a + b if ring == SCALED else log_add(a, b)


@jit.helper
def _probability(ring: int, a: float, b: float) -> float:
    return a * b if ring == SCALED else exp(a + b)


@jit.helper
def _product(
    ring: int, a: Floats, a_form: int, b: Floats, b_form: int, m: int, k: int, n: int, out: Floats
) -> None:
    """Multiply an m by k and a k by n matrix, each stored flat, plain or transposed."""
    a_row, a_column = (k, 1) if a_form == _PLAIN else (1, m)
    b_row, b_column = (n, 1) if b_form == _PLAIN else (1, k)
    if ring == SCALED:
        _gemm((b_form, a_form, n, m, k, 1.0, b, max(b_row, b_column), a, max(a_row, a_column), 0.0, out, n))
        return
    for i in range(m):
        for j in range(n):
            top, total = -np.inf, 0.0
            for h in range(k):
                top = max(top, a[i * a_row + h * a_column] + b[h * b_row + j * b_column])
            if top > -np.inf:
                for h in range(k):
                    total += exp(min(a[i * a_row + h * a_column] + b[h * b_row + j * b_column] - top, 0.0))
                top += log(total)
            out[i * n + j] = top


@jit.helper
def _convert(ring: int, values: Floats, most: float) -> tuple[float, float]:
    """Turn logs into the ring's values, over their largest or `most`. Return that and the finite range."""
    least = most if most > -np.inf else np.inf
    for value in values:
        most, least = max(most, value), min(least, value if value > -np.inf else np.inf)
    if ring != SCALED or most == -np.inf:
        most = least = 0.0
    if ring == SCALED:
        for j in range(len(values)):
            values[j] = exp(values[j] - most)
    return most, most - least


@jit.helper
def _matrices(ring: int, chains: Chains, scores: Floats, t: int, out: Floats) -> tuple[float, float]:
    """Each chain's step to position t with its scores. Return the log of the scale, and of the range."""
    shift = spread = 0.0
    for c, size in enumerate(chains.sizes):
        for i in range(size):
            for j in range(size):
                step = chains.transition[c, i, j] if t else chains.start[c, j]
                out[c, i * size + j] = step + scores[t, chains.column[c, j]]
        top, width = _convert(ring, out[c, : size * size], -np.inf)
        shift, spread = shift + top, spread + width
    return shift, spread


@jit.helper
def _cell_step(ring: int, chains: Chains, matrices: Floats, tau: Floats, source: int, target: int) -> float:
    value, cells = tau[source * len(chains.cells) + target], chains.cells
    for c, size in enumerate(chains.sizes):
        value = _times(ring, value, matrices[c, cells[source, c] * size + cells[target, c]])
    return value


@jit.helper
def _push(
    ring: int, chains: Chains, matrices: Floats, places: Indices, before: Floats, stream: int, stages: Floats
) -> None:
    """Take a stream through the chains. Stream 0 is everything, 1 all but the cells, and 2 the cells."""
    zero = 0.0 if ring == SCALED else -np.inf
    for j in range(len(before)):
        stages[0, j] = zero if stream == 2 else before[j]
    for place in places:
        stages[0, place] = zero if stream == 1 else before[place]
    for c, size in enumerate(chains.sizes):
        rest = len(before) // size
        _product(ring, stages[c], _TRANSPOSED, matrices[c], _PLAIN, rest, size, size, stages[c + 1])


@jit.helper
def cell_places(chains: Chains) -> Indices:
    """Where the cells stand among all tuples."""
    places = np.zeros(len(chains.cells), np.int64)
    for c, size in enumerate(chains.sizes):
        for z in range(len(places)):
            places[z] = places[z] * size + chains.cells[z, c]
    return places


@jit.helper
def _joint_weights(ring: int, chains: Chains) -> tuple[Floats, Floats, float]:
    """Theta and the flat tau in the ring, and the log of their range."""
    theta, tau, spread = np.empty(len(chains.theta)), np.empty(chains.tau.size), 0.0
    for logs, out in ((chains.theta, theta), (chains.tau.ravel(), tau)):
        most = least = 0.0
        for j, value in enumerate(logs):
            out[j], most, least = exp(value) if ring == SCALED else value, max(most, value), min(least, value)
        spread += most - least
    return theta, tau, spread


@jit
def forward(
    ring: int,
    chains: Chains,
    scores: Floats,
    values: Floats,
    scales: Floats,
    first: int,
    last: int,
    log_z: float,
) -> float:
    """Fill `values` and their `scales`. Return `log_z` so far, or NaN if products could underflow."""
    chains, scores, values = borrowed((chains, scores, values))
    n_chains, n_tuples, places = len(chains.sizes), values.shape[1], cell_places(chains)
    theta, tau, pattern_range = _joint_weights(ring, chains)
    zero, one = (0.0, 1.0) if ring == SCALED else (-np.inf, 0.0)
    matrices, stages = np.empty((n_chains, chains.transition[0].size)), np.empty((n_chains + 1, n_tuples))
    fill(values[0], zero)
    values[0, 0] = one
    for t in range(first, last):
        before, after, split = values[t], values[t + 1], t > 0 and len(tau) > 0
        shift, spread = _matrices(ring, chains, scores, t, matrices)
        fill(after, zero)
        for stream in range(split, 1 + 2 * split):
            _push(ring, chains, matrices, places, before, stream, stages)
            moved = stages[n_chains]
            if stream == 2:
                for z, place in enumerate(places):
                    moved[place] = zero
                    for source in range(len(places)):
                        step = _cell_step(ring, chains, matrices, tau, source, z)
                        moved[place] = _plus(ring, moved[place], _times(ring, before[places[source]], step))
                for j in range(n_tuples):
                    after[j] = _plus(ring, after[j], moved[j])
            else:
                copy(moved, after)
        for z, place in enumerate(places):
            after[place] = _times(ring, after[place], theta[z])
        total = zero
        if ring == SCALED:
            n_lost = 0
            for value in after:
                total += value
            for j in range(n_tuples):
                n_lost += (after[j] > 0) & (after[j] < _LEAST_FORWARD * max(total, 1.0))
                after[j] *= 1 / total
            if n_lost or not (total > 0 and spread + pattern_range <= _STEP_RANGE):
                return np.nan
            scales[t], log_z = 1 / total, log_z + shift + log(total)
        else:
            for value in after:
                total = _plus(ring, total, value)
            if total == -np.inf:
                return total
            for j in range(n_tuples):
                after[j] -= total
            scales[t], log_z = -total, log_z + total
    return log_z


@jit
def backward(
    ring: int,
    chains: Chains,
    scores: Floats,
    values: Floats,
    scales: Floats,
    first: int,
    last: int,
    later: Floats,
    patterns: Floats,
    counts: Floats,
) -> None:
    """Take the backward values, `later`, from `last` to `first`, and replace the scores by marginals."""
    chains, scores, values, later = borrowed((chains, scores, values, later))
    n_chains, n_tuples, places = len(chains.sizes), values.shape[1], cell_places(chains)
    theta, tau, _ = _joint_weights(ring, chains)
    zero = 0.0 if ring == SCALED else -np.inf
    widest, cells = chains.transition.shape[1], chains.cells
    matrices, stages = np.empty((n_chains, widest * widest)), np.empty((n_chains + 1, n_tuples))
    pairs, flows = np.empty(widest * widest), np.empty((n_chains, widest * widest))
    earlier, back, spare = np.empty(n_tuples), np.empty(n_tuples), np.empty(n_tuples)
    for t in range(last - 1, first - 1, -1):
        before, split = values[t], t > 0 and len(tau) > 0
        _matrices(ring, chains, scores, t, matrices)
        for z, place in enumerate(places):
            patterns[t, chains.pattern[z]] += _probability(ring, values[t + 1, place], later[place])
        for j in range(n_tuples):
            later[j] = _times(ring, later[j], scales[t])
        for z, place in enumerate(places):
            later[place] = _times(ring, later[place], theta[z])
        fill(flows.ravel(), 0.0)
        for stream in range(split, 1 + 2 * split):
            _push(ring, chains, matrices, places, before, stream, stages)
            copy(later, back)
            if stream == 2:
                for place in places:
                    back[place] = zero
            for c in range(n_chains - 1, -1, -1):
                size = chains.sizes[c]
                _product(ring, stages[c], _PLAIN, back, _PLAIN, size, n_tuples // size, size, pairs)
                for j in range(size * size):
                    flows[c, j] += _probability(ring, pairs[j], matrices[c, j])
                _product(ring, matrices[c], _PLAIN, back, _TRANSPOSED, size, size, n_tuples // size, spare)
                back, spare = spare, back
            if stream < 2:
                copy(back, earlier)
        for source in range(len(places) * split):
            total = back[places[source]]
            for z, place in enumerate(places):
                onward = _times(ring, _cell_step(ring, chains, matrices, tau, source, z), later[place])
                total, flow = _plus(ring, total, onward), _probability(ring, before[places[source]], onward)
                counts[chains.transition.size + source * len(places) + z] += flow
                for c, size in enumerate(chains.sizes):
                    flows[c, cells[source, c] * size + cells[z, c]] += flow
            earlier[places[source]] = total
        fill(scores[t], 0.0)
        for c, size in enumerate(chains.sizes):
            for i in range(size):
                for j in range(size):
                    scores[t, chains.column[c, j]] += flows[c, i * size + j]
                    counts[(c * widest + i) * widest + j] += flows[c, i * size + j] * (t > 0)
        for j in range(n_tuples):  # a tuple that cannot be reached must not become infinite
            later[j] = min(earlier[j], _MOST_BACKWARD) if before[j] > zero else zero
