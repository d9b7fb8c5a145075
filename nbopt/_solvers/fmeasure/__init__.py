"""The drivers and estimators of :mod:`nbopt.fmeasure`."""
