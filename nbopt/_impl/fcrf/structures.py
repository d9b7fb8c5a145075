"""A fitted factorial model in each of its three forms, so that decoding compiles only the one in use.

Chain c has the score columns ``firsts[c]:firsts[c + 1]``. ``best`` writes the score column of each position
and chain in the best labelling, and returns its score.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.opaque import opaque
from nbopt._impl.crf.kernel_types import Automaton, Chains
from nbopt._impl.crf.viterbi_kernels import best_path, first_largest
from nbopt._impl.fcrf import dense_viterbi_kernels as dense
from nbopt._impl.fcrf import marked_kernels as marked
from nbopt._numeric.vectors import copy, fill
from nbopt._types import Floats, Indices


@jit.methods
class ClosedStructure(NamedTuple):
    """The automaton reads joint labels, and joint label z has the score columns ``joint[z]``."""

    firsts: Indices
    joint: Indices
    automaton: Automaton

    def best(self, scores: Floats, columns: Indices) -> float:
        by_tag, path = np.zeros((len(scores), len(self.joint))), np.zeros(len(scores), np.int64)
        for t in range(len(scores)):
            for z in range(len(self.joint)):
                for column in self.joint[z]:
                    by_tag[t, z] += scores[t, column]
        score = best_path(
            self.automaton,
            by_tag,
            np.empty((len(scores) + 1, len(self.automaton.label))),
            path,
            np.bool_(False),
        )
        for t in range(len(scores)):
            copy(self.joint[path[t]], columns[t])
        return score


@jit.methods
class DenseStructure(NamedTuple):
    firsts: Indices
    chains: Chains

    def best(self, scores: Floats, columns: Indices) -> float:
        chains, length, n_tuples = self.chains, len(scores), 1
        for size in chains.sizes:
            n_tuples *= size
        values = np.empty((length + 1, n_tuples))
        dense.best_values(chains, scores, values, 0, length)
        dense.trace_back(chains, values, 0, length, np.zeros(len(chains.sizes), np.int64), columns)
        return values[length, first_largest(values[length])]


@jit.methods
class MarkedStructure(NamedTuple):
    firsts: Indices
    chains: Chains

    def best(self, scores: Floats, columns: Indices) -> float:
        chains, length, n_cells = self.chains, len(scores), len(self.chains.cells)
        values, origins = np.empty((length + 2, n_cells)), np.zeros((length + 2, n_cells, 2), np.int64)
        fill(values.ravel(), marked.NEVER)
        factors = marked.factors_of(chains, scores)
        marked.best_marks(chains, factors, -1, length, values, origins)
        return marked.trace_back(chains, factors, values, origins, columns)


Structure = ClosedStructure | DenseStructure | MarkedStructure


@opaque
class Sealed(NamedTuple):
    """What users hold, which a ``prange`` loop can capture."""

    structure: Structure
