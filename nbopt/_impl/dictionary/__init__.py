"""Dictionary selection and sparse coding.

- `base` is what the two estimators share. `candidates` and `constraints` prepare their input.
- `coding` runs orthogonal matching pursuit (`omp_kernels`) on a batch. `tables` cuts a user's table into
  those, and `dask` maps that over chunks.
- `offline` is a whole fit: the greedy rounds of `selection` or `sds_kernels`, and then `refinement`.
- `online` is the selector for streams.
- `migrations` brings stored models up to date.
- `usual_calls` makes the calls that `nbopt.precompile` compiles.
"""
