"""What a `Hypergraph` is made of. The Laplacian solvers and the sparsifiers both build on it.

- `constructors` turns users' collections and tables into arrays, and `ids` maps their ids to positions.
- `edge_kernels` defines those arrays, `Edges`, and evaluates them. `arrays` selects and merges edges.
- `edges` and `mutual_information` are the submodular edges. `oracles` calls and checks a user's function.
- `star_expansion` turns a hypergraph into a digraph, for reachability and flows.
- `incidence_kernels` lists each vertex's edges, and `subgraph` keeps some of the vertices.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
