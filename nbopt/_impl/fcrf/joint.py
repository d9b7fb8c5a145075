"""What the closed and the open factorial model share: chains, joint labels, and the order of weights."""

from typing import Any

import numpy as np

from nbopt._impl.crf.automata import compile_patterns
from nbopt._impl.crf.inputs import as_list
from nbopt._impl.crf.labels import (
    Labels,
    as_indices,
    canonical_label,
    choices,
    index_map,
    indicator,
    read_labels,
    sorted_labels,
)
from nbopt._types import Array


class JointLabels:
    """The chains' labels and patterns, and the joint labels that couple them.

    Chain c has the score columns ``column_offsets[c]:column_offsets[c + 1]``, and joint label z has
    ``columns[z]``. The weights are each chain's patterns, a bias for each joint label, and the `transitions`
    among those.
    """

    def __init__(
        self,
        chain_classes: list[list[Any]],
        chain_patterns: list[list[tuple[Any, ...]]],
        classes: list[tuple[Any, ...]],
        transitions: list[tuple[Any, ...]],
    ) -> None:
        self.classes, self.indexes = classes, list(map(index_map, chain_classes))
        self.column_offsets = np.cumsum([0, *map(len, chain_classes)])
        self.codes = np.array([[index[k] for index, k in zip(self.indexes, z, strict=True)] for z in classes])
        self.columns = self.codes + self.column_offsets[:-1]
        self.transitions = np.array(as_indices(transitions, classes), np.int64).reshape(-1, 2)
        self.topologies = [
            compile_patterns(as_indices(patterns, labels), [], len(labels))
            for patterns, labels in zip(chain_patterns, chain_classes, strict=True)
        ]
        self.weight_cuts = np.cumsum([*map(len, chain_patterns), len(classes), len(transitions)])

    def allowed_columns(self, option: Any) -> Array:
        """The chain labels that one tuple allows. Each of its entries is a label, a set or ``None``."""
        if not isinstance(option, tuple) or len(option) != len(self.indexes):
            raise ValueError(f"a label must be a tuple of {len(self.indexes)} chain labels; got {option!r}")
        return np.concatenate(
            [indicator(entry, index) for entry, index in zip(option, self.indexes, strict=True)]
        )

    def gold_columns(self, label: Any) -> Array:
        row = np.zeros(self.column_offsets[-1], bool)
        for option in choices(label):
            row |= self.allowed_columns(option) & np.repeat(
                [k is not None for k in option], np.diff(self.column_offsets)
            )
        return row


def count_chains(given: list[Labels]) -> int:
    """The length of the tuples, which must all have the same."""
    first = next(option for label in given[0].distinct for option in choices(label))
    for labels in given:
        for code, label in enumerate(labels.distinct):
            for option in choices(label):
                if not (isinstance(option, tuple) and option and len(option) == len(first)):
                    wanted = (
                        f"{len(first)} chain labels" if isinstance(first, tuple) and first else "chain labels"
                    )
                    raise ValueError(f"{labels.location(code)} must be a tuple of {wanted}; got {option!r}")
    return len(first)


def is_complete(label: tuple[Any, ...]) -> bool:
    return not any(entry is None or isinstance(entry, frozenset) for entry in label)


def chain_entry(label: Any, chain: int) -> Any:
    """What a label, or a choice of labels, says of one chain."""
    entries = [option[chain] for option in choices(label)]
    if not entries or any(entry is None for entry in entries):
        return None
    return canonical_label({each for entry in entries for each in choices(entry)})


def read_joint_labels(given: Any, n_chains: int) -> list[tuple[Any, ...]]:
    entries = list(given) if isinstance(given, set | frozenset) else as_list(given, "joint_labels", "tuples")
    labels = read_labels([entries], np.array([0, len(entries)]), "joint_labels", joint=True).distinct
    for label in labels or [()]:
        if not (isinstance(label, tuple) and len(label) == n_chains and is_complete(label)):
            raise ValueError(f"joint_labels must hold tuples of {n_chains} chain labels; got {label!r}")
    return sorted_labels(labels)
