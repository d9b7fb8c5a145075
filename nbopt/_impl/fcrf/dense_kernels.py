"""Forward-backward for the open factorial model by the dense recursion, over all tuples of chain states.

The transition matrix is the Kronecker product of the chains' matrices, so a step applies one chain's matrix
at a time. Each product contracts the leading axis and appends the result as the last axis. It is therefore a
plain matrix product, and after all the chains the axes are back in order.

With pattern transitions, the forward vector is split into the coupled states and the rest, and transitions
between two coupled states are summed explicitly. Nothing is subtracted, so weights of either sign are safe.

The code is generic over two semirings: scaled probabilities, and logarithms where those could underflow. Each
kernel covers the positions ``first:last``. The recursion is nbopt's own derivation.
"""

from typing import Any

import numpy as np

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.crf.kernel_types import OpenModel
from nbopt._numeric.exp import exp, log, log_add
from nbopt._numeric.vectors import copy, fill
from nbopt._types import Floats, Indices

# These are NumPy integers, because Numba would compile a helper again for each Python literal.
_SEMIRINGS: Any = np.arange(2)
SCALED, LOG_SPACE = _SEMIRINGS
_PLAIN, _TRANSPOSED = np.array([ord("N"), ord("T")])
_STEP_RANGE = 345.0
_MIN_FORWARD = 1e-150
_MAX_BACKWARD = 1e152
_gemm = fortran_routine("blas", "dgemm")


@jit.inline
def _times(semiring: int, a: float, b: float) -> float:
    return a * b if semiring == SCALED else a + b


@jit.helper
def _plus(semiring: int, a: float, b: float) -> float:
    return a + b if semiring == SCALED else log_add(a, b)


@jit.helper
def _probability(semiring: int, a: float, b: float) -> float:
    return a * b if semiring == SCALED else exp(a + b)


@jit.helper
def _matrix_product(
    semiring: int, a: Floats, a_form: int, b: Floats, b_form: int, m: int, k: int, n: int, out: Floats
) -> None:
    """Multiply an m by k and a k by n matrix, each stored flat, plain or transposed."""
    a_row, a_column = (k, 1) if a_form == _PLAIN else (1, m)
    b_row, b_column = (n, 1) if b_form == _PLAIN else (1, k)
    if semiring == SCALED:
        _gemm((b_form, a_form, n, m, k, 1.0, b, max(b_row, b_column), a, max(a_row, a_column), 0.0, out, n))
        return
    for i in range(m):
        for j in range(n):
            maximum, total = -np.inf, 0.0
            for h in range(k):
                maximum = max(maximum, a[i * a_row + h * a_column] + b[h * b_row + j * b_column])
            if maximum > -np.inf:
                for h in range(k):
                    total += exp(
                        min(a[i * a_row + h * a_column] + b[h * b_row + j * b_column] - maximum, 0.0)
                    )
                maximum += log(total)
            out[i * n + j] = maximum


@jit.helper
def _from_logs(semiring: int, values: Floats, highest: float) -> tuple[float, float]:
    """Convert logs in place to the semiring's values. Return the shift that was subtracted, and the range.

    The shift is the largest of the logs and `highest`. In log space nothing changes, and both are 0.
    """
    lowest = highest if highest > -np.inf else np.inf
    for value in values:
        highest, lowest = max(highest, value), min(lowest, value if value > -np.inf else np.inf)
    if semiring != SCALED or highest == -np.inf:
        highest = lowest = 0.0
    if semiring == SCALED:
        for j in range(len(values)):
            values[j] = exp(values[j] - highest)
    return highest, highest - lowest


@jit.helper
def _step_matrices(
    semiring: int, chains: OpenModel, scores: Floats, t: int, out: Floats
) -> tuple[float, float]:
    """Set ``out[c]`` to chain c's potentials into position t, with the labels' scores included.

    Return the logarithms of the factor that was divided out, and of the potentials' range.
    """
    shift = log_range = 0.0
    for c, size in enumerate(chains.sizes):
        for i in range(size):
            for j in range(size):
                step = chains.transition[c, i, j] if t else chains.start[c, j]
                out[c, i * size + j] = step + scores[t, chains.column[c, j]]
        maximum, width = _from_logs(semiring, out[c, : size * size], -np.inf)
        shift, log_range = shift + maximum, log_range + width
    return shift, log_range


@jit.helper
def _coupled_transition(
    semiring: int, chains: OpenModel, matrices: Floats, tau: Floats, source: int, target: int
) -> float:
    value, coupled = tau[source * len(chains.coupled) + target], chains.coupled
    for c, size in enumerate(chains.sizes):
        value = _times(semiring, value, matrices[c, coupled[source, c] * size + coupled[target, c]])
    return value


@jit.helper
def _kronecker_product(
    semiring: int,
    chains: OpenModel,
    matrices: Floats,
    indices: Indices,
    previous: Floats,
    part: int,
    stages: Floats,
) -> None:
    """Multiply a part of `previous` by the Kronecker product of `matrices`, keeping every stage.

    Part 0 is the whole vector, part 1 is all but the coupled states, and part 2 is the coupled states.
    """
    zero = 0.0 if semiring == SCALED else -np.inf
    for j in range(len(previous)):
        stages[0, j] = zero if part == 2 else previous[j]
    for index in indices:
        stages[0, index] = zero if part == 1 else previous[index]
    for c, size in enumerate(chains.sizes):
        rest = len(previous) // size
        _matrix_product(
            semiring, stages[c], _TRANSPOSED, matrices[c], _PLAIN, rest, size, size, stages[c + 1]
        )


@jit.helper
def coupled_indices(chains: OpenModel) -> Indices:
    """Return the flat index of each coupled state among all tuples of chain states."""
    indices = np.zeros(len(chains.coupled), np.int64)
    for c, size in enumerate(chains.sizes):
        for z in range(len(indices)):
            indices[z] = indices[z] * size + chains.coupled[z, c]
    return indices


@jit.helper
def _joint_weights(semiring: int, chains: OpenModel) -> tuple[Floats, Floats, float]:
    """Return theta and the flattened tau as values of the semiring, and the logarithm of their range."""
    theta, tau, log_range = np.empty(len(chains.theta)), np.empty(chains.tau.size), 0.0
    for logs, out in ((chains.theta, theta), (chains.tau.ravel(), tau)):
        highest = lowest = 0.0
        for j, value in enumerate(logs):
            out[j], highest, lowest = (
                exp(value) if semiring == SCALED else value,
                max(highest, value),
                min(lowest, value),
            )
        log_range += highest - lowest
    return theta, tau, log_range


@jit
def forward(
    semiring: int,
    chains: OpenModel,
    scores: Floats,
    alpha: Floats,
    scales: Floats,
    first: int,
    last: int,
    log_z: float,
) -> float:
    """Fill `alpha` and their `scales`. Return `log_z` so far, or NaN if products could underflow.

    ``alpha[t + 1]`` is ``alpha[t] @ kron(M_1, ..., M_C)`` for the chains' matrices at t, with each coupled
    state multiplied by ``exp(theta)`` and each transition between two by ``exp(tau)``, scaled to a sum of 1.
    """
    chains, scores, alpha = borrowed((chains, scores, alpha))
    n_chains, n_tuples, indices = len(chains.sizes), alpha.shape[1], coupled_indices(chains)
    theta, tau, pattern_range = _joint_weights(semiring, chains)
    zero, one = (0.0, 1.0) if semiring == SCALED else (-np.inf, 0.0)
    matrices, stages = np.empty((n_chains, chains.transition[0].size)), np.empty((n_chains + 1, n_tuples))
    fill(alpha[0], zero)
    alpha[0, 0] = one
    for t in range(first, last):
        previous, current, split = alpha[t], alpha[t + 1], t > 0 and len(tau) > 0
        shift, log_range = _step_matrices(semiring, chains, scores, t, matrices)
        fill(current, zero)
        for part in range(split, 1 + 2 * split):
            _kronecker_product(semiring, chains, matrices, indices, previous, part, stages)
            propagated = stages[n_chains]
            if part == 2:
                for z, index in enumerate(indices):
                    propagated[index] = zero
                    for source in range(len(indices)):
                        step = _coupled_transition(semiring, chains, matrices, tau, source, z)
                        propagated[index] = _plus(
                            semiring, propagated[index], _times(semiring, previous[indices[source]], step)
                        )
                for j in range(n_tuples):
                    current[j] = _plus(semiring, current[j], propagated[j])
            else:
                copy(propagated, current)
        for z, index in enumerate(indices):
            current[index] = _times(semiring, current[index], theta[z])
        total = zero
        if semiring == SCALED:
            n_underflows = 0
            for value in current:
                total += value
            for j in range(n_tuples):
                n_underflows += (current[j] > 0) & (current[j] < _MIN_FORWARD * max(total, 1.0))
                current[j] *= 1 / total
            if n_underflows or not (total > 0 and log_range + pattern_range <= _STEP_RANGE):
                return np.nan
            scales[t], log_z = 1 / total, log_z + shift + log(total)
        else:
            for value in current:
                total = _plus(semiring, total, value)
            if total == -np.inf:
                return total
            for j in range(n_tuples):
                current[j] -= total
            scales[t], log_z = -total, log_z + total
    return log_z


@jit
def backward(
    semiring: int,
    chains: OpenModel,
    scores: Floats,
    alpha: Floats,
    scales: Floats,
    first: int,
    last: int,
    beta: Floats,
    joint_marginals: Floats,
    counts: Floats,
) -> None:
    """Take the backward values `beta` from `last` to `first`, and replace the scores by marginals.

    Each step is the transpose of the one in `forward`. The joint labels' marginals, ``alpha * beta`` on the
    coupled states, are added to `joint_marginals`, and the expected transitions to `counts`.
    """
    chains, scores, alpha, beta = borrowed((chains, scores, alpha, beta))
    n_chains, n_tuples, indices = len(chains.sizes), alpha.shape[1], coupled_indices(chains)
    theta, tau, _ = _joint_weights(semiring, chains)
    zero = 0.0 if semiring == SCALED else -np.inf
    max_states, coupled = chains.transition.shape[1], chains.coupled
    matrices, stages = np.empty((n_chains, max_states * max_states)), np.empty((n_chains + 1, n_tuples))
    pairs, edge_marginals = np.empty(max_states * max_states), np.empty((n_chains, max_states * max_states))
    previous_beta, adjoint, buffer = np.empty(n_tuples), np.empty(n_tuples), np.empty(n_tuples)
    for t in range(last - 1, first - 1, -1):
        previous, split = alpha[t], t > 0 and len(tau) > 0
        _step_matrices(semiring, chains, scores, t, matrices)
        for z, index in enumerate(indices):
            joint_marginals[t, chains.pattern[z]] += _probability(semiring, alpha[t + 1, index], beta[index])
        for j in range(n_tuples):
            beta[j] = _times(semiring, beta[j], scales[t])
        for z, index in enumerate(indices):
            beta[index] = _times(semiring, beta[index], theta[z])
        fill(edge_marginals.ravel(), 0.0)
        for part in range(split, 1 + 2 * split):
            _kronecker_product(semiring, chains, matrices, indices, previous, part, stages)
            copy(beta, adjoint)
            if part == 2:
                for index in indices:
                    adjoint[index] = zero
            for c in range(n_chains - 1, -1, -1):
                size = chains.sizes[c]
                _matrix_product(
                    semiring, stages[c], _PLAIN, adjoint, _PLAIN, size, n_tuples // size, size, pairs
                )
                for j in range(size * size):
                    edge_marginals[c, j] += _probability(semiring, pairs[j], matrices[c, j])
                _matrix_product(
                    semiring, matrices[c], _PLAIN, adjoint, _TRANSPOSED, size, size, n_tuples // size, buffer
                )
                adjoint, buffer = buffer, adjoint
            if part < 2:
                copy(adjoint, previous_beta)
        for source in range(len(indices) * split):
            total = adjoint[indices[source]]
            for z, index in enumerate(indices):
                edge_beta = _times(
                    semiring, _coupled_transition(semiring, chains, matrices, tau, source, z), beta[index]
                )
                total, edge_marginal = (
                    _plus(semiring, total, edge_beta),
                    _probability(semiring, previous[indices[source]], edge_beta),
                )
                counts[chains.transition.size + source * len(indices) + z] += edge_marginal
                for c, size in enumerate(chains.sizes):
                    edge_marginals[c, coupled[source, c] * size + coupled[z, c]] += edge_marginal
            previous_beta[indices[source]] = total
        fill(scores[t], 0.0)
        for c, size in enumerate(chains.sizes):
            for i in range(size):
                for j in range(size):
                    scores[t, chains.column[c, j]] += edge_marginals[c, i * size + j]
                    counts[(c * max_states + i) * max_states + j] += edge_marginals[c, i * size + j] * (t > 0)
        for j in range(n_tuples):  # an unreachable tuple's backward value must not overflow
            beta[j] = min(previous_beta[j], _MAX_BACKWARD) if previous[j] > zero else zero
