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
from nbopt._impl.dictionary.coding import Codes, encode, largest
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._impl.dictionary.sds_kernels import sds_block
from nbopt._impl.dictionary.selection_kernels import (
    BOUND,
    EXACT,
    MODULAR,
    NEGLIGIBLE,
    Table,
    excess_block,
    update_block,
)
from nbopt._types import Array, Floats, Indices

GAIN_RULES = {"replacement-greedy": EXACT, "replacement-omp": BOUND, "sds-ma": MODULAR}
# Totals that agree to this share are tied, and the first candidate wins.
_TIED = 1e-8


class Step(NamedTuple):
    """An atom's gain, the groups that add it, and the tag of the atom that each group drops."""

    gain: float
    adds: Array
    drops: Indices
    threshold: float = 0.0  # the least item that is kept, where they compete


def new_table(signals: Floats, candidates: Candidates, sparsity: Sparsity) -> Table:
    """Empty supports, whose gains are yet to be priced."""
    n_groups, (n, width) = len(sparsity.limits), candidates.gram.shape
    require_memory(
        8 * (len(signals) + n_groups) * (width + sparsity.most),
        f"Selection among {n:,} candidates for {len(signals):,} signals",
        "Set subsample, or pass fewer candidates.",
    )
    transposed, products = np.zeros((signals.shape[1], width)), aligned_zeros(len(signals), width)
    transposed[:, :n] = candidates.atoms.T
    np.matmul(signals, transposed, out=products)
    n_blocks = min(n_groups, 256, 2 ** max(0, round(math.log2(len(signals) * width / 2**18))))
    return Table(
        candidates.gram,
        products,
        sparsity.starts,
        sparsity.limits,
        np.add.reduceat(np.einsum("ij,ij->i", signals, signals), sparsity.starts[:-1]),
        sparsity.parts,
        sparsity.part_limits,
        sparsity.mean_nonzero is not None,
        supports=np.zeros((n_groups, sparsity.most), np.int64),
        counts=np.zeros(n_groups, np.int64),
        weights=np.zeros((len(signals), sparsity.most)),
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
    table = new_table(signals[sparsity.order], candidates, sparsity)
    n_groups, negligible = len(table.limits), NEGLIGIBLE * table.energies.sum()
    no_step = Step(0.0, np.zeros(n_groups, bool), np.zeros(n_groups, np.int64))
    row_work = table.gram.shape[1] * 4 * (sparsity.most + 2) ** 2

    def update(atom: int, step: Step, rule: int, constant: float, every: bool) -> None:
        work = row_work * len(signals) * (1 if every else np.count_nonzero(step.adds) / n_groups)
        arguments = table, atom, step.adds, step.drops, rule, constant, every
        run_blocks(update_block, len(table.totals), *arguments, work=work)

    chosen: list[int] = []
    unchosen, step = np.ones(len(table.gram), bool), no_step
    update(0, no_step, rule, smoothness(1), True)
    for number in range(1, n_atoms + 1):
        atom, step = _best_step(table, sparsity, unchosen, step.threshold, negligible)
        if step.gain <= negligible and rule == BOUND and not table.pooled:
            rule = EXACT  # the bound sees no more to gain, but there may be
            update(0, no_step, rule, 1.0, True)
            atom, step = _best_step(table, sparsity, unchosen, 0.0, negligible)
        chosen.append(atom)
        unchosen[atom] = False
        constant = smoothness(number + 1)
        update(atom, step, rule, constant, rule == BOUND and constant != smoothness(number))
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
    return int(np.argmax(totals >= best - _TIED * abs(best) - negligible))


def _best_step(
    table: Table, sparsity: Sparsity, unchosen: Array, threshold: float, negligible: float
) -> tuple[int, Step]:
    totals = table.totals.sum(axis=0)
    atom = _first_best(totals, unchosen, negligible)
    if not table.pooled and sparsity.per_atom is None:
        gains = table.gains[:, atom].copy()
        return atom, _step_of(gains, gains > 0)
    pool = _Pool(table, sparsity)
    steps, values = {}, np.full(len(unchosen), -np.inf)
    bounds = np.where(unchosen, pool.bounds(threshold)[: len(unchosen)], -np.inf)
    while (bound := bounds.max()) > max(negligible, values.max() * (1 - _TIED) - negligible):
        tried = int(np.argmax(bounds == bound))
        steps[tried] = pool.step(tried)
        values[tried], bounds[tried] = steps[tried].gain, -np.inf
        if values.argmax() == tried and np.count_nonzero(bounds > values[tried]) > 8:
            bounds = np.minimum(bounds, pool.bounds(steps[tried].threshold)[: len(unchosen)])
    if values.max() > negligible:  # or else the atom that the residuals would most like to add
        atom = _first_best(values, unchosen, negligible)
    return atom, steps.get(atom) or pool.step(atom)


def _step_of(gains: Floats, adds: Array, threshold: float = 0.0) -> Step:
    return Step(float(gains @ adds), adds, tag_of(gains) * adds, threshold)


class _Pool:
    """Signals that compete for a number of places, under average or per-atom sparsity.

    Under average sparsity each signal's cheapest atom competes to stay, beside the gains of the new atom.
    A full signal has only the larger of the two in the pool.
    """

    def __init__(self, table: Table, sparsity: Sparsity) -> None:
        self.table = table
        self.holds = (table.counts > 0) & table.pooled
        self.full = self.holds & (table.counts == table.limits)
        self.costs = np.where(self.holds, table.costs, 0.0)
        self.floors = self.costs * self.full
        self.places = sparsity.per_atom or int(sparsity.budget - table.counts.sum() + self.holds.sum())

    def bounds(self, threshold: float) -> Floats:
        """Upper bounds on all the atoms' gains, which are tight for an atom with this threshold."""
        gains, sums = self.table.gains, np.empty_like(self.table.totals)
        run_blocks(
            excess_block, len(sums), gains, np.maximum(self.floors, threshold), sums, work=4 * gains.size
        )
        return sums.sum(axis=0) + self.places * threshold - np.minimum(self.costs, threshold).sum()

    def step(self, atom: int) -> Step:
        gains = self.table.gains[:, atom].copy()
        swaps = self.full & (gains > self.costs)
        items = np.concatenate([np.where(swaps, gains, self.costs), gains * ~self.full])
        kept = largest(items, self.places)
        threshold = items[kept].min(initial=items.max()) if np.count_nonzero(kept) == self.places else 0.0
        stays, adds = kept.reshape(2, -1)
        if not self.table.pooled:
            return _step_of(gains, adds, threshold)
        drops = self.holds & (swaps | ~stays)
        adds = adds | (swaps & stays)
        return Step(gains @ adds - self.costs @ drops, adds, self.table.cheapest * drops, threshold)


def select_by_pursuit(
    signals: Floats, candidates: Candidates, sparsity: Sparsity, n_atoms: int, exact: bool, advance: Advance
) -> tuple[Indices, Codes]:
    """SDS_OMP: plain greedy on what OMP captures."""
    units, norms = unit_rows(signals)
    table = new_table(units, candidates, sparsity)._replace(energies=norms**2)
    (n, width), chosen = table.gram.shape, np.zeros(n_atoms, np.int64)
    unchosen, totals = np.ones(n, bool), np.empty((min(-(-len(signals) // 64), 1024), width))
    for k in range(n_atoms):
        work = len(signals) * n * (k + 8) * sparsity.most**2
        run_blocks(sds_block, len(totals), table, chosen[:k], exact, totals, work=work)
        chosen[k] = _first_best(totals.sum(axis=0), unchosen, NEGLIGIBLE * table.energies.sum())
        unchosen[chosen[k]] = False
        advance(1)
    return chosen, encode(signals, candidates.atoms[chosen], sparsity, exact)
