"""The second half of an SGD step: a block adds up one model's partial gradients, and moves it."""

import math
from typing import Any

from numba import cuda

from nbopt._compiler.cuda.launch import Routine, barrier, device, thread_index, unsigned
from nbopt._compiler.cuda.memory import DeviceArray
from nbopt._impl.cvar.cuda.sgd_state import (
    MAX_DISTANCE,
    MEAN_EXCESS,
    MEAN_SQUARE_GRADIENT,
    N_GRADIENTS,
    STEPS,
    TAIL,
    TAU,
    Models,
    RowSchedule,
    Scratch,
)

_LOADS_IN_FLIGHT = 8


def _block_sums(threads: int, real: type, locate: Routine, term: Routine, store: Routine) -> Routine:
    """Return a routine that computes ``sum(term(operands, locate(operands, i), k) for k in range(length))``.

    Each sum goes to ``store(operands, i, total)``. Where the sums are fewer than the threads, several
    threads share each, through the shared array `parts`. The routine ends with a barrier.
    """
    zero = real(0)

    @device
    def sums(operands: Any, n_sums: int, length: int, parts: DeviceArray) -> None:
        loaded = cuda.local.array(_LOADS_IN_FLIGHT, real)
        n_lanes = max(min(threads // n_sums, length // _LOADS_IN_FLIGHT), 1)
        for item in range(thread_index(), n_lanes * n_sums, threads):
            place, partial = locate(operands, item % n_sums), zero
            for k in range(item // n_sums, length, n_lanes * _LOADS_IN_FLIGHT):
                for n in range(_LOADS_IN_FLIGHT):
                    loaded[n] = term(operands, place, min(k + n * n_lanes, length - 1))
                for n in range(_LOADS_IN_FLIGHT):
                    partial += loaded[n] if k + n * n_lanes < length else zero
            if n_lanes == 1:
                store(operands, item, partial)
            else:
                parts[item] = partial
        if n_lanes > 1:
            barrier()
            if thread_index() < n_sums:
                partial = zero
                for lane in range(n_lanes):
                    partial += parts[unsigned(lane * n_sums + thread_index())]
                store(operands, thread_index(), partial)
        barrier()

    return sums


# The gradient's operands: the partial sums, the output, the batch, the weights' shape, the model's place.
@device
def _partial_column(operands: Any, entry: int) -> int:
    width, n_outputs, place, n_models = operands[3:]
    if entry >= width * n_outputs:
        return width * n_outputs * (n_models - 1) + 2 * place + entry
    return (entry % width * n_models + place) * n_outputs + entry // width


@device
def _partial(operands: Any, column: int, block: int) -> Any:
    return operands[0][unsigned(block), unsigned(column)]


@device
def _set_gradient(operands: Any, entry: int, total: Any) -> None:
    operands[1][entry] = total / operands[2]


# A product's operands: a matrix, a flat vector for each output, and what its store needs.
@device
def _column_and_vector(operands: Any, entry: int) -> tuple[int, int]:
    length, n_columns = operands[0].shape
    return entry % n_columns, entry // n_columns * length


@device
def _product_term(operands: Any, place: tuple[int, int], k: int) -> Any:
    return operands[0][unsigned(k), unsigned(place[0])] * operands[1][unsigned(place[1] + k)]


@device
def _set_entry(operands: Any, entry: int, total: Any) -> None:
    operands[2][entry] = total


@device
def _set_weight(operands: Any, entry: int, shift: Any) -> None:
    weights, origins, first_column = operands[2:]
    j, column = entry % len(weights), first_column + entry // len(weights)
    weights[j, column] = origins[j, column] + shift


def updater(threads: int, real: type) -> Routine:
    zero, one, three, slow, n_lanes = real(0), real(1), real(3), real(0.01), math.isqrt(threads)
    n_values = threads + n_lanes
    add_partials = _block_sums(threads, real, _partial_column, _partial, _set_gradient)
    precondition_gradient = _block_sums(threads, real, _column_and_vector, _product_term, _set_entry)
    map_to_weights = _block_sums(threads, real, _column_and_vector, _product_term, _set_weight)

    @device
    def squared_norm(vector: DeviceArray, values: DeviceArray) -> Any:
        """Each thread may have just written the entries that it reads here."""
        partial = whole = zero
        for entry in range(thread_index(), len(vector), threads):
            partial += vector[entry] * vector[entry]
        values[thread_index()] = partial
        barrier()
        if thread_index() < n_lanes:
            partial = zero
            for other in range(thread_index(), min(len(vector), threads), n_lanes):
                partial += values[other]
            values[threads + thread_index()] = partial
        barrier()
        for lane in range(n_lanes):
            whole += values[threads + lane]
        return whole

    @device
    def update_model(
        models: Models,
        row_schedule: RowSchedule,
        scratch: Scratch,
        partials: DeviceArray,
        place: int,
        n_models: int,
        count: int,
    ) -> None:
        """Step this block's model, which has the `place` among `n_models` in `partials`."""
        model, thread, shared = cuda.blockIdx.x, thread_index(), cuda.shared.array(n_values, real)
        stats, gradient, preconditioned = (
            models.all_stats[model],
            scratch.gradients[model],
            scratch.preconditioned[model],
        )
        point, mean, (width, size) = models.points[model], models.means[model], models.frames[model].shape
        n_outputs = len(point) // size
        n_weights = n_outputs * width
        layout = width, n_outputs, place, n_models
        add_partials(
            (partials, gradient, real(row_schedule.batch), *layout), n_weights + 2, len(partials), shared
        )
        precondition_gradient((models.frames[model], gradient, preconditioned), len(point), width, shared)
        square, part = squared_norm(preconditioned, shared), real(count) / real(row_schedule.batch)
        steps, n_gradients = stats[STEPS] + part, stats[N_GRADIENTS] + part
        decay = one - (steps - one) / real(row_schedule.horizon) if row_schedule.horizon else one
        mean_square_gradient = (
            stats[MEAN_SQUARE_GRADIENT] + (square - part * stats[MEAN_SQUARE_GRADIENT]) / n_gradients
        )
        rate = (
            stats[MAX_DISTANCE] * decay / real(math.sqrt(mean_square_gradient * steps))
            if mean_square_gradient > zero
            else zero
        )
        averaging_lag = real(8 if row_schedule.horizon else 2)
        for entry in range(thread, len(point), threads):
            shrinkage = part * models.penalties[model, entry]
            point[entry] -= rate * (preconditioned[entry] + shrinkage * models.anchors[model, entry])
            point[entry] /= one + rate * shrinkage
            mean[entry] += (
                (averaging_lag + one) * part / (steps + averaging_lag) * (point[entry] - mean[entry])
            )
        moved = squared_norm(point, shared)  # after which all have read the statistics, and written the point
        if thread == 0:
            above, excess = gradient[n_weights], gradient[n_weights + 1]
            tail_imbalance = min(above / stats[TAIL] - part, three * max(part, one))
            stats[TAU] += stats[MEAN_EXCESS] * decay * tail_imbalance / real(math.sqrt(steps))
            if above > zero and not row_schedule.horizon:
                stats[MEAN_EXCESS] += slow * (excess / above - stats[MEAN_EXCESS])
            stats[STEPS], stats[N_GRADIENTS], stats[MEAN_SQUARE_GRADIENT] = (
                steps,
                n_gradients,
                mean_square_gradient,
            )
            stats[MAX_DISTANCE] = max(stats[MAX_DISTANCE], real(math.sqrt(moved)))
        operands = models.transposed_frames[model], point, models.weights, models.origins, model * n_outputs
        map_to_weights(operands, n_weights, size, shared)

    return update_model
