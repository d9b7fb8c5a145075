"""Weights cut into segments, on which every cost and limit is linear."""

from typing import NamedTuple

import numpy as np

from nbopt._impl.cvar.portfolio.limits import Book, Limit, Measure
from nbopt._types import Array, Floats, Indices


class Segments(NamedTuple):
    """A weight is its asset's anchor plus its segments, each of which is between `low` and `high`.

    Filling an asset's segments out of order only overstates a convex measure, so it need not be forbidden.
    `starts` is the weight at which a segment is zero, when they fill in order.
    """

    anchors: Floats
    assets: Indices
    starts: Floats
    low: Floats
    high: Floats
    previous: Floats

    @classmethod
    def of(cls, book: Book) -> "Segments":
        """Cut each weight's range at the previous weight if trades count, and at zero if its size does."""
        measures = [book.costs, *(limit.measure for limit in book.limits)]
        traded = sum(np.asarray(measure.per_trade) for measure in measures) > 0
        sized = any(measure.per_size for measure in measures)
        lower, upper = book.lower, book.upper
        kinks = np.clip(
            [np.where(traded, book.previous, 0), np.where(sized, 0, book.previous * traded)], lower, upper
        )
        first, second = np.sort(kinks, axis=0)
        whole = ~(traded | sized) & (lower < upper)
        low = np.array([np.where(whole, 0, lower - first), 0 * first, np.where(whole, lower - first, 0)])
        high = np.array([0 * first, second - first, upper - second])
        kept = low < high
        return cls(
            first,
            np.nonzero(kept)[1].copy(),
            np.array([first, first, second])[kept],
            low[kept],
            high[kept],
            book.previous,
        )

    def at(self, weights: Floats) -> Floats:
        """The segments of the allowed weights that are nearest to these."""
        return np.clip(weights[self.assets] - self.starts, self.low, self.high)

    def linearise(self, measure: Measure) -> tuple[Floats, float]:
        """Return the measure's slope on each segment, and its value at the anchors."""
        linear, per_trade = (np.broadcast_to(part, self.anchors.shape)[self.assets] for part in measure[:2])
        rising = self.high > 0
        above_previous = np.where(rising & (self.starts >= self.previous[self.assets]), 1, -1)
        above_previous[~rising & (self.starts > self.previous[self.assets])] = 1
        positive = np.where((self.starts > 0) | (rising & (self.starts == 0)), 1, -1)
        slopes = linear + per_trade * above_previous + measure.per_size * positive
        return slopes, measure.at(self.anchors, self.previous)

    def stack(self, limits: list[Limit]) -> tuple[Floats, Floats, Array]:
        """Return the rows and targets of ``rows @ x <= targets``, and which are equalities.

        The largest entry of a row is 1.
        """
        rows, targets, equalities = [], [], []
        for limit in limits:
            slopes, constant = self.linearise(limit.measure)
            size = np.abs(slopes).max(initial=0) or 1.0
            equal = limit.low == limit.high
            for sign, bound in [(1, limit.high), (-1, limit.low)][: 2 - equal]:
                if sign * bound < np.inf:
                    rows.append(sign * slopes / size)
                    targets.append(sign * (bound - constant) / size)
                    equalities.append(equal)
        return np.reshape(rows, (len(rows), len(self.assets))), np.array(targets), np.array(equalities, bool)
