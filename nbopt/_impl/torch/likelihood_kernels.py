"""The path of given labels through an automaton."""

from nbopt._compiler.jit import jit
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._types import Indices


@jit
def fired_nodes(automaton: Automaton, offsets: Indices, labels: Indices, out: Indices) -> None:
    """Write the node that each position fires. Sequence i has the labels ``offsets[i]:offsets[i + 1]``."""
    for i in range(len(offsets) - 1):
        state = 0
        for t in range(offsets[i], offsets[i + 1]):
            out[t] = automaton.node[state, labels[t]]
            state = int(automaton.target[out[t]])
