"""The drivers of :mod:`nbopt.ksubmodular`."""
