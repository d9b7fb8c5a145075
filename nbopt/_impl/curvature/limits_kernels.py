"""What is left of a count, a budget and the quotas."""

from typing import NamedTuple

from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices


@jit.methods
class Room(NamedTuple):
    costs: Floats
    groups: Indices
    places: Indices  # for each group, and last for all together
    money: Floats  # one entry

    def is_full(self) -> bool:
        return self.places[-1] <= 0

    def fits(self, e: int) -> bool:
        return self.places[self.groups[e]] > 0 and self.costs[e] <= self.money[0]

    def fits_for(self, e: int, leaving: int) -> bool:
        has_place = self.places[self.groups[e]] > 0 or self.groups[e] == self.groups[leaving]
        return has_place and self.costs[e] - self.costs[leaving] <= self.money[0]

    def take(self, e: int, count: int) -> None:
        """Take an item in, or with a `count` of -1 let it go."""
        self.places[self.groups[e]] -= count
        self.places[-1] -= count
        self.money[0] -= count * self.costs[e]
