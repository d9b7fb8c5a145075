"""The state of an online selector, and feeding it."""

from typing import NamedTuple

import numpy as np

from nbopt._core.progress import Advance, slices
from nbopt._core.storable import storable
from nbopt._impl.dictionary.candidates import Candidates, unit_rows
from nbopt._impl.dictionary.coding import require_in_range
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._impl.dictionary.online_kernels import HedgeState, learn
from nbopt._impl.dictionary.selection import new_gain_table
from nbopt._types import Floats, Indices


@storable(
    "dictionary.Stream",
    "atoms",
    "largest_norm",
    "n_seen",
    "seed",
    places="indices",
    credits="cumulative_gains",
    gaps="mixability_gaps",
)
class OnlineState(NamedTuple):
    """The state of an online selector. `HedgeState` describes the cumulative gains and mixability gaps."""

    atoms: Floats
    indices: Indices
    cumulative_gains: Floats
    mixability_gaps: Floats
    largest_norm: float
    n_seen: int
    seed: int

    @classmethod
    def start(cls, candidates: Candidates, n_atoms: int, seed: int) -> "OnlineState":
        cumulative_gains = np.zeros((n_atoms, len(candidates.atoms)))
        return cls(candidates.atoms, candidates.indices, cumulative_gains, np.zeros(n_atoms), 0.0, 0, seed)

    def best_candidates(self) -> Indices:
        """Each learner's best candidate, among those that no earlier learner has taken."""
        cumulative_gains = self.cumulative_gains.copy()
        chosen = np.empty(len(self.cumulative_gains), np.int64)
        for learner, row in enumerate(cumulative_gains):
            chosen[learner] = row.argmax()
            cumulative_gains[:, chosen[learner]] = -np.inf
        return chosen

    def updated(
        self, signals: Floats, sparsity: Sparsity, rate: float, rule: int, exact: bool, advance: Advance
    ) -> tuple["OnlineState", float, bool]:
        """Return the state after these signals, and the share of their energy that its draws missed.

        Last comes whether their second half left the best candidates as they were.
        """
        units, norms = unit_rows(signals)
        require_in_range(norms)
        table = new_gain_table(units[:1], Candidates.of(self.atoms, self.indices), sparsity)
        table.energies[0] = 1.0
        cumulative_gains = np.full((len(self.cumulative_gains), table.gram.shape[1]), -np.inf)
        n = len(self.atoms)
        cumulative_gains[:, :n] = self.cumulative_gains
        learners = HedgeState(
            cumulative_gains,
            self.mixability_gaps.copy(),
            np.array([self.largest_norm]),
            rate,
            rule,
            exact,
            self.seed,
        )
        captured, atoms = np.zeros(len(signals)), np.require(self.atoms, requirements="W")
        middle, best = len(signals) // 2, []
        for first, last in ((0, middle), (middle, len(signals))):
            for start, stop in slices(last - first):
                rows = slice(first + start, first + stop)
                learn(
                    learners, table, atoms, units[rows], norms[rows], self.n_seen + rows.start, captured[rows]
                )
                advance(stop - start)
            best.append(set(self._replace(cumulative_gains=cumulative_gains[:, :n]).best_candidates()))
        stream = self._replace(
            cumulative_gains=cumulative_gains[:, :n].copy(),
            mixability_gaps=learners.mixability_gaps,
            largest_norm=float(learners.largest_norm[0]),
            n_seen=self.n_seen + len(signals),
        )
        missed = np.average(1 - captured, weights=(norms / norms.max()) ** 2) if norms.any() else 0.0
        return stream, max(float(missed), 0.0), best[0] == best[1]
