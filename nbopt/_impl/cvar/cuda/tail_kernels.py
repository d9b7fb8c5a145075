"""The exact weighted tails of many models' losses, without leaving the device.

Rows are ranked by the scores of `loss_kernels`, a row of `scores` for each model. Row `weights`
average 1.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda

from nbopt._compiler.cuda.geometry import count_lanes
from nbopt._compiler.cuda.launch import Kernel, device
from nbopt._compiler.cuda.memory import DeviceArray, download, empty, upload
from nbopt._impl.cvar.cuda.loss_kernels import loss_at, score_and_slopes
from nbopt._impl.cvar.cuda.table_kernels import Selection
from nbopt._types import Floats

_BINS = 256
_COPIES = 8  # of each histogram, so that neighbouring threads seldom wait for one bin
_MAGNITUDE = 2**63 - 1
_rank = score_and_slopes(np.float64)


class Losses(NamedTuple):
    """Model m sees ``gains[m] * targets``."""

    kind: int
    targets: DeviceArray
    weights: DeviceArray
    gains: DeviceArray
    thresholds: DeviceArray


def rank(losses: Losses, z: DeviceArray, scores: DeviceArray) -> None:
    """Fill `scores`, and turn the outputs `z`, model after model, into the losses' slopes."""
    _score.over(scores.size, losses, z, scores)


@Kernel
def _score(size: int, losses: Losses, z: DeviceArray, scores: DeviceArray) -> None:
    n_rows, n_outputs = scores.shape[1], len(z) // len(scores)
    for item in range(cuda.grid(1), size, cuda.gridsize(1)):
        model, row = item // n_rows, item % n_rows
        own, target = z[model * n_outputs : (model + 1) * n_outputs, row], losses.targets[row]
        score = _rank(losses.kind, own, losses.gains[model] * target, losses.thresholds[model])
        scores[model, row] = score if score != 0 else 0.0  # -0.0 has other bits


def quantiles(scores: DeviceArray, weights: DeviceArray, tails: Floats) -> Floats:
    """For each model, the least score with at most its tail above it: a radix selection on the bits.

    Weights are counted in integers, whose atomic sums do not depend on the order.
    """
    (n_models, n_rows), n_lanes = scores.shape, count_lanes(scores.shape[1])
    unit = 2.0 ** (61 - n_rows.bit_length())
    remaining = (tails * (1 + 1e-13) * n_rows * unit).astype(np.int64)
    bits, each, keys = scores.view(np.int64), np.arange(n_models), np.full(n_models, -_BINS // 2)
    for shift in range(56, -1, -8):
        counts = upload(np.zeros((n_models, _COPIES, _BINS), np.int64))
        _count_digits.over(n_models * n_lanes, bits, weights, unit, shift, upload(keys), counts)
        masses = download(counts).sum(axis=1)
        above = masses.sum(axis=1, keepdims=True) - masses.cumsum(axis=1)
        digits = np.argmax((masses > 0) & (above <= remaining[:, None]), axis=1)
        remaining -= above[each, digits]
        keys = (keys + digits) * (_BINS if shift else 1)
    return (keys ^ (keys >> 63 & _MAGNITUDE)).view(np.float64)


@Kernel
def _count_digits(
    n_items: int,
    bits: DeviceArray,
    weights: DeviceArray,
    unit: float,
    shift: int,
    lowest: DeviceArray,
    out: DeviceArray,
) -> None:
    n_lanes = n_items // len(bits)
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        model, lane = item // n_lanes, item % n_lanes
        held, mass = 0, 0  # a run of equal digits makes one addition
        for row in range(lane, len(weights), n_lanes):
            key = (bits[model, row] ^ (bits[model, row] >> 63 & _MAGNITUDE)) >> shift
            if lowest[model] <= key <= lowest[model] + (_BINS - 1):
                if key - lowest[model] != held:
                    _deposit(out, model, lane, held, mass)
                    held, mass = key - lowest[model], 0
                mass += max(int(weights[row] * unit), 1)
        _deposit(out, model, lane, held, mass)


@device
def _deposit(counts: DeviceArray, model: int, lane: int, digit: int, mass: int) -> None:
    if mass:
        cuda.atomic.add(counts, (model, lane % _COPIES, digit), mass)


class Sums(NamedTuple):
    """Means over all rows, for each model, of what the rows above or at its quantile hold."""

    above: Floats
    tied: Floats
    score_excess: Floats
    loss_excess: Floats
    edge_loss: Floats
    mean_loss: Floats


def tail_sums(losses: Losses, scores: DeviceArray, edges: Floats) -> Sums:
    parts = empty((len(Sums._fields), len(scores), count_lanes(scores.shape[1])))
    _add_tails.over(parts.shape[1] * parts.shape[2], losses, scores, upload(edges), parts)
    return Sums(*download(parts).sum(axis=2) / scores.shape[1])


@Kernel
def _add_tails(
    n_items: int, losses: Losses, scores: DeviceArray, edges: DeviceArray, out: DeviceArray
) -> None:
    n_lanes = out.shape[2]
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        model, lane = item // n_lanes, item % n_lanes
        edge, threshold = edges[model], losses.thresholds[model]
        edge_loss = loss_at(losses.kind, edge, threshold)
        above = tied = score_excess = loss_excess = mass = mean = 0.0
        for row in range(lane, scores.shape[1], n_lanes):
            score, weight = scores[model, row], losses.weights[row]
            loss = loss_at(losses.kind, score, threshold)
            mass += weight
            mean += weight * loss
            if score > edge:
                above += weight
                score_excess += weight * (score - edge)
                loss_excess += weight * (loss - edge_loss)
            elif score == edge:
                tied += weight
        for field, value in enumerate((above, tied, score_excess, loss_excess, mass * edge_loss, mean)):
            out[field, model, lane] = value


def rows_from(scores: DeviceArray, model: int, edge: float) -> Selection:
    """Select the rows on which a model scores at least `edge`."""
    n_lanes = count_lanes(scores.shape[1])
    places = upload(np.zeros(n_lanes, np.int64))
    _list_rows.over(n_lanes, scores, model, edge, places, False, empty(1, np.int64))
    counts = download(places)
    index = empty(int(counts.sum()), np.int64)
    _list_rows.over(n_lanes, scores, model, edge, upload(counts.cumsum() - counts), True, index)
    return Selection(index, 1, len(index))


@Kernel
def _list_rows(
    n_lanes: int,
    scores: DeviceArray,
    model: int,
    edge: float,
    places: DeviceArray,
    write: bool,
    out: DeviceArray,
) -> None:
    for lane in range(cuda.grid(1), n_lanes, cuda.gridsize(1)):
        place = places[lane]
        for row in range(lane, scores.shape[1], n_lanes):
            if scores[model, row] >= edge:
                if write:
                    out[place] = row
                place += 1
        places[lane] = place
