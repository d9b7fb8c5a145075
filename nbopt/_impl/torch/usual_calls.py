"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.torch`. They need no PyTorch."""

import numpy as np

from nbopt._impl.crf.automata import compile_patterns
from nbopt._impl.crf.chain import ChainGraph
from nbopt._impl.crf.labels import Constraints
from nbopt._impl.torch.likelihood import Batch, Likelihood


def run() -> None:
    scores, labels = np.random.default_rng(0).random((2, 3, 2)), np.zeros((2, 3), np.int64)
    for pattern, size in ((0, 1), 1.0), ((0, 1, 0), 1.0), ((0, 1), 1e9):
        graph = ChainGraph([0, 1], compile_patterns([pattern], [], 2), Constraints([], [], []))
        for dtype in (np.float32, np.float64):
            batch = Batch(graph, np.ones(1), (size * scores).astype(dtype), labels == 0, None)
            Likelihood(batch, labels).gradients(np.arange(2.0))
    # Only a large batch is decoded by threads.
    Batch(graph, np.ones(1), np.zeros((1000, 1000, 2)), np.ones((1000, 1000), bool), None).decode()
