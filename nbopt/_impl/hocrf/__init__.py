"""High-order and semi-Markov CRFs, built on `nbopt._impl.crf`.

- `estimator` is `CRF`, and `dask` trains it on a Dask bag.
- `semi_markov` is `SemiMarkovCRF`. Its inference is in `segments` and `segments_kernels`.
- `spans` converts chunk tags and runs of labels to spans.
- `usual_calls` lists the calls that `nbopt.precompile` makes.
"""
