"""High-order and semi-Markov CRFs, built on `nbopt._impl.crf`.

- `estimator` is `CRF`, and `dask` trains it on a Dask bag. `pattern_attributes` and its kernels are its
  inference when patterns' weights depend on the input.
- `semi_markov` is `SemiMarkovCRF`. Its inference is in `segments` and `segments_kernels`.
- `spans` is `span_f1` and `convert_tags`.
- `migrations` updates stored models.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
