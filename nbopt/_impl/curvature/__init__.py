"""The drivers of :mod:`nbopt.curvature`."""
