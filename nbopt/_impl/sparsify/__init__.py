"""Spectral sparsifiers, their distortion, and fitted cut functions.

- `sampling` runs the steps of `sparsify`: `connectivity` finds the bridges, `scores` bounds the edges'
  sensitivities, and `sampling_kernels` draws and calibrates the sample.
- `search` maximises the distortion by local search.
- `fitting` is `fit_cut_function`.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
