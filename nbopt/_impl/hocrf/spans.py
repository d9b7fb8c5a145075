"""Chunk tags and runs of labels as spans."""

from collections.abc import Iterable, Sequence
from typing import Any

from nbopt._core import checks

OUTSIDE = "O"
Span = tuple[int, int, Any]


def split_tag(label: Any, prefixes: str = "BI") -> tuple[str, str] | None:
    """Return ``("B", "NP")`` for ``"B-NP"``, ``("B", "")`` for ``"B"``, and None for any other label."""
    if (
        isinstance(label, str)
        and label
        and label[0] in prefixes
        and (len(label) == 1 or (label[1] == "-" and label[2:]))
    ):
        return label[0], label[2:]
    return None


def join_tag(prefix: str, kind: str) -> str:
    return f"{prefix}-{kind}" if kind else prefix


def uses_tags(scheme: Any, labels: Iterable[Any], prefixes: str = "BI") -> bool:
    """Whether the scheme is "bio". "auto" is "bio" if there is a chunk tag and every other label is O."""
    labels = [label for label in labels if label != OUTSIDE]
    others = [label for label in labels if not split_tag(label, prefixes)]
    if checks.option(scheme, "scheme", ("auto", "bio", "runs")) == "bio" and others:
        raise ValueError(f"scheme='bio' needs labels such as 'O', 'B-NP' and 'I-NP'; got {others[0]!r}")
    return scheme == "bio" or (scheme == "auto" and bool(labels) and not others)


def spans_of(labels: Sequence[Any], is_bio: bool) -> list[Span]:
    """Cover the labels with spans. Among tags, a position without one is a span of its own.

    As in the CoNLL evaluation, an I- tag that continues nothing begins a chunk.
    """
    spans: list[Span] = []
    is_open = False
    for t, label in enumerate(labels):
        tag = split_tag(label, "BIESLU") if is_bio else ("I", label)
        prefix, kind = tag or ("S", label)
        if is_open and prefix in "IEL" and spans[-1][2] == kind:
            spans[-1] = spans[-1][0], t + 1, kind
        else:
            spans.append((t, t + 1, kind))
        is_open = prefix in "BI"
    return spans


def bio_rules(classes: list[Any]) -> tuple[list[tuple[Any, ...]], list[Any]]:
    """The pairs that BIO forbids, and the labels that may not come first."""
    tags = {label: split_tag(label) for label in classes}
    inside = {label: tag[1] for label, tag in tags.items() if tag and tag[0] == "I"}
    if others := [label for label, tag in tags.items() if not tag and label != OUTSIDE]:
        raise ValueError(f"forbidden='bio' needs labels such as 'O', 'B-NP' and 'I-NP'; got {others[0]!r}")
    pairs = [
        (previous, label)
        for label, kind in inside.items()
        for previous, tag in tags.items()
        if not tag or tag[1] != kind
    ]
    return list(pairs), list(inside)
