"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.fmeasure`."""

import numpy as np
from scipy import sparse

from nbopt import fmeasure
from nbopt.kernels import fmeasure as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    p = generator.random((40, 4))
    Y = generator.random(p.shape) < p
    for table in (p, sparse.csr_array(p)):
        for average in ("samples", "macro", "micro"):
            fmeasure.decode(table, average=average)
            fmeasure.decode(table, average=average, max_labels=1)
        fmeasure.SmoothFClassifier().fit(table, Y[:, 0])
    fmeasure.expected_f(p[0])
    fmeasure.decode_joint(Y)
    scores = generator.random(2000)  # enough to be put in buckets
    for weights in (None, scores):
        fmeasure.best_threshold(generator.random(len(scores)) < scores, scores, sample_weight=weights)
    for weights in (None, p[:, 0]):
        fmeasure.best_threshold(Y, p, sample_weight=weights)
    kernels.decode(p[0], 1.0, 0.0)
    kernels.expected_f(p[0], 1.0, 0.0)
