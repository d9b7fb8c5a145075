"""What the two halves of an SGD step share on the device."""

from typing import NamedTuple

from nbopt._compiler.cuda.memory import DeviceArray

# The columns of `Models.all_stats`.
STAT_FIELDS = (
    "tail",
    "mean_weight",
    "steps",
    "tau",
    "mean_excess",
    "max_distance",
    "mean_square_gradient",
    "n_gradients",
)
TAIL, MEAN_WEIGHT, STEPS, TAU, MEAN_EXCESS, MAX_DISTANCE, MEAN_SQUARE_GRADIENT, N_GRADIENTS = range(
    len(STAT_FIELDS)
)


class Models(NamedTuple):
    """Points and means are offsets from each model's start, so that float32 resolves small steps.

    The rows see ``weights = origins + frame @ point``, with a column for each output of each model and the
    intercepts in a last row. `anchors` are the starts, so the penalty is on ``anchors + point``.
    """

    weights: DeviceArray  # (n_columns + 1, n_models * n_outputs)
    origins: DeviceArray  # the same
    frames: DeviceArray  # (n_models, n_columns + 1, size)
    transposed_frames: DeviceArray
    anchors: DeviceArray  # (n_models, n_outputs * size)
    penalties: DeviceArray  # the same, as are the next two
    points: DeviceArray
    means: DeviceArray
    all_stats: DeviceArray  # (n_models, len(CLOCK_FIELDS))


class RowSchedule(NamedTuple):
    """Visit v reads row ``v * stride % n_rows``. A step takes `rows_per_step`, and counts in `batch` rows.

    `horizon` is as in the CPU's `SGDOptions`. Unless `weighted`, one row's weight serves for all.
    """

    stride: int
    rows_per_step: int
    batch: int
    horizon: int
    weighted: int


class Scratch(NamedTuple):
    outputs: DeviceArray  # (n_blocks, rows in a tile, columns): z, and then the weighted slopes
    tallies: DeviceArray  # (n_blocks, n_outputs + 2, threads or models): each thread's sums over rows
    partials: DeviceArray  # (n_blocks, entries): each block's gradients and tallies
    gradients: DeviceArray  # (n_models, entries)
    preconditioned: DeviceArray  # like the points
