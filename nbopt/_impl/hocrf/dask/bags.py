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
    EncodedFeatures,
    as_list,
    encode_positions,
    encode_tables,
    holds_tables,
    read_sequences,
)
from nbopt._impl.crf.labels import (
    Constraints,
    Labels,
    count_ngrams,
    read_labels,
    require_constraints_hold,
    sorted_labels,
)
from nbopt._impl.crf.linear import AttributeStatistics, LinearLayer, TrainingLayer
from nbopt._impl.crf.patterns import NgramCounter
from nbopt._impl.crf.settings import TrainingSettings
from nbopt._impl.crf.training import Likelihood
from nbopt._impl.crf.vocabulary import Vocabulary
from nbopt._impl.crf.vocabulary_kernels import PackedNames
from nbopt._impl.hocrf.dask.shards import Shard, ShardedLikelihood, sending_weights
from nbopt._types import Indices

ChooseStructure = Callable[[list[Any], NgramCounter, TrainingSettings], Constraints]


class PartitionFeatures(NamedTuple):
    """A partition's rows. Their columns are its own `names`, or ``None`` for tables."""

    encoded: EncodedFeatures
    offsets: Indices
    names: PackedNames | None


class PartitionSummary(NamedTuple):
    """What the driver learns of a partition's features."""

    n_sequences: int
    n_positions: int
    n_columns: int
    names: PackedNames | None


def fit(
    model: SequenceModel, X: Any, y: Any, settings: TrainingSettings, choose_structure: ChooseStructure
) -> None:
    vocabulary = Vocabulary()
    features, labels, summaries = _read(*in_one_order(X=X, y=y))
    columns, n_columns = _number_attributes(summaries, vocabulary)
    classes = labels.map(_classes).reduce(_merge_classes)
    if not classes:
        raise ValueError("y has no known label")
    forbidden = choose_structure(
        classes, lambda order: labels.map(partial(_ngrams, order)).reduce(_merge_ngrams), settings
    )
    graph = model._graph()
    partial_statistics = features.map(
        partial(_statistics, graph, settings.min_freq, n_columns), labels, columns
    )
    statistics = partial_statistics.reduce(AttributeStatistics.total)
    pairs = statistics.pairs(settings.min_freq, settings.all_possible_states)
    sequence_offsets = np.cumsum([0, *(summary.n_sequences for summary in summaries)]).tolist()
    build = partial(_shard, graph, forbidden, sequence_offsets)
    with sending_weights():
        [shards] = persist(features.map(build, labels, columns, Chunks.holding([pairs])))
    del features  # the workers may forget it
    likelihood = ShardedLikelihood(shards, pairs.nnz + graph.n_weights, settings.c2)
    result = model._minimize(likelihood, graph, [statistics.inverse_curvatures(pairs)], settings)
    has_names = any(summary.names is not None for summary in summaries if summary.n_positions)
    weights = LinearLayer(pairs).matrix(result.x[: pairs.nnz])
    model._store_fit(result, [weights], has_names, graph, [vocabulary], settings)


def _read(X: Any, y: Any) -> tuple[Chunks, Chunks, list[PartitionSummary]]:
    """Encode each partition on its own, and give it its labels. A source that X and y share is read once."""
    features = Chunks.of(X).map(_encode)
    if is_bag(y):
        features, lists = persist(features, Chunks.of(y).map(_as_list))
        counts = lists.map(_count).compute()
    else:
        y = as_list(y, "y", "label lists")
        [features], counts = persist(features), [len(y)]
    summaries = features.map(_summarize).compute()
    wanted, given = (
        np.cumsum([0, *each]) for each in ([summary.n_sequences for summary in summaries], counts)
    )
    if wanted[-1] != given[-1]:
        raise ValueError(f"X has {wanted[-1]} sequences, but y has {given[-1]}")
    if not any(summary.n_positions for summary in summaries):
        raise ValueError("X has no positions to learn from")
    if isinstance(y, list):
        lists = Chunks.holding([y[first:last] for first, last in pairwise(wanted)])
    elif not np.array_equal(wanted, given):
        starts, stops = np.searchsorted(given, wanted[:-1], "right") - 1, np.searchsorted(given, wanted[1:])
        cuts = zip(pairwise(wanted), starts, stops, strict=True)
        lists = lists.regroup(
            [(partial(_cut, a - given[j], b - given[j]), slice(j, k)) for (a, b), j, k in cuts]
        )
    return features, persist(features.map(_labels, lists))[0], summaries


def _number_attributes(summaries: list[PartitionSummary], vocabulary: Vocabulary) -> tuple[Chunks, int]:
    """Map each partition's columns to the model's, and return the maps and the model's number of columns."""
    non_empty = [summary for summary in summaries if summary.n_positions]
    if len({summary.names is None for summary in non_empty}) > 1:
        raise TypeError("X has tables of numbers in some partitions, and named features in others")
    if non_empty[0].names is None and len(widths := {summary.n_columns for summary in non_empty}) > 1:
        raise ValueError(f"X has tables with different numbers of columns: {sorted(widths)}")
    columns = [
        np.arange(each.n_columns) if each.names is None else vocabulary.columns(each.names)
        for each in summaries
    ]
    return Chunks.holding(columns), max(vocabulary.size, non_empty[0].n_columns)


def _encode(k: int, partition: Any) -> PartitionFeatures:
    sequences, offsets = read_sequences(partition)
    if holds_tables(sequences):
        return PartitionFeatures(encode_tables(sequences, offsets, None), offsets, None)
    vocabulary = Vocabulary()
    return PartitionFeatures(encode_positions(sequences, offsets, vocabulary), offsets, vocabulary.names())


def _summarize(k: int, features: PartitionFeatures) -> PartitionSummary:
    return PartitionSummary(
        len(features.offsets) - 1, features.offsets[-1], features.encoded.n_columns, features.names
    )


def _as_list(k: int, partition: Any) -> list[Any]:
    return list(partition)


def _count(k: int, partition: list[Any]) -> int:
    return len(partition)


def _cut(first: int, last: int, partitions: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(partitions))[first:last]


def _labels(k: int, features: PartitionFeatures, lists: list[Any]) -> Labels | None:
    labels = read_labels(lists, features.offsets, "y", joint=False)
    return labels if len(labels.codes) else None


def _classes(k: int, labels: Labels | None) -> list[Any]:
    return [] if labels is None else labels.classes()


def _merge_classes(parts: list[list[Any]]) -> list[Any]:
    return sorted_labels(chain.from_iterable(parts))


def _ngrams(order: int, k: int, labels: Labels | None) -> Counter[Any] | None:
    return None if labels is None else count_ngrams(labels, order)


def _merge_ngrams(parts: list[Counter[Any]]) -> Counter[Any]:
    return sum(parts, Counter())


def _statistics(
    graph: Graph,
    min_freq: float,
    n_columns: int,
    k: int,
    features: PartitionFeatures,
    labels: Labels | None,
    columns: Indices,
) -> AttributeStatistics | None:
    if labels is None:
        return None
    return AttributeStatistics.of(features.encoded, graph.gold(labels)[0], min_freq).renumbered(
        columns, n_columns
    )


def _shard(
    graph: Graph,
    forbidden: Constraints,
    sequence_offsets: list[int],
    k: int,
    features: PartitionFeatures,
    labels: Labels | None,
    columns: Indices,
    pairs: Any,
) -> Shard | None:
    if labels is None:
        return None
    local_pairs = sparse.csr_array((np.arange(pairs.nnz), pairs.indices, pairs.indptr), pairs.shape)[columns]
    try:
        require_constraints_hold(labels, forbidden)
        layer = TrainingLayer(features.encoded, local_pairs)
        likelihood = Likelihood(graph, [layer], features.offsets, graph.checked_mask(labels), None, 0.0)
    except InfeasibleError as error:
        error.witness += sequence_offsets[k]  # type: ignore[operator]
        raise
    weight_indices = np.append(local_pairs.data, pairs.nnz + np.arange(graph.n_weights))
    return Shard(
        likelihood,
        weight_indices,
        layer.scores.nbytes + 16 * len(features.encoded.rows.columns) + 40 * len(weight_indices),
    )


def predict(model: SequenceModel, X: Any, allowed: Any) -> Any:
    if allowed is not None and not (is_bag(allowed) and allowed.npartitions == X.npartitions):
        raise TypeError("allowed must be a bag with the partitions of X, since X is a bag")
    X, allowed = in_one_order(X=X, allowed=allowed)
    return X.map_partitions(_predict, dask.delayed(model, traverse=False), allowed)


def _predict(sequences: Any, model: SequenceModel, allowed: Any) -> list[list[Any]]:
    return list(model.predict(sequences, allowed=allowed))
