"""PyTorch modules. PyTorch is taken from ``sys.modules``, since a caller with a module has imported it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from nbopt._core.errors import warn
from nbopt._impl.invariance.models import Margins, ModelAdapter, as_numpy, checked_scores, class_margins
from nbopt._types import Floats, Indices

# Steps of autograd that only rearrange their input, and those that turn logits into probabilities.
_RESHAPING = ("Select", "Slice", "Squeeze", "Unsqueeze", "View", "Reshape", "UnsafeView", "Clone", "ToCopy")
_FINAL_ACTIVATIONS = ("Sigmoid", "Softmax")


class TorchAdapter(ModelAdapter):
    final_activation: str | None = None
    threshold = 0.0  # the single score at which the class changes

    def __init__(self, module: Any) -> None:
        self.torch: Any = sys.modules["torch"]
        self.module = module
        tensors = (each for each in chain(module.parameters(), module.buffers()) if each.is_floating_point())
        self.reference = next(tensors, self.torch.empty(0))
        self.rounding = min(4 * self.torch.finfo(self.reference.dtype).eps, 1e-6)

    @contextmanager
    def evaluation_mode(self) -> Iterator[None]:
        """Evaluate in eval mode, on copies of the buffers, whatever the caller's autograd mode."""
        parts = [
            (part, part.training, dict(part.named_buffers(recurse=False))) for part in self.module.modules()
        ]
        with self.torch.inference_mode(False), self.torch.enable_grad():
            try:
                for part, _, buffers in parts:
                    part.training = False
                    for name, buffer in buffers.items():
                        setattr(part, name, buffer.clone())
                yield
            finally:
                for part, training, buffers in parts:
                    part.training = training
                    for name, buffer in buffers.items():
                        setattr(part, name, buffer)

    def is_one_input(self, x: Floats) -> bool:
        try:
            with self.torch.no_grad():
                output = self._forward(self._tensor(x[None]))
        except Exception:  # it is then tried as a batch, where a fault of the module shows
            return False
        return output.ndim == 0 or (output.ndim <= 2 and len(output) == 1)

    def check_inputs(self, inputs: Floats, name: str) -> None:
        try:
            output = self._forward(self._tensor(inputs[:2].reshape(-1, *self.shape)).requires_grad_().clone())
        except RuntimeError as error:
            raise ValueError(
                f"model fails on {name}, read as inputs of shape {self.shape}: {error}"
            ) from error
        step = output.grad_fn
        while step is not None and step.name().startswith(_RESHAPING):
            step = step.next_functions[0][0]
        if step is not None and step.name().startswith(_FINAL_ACTIVATIONS):
            self.final_activation = step.name().partition("Backward")[0].lower()
            self.threshold = 0.5 if output.numel() == len(inputs[:2]) else 0.0

    def prepare(self, inputs: Floats, max_moves: Floats) -> None:
        if self.final_activation:
            warn(
                f"model ends in a {self.final_activation}, whose gradients vanish where it saturates, so "
                "the boxes come out too large. Pass the model without that layer, such as net[:-1]."
            )

    def scores(self, points: Floats) -> Floats:
        with self.torch.no_grad():
            output = self._forward(self._tensor(points.reshape(-1, *self.shape)))
        return checked_scores(as_numpy(self._rows(output, len(points))), len(points))

    def margins(self, points: Floats, labels: Indices, rivals: Indices, steps: Floats) -> Margins:
        """One forward pass, and a backward pass to the input alone for each rival."""
        torch, rows = self.torch, range(len(points))
        leaf = self._tensor(points.reshape(-1, *self.shape)).requires_grad_()
        output = self._rows(self._forward(leaf.clone()), len(points))  # the module may work in place
        scores = checked_scores(as_numpy(output), len(points))
        if not output.requires_grad:
            raise ValueError(
                "model has no gradient: its output is detached from its input, or is not a float"
            )
        output = output.reshape(len(points), -1)
        for rival in rivals.T:
            signs = output.new_zeros(scores.shape)
            signs[rows, labels.tolist()], signs[rows, rival.tolist()] = 1, -1
            signs = signs[:, -output.shape[1] :]
            [gradient] = torch.autograd.grad(output, leaf, signs, retain_graph=True, materialize_grads=True)
            yield class_margins(scores, labels, rival), as_numpy(gradient).reshape(len(points), -1)

    def _tensor(self, values: Floats) -> Any:
        return self.torch.tensor(values, dtype=self.reference.dtype, device=self.reference.device)

    def _forward(self, tensor: Any) -> Any:
        output = self.module(tensor)
        output = getattr(output, "logits", output)
        if not isinstance(output, self.torch.Tensor):
            raise TypeError(
                f"model must return a tensor of scores, or have .logits; got {type(output).__name__}"
            )
        return output - self.threshold if self.threshold else output

    @staticmethod
    def _rows(output: Any, n_points: int) -> Any:
        """Put back the axis that a final ``squeeze()`` takes from a batch of one."""
        return output.reshape(1, -1) if n_points == 1 and output.ndim < 2 else output
