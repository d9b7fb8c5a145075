"""The likelihood of a Dask bag, as a sum over shards that stay on their workers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np

from nbopt._core.dask.chunks import FAN_IN, Chunks
from nbopt._impl.crf.training import Likelihood
from nbopt._types import Floats, Indices


@dataclass
class Shard:
    """A partition's likelihood without the penalty. It uses the model's weights at `weight_indices`."""

    likelihood: Likelihood
    weight_indices: Indices
    n_bytes: int

    def __sizeof__(self) -> int:
        """Report the true size, so that Dask moves the weights to the shard and never the shard."""
        return self.n_bytes


def sending_weights() -> Any:
    """Silence Dask's advice to scatter large data, since what is scattered is lost with its worker."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})


class ShardedLikelihood:
    """`Likelihood`, summed over shards. An empty partition's shard is ``None``.

    With few shards, the driver sends each one only the weights that it uses, and adds up the gradients. With
    many, the driver would be the bottleneck, so the workers share all the weights and add up the gradients by
    a tree reduction.
    """

    def __init__(self, shards: Chunks, size: int, c2: float) -> None:
        self.shards, self.size, self.c2 = shards, size, c2
        self.observed = shards.map(partial(_observed, size)).reduce(sum)
        self.weight_indices = shards.map(_weight_indices).compute() if len(shards) <= FAN_IN else None

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        np.multiply(weights, 2 * self.c2, out=gradient)
        loss = self.c2 * (weights @ weights)
        with sending_weights():
            if self.weight_indices is None:
                total = self.shards.map(_evaluate, Chunks.holding([weights])).reduce(sum)
                gradient += total[:-1]
                return float(loss + total[-1])
            tasks = [partial(_evaluate_local, weights[each]) for each in self.weight_indices]
            parts = self.shards.map_each(tasks).compute()
        for weight_indices, part in zip(self.weight_indices, parts, strict=True):
            np.add.at(gradient, weight_indices, part[:-1])
        return float(loss + sum(part[-1] for part in parts))


def _observed(size: int, k: int, shard: Shard | None) -> Any:
    return shard and np.bincount(shard.weight_indices, shard.likelihood.observed, size)


def _weight_indices(k: int, shard: Shard | None) -> Indices:
    return shard.weight_indices if shard else np.empty(0, np.int64)


def _evaluate_local(weights: Floats, k: int, shard: Shard | None) -> Floats:
    """Return the gradient in the shard's own weights, with the loss as a last entry."""
    out = np.zeros(len(weights) + 1)
    if shard:
        out[-1] = shard.likelihood(np.require(weights, requirements=["W", "A"]), out[:-1])
    return out


def _evaluate(k: int, shard: Shard | None, weights: Floats) -> Floats:
    """Return `_evaluate_local`, scattered into a vector over all the model's weights."""
    out, weight_indices = np.zeros(len(weights) + 1), _weight_indices(k, shard)
    out[np.append(weight_indices, -1)] = _evaluate_local(weights[weight_indices], k, shard)
    return out
