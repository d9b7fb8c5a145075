"""A whole fit of `DictionarySelection`: its checked options, the selection and the refinement."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.progress import Advance
from nbopt._impl.dictionary.candidates import Candidates
from nbopt._impl.dictionary.coding import Codes, encode, require_in_range
from nbopt._impl.dictionary.constraints import Average, Sparsity
from nbopt._impl.dictionary.refinement import (
    DEFAULT_STEPS,
    MAX_EXTENSION,
    refine,
    steps_by_batches,
    steps_by_mod,
)
from nbopt._impl.dictionary.selection import GAIN_RULES, select_by_replacement, select_by_sds_omp
from nbopt._types import Floats, Indices

# Whether refinement has levelled off is judged on at most this many rows.
_N_PROBES = 1024


class SelectionSettings(NamedTuple):
    n_atoms: int
    method: str
    # None for 1 plus the coherence.
    smoothness: float | None
    decay: bool
    exact: bool
    subsample: int | None
    refinement: str | None
    refine_steps: int
    max_refine_steps: int

    @classmethod
    def read(cls, model: Any, n_atoms: int, sparsity: Sparsity, exact: bool) -> "SelectionSettings":
        decay, smoothness = checks.flag(model.decay, "decay"), None
        if not _is(model.smoothness, "coherence"):
            smoothness = checks.number(model.smoothness, "smoothness", at_least=1e-3, at_most=1e3)
        method = _method(model.method, model.constraint, tuned=decay or smoothness != 1)
        refinement = _refinement(model.refine, sparsity)
        steps = model.refine_steps
        if steps is not None:
            steps = checks.integer(steps, "refine_steps", at_least=1)
        steps = 0 if refinement is None else steps or DEFAULT_STEPS[refinement]
        most = steps * (MAX_EXTENSION if model.refine_steps is None else 1)
        subsample = None
        if _is(model.subsample, "auto"):
            subsample = max(500, 2 * n_atoms) if refinement and sparsity.can_be_sampled else None
        elif model.subsample is not None:
            subsample = checks.integer(model.subsample, "subsample", at_least=1)
            if not sparsity.can_be_sampled:
                raise ValueError(
                    "subsample cannot be used with Block or PerAtom, which tie the rows together"
                )
        return cls(n_atoms, method, smoothness, decay, exact, subsample, refinement, steps, most)


def _is(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def _method(name: Any, constraint: Any, *, tuned: bool) -> str:
    method = checks.option(name, "method", ["auto", "published", *GAIN_RULES, "sds-omp"])
    if method == "published":
        return "replacement-omp"
    if method == "auto":
        return "replacement-omp" if tuned or isinstance(constraint, Average) else "replacement-greedy"
    if tuned and method != "replacement-omp":
        raise ValueError(f"smoothness and decay belong to method='replacement-omp'; got {method!r}")
    if method == "sds-omp" and constraint is not None:
        raise ValueError("method='sds-omp' takes no constraint; use method='auto'")
    if method == "replacement-greedy" and isinstance(constraint, Average):
        raise ValueError("method='replacement-greedy' has no exact step under Average; use 'replacement-omp'")
    return method


def _refinement(refine: Any, sparsity: Sparsity) -> str | None:
    if not isinstance(refine, str):
        return ("minibatch" if sparsity.can_be_sampled else "mod") if checks.flag(refine, "refine") else None
    if checks.option(refine, "refine", DEFAULT_STEPS) == "minibatch" and not sparsity.can_be_sampled:
        raise ValueError("refine='minibatch' cannot be used with Block or PerAtom; use refine='mod'")
    return refine


class FittedDictionary(NamedTuple):
    indices: Indices  # of the chosen candidates
    atoms: Floats
    codes: Codes
    error: float
    n_iter: int
    converged: bool


def fit_dictionary(
    signals: Floats,
    candidates: Candidates,
    sparsity: Sparsity,
    settings: SelectionSettings,
    generator: np.random.Generator,
    advance: Advance,
) -> FittedDictionary:
    # Scaling by a power of two keeps squares within the range of float32, and is exact.
    exponent = math.frexp(max(signals.max(), -signals.min()))[1]
    if abs(exponent) < 10:
        exponent = 0
    else:
        signals = np.ldexp(signals, -exponent)
    sample, limits = signals, sparsity.for_atoms(candidates.indices)
    if settings.subsample is not None and settings.subsample < len(signals):
        rows = generator.choice(len(signals), settings.subsample, replace=False)
        sample, limits = signals[rows], limits.for_rows(rows)
    chosen, codes = _select(sample, candidates, limits, settings, advance)
    atoms, indices = candidates.atoms[chosen], candidates.indices[chosen]
    sparsity = sparsity.for_atoms(indices)
    n_steps, converged = 0, True
    if settings.refinement:
        probes = slice(None, None, -(-len(signals) // _N_PROBES) if sparsity.can_be_sampled else 1)
        probed = np.ascontiguousarray(signals[probes])
        limits = sparsity.for_rows(probes) if sparsity.can_be_sampled else sparsity
        atoms, n_steps, converged = refine(
            steps_by_batches(signals, atoms, sparsity, settings.exact, generator)
            if settings.refinement == "minibatch"
            else steps_by_mod(signals, atoms, sparsity, settings.exact),
            settings.refine_steps,
            settings.max_refine_steps,
            lambda units: _error(probed, encode(probed, units, limits, settings.exact), units),
            advance,
        )
        if not converged and settings.max_refine_steps > settings.refine_steps:
            warn_unconverged(
                f"Refinement was still gaining after {n_steps} steps. Try a larger refine_steps."
            )
    if settings.refinement or sample is not signals:
        codes = encode(signals, atoms, sparsity, settings.exact)
    error = _error(signals, codes, atoms)
    with np.errstate(over="ignore"):
        weights = np.ldexp(codes.weights, exponent)
    require_in_range(weights)
    codes = codes._replace(weights=weights)
    return FittedDictionary(indices, atoms, codes, error, settings.n_atoms + n_steps, converged)


def _error(signals: Floats, codes: Codes, atoms: Floats) -> float:
    """The share of the signals' energy that the codes miss."""
    matrix, missed = codes.matrix(len(atoms), sparse_output=True), 0.0
    size = max(2**18 // signals.shape[1], 1)
    for start in range(0, len(signals), size):
        residuals = matrix[start : start + size] @ atoms
        residuals -= signals[start : start + size]
        missed += float(np.vdot(residuals, residuals))
    return missed / float(np.vdot(signals, signals) or 1)


def _select(
    signals: Floats, candidates: Candidates, sparsity: Sparsity, settings: SelectionSettings, advance: Advance
) -> tuple[Indices, Codes]:
    if settings.method == "sds-omp":
        return select_by_sds_omp(signals, candidates, sparsity, settings.n_atoms, settings.exact, advance)
    constant = settings.smoothness or 1 + candidates.coherence

    def smoothness(number: int) -> float:
        return constant / math.sqrt(number) if settings.decay else constant

    rule = GAIN_RULES[settings.method]
    return select_by_replacement(signals, candidates, sparsity, settings.n_atoms, rule, smoothness, advance)
