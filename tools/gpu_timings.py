"""Time the CUDA kernels beside PyTorch, on data that is already on the card."""

import time
import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from statistics import median
from typing import Any

import numpy as np
import torch

from asv_benches._report import figure_row
from asv_benches._workload import Figure
from nbopt.cvar import CVaRRegressor, path
from nbopt.tensor import spectral_norm

# From here on the batches of a fit have their full size, so that two fits differ only in their epochs.
EPOCHS = 42
Row = tuple[str, float, dict[str, float]]


def seconds(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(4):  # the first compiles
        torch.cuda.synchronize()
        began = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return median(times[1:])


def gaussian(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda")


def cvar_rows(n_rows: int) -> Iterator[Row]:
    X = gaussian(n_rows, 128)
    X += 0.5 * X[:, :1].clone()
    noise = np.random.default_rng(0).standard_t(5, n_rows) * (0.3 * X[:, 1]).exp().cpu().numpy()
    y = (X @ gaussian(128)).cpu().numpy() + noise
    short, long = (CVaRRegressor(max_epochs=n, random_state=0, device="cuda") for n in (EPOCHS, 3 * EPOCHS))
    fit = seconds(lambda: short.fit(X, y))
    epoch = (seconds(lambda: long.fit(X, y)) - fit) / (2 * EPOCHS)
    yield f"One SGD epoch, {n_rows:,} x 128 float32, ms", 1e3 * epoch, {"at_most": 3}
    yield f"A whole fit of {EPOCHS} epochs, s", fit, {}
    many = seconds(lambda: path(short, X, y, tails=np.geomspace(0.01, 0.5, 32)))
    yield "`path` with 32 tails, in whole fits of one model", many / fit, {"at_most": 4}
    excess = short.gap_ / (short.objective_ - short.gap_)
    yield "That model's certified excess over the optimum", excess, {"at_most": 0.01}


def torch_sweeps(X: torch.Tensor, n_starts: int, n_sweeps: int) -> torch.Tensor:
    """Power sweeps on a batch. One product with the tensor serves the first two updates."""

    def unit(vectors: torch.Tensor) -> torch.Tensor:
        return vectors / vectors.norm(dim=1, keepdim=True)

    b, c = (unit(gaussian(len(X), n, n_starts)) for n in X.shape[2:])
    for _ in range(n_sweeps):
        matrices = torch.einsum("tijk,tks->tijs", X, c)
        a = unit(torch.einsum("tijs,tjs->tis", matrices, b))
        b = unit(torch.einsum("tijs,tis->tjs", matrices, a))
        gradient = torch.einsum("tjks,tjs->tks", torch.einsum("tijk,tis->tjks", X, a), b)
        c = unit(gradient)
    return gradient.norm(dim=1).amax(dim=1)


def our_sweeps(X: Any, n_starts: int, n_sweeps: int, device: str = "cuda") -> np.ndarray:
    options = {"n_starts": n_starts, "n_sweeps": n_sweeps, "bound": False, "random_state": 0}
    return spectral_norm(X, batch_ndim=1, device=device, **options).value


def tensor_rows(n: int, n_tensors: int) -> Iterator[Row]:
    large, batch = gaussian(1, n, n, n), gaussian(n_tensors, 8, 8, 8)

    def one_sweep(sweeps: Callable[..., Any]) -> float:
        return (seconds(lambda: sweeps(large, 256, 44)) - seconds(lambda: sweeps(large, 256, 4))) / 40

    sweep = one_sweep(our_sweeps)
    yield f"One sweep, {n}^3 float32, 256 starts, ms", 1e3 * sweep, {}
    yield "The same, times as fast as `torch.einsum`", one_sweep(torch_sweeps) / sweep, {"at_least": 1}
    ours, theirs = seconds(lambda: our_sweeps(batch, 32, 30)), seconds(lambda: torch_sweeps(batch, 32, 30))
    yield f"{n_tensors:,} tensors of 8^3, 32 starts, 30 sweeps, ms", 1e3 * ours, {}
    yield "The same, times as fast as batched PyTorch", theirs / ours, {"at_least": 5}
    differences = [
        np.abs(our_sweeps(X, 32, 30) / our_sweeps(X.cpu().numpy(), 32, 30, "cpu") - 1).max()
        for X in (large[:, :128, :128, :128], batch[:1000])
    ]
    yield "Largest relative difference from the CPU's norms", max(differences), {"at_most": 1e-5}


def main(n_rows: int = 10_000_000, n: int = 512, n_tensors: int = 100_000) -> None:
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")  # no TF32
    warnings.simplefilter("ignore")  # a fixed number of epochs or sweeps may stop short
    print("| Work | Measured | Target |", "| --- | --- | --- |", sep="\n")
    for title, value, target in chain(cvar_rows(n_rows), tensor_rows(n, n_tensors)):
        print(f"| {' | '.join(figure_row(Figure('', title, float, **target), value))} |", flush=True)
