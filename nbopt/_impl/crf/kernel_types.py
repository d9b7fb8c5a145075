"""What the CRF kernels are given."""

import math
from typing import NamedTuple

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

INFEASIBLE = -3
# Scores up to this size can be added along any sequence without overflow.
LARGEST_SCORE = 1e150
# The widest spread of finite node weights with which the recursions may multiply instead of adding logs.
WEIGHT_RANGE = 138.0


class Automaton(NamedTuple):
    """Each labelling is one path from state 0, which no path enters again.

    Reading label k in state p fires ``node[p, k]``, which adds its `weight` and leads to its `target`.
    A state remembers the `label` that was read last. ``potential`` is ``exp(weight - shift)``, and is
    safe to multiply with if `in_range`.

    In a `first_order` automaton label k leads to state k + 1, every pair (p, k) has its own node, and
    `table` holds the weights by (p, k), padded with -inf. In the others, the states that fire node n are
    the leaves under ``terms[term_starts[n]:term_starts[n + 1]]`` in a binary tree. Its cell c has the
    children 2c and 2c + 1, and state p is cell ``n_states + p``.
    """

    label: Array
    node: Array
    target: Array
    term_starts: Indices
    terms: Array
    first_order: bool
    weight: Floats
    potential: Floats
    shift: float
    in_range: bool
    table: Floats


class Batches(NamedTuple):
    """Sequence i has the rows ``offsets[i]:offsets[i + 1]``, and none that is listed here is empty.

    Batch b is the sequences ``members[cuts[b]:cuts[b + 1]]``, longest first. A block of work is the
    batches ``blocks[block]:blocks[block + 1]``.
    """

    offsets: Indices
    members: Indices
    cuts: Indices
    blocks: Indices


class Chains(NamedTuple):
    """An open factorial model, in which each chain is a first-order chain over its automaton's states.

    Chain c has ``sizes[c]`` states; tables are padded to the largest with -inf. State i takes its score
    from ``column[c, i]``. A *cell* is a tuple of states whose labels form the joint label `pattern`; it
    adds its `theta`, and a step between two cells adds their `tau`, which is empty in a model without.
    """

    sizes: Indices
    column: Indices
    start: Floats
    transition: Floats
    cells: Indices
    pattern: Indices
    theta: Floats
    tau: Floats


@jit.inline
def members_of(batches: Batches, block: int) -> Indices:
    return batches.members[batches.cuts[batches.blocks[block]] : batches.cuts[batches.blocks[block + 1]]]


@jit.helper
def usable(scores: Array, n_columns: int) -> bool:
    """Whether a user's scores have that many columns, and are -inf or of a size that can be summed."""
    n_bad = 0
    for t in range(len(scores)):
        for k in range(scores.shape[1]):
            n_bad += not (abs(float(scores[t, k])) <= LARGEST_SCORE or scores[t, k] == -math.inf)
    return n_bad == 0 and scores.shape[1] == n_columns
