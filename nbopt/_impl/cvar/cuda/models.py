"""Linear models that share a table on the GPU: evaluating them together, and descending together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from nbopt._compiler.cuda.memory import DeviceArray, download, empty, flattened, upload, wait
from nbopt._core.progress import Advance, slices
from nbopt._impl.cvar.cuda import table_kernels as table
from nbopt._impl.cvar.cuda import tail_kernels
from nbopt._impl.cvar.cuda.sgd_kernels import Descent
from nbopt._impl.cvar.cuda.sgd_state import STAT_FIELDS, Models, RowSchedule
from nbopt._impl.cvar.cuda.table import DeviceRows
from nbopt._impl.cvar.design import Basis
from nbopt._impl.cvar.problem import Units
from nbopt._impl.cvar.sgd_stages import first_threshold, whitening_sample
from nbopt._types import Floats

# Float32 serves while it magnifies its rounding less than this, beside a residual of 1.
MOST_MAGNIFICATION = 1e4


class Sample:
    """Rows seen from a basis's centre and scale, with targets over `y_scale` and weights that average 1."""

    def __init__(
        self, X: DeviceRows, targets: Floats, y_scale: float, weights: DeviceArray, even: bool, basis: Basis
    ) -> None:
        self.X, self.y_scale, self.weights, self.even, self.basis = X, y_scale, weights, even, basis
        self.targets, self.table = upload(targets), X.seen_from(basis.centre, basis.scale)
        self.n_rows = len(targets)
        self.rows = table.every_row(self.n_rows)


class Evaluation(NamedTuple):
    """For each model: its objective, the score at its tail's edge, and the sums about that edge."""

    objectives: Floats
    edges: Floats
    sums: tail_kernels.Sums


class DescentState(NamedTuple):
    """A descent's start, point and mean, in coordinates that `axes` turn into the model's own."""

    thetas: Floats
    axes: Floats
    penalty: Floats
    stats: dict[str, float]


def frame_of(basis: Basis) -> Floats:
    """The matrix from a basis's coordinates to weights for the scaled columns and the intercept."""
    matrix = np.eye(len(basis.scale)) if basis.matrix is None else basis.matrix
    return scipy.linalg.block_diag(matrix, basis.bias)


class ModelGroup:
    """Models that differ in their `Units`. `slopes` and `scores` are those of the last evaluation."""

    def __init__(self, sample: Sample, units: Sequence[Units]) -> None:
        self.sample, self.units, self.frames = sample, units, [frame_of(each.basis) for each in units]
        self.tails = np.array([each.tail for each in units])
        self.losses = tail_kernels.Losses(
            units[0].risk.kind,
            sample.targets,
            sample.weights,
            upload([sample.y_scale / each.y_scale for each in units]),
            upload([each.threshold for each in units]),
        )
        self.slopes = empty((len(units) * units[0].risk.n_outputs, sample.n_rows))
        self.scores = empty((len(units), sample.n_rows))

    def evaluate(self, thetas: Sequence[Floats]) -> Evaluation:
        weights = np.vstack([theta @ frame.T for theta, frame in zip(thetas, self.frames, strict=True)])
        table.predict(self.sample.table, self.sample.rows, weights, self.slopes)
        tail_kernels.rank(self.losses, self.slopes, self.scores)
        edges = tail_kernels.quantiles(self.scores, self.sample.weights, self.tails)
        sums = tail_kernels.tail_sums(self.losses, self.scores, edges)
        cvars = sums.edge_loss + sums.loss_excess / self.tails
        objectives = [
            units.tail_mass * cvar + units.mean_weight * mean + np.sum(units.penalty * theta**2) / 2
            for units, theta, cvar, mean in zip(self.units, thetas, cvars, sums.mean_loss, strict=True)
        ]
        return Evaluation(np.array(objectives), edges, sums)

    def fresh_stats(self, evaluation: Evaluation, model: int) -> dict[str, float]:
        edge, units = evaluation.edges[model], self.units[model]
        tau, mean_excess = first_threshold(edge, edge + evaluation.sums.score_excess[model] / units.tail)
        stats = {"tail": units.tail, "mean_weight": units.mean_weight, "tau": tau, "mean_excess": mean_excess}
        return dict.fromkeys(STAT_FIELDS, 0.0) | stats

    def grams_of_worst(self, evaluation: Evaluation) -> list[Floats]:
        sample, edges = self.sample, evaluation.edges
        wider, counts = np.array([whitening_sample(units, sample.n_rows) for units in self.units]).T
        if (wider > self.tails).any():
            edges = tail_kernels.quantiles(self.scores, sample.weights, wider)
        grams = []
        for model, frame in enumerate(self.frames):
            index, _, count = tail_kernels.rows_from(self.scores, model, edges[model])
            step = max(count // int(counts[model]), 1)
            rows = table.Selection(index, step, -(-count // step))
            gram = table.gram(sample.table, rows, sample.weights.reshape(1, sample.n_rows))
            grams.append(frame.T @ gram @ frame / gram[-1, -1])
        return grams

    def descend(
        self,
        starts: Sequence[DescentState],
        row_schedule: RowSchedule,
        first: int,
        n_visits: int,
        advance: Advance,
    ) -> list[DescentState]:
        """Move every model on by the visits from `first`."""
        frames = np.array([frame @ start.axes.T for frame, start in zip(self.frames, starts, strict=True)])
        anchors, points, means = np.array([start.thetas for start in starts]).swapaxes(0, 1)
        real, (n_models, n_outputs, _) = self._precision(frames, points), points.shape
        models = Models(
            weights=upload(np.hstack(frames @ points.swapaxes(1, 2)), real),
            origins=upload(np.hstack(frames @ anchors.swapaxes(1, 2)), real),
            frames=upload(frames, real),
            transposed_frames=upload(frames.swapaxes(1, 2), real),
            anchors=upload(anchors.reshape(n_models, -1), real),
            penalties=upload([np.tile(start.penalty, n_outputs) for start in starts], real),
            points=upload((points - anchors).reshape(n_models, -1), real),
            means=upload((means - anchors).reshape(n_models, -1), real),
            all_stats=upload([[start.stats[name] for name in STAT_FIELDS] for start in starts], real),
        )
        seen = self.sample.X.seen_from(self.sample.basis.centre, self.sample.basis.scale, real)
        losses = tail_kernels.Losses(self.losses.kind, *(flattened(part, real) for part in self.losses[1:]))
        launches = Descent(seen, losses, models, row_schedule)
        for start, stop in slices(n_visits, first=row_schedule.rows_per_step):
            launches.visit(first + start, stop - start)
            wait()
            advance(stop - start)
        points, means = (
            anchors + download(part).reshape(anchors.shape) for part in (models.points, models.means)
        )
        all_stats = [dict(zip(STAT_FIELDS, row, strict=True)) for row in download(models.all_stats).tolist()]
        return [
            start._replace(thetas=np.array(thetas), stats=stats)
            for start, stats, *thetas in zip(starts, all_stats, anchors, points, means, strict=True)
        ]

    def _precision(self, frames: Floats, points: Floats) -> type:
        """Collinear columns, large offsets and nearly perfect fits need float64, whatever X holds."""
        centre, scale = self.sample.basis[:2]
        offset = 1 + np.abs(centre * scale).max()
        size = np.abs(frames).max() + np.linalg.norm(frames @ points.swapaxes(1, 2), axis=1).max()
        in_range = np.abs(np.frexp(scale)[1]).max() < 100
        safe = in_range and offset * size < MOST_MAGNIFICATION
        return np.float32 if safe and self.sample.X.values.dtype == np.float32 else np.float64


def order_of_visits(n_rows: int, seed: int) -> tuple[int, int]:
    """Return a stride and a first visit.

    X is not ours to shuffle. A stride near the golden section of its length, with no factor in common,
    meets every row once in an epoch and spreads each batch evenly, however the rows are sorted.
    """
    generator = np.random.default_rng(seed)
    stride = max(int(n_rows * (math.sqrt(5) - 1) / 2), 1)
    while math.gcd(stride, n_rows) > 1:
        stride += 1
    return stride, int(generator.integers(n_rows))
