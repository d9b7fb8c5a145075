"""Dense and CSR tables behind one set of row methods."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats

# Unsigned indices spare each access the test for a negative index, which stops vectorisation.
_index = np.uint64


@jit.methods
class DenseRows(NamedTuple):
    """Rows less `centre`. It is subtracted entry by entry, so a large offset costs no accuracy."""

    values: Floats
    centre: Floats

    def dot(self, i: int, w: Floats, start: int) -> float:
        """The product of row `i` with the entries of `w` from `start` on."""
        total = 0.0
        for j in range(len(self.centre)):
            total += (self.values[i, j] - self.centre[j]) * w[_index(start + j)]
        return total

    def add(self, i: int, scale: float, out: Floats, start: int) -> None:
        """Add a multiple of row `i` to the entries of `out` from `start` on."""
        for j in range(len(self.centre)):
            out[_index(start + j)] += scale * (self.values[i, j] - self.centre[j])

    def load(self, i: int, scale: Floats, out: Floats, row: int) -> None:
        """Write row `i`, centred and with its columns scaled, to a row of `out`."""
        for j in range(len(self.centre)):
            out[row, j] = (self.values[i, j] - self.centre[j]) * scale[j]


@jit.methods
class PlainRows(NamedTuple):
    """Rows that are used as they are, of any float type."""

    values: Array

    def dot(self, i: int, w: Floats, start: int) -> float:
        total = 0.0
        for j in range(self.values.shape[1]):
            total += self.values[i, j] * w[_index(start + j)]
        return total

    def add(self, i: int, scale: float, out: Floats, start: int) -> None:
        for j in range(self.values.shape[1]):
            out[_index(start + j)] += scale * self.values[i, j]


@jit.methods
class SparseRows(NamedTuple):
    """CSR rows. Only `load` subtracts `centre`; callers of `dot` and `add` allow for it."""

    values: Array
    columns: Array
    starts: Array
    centre: Floats

    def dot(self, i: int, w: Floats, start: int) -> float:
        total = 0.0
        for entry in range(self.starts[i], self.starts[i + 1]):
            stay_rolled()  # vector gathers take half as long again as plain loads
            total += self.values[_index(entry)] * w[_index(start) + self.columns[_index(entry)]]
        return total

    def add(self, i: int, scale: float, out: Floats, start: int) -> None:
        for entry in range(self.starts[i], self.starts[i + 1]):
            out[_index(start) + self.columns[_index(entry)]] += scale * self.values[_index(entry)]

    def load(self, i: int, scale: Floats, out: Floats, row: int) -> None:
        for j in range(len(self.centre)):
            out[row, j] = -self.centre[j] * scale[j]
        for entry in range(self.starts[i], self.starts[i + 1]):
            column = self.columns[entry]
            out[row, column] = (self.values[entry] - self.centre[column]) * scale[column]


@jit.methods
class SparseRowsWithOnes(NamedTuple):
    """CSR rows and a last column of ones."""

    rows: SparseRows

    def dot(self, i: int, w: Floats, start: int) -> float:
        return self.rows.dot(i, w, start) + w[start + len(self.rows.centre)]

    def add(self, i: int, scale: float, out: Floats, start: int) -> None:
        self.rows.add(i, scale, out, start)
        out[start + len(self.rows.centre)] += scale


Rows = DenseRows | SparseRows
