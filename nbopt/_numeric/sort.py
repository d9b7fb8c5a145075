"""Sorting the few entries of an edge or a node in place. Numba's own sort takes seconds to compile."""

from nbopt._compiler.jit import jit
from nbopt._types import Array


@jit.helper
def sort_pairs(keys: Array, items: Array, count: int) -> None:
    """Shell sort of the first `count` keys, rising. Each item follows its key."""
    gap = 1
    while 9 * gap < count:
        gap = 9 * gap // 4 + 2
    while gap > 0:
        for last in range(gap, count):
            key, item, place = keys[last], items[last], last
            while place >= gap and keys[place - gap] > key:
                keys[place], items[place] = keys[place - gap], items[place - gap]
                place -= gap
            keys[place], items[place] = key, item
        gap = 0 if gap == 1 else max(4 * (gap - 1) // 9, 1)
