"""What the closed and the open factorial model share: chains, joint labels, and the order of weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nbopt._core import checks
from nbopt._impl.crf.automata import compile_patterns
from nbopt._impl.crf.inputs import as_list
from nbopt._impl.crf.labels import (
    Constraints,
    Labels,
    as_indices,
    canonical_label,
    choices,
    index_map,
    indicator,
    read_labels,
    sorted_labels,
)
from nbopt._impl.crf.tags import has_tags, read_forbidden
from nbopt._types import Array


class JointLabels:
    """The chains' labels and patterns, and the joint labels that couple them.

    Chain c has the score columns ``column_offsets[c]:column_offsets[c + 1]``, and joint label z has
    ``columns[z]``. The weights are each chain's patterns, a bias for each joint label, and the `transitions`
    among those. The columns `forbidden_first` and `forbidden_last` are ruled out at a sequence's ends.
    """

    def __init__(
        self,
        chain_classes: list[list[Any]],
        chain_patterns: list[list[tuple[Any, ...]]],
        classes: list[tuple[Any, ...]],
        transitions: list[tuple[Any, ...]],
        constraints: list[Constraints],
    ) -> None:
        self.classes, self.indexes = classes, list(map(index_map, chain_classes))
        self.column_offsets = np.cumsum([0, *map(len, chain_classes)])
        self.codes = np.array([[index[k] for index, k in zip(self.indexes, z, strict=True)] for z in classes])
        self.columns = self.codes + self.column_offsets[:-1]
        self.transitions = np.array(as_indices(transitions, classes), np.int64).reshape(-1, 2)
        self.topologies = [
            compile_patterns(as_indices(patterns, labels), as_indices(own.patterns, labels), len(labels))
            for patterns, labels, own in zip(chain_patterns, chain_classes, constraints, strict=True)
        ]
        self.forbidden_first = self._columns_of([own.first for own in constraints])
        self.forbidden_last = self._columns_of([own.last for own in constraints])
        self.weight_cuts = np.cumsum([*map(len, chain_patterns), len(classes), len(transitions)])

    def _columns_of(self, by_chain: list[list[Any]]) -> list[int]:
        return [
            int(self.column_offsets[c]) + self.indexes[c][label]
            for c, labels in enumerate(by_chain)
            for label in labels
        ]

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


def read_chain_constraints(forbidden: Any, chain_classes: list[list[Any]]) -> list[Constraints]:
    """Read a dict by chain, a list with an entry for each chain, or a scheme for every chain of tags."""
    n_chains = len(chain_classes)
    if forbidden is None or isinstance(forbidden, str):
        entries = [forbidden if has_tags(classes) else None for classes in chain_classes]
        if forbidden is not None and not any(entries):
            raise ValueError(f"forbidden is {forbidden!r}, but no chain's labels are chunk tags")
    elif isinstance(forbidden, Mapping):
        for chain in forbidden:
            checks.integer(chain, "a chain in forbidden", at_most=n_chains - 1)
        entries = [forbidden.get(chain) for chain in range(n_chains)]
    else:
        entries = as_list(forbidden, "forbidden", "constraints, one for each chain")
        if len(entries) != n_chains:
            raise ValueError(f"forbidden has {len(entries)} entries, but the labels have {n_chains} chains")
    return [read_forbidden(entry, chain_classes[c], f"forbidden[{c}]") for c, entry in enumerate(entries)]
