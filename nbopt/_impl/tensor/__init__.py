"""The drivers of nbopt.tensor."""
