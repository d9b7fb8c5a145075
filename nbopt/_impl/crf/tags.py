"""Chunk tags in the schemes that corpora use, the spans that they mark, and the strings that they forbid.

Every scheme is read into four roles: B begins a chunk, I is inside it, E ends it, and S is a chunk by itself.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

from nbopt._core import checks
from nbopt._impl.crf.labels import Constraints, read_patterns

OUTSIDE = "O"
Span = tuple[int, int, Any]
Tag = tuple[str, str]

_ROLES = "BIES"
# The letters of the four roles in BIOES, BILOU, BMES and BMEWO. BIO and IOE use a part of the first.
_ALPHABETS = ("BIES", "BILU", "BMES", "BMEW")
_LETTERS = frozenset("".join(_ALPHABETS))
_PADDING = re.compile(r"[\W_]*pad[\W_]*", re.IGNORECASE)


class Notation(NamedTuple):
    """How a tag is spelled: ``B-NP``, ``B_NP``, ``NP-B``, ``b-np`` and so on, or a bare ``B``."""

    is_lower: bool = False
    is_suffix: bool = False
    separator: str = "-"

    def split(self, label: Any) -> Tag | None:
        """Return a label's letter, in upper case, and its kind of chunk, or ``None`` if it is no tag."""
        if not isinstance(label, str):
            return None
        if self.is_suffix:
            kind, separator, letter = label.rpartition(self.separator)
        else:
            letter, separator, kind = label.partition(self.separator)
        is_tag = letter.upper() in _LETTERS and letter.islower() == self.is_lower
        return (letter.upper(), kind) if is_tag and bool(separator) == bool(kind) else None

    def join(self, letter: str, kind: str) -> str:
        parts = [letter.lower() if self.is_lower else letter, *([kind] if kind else [])]
        return self.separator.join(parts[::-1] if self.is_suffix else parts)


_NOTATIONS = [Notation(*options) for options in product((False, True), (False, True), "-_")]


class TagScheme(NamedTuple):
    """A corpus's scheme. `tags` has the role and the kind of each of its labels but the outside ones."""

    tags: dict[Any, Tag]
    notation: Notation = Notation()
    alphabet: str = _ROLES

    @property
    def outside(self) -> str:
        return self.notation.join(OUTSIDE, "")

    @property
    def roles(self) -> set[str]:
        return {role for role, _ in self.tags.values()}

    @property
    def name(self) -> str:
        return "bioes" if self.roles & {"E", "S"} else "bio"

    def label(self, role: str, kind: str) -> str:
        return self.notation.join(self.alphabet[_ROLES.index(role)], kind)

    def spans(self, labels: Sequence[Any], first: str = _ROLES, last: str = _ROLES) -> list[Span]:
        """Return the chunks whose first and last tags have one of the given roles.

        As in the CoNLL evaluation, an I or an E that continues nothing begins a chunk.
        """
        spans: list[Span] = []
        tags, open_kind = list(map(self.tags.get, labels)), None
        for t, tag in enumerate(tags):
            if tag:
                start = spans.pop()[0] if tag[0] in "IE" and tag[1] == open_kind else t
                spans.append((start, t + 1, tag[1]))
            open_kind = tag[1] if tag and tag[0] in "BI" else None
        return [
            (start, stop, kind)
            for start, stop, kind in spans
            if self.tags[labels[start]][0] in first and self.tags[labels[stop - 1]][0] in last
        ]

    def constraints(self, classes: list[Any], has_ends: bool) -> Constraints:
        """What makes tags ill-formed. With `has_ends`, every chunk must be closed by an E or be an S."""
        tags = {label: self.tags.get(label, (OUTSIDE, "")) for label in classes}

        def may_follow(previous: Tag, tag: Tag) -> bool:
            if tag[0] in "IE":
                return previous[0] in "BI" and previous[1] == tag[1]
            return not (has_ends and previous[0] in "BI")

        edge = OUTSIDE, ""
        return Constraints(
            [(a, b) for a, b in product(classes, repeat=2) if not may_follow(tags[a], tags[b])],
            [label for label in classes if not may_follow(edge, tags[label])],
            [label for label in classes if not may_follow(tags[label], edge)],
        )


def _best_notation(labels: Iterable[Any], outside: Any) -> tuple[Notation, dict[Any, Tag], list[Any]]:
    """Return the notation that reads the most labels, those labels' letters and kinds, and the rest."""
    inside = [label for label in dict.fromkeys(labels) if label not in (OUTSIDE, outside)]
    notation = max(_NOTATIONS, key=lambda each: sum(each.split(label) is not None for label in inside))
    tags = {label: tag for label in inside if (tag := notation.split(label))}
    others = [label for label in inside if label not in tags and label != notation.join(OUTSIDE, "")]
    return notation, tags, others


def has_tags(labels: Iterable[Any], outside: Any = OUTSIDE) -> bool:
    """Whether some labels are evidently chunk tags. A lone letter among names, as in A, B, C, is not."""
    notation, tags, others = _best_notation(labels, outside)
    letters, has_kinds = {letter for letter, _ in tags.values()}, any(kind for _, kind in tags.values())
    has_chunks = "B" in letters and len(letters) > 1
    if notation.is_lower or notation.is_suffix:
        return has_kinds and (has_chunks or (not others and bool(letters & {"B", "I"})))
    return has_kinds or (bool(tags) and not others) or (has_chunks and len(tags) >= 2 * len(others))


def read_scheme(labels: Iterable[Any], what: str, advice: str = "", outside: Any = OUTSIDE) -> TagScheme:
    """Return the one scheme that all the labels fit. An error names `what`, and ends in `advice`."""
    notation, tags, others = _best_notation(labels, outside)
    if others:
        example = next(iter(tags), "B-NP")
        raise ValueError(f"{what} needs 'O' and chunk tags such as {example!r}; got {others[0]!r}{advice}")
    by_letter = {letter: label for label, (letter, _) in tags.items()}
    for alphabet in _ALPHABETS:
        if set(by_letter) <= set(alphabet):
            roles = {label: (_ROLES[alphabet.index(letter)], kind) for label, (letter, kind) in tags.items()}
            return TagScheme(roles, notation, alphabet)
    raise ValueError(
        f"{what} needs tags of one scheme, such as BIO, BIOES, BILOU or BMES; got {list(by_letter.values())}"
        f"{advice}"
    )


def require_named_runs(labels: Iterable[Any]) -> None:
    """Refuse labels among which the one that marks no span cannot be told from the others."""
    for label in labels:
        if not isinstance(label, tuple) and (
            not isinstance(label, str) or label.lstrip("-").isdigit() or _PADDING.fullmatch(label)
        ):
            raise ValueError(
                f"the label {label!r} fits no scheme. Replace numbers by their tags, and drop padding. If a "
                "span is a run of one label, name the label of no span by outside=, or pass scheme='runs'"
            )


def runs(labels: Sequence[Any]) -> list[Span]:
    spans, start = [], 0
    for label, run in groupby(labels):
        spans.append((start, start := start + len(list(run)), label))
    return spans


def read_forbidden(forbidden: Any, classes: list[Any], name: str = "forbidden") -> Constraints:
    """Read ``None``, a scheme's name or a list of label strings."""
    if not isinstance(forbidden, str):
        return Constraints(read_patterns([] if forbidden is None else forbidden, classes, name), [], [])
    has_ends = checks.option(forbidden, name, ["bio", "bioes"]) == "bioes"
    scheme = read_scheme(classes, f"{name}={forbidden!r}")
    if scheme.name == "bioes" and not has_ends:
        raise ValueError(f"{name} is 'bio', but some tags mark the ends of chunks. Use 'bioes'")
    return scheme.constraints(classes, has_ends)
