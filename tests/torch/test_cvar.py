"""The tail loss against its definition as a minimum."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar

from nbopt.torch import cvar

generator = np.random.default_rng(0)
LOSSES = {"distinct": generator.standard_normal(23), "tied": generator.integers(0, 4, 23).astype(float)}
WEIGHTS = generator.random(23) * (np.arange(23) % 4 > 0)


def minimum(losses, tail, weights, smoothing):
    def objective(threshold):
        excess = losses - threshold
        hinge = np.maximum(excess, 0)
        if smoothing:
            hinge = np.where(np.abs(excess) < smoothing, (excess + smoothing) ** 2 / (4 * smoothing), hinge)
        return threshold + np.average(hinge, weights=weights) / tail

    return min(
        minimize_scalar(objective, bounds=(-20, 20), options={"xatol": 1e-12}).fun, *map(objective, losses)
    )


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize("smoothing", [0, 1e-12, 0.3, 5])
def test_it_is_the_minimum_over_thresholds(kind, weights, smoothing):
    for tail in (1e-3, 2 / 23, 0.3, 1):
        losses = torch.tensor(LOSSES[kind], requires_grad=True)
        found = cvar(losses, tail, sample_weight=weights, smoothing=smoothing)
        assert found.item() == pytest.approx(minimum(LOSSES[kind], tail, weights, smoothing), abs=1e-8)
        found.backward()
        assert losses.grad.sum().item() == pytest.approx(1)
        assert losses.grad.min() >= 0


@pytest.mark.parametrize("smoothing", [0, 0.3])
@pytest.mark.parametrize("dim", [0, -1, None])
def test_gradients_along_any_dimension(smoothing, dim):
    losses = torch.tensor(LOSSES["distinct"][:20].reshape(4, 5), requires_grad=True)
    weights = torch.tensor(0.5 + WEIGHTS[: 20 if dim is None else losses.shape[dim]], requires_grad=True)

    def tails(losses, weights):
        return [
            cvar(losses, 0.37, sample_weight=each, smoothing=smoothing, dim=dim) for each in (weights, None)
        ]

    assert torch.autograd.gradcheck(lambda *given: tuple(tails(*given)), (losses, weights))
    first = losses.ravel() if dim is None else losses.movedim(dim, -1)[0]
    assert tails(losses, weights)[1].ravel()[0].item() == pytest.approx(
        cvar(first, 0.37, smoothing=smoothing).item()
    )


def test_ties_share_the_gradient_and_the_type_is_kept():
    losses = torch.ones(4, dtype=torch.bfloat16, requires_grad=True)
    (found := cvar(losses, 0.25)).backward()
    assert (found.dtype, losses.grad.tolist()) == (torch.bfloat16, [0.25] * 4)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("losses", [[1.0], torch.ones(0), torch.tensor(1.0), torch.tensor([np.nan])]),
        ("tail", [0, 1.5]),
        ("sample_weight", [[1, -1], [0, 0], [1, 1, 1], torch.tensor([1, np.inf])]),
        ("smoothing", [-1]),
        ("dim", [1, 0.5]),
    ],
)
def test_bad_input_is_refused_by_name(name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=name):
            cvar(**{"losses": torch.ones(2), "tail": 0.5, name: value})
