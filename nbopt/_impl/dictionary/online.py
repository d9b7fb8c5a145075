"""The state of an online selector, and feeding it."""

from typing import NamedTuple

import numpy as np

from nbopt._core.progress import Advance, slices
from nbopt._core.storable import storable
from nbopt._impl.dictionary.candidates import Candidates, unit_rows
from nbopt._impl.dictionary.coding import require_in_range
from nbopt._impl.dictionary.constraints import Sparsity
from nbopt._impl.dictionary.online_kernels import Learners, learn
from nbopt._impl.dictionary.selection import new_table
from nbopt._types import Floats, Indices


@storable("dictionary.Stream", "atoms", "places", "credits", "gaps", "largest_norm", "n_seen", "seed")
class Stream(NamedTuple):
    """All that an online selector remembers. See `Learners` for the credits and the gaps."""

    atoms: Floats
    places: Indices
    credits: Floats
    gaps: Floats
    largest_norm: float
    n_seen: int
    seed: int

    @classmethod
    def start(cls, candidates: Candidates, n_atoms: int, seed: int) -> "Stream":
        credits = np.zeros((n_atoms, len(candidates.atoms)))
        return cls(candidates.atoms, candidates.places, credits, np.zeros(n_atoms), 0.0, 0, seed)

    def favourites(self) -> Indices:
        """Each learner's best candidate, of those that the learners before it left."""
        credits, chosen = self.credits.copy(), np.empty(len(self.credits), np.int64)
        for learner, row in enumerate(credits):
            chosen[learner] = row.argmax()
            credits[:, chosen[learner]] = -np.inf
        return chosen

    def after(
        self, signals: Floats, sparsity: Sparsity, rate: float, rule: int, exact: bool, advance: Advance
    ) -> tuple["Stream", float]:
        """Return the state after these signals, and the share of their energy that its draws missed."""
        units, norms = unit_rows(signals)
        require_in_range(norms)
        table = new_table(units[:1], Candidates.of(self.atoms, self.places), sparsity)
        table.energies[0] = 1.0
        credits, n = np.full((len(self.credits), table.gram.shape[1]), -np.inf), len(self.atoms)
        credits[:, :n] = self.credits
        learners = Learners(
            credits, self.gaps.copy(), np.array([self.largest_norm]), rate, rule, exact, self.seed
        )
        captured, atoms = np.zeros(len(signals)), np.require(self.atoms, requirements="W")
        for start, stop in slices(len(signals)):
            rows = slice(start, stop)
            learn(learners, table, atoms, units[rows], norms[rows], self.n_seen + start, captured[rows])
            advance(stop - start)
        stream = self._replace(
            credits=credits[:, :n].copy(),
            gaps=learners.gaps,
            largest_norm=float(learners.largest_norm[0]),
            n_seen=self.n_seen + len(signals),
        )
        if not norms.any():
            return stream, 0.0
        return stream, max(float(np.average(1 - captured, weights=(norms / norms.max()) ** 2)), 0.0)
