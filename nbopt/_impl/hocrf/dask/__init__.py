"""Training on a Dask bag: `bags` encodes the partitions, and `shards` sums their likelihoods."""
