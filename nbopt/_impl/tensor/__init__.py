"""The drivers of :mod:`nbopt.tensor`.

- `batch` reads the input and labels the results. `norms` runs the search and the bounds, and `dask` does so
  lazily.
- `search` is successive halving over starts from `start_kernels`. `sweeps` and `sweeps_kernels` are its
  iteration on the CPU, `fused` is a faster one for large real tensors, and `cuda` is the same on a GPU.
- `bounds` has the certified upper bounds, and `splits` searches for the best unfolding.
- `shapes` decides which shapes hold an orthogonal tensor, `tables` has the constructions, and `orthogonality`
  builds and tests the arrays.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
