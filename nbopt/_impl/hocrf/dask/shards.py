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
    """A partition's likelihood without the penalty. Its weights are those at `places` among the model's."""

    likelihood: Likelihood
    places: Indices
    n_bytes: int

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs, which must be the weights."""
        return self.n_bytes


def sending_weights() -> Any:
    """Silence Dask's advice to scatter large data, since what is scattered is lost with its worker."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})


class ShardedLikelihood:
    """`Likelihood`, summed over shards. An empty partition's shard is ``None``.

    The driver sends each of a few shards only its own weights, and adds up their gradients. With many, it
    would be the bottleneck, so the workers pass the weights on and add up in a tree.
    """

    def __init__(self, shards: Chunks, size: int, c2: float) -> None:
        self.shards, self.size, self.c2 = shards, size, c2
        self.observed = shards.map(partial(_observed, size)).reduce(sum)
        self.places = shards.map(_places).compute() if len(shards) <= FAN_IN else None

    def __call__(self, weights: Floats, gradient: Floats) -> float:
        np.multiply(weights, 2 * self.c2, out=gradient)
        loss = self.c2 * (weights @ weights)
        with sending_weights():
            if self.places is None:
                total = self.shards.map(_evaluate, Chunks.holding([weights])).reduce(sum)
                gradient += total[:-1]
                return float(loss + total[-1])
            tasks = [partial(_evaluate_own, weights[each]) for each in self.places]
            parts = self.shards.map_each(tasks).compute()
        for places, part in zip(self.places, parts, strict=True):
            np.add.at(gradient, places, part[:-1])
        return float(loss + sum(part[-1] for part in parts))


def _observed(size: int, k: int, shard: Shard | None) -> Any:
    return shard and np.bincount(shard.places, shard.likelihood.observed, size)


def _places(k: int, shard: Shard | None) -> Indices:
    return shard.places if shard else np.empty(0, np.int64)


def _evaluate_own(weights: Floats, k: int, shard: Shard | None) -> Floats:
    """Return the gradient in the shard's own weights, with the loss as a last entry."""
    out = np.zeros(len(weights) + 1)
    if shard:
        out[-1] = shard.likelihood(np.require(weights, requirements=["W", "A"]), out[:-1])
    return out


def _evaluate(k: int, shard: Shard | None, weights: Floats) -> Floats:
    """`_evaluate_own`, in all the model's weights."""
    out, places = np.zeros(len(weights) + 1), _places(k, shard)
    out[np.append(places, -1)] = _evaluate_own(weights[places], k, shard)
    return out
