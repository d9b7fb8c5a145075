"""The descent of `nbopt._impl.cvar.sgd_kernels`, for many linear models at once.

A step has two halves: blocks *visit* tiles of the batch and keep partial sums, and then a block for each
model *updates* it. On a large table each half is a launch, and all models share each read of a row. On
a short batch one block does both for its own model, for many steps in one launch.
"""

from numba import cuda

from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.geometry import Geometry
from nbopt._compiler.cuda.launch import Routine, in_large_blocks, memory_bound, specialised
from nbopt._compiler.cuda.memory import empty
from nbopt._impl.cvar.cuda.sgd_gradients import RegisterTile, gradient_sums
from nbopt._impl.cvar.cuda.sgd_state import Models, RowSchedule, Scratch
from nbopt._impl.cvar.cuda.sgd_update import updater
from nbopt._impl.cvar.cuda.table_kernels import Table
from nbopt._impl.cvar.cuda.tail_kernels import Losses


class Descent:
    """The launches for one set of models."""

    def __init__(self, table: Table, losses: Losses, models: Models, row_schedule: RowSchedule) -> None:
        shape, real = geometry.current, models.weights.dtype.type
        (width, n_columns), n_models = models.weights.shape, len(models.all_stats)
        n_outputs = n_columns // n_models
        self.resident = row_schedule.rows_per_step <= shape.most_resident_rows
        n_shared = 1 if self.resident else n_models
        tile = RegisterTile.for_table(shape, real, width - 1) if n_shared * n_outputs == 1 else None
        height = (tile or shape.broad).height(shape.threads)
        entries = n_shared * (width * n_outputs + 2)
        most_blocks = min(shape.blocks, max(2**25 // entries, 1))
        n_blocks = n_models if self.resident else min(-(-row_schedule.rows_per_step // height), most_blocks)
        scratch = Scratch(
            empty((n_blocks, height, n_shared * n_outputs), real),
            empty((n_blocks, n_outputs + 2, max(shape.threads, n_shared)), real),
            empty((n_blocks, entries), real),
            empty((n_models, width * n_outputs + 2), real),
            empty(models.points.shape, real),
        )
        self.n_rows, self.row_schedule, self.state = (
            len(losses.targets),
            row_schedule,
            (table, losses, models, row_schedule, scratch),
        )
        kernel = (_resident if self.resident else _visit)(real, tile)
        self._visit = kernel.bound(n_blocks, *self.state, n_integers=2)
        if not self.resident:
            self._update = _update(real).bound(n_models, models, row_schedule, scratch, n_integers=1)

    def visit(self, first: int, n_visits: int) -> None:
        """Take the steps that cover these visits. The last may be short."""
        if self.resident:
            self._visit(first % self.n_rows, n_visits)
            return
        for done in range(0, n_visits, self.row_schedule.rows_per_step):
            count = min(self.row_schedule.rows_per_step, n_visits - done)
            self._visit((first + done) % self.n_rows, count)
            self._update(count)


@memory_bound
def _visit(shape: Geometry, real: type, tile: RegisterTile | None) -> Routine:
    sum_gradients = gradient_sums(shape, real, tile)

    def visit(
        table: Table,
        losses: Losses,
        models: Models,
        row_schedule: RowSchedule,
        scratch: Scratch,
        first: int,
        count: int,
    ) -> None:
        own = 0, len(models.all_stats), cuda.blockIdx.x, cuda.gridDim.x
        sum_gradients(table, losses, models, row_schedule, scratch, own, first, count)

    return visit


@in_large_blocks
def _update(shape: Geometry, real: type) -> Routine:
    update_model = updater(shape.most_threads, real)

    def update(models: Models, row_schedule: RowSchedule, scratch: Scratch, count: int) -> None:
        update_model(
            models, row_schedule, scratch, scratch.partials, cuda.blockIdx.x, len(models.all_stats), count
        )

    return update


@specialised
def _resident(shape: Geometry, real: type, tile: RegisterTile | None) -> Routine:
    sum_gradients, update_model = gradient_sums(shape, real, tile), updater(shape.threads, real)

    def resident(
        table: Table,
        losses: Losses,
        models: Models,
        row_schedule: RowSchedule,
        scratch: Scratch,
        first: int,
        n_visits: int,
    ) -> None:
        model = cuda.blockIdx.x
        for done in range(0, n_visits, row_schedule.rows_per_step):
            count, position = (
                min(row_schedule.rows_per_step, n_visits - done),
                (first + done) % len(losses.targets),
            )
            sum_gradients(table, losses, models, row_schedule, scratch, (model, 1, 0, 1), position, count)
            update_model(models, row_schedule, scratch, scratch.partials[model : model + 1], 0, 1, count)

    return resident
