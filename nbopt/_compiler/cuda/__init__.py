"""CUDA kernels and their launches. Only ``device="cuda"`` imports this package."""
