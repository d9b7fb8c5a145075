"""Passes in double precision over a dense table on the device, whose columns are centred and scaled."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.geometry import Geometry, count_lanes
from nbopt._compiler.cuda.launch import Kernel, Routine, device, memory_bound, unsigned
from nbopt._compiler.cuda.memory import DeviceArray, download, empty, total, upload
from nbopt._compiler.cuda.product import Factor, just_the_index, tiled_product
from nbopt._types import Floats


class Table(NamedTuple):
    """Flat `values`, seen as ``(row - centre) * scale``."""

    values: DeviceArray
    centre: DeviceArray
    scale: DeviceArray


class Selection(NamedTuple):
    """`size` rows: every `step`-th of `listed`, or for a step of 0 the first ones of the table."""

    listed: DeviceArray
    step: int
    size: int


def every_row(n_rows: int) -> Selection:
    return Selection(upload([0], np.int64), 0, n_rows)


@device
def row_at(rows: Selection, position: int) -> int:
    return rows.listed[unsigned(position * rows.step)] if rows.step else position


@device
def hold_column(operands: Any, j: int) -> tuple[Any, ...]:
    """What `scaled_entry` needs of a column of the table that is the first operand."""
    table = operands[0]
    return table.values[j:], table.centre[unsigned(j)], table.scale[unsigned(j)]


@device
def scaled_entry(column: tuple[Any, ...], row_start: int) -> Any:
    values, centre, scale = column
    return (values[unsigned(row_start)] - centre) * scale


def take_rows(values: DeviceArray, n_columns: int, index: Any) -> DeviceArray:
    out = empty(len(index) * n_columns, values.dtype)
    _take.over(len(out), values, n_columns, upload(index, np.int64), out)
    return out


@Kernel
def _take(size: int, values: DeviceArray, n_columns: int, index: DeviceArray, out: DeviceArray) -> None:
    for entry in range(cuda.grid(1), size, cuda.gridsize(1)):
        out[entry] = values[index[entry // n_columns] * n_columns + entry % n_columns]


def summarise(table: Table, weights: DeviceArray | None) -> tuple[Floats, Floats, Floats]:
    """Each column's weighted sum, weighted sum of squares and largest magnitude. NaN spoils all three."""
    n_columns, weights = len(table.centre), upload([1.0]) if weights is None else weights
    n_lanes = min(-(-4 * geometry.current.lanes // n_columns), len(table.values) // n_columns)
    parts = empty((3, n_lanes, n_columns))
    _summarise.over(n_lanes * n_columns, table, weights, parts)
    sums, squares, largest = download(parts)
    return sums.sum(axis=0), squares.sum(axis=0), largest.max(axis=0)


@Kernel
def _summarise(n_items: int, table: Table, weights: DeviceArray, out: DeviceArray) -> None:
    n_lanes, n_columns = out.shape[1], out.shape[2]
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        lane, j = item // n_columns, item % n_columns
        column, linear, square, largest = hold_column((table,), j), 0.0, 0.0, 0.0
        for row in range(lane, len(table.values) // n_columns, n_lanes):
            value, weight = scaled_entry(column, row * n_columns), weights[min(row, len(weights) - 1)]
            linear += weight * value
            square += weight * value * value
            if abs(value) > largest or value != value:
                largest = abs(value)
        out[0, lane, j], out[1, lane, j], out[2, lane, j] = linear, square, largest


def predict(table: Table, rows: Selection, weights: Floats, out: DeviceArray) -> None:
    """Set ``out[:, rows]``. `weights` has a row for each output, with its intercept last."""
    broad = len(weights) > 1
    _predict(broad).on_blocks(_count_blocks(rows), table, rows, upload(weights), out)


@memory_bound
def _predict(shape: Geometry, broad: bool) -> Routine:
    tile = shape.broad if broad else shape.thin
    height, width = tile.height(shape.threads), tile.width

    @device
    def intercept(operands: Any, position: int, output: int) -> float:
        return _weight(operands, len(operands[0].centre), output)

    @device
    def store(operands: Any, position: int, output: int, value: float) -> None:
        operands[3][unsigned(output), unsigned(row_at(operands[1], position))] = value

    left, right = Factor(hold_column, _at_position, True), Factor(just_the_index, _weight, True)
    product = tiled_product(shape.threads, tile, np.float64, left, right, store, intercept)

    def predict(table: Table, rows: Selection, weights: DeviceArray, out: DeviceArray) -> None:
        for top in range(cuda.blockIdx.x * height, rows.size, cuda.gridDim.x * height):
            for first in range(0, len(weights), width):
                product(
                    (table, rows, weights, out), top, rows.size, first, len(weights), 0, len(table.centre)
                )

    return predict


@device
def _at_position(operands: Any, column: tuple[Any, ...], position: int) -> float:
    return scaled_entry(column, row_at(operands[1], position) * len(operands[0].centre))


@device
def _weight(operands: Any, j: int, output: int) -> float:
    return operands[2][unsigned(output), unsigned(j)]


def combine(table: Table, rows: Selection, factors: DeviceArray) -> Floats:
    """``factors[:, rows] @ table[rows]``, where the table gains a last column of ones."""
    return np.column_stack(
        [_sum_over_rows(table, rows, factors, len(factors), gram=False), _totals(rows, factors)]
    )


def gram(table: Table, rows: Selection, weights: DeviceArray) -> Floats:
    """The Gram matrix of those rows, ones included. `weights` has shape (1, n_rows)."""
    edge = combine(table, rows, weights)
    inner = _sum_over_rows(table, rows, weights, len(table.centre), gram=True)
    return np.block([[inner, edge[:, :-1].T], [edge]])


def _sum_over_rows(table: Table, rows: Selection, factors: DeviceArray, n_outputs: int, gram: bool) -> Floats:
    size, shape, broad = len(table.centre) * n_outputs, geometry.current, gram or n_outputs > 1
    parts = empty((min(_count_blocks(rows), max(2**24 // size, 1)), size))
    n_tiles = -(-n_outputs // (shape.broad if broad else shape.thin).width)
    _combine(broad, gram).on_blocks(len(parts) * n_tiles, table, rows, factors, n_outputs, parts)
    return download(total(parts)).reshape(n_outputs, -1)


@memory_bound
def _combine(shape: Geometry, broad: bool, gram: bool) -> Routine:
    tile = shape.broad if broad else shape.thin
    height, width = tile.height(shape.threads), tile.width

    @device
    def store(operands: Any, j: int, output: int, value: float) -> None:
        operands[3][unsigned(output * len(operands[0].centre) + j)] = value

    right = Factor(hold_column, _weighted_entry, False) if gram else Factor(_hold_row, _weight, True)
    product = tiled_product(
        shape.threads, tile, np.float64, Factor(hold_column, _at_position, False), right, store
    )

    def combine(
        table: Table, rows: Selection, factors: DeviceArray, n_outputs: int, out: DeviceArray
    ) -> None:
        n_tiles, size = cuda.gridDim.x // len(out), len(table.centre)
        part, first = cuda.blockIdx.x // n_tiles, cuda.blockIdx.x % n_tiles * width
        start, stop = part * rows.size // len(out), (part + 1) * rows.size // len(out)
        for top in range(0, size, height):
            product((table, rows, factors, out[part]), top, size, first, n_outputs, start, stop)

    return combine


@device
def _hold_row(operands: Any, position: int) -> int:
    return row_at(operands[1], position)


@device
def _weighted_entry(operands: Any, column: tuple[Any, ...], position: int) -> float:
    return _weight(operands, _hold_row(operands, position), 0) * _at_position(operands, column, position)


def _totals(rows: Selection, factors: DeviceArray) -> Floats:
    parts = empty((len(factors), count_lanes(rows.size)))
    _add_factors.over(parts.size, rows, factors, parts)
    return download(parts).sum(axis=1)


@Kernel
def _add_factors(n_items: int, rows: Selection, factors: DeviceArray, out: DeviceArray) -> None:
    n_lanes = out.shape[1]
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        partial = 0.0
        for position in range(item % n_lanes, rows.size, n_lanes):
            partial += factors[item // n_lanes, row_at(rows, position)]
        out[item // n_lanes, item % n_lanes] = partial


def _count_blocks(rows: Selection) -> int:
    shape = geometry.current
    return min(-(-rows.size // shape.thin.height(shape.threads)), shape.blocks)
