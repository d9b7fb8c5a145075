"""The search for a tensor's spectral norm, on a GPU."""
