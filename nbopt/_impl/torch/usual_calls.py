"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.torch`. They need no PyTorch."""

import numpy as np

from nbopt._core.threads import use_threads
from nbopt._impl.crf.automata import compile_patterns
from nbopt._impl.crf.chain import ChainGraph
from nbopt._impl.crf.labels import Constraints
from nbopt._impl.torch.likelihood import Batch, Likelihood


def run() -> None:
    scores, labels = np.random.default_rng(0).random((2, 3, 2)), np.zeros((2, 3), np.int64)
    for pattern, size in ((0, 1), 1.0), ((0, 1, 0), 1.0), ((0, 1), 1e9):
        graph = ChainGraph([0, 1], compile_patterns([pattern], [], 2), Constraints([], [], []))
        with use_threads(None):
            batch = Batch(graph, np.ones(1), size * scores, labels == 0)
            Likelihood(batch, labels).gradients(np.arange(2.0))
            batch.decode()
