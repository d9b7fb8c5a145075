"""Online selection: an exponential-weights (Hedge) learner for each slot of the dictionary."""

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
from nbopt._impl.dictionary.omp_kernels import captured_energy, new_omp_workspace
from nbopt._impl.dictionary.selection_kernels import GainTable, new_workspace, replace, update_gains
from nbopt._numeric.exp import exp
from nbopt._numeric.random_streams import new_stream, uniform
from nbopt._types import Floats


class HedgeState(NamedTuple):
    """The learners' state. Gains and mixability gaps are in units of the largest energy so far."""

    cumulative_gains: Floats  # minus each learner's largest; -inf in the padding
    mixability_gaps: Floats  # AdaHedge's sum of mixability gaps
    largest_norm: Floats  # one entry
    learning_rate: float  # 0 for AdaHedge
    rule: int
    exact: bool
    seed: int


@jit
def learn(
    learners: HedgeState,
    table: GainTable,
    atoms: Floats,
    units: Floats,
    norms: Floats,
    n_seen: int,
    captured: Floats,
) -> None:
    """Learn from signals with these directions and norms, by Fujii and Soma's online method.

    Each learner in turn draws an atom and is credited with every candidate's replacement gain, given the
    draws before it. `captured` receives the share of each signal's energy that the drawn atoms capture.
    `table` has one group of one signal.
    """
    (k, width), n = learners.cumulative_gains.shape, len(atoms)
    zero, one = variable(0), variable(1)
    workspace, pursuit = new_workspace(table, one), new_omp_workspace(k, table.limits[0], one)
    scratch, weights, drawn = aligned_zeros(one, padded(k)), np.empty(width), np.empty(k, np.int64)
    for t in range(len(units)):
        if norms[t] == 0:
            continue
        if norms[t] > learners.largest_norm[0]:
            rescale = (learners.largest_norm[0] / norms[t]) ** 2
            for i in range(k):
                learners.mixability_gaps[i] *= rescale
                for a in range(n):
                    stay_rolled()
                    learners.cumulative_gains[i, a] *= rescale
            learners.largest_norm[0] = norms[t]
        energy = (norms[t] / learners.largest_norm[0]) ** 2
        stream = new_stream(learners.seed, n_seen + t)
        multiply_vector(atoms, units[t], table.products[0])
        table.counts[0] = 0
        update_gains(table, workspace, zero, zero, zero, learners.rule, 1.0)
        for i in range(k):
            drawn[i] = _hedge_step(learners, i, n, table.gains[0], energy, uniform(stream), weights)
            gain = table.gains[0, drawn[i]]
            if gain > 0 and i + 1 < k:
                replace(table, zero, drawn[i], tag_of(gain))
                update_gains(table, workspace, zero, zero, zero, learners.rule, 1.0)
        captured[t] = captured_energy(
            pursuit, scratch, table.gram, table.products[0], drawn, table.limits[0], learners.exact
        )[0]


@jit.stored_helper
def _hedge_step(
    learners: HedgeState, i: int, n: int, gains: Floats, energy: float, draw: float, weights: Floats
) -> int:
    """Draw an atom with probability proportional to ``exp(rate * cumulative_gains)``, then add the gains.

    AdaHedge, by de Rooij, van Erven, Grünwald and Koolen, sets the rate to about ``log(n)`` over the sum of
    the mixability gaps ``log(E exp(rate * gain)) / rate - E gain``.
    """
    cumulative_gains, width = learners.cumulative_gains[i], len(weights)
    rate = learners.learning_rate or math.log(n + 1) / max(learners.mixability_gaps[i], 1e-200)
    total = expected = 0.0
    for a in range(width):
        weights[a] = exp(rate * cumulative_gains[a])
        total += weights[a]
        expected += weights[a] * gains[a]
    atom, rest = 0, draw * total - weights[0]
    while rest >= 0 and atom + 1 < n:
        atom += 1
        rest -= weights[atom]
    tops = spread(-math.inf)
    for a in range(width):
        cumulative_gains[a] += energy * gains[a]
    for a in range(0, width, LANES):
        stay_rolled()
        tops = larger(tops, load(cumulative_gains, a))
    top = lane_max(tops)
    for a in range(0, width, LANES):
        stay_rolled()
        store(cumulative_gains, a, add(load(cumulative_gains, a), spread(-top)))
    if learners.learning_rate == 0:
        new_total = 0.0
        for a in range(width):
            new_total += exp(rate * cumulative_gains[a])
        mix_gain = top + math.log(new_total / total) / rate
        learners.mixability_gaps[i] += max(mix_gain - energy * expected / total, 0.0)
    return atom
