"""Forward-backward in logarithms, which is right for scores of any size.

The backward pass carries probability: the mass that ends in a state is shared out among the steps that
lead to it. So it needs no second set of logarithms, and cannot overflow.
"""

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._impl.crf.kernel_types import Automaton, Batches, members_of
from nbopt._numeric.exp import exp, log
from nbopt._numeric.vectors import fill
from nbopt._types import Array, Floats

_STATE_RANGE = 500.0


@jit.helper
def _exponentials(automaton: Automaton, before: Floats, out: Floats) -> bool:
    """Say whether a step from `before` can multiply these exponentials, and so save one per edge."""
    n_lost = 0
    for p in range(len(before)):
        out[p] = exp(before[p])
        n_lost += (before[p] < -_STATE_RANGE) & (before[p] > -np.inf)
    return automaton.in_range and n_lost == 0


@jit.helper
def step_forward(automaton: Automaton, before: Floats, entered: Floats, work: Floats) -> None:
    """Sum over the steps into each state, without the label's score. `before` is at most about 0."""
    node, target, weight, potential = automaton.node, automaton.target, automaton.weight, automaton.potential
    n_states, n_labels = node.shape
    if _exponentials(automaton, before, work):
        fill(entered, 0.0)
        for p in range(n_states):
            if automaton.first_order:
                row, sums, factor = potential[p * n_labels : (p + 1) * n_labels], entered[1:], work[p]
                for k in range(n_labels):
                    sums[k] += factor * row[k]
            elif work[p] > 0:
                for k in range(n_labels):
                    entered[target[node[p, k]]] += work[p] * potential[node[p, k]]
        for q in range(n_states):
            entered[q] = log(entered[q]) + automaton.shift
        return
    fill(entered, -np.inf)
    fill(work, 0.0)
    for p in range(n_states):
        for k in range(n_labels):
            q = target[node[p, k]]
            entered[q] = max(entered[q], before[p] + weight[node[p, k]])
    for p in range(n_states):
        for k in range(n_labels):
            q, value = target[node[p, k]], before[p] + weight[node[p, k]]
            if value > -np.inf:
                work[q] += exp(value - entered[q])
    for q in range(n_states):
        entered[q] += log(work[q])


@jit.helper
def step_back(
    automaton: Automaton, before: Floats, entered: Floats, mass: Floats, out: Floats, counts: Floats
) -> None:
    """Share `mass`, which is overwritten, among the nodes and the earlier states of `step_forward`."""
    node, target, weight, potential = automaton.node, automaton.target, automaton.weight, automaton.potential
    n_states, n_labels = node.shape
    multiplies = _exponentials(automaton, before, out)
    if multiplies:
        for q in range(n_states):
            mass[q] = mass[q] * exp(automaton.shift - entered[q]) if mass[q] > 0 else 0.0
    for p in range(n_states):
        total, factor = 0.0, out[p]
        if multiplies and automaton.first_order:
            row, row_counts, shares = potential[p * n_labels :], counts[p * n_labels :], mass[1:]
            for k in range(n_labels):
                flow = factor * row[k] * shares[k]
                row_counts[k] += flow
                total += flow
        elif before[p] > -np.inf:
            for k in range(n_labels):
                n = node[p, k]
                flow = mass[target[n]]
                if multiplies:
                    flow *= factor * potential[n]
                elif flow > 0:
                    flow *= exp(_gap(before[p] + weight[n], entered[target[n]]))
                counts[n] += flow
                total += flow
        out[p] = total


@jit.strict
def _gap(value: float, total: float) -> float:
    """Rounded just as on the way forward, which matters once the scores are huge."""
    return value - total


@jit.inline
def lower_to_zero(values: Floats) -> float:
    """Subtract the largest value, and return it."""
    top = -np.inf
    for value in values:
        top = max(top, value)
    if top > -np.inf:
        for j in range(len(values)):
            values[j] = _gap(values[j], top)
    return top


@jit.inline
def normalise(mass: Floats) -> float:
    """Scale to a sum of 1, and return the sum."""
    total = 0.0
    for value in mass:
        total += value
    for j in range(len(mass)):
        mass[j] /= total
    return total


@jit.helper
def _after(automaton: Automaton, scores: Array, entered: Floats, t: int, out: Floats) -> float:
    """The forward values after `t` positions, less their largest, which is returned."""
    out[0] = -np.inf if t else 0.0
    for q in range(1, len(out)):
        out[q] = entered[(t - 1) % len(entered), q] + scores[t - 1, automaton.label[q]] if t else -np.inf
    return lower_to_zero(out)


@jit
def forward(
    automaton: Automaton, scores: Array, entered: Floats, mass: Floats, listen: bool | np.bool_
) -> float:
    """Return log Z, and leave the last states' probabilities in `mass`. `entered` may have just one row.

    With `listen`, Ctrl-C ends it.
    """
    log_z, work, cost = 0.0, np.empty(len(mass)), 4 * automaton.node.size * listen
    for t in range(len(scores) + 1):
        log_z += _after(automaton, scores, entered, t, mass)
        if log_z == -np.inf or interrupted(t, cost):
            return -np.inf
        if t < len(scores):
            step_forward(automaton, mass, entered[t % len(entered)], work)
    for q in range(len(mass)):
        mass[q] = exp(mass[q])
    return log_z + log(normalise(mass))


@jit
def forward_backward(
    automaton: Automaton, scores: Array, out: Floats, counts: Floats, listen: bool | np.bool_
) -> float:
    """Return log Z and, unless it is -inf, write the marginals to `out`, which may be `scores`."""
    n_states = len(automaton.label)
    entered = np.empty((len(scores), n_states))
    mass, earlier, before = np.empty(n_states), np.empty(n_states), np.empty(n_states)
    log_z = forward(automaton, scores, entered, mass, listen)
    if log_z > -np.inf:
        for t in range(len(scores) - 1, -1, -1):
            if interrupted(t, 4 * automaton.node.size * listen):
                break
            fill(out[t], 0.0)
            for q in range(1, n_states):
                out[t, automaton.label[q]] += mass[q]
            _after(automaton, scores, entered, t, before)
            step_back(automaton, before, entered[t], mass, earlier, counts)
            normalise(earlier)
            mass, earlier = earlier, mass
    return log_z


@jit
def logs_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, log_z: Floats, counts: Floats
) -> None:
    """As the blocks of the scaled recursions, but it never gives up."""
    for i in members_of(batches, block):
        rows = scores[batches.offsets[i] : batches.offsets[i + 1]]
        log_z[i] = forward_backward(automaton, rows, rows, counts[block], np.bool_(True))
