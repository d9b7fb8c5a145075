"""Training on a Dask bag. Each partition is encoded once, and stays on its worker as a likelihood."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from scipy import sparse

from nbopt._core.dask.chunks import Chunks, persist
from nbopt._core.dask.shuffles import in_one_order
from nbopt._core.errors import InfeasibleError
from nbopt._core.lazy import is_bag
from nbopt._impl.crf.base import SequenceModel
from nbopt._impl.crf.graph import Graph
from nbopt._impl.crf.inputs import (
    Encoded,
    as_list,
    encode_positions,
    encode_tables,
    holds_tables,
    read_sequences,
)
from nbopt._impl.crf.labels import Labels, count_windows, in_order, read_labels, require_unbroken
from nbopt._impl.crf.linear import Layer, Tally, TrainedLayer
from nbopt._impl.crf.patterns import Windows
from nbopt._impl.crf.settings import Settings
from nbopt._impl.crf.training import Likelihood
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.vocabulary_kernels import Names
from nbopt._impl.hocrf.dask.shards import Shard, ShardedLikelihood, sending_weights
from nbopt._types import Indices

# Takes the classes, and returns the forbidden strings and first labels.
ChooseStructure = Callable[[list[Any], Windows, Settings], tuple[list[Any], list[Any]]]


class Features(NamedTuple):
    """A partition's rows. Their columns are its own `names`, or ``None`` for tables."""

    encoded: Encoded
    offsets: Indices
    names: Names | None


class Outline(NamedTuple):
    """What the driver learns of a partition's features."""

    n_sequences: int
    n_positions: int
    n_columns: int
    names: Names | None


def fit(model: SequenceModel, X: Any, y: Any, settings: Settings, choose_structure: ChooseStructure) -> None:
    vocabulary = Vocabulary()
    features, labels, outlines = _read(*in_one_order(X=X, y=y))
    columns, n_columns = _number_attributes(outlines, vocabulary)
    classes = labels.map(_classes).reduce(_merge_classes)
    if not classes:
        raise ValueError("y has no known label")
    forbidden = choose_structure(
        classes, lambda order: labels.map(partial(_windows, order)).reduce(_merge_windows), settings
    )
    graph = model._graph()
    tallies = features.map(partial(_tally, graph, settings.min_freq, n_columns), labels, columns)
    tally = tallies.reduce(Tally.total)
    pairs = tally.pairs(settings.min_freq, settings.all_possible_states)
    firsts = np.cumsum([0, *(outline.n_sequences for outline in outlines)]).tolist()
    build = partial(_shard, graph, forbidden, firsts)
    with sending_weights():
        [shards] = persist(features.map(build, labels, columns, Chunks.holding([pairs])))
    del features  # the workers may forget it
    likelihood = ShardedLikelihood(shards, pairs.nnz + graph.n_weights, settings.c2)
    found = model._minimize(likelihood, graph, [tally.inverse_curvatures(pairs)], settings)
    named = any(outline.names is not None for outline in outlines if outline.n_positions)
    weights = Layer(pairs).matrix(found.x[: pairs.nnz])
    model._keep(found, [weights], named, graph, [vocabulary], settings)


def _read(X: Any, y: Any) -> tuple[Chunks, Chunks, list[Outline]]:
    """Encode each partition on its own, and give it its labels. A source that X and y share is read once."""
    features = Chunks.of(X).map(_encode)
    if is_bag(y):
        features, lists = persist(features, Chunks.of(y).map(_listed))
        counts = lists.map(_count).compute()
    else:
        y = as_list(y, "y", "label lists")
        [features], counts = persist(features), [len(y)]
    outlines = features.map(_outline).compute()
    wanted, given = (
        np.cumsum([0, *each]) for each in ([outline.n_sequences for outline in outlines], counts)
    )
    if wanted[-1] != given[-1]:
        raise ValueError(f"X has {wanted[-1]} sequences, but y has {given[-1]}")
    if not any(outline.n_positions for outline in outlines):
        raise ValueError("X has no positions to learn from")
    if isinstance(y, list):
        lists = Chunks.holding([y[first:last] for first, last in pairwise(wanted)])
    elif not np.array_equal(wanted, given):
        starts, stops = np.searchsorted(given, wanted[:-1], "right") - 1, np.searchsorted(given, wanted[1:])
        cuts = zip(pairwise(wanted), starts, stops, strict=True)
        lists = lists.regroup(
            [(partial(_cut, a - given[j], b - given[j]), slice(j, k)) for (a, b), j, k in cuts]
        )
    return features, persist(features.map(_labels, lists))[0], outlines


def _number_attributes(outlines: list[Outline], vocabulary: Vocabulary) -> tuple[Chunks, int]:
    """Return the model's column for each of a partition's own, and the count of the model's."""
    filled = [outline for outline in outlines if outline.n_positions]
    if len({outline.names is None for outline in filled}) > 1:
        raise TypeError("X has tables of numbers in some partitions, and named features in others")
    if filled[0].names is None and len(widths := {outline.n_columns for outline in filled}) > 1:
        raise ValueError(f"X has tables with different numbers of columns: {sorted(widths)}")
    columns = [
        np.arange(each.n_columns) if each.names is None else vocabulary.columns(each.names)
        for each in outlines
    ]
    return Chunks.holding(columns), max(vocabulary.size, filled[0].n_columns)


def _encode(k: int, partition: Any) -> Features:
    sequences, offsets = read_sequences(partition)
    if holds_tables(sequences):
        return Features(encode_tables(sequences, offsets, None), offsets, None)
    vocabulary = Vocabulary()
    return Features(encode_positions(sequences, offsets, vocabulary), offsets, vocabulary.names())


def _outline(k: int, features: Features) -> Outline:
    return Outline(
        len(features.offsets) - 1, features.offsets[-1], features.encoded.n_columns, features.names
    )


def _listed(k: int, partition: Any) -> list[Any]:
    return list(partition)


def _count(k: int, partition: list[Any]) -> int:
    return len(partition)


def _cut(first: int, last: int, partitions: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(partitions))[first:last]


def _labels(k: int, features: Features, lists: list[Any]) -> Labels | None:
    labels = read_labels(lists, features.offsets, "y", joint=False)
    return labels if len(labels.codes) else None


def _classes(k: int, labels: Labels | None) -> list[Any]:
    return [] if labels is None else labels.classes()


def _merge_classes(parts: list[list[Any]]) -> list[Any]:
    return in_order(chain.from_iterable(parts))


def _windows(order: int, k: int, labels: Labels | None) -> Counter[Any] | None:
    return None if labels is None else count_windows(labels, order)


def _merge_windows(parts: list[Counter[Any]]) -> Counter[Any]:
    return sum(parts, Counter())


def _tally(
    graph: Graph,
    min_freq: float,
    n_columns: int,
    k: int,
    features: Features,
    labels: Labels | None,
    columns: Indices,
) -> Tally | None:
    if labels is None:
        return None
    return Tally.of(features.encoded, graph.gold(labels)[0], min_freq).renumbered(columns, n_columns)


def _shard(
    graph: Graph,
    forbidden: tuple[list[Any], list[Any]],
    firsts: list[int],
    k: int,
    features: Features,
    labels: Labels | None,
    columns: Indices,
    pairs: Any,
) -> Shard | None:
    if labels is None:
        return None
    own = sparse.csr_array((np.arange(pairs.nnz), pairs.indices, pairs.indptr), pairs.shape)[columns]
    try:
        require_unbroken(labels, *forbidden)
        layer = TrainedLayer(features.encoded, own)
        likelihood = Likelihood(graph, [layer], features.offsets, graph.checked_mask(labels), None, 0.0)
    except InfeasibleError as error:
        error.witness += firsts[k]  # type: ignore[operator]
        raise
    places = np.append(own.data, pairs.nnz + np.arange(graph.n_weights))
    return Shard(
        likelihood, places, layer.scores.nbytes + 16 * len(features.encoded.rows.columns) + 40 * len(places)
    )


def predict(model: SequenceModel, X: Any, allowed: Any) -> Any:
    if allowed is not None and not (is_bag(allowed) and allowed.npartitions == X.npartitions):
        raise TypeError("allowed must be a bag with the partitions of X, since X is a bag")
    X, allowed = in_one_order(X=X, allowed=allowed)
    return X.map_partitions(_predict, dask.delayed(model, traverse=False), allowed)


def _predict(sequences: Any, model: SequenceModel, allowed: Any) -> list[list[Any]]:
    return list(model.predict(sequences, allowed=allowed))
