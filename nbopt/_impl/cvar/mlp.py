"""Training and running a perceptron, on standardised inputs and targets."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar, slices
from nbopt._core.threads import count_blocks, run_blocks
from nbopt._impl.cvar import mlp_kernels as kernel
from nbopt._impl.cvar.design import rows_of
from nbopt._impl.cvar.mlp_kernels import Network, Training
from nbopt._impl.cvar.problem import Risk, evaluate_losses, mixed_risk, standardise_targets
from nbopt._impl.cvar.smooth_kernels import Loss
from nbopt._impl.cvar.whitening import measure, reciprocal
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats

ACTIVATIONS = {"relu": kernel.RELU, "tanh": kernel.TANH, "softsign": kernel.SOFTSIGN}


class MLPSettings(NamedTuple):
    """A `validation_fraction` of 0 trains on all rows, to the end."""

    hidden: tuple[int, ...]
    activation: int
    learning_rate: float
    batch: int | None
    max_epochs: int | None
    validation_fraction: float
    seed: int
    progress: bool


class MLPFit(NamedTuple):
    """Layers in the user's units, the objective, and its relative fall in the last twentieth of training."""

    coefs: list[Floats]
    intercepts: list[Floats]
    objective: float
    improvement: float
    n_epochs: int
    constant: bool


def train(X: Any, y: Floats, shares: Floats, risk: Risk, settings: MLPSettings) -> MLPFit:
    generator = np.random.default_rng(settings.seed)
    held_out = _hold_out(y, risk, settings.validation_fraction, generator)
    order, sizes = np.flatnonzero(~held_out), (X.shape[1], *settings.hidden, risk.n_outputs)
    n_rows = len(order)
    batch = min(settings.batch or max(128, int(min(8 / risk.tail, 1024))), n_rows)
    n_weights = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(sizes))
    require_memory(
        48 * n_weights + 24 * max(batch, 128) * sum(sizes), "This network", "Use smaller hidden_layer_sizes."
    )
    moments = measure(X, shares, True, False)
    scale, rows = reciprocal(moments.spread), rows_of(X, moments.centre)
    y_centre, y_scale = standardise_targets(y, shares, risk, True)
    loss, unit = Loss(risk.kind, risk.scaled_threshold(y_scale), (y - y_centre) / y_scale), risk.unit(y_scale)
    network = _network([_random_layer(generator, *shape) for shape in pairwise(sizes)], settings.activation)
    # One standardised weight is this many of the user's. Biases are not penalised.
    factors = [
        np.append(np.ones(fan_in), 0)[:, None] * np.ones(fan_out) for fan_in, fan_out in pairwise(sizes)
    ]
    factors[0][:-1] *= scale[:, None]
    factors[-1] *= y_scale
    penalty = (np.concatenate(factors, axis=None) * np.sqrt(risk.l2 / unit)) ** 2
    n_epochs = settings.max_epochs or max(200, -(-2000 * batch // n_rows))
    tail = 1.0 if risk.mean_weight == 1 else max(risk.tail, float(shares.min()))
    training = Training(
        tail=tail,
        mean_weight=risk.mean_weight,
        batch=batch,
        n_steps=n_epochs * n_rows // batch,
        learning_rate=settings.learning_rate,
        scale=scale,
        row_weights=shares * (n_rows / shares[order].sum()),
        penalty=penalty,
        stats=np.array([(0, 0.0, 0.3)], kernel.STATS),
        moments=np.zeros((2, n_weights)),
        order=order,
        stream=new_stream(settings.seed, 0),
    )
    validation = (
        _Validation(X, moments.centre, scale, loss, shares, held_out, risk) if held_out.any() else None
    )

    def objective() -> tuple[float, Floats]:
        z = _outputs(network, rows, scale, len(y))
        values = evaluate_losses(loss, z).values
        if not np.isfinite(values).all():
            raise ValueError("Training diverged; lower learning_rate")
        return mixed_risk(values, shares, tail, risk.mean_weight) + penalty @ network.weights**2 / 2, z

    last_twentieth, before = training.n_steps * 19 // 20, 0.0
    # Overfitting can begin within a few epochs, so the early looks are closer together.
    looks = np.linspace(0, 1, 2 if validation is None else 100) ** 2 * training.n_steps
    with progress_bar(settings.progress, training.n_steps, "steps") as advance:
        for first, last in pairwise(np.union1d(looks.astype(int), [last_twentieth]).tolist()):
            if first == last_twentieth:
                before = objective()[0]
            for start, stop in slices(last - first):
                kernel.train(network, rows, loss, training, first + start, first + stop)
                advance(stop - start)
            if validation is not None and validation.overfits(network, last / training.n_steps):
                break
    reached, z = objective()
    improvement = (before - reached) / max(reached, 0.05)
    if validation is not None and validation.best_time < 1:
        network.weights[:] = validation.best_weights
        (reached, z), improvement = objective(), improvement if validation.best_time > 0.95 else 0.0
    layers = np.split(network.weights, network.starts[1:])
    layers = [layer.reshape(factor.shape) for layer, factor in zip(layers, factors, strict=True)]
    coefs = [(layer * factor)[:-1] for layer, factor in zip(layers, factors, strict=True)]
    intercepts = [layer[-1].copy() for layer in layers]
    intercepts[-1] = intercepts[-1] * y_scale + y_centre
    intercepts[0] -= moments.centre @ coefs[0]
    return MLPFit(
        coefs,
        intercepts,
        float(reached * unit),
        float(improvement),
        -(-last * n_epochs // training.n_steps),
        bool(np.ptp(z, axis=0).max() < 0.01),
    )


def _hold_out(y: Floats, risk: Risk, fraction: float, generator: np.random.Generator) -> Array:
    """Mark rows that are evenly spaced in the order of y. Each class keeps a row to train on."""
    held_out = np.zeros(len(y), bool)
    if fraction:
        order, count = np.lexsort([generator.random(len(y)), y]), max(round(fraction * len(y)), 1)
        held_out[order[((np.arange(count) + 0.5) * len(y) / count).astype(int)]] = True
        held_out[order[0 if risk.regression else np.unique(y[order], return_index=True)[1]]] = False
    return held_out


class _Validation:
    """The weights with the least risk on held-out rows so far, and when they were reached, from 0 to 1."""

    def __init__(
        self, X: Any, centre: Floats, scale: Floats, loss: Loss, shares: Floats, held_out: Array, risk: Risk
    ) -> None:
        self.rows, self.scale = rows_of(X[held_out], centre), scale
        self.loss, self.shares = (
            loss._replace(targets=loss.targets[held_out]),
            checks.shares(shares[held_out]),
        )
        # A tail of a few rows is mostly noise.
        self.tail, self.mean_weight = min(max(risk.tail, 30 / len(self.shares)), 1.0), risk.mean_weight
        self.least, self.best_time, self.best_weights = np.inf, 1.0, np.empty(0)

    def overfits(self, network: Network, time: float) -> bool:
        """Look at the network, and say whether it has long been clearly worse than the best."""
        values = evaluate_losses(self.loss, _outputs(network, self.rows, self.scale, len(self.shares))).values
        risk = (
            mixed_risk(values, self.shares, self.tail, self.mean_weight)
            if np.isfinite(values).all()
            else np.inf
        )
        # The least of many noisy looks flatters its weights, and the last ones have settled as the rate fell.
        benefit_of_doubt = 1 + 0.5 / np.sqrt(self.tail * len(self.shares)) if time == 1 else 1
        if risk < self.least * benefit_of_doubt:
            self.least, self.best_time, self.best_weights = risk, time, network.weights.copy()
        # The falling rate often brings a late gain, which a short patience would lose.
        return time > self.best_time + 0.3 and time > 3 * self.best_time and risk > 1.2 * self.least


def predict(X: Any, coefs: list[Floats], intercepts: list[Floats], activation: int) -> Floats:
    network = _network([np.vstack(layer) for layer in zip(coefs, intercepts, strict=True)], activation)
    if network.sizes[0] != X.shape[1]:
        raise ValueError(f"coefs_[0] has {network.sizes[0]} rows, but X has {X.shape[1]} columns")
    return _outputs(network, rows_of(X, np.zeros(X.shape[1])), np.ones(X.shape[1]), X.shape[0])


def _outputs(network: Network, rows: Any, scale: Floats, n_rows: int) -> Floats:
    out, work = np.empty((n_rows, network.sizes[-1])), 2 * n_rows * len(network.weights)
    n_blocks = count_blocks(work, n_rows / 128)
    run_blocks(kernel.predict, n_blocks, n_blocks, network, rows, scale, out, work=work)
    return out


def _random_layer(generator: np.random.Generator, fan_in: int, fan_out: int) -> Floats:
    """Glorot's uniform start."""
    return generator.uniform(-1, 1, (fan_in + 1, fan_out)) * np.sqrt(6 / (fan_in + fan_out))


def _network(layers: list[Floats], activation: int) -> Network:
    if any(below.shape[1] + 1 != len(above) for below, above in pairwise(layers)):
        raise ValueError("the shapes in coefs_ do not fit together")
    sizes = np.array([len(layers[0]) - 1, *(layer.shape[1] for layer in layers)])
    starts = np.cumsum([0, *(layer.size for layer in layers[:-1])])
    return Network(sizes, starts, activation, np.concatenate(layers, axis=None, dtype=np.float64))
