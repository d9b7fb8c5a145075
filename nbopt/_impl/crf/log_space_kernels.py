"""Forward-backward in log space, which is accurate for scores of any size.

The forward recursion is that of Ye, Lee, Chieu and Wu (NIPS 2009). The backward pass is its reverse-mode
derivative: it distributes each state's posterior probability over the edges that enter the state. It
therefore needs no backward log values, and cannot overflow.
"""

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._impl.crf.kernel_types import Automaton, Batches, block_sequences, sequence_weight
from nbopt._numeric.exp import exp, log
from nbopt._numeric.vectors import fill
from nbopt._types import Array, Floats

_STATE_RANGE = 500.0


@jit.helper
def _exponentials(automaton: Automaton, previous: Floats, out: Floats) -> bool:
    """Set ``out = exp(previous)``, and return whether it can be multiplied by potentials without underflow.

    If it can, a step takes one exponential per state in place of one per edge.
    """
    n_underflows = 0
    for p in range(len(previous)):
        out[p] = exp(previous[p])
        n_underflows += (previous[p] < -_STATE_RANGE) & (previous[p] > -np.inf)
    return automaton.can_scale and n_underflows == 0


@jit.helper
def step_forward(automaton: Automaton, previous: Floats, incoming: Floats, work: Floats) -> None:
    """Set ``incoming[q] = logsumexp(previous[p] + weight[n])`` over the edges from p to q that fire n.

    The label's own score is not added. The largest entry of `previous` must be about 0.
    """
    node, target, weight, potential = automaton.node, automaton.target, automaton.weight, automaton.potential
    n_states, n_labels = node.shape
    if _exponentials(automaton, previous, work):
        fill(incoming, 0.0)
        for p in range(n_states):
            if automaton.first_order:
                row, sums, factor = potential[p * n_labels : (p + 1) * n_labels], incoming[1:], work[p]
                for k in range(n_labels):
                    sums[k] += factor * row[k]
            elif work[p] > 0:
                for k in range(n_labels):
                    incoming[target[node[p, k]]] += work[p] * potential[node[p, k]]
        for q in range(n_states):
            incoming[q] = log(incoming[q]) + automaton.shift
        return
    fill(incoming, -np.inf)
    fill(work, 0.0)
    for p in range(n_states):
        for k in range(n_labels):
            q = target[node[p, k]]
            incoming[q] = max(incoming[q], previous[p] + weight[node[p, k]])
    for p in range(n_states):
        for k in range(n_labels):
            q, value = target[node[p, k]], previous[p] + weight[node[p, k]]
            if value > -np.inf:
                work[q] += exp(value - incoming[q])
    for q in range(n_states):
        incoming[q] += log(work[q])


@jit.helper
def step_backward(
    automaton: Automaton, previous: Floats, incoming: Floats, posterior: Floats, out: Floats, counts: Floats
) -> None:
    """Propagate the states' `posterior`, which is overwritten, back through one `step_forward`.

    The edge from p to q that fires n has the marginal
    ``posterior[q] * exp(previous[p] + weight[n] - incoming[q])``. It is added to ``counts[n]``, and
    ``out[p]`` is the sum over the edges that leave p.
    """
    node, target, weight, potential = automaton.node, automaton.target, automaton.weight, automaton.potential
    n_states, n_labels = node.shape
    is_scaled = _exponentials(automaton, previous, out)
    if is_scaled:
        for q in range(n_states):
            posterior[q] = posterior[q] * exp(automaton.shift - incoming[q]) if posterior[q] > 0 else 0.0
    for p in range(n_states):
        total, factor = 0.0, out[p]
        if is_scaled and automaton.first_order:
            row, row_counts, ratios = potential[p * n_labels :], counts[p * n_labels :], posterior[1:]
            for k in range(n_labels):
                edge_marginal = factor * row[k] * ratios[k]
                row_counts[k] += edge_marginal
                total += edge_marginal
        elif previous[p] > -np.inf:
            for k in range(n_labels):
                n = node[p, k]
                edge_marginal = posterior[target[n]]
                if is_scaled:
                    edge_marginal *= factor * potential[n]
                elif edge_marginal > 0:
                    edge_marginal *= exp(_exact_difference(previous[p] + weight[n], incoming[target[n]]))
                counts[n] += edge_marginal
                total += edge_marginal
        out[p] = total


@jit.strict
def _exact_difference(value: float, total: float) -> float:
    """Subtract without reassociation, so that huge scores round as they did in the forward pass."""
    return value - total


@jit.inline
def subtract_max(values: Floats) -> float:
    """Subtract the largest value, and return it."""
    maximum = -np.inf
    for value in values:
        maximum = max(maximum, value)
    if maximum > -np.inf:
        for j in range(len(values)):
            values[j] = _exact_difference(values[j], maximum)
    return maximum


@jit.inline
def normalise(posterior: Floats) -> float:
    """Scale to a sum of 1, and return the sum."""
    total = 0.0
    for value in posterior:
        total += value
    for j in range(len(posterior)):
        posterior[j] /= total
    return total


@jit.helper
def _log_alpha(automaton: Automaton, scores: Array, incoming: Floats, t: int, out: Floats) -> float:
    """Set `out` to the log forward values after `t` positions, minus their maximum, which is returned."""
    out[0] = -np.inf if t else 0.0
    for q in range(1, len(out)):
        out[q] = incoming[(t - 1) % len(incoming), q] + scores[t - 1, automaton.label[q]] if t else -np.inf
    return subtract_max(out)


@jit
def forward(
    automaton: Automaton, scores: Array, incoming: Floats, posterior: Floats, interruptible: bool | np.bool_
) -> float:
    """Return log Z by the forward recursion, and leave the last states' probabilities in `posterior`.

    ``log_alpha[t, q] = incoming[t, q] + scores[t, label[q]]``, with ``incoming[t]`` from `step_forward`, and
    ``log Z = logsumexp(log_alpha[-1])``. `incoming` needs only one row if no backward pass follows. With
    `interruptible`, Ctrl-C ends the loop.
    """
    log_z, work, cost = 0.0, np.empty(len(posterior)), 4 * automaton.node.size if interruptible else 0
    for t in range(len(scores) + 1):
        log_z += _log_alpha(automaton, scores, incoming, t, posterior)
        if log_z == -np.inf or interrupted(t, cost):
            return -np.inf
        if t < len(scores):
            step_forward(automaton, posterior, incoming[t % len(incoming)], work)
    for q in range(len(posterior)):
        posterior[q] = exp(posterior[q])
    return log_z + log(normalise(posterior))


@jit
def forward_backward(
    automaton: Automaton, scores: Array, out: Floats, counts: Floats, interruptible: bool | np.bool_
) -> float:
    """Return log Z and, unless it is -inf, write the marginals to `out`, which may be `scores`.

    ``out[t, k]`` is ``P(y_t = k)``, the sum of the posteriors of the states whose label is k. The expected
    number of times that each node fires is added to `counts`.
    """
    n_states = len(automaton.label)
    incoming = np.empty((len(scores), n_states))
    posterior, previous_posterior, previous = np.empty(n_states), np.empty(n_states), np.empty(n_states)
    log_z = forward(automaton, scores, incoming, posterior, interruptible)
    if log_z > -np.inf:
        for t in range(len(scores) - 1, -1, -1):
            if interrupted(t, 4 * automaton.node.size if interruptible else 0):
                break
            fill(out[t], 0.0)
            for q in range(1, n_states):
                out[t, automaton.label[q]] += posterior[q]
            _log_alpha(automaton, scores, incoming, t, previous)
            step_backward(automaton, previous, incoming[t], posterior, previous_posterior, counts)
            normalise(previous_posterior)
            posterior, previous_posterior = previous_posterior, posterior
    return log_z


@jit
def log_space_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, log_z: Floats, counts: Floats
) -> None:
    """Run `forward_backward` on a block's sequences, with the outputs that the scaled kernels have."""
    for i in block_sequences(batches, block):
        rows = scores[batches.offsets[i] : batches.offsets[i + 1]]
        fired = np.zeros(counts.shape[1])
        log_z[i] = forward_backward(automaton, rows, rows, fired, np.bool_(True))
        for n in range(len(fired)):
            counts[block, n] += sequence_weight(batches, i) * fired[n]
