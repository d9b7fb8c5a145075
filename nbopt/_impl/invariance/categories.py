"""Categorical columns, which have no gradient: each of their other categories is tried instead.

A column of numbers can move down, to all its lower categories, and up. A column of strings has one move, to
all its other categories. A move enters the program as a variable that costs, at its cap, the largest loss of
margin among its categories. It is taken whole or not at all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nbopt._core.foreign import is_pandas
from nbopt._core.frames import as_pandas
from nbopt._types import Array, Floats, Indices

NO_WORD = -1.0


class Categories:
    """The categorical columns of a model's input. In a row of floats, a string is its number in `words`."""

    def __init__(self, known: dict[int, list[Any]]) -> None:
        self.words: dict[int, dict[Any, int]] = {}
        self.values: dict[int, Floats] = {}
        for j, categories in sorted(known.items()):
            if any(isinstance(each, str) for each in categories):
                self.values[j] = np.unique(self._codes(j, categories))
            else:
                self.values[j] = np.unique(
                    np.array([each for each in categories if not pd.isna(each)], float)
                )

    def _codes(self, j: int, words: Any) -> list[int]:
        codes = self.words.setdefault(j, {})
        return [codes.setdefault(np.nan if word != word else word, len(codes)) for word in words]

    def encode_input(self, x: Any) -> Any:
        """Number the strings of a table, or of one row. Anything else is returned as it is."""
        table = as_pandas(x)
        if not (is_pandas(table) or isinstance(table, list | tuple | np.ndarray)):
            return x
        kinds = {
            dtype.kind
            for dtype in np.ravel(getattr(table, "dtypes", getattr(table, "dtype", [np.dtype(object)])))
        }
        if not (kinds & set("OU") or self.words) or (cells := np.array(table, object)).ndim not in (1, 2):
            return x
        for j, column in enumerate(np.atleast_2d(cells).T):
            if j in self.words or any(isinstance(each, str) for each in column):
                column[:] = self._codes(j, [np.nan if each is pd.NA else each for each in column])
        return cells.tolist()

    def encode_argument(self, value: Any, n_columns: int) -> Any:
        """The same for a value for each feature. Anything but a string is NO_WORD in a column of strings."""
        if not self.words or (cells := np.array(value, object)).shape[-1:] not in ((), (1,), (n_columns,)):
            return value
        cells = np.array(np.broadcast_to(cells, (*cells.shape[:-1], n_columns)))
        for j in self.words:
            column = cells.reshape(-1, n_columns)[:, j]
            column[:] = [self._codes(j, [each])[0] if isinstance(each, str) else NO_WORD for each in column]
        return cells.tolist()

    def decode(self, points: Floats) -> Array:
        table = points.astype(object if self.words else float)
        for j, codes in self.words.items():
            table[:, j] = np.array(list(codes), object)[points[:, j].astype(int)]
        return table

    def moves(self, x: Floats, baseline: Floats | None) -> dict[tuple[int, int], Floats]:
        """The categories that one input may take, by the side, which is 0 for down, and the column."""
        found = {}
        for j, values in self.values.items():
            if j in self.words:
                has_target = baseline is not None and baseline[j] != NO_WORD
                allowed = baseline[j : j + 1] if baseline is not None and has_target else values
                found[1, j] = allowed[allowed != x[j]]
            else:
                if baseline is not None and baseline[j] in values:
                    values = values[(values - x[j]) * (values - baseline[j]) <= 0]
                found[0, j], found[1, j] = values[values < x[j]], values[values > x[j]]
        return {move: values for move, values in found.items() if len(values)}


def margin_losses(
    scores: Callable[[Floats], Floats],
    x: Floats,
    label: int,
    rivals: Indices,
    moves: dict[tuple[int, int], Floats],
) -> Floats:
    """For each move, the most that one of its categories takes from the margin over each rival."""
    sizes = [len(values) for values in moves.values()]
    trials = np.tile(x, (1 + sum(sizes), 1))
    columns = np.repeat([j for _, j in moves], sizes)
    trials[np.arange(1, len(trials)), columns] = np.concatenate(list(moves.values()))
    found = scores(trials)
    margins = found[:, [label]] - found[:, rivals]
    return np.maximum.reduceat(np.maximum(margins[0] - margins[1:], 0), np.cumsum([0, *sizes[:-1]]))
