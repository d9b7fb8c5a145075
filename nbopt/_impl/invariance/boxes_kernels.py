"""The rows of a batch of box programs, from gradients."""

from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices


@jit
def write_rows(
    margins: Floats,
    gradients: Floats,
    inputs: Floats,
    offsets: Floats,
    reaches: Floats,
    groups: Indices,
    rounding: float,
    rows: Indices,
    A: Floats,
    b: Floats,
) -> None:
    """Write each input's rows for one rival class at some noisy copies.

    `margins` is inputs by copies. `reaches` says how far each feature moves, down and up, for a unit of its
    group's column. The right sides give up what the model's rounding could cost, so that the corners keep
    the class.
    """
    n_groups, d = A.shape[2] // 2, inputs.shape[1]
    for t in range(len(inputs)):
        for copy in range(len(rows)):
            gradient, row = gradients[t, copy], A[t, rows[copy]]
            side, size = margins[t, copy], 0.0
            for j in range(d):
                side -= gradient[j] * offsets[t, copy, j]
                size += abs(gradient[j]) * (abs(inputs[t, j]) + reaches[t, 0, j] + reaches[t, 1, j])
            for j in range(d):
                row[groups[j]] += max(gradient[j], 0.0) * reaches[t, 0, j]
                row[n_groups + groups[j]] += max(-gradient[j], 0.0) * reaches[t, 1, j]
            allowance = (1e-9 + rounding) * abs(side) + rounding * size
            b[t, rows[copy]] = max(side - allowance, 0.0) if side >= -allowance else side
