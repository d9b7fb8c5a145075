"""Sparsity constraints: as users state them, and as the drivers read them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.lazy import require_in_memory
from nbopt._core.storable import storable
from nbopt._types import Array, Floats, Indices


@storable("dictionary.Average")
@dataclass(frozen=True)
class Average:
    """The signals share one budget of nonzero weights, so that complex ones get more than simple ones.

    ``n_nonzero`` stays each signal's own limit, so set it well above the mean.

    Parameters
    ----------
    mean_nonzero : float
        A table of T rows has at most ``floor(mean_nonzero * T)`` nonzero weights.

    See Also
    --------
    DictionarySelection : Takes this as its `constraint`.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.dictionary import Average, DictionarySelection
    >>> model = DictionarySelection(3, candidates=np.eye(3), constraint=Average(2))
    >>> model.inverse_transform(model.fit([[4, 5, 6], [1, 0, 2]]).codes_).round(9)
    array([[4., 5., 6.],
           [0., 0., 2.]])
    """

    mean_nonzero: float

    def __post_init__(self) -> None:
        vars(self)["mean_nonzero"] = checks.number(self.mean_nonzero, "mean_nonzero", above=0, at_most=1e9)


@storable("dictionary.Block")
@dataclass(frozen=True)
class Block:
    """The signals of a group use at most ``n_nonzero`` atoms between them.

    Parameters
    ----------
    groups : sequence of shape (n_samples,)
        A label for each training row. ``transform`` takes the labels of other rows as ``groups=``.

    See Also
    --------
    DictionarySelection : Takes this as its `constraint`.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.dictionary import Block, DictionarySelection
    >>> model = DictionarySelection(2, candidates=np.eye(2), n_nonzero=1, constraint=Block(["a", "a", "b"]))
    >>> model.fit([[5, 0], [1, 2], [1, 2]]).codes_.round(9)
    array([[5., 0.],
           [1., 0.],
           [0., 2.]])
    """

    groups: ArrayLike | Sequence[Hashable]

    def __post_init__(self) -> None:
        vars(self)["groups"] = _labels(self.groups, "groups")


@storable("dictionary.Partition")
@dataclass(frozen=True)
class Partition:
    """Each signal takes a limited number of atoms from each part of the candidates: a partition matroid.

    ``n_nonzero`` stays the limit on their total.

    Parameters
    ----------
    parts : sequence of shape (n_candidates,)
        The part that each candidate belongs to, such as the name of its basis.
    limits : int, mapping or sequence
        The most atoms from each part: one number for all, ``{part: limit}``, or a sequence that is indexed by
        the parts 0, 1, ...

    See Also
    --------
    DictionarySelection : Takes this as its `constraint`.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.dictionary import DictionarySelection, Partition
    >>> one_of_each = Partition(["low", "low", "high"], {"low": 1, "high": 1})
    >>> model = DictionarySelection(3, candidates=np.eye(3), constraint=one_of_each).fit([[4, 5, 1]])
    >>> model.inverse_transform(model.codes_).round(9)
    array([[0., 5., 1.]])
    """

    parts: ArrayLike | Sequence[Hashable]
    limits: ArrayLike | Mapping[Any, int]

    def __post_init__(self) -> None:
        parts = _labels(self.parts, "parts")
        limits: Any = self.limits
        if isinstance(limits, Mapping) or hasattr(limits, "items"):
            limits = dict(limits.items())
        else:
            limits = dict(enumerate(limits)) if np.ndim(limits) else dict.fromkeys(parts, limits)
        missing = [part for part in dict.fromkeys(parts) if part not in limits]
        if missing:
            raise ValueError(f"limits has no entry for the parts {missing[:5]}; pass {{part: limit}}")
        vars(self).update(
            parts=parts, limits={part: checks.integer(limits[part], "limits") for part in parts}
        )


@storable("dictionary.PerAtom")
@dataclass(frozen=True)
class PerAtom:
    """Each atom serves a limited number of signals, which spreads the load over the dictionary.

    ``n_nonzero`` stays each signal's own limit.

    Parameters
    ----------
    limit : int
        The most rows of one table that use an atom, however many rows it has.

    See Also
    --------
    DictionarySelection : Takes this as its `constraint`.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.dictionary import DictionarySelection, PerAtom
    >>> model = DictionarySelection(2, candidates=np.eye(2), constraint=PerAtom(1))
    >>> model.fit([[5, 1], [4, 2]]).codes_.round(9)
    array([[5., 0.],
           [0., 2.]])
    """

    limit: int

    def __post_init__(self) -> None:
        vars(self)["limit"] = checks.integer(self.limit, "limit", at_least=1)


Constraint: TypeAlias = Average | Block | Partition | PerAtom | None


def _labels(value: Any, name: str) -> tuple[Hashable, ...]:
    require_in_memory(value, name)
    labels = np.asarray(value, dtype=object)
    if labels.ndim != 1 or len(labels) == 0 or not all(isinstance(label, Hashable) for label in labels):
        raise ValueError(f"{name} must be a flat sequence of labels, not empty; got shape {labels.shape}")
    if any(
        label is None or (label == label) is False or type(label).__name__ == "NAType" for label in labels
    ):
        raise ValueError(f"{name} has a missing label, such as NaN")
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)


def _numbered(labels: tuple[Hashable, ...]) -> Indices:
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return np.array([numbers[label] for label in labels], np.int64)


@dataclass(frozen=True)
class Sparsity:
    """A constraint on one table of signals.

    Signals that share a support form a group, which is ``starts[g]:starts[g + 1]`` of the rows in `order`.
    """

    limits: Indices
    starts: Indices
    order: Indices | slice = field(default_factory=lambda: slice(None))
    parts: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    part_limits: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    mean_nonzero: float | None = None
    per_atom: int | None = None
    max_errors: Floats | None = None  # for each row, the squared residual at which its code ends
    mask: Array | None = None  # True where an entry is observed

    @classmethod
    def read(cls, n_nonzero: Any, constraint: Constraint, n_rows: int, max_nonzero: int) -> "Sparsity":
        """Check the options for `n_rows` signals, of which none can use more than `max_nonzero` atoms."""
        plain = cls(np.minimum(_limits(n_nonzero, n_rows), max_nonzero), np.arange(n_rows + 1))
        match constraint:
            case None:
                return plain
            case Average(mean_nonzero):
                return replace(plain, mean_nonzero=mean_nonzero)
            case PerAtom(limit):
                return replace(plain, per_atom=limit)
            case Partition():
                parts, limits = cast(tuple[Hashable, ...], constraint.parts), cast(Any, constraint.limits)
                part_limits = np.array([limits[part] for part in dict.fromkeys(parts)], np.int64)
                return replace(plain, parts=_numbered(parts), part_limits=part_limits)
            case Block():
                labels = cast(tuple[Hashable, ...], constraint.groups)
                if len(labels) != n_rows:
                    raise ValueError(
                        f"groups has {len(labels)} labels for {n_rows} rows. To code other rows than the "
                        "training ones, pass theirs: transform(X, groups=...)"
                    )
                groups = _numbered(labels)
                order, starts = np.argsort(groups, kind="stable"), np.r_[0, np.bincount(groups).cumsum()]
                limits = plain.limits[order[starts[:-1]]]
                if (limits[groups] != plain.limits).any():
                    raise ValueError("n_nonzero must be the same for all the rows of a group")
                return cls(limits, starts, order)
        raise TypeError(f"constraint must be None, Average, Block, Partition or PerAtom; got {constraint!r}")

    @property
    def max_nonzero(self) -> int:
        return max(int(self.limits.max()), 1)

    @property
    def budget(self) -> int:
        assert self.mean_nonzero is not None
        return math.floor(self.mean_nonzero * len(self.limits) * (1 + 1e-13))  # 0.29 of 100 is 29

    @property
    def can_be_sampled(self) -> bool:
        """Whether the constraint means the same on a sample of the rows."""
        return isinstance(self.order, slice) and self.per_atom is None

    @property
    def has_free_rows(self) -> bool:
        """Whether a row's code is the same whatever the other rows are."""
        return self.can_be_sampled and self.mean_nonzero is None

    def for_rows(self, rows: Indices | slice) -> "Sparsity":
        limits = np.ascontiguousarray(self.limits[rows])
        max_errors, mask = (None if each is None else each[rows] for each in (self.max_errors, self.mask))
        return replace(
            self, limits=limits, starts=np.arange(len(limits) + 1), max_errors=max_errors, mask=mask
        )

    def for_atoms(self, atoms: Indices) -> "Sparsity":
        return replace(self, parts=self.parts[atoms]) if len(self.parts) else self


def _limits(n_nonzero: Any, n_rows: int) -> Indices:
    if not isinstance(n_nonzero, list | tuple) and np.ndim(n_nonzero) == 0:
        return np.full(n_rows, checks.integer(n_nonzero, "n_nonzero", at_least=1))
    limits = checks.real_array(n_nonzero, "n_nonzero", shape=(None,))
    if len(limits) != n_rows:
        raise ValueError(
            f"n_nonzero has {len(limits)} entries for {n_rows} rows; pass one for each, or an int"
        )
    if (limits < 0).any() or (limits != limits.round()).any():
        raise ValueError("n_nonzero must hold whole numbers that are not negative")
    return np.minimum(limits, 2.0**62).astype(np.int64)
