"""CVaR in PyTorch's own operations, by the formula of Rockafellar and Uryasev (2000)."""

import math
from typing import Any

import torch
from torch import Tensor

from nbopt._core import checks


def cvar(
    losses: Tensor, tail: float, *, sample_weight: Any = None, smoothing: float = 0.0, dim: int | None = 0
) -> Tensor:
    """Return the mean of the worst share `tail` of the losses, as a tensor that can be differentiated.

    It is the minimum over t of ``t + mean(max(losses - t, 0)) / tail``. The loss on the tail's edge counts in
    part, and losses that tie there share its gradient equally. The time is linear, or that of a sort with
    weights or smoothing. A batch's tail underestimates the data's: :doc:`/torch` shows the unbiased form.

    Parameters
    ----------
    losses : Tensor
        Larger is worse. Any shape, on any device.
    tail : float
        In (0, 1]. A tail of 1 gives the mean.
    sample_weight : Tensor or array-like, optional
        One weight for each position along `dim`. They need not sum to 1.
    smoothing : float, default=0.0
        Smooths the tail's edge over plus and minus this much loss, which makes the gradient continuous. That
        raises the result by at most ``smoothing / (4 * tail)``.
    dim : int or None, default=0
        The dimension to reduce. ``None`` reduces all of them.

    Returns
    -------
    Tensor
        The shape of `losses` without that dimension, on their device.

    See Also
    --------
    nbopt.cvar.cvar : The same number, from arrays.

    Examples
    --------
    >>> import torch
    >>> from nbopt.torch import cvar
    >>> losses = torch.arange(5.0, requires_grad=True)
    >>> cvar(losses, 0.25).backward()  # all of the 4 and a quarter of the 3
    >>> losses.grad
    tensor([0.0000, 0.0000, 0.0000, 0.2000, 0.8000])
    """
    tail = checks.number(tail, "tail", above=0, at_most=1)
    smoothing = checks.number(smoothing, "smoothing", at_least=0)
    values = _read_losses(losses, dim)
    shares = None if sample_weight is None else _read_shares(sample_weight, values, losses, dim)
    mass = 1 / values.shape[-1] if shares is None else shares
    with torch.no_grad():
        threshold = _value_at_risk(values, shares, tail)
        if smoothing:
            threshold, in_tail = _smooth_edge(values, mass, tail, threshold, smoothing)
        else:
            in_tail = _sharp_edge(values, mass, tail, threshold)
    # The threshold is a minimiser, so by the envelope theorem it may be held fixed.
    excess = in_tail * (values - threshold + smoothing * (1 - in_tail))
    result = threshold.squeeze(-1) + (mass * excess).sum(-1) / tail
    return result.to(losses.dtype if losses.is_floating_point() else torch.get_default_dtype())


def _read_losses(losses: Any, dim: int | None) -> Tensor:
    """Return the losses in the widest type that their device has, with the reduced dimension last."""
    if not isinstance(losses, Tensor) or losses.is_complex():
        raise TypeError(
            f"losses must be a tensor of real numbers; got {getattr(losses, 'dtype', type(losses))}"
        )
    if losses.ndim == 0:
        raise ValueError("losses is a single number. Compute them with reduction='none'")
    if dim is not None:
        dim = checks.integer(dim, "dim", at_least=-losses.ndim, at_most=losses.ndim - 1)
    values = losses.reshape(-1) if dim is None else losses.movedim(dim, -1)
    if not values.shape[-1]:
        raise ValueError(f"losses is empty; its shape is {tuple(losses.shape)}")
    if not values.isfinite().all():
        raise ValueError("losses contains NaN or infinity")
    return values.to(torch.float32 if values.device.type == "mps" else torch.float64)


def _read_shares(given: Any, values: Tensor, losses: Tensor, dim: int | None) -> Tensor:
    if not isinstance(given, Tensor):
        given = torch.tensor(checks.real_array(given, "sample_weight"))
    weights = given.to(values.dtype).to(values.device)
    weights = weights.reshape(-1) if dim is None and weights.shape == losses.shape else weights
    if weights.shape != values.shape[-1:]:
        raise ValueError(f"sample_weight must have shape ({values.shape[-1]},); got {tuple(weights.shape)}")
    if not (weights.isfinite().all() & (weights >= 0).all() & (weights > 0).any()):
        raise ValueError("sample_weight must be finite, not negative, and not all zero")
    weights = weights / weights.detach().max()
    return weights / weights.sum()


def _value_at_risk(values: Tensor, shares: Tensor | None, tail: float) -> Tensor:
    """The largest loss at which the mass of those that are no smaller reaches `tail`."""
    n = values.shape[-1]
    if shares is None:
        return values.kthvalue(n + 1 - min(math.ceil(tail * n), n), keepdim=True).values
    ordered, order = values.sort(descending=True)
    cumulative = shares[order].cumsum(-1)
    return ordered.gather(-1, (cumulative < tail * cumulative[..., -1:]).sum(-1, keepdim=True))


def _sharp_edge(values: Tensor, mass: Tensor | float, tail: float, threshold: Tensor) -> Tensor:
    """The part of each loss that lies in the tail."""
    above, at = (values > threshold).to(values.dtype), (values == threshold).to(values.dtype)
    left = tail - (mass * above).sum(-1, keepdim=True)
    return above + at * (left / (mass * at).sum(-1, keepdim=True)).clamp(0, 1)


def _smooth_edge(
    values: Tensor, mass: Tensor | float, tail: float, value_at_risk: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """Return the threshold, and the part of each loss that lies in the tail.

    That part rises linearly across the edge, so the tail's mass is piecewise linear in the threshold, which
    is within `smoothing` of the value at risk. Measuring from there, in widths of the edge, keeps the sums
    exact.
    """
    places = ((values - value_at_risk) / (2 * smoothing)).clamp(-2, 2)
    kinks, order = torch.cat([places + 0.5, places - 0.5], -1).sort(descending=True)
    masses = mass * torch.ones_like(values)
    slopes = torch.cat([masses, -masses], -1).gather(-1, order).cumsum(-1)[..., :-1].clamp(min=0)
    widths = kinks[..., :-1] - kinks[..., 1:]
    gains = slopes * widths
    needed = (tail - (gains.cumsum(-1) - gains)).clamp(min=0)
    crossed = torch.where(
        needed > 0, (needed / gains).clamp(max=1), 0
    )  # the part of each piece above the root
    shift = (kinks[..., :1] - (crossed * widths).sum(-1, keepdim=True)).clamp(-0.5, 0.5)
    return value_at_risk + 2 * smoothing * shift, (places - shift + 0.5).clamp(0, 1)
