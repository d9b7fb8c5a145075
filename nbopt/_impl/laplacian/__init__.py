"""The solvers behind `nbopt.laplacian`, and their applications.

- `system` prepares a hypergraph for many solves, `problem` scales one system and bounds its solution, and
  `auto` runs the methods until the duality gap of `gap_kernels` closes.
- The methods are `interior_point` (on the network of `network_kernels`), `descent` and
  `augmented_lagrangian`. The last two share `prox_kernels`, and `min_norm_point` handles oracle edges.
- `reachability` decides feasibility, with `max_flow`.
- The applications are `learning` (with `tie_breaking`), `centrality`, `spectrum` and `cuts`.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
