"""What the hypergraph formats share: rows with their line numbers, weights, and refusals."""

import math
from collections.abc import Iterable

import numpy as np

from nbopt._impl.hypergraph.arrays import heads_of, tails_of
from nbopt.hypergraph import Hypergraph


class ContentError(ValueError):
    """A place in a file and its fault, or what a format cannot hold. The caller adds the file or format."""


def content(lines: list[str], blanks: str | None = None) -> tuple[list[int], list[str]]:
    """The numbers and the text of the lines that are not comments, and hold more than `blanks`."""
    numbers = [
        number
        for number, line in enumerate(lines, 1)
        if (text := line.strip().strip(blanks)) and text[0] not in "#%"
    ]
    return numbers, [lines[number - 1] for number in numbers]


def weight(value: str | float, place: str) -> float:
    try:
        found = float(value)
    except (ValueError, OverflowError):
        found = math.nan
    if not 0 <= found < math.inf:
        raise ContentError(
            f"{place}: a weight must be a finite number that is not negative; got {value!r:.80}"
        )
    return found


def refuse(faults: Iterable[tuple[object, str]]) -> None:
    """Each fault is a condition, or an array of them, and what it is called."""
    for condition, name in faults:
        if np.any(np.asarray(condition)):
            raise ContentError(f'{name}. Pass format="hif"')


def sides(H: Hypergraph, words: list[str], separator: str) -> list[list[str]]:
    """Each edge's tails as text, and if it is directed its heads. `words` stand for the pins."""
    return [
        list(map(separator.join, side(H.arrays, words))) for side in (tails_of, heads_of)[: 1 + H.directed]
    ]
