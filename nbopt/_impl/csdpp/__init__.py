"""Drivers of :mod:`nbopt.csdpp`."""
