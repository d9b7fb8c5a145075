"""What prediction derives from a fitted model, and the short way from one sequence to its scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nbopt._impl.crf.graph import Graph
from nbopt._impl.crf.inputs import LARGEST_VALUE
from nbopt._impl.crf.linear import LinearLayer
from nbopt._impl.crf.linear_kernels import score_positions
from nbopt._impl.crf.vocabulary import Vocabulary, extract
from nbopt._types import Floats

# Beyond this length the set-up of a batch no longer counts.
_LONGEST_SINGLE = 1024


@dataclass(frozen=True)
class Tagger:
    """`source` is the ``state_weights_`` that the rest came from, by which a refitted model is recognized."""

    source: Any
    graph: Graph
    tables: Any
    layers: list[LinearLayer]
    vocabularies: list[Vocabulary]
    has_names: bool

    def single_scores(self, X: Any) -> Floats | None:
        """Return the scores if X is one short list of named features, in three kernel calls.

        Anything unusual, bad input included, gives ``None`` and is left to the general path.
        """
        if not (type(X) is list and len(X) == 1 and type(X[0]) is list and 0 < len(X[0]) <= _LONGEST_SINGLE):
            return None
        if not self.has_names or len(self.layers) > 1 or self.graph.reads_attributes:
            return None
        layer, (sizes, names, values) = self.layers[0], extract(X[0])
        scores, columns = np.empty((len(sizes), layer.width)), self.vocabularies[0].columns(names)
        weights = layer.layout, layer.table, layer.weights
        return scores if score_positions(sizes, columns, values, LARGEST_VALUE, *weights, scores) else None
