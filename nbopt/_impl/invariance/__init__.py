"""The drivers of nbopt.invariance."""
