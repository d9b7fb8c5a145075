"""The built-in objectives, each written as a user would write one.

Most files hold the objectives of their name. `pairwise` holds quadratics, revenue and cuts, and
`soft_coverage` the saturated and probabilistic kinds. `exemplars` builds facility location from `points`.
`matrices` converts and checks the input of them all, and `rows_kernels` reads dense and sparse rows alike.
"""
