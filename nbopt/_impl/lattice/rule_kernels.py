"""The rules by which double greedy settles a coordinate. Each is a class, so it compiles only if used.

``choose(a, b, bound, stream)`` sees the coordinate through the lower point, `a`, where it is 0, and through
the upper point, `b`, where it is `bound`. It returns the level that both take.
"""

from typing import NamedTuple

from nbopt._compiler.jit import jit
from nbopt._impl.lattice.line_search_kernels import Line, grid_point, turning_point
from nbopt._impl.lattice.sampling_kernels import binomial, gamma
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array, Floats, Indices


@jit.inline
def goes_up(stream: Array, up: float, down: float) -> bool:
    """Toss a coin in proportion to the positive parts of two gains."""
    return down <= 0 or (up > 0 and uniform(stream) * (up + down) < up)


@jit.methods
class Plain(NamedTuple):
    """A unit at a time."""

    unused: int = 0

    def choose(self, a: Line, b: Line, bound: int, stream: Array) -> int:
        low, high, a_low, b_high = 0, bound, 0.0, 0.0
        a_next, b_next = a.at(1), b.at(bound - 1)
        while low < high:
            if goes_up(stream, a_next - a_low, b_next - b_high):
                low += 1
                a_low, a_next = a_next, a.at(min(low + 1, bound))
            else:
                high -= 1
                b_high, b_next = b_next, b.at(max(high - 1, 0))
        return low


@jit.methods
class Binary(NamedTuple):
    """Parts of 1, 2, 4 and so on, and a remainder, the largest first."""

    unused: int = 0

    def choose(self, a: Line, b: Line, bound: int, stream: Array) -> int:
        power = 1
        while 4 * power - 1 <= bound:
            power *= 2
        remainder = bound - (2 * power - 1)
        low, high, a_low, b_high = 0, bound, 0.0, 0.0
        while low < high:
            if remainder >= power:
                part, remainder = remainder, 0
            else:
                part, power = power, power // 2
            a_next, b_next = a.at(low + part), b.at(high - part)
            if goes_up(stream, a_next - a_low, b_next - b_high):
                low, a_low = low + part, a_next
            else:
                high, b_high = high - part, b_next
        return low


@jit.methods
class Corner(NamedTuple):
    """Nothing, or all."""

    unused: int = 0

    def choose(self, a: Line, b: Line, bound: int, stream: Array) -> int:
        return bound if goes_up(stream, a.at(bound), b.at(0)) else 0


@jit.methods
class Bisection(NamedTuple):
    """The point at which the weighted gains of the two sides balance, rounded at random."""

    unused: int = 0

    def choose(self, a: Line, b: Line, bound: int, stream: Array) -> int:
        t = turning_point(a, b, 0, bound, bound // 2)
        if t == bound:
            return t
        up, down = a.at(t + 1) - a.at(t), b.at(t) - b.at(t + 1)
        lead = (bound - t) * up - t * down
        return t + 1 if lead > 0 and goes_up(stream, lead, up + down - lead) else t


@jit.methods
class Fast(NamedTuple):
    """The plain walk on gains that are held constant until they fall by a factor of 1 + `eps`."""

    eps: float

    def choose(self, a: Line, b: Line, bound: int, stream: Array) -> int:
        n_up = n_down = up_end = down_end = 0
        up = down = 0.0
        while n_up + n_down < bound:
            if n_down == down_end:
                down = _unit_gain(b, n_down, bound)
                if down <= 0:
                    return bound - n_down
                down_end = _stretch_end(b, n_down, bound - n_up, bound, down / (1 + self.eps))
            if n_up == up_end:
                up = _unit_gain(a, n_up, bound)
                if up <= 0:
                    return n_up
                up_end = _stretch_end(a, n_up, bound - n_down, bound, up / (1 + self.eps))
            # Two Poisson clocks race for these many steps, so that neither can overshoot.
            left = bound - n_up - n_down
            ups = min(up_end - n_up, (left + 1) // 2)
            downs = min(down_end - n_down, left + 1 - ups)
            up_time, down_time = gamma(stream, ups) * down, gamma(stream, downs) * up
            if up_time < down_time:
                downs = binomial(stream, downs - 1, up_time / down_time)
            else:
                ups = binomial(stream, ups - 1, down_time / up_time if down_time else 0.0)
            n_up, n_down = n_up + ups, n_down + downs
        return n_up


@jit.helper
def _unit_gain(line: Line, distance: int, bound: int) -> float:
    """The next unit's gain at this distance from the anchor. Far out, rounding needs a mean of several."""
    width = 1 + (distance >> 30)
    near = min(distance, bound - width)
    if line.anchor == 0:
        return (line.at(near + width) - line.at(near)) / width
    return (line.at(bound - near - width) - line.at(bound - near)) / width


@jit.helper
def _stretch_end(line: Line, start: int, stop: int, bound: int, least: float) -> int:
    """The first distance after `start` at which a unit gains less than `least`, or `stop`."""
    while stop - start > 1:
        middle = start + (stop - start) // 2
        if _unit_gain(line, middle, bound) < least:
            stop = middle
        else:
            start = middle
    return stop


@jit.methods
class Hull(NamedTuple):
    """A mixture of two levels, where the upper hull of the two sides' losses crosses the diagonal.

    The arrays are scratch. A bound that they cannot hold is searched on `n_grid` points.
    """

    a_values: Floats
    b_values: Floats
    hull: Indices
    n_grid: int

    def choose(self, a: Line, b: Line, bound: int, stream: Array) -> int:
        size = bound + 1 if bound < len(self.hull) else self.n_grid
        a_top = b_top = 0
        for index in range(size):
            t = grid_point(index, size, bound)
            self.a_values[index], self.b_values[index] = a.at(t), b.at(t)
            a_top = index if self.a_values[index] > self.a_values[a_top] else a_top
            b_top = index if self.b_values[index] > self.b_values[b_top] else b_top
        index = b_top if a_top <= b_top else _draw_on_diagonal(self, b_top, a_top, stream)
        return grid_point(index, size, bound)


@jit.helper
def _draw_on_diagonal(rule: Hull, first: int, last: int, stream: Array) -> int:
    # Turned by 45 degrees, the diagonal is upright, and submodularity puts the points in order across it.
    across, along, hull = rule.a_values, rule.b_values, rule.hull
    a_best, b_best = across[last], along[first]
    size = 0
    for index in range(first, last + 1):
        a_loss, b_loss = across[index] - a_best, along[index] - b_best
        across[index], along[index] = a_loss - b_loss, a_loss + b_loss
        if size > 0 and across[index] <= across[hull[size - 1]]:
            if along[index] <= along[hull[size - 1]]:
                continue
            size -= 1
        while size > 1:
            p, q = hull[size - 2], hull[size - 1]
            share = (across[q] - across[p]) / (across[index] - across[p])
            if along[q] > along[p] + share * (along[index] - along[p]):
                break
            size -= 1
        hull[size] = index
        size += 1
    place = 0
    while place < size - 1 and across[hull[place]] < 0:
        place += 1
    left, right = hull[max(place - 1, 0)], hull[place]
    return right if goes_up(stream, -across[left], across[right]) else left
