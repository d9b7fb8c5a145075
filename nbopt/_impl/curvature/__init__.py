"""Monotone submodular maximization under a count, a budget or quotas.

- `select` runs the chosen method, within the `limits`, and `assumptions` checks what its guarantee needs.
- `search` has lazy and stochastic greedy and the upper bounds, and `swaps` the local search.
- `medoids` chooses exemplars among many points, from the set that `medoids_start` finds.
- `decomposition` splits off an M-natural-concave part, and `distorted_greedy` reaches the curvature guarantee
  with it, on the extensions of `multilinear_kernels`.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
