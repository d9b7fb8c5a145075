"""The first half of an SGD step: each block sums the gradients of its tiles of the batch.

Both routines fill ``scratch.partials[block]`` with, in turn, the gradient of each weight, of each intercept,
and for each model the weight in its tail and that tail's excess over tau. Their argument `own` holds the
block's first model, how many models it has, its part of the batch and how many parts there are.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from nbopt._compiler.cuda.geometry import Geometry
from nbopt._compiler.cuda.launch import ALIGNMENT, Routine, barrier, device, thread_index, unsigned
from nbopt._compiler.cuda.product import Factor, just_the_index, tiled_product
from nbopt._impl.cvar.cuda.loss_kernels import score_and_slopes
from nbopt._impl.cvar.cuda.sgd_state import MEAN_WEIGHT, TAIL, TAU, Models, RowSchedule, Scratch
from nbopt._impl.cvar.cuda.table_kernels import Table, hold_column, scaled_entry
from nbopt._impl.cvar.cuda.tail_kernels import Losses


class RegisterTile(NamedTuple):
    """`across` threads share a row of X. Each holds `columns` entries of `rows` rows in its registers."""

    across: int
    rows: int
    columns: int

    @classmethod
    def for_table(cls, shape: Geometry, real: type, n_features: int) -> "RegisterTile":
        across = min(1 << (max(n_features, shape.threads // 16) - 1).bit_length(), shape.threads)
        columns = -(-n_features // across)
        rows = shape.held_bytes // np.dtype(real).itemsize // columns
        return cls(across, min(max(rows, 1), across), columns)

    def height(self, threads: int) -> int:
        """At most `threads`, so that a thread has at most one row's loss to compute."""
        return threads // self.across * self.rows


def gradient_sums(shape: Geometry, real: type, tile: RegisterTile | None) -> Routine:
    """With a `tile`, for a block that has one model of one output."""
    return _for_many_outputs(shape, real) if tile is None else _for_one_output(shape.threads, real, tile)


def _for_one_output(threads: int, real: type, tile: RegisterTile) -> Routine:
    """A row is read once, and stays in registers from its prediction to its gradient."""
    (across, n_rows, n_columns), height = tile, tile.height(threads)
    zero, one, rank = real(0), real(1), score_and_slopes(real)
    pitch = across + 4  # staggers the banks, and keeps each row aligned
    n_products = max(height * pitch, 3 * threads)

    @device
    def sum_gradients(
        table: Table,
        losses: Losses,
        models: Models,
        row_schedule: RowSchedule,
        scratch: Scratch,
        own: tuple[int, int, int, int],
        first: int,
        count: int,
    ) -> None:
        model, _, part, n_parts = own
        starts = cuda.shared.array(height, np.int64, ALIGNMENT)
        factors = cuda.shared.array((height, 1), real, ALIGNMENT)
        products = cuda.shared.array(n_products, real, ALIGNMENT)
        x = cuda.local.array((n_rows, n_columns), real)
        gradient = cuda.local.array(n_columns, real)
        thread, n_features, n_samples = thread_index(), len(table.centre), len(losses.targets)
        lane, top_row = thread % across, thread // across * n_rows
        stats, intercept = models.all_stats[model], models.weights[n_features, model]
        gain, threshold, tau = losses.gains[model], losses.thresholds[model], stats[TAU]
        mean_weight, tail_weight = stats[MEAN_WEIGHT], (one - stats[MEAN_WEIGHT]) / stats[TAIL]
        row = (first + part * height + thread) % n_samples * row_schedule.stride % n_samples
        leap = n_parts * height * row_schedule.stride % n_samples
        slope_sum = tail_sum = excess_sum = zero
        for c in range(n_columns):
            gradient[c] = zero
        if thread < height:
            starts[thread] = row * n_features
        barrier()
        for top in range(part * height, count, n_parts * height):
            target = mass = zero
            if thread < min(height, count - top):  # rows past the batch's end have no mass
                target, mass = (
                    losses.targets[unsigned(row)],
                    losses.weights[unsigned(row * row_schedule.weighted)],
                )
            for c in range(n_columns):
                column = hold_column((table,), min(lane + c * across, n_features - 1))
                for r in range(n_rows):
                    x[r, c] = scaled_entry(column, starts[unsigned(top_row + r)])
            partial = cuda.local.array(n_rows, real)
            for r in range(n_rows):
                partial[r] = zero
            for c in range(n_columns):
                j = lane + c * across
                weight = models.weights[unsigned(j), unsigned(model)] if j < n_features else zero
                for r in range(n_rows):
                    partial[r] += weight * x[r, c]
            for r in range(n_rows):
                products[unsigned((top_row + r) * pitch + lane)] = partial[r]
            barrier()
            if thread < height:
                z = intercept
                for other in range(across):
                    z += products[unsigned(thread * pitch + other)]
                factors[thread, 0] = z
                over = rank(losses.kind, factors[thread], gain * target, threshold) - tau
                in_tail = mass if over > zero else zero
                factors[thread, 0] *= mass * mean_weight + in_tail * tail_weight
                slope_sum += factors[thread, 0]
                tail_sum += in_tail
                excess_sum += in_tail * over
                row += leap - (n_samples if row + leap >= n_samples else 0)
                starts[thread] = row * n_features
            barrier()
            for r in range(n_rows):
                for c in range(n_columns):
                    gradient[c] += factors[unsigned(top_row + r), 0] * x[r, c]
        sums = scratch.partials[cuda.blockIdx.x]
        for c in range(n_columns):
            products[thread] = gradient[c]
            barrier()
            if thread < across and lane + c * across < n_features:
                whole = zero
                for other in range(0, threads, across):
                    whole += products[unsigned(other + lane)]
                sums[lane + c * across] = whole
            barrier()
        products[3 * thread], products[3 * thread + 1] = slope_sum, tail_sum
        products[3 * thread + 2] = excess_sum
        barrier()
        for entry in range(thread, 3, threads):
            whole = zero
            for other in range(height):
                whole += products[unsigned(3 * other + entry)]
            sums[n_features + entry] = whole
        barrier()

    return sum_gradients


# Both products' operands: the table, where the tile's rows start, the weights, the outputs and the sums.
@device
def _entry(operands: Any, column: tuple[Any, ...], i: int) -> Any:
    return scaled_entry(column, operands[1][unsigned(i)])


@device
def _weight(operands: Any, column: int, j: int) -> Any:
    return operands[2][unsigned(j), unsigned(column)]


@device
def _factor(operands: Any, column: int, i: int) -> Any:
    return operands[3][unsigned(i), unsigned(column)]


@device
def _intercept(operands: Any, i: int, column: int) -> Any:
    return _weight(operands, column, len(operands[0].centre))


@device
def _set_output(operands: Any, i: int, column: int, value: Any) -> None:
    operands[3][unsigned(i), unsigned(column)] = value


@device
def _gradient(operands: Any, j: int, column: int) -> Any:
    return operands[4][unsigned(j * operands[2].shape[1] + column)]


@device
def _set_gradient(operands: Any, j: int, column: int, value: Any) -> None:
    operands[4][unsigned(j * operands[2].shape[1] + column)] = value


def _for_many_outputs(shape: Geometry, real: type) -> Routine:
    """Two tiled products, between which the outputs turn into the losses' weighted slopes."""
    threads, tile = shape.threads, shape.broad
    height, width, zero, one = tile.height(threads), tile.width, real(0), real(1)
    rank = score_and_slopes(real)

    as_rows, as_columns = Factor(hold_column, _entry, True), Factor(hold_column, _entry, False)
    of_weights, of_factors = Factor(just_the_index, _weight, False), Factor(just_the_index, _factor, False)
    forward = tiled_product(threads, tile, real, as_rows, of_weights, _set_output, _intercept)
    backward = tiled_product(threads, tile, real, as_columns, of_factors, _set_gradient, _gradient)

    @device
    def sum_gradients(
        table: Table,
        losses: Losses,
        models: Models,
        row_schedule: RowSchedule,
        scratch: Scratch,
        own: tuple[int, int, int, int],
        first: int,
        count: int,
    ) -> None:
        first_model, n_models, part, n_parts = own
        starts = cuda.shared.array(height, np.int64, ALIGNMENT)
        given = cuda.shared.array((2, height), real)  # each row's target and weight
        thread, n_features = thread_index(), len(table.centre)
        n_outputs = models.weights.shape[1] // len(models.all_stats)
        n_columns, n_lanes = n_models * n_outputs, max(threads // n_models, 1)
        weights = models.weights[:, first_model * n_outputs : first_model * n_outputs + n_columns]
        outputs, sums = scratch.outputs[cuda.blockIdx.x], scratch.partials[cuda.blockIdx.x]
        tallies = scratch.tallies[cuda.blockIdx.x]
        operands = table, starts, weights, outputs, sums
        for entry in range(thread, len(sums), threads):
            sums[entry] = zero
        for item in range(thread, n_lanes * n_models, threads):
            for k in range(n_outputs + 2):
                tallies[k, item] = zero
        for top in range(part * height, count, n_parts * height):
            n_rows = min(height, count - top)
            for i in range(thread, n_rows, threads):
                row = unsigned((first + top + i) * row_schedule.stride) % unsigned(len(losses.targets))
                starts[i] = np.int64(row) * n_features
                given[0, i], given[1, i] = (
                    losses.targets[row],
                    losses.weights[row * unsigned(row_schedule.weighted)],
                )
            barrier()
            for column in range(0, n_columns, width):
                forward(operands, 0, n_rows, column, n_columns, 0, n_features)
            barrier()
            # A thread keeps to one model, whose numbers then stay in its registers.
            for item in range(thread, n_lanes * n_models, threads):
                lane, place = item // n_models, item % n_models
                model, stats = first_model + place, models.all_stats[first_model + place]
                gain, threshold, tau = losses.gains[model], losses.thresholds[model], stats[TAU]
                mean_weight, tail_weight = stats[MEAN_WEIGHT], (one - stats[MEAN_WEIGHT]) / stats[TAIL]
                mine, slope_sum, tail_sum, excess_sum = outputs[:, place * n_outputs :], zero, zero, zero
                for i in range(lane, n_rows, n_lanes):
                    slopes, mass = mine[unsigned(i)][:n_outputs], given[1, unsigned(i)]
                    over = rank(losses.kind, slopes, gain * given[0, unsigned(i)], threshold) - tau
                    in_tail = mass if over > zero else zero
                    scale = mass * mean_weight + in_tail * tail_weight
                    slopes[0] *= scale
                    slope_sum += slopes[0]
                    tail_sum += in_tail
                    excess_sum += in_tail * over
                    for k in range(1, n_outputs):
                        slopes[k] *= scale
                        tallies[k, item] += slopes[k]
                tallies[0, item] += slope_sum
                tallies[n_outputs, item] += tail_sum
                tallies[n_outputs + 1, item] += excess_sum
            barrier()
            for feature in range(0, n_features, height):
                for column in range(0, n_columns, width):
                    backward(operands, feature, n_features, column, n_columns, 0, n_rows)
        barrier()
        for entry in range(thread, n_models * (n_outputs + 2), threads):
            place, k, whole = entry % n_models, entry // n_models, zero
            for lane in range(n_lanes):
                whole += tallies[k, lane * n_models + place]
            offset = place * n_outputs + k if k < n_outputs else n_columns + 2 * place + k - n_outputs
            sums[n_features * n_columns + offset] = whole
        barrier()

    return sum_gradients
