"""A model's whole state: the learner, its cost, and the rule that turns scores into labels."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.opaque import opaque
from nbopt._impl.csdpp.diagonal_kernels import DiagonalLearner
from nbopt._impl.csdpp.stream_kernels import Learner
from nbopt._numeric.vectors import clip
from nbopt._types import Array, Floats
from nbopt.kernels.fmeasure import decode


@jit.methods
class SignDecoder(NamedTuple):
    threshold: float = 0.0

    def labels(self, scores: Floats) -> Array:
        labels = np.empty(len(scores), np.bool_)
        for k in range(len(scores)):
            labels[k] = scores[k] > self.threshold
        return labels


@jit.methods
class ExpectedFDecoder(NamedTuple):
    beta: float
    zero_division: float

    def labels(self, scores: Floats) -> Array:
        return decode_row(scores, self.beta, self.zero_division)


@jit
def decode_row(scores: Floats, beta: float, zero_division: float) -> Array:
    p = np.empty(len(scores))
    for k in range(len(scores)):
        p[k] = clip((scores[k] + 1) / 2, 0.0, 1.0)
    return decode(p, beta, zero_division).labels


@opaque
class State(NamedTuple):
    learner: Learner | DiagonalLearner
    cost: Any
    decoder: SignDecoder | ExpectedFDecoder
