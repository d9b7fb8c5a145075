"""Starting vectors, and the schedule of successive halving."""

import math

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.fields_kernels import abs_squared, normalise, random_unit_vector
from nbopt._numeric.random_streams import new_stream
from nbopt._numeric.vectors import block_range
from nbopt._types import Array, Floats, Indices

# The worse half of the starts is dropped after each round, until the finalists are left.
ROUND_SWEEPS = 6
N_FINALISTS = 8
# Power steps towards the top singular vector of each unfolding.
HOSVD_STEPS = 3


@jit
def random_starts(shape: Indices, seed: int, out: Array) -> None:
    """Fill each row with a random unit vector for each mode."""
    for start in range(len(out)):
        stream, offset = new_stream(seed, start), 0
        for n in shape:
            random_unit_vector(stream, out[start, offset : offset + n])
            offset += n


@jit
def peaks_and_norms_block(block: int, n_blocks: int, tensors: Array, peaks: Floats, norms: Floats) -> None:
    """Find the largest entry and the Frobenius norm of real rows. The norm may overflow or underflow."""
    first, last = block_range(block, n_blocks, len(tensors))
    for tensor in range(first, last):
        x, peak, total = tensors[tensor], 0, 0.0
        bits = x.view(np.int64)  # magnitudes are ordered like their bits, and integer maxima vectorise
        for j in range(len(x)):
            peak = max(peak, bits[j] & (2**63 - 1))
            total += x[j] * x[j]
        peaks.view(np.int64)[tensor], norms[tensor] = peak, math.sqrt(total)


@jit.helper
def _unfolding_step(x: Array, width: int, vector: Array, new: Array, fibre: Array) -> None:
    """Take the power step ``vector = A @ A^H @ vector``, normalised, towards the HOSVD's first vector.

    A is the unfolding of the tensor along the mode whose stride is `width`.
    """
    n = len(vector)
    for i in range(n):
        new[i] = 0
    for slab in range(0, len(x), n * width):
        if width == 1:
            weight = new[0] * 0
            for i in range(n):
                weight += vector[i] * x[np.uint64(slab + i)].conjugate()
            for i in range(n):
                new[i] += weight * x[np.uint64(slab + i)]
            continue
        for j in range(width):
            fibre[j] = 0
        for i in range(n):
            weight = vector[i]
            for j in range(width):
                fibre[j] += weight * x[np.uint64(slab + i * width + j)].conjugate()
        for i in range(n):
            total = new[i]
            for j in range(width):
                total += x[np.uint64(slab + i * width + j)] * fibre[j]
            new[i] = total
    if normalise(new) > 0:
        for i in range(n):
            vector[i] = new[i]


@jit
def starts_block(
    block: int, n_blocks: int, tensors: Array, shape: Indices, random_vectors: Array, out: Array
) -> None:
    """Give each tensor the drawn starts, with the HOSVD and its largest entry in place of the first two."""
    first, last = block_range(block, n_blocks, len(tensors))
    n_starts, length = random_vectors.shape
    new, fibre = np.empty(length, out.dtype), np.empty(tensors.shape[1] // shape[0], out.dtype)
    for tensor in range(first, last):
        x, peak, largest = tensors[tensor], 0.0, 0
        for j in range(len(x)):
            if abs_squared(x[j]) > peak:
                peak, largest = abs_squared(x[j]), j
        for start in range(n_starts):
            for row in range(length):
                out[tensor, start, row] = random_vectors[start, row]
        offset, width = 0, len(x)
        for n in shape:
            width //= n
            for start in range(min(2, n_starts)):
                for i in range(n):
                    out[tensor, start, offset + i] = 1.0 if i == largest // width % n else 0.0
            for _ in range(HOSVD_STEPS):
                _unfolding_step(x, width, out[tensor, 0, offset : offset + n], new[:n], fibre)
            offset += n
