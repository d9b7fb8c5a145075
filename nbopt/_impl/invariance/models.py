"""What `explain` asks of a model, and the answers for a plain function."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from nbopt._core import checks
from nbopt._core.foreign import is_from
from nbopt._types import Array, Floats, Indices

Margins: TypeAlias = Iterator[tuple[Floats, Floats]]

# About how many numbers a model is given at once.
BATCH_ENTRIES = 2**16


class Model:
    """A classifier of flat points, which stand for inputs of some `shape`."""

    shape: tuple[int, ...]
    classes: Array | None = None
    is_linear = False
    rounding = 16 * sys.float_info.epsilon  # relative, in the model's own arithmetic

    def is_one_input(self, x: Floats) -> bool:
        """Whether `x` is an input, and not a batch of them."""
        raise NotImplementedError

    def scores(self, points: Floats) -> Floats:
        """Points by classes."""
        raise NotImplementedError

    def margins(self, points: Floats, labels: Indices, rivals: Indices, steps: Floats) -> Margins:
        """For each column of `rivals`, yield the points' margins over that class, and their gradients.

        `steps` has a small move of each point's features, for a model that has no gradient of its own.
        """
        raise NotImplementedError

    def admit(self, inputs: Floats, name: str) -> None:
        """Refuse inputs that the model is seen not to take."""

    def prepare(self, inputs: Floats) -> None:
        """Get ready to give margins near these inputs, or say why there are none."""

    def predict(self, points: Floats) -> Array:
        return self.scores(points).argmax(axis=1)

    def in_use(self) -> AbstractContextManager[Any]:
        return nullcontext()


def in_batches(function: Callable[[Floats], Array], points: Floats) -> Array:
    size = max(BATCH_ENTRIES // points.shape[1], 1)
    return np.concatenate([function(points[start : start + size]) for start in range(0, len(points), size)])


def two_sided(scores: Floats) -> Floats:
    """A binary classifier's one score is its second class's margin over the first. Classes are on axis 1."""
    return np.concatenate([np.zeros_like(scores), scores], axis=1) if scores.shape[1] == 1 else scores


def checked_scores(scores: Any, n_points: int) -> Floats:
    found = checks.real_array(scores, "The model's output")
    if found.ndim not in (1, 2) or len(found) != n_points:
        raise ValueError(
            f"model must give a row of class scores for each input; got {found.shape} for {n_points}"
        )
    return two_sided(found.reshape(n_points, -1))


def gaps(scores: Floats, labels: Indices, rivals: Indices) -> Floats:
    rows = np.arange(len(scores))
    return scores[rows, labels] - scores[rows, rivals]


def margins_by_point(
    linearise: Callable[[int], tuple[Floats, Floats]], labels: Indices, rivals: Indices
) -> Margins:
    """Margins from each point's scores and whole Jacobian, of which only the rivals' rows are kept."""
    margins, gradients = [], []
    for point, (label, others) in enumerate(zip(labels, rivals, strict=True)):
        scores, jacobian = linearise(point)
        margins.append(scores[label] - scores[others])
        gradients.append(jacobian[label] - jacobian[others])
    return zip(np.stack(margins, axis=1), np.stack(gradients, axis=1), strict=True)


def as_numpy(value: Any) -> Any:
    """A PyTorch tensor's numbers, or the value itself."""
    return value.detach().cpu().double().numpy() if is_from(value, "torch", "Tensor") else value


class Function(Model):
    """A function of one input that gives its scores and their Jacobian."""

    def __init__(self, function: Callable[[Floats], Any]) -> None:
        self.function = function

    def is_one_input(self, x: Floats) -> bool:
        try:
            self._linearised(self.function(x.copy()), x.shape)
        except Exception:  # it is then tried as a batch, where a fault of the function shows
            return False
        return True

    def scores(self, points: Floats) -> Floats:
        outputs = map(self._call, points)
        rows = [np.atleast_1d(as_numpy(each[0] if isinstance(each, tuple) else each)) for each in outputs]
        return checked_scores(rows, len(points))

    def margins(self, points: Floats, labels: Indices, rivals: Indices, steps: Floats) -> Margins:
        def linearise(point: int) -> tuple[Floats, Floats]:
            return self._linearised(self._call(points[point]), self.shape)

        return margins_by_point(linearise, labels, rivals)

    def _call(self, point: Floats) -> Any:
        try:
            return self.function(point.reshape(self.shape).copy())
        except Exception as error:
            error.add_note(
                f"model was called on one NumPy input of shape {self.shape}. For a network, pass the module "
                "itself."
            )
            raise

    @staticmethod
    def _linearised(output: Any, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        if not isinstance(output, tuple) or len(output) != 2:
            raise TypeError("A model that is a function must return a tuple (scores, Jacobian)")
        scores = checks.real_array(np.atleast_1d(as_numpy(output[0])), "The model's output", shape=(None,))
        jacobian, size = checks.real_array(as_numpy(output[1]), "The model's Jacobian"), int(np.prod(shape))
        allowed = [(len(scores), *shape), (len(scores), size), *[shape, (size,)] * (len(scores) == 1)]
        if jacobian.shape not in allowed:
            raise ValueError(f"The model's Jacobian must have shape {allowed[0]}; got {jacobian.shape}")
        return two_sided(scores[None])[0], two_sided(jacobian.reshape(1, -1, size))[0]
