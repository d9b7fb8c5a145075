"""The linear models' losses, as objectives for `descend`.

With `ranked`, ``loss`` returns a score that rises with the loss. That picks the same tail, is cheaper,
and has no flat part in which tau could get lost.
"""

from typing import NamedTuple

from nbopt._compiler.jit import jit
from nbopt._impl.cvar.loss_kernels import LOGISTIC, QUANTILE, multiclass_loss, scalar_loss
from nbopt._impl.cvar.row_kernels import PlainRows, SparseRowsWithOnes
from nbopt._types import Floats


@jit.methods
class ScalarLoss(NamedTuple):
    rows: PlainRows | SparseRowsWithOnes
    targets: Floats
    kind: int
    threshold: float
    ranked: bool
    outputs: Floats

    def size(self) -> int:
        return len(self.targets)

    def loss(self, w: Floats, i: int) -> float:
        self.outputs[0] = z = self.rows.dot(i, w, 0)
        if self.ranked and self.kind != QUANTILE:
            return abs(z - self.targets[i]) if self.kind < LOGISTIC else -z * self.targets[i]
        return scalar_loss(self.kind, z, self.targets[i], self.threshold)[0]

    def add_gradient(self, w: Floats, i: int, scale: float, out: Floats) -> None:
        slope = scalar_loss(self.kind, self.outputs[0], self.targets[i], self.threshold)[1]
        self.rows.add(i, scale * slope, out, 0)


@jit.methods
class MulticlassLoss(NamedTuple):
    rows: PlainRows | SparseRowsWithOnes
    targets: Floats
    kind: int
    ranked: bool
    outputs: Floats
    slopes: Floats

    def size(self) -> int:
        return len(self.targets)

    def loss(self, w: Floats, i: int) -> float:
        width = len(w) // len(self.outputs)
        for k in range(len(self.outputs)):
            self.outputs[k] = self.rows.dot(i, w, k * width)
        value, score = multiclass_loss(self.kind, self.outputs, int(self.targets[i]), self.slopes)
        return score if self.ranked else value

    def add_gradient(self, w: Floats, i: int, scale: float, out: Floats) -> None:
        width = len(w) // len(self.outputs)
        for k in range(len(self.outputs)):
            if self.slopes[k] != 0:
                self.rows.add(i, scale * self.slopes[k], out, k * width)
