"""Online selection: an exponential-weights learner for each place in the dictionary."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.blas import multiply_vector
from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import (
    LANES,
    add,
    aligned_zeros,
    lane_max,
    larger,
    load,
    padded,
    spread,
    store,
    tag_of,
)
from nbopt._impl.dictionary.omp_kernels import captured_among, new_pursuit
from nbopt._impl.dictionary.selection_kernels import Table, new_space, price, replace
from nbopt._numeric.exp import exp
from nbopt._numeric.random_streams import new_stream, uniform
from nbopt._types import Floats


class Learners(NamedTuple):
    """Credits and gaps are in units of the largest energy so far."""

    credits: Floats  # less each learner's largest; -inf in the padding
    gaps: Floats  # AdaHedge's sum of mixability gaps
    largest_norm: Floats  # one entry
    learning_rate: float  # 0 for AdaHedge
    rule: int
    exact: bool
    seed: int


@jit
def learn(
    learners: Learners,
    table: Table,
    atoms: Floats,
    units: Floats,
    norms: Floats,
    n_seen: int,
    captured: Floats,
) -> None:
    """Learn from signals of these directions and norms, and write the share that each one's draw captured.

    `table` has one group of one signal.
    """
    (k, width), n = learners.credits.shape, len(atoms)
    zero, one = variable(0), variable(1)
    space, pursuit = new_space(table, one), new_pursuit(k, table.limits[0], one)
    spare, odds, drawn = aligned_zeros(one, padded(k)), np.empty(width), np.empty(k, np.int64)
    for t in range(len(units)):
        if norms[t] == 0:
            continue
        if norms[t] > learners.largest_norm[0]:
            shrink = (learners.largest_norm[0] / norms[t]) ** 2
            for i in range(k):
                learners.gaps[i] *= shrink
                for a in range(n):
                    stay_rolled()
                    learners.credits[i, a] *= shrink
            learners.largest_norm[0] = norms[t]
        energy = (norms[t] / learners.largest_norm[0]) ** 2
        stream = new_stream(learners.seed, n_seen + t)
        multiply_vector(atoms, units[t], table.products[0])
        table.counts[0] = 0
        price(table, space, zero, zero, zero, learners.rule, 1.0)
        for i in range(k):
            drawn[i] = _draw_then_credit(learners, i, n, table.gains[0], energy, uniform(stream), odds)
            gain = table.gains[0, drawn[i]]
            if gain > 0 and i + 1 < k:
                replace(table, zero, drawn[i], tag_of(gain))
                price(table, space, zero, zero, zero, learners.rule, 1.0)
        captured[t] = captured_among(
            pursuit, spare, table.gram, table.products[0], drawn, table.limits[0], learners.exact
        )[0]


@jit.stored_helper
def _draw_then_credit(
    learners: Learners, i: int, n: int, gains: Floats, energy: float, chance: float, odds: Floats
) -> int:
    credits, width = learners.credits[i], len(odds)
    rate = learners.learning_rate or math.log(n + 1) / max(learners.gaps[i], 1e-200)
    total = expected = 0.0
    for a in range(width):
        odds[a] = exp(rate * credits[a])
        total += odds[a]
        expected += odds[a] * gains[a]
    atom, rest = 0, chance * total - odds[0]
    while rest >= 0 and atom + 1 < n:
        atom += 1
        rest -= odds[atom]
    tops = spread(-math.inf)
    for a in range(width):
        credits[a] += energy * gains[a]
    for a in range(0, width, LANES):
        stay_rolled()
        tops = larger(tops, load(credits, a))
    top = lane_max(tops)
    for a in range(0, width, LANES):
        stay_rolled()
        store(credits, a, add(load(credits, a), spread(-top)))
    if learners.learning_rate == 0:
        new_total = 0.0
        for a in range(width):
            new_total += exp(rate * credits[a])
        mixed = top + math.log(new_total / total) / rate
        learners.gaps[i] += max(mixed - energy * expected / total, 0.0)
    return atom
