"""The training options that the estimators share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from nbopt._core import checks
from nbopt._numeric import lbfgs


@dataclass(frozen=True)
class TrainingSettings:
    c1: float
    c2: float
    min_freq: float
    all_possible_states: bool
    stopping: lbfgs.StoppingCriteria
    n_memories: int = 6
    max_iter_name: str = "max_iter"
    callback: Callable[[int, float], object] | None = None


def switch(value: Any, name: str) -> bool:
    """A flag that may also be written as CRFsuite's are: 0 or 1, or ``None`` for off."""
    return (
        bool(value) if value is None or (type(value) is int and value in (0, 1)) else checks.flag(value, name)
    )


def check_settings(given: Mapping[str, Any]) -> TrainingSettings:
    checks.flag(given["progress"], "progress")
    return TrainingSettings(
        checks.number(given["c1"], "c1", at_least=0),
        checks.number(given["c2"], "c2", at_least=0),
        checks.number(given["min_freq"], "min_freq"),
        switch(given["all_possible_states"], "all_possible_states"),
        lbfgs.StoppingCriteria(
            checks.integer(given["max_iter"], "max_iter", at_least=1),
            tol := checks.number(given["tol"], "tol", at_least=0),
            gradient_tol=min(tol, 1e-5),
        ),
    )
