"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.ksubmodular`."""

from nbopt import ksubmodular
from nbopt._impl.submodular.usual_calls import examples
from nbopt.kernels import ksubmodular as kernels


def run() -> None:
    built = examples()
    for objective, monotone in ((built["k_cut"], False), (built["k_coverage"], True)):
        ksubmodular.maximize(objective, 2, monotone=monotone)
        ksubmodular.maximize(objective, 2, n_select=3)
        learner = ksubmodular.OnlineMaximizer(8, 2, monotone=monotone)
        learner.propose()
        learner.update(objective)
        learner.run([objective])
        kernels.maximize(objective, 2, monotone, 0)
