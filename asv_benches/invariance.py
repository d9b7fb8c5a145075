"""Workloads of nbopt.invariance. A program's quality is its value, and a score's is its masking curve."""

from functools import partial
from typing import Any

import numpy as np

from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt import InfeasibleError
from nbopt.invariance import explain, largest_box, masking_curve
from tests.reference.invariance import digits, gradient_scores, highs, random_program, relu_network, rows


def some_digits(scale: float) -> tuple[Any, np.ndarray]:
    model, inputs = digits(1000 if scale > 0.05 else 5)
    return model, inputs[: max(int(300 * scale), 2)]


def digit_programs(scale: float) -> list[Any]:
    """The hard form at 11 copies, with moves of 0.5. A copy of another class gets a limit of 0."""
    (model, inputs), generator = some_digits(scale), np.random.default_rng(0)
    offsets = np.vstack([np.zeros(64), 0.05 * generator.standard_normal((10, 64))])
    programs = (rows(relu_network(model), x, offsets, np.arange(64)) for x in inputs[:100])
    return [(A, np.maximum(b, 0), np.full(128, 0.5)) for A, b in programs]


def image_program(scale: float) -> list[Any]:
    """Synthetic rows for 11 copies and 50 rivals, with sizes that vary by patch, copy and rival."""
    generator, n_patches = np.random.default_rng(0), max(int(2352 * scale), 4)
    sizes = np.exp(
        sum(
            deviation * generator.standard_normal((*shape, 1, n_patches))
            for deviation, shape in [(0.4, (1, 1)), (0.2, (11, 1)), (0.15, (1, 50))]
        )
    )
    A = (sizes * generator.gamma(30, 1 / 30, (11, 50, 2, n_patches))).reshape(550, -1)
    margins = np.linspace(2, 11, 50) * generator.uniform(0.9, 1.1, (11, 1))
    return [(A, margins.ravel(), np.full(2 * n_patches, 0.1))]


def sparse_program(scale: float) -> list[Any]:
    """Nearly every row binds, which a dense basis handles worst."""
    generator, shape = np.random.default_rng(0), (300, max(int(3000 * scale), 20))
    A = generator.exponential(size=shape) * (generator.random(shape) < 0.02)
    return [(A, A.sum(axis=1) * generator.uniform(0.1, 0.3, len(A)), np.ones(shape[1]))]


def ours(programs: Any, n_jobs: int | None) -> list[np.ndarray]:
    return [largest_box(*program).x for program in programs]


def by_highs(programs: Any) -> list[np.ndarray]:
    return [highs(*program, presolve=False) for program in programs]


def explain_digits(data: Any, n_jobs: int | None, **options: Any) -> np.ndarray:
    return explain(*data, random_state=0, n_jobs=n_jobs, **options).scores


def masked(data: Any, scores: np.ndarray) -> float:
    return masking_curve(*data, scores, fill=0.5, random_state=0).mean


def our_masking(scale: float, **options: Any) -> float:
    return masked(some_digits(scale), explain_digits(some_digits(scale), None, **options))


def their_masking(name: str, scale: float) -> float:
    return masked(some_digits(scale), gradient_scores(*some_digits(scale), 0.5)[name])


def agreements(scale: float) -> float:
    count = 0
    for program in map(random_program, range(max(int(600 * scale), 1))):
        x = highs(*program)
        try:
            value = largest_box(*program).value
            count += x is not None and abs(value - x.sum()) <= 1e-7
        except InfeasibleError:
            count += x is None
    return count


WORKLOADS = [
    *(
        Workload(
            name,
            title,
            data,
            ours,
            lambda programs, solutions: float(np.sum(solutions)),
            [Peer("HiGHS", by_highs, floor=floor)],
            maximise=True,
        )
        for name, title, data, floor in [
            ("digit_programs", "100 programs from digits, 99 x 128", digit_programs, 10),
            ("image_program", "A program of image size, 550 x 4,704", image_program, 50),
            ("sparse_program", "A program of 300 x 3,000, 2% nonzero", sparse_program, None),
        ]
    ),
    Workload(
        "explain",
        "Explaining 300 digits for an MLP",
        some_digits,
        partial(explain_digits, data_range=(0, 1)),
        masked,
        grows=True,
    ),
]
FIGURES = [
    Figure("highs", "Of 600 random programs, those with HiGHS's status and value", agreements, at_least=600),
    Figure("range", "Masking: caps from the range", partial(our_masking, data_range=(0, 1)), at_most=0.16),
    Figure("baseline", "Masking: caps towards the fill", partial(our_masking, baseline=0.5)),
    Figure("published", "Masking: the published settings", partial(our_masking, preset="published")),
    *(
        Figure(name.replace(" ", "_").lower(), f"Masking: {name}", partial(their_masking, name))
        for name in ("gradient", "SmoothGrad", "integrated gradients")
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
