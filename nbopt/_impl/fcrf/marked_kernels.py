"""The open factorial model in time polynomial in the number of chains.

A position's pattern potential is 1 plus ``exp(theta) - 1`` on each cell. Multiplied out, each term
*marks* some positions with a cell, and between two marks the chains are independent. The recursion runs
over pairs of consecutive marks, in logs. It needs theta and tau to be at least 0: then no term is
negative, and nothing cancels.

``spans[t, i, j, c]`` is chain c's weight from state i at the current mark to state j at t. Chains are
the last axis, so that loops over them vectorise. Position -1 is a mark that starts every chain. Each
kernel does the marks ``first:last``.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES, add, lane_sum, load, spread, store, times
from nbopt._impl.crf.kernel_types import Chains
from nbopt._numeric.exp import exp, log, log_add
from nbopt._numeric.vectors import copy, fill
from nbopt._types import Floats, Indices

# Stands for -inf, which a product with a 0/1 matrix would turn into NaN.
NEVER = -1e200
# NumPy's constants, since each of Python's would compile a helper again.
_SUMS, _MAXIMA = np.False_, np.True_


class Factors(NamedTuple):
    """One sequence's tables, and room for its spans.

    `steps` is by (i, j, c), with the start as a last i, and `emission` by (t, j, c). ``members[j, c, z]`` is
    1 if cell z has chain c in state j, and is padded to whole lanes.
    """

    steps: Floats
    emission: Floats
    members: Floats
    spans: Floats


class Lattice(NamedTuple):
    """Log weights by position and cell, which begin as NEVER. Row -1 is the start.

    They are those of arriving there before theta, of what tau adds to that, of all that is there, and of
    the part that is a mark. Then come the derivatives of log Z by the first two. The excess of a weight is
    ``exp(weight) - 1``.
    """

    arriving: Floats
    boosted: Floats
    present: Floats
    marked: Floats
    after_arriving: Floats
    after_boosted: Floats
    theta_excess: Floats
    tau_excess: Floats


class Expected(NamedTuple):
    """Marginals by (t, j, c), counts of steps by (i, j, c), joint marginals, and flat counts of tau."""

    states: Floats
    moves: Floats
    patterns: Floats
    tau: Floats


@jit
def factors_of(chains: Chains, scores: Floats) -> Factors:
    n_chains, size = chains.start.shape
    steps, emission = np.empty((size + 1, size, n_chains)), np.empty((len(scores), size, n_chains))
    members = np.zeros((size, n_chains, -(-len(chains.cells) // LANES) * LANES))
    for c in range(n_chains):
        for j in range(size):
            for i in range(size + 1):
                steps[i, j, c] = max(chains.transition[c, i, j] if i < size else chains.start[c, j], NEVER)
            for t in range(len(scores)):
                emission[t, j, c] = max(scores[t, chains.column[c, j]], NEVER)
        for z in range(len(chains.cells)):
            members[chains.cells[z, c], c, z] = 1.0
    return Factors(steps, emission, members, np.empty((len(scores) + 1, size, size, n_chains)))


@jit.helper
def _exponentiate(values: Floats) -> None:
    """In one long loop, since many short ones would not vectorise."""
    for j in range(len(values)):
        values[j] = exp(min(values[j], 0.0))


@jit.helper
def _terms(factors: Factors, t: int, terms: Floats) -> None:
    """Set ``terms[k, i, j, c]`` to the span from i through k to j at `t`. Past the end, j changes nothing."""
    steps, emission, _, spans = factors
    length, size, n_chains = emission.shape
    goes_on, scores = 1.0 if t < length else 0.0, emission[min(t, length - 1)]
    for k in range(size):
        for i in range(size):
            for j in range(size):
                for c in range(n_chains):
                    terms[k, i, j, c] = spans[t - 1, i, k, c] + goes_on * (steps[k, j, c] + scores[j, c])


@jit.helper
def _over_tops(terms: Floats, tops: Floats) -> None:
    """Replace each row of terms by its exponentials over `tops`."""
    for k in range(len(terms)):
        for j in range(len(tops)):
            terms[k, j] -= tops[j]
    _exponentiate(terms.ravel())


@jit.helper
def _combine(terms: Floats, maxima: np.bool_, out: Floats) -> None:
    """In logs, set `out` to the sum or the maximum of the rows of `terms`, which are overwritten."""
    copy(terms[0], out)
    for k in range(1, len(terms)):
        for j in range(len(out)):
            out[j] = max(out[j], terms[k, j])
    if not maxima:
        _over_tops(terms, out)
        for k in range(1, len(terms)):
            for j in range(len(out)):
                terms[0, j] += terms[k, j]
        for j in range(len(out)):
            out[j] += log(max(terms[0, j], 1.0))


@jit.helper
def _fill_spans(factors: Factors, mark: int, maxima: np.bool_) -> None:
    """Fill the spans after `mark`. The row after the last position holds each chain's way to the end."""
    steps, emission, _, spans = factors
    length, size, n_chains = emission.shape
    t, terms = mark + 1, np.empty((size, size, size, n_chains))
    for i in range(size):
        for j in range(size):
            for c in range(n_chains):
                spans[t, i, j, c] = steps[i if t else size, j, c] + emission[t, j, c] if t < length else 0.0
    rows = terms.reshape(size, -1)
    for t in range(mark + 2, length + 1):
        _terms(factors, t, terms)
        _combine(rows, maxima, spans[t].ravel())


@jit.helper
def _link(chains: Chains, factors: Factors, t: int, rows: Floats, links: Floats) -> None:
    """Set ``links[source, z]`` to the weight of all chains from a cell at the mark to a cell at `t`."""
    size, n_chains, width = rows.shape
    for i in range(size):
        for c in range(n_chains):  # first one chain's weight, from its state i to each cell
            for z in range(0, width, LANES):
                total = spread(0.0)
                for j in range(size):
                    has_j = load(factors.members, (j * n_chains + c) * width + z)
                    total = add(total, times(spread(factors.spans[t, i, j, c]), has_j))
                store(rows, (i * n_chains + c) * width + z, total)
    for source in range(len(links)):
        for z in range(0, width, LANES):
            total = spread(0.0)
            for c in range(n_chains):
                total = add(total, load(rows, (chains.cells[source, c] * n_chains + c) * width + z))
            store(links, source * width + z, total)


@jit.helper
def _unlink(chains: Chains, members: Floats, shares: Floats, rows: Floats, flows: Floats) -> None:
    """The transpose of `_link`: add the probability of each pair of cells to its spans' `flows`."""
    size, n_chains, width = rows.shape
    fill(rows.ravel(), 0.0)
    for source in range(len(shares)):
        for z in range(0, width, LANES):
            share = load(shares, source * width + z)
            for c in range(n_chains):
                place = (chains.cells[source, c] * n_chains + c) * width + z
                store(rows, place, add(load(rows, place), share))
    for i in range(size):
        for j in range(size):
            for c in range(n_chains):
                total = spread(0.0)
                for z in range(0, width, LANES):
                    has_j = load(members, (j * n_chains + c) * width + z)
                    total = add(total, times(load(rows, (i * n_chains + c) * width + z), has_j))
                flows[i, j, c] += lane_sum(total)


@jit.helper
def _to_end(chains: Chains, spans: Floats, source: int) -> float:
    total = 0.0
    for c in range(len(chains.sizes)):
        total += spans[len(spans) - 1, chains.cells[source, c], 0, c]
    return total


@jit.helper
def _add_logs(left: Floats, links: Floats, out: Floats, terms: Floats) -> None:
    """In logs, add ``left @ links`` to `out`. `terms` is room for the links and one more row."""
    for source in range(len(left)):
        for z in range(len(out)):
            terms[source, z] = left[source] + links[source, z]
    copy(out, terms[len(left)])
    _combine(terms, _SUMS, out)


@jit.helper
def _flow_back(factors: Factors, mark: int, flows: Floats, marginals: Floats, moves: Floats) -> None:
    """Send the probability that ends in each span back to the mark, counting states and steps."""
    length, size, n_chains = factors.emission.shape
    terms = np.empty((size, size, size, n_chains))
    rows = terms.reshape(size, -1)
    for t in range(length, mark, -1):
        goes_on = 1.0 if t < length else 0.0
        if t > mark + 1:
            _terms(factors, t, terms)
            _over_tops(rows, factors.spans[t].ravel())
        for i in range(size):
            for j in range(size if t < length else 1):
                for c in range(n_chains if t < length else 0):
                    marginals[t, j, c] += flows[t, i, j, c]
                for c in range(n_chains if 0 < t == mark + 1 < length else 0):
                    moves[i, j, c] += flows[t, i, j, c]
                for k in range(size if t > mark + 1 else 0):
                    for c in range(n_chains):
                        share = flows[t, i, j, c] * terms[k, i, j, c]
                        flows[t - 1, i, k, c] += share
                        moves[k, j, c] += goes_on * share


@jit
def forward(chains: Chains, factors: Factors, lattice: Lattice, first: int, last: int, log_z: float) -> float:
    """Return `log_z` with the terms added whose last mark is one of these."""
    chains, factors, lattice = borrowed((chains, factors, lattice))
    arriving, boosted, present, marked, _, _, theta_excess, tau_excess = lattice
    n_cells, theta = len(chains.cells), chains.theta
    rows, links = np.empty(factors.members.shape), np.empty((n_cells, factors.members.shape[2]))
    terms = np.empty((n_cells + 1, n_cells))
    marked[-1, 0] = 0.0
    for mark in range(first, last):
        for z in range(n_cells if mark >= 0 else 0):
            present[mark, z] = theta[z] + log_add(arriving[mark, z], boosted[mark, z])
            marked[mark, z] = log_add(theta_excess[z] + arriving[mark, z], theta[z] + boosted[mark, z])
        _fill_spans(factors, mark, _SUMS)
        for t in range(mark + 1, len(factors.emission)):
            _link(chains, factors, t, rows, links)
            _add_logs(marked[mark], links, arriving[t], terms)
            if t == mark + 1 and len(tau_excess):
                for source in range(n_cells):
                    for z in range(n_cells):
                        links[source, z] += tau_excess[source, z]
                _add_logs(present[mark], links, boosted[t], terms)
        for source in range(n_cells):
            log_z = log_add(log_z, marked[mark, source] + _to_end(chains, factors.spans, source))
    return log_z


@jit
def backward(
    chains: Chains,
    factors: Factors,
    lattice: Lattice,
    first: int,
    last: int,
    log_z: float,
    expected: Expected,
) -> None:
    """Share out the probability of each pair of consecutive marks among the chains' states and steps."""
    chains, factors, lattice, expected = borrowed((chains, factors, lattice, expected))
    _, _, present, marked, after_arriving, after_boosted, theta_excess, tau_excess = lattice
    (length, _, n_chains), n_cells, theta = factors.emission.shape, len(chains.cells), chains.theta
    rows, flows = np.empty(factors.members.shape), np.empty(factors.spans.shape)
    width = factors.members.shape[2]
    links, shares = np.empty((n_cells, width)), np.zeros((n_cells, width))
    terms = np.empty((n_cells + 1, n_cells))
    from_mark, by_tau = np.empty(n_cells), np.empty(n_cells)  # the weight of all that can follow, over Z
    for mark in range(last - 1, first - 1, -1):
        _fill_spans(factors, mark, _SUMS)
        fill(flows[mark + 1 :].ravel(), 0.0)
        for source in range(n_cells):
            from_mark[source], by_tau[source] = _to_end(chains, factors.spans, source) - log_z, NEVER
            flow = exp(marked[mark, source] + from_mark[source])
            for c in range(n_chains):
                flows[length, chains.cells[source, c], 0, c] += flow
        for t in range(mark + 1, length):
            _link(chains, factors, t, rows, links)
            for source in range(n_cells):
                for z in range(n_cells):
                    shares[z, source] = links[source, z]
            _add_logs(after_arriving[t], shares, from_mark, terms)
            for source in range(n_cells):
                for z in range(n_cells):
                    shares[source, z] = marked[mark, source] + links[source, z] + after_arriving[t, z]
            _exponentiate(shares.ravel())
            for source in range(len(tau_excess) if t == mark + 1 else 0):
                for z in range(n_cells):
                    step = links[source, z] + after_boosted[t, z]
                    by_tau[source] = log_add(by_tau[source], step + tau_excess[source, z])
                    shares[source, z] += exp(present[mark, source] + step + tau_excess[source, z])
                    expected.tau[source * n_cells + z] += exp(
                        present[mark, source] + step + chains.tau[source, z]
                    )
            _unlink(chains, factors.members, shares, rows, flows[t])
        _flow_back(factors, mark, flows, expected.states, expected.moves)
        for z in range(n_cells if mark >= 0 else 0):
            everything = log_add(from_mark[z], by_tau[z])
            expected.patterns[mark, chains.pattern[z]] += exp(present[mark, z] + everything)
            after_boosted[mark, z] = theta[z] + everything
            after_arriving[mark, z] = log_add(theta_excess[z] + from_mark[z], theta[z] + by_tau[z])


@jit
def best_marks(
    chains: Chains, factors: Factors, first: int, last: int, values: Floats, origins: Indices
) -> None:
    """Find the best way to a mark at each position and cell, and the mark and cell that it comes from.

    `values` begins as NEVER. After the positions it has a row for the end, and one for the start. A path may
    leave a cell unmarked and forgo its theta, but as that is at least 0, the best one does not.
    """
    chains, factors = borrowed((chains, factors))
    n_cells, length = len(chains.cells), len(factors.emission)
    rows, links = np.empty(factors.members.shape), np.empty((n_cells, factors.members.shape[2]))
    values[-1, 0] = 0.0
    for mark in range(first, last):
        _fill_spans(factors, mark, _MAXIMA)
        for t in range(mark + 1, length):
            _link(chains, factors, t, rows, links)
            for source in range(n_cells):
                for z in range(n_cells):
                    value = values[mark, source] + links[source, z] + chains.theta[z]
                    if t == mark + 1 and t > 0 and len(chains.tau):
                        value += chains.tau[source, z]
                    if value > values[t, z]:
                        values[t, z], origins[t, z, 0], origins[t, z, 1] = value, mark, source
        for source in range(n_cells):
            value = values[mark, source] + _to_end(chains, factors.spans, source)
            if value > values[length, 0]:
                values[length, 0], origins[length, 0, 0], origins[length, 0, 1] = value, mark, source


@jit
def trace_back(chains: Chains, factors: Factors, values: Floats, origins: Indices, columns: Indices) -> float:
    """Write the best labelling's score columns, after `best_marks`, and return its score."""
    steps, emission, _, spans = factors
    length, size, n_chains = emission.shape
    if values[length, 0] < 0.5 * NEVER:
        return -np.inf
    mark, cell = origins[length, 0, 0], origins[length, 0, 1]
    while mark >= 0:  # pin the marks; then each chain finds its own way through them
        for c in range(n_chains):
            for j in range(size):
                emission[mark, j, c] = 0.0 if j == chains.cells[cell, c] else NEVER
        mark, cell = origins[mark, cell, 0], origins[mark, cell, 1]
    _fill_spans(factors, mark, _MAXIMA)
    for c in range(n_chains):
        later = 0
        for t in range(length - 1, -1, -1):
            state, top = 0, -np.inf
            for j in range(size):
                value = spans[t, 0, j, c] + (steps[j, later, c] if t + 1 < length else 0.0)
                if value > top:
                    state, top = j, value
            columns[t, c], later = chains.column[c, state], state
    return values[length, 0]
