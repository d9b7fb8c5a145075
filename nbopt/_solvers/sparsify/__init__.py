"""Drivers of nbopt.sparsify."""
