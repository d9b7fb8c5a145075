"""The drivers of :mod:`nbopt.subspace`.

- `basis` reads the input, chooses the method and measures the result.
- `matrix_space` is a space of matrices with an orthonormal basis.
- `search` is the default method, which starts from the direct solutions in `algebraic`.
- `published` is the paper's greedy algorithm, and `noisy` is the method for given ranks.
- `step_kernels` has the compiled steps of all three.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
