"""The rounds of greedy selection. Each offers one more atom to all the signals."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbopt._compiler.simd import aligned_zeros, tag_of
from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance
from nbopt._core.threads import run_blocks
from nbopt._impl.dictionary.candidates import Candidates, unit_rows
from nbopt._impl.dictionary.coding import Codes, encode, top_k_mask
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._impl.dictionary.sds_kernels import sds_block
from nbopt._impl.dictionary.selection_kernels import (
    BOUND,
    EXACT,
    MODULAR,
    NEGLIGIBLE,
    GainTable,
    excess_block,
    update_block,
)
from nbopt._types import Array, Floats, Indices

GAIN_RULES = {"replacement-greedy": EXACT, "replacement-omp": BOUND, "sds-ma": MODULAR}
# Totals that agree to this share are tied, and the first candidate wins.
_TIE_TOLERANCE = 1e-8


class Replacement(NamedTuple):
    """An atom's gain, the groups that add it, and the tag of the atom that each group drops."""

    gain: float
    adds: Array
    drops: Indices
    threshold: float = 0.0  # the smallest value that is kept, under a shared capacity


def new_gain_table(signals: Floats, candidates: Candidates, sparsity: Sparsity) -> GainTable:
    """A table with empty supports, whose gains are not yet computed."""
    n_groups, (n, width) = len(sparsity.limits), candidates.gram.shape
    require_memory(
        8 * (len(signals) + n_groups) * (width + sparsity.max_nonzero),
        f"Selection among {n:,} candidates for {len(signals):,} signals",
        "Set subsample, or pass fewer candidates.",
    )
    transposed, products = np.zeros((signals.shape[1], width)), aligned_zeros(len(signals), width)
    transposed[:, :n] = candidates.atoms.T
    np.matmul(signals, transposed, out=products)
    n_blocks = min(n_groups, 256, 2 ** max(0, round(math.log2(len(signals) * width / 2**18))))
    return GainTable(
        candidates.gram,
        products,
        sparsity.starts,
        sparsity.limits,
        np.add.reduceat(np.einsum("ij,ij->i", signals, signals), sparsity.starts[:-1]),
        sparsity.parts,
        sparsity.part_limits,
        sparsity.mean_nonzero is not None,
        supports=np.zeros((n_groups, sparsity.max_nonzero), np.int64),
        counts=np.zeros(n_groups, np.int64),
        weights=np.zeros((len(signals), sparsity.max_nonzero)),
        costs=np.zeros(n_groups),
        cheapest=np.zeros(n_groups, np.int64),
        gains=aligned_zeros(n_groups, width),
        totals=aligned_zeros(n_blocks, width),
    )


def select_by_replacement(
    signals: Floats,
    candidates: Candidates,
    sparsity: Sparsity,
    n_atoms: int,
    rule: int,
    smoothness: Callable[[int], float],
    advance: Advance,
) -> tuple[Indices, Codes]:
    """Return the chosen candidates, and least-squares codes on the supports that the signals hold.

    `smoothness` gives Replacement OMP's constant for each round, from 1.
    """
    table = new_gain_table(signals[sparsity.order], candidates, sparsity)
    n_groups, negligible = len(table.limits), NEGLIGIBLE * table.energies.sum()
    no_step = Replacement(0.0, np.zeros(n_groups, bool), np.zeros(n_groups, np.int64))
    row_work = table.gram.shape[1] * 4 * (sparsity.max_nonzero + 2) ** 2

    def update(atom: int, step: Replacement, rule: int, constant: float, refresh_all: bool) -> None:
        work = row_work * len(signals) * (1 if refresh_all else np.count_nonzero(step.adds) / n_groups)
        arguments = table, atom, step.adds, step.drops, rule, constant, refresh_all
        run_blocks(update_block, len(table.totals), *arguments, work=work)

    chosen: list[int] = []
    unchosen, step = np.ones(len(table.gram), bool), no_step
    update(0, no_step, rule, smoothness(1), True)
    for round_number in range(1, n_atoms + 1):
        atom, step = _best_step(table, sparsity, unchosen, step.threshold, negligible)
        if step.gain <= negligible and rule == BOUND and not table.shared_budget:
            # Replacement OMP's lower bound shows no gain, but the exact gains may.
            rule = EXACT
            update(0, no_step, rule, 1.0, True)
            atom, step = _best_step(table, sparsity, unchosen, 0.0, negligible)
        chosen.append(atom)
        unchosen[atom] = False
        constant = smoothness(round_number + 1)
        update(atom, step, rule, constant, rule == BOUND and constant != smoothness(round_number))
        advance(1)
    if rule == MODULAR:
        update(0, no_step, BOUND, 1.0, True)  # for the least-squares weights
    positions = np.zeros(len(unchosen), np.int64)
    positions[chosen] = np.arange(n_atoms)
    supports = np.repeat(positions[table.supports], np.diff(table.starts), axis=0)
    return np.array(chosen), Codes(supports, table.weights).restored(sparsity.order)


def _first_best(totals: Floats, unchosen: Array, negligible: float) -> int:
    totals = np.where(unchosen, totals[: len(unchosen)], -np.inf)
    best = totals.max()
    return int(np.argmax(totals >= best - _TIE_TOLERANCE * abs(best) - negligible))


def _best_step(
    table: GainTable, sparsity: Sparsity, unchosen: Array, threshold: float, negligible: float
) -> tuple[int, Replacement]:
    totals = table.totals.sum(axis=0)
    atom = _first_best(totals, unchosen, negligible)
    if not table.shared_budget and sparsity.per_atom is None:
        gains = table.gains[:, atom].copy()
        return atom, _step_of(gains, gains > 0)
    competition = _SharedCapacity(table, sparsity)
    steps, values = {}, np.full(len(unchosen), -np.inf)
    bounds = np.where(unchosen, competition.bounds(threshold)[: len(unchosen)], -np.inf)
    while (bound := bounds.max()) > max(negligible, values.max() * (1 - _TIE_TOLERANCE) - negligible):
        tried = int(np.argmax(bounds == bound))
        steps[tried] = competition.step(tried)
        values[tried], bounds[tried] = steps[tried].gain, -np.inf
        if values.argmax() == tried and np.count_nonzero(bounds > values[tried]) > 8:
            bounds = np.minimum(bounds, competition.bounds(steps[tried].threshold)[: len(unchosen)])
    # Otherwise keep the atom with the largest total gain before the capacity is applied.
    if values.max() > negligible:
        atom = _first_best(values, unchosen, negligible)
    return atom, steps.get(atom) or competition.step(atom)


def _step_of(gains: Floats, adds: Array, threshold: float = 0.0) -> Replacement:
    return Replacement(float(gains @ adds), adds, tag_of(gains) * adds, threshold)


class _SharedCapacity:
    """The replacement step when the signals share a capacity, under average or per-atom sparsity.

    The step keeps the `capacity` largest of some values. Under per-atom sparsity those are the signals' gains
    from the new atom. Under average sparsity the cost of dropping each signal's cheapest atom competes too. A
    signal at its own limit cannot have both atoms, so it enters only the larger of the two.
    """

    def __init__(self, table: GainTable, sparsity: Sparsity) -> None:
        self.table = table
        self.has_atom = (table.counts > 0) & table.shared_budget
        self.full = self.has_atom & (table.counts == table.limits)
        self.costs = np.where(self.has_atom, table.costs, 0.0)
        self.floors = self.costs * self.full
        self.capacity = sparsity.per_atom or int(sparsity.budget - table.counts.sum() + self.has_atom.sum())

    def bounds(self, threshold: float) -> Floats:
        """Lagrangian upper bounds on all the atoms' gains, which are tight for an atom with this threshold.

        For any threshold, the kept values sum to at most
        ``capacity * threshold + sum(max(values - threshold, 0))``.
        """
        gains, sums = self.table.gains, np.empty_like(self.table.totals)
        run_blocks(
            excess_block, len(sums), gains, np.maximum(self.floors, threshold), sums, work=4 * gains.size
        )
        return sums.sum(axis=0) + self.capacity * threshold - np.minimum(self.costs, threshold).sum()

    def step(self, atom: int) -> Replacement:
        gains = self.table.gains[:, atom].copy()
        swaps = self.full & (gains > self.costs)
        items = np.concatenate([np.where(swaps, gains, self.costs), gains * ~self.full])
        kept = top_k_mask(items, self.capacity)
        threshold = items[kept].min(initial=items.max()) if np.count_nonzero(kept) == self.capacity else 0.0
        stays, adds = kept.reshape(2, -1)
        if not self.table.shared_budget:
            return _step_of(gains, adds, threshold)
        drops = self.has_atom & (swaps | ~stays)
        adds = adds | (swaps & stays)
        return Replacement(gains @ adds - self.costs @ drops, adds, self.table.cheapest * drops, threshold)


def select_by_sds_omp(
    signals: Floats, candidates: Candidates, sparsity: Sparsity, n_atoms: int, exact: bool, advance: Advance
) -> tuple[Indices, Codes]:
    """SDS_OMP: plain greedy on what OMP captures."""
    units, norms = unit_rows(signals)
    table = new_gain_table(units, candidates, sparsity)._replace(energies=norms**2)
    (n, width), chosen = table.gram.shape, np.zeros(n_atoms, np.int64)
    unchosen, totals = np.ones(n, bool), np.empty((min(-(-len(signals) // 64), 1024), width))
    for k in range(n_atoms):
        work = len(signals) * n * (k + 8) * sparsity.max_nonzero**2
        run_blocks(sds_block, len(totals), table, chosen[:k], exact, totals, work=work)
        chosen[k] = _first_best(totals.sum(axis=0), unchosen, NEGLIGIBLE * table.energies.sum())
        unchosen[chosen[k]] = False
        advance(1)
    return chosen, encode(signals, candidates.atoms[chosen], sparsity, exact)
