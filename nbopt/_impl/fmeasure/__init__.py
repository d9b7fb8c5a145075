"""Drivers and estimators of :mod:`nbopt.fmeasure`."""
