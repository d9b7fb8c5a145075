"""The open factorial model in time polynomial in the number of chains.

A position's pattern potential is 1 plus ``exp(theta) - 1`` on each cell. Multiplied out, each term
*marks* some positions with a cell, and between two marks the chains are independent. The recursion runs
over pairs of consecutive marks, in logs. It needs theta and tau to be at least 0: then no term is
negative, and nothing cancels.

``spans[t, i, j, c]`` is chain c's weight from state i at the current mark to state j at t. Chains are
the last axis, so that loops over them vectorise. Position -1 is a mark that starts every chain.
"""

import math

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels._blas import multiply, multiply_by_transpose
from nbopt.kernels._crf_types import Batches, Chains, members_of
from nbopt.kernels._exp import exp, log, log_add
from nbopt.kernels._types import Floats, Indices
from nbopt.kernels._vectors import fill

# Stands for -inf, which a product with a 0/1 matrix would turn into NaN.
_NEVER = -1e200
# NumPy's constants, since each of Python's would compile a helper again.
_SUMS, _MAXIMA = np.False_, np.True_


@jit.helper
def _tables(chains: Chains, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Steps by (i, j, c) with the start as a last i, scores by (t, j, c), and the cells' 0/1 rows."""
    n_chains, size = chains.start.shape
    steps, emission = np.empty((size + 1, size, n_chains)), np.empty((len(scores), size, n_chains))
    members = np.zeros((len(chains.cells), size * n_chains))
    for c in range(n_chains):
        for j in range(size):
            for i in range(size + 1):
                steps[i, j, c] = max(chains.transition[c, i, j] if i < size else chains.start[c, j], _NEVER)
            for t in range(len(scores)):
                emission[t, j, c] = max(scores[t, chains.column[c, j]], _NEVER)
        for z in range(len(members)):
            members[z, chains.cells[z, c] * n_chains + c] = 1.0
    return steps, emission, members


@jit.helper
def _fill_spans(steps: Floats, emission: Floats, mark: int, maxima: np.bool_, spans: Floats) -> None:
    """Fill the spans after `mark`. The row after the last position holds each chain's way to the end."""
    length, size, n_chains = emission.shape
    sums = np.empty(n_chains)
    for t in range(mark + 1, length + 1):
        for i in range(size):
            for j in range(size if t < length else 1):
                out = spans[t, i, j]
                if t == mark + 1:
                    for c in range(n_chains):
                        out[c] = steps[i if t else size, j, c] + emission[t, j, c] if t < length else 0.0
                    continue
                goes_on = 1.0 if t < length else 0.0
                for c in range(n_chains):
                    out[c], sums[c] = -np.inf, 0.0
                for k in range(size):
                    before, step = spans[t - 1, i, k], steps[k, j]
                    for c in range(n_chains):
                        out[c] = max(out[c], before[c] + goes_on * step[c])
                if not maxima:
                    for k in range(size):
                        before, step = spans[t - 1, i, k], steps[k, j]
                        for c in range(n_chains):
                            sums[c] += exp(min(before[c] + goes_on * step[c] - out[c], 0.0))
                    for c in range(n_chains):
                        out[c] += log(max(sums[c], 1.0))
                if t < length:
                    for c in range(n_chains):
                        out[c] += emission[t, j, c]


@jit.helper
def _link(chains: Chains, spans: Floats, t: int, members: Floats, rows: Floats, links: Floats) -> None:
    """Set ``links[source, z]`` to the weight of all chains from a cell at the mark to a cell at `t`."""
    size, n_chains = spans.shape[2:]
    for source in range(len(links)):
        for c in range(n_chains):
            i = chains.cells[source, c]
            for j in range(size):
                rows[source, j * n_chains + c] = spans[t, i, j, c]
    multiply_by_transpose(rows, members, links)


@jit.helper
def _to_end(chains: Chains, spans: Floats, source: int) -> float:
    total = 0.0
    for c in range(len(chains.sizes)):
        total += spans[len(spans) - 1, chains.cells[source, c], 0, c]
    return total


@jit.helper
def _add_logs(left: Floats, links: Floats, out: Floats, tops: Floats, sums: Floats) -> None:
    """In logs, add ``left @ links`` to `out`."""
    for z in range(len(out)):
        tops[z] = out[z]
    for source in range(len(left)):
        for z in range(len(out)):
            tops[z] = max(tops[z], left[source] + links[source, z])
    for z in range(len(out)):
        sums[z] = exp(out[z] - tops[z])
    for source in range(len(left)):
        for z in range(len(out)):
            sums[z] += exp(min(left[source] + links[source, z] - tops[z], 0.0))
    for z in range(len(out)):
        out[z] = tops[z] + log(max(sums[z], 1.0))


@jit.helper
def _log_excess(weight: float) -> float:
    """``log(exp(weight) - 1)``."""
    return weight + math.log(-math.expm1(-weight)) if weight > 0 else _NEVER


@jit.helper
def _never(n_rows: int, n_cells: int) -> Floats:
    table = np.empty((n_rows, n_cells))
    fill(table.ravel(), _NEVER)
    return table


@jit.helper
def _flow_back(
    steps: Floats, emission: Floats, spans: Floats, mark: int, flows: Floats, marginals: Floats, moves: Floats
) -> None:
    """Send the probability that ends in each span back to the mark, counting states and steps."""
    length, size, n_chains = emission.shape
    for t in range(length, mark, -1):
        for i in range(size):
            for j in range(size if t < length else 1):
                flow, total = flows[t, i, j], spans[t, i, j]
                if t < length:
                    for c in range(n_chains):
                        marginals[t, j, c] += flow[c]
                if t == mark + 1:
                    for c in range(n_chains if 0 < t < length else 0):
                        moves[i, j, c] += flow[c]
                    continue
                goes_on, score = 1.0 if t < length else 0.0, emission[min(t, length - 1), j]
                for k in range(size):
                    before, step, back, moved = (
                        spans[t - 1, i, k],
                        steps[k, j],
                        flows[t - 1, i, k],
                        moves[k, j],
                    )
                    for c in range(n_chains):
                        share = flow[c] * exp(min(before[c] + goes_on * (step[c] + score[c]) - total[c], 0.0))
                        back[c] += share
                        moved[c] += goes_on * share


@jit
def marked_block(
    block: int,
    batches: Batches,
    chains: Chains,
    scores: Floats,
    patterns: Floats,
    log_z: Floats,
    counts: Floats,
) -> None:
    """Replace scores by marginals, and add those of the patterns and the counts of transitions and tau."""
    (n_chains, size), n_cells, theta, tau = chains.start.shape, len(chains.cells), chains.theta, chains.tau
    rows, links, shares = (
        np.empty((n_cells, size * n_chains)),
        _never(n_cells, n_cells),
        _never(n_cells, n_cells),
    )
    tops, sums, theta_excess = np.empty(n_cells), np.empty(n_cells), np.empty(n_cells)
    tau_excess = _never(len(tau), len(tau))
    for z in range(n_cells):
        theta_excess[z] = _log_excess(theta[z])
        for source in range(len(tau)):
            tau_excess[source, z] = _log_excess(tau[source, z])
    for sequence in members_of(batches, block):
        first, length = batches.offsets[sequence], batches.offsets[sequence + 1] - batches.offsets[sequence]
        steps, emission, members = _tables(chains, scores[first : first + length])
        spans = np.empty((length + 1, size, size, n_chains))
        # By position and cell, the weight of arriving there before theta; of what tau adds to that; of all
        # that is there; and of the part that is a mark. Row -1 is the start.
        arriving, boosted = _never(length + 1, n_cells), _never(length + 1, n_cells)
        present, marked = _never(length + 1, n_cells), _never(length + 1, n_cells)
        marked[-1, 0], total = 0.0, _NEVER
        for mark in range(-1, length):
            for z in range(n_cells if mark >= 0 else 0):
                present[mark, z] = theta[z] + log_add(arriving[mark, z], boosted[mark, z])
                marked[mark, z] = log_add(theta_excess[z] + arriving[mark, z], theta[z] + boosted[mark, z])
            _fill_spans(steps, emission, mark, _SUMS, spans)
            for t in range(mark + 1, length):
                _link(chains, spans, t, members, rows, links)
                _add_logs(marked[mark], links, arriving[t], tops, sums)
                if t == mark + 1 and len(tau):
                    for source in range(n_cells):
                        for z in range(n_cells):
                            links[source, z] += tau_excess[source, z]
                    _add_logs(present[mark], links, boosted[t], tops, sums)
            for source in range(n_cells):
                total = log_add(total, marked[mark, source] + _to_end(chains, spans, source))
        log_z[sequence] = total if total > 0.5 * _NEVER else -np.inf
        if log_z[sequence] == -np.inf:
            continue

        # The derivatives of Z by `arriving` and by `boosted`, over Z.
        after_arriving, after_boosted = _never(length + 1, n_cells), _never(length + 1, n_cells)
        flows, moves = np.empty((length + 1, size, size, n_chains)), np.zeros((size, size, n_chains))
        marginals = np.zeros((length, size, n_chains))
        for mark in range(length - 1, -2, -1):
            _fill_spans(steps, emission, mark, _SUMS, spans)
            fill(flows[mark + 1 :].ravel(), 0.0)
            onward = _never(2, n_cells)  # from a mark here, and by tau from anything here
            for source in range(n_cells):
                onward[0, source] = _to_end(chains, spans, source) - total
                flow = exp(marked[mark, source] + onward[0, source])
                for c in range(n_chains):
                    flows[length, chains.cells[source, c], 0, c] += flow
            for t in range(mark + 1, length):
                _link(chains, spans, t, members, rows, links)
                for source in range(n_cells):
                    for z in range(n_cells):
                        shares[z, source] = links[source, z]
                _add_logs(after_arriving[t], shares, onward[0], tops, sums)
                for source in range(n_cells):
                    for z in range(n_cells):
                        shares[source, z] = exp(
                            marked[mark, source] + links[source, z] + after_arriving[t, z]
                        )
                for source in range(len(tau) if t == mark + 1 else 0):
                    for z in range(n_cells):
                        step = links[source, z] + after_boosted[t, z]
                        onward[1, source] = log_add(onward[1, source], step + tau_excess[source, z])
                        shares[source, z] += exp(present[mark, source] + step + tau_excess[source, z])
                        flow = exp(present[mark, source] + step + tau[source, z])
                        counts[block, chains.transition.size + source * n_cells + z] += flow
                multiply(shares, members, rows)
                for source in range(n_cells):
                    for c in range(n_chains):
                        i = chains.cells[source, c]
                        for j in range(size):
                            flows[t, i, j, c] += rows[source, j * n_chains + c]
            _flow_back(steps, emission, spans, mark, flows, marginals, moves)
            for z in range(n_cells if mark >= 0 else 0):
                everything = log_add(onward[0, z], onward[1, z])
                patterns[first + mark, chains.pattern[z]] += exp(present[mark, z] + everything)
                after_boosted[mark, z] = theta[z] + everything
                after_arriving[mark, z] = log_add(theta_excess[z] + onward[0, z], theta[z] + onward[1, z])
        fill(scores[first : first + length].ravel(), 0.0)
        for c in range(n_chains):
            for j in range(chains.sizes[c]):
                for t in range(length):
                    scores[first + t, chains.column[c, j]] += marginals[t, j, c]
                for i in range(size):
                    counts[block, (c * size + i) * size + j] += moves[i, j, c]


@jit
def marked_best(chains: Chains, scores: Floats, columns: Indices) -> float:
    """Write the score column of each position and chain in the best labelling, and return its score.

    A path may leave a cell unmarked and forgo its theta, but as that is at least 0, the best one does not.
    """
    (n_chains, size), n_cells, length = chains.start.shape, len(chains.cells), len(scores)
    steps, emission, members = _tables(chains, scores)
    spans = np.empty((length + 1, size, size, n_chains))
    rows, links = np.empty((n_cells, size * n_chains)), np.empty((n_cells, n_cells))
    marked = _never(length + 1, n_cells)
    origin = np.zeros((length, n_cells, 2), np.int64)
    marked[-1, 0], score, mark, cell = 0.0, _NEVER, -1, 0
    for earlier in range(-1, length):
        _fill_spans(steps, emission, earlier, _MAXIMA, spans)
        for t in range(earlier + 1, length):
            _link(chains, spans, t, members, rows, links)
            for source in range(n_cells):
                for z in range(n_cells):
                    value = marked[earlier, source] + links[source, z] + chains.theta[z]
                    if t == earlier + 1 and t > 0 and len(chains.tau):
                        value += chains.tau[source, z]
                    if value > marked[t, z]:
                        marked[t, z], origin[t, z, 0], origin[t, z, 1] = value, earlier, source
        for source in range(n_cells):
            value = marked[earlier, source] + _to_end(chains, spans, source)
            if value > score:
                score, mark, cell = value, earlier, source
    if score < 0.5 * _NEVER:
        return -np.inf
    while mark >= 0:  # pin the marks; then each chain finds its own way through them
        for c in range(n_chains):
            for j in range(size):
                emission[mark, j, c] = 0.0 if j == chains.cells[cell, c] else _NEVER
        mark, cell = origin[mark, cell, 0], origin[mark, cell, 1]
    _fill_spans(steps, emission, mark, _MAXIMA, spans)
    for c in range(n_chains):
        later = 0
        for t in range(length - 1, -1, -1):
            state, top = 0, -np.inf
            for j in range(size):
                value = spans[t, 0, j, c] + (steps[j, later, c] if t + 1 < length else 0.0)
                if value > top:
                    state, top = j, value
            columns[t, c], later = chains.column[c, state], state
    return score
