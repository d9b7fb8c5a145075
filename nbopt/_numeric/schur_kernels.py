"""Laplacian systems by exact elimination: small groups of nodes first, and then the dense core that is left.

Every pivot is computed as the sum of its node's conductances, as in the GTH elimination of Grassmann, Taksar
and Heyman. No step subtracts, so cancellation cannot occur however far the conductances range, and a
component with no path to the ground gets a pivot of exactly 0.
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
    """Group g is the two nodes ``nodes[g]``, of which the second may be the ground.

    Its neighbours in the core are ``members[starts[g]:ends[g]]``, in ascending order. The core's last node is
    the ground.
    """

    nodes: Indices
    starts: Indices
    ends: Indices
    members: Array


class Factors(NamedTuple):
    """The conductances, which elimination overwrites with the factor.

    `core` is the upper triangle on the core. `spokes` has a row for each node of a group, with its
    conductances to the group's members, and `couplings` has the conductance between the two nodes.
    `group_resistances` are the inverse pivots of the groups, and `inverse_root_pivots` their square roots for
    the core.
    """

    core: Floats
    spokes: Floats
    couplings: Floats
    group_resistances: Floats
    inverse_root_pivots: Floats


@jit
def assign_members(groups: Groups, links: Indices, sides: Indices, members: Array, slots: Indices) -> None:
    """List each group's neighbours in the core, and give each of these `links` its slot in the spokes.

    The links come in ascending order of member. Sides ``2 g`` and ``2 g + 1`` are the nodes of group g.
    """
    for k in links:
        group = sides[k] >> 1
        end = groups.ends[group]
        if end == groups.starts[group] or groups.members[end - 1] != members[k]:
            groups.members[end], groups.ends[group] = members[k], end + 1
        slots[k] = groups.ends[group] - 1 + (sides[k] & 1) * len(groups.members)


@jit
def eliminate_groups(groups: Groups, factors: Factors, first: int, last: int) -> None:
    """Add the groups' Schur complements to the core, by the star-mesh transform.

    Eliminating a node with the conductances c adds ``c[i] * c[j] / sum(c)`` between its neighbours i and j.
    """
    core = factors.core
    members = groups.members
    first_spokes = factors.spokes[0]
    second_spokes = factors.spokes[1]
    for g in range(first, last):
        start, stop, coupling = np.uint64(groups.starts[g]), np.uint64(groups.ends[g]), factors.couplings[g]
        first_total = second_total = 0.0
        for i in range(start, stop):
            first_total += first_spokes[i]
        r1 = 1 / (first_total + coupling) if first_total + coupling > 0 else 0.0
        for i in range(start, stop):
            second_spokes[i] += first_spokes[i] * (coupling * r1)
            second_total += second_spokes[i]
        r2 = 1 / second_total if second_total > 0 else 0.0
        factors.group_resistances[g, 0], factors.group_resistances[g, 1] = r1, r2
        for i in range(start, stop):
            row, first_multiplier, second_multiplier = members[i], first_spokes[i] * r1, second_spokes[i] * r2
            for j in range(i + np.uint64(1), stop):
                core[row, members[j]] += (
                    first_multiplier * first_spokes[j] + second_multiplier * second_spokes[j]
                )


@jit
def eliminate_core(factors: Factors, first: int, last: int) -> None:
    """Take one panel of a blocked Cholesky factorization. Each row is divided by its pivot's root."""
    core, size = factors.core, len(factors.core)
    for i in range(first, last):
        row, total = core[i, i + 1 :], 0.0
        _gemv(("N", len(row), i - first, 1.0, core[first, i + 1 :], size, core[first, i:], size, 1.0, row, 1))
        for j in range(len(row)):
            total += row[j]
        factors.inverse_root_pivots[i] = root = 1 / math.sqrt(total) if total > 0 else 0.0
        for j in range(len(row)):
            row[j] *= root
    _syrk(("L", "N", size - last, last - first, 1.0, core[first, last:], size, 1.0, core[last, last:], size))


@jit
def substitute(groups: Groups, factors: Factors, rhs: Floats, core_values: Floats) -> Floats:
    """Solve by forward and back substitution, and return the groups' potentials.

    `core_values` holds the core's right-hand side on entry, and its potentials on exit.
    """
    members = groups.members
    first_spokes = factors.spokes[0]
    second_spokes = factors.spokes[1]
    roots = factors.inverse_root_pivots
    resistances, out = factors.group_resistances, np.empty(len(rhs))
    for g in range(len(groups.nodes)):
        x1 = rhs[groups.nodes[g, 0]] * resistances[g, 0]
        x2 = (rhs[groups.nodes[g, 1]] + factors.couplings[g] * x1) * resistances[g, 1]
        out[groups.nodes[g, 0]], out[groups.nodes[g, 1]] = x1, x2
        for i in range(np.uint64(groups.starts[g]), np.uint64(groups.ends[g])):
            core_values[members[i]] += first_spokes[i] * x1 + second_spokes[i] * x2
    for i in range(len(roots)):
        row, rest, value = factors.core[i, i + 1 :], core_values[i + 1 :], core_values[i] * roots[i]
        for j in range(len(row)):
            rest[j] += row[j] * value
    core_values[-1] = 0.0
    for i in range(len(roots) - 1, -1, -1):
        row, rest, total = factors.core[i, i + 1 :], core_values[i + 1 :], core_values[i] * roots[i]
        for j in range(len(row)):
            total += row[j] * rest[j]
        core_values[i] = total * roots[i]
    for g in range(len(groups.nodes)):
        x1 = x2 = 0.0
        for i in range(np.uint64(groups.starts[g]), np.uint64(groups.ends[g])):
            x1 += first_spokes[i] * core_values[members[i]]
            x2 += second_spokes[i] * core_values[members[i]]
        out[groups.nodes[g, 1]] += x2 * resistances[g, 1]
        out[groups.nodes[g, 0]] += (x1 + factors.couplings[g] * out[groups.nodes[g, 1]]) * resistances[g, 0]
    return out
