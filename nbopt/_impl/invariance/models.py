"""What `explain` asks of a model, and the answers for a plain function."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from nbopt._core import checks
from nbopt._core.foreign import is_from
from nbopt._impl.invariance.categories import Categories
from nbopt._types import Array, Floats, Indices

Margins: TypeAlias = Iterator[tuple[Floats, Floats]]

# About how many numbers a model is given at once.
BATCH_ENTRIES = 2**16


class ModelAdapter:
    """A classifier as `explain` sees it. Its points are inputs of the given `shape`, flattened to rows."""

    shape: tuple[int, ...]
    classes: Array | None = None
    categories = Categories({})
    is_linear = False
    rounding = 16 * sys.float_info.epsilon  # relative, in the model's own arithmetic

    def numbers(self, x: Any) -> Any:
        """The input in a form that holds only numbers."""
        return as_numpy(x)

    def is_one_input(self, x: Floats) -> bool:
        """Whether `x` is an input, and not a batch of them."""
        raise NotImplementedError

    def scores(self, points: Floats) -> Floats:
        """Return the class scores, with a row for each point."""
        raise NotImplementedError

    def margins(self, points: Floats, labels: Indices, rivals: Indices, steps: Floats) -> Margins:
        """For each column of `rivals`, yield the points' margins over that class, and their gradients.

        `steps` has the finite-difference step of each feature, for a model that has no gradient of its own.
        """
        raise NotImplementedError

    def check_inputs(self, inputs: Floats, name: str) -> None:
        """Raise if the model evidently cannot take these inputs."""

    def prepare(self, inputs: Floats, max_moves: Floats) -> None:
        """Prepare to give margins near these inputs, or raise if the model has no useful gradient.

        `max_moves` has the first input's largest moves, down and up.
        """

    def predict(self, points: Floats) -> Array:
        return self.scores(points).argmax(axis=1)

    def evaluation_mode(self) -> AbstractContextManager[Any]:
        return nullcontext()


def in_batches(function: Callable[[Floats], Array], points: Floats) -> Array:
    size = max(BATCH_ENTRIES // points.shape[1], 1)
    return np.concatenate([function(points[start : start + size]) for start in range(0, len(points), size)])


def as_two_class(scores: Floats) -> Floats:
    """Expand a binary classifier's one score s, on axis 1, to the two class scores (0, s)."""
    return np.concatenate([np.zeros_like(scores), scores], axis=1) if scores.shape[1] == 1 else scores


def checked_scores(scores: Any, n_points: int) -> Floats:
    found = checks.real_array(scores, "The model's output")
    if found.ndim not in (1, 2) or len(found) != n_points:
        raise ValueError(
            f"model must give a row of class scores for each input; got {found.shape} for {n_points}"
        )
    return as_two_class(found.reshape(n_points, -1))


def class_margins(scores: Floats, labels: Indices, rivals: Indices) -> Floats:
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


class FunctionAdapter(ModelAdapter):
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
        return as_two_class(scores[None])[0], as_two_class(jacobian.reshape(1, -1, size))[0]
