"""Inference for the open factorial model in time polynomial in the number of chains.

The joint labels' potential at a position is ``1 + sum_z (exp(theta[z]) - 1) [y_t = z]``. When the product
over positions is expanded, each term *marks* some positions with a coupled state, and between two marks the
chains are independent. The recursion runs over pairs of consecutive marks, in log space. It needs theta and
tau to be at least 0, so that no term is negative and cancellation cannot occur. It is nbopt's own derivation.

``spans[t, i, j, c]`` is the log of chain c's summed weight from state i at the current mark to state j at t.
Chains are the last axis, so that loops over them vectorise. Position -1 is a mark that starts every chain.
Each kernel covers the marks ``first:last``.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES, add, lane_sum, load, spread, store, times
from nbopt._impl.crf.kernel_types import OpenModel
from nbopt._numeric.exp import exp, log, log_add
from nbopt._numeric.vectors import copy, fill
from nbopt._types import Floats, Indices

# Stands for -inf, which a product with a 0/1 matrix would turn into NaN.
LOG_ZERO = -1e200
# These are NumPy booleans, because Numba would compile a helper again for each Python literal.
_LOG_SUM, _MAX = np.False_, np.True_


class SequenceFactors(NamedTuple):
    """One sequence's tables, and workspace for its spans.

    `steps` is by (i, j, c), with the start as a last i, and `emission` by (t, j, c). ``indicators[j, c, z]``
    is 1 if coupled state z has chain c in state j, and is padded to whole SIMD vectors.
    """

    steps: Floats
    emission: Floats
    indicators: Floats
    spans: Floats


class MarkLattice(NamedTuple):
    """Log forward and backward values by position and coupled state. Row -1 is the start.

    `alpha` is the weight of reaching the state, without its theta and without tau on the last transition, and
    `alpha_tau` is what that tau adds. `alpha_total` is their sum times ``exp(theta)``, and `alpha_marked` is
    ``alpha_total - alpha``, the terms in which the position is a mark. `beta` and `beta_tau` are the
    derivatives of log Z by `alpha` and `alpha_tau`. All begin as LOG_ZERO. The excess of a weight is
    ``exp(weight) - 1``.
    """

    alpha: Floats
    alpha_tau: Floats
    alpha_total: Floats
    alpha_marked: Floats
    beta: Floats
    beta_tau: Floats
    theta_excess: Floats
    tau_excess: Floats


class ExpectedCounts(NamedTuple):
    """Marginals by (t, j, c), counts of steps by (i, j, c), joint marginals, and flat counts of tau."""

    states: Floats
    transitions: Floats
    patterns: Floats
    tau: Floats


@jit
def sequence_factors(chains: OpenModel, scores: Floats) -> SequenceFactors:
    n_chains, size = chains.start.shape
    steps, emission = np.empty((size + 1, size, n_chains)), np.empty((len(scores), size, n_chains))
    indicators = np.zeros((size, n_chains, -(-len(chains.coupled) // LANES) * LANES))
    for c in range(n_chains):
        for j in range(size):
            for i in range(size + 1):
                steps[i, j, c] = max(chains.transition[c, i, j] if i < size else chains.start[c, j], LOG_ZERO)
            for t in range(len(scores)):
                emission[t, j, c] = max(scores[t, chains.column[c, j]], LOG_ZERO)
        for z in range(len(chains.coupled)):
            indicators[chains.coupled[z, c], c, z] = 1.0
    return SequenceFactors(steps, emission, indicators, np.empty((len(scores) + 1, size, size, n_chains)))


@jit.helper
def _exponentiate(values: Floats) -> None:
    """Exponentiate in one long loop, since many short ones would not vectorise."""
    for j in range(len(values)):
        values[j] = exp(min(values[j], 0.0))


@jit.helper
def _span_terms(factors: SequenceFactors, t: int, terms: Floats) -> None:
    """Set ``terms[k, i, j, c]`` to chain c's log weight from i at the mark, through k, to j at `t`.

    For `t` one past the last position, the step from k to j has the weight 1.
    """
    steps, emission, _, spans = factors
    length, size, n_chains = emission.shape
    has_next, scores = 1.0 if t < length else 0.0, emission[min(t, length - 1)]
    for k in range(size):
        for i in range(size):
            for j in range(size):
                for c in range(n_chains):
                    terms[k, i, j, c] = spans[t - 1, i, k, c] + has_next * (steps[k, j, c] + scores[j, c])


@jit.helper
def _shifted_exp(terms: Floats, maxima: Floats) -> None:
    """Replace each row of `terms` by ``exp(row - maxima)``."""
    for k in range(len(terms)):
        for j in range(len(maxima)):
            terms[k, j] -= maxima[j]
    _exponentiate(terms.ravel())


@jit.helper
def _reduce_rows(terms: Floats, use_max: np.bool_, out: Floats) -> None:
    """Set `out` to the logsumexp or the maximum of the rows of `terms`, which are overwritten."""
    copy(terms[0], out)
    for k in range(1, len(terms)):
        for j in range(len(out)):
            out[j] = max(out[j], terms[k, j])
    if not use_max:
        _shifted_exp(terms, out)
        for k in range(1, len(terms)):
            for j in range(len(out)):
                terms[0, j] += terms[k, j]
        for j in range(len(out)):
            out[j] += log(max(terms[0, j], 1.0))


@jit.helper
def _fill_spans(factors: SequenceFactors, mark: int, use_max: np.bool_) -> None:
    """Run each chain's own forward recursion from `mark`, for every state that it can have there.

    The row after the last position holds each chain's total weight to the end of the sequence.
    """
    steps, emission, _, spans = factors
    length, size, n_chains = emission.shape
    t, terms = mark + 1, np.empty((size, size, size, n_chains))
    for i in range(size):
        for j in range(size):
            for c in range(n_chains):
                spans[t, i, j, c] = steps[i if t else size, j, c] + emission[t, j, c] if t < length else 0.0
    rows = terms.reshape(size, -1)
    for t in range(mark + 2, length + 1):
        _span_terms(factors, t, terms)
        _reduce_rows(rows, use_max, spans[t].ravel())


@jit.helper
def _joint_spans(
    chains: OpenModel, factors: SequenceFactors, t: int, rows: Floats, joint_spans: Floats
) -> None:
    """Set ``joint_spans[a, z] = sum_c spans[t, coupled[a, c], coupled[z, c], c]``."""
    size, n_chains, width = rows.shape
    for i in range(size):
        for c in range(n_chains):  # first one chain's weight, from i to each coupled state
            for z in range(0, width, LANES):
                total = spread(0.0)
                for j in range(size):
                    has_j = load(factors.indicators, (j * n_chains + c) * width + z)
                    total = add(total, times(spread(factors.spans[t, i, j, c]), has_j))
                store(rows, (i * n_chains + c) * width + z, total)
    for source in range(len(joint_spans)):
        for z in range(0, width, LANES):
            total = spread(0.0)
            for c in range(n_chains):
                total = add(total, load(rows, (chains.coupled[source, c] * n_chains + c) * width + z))
            store(joint_spans, source * width + z, total)


@jit.helper
def _joint_spans_transposed(
    chains: OpenModel, indicators: Floats, pair_marginals: Floats, rows: Floats, span_marginals: Floats
) -> None:
    """Add the probability of each pair of coupled states to the marginals of its chains' spans."""
    size, n_chains, width = rows.shape
    fill(rows.ravel(), 0.0)
    for source in range(len(pair_marginals)):
        for z in range(0, width, LANES):
            marginal = load(pair_marginals, source * width + z)
            for c in range(n_chains):
                index = (chains.coupled[source, c] * n_chains + c) * width + z
                store(rows, index, add(load(rows, index), marginal))
    for i in range(size):
        for j in range(size):
            for c in range(n_chains):
                total = spread(0.0)
                for z in range(0, width, LANES):
                    has_j = load(indicators, (j * n_chains + c) * width + z)
                    total = add(total, times(load(rows, (i * n_chains + c) * width + z), has_j))
                span_marginals[i, j, c] += lane_sum(total)


@jit.helper
def _to_end(chains: OpenModel, spans: Floats, source: int) -> float:
    total = 0.0
    for c in range(len(chains.sizes)):
        total += spans[len(spans) - 1, chains.coupled[source, c], 0, c]
    return total


@jit.helper
def _add_log_product(left: Floats, joint_spans: Floats, out: Floats, terms: Floats) -> None:
    """In logs, add ``left @ joint_spans`` to `out`. `terms` is workspace with one more row."""
    for source in range(len(left)):
        for z in range(len(out)):
            terms[source, z] = left[source] + joint_spans[source, z]
    copy(out, terms[len(left)])
    _reduce_rows(terms, _LOG_SUM, out)


@jit.helper
def _spans_backward(
    factors: SequenceFactors, mark: int, span_marginals: Floats, marginals: Floats, transitions: Floats
) -> None:
    """Propagate the spans' marginals back to `mark`, and accumulate those of the states and transitions."""
    length, size, n_chains = factors.emission.shape
    terms = np.empty((size, size, size, n_chains))
    rows = terms.reshape(size, -1)
    for t in range(length, mark, -1):
        has_next = 1.0 if t < length else 0.0
        if t > mark + 1:
            _span_terms(factors, t, terms)
            _shifted_exp(rows, factors.spans[t].ravel())
        for i in range(size):
            for j in range(size if t < length else 1):
                for c in range(n_chains if t < length else 0):
                    marginals[t, j, c] += span_marginals[t, i, j, c]
                for c in range(n_chains if 0 < t == mark + 1 < length else 0):
                    transitions[i, j, c] += span_marginals[t, i, j, c]
                for k in range(size if t > mark + 1 else 0):
                    for c in range(n_chains):
                        marginal = span_marginals[t, i, j, c] * terms[k, i, j, c]
                        span_marginals[t - 1, i, k, c] += marginal
                        transitions[k, j, c] += has_next * marginal


@jit
def forward(
    chains: OpenModel, factors: SequenceFactors, lattice: MarkLattice, first: int, last: int, log_z: float
) -> float:
    """Run the forward recursion, and return `log_z` plus the terms whose last mark is in ``first:last``.

    ``alpha[t] = sum over s < t of alpha_marked[s] @ G(s, t)``, where G is `_joint_spans`. Z is the sum over s
    of ``alpha_marked[s]`` times the chains' weight from s to the end. All of it is in log space.
    """
    chains, factors, lattice = borrowed((chains, factors, lattice))
    alpha, alpha_tau, alpha_total, alpha_marked, _, _, theta_excess, tau_excess = lattice
    n_coupled, theta = len(chains.coupled), chains.theta
    rows, joint_spans = np.empty(factors.indicators.shape), np.empty((n_coupled, factors.indicators.shape[2]))
    terms = np.empty((n_coupled + 1, n_coupled))
    alpha_marked[-1, 0] = 0.0
    for mark in range(first, last):
        for z in range(n_coupled if mark >= 0 else 0):
            alpha_total[mark, z] = theta[z] + log_add(alpha[mark, z], alpha_tau[mark, z])
            alpha_marked[mark, z] = log_add(theta_excess[z] + alpha[mark, z], theta[z] + alpha_tau[mark, z])
        _fill_spans(factors, mark, _LOG_SUM)
        for t in range(mark + 1, len(factors.emission)):
            _joint_spans(chains, factors, t, rows, joint_spans)
            _add_log_product(alpha_marked[mark], joint_spans, alpha[t], terms)
            if t == mark + 1 and len(tau_excess):
                for source in range(n_coupled):
                    for z in range(n_coupled):
                        joint_spans[source, z] += tau_excess[source, z]
                _add_log_product(alpha_total[mark], joint_spans, alpha_tau[t], terms)
        for source in range(n_coupled):
            log_z = log_add(log_z, alpha_marked[mark, source] + _to_end(chains, factors.spans, source))
    return log_z


@jit
def backward(
    chains: OpenModel,
    factors: SequenceFactors,
    lattice: MarkLattice,
    first: int,
    last: int,
    log_z: float,
    expected: ExpectedCounts,
) -> None:
    """Accumulate the marginals and expected counts, by reverse-mode differentiation of `forward`.

    Consecutive marks a at s and z at t have the probability
    ``alpha_marked[s, a] * G(s, t)[a, z] * beta[t, z]``. Given those, each chain's marginals between s and t
    follow from its own spans.
    """
    chains, factors, lattice, expected = borrowed((chains, factors, lattice, expected))
    _, _, alpha_total, alpha_marked, beta, beta_tau, theta_excess, tau_excess = lattice
    (length, _, n_chains), n_coupled, theta = factors.emission.shape, len(chains.coupled), chains.theta
    rows, span_marginals = np.empty(factors.indicators.shape), np.empty(factors.spans.shape)
    width = factors.indicators.shape[2]
    joint_spans, pair_marginals = np.empty((n_coupled, width)), np.zeros((n_coupled, width))
    terms = np.empty((n_coupled + 1, n_coupled))
    beta_marked, beta_by_tau = np.empty(n_coupled), np.empty(n_coupled)  # already divided by Z
    for mark in range(last - 1, first - 1, -1):
        _fill_spans(factors, mark, _LOG_SUM)
        fill(span_marginals[mark + 1 :].ravel(), 0.0)
        for source in range(n_coupled):
            beta_marked[source], beta_by_tau[source] = (
                _to_end(chains, factors.spans, source) - log_z,
                LOG_ZERO,
            )
            probability = exp(alpha_marked[mark, source] + beta_marked[source])
            for c in range(n_chains):
                span_marginals[length, chains.coupled[source, c], 0, c] += probability
        for t in range(mark + 1, length):
            _joint_spans(chains, factors, t, rows, joint_spans)
            for source in range(n_coupled):
                for z in range(n_coupled):
                    pair_marginals[z, source] = joint_spans[source, z]
            _add_log_product(beta[t], pair_marginals, beta_marked, terms)
            for source in range(n_coupled):
                for z in range(n_coupled):
                    pair_marginals[source, z] = (
                        alpha_marked[mark, source] + joint_spans[source, z] + beta[t, z]
                    )
            _exponentiate(pair_marginals.ravel())
            for source in range(len(tau_excess) if t == mark + 1 else 0):
                for z in range(n_coupled):
                    step = joint_spans[source, z] + beta_tau[t, z]
                    beta_by_tau[source] = log_add(beta_by_tau[source], step + tau_excess[source, z])
                    pair_marginals[source, z] += exp(alpha_total[mark, source] + step + tau_excess[source, z])
                    expected.tau[source * n_coupled + z] += exp(
                        alpha_total[mark, source] + step + chains.tau[source, z]
                    )
            _joint_spans_transposed(chains, factors.indicators, pair_marginals, rows, span_marginals[t])
        _spans_backward(factors, mark, span_marginals, expected.states, expected.transitions)
        for z in range(n_coupled if mark >= 0 else 0):
            beta_total = log_add(beta_marked[z], beta_by_tau[z])
            expected.patterns[mark, chains.pattern[z]] += exp(alpha_total[mark, z] + beta_total)
            beta_tau[mark, z] = theta[z] + beta_total
            beta[mark, z] = log_add(theta_excess[z] + beta_marked[z], theta[z] + beta_by_tau[z])


@jit
def viterbi_forward(
    chains: OpenModel, factors: SequenceFactors, first: int, last: int, values: Floats, back_pointers: Indices
) -> None:
    """Run `forward` in the (max, +) semiring, and store each mark's predecessor in `back_pointers`.

    ``values[t, z] = theta[z] + max(values[s, a] + G(s, t)[a, z])`` over the earlier marks a at s, with
    ``tau[a, z]`` added if ``s = t - 1``. `values` begins as LOG_ZERO, and after the positions it has a row
    for the end and one for the start. A path may pass a coupled state without marking it, and so miss its
    theta. Since theta is at least 0, that never gives a higher score, and the maximum is exact.
    """
    chains, factors = borrowed((chains, factors))
    n_coupled, length = len(chains.coupled), len(factors.emission)
    rows, joint_spans = np.empty(factors.indicators.shape), np.empty((n_coupled, factors.indicators.shape[2]))
    values[-1, 0] = 0.0
    for mark in range(first, last):
        _fill_spans(factors, mark, _MAX)
        for t in range(mark + 1, length):
            _joint_spans(chains, factors, t, rows, joint_spans)
            for source in range(n_coupled):
                for z in range(n_coupled):
                    value = values[mark, source] + joint_spans[source, z] + chains.theta[z]
                    if t == mark + 1 and t > 0 and len(chains.tau):
                        value += chains.tau[source, z]
                    if value > values[t, z]:
                        values[t, z], back_pointers[t, z, 0], back_pointers[t, z, 1] = value, mark, source
        for source in range(n_coupled):
            value = values[mark, source] + _to_end(chains, factors.spans, source)
            if value > values[length, 0]:
                values[length, 0], back_pointers[length, 0, 0], back_pointers[length, 0, 1] = (
                    value,
                    mark,
                    source,
                )


@jit
def backtrace(
    chains: OpenModel, factors: SequenceFactors, values: Floats, back_pointers: Indices, columns: Indices
) -> float:
    """Write the best labelling's score columns, after `viterbi_forward`, and return its score."""
    steps, emission, _, spans = factors
    length, size, n_chains = emission.shape
    if values[length, 0] < 0.5 * LOG_ZERO:
        return -np.inf
    mark, coupled_state = back_pointers[length, 0, 0], back_pointers[length, 0, 1]
    while mark >= 0:  # once the marks are clamped, each chain is decoded on its own
        for c in range(n_chains):
            for j in range(size):
                emission[mark, j, c] = 0.0 if j == chains.coupled[coupled_state, c] else LOG_ZERO
        mark, coupled_state = back_pointers[mark, coupled_state, 0], back_pointers[mark, coupled_state, 1]
    _fill_spans(factors, mark, _MAX)
    for c in range(n_chains):
        next_state = 0
        for t in range(length - 1, -1, -1):
            state, maximum = 0, -np.inf
            for j in range(size):
                value = spans[t, 0, j, c] + (steps[j, next_state, c] if t + 1 < length else 0.0)
                if value > maximum:
                    state, maximum = j, value
            columns[t, c], next_state = chains.column[c, state], state
    return values[length, 0]
