"""Drivers of :mod:`nbopt.cvar`."""
