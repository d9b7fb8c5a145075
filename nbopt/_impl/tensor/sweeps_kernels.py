"""The higher-order power method (HOPM) and the alternating SVD (ASVD), on many starts at once.

The modes of a tensor of any order are split into three groups, which makes it a three-way array. Contracting
one group for all starts is a matrix product, and leaves each start a matrix that serves the updates of both
other groups. So a sweep of HOPM costs one and a half products, at any order. Where those matrices would be
large, because a group is short, the third group is left empty, and a sweep is just two products.

Everything that belongs to the starts is in one flat workspace of rows, with a SIMD lane for each start. It
holds the conjugates of the vectors, so that contractions need no conjugation.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.blas import PLAIN, TRANSPOSED, single_product, strided_product
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import (
    LANES,
    add_square,
    any_zero,
    inverse_root,
    load,
    multiply_add,
    repeat,
    scaled_conjugate,
    store,
    zeros,
)
from nbopt._numeric.random_streams import new_stream, uniform
from nbopt._numeric.vectors import block_range
from nbopt._types import Array, Floats, Indices

# Tensors with more entries go through BLAS.
MAX_ENTRIES_WITHOUT_BLAS = 4096
# Rows of one BLAS product: few enough to stay in the cache, and to spare BLAS its packed copy.
TILE = 128
# ASVD finds the top singular pair of each matrix by this many warm power steps.
POWER_STEPS = 3
# An entry of a start's matrix takes as long as this many entries of the tensor do in a product.
_ENTRY_COST = 32


class Layout(NamedTuple):
    """Where things lie in the workspace, in rows. The vectors come first, mode after mode."""

    shape: Indices
    groups: Indices  # each group's first mode, and then the order
    sizes: Indices  # each group's number of entries
    vectors: Indices  # each mode's vector, and then their total length
    products: Indices  # the Kronecker product of the vectors from each mode to the end of its group
    gradient: int  # the tensor contracted with all groups but one
    matrix: int  # the tensor contracted with one group
    n_rows: int


@jit
def lay_out(shape: Indices, needs_three: bool) -> Layout:
    """Choose the groups that leave the smallest matrices, for an order of at least 3."""
    order = len(shape)
    vectors, products, before = np.zeros(order + 1, np.int64), np.zeros(order, np.int64), np.empty(order + 1)
    before[0] = 1
    for mode in range(order):
        vectors[mode + 1], before[mode + 1] = vectors[mode] + shape[mode], before[mode] * shape[mode]
    groups, sizes, least = np.zeros(4, np.int64), np.zeros(3, np.int64), math.inf
    groups[3] = order
    for second in range(1, order - 1):
        for third in range(second + 1, order):
            p, q, s = before[second], before[third] / before[second], before[order] / before[third]
            if p * q + q * s + s * p < least:
                least, groups[1], groups[2] = p * q + q * s + s * p, second, third
                sizes[0], sizes[1], sizes[2] = round(p), round(q), round(s)
    if not needs_three and before[order] > MAX_ENTRIES_WITHOUT_BLAS:
        _halve_if_cheaper(before, least, groups, sizes)
    row = vectors[order]
    for group in range(3):
        last, length = groups[group + 1] - 1, sizes[group]
        products[last] = vectors[last]
        for mode in range(groups[group], last):
            products[mode] = row
            row += length
            length //= shape[mode]
    matrix = row + max(sizes[0], sizes[1], sizes[2])
    n_rows = matrix
    if groups[2] < order:
        n_rows += sizes[0] * sizes[1] * sizes[2] // min(sizes[0], sizes[1], sizes[2])
    return Layout(shape, groups, sizes, vectors, products, row, matrix, n_rows)


@jit.helper
def _halve_if_cheaper(before: Floats, n_entries: float, groups: Indices, sizes: Indices) -> None:
    """Take two groups, if half a product more costs less than matrices of `n_entries` in all."""
    order = len(before) - 1
    for second in range(1, order):
        p, q = before[second], before[order] / before[second]
        cost = before[order] / _ENTRY_COST + 2 * (p + q)
        if cost < n_entries:
            n_entries, groups[1], groups[2] = cost, second, order
            sizes[0], sizes[1], sizes[2] = round(p), round(q), 1


@jit.helper
def count_lanes(size: int, n_rows: int, n_starts: int) -> int:
    """How many starts share a pass over a tensor: enough for an efficient product, if memory allows.

    The workspace may take half of the tensor's size, or 2**21 entries if that is more.
    """
    wanted = 16 if size <= MAX_ENTRIES_WITHOUT_BLAS else 32 if n_starts <= 64 else 64
    affordable = max(size // 2, 2**21) // n_rows
    return LANES * max(1, min(wanted, n_starts + LANES - 1, affordable) // LANES)


@jit.helper
def _contract_in_registers(
    x: Array, n_slabs: int, n: int, width: int, work: Array, vector: int, out: int, lanes: int
) -> None:
    """Sum out the middle axis of x, whose shape is (n_slabs, n, width), four rows at a time."""
    step, n_out = width, width
    if width == 1:  # then the slabs are the rows
        n_slabs, n_out = 1, n_slabs
    stride = n if width == 1 else 1
    for slab in range(n_slabs):
        for i0 in range(0, n_out, 4):
            i1, i2, i3 = min(i0 + 1, n_out - 1), min(i0 + 2, n_out - 1), min(i0 + 3, n_out - 1)
            for lane in range(0, lanes, LANES):
                sum0 = sum1 = sum2 = sum3 = zeros(work)
                for j in range(n):
                    weight, at = load(work, (vector + j) * lanes + lane), (slab * n + j) * step
                    sum0 = multiply_add(repeat(x, at + i0 * stride), weight, sum0)
                    sum1 = multiply_add(repeat(x, at + i1 * stride), weight, sum1)
                    sum2 = multiply_add(repeat(x, at + i2 * stride), weight, sum2)
                    sum3 = multiply_add(repeat(x, at + i3 * stride), weight, sum3)
                at = (out + slab * n_out) * lanes + lane
                store(work, at + i0 * lanes, sum0)
                store(work, at + i1 * lanes, sum1)
                store(work, at + i2 * lanes, sum2)
                store(work, at + i3 * lanes, sum3)


@jit.helper
def _contract_by_blas(
    x: Array, n_slabs: int, n: int, width: int, work: Array, vector: int, out: int, lanes: int
) -> None:
    """The same, without a transposed copy of x."""
    form, stride, step, weights = TRANSPOSED, width, 1, work[vector * lanes :]
    if width == 1:  # then the slabs are the rows
        form, stride, step, width, n_slabs = PLAIN, n, n, n_slabs, 1
    for slab in range(n_slabs):
        for top in range(0, width, TILE):
            part, target = x[slab * n * width + top * step :], work[(out + slab * width + top) * lanes :]
            strided_product(part, form, stride, weights, target, (min(TILE, width - top), n, lanes))


@jit.helper
def _contract_in_single(
    x: Array, n_slabs: int, n: int, width: int, work: Array, vector: int, out: int, lanes: int
) -> None:
    """The same on a float32 copy of x, at twice the speed or more."""
    doubles, is_complex = work.view(np.float64), np.iscomplexobj(work)
    parts = 2 if is_complex else 1
    row = parts * lanes
    weights, tile = np.empty(n * row, np.float32), np.empty(TILE * row, np.float32)
    for j in range(len(weights)):
        weight = doubles[np.uint64(vector * row + j)]
        weights[j] = weight if abs(weight) > 1e-15 else 0.0  # subnormal products are slow
    form, stride, step = TRANSPOSED, width, 1
    if width == 1:  # then the slabs are the rows
        form, stride, step, width, n_slabs = PLAIN, n, n, n_slabs, 1
    for slab in range(n_slabs):
        for top in range(0, width, TILE):
            height, part = min(TILE, width - top), x[parts * (slab * n * width + top * step) :]
            single_product(is_complex, part, form, stride, weights, tile, (height, n, lanes))
            target = doubles[(out + slab * width + top) * row :]
            for j in range(height * row):
                target[j] = tile[j]


@jit.helper
def _matvec(work: Array, matrix: int, m: int, n: int, vector: int, out: int, lanes: int) -> None:
    """Multiply each start's m by n matrix with its vector."""
    for i0 in range(0, m, 2):
        i1 = min(i0 + 1, m - 1)
        for lane in range(0, lanes, LANES):
            sum0 = sum1 = zeros(work)
            for j in range(n):
                weight = load(work, (vector + j) * lanes + lane)
                sum0 = multiply_add(load(work, (matrix + i0 * n + j) * lanes + lane), weight, sum0)
                sum1 = multiply_add(load(work, (matrix + i1 * n + j) * lanes + lane), weight, sum1)
            store(work, (out + i0) * lanes + lane, sum0)
            store(work, (out + i1) * lanes + lane, sum1)


@jit.helper
def _vecmat(work: Array, matrix: int, m: int, n: int, vector: int, out: int, lanes: int) -> None:
    """Multiply each start's vector with its m by n matrix, whose first row `out` may be."""
    for top in range(0, m, 8):  # a band of rows at a time reads memory in few streams
        for j in range(n):
            for lane in range(0, lanes, LANES):
                total = load(work, (out + j) * lanes + lane) if top else zeros(work)
                for i in range(top, min(top + 8, m)):
                    entry = load(work, (matrix + i * n + j) * lanes + lane)
                    total = multiply_add(entry, load(work, (vector + i) * lanes + lane), total)
                store(work, (out + j) * lanes + lane, total)


@jit.helper
def _kronecker(work: Array, a: int, m: int, b: int, n: int, out: int, lanes: int) -> None:
    for i in range(m):
        for j in range(n):
            for lane in range(0, lanes, LANES):
                left, right = load(work, (a + i) * lanes + lane), load(work, (b + j) * lanes + lane)
                store(work, (out + i * n + j) * lanes + lane, multiply_add(left, right, zeros(work)))


@jit.helper
def _set_vector(
    work: Array, source: int, n: int, out: int, lanes: int, squares: Floats, stream: Array
) -> None:
    """Normalise and conjugate a contraction, and record its squared length. A zero one is drawn afresh."""
    for lane in range(0, lanes, LANES):
        total = zeros(squares)
        for i in range(n):
            total = add_square(total, load(work, (source + i) * lanes + lane))
        store(squares, lane, total)
        if any_zero(total):
            total = zeros(squares)
            for i in range(n):
                for start in range(lane, lane + LANES):
                    if squares[start] == 0:
                        work[(source + i) * lanes + start] = uniform(stream) - 0.5
                total = add_square(total, load(work, (source + i) * lanes + lane))
        scale = inverse_root(total)
        for i in range(n):
            entry = load(work, (source + i) * lanes + lane)
            store(work, (out + i) * lanes + lane, scaled_conjugate(entry, scale))


@jit
def sweep_block(
    block: int,
    n_blocks: int,
    tensors: Array,
    tensors32: Array,
    layout: Layout,
    asvd: bool,
    n_sweeps: int,
    tol: float,
    stop_early: bool,
    vectors: Array,
    values: Floats,
    converged: Array,
    n_iter: Indices,
) -> None:
    """Run `n_sweeps` sweeps on a block of jobs, each of which is one tensor and some of its starts.

    HOPM (De Lathauwer, De Moor and Vandewalle, 2000) sets each mode's vector in turn to the normalised
    contraction of the tensor with all the other vectors. The norm of that contraction is the value. ASVD
    (Friedland, Mehrmann, Pajarola and Suter, 2013) contracts all but two modes and takes that matrix's top
    singular pair, here by `POWER_STEPS` warm power steps.

    `tensors` has a flat tensor in each row, and `vectors` has shape (n_tensors, n_starts, sum(shape)). With
    `stop_early` a job ends once no value increases by more than `tol`, relatively. `tensors32` is empty, or a
    float32 copy of `tensors` that serves all sweeps but the last two. `values` comes in as the values so far,
    or zeros, and the sweeps that were run are added to `n_iter`.
    """
    shape, groups, sizes, rows, products, gradient, matrix, n_rows = layout
    n_starts, length = vectors.shape[1:]
    lanes = count_lanes(tensors.shape[1], n_rows, n_starts)
    jobs_each = (n_starts + lanes - 1) // lanes
    buffer = np.empty(n_rows * lanes + LANES, vectors.dtype)
    skip = np.int64(-np.int64(buffer.ctypes.data) % 64) // buffer.itemsize  # aligns it to a cache line
    work = buffer[skip : skip + n_rows * lanes]
    squares, previous_values = np.zeros(lanes), np.zeros(lanes)
    in_halves = groups[2] == groups[3]
    per_matrix = 2 * POWER_STEPS if asvd else 1 if in_halves else 2
    per_sweep = 3 * per_matrix if asvd else 2 if in_halves else 3
    n_updates = n_sweeps * per_sweep
    first_job, last_job = block_range(block, n_blocks, len(tensors) * jobs_each)
    for job in range(first_job, last_job):
        tensor, first = job // jobs_each, job % jobs_each * lanes
        x, count = tensors[tensor], min(lanes, n_starts - first)
        stream = new_stream(n_sweeps, first)
        for lane in range(lanes):
            start = first + min(lane, count - 1)  # spare lanes repeat the last start
            previous_values[lane] = values[tensor, start]
            for row in range(length):
                work[row * lanes + lane] = vectors[tensor, start, row].conjugate()
        group, other, n_swept = 0, 1, n_sweeps
        # The three steps before the first update only build the groups' Kronecker products.
        for update in range(-3, n_updates):
            if update < 0:
                group = update + 3
            else:
                group, other = other, group
                if update % per_matrix == 0:
                    group = 2 * (update // per_matrix) % 3
                    other, summed, out = (group + 1) % 3, (group + 2) % 3, matrix
                    if in_halves:
                        group, summed, out = update % 2, 1 - update % 2, gradient
                    n_slabs = 1 if summed == 0 else sizes[0] if summed == 1 else sizes[0] * sizes[1]
                    n, vector = sizes[summed], products[groups[summed]]
                    width = 1 if summed == 2 else sizes[2] if summed == 1 else sizes[1] * sizes[2]
                    if len(tensors32) and update + per_matrix <= n_updates - 2 * per_sweep:
                        _contract_in_single(tensors32[tensor], n_slabs, n, width, work, vector, out, lanes)
                    elif len(x) > MAX_ENTRIES_WITHOUT_BLAS:
                        _contract_by_blas(x, n_slabs, n, width, work, vector, out, lanes)
                    else:
                        _contract_in_registers(x, n_slabs, n, width, work, vector, out, lanes)
                if not in_halves:
                    vector = products[groups[other]]
                    if group < other:
                        _matvec(work, matrix, sizes[group], sizes[other], vector, gradient, lanes)
                    else:
                        _vecmat(work, matrix, sizes[other], sizes[group], vector, gradient, lanes)
                last, rest = groups[group + 1] - 1, sizes[group]
                for mode in range(groups[group], last):
                    n, row = shape[mode], rows[mode]
                    rest //= n
                    _matvec(work, gradient, n, rest, products[mode + 1], row, lanes)
                    _set_vector(work, row, n, row, lanes, squares, stream)
                    _vecmat(work, gradient, n, rest, row, gradient, lanes)
                _set_vector(work, gradient, rest, rows[last], lanes, squares, stream)
            rest = 1
            for mode in range(groups[group + 1] - 2, groups[group] - 1, -1):
                rest *= shape[mode + 1]
                _kronecker(work, rows[mode], shape[mode], products[mode + 1], rest, products[mode], lanes)
            n_remaining = n_updates - 1 - update
            if update > 0 and (stop_early or n_remaining <= per_sweep) and n_remaining % per_sweep == 0:
                n_converged = 0
                for lane in range(count):
                    value = math.sqrt(squares[lane])
                    is_converged = value - previous_values[lane] <= tol * value
                    values[tensor, first + lane], converged[tensor, first + lane] = value, is_converged
                    previous_values[lane] = value
                    n_converged += is_converged
                if stop_early and n_converged == count:
                    n_swept -= n_remaining // per_sweep
                    break
        for lane in range(count):
            n_iter[tensor, first + lane] += n_swept
            for row in range(length):
                vectors[tensor, first + lane, row] = work[row * lanes + lane].conjugate()
