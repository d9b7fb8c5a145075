"""The rows of a batch of box programs, from gradients."""

from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices


@jit
def write_constraints(
    margins: Floats,
    gradients: Floats,
    inputs: Floats,
    offsets: Floats,
    feature_steps: Floats,
    groups: Indices,
    rounding: float,
    rows: Indices,
    A: Floats,
    b: Floats,
) -> None:
    """Write each input's constraints for one rival class at some noisy copies.

    With the margin z and its gradient h at the copy ``x + n``, the constraint of Hara, Ikeno, Soma and
    Maehara (2018) is ``max(h, 0) @ down + max(-h, 0) @ up <= z - h @ n``, with the coefficients summed over
    each group.

    `margins` is inputs by copies. `feature_steps` says how far each feature moves, down and up, for a unit of
    its group's variable. The right-hand side is reduced by a bound on the model's rounding error, so that the
    box's corners keep the class in floating point too.
    """
    n_groups, d = A.shape[2] // 2, inputs.shape[1]
    for t in range(len(inputs)):
        for copy in range(len(rows)):
            gradient, row = gradients[t, copy], A[t, rows[copy]]
            rhs, magnitude = margins[t, copy], 0.0
            for j in range(d):
                rhs -= gradient[j] * offsets[t, copy, j]
                magnitude += abs(gradient[j]) * (
                    abs(inputs[t, j]) + feature_steps[t, 0, j] + feature_steps[t, 1, j]
                )
            for j in range(d):
                row[groups[j]] += max(gradient[j], 0.0) * feature_steps[t, 0, j]
                row[n_groups + groups[j]] += max(-gradient[j], 0.0) * feature_steps[t, 1, j]
            rounding_margin = (1e-9 + rounding) * abs(rhs) + rounding * magnitude
            b[t, rows[copy]] = max(rhs - rounding_margin, 0.0) if rhs >= -rounding_margin else rhs
