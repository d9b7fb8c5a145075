"""Python drivers. They take checked arrays and run kernels in slices."""
