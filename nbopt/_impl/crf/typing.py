"""Annotations of the CRF estimators' parameters."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, TypeAlias

from nbopt._core.typing import MatrixLike

# A feature dict, a list of attribute names, or a row of numbers.
Position: TypeAlias = Mapping[str, Any] | Iterable[str] | Iterable[float]
FeatureSequence: TypeAlias = Iterable[Position] | MatrixLike
# A label, a set of candidate labels, or None for an unknown one. A joint label may be a list.
PartialLabel: TypeAlias = Hashable | AbstractSet[Hashable] | Sequence[Any] | None
LabelSequence: TypeAlias = Iterable[PartialLabel]
LabelTuples: TypeAlias = Iterable[Sequence[Hashable]]
