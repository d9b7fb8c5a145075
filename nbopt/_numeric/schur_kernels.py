"""Laplacian systems by exact elimination: small groups of nodes first, and then the dense core that is left.

Every pivot is the sum of its node's conductances, as in the method of Grassmann, Taksar and Heyman. So
nothing cancels, however far they range, and a part with no way to the ground gets a pivot of exactly 0.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

_gemv = fortran_routine("blas", "dgemv")
_syrk = fortran_routine("blas", "dsyrk")


class Groups(NamedTuple):
    """Group g is two nodes, ``nodes[g]``, of which the second may be the ground.

    It touches the core's ``members[starts[g]:ends[g]]``, in rising order. The last of the core is the ground.
    """

    nodes: Indices
    starts: Indices
    ends: Indices
    members: Array


class Factors(NamedTuple):
    """The core's upper triangle; both nodes' conductances to each member, and to each other; and pivots."""

    core: Floats
    spokes: Floats
    couplings: Floats
    group_resistances: Floats
    core_roots: Floats


@jit
def list_members(groups: Groups, links: Indices, sides: Indices, members: Array, slots: Indices) -> None:
    """Fill the groups from links, by rising member, that join side ``2 g`` or ``2 g + 1`` to the core."""
    for k in links:
        group = sides[k] >> 1
        end = groups.ends[group]
        if end == groups.starts[group] or groups.members[end - 1] != members[k]:
            groups.members[end], groups.ends[group] = members[k], end + 1
        slots[k] = groups.ends[group] - 1 + (sides[k] & 1) * len(groups.members)


@jit
def eliminate_groups(groups: Groups, factors: Factors, first: int, last: int) -> None:
    core, members, ones, others = factors.core, groups.members, factors.spokes[0], factors.spokes[1]
    for g in range(first, last):
        start, stop, coupling = np.uint64(groups.starts[g]), np.uint64(groups.ends[g]), factors.couplings[g]
        one_total = other_total = 0.0
        for i in range(start, stop):
            one_total += ones[i]
        one = 1 / (one_total + coupling) if one_total + coupling > 0 else 0.0
        for i in range(start, stop):
            others[i] += ones[i] * (coupling * one)
            other_total += others[i]
        other = 1 / other_total if other_total > 0 else 0.0
        factors.group_resistances[g, 0], factors.group_resistances[g, 1] = one, other
        for i in range(start, stop):
            row, by_one, by_other = members[i], ones[i] * one, others[i] * other
            for j in range(i + np.uint64(1), stop):
                core[row, members[j]] += by_one * ones[j] + by_other * others[j]


@jit
def eliminate_core(factors: Factors, first: int, last: int) -> None:
    """Eliminate a panel of the core's rows, leaving each over the root of its pivot."""
    core, size = factors.core, len(factors.core)
    for i in range(first, last):
        row, total = core[i, i + 1 :], 0.0
        _gemv(("N", len(row), i - first, 1.0, core[first, i + 1 :], size, core[first, i:], size, 1.0, row, 1))
        for j in range(len(row)):
            total += row[j]
        factors.core_roots[i] = root = 1 / math.sqrt(total) if total > 0 else 0.0
        for j in range(len(row)):
            row[j] *= root
    _syrk(("L", "N", size - last, last - first, 1.0, core[first, last:], size, 1.0, core[last, last:], size))


@jit
def substitute(groups: Groups, factors: Factors, supplies: Floats, inner: Floats) -> Floats:
    """Return the groups' potentials, and turn `inner` from the core's supplies into its potentials."""
    members, ones, others, roots = groups.members, factors.spokes[0], factors.spokes[1], factors.core_roots
    resistances, out = factors.group_resistances, np.empty(len(supplies))
    for g in range(len(groups.nodes)):
        one = supplies[groups.nodes[g, 0]] * resistances[g, 0]
        other = (supplies[groups.nodes[g, 1]] + factors.couplings[g] * one) * resistances[g, 1]
        out[groups.nodes[g, 0]], out[groups.nodes[g, 1]] = one, other
        for i in range(np.uint64(groups.starts[g]), np.uint64(groups.ends[g])):
            inner[members[i]] += ones[i] * one + others[i] * other
    for i in range(len(roots)):
        row, rest, supply = factors.core[i, i + 1 :], inner[i + 1 :], inner[i] * roots[i]
        for j in range(len(row)):
            rest[j] += row[j] * supply
    inner[-1] = 0.0
    for i in range(len(roots) - 1, -1, -1):
        row, rest, total = factors.core[i, i + 1 :], inner[i + 1 :], inner[i] * roots[i]
        for j in range(len(row)):
            total += row[j] * rest[j]
        inner[i] = total * roots[i]
    for g in range(len(groups.nodes)):
        one = other = 0.0
        for i in range(np.uint64(groups.starts[g]), np.uint64(groups.ends[g])):
            one += ones[i] * inner[members[i]]
            other += others[i] * inner[members[i]]
        out[groups.nodes[g, 1]] += other * resistances[g, 1]
        out[groups.nodes[g, 0]] += (one + factors.couplings[g] * out[groups.nodes[g, 1]]) * resistances[g, 0]
    return out
