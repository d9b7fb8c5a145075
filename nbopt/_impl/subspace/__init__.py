"""The drivers of nbopt.subspace."""
