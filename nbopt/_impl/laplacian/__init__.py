"""The solvers behind `nbopt.laplacian`."""
