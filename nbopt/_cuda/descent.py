"""The descent of `nbopt.kernels._cvar_sgd`, for many linear models at once.

A step has two halves: blocks *visit* tiles of the batch and keep partial sums, and then a block for each
model *updates* it. On a large table each half is a launch, and all models share each read of a row. On
a short batch one block does both for its own model, for many steps in one launch.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from nbopt._cuda import geometry
from nbopt._cuda.geometry import Geometry
from nbopt._cuda.launch import barrier, crowded, device, specialised
from nbopt._cuda.losses import score_and_slopes
from nbopt._cuda.memory import DeviceArray, empty
from nbopt._cuda.product import Factor, Routine, just_the_index, tiled_product, unsigned
from nbopt._cuda.table import Table, hold_column, scaled_entry
from nbopt._cuda.tails import Losses

# The columns of `Models.clocks`.
CLOCK_FIELDS = ("tail", "mean_weight", "steps", "tau", "spread", "reach", "power", "heard")
_TAIL, _MEAN_WEIGHT, _STEPS, _TAU, _SPREAD, _REACH, _POWER, _HEARD = range(len(CLOCK_FIELDS))


class Models(NamedTuple):
    """Points and means are offsets from each model's start, so that float32 resolves small steps.

    The rows see ``weights = origins + frame @ point``, with a column for each output of each model and the
    intercepts in a last row. `anchors` are the starts, about whose origin `penalties` pull.
    """

    weights: DeviceArray  # (n_columns + 1, n_models * n_outputs)
    origins: DeviceArray  # the same
    frames: DeviceArray  # (n_models, n_columns + 1, size)
    transposed_frames: DeviceArray
    anchors: DeviceArray  # (n_models, n_outputs * size)
    penalties: DeviceArray  # the same, as are the next two
    points: DeviceArray
    means: DeviceArray
    clocks: DeviceArray  # (n_models, len(CLOCK_FIELDS))


class Walk(NamedTuple):
    """Visit v reads row ``v * stride % n_rows``. A step takes `rows_per_step`, and counts in `batch` rows.

    `horizon` is as in `nbopt.kernels._cvar_sgd.Plan`. Unless `weighted`, one row's weight serves for all.
    """

    stride: int
    rows_per_step: int
    batch: int
    horizon: int
    weighted: int


class Scratch(NamedTuple):
    outputs: DeviceArray  # (n_blocks, rows in a tile, columns): z, then factors, then each model's tallies
    partials: DeviceArray  # (n_blocks, entries): each block's gradients and tallies
    gradients: DeviceArray  # (n_models, entries)
    pulled: DeviceArray  # like the points


class Descent:
    """The launches for one set of models."""

    def __init__(self, table: Table, losses: Losses, models: Models, walk: Walk) -> None:
        shape, real = geometry.current, models.weights.dtype.type
        (width, n_columns), n_models = models.weights.shape, len(models.clocks)
        n_outputs = n_columns // n_models
        self.resident = walk.rows_per_step <= shape.most_resident_rows
        n_shared = 1 if self.resident else n_models
        broad = n_shared * n_outputs > 1
        height = (shape.broad if broad else shape.thin).height(shape.threads)
        entries = n_shared * (width * n_outputs + 2)
        most_blocks = min(shape.blocks, max(2**25 // entries, 1))
        n_blocks = n_models if self.resident else min(-(-walk.rows_per_step // height), most_blocks)
        scratch = Scratch(
            empty((n_blocks, height, n_shared * (n_outputs + 2)), real),
            empty((n_blocks, entries), real),
            empty((n_models, width * n_outputs + 2), real),
            empty(models.points.shape, real),
        )
        self.n_rows, self.walk, self.state = len(losses.targets), walk, (table, losses, models, walk, scratch)
        kernel = (_resident if self.resident else _visit)(real, broad)
        self._visit = kernel.bound(n_blocks, *self.state, n_integers=2)
        if not self.resident:
            self._update = _update(real).bound(n_models, models, walk, scratch, n_integers=1)

    def visit(self, first: int, n_visits: int) -> None:
        """Take the steps that cover these visits. The last may be short."""
        if self.resident:
            self._visit(first % self.n_rows, n_visits)
            return
        for done in range(0, n_visits, self.walk.rows_per_step):
            count = min(self.walk.rows_per_step, n_visits - done)
            self._visit((first + done) % self.n_rows, count)
            self._update(count)


@crowded
def _visit(shape: Geometry, real: type, broad: bool) -> Routine:
    visit_rows = _visitor(shape, real, broad)

    def visit(
        table: Table, losses: Losses, models: Models, walk: Walk, scratch: Scratch, first: int, count: int
    ) -> None:
        own = 0, len(models.clocks), cuda.blockIdx.x, cuda.gridDim.x
        visit_rows(table, losses, models, walk, scratch, own, first, count)

    return visit


@specialised
def _update(shape: Geometry, real: type) -> Routine:
    update_model = _updater(shape, real)

    def update(models: Models, walk: Walk, scratch: Scratch, count: int) -> None:
        update_model(models, walk, scratch, scratch.partials, cuda.blockIdx.x, len(models.clocks), count)

    return update


@specialised
def _resident(shape: Geometry, real: type, broad: bool) -> Routine:
    visit_rows, update_model = _visitor(shape, real, broad), _updater(shape, real)

    def resident(
        table: Table, losses: Losses, models: Models, walk: Walk, scratch: Scratch, first: int, n_visits: int
    ) -> None:
        model = cuda.blockIdx.x
        for done in range(0, n_visits, walk.rows_per_step):
            count, position = min(walk.rows_per_step, n_visits - done), (first + done) % len(losses.targets)
            visit_rows(table, losses, models, walk, scratch, (model, 1, 0, 1), position, count)
            update_model(models, walk, scratch, scratch.partials[model : model + 1], 0, 1, count)

    return resident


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
def _set_output(operands: Any, i: int, column: int, value: Any) -> None:
    operands[3][unsigned(i), unsigned(column)] = value + _weight(operands, column, len(operands[0].centre))


@device
def _add_gradient(operands: Any, j: int, column: int, value: Any) -> None:
    operands[4][unsigned(j * operands[2].shape[1] + column)] += value


def _visitor(shape: Geometry, real: type, broad: bool) -> Routine:
    threads, tile = shape.threads, shape.broad if broad else shape.thin
    height, width, zero, one = tile.height(threads), tile.width, real(0), real(1)
    rank = score_and_slopes(real)

    as_rows, as_columns = Factor(hold_column, _entry, True), Factor(hold_column, _entry, False)
    forward = tiled_product(threads, tile, real, as_rows, Factor(just_the_index, _weight, False), _set_output)
    backward = tiled_product(
        threads, tile, real, as_columns, Factor(just_the_index, _factor, False), _add_gradient
    )

    @device
    def visit_rows(
        table: Table,
        losses: Losses,
        models: Models,
        walk: Walk,
        scratch: Scratch,
        own: tuple[int, int, int, int],
        first: int,
        count: int,
    ) -> None:
        """Fill this block's partial sums. `own`: its first model, how many, its part and how many."""
        first_model, n_models, part, n_parts = own
        rows, thread = cuda.shared.array((2, height), np.int64), cuda.threadIdx.x  # the row, and its start
        n_outputs, n_features = models.weights.shape[1] // len(models.clocks), len(table.centre)
        n_columns = n_models * n_outputs
        weights = models.weights[:, first_model * n_outputs : first_model * n_outputs + n_columns]
        outputs, sums = scratch.outputs[cuda.blockIdx.x], scratch.partials[cuda.blockIdx.x]
        operands = table, rows[1], weights, outputs, sums
        for entry in range(thread, len(sums), threads):
            sums[entry] = zero
        for top in range(part * height, count, n_parts * height):
            n_rows = min(height, count - top)
            for i in range(thread, n_rows, threads):
                rows[0, i] = row = (first + top + i) * walk.stride % len(losses.targets)
                rows[1, i] = row * n_features
            barrier()
            for column in range(0, n_columns, width):
                forward(operands, 0, n_rows, column, n_columns, 0, n_features)
            barrier()
            for item in range(thread, n_rows * n_models, threads):
                i, place = item // n_models, item % n_models
                model, slopes = first_model + place, outputs[i, place * n_outputs : (place + 1) * n_outputs]
                clock, target = models.clocks[model], losses.gains[model] * losses.targets[rows[0, i]]
                over = rank(losses.kind, slopes, target, losses.thresholds[model]) - clock[_TAU]
                mass = losses.weights[rows[0, i] * walk.weighted]
                in_tail = mass if over > zero else zero
                scale = mass * clock[_MEAN_WEIGHT] + in_tail * (one - clock[_MEAN_WEIGHT]) / clock[_TAIL]
                for k in range(n_outputs):
                    slopes[k] *= scale
                outputs[i, n_columns + 2 * place], outputs[i, n_columns + 2 * place + 1] = (
                    in_tail,
                    in_tail * over,
                )
            barrier()
            for feature in range(0, n_features, height):
                for column in range(0, n_columns, width):
                    backward(operands, feature, n_features, column, n_columns, 0, n_rows)
            for column in range(thread, outputs.shape[1], threads):  # the intercepts, and the tallies
                partial = zero
                for i in range(n_rows):
                    partial += outputs[unsigned(i), unsigned(column)]
                sums[n_features * n_columns + column] += partial
            barrier()

    return visit_rows


def _updater(shape: Geometry, real: type) -> Routine:
    threads, zero, one, three, slow = shape.threads, real(0), real(1), real(3), real(0.01)

    @device
    def block_sum(value: Any) -> Any:
        values, whole = cuda.shared.array(threads, real), zero
        values[cuda.threadIdx.x] = value
        barrier()
        for thread in range(threads):
            whole += values[thread]
        barrier()
        return whole

    @device
    def column_product(matrix: DeviceArray, column: int, vector: DeviceArray, start: int) -> Any:
        partial = zero
        for j in range(len(matrix)):
            partial += matrix[unsigned(j), unsigned(column)] * vector[unsigned(start + j)]
        return partial

    @device
    def update_model(
        models: Models,
        walk: Walk,
        scratch: Scratch,
        partials: DeviceArray,
        place: int,
        n_models: int,
        count: int,
    ) -> None:
        """Step this block's model, which has the `place` among `n_models` in `partials`."""
        model, thread = cuda.blockIdx.x, cuda.threadIdx.x
        clock, gradient, pulled = models.clocks[model], scratch.gradients[model], scratch.pulled[model]
        point, mean, (width, size) = models.points[model], models.means[model], models.frames[model].shape
        n_outputs = len(point) // size
        n_weights = n_outputs * width
        for entry in range(thread, n_weights + 2, threads):
            source = (entry % width * n_models + place) * n_outputs + entry // width
            if entry >= n_weights:
                source = n_weights * n_models + 2 * place + entry - n_weights
            partial = zero
            for block in range(len(partials)):
                partial += partials[unsigned(block), unsigned(source)]
            gradient[entry] = partial / real(walk.batch)
        barrier()
        square = zero
        for entry in range(thread, len(point), threads):
            pulled[entry] = column_product(
                models.frames[model], entry % size, gradient, entry // size * width
            )
            square += pulled[entry] * pulled[entry]
        square, part = block_sum(square), real(count) / real(walk.batch)
        steps, heard = clock[_STEPS] + part, clock[_HEARD] + part
        fade = one - (steps - one) / real(walk.horizon) if walk.horizon else one
        power = clock[_POWER] + (square - part * clock[_POWER]) / heard
        rate = clock[_REACH] * fade / real(math.sqrt(power * steps)) if power > zero else zero
        lag, moved = real(8 if walk.horizon else 2), zero
        for entry in range(thread, len(point), threads):
            pull = part * models.penalties[model, entry]
            point[entry] -= rate * (pulled[entry] + pull * models.anchors[model, entry])
            point[entry] /= one + rate * pull
            mean[entry] += (lag + one) * part / (steps + lag) * (point[entry] - mean[entry])
            moved += point[entry] * point[entry]
        moved = block_sum(moved)  # after which all have read the clock, and written the point
        if thread == 0:
            above, excess = gradient[n_weights], gradient[n_weights + 1]
            surplus = min(above / clock[_TAIL] - part, three * max(part, one))
            clock[_TAU] += clock[_SPREAD] * fade * surplus / real(math.sqrt(steps))
            if above > zero and not walk.horizon:
                clock[_SPREAD] += slow * (excess / above - clock[_SPREAD])
            clock[_STEPS], clock[_HEARD], clock[_POWER] = steps, heard, power
            clock[_REACH] = max(clock[_REACH], real(math.sqrt(moved)))
        for entry in range(thread, n_weights, threads):
            j, output = entry % width, entry // width
            shift = column_product(models.transposed_frames[model], j, point, output * size)
            models.weights[j, model * n_outputs + output] = (
                models.origins[j, model * n_outputs + output] + shift
            )
        barrier()

    return update_model
