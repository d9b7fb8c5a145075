"""Scoring and converting labels that mark spans."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from nbopt._core import checks
from nbopt._impl.crf.inputs import as_list, split_sequences
from nbopt._impl.crf.labels import Labels, canonical_label, label_list, read_labels
from nbopt._impl.crf.tags import OUTSIDE, Span, TagScheme, has_tags, read_scheme, require_named_runs, runs
from nbopt._impl.crf.typing import LabelSequence


def span_f1(
    y_true: Iterable[LabelSequence],
    y_pred: Iterable[LabelSequence],
    *,
    scheme: Literal["auto", "bio", "bioes", "runs"] = "auto",
    outside: Any = None,
    strict: bool = False,
) -> float:
    """Return the F1 of the predicted spans. One is right if its start, its end and its label are.

    Spans are counted over all sequences, as in the CoNLL shared tasks and in seqeval. The outside label is
    never one. The time is linear in the positions.

    Parameters
    ----------
    y_true, y_pred : list of label lists
        The true and the predicted labels of each sequence. Their lengths must agree, and every position needs
        one known label.
    scheme : {"auto", "bio", "bioes", "runs"}, default="auto"
        "bio" reads the chunk tags of BIO, IOB1, IOE, BIOES, BILOU or BMES, spelled as ``B-NP``, ``B_NP``,
        ``NP-B``, ``b-np`` or a bare ``B``. "bioes" does too, and tells `strict` that chunks have end tags
        even if these labels show none. With "runs" a span is a run of one label. "auto" is "bio" if there is
        a tag, and otherwise "runs".
    outside : hashable, optional
        The label of the positions that are in no span, if that is not ``O``.
    strict : bool, default=False
        Count only well-formed chunks, as seqeval's strict mode does: in BIO they begin with ``B-``, and in
        BIOES they also end with ``E-`` or are one ``S-``. By default a tag that continues nothing begins a
        chunk, which IOB1 needs.

    Returns
    -------
    float
        In [0, 1]. It is 0 if there are no spans at all.

    Raises
    ------
    ValueError
        If the labels fit no one scheme, as with a ``[PAD]`` among tags. Numbers might stand for tags or for
        the outside, so they need `outside` or ``scheme="runs"``.

    See Also
    --------
    CRF.score : The accuracy over single positions.
    convert_tags : Rewrites tags in another scheme.

    Examples
    --------
    >>> from nbopt.hocrf import span_f1
    >>> span_f1([["B-NP", "I-NP", "O", "B-VP"]], [["B-NP", "I-NP", "O", "B-NP"]])
    0.5
    >>> span_f1([[0, 1, 1, 0]], [[0, 0, 0, 0]], outside=0)
    0.0
    """
    checks.option(scheme, "scheme", ("auto", "bio", "bioes", "runs"))
    strict = checks.flag(strict, "strict")
    truth = _known_labels(y_true, "y_true")
    predicted = _known_labels(y_pred, "y_pred", truth)
    labels, background = truth.distinct + predicted.distinct, _outside_label(outside)
    tags, roles = None, ("BIES", "BIES")
    if scheme != "runs" and (scheme != "auto" or has_tags(labels, background)):
        advice = ". Drop such positions, name the label by outside=, or pass scheme='runs'"
        tags = read_scheme(labels, f"span_f1 with scheme={scheme!r}", advice, background)
        if strict:
            has_ends = "bioes" in (scheme, tags.name)
            is_ioe = scheme != "bioes" and has_ends and tags.roles <= {"I", "E"}
            roles = "IE" if is_ioe else "BS", "ES" if has_ends else "BI"
    elif scheme == "auto" and outside is None:
        require_named_runs(labels)

    def spans(sequence: list[Any]) -> list[Span]:
        return (
            tags.spans(sequence, *roles) if tags else [run for run in runs(sequence) if run[2] != background]
        )

    true, found = (
        {(index, *span) for index, sequence in enumerate(_sequences(each)) for span in spans(sequence)}
        for each in (truth, predicted)
    )
    return 2 * len(true & found) / max(len(true) + len(found), 1)


def convert_tags(y: Iterable[LabelSequence], to: Literal["bio", "bioes"]) -> list[list[str]]:
    """Rewrite chunk tags in another scheme, with the same chunks. The time is linear in the positions.

    Parameters
    ----------
    y : list of label lists
        Tags of BIO, IOB1, IOE, BIOES, BILOU or BMES, in any spelling that :func:`span_f1` reads. A tag that
        continues nothing begins a chunk, so ill-formed predictions are repaired.
    to : {"bio", "bioes"}
        In "bio", also called IOB2, every chunk begins with ``B-``. In "bioes" it also ends with ``E-``, or is
        one ``S-``.

    Returns
    -------
    list of lists of str
        Well-formed tags, spelled as ``B-NP`` and ``O``.

    See Also
    --------
    CRF : Its option ``forbidden`` keeps predictions well-formed.

    Examples
    --------
    >>> from nbopt.hocrf import convert_tags
    >>> convert_tags([["I-PER", "I-PER", "B-PER", "O"]], "bioes")
    [['B-PER', 'E-PER', 'S-PER', 'O']]
    """
    last, single = ("E", "S") if checks.option(to, "to", ("bio", "bioes")) == "bioes" else ("I", "B")
    labels = _known_labels(y, "y")
    given, written, converted = read_scheme(labels.distinct, "y"), TagScheme({}), []
    for sequence in _sequences(labels):
        tags = [OUTSIDE] * len(sequence)
        for start, stop, kind in given.spans(sequence):
            roles = "B" + "I" * (stop - start - 2) + last if stop - start > 1 else single
            tags[start:stop] = [written.label(role, kind) for role in roles]
        converted.append(tags)
    return converted


def _known_labels(y: Any, name: str, like: Labels | None = None) -> Labels:
    checks.require_no_gradient(y, name)
    lists = [
        label_list(each, f"{name}[{index}]") for index, each in enumerate(as_list(y, name, "label lists"))
    ]
    offsets = np.cumsum([0, *map(len, lists)]) if like is None else like.offsets
    labels = read_labels(lists, offsets, name, joint=False, against=like.name if like else name)
    for code, label in enumerate(labels.distinct):
        if label is None or isinstance(label, frozenset):
            raise ValueError(f"{labels.location(code)} is not one known label, so the spans are not known")
    return labels


def _outside_label(outside: Any) -> Any:
    if isinstance(outside, list | set | frozenset | dict):
        raise TypeError(f"outside must be one label; got {outside!r}")
    return OUTSIDE if outside is None else canonical_label(outside)


def _sequences(labels: Labels) -> list[list[Any]]:
    return split_sequences([labels.distinct[code] for code in labels.codes.tolist()], labels.offsets)
