"""A chunked table with its targets and weights, and the passes that come before any solver."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.dask.arrays import read_table, rows_together
from nbopt._core.dask.chunks import Chunks
from nbopt._core.dask.shuffles import in_one_order
from nbopt._core.estimator import check_targets, require_targets
from nbopt._core.progress import Advance
from nbopt._impl.cvar.base import Classification, CVaRModel, Data, distinct_labels
from nbopt._impl.cvar.design import Basis, Design
from nbopt._impl.cvar.whitening import Moments, measure
from nbopt._types import Array, Floats

# A block's vectors stay under 128 kB: Dask's workers pay page faults for each larger one.
_BLOCK_ROWS = 16_000


class Classes(NamedTuple):
    """The labels in order, each with its target, the factor on its rows' weights, and its total weight."""

    labels: Array
    targets: Floats
    factors: Floats
    weights: Floats


class Summary(NamedTuple):
    """Of the rows that have weight."""

    n_rows: int
    weight: float
    least_weight: float
    X: Moments
    y: Moments


class Table:
    """Every pass computes the chunks anew, unless the user has persisted them."""

    def __init__(self, model: CVaRModel, X: Any, y: Any, sample_weight: Any, advance: Advance) -> None:
        require_targets(model, y)
        X, y, sample_weight = in_one_order(X=X, y=y, sample_weight=sample_weight)
        array = read_table(model, X, reset=True)
        self.n_columns, self.advance = array.shape[1], advance
        self.X, self.y, self.weights = rows_together("X", array, {"y": y, "sample_weight": sample_weight})
        self.classes = self._read_classes(model) if isinstance(model, Classification) else None

    def _read_classes(self, model: Classification) -> Classes:
        found = self.y.map(_count_labels, self.weights).reduce(_merge_labels)
        if found is None:
            raise ValueError("X and y are empty")
        labels, totals = found
        targets, weights = model._targets(labels, checks.sample_weights(totals, len(totals)), True, None)
        return Classes(labels, targets, weights / np.where(totals > 0, totals, 1), weights)

    def map(self, function: Callable[..., Any], *others: Chunks, check: bool = False) -> Chunks:
        """Plan a pass that calls ``function(k, data, *other_chunks)``. An empty chunk gives ``None``."""
        self.advance(1)
        return self.X.map(partial(_on_rows, function, self.classes, check), self.y, self.weights, *others)

    def summarise(self, intercept: bool) -> Summary:
        """The first pass, which also checks every value."""
        summary = self.map(partial(_summarise, intercept), check=True).reduce(partial(reduce, _pool))
        if summary is None:
            raise ValueError("X has no rows, or sample_weight is all zero")
        if summary.weight == np.inf:
            raise ValueError("the sum of sample_weight does not fit in a float; rescale it")
        return summary

    def gram(self, weight: float, basis: Basis) -> Floats:
        return self.map(partial(_gram, weight, basis)).reduce(sum)

    def fetch(self, share: float = 1.0) -> Data:
        """Gather the rows, or about this share of each chunk's."""
        return self.map(partial(_own_rows, share)).reduce(_stack)


def blocks(chunk: Data) -> Iterator[tuple[slice, Data]]:
    for first in range(0, len(chunk.y), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        yield rows, Data(*(part[rows] for part in chunk))


def _count_labels(k: int, y: Any, weights: Any) -> tuple[Array, Floats] | None:
    if not len(y):
        return None
    labels, codes = distinct_labels(check_targets(y, len(y)))
    return labels, np.bincount(codes, checks.chunk_weights(weights, len(y))).astype(float)


def _merge_labels(parts: list[tuple[Array, Floats]]) -> tuple[Array, Floats]:
    given, totals = map(np.concatenate, zip(*parts, strict=True))
    labels, codes = distinct_labels(given)
    return labels, np.bincount(codes, totals).astype(float)


def _on_rows(
    function: Callable[..., Any],
    classes: Classes | None,
    check: bool,
    k: int,
    X: Any,
    y: Any,
    weights: Any,
    *others: Any,
) -> Any:
    X = (
        checks.real_array(X, "X", allow_empty=True)
        if check
        else checks.read_only(np.require(X, float, ["C", "A"]))
    )
    if not len(X) and not len(y):
        return None
    y, weights = check_targets(y, len(X)), checks.chunk_weights(weights, len(X))
    if classes is None:
        y = checks.real_array(y, "y")
    else:
        codes = np.searchsorted(classes.labels, y)
        y, weights = classes.targets[codes], weights * classes.factors[codes]
    return function(k, Data(X, y, weights).without_weightless_rows(), *others) if weights.any() else None


def _summarise(intercept: bool, k: int, data: Data) -> Summary:
    X, y, weights = data
    shares = checks.shares(weights)
    moments = measure(X, shares, intercept, True), measure(y[:, None], shares, intercept, False)
    return Summary(len(y), float(weights.sum()), float(weights.min()), *moments)


def _pool(a: Summary, b: Summary) -> Summary:
    if a.weight < b.weight:  # the smaller share is the one that a float holds exactly
        a, b = b, a
    weight, least = a.weight + b.weight, min(a.least_weight, b.least_weight)
    share = b.weight / weight
    return Summary(a.n_rows + b.n_rows, weight, least, a.X.merged(b.X, share), a.y.merged(b.y, share))


def _gram(weight: float, basis: Basis, k: int, data: Data) -> Floats:
    return Design(data.X, basis).gram(data.weights / weight)


def _own_rows(share: float, k: int, data: Data) -> Data:
    return data if share >= 1 else data.sample(max(round(share * len(data.y)), 1))


def _stack(parts: list[Data]) -> Data:
    return Data(*map(np.concatenate, zip(*parts, strict=True)))
