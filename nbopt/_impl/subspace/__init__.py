"""The drivers of :mod:`nbopt.subspace`.

- `basis` reads the input, chooses the method and measures the result.
- `matrix_space` is a space of matrices with an orthonormal basis.
- `search` is the default method, which starts from the direct solutions in `algebraic`.
- `published` is the paper's greedy algorithm.
- `noisy` solves inexact data. It fits `block_terms` where the noise is white, and otherwise descends a
  `likelihood`, which `edges` refines for pictures. `spectra` tells signal from noise.
- `step_kernels` has the compiled steps of all these.
- `sparse` is the search among vectors.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
