"""The named tuples that the CRF kernels take, and the limits on their scores."""

import math
from typing import NamedTuple

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

INFEASIBLE = -3
# Scores up to this size can be added along any sequence without overflow.
LARGEST_SCORE = 1e150
# If the finite node weights span more than this, products of potentials could underflow, and the recursions
# must run in log space.
WEIGHT_RANGE = 138.0


class Automaton(NamedTuple):
    """A weighted automaton in which each labelling is one path from state 0, which is never entered again.

    Reading label k in state p fires the node ``n = node[p, k]``, which adds ``weight[n]`` and leads to the
    state ``target[n]``. ``label[q]`` is the label that was read last in state q. `potential` is
    ``exp(weight - shift)``, and the scaled recursions may use it if `can_scale` is true.

    In a `first_order` automaton label k leads to state k + 1, every pair (p, k) has its own node, and `table`
    holds the weights by (p, k), padded with -inf. In the others, the states that fire node n are the leaves
    under the vertices ``cover[cover_starts[n]:cover_starts[n + 1]]`` of a segment tree. Vertex v has the
    children 2v and 2v + 1, and state p is the leaf ``n_states + p``.

    Pattern z adds its weight to the nodes ``pattern_nodes[pattern_starts[z]:pattern_starts[z + 1]]``.
    """

    label: Array
    node: Array
    target: Array
    cover_starts: Indices
    cover: Array
    pattern_starts: Indices
    pattern_nodes: Array
    first_order: bool
    weight: Floats
    potential: Floats
    shift: float
    can_scale: bool
    table: Floats


class Batches(NamedTuple):
    """Sequence i has the rows ``offsets[i]:offsets[i + 1]``, and none that is listed here is empty.

    Batch b is the sequences ``members[cuts[b]:cuts[b + 1]]``, longest first. A block of work is the
    batches ``blocks[block]:blocks[block + 1]``. Unless `weights` is empty, the chain kernels multiply
    sequence i's expected counts by ``weights[i]``.
    """

    offsets: Indices
    members: Indices
    cuts: Indices
    blocks: Indices
    weights: Floats


class OpenModel(NamedTuple):
    """An open factorial model, in which each chain is a first-order chain over its automaton's states.

    Chain c has ``sizes[c]`` states, and the tables are padded to the largest size with -inf. State i takes
    its score from ``column[c, i]``. A *coupled state* is a tuple of chain states, ``coupled[z]``, whose
    labels form the joint label ``pattern[z]``. It scores ``theta[z]``, and a transition between two coupled
    states scores ``tau[z, z2]``. `tau` is empty in a model without pattern transitions.
    """

    sizes: Indices
    column: Indices
    start: Floats
    transition: Floats
    coupled: Indices
    pattern: Indices
    theta: Floats
    tau: Floats


@jit.inline
def block_sequences(batches: Batches, block: int) -> Indices:
    return batches.members[batches.cuts[batches.blocks[block]] : batches.cuts[batches.blocks[block + 1]]]


@jit.inline
def sequence_weight(batches: Batches, i: int) -> float:
    return batches.weights[i] if len(batches.weights) else 1.0


@jit.helper
def with_weights(
    automaton: Automaton, weight: Floats, potential: Floats, shift: float, can_scale: bool
) -> Automaton:
    """The automaton with other node weights, for the log-space recursions, which do not read `table`."""
    return Automaton(
        automaton.label,
        automaton.node,
        automaton.target,
        automaton.cover_starts,
        automaton.cover,
        automaton.pattern_starts,
        automaton.pattern_nodes,
        automaton.first_order,
        weight,
        potential,
        shift,
        can_scale,
        automaton.table,
    )


@jit.helper
def valid_scores(scores: Array, n_columns: int) -> bool:
    """Whether there are `n_columns` columns, and each score is -inf or at most `LARGEST_SCORE` in size."""
    n_bad = 0
    for t in range(len(scores)):
        for k in range(scores.shape[1]):
            n_bad += not (abs(float(scores[t, k])) <= LARGEST_SCORE or scores[t, k] == -math.inf)
    return n_bad == 0 and scores.shape[1] == n_columns
