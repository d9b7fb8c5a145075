"""A fitted factorial model in each of its three forms, so that decoding compiles only the one in use.

Chain c has the score columns ``column_offsets[c]:column_offsets[c + 1]``. ``viterbi`` writes the score column
of each position and chain in the best labelling, and returns its score.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.opaque import opaque
from nbopt._impl.crf.kernel_types import Automaton, OpenModel
from nbopt._impl.crf.viterbi_kernels import argmax, viterbi_path
from nbopt._impl.fcrf import dense_viterbi_kernels as dense
from nbopt._impl.fcrf import marked_kernels as marked
from nbopt._numeric.vectors import copy, fill
from nbopt._types import Floats, Indices


@jit.methods
class ClosedStructure(NamedTuple):
    """The automaton reads joint labels, and joint label z has the score columns ``joint[z]``."""

    column_offsets: Indices
    joint: Indices
    automaton: Automaton

    def viterbi(self, scores: Floats, columns: Indices) -> float:
        per_tag, path = np.zeros((len(scores), len(self.joint))), np.zeros(len(scores), np.int64)
        for t in range(len(scores)):
            for z in range(len(self.joint)):
                for column in self.joint[z]:
                    per_tag[t, z] += scores[t, column]
        score = viterbi_path(
            self.automaton,
            per_tag,
            np.empty((len(scores) + 1, len(self.automaton.label))),
            path,
            np.bool_(False),
        )
        for t in range(len(scores)):
            copy(self.joint[path[t]], columns[t])
        return score


@jit.methods
class DenseStructure(NamedTuple):
    column_offsets: Indices
    chains: OpenModel

    def viterbi(self, scores: Floats, columns: Indices) -> float:
        chains, length, n_tuples = self.chains, len(scores), 1
        for size in chains.sizes:
            n_tuples *= size
        values = np.empty((length + 1, n_tuples))
        dense.viterbi_forward(chains, scores, values, 0, length)
        dense.backtrace(chains, values, 0, length, np.zeros(len(chains.sizes), np.int64), columns)
        return values[length, argmax(values[length])]


@jit.methods
class MarkedStructure(NamedTuple):
    column_offsets: Indices
    chains: OpenModel

    def viterbi(self, scores: Floats, columns: Indices) -> float:
        chains, length, n_coupled = self.chains, len(scores), len(self.chains.coupled)
        values, back_pointers = (
            np.empty((length + 2, n_coupled)),
            np.zeros((length + 2, n_coupled, 2), np.int64),
        )
        fill(values.ravel(), marked.LOG_ZERO)
        factors = marked.sequence_factors(chains, scores)
        marked.viterbi_forward(chains, factors, -1, length, values, back_pointers)
        return marked.backtrace(chains, factors, values, back_pointers, columns)


Structure = ClosedStructure | DenseStructure | MarkedStructure


@opaque
class OpaqueStructure(NamedTuple):
    """A fitted model's ``structure_``. It is opaque to Numba, so that a ``prange`` loop can capture it."""

    structure: Structure
