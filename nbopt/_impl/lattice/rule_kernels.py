"""The rules by which double greedy sets one coordinate. Each is a class, so it compiles only if it is used.

In ``choose(a, b, bound, stream)``, a(t) is the objective along the coordinate through the lower point, where
it is 0, and b(t) that through the upper point, where it is `bound`. It returns the level that both take.
"""

from typing import NamedTuple

from nbopt._compiler.jit import jit
from nbopt._impl.lattice.line_search_kernels import AxisRestriction, golden_section, grid_point
from nbopt._impl.lattice.sampling_kernels import binomial, gamma
from nbopt._numeric.random_streams import uniform
from nbopt._types import Array, Floats, Indices


@jit.inline
def choose_up(stream: Array, up: float, down: float) -> bool:
    """Return true with the probability ``up / (up + down)``, counting a negative gain as 0."""
    return down <= 0 or (up > 0 and uniform(stream) * (up + down) < up)


@jit.methods
class Plain(NamedTuple):
    """The rule of Buchbinder and others, a unit at a time.

    It raises the lower level l or lowers the upper level u, with odds of ``a(l + 1) - a(l)`` to
    ``b(u - 1) - b(u)``.
    """

    unused: int = 0

    def choose(self, a: AxisRestriction, b: AxisRestriction, bound: int, stream: Array) -> int:
        low, high, a_low, b_high = 0, bound, 0.0, 0.0
        a_next, b_next = a.gain_to(1), b.gain_to(bound - 1)
        while low < high:
            if choose_up(stream, a_next - a_low, b_next - b_high):
                low += 1
                a_low, a_next = a_next, a.gain_to(min(low + 1, bound))
            else:
                high -= 1
                b_high, b_next = b_next, b.gain_to(max(high - 1, 0))
        return low


@jit.methods
class Binary(NamedTuple):
    """Ene and Nguyen's reduction: the plain rule in steps of 1, 2, 4, ... and a remainder, largest first."""

    unused: int = 0

    def choose(self, a: AxisRestriction, b: AxisRestriction, bound: int, stream: Array) -> int:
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
            a_next, b_next = a.gain_to(low + part), b.gain_to(high - part)
            if choose_up(stream, a_next - a_low, b_next - b_high):
                low, a_low = low + part, a_next
            else:
                high, b_high = high - part, b_next
        return low


@jit.methods
class Corner(NamedTuple):
    """The plain rule with one step of the whole bound, so the level is 0 or `bound`."""

    unused: int = 0

    def choose(self, a: AxisRestriction, b: AxisRestriction, bound: int, stream: Array) -> int:
        return bound if choose_up(stream, a.gain_to(bound), b.gain_to(0)) else 0


@jit.methods
class Bisection(NamedTuple):
    """The rule of Niazadeh, Roughgarden and Wang, on integers.

    With ``A = a(t + 1) - a(t)`` and ``C = b(t) - b(t + 1)``, it finds the first t with
    ``(bound - t - 1) * A <= (t + 1) * C``. It takes t + 1 with the probability
    ``((bound - t) * A - t * C) / (A + C)``, and otherwise t.
    """

    unused: int = 0

    def choose(self, a: AxisRestriction, b: AxisRestriction, bound: int, stream: Array) -> int:
        t = golden_section(a, b, 0, bound, bound // 2)
        if t == bound:
            return t
        up, down = a.gain_to(t + 1) - a.gain_to(t), b.gain_to(t) - b.gain_to(t + 1)
        numerator = (bound - t) * up - t * down
        return t + 1 if numerator > 0 and choose_up(stream, numerator, up + down - numerator) else t


@jit.methods
class Fast(NamedTuple):
    """Soma and Yoshida's rule: the plain rule on piecewise constant approximations of the two gains.

    A gain is held constant on each segment over which it falls by at most a factor of ``1 + eps``, so the
    unit steps within a segment can be drawn at once.
    """

    eps: float

    def choose(self, a: AxisRestriction, b: AxisRestriction, bound: int, stream: Array) -> int:
        n_up = n_down = up_end = down_end = 0
        up = down = 0.0
        while n_up + n_down < bound:
            if n_down == down_end:
                down = _unit_gain(b, n_down, bound)
                if down <= 0:
                    return bound - n_down
                down_end = _segment_end(b, n_down, bound - n_up, bound, down / (1 + self.eps))
            if n_up == up_end:
                up = _unit_gain(a, n_up, bound)
                if up <= 0:
                    return n_up
                up_end = _segment_end(a, n_up, bound - n_down, bound, up / (1 + self.eps))
            # Up and down steps are the events of two Poisson processes, run until one has had its count. The
            # counts are chosen so that neither passes its segment's end and the two levels cannot cross.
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
def _unit_gain(line: AxisRestriction, distance: int, bound: int) -> float:
    """The next unit's gain at this distance from the current level.

    Beyond 2^30 it is the mean over several units, since that of one would be lost to rounding.
    """
    width = 1 + (distance >> 30)
    near = min(distance, bound - width)
    if line.current == 0:
        return (line.gain_to(near + width) - line.gain_to(near)) / width
    return (line.gain_to(bound - near - width) - line.gain_to(bound - near)) / width


@jit.helper
def _segment_end(line: AxisRestriction, start: int, stop: int, bound: int, min_gain: float) -> int:
    """The first distance after `start` at which a unit gains less than `min_gain`, or `stop`."""
    while stop - start > 1:
        middle = start + (stop - start) // 2
        if _unit_gain(line, middle, bound) < min_gain:
            stop = middle
        else:
            start = middle
    return stop


@jit.methods
class Hull(NamedTuple):
    """The rule of Niazadeh, Roughgarden and Wang for submodular objectives that need not be concave.

    It finds where the upper concave hull of the points ``(a(t) - max(a), b(t) - max(b))`` crosses the
    diagonal. That is a mixture of two levels, and one of them is drawn. The arrays are scratch, and a bound
    that they cannot hold is searched on `n_grid` points.
    """

    a_values: Floats
    b_values: Floats
    hull: Indices
    n_grid: int

    def choose(self, a: AxisRestriction, b: AxisRestriction, bound: int, stream: Array) -> int:
        size = bound + 1 if bound < len(self.hull) else self.n_grid
        a_top = b_top = 0
        for index in range(size):
            t = grid_point(index, size, bound)
            self.a_values[index], self.b_values[index] = a.gain_to(t), b.gain_to(t)
            a_top = index if self.a_values[index] > self.a_values[a_top] else a_top
            b_top = index if self.b_values[index] > self.b_values[b_top] else b_top
        index = b_top if a_top <= b_top else _draw_on_diagonal(self, b_top, a_top, stream)
        return grid_point(index, size, bound)


@jit.helper
def _draw_on_diagonal(rule: Hull, first: int, last: int, stream: Array) -> int:
    # Rotate by 45 degrees, so that the diagonal is vertical. Submodularity then puts the points in order of
    # their abscissas, and one monotone chain finds the hull.
    abscissas, ordinates, hull = rule.a_values, rule.b_values, rule.hull
    a_best, b_best = abscissas[last], ordinates[first]
    size = 0
    for index in range(first, last + 1):
        a_loss, b_loss = abscissas[index] - a_best, ordinates[index] - b_best
        abscissas[index], ordinates[index] = a_loss - b_loss, a_loss + b_loss
        if size > 0 and abscissas[index] <= abscissas[hull[size - 1]]:
            if ordinates[index] <= ordinates[hull[size - 1]]:
                continue
            size -= 1
        while size > 1:
            p, q = hull[size - 2], hull[size - 1]
            share = (abscissas[q] - abscissas[p]) / (abscissas[index] - abscissas[p])
            if ordinates[q] > ordinates[p] + share * (ordinates[index] - ordinates[p]):
                break
            size -= 1
        hull[size] = index
        size += 1
    position = 0
    while position < size - 1 and abscissas[hull[position]] < 0:
        position += 1
    left, right = hull[max(position - 1, 0)], hull[position]
    return right if choose_up(stream, -abscissas[left], abscissas[right]) else left
