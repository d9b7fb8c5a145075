"""Adam on the smoothed CVaR of a multilayer perceptron.

All weights lie in one vector, layer after layer. A layer is a matrix with a row for each input and a
last row of biases, so every activation carries a last column of ones.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from nbopt._compiler import blas
from nbopt._compiler.jit import jit
from nbopt._impl.cvar.loss_kernels import multiclass_loss, scalar_loss, tail_weight
from nbopt._impl.cvar.row_kernels import Rows
from nbopt._impl.cvar.smooth_kernels import Loss
from nbopt._numeric.random_streams import shuffle
from nbopt._numeric.vectors import block_range, copy
from nbopt._types import Array, Floats, Indices, record_dtype

RELU, TANH, SOFTSIGN = range(3)
STATS = record_dtype([("cursor", np.int64), ("tau", np.float64), ("mean_excess", np.float64)])


class Network(NamedTuple):
    """`sizes` runs from the inputs to the outputs; `starts` says where each layer's weights begin."""

    sizes: Indices
    starts: Indices
    activation: int
    weights: Floats


class Training(NamedTuple):
    tail: float
    mean_weight: float
    batch: int
    n_steps: int
    learning_rate: float
    scale: Floats
    row_weights: Floats
    penalty: Floats
    stats: Array
    moments: Floats
    order: Indices
    stream: Array


@jit.inline
def _matrix(buffer: Floats, n_rows: int, n_columns: int) -> Floats:
    return buffer[: n_rows * n_columns].reshape((n_rows, n_columns))


@jit.helper
def _layer(network: Network, vector: Floats, layer: int) -> Floats:
    return _matrix(vector[network.starts[layer] :], network.sizes[layer] + 1, network.sizes[layer + 1])


@jit.helper
def _activations(network: Network, buffer: Floats, batch: int, layer: int, count: int) -> Floats:
    """The first `count` rows that enter a layer."""
    start = 0
    for earlier in range(layer):
        start += batch * (network.sizes[earlier] + 1)
    return _matrix(buffer[start:], count, network.sizes[layer] + 1)


@jit.helper
def _buffers(network: Network, batch: int) -> tuple[Floats, Floats]:
    total, widest = 0, 0
    for layer in range(len(network.sizes)):
        total += network.sizes[layer] + 1
        widest = max(widest, network.sizes[layer] + (layer < len(network.sizes) - 1)) if layer else 1
    return np.ones(batch * total), np.empty((2, batch * widest))


@jit.helper
def _forward(network: Network, buffer: Floats, batch: int, count: int, scratch: Floats) -> Floats:
    """Run the loaded rows through the layers, and return the outputs, which lie in `scratch`."""
    last = len(network.sizes) - 2
    layer = 0
    while True:
        z = _matrix(scratch, count, network.sizes[layer + 1])
        blas.multiply(
            _activations(network, buffer, batch, layer, count), _layer(network, network.weights, layer), z
        )
        if layer == last:
            return z
        layer += 1
        out = _activations(network, buffer, batch, layer, count)
        for t in range(count):
            if network.activation == RELU:
                for j in range(z.shape[1]):
                    out[t, j] = z[t, j] if z[t, j] > 0 else 0.0
            elif network.activation == SOFTSIGN:
                for j in range(z.shape[1]):
                    out[t, j] = z[t, j] / (1 + abs(z[t, j]))
            else:
                for j in range(z.shape[1]):
                    out[t, j] = 1 - 2 / (math.exp(2 * z[t, j]) + 1)


@jit.helper
def _backward(network: Network, buffer: Floats, batch: int, count: int, scratch: Floats, out: Floats) -> None:
    """From the outputs' slopes in ``scratch[0]``, write the gradient to `out`."""
    for layer in range(len(network.sizes) - 2, -1, -1):
        inputs = _activations(network, buffer, batch, layer, count)
        slopes = _matrix(scratch[0], count, network.sizes[layer + 1])
        blas.multiply_transposed(inputs, slopes, _layer(network, out, layer))
        if layer > 0:
            size = network.sizes[layer]
            propagated, slopes_below = _matrix(scratch[1], count, size), _matrix(scratch[0], count, size)
            blas.multiply_by_transpose(slopes, _layer(network, network.weights, layer)[:size], propagated)
            for t in range(count):
                for j in range(size):
                    value = inputs[t, j]
                    if network.activation == RELU:
                        derivative = 1.0 if value > 0 else 0.0
                    else:
                        derivative = (
                            1 - value * value if network.activation == TANH else (1 - abs(value)) ** 2
                        )
                    slopes_below[t, j] = propagated[t, j] * derivative


@jit
def predict(block: int, n_blocks: int, network: Network, rows: Rows, scale: Floats, out: Floats) -> None:
    start, stop = block_range(block, n_blocks, len(out))
    batch = min(128, stop - start)
    buffer, scratch = _buffers(network, batch)
    inputs = _activations(network, buffer, batch, numba.int64(0), batch)
    for first in range(start, stop, 128):
        count = min(batch, stop - first)
        for t in range(count):
            rows.load(first + t, scale, inputs, t)
        copy(_forward(network, buffer, batch, count, scratch[1]).ravel(), out[first:].ravel())


@jit
def train(
    network: Network, rows: Rows, loss: Loss, training: Training, first_step: int, last_step: int
) -> None:
    stats, batch, n_outputs = training.stats[0], training.batch, network.sizes[len(network.sizes) - 1]
    buffer, scratch = _buffers(network, batch)
    inputs = _activations(network, buffer, batch, numba.int64(0), batch)
    slopes = _matrix(scratch[0], batch, n_outputs)
    gradient, chosen = np.empty(len(network.weights)), np.empty(batch, np.int64)
    for step in range(first_step, last_step):
        for t in range(batch):
            if stats.cursor == 0:
                shuffle(training.stream, training.order)
            chosen[t] = training.order[stats.cursor]
            stats.cursor = stats.cursor + 1 if stats.cursor + 1 < len(training.order) else 0
            rows.load(chosen[t], training.scale, inputs, t)
        z = _forward(network, buffer, batch, batch, scratch[1])
        # The tail narrows over the first fifth: the worst rows of an untrained network teach little.
        tail = training.tail ** min(5 * step / training.n_steps, 1.0)
        count, above, excess = numba.int64(0), 0.0, 0.0
        for t in range(batch):
            target, weight = loss.targets[chosen[t]], training.row_weights[chosen[t]]
            if n_outputs == 1:
                value, slopes[count, 0], _ = scalar_loss(loss.kind, z[t, 0], target, loss.threshold)
            else:
                value = multiclass_loss(loss.kind, z[t], int(target), slopes[count])[0]
            share = tail_weight(value - stats.tau, 0.1 * stats.mean_excess) if tail < 1 else 1.0
            above += weight * share
            excess += weight * max(value - stats.tau, 0.0)
            factor = weight * (training.mean_weight + (1 - training.mean_weight) * share / tail) / batch
            if factor > 0:  # only these rows go back through the network, moved to the front
                for k in range(n_outputs):
                    slopes[count, k] *= factor
                for layer in range(len(network.sizes) - 1 if count < t else 0):
                    entering = _activations(network, buffer, batch, layer, batch)
                    copy(entering[t], entering[count])
                count += 1
        if above > 0:
            stats.mean_excess += 0.02 * (excess / above - stats.mean_excess)
        stats.tau = max(stats.tau + 0.05 * stats.mean_excess * min(above / (tail * batch) - 1, 3.0), 0.0)
        _backward(network, buffer, batch, count, scratch, gradient)
        _adam(network.weights, gradient, training, step)


@jit.helper
def _adam(weights: Floats, gradient: Floats, training: Training, step: int) -> None:
    mean, square = training.moments[0], training.moments[1]
    rate = training.learning_rate * (1 - step / training.n_steps)
    rate *= math.sqrt(1 - 0.999 ** (step + 1.0)) / (1 - 0.9 ** (step + 1.0))
    for j in range(len(weights)):
        slope = gradient[j] + training.penalty[j] * weights[j]
        # A dead unit's values would decay into subnormal numbers, on which arithmetic is slow.
        slope = slope if abs(slope) > 1e-100 else 1e-100
        mean[j] += 0.1 * (slope - mean[j])
        square[j] += 0.001 * (slope * slope - square[j])
        weights[j] -= rate * mean[j] / (math.sqrt(square[j]) + 1e-8)
