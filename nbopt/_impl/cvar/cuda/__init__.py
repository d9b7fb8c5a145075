"""The linear models with ``device="cuda"``: X and everything as long as it stay on the GPU."""
