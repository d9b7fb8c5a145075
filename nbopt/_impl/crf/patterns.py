"""Which label patterns get a weight."""

from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any

from nbopt._impl.crf.automata import require_automaton_fits
from nbopt._impl.crf.labels import read_patterns, seen_patterns
from nbopt._impl.crf.settings import switch

# Takes an order, and returns `count_ngrams` of the training labels.
NgramCounter = Callable[[int], Counter[tuple[Any, ...]]]


def choose_patterns(
    ngrams: NgramCounter, classes: list[Any], order: int, patterns: Any, all_pairs: Any, min_freq: float
) -> list[tuple[Any, ...]]:
    """The user's patterns or else those seen, and every pair too if `all_pairs`."""
    require_automaton_fits(len(classes) + 1, len(classes))
    if patterns is None:
        chosen = seen_patterns(ngrams(order), classes, min_freq)
    else:
        chosen = read_patterns(patterns, classes, "patterns")
    if switch(all_pairs, "all_possible_transitions") and min_freq <= 0 < order:
        chosen = list(dict.fromkeys([*product(classes, repeat=2), *chosen]))
    return chosen
