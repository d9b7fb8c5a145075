"""The solvers behind `nbopt.laplacian`, and their applications.

- `system` prepares a hypergraph for many solves. A graph goes to `graph`, whose preconditioners are in
  `multigrid`. Otherwise `problem` scales one system and bounds its solution, and `auto` runs the methods
  until the duality gap of `gap_kernels` closes.
- The methods are `interior_point` (on the network of `network_kernels`), `descent` (with `lanes_kernels`) and
  `augmented_lagrangian`. The last two share `prox_kernels`, and `min_norm_point` handles oracle edges.
  `standalone_kernels` runs the interior point from compiled code.
- `reachability` decides feasibility, with `max_flow`.
- `cliques` is the linear clique expansion, and `lobpcg` finds its eigenvectors.
- The applications are `classification` (with `class_models` and `tie_breaking`), `pagerank`, `centrality`,
  `spectrum`, `cuts`, `clustering` and `local_clustering` (with `push_kernels`).
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
